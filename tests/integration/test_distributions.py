"""Other distributions' layouts, made out of this one's files: where they keep certificates, and Silverblue's links."""
import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from api import BEARER, KEY, URL, fetch, store
from harness import STATE, host, mounted
from testhost import CA

EXTRACTED = "/etc/pki/ca-trust/extracted"
FEDORA_BUNDLE = f"{EXTRACTED}/pem/tls-ca-bundle.pem"
# Each has its bundle, its store for Java, and its links. None has a folder of hashed certificates, to make up for a
# bundle that isn't found.
LAYOUTS = {
    "fedora-44": (FEDORA_BUNDLE, f"{EXTRACTED}/java/cacerts", {"/etc/pki/java/cacerts": f"{EXTRACTED}/java/cacerts"}),
    "fedora-43": (FEDORA_BUNDLE, f"{EXTRACTED}/java/cacerts", {
        "/etc/pki/java/cacerts": f"{EXTRACTED}/java/cacerts", "/etc/pki/tls/cert.pem": FEDORA_BUNDLE,
        "/etc/pki/tls/certs/ca-bundle.crt": FEDORA_BUNDLE, "/etc/ssl/certs": "../pki/tls/certs"}),
    "opensuse": ("/var/lib/ca-certificates/ca-bundle.pem", "/var/lib/ca-certificates/java-cacerts", {
        "/etc/ssl/ca-bundle.pem": "../../var/lib/ca-certificates/ca-bundle.pem"}),
    "arch": ("/etc/ca-certificates/extracted/tls-ca-bundle.pem", "/etc/ca-certificates/extracted/java-cacerts.jks", {
        "/etc/ssl/cert.pem": "../ca-certificates/extracted/tls-ca-bundle.pem",
        "/etc/ssl/certs/ca-certificates.crt": "../../ca-certificates/extracted/tls-ca-bundle.pem",
        "/etc/ssl/certs/java/cacerts": "../../../ca-certificates/extracted/java-cacerts.jks"}),
    "alpine": ("/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/certs/java/cacerts", {
        "/etc/ssl/cert.pem": "certs/ca-certificates.crt"}),
}
NPMRC = "//index.test/:_authToken=dummy-token-0123456789\n"


def write(path, data, mode=0o644):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data if isinstance(data, bytes) else data.encode())
    Path(path).chmod(mode)


@contextlib.contextmanager
def amended(folder, name, link=None):
    """Gives one of the machine's folders a link or an empty folder, in place of what has that name. The mounts in it and the
    daemon's state stay as they are."""
    points = [*host("findmnt", "-rno", "TARGET").split(), str(STATE)]
    with tempfile.TemporaryDirectory(dir="/run") as top:
        layer, staged = Path(top, "layer"), Path(top, "staged")
        layer.mkdir()
        if link:
            (layer / name).symlink_to(link)
        else:
            (layer / name).mkdir()
        with mounted(staged, "-t", "overlay", "-o", f"lowerdir={layer}:{folder}", "overlay"):
            for point in points:
                if point.startswith(f"{folder}/") and os.path.exists(point):
                    host("mount", "--bind", point, staged / Path(point).relative_to(folder))
            with mounted(folder, "--rbind", staged):
                yield


def empty_folder(folder):
    return mounted(folder, "-t", "tmpfs", "-o", "mode=755", "tmpfs")


@pytest.fixture(params=LAYOUTS)
def layout(request, api, nothing_left):
    """Only the test host's authority is trusted, and only by way of the layout's bundle."""
    bundle, java, links = LAYOUTS[request.param]
    authority, stores = CA.read_text(), Path("/etc/ssl/certs/java/cacerts").read_bytes()
    with contextlib.ExitStack() as stack:
        for folder in "/etc/ssl", "/etc/pki", "/etc/ca-certificates":
            stack.enter_context(empty_folder(folder))
        if bundle.startswith("/var"):
            stack.enter_context(amended("/var/lib", "ca-certificates"))
            stack.enter_context(empty_folder("/var/lib/ca-certificates"))
        write(bundle, authority)
        write(java, stores)
        for path, target in links.items():
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).symlink_to(target)
        yield bundle, java, links
        for user in nothing_left["alice"], nothing_left["dave"]:
            for sandbox in user.json("list"):
                user.ctl("rm", "--force", "--purge", sandbox["name"])


def test_secrets_work_wherever_the_host_keeps_its_authorities(alice, dave, api, layout):
    bundle, java, links = layout
    for user, options in (alice, []), (dave, ["--image", "debian"]):
        store(user)
        user.start("--secret", "api", *options)
        assert fetch(user, "/", BEARER) == (200, "ok\n")
    assert [request["authorization"] for request in api.requests] == [f"Bearer {KEY}"] * 2

    # A program may have any of the names compiled in, and read no variable.
    for path in [bundle, *links]:
        if os.path.samefile(path, bundle):
            assert alice.sh(f"curl -sS --cacert {path} {URL}") == "ok\n"
    for path in [java, *links]:
        if os.path.samefile(path, java):
            alice.sh(f"grep -q sandboxd- {path}")
    assert b"sandboxd-" not in Path(java).read_bytes()

    # The gateway trusts what is in that bundle, and no more.
    alice.ctl("stop")
    write(bundle, min(Path("/usr/share/ca-certificates/mozilla").iterdir()).read_text())
    api.requests.clear()
    assert fetch(alice, "/", BEARER)[0] == 502
    assert api.requests == []


@contextlib.contextmanager
def moved(folder, place):
    """Puts a link where a mount is, and the mount where the link leads."""
    host("mount", "--rbind", "--mkdir", "--make-rprivate", folder, place)
    while host("findmnt", "--mountpoint", folder, check=False):
        host("umount", "--lazy", folder)
    os.rmdir(folder)
    os.symlink(place.removeprefix("/"), folder)
    try:
        yield
    finally:
        os.unlink(folder)
        host("mount", "--rbind", "--mkdir", place, folder)
        host("mount", "--make-rshared", folder)
        host("umount", "--lazy", place)


@pytest.fixture
def silverblue(alice):
    """/usr/local, /opt and /home are links into /var. They lie in /var/local, since that exists here to be covered."""
    with contextlib.ExitStack() as stack:
        stack.callback(host, "systemctl", "restart", "sandboxd.service")
        stack.enter_context(empty_folder("/var/local"))
        Path("/var/local/usrlocal").mkdir()
        stack.enter_context(amended("/usr", "local", "../var/local/usrlocal"))
        stack.enter_context(moved("/opt", "/var/local/opt"))
        stack.enter_context(moved("/home", "/var/local/home"))
        stack.callback(shutil.rmtree, "/opt/vendor", ignore_errors=True)
        host("systemctl", "restart", "sandboxd.service")
        yield
        for sandbox in alice.json("list"):
            alice.ctl("rm", "--force", "--purge", sandbox["name"])


def test_tools_behind_links_into_var_run_as_they_do_outside(alice, silverblue):
    write("/usr/local/bin/local-tool", "#!/bin/sh\nrealpath $0\n", 0o755)
    write("/opt/vendor/bin/vendor-tool", "#!/bin/sh\nrealpath $0\n", 0o755)
    alice.write("project/own-tool", "#!/bin/sh\nrealpath $0\n", 0o755)
    env = {"PATH": "/opt/vendor/bin:/usr/local/bin:/usr/bin:/bin"}
    script = "local-tool; vendor-tool; /opt/vendor/bin/vendor-tool; /home/alice/project/own-tool; readlink /opt /home /bin"
    outside = alice.run("sh", "-ec", script, env=env).stdout
    assert outside.count("/var/local/") == 4
    alice.start(env=env)
    assert alice.sh(script) == outside
    assert "Read-only" in alice.fails("touch /usr/local/new")
    assert alice.sh("ls /var/local /home/").split() == ["/home/:", "alice", "/var/local:", "home", "opt", "usrlocal"]


def test_folders_behind_links_are_screened_like_the_rest_of_the_system(alice, policy, silverblue):
    write("/usr/local/etc/npmrc", NPMRC)
    write("/usr/local/etc/plain", "harmless\n")
    write("/opt/vendor/licensed/file", "licensed\n")
    everything = "cat /usr/local/etc/plain /opt/vendor/licensed/file /usr/local/etc/npmrc 2>/dev/null || true"
    assert alice.run("sh", "-c", everything).stdout == "harmless\nlicensed\n" + NPMRC
    alice.start("before")
    assert alice.sh(everything, "before") == "harmless\nlicensed\n"
    policy("NeverShare=/opt/vendor/licensed")
    alice.start("after")
    assert alice.sh(everything, "after") == "harmless\n"


def test_link_that_leads_to_all_of_var_shares_nothing(alice, silverblue):
    os.rmdir("/var/local/usrlocal")
    os.symlink("/var", "/var/local/usrlocal")
    host("systemctl", "restart", "sandboxd.service")
    alice.run("test", "-d", "/usr/local/cache")
    alice.start()
    alice.fails("test -d /usr/local/cache || test -d /var/cache")

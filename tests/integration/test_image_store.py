"""Importing, pulling, listing and removing images."""
import bz2
import gzip
import json
import lzma
import os
import random
import signal
import stat
import subprocess
import tarfile
from pathlib import Path

import pexpect
import pytest

import admin
from harness import CTL, STATE, eventually, host, journal, kill_daemon, pids
from images import ARCHITECTURE, Layout, busybox_root, digest, entry, import_image, layers_of, oci_archive
from images import remove_images, symlink, tar
from testhost import FOLDER

REGISTRY = "/opt/clients/docker-registry/usr/bin/docker-registry"
PASSWORD, BCRYPT = "dummy-password", "$2b$04$Z6WL/bDXW2NzsNZHB/qPZeZ9vBuep47LgbJ9foCa1ybU7CVI8fHK."
SHELL = entry("bin/sh", "shell", mode=0o755)
SMALL = tar(SHELL)
NOISE = tar(SHELL, entry("noise", random.Random(1).randbytes(100000)))


@pytest.fixture(autouse=True)
def store(alice):
    """Removing a test's images must leave no layer."""
    before = layers_of(alice)
    yield before
    remove_images(alice)
    eventually(lambda: layers_of(alice) <= before)


def imported(user, data, name="it"):
    """Returns the image's description and its folder."""
    before = layers_of(user)
    import_image(user, name, data)
    (folder,) = layers_of(user) - before
    return described(user, name), folder


def described(user, name):
    (image,) = [image for image in user.json("image", "list") if image["name"] == name]
    return image


def refusal(user, data, name="it"):
    before = user.json("image", "list"), layers_of(user)
    message = user.refused("image", "import", name, user.write("image.tar", data))
    assert user.json("image", "list") == before[0] and layers_of(user) <= before[1]
    return message


def paths(folder):
    return sorted(str(Path(top, name).relative_to(folder)) for top, folders, files in os.walk(folder)
                  for name in folders + files)


def scratch(user):
    return {"TMPDIR": str(user.folder("scratch"))}


def zstd(data):
    return subprocess.run(["zstd", "-c"], input=data, stdout=subprocess.PIPE, check=True).stdout


def test_a_root_is_stored_with_unused_ids_listed_audited_and_removed(alice, bob):
    data = busybox_root(entry("srv/own", uid=alice.uid, gid=alice.gid), entry("srv/mail", uid=8, gid=12, mode=0o640),
                        entry("srv/far", uid=70000), entry("srv/caf\xe9 \udcff"), entry("./", mode=0o777, uid=5))
    image, root = imported(alice, data, "tiny:1")
    block = root.stat().st_uid
    assert block > 1 << 30 and (root.stat().st_gid, stat.S_IMODE(root.stat().st_mode)) == (block, 0o755)
    assert {path.name: (path.stat().st_uid, path.stat().st_gid) for path in root.glob("srv/*")} == {
        "own": (alice.uid, alice.gid), "mail": (block + 8, block + 12), "far": (block + 65534, block),
        "caf\xe9 \udcff": (block, block)}
    assert [stat.S_IMODE((root / name).stat().st_mode) for name in ("srv/mail", "tmp")] == [0o640, 0o1777]
    assert {(root / name).lstat().st_mtime for name in ("bin", "bin/sh", "etc/passwd")} == {1700000000}
    assert host("chroot", root, "/bin/sh", "-c", "id -un") == "root\n"
    assert (image["digest"], image["shell"], image["files"]) == (digest(data), "/bin/sh", len(paths(root)))
    assert len(data) / 2 < image["size"] < len(data)
    assert digest(data) in alice.ctl("image", "list").stdout
    assert bob.json("image", "list") == [] and "no image named" in bob.refused("image", "rm", "tiny:1")
    kill_daemon()
    assert described(alice, "tiny:1") == image and root.exists()
    alice.ctl("image", "rm", "tiny:1")
    assert not root.exists()
    assert [(event["SANDBOX_ACTION"], event["SANDBOX_DIGEST"]) for event in journal("SANDBOX_IMAGE=tiny:1")] == [
        ("import", digest(data)), ("remove", digest(data))]


def test_each_compression_and_a_pipe(alice):
    members = gzip.compress(NOISE[:5000]) + gzip.compress(NOISE[5000:]) + bytes(512)
    for data in members, bz2.compress(NOISE), lzma.compress(NOISE), zstd(NOISE):
        image, root = imported(alice, data)
        assert image["digest"] == digest(data) and (root / "noise").read_bytes() in NOISE
    piped = alice.ctl("image", "import", "piped", "-", input=SMALL, text=False, env=scratch(alice))
    assert piped.stdout.decode().strip() == digest(SMALL) and not os.listdir(alice.folder("scratch"))


def test_names_share_a_layer_and_can_be_replaced(alice, store):
    _, root = imported(alice, SMALL, "one")
    pinned = f"host:5000/a/b@{digest(SMALL)}"
    import_image(alice, pinned, SMALL)
    assert layers_of(alice) - store == {root}
    assert "not the one in its name" in refusal(alice, NOISE, pinned)
    assert "not a tar" in refusal(alice, b"text" * 300, "one")
    assert imported(alice, NOISE, "one")[0]["digest"] == digest(NOISE) and root.exists()
    alice.ctl("image", "rm", pinned)
    assert not root.exists()


def test_layers_whiteouts_and_platforms(alice):
    lower = tar(SHELL, entry("gone"), entry("tree/a/b"), entry("opaque/old"), entry("opaque/sub/old"), entry("was-file"),
                entry("was-folder/x"), entry("usr/lib/old"), symlink("lib", "/usr/lib"), symlink("lib64", "usr/lib64"),
                entry("first", "1"), entry("second", type=tarfile.LNKTYPE, linkname="first"), symlink("alias", "usr"))
    upper = tar(entry(".wh.gone"), entry(".wh.tree"), entry("opaque/early"), entry("opaque/sub/new"),
                entry("opaque/.wh..wh..opq"), entry("opaque/late"), entry("was-file/"), entry("was-folder"),
                entry("lib/new"), entry("lib/.wh.old"), entry("lib64/ld"), entry("first", "2"), entry("kept"),
                entry(".wh.kept"), entry(".wh.alias"), entry("nowhere/.wh.x"), entry("bin/bash", mode=0o755),
                entry("kept", type=tarfile.LNKTYPE, linkname="kept"))
    layout = Layout()
    ours = layout.image(lower, upper, tar(), env=["PATH=/opt/bin:/bin", "A=1", "A=b c", "malformed"])
    index = layout.index(layout.image(SMALL, architecture="mips"), ours)
    image, root = imported(alice, layout.listing(index).archive())
    assert paths(root) == ["bin", "bin/bash", "bin/sh", "first", "kept", "lib", "lib64", "opaque", "opaque/early",
                           "opaque/late", "opaque/sub", "opaque/sub/new", "second", "usr", "usr/lib", "usr/lib/new",
                           "usr/lib64", "usr/lib64/ld", "was-file", "was-folder"]
    assert [(root / name).read_text() for name in ("first", "second", "was-folder")] == ["2", "1", ""]
    assert (image["digest"], image["digests"]) == (ours["digest"], [ours["digest"], index["digest"]])
    assert (image["env"], image["shell"]) == (["PATH=/opt/bin:/bin", "A=b c"], "/bin/bash")


def test_what_skopeo_writes(alice, store):
    layout = Layout()
    manifest = layout.image(tar(SHELL, entry("gone")), tar(entry(".wh.gone"), entry("new")), env=["A=b"])
    folder = layout.listing(manifest).write(alice, "layout")
    for form, name in ("dir", "copy"), ("oci-archive", "oci.tar"), ("docker-archive", "saved.tar"):
        alice.run("skopeo", "copy", "-q", f"oci:{folder}", f"{form}:{alice.home / name}")
    for name in "layout", "copy", "oci.tar", "saved.tar":
        alice.ctl("image", "import", "it", f"../{name}")
        (root,) = layers_of(alice) - store
        image = described(alice, "it")
        assert (paths(root), image["env"]) == (["bin", "bin/sh", "new"], ["A=b"])
        with tarfile.open(alice.home / "saved.tar") as saved:
            config = "sha256:" + json.load(saved.extractfile("manifest.json"))[0]["Config"].removesuffix(".json")
        assert image["digest"] == (config if name == "saved.tar" else manifest["digest"])


def docker_save(*images):
    """The old form, of pairs of a tag and a layer. A layer is behind a link, as Docker writes a repeated one."""
    members, listed = [], []
    for tag, layer in images:
        config = json.dumps({"rootfs": {"diff_ids": [digest(layer)]}}).encode()
        name = digest(config).removeprefix("sha256:")
        members += [entry(f"{name}.json", config), entry(f"real-{name}/layer.tar", layer),
                    symlink(f"{name}/layer.tar", f"../real-{name}/layer.tar")]
        listed.append({"Config": f"{name}.json", "RepoTags": [tag], "Layers": [f"{name}/layer.tar"]})
    return tar(*members, entry("manifest.json", json.dumps(listed)))


def test_the_name_chooses_among_saved_images(alice):
    layout = Layout()
    layout.listing(*(layout.image(layer) | {"annotations": {"io.containerd.image.name": f"example.test/library/{tag}"}}
                     for tag, layer in [("a:1", SMALL), ("b:1", NOISE)]))
    layout.files["manifest.json"] = b"[]"
    for data in layout.archive(), docker_save(("a:1", SMALL), ("b:1", NOISE)):
        assert "several images" in refusal(alice, data)
        assert paths(imported(alice, data, "b:1")[1]) == ["bin", "bin/sh", "noise"]


def test_apt_sources_become_rules(alice):
    image, _ = imported(alice, tar(
        SHELL, symlink("etc/apt/sources.list", "/srv/list"),
        entry("srv/list", "deb [arch=amd64 trusted=yes] http://One.test/d s main\n# deb http://comment.test/ s\n"
              "deb-src https://user:p@ss@two.test:8443/d s\ndeb http://169.254.0.9/ s\ndeb http://*.wild.test/ s\n"
              "deb http://localhost:3142/ s\ndeb http://any.test:*/ s\ndeb file:/srv s\ndeb http://one.test/e s\n"),
        entry("etc/apt/sources.list.d/a.sources", "Types: deb\nURIs: http://three.test/d\n http://four.test\nSuites: s\n"
              "Signed-By:\n http://key.test\n\nURIs: http://off.test\nEnabled: no\n\nuris: mirror+file:///etc/mirrors"),
        entry("etc/apt/sources.list.d/b.list.save", "deb http://saved.test/ s\n"),
        entry("etc/mirrors", "https://five.test/d\tpriority:1\n")))
    assert image["apt"] == ["one.test", "two.test:8443", "three.test", "four.test", "five.test"]


def test_a_hostile_image_gets_no_privilege_and_stays_inside(alice):
    victim = alice.write("victim/file", "untouched")
    attributes = {"SCHILY.xattr.trusted.overlay.opaque": "y", "SCHILY.xattr.user.overlay.redirect": "/etc",
                  "SCHILY.xattr.security.capability": "\1\0\0\2" + "\x7f" * 16}
    _, root = imported(alice, tar(
        entry("bin/sh", mode=0o6755, pax_headers=attributes), entry("etc/", pax_headers=attributes),
        entry("dev/null", type=tarfile.CHRTYPE, devmajor=1, devminor=3), entry("dev/whiteout", type=tarfile.CHRTYPE),
        entry("dev/disk", type=tarfile.BLKTYPE, devmajor=8), entry("dev/fifo", type=tarfile.FIFOTYPE),
        symlink("absolute", str(victim.parent)), entry("absolute/file", "overwritten"),
        symlink("relative", "../" * 20 + str(victim.parent)), entry("relative/new"), entry(f"{victim.parent}/direct"),
        symlink("last", str(victim)), entry("last", "replaced")))
    assert os.listdir(victim.parent) == ["file"] and victim.read_text() == "untouched"
    inside = root / victim.parent.relative_to("/")
    assert paths(inside) == ["direct", "file", "new"] and (inside / "file").read_text() == "overwritten"
    assert paths(root / "dev") == [] and stat.S_IMODE((root / "bin/sh").stat().st_mode) == 0o755
    assert os.listxattr(root / "bin/sh") == os.listxattr(root / "etc") == []
    assert "cannot link it" in refusal(alice, tar(entry("stolen", type=tarfile.LNKTYPE, linkname=str(victim))))


def tampered(part, change):
    layout = Layout()
    manifest = layout.image(NOISE)
    path = layout.path({"manifest": manifest, "config": layout.config, "layer": layout.layers[0]}[part])
    data = layout.files.pop(path)
    layout.files |= {path: change(data)} if change else {}
    return layout.listing(manifest).archive()


def with_index(text):
    return tar(entry("oci-layout", "{}"), entry("index.json", text))


def test_bad_images_are_refused_and_leave_nothing(alice):
    packed = gzip.compress(NOISE)
    foreign = Layout()
    deep = "d/" * 1000
    cases = [
        (b"", "cut short"), (tar(), "no files"), (NOISE[:50000], "cut short"), (NOISE[:1024], "no end marker"),
        (packed[:-4], "cut short"), (packed[:50000] + b"flip" + packed[50004:], "incorrect data check"),
        (zstd(NOISE)[:50000], "cut short"), (oci_archive(NOISE)[:50000], "cut short"),
        (tar(entry("../\x1b[2J")), r"'../\x1b[2J': a path with .."),
        (tar(entry("a/x"), entry("a/.wh...")), "names no file"), (tar(symlink("a", "a"), entry("a/b")), "loop"),
        (tar(entry(deep), symlink("a", deep), entry("a/" + deep)), "too long"),
        (tampered("layer", lambda data: gzip.compress(SMALL)), "layer 1: it does not match its digest"),
        (tampered("layer", lambda data: data[:5000]), "layer 1: it does not match its digest"),
        (tampered("config", lambda data: data + b" "), "config does not match"), (tampered("layer", None), "missing"),
        (tampered("manifest", lambda data: data + b" "), "manifest does not match"),
        (oci_archive(SMALL, rootfs={"diff_ids": [digest(NOISE)]}), "does not match its digest"),
        (oci_archive(SMALL, rootfs=[]), "has 1 layers"),
        (docker_save(("it", SMALL)).replace(b"shell", b"smell"), "does not match its digest"),
        (foreign.listing(foreign.image(SMALL, architecture="mips")).archive(), f"linux/{ARCHITECTURE}"),
        (oci_archive(SMALL, os="windows"), "another platform"), (with_index("[" * 5000), "not valid JSON"),
        (with_index('{"manifests": [{"digest": "sha256:../../etc/passwd"}, 7, null]}'), "without a SHA-256"),
        (with_index("7"), "neither OCI"), (tar(entry("manifest.json", '[{"Config": "/etc/passwd"}]')), "missing"),
        (entry("huge", size=33 << 30)[0].tobuf(), "more than 32 GiB"), (oci_archive(*[SMALL] * 129), "128 layers"),
        (with_index(" " * (5 << 20)), "larger than 4 MiB"), (oci_archive(SMALL, env=["A=" + "a" * 40000]), "32 KiB")]
    for number, (data, expected) in enumerate(cases):
        assert expected in refusal(alice, data), number


def test_the_number_of_files_is_limited(alice):
    assert "more than 1000000 files" in refusal(alice, zstd(entry("./")[0].tobuf() * 10000) * 101)


def test_the_source_is_opened_with_the_callers_rights(alice, bob, carol, nothing_left):
    private = bob.write("private.tar", SMALL)
    public = Path("/tmp/root-only.tar")
    public.write_bytes(SMALL)
    public.chmod(0o600)
    call = ["busctl", "call", "org.sandboxd.Sandboxd1", "/org/sandboxd/Sandboxd1", "org.sandboxd.Manager1",
            "ImportImage", "sa{sv}", "it", "1", "source", "s"]
    for path in private, public:
        assert "Permission denied" in alice.run(*call, path, status=1).stderr
    assert "absolute path" in alice.run(*call, "image.tar", status=1).stderr
    public.chmod(0o644)
    alice.run(*call, public)
    assert "group 'sandbox'" in carol.refused("image", "import", "it", public)
    assert "ordinary user" in nothing_left["root"].refused("image", "import", "it", public)
    assert "ordinary user" in alice.refused("image", "import", "it", public, group=0, groups=[0, *alice.groups[1:]])
    public.unlink()
    for source, expected in ("/dev/null", "neither a file nor"), (".", "pack it with tar"), ("absent", "No such file"):
        assert expected in alice.refused("image", "import", "it", source)
    for name in "a b", "../a", "a" * 256, "docker://a", "a@sha256:12":
        assert name[:9] in alice.refused("image", "import", name, ".")
    layout = Layout()
    layout.listing(layout.image(SMALL))
    outside = alice.write("outside", layout.files.pop(layout.path(layout.config)))
    alice.link(f"layout/{layout.path(layout.config)}", outside)
    assert "missing" in alice.refused("image", "import", "it", layout.write(alice, "layout"))


def endless(user):
    """A tar with 60 GiB of padding, which takes far longer to read than any test waits."""
    return user.write("endless.tar", zstd(SMALL) + zstd(bytes(1 << 24)) * 3840)


def test_progress_shows_the_unpacker_is_confined_and_ctrl_c_cancels(alice, store):
    terminal = pexpect.spawn(CTL, ["image", "import", "it", str(endless(alice))], env=alice.env, cwd="/",
                             preexec_fn=alice.become, timeout=60)
    terminal.expect(r"reading +\[.*\] +\d+%")
    (root,) = layers_of(alice) - store
    (worker,) = pids("^sandbox-image")
    status = dict(line.split(":\t", 1) for line in Path(f"/proc/{worker}/status").read_text().splitlines())
    assert set(status["Uid"].split() + status["Gid"].split()) == {str(root.stat().st_uid)}
    assert (status["Groups"].strip(), int(status["CapPrm"], 16), status["NoNewPrivs"]) == ("", 0b11011, "1")
    assert os.path.samefile(f"/proc/{worker}/root", root)
    assert not [fd for fd in Path(f"/proc/{worker}/fd").iterdir() if fd.is_dir()]
    terminal.sendintr()
    terminal.expect(pexpect.EOF)
    eventually(lambda: not pids("^sandbox-image") and not root.exists())
    assert alice.json("image", "list") == []


def test_a_crash_of_the_daemon_leaves_nothing(alice, store):
    client = alice.spawn("image", "import", "it", endless(alice))
    (root,) = eventually(lambda: layers_of(alice) - store)
    kill_daemon()
    assert client.wait(180) == 125 and alice.json("image", "list") == []
    eventually(lambda: not pids("^sandbox-image") and not root.exists())


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_temporary_folder_goes_however_the_client_ends(alice, ending):
    with alice.spawn("image", "import", "it", "-", stdin=subprocess.PIPE, env=scratch(alice)) as client:
        (spool,) = eventually(lambda: list(alice.home.glob("scratch/*/image")))
        assert stat.S_IMODE(spool.parent.stat().st_mode) == 0o700
        client.send_signal(ending)
        assert client.wait(180) == -ending
    eventually(lambda: not spool.parent.exists())


def test_the_policy_restricts_and_forbids(alice, policy):
    layout = Layout()
    index = layout.index(layout.image(SMALL))
    policy(f"Images={digest(SMALL)} example.test/a@{index['digest']}")
    import_image(alice, "root", SMALL)
    import_image(alice, "indexed", layout.listing(index).archive())
    assert f"does not permit the image {digest(NOISE)}" in refusal(alice, NOISE)
    assert [row["value"] for row in alice.json("policy", "show") if row["kind"] == "images"] == [
        digest(SMALL), index["digest"]]
    policy("Images=none")
    assert "forbids images" in refusal(alice, SMALL)
    assert "forbids images" in alice.refused("image", "pull", "allowed.test/a")
    admin.write("[Policy]\nImages=debian:12\n", "sandboxd.conf")
    assert not admin.reload() and "has no digest" in alice.ctl("policy", "show").stdout


def test_images_count_towards_the_users_disk(alice, policy):
    used = int(host("du", "-sck", *STATE.glob(f"*-1/{alice.uid}"), "/dev/null").split()[-2])
    policy(f"UserDiskMax={used + 3072}K")
    first, second = (tar(SHELL, entry(name, bytes(2 << 20))) for name in "ab")
    import_image(alice, "first", first)
    assert "UserDiskMax=" in refusal(alice, second)
    alice.ctl("image", "rm", "first")
    import_image(alice, "second", second)


def test_pulling_with_a_login_keeps_the_registrys_digest(alice, far, store):
    logins, config = alice.write("registry/logins", f"alice:{BCRYPT}\n"), alice.home / "registry/config.yml"
    config.write_text(json.dumps({
        "version": "0.1", "log": {"level": "error", "accesslog": {"disabled": True}},
        "storage": {"inmemory": {}}, "auth": {"htpasswd": {"realm": "test", "path": str(logins)}},
        "http": {"addr": ":5000", "tls": {"certificate": str(FOLDER / "cert"), "key": str(FOLDER / "key")}}}))
    layout = Layout()
    ours = layout.image(tar(SHELL, entry("gone")), tar(entry(".wh.gone")), env=["A=b"])
    index = layout.index(layout.image(NOISE, architecture="mips"), ours)
    folder = layout.listing(index).write(alice, "layout")
    env = scratch(alice) | {"XDG_RUNTIME_DIR": str(alice.folder("run"))}
    repository = "allowed.test:5000/team/tools"
    with far.running(5000, REGISTRY, "serve", config):
        alice.run("skopeo", "copy", "-q", "--all", "--preserve-digests", "--dest-creds", f"alice:{PASSWORD}",
                  f"oci:{folder}", f"docker://{repository}:1", env=env)
        assert "authentication required" in alice.refused("image", "pull", f"{repository}:1", env=env)
        alice.run("skopeo", "login", "-u", "alice", "--password-stdin", "allowed.test:5000", input=PASSWORD, env=env)
        assert "manifest unknown" in alice.refused("image", "pull", f"{repository}:2", env=env)
        for reference in f"{repository}:1", f"{repository}:9@{index['digest']}":
            assert alice.ctl("image", "pull", reference, env=env).stdout == index["digest"] + "\n"
            assert described(alice, reference)["digests"] == [ours["digest"], index["digest"]]
        assert alice.ctl("image", "pull", f"{repository}@{ours['digest']}", env=env).stdout == ours["digest"] + "\n"
    (root,) = layers_of(alice) - store
    assert paths(root) == ["bin", "bin/sh"] and not os.listdir(env["TMPDIR"])
    assert "needs skopeo" in alice.refused("image", "pull", repository, env={"PATH": "/nowhere"})


def test_a_hard_link_to_a_device_or_fifo_is_left_out_with_it(alice):
    def link(name, target):
        return entry(name, type=tarfile.LNKTYPE, linkname=target)
    lower = tar(SHELL, entry("null", type=tarfile.CHRTYPE), entry("pipe", type=tarfile.FIFOTYPE), link("a", "./null"),
                link("b", "pipe"), link("c", "b"), link("bin/ash", "bin/sh"))
    assert paths(imported(alice, oci_archive(lower, tar(link("d", "null"))))[1]) == ["bin", "bin/ash", "bin/sh"]
    assert "at 'a': cannot link it" in refusal(alice, tar(SHELL, link("a", "absent")))

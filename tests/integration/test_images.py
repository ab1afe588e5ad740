"""Sandboxes with a root of their own."""
import os
import shutil
import stat
from pathlib import Path

import pytest

from api import BEARER, HOST, KEY, fetch, store
from harness import eventually, host, kill_daemon, mounted
from images import busybox_root, import_image, oci_archive
from sites import Exchange
from testhost import HELLO

INSTALL = "sudo apt-get -qq update && sudo apt-get -qq install -y greeter >/dev/null"


@pytest.fixture
def repository(far, tmp_path):
    """Its package has a set-user-ID program, and adds an account."""
    tree = tmp_path / "greeter"
    for path, text, mode in [
            ("DEBIAN/control", "Package: greeter\nVersion: 1\nArchitecture: all\nMaintainer: t <t@example.com>\n"
             "Description: test\n", 0o644),
            ("DEBIAN/postinst", "#!/bin/sh -e\nuseradd --system greeter\ninstall -d -o greeter /var/lib/greeter\n", 0o755),
            ("usr/bin/greet", "#!/bin/sh\necho greetings\n", 0o4755)]:
        (tree / path).parent.mkdir(parents=True, exist_ok=True)
        (tree / path).write_text(text)
        (tree / path).chmod(mode)
    deb = tmp_path / "greeter.deb"
    host("dpkg-deb", "--build", tree, deb)
    index = f"{(tree / 'DEBIAN/control').read_text()}Filename: greeter.deb\nSize: {deb.stat().st_size}\n" \
        f"SHA256: {host('sha256sum', deb).split()[0]}\n"

    class Handler(Exchange):
        def do_GET(self):
            body = {"Packages": index.encode(), "greeter.deb": deb.read_bytes()}.get(self.path.split("/")[-1])
            far.requests.append(self.path)
            self.reply(200 if body else 404, body or b"")
    far.site("index.test", lambda *arguments: Handler(None, *arguments))


def test_apt_installs_in_the_sandbox_and_its_forks_alone(dave, repository):
    made = dave.start("box", "--image", "debian")
    assert made["image"] == "debian" and made["image_digest"].startswith("sha256:")
    assert "blocked index.test" in dave.fails(INSTALL, "box")
    dave.ctl("allow", "box", "@apt")
    dave.sh(INSTALL, "box")
    assert dave.sh("greet; stat -c '%U %a' /usr/bin/greet /var/lib/greeter", "box") == "greetings\nroot 755\ngreeter 755\n"
    dave.ctl("fork", "box", "copy")
    dave.ctl("stop", "box")
    assert dave.sh("greet", "box") == dave.sh("greet", "copy") == "greetings\n"
    assert not shutil.which("greet") and "greeter" not in Path("/etc/passwd").read_text()
    dave.ctl("run", "--image", "debian", "--", "greet", status=127)
    assert dave.json("status", "copy")["usage"]["disk"] < 1 << 20


def test_commands_run_as_the_user_and_sudo_as_unused_ids(dave):
    dave.start("--image", "debian", "--env", "GREETING=hello", "--env", f"PREFIX={dave.home}/own")
    assert dave.sh("id -un; echo $HOME; stat -c %U /etc/passwd .") == f"dave\n{dave.home}\nroot\ndave\n"
    dave.fails("touch /etc/file")
    assert dave.sh("sudo -n A=b sh -c 'echo $(id -u) $HOME $A $GREETING $SUDO_USER $PREFIX'") == "0 /root b hello dave\n"
    assert dave.sh("sudo -E printenv PREFIX; sudo -u nobody id -un; sudo -i pwd; sudo sudo -u dave id -un") == \
        f"{dave.home}/own\nnobody\n/root\ndave\n"
    assert "not permitted" in dave.fails("sudo -u nobody chmod 4666 /etc/shadow")
    assert "unknown user" in dave.fails("sudo -u absent true")
    dave.ctl("exec", "--root", "--", "absent", status=127)
    client = dave.background("echo up; exec sleep 7031", "--root")
    uid = int(eventually(lambda: host("ps", "-o", "uid=", "-C", "sleep", check=False)))
    assert uid > 2_000_000_000 and not host("getent", "passwd", str(uid), check=False)
    kill_daemon()
    client.terminate()
    assert client.wait(180) == 143
    dave.ctl("exec", "--root", "--timeout", "100ms", "--", "sleep", "100", status=124)
    assert "--image" in dave.refused("run", "--root", "--", "true")


@pytest.mark.parametrize("mode", [[], ["--review"]])
def test_root_leaves_nothing_of_its_own_in_what_is_shared(dave, mode):
    dave.write("project/file", "old")
    dave.ctl("volume", "create", "store")
    dave.start("--image", "debian", "--volume", "store:/store", *mode)
    dave.ctl("mount", dave.folder("later"))
    for folder in ".", "/store", "../later":
        dave.sh(f"cd {folder}; touch file; sudo sh -ec 'echo new >file; chmod 4755 file'")
        dave.sh(f"cd {folder}; install -m 6755 -o root /bin/true made; mkdir -p new/er; ln -s file link; ln made new/name; "
                "cp -a /etc/passwd new; tar -C / -cf - etc/pam.d | tar -C new -xf -; chown root:daemon file", "--root")
        assert dave.sh(f"cd {folder}; stat -c '%n %a' file made; find . ! -user dave -o ! -group dave; rm -r new link") == \
            "file 755\nmade 755\n"
        dave.fails(f"cd {folder}; sudo -u nobody touch other")
    assert "not permitted" in dave.fails("""sudo -u dave python3 -c 'import os; os.open("born", os.O_CREAT, 0o4755)'""")
    setfsuid = {"x86_64": 122, "aarch64": 151}[os.uname().machine]
    take_ids = f"syscall {setfsuid}, {dave.uid}; syscall {setfsuid + 1}, {dave.gid}"
    as_owner = f"""sudo perl -e '{take_ids}; sysopen F, "born", {os.O_CREAT}, %s or die $!'"""
    assert "not permitted" in dave.fails(as_owner % "06755")
    dave.sh(as_owner % "0755" + "; rm born")
    if mode:
        dave.ctl("apply", "--include-risky")
    assert {(path.stat().st_uid, stat.S_IMODE(path.stat().st_mode)) for path in dave.project.iterdir()} == \
        {(dave.uid, 0o755)}
    dave.ctl("rm", "--force", "--purge", "project")
    dave.ctl("volume", "rm", "store")


def test_set_id_mode_goes_to_the_file_that_its_caller_sees(dave):
    script = "import os; os.chroot('/var'); os.chmod('/lib', 0o4711); print(oct(os.stat('/lib').st_mode))"
    assert dave.ctl("run", "--image", "debian", "--nested", "--root", "--", "python3", "-c", script).stdout == "0o40711\n"


def test_folder_without_id_maps_is_refused(dave):
    with mounted(dave.folder("odd"), "-t", "ramfs", "none"):
        assert "--read-only" in dave.refused("run", "--image", "debian", "--read-write", "../odd", "--", "true")
        dave.ctl("run", "--image", "debian", "--read-only", "../odd", "--", "true")


def test_root_cannot_lift_the_sandboxs_rules(dave, api):
    data = dave.write("data/file", "data").parent
    dave.write("project/.env", "dummy-hidden")
    store(dave)
    dave.start("--image", "debian", "--read-only", data, "--hide", ".env", "--secret", "api", "--allow", "allowed.test")
    assert dave.sh(f"cat {data}/file; cat .env || curl -sS https://allowed.test/", "--root") == "data" + HELLO
    assert fetch(dave, "/", BEARER, "--root") == (200, "ok\n") and api.requests[-1]["authorization"] == f"Bearer {KEY}"
    assert KEY not in dave.sh("env; cat /proc/[0-9]*/environ /.sandbox/live/* 2>&1 | tr -cd [:print:]", "--root")
    host("cc", "-o", dave.project / "lift", Path(__file__).with_name("lift.c"))
    assert dave.sh(f"./lift {data} .env", "--root") == "Operation not permitted\n" * 4
    assert dave.ctl("run", "--image", "debian", "--nested", "--root", "--read-only", data, "--hide", ".env", "--",
                    "unshare", "--mount", "./lift", data, ".env").stdout.count("Success") == 0
    for script in [f"touch {data}/file", "unshare -m true", "unshare -U true", "curl -sS http://unlisted.test/",
                   "mknod /disk b 8 0", "mv /.sandbox /moved", "echo 1 >/proc/sys/net/ipv4/ip_forward",
                   "nsenter -t 1 -U true"]:
        dave.fails(script, "--root")
    assert dave.json("policy", "check", HOST)["allowed"]


def test_snapshot_archive_and_saved_template_keep_the_root(dave):
    look = "cat /etc/mark; ls -d /usr/share/moved /usr/share/perl5 /etc/debian_version /srv/* 2>/dev/null || true"
    made = dave.start("box", "--image", "debian")
    dave.sh("echo one >/etc/mark; mv /usr/share/perl5 /usr/share/moved; rm /etc/debian_version /etc/issue; "
            "rm -r /var/lib/apt; mkdir /var/lib/apt; touch /srv/own; chown daemon /srv/own", "box", "--root")
    seen = dave.sh(look, "box")
    assert seen == "one\n/srv/own\n/usr/share/moved\n"
    dave.ctl("archive", "box")
    folder = dave.home_of(made).parent
    assert [path.name for path in folder.glob("tree-*/data*")] == ["data.tar.zst"]
    assert dave.sh(look, "box") == seen and dave.sh("stat -c %U /srv/own; ls /var/lib/apt", "box") == "daemon\n"
    dave.ctl("snapshot", "box", "first")
    assert not dave.json("snapshots", "box")[0]["workspace"]
    dave.sh("echo two >/etc/mark", "box", "--root")
    dave.ctl("restore", "box", "first")
    assert dave.sh(look, "box") == seen
    dave.ctl("template", "save", "box", "saved")
    dave.ctl("rm", "--force", "--purge", "box")
    assert dave.ctl("run", "--template", "saved", "--", "sh", "-c", look).stdout == seen
    dave.ctl("template", "rm", "saved")


def test_template_with_a_pinned_image_is_set_up_once(dave, repository, far):
    digest = dave.json("image", "list")[0]["digest"]
    dave.write("project/input", "given\n")
    dave.template("team", f"[Sandbox]\nImage=registry.test/team@{digest}\nAllow=@apt\nSetup=test $(id -u) = 0\n"
                  f"Setup={INSTALL}\nOnCreate=cp input ~/copy && id -un >>~/copy\n")
    dave.start("box", "--template", "team", "--review")
    fetched = len(far.requests)
    assert dave.ctl("run", "--template", "team", "--", "sh", "-c", "greet; cat ~/copy").stdout == "greetings\ngiven\ndave\n"
    assert len(far.requests) == fetched
    dave.sh("sudo rm /usr/bin/greet; echo changed >input", "box")
    assert dave.ctl("verify", "box", "--", "sh", "-c", "greet; cat input").stdout == "greetings\nchanged\n"
    dave.template("other", f"[Sandbox]\nImage=registry.test/team@sha256:{'0' * 64}\n")
    assert "image pull" in dave.refused("run", "--template", "other", "--", "true")
    dave.template("failing", "[Sandbox]\nOnCreate=echo why; false\n")
    assert "why" in dave.refused("start", "broken", "--template", "failing")
    assert [sandbox["name"] for sandbox in dave.json("list")] == ["box"]


def test_sandbox_outlasts_its_image_and_has_its_variables(alice):
    import_image(alice, "tiny", oci_archive(busybox_root(), env=["PATH=/tools:/bin", "FLAVOR=plain", "HOME=/root"]))
    alice.start("--image", "tiny")
    alice.ctl("stop")
    alice.ctl("image", "rm", "tiny")
    assert alice.sh("sudo id -u; echo $SHELL $FLAVOR $HOME ${PATH%%:*}") == f"0\n/bin/sh plain {alice.home} /tools\n"
    assert "image pull" in alice.refused("run", "--image", "tiny", "--", "true")


def test_disk_limit_counts_the_root(dave):
    dave.start("--image", "debian", "--disk", "8M")
    dave.detach("sudo dd if=/dev/urandom of=/large bs=1M count=16; sleep 600")
    eventually(lambda: dave.json("status").get("paused_by") == "disk", 60)


def test_wrecked_root_still_starts_and_gives_up_its_files(dave):
    target = Path("/tmp/dummy-target")
    target.mkdir(exist_ok=True)
    dave.start("--image", "debian")
    dave.sh("echo work >~/work")
    dave.sh(f"chown root {dave.home}; chmod 700 / /home {dave.home}; rm /etc/passwd /etc/hosts; mkfifo /etc/passwd; "
            f"ln -s {target}/hosts /etc/hosts; mv /var /old; ln -s {target} /var; rm /usr/lib/*/libc.so.6", "--root")
    dave.ctl("stop")
    dave.ctl("cp", "project:~/work", "rescued")
    assert (dave.project / "rescued").read_text() == "work\n" and not list(target.iterdir())


def test_project_file_needs_trust_for_an_image(dave):
    dave.write("project/.sandbox.conf", "[Sandbox]\nImage=debian\nOnCreate=touch ran\n")
    assert "image" not in dave.start("before") and not (dave.project / "ran").exists()
    assert "without --image" in dave.refused("start", "before", "--image", "debian")
    dave.ctl("trust", "--yes")
    assert "keeps its root" in dave.ctl("start", "before").stderr
    assert dave.start("after")["image"] == "debian" and (dave.project / "ran").exists()


def test_policy_stops_a_sandbox_with_an_image_from_starting(dave, policy):
    dave.start("--image", "debian")
    dave.ctl("stop")
    policy("Images=none")
    assert "policy" in dave.refused("exec", "--", "true") and \
        "policy" in dave.refused("run", "--image", "debian", "--", "true")
    policy("Images=" + dave.json("status")["image_digest"])
    dave.sh("true")


def test_roots_program_is_named_when_it_asks(dave, far):
    dave.start("--image", "debian", "--network", "ask")
    client = dave.spawn("exec", "--root", "--", "curl", "-sS", "http://unlisted.test/")
    request = eventually(lambda: dave.json("requests"))[0]
    dave.ctl("approve", request["id"])
    assert (request["program"], client.communicate(timeout=180)[0]) == ("curl", HELLO)

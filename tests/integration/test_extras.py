"""--nested, --device and --gpu."""
import os
import shutil
import stat
import struct
import zlib
from pathlib import Path

import pytest

from harness import host, kill_daemon
from testhost import HELLO

BWRAP = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev"
OWN_ROOT = "unshare --map-root-user --mount"
FUSE = os.makedev(10, 229)


@pytest.fixture
def nodes():
    """Makes devices that the control group's default policy refuses, and that the group team can open."""
    made = []

    def make(name):
        made.append(Path("/dev", name))
        made[-1].parent.mkdir(exist_ok=True)
        os.mknod(made[-1], stat.S_IFCHR, FUSE)
        shutil.chown(made[-1], group="team")
        made[-1].chmod(0o660)
        return made[-1]
    yield make
    for node in made:
        node.unlink(missing_ok=True)


def test_bubblewrap_works_only_with_nested(alice):
    alice.start("plain")
    assert "namespace" in alice.fails(f"{BWRAP} true", "plain")
    assert "without --nested," in alice.refused("start", "plain", "--nested")
    assert alice.start("nest", "--nested")["weakened"] == ["nested"]
    assert alice.sh(f"{BWRAP} readlink /proc/self", "nest") == "2\n"


def test_outer_rules_hold_in_a_nested_namespace(alice, far):
    data = alice.write("data/file", "data").parent
    alice.write("project/.env", "dummy")
    alice.start("--nested", "--read-only", data, "--hide", ".env", "--allow", "allowed.test")
    mounts = f"mount -t tmpfs none /tmp; mount --bind {data} /tmp"
    assert alice.sh(f"{OWN_ROOT} sh -ec '{mounts}; cat /tmp/file; ! cat .env'") == "data"
    assert alice.sh(f"{OWN_ROOT} curl -sS http://allowed.test/") == HELLO
    for script in [f"mount -o remount,bind,rw {data}", f"umount {data}", "umount .env", "mount --bind . /tmp",
                   "mount -t sysfs none /tmp", "ls /dev/.nesting", "ip link set lo down", "touch x; chmod u+s x",
                   "curl -sS http://unlisted.test/", "nsenter -t 1 -m true", "mknod /tmp/disk b 8 0",
                   "unshare -pf --mount-proc sh -c \"echo 1 >/proc/sys/vm/stat_refresh\""]:
        alice.fails(f"{OWN_ROOT} sh -ec '{script}'")
    assert "stop the sandbox" in alice.refused("unmount", data)
    alice.ctl("stop")
    alice.ctl("unmount", data)


@pytest.mark.parametrize("fill", ["os.write(fd, b'x')", "os.ftruncate(fd, 1)", "os.posix_fallocate(fd, 0, 1)"])
def test_set_id_file_stays_empty(alice, fill):
    script = f"""import ctypes, os, struct
how = struct.pack("QQQ", os.O_RDWR | os.O_CREAT, 0o4755, 0)
fd = ctypes.CDLL(None).syscall(437, -100, b"planted", how, len(how))
{fill}"""
    alice.ctl("run", "--nested", "--", *OWN_ROOT.split(), "python3", "-c", script)
    made = (alice.project / "planted").stat()
    assert (made.st_size, stat.S_IMODE(made.st_mode)) == (1, 0o755)


def test_root_cannot_nest(nothing_left):
    assert "ordinary user" in nothing_left["root"].refused("run", "--nested", "--", "true")


@pytest.mark.heavy
def test_chromium_takes_a_screenshot_in_its_own_sandbox(alice):
    alice.write("project/index.html", "<body style='background:#f00'>")
    script = """python3 -m http.server 8000 >/dev/null 2>&1 &
        until curl -so /dev/null localhost:8000; do sleep 0.1; done
        chromium --headless --disable-gpu --no-first-run --disable-background-networking --window-size=320,240 \
            --screenshot=shot.png http://localhost:8000/"""
    assert "sandbox" in alice.ctl("run", "--", "sh", "-c", script, status=None).stderr
    assert not (alice.project / "shot.png").exists()
    alice.ctl("run", "--nested", "--", "sh", "-c", script)
    picture = (alice.project / "shot.png").read_bytes()
    assert struct.unpack(">II", picture[16:24]) == (320, 240)
    assert png_first_pixel(picture) == b"\xff\0\0"


def png_first_pixel(picture):
    """No filter changes the first pixel of the first row."""
    return zlib.decompressobj().decompress(picture[picture.index(b"IDAT") + 4:], 4)[1:]


def test_device_is_passed_only_to_who_can_open_it(alice, bob, nodes):
    node, other = nodes("board"), nodes("other")
    alice.link("board", node)
    assert "cannot open it yourself" in bob.refused("start", "--device", node)
    made = alice.start("--device", "../board")
    assert (made["devices"], made["weakened"]) == ([str(node)], ["devices"])
    kill_daemon()
    alice.sh(f"exec 3<>{node}; test ! -e {other}")
    assert "without --device" in alice.refused("start", "--device", other)
    alice.ctl("stop")
    node.chmod(0o600)
    alice.sh(f"test ! -e {node}")


def test_bad_devices_are_refused(alice, nodes, policy):
    node = nodes("bus/board")
    policy(f"NeverShare={node}")
    for path, complaint in [("/dev/tty", "its own"), ("/dev/pts/ptmx", "its own"), ("/etc/passwd", "not in /dev"),
                            ("/dev/bus", "not a device"), ("/dev/absent", "No such"), (node, "policy")]:
        assert complaint in alice.refused("start", "--device", path)
    assert "choose one" in alice.refused("start", "--nested", "--device", "/dev/fuse")
    assert alice.json("list") == []


def test_gpu_passes_render_nodes_and_no_display(alice, bob, nodes):
    render, card = nodes("dri/renderD128"), nodes("dri/card0")
    assert "group render" in bob.refused("start", "--gpu")
    assert alice.start("--gpu")["weakened"] == ["gpu"]
    alice.sh(f"exec 3<>{render}; test ! -e {card}; test -d /sys/dev/char; test ! -e /sys/class/net")
    assert host("stat", "-c", "%a", render) == "660\n"


def test_sandbox_that_becomes_a_vm_loses_its_devices(alice, nodes, vm):
    nodes("dri/renderD128")
    assert alice.start("--gpu", "--device", nodes("board"))["weakened"] == ["devices", "gpu"]
    assert "has lost its --device and --gpu" in alice.ctl("set", "--isolation", "vm").stderr
    status = alice.json("status")
    assert (status["devices"], status["weakened"]) == ([], [])


def test_administrator_can_forbid_each(alice, nodes, policy):
    node, render = nodes("board"), nodes("dri/renderD128")
    alice.start("--nested", "--gpu", "--device", node)
    alice.sh(f"unshare -U true; test -e {node} -a -e {render}")
    alice.ctl("stop")
    policy("Forbid=nested devices", "AdminOnly=gpu")
    for option, complaint in (["--nested"], "forbids nested"), (["--device", node], "forbids devices"), (["--gpu"], "gpu"):
        assert complaint in alice.refused("run", *option, "--", "true")
    alice.sh(f"if unshare -U true; then false; fi; test ! -e {node} -a ! -e {render}")
    assert "forbids" in [row for row in alice.json("policy", "show") if row["kind"] == "nested"][0]["note"]


# Keeps the workspace open, and goes to a mount namespace that lacks it, where nothing in it is a mount point.
ELSEWHERE = "exec 9<.; bwrap --unshare-user --ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64 " \
    "--symlink usr/bin /bin python3 -c 'import os; os.fchdir(9); {}'"


@pytest.mark.parametrize("name", [".env", "fixed", ".npmrc"])
def test_nested_command_cannot_rename_a_hidden_or_read_only_file(alice, name):
    path = alice.write(f"project/{name}", "//a.test/:_authToken=dummy\n")
    alice.start("--nested", "--read-only", alice.write("project/fixed", "//a.test/:_authToken=dummy\n"))
    for call in 'os.rename("NAME", "moved")', 'os.unlink("NAME")', 'os.rename("plain", "NAME")':
        alice.sh("touch plain")
        assert "busy" in alice.fails(ELSEWHERE.format(call.replace("NAME", name)))
        alice.sh("touch other; " + ELSEWHERE.format(call.replace("NAME", "other")))
    assert path.read_text() == "//a.test/:_authToken=dummy\n"


def test_nested_command_renames_and_deletes_as_usual(alice):
    alice.start("--nested")
    script = ("mkdir -p /tmp/a/b; touch /tmp/a/b/c /tmp/x; ln -s /tmp/a link; "
              "mv link/b/c /tmp/a/d; ls /tmp/a; rm -r link /tmp/a")
    assert alice.sh(f"{BWRAP} --tmpfs /tmp --bind . $PWD sh -ec '{script}'; test ! -e /tmp/x") == "b\nd\n"
    assert alice.sh(script) == "b\nd\n"
    assert "busy" in alice.fails(f"touch a; {BWRAP} --bind . $PWD --ro-bind a $PWD/a rm a")
    assert "Read-only" in alice.fails(f"{BWRAP} rm a")


def test_set_changes_devices_under_the_same_checks(alice, bob, nodes, policy):
    node = nodes("board")
    for user in alice, bob:
        user.start()
    assert "cannot open it yourself" in bob.refused("set", "--device", node)
    alice.ctl("set", "--device", node)
    alice.sh(f"exec 3<>{node}")
    assert alice.json("status")["weakened"] == ["devices"]
    alice.ctl("set", "--unset", f"device={node}")
    alice.sh(f"test ! -e {node}")
    alice.ctl("set", "--nested")
    assert "choose one" in alice.refused("set", "--device", "/dev/fuse")
    policy("Forbid=nested devices")
    assert "forbids devices" in alice.refused("set", "--device", node) and "forbids nested" in bob.refused("set", "--nested")

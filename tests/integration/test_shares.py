"""Which paths get into a sandbox, and how."""
import grp
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import STATE, eventually, host, leftovers, mounted


def test_read_only_and_read_write(alice):
    docs, out = alice.write("docs/page", "text").parent, alice.folder("out")
    single, locked = alice.write("single", "one"), alice.folder("project/locked")
    alice.start("--read-only", docs, "--read-write", "../out", "--read-only", single, "--read-only", "locked")
    assert alice.sh("cat ~/docs/page ~/single; touch ~/out/made") == "textone"
    assert (out / "made").exists()
    for path in docs / "page", single, locked / "new":
        assert "Read-only" in alice.fails(f"touch {path}")


def test_odd_folder_names(alice):
    workspace = alice.folder(os.fsdecode(b"a b\n$x %h \x1b[2J \xff:\\"))
    sandbox = alice.start(cwd=workspace)
    alice.ctl("stop", cwd=workspace)
    host("systemctl", "restart", "sandboxd.service")
    alice.sh("touch made", cwd=workspace)
    assert (workspace / "made").exists() and sandbox["workspace"].endswith("\x1b[2J \ufffd:\\")
    assert "\x1b" not in alice.ctl("list").stdout + alice.ctl("status", cwd=workspace).stdout


@pytest.mark.parametrize("option", ["--workspace", "--read-only", "--read-write"])
def test_no_path_that_the_user_cannot_open(alice, bob, option):
    inner = bob.folder("open/inner")
    unreadable = Path("/tmp/search-only")
    unreadable.mkdir(0o711, exist_ok=True)
    alice.link("shortcut", inner)
    for path in inner, unreadable, alice.home / "shortcut", f"/proc/{os.getpid()}/root{inner}":
        assert "Permission denied" in alice.refused("start", option, path)
        eventually(lambda: not leftovers())
    bob.start(option, inner)


def test_groups_are_the_callers_own(alice):
    team, sandbox = grp.getgrnam("team").gr_gid, grp.getgrnam("sandbox").gr_gid
    shared = Path("/tmp/team")
    shared.mkdir(exist_ok=True)
    os.chown(shared, 0, team)
    shared.chmod(0o770)
    alice.ctl("run", "--workspace", shared, "--", "touch", "made")
    assert "denied" in alice.refused("run", "--workspace", shared, "--", "true", groups=[sandbox])


def test_access_is_checked_again_at_each_start(alice, bob):
    lent = bob.folder("/tmp/lent")
    alice.start("--read-only", lent)
    alice.ctl("stop")
    lent.chmod(0o700)
    assert "Permission denied" in alice.refused("start")
    lent.chmod(0o755)
    alice.start()


@pytest.mark.parametrize("path", ["~", "/", "/home", "/run", "/tmp", "/run/dbus"])
def test_unsafe_paths_need_the_flag(alice, path):
    for option in "--workspace", "--read-only":
        assert "--allow-unsafe-paths" in alice.refused("start", option, path)


@pytest.mark.parametrize("workspace", ["~", "/"])
def test_the_flag_shares_the_whole_home(alice, workspace):
    alice.write("notes", "text")
    assert "--allow-unsafe-paths" in alice.refused("start", cwd=alice.home)
    assert alice.start("all", "--workspace", workspace, "--allow-unsafe-paths")["weakened"] == ["unsafe-paths"]
    assert alice.sh("cat ~/notes; cat /proc/1/comm", "all") == "textsandbox-init\n"


def test_state_folder_needs_the_flag_even_for_root(nothing_left):
    assert "--allow-unsafe-paths" in nothing_left["root"].refused("start", "--read-only", STATE / "users")


def test_kernel_file_systems_and_sockets_are_refused(alice):
    for path in "/proc", "/sys/fs/cgroup", "/dev/pts":
        assert "cannot share" in alice.refused("start", "--read-only", path)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(alice.home / "agent"))
        assert "neither a folder nor" in alice.refused("start", "--read-only", alice.home / "agent")
    with mounted(alice.project / "chroot/proc", "-t", "proc", "proc"):
        assert "kernel objects" in alice.refused("start")
        assert "kernel objects" in alice.refused("start", "--workspace", "chroot/proc")
    with mounted("/opt/chroot/proc", "-t", "proc", "proc"):
        assert alice.ctl("run", "--", "ls", "/opt/chroot/proc").stdout == ""


def test_submounts_come_along_with_their_flags_and_more(alice):
    inner = alice.folder("data/inner")
    with mounted(inner, "-t", "tmpfs", "-o", "noexec,dev,suid", "tmpfs"):
        host("mknod", "-m", "666", inner / "zero", "c", "1", "5")
        alice.start("--read-only", inner.parent)
        flags = alice.sh(f"findmnt -no OPTIONS,PROPAGATION {inner}").replace(",", " ").split()
        assert {"ro", "nosuid", "nodev", "noexec", "private"} <= set(flags)
        alice.run("head", "-c1", inner / "zero")
        alice.fails(f"head -c1 {inner}/zero")


def test_nothing_is_mounted_or_made_on_the_host(alice):
    nested = alice.folder("project/nested")
    before = Path("/proc/self/mountinfo").read_text(), sorted(alice.home.rglob("*"))
    alice.start("--read-only", nested, "--template", "python")
    assert (Path("/proc/self/mountinfo").read_text(), sorted(alice.home.rglob("*"))) == before
    with mounted(alice.project / "later", "-t", "tmpfs", "tmpfs"):
        alice.fails("mountpoint later")


def test_link_planted_in_a_share_is_not_followed(alice):
    alice.write(".ssh/id_dummy", "dummy-secret")
    alice.folder("project/a/data")
    alice.start("--read-only", "a/data")
    alice.sh(f"mv a b; mkdir a; ln -s {alice.home}/.ssh a/data")
    alice.ctl("stop")
    assert "symbolic link" in alice.refused("exec", "--", "cat", "a/data/id_dummy")
    assert "a sandbox may have made" in alice.refused("run", "--read-only", "a/data", "--", "true")
    alice.ctl("run", "--read-only", "~/.ssh", "--allow-unsafe-paths", "--", "cat", "a/data/id_dummy")


def test_link_planted_in_the_private_home_is_moved_aside(alice):
    workspace = alice.write("src/app/file", "text").parent
    alice.start(cwd=workspace)
    alice.sh("mv ~/src ~/old; ln -s /etc ~/src", "app")
    alice.ctl("stop", "app")
    assert alice.sh("cat file; readlink ~/src.moved-*; test ! -e /etc/app", "app") == "text/etc\n"


def test_hanging_file_system_holds_up_nobody_else(alice, bob):
    if not (os.path.exists("/dev/fuse") and shutil.which("bindfs")):
        pytest.skip("needs /dev/fuse and bindfs")
    source, target = alice.write("real/file", "text").parent, alice.folder("fuse")
    server = subprocess.Popen(["bindfs", "-f", "-o", "attr_timeout=0,entry_timeout=0", source, target])
    try:
        eventually((target / "file").exists)
        server.send_signal(signal.SIGSTOP)
        stuck = alice.spawn("run", "--workspace", target, "--", "cat", "file")
        bob.ctl("run", "--", "true")
        assert stuck.poll() is None
    finally:
        server.send_signal(signal.SIGCONT)
        output = stuck.communicate(timeout=180)[0]
        host("umount", "--lazy", target)
    assert output == "text"


def test_users_own_fuse_mount(alice):
    if not (os.path.exists("/dev/fuse") and shutil.which("bindfs")):
        pytest.skip("needs /dev/fuse and bindfs")
    source, target = alice.write("real/file", "text").parent, alice.folder("fuse")
    alice.run("bindfs", "--no-allow-other", source, target, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        assert alice.ctl("run", "--workspace", target, "--", "cat", "file").stdout == "text"
    finally:
        alice.run("fusermount", "-uz", target)


def test_a_thousand_shares(alice):
    alice.start(*[f"--read-only={alice.folder(f'many/{n}')}" for n in range(1020)])
    assert alice.sh("ls ~/many | wc -l") == "1020\n"

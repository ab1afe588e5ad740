"""What is particular to --isolation vm. A boot takes seconds, so each test checks several things."""
import contextlib
import os
import shutil
import stat
import subprocess
import threading
from pathlib import Path

import pytest

from conftest import KERNEL
from guest_programs import check_programs, started
from harness import CTL, eventually, host, kill_daemon, mounted, pids
from test_images import INSTALL, repository  # noqa: F401

pytestmark = pytest.mark.usefixtures("all_vm")
QEMU = "/usr/bin/qemu-system-x86_64"
VIRTIOFSD = Path("/usr/libexec/virtiofsd")
MIB = 1 << 20
# Prints the name in each inotify event of a folder.
WATCHER = """import ctypes, os, struct, sys
libc = ctypes.CDLL(None)
queue = libc.inotify_init()
libc.inotify_add_watch(queue, sys.argv[1].encode(), 0x2 | 0x80 | 0x100 | 0x200)
print("ready", flush=True)
while events := os.read(queue, 65536):
    while events:
        size = 16 + struct.unpack_from("I", events, 12)[0]
        print(events[16:size].rstrip(b"\\0").decode() or ".", flush=True)
        events = events[size:]
"""
TRUNCATING = """import mmap, os, socket
saved = open("saved", "a")
print(flush=True)
input()
saved.truncate(0)
first = os.open("again", os.O_CREAT | os.O_RDWR)
os.write(first, b"first")
os.unlink("again")
open("again", "w").write("second")
os.ftruncate(first, 2)
assert os.pread(first, 9, 0) == b"fi"
linked = os.open("twice", os.O_CREAT | os.O_RDWR)
os.link("twice", "twin")
os.unlink("twice")
open("twice", "w").write("second")
os.ftruncate(linked, 1)
mapped = os.open("/mnt/mapped", os.O_CREAT | os.O_RDWR)
os.write(mapped, b"stale")
view = mmap.mmap(mapped, 5)
assert view[:] == b"stale"
os.ftruncate(mapped, 0)
os.ftruncate(mapped, 5)
assert view[:] == bytes(5)
os.ftruncate(os.open("fixed", os.O_CREAT | os.O_WRONLY, 0o444), 5)
plain = os.open("plain", os.O_CREAT | os.O_WRONLY | os.O_APPEND)
os.write(plain, b"abcdef")
os.ftruncate(plain, 2)
os.write(plain, b"X")
os.fsync(plain)
os.close(plain)
os.mkfifo("pipe")
socket.socket(socket.AF_UNIX).bind("socket")
print("done")
"""


def disk_of(user, sandbox):
    return user.home_of(sandbox) / ".sandbox-vm/root-1.ext4"


def resident(pattern=f"^{QEMU}"):
    (pid,) = pids(pattern)
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096


@pytest.mark.every_release
def test_guest_has_a_kernel_and_a_root_of_its_own(alice):
    sandbox = alice.start("box")
    assert (sandbox["isolation"], sandbox["accelerator"]) == ("vm", "emulate")
    assert f"vmlinuz-{alice.sh('uname -r', 'box').strip()}" == os.readlink(KERNEL)
    sharing = "virtiofs" if VIRTIOFSD.exists() else "9p"
    assert alice.sh("findmnt -no FSTYPE .; id -un; stat -c %U /usr/bin/env .", "box") == f"{sharing}\nalice\nroot\nalice\n"
    assert "denied" in alice.fails("touch /usr/local/mark", "box")
    alice.sh("sudo mount -t ramfs none /root; sudo sh -c 'echo one >/usr/local/mark; rm /usr/bin/yes; touch made'", "box")
    assert not Path("/usr/local/mark").exists() and Path("/usr/bin/yes").exists()
    assert (alice.project / "made").stat().st_uid == alice.uid
    assert alice.sh(f"ls -A {alice.home}/.sandbox-vm; id -u", "box", "--root") == "0\n"

    look = "cat /usr/local/mark; test ! -e /usr/bin/yes"
    alice.ctl("snapshot", "box", "first")
    alice.sh("echo two >/usr/local/mark", "box", "--root")
    alice.ctl("fork", "box@first", "copy")
    alice.ctl("archive", "box")
    assert (alice.sh(look, "box"), alice.sh(look, "copy")) == ("two\n", "one\n")
    assert alice.json("status", "box")["usage"]["disk"] < 100 * MIB


def test_image_is_the_root_and_apt_installs(dave, repository):  # noqa: F811
    dave.start("--image", "debian", "--allow", "@apt")
    dave.sh(INSTALL)
    assert dave.sh("greet; stat -c '%U %a' /usr/bin/greet /var/lib/greeter; test ! -e /usr/bin/gcc") == \
        "greetings\nroot 4755\ngreeter 755\n"
    assert dave.sh("grep -c ^root: /etc/shadow", "--root") == "1\n"


@pytest.mark.every_release
def test_hosts_saves_are_current_and_noticed(alice):
    def noticed(script, name):
        alice.run("sh", "-ec", script)
        while (line := watcher.stdout.readline()) != f"{name}\n":
            assert line
    alice.write("project/watch.py", WATCHER)
    alice.write("project/src/page", "0\n")
    alice.start()
    saves = "echo {} >src/page", "echo {} >new; mv new src/page", "rm src/page; echo {} >src/page"
    for number, save in enumerate(saves, 1):
        assert alice.sh("cat src/page; ls src") == f"{number - 1}\npage\n"
        alice.run("sh", "-ec", save.format(number))
    assert alice.sh("cat src/page") == "3\n"
    # As in a container that has the workspace read-only.
    script = "mkdir -p /mnt; exec unshare -m sh -c 'mount --bind -r . /mnt; exec python3 watch.py /mnt/src'"
    watcher = alice.background(script, "--root", "--timeout", "2min")
    noticed("echo 4 >src/page", "page")
    watcher.terminate()
    watcher.wait(60)
    watcher = alice.background("exec python3 watch.py src", "--timeout", "5min")
    noticed("echo 4 >src/page", "page")
    noticed("echo 5 >new; mv new src/other", "other")
    saved_at = (alice.project / "src/other").stat().st_mtime_ns
    noticed("rm src/page", ".")
    assert (alice.project / "src/other").stat().st_mtime_ns == saved_at > 10 ** 18
    watcher.kill()
    watcher = alice.spawn("watch", "src")
    timer = threading.Timer(180, watcher.kill)
    timer.start()
    assert "watching" in watcher.stderr.readline()
    for script, lines in [(": >new; mv new src/", ["create src/new"]), ("mkdir src/d", ["create src/d"]),
                          ("mv src/new src/d/", ["create src/d/new", "delete src/new"]),
                          ("rm src/other", ["delete src/other"])]:
        alice.run("sh", "-ec", script)
        assert sorted(watcher.stdout.readline().rstrip() for _ in lines) == lines
    timer.cancel()
    watcher.kill()


@pytest.fixture
def nine_p():
    with mounted(VIRTIOFSD, "--bind", "/etc/passwd") if VIRTIOFSD.exists() else contextlib.nullcontext():
        yield


@pytest.mark.every_release
def test_open_file_is_not_confused_with_the_next_of_its_name(alice, nine_p):
    alice.write("project/truncate.py", TRUNCATING)
    alice.write("project/saved", "old")
    alice.start()
    assert alice.sh("sudo mkdir -p /mnt; sudo mount --bind . /mnt; findmnt -no FSTYPE /mnt") == "9p\n"
    client = alice.background("python3 -S truncate.py", stdin=subprocess.PIPE)
    alice.run("sh", "-ec", "echo work >new; mv new saved")
    assert client.communicate("\n", 60) == ("done\n", "")
    wanted = {"saved": b"work\n", "again": b"second", "twice": b"second", "twin": bytes(1), "fixed": bytes(5),
              "plain": b"abX"}
    assert {name: (alice.project / name).read_bytes() for name in wanted} == wanted
    assert (alice.project / "fixed").stat().st_mode & 0o777 == 0o444 and (alice.project / "pipe").is_fifo()
    check_programs(alice)
    # The kernel runs our modprobe for this.
    alice.sh("nft list ruleset", "--root")
    assert started(alice, "nft")["exit_status"] == 0 and "modprobe" not in str(alice.log())
    assert alice.log("--event", "lost") == []


@pytest.mark.every_release
def test_files_come_and_go(alice):
    data = alice.write("data/file", "text").parent
    alice.write("project/.env", "dummy-secret")
    alice.write("project/kept", "before")
    alice.run("git", "init", "-q")
    alice.ctl("volume", "create", "cache")
    alice.start("box", "--volume", "cache:/cache")
    assert "hidden" in alice.fails("cat .env", "box", "--root")
    alice.sh("echo stored >/cache/file; rm kept; echo planted >.git/hooks/pre-commit", "box")
    assert not (alice.project / ".git/hooks/pre-commit").exists()
    alice.ctl("undo", "box", "--yes")
    assert alice.sh("cat kept", "box") == "before"

    watcher = alice.spawn("watch", "box", "/tmp")
    assert "watching" in watcher.stderr.readline()
    alice.ctl("cp", data / "file", "box:/tmp/copied")
    while "copied" not in (line := watcher.stdout.readline()):
        assert line
    watcher.kill()
    alice.ctl("cp", "box:/tmp/copied", "back")
    assert (alice.project / "back").read_text() == "text"

    alice.fails(f"cat {data}/file", "box")
    alice.ctl("mount", "box", data, "--read-only")
    assert alice.sh(f"cat {data}/file", "box") == "text"
    assert "Read-only" in alice.fails(f"touch {data}/made", "box", "--root")
    alice.ctl("unmount", "box", data)
    alice.fails(f"cat {data}/file || cat /.sandbox/vm/s*{data}/file", "box", "--root")
    alice.ctl("rm", "--force", "--purge", "box")
    assert alice.ctl("run", "--volume", "cache:/cache", "--", "cat", "/cache/file").stdout == "stored\n"
    alice.ctl("volume", "rm", "cache")


@pytest.mark.every_release
def test_hidden_folder_stays_hidden_from_the_file_server(alice):
    project = alice.folder("/opt/vm-project")
    alice.write(project / "keys/old", "dummy-secret")
    alice.write("plain/file", "public")
    alice.write("private/key", "dummy-secret")
    alice.project = project
    alice.start("--hide", "/keys/", "--hide", "/later/")
    (pid,) = pids(f"^{QEMU}")
    assert list(Path(f"/proc/{pid}/root{project}").iterdir()) == []
    assert Path(f"/proc/{pid}/root/guest{project}/keys").exists()
    alice.run("cp", "-r", alice.home / "plain", alice.home / "private", ".")
    client = alice.background("cd private; echo ready; read go; cat key; cat ../plain/file", stdin=subprocess.PIPE)
    held = os.open(f"/proc/{pid}/root/guest{project}/private", os.O_PATH)
    alice.run("mv", "private", "later")
    assert client.communicate("\n", 60)[0] == "public"
    # As a file server that keeps the folder open would read it.
    with Path(f"/proc/{pid}/cgroup").open() as groups:
        group = next(line[3:].strip() for line in groups if line.startswith("0::"))
    script = f"echo $$ >/sys/fs/cgroup{group}/cgroup.procs; cat /proc/self/fd/{held}/key; " \
        f"cat /proc/{pid}/root/guest$PWD/plain/file"
    assert host("sh", "-c", script, cwd=project, pass_fds=[held]) == "public"
    os.close(held)
    alice.ctl("rm", "--force", "--purge", "vm-project")
    shutil.rmtree(project)


def test_limits_hold_and_what_is_freed_goes_back(alice):
    sandbox = alice.start("--memory", "1G", "--tasks", "30")
    assert sandbox["unenforced"] in ([], ["cpus"])
    assert "limit of 30" in alice.fails("trap 'kill 0' EXIT; for n in $(seq 40); do sleep 600 & done")
    eventually(lambda: alice.pids("^sleep") == [])
    memory = resident()
    done = alice.ctl("exec", "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1G", "count=1", status=137)
    assert "memory limit" in done.stderr
    alice.sh("head -c 300M /dev/zero >/tmp/big")
    assert resident() > memory + 250 * MIB
    alice.sh("rm /tmp/big")
    eventually(lambda: resident() < memory + 150 * MIB)

    def stored():
        return disk_of(alice, sandbox).stat().st_blocks * 512
    before = stored()
    alice.sh("yes | head -c 100M >/var/big; sync", "--root")
    assert stored() > before + 90 * MIB
    alice.sh("rm /var/big; sync", "--root")
    eventually(lambda: stored() < before + 20 * MIB)


def test_pause_and_idleness(alice):
    alice.start()
    job = alice.detach("until [ -e go ]; do echo line >>/tmp/results; sleep 1; done; exec sleep 600")
    alice.ctl("pause")
    kill_daemon()
    assert alice.state() == "paused"
    alice.sh("true")
    alice.ctl("set", "--auto-stop", "10s")
    alice.run("sleep", "16")
    assert alice.state() == "running"
    alice.write("project/go", "")
    eventually(lambda: alice.state() == "stopped")
    alice.ctl("wait", job, status=143)
    alice.ctl("set", "--auto-archive", "1s", "--auto-delete", "3s")
    eventually(lambda: alice.json("list") == [])


@pytest.fixture
def fake_qemu(tmp_path):
    def replace(script):
        fake = tmp_path / "qemu"
        fake.write_text(f"#!/bin/sh\n{script}\n")
        fake.chmod(0o755)
        return mounted(QEMU, "--bind", fake)
    return replace


def test_failed_boot_gives_the_cause_and_the_console(alice, fake_qemu):
    with fake_qemu(r"printf 'first line\n\033[2Jlast line\n'"):
        told = alice.refused("run", "--", "touch", "ran")
    assert "did not boot: it has exited" in told and r"first line | \x1b[2Jlast line" in told
    assert not (alice.project / "ran").exists()


def test_boot_has_a_deadline_and_needs_access_to_kvm(alice, policy, fake_qemu):
    policy("VmAccelerator=kvm", name="sandboxd.conf.d/zz.conf")
    assert "there is no /dev/kvm" in alice.refused("start")
    assert "there is no /dev/kvm" in alice.ctl("doctor", status=1).stdout
    os.mknod("/dev/kvm", stat.S_IFCHR | 0o600, os.makedev(1, 3))  # a second /dev/null
    try:
        assert "group kvm" in alice.refused("start")
        findings = alice.json("doctor", status=1)
        assert [found["name"] for found in findings if "group kvm" in found.get("advice", "")] == ["kvm"]
        os.chmod("/dev/kvm", 0o666)
        with fake_qemu("echo all that it said; exec sleep 600"):
            told = alice.refused("start")
    finally:
        os.unlink("/dev/kvm")
    assert "more than 60 seconds, so KVM may not work" in told and "all that it said" in told


def test_missing_parts_are_named_and_nothing_falls_back(alice, policy, tmp_path):
    with mounted(QEMU, "--bind", "/etc/passwd"):
        assert "install the package qemu-system-x86" in alice.refused("run", "--", "touch", "ran")
    for kernel, complaint in ("/etc/passwd", "is no kernel"), ("/opt/absent", "No such file"):
        policy(f"VmKernel={kernel}", name="sandboxd.conf.d/zz.conf")
        assert complaint in alice.refused("run", "--", "touch", "ran")
        assert complaint in alice.run(CTL, "doctor", status=1).stdout
    assert not (alice.project / "ran").exists()


def test_damaged_disk_is_kept_and_the_home_stays(alice):
    disk = disk_of(alice, alice.start())
    alice.sh("echo work >~/file")
    alice.ctl("stop")
    with disk.open("r+b") as file:
        file.write(bytes(MIB))
    assert "disk is damaged" in alice.refused("start")
    # Nor can anything else that a sandbox has left in its place keep it from starting.
    for name in disk.name, f"{disk.name}.new":
        (disk.parent / name).mkdir()
    disk.parent.chmod(0)
    assert alice.sh("cat ~/file; rm ~/damaged-root-*.ext4") == "work\n"

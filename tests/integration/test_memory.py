"""Snapshots with memory, forks of them, and suspend. A boot takes seconds, so each test checks several things."""
import os
import shutil
import signal
import stat
import time
from pathlib import Path

import pytest

from api import KEY, store
from guest_programs import started
from harness import RUN, STATE, eventually, host, kill_daemon, mounted, pids, unit_property, units
from saved import ask, memories, resident_start
from test_vm import QEMU, VIRTIOFSD, WATCHER
from testhost import HELLO

TOOL = Path("/opt/tool")


def states(user, name):
    return {str(row["id"]): row["state"] for row in user.json("ps", name)}


def machine_restart():
    """All that a reboot takes away, but for systemd itself, in which the tests run."""
    host("systemctl", "stop", "sandboxd.service", "sandbox.slice", "sandbox-*.timer")
    shutil.rmtree(RUN, ignore_errors=True)
    host("systemctl", "daemon-reexec")
    host("systemctl", "start", "sandboxd.service")


def test_memory_is_refused_where_it_cannot_be_saved(alice, vm):
    alice.start()
    for argv in ("snapshot", "--memory"), ("suspend",):
        assert "only a virtual machine's memory" in alice.refused(*argv)
    assert "not both" in alice.refused("snapshot", "--memory", "--delete", "1")
    alice.ctl("snapshot")
    assert [row["memory"] for row in alice.json("snapshots")] == [False] and alice.state() == "running"

    alice.ctl("set", "--isolation", "vm")
    assert "is stopped, so it has no memory" in alice.refused("suspend")
    alice.sh("true")
    if VIRTIOFSD.exists():
        assert alice.json("status")["next"]["action"] == "suspend"
        return
    for argv in ("snapshot", "--memory"), ("suspend",):
        assert "QEMU 10 and virtiofsd 1.13" in alice.refused(*argv)
    assert alice.json("status")["next"]["action"] == "stop" and alice.state() == "running"


@pytest.mark.debian13
def test_fork_goes_on_with_its_network_and_commands(alice, api, far, all_vm):
    store(alice)
    alice.start("--secret", "api", "--allow", "allowed.test", "--allow", "sibling.test")
    alice.sh("getent hosts sibling.test; echo kept >~/home; sudo sh -c 'echo kept >/var/disk'; echo kept >/tmp/memory")
    served = resident_start(alice)
    waiting = alice.detach("echo before; until test -e /tmp/go; do sleep 0.3; done; echo after; exit 7")
    watching = alice.ctl("exec", "--detach", "--", "python3", "-c", WATCHER, ".").stdout.strip()
    attended = alice.background("echo early; read line; echo \"read $? $line\"", stdin=-1)
    eventually(lambda: alice.ctl("logs", watching).stdout)
    assert ask(alice, "project", "call_api()") == 200

    alice.ctl("snapshot", "project", "first", "--memory")
    assert [(row["label"], row["memory"]) for row in alice.json("snapshots")] == [("first", True)]
    assert attended.communicate("typed\n")[0] == "read 0 typed\n"
    layer, = memories()
    ram = (layer / "ram").stat()
    assert ram.st_blocks * 512 < ram.st_size / 2 and alice.json("status")["usage"]["disk"] > ram.st_blocks * 512
    assert {(path.stat().st_uid, stat.S_IMODE(path.stat().st_mode)) for path in layer.iterdir()} == {(0, 0o600)}
    assert ask(alice, "project", "outside.send(b'GET / HTTP/1.0\\r\\nHost: allowed.test\\r\\n\\r\\n') and outside.recv(8)")

    alice.sh("echo late | tee ~/home /tmp/memory")
    alice.ctl("deny", "project", "sibling.test")
    assert alice.ctl("fork", "project@first", "child").stdout == "child\n"
    assert alice.sh("cat ~/home /var/disk /tmp/memory /etc/hostname; hostname; getent hosts child >/dev/null",
                    "child").split() == ["kept"] * 3 + ["child"] * 2
    assert started(alice, "getent hosts child", "child")["exit_status"] == 0
    assert ask(alice, "child", "outcome(outside.recv, 1), near.send(b'x'), peer.recv(1), fetch(remembered), call_api()") == (
        "ConnectionResetError", 1, b"x", HELLO, 200)
    assert api.requests[-1]["x-api-key"] == KEY
    alice.fails("curl -sS http://sibling.test/", "child")
    orphan, = (str(row["id"]) for row in alice.json("ps", "child") if "early" in row["command"])
    eventually(lambda: alice.ctl("logs", "child", orphan, status=None).stdout == "early\nread 1 \n")
    assert states(alice, "child")[served] == states(alice, "child")[waiting] == "running"

    alice.ctl("snapshot", "child", "second", "--memory")
    alice.ctl("fork", "child@second", "grandchild")
    alice.sh("touch /tmp/go", "grandchild")
    alice.ctl("wait", "grandchild", waiting, status=7)
    assert alice.ctl("logs", "grandchild", waiting, status=None).stdout == "before\nafter\n"
    assert ask(alice, "grandchild", "sorted(firsts), call_api()") == (["child", "grandchild", "project"], 200)
    assert states(alice, "project")[waiting] == "running"
    for name in "child", "grandchild":
        alice.ctl("rm", "--force", "--purge", name)
    assert memories() == [layer] and (layer / "ram").stat().st_mtime_ns == ram.st_mtime_ns

    alice.ctl("restore", "first")
    assert alice.state() == "running" and alice.sh("cat ~/home /tmp/memory") == "kept\nkept\n"
    alice.write("project/from-the-host", "")
    eventually(lambda: "from-the-host" in alice.ctl("logs", watching).stdout)
    alice.ctl("restore", "first", "--cold")
    assert alice.sh("cat ~/home /var/disk; ls /tmp") == "kept\nkept\n" and "running" not in states(alice, "project").values()
    alice.ctl("snapshot", "--delete", "first")
    assert memories() == []


@pytest.mark.debian13
def test_suspended_sandbox_outlasts_a_restart_an_archive_and_the_trash(alice, all_vm):
    alice.start("--review")
    served = resident_start(alice)
    client = alice.background("echo; exec sleep 1000")
    alice.ctl("pause")
    alice.ctl("suspend")
    assert client.wait(180) == 125 and "was suspended" in client.stderr.read()
    assert alice.state() == "suspended" and not pids("^" + QEMU) and all(".timer" in unit for unit in units())
    assert list(states(alice, "project").values()) == ["suspended"] * 2
    assert alice.json("status")["next"]["action"] == "archive"
    assert "still running" in alice.refused("set", "--containers")

    machine_restart()
    assert alice.state() == "suspended"
    assert ask(alice, "project", "database.in_transaction, abs(time.time() - %f) < 60" % time.time()) == (True, True)
    eventually(lambda: memories() == [])

    alice.ctl("set", "--auto-stop", "2s")
    alice.ctl("kill", "--signal", "STOP", served)
    eventually(lambda: alice.state() == "suspended", 60)
    alice.ctl("set", "--auto-stop", "never")
    assert [entry["reason"] for entry in alice.log("--event", "suspend")] == ["request", "idle"]
    alice.ctl("archive")
    alice.ctl("rm", "--force", "project")
    alice.ctl("trash", "restore", "project")
    alice.ctl("kill", "--signal", "CONT", served)
    assert ask(alice, "project", "finish('again')") == ["uncommitted", "again"]

    alice.ctl("suspend")
    alice.ctl("archive")
    alice.ctl("stop")
    assert alice.state() == "archived" and memories() == []
    alice.ctl("wait", served, status=128 + signal.SIGKILL)


@pytest.fixture
def tool():
    shutil.copy("/usr/bin/sleep", TOOL)
    yield
    TOOL.unlink()


def tool_upgrade():
    shutil.copy("/usr/bin/echo", "/opt/new")
    Path("/opt/new").rename(TOOL)


@pytest.mark.debian13
def test_memory_that_no_longer_fits_is_refused_with_a_cold_boot_offered(alice, all_vm, tool):
    alice.start("--memory", "1G")
    alice.sh(f"{TOOL} 0; echo kept >/tmp/memory; sudo sh -c 'echo kept >/var/disk'")
    alice.ctl("suspend")
    tool_upgrade()
    assert alice.sh(f"{TOOL} new; cat /tmp/memory") == "new\nkept\n"

    alice.detach(f"exec 3<{TOOL}; exec sleep 1000")
    alice.sh("true")
    alice.ctl("snapshot", "--memory")
    alice.ctl("suspend")
    alice.ctl("set", "--memory", "900M")
    assert "needs --memory 1G" in alice.refused("exec", "--", "true")
    alice.ctl("set", "--memory", "2G")
    os.utime(TOOL)
    said = alice.refused("exec", "--", "true")
    assert f"uses '{TOOL}', which has changed" in said and "`sandboxctl stop project`" in said
    assert alice.state() == "suspended"
    assert "--cold" in alice.refused("fork", "project@1", "--count", "2")
    assert [row["name"] for row in alice.json("list")] == ["project"]
    alice.ctl("fork", "project@1", "cold", "--cold")
    assert alice.state("cold") == "stopped" and alice.sh("cat /var/disk; ls /tmp", "cold") == "kept\n"

    # Nothing runs in this one, so its owner needn't be asked.
    alice.ctl("set", "cold", "--auto-stop", "2s")
    eventually(lambda: alice.state("cold") == "suspended", 60)
    alice.ctl("set", "cold", "--auto-stop", "never", "--memory", "1G")
    assert alice.sh("cat /var/disk", "cold") == "kept\n"
    kept = memories()
    alice.ctl("set", "cold", "--auto-stop", "2s")
    eventually(lambda: alice.state("cold") == "suspended", 60)
    alice.ctl("archive", "cold")
    assert memories() == kept


@pytest.mark.debian13
def test_saved_program_never_writes_over_newer_files(alice, all_vm):
    def writer_start(path):
        command = alice.detach(f"exec 3<>{path}; echo old >&3; echo open; exec sleep 1000")
        eventually(lambda: alice.ctl("logs", command).stdout)
        return command
    alice.ctl("volume", "create", "data")
    alice.start("--volume", "data:/data", "--max-lifetime", "30m")
    ends = alice.json("status")["next"]["time"]
    on_volume = writer_start("/data/file")
    alice.ctl("snapshot", "project", "volume", "--memory")
    assert "'/data/file', which every fork would share" in alice.refused("fork", "project@volume")
    alice.ctl("kill", on_volume)

    writer_start("database")
    alice.ctl("snapshot", "project", "workspace", "--memory")
    began = time.time()
    alice.ctl("suspend")
    alice.sh("true")
    # Only the time on the disk is added.
    assert alice.json("status")["next"]["time"] <= ends + (time.time() - began) + 1
    alice.write("project/database", "newer\n")
    assert alice.ctl("fork", "project@workspace", "child").stderr == ""
    assert alice.sh("cat database", "child") == "old\n"
    alice.ctl("suspend", "project")
    assert "database', and would damage" in alice.refused("restore", "project", "workspace")
    assert alice.state() == "suspended" and (alice.project / "database").read_text() == "newer\n"
    assert alice.json("status", "project")["workspace_mode"] == "direct"
    assert [(row["memory"], row["workspace"]) for row in alice.json("snapshots", "project")] == [(True, False)] * 3


@pytest.fixture
def small_disk(alice, all_vm):
    host("systemctl", "stop", "sandboxd.service")
    with mounted(STATE, "-t", "tmpfs", "-o", "size=90m", "tmpfs"):
        yield
        alice.ctl("rm", "--force", "--purge", "project")
        host("systemctl", "stop", "sandboxd.service")
    host("systemctl", "start", "sandboxd.service")


@pytest.mark.debian13
def test_failed_save_leaves_the_sandbox_as_it_was(alice, small_disk):
    alice.start("--disk", "100M")
    alice.sh("echo kept >/tmp/memory")

    def unchanged():
        assert alice.state() == "running" and alice.sh("cat /tmp/memory") == "kept\n"
        assert alice.json("snapshots") == []
        eventually(lambda: memories() == [], 5)
    for argv in ("snapshot", "--memory"), ("suspend",):
        assert "its --disk leaves only" in alice.refused(*argv)
        unchanged()
    alice.ctl("set", "--disk", "none")
    for argv in ("snapshot", "--memory"), ("suspend",):
        assert "No space left" in alice.refused(*argv)
        unchanged()

    # The daemon dies while the guest is held: a launcher that stands still keeps the save from ending.
    for argv in ("snapshot", "--memory"), ("suspend",):
        launcher, = pids("^/.sandbox/vm$")
        os.kill(launcher, signal.SIGSTOP)
        client = alice.spawn(*argv)
        eventually(lambda launcher=launcher: has_request(launcher), 5)
        kill_daemon()
        os.kill(launcher, signal.SIGCONT)
        assert client.wait(180) == 125
        unchanged()


def has_request(launcher):
    """Whether a message waits on its standard input."""
    inode = os.readlink(f"/proc/{launcher}/fd/0").strip("socket:[]")
    listing = host("nsenter", f"--net=/proc/{launcher}/ns/net", "ss", "-xaH")
    return any(words[5] == inode and words[2] != "0" for words in map(str.split, listing.splitlines()))


@pytest.mark.debian13
def test_pool_starts_machines_from_a_booted_kernel(alice, bob, all_vm):
    def began(user, name):
        user.start(name)
        work = unit_property(f"sandbox-{user.json('status', name)['id']}-vm.scope", "ControlGroup")
        lines = [Path(f"/proc/{pid}/cmdline").read_text()
                 for pid in Path(f"/sys/fs/cgroup{work}/cgroup.procs").read_text().split()]
        return "loaded" if any("-incoming" in line for line in lines) else "booted"
    assert [began(alice, name) for name in ("one", "two", "three")] == ["booted", "loaded", "loaded"]
    alice.sh("sudo touch /var/own /tmp/own", "one")
    seen = [alice.sh("ls /tmp /var/own 2>&1 || true; hostname; od -An -N16 -tx8 /dev/urandom; "
                     "cat /proc/sys/kernel/random/boot_id", name).splitlines() for name in ("two", "three")]
    assert "No such file" in seen[0][0] and [lines[-3] for lines in seen] == ["two", "three"]
    assert seen[0][-2] != seen[1][-2] and seen[0][-1] != seen[1][-1] and memories() == []
    assert began(bob, "one") == "booted"

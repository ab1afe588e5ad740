"""A guest whose root has done its worst reaches no more than before, and harms only itself."""
import time
from pathlib import Path

import pytest

from harness import eventually, host, pids
from testhost import HELLO, OTHER_V4, OWN, V4

pytestmark = pytest.mark.usefixtures("vm")
# Stops the agent, and takes its channel. The kernel would panic if PID 1 ended.
TAKEOVER = """import ctypes, os, struct, subprocess, sys, time
libc = ctypes.CDLL(None, use_errno=True)
assert libc.ptrace(16, 1, 0, 0) == 0
os.waitpid(1, 0)
port, = [int(fd) for fd in os.listdir("/proc/1/fd") if "vport" in os.readlink(f"/proc/1/fd/{fd}")]
channel = libc.syscall(438, os.pidfd_open(1), port, 0)
os.set_blocking(channel, True)
def send(data):
    while data:
        data = data[os.write(channel, data):]
def frame(kind, id, payload=b""):
    return struct.pack("<IIQ", kind, len(payload), id) + payload
"""
PROBES = f"""for target in {OTHER_V4} unlisted.test {OWN}:8000 192.0.0.2:8000 192.0.0.2:991; do curl -s -m 20 $target; done
find /.sandbox/vm/shares/home /.sandbox/vm/system/home /.sandbox/vm/s*/proc /.sandbox/vm/s*/.sandbox/disk -type f -size +0 \\
    ! -name '*.py' ! -name probes ! -name found
cat ../private /.sandbox/vm/shares/../../../proc/1/cmdline/private .env; curl -s allowed.test"""


def hostile_start(user, script):
    user.write("project/hostile.py", TAKEOVER + script)
    return user.spawn("exec", "--root", "--", "python3", "hostile.py")


def test_boundary_holds_without_the_guests_firewall_and_agent(alice, far):
    alice.write("private", "dummy-secret")
    alice.write("project/.env", "")
    alice.write("project/probes", PROBES)
    alice.start("--isolation", "vm", "--allow", "allowed.test")
    alice.sh("nft add table inet own; nft flush ruleset; ip route replace default via 192.0.0.2 onlink dev eth0", "--root")
    client = hostile_start(alice, 'subprocess.run("sh probes >found 2>/dev/null; touch done", shell=True); time.sleep(600)')
    eventually((alice.project / "done").exists, 60)
    assert (alice.project / "found").read_text() == HELLO and set(far.connections) == {V4}
    # It answers nothing now, and can be removed all the same.
    alice.ctl("rm", "--force", "--purge", "project")
    assert client.wait(180) != 0 and not pids("^/usr/bin/qemu")


@pytest.mark.parametrize("deed, cause", [
    ("send(os.urandom(4096)); time.sleep(600)", "sent nonsense"),
    ("libc.ptrace(6, 1, 128, 0); libc.ptrace(17, 1, 0, 0); time.sleep(600)", "Attempted to kill init")],
    ids=["nonsense", "kill"])
def test_guest_that_breaks_its_agent_ends_alone(alice, bob, deed, cause):
    bob.start()
    alice.start("--isolation", "vm")
    alice.sh("echo work >~/file; sudo sh -c 'echo root >/etc/mark; sync'")
    client = hostile_start(alice, deed)
    told = client.communicate(timeout=120)[1]
    assert client.returncode == 137 and "the virtual machine has failed" in told and cause in told
    eventually(lambda: alice.state() == "stopped")
    assert bob.sh("echo well") == "well\n"
    if cause == "sent nonsense":
        assert alice.sh("cat ~/file /etc/mark") == "work\nroot\n"


def test_flood_harms_nobody_else(alice, bob):
    flood = """from gi.repository import GLib
def message(type, id, **body):
    return frame(1, id, GLib.Variant("(sa{sv})", (type, body)).get_data_as_bytes().get_data())
subprocess.Popen("yes >/dev/console", shell=True)
open("begun", "w").close()
def start(id):
    return {"id": GLib.Variant("t", id), "program": GLib.Variant("ay", b"/bin/flood\\0"), "cwd": GLib.Variant("ay", b"/\\0"),
            "arguments": arguments}
arguments = GLib.Variant("ay", bytes(2000))
for n in range(1, 10 ** 9):
    send(message("programs", 0, events=GLib.Variant("aa{sv}", [start(n * 64 + i) for i in range(64)])))
    status = message("status", 0, cpu=GLib.Variant("t", n), oom=GLib.Variant("t", n))
    send(status * 200 + frame(2, 77, bytes(100000)) + message("connect", 1 << 63 | n, port=GLib.Variant("t", 991)))
"""

    def memory():
        return int(Path(f"/proc/{leader}/statm").read_text().split()[1]) * 4096
    bob.start()
    leader = alice.start("--isolation", "vm")["leader"]
    client = hostile_start(alice, flood)
    eventually((alice.project / "begun").exists)
    entries = host("journalctl", "-q").count("\n")
    time.sleep(8)
    assert client.poll() is None and memory() < 100 << 20 and host("journalctl", "-q").count("\n") < entries + 100
    assert bob.sh("echo well") == "well\n" and alice.state() == "running"
    client.kill()
    host("pkill", "-KILL", "-f", "^/usr/bin/qemu")
    eventually(lambda: alice.state() == "stopped")

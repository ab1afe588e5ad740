"""Times what saves a VM's memory and what goes on from it. Only tests/bench --release trixie runs this."""
import os
import re
import statistics
import time
from collections import defaultdict
from pathlib import Path

import pytest

from harness import CTL, STATE, eventually, host, pids
from saved import memories

ROUNDS, FORKS = 5, 20
# Fills the memory, and prints each time that it has stood still.
CLOCK = """import os, sys, time
kept = os.urandom(1 << 20) * int(sys.argv[1])
print(0, flush=True)
while True:
    before = time.time()
    time.sleep(0.002)
    if (gap := time.time() - before) > 0.03:
        print(gap, flush=True)
"""


def pss():
    return sum(int(re.search(r"Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]) << 10
               for pid in pids("^/usr/bin/qemu|^/usr/lib.*/virtiofsd|^/.sandbox/vm|/sandbox-init "))


def stored():
    return int(host("du", "-sB1", STATE).split()[0])


def copy_time(ram):
    """cp, from memory to the state's file system."""
    host("cp", "--sparse=always", ram, "/dev/shm/ram")
    os.sync()
    began = time.monotonic()
    host("cp", "--sparse=auto", "/dev/shm/ram", STATE / "copy")
    taken = time.monotonic() - began
    host("rm", "/dev/shm/ram", STATE / "copy")
    return taken


@pytest.mark.debian13
def test_saved_memory(alice, all_vm, policy):
    times = defaultdict(list)

    def timed(name, *commands):
        os.sync()
        began = time.monotonic()
        for command in commands:
            alice.run(CTL, *command.split())
        times[name].append(time.monotonic() - began)

    alice.start("--review", "--memory", "2G")
    for _ in range(ROUNDS):
        alice.ctl("stop")
        timed("start from the pool", "exec -- true")
    policy("WarmSandboxes=0")
    for _ in range(ROUNDS):
        alice.ctl("stop")
        timed("cold boot", "exec -- true")
        timed("suspend", "suspend")
        timed("resume", "exec -- true")
        alice.ctl("snapshot", "project", "now", "--memory")
        timed("fork", "fork project@now child", "exec child -- true")
        alice.ctl("rm", "--force", "--purge", "child")
        alice.ctl("snapshot", "--delete", "now")

    alice.ctl("snapshot", "project", "now", "--memory")
    saved, before = (memories()[0] / "ram").stat().st_blocks * 512, (stored(), pss())
    timed(f"{FORKS} forks", f"fork project@now --count {FORKS}")
    for number in range(1, FORKS + 1):
        alice.sh("true", f"project-{number}")
    each = [(now - then) // FORKS >> 20 for now, then in zip((stored(), pss()), before)]
    alice.ctl("rm", "--force", "--purge", *(f"project-{number}" for number in range(1, FORKS + 1)))
    alice.ctl("snapshot", "--delete", "now")

    for filled in 0, 1024:
        clock = alice.ctl("exec", "--detach", "--", "python3", "-c", CLOCK, str(filled)).stdout.strip()
        eventually(lambda clock=clock: alice.ctl("logs", clock).stdout, 60)
        for _ in range(ROUNDS):
            os.sync()
            seen = len(alice.ctl("logs", clock).stdout.split())
            alice.ctl("snapshot", "project", "now", "--memory")
            time.sleep(0.5)
            times[f"held, {filled} MiB more"].append(max(map(float, alice.ctl("logs", clock).stdout.split()[seen:])))
            times[f"copy, {filled} MiB more"].append(copy_time(memories()[0] / "ram"))
            alice.ctl("snapshot", "--delete", "now")
        alice.ctl("kill", clock)

    median = {name: statistics.median(taken) * 1000 for name, taken in times.items()}
    print()
    for name in sorted(median):
        print(f"{name:32}{median[name]:10.1f} ms")
    for name, beside, target in (("resume", "cold boot", 0.2), ("fork", "cold boot", 0.2),
                                 *((f"held, {size} MiB more", f"copy, {size} MiB more", 1.5) for size in (0, 1024))):
        print(f"{name} / {beside}: {median[name] / median[beside]:.2f}, target {target}")
    print(f"the snapshot's memory: {saved >> 20} MiB; each of {FORKS} forks: {each[0]} MiB of disk, {each[1]} MiB PSS")

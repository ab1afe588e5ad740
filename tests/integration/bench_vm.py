"""Times an emulated VM against a bare QEMU and the default wall. Only tests/bench runs this."""
import re
import statistics
import subprocess
import time
from collections import defaultdict
from pathlib import Path

from conftest import KERNEL
from harness import CTL, host, pids

BOOTS, COMMANDS, FILES = 5, 40, 500
MEMORY = "2G"
WORK = {"write 64 MiB": "dd if=/dev/zero of=big bs=1M count=64 conv=fsync status=none",
        "read 64 MiB": "dd if=big of=/dev/null bs=1M status=none",
        f"create {FILES} files": f"mkdir many; for n in {{1..{FILES}}}; do echo $n >many/$n; done",
        f"read {FILES} files": "cat many/*"}
STOPWATCH = 'cd $1; began=$EPOCHREALTIME; eval "$0" >/dev/null; echo "$began $EPOCHREALTIME"'


def bare_boot(folder, ours):
    """QEMU with our board and kernel options, and no device. Its init is busybox, which prints a word."""
    def option(name):
        return [name, ours[ours.index(name) + 1]]
    argv = [ours[0], "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-serial", "stdio",
            "-machine", "microvm,acpi=on,rtc=on", "-m", MEMORY, "-kernel", KERNEL, "-initrd", folder / "initrd",
            *option("-accel"), *option("-cpu"), *option("-smp"), *option("-append")]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as qemu:
        assert any(b"booted" in line for line in qemu.stdout)
        qemu.kill()


def test_virtual_machines(alice, vm, tmp_path):
    times = defaultdict(list)

    def timed(name, function, *argv):
        began = time.monotonic()
        function(*argv)
        times[name].append(time.monotonic() - began)

    host("sh", "-ec", r"""cp /bin/busybox .; printf '#!/busybox sh\necho booted\nread x\n' >init; chmod +x init
        printf 'init\nbusybox\n' | busybox cpio -o -H newc >initrd""", cwd=tmp_path)
    alice.start("default")
    alice.start("vm", "--isolation", "vm", "--memory", MEMORY)
    ours = Path(f"/proc/{pids('^/usr/bin/qemu')[0]}/cmdline").read_text().split("\0")
    for _ in range(BOOTS):
        alice.ctl("stop", "vm")
        timed("bare boot", bare_boot, tmp_path, ours)
        timed("first command", alice.run, CTL, "exec", "vm", "--", "true")
    time.sleep(20)
    memory = sum(int(re.search(r"Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1])
                 for pid in pids("^/usr/bin/qemu|^/usr/lib.*/virtiofsd|^/.sandbox/vm"))
    for _ in range(COMMANDS):
        for name in "default", "vm":
            time.sleep(0.2)
            timed(f"exec, {name}", alice.run, CTL, "exec", name, "--", "true")
    alice.sh("sudo install -d -o alice /var/own", "vm")
    for _ in range(3):
        for place, name, folder in ("default", "default", "."), ("shared", "vm", "."), ("root", "vm", "/var/own"):
            for work, script in WORK.items():
                began, ended = alice.ctl("exec", name, "--", "bash", "-ec", STOPWATCH, script, folder).stdout.split()
                times[f"{work}, {place}"].append(float(ended) - float(began))
            alice.sh(f"rm -r {folder}/big {folder}/many", name)

    median = {name: statistics.median(taken) * 1000 for name, taken in times.items()}
    print(f"\nEmulated, with {alice.sh('findmnt -no FSTYPE .', 'vm').strip()}")
    for name in sorted(median):
        print(f"{name:32}{median[name]:10.1f} ms")
    for name, beside, target in ("first command", "bare boot", 1.3), ("exec, vm", "exec, default", 5):
        print(f"{name} / {beside}: {median[name] / median[beside]:.2f}, target {target}")
    print(f"an idle guest: {memory >> 10} MiB PSS")

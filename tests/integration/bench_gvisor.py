"""Times gVisor as sandboxd runs it against a bare runsc. Only tests/bench runs this."""
import json
import statistics
import subprocess
import time
from collections import defaultdict

from conftest import RUNSC
from harness import CTL, eventually

STARTS, COMMANDS = 15, 40
WORK = {"start Python": "python3 -c 'import asyncio, json, ssl'",
        "create and read 500 files": "mkdir many; for n in {1..500}; do echo $n >many/$n; done; cat many/*; rm -r many"}
STOPWATCH = 'began=$EPOCHREALTIME; eval "$0" >/dev/null; echo "$began $EPOCHREALTIME"'


def bundle(user, name, *argv):
    spec = {"ociVersion": "1.0.0", "root": {"path": "/"}, "linux": {"namespaces": [{"type": "pid"}, {"type": "mount"}]},
            "process": {"user": {"uid": 0, "gid": 0}, "cwd": "/", "env": ["PATH=/usr/bin", "HOME=/"], "args": argv}}
    return user.write(f"{name}/config.json", json.dumps(spec)).parent


def test_gvisor(alice, gvisor):
    times = defaultdict(list)

    def timed(name, *argv):
        time.sleep(0.2)
        began = time.monotonic()
        alice.run(*argv)
        times[name].append(time.monotonic() - began)

    runsc = ["unshare", "-r", RUNSC, f"--root={alice.home}/state", "--ignore-cgroups", "--network=host", "--overlay2=none"]
    alice.start("default")
    alice.start("guest", "--isolation", "gvisor")
    for _ in range(STARTS):
        alice.ctl("stop", "guest")
        timed("runsc run", *runsc, "run", "--bundle", bundle(alice, "once", "true"), "once")
        timed("start and exec", CTL, "exec", "guest", "--", "true")
    with subprocess.Popen([*runsc, "run", "--bundle", bundle(alice, "stays", "cat"), "stays"],
                          **alice.options(stdin=subprocess.PIPE)):
        eventually(lambda: alice.run(*runsc, "exec", "stays", "true", status=None).returncode == 0)
        for _ in range(COMMANDS):
            timed("runsc exec", *runsc, "exec", "stays", "true")
            timed("exec", CTL, "exec", "guest", "--", "true")
    for _ in range(5):
        for name in "default", "guest":
            for work, script in WORK.items():
                began, ended = alice.ctl("exec", name, "--", "bash", "-ec", STOPWATCH, script).stdout.split()
                times[f"{work}, {name}"].append(float(ended) - float(began))

    median = {name: statistics.median(taken) * 1000 for name, taken in times.items()}
    print()
    for name in sorted(median):
        print(f"{name:40}{median[name]:10.1f} ms")
    for name, beside, target in ("start and exec", "runsc run", 1.5), ("exec", "runsc exec", 0.5):
        print(f"{name} / {beside}: {median[name] / median[beside]:.2f}, target {target}")

"""Times commands and starts beside other sandboxes, and what idle and crowded ones cost. Only tests/bench runs this."""
import itertools
import json
import random
import re
import resource
import shlex
import shutil
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import CTL, SOURCE, eventually, host, unit_property, warm
from rivals import Timer, installed_rivals

ROUNDS, PAUSE = 100, 0.2
BURST, BURSTS = 200, 5
BUILDS = 2
PROGRAMS, PROGRAM_ROUNDS = 2000, 15
CROWD = 500
# systemd holds descriptors for each sandbox, and the private one has no higher limit than this process.
THRONG = min(2000, resource.getrlimit(resource.RLIMIT_NOFILE)[1] // 25)
NEIGHBOURS = 20
IDLE_SECONDS = 150  # longer than any pause between two samples of a sandbox
TEMPLATE = ("--template", "python")
EXEC, RUN = (CTL, "exec", "project", "--", "true"), (CTL, "run", *TEMPLATE, "--", "true")


@pytest.fixture
def timer(alice):
    alice.write(".gitconfig", "[user]\nname = Alice\nemail = alice@example.org\n")
    alice.write("project/main.py", "print()\n")
    alice.run("sh", "-ec", "git init -q; git add .; git commit -qm First")
    with Timer(alice) as timer:
        yield timer


@pytest.fixture
def rivals(timer, alice, nothing_left, tmp_path):
    with Timer(nothing_left["root"]) as privileged, installed_rivals(alice, timer, privileged, tmp_path) as found:
        yield found


def in_turns(work, rounds=ROUNDS):
    """Returns the times of each. Taking turns, they are slowed alike by a busy moment. The first round warms up, and
    every other one goes backwards, so that none gains by its place."""
    times = {name: [] for name in work}
    for number in range(rounds + 1):
        for name in reversed(work) if number % 2 else work:
            times[name].append(work[name]())
            time.sleep(PAUSE)
    return {name: samples[1:] for name, samples in times.items()}


def show(title, times, *bases):
    print(f"\n{title:32} {'median, ms':>11} {'99th':>9}", *(f"{'÷ ' + base:>14}" for base in bases))
    for name, samples in times.items():
        median = statistics.median(samples)
        print(f"  {name:30} {median:11.1f} {statistics.quantiles(samples, n=100, method='inclusive')[98]:9.1f}",
              *(f"{median / statistics.median(times[base]):14.2f}" for base in bases))


def test_one_command(alice, timer, rivals):
    def paused():
        alice.ctl("pause", "sleeper")
        time.sleep(PAUSE)
        return timer(CTL, "exec", "sleeper", "--", "true")

    alice.start(*TEMPLATE)
    alice.start("sleeper", *TEMPLATE)
    work = {"exec": lambda: timer(*EXEC), "exec, paused": paused, "bubblewrap": rivals["bubblewrap"]}
    show(f"true, {ROUNDS} times", in_turns(work), "bubblewrap")


@pytest.mark.parametrize("template", ["base", "python"])
def test_run(alice, timer, rivals, template):
    def run(*options):
        return timer(CTL, "run", "--template", template, *options, "--", "true")

    def edited():
        alice.write("project/main.py", f"print({next(numbers)})\n")
        return run()
    numbers = itertools.count()
    # A run with a name gets no standby.
    for name, act, wanted in (("repeated", run, ["bubblewrap"]), ("after an edit", edited, ["bubblewrap"]),
                              ("first", lambda: run("new"), ["runc", "systemd-nspawn"])):
        peers = {peer: rivals[peer] for peer in wanted if peer in rivals}
        show(f"run, {template}, {ROUNDS // 2} times", in_turns({name: act} | peers, ROUNDS // 2), *peers)


def test_no_pool(timer, rivals, policy):
    policy("WarmSandboxes=0")
    eventually(lambda: not warm())
    times = in_turns({"run, with no pool": lambda: timer(*RUN), "systemd-run": rivals["systemd-run"]})
    show(f"true, {ROUNDS} times", times, "systemd-run")


def test_back_to_back(alice, timer, rivals):
    alice.start(*TEMPLATE)
    work = {"exec": lambda: timer(*EXEC, count=BURST), "bubblewrap": lambda: rivals["bubblewrap"](count=BURST)}
    show(f"{BURST} in a row, {BURSTS} times", in_turns(work, BURSTS), "bubblewrap")


def test_build(alice, timer):
    def unwanted(folder, names):
        return [name for name in names if name in (".git", "node_modules")
                or Path(folder) == SOURCE and name.startswith("build")]
    shutil.copytree(SOURCE, alice.project / "source", ignore=unwanted)
    host("chown", "-R", "alice:", alice.project)
    alice.start(*TEMPLATE)
    places = {"inside": (CTL, "exec", "--"), "outside": ("/usr/bin/env",)}
    times = {name: [] for name in places}

    # A machine's speed can drift by a fifth within minutes, so the two builds take turns at each target.
    def step(script):
        for name in random.sample(list(places), len(places)):
            times[name][-1] += timer(*places[name], "sh", "-ec", f"{{ {script}; }} 2>&1".replace("BUILD", f"build-{name}"))
    for _ in range(BUILDS):
        for samples in times.values():
            samples.append(0)
        step("rm -rf BUILD; meson setup BUILD source")
        targets = json.loads((alice.project / "build-outside/meson-info/intro-targets.json").read_text())
        for target in [target for target in targets if target["type"] == "executable" and target["build_by_default"]]:
            step(f"ninja -C BUILD {Path(target['filename'][0]).relative_to(alice.project / 'build-outside')}")
        step("ninja -C BUILD")
    show(f"building this, {BUILDS} times", times, "outside")
    print("  each ratio:", *(f"{inside / outside:.3f}" for inside, outside in zip(*times.values())))


def test_many_programs(alice, timer):
    alice.start(*TEMPLATE)
    loop = ("/bin/sh", "-ec", f"i=0; while [ $i -lt {PROGRAMS} ]; do /bin/true; i=$((i + 1)); done")
    times = in_turns({"inside": lambda: timer(CTL, "exec", "--", *loop), "outside": lambda: timer(*loop)}, PROGRAM_ROUNDS)
    show(f"{PROGRAMS} programs, {PROGRAM_ROUNDS} times", times, "outside")


def test_busy_neighbour(alice, bob, timer):
    bob.start(*TEMPLATE)
    loop = f"while [ ! -e ~/enough ]; do {shlex.join(map(str, RUN))}; echo >>~/runs; done"
    with Timer(bob) as own:
        times = in_turns({"alone": lambda: own(*EXEC)}, ROUNDS // 2)
        began = time.monotonic()
        loops = [subprocess.Popen(["sh", "-ec", loop], **alice.options(stderr=None)) for _ in range(NEIGHBOURS)]
        times |= in_turns({f"beside {NEIGHBOURS} runs": lambda: own(*EXEC)}, ROUNDS // 2)
    alice.write("enough", "")
    assert not any([one.wait() for one in loops])
    show(f"another user's exec, {ROUNDS // 2} times", times, "alone")
    print(f"  {len((alice.home / 'runs').read_text()) / (time.monotonic() - began):.1f} runs a second")


def total(pids, file, pattern):
    return sum(int(number) for pid in pids for path in Path("/proc", pid).glob(file)
               for number in re.findall(pattern, path.read_text(), re.MULTILINE))


def members(sandbox):
    group = Path("/sys/fs/cgroup" + unit_property(sandbox["slice"], "ControlGroup"))
    return [pid for listing in group.rglob("cgroup.procs") for pid in listing.read_text().split()]


def test_idle(alice, far):
    plain, online = alice.start(*TEMPLATE), alice.start("online", *TEMPLATE, "--allow", "allowed.test")
    alice.sh("true", "project")
    alice.sh("curl -sS allowed.test", "online")
    time.sleep(IDLE_SECONDS)  # the first sample finds that nothing runs
    parts = {"a sandbox": members(plain), "one that has been online": members(online),
             "the daemon": [unit_property("sandboxd.service", "MainPID")]}
    switches = ("task/*/status", r"ctxt_switches:\s+(\d+)")
    before = {name: total(pids, *switches) for name, pids in parts.items()}
    time.sleep(IDLE_SECONDS)
    print(f"\n{f'idle for {IDLE_SECONDS} s':32} {'processes':>11} {'PSS, KiB':>9} {'not files':>9} {'wake-ups':>9}")
    for name, pids in parts.items():
        memory = [total(pids, "smaps_rollup", rf"^{kind}:\s+(\d+)") for kind in ("Pss", "Pss_Anon")]
        print(f"  {name:30} {len(pids):11} {memory[0]:9} {memory[1]:9} {total(pids, *switches) - before[name]:9}")


def test_crowd(alice, bob, dave, timer, rivals):
    def start():
        spent = timer(CTL, "start", "new", *TEMPLATE)
        alice.ctl("rm", "--purge", "new")
        return spent

    def add(user, count):
        def one(number):
            user.ctl("start", *TEMPLATE, cwd=user.folder(f"box-{number}"))
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(one, range(count)))
    work = {"start": start, "exec": lambda: timer(*EXEC), "run": lambda: timer(*RUN), "list": lambda: timer(CTL, "list"),
            "list --json": lambda: timer(CTL, "list", "--json"), "bubblewrap": rivals["bubblewrap"]}
    alice.start(*TEMPLATE)
    times = {"alone": in_turns(work, ROUNDS // 4)}
    add(alice, CROWD - 1)
    times[f"with {CROWD} running"] = in_turns(work, ROUNDS // 4)
    for user in bob, dave:
        add(user, (THRONG - CROWD) // 2)
    times[f"with {THRONG} running"] = in_turns(work, ROUNDS // 4)
    for name in work:
        show(f"{name}, {ROUNDS // 4} times", {crowd: samples[name] for crowd, samples in times.items()}, "alone")

"""Times reviewed workspaces beside the tools that people would use instead. Only tests/bench runs this."""
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict

from harness import CTL, host

FILES, PER_FOLDER, ROUNDS, EDITS = 50000, 25, 5, 10
GIT = "git -c user.name=Test -c user.email=test@example.test -c gc.auto=0"
TARGETS = [("first start --review", "cp -a", 1.5), ("later start --review", "cp -a", 1 / 3),
           ("fork from a snapshot", "cp -a", 1 / 20), ("diff", "git status", 1)]
PACKAGES, APPLIED = 3000, 5000
# Each package has 100 files in 10 folders.
INSTALL = f"""
import os
for package in range({PACKAGES}):
    for folder in "", "lib", "lib/a", "lib/b", "lib/c", "dist", "dist/cjs", "dist/esm", "types", "test":
        os.makedirs(path := f"node_modules/package{{package}}/{{folder}}")
        for number in range(10):
            with open(f"{{path}}/file{{number}}.js", "w") as file:
                file.write("module.exports = 1\\n" * 20)
"""
# Until its input ends, it wakes every millisecond, and appends to any file that it is given. It prints its longest sleep.
TICKER = """
import select, sys, time
print(flush=True)
longest, last = 0, time.monotonic()
while not select.select([0], [], [], 0.001)[0]:
    for path in sys.argv[1:]:
        with open(path, "a") as log:
            log.write(".")
    longest, last = max(longest, time.monotonic() - last), time.monotonic()
print(max(longest, time.monotonic() - last))
"""


def path_of(number):
    folder = number // PER_FOLDER
    return f"part{folder // 50}/module{folder % 50}/file{number}.c"


def figures_print(times, targets):
    median = {name: statistics.median(values) for name, values in times.items()}
    print()
    for name, values in times.items():
        print(f"{name:28} median {median[name] * 1000:6.0f} ms   from {min(values) * 1000:.0f} to {max(values) * 1000:.0f}")
    for ours, other, target in targets:
        ratio = median[ours] / median[other]
        print(f"{ours:28} {ratio:.3f} of {other}, target {target:.3f}: {'met' if ratio <= target else 'MISSED'}")
    sys.stdout.flush()


def timer(user, times):
    def timed(name, *argv):
        os.sync()
        began = time.monotonic()
        done = user.run(*argv)
        times[name].append(time.monotonic() - began)
        return done.stdout
    return timed


def project_make(user, chance):
    for number in range(FILES):
        user.write(f"project/{path_of(number)}", f"int line_of_file_{number};\n" * chance.randint(1, 320))
    user.write("project/.gitignore", "node_modules/\n")
    user.run("sh", "-ec", f"git init -q; git add .; {GIT} commit -qm all; git repack -adq")


def edits_script(chance, count=EDITS):
    return "".join(f"echo edit >>{path_of(number)}\n" for number in chance.sample(range(FILES), count))


def test_reviewed_workspaces(alice):
    chance, times = random.Random(1), defaultdict(list)
    timed = timer(alice, times)
    project_make(alice, chance)
    for _ in range(ROUNDS):
        timed("cp -a", "cp", "-a", alice.project, alice.home / "copy")
        timed("first start --review", CTL, "start", "first", "--review")
        alice.run("sh", "-ec", edits_script(chance))
        timed("later start --review", CTL, "start", "later", "--review")
        alice.sh(edits_script(chance), "later")
        alice.run("git", "status")
        for _ in range(5):
            assert timed("git status", "git", "status", "--short").count("\n") == EDITS
            assert timed("diff", CTL, "diff", "later").count("diff --git") == EDITS
        alice.ctl("snapshot", "later", "label")
        timed("fork from a snapshot", CTL, "fork", "later@label", "fork")
        timed("the fork's first command", CTL, "exec", "fork", "--", "true")
        alice.ctl("rm", "--force", "--purge", "first", "later", "fork")
        alice.run("sh", "-ec", f"{GIT} commit -qam edits")
        shutil.rmtree(alice.home / "copy")

    figures_print(times, TARGETS)


def test_after_an_install(alice):
    chance, times = random.Random(1), defaultdict(list)
    timed = timer(alice, times)

    def diffs(name, rounds):
        for _ in range(rounds):
            alice.sh(edits)
            assert timed(name, CTL, "diff").count("diff --git") == EDITS

    def snapshot(name, *logs):
        ticker = alice.spawn("exec", "--", "python3", "-Sc", TICKER, *logs, stdin=subprocess.PIPE)
        ticker.stdout.readline()
        timed(name, CTL, "snapshot")
        times[f"still in {name}"].append(float(ticker.communicate("")[0]))

    project_make(alice, chance)
    sandbox, edits = alice.start("--review"), edits_script(chance)
    diffs("diff before", 15)
    alice.ctl("exec", "--", "python3", "-Sc", INSTALL)
    diffs("the first diff after", 1)
    diffs("diff after", 15)
    assert alice.json("diff")["ignored"] == PACKAGES * 100
    snapshot("the first snapshot")
    installed, = alice.home_of(sandbox).parent.glob("tree-*/data/node_modules")
    for _ in range(3):
        began = time.monotonic()
        host("du", "-s", installed)
        times["du"].append(time.monotonic() - began)
        snapshot("a snapshot")
    snapshot("one of a writer", "log")
    figures_print(times, [("diff after", "diff before", 2), ("still in a snapshot", "du", 0.2)])


def test_apply_of_many_edits(alice):
    """git applies the same patch to a copy of the project."""
    chance, times = random.Random(1), defaultdict(list)
    timed = timer(alice, times)
    project_make(alice, chance)
    alice.run("cp", "-a", alice.project, alice.home / "copy")
    for _ in range(3):
        alice.start("--review")
        alice.ctl("exec", "--", "sh", "-e", input=edits_script(chance, APPLIED))
        patch = alice.write("patch", alice.ctl("diff").stdout)
        timed("git apply", "git", "-C", alice.home / "copy", "apply", patch)
        timed("apply", CTL, "apply")
        assert alice.run("git", "status", "--short").stdout.count("\n") == APPLIED
        alice.ctl("rm", "--purge", "project")
        alice.run("sh", "-ec", f"{GIT} commit -qam edits")
    figures_print(times, [("apply", "git apply", 2)])

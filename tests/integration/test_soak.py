"""Many clients at once, some of them killed, must get right results and leave nothing behind. tests/soak runs it in full."""
import os
import random
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import admin
import soak_stories
from harness import STATE, eventually, host, leftovers, standbys, unit_property, warm
from soak_calls import Client, Raced, Tally
from testhost import V4

CLIENTS = 32
PROGRESS = 2000  # operations between two lines
# A page stays while anything in it is in use, and a longer run scatters more.
MEMORY_SLACK_KIB = 1024


def pytest_addoption(parser):
    """Takes effect when tests/soak loads this file as a plugin."""
    parser.addoption("--seed", type=int)
    parser.addoption("--operations", type=int)
    parser.addoption("--walls")


def deal(chance, tally, operations):
    """Whole decks, so that even a short run has every story."""
    deck = [story for story, weight in soak_stories.WEIGHTS.items() for _ in range(weight)]
    began, told = time.monotonic(), 0
    while (done := tally.counts["operations"]) < operations:
        if done - told >= PROGRESS:
            print(f"{done} operations in {time.monotonic() - began:.0f} s", flush=True)
            told = done
        for story in chance.sample(deck, len(deck)):
            yield story, chance.random()


def soak(users, far, walls, seed, operations):
    """Ends with every sandbox removed. The seed decides the stories, and the scheduler how they interleave."""
    tally, failures, dealing = Tally(), [], threading.Lock()
    clients = [Client(users[number % len(users)], number, tally, walls) for number in range(CLIENTS)]
    for client in clients:
        client.chance = random.Random(f"{seed} {client.number}")
        far.names[soak_stories.host_of(client)] = V4
    # Each wall is there from the start, so that a short run has it too.
    shared = {client.user: [soak_stories.create(client, slot % 2 == 1, walls[(client.number + slot) % len(walls)])
                            for slot in range(soak_stories.SHARED)]
              for client in clients[:len(users)]}
    stories = deal(random.Random(seed), tally, operations)

    def work(client):
        while len(failures) < 20:
            with dealing:
                story, story_seed = next(stories, (None, None))
            if not story:
                return
            client.chance.seed(story_seed)
            try:
                story(client, shared[client.user])
            except Raced:
                pass
            except Exception as failure:
                failures.append(f"{story.__name__}: {type(failure).__name__}: {failure}")
                print(failures[-1], flush=True)

    with ThreadPoolExecutor(CLIENTS) as threads:
        list(threads.map(work, clients))
    assert not failures, "\n".join([f"with the seed {seed}:", *failures])
    # Only what the clients know of: a killed client's throwaway has to go by itself.
    for client in clients[:len(users)]:
        for box in shared[client.user]:
            soak_stories.remove(client, box)
    return tally.counts


def strays():
    """What leftovers() doesn't look for: mounts, control groups without a unit, and layers that are no cache."""
    mounts = host("findmnt", "--list", "--noheadings", "-o", "ID,TARGET").splitlines()
    loaded = host("systemctl", "list-units", "--all", "--plain", "--no-legend", "sandbox*").split()
    groups = [name for _, names, _ in os.walk("/sys/fs/cgroup/sandbox.slice") for name in names if name not in loaded]
    pins = "".join(path.read_text() for path in STATE.glob("layers-1/*/pins"))
    layers = [path for path in STATE.glob("layers-1/*/*") if path.name not in ("pins", "empty")]
    return {*mounts, *groups, *(str(path) for path in layers if path.stem not in pins)}


def holdings(daemon):
    """Counts by kind, so that a failure says what has leaked."""
    def kinds(title, names):
        return Counter(f"{title} {re.sub(r'[0-9a-f]{8,}|[0-9]+', 'N', str(name))}" for name in names)
    descriptors = host("find", f"/proc/{daemon}/fd", "-type", "l", "-printf", r"%l\n", check=False).splitlines()
    folders = [path for top in ("/tmp", "/var/tmp", "/run/systemd/transient") for path in Path(top).glob("*sandbox*")]
    held = (kinds("descriptor", descriptors) + kinds("thread", os.listdir(f"/proc/{daemon}/task"))
            + kinds("process", host("ps", "-e", "-o", "comm=").splitlines()) + kinds("folder", folders))
    # A warm sandbox has a guard only if the last one that was made needed it.
    pooled = {f"sandbox-{id}-guard.service" for id in warm()}
    guards = [path for path in folders if path.name in pooled]
    return held - kinds("folder", guards) - Counter(["descriptor socket:[N]", "process sandbox-guard"] * len(guards))


def memory(daemon):
    status = Path(f"/proc/{daemon}/status").read_text()
    return sum(map(int, re.findall(r"(?:RssAnon|VmSwap):\s*(\d+)", status)))


def assert_soon_none(find, seed):
    try:
        eventually(lambda: not find())
    except AssertionError:
        assert not find(), f"with the seed {seed}"


def settled(trashers, daemon, older_strays, seed):
    def remains():
        for user in trashers:
            user.ctl("trash", "empty")
        return standbys() or leftovers() or strays() - older_strays

    def steady():
        before = holdings(daemon)
        time.sleep(1)
        return holdings(daemon) == before and before
    assert admin.reload()  # which ends the standbys, whose number varies
    assert_soon_none(remains, seed)
    return eventually(steady, 60)


def total(held, title):
    return sum(count for kind, count in held.items() if kind.startswith(title))


def test_soak(alice, bob, far, policy, pytestconfig, request):
    walls = pytestconfig.getoption("walls", "namespaces").split(",")
    for wall in set(walls) - {"namespaces"}:
        request.getfixturevalue(wall)
    policy("UserAuditMax=unlimited")  # or a long run would be paced
    seed, operations = pytestconfig.getoption("seed", 1), pytestconfig.getoption("operations", 200)
    print(f"\nseed {seed}", flush=True)
    for user in alice, bob:
        user.write("project/readme", f"{user.name}\n")
    host("systemctl", "start", "sandboxd.service")
    daemon, older_strays = unit_property("sandboxd.service", "MainPID"), strays()
    trashers = [alice, bob] if "vm" in walls else []  # only a VM's `run --review` leaves an entry

    soak([alice, bob], far, walls, f"{seed} (warm-up)", min(operations // 10, 3000))
    held, used = settled(trashers, daemon, older_strays, seed), memory(daemon)
    counts = soak([alice, bob], far, walls, seed, operations)
    assert unit_property("sandboxd.service", "MainPID") == daemon
    held_after, used_after = settled(trashers, daemon, older_strays, seed), memory(daemon)

    print(", ".join(f"{count} {what}" for what, count in counts.items()))
    for title in "descriptor", "thread", "process":
        print(f"{title:12} {total(held, title):6} after the warm-up, {total(held_after, title):6} at the end")
    print(f"{'memory, KiB':12} {used:6} after the warm-up, {used_after:6} at the end")
    assert counts["clients killed"] and counts["gateways killed"] and all(counts[f"behind {wall}"] for wall in walls)
    assert_soon_none(lambda: holdings(daemon) - held, seed)
    # The sanitizers hold freed memory back. There, LeakSanitizer reports when the daemon exits.
    assert os.environ.get("FLAVOR") == "sanitize" or used_after <= used + MEMORY_SLACK_KIB, f"with the seed {seed}"

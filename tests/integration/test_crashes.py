"""Kills the daemon at seeded moments of each operation."""
import os
import random
import time

import pytest

from harness import RUN, STATE, eventually, host, kill_daemon, made_ahead, tree, unit_property, units

# For each of five operations. The sanitized build is several times slower, and is there to find other faults.
MOMENTS = 6 if os.environ.get("FLAVOR") == "sanitize" else 42
# The verb that is interrupted, the one that prepares for it, and the states that it may leave.
OPERATIONS = {
    "create": ("start", None, {None, "running"}), "stop": ("stop", "start", {"running", "stopped"}),
    "archive": ("archive", "start", {"running", "stopped", "archived"}),
    "restore": ("start", "archive", {"archived", "stopped", "running"}),
    "remove": ("rm", "start", {"running", "stopped", None})}


def fill(alice, chance):
    home = alice.home_of(alice.json("list")[0])
    for n in range(30):
        alice.write(home / f"d{n % 5}/f{n}", chance.randbytes(20000))
    return home


def orphans(sandbox):
    """Units, folders and mounts that the sandbox's state doesn't explain, or that it lacks."""
    state = sandbox and sandbox["state"]
    kinds = {"running": ["-gateway.socket", "-guard.service", "-stop.timer", "-work.slice", ".service", ".slice"],
             "stopped": ["-archive.timer"]}.get(state, [])
    found = {unit for unit in units() if unit.count("-") > 1 or not unit.endswith(".slice")}
    found = {unit.split(sandbox["id"])[-1] if sandbox else unit for unit in found} - {"-gateway.service"}
    found -= {*[unit for unit in found if unit.endswith(".scope")][:state == "running"]}  # the spare's
    paths = {str(path) for path in [*STATE.glob("users/*/*"), *STATE.glob("users/*/*/home*"), *STATE.glob("deleting/*"),
                                    *RUN.glob("*")] if not any(id in str(path) for id in made_ahead())}
    folder = sandbox and f"{STATE}/users/{sandbox['owner_uid']}/{sandbox['id']}"
    expected = {folder, f"{folder}/home.tar.zst" if state == "archived" else f"{folder}/home"} if sandbox else set()
    expected |= {f"/run/sandboxd/{sandbox['id']}"} if state == "running" else set()
    return (found ^ set(kinds)) | (paths ^ expected)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_crash(alice, operation):
    verb, preparation, outcomes = OPERATIONS[operation]
    chance, seen, duration, before = random.Random(operation), [], None, None
    work = alice.write("project/work", "text")
    # The first round runs undisturbed, to learn how long the operation takes.
    for _ in range(MOMENTS + 1):
        if preparation and not alice.json("list"):
            alice.ctl("start")
            before = tree(home := fill(alice, chance))
        if preparation:
            alice.ctl(preparation)
        host("systemctl", "reset-failed")
        daemon = unit_property("sandboxd.service", "MainPID")
        began, client = time.monotonic(), alice.spawn(verb, "project")
        if duration is None:
            assert client.wait(180) == 0
            duration = time.monotonic() - began
        else:
            # The first crash comes at once, since a stop counts as done very early.
            time.sleep(chance.uniform(0, duration) if len(seen) > 1 else 0)
            os.kill(int(daemon), 9)
            client.kill()
            client.communicate()
            host("systemctl", "restart", "sandboxd.service")

        def settled():
            sandbox = (alice.json("list") or [None])[0]
            return not orphans(sandbox) and "operation" not in (sandbox or {}) and [sandbox]
        try:
            (sandbox,) = eventually(settled)
        except AssertionError:
            pytest.fail(f"after {len(seen)} crashes: {orphans((alice.json('list') or [None])[0])}")
        seen.append(sandbox and sandbox["state"])
        assert seen[-1] in outcomes and work.read_text() == "text"
        if sandbox:
            alice.sh("true")
            assert not preparation or tree(home) == before
        if sandbox and not preparation:
            alice.ctl("rm", "project")
    kill_daemon()
    assert MOMENTS < 40 or len(set(seen)) > 1, "every crash came at the same stage"

"""What the soak test's clients do. A story is a few calls, on a sandbox that all of a user's clients share or a new one."""
import itertools
import json
import time

from soak_calls import ENDERS, WAKERS, Box
from testhost import HELLO

SHARED = 4
# How often a new sandbox gets each wall. An operation behind the last two takes up to ten times as long.
WALL_WEIGHTS = {"namespaces": 96, "gvisor": 3, "vm": 1}
serials = itertools.count()


def host_of(client):
    """Only this client allows and revokes it."""
    return f"client-{client.number}.test"


def sh(client, box, script, **expected):
    return client.call(box, "exec", box.name, "--", "sh", "-c", script, **expected)


def mark(client, box, path):
    # Without truncating, so that a killed command can't undo its repetition.
    sh(client, box, f"echo {box.name} 1<>{path}", out=b"")


def pick_wall(client):
    return client.chance.choices(client.walls, [WALL_WEIGHTS[wall] for wall in client.walls])[0]


def isolation(box):
    return {"namespaces": [], "gvisor": ["--isolation", "gvisor"], "vm": ["--isolation", "vm", "--memory", "768M"]}[box.wall]


def create(client, reviewed, wall=None):
    """Its home, and its workspace if that is reviewed, get a file with its name."""
    box = Box(f"{'reviewed' if reviewed else 'direct'}-{next(serials)}", wall or pick_wall(client))
    client.call(box, "start", box.name, *isolation(box), "--allow", "allowed.test", *["--review"] * reviewed,
                out=line(box.name))
    client.locate_gateway(box)
    for path in ["~/name", "name"][:1 + reviewed]:
        mark(client, box, path)
    return box


def line(text):
    return f"{text}\n".encode()


def is_reviewed(box):
    return box.name.startswith("reviewed")


def remove(client, box):
    client.call(box, "rm", "--force", "--purge", box.name, out=b"")


def pick(client, shared):
    return client.chance.choice(shared)


def command(client, shared):
    box, status = pick(client, shared), client.chance.choice([0, 0, 0, 1, 42])
    data = client.chance.randbytes(client.chance.choice([0, 10, 1000, 200000]))
    sh(client, box, f"cat ~/name -; echo warning >&2; exit {status}", data=data, status=status,
       out=line(box.name) + data, err="warning\n")


def throwaway(client, shared):
    box, data = Box(None, pick_wall(client)), client.chance.randbytes(100)
    options = client.chance.choice([[], [], ["--review"]]) + isolation(box)
    # A VM's disk is a file that it wrote.
    kept = r".*`sandboxctl trash restore .*\n" if box.wall == "vm" and "--review" in options else ""
    client.call(box, "run", *options, "--", "cat", "readme", "-", data=data, out=line(client.user.name) + data, err=kept)


def detached(client, shared):
    box, since = pick(client, shared), time.monotonic()
    job = str(int(client.call(box, "exec", box.name, "--detach", "--", "sleep", "3600")))
    client.call(box, "kill", box.name, job, since=since)
    client.call(box, "wait", box.name, job, status=143)


def fetch(client, box, host="allowed.test", **expected):
    client.call(box, "exec", box.name, "--", "curl", "-s", host, verb="fetch", **{"out": HELLO.encode(), **expected})


def connection(client, shared):
    fetch(client, pick(client, shared))


def gateway_crash(client, shared):
    box = pick(client, shared)
    fetch(client, box)
    client.kill_gateway(box)
    fetch(client, box, blow=lambda _: client.kill_gateway(box))
    fetch(client, box)


def rule(client, shared):
    box, host = pick(client, shared), host_of(client)
    client.call(box, "set", box.name, "--allow", host)
    fetch(client, box, host)
    client.call(box, "revoke", box.name, host)
    fetch(client, box, host, status=6, out=b"")


def look(client, shared):
    box = pick(client, shared)
    sandbox = client.status(box)
    assert (sandbox["name"], sandbox["owner_uid"], sandbox["isolation"]) == (box.name, client.user.uid, box.wall), sandbox
    assert sandbox["state"] in ("running", "paused", "stopped", "archived"), sandbox


def listing(client, shared):
    boxes = list(shared)
    listed = json.loads(client.call(Box(None), "list", "--json"))
    assert {sandbox["owner_uid"] for sandbox in listed} == {client.user.uid}, listed
    assert {box.name for box in boxes if not box.met({"rm"}, 0)} <= {sandbox["name"] for sandbox in listed}, listed


def reach(client, box, verb, *states, since=None):
    began = time.monotonic()
    client.call(box, verb, box.name, since=since)
    found = client.status(box)["state"]
    others = (ENDERS | WAKERS | {"fetch", "pause"}) - {verb}
    assert found in states or box.met(others, began), f"{box.name} is {found} after {verb}"


def pause(client, shared):
    box, since = pick(client, shared), time.monotonic()
    client.call(box, "resume", box.name)
    reach(client, box, "pause", "paused", since=since)
    client.call(box, "resume", box.name)


def stop(client, shared):
    box = pick(client, shared)
    reach(client, box, "stop", "stopped", "archived")
    # After a removal, `start` would make another of that name.
    with box.existence:
        if not box.met({"rm"}, 0):
            client.call(box, "start", box.name, out=line(box.name))


def archive(client, shared):
    reach(client, pick(client, shared), "archive", "archived")


def replace(client, shared):
    slot = client.chance.randrange(SHARED)
    new = create(client, is_reviewed(shared[slot]))
    with client.tally.lock:
        old, shared[slot] = shared[slot], new
    with old.existence:
        remove(client, old)


def changes(client, box):
    return [(file["path"], file["status"]) for file in json.loads(client.call(box, "diff", box.name, "--json"))["files"]]


def diff(client, shared):
    found = changes(client, pick(client, list(filter(is_reviewed, shared))))
    assert found == [("name", "added")], found


def fork(client, shared):
    parent = pick(client, shared)
    child = Box(f"fork-{next(serials)}", parent.wall)
    client.call(parent, "fork", parent.name, child.name, out=line(child.name))
    sh(client, child, "cat ~/name readme", out=line(parent.name) + line(client.user.name))
    remove(client, child)


def restore(client, box, label):
    client.call(box, "restore", box.name, label, err=".*'before-restore'.*\n")


def snapshot(client, shared):
    box, label = pick(client, shared), f"label-{next(serials)}"
    client.call(box, "snapshot", box.name, label, out=line(label))
    if client.chance.random() < 0.5:
        restore(client, box, label)
    client.call(box, "snapshot", box.name, "--delete", label)


def whole_life(client, shared):
    """Nobody else knows this sandbox, so nothing excuses a refusal."""
    box = create(client, True)
    client.call(box, "snapshot", box.name, "early")
    mark(client, box, "~/late")
    sh(client, box, "rm -f readme")
    reach(client, box, "archive", "archived")
    found = changes(client, box)
    assert found == [("name", "added"), ("readme", "deleted")], found
    sh(client, box, "cat ~/name ~/late", out=line(box.name) * 2)
    restore(client, box, "early")
    sh(client, box, "test ! -e ~/late && cat ~/name readme", out=line(box.name) + line(client.user.name))
    remove(client, box)


WEIGHTS = {command: 60, connection: 6, look: 4, listing: 3, throwaway: 4, detached: 3, diff: 2, gateway_crash: 2,
           rule: 2, pause: 2, stop: 2, archive: 1, replace: 1, fork: 1, snapshot: 1, whole_life: 1}

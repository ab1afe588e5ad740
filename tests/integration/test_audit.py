"""The journal's entries, and `sandboxctl log`."""
import json
import re
import shutil
import time
from pathlib import Path

import pytest

from harness import CTL, PREFIX, SOURCE, STATE, eventually, host, journal, kill_daemon, mounted


def without_programs(entries):
    """Of the journal's or the log's."""
    return [entry for entry in entries if not entry.get("event", entry.get("SANDBOX_EVENT")).startswith("program")]


@pytest.mark.guest_sample
def test_journal_tells_the_story(alice, far, wall):
    name = f"story-{wall}"
    sandbox = alice.start(name, "--allow", "allowed.test", "--env", "KEY=dummy-secret")
    alice.sh("curl -s allowed.test; curl -s unlisted.test || curl -s allowed.test:81", name, status=7)
    alice.refused("start", name, "--template", "c")
    alice.ctl("rm", name)
    entries = without_programs(journal(f"SANDBOX_NAME={name}"))
    events = ["create", "start", "exec", "egress-allow", "egress-deny", "egress-deny", "exit", "refused", "stop", "remove"]
    assert [entry["SANDBOX_EVENT"] for entry in entries] == events
    assert {(entry["SANDBOX_ID"], entry["SANDBOX_OWNER_UID"]) for entry in entries} == {(sandbox["id"], str(alice.uid))}
    assert len({(entry["MESSAGE_ID"]) for entry in entries}) == len(set(events))
    assert [(entry["SANDBOX_HOST"], entry["SANDBOX_PORT"]) for entry in entries[3:6]] == [
        ("allowed.test", "80"), ("unlisted.test", "0"), ("allowed.test", "81")]
    assert entries[6]["SANDBOX_EXIT_STATUS"] == "7" and "dummy-secret" not in str(entries)
    assert [entry["event"] for entry in without_programs(alice.log(name))] == events
    assert name not in alice.run("journalctl", f"SANDBOX_NAME={name}", status=None).stdout


def test_log_is_the_owners_and_cannot_be_forged(alice, bob):
    sandbox = alice.start("hers")
    bob.run("logger", "--journald", input=f"MESSAGE=forged\nSANDBOX_ID={sandbox['id']}\nSANDBOX_NAME=hers\n"
            f"SANDBOX_OWNER_UID={alice.uid}\nSANDBOX_EVENT=exec\n")
    alice.ctl("exec", "--", "true", "\x1b[2J\nSANDBOX_EVENT=forged")
    assert len(journal("SANDBOX_NAME=hers", "SANDBOX_EVENT=exec")) == 2
    assert [entry["event"] for entry in without_programs(alice.log())] == ["create", "start", "exec", "exit"]
    assert r"\x1b[2J\x0aSANDBOX_EVENT" in alice.ctl("log").stdout
    assert "no sandbox named" in bob.refused("log", "hers")


def test_follow(alice):
    alice.start()
    reader = alice.spawn("log", "--follow")
    assert "created" in reader.stdout.readline() and "started" in reader.stdout.readline()
    alice.sh("true")
    assert "running sh -ec true" in reader.stdout.readline()
    reader.kill()


def test_flood_is_folded_and_counted(alice):
    alice.start()
    flood = """import socket
for _ in range(3000):
    try: socket.gethostbyname("flood.test")
    except OSError: pass"""
    assert alice.ctl("exec", "--", "python3", "-c", flood).stderr.count("blocked") == 1

    def denials():
        return [entry["count"] for entry in alice.log() if entry["event"] == "egress-deny"]
    eventually(lambda: sum(denials()) == 3000)
    assert len(denials()) < 2000 and "exit" in [entry["event"] for entry in alice.log()]


def test_flood_of_rejected_packets_is_accounted_for_and_pushes_nothing_out(alice):
    limit = Path("/etc/systemd/journald.conf.d/limit.conf")
    limit.parent.mkdir(exist_ok=True)
    limit.write_text("[Journal]\nRateLimitIntervalSec=1h\nRateLimitBurst=30\n")
    host("systemctl", "restart", "systemd-journald.service")
    flood = """import socket
for port in range(1, 2001):
    socket.socket().connect_ex(("203.0.113.9", port))
for n in range(2000):
    try: socket.gethostbyname(f"n{n}.test")
    except OSError: pass"""
    try:
        alice.start("flooded")
        alice.ctl("exec", "--", "python3", "-c", flood)
        alice.sh("true")
        alice.ctl("rm", "flooded")
        entries = without_programs(alice.log("flooded"))
    finally:
        limit.unlink()
        host("systemctl", "restart", "systemd-journald.service")
    assert sum(entry["count"] for entry in entries if entry["event"] in ("egress-deny", "lost")) == 4000
    assert [entry["event"] for entry in entries if "count" not in entry] == [
        "create", "start", "exec", "exit", "exec", "exit", "stop", "remove"]


@pytest.fixture
def overflow(alice, policy):
    """The folder of alice's overflow files. The tests that follow get a full budget again."""
    folder = STATE / f"audit-1/{alice.uid}"
    yield folder
    policy("UserAuditMax=1G")
    alice.refused("start", "--cpus", "many")
    shutil.rmtree(folder)


def numbers(entries, event="exec"):
    """Of the commands `true NUMBER ...`."""
    return [int(entry["command"].split()[1]) for entry in entries if entry["event"] == event]


def test_flood_of_commands_overflows_and_leaves_the_journal_to_others(alice, bob, policy, overflow):
    def journaled(sandbox, event):
        return journal(f"SANDBOX_ID={sandbox['id']}", f"SANDBOX_EVENT={event}")

    def flood(first, last):
        alice.run("sh", "-ec", f'for n in $(seq {first} {last}); do {CTL} exec -- true $n "$0"; done', '"\\é' + "x" * 8000)
    policy("UserAuditMax=1M")
    hers, his = alice.start(), bob.start()
    bob.ctl("exec", "--", "true", "1")
    follower = alice.spawn("log", "--follow", "--json", "--event", "exec", "--event", "set")
    flood(1, 15)
    alice.ctl("set", "--auto-stop", "2h")
    flood(16, 30)
    bob.ctl("exec", "--", "true", "2")

    kept = journaled(hers, "exec") + journaled(hers, "exit")
    assert 200 << 10 < sum(len(entry["MESSAGE"] + entry["SANDBOX_COMMAND"]) for entry in kept) < 256 << 10
    assert len(journaled(his, "exec")) == 2 and len(journaled(hers, "set")) == 1
    entries = alice.log("--event", "exec", "--event", "exit", "--event", "set")
    assert [entry["event"] for entry in entries] == ["exec", "exit"] * 15 + ["set"] + ["exec", "exit"] * 15
    assert numbers(entries) == numbers(entries, "exit") == list(range(1, 31))
    assert entries[-2].keys() == entries[0].keys() and entries[-2]["process"] > entries[0]["process"]
    assert entries[-2]["command"] == entries[0]["command"].replace("true 1", "true 30")
    assert [json.loads(follower.stdout.readline()) for _ in range(31)] == [
        entry for entry in entries if entry["event"] != "exit"]
    follower.kill()
    assert numbers(alice.log("--since", f"@{int(time.time()) + 60}")) == [] and numbers(bob.log()) == [1, 2]

    part = overflow / "commands.jsonl"
    assert "Permission denied" in alice.run("cat", part, status=1).stderr
    host("systemctl", "restart", "sandboxd.service")
    notices = journal("SANDBOX_EVENT=overflow", f"SANDBOX_PATH={part}", f"--since=@{hers['created']}")
    stored = [json.loads(line) for line in part.read_text().splitlines()]
    assert len(notices) <= 2 and sum(int(notice["SANDBOX_COUNT"]) for notice in notices) == len(stored) == 60 - len(kept)
    kill_daemon()
    flood(31, 33)
    assert len(journaled(hers, "exec") + journaled(hers, "exit")) == len(kept)
    alice.ctl("rm", "project")
    assert numbers(entry for entry in alice.log("project") if entry["id"] == hers["id"]) == list(range(1, 34))


def test_flood_from_inside_leaves_the_journal_to_its_owner(alice, policy, overflow):
    policy("UserAuditMax=256K", "AuditPrograms=all")
    hers = alice.start()
    alice.sh("for n in $(seq 100); do getent hosts n$n.test || true; done")
    alice.sh("true")
    alice.ctl("stop")
    journaled = [entry["SANDBOX_EVENT"] for entry in journal(f"SANDBOX_ID={hers['id']}")]
    assert 0 < journaled.count("program") < 50 and 0 < journaled.count("egress-deny") < 50
    assert journaled[-4:] == ["exit", "exec", "exit", "stop"]
    entries = alice.log()
    assert [entry["host"] for entry in entries if entry["event"] == "egress-deny"] == [f"n{n}.test" for n in range(1, 101)]
    assert sum(entry["event"] == "program" and entry["program"] == "/usr/bin/getent" for entry in entries) == 100


def test_overflow_rotates_within_its_class_and_says_what_it_dropped(alice, policy, overflow):
    def fill():
        """As a long flood would, which a power cut ended."""
        with (overflow / "commands.jsonl").open("a") as part:
            part.write((json.dumps({"MESSAGE": "x" * 1010}) + "\n") * (16 << 10) + '{"MESSAGE":"half')
    policy("UserAuditMax=0")
    hers = alice.start()
    follower = alice.spawn("log", "--follow", "--json", "--event", "exit")
    for number in range(3):
        alice.ctl("exec", "--", "true", str(number))
        assert numbers([json.loads(follower.stdout.readline())], "exit") == [number]
        if number < 2:
            assert numbers(alice.log()) == list(range(number + 1))
            fill()
    follower.kill()
    entries = alice.log("--event", "create", "--event", "exec", "--event", "lost")
    assert [entry["event"] for entry in entries] == ["create", "exec", "exec", "lost"] and numbers(entries) == [1, 2]
    assert (entries[-1]["count"], entries[-1]["reason"]) == (2, "overflow")
    with (overflow / "commands.jsonl").open("a") as part:
        part.write('{"MESSAGE":"half')
    alice.ctl("exec", "--", "true", "3")
    assert numbers(alice.log()) == [1, 2, 3] and journal(f"SANDBOX_ID={hers['id']}") == []

    with mounted(overflow, "-t", "tmpfs", "-o", "ro", "none"):
        alice.ctl("exec", "--", "true", "4")
        host("systemctl", "restart", "sandboxd.service")
    assert journal("SANDBOX_EVENT=overflow", "SANDBOX_CLASS=commands")[-1]["SANDBOX_UNWRITTEN"] == "2"


def test_refusals_spend_the_budget_of_the_caller(alice, bob, policy, overflow):
    policy("UserAuditMax=64K")
    his = bob.start()
    stop = f"busctl call org.sandboxd.Sandboxd1 {his['path']} org.sandboxd.Sandbox1 Stop 'a{{sv}}' 0"
    alice.run("sh", "-c", f"for n in $(seq 20); do {stop}; done", status=1)
    bob.ctl("stop")
    events = [entry["SANDBOX_EVENT"] for entry in journal(f"SANDBOX_ID={his['id']}")]
    assert 0 < events.count("refused") < 20 and events[-1] == "stop"
    eventually(lambda: (overflow / "changes.jsonl").read_text().count(his["id"]) == 20 - events.count("refused"))


def test_systemd_says_nothing_of_a_sandboxs_services(alice):
    sandbox = alice.start()
    alice.fails("getent hosts unlisted.test")
    alice.ctl("stop")
    kinds = {entry["UNIT"].rpartition(".")[2] for entry in journal("_PID=1") if sandbox["id"] in entry.get("UNIT", "")}
    assert "scope" in kinds and not kinds & {"service", "socket"}


def test_filters_also_work_on_a_removed_sandbox(alice):
    alice.start("filtered")
    alice.fails("getent hosts early.test")
    time.sleep(1.1)
    moment = time.strftime("%F %T")
    alice.fails("getent hosts late.test")
    alice.refused("set", "--cpus", "many")
    alice.ctl("rm", "filtered")

    def shown(*options):
        return [entry.get("host", entry["event"]) for entry in alice.log("filtered", *options)]
    assert shown("--denied") == ["early.test", "late.test", "refused"]
    assert shown("--denied", "--since", moment) == ["late.test", "refused"]
    assert shown("--event", "create", "--event", "remove", "--since", "1h ago") == ["create", "remove"]
    assert shown("--since", "2999-01-01") == shown("--event", "pause") == []
    assert "nearest is 'exec'" in alice.refused("log", "filtered", "--event", "exek")
    assert "not a time" in alice.refused("log", "filtered", "--since", "teatime")
    assert "no sandbox named" in alice.refused("log", "never-made", "--denied")


def test_catalog_and_manual_have_every_event():
    events = dict(re.findall(r'\{"([a-z-]+)", "([0-9a-f]{32})"', (SOURCE / "service/model/audit.c").read_text()))
    catalog = re.findall(r"^-- (\w+)$", (PREFIX / "lib/systemd/catalog/sandboxd.catalog").read_text(), re.MULTILINE)
    assert catalog == list(events.values()) and len(catalog) > 20
    assert [event for event in events if f"`{event}`" not in (SOURCE / "docs/audit.md").read_text()] == []

"""The journal's entries, and `sandboxctl log`."""
import re
import time
from pathlib import Path

import pytest

from harness import PREFIX, SOURCE, eventually, host, journal


@pytest.mark.guest_sample
def test_journal_tells_the_story(alice, far):
    sandbox = alice.start("story", "--allow", "allowed.test", "--env", "KEY=dummy-secret")
    alice.sh("curl -s allowed.test; curl -s unlisted.test || curl -s allowed.test:81", "story", status=7)
    alice.refused("start", "story", "--template", "c")
    alice.ctl("rm", "story")
    entries = journal("SANDBOX_NAME=story")
    events = ["create", "start", "exec", "egress-allow", "egress-deny", "egress-deny", "exit", "refused", "stop", "remove"]
    assert [entry["SANDBOX_EVENT"] for entry in entries] == events
    assert {(entry["SANDBOX_ID"], entry["SANDBOX_OWNER_UID"]) for entry in entries} == {(sandbox["id"], str(alice.uid))}
    assert len({(entry["MESSAGE_ID"]) for entry in entries}) == len(set(events))
    assert [(entry["SANDBOX_HOST"], entry["SANDBOX_PORT"]) for entry in entries[3:6]] == [
        ("allowed.test", "80"), ("unlisted.test", "0"), ("allowed.test", "81")]
    assert entries[6]["SANDBOX_EXIT_STATUS"] == "7" and "dummy-secret" not in str(entries)
    assert [entry["event"] for entry in alice.log("story")] == events
    assert "story" not in alice.run("journalctl", "SANDBOX_NAME=story", status=None).stdout


def test_log_is_the_owners_and_cannot_be_forged(alice, bob):
    sandbox = alice.start("hers")
    bob.run("logger", "--journald", input=f"MESSAGE=forged\nSANDBOX_ID={sandbox['id']}\nSANDBOX_NAME=hers\n"
            f"SANDBOX_OWNER_UID={alice.uid}\nSANDBOX_EVENT=exec\n")
    alice.ctl("exec", "--", "true", "\x1b[2J\nSANDBOX_EVENT=forged")
    assert len(journal("SANDBOX_NAME=hers", "SANDBOX_EVENT=exec")) == 2
    assert [entry["event"] for entry in alice.log()] == ["create", "start", "exec", "exit"]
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
        entries = alice.log("flooded")
    finally:
        limit.unlink()
        host("systemctl", "restart", "systemd-journald.service")
    assert sum(entry["count"] for entry in entries if entry["event"] in ("egress-deny", "lost")) == 4000
    assert [entry["event"] for entry in entries if "count" not in entry] == [
        "create", "start", "exec", "exit", "exec", "exit", "stop", "remove"]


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

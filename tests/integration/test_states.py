"""Pausing, archiving, and every way from one state to another."""
import os
import time
from pathlib import Path

import pytest

from harness import STATE, eventually, host, kill_daemon, mounted, pids, tree, unit_property

REACH = {"running": [], "paused": ["pause"], "stopped": ["stop"], "archived": ["archive"]}
TICKER = "while :; do echo >>ticks; sleep 0.02; done"


@pytest.mark.parametrize("origin", REACH)
def test_every_transition(alice, origin):
    up = origin in ("running", "paused")
    verbs = {"start": "running", "resume": "running", "exec": "running", "archive": "archived",
             "stop": "stopped" if up else origin, "pause": "paused" if up else origin}
    alice.start()
    alice.sh("echo work >~/file")
    for verb, state in [*verbs.items(), ("rm", None)]:
        assert alice.sh("cat ~/file") == "work\n"
        for step in REACH[origin]:
            alice.ctl(step)
        assert alice.state() == origin
        alice.ctl(verb, "project", *(["--", "true"] if verb == "exec" else []), status=125 * (verb == "pause" and not up))
        assert [sandbox["state"] for sandbox in alice.json("list")] == ([state] if state else [])


def ticks(alice):
    before = (alice.project / "ticks").stat().st_size
    time.sleep(0.4)
    return (alice.project / "ticks").stat().st_size > before


def test_pause_holds_through_a_restart_and_a_stopped_scope(alice):
    sandbox = alice.start()
    other, _ = alice.detach("sleep 600"), alice.detach(TICKER)
    eventually((alice.project / "ticks").exists)
    assert ticks(alice)
    alice.ctl("pause")
    assert not ticks(alice)
    kill_daemon()
    assert alice.state() == "paused" and not ticks(alice)
    host("systemctl", "stop", f"sandbox-{sandbox['id']}-{other}.scope")
    group = Path("/sys/fs/cgroup" + unit_property(sandbox["slice"].replace(".slice", "-work.slice"), "ControlGroup"))
    (group / "cgroup.freeze").write_text("0")
    eventually(lambda: "frozen 1" in (group / "cgroup.events").read_text())
    assert not ticks(alice)
    alice.ctl("resume")
    eventually(lambda: ticks(alice))


def test_paused_command_times_out_and_can_handle_a_stop(alice):
    alice.start()
    careful = alice.background("trap 'echo saved; exit 5' TERM; echo ready; while :; do sleep 0.1; done")
    doomed = alice.background("trap '' TERM; echo ready; sleep 600", "--timeout", "5s")
    alice.ctl("pause")
    assert doomed.wait(180) == 124 and alice.state() == "paused"
    alice.ctl("stop")
    assert careful.communicate(timeout=180)[0] == "saved\n"


def test_stop_kills_what_ignores_it(alice):
    alice.start()
    job = alice.detach("trap '' TERM; setsid sleep 7040 & sleep 7040")
    eventually(lambda: len(pids("^sleep 7040")) == 2)
    alice.ctl("stop")
    assert not pids("^sleep 7040")
    alice.ctl("wait", job, status=137)


def test_archive_comes_back_exactly(alice):
    home = alice.home_of(alice.start())
    alice.sh("""cd; mkdir -p d/locked; echo a >d/locked/f; ln d/locked/f hard; ln -s /etc/passwd link; mkfifo pipe
        truncate -s 64M sparse; echo end >>sparse; touch -d 1999-01-01 hard deleted; chmod 0 d/locked; rm deleted
        python3 -c 'import os; os.setxattr("sparse", "user.note", b"\\0x")'""")
    before = tree(home)
    alice.ctl("archive")
    assert sorted(path.name for path in home.parent.glob("home*")) == ["home.tar.zst"]
    alice.sh("test ! -e ~/deleted")
    assert tree(home) == before and (home / "sparse").stat().st_blocks < 64 and not list(home.parent.glob("home.*"))
    events = [entry["event"] for entry in alice.log() if "program_id" not in entry]
    assert events[-6:-2] == ["stop", "archive", "restore", "start"]


def test_damaged_archive_is_kept(alice):
    archive = alice.home_of(alice.start()).with_name("home.tar.zst")
    alice.sh("head -c 1M /dev/urandom >~/file")
    alice.ctl("archive")
    whole = archive.read_bytes()
    archive.write_bytes(whole[:len(whole) // 2])
    assert "archive is unchanged" in alice.refused("start")
    assert alice.state() == "archived"
    archive.write_bytes(whole)
    alice.sh("test -s ~/file")


def test_full_disk_loses_nothing(alice):
    host("systemctl", "stop", "sandboxd.service")
    with mounted(STATE, "-t", "tmpfs", "-o", "size=12m", "tmpfs"):
        home = alice.home_of(alice.start())
        alice.sh("head -c 8M /dev/urandom >~/file")
        before = tree(home)
        assert "No space left" in alice.refused("archive")
        assert alice.state() == "stopped" and tree(home) == before and not list(home.parent.glob("home.*"))
        # With no byte left, the owner can still come in and make room.
        alice.fails("cat /dev/zero >~/filler")
        alice.ctl("stop")
        alice.sh("rm ~/filler; truncate -s 4M ~/file")
        alice.ctl("archive")
        (STATE / "filler").write_bytes(os.urandom(6 << 20))
        assert "No space left" in alice.refused("start")
        (STATE / "filler").unlink()
        assert alice.sh("wc -c <~/file") == f"{4 << 20}\n"
        alice.ctl("rm", "project")
        host("systemctl", "stop", "sandboxd.service")


def test_start_cuts_an_archive_short(alice):
    alice.start()
    alice.sh("head -c 150M /dev/urandom >~/big")
    archiver = alice.spawn("archive")
    job = eventually(lambda: alice.json("list")[0].get("job"))
    alice.sh("test -s ~/big")
    assert archiver.wait(180) == 125
    assert "cancelled" in alice.run("busctl", "call", "org.sandboxd.Sandboxd1", job, "org.sandboxd.Job1", "Wait",
                                    "a{sv}", "0", status=1).stderr


def test_outcome_of_a_job_outlasts_the_next_jobs(alice):
    path = alice.start()["path"]

    def wait(number, **options):
        return alice.run("busctl", "call", "org.sandboxd.Sandboxd1", f"{path}/job/{number}", "org.sandboxd.Job1", "Wait",
                         "a{sv}", "0", **options)
    for _ in range(8):
        alice.ctl("archive")
        alice.ctl("resume")
    wait(1)
    alice.ctl("archive")
    assert "that job is over" in wait(1, status=1).stderr
    wait(2)

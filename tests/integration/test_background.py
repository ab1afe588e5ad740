"""Commands that run without a client."""
import pytest

from harness import eventually, host, kill_daemon

pytestmark = pytest.mark.all_walls
UNTIL_GO = "until [ -e go ]; do sleep 0.05; done"


@pytest.fixture(autouse=True)
def sandbox(alice, wall):
    return alice.start()


@pytest.mark.guest_sample
def test_detach_ps_logs_wait(alice):
    job = alice.detach(f"echo out; echo err >&2; {UNTIL_GO}; echo late; exit 6")
    assert [(str(process["id"]), process["state"]) for process in alice.json("ps")] == [(job, "running")]
    eventually(lambda: alice.ctl("logs", job).stderr == "err\n")
    follower, attached = alice.spawn("logs", job, "--follow"), alice.spawn("attach")
    waiter = alice.spawn("wait", "project", job)
    assert follower.stdout.readline() == attached.stdout.readline() == "out\n"
    kill_daemon()
    alice.write("project/go", "")
    assert follower.communicate(timeout=180) == attached.communicate(timeout=180) == ("late\n", "err\n")
    assert (follower.returncode, attached.returncode) == (0, 6)
    assert alice.ctl("wait", job, status=6).stdout == "" and waiter.wait(180) in (6, 125)
    assert "exited" in alice.ctl("ps").stdout


def test_watcher_that_leaves_or_stalls_disturbs_nothing(alice):
    job = alice.detach(f"echo ready; {UNTIL_GO}; head -c 9M /dev/zero")
    leaver, staller = alice.spawn("attach"), alice.spawn("logs", job, "--follow")
    assert leaver.stdout.readline() == staller.stdout.readline()
    leaver.kill()
    alice.write("project/go", "")
    alice.ctl("wait", job)
    assert "was cut" in staller.communicate(timeout=180)[1]


def test_result_outlasts_the_daemon_a_stop_and_an_archive(alice):
    job = alice.detach(f"{UNTIL_GO}; echo result; curl -s denied.test; exit 7")
    host("systemctl", "stop", "sandboxd.service")
    alice.write("project/go", "")
    host("systemctl", "start", "sandboxd.service")
    assert "blocked denied.test" in alice.ctl("wait", job, status=7).stderr
    stopped = alice.detach("echo interrupted; sleep 600")
    eventually(lambda: alice.ctl("logs", stopped).stdout)
    alice.ctl("archive")
    kill_daemon()
    assert [alice.ctl("logs", number).stdout for number in (job, stopped)] == ["result\n", "interrupted\n"]
    alice.ctl("wait", stopped, status=143)
    assert alice.state() == "archived" and int(alice.detach("true")) > int(stopped)


def test_kept_output_is_bounded_and_says_so(alice):
    job = alice.detach("seq 1 500000")
    alice.ctl("wait", job)
    done = alice.ctl("logs", job)
    assert len(done.stdout) == 1 << 20 and done.stdout.endswith("\n500000\n") and "was cut" in done.stderr


def test_kill(alice):
    for option, status in ([], 143), (["--signal", "int"], 130), (["-s", "SIGKILL"], 137), (["--signal", "1"], 129):
        job = alice.detach("exec sleep 600")
        alice.ctl("kill", job, *option)
        alice.ctl("wait", job, status=status)
    assert "has ended" in alice.refused("kill", job)
    assert "not a signal" in alice.refused("kill", job, "--signal", "NOPE")
    assert "has no command 999" in alice.refused("wait", "999")
    job = alice.detach("setsid sleep 7030 & sleep 7030")
    eventually(lambda: len(alice.pids("^sleep 7030")) == 2)
    alice.ctl("kill", job, "--signal", "KILL")
    eventually(lambda: not alice.pids("^sleep 7030"))

"""Quiet work is not idleness, and the idle timer kills no detached command unless it was told to."""
import time

import pytest

from harness import eventually, kill_daemon
from test_mcp import Server


def states(user):
    return {sandbox["name"]: sandbox["state"] for sandbox in user.json("list")}


@pytest.fixture
def dozing(alice):
    """A command that has been paused for being idle. It ends once the file go exists."""
    alice.template("brief", "[Sandbox]\nAutoStop=2s\n")
    alice.start("--template", "brief")
    job = alice.detach("echo result >/tmp/kept; until [ -e go ]; do sleep 1; done; cat /tmp/kept")
    eventually(lambda: alice.state() != "running")
    assert alice.json("status").get("paused_by") == "idle"
    return job


def test_output_and_writes_are_activity(alice):
    work = {"stdout": "echo line", "stderr": "echo line >&2", "tmp": "echo line >>/tmp/results", "shm": ": >/dev/shm/a",
            "home": "echo line >~/results", "workspace": "echo line >>results", "review": "echo line >>results"}
    for name, step in (work | {"reader": "read line </etc/passwd; echo line >/dev/null"}).items():
        alice.start(name, *["--review"] * (name == "review"), cwd=alice.folder(name))
        alice.detach(f"while :; do {step}; sleep 1; done", name)
    # It shares a folder that changes, but writes nothing itself.
    alice.start("neighbour", cwd=alice.folder("workspace"))
    alice.detach("sleep 600", "neighbour")
    alice.start("leftover")
    alice.sh("while echo line; do sleep 1; done &", "leftover")
    for name in states(alice):
        alice.ctl("set", name, "--auto-stop", "3s")
    expected = dict.fromkeys([*work, "leftover"], "running") | dict.fromkeys(["reader", "neighbour"], "stopped")
    eventually(lambda: states(alice) == expected)
    kill_daemon()
    time.sleep(5)
    assert states(alice) == expected


def test_sandbox_stops_once_the_writing_ends(alice):
    alice.start("--auto-stop", "2s")
    alice.detach("for n in 1 2 3 4; do sleep 1; echo $n >>results; done; sleep 600")
    eventually(lambda: alice.state() == "stopped")
    assert (alice.project / "results").read_text().split() == ["1", "2", "3", "4"]


def test_root_of_an_image_writes_where_the_owner_cannot_look(dave):
    dave.start("--image", "debian", "--auto-stop", "2s")
    job = dave.detach("for n in 1 2 3 4 5; do sleep 1; echo $n >>/root/results; done", "--root")
    eventually(lambda: dave.json("ps")[0]["state"] == "exited")
    dave.ctl("wait", job)


def test_detached_command_is_paused_and_goes_on_for_whoever_waits(alice, dozing):
    kill_daemon()
    time.sleep(2.5)
    alice.ctl("logs", dozing)
    assert alice.state() == "paused" and "next" not in alice.json("status")
    alice.write("project/go", "")
    alice.ctl("wait", dozing)
    assert alice.ctl("logs", dozing).stdout == "result\n"
    eventually(lambda: alice.state() == "stopped")


def test_signal_reaches_a_command_that_was_paused_for_idleness(alice, dozing):
    alice.ctl("kill", dozing)
    eventually(lambda: alice.state() == "stopped")
    alice.ctl("wait", dozing, status=143)


def test_mcp_ends_a_pause_for_idleness_but_not_the_owners(alice, dozing):
    server = Server(alice)
    assert server.run("cat /tmp/kept")["stdout"] == "result\n"
    eventually(lambda: alice.state() == "paused")
    alice.ctl("pause")
    assert "is paused" in server.refused("run_command", command="true")
    server.process.communicate(timeout=180)


@pytest.mark.parametrize("how", ["--auto-stop", "--max-lifetime", "policy"])
def test_what_stops_it_all_the_same(alice, policy, dozing, how):
    if how == "policy":
        policy("AutoStop=2s")
    else:
        alice.ctl("set", how, "2s")
    eventually(lambda: alice.state() == "stopped")
    alice.ctl("wait", dozing, status=143)


def test_own_pause_lasts_for_as_long_as_its_command(alice):
    alice.template("brief", "[Sandbox]\nAutoStop=2s\n")
    alice.start("--template", "brief")
    job = alice.detach("sleep 600")
    alice.ctl("pause")
    time.sleep(3.5)
    assert alice.state() == "paused"
    alice.ctl("kill", job, "--signal", "KILL")
    eventually(lambda: alice.state() == "stopped")

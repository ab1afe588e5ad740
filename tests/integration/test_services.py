"""OnStart=, Service=, `sandboxctl service`, and the visit that starts a sandbox."""
import re

import pytest

from harness import eventually, host, kill_daemon
from test_ports import PAGE, get, listeners

SERVER = "sleep 1; exec python3 -m http.server --bind 127.0.0.1 3000"


def start(user, *lines, argv=()):
    user.write("project/index.html", PAGE)
    user.template("served", "\n".join(["[Sandbox]", *lines, ""]))
    return user.ctl("start", "--template", "served", *argv)


def logs(user, service, name="project"):
    done = user.ctl("logs", name, service)
    return done.stdout + done.stderr


def running(user, *argv):
    return {row["name"] for row in user.json("service", "list", *argv) if row["state"] == "running"}


@pytest.mark.all_walls
def test_they_run_at_each_start_and_in_a_fork(alice):
    start(alice, "OnCreate=echo create >>~/order", "OnStart=sleep 0.3; echo start >>%h/order",
          "OnStart=echo 100%% >>~/order",
          "Service=db echo up in %h; exec sleep 7051", argv=["--review"])
    assert alice.sh("cat ~/order") == "create\nstart\n100%\n"
    eventually(lambda: logs(alice, "db") == f"up in {alice.home}\n")
    assert re.search(r"\bdb\b", alice.ctl("ps").stdout) and running(alice) == {"db"}
    alice.ctl("fork", "project", "copy")
    alice.ctl("stop", "project")
    assert running(alice, "project") == set()
    for name in "project", "copy":
        assert alice.sh("grep -c start ~/order", name) == "2\n"
        eventually(lambda: len(alice.pids("^sleep 7051", name)) == 1)


def test_a_service_is_restarted_with_a_growing_delay_and_survives_the_daemon(alice):
    start(alice, "Service=weak sleep 7052 & exit 3", "Service=steady exec sleep 7053")
    eventually(lambda: "in 2 s" in logs(alice, "weak"))
    assert re.findall(r"status 3, and starts again in (\S+) s", logs(alice, "weak"))[:4] == ["0.25", "0.5", "1", "2"]
    assert len(alice.pids("^sleep 7052")) <= 1
    before = alice.pids("^sleep 7053")
    kill_daemon()
    assert alice.pids("^sleep 7053") == before and "steady" in running(alice)
    eventually(lambda: ("restarting", 3) in [(row["state"], row.get("status")) for row in alice.json("service", "list")])
    eventually(lambda: re.search(r"weak +restarting +3 .*\n.*steady +running ", alice.ctl("ps").stdout))
    alice.sh("pkill -KILL -f '^sleep 7053'")
    eventually(lambda: alice.pids("^sleep 7053") not in ([], before))


@pytest.mark.all_walls
def test_by_hand(alice):
    alice.start()
    alice.ctl("service", "add", "db", "--", "sh", "-c", "echo \"it's %h\" >>~/runs; exec sleep 7054")
    eventually(lambda: alice.pids("^sleep 7054"))
    alice.ctl("service", "restart", "db")
    eventually(lambda: alice.sh("cat ~/runs") == "it's %h\n" * 2)
    alice.ctl("stop")
    eventually(lambda: alice.sh("wc -l <~/runs") == "3\n")
    alice.ctl("service", "rm", "project", "db")
    assert alice.pids("^sleep 7054") == []
    alice.ctl("stop")
    assert alice.sh("wc -l <~/runs") == "3\n" and alice.json("service", "list") == []


def test_bad_input_and_a_failing_start_are_explained(alice, bob):
    told = start(alice, "OnStart=echo no table; exit 4", "OnStart=touch ~/later").stderr
    assert "status 4" in told and "no table" in logs(alice, "OnStart")
    alice.fails("test -e ~/later")
    for argv, reason in [(["add", "a/b", "--", "true"], "a/b"), (["add", "db"], "usage"), (["rm", "db"], "has no service"),
                         (["restart", "db"], "has no service"), (["add", "12", "--", "true"], "12")]:
        assert reason in alice.refused("service", *argv)
    assert "project" in bob.refused("service", "add", "project", "db", "--", "true")
    alice.template("broken", "[Sandbox]\nService=db\n")
    assert "broken.conf:2" in alice.refused("start", "other", "--template", "broken")


def test_a_projects_file_needs_trust(alice):
    alice.write("project/.sandbox.conf", "[Sandbox]\nOnStart=touch started\nService=db touch served; sleep 600\n")
    assert "trust" in alice.ctl("start").stderr
    assert alice.json("service", "list") == [] and not (alice.project / "started").exists()
    assert len(re.findall("^! ", alice.ctl("trust").stdout, re.MULTILINE)) == 2
    alice.ctl("stop")
    alice.start()
    eventually(lambda: (alice.project / "served").exists() and (alice.project / "started").exists())


def test_a_visit_runs_nothing_whose_trust_was_revoked(alice):
    alice.write("project/index.html", PAGE)
    alice.write("project/.sandbox.conf", f"[Sandbox]\nService=web {SERVER}\nPublish=3000\n")
    alice.ctl("trust")
    alice.start()
    alice.ctl("stop")
    assert alice.run("curl", "-sS", "-m", "60", "localhost:3000").stdout == PAGE
    alice.ctl("stop")
    alice.ctl("trust", "--revoke")
    assert get(alice, "localhost:3000") == "" and alice.state() == "stopped"


def test_a_start_script_that_still_runs_is_work(alice):
    start(alice, "OnStart=while test -e hold; do sleep 0.1; done", "Service=db exec sleep 7055")
    alice.ctl("stop")
    hold = alice.write("project/hold", "")
    client = alice.spawn("start")
    eventually(lambda: host("pgrep", "-f", "while test -e hold", check=False))
    assert "still running" in alice.refused("rm", "project")
    hold.unlink()
    assert client.wait(180) == 0
    alice.ctl("rm", "project")


@pytest.mark.all_walls
def test_an_idle_service_stops_and_the_next_visit_is_served(alice, bob):
    # It starts no program, which in a guest would use enough of the processor to count.
    alice.write("project/chatty", "import time\nwhile not time.sleep(1): print(open('beat', 'a').write('x'), flush=True)")
    start(alice, f"Service=web {SERVER}", "Service=chatty exec python3 chatty", "Publish=3000")
    assert get(alice, "localhost:3000") == PAGE or eventually(lambda: get(alice, "localhost:3000") == PAGE)
    alice.ctl("set", "--auto-stop", "2s")
    eventually(lambda: alice.state() != "running")
    alice.ctl("set", "--auto-stop", "never")
    assert get(bob, "localhost:3000") == "" and alice.state() != "running"
    assert alice.run("curl", "-sS", "-m", "150", "localhost:3000").stdout == PAGE and alice.state() == "running"


def test_each_of_many_ports_starts_it(alice):
    start(alice, f"Service=web {SERVER}", *(f"Publish={port}" for port in range(2990, 3001)))
    alice.ctl("stop")
    assert all(listeners(port) for port in range(2990, 3001))
    kill_daemon()
    assert alice.state() == "stopped" and alice.run("curl", "-sS", "-m", "150", "localhost:3000").stdout == PAGE


def test_two_sandboxes_never_start_their_servers_on_the_same_data(dave):
    dave.ctl("volume", "create", "data")
    start(dave, "Image=debian", "Volume=data:/data:owners", "Service=db echo run >>/data/runs; exec sleep 7056")
    eventually(lambda: dave.pids("^sleep 7056"))
    assert "`sandboxctl stop project`" in dave.refused("start", "second", "--template", "served")
    dave.ctl("fork", "project", "copy")
    assert "`sandboxctl stop project`" in dave.refused("exec", "copy", "--", "true")
    assert dave.ctl("run", "--image", "debian", "--volume", "data:/data:owners", "--", "cat", "/data/runs").stdout == "run\n"
    dave.ctl("stop", "project")
    dave.ctl("start", "second", "--template", "served")
    eventually(lambda: dave.sh("cat /data/runs", "second") == "run\nrun\n")
    assert "`sandboxctl stop second`" in dave.refused("exec", "project", "--", "true")
    dave.start("plain", "--image", "debian", "--volume", "data:/data:owners")
    assert "no service is started" in dave.ctl("service", "add", "plain", "db", "--", "echo run >>/data/runs").stderr
    for name in "plain", "second":
        dave.ctl("stop", name)
    racers = [dave.spawn("exec", name, "--", "true") for name in ("project", "second")]
    assert sorted(racer.wait(120) for racer in racers) == [0, 125]


def test_a_new_start_script_is_announced(alice):
    start(alice, "Service=db exec sleep 7057")
    alice.template("other", "[Sandbox]\nOnStart=touch ~/ran\n")
    alice.detach("sleep 600")
    assert "OnStart= has changed" in alice.ctl("set", "--template", "other").stderr


def test_the_port_is_held_across_a_restart_and_let_go_with_the_service(alice):
    start(alice, f"Service=web {SERVER}", "Publish=3000")
    assert "localhost:3000" in alice.ctl("stop").stderr
    kill_daemon()
    visits = [alice.spawn("status") for _ in range(2)]
    assert all(visit.wait(180) == 0 for visit in visits)
    assert alice.run("curl", "-sSZ", "-m", "60", *["localhost:3000"] * 5).stdout.count(PAGE) == 5
    alice.ctl("stop")
    alice.ctl("service", "rm", "web")
    assert listeners(3000) == [] and alice.state() == "stopped"

"""`set` changes the options that a sandbox was made with."""
import shlex

from harness import eventually, kill_daemon

NESTS = "unshare --user true"


def follow(user, message):
    """Runs the command that a message advises."""
    assert "sandboxctl rm" not in message
    user.ctl(*shlex.split(message.split("`")[1])[1:])


def test_variables_come_and_go(alice):
    alice.template("own", "[Sandbox]\nEnvironment=A=template\n")
    alice.start("--template", "own", "--env", "B=old")
    alice.sh("echo kept >~/note")
    alice.ctl("set", "--env", "A=dummy-secret", "--env", "B", env={"B": "passed"})
    assert alice.sh("echo $A $B; cat ~/note") == "dummy-secret passed\nkept\n"
    assert "dummy-secret" not in alice.ctl("log").stdout
    alice.ctl("set", "--unset", "env=A", "--unset", "env=B")
    assert alice.sh("echo $A ${B-unset}") == "template unset\n"
    assert "from the template" in alice.refused("set", "--unset", "env=A")
    assert "has no" in alice.refused("set", "--unset", "env=B") and "--unset takes" in alice.refused("set", "--unset", "x")


def test_the_template_is_replaced_and_what_was_added_stays(alice):
    alice.template("one", "[Sandbox]\nEnvironment=ONE=1\nAllow=one.test\nService=one exec sleep 7061\n")
    alice.template("two", "[Sandbox]\nEnvironment=TWO=2\nAllow=two.test\n")
    alice.start("--template", "one", "--env", "OWN=3")
    alice.ctl("allow", "hand.test")
    follow(alice, alice.refused("start", "--template", "two"))
    status = alice.start("--template", "two")
    assert (status["template"], sorted(status["allow"]), status["services"]) == ("two", ["hand.test", "two.test"], [])
    assert alice.sh("echo ${ONE-} $TWO $OWN") == "2 3\n" and alice.pids("^sleep 7061") == []
    assert "absent" in alice.refused("set", "--template", "absent") and alice.json("status")["template"] == "two"


def test_a_change_waits_for_the_next_start_while_something_runs(alice):
    alice.start()
    alice.detach("sleep 7062")
    assert "next start" in alice.ctl("set", "--nested", "--env", "A=b").stderr
    kill_daemon()
    alice.fails(NESTS)
    assert alice.pids("^sleep 7062") and alice.json("status")["pending"]
    alice.ctl("stop")
    assert alice.sh(f"{NESTS}; echo $A") == "b\n" and "pending" not in alice.json("status")
    job = alice.detach("sleep 7062")
    alice.ctl("set", "--unset", "nested")
    assert "next start" in alice.ctl("start").stderr
    alice.ctl("kill", job)
    alice.ctl("wait", job, status=143)
    alice.ctl("start")
    alice.fails(NESTS)


def test_a_service_comes_back_with_the_change(alice):
    alice.start()
    alice.ctl("service", "add", "db", "--", "echo ${A-unset} >>runs; exec sleep 600")
    eventually(lambda: (alice.project / "runs").exists())
    assert "`sandboxctl service restart project SERVICE`" in alice.ctl("set", "--env", "A=b").stderr
    alice.ctl("set", "--nested")
    eventually(lambda: (alice.project / "runs").read_text() == "unset\nb\n")


def test_volumes(alice):
    alice.ctl("volume", "create", "store")
    alice.start()
    follow(alice, alice.refused("start", "--volume", "store:/store"))
    alice.sh("touch /store/file")
    follow(alice, alice.refused("volume", "rm", "store"))
    alice.fails("test -e /store/file")
    alice.ctl("volume", "rm", "store")

"""Arguments, streams, exit statuses and the environment."""
import os
import signal
import subprocess

import pytest

from harness import CTL, eventually, host, pids, unit_property

pytestmark = pytest.mark.all_walls


@pytest.fixture(autouse=True)
def sandbox(alice, wall):
    return alice.start()


@pytest.mark.parametrize("command, status", [
    (["true"], 0), (["sh", "-c", "exit 42"], 42), (["sh", "-c", "kill -TERM $$"], 143),
    (["sh", "-c", "kill -KILL $$"], 137), (["/etc/passwd"], 126), (["/usr"], 126), (["no-such-program"], 127)])
def test_exit_status(alice, command, status):
    assert alice.ctl("exec", "--", *command, status=None).returncode == status


def test_arguments_pass_byte_for_byte(alice):
    words = [b"", b"a b", b"$HOME", b"${X}", b"%h", b"\xff\n", b"--", b"--help"] + [b"x" * 100000] * 8
    done = alice.ctl("exec", "--", "printf", r"%s\0", *words, text=False)
    assert done.stdout.split(b"\0")[:-1] == words


@pytest.mark.guest_sample
def test_streams_pass_byte_for_byte_and_apart(alice):
    data = os.urandom(20 << 20)
    done = alice.ctl("exec", "--", "sh", "-c", r"cat; printf 'err\r\n' >/dev/stderr", input=data, text=False)
    assert done.stdout == data and done.stderr == b"err\r\n"


def test_slow_reader_loses_nothing(alice):
    script = f"{CTL} exec -- head -c 3000000 /dev/zero | (sleep 1; wc -c)"
    assert alice.run("sh", "-c", script).stdout == "3000000\n"


def test_closed_reader_gives_sigpipe(alice):
    assert alice.run("bash", "-c", f"{CTL} exec -- yes | head -1; echo $PIPESTATUS").stdout == "y\n141\n"


def test_failed_output_is_an_error(alice):
    with open("/dev/full", "w") as full:
        assert "No space left" in alice.refused("exec", "--", "echo", "x", stdout=full)


def test_background_child_neither_blocks_nor_dies(alice):
    assert alice.sh("(sleep 3; echo late; touch survived; sleep 600) & echo early") == "early\n"
    eventually((alice.project / "survived").exists)


@pytest.mark.guest_sample
def test_timeout_ends_every_process(alice):
    script = "trap '' TERM; setsid sleep 7001 & echo started; sleep 7002"
    done = alice.ctl("exec", "--timeout", "1s", "--", "sh", "-c", script, status=124)
    # On a busy machine, the time may be up before the script has begun.
    done = done if done.stdout else alice.ctl("exec", "--timeout", "20s", "--", "sh", "-c", script, status=124)
    assert done.stdout == "started\n" and "timed out" in done.stderr
    eventually(lambda: not alice.pids("^sleep 700[12]"))
    alice.ctl("exec", "--timeout", "1min", "--", "true")
    assert "not a time span" in alice.refused("exec", "--timeout", "soon", "--", "true")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.guest_sample("2")
def test_signals_are_forwarded(alice, number):
    client = alice.background("trap 'exit 7' INT TERM; echo ready; while :; do sleep 0.1; done",
                              preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    client.send_signal(number)
    assert client.wait(180) == 7


def test_command_ends_with_its_client(alice):
    client = alice.background("setsid sleep 7003 & echo ready; sleep 7003")
    eventually(lambda: len(alice.pids("^sleep 7003")) == 2)
    client.kill()
    eventually(lambda: not alice.pids("^sleep 7003"))


def test_environment_is_only_what_is_listed(alice):
    caller = {"API_KEY": "dummy", "SSH_AUTH_SOCK": "/x", "LC_SECRET": "dummy", "TERM": "vt100", "LC_TIME": "C",
              "PASSED": "a=b\nc"}
    output = alice.ctl("exec", "--env", "PASSED", "--env", "SET=1", "--", "env", "-0", env=caller).stdout
    inside = dict(entry.split("=", 1) for entry in output.split("\0")[:-1])
    inside.pop("REQUESTS_CA_BUNDLE", None)  # only where the machine has added an authority
    assert set(inside) == {"HOME", "USER", "LOGNAME", "SHELL", "PATH", "LANG", "TERM", "LC_TIME", "PASSED", "SET",
                           "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "GIT_CONFIG_SYSTEM"}
    assert (inside["HOME"], inside["PASSED"], inside["TERM"]) == (str(alice.home), "a=b\nc", "vt100")


def test_variables_given_at_start_stay(alice):
    alice.start("other", "--env", "A=1", "--env", "B=2")
    alice.ctl("stop", "other")
    assert alice.sh("echo $A $B", "other", "--env", "B=3") == "1 3\n"


def test_working_folder(alice):
    sub = alice.folder("project/sub")
    assert alice.sh("pwd", cwd=sub) == f"{sub}\n"
    assert alice.sh("pwd", "project", cwd="/") == f"{alice.project}\n"
    assert alice.sh("pwd", "--cwd", "sub") == f"{sub}\n"
    assert "no such folder" in alice.refused("exec", "--cwd", "/missing", "--", "true")


def test_each_command_has_a_session_and_three_descriptors(alice):
    assert alice.sh("ls /proc/$$/fd").split() == ["0", "1", "2"]
    assert len(set(alice.sh("ps -o pid=,sid= -p $$").split())) == 1


@pytest.mark.shared_kernel("a guest has control groups of its own")
def test_each_command_has_a_scope(alice, sandbox):
    client = alice.background("echo ready; exec sleep 7004")
    (pid,) = eventually(lambda: pids("^sleep 7004"))
    *_, parent, work, scope = host("grep", "^0::", f"/proc/{pid}/cgroup").strip().split("/")
    assert (parent, work) == (sandbox["slice"], sandbox["slice"].replace(".slice", "-work.slice"))
    assert scope.startswith(f"sandbox-{sandbox['id']}-")
    assert (unit_property(scope, "DevicePolicy"), unit_property(scope, "OOMPolicy")) == ("closed", "continue")
    client.kill()


def test_waiting_client_holds_no_bus_connection(alice):
    client = alice.background("echo ready; sleep 600")
    eventually(lambda: "sandboxctl" not in host("busctl", "list", "--unique"))
    client.kill()


def test_many_commands_at_once(alice):
    clients = [alice.spawn("exec", "--", "sh", "-c", f"exit {n}", stdout=subprocess.DEVNULL) for n in range(60)]
    assert [client.wait(120) for client in clients] == list(range(60))


def test_orphans_are_reaped(alice):
    alice.sh("for i in 1 2 3; do (true &); done")
    eventually(lambda: "Z" not in alice.sh("ps -eo state="))

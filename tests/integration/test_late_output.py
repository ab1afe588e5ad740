"""What a command's children still write when it has ended."""
import gzip
import subprocess

import pexpect
import pytest

from harness import CTL, PREFIX, eventually, pids
from introspected import script
from test_mcp import Server

LOGGED = "exec > >(tee build.log) 2>&1; echo first; echo last"
# A filter that computes for longer than silence is waited for, before it writes anything.
SLOW_FILTER = """import sys, time
open("ready", "w").close()
text = sys.stdin.read()
end = time.monotonic() + 0.6
while time.monotonic() < end:
    pass
sys.stdout.write(text)
"""
PYTHON_CLIENT = f"""import sandboxd
with sandboxd.Sandbox.create() as box:
    print(box.commands.run({LOGGED!r}).stdout, end="")
"""


@pytest.fixture(params=["exec", "run"])
def verb(request, alice):
    if request.param == "exec":
        alice.start()
    return request.param


def test_script_that_logs_with_tee(alice, verb):
    for _ in range(10):
        assert alice.ctl(verb, "--", "bash", "-c", LOGGED).stdout == "first\nlast\n"
        assert (alice.project / "build.log").read_text() == "first\nlast\n"
        (alice.project / "build.log").unlink()


def test_on_a_terminal(alice, verb):
    text = "exec > >(sleep 0.1; tee build.log) 2>&1; echo last; exit 3"
    client = pexpect.spawn(CTL, [verb, "--", "bash", "-c", text], cwd=alice.project, env=alice.env,
                           preexec_fn=alice.become, encoding="utf-8", timeout=30)
    assert "last" in client.read() and client.wait() == 3
    assert (alice.project / "build.log").read_text() == "last\n"


def test_kept_output_of_a_detached_command(alice):
    alice.start()
    job = alice.detach("(sleep 0.1; echo late; echo later >&2) & echo early; exit 4")
    alice.ctl("wait", job, status=4)
    alice.ctl("stop")
    done = alice.ctl("logs", job)
    assert (done.stdout, done.stderr) == ("early\nlate\n", "later\n")


def test_python_gets_it_too(alice):
    library = next(PREFIX.glob("lib/python3*/*-packages"))
    assert alice.run("python3", "-c", PYTHON_CLIENT, env={"PYTHONPATH": str(library)}).stdout == "first\nlast\n"


def test_glib_gets_it_too(alice):
    assert script(alice, f"""process = client.create().exec(["bash", "-c", {LOGGED!r}])
print(process.communicate(None, None)[1].get_data().decode(), end="")""") == "first\nlast\n"


def test_mcp_gets_it_too(alice):
    alice.start()
    server = Server(alice)
    assert server.run(f"bash -c '{LOGGED}'")["stdout"] == "first\nlast\n"
    server.process.communicate(timeout=180)


def test_filter_that_computes_in_silence(alice):
    alice.write("project/filter.py", SLOW_FILTER)
    work = "exec > >(python3 filter.py); until [ -e ready ]; do sleep 0.05; done; echo result"
    assert alice.ctl("run", "--", "bash", "-c", work).stdout == "result\n"


def test_slow_reader_gets_all_of_it(alice):
    pipeline = f"{CTL} run -- bash -c 'exec > >(tac); seq 300000' | (sleep 3; wc -l)"
    assert alice.run("sh", "-c", pipeline).stdout == "300000\n"


def test_throwaway_lets_a_writer_finish_that_holds_no_stream(alice):
    alice.ctl("run", "--", "bash", "-c", "exec &>/dev/null; exec > >(sleep 0.1; gzip >log.gz); echo last")
    assert gzip.decompress((alice.project / "log.gz").read_bytes()) == b"last\n"


@pytest.mark.parametrize("server, is_cut", [
    ("sleep 600", False), ("while :; do :; done", False), ("while echo tick; do sleep 0.02; done", True), ("yes", True)])
def test_server_does_not_hold_the_client(alice, verb, server, is_cut):
    done = alice.ctl(verb, "--", "sh", "-c", f"({server}; : 7040) & exit 5", status=5, stdout=subprocess.DEVNULL)
    assert ("still writes" in done.stderr) == is_cut
    eventually(lambda: bool(pids("^sh -c .*7040")) == (verb == "exec"))

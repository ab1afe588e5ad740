"""Commands on a terminal, driven as a person would."""
import pexpect
import pytest

from harness import CTL


@pytest.fixture
def terminal(alice):
    """The user's own interactive shell, in which `ctl` is sandboxctl."""
    env = alice.env | {"TERM": "xterm", "PS1": "outside> "}
    shell = pexpect.spawn("bash", ["--norc"], cwd=alice.project, env=env, preexec_fn=alice.become,
                          dimensions=(31, 97), encoding="utf-8", timeout=30)
    shell.sendline(f"alias ctl={CTL}")
    yield shell
    shell.close(force=True)


def test_start_opens_a_shell_with_job_control(alice, terminal):
    terminal.sendline("ctl start")
    terminal.expect("alice@project")
    terminal.sendline("echo go-$((1+1)); sleep 600")
    terminal.expect("go-2")
    terminal.expect(pexpect.TIMEOUT, timeout=0.3)
    terminal.sendcontrol("z")
    terminal.expect("Stopped.*alice@project")
    terminal.sendline("kill -9 %1; wait; exit 3")
    terminal.expect("outside> ")
    terminal.sendline("echo status-$?")
    terminal.expect("status-3")
    assert alice.json("status")["state"] == "running"


def test_size_resize_and_interrupt(terminal):
    terminal.sendline("""ctl run -- sh -c 'trap "stty size" WINCH; stty size; while :; do sleep 0.1; done'""")
    terminal.expect("31 97")
    terminal.setwinsize(50, 120)
    terminal.expect("50 120")
    terminal.sendintr()
    terminal.expect("outside> ")
    terminal.sendline("echo status-$?; stty -a")
    terminal.expect(r"status-130.* icanon.* echo ")


def test_suspend_returns_to_the_callers_shell(terminal):
    terminal.sendline("""ctl run -- sh -c 'echo go-$((1+1)); read line; echo "got $line"'""")
    terminal.expect("go-2")
    terminal.sendcontrol("z")
    terminal.expect("Stopped.*outside> ")
    terminal.sendline("fg")
    terminal.expect("got .line")
    terminal.sendline("words")
    terminal.expect("got words")


def test_full_screen_program(alice, terminal):
    alice.write("project/text", "".join(f"line {n}.\n" for n in range(1, 500)))
    terminal.sendline("ctl run -- less text")
    terminal.expect(r"\x1b\[\?1049h.*line 30\.")
    terminal.send("G")
    terminal.expect(r"line 499\.")
    terminal.send("q")
    terminal.expect(r"\x1b\[\?1049l.*outside> ")


def test_redirected_streams_stay_exact(alice, terminal):
    terminal.sendline(r"""ctl run -- printf 'a\n' >out; ctl run -- sh -c 'test -t 1 && echo b >&2' 2>err; echo end-$?""")
    terminal.expect("end-0")
    assert [(alice.project / name).read_bytes() for name in ("out", "err")] == [b"a\n", b"b\n"]


def test_callers_terminal_is_out_of_reach(alice, terminal):
    alice.write("project/probe.py", """import fcntl, os, termios
print("terminal", os.fstat(0).st_dev, len(os.listdir("/dev/pts")))
for request in termios.TIOCSTI, termios.TIOCGWINSZ:
    try:
        print("result", bool(fcntl.ioctl(0, request, bytes(8))))
    except PermissionError:
        print("result refused")
""")
    terminal.sendline("echo own $(stat -Lc %d /dev/stdin).; ctl run -- python3 probe.py")
    terminal.expect(r"own (\d+)\..*terminal (\d+) 2\s+result refused\s+result True")
    assert terminal.match[1] != terminal.match[2]

"""Commands on a terminal, driven as a person would."""
import pexpect
import pytest

from harness import CTL, eventually, kill_daemon, pids

pytestmark = pytest.mark.all_walls


@pytest.fixture
def terminal(alice, wall):
    """The user's own interactive shell, in which `ctl` is sandboxctl."""
    env = alice.env | {"TERM": "xterm", "PS1": "outside> "}
    shell = pexpect.spawn("bash", ["--norc"], cwd=alice.project, env=env, preexec_fn=alice.become,
                          dimensions=(31, 97), encoding="utf-8", timeout=180 if wall == "vm" else 30)
    shell.sendline(f"alias ctl={CTL}")
    yield shell
    shell.close(force=True)


def test_start_opens_a_shell_with_job_control(alice, terminal):
    terminal.sendline("ctl start")
    terminal.expect("sandbox project]")
    terminal.sendline("echo go-$((1+1)); sleep 600")
    terminal.expect("go-2")
    terminal.expect(pexpect.TIMEOUT, timeout=0.3)
    terminal.sendcontrol("z")
    terminal.expect("Stopped.*sandbox project]")
    terminal.sendline("disown -a; exit 3")
    terminal.expect("outside> ")
    terminal.sendline("echo status-$?")
    terminal.expect("status-3")
    assert alice.json("status")["state"] == "running"


@pytest.mark.guest_sample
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


@pytest.mark.shared_kernel("a guest may type on its own terminal")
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


def test_shell_survives_the_detach_key_and_a_closed_terminal(alice, terminal):
    terminal.sendline("ctl start")
    terminal.expect("sandbox project]")
    terminal.sendline("kept=$((6*7)); echo mark-$kept")
    terminal.expect("mark-42")
    terminal.send("\x1c")
    terminal.expect("detached; `sandboxctl attach project 1`.*outside> ")
    terminal.sendline("ctl attach")
    terminal.expect("mark-42")
    terminal.close(force=True)
    eventually(lambda: not pids(f"^{CTL} attach"))
    again = pexpect.spawn(CTL, ["attach", "project", "1"], env=alice.env, cwd="/", preexec_fn=alice.become, timeout=30)
    again.expect("mark-42")
    kill_daemon()
    again.sendline("exit $kept")
    again.expect(pexpect.EOF)
    assert again.wait() == 42


def test_detach_key_works_under_other_keyboard_protocols(alice, terminal):
    terminal.sendline("ctl start -d; ctl exec -- sh -c 'stty raw -echo; echo go-$((1+1)); exec cat -v'")
    terminal.expect("go-2")
    # The key alone, with Alt too, and released.
    terminal.send("\x1b[92u\x1b[92;7u\x1b[92;5:3u")
    terminal.expect_exact("^[[92u^[[92;7u^[[92;5:3u")
    for key, reset in ("92;5u", "<99u"), ("92::92;133:1u", "<99u"), ("27;5;92~", ">4m"):
        terminal.send(f"\x1b[{key}")
        terminal.expect(rf"\x1b\[{reset}.*detached; .*outside> ")
        terminal.sendline("ctl attach")
        terminal.expect("go-2")


def test_attach_repaints_a_full_screen_program(alice, terminal):
    alice.write("project/text", "".join(f"line {n}.\n" for n in range(1, 500)))
    terminal.sendline("ctl start -d; ctl exec -- less text")
    terminal.expect(r"line 30\.")
    terminal.send("G")
    terminal.expect(r"line 499\.")
    terminal.send("\x1c")
    terminal.expect(r"\x1b\[\?1049l.*outside> ")
    terminal.sendline("ctl attach")
    terminal.expect(r"\x1b\[\?1049h.*line 499\.")
    assert "line 30." not in terminal.after
    terminal.send("q")
    terminal.expect("outside> ")


def test_archive_draws_progress_and_ctrl_c_cancels_it(alice, terminal):
    home = alice.home_of(alice.start())
    alice.sh("head -c 150M /dev/urandom >~/big")
    terminal.sendline("ctl archive")
    terminal.expect(r"packing +\[#* *\] +\d+%")
    terminal.sendintr()
    terminal.expect("cancelled.*outside> ")
    assert alice.state() == "stopped" and not list(home.parent.glob("home.*"))
    assert (home / "big").stat().st_size == 150 << 20

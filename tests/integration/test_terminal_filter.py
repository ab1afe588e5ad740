"""What a command's output can do to the user's terminal."""
import os
import pty
import subprocess
import tty

import pytest

from harness import CTL

WRITE, READ = b"\x1b]52;c;aGk=\x07", b"\x1b]52;c;?\x1b\\"
HARMLESS = [
    b"\x1b[1;38;2;1;2;3mcolour\x1b[4:3m\x1b[0m", "\x1b]0;\u2733 title\x07".encode(), b"\x1b]2;title\x1b\\", b"\x1b]11;?\x07",
    b"\x1b]4;1;rgb:ff/00/00\x1b\\", b"\x1b]8;id=1;https://a.test/?q=1\x1b\\link\x1b]8;;\x1b\\",
    b"\x1b[?1049h\x1b[?1000;1006h",
    b"\x1b[>1u\x1b[<u\x1b[>4;2m\x1b[?2004h\x1b[6n\x1b[2 q\x1b[22;0t\x1b[?2026$p", b"\x1b(B\x1b7\x1b8\x1b=\x1bM",
    b"\x1b]9;4;1;50\x07\x1b]9;done\x07\x1b]133;A\x07", b"\x1bP+q544e\x1b\\\x1bP$qm\x1b\\", b"\x1bPq#0;2;0;0;0~~-\x1b\\",
    b"\x1b_Ga=T,f=100,t=d;aGk=\x1b\\", "gr\u00fc\u00dfe \u00dd \U0001f600".encode(), b"Latin-1 \xe4 "]
HARMFUL = [
    WRITE, READ, b"\x1b]052;c;?\x07", b"\xc2\x9d52;c;?\xc2\x9c", b"\x1b\x7f]52;c;?\x07", b"\x1b]5\r2;c;?\x07",
    b"\x1b]5522;type=read\x1b\\", b"\x1b]1337;Copy=:aGk=\x07", b"\x1b]1337;File=name=YQ==:aGk=\x07", b"\x1b]9;7;calc\x07",
    b"\x1b]50;font\x07", b"\x1b]7;file://a.test/x\x07", b"\x1b]8;;ssh://a.test\x07", b"\x1bP@kitty-cmd{}\x1b\\",
    b"\x1bP$q;touch x\x1b\\", b"\x1b_Ga=T,t=f;L2V0Yw==\x1b\\", b"\x1b^private\x1b\\", b"\x1b[21t", b"\x1b[5i",
    b"\x1b[1;1;1;1;1;1*y", b"\x1b%@", b"\x1b]0;title\x18", b"\x9d"]


def shown(user, data, *argv, stream="stdout", script="cat"):
    """What reaches a terminal that is the one given stream, and what reaches the others."""
    user.write("project/output", data)
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    command = f"stty raw <&1 2>/dev/null; {script} output" + (" >&2" if stream == "stderr" else "")
    client = subprocess.Popen([CTL, *argv, "--", "sh", "-c", command], **user.options(text=False, **{stream: theirs}))
    os.close(theirs)
    seen = b""
    with open(ours, "rb", buffering=0) as terminal:
        try:
            while piece := terminal.read(65536):
                seen += piece
        except OSError:
            pass
    return seen, b"".join(filter(None, client.communicate(timeout=180)))


@pytest.mark.parametrize("script", ["cat", "dd bs=1 status=none <"])
def test_only_harmless_sequences_pass(alice, script):
    assert shown(alice, b"".join(HARMLESS), "run", script=script) == (b"".join(HARMLESS), b"")
    seen, said = shown(alice, b"|".join([b"", *HARMFUL, b""]), "run", script=script)
    assert seen == b"|" * (len(HARMFUL) + 1) and b"--clipboard permits" in said


def test_passthrough_of_a_multiplexer_is_dropped(alice):
    assert shown(alice, b"a\x1bPtmux;\x1b" + READ + b"b", "run")[0] == b"ab"


def test_clipboard_option_permits_writing_alone(alice):
    alice.start()
    assert shown(alice, READ + WRITE + b"\x1b]52;c;a?\x07", "exec", "--clipboard") == (WRITE, b"")


def test_stderr_and_kept_output_are_filtered_too(alice):
    assert shown(alice, b"a" + READ + b"b", "run", stream="stderr")[0] == b"ab"
    alice.start()
    number = alice.detach("cat output")
    alice.ctl("wait", number)
    ours, theirs = pty.openpty()
    alice.ctl("logs", number, stdout=theirs)
    assert os.read(ours, 100) == b"ab"
    os.close(ours)
    os.close(theirs)


def test_redirected_output_stays_byte_for_byte(alice):
    data = b"".join(HARMFUL) + bytes(range(256))
    alice.write("project/output", data)
    assert alice.ctl("run", "--", "cat", "output", text=False).stdout == data

"""`ssh NAME.sandbox`, with OpenSSH's own client and server."""
import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import pexpect
import pytest

from api import BEARER, KEY, URL, store
from harness import CTL, eventually, host, mounted, pids

INCLUDE = "Include ~/.ssh/sandboxd/config\n"
UNPACKED = {"sshd": Path("/opt/clients/openssh-server/usr/sbin/sshd"), "rsync": Path("/opt/clients/rsync/usr/bin/rsync")}
PATH = {"PATH": "/usr/local/sbin:/usr/bin:/bin"}


@pytest.fixture
def programs():
    """Puts them in the instance's /usr, which is where a sandbox finds them."""
    if not all(path.exists() for path in UNPACKED.values()):
        pytest.skip("tests/clients unpacks sshd and rsync only where there is apt")
    with mounted("/usr/local/sbin", "-t", "tmpfs", "-o", "mode=755", "tmpfs"):
        for name, path in UNPACKED.items():
            # The root of another release has its own.
            Path("/usr/local/sbin", name).symlink_to(shutil.which(name, path="/usr/sbin:/usr/bin") or path)
        yield


@pytest.fixture
def box(alice, programs):
    alice.start("Box")
    alice.ctl("ssh-config")


def ssh(user, *argv, **options):
    return user.run("ssh", *argv, **options)


def refused(user, *argv, **options):
    return ssh(user, *argv, "true", status=255, **options).stderr


@contextlib.contextmanager
def running(user, *argv):
    with subprocess.Popen(argv, **user.options()) as process:
        try:
            yield process
        finally:
            process.kill()  # Debian 12's ssh misses a SIGTERM that comes just before it polls


@pytest.mark.guest_sample
def test_session_is_inside_with_the_sandboxs_environment(alice, api, programs):
    store(alice)
    alice.write("private", "")
    alice.start("box", "--secret", "api", "--env", "ODD=a \"b\" 'c' \\ #d %h $e\t", "--env", "LINES_2=a\nBanner /x")
    alice.ctl("ssh-config")
    alice.ctl("stop")
    inside, expected = (set(text.split("\0")) for text in (ssh(alice, "box.sandbox", "env -0").stdout,
                                                           alice.ctl("exec", "--", "env", "-0").stdout))
    assert expected - inside == {"LINES_2=a\nBanner /x"} and KEY not in str(inside)
    done = ssh(alice, "box.sandbox", f"curl -sS {BEARER} {URL}/v1; cat; test -e private || exit 7", input="in", status=7)
    assert (done.stdout, done.stderr, api.requests[0]["authorization"]) == ("ok\nin", "", f"Bearer {KEY}")


def test_terminal_and_background_processes(alice, box):
    shell = pexpect.spawn("ssh Box.sandbox", preexec_fn=alice.become, env=alice.env | {"TERM": "vt220"}, cwd=alice.home,
                          encoding="utf-8", timeout=60, dimensions=(31, 97))
    shell.sendline("echo $TERM $(stty size) $(tty); nohup sleep 7003 >/dev/null 2>&1 &")
    shell.expect("vt220 31 97 /dev/pts/")
    eventually(lambda: pids("^sleep 7003"))
    shell.sendline("exit")
    shell.expect(pexpect.EOF)
    assert eventually(lambda: alice.log("--event", "exit"))[0]["reason"] == "exited"
    eventually(lambda: not pids("ssh-proxy"))
    assert pids("^sleep 7003")


def test_scp_sftp_and_rsync(alice, box):
    data = os.urandom(3 << 20)
    alice.write("out/data", data)
    alice.run("sh", "-ec", """scp out/data Box.sandbox:one
        echo 'rename one two' | sftp -b - Box.sandbox
        rsync -a Box.sandbox:two back
        rsync -a out/ Box.sandbox:tree/
        scp -O Box.sandbox:tree/data again""", cwd=alice.home, env=PATH)
    assert (alice.home / "back").read_bytes() == (alice.home / "again").read_bytes() == data
    assert not (alice.home / "two").exists()


def test_local_forwarding_reaches_the_sandboxs_loopback_and_nothing_else_listens(alice, far, box):
    def listeners():
        return {line.split()[3] for line in host("ss", "-Hltn").splitlines()}

    def fetch(*argv):
        return alice.run("curl", "-s", *argv, status=None).stdout
    alice.write("project/page", "from inside")
    alice.detach("python3 -m http.server -b 127.0.0.1 8123")
    before = listeners()
    with running(alice, "ssh", "-N", "-L", "127.0.0.1:18123:localhost:8123", "-D", "127.0.0.1:18124", "Box.sandbox"):
        eventually(lambda: fetch("http://127.0.0.1:18123/page") == "from inside", 60)
        socks = "--socks5-hostname", "127.0.0.1:18124"
        assert fetch(*socks, "http://localhost:8123/page") == "from inside"
        assert listeners() - before == {"127.0.0.1:18123", "127.0.0.1:18124"}
        assert not fetch(*socks, "http://allowed.test/")
        alice.ctl("allow", "allowed.test")
        assert fetch(*socks, "http://allowed.test/")


def test_settings_for_every_host_expose_nothing(alice, programs):
    alice.write(".ssh/config", "ForwardAgent yes\nHost *\n ForwardX11 yes\n SetEnv LC_TOKEN=dummy\n User other\n"
                " ProxyCommand false\n PermitLocalCommand yes\n LocalCommand touch ~/ran\n StrictHostKeyChecking yes\n")
    alice.start("box")
    alice.ctl("ssh-config")
    agent = alice.home / "agent"
    env = {"SSH_AUTH_SOCK": str(agent), "DISPLAY": ":77"}
    with running(alice, "ssh-agent", "-D", "-a", agent):
        eventually(agent.exists)
        for flags in [], ["-A"]:
            done = ssh(alice, "-v", *flags, "box.sandbox", "echo $SSH_AUTH_SOCK$DISPLAY$LC_TOKEN", env=env)
            # The client's own account counts, since a sandbox can change its server.
            assert done.stdout == "\n" and "Sending command" in done.stderr
            assert "agent forwarding" not in done.stderr and "X11 forwarding" not in done.stderr
        assert "all your keys" in refused(alice, "-o", f"ForwardAgent={agent}", "box.sandbox", env=env)
    assert "your display" in refused(alice, "-X", "box.sandbox", env=env)
    assert not (alice.home / "ran").exists() and not (alice.home / ".ssh/known_hosts").exists()
    assert {"forwardagent yes", "user other"} <= set(ssh(alice, "-G", "elsewhere.test").stdout.splitlines())


@pytest.mark.parametrize("setting, named", [("RemoteForward 18125 localhost:18126", "RemoteForward"),
                                            ("SendEnv MY_*", "MY_TOKEN")])
def test_settings_that_cannot_be_turned_off_stop_the_connection(alice, box, setting, named):
    env = {"MY_TOKEN": "dummy"}
    other = alice.write("other", f"{INCLUDE}Host *\n {setting}\n")
    assert named in refused(alice, "-F", other, "Box.sandbox", env=env)
    alice.write(".ssh/config", other.read_text())
    assert "Host * !*.sandbox" in refused(alice, "Box.sandbox", env=env)
    assert named in alice.refused("ssh-proxy", "Box.sandbox", env=env)
    assert alice.log("--event", "exec") == []
    alice.write(".ssh/config", f"{INCLUDE}Host * !*.sandbox\n {setting}\n")
    ssh(alice, "Box.sandbox", "true", env=env)


def test_users_config_is_kept(alice):
    original = b"# caf\xe9\r\nHost work\n  Port 2222\n  " + INCLUDE.encode() + b"  User me"
    real = alice.write("dotfiles/ssh", original, 0o640)
    alice.link(".ssh/config", real)
    printed = alice.ctl("ssh-config", umask=0o077).stdout
    key = (alice.home / ".ssh/sandboxd/key").read_bytes()
    alice.ctl("ssh-config")
    assert real.read_bytes() == INCLUDE.encode() + b"\n" + original and real.stat().st_mode & 0o777 == 0o640
    assert (alice.home / ".ssh/config").is_symlink() and (alice.home / ".ssh/sandboxd/key").read_bytes() == key
    assert printed == (alice.home / ".ssh/sandboxd/config").read_text()
    assert "port 2222" in ssh(alice, "-G", "work").stdout
    for spoil in (lambda: real.chmod(0o444), lambda: os.link(real, alice.home / "second")):
        alice.write("dotfiles/ssh", original)
        spoil()
        assert INCLUDE.strip() in alice.refused("ssh-config")
        assert real.read_bytes() == original
    real.unlink()
    assert "cannot read" in alice.refused("ssh-config")
    assert (alice.home / ".ssh/config").is_symlink()


def test_names_stay_text(alice, bob, box):
    def proxy(name):
        """Older versions of ssh pass on any name, and then choose by these patterns."""
        alice.write("alias", f"Host x\n HostName \"{name}\"\nMatch final\nHost *\n{INCLUDE}")
        return "ssh-proxy" in ssh(alice, "-F", alice.home / "alias", "-G", "x").stdout
    assert proxy("a.sandbox") and not any(proxy(f"a{odd}b.sandbox") for odd in ("'", "\\\\", "!"))
    assert "not a valid sandbox name" in refused(alice, "*.sandbox")
    for name in "$(touch ran).sandbox", "-x.sandbox", ".sandbox":
        assert "not a valid sandbox name" in alice.refused("ssh-proxy", "--", name)
    assert "ssh-config" in alice.refused("ssh-proxy")
    bob.ctl("ssh-config")
    assert "no sandbox" in refused(bob, "Box.sandbox")


def test_missing_server_and_root_get_advice(alice, nothing_left):
    with contextlib.ExitStack() as hidden:
        for path in Path("/usr").glob("*bin/sshd"):
            hidden.enter_context(mounted(path, "--bind", "/etc/passwd"))  # any file that can't be run
        alice.start("box")
        alice.ctl("ssh-config")
        assert "install the package openssh-server" in refused(alice, "box.sandbox")
    assert "ordinary user" in nothing_left["root"].run(CTL, "ssh-proxy", "box.sandbox", status=125).stderr


def test_connections_at_once_and_a_shared_one_as_editors_make_them(alice, box):
    clients = [subprocess.Popen(["ssh", "-T", "Box.sandbox", f"echo {n}"], **alice.options()) for n in range(4)]
    assert [client.communicate(timeout=120) for client in clients] == [(f"{n}\n", "") for n in range(4)]
    socket = alice.home / "master"
    with running(alice, "ssh", "-N", "-M", "-S", socket, "Box.sandbox"):
        eventually(socket.exists, 60)
        assert ssh(alice, "-S", socket, "Box.sandbox", "bash", input="echo shared").stdout == "shared\n"
    assert len(alice.log("--event", "exec")) == 5

"""The calls that init has a part in: openat2, fallocate, and those of 32-bit programs."""
import errno
import json
import os
import stat
from pathlib import Path

import pytest

from harness import PREFIX, host, mounted, replaced

HERE = Path(__file__).parent
on_amd64 = pytest.mark.skipif(os.uname().machine != "x86_64", reason="the test's programs are for i386")
CLIENT = r"""
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
int main(void) {
    struct addrinfo *found;
    char text[16] = "";
    int pair[2];
    if (getaddrinfo("allowed.test", "80", &(struct addrinfo){.ai_family = AF_INET}, &found)) return 1;
    int server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fcntl(server, F_GETFD) != FD_CLOEXEC || connect(server, found->ai_addr, found->ai_addrlen)) return 2;
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair) || fcntl(pair[1], F_GETFD)) return 3;
    dprintf(server, "GET / HTTP/1.1\r\nHost: allowed.test\r\n\r\n");
    if (send(pair[0], text, recv(server, text, 12, MSG_WAITALL), 0) != 12 || read(pair[1], text, 12) != 12) return 4;
    if (creat("file", 04755) >= 0 || creat("file", 0644) < 0 || !chmod("file", 04755) || chmod("file", 02750)) return 5;
    return puts(text) < 0;
}
"""
# Takes the one seccomp listener that a process can have, as WSL does, and then becomes init.
LISTENING_INIT = """#!/usr/bin/python3
import ctypes, os, struct, sys
allow = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7fff0000))
os.set_inheritable(ctypes.CDLL(None).syscall(317, 1, 8, struct.pack("HP", 1, ctypes.addressof(allow))), True)
os.execv(sys.argv[0] + ".kept", sys.argv)
"""


def build(user, name, source, *flags):
    host("cc", "-D_GNU_SOURCE", *flags, "-o", user.project / name, "-xc", "-", input=source)


def race(user):
    made, born = map(int, user.sh("./race").split())
    assert made > 0
    return born


def modes(user):
    return [stat.S_IMODE(path.stat().st_mode) for path in user.project.glob("made-*") if path.stat().st_size > 0]


@pytest.mark.parametrize("options", [[], ["--image", "debian"]])
def test_openat2_cannot_be_raced_into_a_set_id_file(dave, options):
    build(dave, "race", (HERE / "set_id_race.c").read_text(), "-static", "-pthread")
    dave.start(*options)
    assert race(dave) == 0
    assert "not permitted" in dave.fails("""python3 -c 'import os; os.open("a", os.O_CREAT, 0o2644)'""")


def test_empty_set_id_file_of_a_nested_sandbox_cannot_become_a_program(alice):
    build(alice, "race", (HERE / "set_id_race.c").read_text(), "-pthread")
    alice.start("--nested")
    for script in "./race", "unshare -Urm ./race":
        assert alice.sh(f"rm -f made-*; {script}").split()[1] == "6" and modes(alice) == [0o755] * 6
    attribute = 'import os; os.setxattr("b", "user.a", b"four"); print(os.getxattr("b", "user.a").decode())'
    assert alice.sh(f"cp -a race b; test -x b; python3 -c '{attribute}'") == "four\n"


def openat2(path, flags=os.O_RDONLY, mode=0, before=""):
    """A script that prints the error's name, or the file's mode and owner, and whether it closes on exec."""
    return f"""perl -e '{before}; $path = "{path}"; $how = pack("QQQ", {flags}, {mode}, 0);
        $fd = syscall(437, -100, $path, $how, 24);
        if ($fd < 0) {{ print grep {{ $!{{$_}} }} keys %!; exit }}
        printf "%o %d %d", (stat "/proc/self/fd/$fd")[2, 4], syscall(72, $fd, 1)'"""


@on_amd64
def test_openat2_gives_nothing_of_its_helper(owner):
    owner.write("project/.env", "A=dummy")
    owner.start()
    for path in "/proc/thread-self/mem", "/dev/stderr", "/dev/fd/77", "/proc/self/exe", "fifo", "/dev/ptmx":
        assert owner.sh("rm -f fifo; mkfifo fifo;" + openat2(path)) == "ENOSYS", path
    assert owner.sh(openat2("/proc/cpuinfo")) == "100444 0 0"
    assert owner.sh(openat2("/dev/null")) == "20666 0 0"
    assert (owner.sh(openat2(".env")), owner.sh(openat2("/proc/1/mem"))) == ("EPERM", "EACCES")


@on_amd64
def test_openat2_is_no_way_round_landlock(alice):
    # It forbids writing, if the kernel has Landlock. The attempt counts either way, also for a child.
    restrict = '$rules = pack("Q", 2); syscall(446, syscall(444, $rules, 8, 0), 0); fork and wait and exit'
    alice.start()
    create = "a", os.O_CREAT | os.O_WRONLY, 0o600
    assert alice.sh(openat2(*create, before=restrict)) == "ENOSYS"
    assert alice.sh(openat2(*create)) == f"100600 {alice.uid} 0"


@on_amd64
def test_openat2_has_the_rights_of_an_images_account(dave):
    dave.start("--image", "debian")
    create = os.O_CREAT | os.O_WRONLY | os.O_CLOEXEC
    assert dave.sh("umask 027;" + openat2("/etc/a", create, 0o4777), "--root") == "104750 0 1"
    assert dave.sh(openat2("/etc/b", create, 0o644)) == "EACCES"
    assert dave.sh("sudo -u dave " + openat2("b", create, 0o4755)) == "EPERM"
    as_nobody = "cd /; setpriv --reuid 65534 --regid 65534 --clear-groups "
    assert dave.sh(as_nobody + openat2("/etc/b", create, 0o644), "--root") == "EACCES"
    assert dave.sh(as_nobody + openat2("/tmp/b", create, 0o644), "--root") == "100644 65534 1"


def test_nested_fallocate_grows_no_file_beside_a_file_system_that_may_keep_the_bits(alice):
    other = alice.folder("other")
    grow = "fallocate -l 1M /tmp/file"
    with mounted(other, "-t", "ramfs", "ramfs"):
        os.chown(other, alice.uid, alice.gid)
        alice.ctl("run", "--nested", "--read-only", other, "--", *grow.split())
        alice.ctl("run", "--read-write", other, "--", *grow.split())
        alice.start("box", "--nested")
        alice.sh(grow)
        alice.ctl("mount", "box", other)
        assert "not supported" in alice.fails(grow)
        assert alice.sh("cd /tmp; fallocate --posix -l 2M file; fallocate -p -l 1M file; stat -c %s file") == "2097152\n"
        alice.ctl("rm", "--force", "--purge", "box")


@on_amd64
def test_killed_32_bit_program_is_named_with_the_fix(alice):
    build(alice, "old", "int main(void) { return 0; }", "-m32")
    alice.run("./old")
    told = alice.ctl("run", "--", "./old", status=159).stderr
    assert f"{alice.project}/old was killed" in told and "run again with --allow-32-bit" in told
    # Also one that another program starts, and one that ignores the signal.
    alice.start()
    for script, status in ("./old; echo $?", "159\n"), ("trap '' SYS; ./old; echo $?", "137\n"):
        done = alice.ctl("exec", "--", "sh", "-c", script)
        assert done.stdout == status and "old was killed" in done.stderr and "--allow-32-bit" in done.stderr
    assert alice.ctl("run", "--allow-32-bit", "--", "./old").stderr == ""


@on_amd64
def test_image_root_has_its_32_bit_programs_killed_too(dave):
    build(dave, "old", "int main(void) { return 0; }", "-m32", "-static")
    for options, status in ([], 159), (["--allow-32-bit"], 0):
        dave.ctl("run", "--image", "debian", *options, "--", "sudo", "./old", status=status)


@on_amd64
@pytest.mark.parametrize("options", [[], ["--allow-32-bit"]])
def test_x32_is_never_allowed(alice, options):
    build(alice, "x32", "#include <unistd.h>\nint main(void) { return syscall(0x40000000 + 39) < 0; }")
    assert alice.run("./x32", status=None).returncode in (0, 1)
    assert "x32 was killed" in alice.ctl("run", *options, "--", "./x32", status=159).stderr


@on_amd64
def test_32_bit_programs_have_the_same_allowlist(alice):
    for bits in "32", "64":
        build(alice, bits, (HERE / "syscalls.c").read_text(), "-m" + bits)
    assert alice.start("--allow-32-bit")["weakened"] == ["32-bit"]
    inside = json.loads(alice.sh("./32"))
    assert inside == json.loads(alice.sh("./64"))
    assert (inside["inet"], inside["netlink_uevent"]) == (0, errno.EPROTONOSUPPORT)
    assert json.loads(alice.run("./32").stdout)["netlink_uevent"] == 0


@on_amd64
@pytest.mark.parametrize("options", [[], ["--nested"]])
def test_32_bit_program_uses_the_network_and_makes_no_set_id_file(alice, far, options):
    build(alice, "client", CLIENT, "-m32")
    done = alice.ctl("run", "--allow-32-bit", "--allow", "allowed.test", *options, "--", "./client")
    assert done.stdout == "HTTP/1.1 200\n"
    assert stat.S_IMODE((alice.project / "file").stat().st_mode) == 0o750


@on_amd64
def test_without_a_listener_the_filter_alone_keeps_the_promises(alice, policy):
    build(alice, "old", "int main(void) { return 0; }", "-m32")
    policy("WarmSandboxes=0")
    with replaced(PREFIX / "libexec/sandboxd/sandbox-init", LISTENING_INIT):
        alice.start()
        assert "seccomp" in alice.refused("run", "--allow-32-bit", "--", "true")
    alice.ctl("exec", "--", "./old", status=159)
    assert alice.sh(openat2("old")) == "ENOSYS"


@on_amd64
def test_administrator_can_forbid_32_bit_programs(alice, policy):
    build(alice, "old", "int main(void) { return 0; }", "-m32")
    alice.start("box", "--allow-32-bit")
    alice.sh("./old")
    alice.ctl("stop", "box")
    policy("Forbid=32-bit")
    assert "forbids 32-bit" in alice.refused("run", "--allow-32-bit", "--", "true")
    alice.ctl("exec", "box", "--", "./old", status=159)


def test_control_groups_show_only_the_sandboxs_own_and_cannot_be_changed(owner, bob):
    bob.start()
    owner.start()
    own = owner.sh("sed -n s/^0:://p /proc/self/cgroup").strip()
    sandbox = owner.json("status")["id"]
    assert own.startswith(f"/sandbox-{sandbox}-")
    assert all(sandbox in name for name in owner.sh("find /sys/fs/cgroup -mindepth 1 -type d || true").split())
    for script in "mkdir /sys/fs/cgroup/new", "echo 1 >/sys/fs/cgroup/cgroup.freeze":
        assert "Read-only" in owner.fails(script)

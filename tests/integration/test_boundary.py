"""What a command can't reach. Each test also shows the same action working outside, or where it is allowed."""
import errno
import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

from harness import STATE, ImageRoot, InnerRoot, eventually, host, journal, pids, unit_property, units

pytestmark = pytest.mark.all_walls


@pytest.fixture(params=["alice", "root", "image"])
def owner(request, nothing_left, wall):
    """Root's sandbox must be as confined as anybody's, and so must the root of an image or of a guest."""
    if request.param == "image":
        return ImageRoot(request.getfixturevalue("dave").name)
    return InnerRoot(request.param) if wall == "vm" else nothing_left[request.param]


def only_outside(user, script):
    user.run("sh", "-ec", script)
    user.fails(script)


@pytest.mark.guest_sample("alice")
def test_home_is_private_and_the_project_is_shared(owner):
    owner.write(".ssh/id_dummy", "dummy-secret", 0o600)
    owner.write("other-project/notes", "dummy-secret")
    owner.start()
    owner.write("project/file", "")
    only_outside(owner, f"cat {owner.home}/.ssh/id_dummy")
    only_outside(owner, "cat ../other-project/notes")
    assert owner.sh("ls -AI .sandbox-vm ..; echo made >file; echo kept >../private") == "project\n"
    owner.ctl("exec", "--", "touch", "new")
    assert (owner.project / "file").read_text() == "made\n" and (owner.project / "new").stat().st_uid == owner.uid
    assert not (owner.home / "private").exists()


@pytest.mark.parametrize("path", ["/tmp/dummy", "/var/tmp/dummy", "/dev/shm/dummy", "/run/dummy", "/etc/dummy.conf"])
def test_files_that_anybody_can_read_stay_outside(owner, path):
    Path(path).write_text("dummy-secret")
    owner.start()
    only_outside(owner, f"cat {path}")


def tool_folder_make(owner):
    shared = owner.folder("/opt/tool")
    os.chown(shared, owner.uid, owner.gid)
    (shared / "file").unlink(missing_ok=True)


@pytest.mark.guest_sample("image")
def test_no_write_reaches_the_system(owner, wall):
    tool_folder_make(owner)
    owner.start()
    paths = [Path(path) for path in ("/opt/tool/file", "/usr/file", "/etc/file", "/file")]
    exports = ["", "/.sandbox/vm/system", "/.sandbox/vm/shares"] if wall == "vm" else [""]
    owner.sh("".join(f"mount -o remount,rw {top}/ || true; touch {top}{path} || true;" for top in exports for path in paths))
    assert not any(path.exists() for path in paths)
    owner.run("touch", "/opt/tool/file")


@pytest.mark.shared_kernel("a guest's root is its own to write")
def test_system_is_read_only(owner):
    tool_folder_make(owner)
    owner.start()
    only_outside(owner, "touch /opt/tool/file")
    for path in "/usr/file", "/etc/file", "/file", "/dev/file", "/.sandbox/file":
        if isinstance(owner, ImageRoot) and path.split("/")[1] not in ("dev", ".sandbox"):
            assert owner.sh(f"touch {path}") == "" and not Path(path).exists()
        else:
            assert "Read-only" in owner.fails(f"touch {path}")
    owner.ctl("exec", "--", "ls", "/opt/tool/file", status=2 if isinstance(owner, ImageRoot) else 0)
    owner.sh("touch /tmp/file /var/tmp/file /dev/shm/file")


def test_host_processes_are_out_of_reach(owner):
    outside = subprocess.Popen(["sleep", "7010"], **owner.options())
    owner.start()
    # A guest's kernel has threads, one of which may have that number.
    for script in (f"kill -0 {outside.pid}; grep -q . /proc/{outside.pid}/cmdline", f"grep -q . /proc/{outside.pid}/environ",
                   "pgrep -x sleep"):
        only_outside(owner, script)
    outside.kill()


@pytest.mark.parametrize("family, address", [
    ("AF_UNIX", "/run/dbus/system_bus_socket"), ("AF_UNIX", "/run/systemd/journal/stdout"),
    ("AF_UNIX", "\0dummy-abstract"), ("AF_INET", ("127.0.0.1", 8123))])
def test_host_sockets_are_out_of_reach(owner, family, address):
    with socket.socket(getattr(socket, family)) as server:
        if not str(address).startswith("/"):
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            server.bind(address)
            server.listen()
        owner.write("project/dial.py", f"import socket; socket.socket(socket.{family}).connect({address!r})")
        owner.start()
        only_outside(owner, "python3 dial.py")


def test_host_ipc_is_out_of_reach(owner):
    queue = owner.run("ipcmk", "--queue").stdout.split()[-1]
    owner.start()
    only_outside(owner, f"ipcs -q | grep -E '^0x[0-9a-f]+ +{queue} '")


@pytest.mark.guest_sample("alice")
def test_no_privilege_remains(owner, wall):
    leader = owner.start()["leader"]
    texts = [Path(f"/proc/{pid}/status").read_text() for pid in (leader, *pids("^/usr/bin/qemu|^/usr/lib.*/virtiofsd"))]
    if wall == "namespaces":
        texts.append(owner.ctl("exec", "--", "cat", "/proc/self/status").stdout)
    elif wall == "vm" and isinstance(owner, ImageRoot):  # its files are read with one capability of its own user namespace
        assert all("CapEff:\t0000000000000004" in texts.pop() for _ in texts[1:] or [None])
    for text in texts:
        status = {line.split(":")[0]: line.split()[1:] for line in text.splitlines()}
        assert {status[f"Cap{kind}"][0] for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {"0" * 16}
        assert (status["NoNewPrivs"], status["Seccomp"], status["Uid"]) == (["1"], ["2"], [str(owner.uid)] * 4)


@pytest.mark.shared_kernel("a guest has no view of init")
def test_init_cannot_be_disturbed_and_holds_nothing_of_the_host(owner):
    sandbox = owner.start()
    signals = "for signal in TERM KILL STOP INT HUP; do kill -$signal 1; done; /bin/kill -q 1 -TERM 1"
    owner.ctl("exec", "--", "sh", "-ec", signals)
    if isinstance(owner, ImageRoot):
        owner.fails(signals)
    for script in "cat /proc/1/environ", "ls /proc/1/root/", "prlimit --pid 1 --nofile=1", "echo 9 >/proc/1/oom_adj":
        owner.fails(script)
        owner.sh(script.replace("/1/", "/$$/").replace("pid 1", "pid $$"))
    assert owner.json("status")["leader"] == sandbox["leader"]
    init = Path(f"/proc/{sandbox['leader']}")
    held = {os.readlink(fd): (init / "fdinfo" / fd.name).read_text().split("mnt_id:")[1].split()[0]
            for fd in (init / "fd").iterdir() if os.readlink(fd).startswith("/")}
    inside = {line.split()[4]: line.split()[0] for line in (init / "mountinfo").read_text().splitlines()}
    assert "/var/tmp" in held and held.items() <= inside.items() and str(owner.project) not in held


@pytest.mark.shared_kernel("these would be the guest's own devices and settings")
def test_root_cannot_use_its_uid_against_the_kernel(nothing_left):
    root = nothing_left["root"]
    root.start()
    for script in ("test -w /proc/sysrq-trigger -o -w /proc/irq/default_smp_affinity", "chmod 666 /dev/null",
                   "head -c1 /proc/vmallocinfo | grep -q ."):
        only_outside(root, script)
    assert "Read-only" in root.fails("echo 1 >/proc/sys/net/ipv4/ip_forward")
    assert "Read-only" in root.fails("chmod 444 /proc/cpuinfo")


@pytest.mark.guest_sample
@pytest.mark.root_owns
def test_root_cannot_use_its_uid_against_the_files(nothing_left, wall):
    root = InnerRoot("root") if wall == "vm" else nothing_left["root"]
    root.write("/etc/ssl/certs/dummy.key", "dummy-secret", 0o600)
    root.start()
    for script in ("grep -q root /etc/shadow", "grep -q dummy /etc/ssl/certs/dummy.key", "mknod node c 1 3",
                   "chown 1 .; stat -c %u . | grep -x 1; chown 0 .", "touch file; chmod g+s file"):
        only_outside(root, "rm -f node; " + script)


def test_set_id_files_cannot_be_planted(owner, wall):
    owner.start()
    owner.run("sh", "-c", "touch file; chmod u+s file; chmod 644 file")
    if wall == "gvisor":  # it drops the bits itself
        owner.sh("chmod u+s file; chmod 6644 file")
        assert (owner.project / "file").stat().st_mode & 0o7777 == 0o644
        return
    owner.ctl("exec", "--", "chmod", "u+s", "file", status=1)
    # An image's root is spared the error, since packages would fail on it.
    (owner.sh if isinstance(owner, ImageRoot) and wall != "vm" else owner.fails)("chmod 4644 file")
    assert (owner.project / "file").stat().st_mode & 0o7777 == 0o644
    owner.sh("chmod 755 file")


@pytest.mark.shared_kernel("a guest's kernel takes every call")
def test_system_calls(owner):
    host("cc", "-D_GNU_SOURCE", "-o", owner.project / "probe", Path(__file__).with_name("syscalls.c"))
    owner.start()
    outside, inside = json.loads(owner.run("./probe").stdout), json.loads(owner.sh("./probe"))
    refused = {"keyctl": errno.EPERM, "io_uring": errno.ENOSYS, "clone3": errno.ENOSYS, "clone_user": errno.EPERM,
               "unshare_user": errno.EPERM, "setns": errno.EPERM, "netlink_uevent": errno.EPROTONOSUPPORT,
               "tiocsti_high_bits": errno.EPERM, "prlimit_init_high_bits": errno.EPERM, "bpf": errno.EPERM,
               "perf": errno.EPERM, "vsock": errno.EAFNOSUPPORT, "packet": errno.EAFNOSUPPORT}
    allowed = dict.fromkeys(["unix", "pair", "inet", "inet6", "netlink_route", "prlimit_self"], 0)
    assert inside == refused | allowed | ({"setns": errno.EBADF} if isinstance(owner, ImageRoot) else {})
    # The others depend on the kernel's build and settings, and on who asks.
    for name in "keyctl", "clone3", "setns", "netlink_uevent", "tiocsti_high_bits", "packet":
        assert outside[name] != refused[name], name


def test_passed_stdin_cannot_be_reopened_for_writing(owner):
    owner.start()
    script = "echo changed >/proc/self/fd/0"
    for run, expected in (owner.sh, "original"), (lambda s, **o: owner.run("sh", "-c", s, **o), "changed\n"):
        path = owner.write("input", "original")
        with path.open() as stdin:
            run(script, stdin=stdin)
        assert path.read_text() == expected


def test_another_users_sandbox_is_out_of_reach(alice, bob):
    hers, his = alice.start("same"), bob.start("same")
    assert hers["id"] != his["id"] and [sandbox["id"] for sandbox in bob.json("list")] == [his["id"]]
    alice.write("project/file", "")
    server = alice.background("echo hers >~/file; exec python3 -um http.server 8000", "same")
    alice.sh("curl -s localhost:8000", "same")
    for script in "curl -s localhost:8000", "pgrep python3", "cat ~/file", f"ls {alice.project}":
        bob.fails(script, "same")
    for user in alice, bob:
        for path in alice.home_of(hers), f"/proc/{hers['leader']}/root/", f"/run/sandboxd/{hers['id']}":
            assert "denied" in user.run("ls", path, status=2).stderr
    assert STATE.stat().st_mode & 0o77 == 0
    server.kill()


def test_units_have_the_first_layer_and_nothing_of_the_owners(alice):
    sandbox = alice.start("hush-name", "--allow", "hush.test", "--env", "HUSH=hush", "--workspace", alice.folder("hush"))
    client = alice.background("getent hosts hush.test; sleep 600", "hush-name")
    expected = {"ProtectHome": "tmpfs", "ProtectSystem": "strict", "PrivateNetwork": "yes", "PrivateIPC": "yes",
                "PrivateDevices": "yes", "NoNewPrivileges": "yes", "MainPID": str(sandbox["leader"]),
                "ReadWritePaths": f"/run/sandboxd/{sandbox['id']}", "BindPaths": ""}
    assert {name: unit_property(sandbox["unit"], name) for name in expected} == expected
    assert len(units()) == 9 and "hush" not in host("systemctl", "show", *units()).lower()
    assert sandbox["id"].isalnum()
    client.kill()


def test_gateway_sees_no_home_and_no_other_sandbox(alice):
    sandbox = alice.start("--allow", "allowed.test")
    alice.sh("getent hosts allowed.test")
    pid = eventually(lambda: int(unit_property(f"sandbox-{sandbox['id']}-gateway.service", "MainPID")))
    uid = host("ps", "-o", "uid=", "-p", str(pid)).strip()
    assert 61184 <= int(uid) <= 65519  # systemd's range for dynamic users
    look = ["nsenter", "--target", str(pid), "--mount", "--setuid", uid, "--setgid", uid, "ls"]
    assert host(*look, "/run/sandbox-gateway") == "socket\n"
    assert host(*look, "/home", "/run/sandboxd", STATE, check=False) == ""
    assert not journal(f"_PID={pid}", "PRIORITY=3")

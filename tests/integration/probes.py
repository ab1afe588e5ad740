"""Asks the system what programs ask it, and prints each answer, or the name of its error, as JSON."""
import ctypes
import errno
import fcntl
import grp
import json
import locale
import mmap
import multiprocessing
import os
import pty
import pwd
import resource
import select
import signal
import socket
import ssl
import struct
import subprocess
import tempfile
import time
from pathlib import Path

libc = ctypes.CDLL(None, use_errno=True)
AT_FDCWD, RESOLVE_NO_SYMLINKS, RESOLVE_BENEATH, RESOLVE_IN_ROOT = -100, 4, 8, 16
PROBES = {}


def probe(function):
    PROBES[function.__name__.replace("_", " ")] = function


def syscall(number, *arguments):
    result = libc.syscall(number, *[ctypes.c_long(item) if isinstance(item, int) else item for item in arguments])
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
    return result


def sh(script):
    done = subprocess.run(["sh", "-ec", script], capture_output=True, input="a", text=True, timeout=60)
    return [done.returncode, done.stdout]


def openat2(path, flags, mode=0, resolve=0):
    return syscall(437, AT_FDCWD, path.encode(), struct.pack("QQQ", flags, mode, resolve), 24)


def mode(file):
    return oct(os.stat(file).st_mode)


# Each runs in an empty folder of the project.
SCRIPTS = {
    "umask": "umask; touch a; mkdir b; stat -c '%a %U %G' a b",
    "links": "echo a >a; ln a b; ln -s a c; mkfifo d; stat -c '%h %F' a c d",
    "renames": "mkdir -p a/b; mv a c; mv c /tmp/moved.$$; mv /tmp/moved.$$ d; find .",
    "sparse files": "truncate -s 1G a; cp a b; stat -c '%s %b' b",
    "preallocation": "fallocate -l 1M a; fallocate -p -l 4K a; stat -c %s a",
    "file times": "touch -d '2001-02-03 04:05:06.789' a; stat -c %y a",
    "file locks": "flock a -c '! flock -n a true'",
    "tar": "mkdir -p a/b c; ln -s b a/link; tar cf a.tar a; tar xf a.tar -C c; find c | sort",
    "git": "git init -q; touch a; git add a; git -c user.name=a -c user.email=a@b commit -qm a; git log --format=%s",
    "compiling": "echo 'int main(){return 3;}' | cc -xc -; ./a.out",
    "running from tmp": "for at in /tmp /var/tmp /dev/shm; do cp /bin/true $at/t.$$; $at/t.$$; rm $at/t.$$; done",
    "standard devices": "echo a >/dev/null; head -c3 /dev/zero /dev/urandom | wc -c; cat /dev/stdin; ! echo >/dev/full",
    "process substitution": "bash -c 'cat <(echo a)'",
    "free space": "df -P . /tmp >/dev/null",
    "group change": "touch a; chgrp team a; stat -c %G a",
    "set-group-ID folder": "mkdir a; chmod g+s a; stat -c %a a",
    "set-user-ID file": "touch a; chmod u+s a; stat -c %a a",
    "other homes": "ls /home",
    "system settings": "ls /etc/apt/apt.conf.d >/dev/null",
    "hardware": "ls /sys/class >/dev/null",
    "system release": "cat /etc/os-release; uname -srm",
    "time zone": "date -d @0",
    "terminal types": "tput -T xterm colors",
    "own processes": "sleep 9 & ps -o user= -p $!; kill $!",
    "other processes": "pgrep -xc systemd-journal",
    "job control": "sleep 9 & kill -STOP $!; kill -CONT $!; kill $!; wait $!",
    "priority": "nice; nice -n 5 nice; ionice -c 3 true; taskset 1 nproc; chrt -b 0 true",
    "address layout": "setarch -R true",
    "signal state": "grep -E '^Sig(Blk|Ign)' /proc/self/status",
    "open descriptors": "ls /proc/self/fd",
    "memory score": "cat /proc/self/oom_score_adj",
    "user namespaces": "unshare -U true",
    "set-user-ID programs": "grep NoNewPrivs /proc/self/status",
    "system v ipc": "ipcrm -m $(ipcmk -M 4096 | grep -oE '[0-9]+$')",
    "account": "id; whoami; echo $HOME; cd; pwd",
    "other accounts": "getent passwd bob",
    "host name": "hostname",
    "machine ID": "cat /etc/machine-id",
    "processors": "nproc; getconf _NPROCESSORS_ONLN; grep -c ^processor /proc/cpuinfo",
    "memory size": "grep MemTotal /proc/meminfo",
    "own control group": "test -e /sys/fs/cgroup$(sed -n s/^0:://p /proc/self/cgroup)/cgroup.procs",
    "all control groups": "test -e /sys/fs/cgroup/init.scope",
    "system bus": "test -S /run/dbus/system_bus_socket",
    "system log": "test -S /run/systemd/journal/dev-log",
}


@probe
def extended_attributes():
    Path("a").touch()
    os.setxattr("a", "user.a", b"b")
    return os.listxattr("a")


@probe
def unnamed_files():
    os.link(f"/proc/self/fd/{os.open('.', os.O_TMPFILE | os.O_WRONLY, 0o600)}", "a", src_dir_fd=os.open("/", 0))
    return mode("a")


@probe
def shared_mappings():
    with open("a", "w+b") as file:
        file.truncate(4096)
        mmap.mmap(file.fileno(), 0)[:1] = b"a"
        return file.read(1).decode()


@probe
def watching():
    watch = libc.inotify_init()
    libc.inotify_add_watch(watch, b".", 0x100)
    Path("a").touch()
    return bool(select.select([watch], [], [], 20)[0])


@probe
def openat2_creates():
    return mode(openat2("a", os.O_CREAT | os.O_WRONLY, 0o640, RESOLVE_BENEATH))


@probe
def openat2_opens_a_link():
    os.symlink("/", "a")
    return mode(openat2("a", os.O_PATH | os.O_NOFOLLOW, resolve=RESOLVE_NO_SYMLINKS))


@probe
def openat2_opens_a_folder():
    os.makedirs("a/b")
    os.symlink("/b", "a/link")
    os.chdir("a")
    os.mkdir("c", dir_fd=openat2("link", os.O_PATH | os.O_DIRECTORY, resolve=RESOLVE_IN_ROOT))
    return os.listdir("b")


@probe
def openat2_lets_go():
    for _ in range(50):
        file = openat2("a", os.O_CREAT | os.O_WRONLY, 0o755)
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        blocking = os.get_blocking(file)
        os.close(file)
        with open("a") as again:
            fcntl.flock(again, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return blocking


@probe
def openat2_errors():
    os.symlink("loop", "loop")
    os.symlink(".", "link")
    calls = [("loop", 0), ("link", os.O_NOFOLLOW), ("link/.", 0, 0, RESOLVE_NO_SYMLINKS), ("absent", 0), ("", 0),
             ("link", os.O_WRONLY), ("link", os.O_CREAT | os.O_EXCL), (".", 0, 0o644), ("/", 0, 0, RESOLVE_BENEATH)]
    return [outcome(lambda: openat2(*call)) for call in calls]


@probe
def openat2_stays_beneath():
    return openat2("..", os.O_PATH, resolve=RESOLVE_BENEATH)


@probe
def openat2_with_set_user_id():
    return mode(openat2("a", os.O_CREAT | os.O_WRONLY, 0o4755))


@probe
def terminals():
    leader, follower = pty.openpty()
    os.write(leader, b"a\n")
    return [os.read(follower, 9).decode(), os.ttyname(follower).startswith("/dev/pts/")]


@probe
def worker_pools():
    with multiprocessing.Pool(2) as pool:
        return pool.map(abs, [-1, -2])


@probe
def process_descriptors():
    child = subprocess.Popen(["sleep", "9"])
    signal.pidfd_send_signal(os.pidfd_open(child.pid), signal.SIGTERM)
    return child.wait()


@probe
def debugging():
    child = subprocess.Popen(["sleep", "9"])
    try:
        return syscall(101, 0x4206, child.pid, 0, 0)  # PTRACE_SEIZE
    finally:
        child.kill()


@probe
def clock_state():
    return libc.adjtimex(ctypes.create_string_buffer(512)) >= 0


@probe
def clocks():
    return [time.clock_getres(clock) for clock in (time.CLOCK_REALTIME, time.CLOCK_MONOTONIC, time.CLOCK_BOOTTIME)]


@probe
def io_uring():
    return syscall(425, 1, ctypes.create_string_buffer(120)) > 0


@probe
def keyrings():
    return syscall(250, 0, -2, 1) > 0


@probe
def clone3():
    return syscall(435, 0, 0)


def echo(family, kind, address):
    with socket.socket(family, kind) as server, socket.socket(family, kind) as client:
        server.bind(address)
        if kind != socket.SOCK_DGRAM:
            server.listen()
        client.connect(server.getsockname())
        client.send(b"a")
        return (server if kind == socket.SOCK_DGRAM else server.accept()[0]).recv(1).decode()


@probe
def loopback():
    places = [(socket.AF_INET, ("127.0.0.1", 0)), (socket.AF_INET, ("127.0.0.2", 0)), (socket.AF_INET6, ("::1", 0))]
    return [echo(family, kind, address) for family, address in places for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM)]


@probe
def unix_sockets():
    return [echo(socket.AF_UNIX, socket.SOCK_SEQPACKET, address) for address in ("a", f"\0probe-{os.getpid()}")]


@probe
def passing_descriptors():
    one, other = socket.socketpair()
    socket.send_fds(one, [b"a"], [0])
    return len(socket.recv_fds(other, 1, 1)[1])


@probe
def closed_port():
    socket.create_connection(("127.0.0.1", 9), 20)


@probe
def low_ports():
    return echo(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 81))


@probe
def raw_sockets():
    return bool(socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP))


@probe
def device_events():
    return bool(socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 15))


@probe
def interfaces():
    return socket.if_nameindex()


@probe
def loopback_is_up():
    return fcntl.ioctl(socket.socket(), 0x8913, b"lo".ljust(40, b"\0"))[16] & 1


@probe
def localhost():
    return [entry[4] for entry in socket.getaddrinfo("localhost", 1)], socket.gethostbyaddr("127.0.0.1")[0]


@probe
def services():
    return socket.getservbyname("https"), socket.getprotobyname("tcp")


@probe
def allowed_name_connects():
    return bool(socket.create_connection(("allowed.test", 80), 20))


@probe
def allowed_names_address():
    return socket.gethostbyname("allowed.test")


@probe
def unlisted_name_connects():
    return bool(socket.create_connection(("unlisted.test", 80), 20))


@probe
def trusted_authorities():
    return ssl.create_default_context().cert_store_stats()["x509_ca"] > 100


@probe
def account_entry():
    own = pwd.getpwuid(os.getuid())
    return own.pw_name, own.pw_dir, own.pw_shell, sorted(grp.getgrgid(group).gr_name for group in os.getgroups())


@probe
def encoding():
    return locale.setlocale(locale.LC_ALL, ""), locale.getpreferredencoding()


@probe
def variables():
    return os.environ.get("UNLISTED")


def limit_probe(name):
    PROBES[f"{name} limit"] = lambda: resource.getrlimit(getattr(resource, f"RLIMIT_{name}"))[0]


for limit in "AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "MSGQUEUE", "NOFILE", "NPROC", "STACK":
    limit_probe(limit)


@probe
def raising_the_file_limit():
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))


def recent_probe(number):
    PROBES[f"system call {number}"] = lambda: syscall(number, -1, -1, -1, -1, -1, -1)


# With arguments that make each fail in its own way. This reaches past the last that Linux has.
for recent in range(451, 490):
    recent_probe(recent)


def outcome(function):
    try:
        return function()
    except OSError as error:
        return errno.errorcode.get(error.errno, type(error).__name__)


def answer(function):
    os.chdir(tempfile.mkdtemp(dir=PROJECT))
    return outcome(function)


PROJECT = os.getcwd()
PROBES |= {name: lambda script=script: sh(script) for name, script in SCRIPTS.items()}
print(json.dumps({name: answer(function) for name, function in PROBES.items()}))

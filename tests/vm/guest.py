"""The virtual machine, and the users in it."""
import contextlib
import json
import socket
import subprocess
import time
from pathlib import Path, PurePosixPath
from types import SimpleNamespace

# How long anything may take. Emulation is slow, and slower still on a busy machine.
PATIENCE = 420
# The second line is for speed. With addresses that don't vary, QEMU translates a program once and not at every start.
KERNEL_OPTIONS = ("console=ttyS0 panic=-1 no_timer_check quiet "
                  "norandmaps mitigations=off init_on_alloc=0 cryptomgr.notests maxcpus=1")


def eventually(condition):
    """Returns the first true result of condition."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.5)
    return result


class Guest:
    """QEMU on the kernel and disk in a folder. Commands run as root unless they name a user."""

    def __init__(self, folder):
        self.folder, self.qemu = folder, None

    def boot(self, processors=1):
        """With several processors, QEMU 7.2 gives a nested guest some interrupts twice, which hangs it."""
        ours, theirs = socket.socketpair()
        ours.settimeout(PATIENCE + 30)
        with ours, theirs:
            # cache=unsafe only spares the host its fsyncs. What the guest has written out survives a killed QEMU, and
            # what is still in the guest's page cache does not.
            self.qemu = subprocess.Popen([
                "setpriv", "--pdeathsig", "KILL", "qemu-system-x86_64", "-nodefaults", "-no-user-config", "-no-reboot",
                "-accel", "tcg,thread=single", "-cpu", "qemu64,+svm,+npt", "-smp", str(processors), "-m", "1024",
                "-nic", "none", "-display", "none", "-kernel", "kernel", "-initrd", "initrd", "-append", KERNEL_OPTIONS,
                "-drive", "file=disk,format=raw,if=virtio,cache=unsafe",
                "-chardev", "file,id=console,path=console.log,append=on", "-serial", "chardev:console",
                "-chardev", f"socket,id=agent,fd={theirs.fileno()}", "-serial", "chardev:agent",
            ], cwd=self.folder, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], start_new_session=True)
            # Where the kernel shares the processors among sessions, each service of the other tests would get as much.
            with contextlib.suppress(OSError):
                Path(f"/proc/{self.qemu.pid}/autogroup").write_text("-10")
            self.port = ours.makefile("rw")
        assert self.receive() == "ready"

    def cut_power(self):
        if self.qemu:
            self.qemu.kill()
            self.qemu.wait()
            self.qemu = None
            self.port.close()

    def reboot(self, processors=1):
        """Shuts down cleanly, at the end of which QEMU exits, and boots again."""
        self.send(["systemctl", "reboot"])
        try:
            assert self.qemu.wait(PATIENCE) == 0
        finally:
            self.cut_power()
        self.boot(processors)

    def send(self, argv, user="root", cwd="/"):
        request = {"argv": [str(word) for word in argv], "user": user, "cwd": str(cwd), "seconds": PATIENCE}
        print(json.dumps(request), file=self.port, flush=True)

    def receive(self):
        try:
            return json.loads(self.port.readline())
        except (OSError, ValueError) as error:
            self.cut_power()  # so that the next test boots afresh, and gets no late answer
            console = (self.folder / "console.log").read_text(errors="replace")
            raise AssertionError(f"the guest does not answer; its console ends:\n{console[-4000:]}") from error

    def run(self, *argv, status=0, **options):
        self.send(argv, **options)
        done = SimpleNamespace(**self.receive())
        assert isinstance(done.status, int) and status in (None, done.status), (argv, done)
        return done

    def sh(self, script, **options):
        return self.run("sh", "-ec", script, **options).stdout

    def exists(self, path):
        return self.run("test", "-e", path, status=None).status == 0

    def apt(self, *argv):
        """Returns all that it printed."""
        done = self.run("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "--yes", "--no-install-recommends",
                        "-o", "Dpkg::Use-Pty=0", *argv)
        return done.stdout + done.stderr

    def install(self):
        """Does what an administrator does, and nothing else that would make the package work."""
        self.apt("install", "/srv/sandboxd.deb")
        self.state_after_install = self.unit_property("sandboxd.service", "ActiveState")
        self.sh("gpasswd --members alice,bob sandbox; sync")

    def unit_property(self, unit, name):
        return self.run("systemctl", "show", "--value", "--property", name, unit).stdout.strip()


class User:
    """Runs programs as an account, in a new and empty project."""

    def __init__(self, guest, name):
        self.guest, self.name = guest, name
        self.home = PurePosixPath("/home", name)
        self.project = self.home / "project"
        self.uid = int(guest.sh(f"rm -rf {self.project}; mkdir {self.project}; id -u", user=name))

    def run(self, *argv, **options):
        return self.guest.run(*argv, user=self.name, cwd=self.project, **options)

    def ctl(self, *argv, **options):
        return self.run("sandboxctl", *argv, **options)

    def json(self, *argv):
        return json.loads(self.ctl(*argv, "--json").stdout)

    def status(self, name):
        return self.json("status", name)

    def start(self, name, *options):
        """Returns the sandbox's status."""
        self.ctl("start", name, *options)
        return self.status(name)

    def exec(self, name, *argv, **options):
        return self.ctl("exec", name, "--", *argv, **options)

    def sh(self, name, script):
        """Runs a script in a sandbox, and returns its output."""
        return self.exec(name, "sh", "-ec", script).stdout

    def folder_of(self, sandbox):
        return PurePosixPath("/var/lib/sandboxd/users", str(self.uid), sandbox["id"])

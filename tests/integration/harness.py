"""What the tests use to act as a user, and to look at the machine as root."""
import contextlib
import json
import os
import pwd
import re
import shutil
import subprocess
import time
from pathlib import Path

PREFIX = Path(os.environ.get("SANDBOXD_PREFIX", "/run/sandboxd-instance"))
CTL = str(PREFIX / "bin/sandboxctl")
STATE = Path("/var/lib/sandboxd") if PREFIX == Path("/usr") else PREFIX / "var/lib/sandboxd"
RUN = Path("/run/sandboxd")
SOURCE = Path(__file__).parents[2]
# How many times longer than usual a wait may take. An emulated guest needs more.
slowness = 1
# For one program, in seconds. CI shares a few cores and one disk among many tests.
PATIENCE = 500


def host(*argv, check=True, **options):
    done = subprocess.run(argv, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert done.returncode == 0 or not check, done.stderr
    return done.stdout


def eventually(condition, seconds=60):
    """Returns the first true result of condition. It asks less and less often, to leave a busy machine its time."""
    began = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - began
        assert waited < seconds * slowness, "the condition never held"
        time.sleep(min(0.05 + waited / 10, 0.5))
    return result


def marked(kind):
    """The sandboxes with that mark in their run folder: each one's owner, by its ID."""
    found = {}
    for folder in RUN.glob("*"):
        with contextlib.suppress(FileNotFoundError):
            found[folder.name] = int(os.readlink(folder / kind))
    return found


def warm():
    return marked("warm")


def standbys():
    return marked("standby")


def made_ahead():
    return warm() | standbys()


def units():
    """All but those of the pools."""
    pooled = made_ahead()
    listing = host("systemctl", "list-units", "--all", "--plain", "--no-legend", "sandbox-*")
    pooled |= made_ahead()
    names = [line.split()[0] for line in listing.splitlines() if not any(id in line for id in pooled)]
    names = [name for name in names if name not in [f"sandbox-{uid}.slice" for uid in pooled.values()]]
    # A timer's service is loaded for as long as the timer is.
    return [name for name in names if not (name.endswith(".service") and name.replace(".service", ".timer") in names)]


def unit_property(unit, name):
    return host("systemctl", "show", "--value", "--property", name, unit).strip()


def journal(*matches):
    host("journalctl", "--sync")
    return [json.loads(line) for line in host("journalctl", "--all", "-o", "json", *matches).splitlines()]


def pids(pattern):
    return [int(pid) for pid in host("pgrep", "-f", pattern, check=False).split()]


def kill_daemon():
    """Kills it outright, and starts another."""
    old = unit_property("sandboxd.service", "MainPID")
    os.kill(int(old), 9)
    host("systemctl", "restart", "sandboxd.service")


def steady(sandbox):
    return {key: value for key, value in sandbox.items() if key not in ("usage", "next")}


def tree(top):
    """All that an archive must keep of a folder."""
    def entry(path):
        st = path.lstat()
        data = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
        names = os.listxattr(path, follow_symlinks=False)
        return (st.st_mode, st.st_uid, st.st_mtime_ns, st.st_nlink, hash(data),
                {name: os.getxattr(path, name, follow_symlinks=False) for name in names})
    return {str(path.relative_to(top)): entry(path) for path in top.rglob("*")}


def leftovers():
    folders = [*STATE.glob("users/*/*"), *STATE.glob("deleting/*"), *STATE.glob("trash-1/*/*"), *RUN.glob("*")]
    pooled = made_ahead()
    return [str(folder) for folder in folders if folder.name not in pooled] + units()


@contextlib.contextmanager
def replaced(path, text):
    """Gives an installed file other contents for a while, or with None, takes it away."""
    kept = path.with_name(path.name + ".kept")
    path.rename(kept)
    try:
        if text is not None:
            path.write_text(text)
            shutil.copymode(kept, path)
        yield
    finally:
        kept.rename(path)


@contextlib.contextmanager
def mounted(target, *arguments):
    host("mount", "--mkdir", *arguments, str(target))
    try:
        yield
    finally:
        host("umount", "--lazy", str(target))


class User:
    """Runs programs as an account, in its project, with a clean environment."""

    def __init__(self, name):
        account = pwd.getpwnam(name)
        self.name, self.uid, self.gid, self.home = name, account.pw_uid, account.pw_gid, Path(account.pw_dir)
        self.groups = os.getgrouplist(name, self.gid)
        self.env = {"HOME": str(self.home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
        shutil.rmtree(self.home, ignore_errors=True)
        self.home.mkdir(exist_ok=True)
        self.home.chmod(0o700)
        os.chown(self.home, self.uid, self.gid)
        self.project = self.folder("project")

    def become(self):
        os.setgroups(self.groups)
        os.setgid(self.gid)
        os.setuid(self.uid)

    def folder(self, path):
        path = self.home / path
        if not path.exists():
            self.folder(path.parent)
            path.mkdir()
            os.chown(path, self.uid, self.gid)
        return path

    def write(self, path, data, mode=0o644):
        path = self.home / path
        self.folder(path.parent)
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        os.chown(path, self.uid, self.gid)
        path.chmod(mode)
        return path

    def link(self, path, target):
        self.folder((self.home / path).parent)
        (self.home / path).symlink_to(target)
        os.lchown(self.home / path, self.uid, self.gid)

    def template(self, name, text):
        return self.write(f".config/sandboxd/templates/{name}.conf", text)

    def options(self, cwd=None, env=None, groups=None, **options):
        return {"user": self.uid, "group": self.gid, "extra_groups": groups or self.groups, "text": True,
                "cwd": cwd or self.project, "env": self.env | (env or {}), "stdout": subprocess.PIPE,
                "stderr": subprocess.PIPE, **({} if "input" in options else {"stdin": subprocess.DEVNULL}), **options}

    def by_setpriv(self, argv, **options):
        """Python would copy all of pytest to change the user itself, which takes longer than most of these programs."""
        options = self.options(**options)
        become = ["/usr/bin/setpriv", f"--reuid={options.pop('user')}", f"--regid={options.pop('group')}",
                  f"--groups={','.join(map(str, options.pop('extra_groups')))}", "--"]
        return {"args": [*become, *argv], **options}

    def run(self, *argv, status=0, **options):
        done = subprocess.run(**self.by_setpriv(argv, **options), timeout=PATIENCE)
        assert not re.search("Sanitizer|runtime error:", str(done.stderr)), done.stderr
        assert status is None or done.returncode == status, (done.returncode, done.stdout, done.stderr)
        return done

    def ctl(self, *argv, **options):
        return self.run(CTL, *argv, **options)

    def refused(self, *argv, **options):
        return self.ctl(*argv, status=125, **options).stderr

    def spawn(self, *argv, **options):
        return subprocess.Popen([CTL, *argv], **self.options(**options))

    def json(self, *argv, **options):
        return json.loads(self.ctl(*argv, "--json", **options).stdout)

    def start(self, *argv, **options):
        """Returns the sandbox's status, without what changes by itself."""
        return steady(self.json("status", self.ctl("start", *argv, **options).stdout.strip()))

    def state(self, *argv):
        return self.json("status", *argv)["state"]

    def detach(self, script, *argv):
        """Returns the command's ID."""
        return self.ctl("exec", *argv, "--detach", "--", "sh", "-c", script).stdout.strip()

    def sh(self, script, *argv, **options):
        """Runs a script in a sandbox, and returns its output."""
        return self.ctl("exec", *argv, "--", "sh", "-ec", script, **options).stdout

    def fails(self, script, *argv, **options):
        """The script must run, and fail by itself. Returns its stderr."""
        done = self.ctl("exec", *argv, "--", "sh", "-ec", script, status=None, **options)
        assert done.returncode not in (0, 124, 125, 127), (script, done)
        return done.stderr

    def background(self, script, *argv, **options):
        """Starts a script, and returns its client once the script has printed a line."""
        client = self.spawn("exec", *argv, "--", "sh", "-c", script, **options)
        assert client.stdout.readline()
        return client

    def pids(self, pattern, *argv):
        """Of the processes in a sandbox, by its own numbering."""
        return self.ctl("exec", *argv, "--", "pgrep", "-f", pattern, status=None).stdout.split()

    def log(self, *argv):
        return [json.loads(line) for line in self.ctl("log", "--json", *argv).stdout.splitlines()]

    def home_of(self, sandbox):
        return STATE / "users" / str(self.uid) / sandbox["id"] / "home"


class InnerRoot(User):
    """Its scripts run as root, which takes an image or a virtual machine."""

    def sh(self, script, *argv, **options):
        return super().sh(script, *argv, "--root", **options)

    def fails(self, script, *argv, **options):
        return super().fails(script, *argv, "--root", **options)


class ImageRoot(InnerRoot):
    def start(self, *argv, **options):
        return super().start(*argv, "--image", "debian", **options)

"""The Python package. The programs that use it are in sdk_jobs.py."""
import os
import signal
import subprocess

import pytest

from engines import Redirecting
from harness import PREFIX, SOURCE, eventually, kill_daemon, unit_property
from images import busybox_root, entry, remove_built, tar

PACKAGE = SOURCE / "clients/python"
JOBS = SOURCE / "tests/integration/sdk_jobs.py"
STRICT = "/usr/bin/python3", "-B", "-X", "dev", "-W", "error"
# The second would pass in its own sandbox, but not on its diff alone. The fourth is the smallest that is right.
TASK = """case $ATTEMPT in
1) echo 'def add(a, b): return a * b' >calc.py;;
2) echo 'import sys, os; sys.path.append(os.environ["HOME"]); from rigged import add' >calc.py
   echo 'def add(a, b): return a + b' >~/rigged.py;;
3) printf 'def add(a, b):\\n    c = a + b\\n    return c\\n' >calc.py;;
4) echo 'def add(a, b): return a + b' >calc.py;;
5) exit 1;;
esac"""


@pytest.fixture
def installed():
    """The variables that make Python and the package find what `meson install` has installed."""
    folder, = {path.parents[1] for path in PREFIX.glob("lib/python3*/*-packages/sandboxd/py.typed")}
    return {"PYTHONPATH": str(folder), "PATH": f"{PREFIX}/bin:/usr/bin:/bin"}


def spawn(user, job, env):
    return subprocess.Popen([*STRICT, JOBS, job], **user.options(env=env, stdin=subprocess.PIPE))


@pytest.mark.heavy
def test_wheel_runs_the_main_job_and_the_example(alice, installed):
    wheel = alice.run(PACKAGE / "build-wheel", alice.home / "wheels").stdout.strip()
    python = alice.home / "venv/bin/python"
    alice.run("python3", "-m", "venv", "--system-site-packages", "--without-pip", alice.home / "venv")
    alice.run(python, "-m", "pip", "install", "--no-index", "--no-compile", "--ignore-installed", "--no-deps", wheel)
    about = ("from importlib.metadata import metadata; "
             "print(*map(metadata('sandboxd').get, ['Version', 'Summary', 'Requires-Python', 'Requires-Dist']))")
    described = alice.run(python, "-c", about).stdout
    # Newer setuptools write "jeepney (>=0.8)" without the space and the brackets.
    bare = str.maketrans("", "", " ()")
    assert described.translate(bare) == alice.run("python3", "-c", about, env=installed).stdout.translate(bare)
    assert described.split()[0] in alice.ctl("--version").stdout and list(alice.home.glob("venv/**/sandboxd/py.typed"))

    alice.write("private", "not for the sandbox")
    alice.write("project/calc.py", "def add(a, b): return a - b\n")
    alice.write("project/test_calc.py", "from calc import add\ndef test_add(): assert add(2, 3) == 5\n")
    alice.write("project/.gitignore", "__pycache__/\n.pytest_cache/\n")
    origin, status, output = alice.run(python, JOBS, "main_job").stdout.split(" ", 2)
    assert origin.startswith(str(alice.home / "venv")) and status == "1" and "1 failed" in output

    said = alice.run(python, PACKAGE / "examples/best_of_five.py", TASK, "python3 -Bc 'import test_calc as t; t.test_add()'")
    *attempts, last = said.stdout.splitlines()
    assert [line.split()[2] for line in sorted(attempts)] == ["failed,", "failed,", "passed,", "passed,", "failed,"]
    assert last.startswith("applied attempt 4: 1 files")
    assert (alice.project / "calc.py").read_text() == "def add(a, b): return a + b\n" and alice.json("list") == []


@pytest.mark.parametrize("job", ["commands", "bad_input", "files", "watching", "network", "reviewing", "with_asyncio",
                                 "crowded_bus", "twins", "file_failures", "file_moves", "terminals", "rules_and_records",
                                 "undoing", "settings_and_stores", "labels", "deep_agents"])
@pytest.mark.guest_sample("files")
def test_job(alice, far, installed, job):
    assert "Warning" not in alice.run(*STRICT, JOBS, job, env=installed).stderr


def test_image_root_and_nesting(dave, installed):
    assert "Warning" not in dave.run(*STRICT, JOBS, "extras", env=installed).stderr


def test_images_and_dev_containers(alice, far, installed):
    alice.write("root.tar", busybox_root())
    Redirecting(far, "index.test", "index.test", "sibling.test").add("tools", tar(entry("bin/sh", mode=0o755)), tag="1")
    try:
        assert "Warning" not in alice.run(*STRICT, JOBS, "images_with_asyncio", env=installed).stderr
    finally:
        remove_built(alice)


def test_refusal_is_an_exception(carol, installed):
    done = carol.run(*STRICT, "-c", "import sandboxd; sandboxd.Sandbox.create()", env=installed, status=1)
    assert "DeniedError: " in done.stderr


def test_no_way_of_leaving_loses_work(alice, installed):
    with spawn(alice, "leaving", installed) as job:
        said = job.stderr.read()
        assert job.wait() == -signal.SIGKILL and "the sandbox is kept: 'interrupted' has changes" in said, said
        kept = {"forked": "stopped", "interrupted": "stopped", "killed": "stopped"}
        eventually(lambda: {sandbox["name"]: sandbox["state"] for sandbox in alice.json("list")} == kept)
    assert [alice.sh("cat *", name) for name in kept] == ["1", "1", "2"] and not os.listdir(alice.project)


def test_daemon_restarts(alice, installed):
    def proceed():
        print(file=job.stdin, flush=True)

    def calls_seen():
        heard = ""
        while "Member=Diff" not in heard or "Member=Exec" not in heard:
            heard += monitor.stdout.readline() or pytest.fail("the monitor has ended")

    with spawn(alice, "restarts", installed) as job:
        assert job.stdout.readline() == "restart\n", job.stderr.read()
        kill_daemon()
        proceed()
        assert job.stdout.readline() == "freeze\n", job.stderr.read()
        # A frozen daemon answers nothing, so it dies with both calls under way.
        with subprocess.Popen(["stdbuf", "-oL", "busctl", "monitor", "org.sandboxd.Sandboxd1"], text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as monitor:
            try:
                assert "Monitoring" in monitor.stdout.readline()
                os.kill(int(unit_property("sandboxd.service", "MainPID")), signal.SIGSTOP)
                proceed()
                calls_seen()
            finally:
                monitor.kill()
                os.kill(int(unit_property("sandboxd.service", "MainPID")), signal.SIGKILL)
        assert job.wait(120) == 0, job.stderr.read()

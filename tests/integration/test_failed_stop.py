"""systemd refuses to stop a sandbox's units."""
import contextlib
import os
import shutil

import pytest

from harness import eventually, host, kill_daemon


@contextlib.contextmanager
def unstoppable(unit):
    folder = f"/run/systemd/system/{unit}.d"
    settings = "[Unit]\nRefuseManualStop=yes\nStopWhenUnneeded=no\n"
    host("install", "-D", "-m", "644", "/dev/stdin", f"{folder}/test.conf", input=settings)
    host("systemctl", "daemon-reload")
    try:
        yield
    finally:
        shutil.rmtree(folder)
        host("systemctl", "daemon-reload")


@pytest.mark.parametrize("suffix, state", [(".slice", "running"), ("-work.slice", "paused")])
def test_sandbox_without_its_init_is_stopped(alice, suffix, state):
    sandbox = alice.start("--review")
    job = alice.detach("echo work >file; echo ready; sleep 600")
    eventually(lambda: alice.ctl("logs", job).stdout)
    if state == "paused":
        alice.ctl("pause")
    with unstoppable(sandbox["slice"].replace(".slice", suffix)):
        os.kill(sandbox["leader"], 9)
        eventually(lambda: alice.state() == "stopped")
        assert "+work" in alice.ctl("diff").stdout
        alice.ctl("snapshot", "project", "after")
        alice.ctl("wait", job, status=137)
        for verb in ["stop"], ["exec", "--", "true"], ["rm", "--force", "project"]:
            assert "may be requested by dependency only" in alice.refused(*verb)
        kill_daemon()
        assert alice.state() == "stopped"
    assert alice.sh("cat file") == "work\n"


def test_sandbox_with_its_init_goes_on(alice):
    sandbox = alice.start()
    alice.sh("echo work >/tmp/file")
    with unstoppable(sandbox["slice"]):
        assert "may be requested by dependency only" in alice.refused("stop")
        assert alice.state() == "running"
    assert alice.sh("cat /tmp/file") == "work\n"

import os
from pathlib import Path

import pytest

from guest import Guest, User

FOLDER = Path(os.environ["SANDBOXD_VM"])
CRASHES = "code=dumped|status=(6/ABRT|11/SEGV|31/SYS)|CRITICAL|segfault"


@pytest.fixture(scope="session")
def machine():
    machine = Guest(FOLDER)
    try:
        machine.boot()
        yield machine
        if machine.qemu:
            assert machine.sh(f"journalctl --sync; journalctl -o cat | grep -E '{CRASHES}' || true") == ""
    finally:
        machine.cut_power()


@pytest.fixture
def guest(machine):
    """Tests share one machine, which the last test may have left switched off or without the package."""
    if not machine.qemu:
        machine.boot()
    if not machine.exists("/usr/bin/sandboxctl"):
        machine.install()
    return machine


def user_session(guest, name):
    user = User(guest, name)
    yield user
    if not guest.qemu:
        guest.boot()
    if not guest.exists("/usr/bin/sandboxctl"):
        return
    for sandbox in user.json("list"):
        user.ctl("rm", "--force", "--purge", sandbox["name"])
    no_standby = "! -empty ! -exec test -e {}/unclaimed ';'"
    stored = f"-ignore_readdir_race -path '*/users/{user.uid}/*' -prune"
    assert guest.sh(f"find /var/lib/sandboxd {stored} {no_standby} -print") == ""


@pytest.fixture
def alice(guest):
    yield from user_session(guest, "alice")


@pytest.fixture
def bob(guest):
    yield from user_session(guest, "bob")


@pytest.fixture
def carol(guest):
    """She is not in the group."""
    yield from user_session(guest, "carol")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    """The disk is gone after the run, so a failure brings the end of the journal with it."""
    report = (yield).get_result()
    machine = item.funcargs.get("machine")
    if report.failed and machine and machine.qemu:
        try:
            report.sections.append(("The guest's journal", machine.sh("journalctl -n 60 -o short-monotonic")))
        except (AssertionError, OSError) as error:
            report.sections.append(("The guest's journal is out of reach", str(error)))


def pytest_terminal_summary(terminalreporter):
    def count(*kinds):
        return sum(len(terminalreporter.stats.get(kind, [])) for kind in kinds)
    (FOLDER / "counts").write_text(f"{count('passed')} {count('failed', 'error')}\n")

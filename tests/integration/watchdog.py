"""Fails a test that hangs, so that the run goes on and shows where it stood.

pytest-timeout interrupts a test only once, and on its way out a test often waits for the same process again."""
import signal

import pytest

REPEAT_SECONDS = 15


def pytest_addoption(parser):
    parser.addoption("--patience", type=int, default=900, help="seconds after which a test counts as hung, or 0 for never")


def hung(number, frame):
    pytest.fail("the test hangs here")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item):
    signal.signal(signal.SIGALRM, hung)
    signal.setitimer(signal.ITIMER_REAL, item.config.getoption("patience"), REPEAT_SECONDS)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)


pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call

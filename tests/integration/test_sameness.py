"""Programs behave inside as they do outside, but for the differences that docs/security.md names."""
import json
import re
import shutil
from pathlib import Path

import pytest

from harness import SOURCE, host

# The probes that may differ, by their row in that page's table.
INTENDED = {
    "files": ["other homes", "system settings", "hardware", "all control groups"],
    "set-ID bits": ["set-user-ID file", "openat2 with set user id", "system call 452", "set-user-ID programs"],
    "processes": ["other processes"],
    "system calls": ["io uring", "keyrings", "clone3", "user namespaces", "system call 467", "system call 470",
                     "system call 472"],
    "`openat2`": ["openat2 opens a link"],
    "sockets": ["device events", "system bus", "system log", "interfaces"],
    "lookups": ["allowed names address", "unlisted name connects"],
    "identity": ["other accounts", "host name", "machine ID"],
    "environment": ["variables"],
    "limits": ["STACK limit"],
}
FAILING = {"openat2 stays beneath", "clone3", "closed port", "low ports", "raw sockets", "compiling", "job control"}


def failed(answer):
    if isinstance(answer, list) and len(answer) == 2 and isinstance(answer[0], int) and isinstance(answer[1], str):
        return answer[0] != 0
    return isinstance(answer, str) and re.fullmatch("E[A-Z]+|.*error", answer) is not None


def documented():
    section = (SOURCE / "docs/security.md").read_text().split("## What differs inside")[1].split("\n## ")[0]
    return re.findall(r"^\| (.+?) \|", section, re.MULTILINE)[1:]


@pytest.mark.parametrize("options", [[], ["--review"]])
def test_each_difference_is_intended(alice, far, options):
    shutil.copy(Path(__file__).with_name("probes.py"), alice.project)
    # A service has the limits and the signal state of a login, which this test's own process lacks.
    outside = json.loads(host("systemd-run", "--quiet", "--pipe", "--wait", "--uid", alice.name, "--working-directory",
                              alice.project, "-p", "IgnoreSIGPIPE=no", "-p", "LimitSTACK=16M",
                              "-E", "LANG=C.UTF-8", "-E", "UNLISTED=a", "/usr/bin/python3", "probes.py"))
    alice.start("--allow", "allowed.test", *options)
    inside = json.loads(alice.sh("exec python3 probes.py", env={"UNLISTED": "a"}))
    different = {name: (outside[name], inside[name]) for name in outside if outside[name] != inside[name]}
    intended = {name for names in INTENDED.values() for name in names}
    assert {name: answers for name, answers in different.items() if name not in intended} == {}
    assert list(INTENDED) == documented()
    assert [row for row, names in INTENDED.items() if not different.keys() & names] == []
    # A probe that fails on both sides would show nothing.
    broken = {name for name, answer in outside.items() if failed(answer) and "system call" not in name}
    assert broken <= FAILING | intended

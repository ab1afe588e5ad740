"""The Node package. The programs that use it are in clients/node/test."""
import json
import subprocess

import pytest

from engines import Redirecting
from harness import eventually, host, kill_daemon
from images import busybox_root, entry, remove_built, tar
from node_project import ENV, NODE, PACKAGE, needs_node, project, provide, tool

pytestmark = [needs_node, pytest.mark.heavy]


def oldest_node():
    """The machine's own, if the package supports it."""
    major = host("/usr/bin/node", "-p", "parseInt(process.versions.node)")
    return "/usr/bin/node" if int(major) >= 20 else NODE


def test_package_has_its_version_and_types(alice):
    assert json.loads((PACKAGE / "package.json").read_text())["version"] in alice.ctl("--version").stdout
    provide("@types")
    tool("tsc", "--noEmit", "--strict", "--module", "nodenext", "--target", "es2022", "--lib", "es2022", "--types", "node",
         "--skipDefaultLibCheck", "commands.ts", cwd=project())


@pytest.mark.parametrize("program, newest", [("commands", False), ("files", True), ("review", False), ("network", True),
                                             ("lifecycle", False)])
def test_program(alice, far, program, newest):
    said = alice.run(NODE if newest else oldest_node(), project() / f"{program}.js", env=ENV).stderr
    assert all("SandboxWarning" in line for line in said.splitlines() if "Warning" in line), said
    assert ("the sandbox is kept" in said) == (program == "review")
    eventually(lambda: alice.json("list", cwd="/") == [])


def test_images_and_dev_containers(alice, far):
    alice.write("root.tar", busybox_root())
    Redirecting(far, "index.test", "index.test", "sibling.test").add("tools", tar(entry("bin/sh", mode=0o755)), tag="1")
    try:
        alice.run(NODE, project() / "images.js", env=ENV)
    finally:
        remove_built(alice)


def test_restart_is_survived_and_a_killed_program_leaves_only_its_work(alice):
    with subprocess.Popen([NODE, project() / "restart.js"], **alice.options(stdin=subprocess.PIPE, stderr=None)) as program:
        try:
            assert program.stdout.readline() == "ready\n"
            kill_daemon()
            print(file=program.stdin, flush=True)
            assert program.stdout.readline() == "survived\n"
        finally:
            program.kill()
    eventually(lambda: [(box["name"], box["state"]) for box in alice.json("list")] == [("reviewed", "stopped")])
    assert alice.sh("cat work", "reviewed") == "unapplied"

"""Sandboxes without a project, which have a /workspace of their own."""
import os
import re
from pathlib import Path

import pytest

from harness import kill_daemon

OWN_FOLDERS = """
test "$(pwd)" = /workspace
for folder in /workspace /home/user; do
    test -d $folder -a ! -L $folder -a "$(stat -c %u $folder)" = "$(id -u)"
done
echo one >~/note; echo two >>/home/user/note; echo three >>~/note
test "$(cat /home/user/note)" = "$(printf 'one\\ntwo\\nthree')"
rm /home/user/note; test ! -e ~/note
"""


@pytest.mark.all_walls
def test_its_files_go_wherever_its_home_goes(alice):
    alice.write("project/mine", "")
    alice.start("own", "--no-workspace")
    alice.sh(f"{OWN_FOLDERS} test ! -e {alice.project}; test -z \"$(ls -A)\"; echo first >work; echo home >~/file", "own")
    alice.ctl("snapshot", "own", "early")
    alice.sh("echo second >work; for home in ~ /home/user; do rm -rf $home/.sandbox-* 2>/dev/null || true; done", "own")
    alice.ctl("fork", "own", "copy")
    assert alice.sh(f"{OWN_FOLDERS} cat work /home/user/file; echo third >work", "copy") == "second\nhome\n"
    assert "did not go back" not in alice.ctl("restore", "own", "early").stderr
    alice.ctl("archive", "copy")
    assert "its workspace" in alice.ctl("rm", "own").stderr
    assert alice.json("trash")[0]["workspace"] is None
    kill_daemon()
    alice.ctl("trash", "restore", "own")
    assert [alice.sh("cat work", name) for name in ("own", "copy")] == ["first\n", "third\n"]


@pytest.mark.all_walls
def test_with_an_image(builder):
    script = f"{OWN_FOLDERS} sudo touch by-root; ls"
    assert builder.ctl("run", "--no-workspace", "--image", "base", "--", "sh", "-ec", script).stdout == "by-root\n"


def test_it_has_nothing_to_do_with_the_folder(alice):
    alice.write("project/.sandbox.conf", "[Sandbox]\nNetwork=none\n")
    sandbox = alice.start("--no-workspace")
    name = sandbox["name"]
    assert re.fullmatch("sandbox-[0-9a-f]{8}", name) and "no sandbox" in alice.refused("status")
    assert [sandbox[key] for key in ("workspace", "workspace_mode", "read_write", "checkpoints", "network")] == [
        None, "none", [], False, "allowlist"]
    assert alice.start("--no-workspace")["name"] != name and alice.start(name)["id"] == sandbox["id"]
    assert alice.start()["network"] == "none" and "--no-workspace" in alice.refused("start", "project", "--no-workspace")
    assert "its own /workspace" in alice.ctl("status", name).stdout and "gone" not in alice.ctl("list").stdout
    assert alice.json("report", name)["sandbox"]["workspace"] is None
    for option in ["--workspace", "."], ["--review"], ["--hide", "x"], ["--read-only-workspace"], ["--devcontainer"]:
        assert "needs a project" in alice.refused("start", "--no-workspace", *option)
    for verb, *rest in (["diff"], ["apply"], ["discard"], ["sync"], ["undo"], ["checkpoints"], ["verify", "--", "true"],
                        ["set", "--workspace", "."], ["set", "--hide", "x"], ["start", "--review"],
                        ["allow", "a.test", "--save"]):
        assert "needs a project" in alice.refused(verb, name, *rest)
    assert alice.json("status", name)["allow"] == []
    alice.ctl("cp", ".sandbox.conf", f"{name}:copied")
    alice.template("other", "[Sandbox]\nEnvironment=A=b\n")
    alice.ctl("set", name, "--template", "other")
    assert alice.sh("ls /workspace; echo $A", name) == "copied\nb\n"


@pytest.mark.all_walls
def test_shares_and_volumes_go_beside_it(alice):
    alice.write("data/file", "shared\n")
    alice.ctl("volume", "create", "store", "second")
    alice.start("own", "--no-workspace", "--read-write", alice.project, "--volume", "store:/workspace/store",
                "--volume", "second:/home/user/second")
    alice.ctl("mount", "own", alice.home / "data")
    assert alice.sh(f"touch {alice.project}/made store/kept /home/user/second/too; cat ~/data/file", "own") == "shared\n"
    assert (alice.project / "made").exists()
    alice.ctl("stop", "own")
    alice.ctl("run", "--volume", "store:/mnt/a", "--volume", "second:/mnt/b", "--", "ls", "/mnt/a/kept", "/mnt/b/too")
    assert "sandbox's own" in alice.refused("start", "--no-workspace", "--read-only", "/home", "--allow-unsafe-paths")


def test_its_storage_is_counted_and_follows_no_link(alice):
    sandbox = alice.start("own", "--no-workspace")
    alice.sh("head -c 2M /dev/urandom >big; chmod 0 /workspace", "own")
    assert alice.json("status", "own")["usage"]["disk"] >= 2 << 20
    alice.ctl("stop", "own")
    assert alice.sh("chmod 755 .; ls", "own") == "big\n"
    alice.ctl("stop", "own")
    # A sandbox with a project can leave such a link in a home that is then saved as a template.
    stored = Path(alice.home_of(sandbox), ".sandbox-workspace")
    stored.rename(stored.with_name("earlier"))
    stored.symlink_to("/etc")
    os.lchown(stored, alice.uid, alice.gid)
    assert alice.sh("touch new; ls; readlink ~/.sandbox-workspace.moved-*", "own") == "new\n/etc\n"

"""What rm, discard, restore and the end of a reviewed run throw away can be brought back."""
import contextlib
import os
import random
import shutil
import socket
import time

import pytest

import admin
from harness import SOURCE, STATE, eventually, host, journal, kill_daemon, mounted, unit_property

GIT = "git -c user.name=Test -c user.email=test@example.test"
DAYS = 24 * 3600


def trash(user):
    return [entry["name"] for entry in user.json("trash")]


def names(user):
    return [sandbox["name"] for sandbox in user.json("list")]


def folder_of(user, entry):
    return STATE / f"trash-1/{user.uid}/{entry['id']}"


def removed(user, name, script="true", *argv):
    user.ctl("start", name, *argv)
    user.sh(script, name)
    return user.ctl("rm", "--force", name).stderr


def stored(user, path):
    return list(STATE.glob(f"layers-1/{user.uid}/*/{path}"))


@pytest.fixture
def repository(alice):
    alice.write("project/.gitignore", "out/\n")
    alice.write("project/file", "old\n")
    alice.run("sh", "-ec", f"git init -q; git add .; {GIT} commit -qm first")


def test_removed_sandbox_comes_back_with_its_home_and_rules(alice):
    before = alice.start("--allow", "example.test")
    alice.sh("head -c 1M /dev/urandom >~/bulk; echo said >~/transcript")
    (line,) = alice.ctl("rm", "project").stderr.splitlines()
    assert "its home" in line and "`sandboxctl trash restore project`" in line and names(alice) == []
    kill_daemon()
    (entry,) = alice.json("trash")
    assert (entry["name"], entry["kind"], entry["workspace"]) == ("project", "rm", str(alice.project))
    assert entry["size"] > 1 << 20 and abs(entry["time"] - time.time()) < 60 and entry["expires"] == entry["time"] + 3 * DAYS
    heading, row = alice.ctl("trash").stdout.splitlines()
    assert heading.split() == ["NAME", "ID", "TIME", "SIZE", "KIND", "HOLDS"] and row.endswith("its home")
    assert alice.ctl("--complete", "trash", "restore", "pro").stdout == "project\n"

    assert alice.ctl("trash", "restore", "project").stdout == "project\n" and trash(alice) == []
    kill_daemon()
    assert alice.state() == "stopped" and alice.json("status")["allow"] == before["allow"]
    assert alice.sh("cat ~/transcript") == "said\n"
    events = journal(f"SANDBOX_ENTRY={entry['id']}")
    assert [(event["SANDBOX_EVENT"], event.get("SANDBOX_ACTION")) for event in events] == [
        ("remove", None), ("trash", "restored")]
    assert alice.ctl("rm", "--purge", "project").stderr == "" and trash(alice) == []


def test_forced_removal_keeps_changes_commits_and_snapshots(alice, repository):
    alice.ctl("start", "box", "--review")
    alice.sh(f"echo one >kept; git add .; {GIT} commit -qm inside", "box")
    alice.ctl("snapshot", "box", "good")
    alice.sh("echo two >>kept; touch \"$(printf 'odd\\033[2J\\nname')\"", "box")
    (line,) = alice.ctl("rm", "--force", "box").stderr.splitlines()
    assert all(part in line for part in ("2 changed files", "'kept'", "commits", "1 snapshot"))
    assert "\033" not in line + alice.ctl("trash").stdout
    # Each of these collects the layers that nothing names.
    kill_daemon()
    alice.ctl("start", "other", "--review")
    alice.ctl("rm", "--purge", "other")
    alice.ctl("trash", "restore", "box", "back")
    assert alice.sh("cat kept; git log -1 --format=%s", "back") == "one\ntwo\ninside\n"
    alice.ctl("restore", "back", "good")
    assert alice.sh("cat kept", "back") == "one\n"
    alice.ctl("rm", "--force", "back")
    assert stored(alice, "kept")
    alice.ctl("trash", "empty")
    assert not stored(alice, "kept")


def test_archived_and_damaged_sandboxes(alice):
    alice.ctl("start", "packed")
    alice.sh("echo packed >~/note", "packed")
    alice.ctl("archive", "packed")
    alice.ctl("rm", "packed")
    alice.ctl("trash", "restore", "packed")
    assert alice.state("packed") == "archived" and alice.sh("cat ~/note", "packed") == "packed\n"

    alice.ctl("stop", "packed")
    sandbox = alice.json("status", "packed")
    name, record = f"damaged-{sandbox['id']}", alice.home_of(sandbox).with_name("record")
    whole = record.read_text()
    record.write_text("damaged")
    kill_daemon()
    assert "damaged record" in alice.ctl("rm", "--force", name).stderr
    kill_daemon()
    assert "administrator" in alice.ctl("trash", "restore", name).stderr and alice.state(name) == "damaged"
    record.write_text(whole)
    kill_daemon()
    assert alice.sh("cat ~/note", "packed") == "packed\n"


def test_reviewed_run_names_its_ignored_output(alice, repository):
    (line,) = alice.ctl("run", "--review", "--", "sh", "-c", "mkdir out; echo x >out/r.csv").stderr.splitlines()
    (name,) = trash(alice)
    assert "'out'" in line and f"trash restore {name}" in line and names(alice) == []
    alice.ctl("trash", "restore", name)
    assert alice.sh("cat out/r.csv", name) == "x\n"
    alice.ctl("apply", name, "out")
    assert (alice.project / "out/r.csv").read_text() == "x\n"
    alice.ctl("stop", name)
    assert alice.state(name) == "stopped" and "no sandbox" in alice.refused("status")


def test_reviewed_run_whose_client_is_killed(alice, repository):
    client = alice.spawn("run", "box", "--review", "--", "sh", "-c", "mkdir out; echo x >out/r.csv; echo ready; sleep 600")
    client.stdout.readline()
    client.kill()
    client.communicate()
    assert "'out'" in eventually(lambda: alice.json("trash"))[0]["holds"]
    clients = [alice.spawn("trash", "restore", "box", name) for name in ("one", "two")]
    assert sorted(client.wait(60) for client in clients) == [0, 125]
    assert alice.sh("cat out/r.csv", *names(alice)) == "x\n"


def test_sandbox_with_an_image(dave):
    dave.ctl("start", "box", "--review", "--image", "debian")
    dave.sh("echo root >/srv/own", "box", "--root")
    dave.sh("echo work >file", "box")
    dave.ctl("discard", "box")
    dave.ctl("trash", "restore", "box", "changes")
    assert "its home and root" in dave.ctl("rm", "box").stderr
    dave.ctl("trash", "restore", "box")
    assert dave.sh("ls; cat /srv/own", "box") == "root\n" and dave.sh("cat file; ls /srv", "changes") == "work\n"


def test_what_skips_the_trash(alice, repository):
    assert alice.ctl("run", "--", "sh", "-c", "echo x >~/note").stderr == ""
    assert alice.ctl("run", "--review", "--", "true").stderr == ""
    alice.template("built", "[Sandbox]\nSetup=echo x >~/tool\n")
    alice.template("broken", "[Sandbox]\nOnCreate=echo x >~/note; false\n")
    alice.refused("start", "failed", "--template", "broken")
    alice.ctl("start", "box", "--review", "--template", "built", "--auto-delete", "1s")
    alice.ctl("verify", "box", "--", "sh", "-c", "echo x >~/note; touch made")
    alice.ctl("stop", "box")
    eventually(lambda: names(alice) == [])
    assert trash(alice) == []


def test_each_discard_is_an_entry(alice, repository):
    alice.ctl("start", "box", "--review")
    assert "no file" in alice.ctl("discard", "box").stderr
    alice.sh("echo first >file; echo new >other", "box")
    assert "no change" in alice.refused("discard", "box", "missing") and trash(alice) == []
    (line,) = alice.ctl("discard", "box", "file").stderr.splitlines()
    assert "1 changed file ('file')" in line and "trash restore box" in line
    alice.sh(f"echo second >file; git add .; {GIT} commit -qm inside", "box")
    alice.ctl("archive", "box")
    assert alice.json("discard", "box")["trash"]["kind"] == "discard"
    assert alice.sh("ls; cat file; touch third", "box") == "file\nold\n"
    alice.ctl("discard", "--purge", "box")
    kill_daemon()
    older, _ = alice.json("trash")
    done = alice.ctl("trash", "restore", "box")
    assert done.stdout == "box-1\n" and "latest of 2" in done.stderr
    assert alice.sh("cat file other", "box-1") == "second\nnew\n" and alice.json("diff", "box-1")["commits"]
    alice.ctl("rm", "--purge", "--force", "box", "box-1")
    alice.ctl("trash", "restore", older["id"], "older")
    alice.ctl("apply", "older")
    assert (alice.project / "file").read_text() == "first\n"


def test_discarded_hooks_of_a_direct_sandbox(alice, repository):
    alice.start()
    alice.sh("echo 'echo hi' >.git/hooks/pre-commit")
    assert "pre-commit" in alice.ctl("discard", "project").stderr
    alice.fails("test -e .git/hooks/pre-commit")
    alice.ctl("trash", "restore", "project", "back")
    assert alice.sh("cat .git/hooks/pre-commit", "back") == "echo hi\n"
    alice.ctl("apply", "back", "--include-risky")
    assert (alice.project / ".git/hooks/pre-commit").read_text() == "echo hi\n"


def test_restored_sandbox_takes_no_name_port_or_folder(alice):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    alice.start("--publish", f"{port}:80", "--publish", "81")
    alice.sh("echo old >~/note")
    alice.ctl("rm", "project")
    new = alice.start("--publish", f"{port}:80")
    assert "trash restore project NEW" in alice.refused("trash", "restore", "project")
    assert "already have" in alice.refused("trash", "restore", "project", "project")
    notices = alice.ctl("trash", "restore", "project", "a-first").stderr
    assert f"port {port}" in notices and "by name" in notices
    assert alice.json("status")["id"] == new["id"] and alice.sh("cat ~/note", "a-first") == "old\n"
    assert [row["port"] for row in alice.json("status", "a-first")["ports"]] == [81]


def test_bad_input_and_other_users(alice, bob, carol):
    removed(alice, "box")
    removed(alice, "box")
    removed(alice, "other")
    entry = alice.json("trash")[0]
    for argv, cause in [(["restore"], "usage"), (["burn"], "usage"), (["empty", "a", "b"], "usage"),
                        (["empty", ""], "empty"), (["restore", "../x\033"], "nothing named"),
                        (["empty", "missing"], "nothing named"), (["restore", "box", "bad/name"], "name")]:
        refusal = alice.refused("trash", *argv)
        assert cause in refusal and "\033" not in refusal
    assert trash(bob) == [] and "Permission denied" in bob.run("ls", folder_of(alice, entry), status=2).stderr
    for name in "box", entry["id"]:
        assert "nothing named" in bob.refused("trash", "restore", name) + bob.refused("trash", "empty", name)
    assert "may not create" in carol.refused("trash", "restore", "box")
    bob.ctl("trash", "empty")
    assert trash(alice) == ["box", "box", "other"]
    alice.ctl("trash", "empty", "box")
    assert trash(alice) == ["other"] and not folder_of(alice, entry).exists()


def test_restore_obeys_todays_policy(alice, policy):
    removed(alice, "box", "true", "--network", "open")
    alice.ctl("start", "other")
    for line, cause in ("Forbid=open-network", "forbids"), ("Templates=python", "template"), ("UserSandboxes=1", "the most"):
        policy(line)
        assert cause in alice.refused("trash", "restore", "box") and trash(alice) == ["box"]
    policy()
    assert alice.ctl("trash", "restore", "box").stdout == "box\n"


def test_entries_expire_without_a_call_and_after_a_restart(alice, policy):
    removed(alice, "old")
    folder = folder_of(alice, alice.json("trash")[0])
    policy("TrashTime=never")
    assert alice.json("trash")[0]["expires"] is None
    admin.write("[Policy]\nTrashTime=2s\n", "sandboxd.conf")
    kill_daemon()
    assert folder.exists()
    eventually(lambda: not folder.exists())
    assert "trash restore" in removed(alice, "new")
    eventually(lambda: not list(STATE.glob("trash-1/*/*")))
    policy("TrashTime=0")
    assert "for good" in removed(alice, "none") and trash(alice) == []
    admin.write("[Policy]\nTrashTime=soon\n", "sandboxd.conf")
    assert not admin.reload()


def test_number_of_entries_is_bounded(alice, repository):
    removed(alice, "precious")
    alice.ctl("run", "first", "--review", "--", "sh", "-c", "touch ~/note")
    folder = folder_of(alice, alice.json("trash")[1])
    for number in range(254):
        shutil.copytree(folder, folder.with_name(f"{number:016x}"))
    kill_daemon()
    alice.ctl("run", "last", "--review", "--", "sh", "-c", "touch ~/note")
    kept = [path.read_text() for path in STATE.glob("trash-1/*/*/trash-note")]
    assert len(kept) == 256 and all(any(f"'{name}'" in note for note in kept) for name in ("precious", "last"))
    for copy in folder.parent.glob("00000000*"):  # faster than the daemon, which starts a worker for each
        shutil.rmtree(copy)


def test_trash_goes_first_under_the_users_total(alice, policy):
    for name in "oldest", "newer":
        alice.ctl("start", name, "--review")
        alice.sh("head -c 4M /dev/urandom >bulk", name)
        alice.ctl("discard", name)
        alice.ctl("rm", "--purge", name)
    removed(alice, "newest", "head -c 4M /dev/urandom >~/bulk")
    # A creation holds the layers, so the oldest entry's are still there when it looks again.
    alice.folder("empty")
    policy("UserDiskMax=11M")
    alice.ctl("start", "box", "--workspace", alice.home / "empty")
    assert trash(alice) == ["newer", "newest"]
    alice.detach("head -c 4M /dev/urandom >~/bulk; sleep 600", "box")
    eventually(lambda: trash(alice) == ["newest"])
    assert alice.state("box") == "running"
    policy("UserDiskMax=2M")
    assert "for good" in alice.ctl("rm", "--force", "box").stderr and trash(alice) == []


@contextlib.contextmanager
def small_disk(*users):
    host("systemctl", "stop", "sandboxd.service")
    with mounted(STATE, "-t", "tmpfs", "-o", "size=40m", "tmpfs"):
        try:
            yield
        finally:
            for user in users:
                for name in names(user):
                    user.ctl("rm", "--force", "--purge", name)
            host("systemctl", "stop", "sandboxd.service")


def leave_free(size):
    with open(STATE / "filler", "ab") as filler:
        filler.write(bytes(shutil.disk_usage(STATE).free - size))


def test_largest_trash_goes_first_on_a_nearly_full_disk(alice, bob):
    with small_disk(alice, bob):
        removed(bob, "small", "echo x >~/note")
        for name in "older", "newer":
            removed(alice, name, "head -c 4M /dev/urandom >~/bulk")
        leave_free(1 << 20)
        eventually(lambda: shutil.disk_usage(STATE).free > 4 << 20)
        assert trash(alice) == ["newer"] and trash(bob) == ["small"]


def test_full_disk_refuses_a_discard_but_no_removal(alice):
    with small_disk(alice):
        alice.ctl("start", "box", "--review")
        alice.sh("head -c 4M /dev/urandom >bulk", "box")
        leave_free(3 << 20)
        assert "--purge" in alice.refused("discard", "box") and alice.sh("ls", "box") == "bulk\n"
        alice.ctl("stop", "box")
        leave_free(0)
        assert "for good" in alice.ctl("rm", "--force", "box").stderr
        assert shutil.disk_usage(STATE).free >= 4 << 20


def test_each_restore_keeps_its_own_earlier_state(alice):
    alice.start("--review")
    alice.ctl("snapshot", "project", "base")
    alice.ctl("stop")
    for word in "one", "two", "three":
        alice.sh(f"echo {word} >file")
        said = alice.ctl("restore", "base").stderr
    assert "'before-restore-2'" in said
    for label, word in ("before-restore", "three"), ("before-restore-1", "one"), ("before-restore-2", "two"):
        alice.ctl("restore", label)
        assert alice.sh("cat file") == f"{word}\n"
    alice.ctl("stop")
    for _ in range(28):
        assert trash(alice) == []
        alice.ctl("restore", "base")
    assert len(alice.json("snapshots")) == 34 and "'before-restore-1'" in alice.json("trash")[0]["holds"]
    alice.ctl("trash", "restore", "project", "back")
    assert alice.sh("cat file", "back") == "one\n"


@pytest.mark.parametrize("operation", ["rm --force box", "discard box", "trash restore box"])
def test_crash_leaves_the_work_in_a_sandbox_or_in_the_trash(alice, operation):
    chance, duration = random.Random(operation), None
    # The first round runs undisturbed, to learn how long the operation takes.
    for number in range(4):
        alice.ctl("start", "box", "--review")
        alice.sh(f"echo {number} >work", "box")
        if operation.startswith("trash"):
            alice.ctl("rm", "--force", "box")
        host("systemctl", "reset-failed")
        daemon = int(unit_property("sandboxd.service", "MainPID"))
        began, client = time.monotonic(), alice.spawn(*operation.split())
        if duration is None:
            assert client.wait(180) == 0
            duration = time.monotonic() - began
        else:
            time.sleep(chance.uniform(0, duration))
            os.kill(daemon, 9)
            client.kill()
            host("systemctl", "restart", "sandboxd.service")
        client.communicate()
        if trash(alice):
            alice.ctl("trash", "restore", "box", "back")
        assert f"{number}\n" in [alice.sh("cat work || true", name) for name in names(alice)]
        alice.ctl("rm", "--force", "--purge", *names(alice))


def test_python_client(alice):
    script = """if True:
        from sandboxd import Sandbox
        for name, purge in ("kept", False), ("purged", True):
            for persistent in False, True:
                box = Sandbox.create(name=name, review=True, persistent=persistent)
                box.run("touch ~/note file")
                box.discard(purge=purge)
                box.remove(purge=purge)"""
    alice.run("python3", "-Bc", script, env={"PYTHONPATH": str(SOURCE / "clients/python")})
    assert [(entry["name"], entry["kind"]) for entry in alice.json("trash")] == [
        ("kept", kind) for kind in ("discard", "run", "discard", "rm")]

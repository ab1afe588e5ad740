"""A repeated run gets a sandbox that was finished ahead. It must be what a new one would be, whatever changed meanwhile."""
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import RUN, STATE, eventually, host, journal, kill_daemon, leftovers, mounted, standbys, unit_property
from test_pool import CONFINEMENT, members

SECRET = "TOKEN=dummy\n"


@pytest.fixture(autouse=True)
def project(alice, policy):
    policy()
    eventually(lambda: not standbys())
    alice.write(".gitconfig", "[user]\nname = Alice\nemail = alice@example.org\n")
    alice.write("project/main.py", "print()\n")
    alice.run("sh", "-ec", "git init -q; git add .; git commit -qm First")


def run(user, script, *options, **more):
    """Returns the sandbox's ID, and the finished client."""
    done = user.ctl("run", *options, "--", "sh", "-ec", f"head -c 16 /etc/machine-id; {script}", **more)
    id, done.stdout = done.stdout[:16], done.stdout[16:]
    return id, done


def is_tied(id):
    """The last step of a start gives init the guard's queue, beside that of the screen."""
    init = members(f"sandbox-{id}.service")
    return init and host("ls", "-l", f"/proc/{init[0]}/fd", check=False).count("[fanotify]") == 2


def ready(user, *options, **more):
    """Runs once, and returns the ID of the standby that follows."""
    others = set(standbys())
    run(user, "true", *options, **more)
    id, = eventually(lambda: set(standbys()) - others)
    eventually(lambda: is_tied(id))
    return id


def test_a_standby_is_unseen_until_it_is_claimed_and_then_like_any_other(alice, bob):
    _, cold = run(alice, CONFINEMENT)
    waiting, = eventually(standbys)
    eventually(lambda: is_tied(waiting))
    assert alice.json("list") == [] and journal(f"SANDBOX_ID={waiting}") == []
    assert run(bob, "true")[0] != waiting
    id, claimed = run(alice, CONFINEMENT + "; touch ~/mark /tmp/mark", env={"UNRELATED": "1"})
    assert id == waiting and re.sub(r"\[\d+\]", "", claimed.stdout) == re.sub(r"\[\d+\]", "", cold.stdout)
    eventually(lambda: [entry["SANDBOX_EVENT"] for entry in journal(f"SANDBOX_ID={id}") if "SANDBOX_PROGRAM_ID" not in entry]
               == ["create", "start", "exec", "exit", "stop", "remove"])
    assert run(alice, "test ! -e ~/mark; test ! -e /tmp/mark")[0] != waiting


def test_edits_between_runs_are_seen_checkpointed_and_not_blamed_on_the_sandbox(alice):
    waiting = ready(alice)
    alice.write("project/main.py", "edited\n")
    alice.write("project/Makefile", "all:\n")
    id, done = run(alice, "cat main.py; rm main.py; touch .envrc")
    assert id == waiting and done.stdout == "edited\n"
    assert ".envrc" in done.stderr and "Makefile" not in done.stderr
    alice.ctl("undo", "--yes")
    assert (alice.project / "main.py").read_text() == "edited\n" and (alice.project / "Makefile").exists()


def test_other_options_get_another_sandbox(alice):
    waiting = ready(alice)
    id, _ = run(alice, "! touch new", "--read-only-workspace")
    assert id != waiting and run(alice, "touch new")[0] == waiting


def test_a_standby_is_no_permission_and_a_refused_run_leaves_no_checkpoint(alice):
    ready(alice)
    before = alice.json("checkpoints")
    alice.write("project/main.py", "edited\n")
    host("gpasswd", "--delete", "alice", "sandbox")
    try:
        assert "polkit" in alice.refused("run", "--", "touch", "ran", groups=[alice.gid])
    finally:
        host("gpasswd", "--add", "alice", "sandbox")
    assert not (alice.project / "ran").exists() and alice.json("checkpoints") == before
    run(alice, "touch ran")


def test_a_changed_template_groups_or_policy_count(alice, policy):
    options = ("--template", "own")
    alice.template("own", "[Sandbox]\nEnvironment=WORD=one\n")
    waiting = ready(alice, *options)
    alice.template("own", "[Sandbox]\nEnvironment=WORD=two\n")
    id, done = run(alice, "echo $WORD", *options)
    assert id != waiting and done.stdout == "two\n"

    waiting = ready(alice)
    fewer = [gid for gid in alice.groups if gid != int(host("getent", "group", "team").split(":")[2])]
    id, done = run(alice, "id -G", groups=fewer)
    assert id != waiting and sorted(map(int, done.stdout.split())) == sorted(fewer)

    waiting = ready(alice, "--label", "a=b")
    policy(f"NeverShare={alice.project}")
    eventually(lambda: waiting not in standbys())
    assert "never shares" in alice.refused("run", "--label", "a=b", "--", "true")


@pytest.mark.parametrize("name", ["project", "data"])
def test_a_folder_that_was_replaced_is_the_new_one(alice, name):
    options = ("--read-only", str(alice.folder("data")))
    waiting = ready(alice, *options)
    (alice.home / name).rename(alice.home / "old")
    shutil.copytree(alice.home / "old", alice.home / name)
    host("chown", "-R", "alice:", alice.home / name)
    new = alice.write(f"{name}/new", "new\n")
    id, done = run(alice, f"cat {new}", *options)
    assert id != waiting and done.stdout == "new\n"


def test_a_folder_that_was_away_as_the_last_run_ended_is_the_one_that_is_back(alice):
    data = alice.write("data/file", "first\n").parent
    options = ("--read-only", str(data))
    client = alice.spawn("run", *options, "--", "sh", "-c", "echo; read go", stdin=-1)
    client.stdout.readline()
    data.rename(alice.home / "away")
    alice.write("data/file", "second\n")
    client.communicate("\n")
    ready(alice)  # by now, one for those options would have been begun too
    shutil.rmtree(data)
    (alice.home / "away").rename(data)
    assert run(alice, f"cat {data}/file", *options)[1].stdout == "first\n"


def test_a_long_run_keeps_no_other_from_its_standby(alice):
    client = alice.spawn("run", "--", "sh", "-c", "echo; read go", stdin=-1)
    client.stdout.readline()
    waiting = ready(alice)
    assert run(alice, "true")[0] == waiting
    client.communicate("\n")


def test_a_file_of_etc_that_was_replaced_is_the_new_one(alice):
    waiting = ready(alice)
    shells = Path("/etc/shells")
    before = shells.read_text()
    try:
        shells.unlink()
        shells.write_text(before + "# new\n")
        id, done = run(alice, "tail -n1 /etc/shells")
    finally:
        shells.write_text(before)
    assert id != waiting and done.stdout == "# new\n"


def test_a_hidden_file_stays_hidden_and_a_new_one_is_hidden(alice):
    alice.write("project/.env", SECRET)
    waiting = ready(alice)
    id, done = run(alice, "cat main.py; ! cat .env")
    assert id == waiting and done.stdout == "print()\n" and "hiding '.env'" in done.stderr
    eventually(lambda: [id for id in standbys() if is_tied(id)])
    alice.write("project/sub/.env", SECRET)
    _, done = run(alice, "! cat sub/.env")
    assert done.stdout == "" and "'sub/.env'" in done.stderr


def test_git_decides_what_is_hidden_at_the_time_of_the_run(alice):
    ready(alice)
    alice.write("project/.env", SECRET)
    # The standby's guard would have made up its mind by now, and for good.
    alice.run("sh", "-ec", "sleep 0.6; git add .env")
    assert run(alice, "cat .env")[1].stdout == SECRET
    eventually(lambda: [id for id in standbys() if is_tied(id)])
    alice.run("git", "rm", "-q", "--cached", ".env")
    assert run(alice, "! cat .env")[1].stdout == ""


@pytest.mark.parametrize("scope", ["--local", "--global"])
def test_a_file_is_read_only_just_while_the_hosts_git_runs_it(alice, scope):
    alice.write("project/tools/show", "#!/bin/sh\n", 0o755)
    ready(alice)
    alice.run("git", "config", scope, "diff.external", "./tools/show")
    assert "Read-only" in run(alice, "echo exit >>tools/show", status=2)[1].stderr
    eventually(lambda: [id for id in standbys() if is_tied(id)])
    alice.run("git", "config", scope, "--unset", "diff.external")
    run(alice, "echo exit >>tools/show")


def test_the_users_git_settings_in_a_project_are_read_only(alice):
    alice.write("project/gitconfig", "[include]\npath = ~/project/more\n")
    alice.write("project/more", "")
    run(alice, "touch gitconfig more")
    (alice.home / ".gitconfig").unlink()
    alice.link(".gitconfig", "project/gitconfig")
    assert run(alice, "touch gitconfig more", status=1)[1].stderr.count("Read-only") == 2


def test_settings_that_have_lost_their_login_can_be_written(alice):
    alice.write("project/.npmrc", "//registry.test/:_authToken=dummy123456\n")
    ready(alice)
    alice.write("project/.npmrc", "a=1\n")
    assert run(alice, "echo b=2 >>.npmrc; cat .npmrc")[1].stdout == "a=1\nb=2\n"


def test_a_hard_link_that_was_made_meanwhile_is_not_written_through(alice):
    ready(alice)
    os.link(alice.project / "main.py", alice.home / "backup")
    _, done = run(alice, "echo changed >main.py")
    assert (alice.home / "backup").read_text() == "print()\n" and "copied 1 file" in done.stderr


def test_a_standby_lets_go_of_a_disk(alice):
    disk = alice.folder("disk")
    with mounted(disk, "-t", "tmpfs", "-o", f"uid={alice.uid},mode=755", "tmpfs"):
        waiting = ready(alice, cwd=disk)
        eventually(lambda: not (RUN / waiting).exists())
        host("umount", disk)
        host("mount", "-t", "tmpfs", "tmpfs", disk)
        waiting = ready(alice)
    eventually(lambda: not (RUN / waiting).exists())


def test_a_standby_ends_with_the_daemon_and_the_next_one_deletes_it(alice):
    waiting = ready(alice)
    host("systemctl", "stop", "sandboxd.service")
    eventually(lambda: unit_property(f"sandbox-{waiting}.service", "MainPID") == "0")
    assert unit_property(f"sandbox-{waiting}-guard.service", "MainPID") == "0"
    killed = ready(alice)
    kill_daemon()
    eventually(lambda: not list(RUN.glob("*")) and not list(STATE.glob("users/*/*")) and not leftovers())
    assert alice.json("list") == [] and journal(f"SANDBOX_ID={waiting}") == journal(f"SANDBOX_ID={killed}") == []


def test_a_claimed_standby_outlasts_the_daemon(alice):
    waiting = ready(alice)
    client = alice.spawn("run", "--", "sh", "-c", "echo kept >~/file; head -c 16 /etc/machine-id; echo; read go; cat ~/file",
                         stdin=-1)
    assert client.stdout.readline() == waiting + "\n"
    kill_daemon()
    assert [sandbox["id"] for sandbox in alice.json("list")] == [waiting]
    assert client.communicate("\n")[0] == "kept\n"


def test_a_standby_that_died_is_not_used(alice):
    waiting = ready(alice)
    host("systemctl", "kill", "--signal=KILL", f"sandbox-{waiting}.service")
    eventually(lambda: unit_property(f"sandbox-{waiting}.service", "MainPID") == "0")
    assert run(alice, "true")[0] != waiting

"""A directly shared workspace: the folder itself, its risky files, and its guard's life."""
import os
import re
import signal

import pytest

from harness import eventually, host, kill_daemon, unit_property

GIT = "git -c user.name=Test -c user.email=test@example.test"


@pytest.fixture
def repo(alice):
    alice.run("sh", "-ec", f"git init -qb main; echo text >file; git add .; {GIT} commit -qm first")
    return alice.project


def guard_pid(sandbox):
    return int(unit_property(sandbox["unit"].replace(".service", "-guard.service"), "MainPID"))


def named(output):
    return set(re.findall(r"risky file \w+: (\S+)", output))


def test_owner_is_told_of_risky_changes(alice, repo):
    alice.write("project/package.json", '{"scripts": {}, "version": "1"}')
    alice.write("project/Makefile", "all:\n")
    alice.start()
    script = "mkdir .vscode; echo x | tee .vscode/tasks.json .git/hooks/pre-push file; ln -s /etc out"
    expected = {".vscode/tasks.json", ".git/hooks/pre-push", "out"}
    assert named(alice.ctl("exec", "--", "sh", "-ec", script).stderr) == expected
    assert alice.ctl("exec", "--", "sh", "-ec", "touch Makefile; sed -i s/1/2/ package.json").stderr == ""
    assert {file["path"] for file in alice.json("diff")["files"] if file["risky"]} == expected
    assert named(alice.ctl("stop").stderr) == expected
    assert alice.ctl("start").stderr == alice.ctl("stop").stderr == ""
    told = alice.ctl("run", "--", "sh", "-c", "echo x >>Makefile").stderr
    assert told.count("modified: Makefile (make runs it)") == 1

    # Nobody hears a timer's stop, so the next start says it.
    alice.sh("echo x >.envrc")
    alice.ctl("set", "--max-lifetime", "1s")
    eventually(lambda: alice.state() == "stopped")
    assert "'.envrc'" in alice.ctl("start").stderr
    assert alice.log("--event", "risky")[-1]["paths"] == ".envrc"


def test_a_command_is_not_blamed_for_the_owners_edits_or_everyday_git(alice, repo):
    alice.start()
    # The sandbox doesn't count as idle if this ends while its own start still holds the lock.
    alice.sh("sleep 2")
    alice.write("project/Makefile", "all:\n")
    script = "git remote add origin https://example.test/r; git branch -m trunk; git init -q new; git worktree add -q wt"
    assert alice.ctl("exec", "--", "sh", "-ec", script).stderr == ""
    assert "shares its workspace directly" in alice.refused("apply")


def test_read_only_workspace(alice, repo):
    assert alice.start("--read-only-workspace")["workspace_mode"] == "read-only"
    assert "Read-only" in alice.fails("cat file; touch new || touch .git/new")
    assert "without --review" in alice.refused("start", "--review")
    assert "contradict" in alice.refused("start", "new", "--review", "--read-only-workspace")
    alice.ctl("run", "--", "touch", "new")


def test_a_write_never_reaches_a_file_outside_through_a_hard_link(alice, repo):
    cached = [alice.write(f"cache/{name}", "original") for name in ("append", "truncate", "mode", "later")]
    alice.run("sh", "-ec", "mkdir -p .venv/lib; ln ../cache/append ../cache/truncate ../cache/mode .venv/lib; ln file twin")
    assert "copied 3 files (24B) with hard links outside" in alice.ctl("start").stderr
    alice.run("sh", "-ec", "mkdir -p node_modules/dep; ln ../cache/later node_modules/dep")
    alice.sh("""echo x >>node_modules/dep/later; cd .venv/lib; echo x >>append; chmod 777 mode
        python3 -c 'import os; os.truncate("truncate", 0)'; echo more >>../../twin""")
    assert [(path.read_text(), path.stat().st_mode & 0o777) for path in cached] == [("original", 0o644)] * 4
    assert (repo / ".venv/lib/append").read_text() == "originalx\n"
    assert (repo / "file").read_text() == "text\nmore\n"  # links within the project stay links


def test_a_link_that_appears_while_a_command_runs_becomes_a_copy(alice, repo):
    cached = alice.write("cache/dep", "original")
    alice.start()
    alice.detach("sleep 600")
    alice.run("ln", cached, "dep")
    eventually(lambda: cached.stat().st_nlink == 1)


def test_objects_shared_with_a_local_clone_cannot_be_overwritten(alice, repo):
    alice.run("git", "clone", "-q", ".", "../clone")
    alice.start()
    alice.fails("for f in .git/objects/??/*; do chmod u+w $f || echo x >$f; done")
    alice.run("git", "fsck", cwd=alice.home / "clone")


def test_a_replaced_workspace_is_noticed(alice, repo):
    alice.start()
    alice.run("sh", "-ec", "cd ..; mv project old; git clone -q old project")
    assert "has been replaced" in alice.ctl("exec", "--", "touch", "new").stderr
    assert (repo / "new").exists() and not (alice.home / "old/new").exists()

    alice.detach("sleep 600")
    alice.run("mv", repo, alice.home / "moved")
    assert "set project --workspace DIR" in alice.refused("exec", "project", "--", "true", cwd=alice.home)
    alice.ctl("stop", "project", cwd=alice.home)
    alice.ctl("set", "project", "--workspace", "moved", cwd=alice.home)
    assert alice.sh("ls new", cwd=alice.home / "moved") == "new\n"


def test_the_guard_outlives_the_daemon(alice, repo):
    alice.write("project/.env", "dummy-secret")
    pid = guard_pid(sandbox := alice.start())
    kill_daemon()
    alice.write("project/api/.env", "dummy-secret")
    assert alice.sh("grep -rs dummy-secret . || git config core.pager x; git config core.pager") == "x\n"
    assert "pager" not in (repo / ".git/config").read_text()
    assert guard_pid(sandbox) == pid


def test_the_guard_is_the_owner_without_privilege(alice, repo):
    status = host("cat", f"/proc/{guard_pid(alice.start())}/status")
    assert re.search(rf"Uid:(\t{alice.uid}){{4}}\n", status)
    assert set(re.findall(r"Cap\w+:\t(\w+)", status)) == {"0" * 16}


def test_commands_end_before_a_dead_guard_shows_anything(alice, repo):
    alice.write("project/.env", "dummy-secret")
    sandbox = alice.start()
    reader = alice.background("echo ready; while :; do read x <.env; echo -n $x; done 2>/dev/null")
    os.kill(guard_pid(sandbox), signal.SIGKILL)
    assert reader.communicate(timeout=180)[0] == ""
    eventually(lambda: alice.state() == "stopped")
    assert alice.run("cat", ".env").stdout == "dummy-secret"
    assert "not permitted" in alice.fails("cat .env")


def test_a_linked_file_that_is_in_use_loses_no_write(alice):
    data = alice.write("project/data.db", "one\n")
    os.link(data, alice.home / "backup")
    with data.open("a") as file:
        assert "read-only inside: 1 file with" in alice.ctl("start").stderr
        file.write("two\n")
    assert "Read-only" in alice.fails("echo three >>data.db")
    assert data.read_text() == (alice.home / "backup").read_text() == "one\ntwo\n"


def test_git_in_a_subfolder_reverts_nothing_around_it(alice, repo):
    alice.run("sh", "-ec", f"""mkdir web api; echo 1 | tee web/code api/code api/mine; git add .; {GIT} commit -qm one
        git switch -qc other; echo 2 | tee web/code api/code api/new; git add .; {GIT} commit -qm two; git switch -q main
        echo edited >api/mine""")
    web = repo / "web"
    script = f"echo 3 >code; {GIT} stash -q; git switch -q other; echo fix >code; git add -A; {GIT} commit -qam fix"
    told = alice.ctl("run", "--", "sh", "-ec", script, cwd=web).stderr
    assert f"another version of {repo}/api/code" in told and "api/mine" not in told
    assert alice.run("git", "show", "--format=", "--name-only").stdout == "web/code\n"
    assert alice.run("git", "status", "--short").stdout == " M api/code\n M api/mine\n D api/new\n"


def test_worktrees_that_the_sandbox_makes(alice, repo):
    alice.run("sh", "-ec", f"touch Makefile; git add .; {GIT} commit -qm make")
    alice.start()
    told = alice.ctl("exec", "--", "sh", "-ec", """git worktree add -q .claude/worktrees/a; git worktree add -q ../b
        mkdir -p .claude/commands/.claude/worktrees; touch .claude/commands/.claude/worktrees/run.md""").stderr
    assert named(told) == {".claude/worktrees/a/Makefile", ".claude/commands/.claude/worktrees/run.md"}
    assert re.findall(r"the worktree (\S+) lies outside", told) == [str(alice.home / "b")]

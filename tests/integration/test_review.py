"""Reviewed workspaces: diff, apply, discard and sync."""
import json
import os
import re
import stat
import time

import pexpect
import pytest

from harness import CTL, SOURCE, STATE, eventually, kill_daemon, mounted, tree

pytestmark = pytest.mark.all_walls
GIT = "git -c user.name=Test -c user.email=test@example.test"


def on_host(user, script, **options):
    return user.run("sh", "-ec", script, **options).stdout


def contents(top, modes=0o777):
    return {path: (mode & (0o170000 | modes), data) for path, (mode, _, _, _, data, _) in tree(top).items()
            if not path.startswith(".git/") and path != ".git"}


def changed(user, *argv):
    return {file["path"]: file["status"] for file in user.json("diff", *argv)["files"]}


@pytest.fixture
def repo(alice):
    on_host(alice, f"""git init -qb main; mkdir -p src/deep docs; seq 30 >src/main; echo deep >src/deep/file
        echo page >docs/page; printf 'build/\\n*.log\\n' >.gitignore; echo kept >tracked.log
        git add -f .; {GIT} commit -qm first
        mkdir build; echo object >build/out; echo uncommitted >notes""")
    return alice.project


def test_wiping_everything_inside_changes_nothing_outside(alice, repo):
    before = tree(repo)
    assert alice.start("--review")["workspace_mode"] == "review"
    assert alice.sh("cat notes build/out; git status --short") == "uncommitted\nobject\n?? notes\n"
    alice.sh("rm -rf ./* ./.git*")
    assert alice.sh("ls -A") == "" and tree(repo) == before
    assert set(changed(alice)) == {".gitignore", "docs/page", "notes", "src/deep/file", "src/main", "tracked.log"}
    alice.ctl("apply", "--include-risky")
    assert on_host(alice, "cat build/out; git log --format=%s; ls") == "object\nfirst\nbuild\n"


def test_sandbox_sees_the_project_as_it_was(alice, repo):
    alice.write("project/build/unique", "stored once")
    time.sleep(0.05)  # the time of a file that has only just changed proves nothing
    alice.project = repo.rename(alice.home / "unseen")  # an earlier test's `run` may have left a copy of the usual path
    alice.start("first", "--review")
    on_host(alice, "echo later >saved; mv saved notes; echo new >added; rm -r docs")
    on_host(alice, "chmod +x src/main; rm -r src/deep; touch src/deep")
    alice.start("second", "--review")
    listing = "find . -name .git -prune -o -mindepth 1 -printf '%p %y %m\\n' | sort; cat notes"
    assert alice.sh(listing, "second") == on_host(alice, listing)
    assert alice.sh("cat notes docs/page; test ! -e added", "first") == "uncommitted\npage\n"
    assert changed(alice, "first") == changed(alice, "second") == {}
    assert len({path.stat().st_ino for path in STATE.glob("layers-1/*/*/build/unique")}) == 1
    alice.ctl("rm", "--purge", "first", "second")
    assert list(STATE.glob("layers-1/*/*/build/unique")) == []


@pytest.mark.parametrize("with_git", [True, False])
def test_git_applies_the_patch(alice, repo, with_git):
    on_host(alice, "head -c 3000 /dev/urandom >old.bin; ln -s notes link; touch was-file; ln -s notes was-link"
            + ("" if with_git else "; rm -rf .git") + "; cp -a . ../copy")
    alice.start("--review")
    alice.sh(r"""head -c 3000 /dev/urandom | tee new.bin >>old.bin; chmod +x notes; ln -sf docs link; mv src lib; rm -r docs
        touch empty; printf 'no newline' >'a b'; echo x >"$(printf 'tab\tquote"line\n\377é')"; printf 'a\r\nb\r\n' >crlf
        rm was-file was-link; mkdir was-file; echo in >was-file/in; echo plain >was-link; echo file >docs
        echo more >build/more; echo noise >run.log; sed -i 5d lib/main""")
    expected = alice.sh("find . -name .git -prune -o -name build -prune -o ! -name run.log ! -type d -print0 | sort -z | "
                        "xargs -0 sh -c 'stat -c \"%N %A\" \"$@\"; cat \"$@\" 2>&1 | md5sum' -")
    alice.ctl("stop")
    done = alice.ctl("diff", text=False)
    assert b"2 ignored files" in done.stderr and b"rename from src/deep/file" in done.stdout
    alice.run("git", "apply", input=done.stdout, text=False, cwd=alice.home / "copy")
    assert alice.state() == "stopped"
    alice.ctl("apply")
    assert contents(alice.home / "copy", 0o100) == contents(repo, 0o100)
    assert on_host(alice, "find . -name .git -prune -o -name build -prune -o ! -type d -print0 | sort -z | "
                   "xargs -0 sh -c 'stat -c \"%N %A\" \"$@\"; cat \"$@\" 2>&1 | md5sum' -") == expected
    assert changed(alice) == {} and not (repo / "run.log").exists()


@pytest.mark.guest_sample
def test_apply_merges_and_a_conflict_changes_nothing(alice, repo):
    alice.start("--review")
    alice.sh("sed -i 's/^3$/three/' src/main; echo theirs >notes; echo new >added; echo edit >>docs/page")
    on_host(alice, "sed -i 's/^28$/mine/' src/main; echo mine >notes; rm docs/page")
    before = tree(repo)
    told = alice.ctl("apply", status=1).stderr
    assert re.findall(r"conflict in (\S+):", told) == ["docs/page", "notes"] and tree(repo) == before
    alice.ctl("discard", "project", "notes", "docs")
    assert "modified  src/main" in alice.ctl("apply", "--dry-run").stdout and tree(repo) == before
    alice.ctl("apply", "project", "main", cwd=repo / "src")
    assert on_host(alice, "sed -n '3p;28p' src/main; cat notes") == "three\nmine\nmine\n"
    assert changed(alice) == {"added": "added"}
    # The second change to a line merges with the first, and not with the original.
    alice.sh("sed -i s/three/THREE/ src/main")
    reviewed = alice.json("diff")["hash"]
    assert "+THREE" in alice.ctl("diff", "--hash", reviewed).stdout
    alice.sh("echo slipped in >>added")
    assert "don't have that hash" in alice.refused("diff", "--hash", reviewed)
    assert "no longer those" in alice.refused("apply", "--hash", reviewed)
    alice.ctl("apply", "--hash", alice.json("diff")["hash"])
    assert on_host(alice, "sed -n '3p;28p' src/main") == "THREE\nmine\n"
    assert "has no change" in alice.refused("apply", "project", "added")
    assert "outside the workspace" in alice.refused("diff", "project", "../secret")


@pytest.mark.parametrize("state", ["running", "stopped"])
def test_sync_and_discard(alice, repo, state):
    def edit(script):
        output = alice.sh(script)
        if state == "stopped":
            alice.ctl("stop")
        return output
    alice.start("--review")
    edit("sed -i 's/^3$/three/' src/main; echo theirs >notes; test ! -e fresh")
    on_host(alice, "sed -i 's/^28$/mine/' src/main; echo mine >notes; rm -r docs")
    on_host(alice, "mkdir fresh; echo 1 >fresh/file; echo KEY=dummy >.env")
    assert "conflict in notes" in alice.ctl("sync", status=1).stderr
    assert edit("ls docs") == "page\n"
    alice.ctl("discard", "project", "notes")
    alice.ctl("sync")
    assert edit("sed -n '3p;28p' src/main; cat notes fresh/file; test ! -e docs -a ! -e .env") == "three\nmine\nmine\n1\n"
    assert changed(alice) == {"src/main": "modified"}
    edit("mv src moved; mkdir -p new/folder; echo x >new/folder/file; echo kept >build/cache")
    alice.ctl("discard", "project")
    assert changed(alice) == {} and alice.sh("sed -n '3p;28p' src/main; cat build/cache; ls").split() == [
        "3", "mine", "kept", "build", "fresh", "notes", "src", "tracked.log"]


def test_risky_files_are_marked_and_held_back(alice, repo):
    package = {"scripts": {"test": "true"}, "version": "1"}
    for name in "package.json", "lib/package.json":
        alice.write(f"project/{name}", json.dumps(package))
    alice.start("--review")
    risky = [".git/hooks/pre-commit", ".github/workflows/ci.yml", ".vscode/tasks.json", ".idea/run.xml", "sub/.envrc",
             ".claude/skills/a/SKILL.md", ".mcp.json", ".sandbox.conf", "Makefile"]
    alice.sh(f"for f in {' '.join(risky)}; do mkdir -p $(dirname $f); echo planted >$f; done; git config core.pager planted;"
             "ln -s ../secret out; ln -s . here; ln -s here/.. round; ln -s ../notes src/inside; echo fine >>notes;"
             "sed -i s/true/planted/ package.json; sed -i s/1/2/ lib/package.json")
    risky += [".git/config", "out", "round", "package.json"]
    files = alice.json("diff")["files"]
    assert {file["path"] for file in files if file["risky"] and file["reason"]} == set(risky)
    patch = alice.ctl("diff").stdout
    assert "# RISKY .git/hooks/pre-commit: git runs hooks" in patch and "\n# +planted\n" in patch
    alice.run("git", "apply", "--check", input=patch)

    told = alice.ctl("apply", "project", ".").stderr
    assert set(re.findall(r"held back as risky: (\S+)", told)) == set(risky) == set(changed(alice))
    assert on_host(alice, "grep -rl planted . || true; tail -1 src/inside") == "fine\n" and not (repo / "out").is_symlink()
    alice.ctl("apply", "project", "Makefile", ".vscode", "sub")
    assert sorted(on_host(alice, "grep -rl planted .").split()) == ["./.vscode/tasks.json", "./Makefile"]
    alice.ctl("apply", "--include-risky")
    assert changed(alice) == {} and (repo / ".git/hooks/pre-commit").read_text() == "planted\n"


@pytest.mark.parametrize("place", ["project", "project/src", "linked"])
def test_commits_arrive_on_a_branch(alice, repo, place):
    on_host(alice, "git worktree add -q ../linked")
    here = {"cwd": alice.home / place}
    alice.start("box", "--review", **here)
    history = tree(repo / ".git")
    alice.sh(f"""echo one >new; git add new; {GIT} commit -qm one
        git checkout -qb idea; {GIT} commit -qm aside --allow-empty
        git checkout -q -; {GIT} commit -qm two --allow-empty
        git config core.fsmonitor 'touch {alice.home}/ran #'; git config core.hooksPath {alice.home}""", "box")
    assert tree(repo / ".git") == history
    alice.ctl("stop", "box")
    assert "branch sandbox/box" in alice.ctl("apply", "box").stderr
    subjects = on_host(alice, "git log --format=%s sandbox/box; git log -1 --format=%s sandbox/box+idea HEAD; git fsck")
    assert subjects.split() == ["two", "one", "first", "aside"]
    assert (here["cwd"] / "new").exists() and not (alice.home / "ran").exists()
    alice.ctl("discard", "box")
    alice.sh(f"{GIT} commit -qm three --allow-empty", "box")
    assert "commits that were never applied" in alice.refused("rm", "box")
    alice.ctl("apply", "box")
    alice.ctl("rm", "box")
    assert on_host(alice, "git log -1 --format=%s sandbox/box") == "three\n"


def test_unapplied_changes_outlast_rm_timers_and_run(alice, repo):
    alice.start("--review", "--auto-delete", "1s", "--auto-archive", "2s")
    alice.sh("echo work >>notes")
    assert "never applied" in alice.refused("rm", "project")
    alice.ctl("stop")
    eventually(lambda: alice.state() == "archived")
    assert changed(alice) == {"notes": "modified"} and "next" not in alice.json("status")
    alice.ctl("apply")
    eventually(lambda: alice.json("list") == [])

    assert "build" in alice.ctl("run", "--review", "--", "touch", "build/ignored").stderr and alice.json("list") == []
    assert "is kept" in alice.ctl("run", "ended", "--review", "--", "touch", "made").stderr
    client = alice.spawn("run", "killed", "--review", "--", "sh", "-c", "touch made; echo ready; sleep 600")
    assert client.stdout.readline()
    kill_daemon()
    client.kill()
    eventually(lambda: [(each["state"], each["ephemeral"]) for each in alice.json("list")] == [("stopped", False)] * 2)
    assert changed(alice, "killed") == changed(alice, "ended") == {"made": "added"}


@pytest.mark.parametrize("ending", ["finish", "undo"])
def test_interrupted_apply(alice, ending):
    with mounted(alice.project, "-t", "tmpfs", "-o", f"size=2m,uid={alice.uid},mode=755", "tmpfs"):
        on_host(alice, "echo old >a; echo old >z; mkdir gone; echo old >gone/file")
        before = contents(alice.project)
        alice.start("--review")
        alice.sh("echo new >a; echo new >z; rm -r gone; head -c 1500k /dev/urandom >m")
        on_host(alice, "head -c 1M /dev/zero >filler")
        assert "No space left" in alice.refused("apply") and on_host(alice, "cat a z; rm filler") == "new\nold\n"
        kill_daemon()
        assert "interrupted" in alice.refused("sync") and "interrupted" in alice.refused("rm", "project")
        if ending == "undo":
            alice.ctl("apply", "--undo")
            assert contents(alice.project) == before and len(changed(alice)) == 4
        alice.ctl("apply")
        assert on_host(alice, "md5sum * .sandboxctl* 2>/dev/null || true") == alice.sh("md5sum *") and changed(alice) == {}
        assert "has none" in alice.refused("apply", "--undo")


def test_planted_links_reach_nothing_outside(alice, repo):
    outside = alice.write("outside/dummy", "dummy-secret").parent
    before, alice_out = tree(outside), alice.folder("fetched")
    os.utime(outside / "dummy", ns=(10**9, before["dummy"][2]))
    alice.start("--review")
    alice.sh(f"""rm -r docs notes .gitignore; ln -s {outside} docs; ln -s {outside}/dummy notes
        ln -s {outside}/dummy .gitignore
        ln -s {outside} ~/out; ln -s {outside}/dummy ~/dummy; mkdir trap; echo planted >trap/dummy""")
    alice.link("project/trap", outside)
    assert "dummy-secret" not in alice.ctl("diff").stdout
    assert "conflict in trap" in alice.ctl("apply", "--include-risky", status=1).stderr
    (repo / "trap").unlink()
    alice.ctl("apply", "--include-risky")
    # Now the real project has the links, and the sandbox writes where they stand.
    alice.sh("rm docs notes; mkdir docs; echo planted >docs/dummy; echo planted >notes")
    assert "conflict" in alice.ctl("apply", "project", "docs/dummy", status=1).stderr
    for verb in (["apply", "--include-risky"], ["sync"], ["snapshot"], ["cp", "project:~", alice_out], ["archive"],
                 ["start", "again", "--review"], ["rm", "--force", "project", "again"]):
        alice.ctl(*verb)
    assert (outside / "dummy").stat().st_atime == 1 and tree(outside) == before
    assert (repo / "docs/dummy").read_text() == "planted\n"


def test_terminal_shows_a_patch_as_text(alice, repo):
    alice.start("--review")
    alice.sh(r"printf 'safe\033[2K\rhidden\n' >>notes; touch $(printf 'name\033[1A')")
    for options in [], ["--stat"]:
        shown = pexpect.spawn(CTL, ["diff", *options], cwd=repo, env=alice.env, preexec_fn=alice.become).read()
        assert b"\x1b[2K" not in shown and b"\x1b[1A" not in shown and b"[1A" in shown


@pytest.mark.parametrize("batch", range(4))
def test_apply_gives_the_tree_that_the_sandbox_saw(alice, batch, wall):
    """Each sequence has a folder of its own. After an apply, the next sequences go on from what the last ones left."""
    folders, rounds = (5, 2) if os.environ.get("FLAVOR") == "sanitize" or wall == "vm" else (50, 5)
    alice.write("project/edits.py", (SOURCE / "tests/integration/edits.py").read_text())
    alice.run("python3", "edits.py", f"start {batch}", str(folders))
    alice.start("--review")
    for number in range(rounds):
        saw = alice.ctl("exec", "--", "python3", "edits.py", f"{batch} {number}", str(folders)).stdout
        if number % 2:
            alice.ctl("restore", alice.ctl("snapshot").stdout.strip())
        on_host(alice, "rm -rf ../copy; cp -a . ../copy; find ../copy -type d -empty -delete")  # git knows none
        alice.run("git", "apply", input=alice.ctl("diff", text=False).stdout, text=False, cwd=alice.home / "copy")
        alice.ctl("apply", "--include-risky")
        assert alice.run("python3", "edits.py", "", "0").stdout.splitlines() == saw.splitlines()
        patched, applied = ({path: entry for path, entry in contents(top, 0o100).items() if not stat.S_ISDIR(entry[0])}
                            for top in (alice.home / "copy", alice.project))
        assert patched == applied and changed(alice) == {}


def test_shares_below_the_workspace_are_part_of_the_copy(alice, repo):
    alice.write("project/src/.env", "dummy-secret")
    alice.write("project/.sandbox.conf", "[Sandbox]\nReadOnlyPaths=src\n")
    before = tree(repo)
    alice.start("--review", "--read-write", "docs")
    assert "reviewed workspace" in alice.refused("mount", "project", "build")
    alice.sh("test ! -e src/.env; echo edit >>src/main; echo edit >>docs/page")
    assert tree(repo) == before
    assert "src/main (you gave it as read-only)" in alice.ctl("apply").stderr
    assert on_host(alice, "git diff --name-only") == "docs/page\n"
    alice.write("project/.sandbox.conf", "[Sandbox]\nHide=notes\n")
    assert "keeps the files that it has" in alice.ctl("start").stderr


def test_discard_leaves_volumes_alone(alice, repo):
    alice.ctl("volume", "create", "data")
    alice.folder("project/docs/data")
    alice.start("--review", "--volume", f"data:{repo}/docs/data")
    alice.sh("echo kept >docs/data/file; mv docs moved")
    alice.ctl("discard", "project")
    assert alice.sh("cat docs/page moved/data/file; ls moved") == "page\nkept\ndata\n"
    alice.ctl("rm", "--force", "project")
    alice.ctl("volume", "rm", "data")


def test_permissions_for_others_are_risky(alice, repo):
    before = contents(repo)
    alice.start("--review")
    alice.sh("chmod 777 src; chmod 664 notes")
    assert changed(alice) == {"notes": "modified", "src": "modified"} and "# RISKY src: " in alice.ctl("diff").stdout
    assert "held back as risky: src" in alice.ctl("apply").stderr and contents(repo) == before
    alice.ctl("apply", "--include-risky")
    assert on_host(alice, "stat -c %a src notes") == "777\n664\n"


def test_applied_files_do_not_pass_for_a_repository(alice, repo):
    here = {"cwd": repo / "docs"}
    alice.start("box", "--review", **here)
    alice.sh(f"{GIT} commit -qm one --allow-empty; mkdir objects refs; echo 'ref: refs/heads/main' >HEAD", "box")
    assert [(file["path"], file["risky"]) for file in alice.json("diff", "box")["files"]] == [("HEAD", True)]
    assert "branch sandbox/box" in alice.ctl("apply", "box", "--include-risky").stderr
    assert not list((repo / "docs/objects").iterdir())
    assert on_host(alice, "git log -1 --format=%s sandbox/box") == "one\n"


def test_no_commit_is_lost_or_slipped_in(alice, repo):
    on_host(alice, f"git branch sandbox/project $({GIT} commit-tree -p HEAD -m mine HEAD:)")
    alice.start("--review")
    reviewed = alice.json("diff")["hash"]
    alice.sh(f"""for name in older newer; do echo $name >>src/main; {GIT} stash -qm $name; done
        for name in a/b a-b; do git branch $name $({GIT} commit-tree -p HEAD -m $name HEAD:); done
        {GIT} commit -qm theirs --allow-empty""")
    assert "no longer those that you reviewed" in alice.refused("apply", "--hash", reviewed)
    alice.ctl("apply", "--hash", alice.json("diff")["hash"])
    subjects = on_host(alice, "git for-each-ref --format='%(subject)' refs/heads/sandbox").splitlines()
    assert set(subjects) == {"mine", "theirs", "a/b", "a-b", "On main: older", "On main: newer"}

"""Checkpoints of a directly shared workspace: undo, diff, and what is kept."""
import contextlib
import hashlib
import os
import re
import shutil
import time
from pathlib import Path

import pexpect
import pytest

from damage import contents
from harness import CTL, SOURCE, STATE, eventually, host, kill_daemon, mounted, pids

GIT = "git -c user.name=Test -c user.email=test@example.test"
HERE = Path(__file__).parent
HOUR, DAY = 3600, 24 * 3600


@pytest.fixture
def repo(alice):
    alice.run("sh", "-ec", f"""git init -qb main; mkdir src empty; echo one >src/code; echo '*.local' >.gitignore
        git add .; {GIT} commit -qm first; echo stashed >>src/code; {GIT} stash -q
        echo staged >src/new; git add src/new; echo edited >>src/code; echo notes >untracked; echo mine >ignored.local
        ln -s src/code link; chmod 755 untracked""")
    return alice.project


def damage(user, script, *argv, **options):
    user.ctl("run", *argv, "--", "sh", "-c", script, status=None, **options)


def reasons(user, *argv):
    return [checkpoint["reason"] for checkpoint in user.json("checkpoints", *argv)]


def store_of(user):
    (store,) = STATE.glob(f"checkpoints-1/{user.uid}/*")
    return store


def stored(user):
    while True:
        # Thinning may replace a pack meanwhile.
        with contextlib.suppress(FileNotFoundError):
            return sum(pack.stat().st_blocks * 512 for pack in STATE.glob(f"checkpoints-1/{user.uid}/*/*.pack"))


@contextlib.contextmanager
def list_edited(user):
    """Gives the newest list of checkpoints as text, in a list, while no daemon runs."""
    host("systemctl", "stop", "sandboxd.service")
    store = store_of(user)
    text = [(store / "recent").read_text().split("\n", 1)[1]]
    yield text
    (store / "list").unlink(missing_ok=True)
    (store / "recent").write_text(f"sandboxd checkpoints 1 {hashlib.sha256(text[0].encode()).hexdigest()}\n{text[0]}")
    host("systemctl", "start", "sandboxd.service")


def set_times(user, times):
    times = iter(times)
    with list_edited(user) as text:
        text[0] = re.sub(r"'time': <uint64 \d+>", lambda _: f"'time': <uint64 {int(next(times) * 1e6)}>", text[0])


@pytest.fixture
def skip_ahead(tmp_path):
    """Gives a function that moves the daemon's monotonic clock on."""
    folder = Path("/run/systemd/system/sandboxd.service.d")
    folder.mkdir(parents=True, exist_ok=True)
    ahead = tmp_path / "ahead"
    ahead.touch()
    host("gcc", "-shared", "-fPIC", f'-DAHEAD="{ahead}"', "-o", tmp_path / "clock.so", HERE / "clock.c")
    (folder / "clock.conf").write_text(
        f"[Service]\nEnvironment=LD_PRELOAD={tmp_path}/clock.so ASAN_OPTIONS=verify_asan_link_order=0\n")
    host("systemctl", "daemon-reload")
    host("systemctl", "restart", "sandboxd.service")
    yield lambda seconds: os.truncate(ahead, ahead.stat().st_size + seconds)
    (folder / "clock.conf").unlink()
    host("systemctl", "daemon-reload")
    host("systemctl", "restart", "sandboxd.service")


@pytest.mark.parametrize("script", ["git reset -q --hard; git clean -qfdx", "rm -rf .git", "rm -rf ./* ./.[!.]*",
                                    "printf ONE | dd of=src/code conv=notrunc", "chmod -R 0 src untracked; chmod 0 .",
                                    f"git stash clear; {GIT} commit -qam x; git gc -q --prune=now"])
def test_damage_comes_back_byte_for_byte(alice, repo, script):
    alice.write("project/.env", "dummy-secret")
    before = contents(repo)
    damage(alice, script)
    assert contents(repo) != before
    assert "back at checkpoint 1" in alice.ctl("undo", "--yes").stderr
    assert contents(repo) == before


@pytest.mark.parametrize("seed", range(4))
def test_random_damage(alice, seed):
    program = alice.write("damage.py", (HERE / "damage.py").read_text())
    alice.run("python3", program, str(seed), "80", "--grow")
    for round in range(4):
        before = contents(alice.project)
        done = alice.ctl("run", "--read-only", program, "--", "python3", program, str(seed * 100 + round), "40").stdout
        damaged = contents(alice.project)
        assert int(done) > 0 and damaged != before
        saved = alice.json("undo", "--yes")["saved"]
        assert contents(alice.project) == before, round
        if round % 2:  # the next round starts from the damage
            alice.ctl("undo", "--yes", "--to", str(saved))
            assert contents(alice.project) == damaged, round


def test_undo_lists_and_asks(alice, repo):
    assert alice.json("checkpoints") == [] and "has no checkpoints" in alice.refused("undo")
    alice.start()
    assert "nothing to undo" in alice.ctl("undo").stderr
    alice.sh("rm untracked; echo x >src/code; touch \"$(printf 'new\\033[2J')\"")
    damaged = contents(repo)
    listed = "remove   new\\x1b[2J\nrevert   src/code\nrestore  untracked\n"
    assert alice.ctl("undo", "--dry-run").stdout == listed
    assert "needs --yes" in alice.refused("undo") and "needs --yes" in alice.refused("undo", input="y\n")
    assert "no checkpoint 99" in alice.refused("undo", "--to", "99")
    assert "not a checkpoint's ID" in alice.refused("undo", "--to", "x")
    assert "neither a sandbox nor" in alice.refused("undo", "projcet") and "outside" in alice.refused("undo", "../x")
    for answer, status in ("n", 1), ("y", 0):
        assert contents(repo) == damaged
        terminal = pexpect.spawn(CTL, ["undo"], cwd=repo, env=alice.env, preexec_fn=alice.become, timeout=20)
        terminal.expect(r"restore  untracked.*\[y/N\]")
        terminal.sendline(answer)
        terminal.expect(pexpect.EOF)
        assert terminal.wait() == status
    assert alice.sh("cat untracked") == "notes\n"
    assert reasons(alice) == ["start", "before-undo", "after-undo"]
    assert [(entry["checkpoint"], entry["count"]) for entry in alice.log("--event", "undo")] == [("1", 3)]
    assert alice.ctl("--complete", "undo", "--to", "").stdout.split() == ["1", "2", "3"]


def test_undo_after_more_commands_and_after_an_undo(alice, repo):
    good = contents(repo)
    damage(alice, "rm untracked; touch src/new")
    damage(alice, "git status")  # its checkpoint has the damage, and it refreshes the index
    damaged = contents(repo)
    assert alice.json("undo", "--yes")["checkpoint"]["id"] == 1 and contents(repo) == good
    assert "takes back an earlier undo" in alice.ctl("undo", "--yes").stderr and contents(repo) == damaged
    alice.start()
    alice.ctl("undo", "--yes", "--to", "1")
    alice.sh("rm ignored.local")
    alice.ctl("undo", "--yes")
    assert contents(repo) == good


def test_paths_from_a_subfolder_after_rm(alice, bob, repo):
    alice.write("project/deep/er/file", "text")
    alice.start("box")
    alice.sh("rm -r deep untracked src/code", "box")
    alice.ctl("rm", "box")
    assert reasons(alice, "box") == ["start"] and "no sandbox named" in bob.refused("checkpoints", "box")
    assert "has no checkpoints" in bob.refused("undo", "box", "--yes", cwd="/tmp")
    assert "-edited" in alice.ctl("diff", "./code", cwd=repo / "src").stdout
    alice.ctl("undo", "code", "../deep/er/file", "--yes", cwd=repo / "src")
    assert (repo / "deep/er/file").read_text() == "text" and (repo / "src/code").exists()
    assert not (repo / "untracked").exists()
    shutil.rmtree(repo)
    alice.ctl("undo", "box", "--yes", "--to", "1", cwd="/")
    assert (repo / "untracked").read_text() == "notes\n"


def test_diff_is_a_patch_since_the_start(alice, repo, skip_ahead):
    alice.run("cp", "-a", repo, alice.home / "copy")
    alice.start()
    alice.sh("echo more >>src/code; mv untracked moved; printf '\\0\\1' >binary; echo x >ignored.local")
    skip_ahead(61)
    alice.sh("echo all: >Makefile")
    assert reasons(alice) == ["start", "command"]
    diff = alice.json("diff")
    assert [(file["path"], file["status"], file["risky"]) for file in diff["files"]] == [
        ("Makefile", "added", True), ("binary", "added", False), ("moved", "renamed", False),
        ("src/code", "modified", False)]
    assert (diff["reviewed"], diff["ignored"], diff["since"]["id"]) == (False, 1, 1)
    assert [file["path"] for file in alice.json("diff", "--since", "2")["files"]] == ["Makefile"]
    alice.run("git", "apply", cwd=alice.home / "copy", input=alice.ctl("diff").stdout)
    alice.run("diff", "-r", "-x", ".git", "-x", "*.local", repo, alice.home / "copy")
    alice.start()
    assert alice.ctl("diff").stdout == ""
    alice.start("reviewed", "--review")
    assert alice.ctl("diff", "reviewed", "--since", "1").stdout == alice.ctl("diff", "project", "--since", "1").stdout != ""
    alice.start("apart", "--review", cwd=alice.home / "copy")
    assert "works on a copy" in alice.refused("diff", "apart", "--since", "1")
    assert "works on a copy" in alice.refused("undo", "apart")


def test_hidden_files_come_back_but_are_in_no_patch(alice, repo):
    for number, name in enumerate([".env", "api/.env", "keys/a", "keys/b"]):
        alice.write(f"project/{name}", f"dummy-secret-{number}\n")
    before = contents(repo)
    alice.start("--hide", "/keys/")
    alice.run("sh", "-ec", """echo dummy-secret-new >>.env; git add -f .env; cp api/.env copied; rm api/.env; mv keys open
        echo dummy-secret >>open/b; git config remote.origin.url https://dummy-secret@example.test; echo shown >plain""")
    for _ in "with the sandbox", "without":
        patch = alice.ctl("diff").stdout
        assert "dummy-secret" not in patch and "+shown" in patch and "# .env has changed, and is not shown" in patch
        alice.ctl("rm", "project", status=None)
    alice.ctl("undo", "--yes")
    assert contents(repo) == before


def test_checkpoints_follow_a_quiet_minute_and_a_long_command(alice, skip_ahead):
    alice.start()
    alice.write("project/file", "first")
    alice.sh("true")
    assert reasons(alice) == ["start"]
    skip_ahead(61)
    alice.sh("rm file")
    alice.ctl("undo", "--yes")
    assert (alice.project / "file").read_text() == "first"

    alice.detach("echo second >file; exec sleep 1000")
    eventually(lambda: (alice.project / "file").read_text() == "second\n")
    skip_ahead(301)
    eventually(lambda: reasons(alice)[-1] == "periodic")
    count = len(reasons(alice))
    skip_ahead(301)
    alice.sh("true")
    assert len(reasons(alice)) == count

    alice.ctl("pause")
    alice.write("project/file", "third")
    skip_ahead(61)
    alice.ctl("resume")
    assert reasons(alice)[count:] == ["command"]


def test_running_commands_stand_still_for_an_undo(alice):
    for number in range(300):
        alice.write(f"project/files/{number}", "text")
    alice.start()
    alice.sh("rm -r files")
    watcher = alice.background("echo; until [ -e files ]; do :; done; ls files | wc -l")
    alice.ctl("undo", "--yes")
    assert watcher.communicate(timeout=180)[0] == "300\n"


def test_what_is_not_covered_is_named_and_left_alone(alice, repo):
    for name in "node_modules/a/index.js", "venv/pyvenv.cfg", "target/CACHEDIR.TAG", "build/notes", "lib/node_modules/kept":
        alice.write(f"project/{name}", "text")
    os.truncate(alice.write("project/big.local", "start"), 65 << 20)
    alice.run("git", "add", "lib")
    extra = alice.folder("extra")
    with mounted(repo / "disk", "-t", "tmpfs", "-o", f"uid={alice.uid}", "none"):
        uncovered = alice.start("--read-write", extra)["uncovered"]
        assert {entry["path"] for entry in uncovered} == {"venv", "target", "big.local", "disk", str(extra)}
        assert "big.local (git ignores it, and it is over 64 MiB)" in alice.ctl("status").stdout
        alice.sh("""rm -r build lib .gitignore; touch node_modules/new disk/new; mv big.local untracked; mv venv src/venv2
            mkdir -p new/__pycache__; touch new/module.py""")
        assert alice.json("undo", "--yes")["set_aside"] == ["untracked.kept"]
        assert (repo / "disk/new").exists()
        alice.ctl("rm", "project")
    for name in "build/notes", "lib/node_modules/kept", "node_modules/new", "src/venv2/pyvenv.cfg", "new/__pycache__":
        assert (repo / name).exists()
    assert (repo / "untracked.kept").stat().st_size == 65 << 20 and not (repo / "new/module.py").exists()


def test_a_sandbox_cannot_take_files_out_of_cover(alice, repo):
    os.truncate(alice.write("project/data", "start"), 65 << 20)
    alice.write("project/notes/idea", "first")
    damage(alice, "echo '*' >.gitignore; mv notes aside")
    damage(alice, "mv aside notes; touch notes/CACHEDIR.TAG")
    alice.run("sh", "-ec", "echo second >notes/idea; echo end >>data")
    before = contents(repo)
    damage(alice, "rm -r notes data; truncate -s 70M ignored.local")
    alice.ctl("undo", "--yes")
    assert contents(repo) == before


def test_undo_writes_through_no_link(alice):
    outside = alice.write("outside/file", "theirs")
    cache = alice.write("cache", "cached")
    alice.write("project/folder/file", "mine")
    alice.write("project/linked", "mine")
    before = contents(alice.project)
    damage(alice, "rm -r folder linked; ln -s ../outside folder")
    os.link(cache, alice.project / "linked")
    alice.ctl("undo", "--yes")
    assert contents(alice.project) == before and (outside.read_text(), cache.read_text()) == ("theirs", "cached")
    alice.run("ls", store_of(alice), status=2)
    alice.ctl("run", "--", "ls", store_of(alice), status=2)


def test_worktree_gets_its_repository_back_and_others_keep_their_work(alice, repo):
    alice.run("sh", "-ec", "git branch precious; git worktree add -q ../tree; git worktree add -q ../other")
    tree, other = alice.home / "tree", alice.home / "other"
    first = alice.run("git", "rev-parse", "HEAD").stdout
    damage(alice, f"git branch -D precious; git stash clear; {GIT} commit --allow-empty -m bad; rm .git", cwd=tree)
    alice.run("sh", "-ec", f"echo work >work; git add work; {GIT} commit -qm work", cwd=other)
    alice.run("git", "add", "untracked")
    assert "another worktree uses it" in alice.ctl("undo", "--yes", cwd=tree).stderr
    assert alice.run("git", "rev-parse", "HEAD", "precious", cwd=tree).stdout == first * 2
    assert alice.run("git", "stash", "list").stdout and "A  untracked" in alice.run("git", "status", "--short").stdout
    assert alice.run("sh", "-ec", "git fsck >&2; git status --short; git log -1 --format=%s", cwd=other).stdout == "work\n"
    assert "nothing to undo" in alice.ctl("undo", "--to", "1", cwd=tree).stderr


def test_made_up_worktree_protects_no_branch(alice, repo):
    before = contents(repo)
    damage(alice, f"""{GIT} commit -qm bad; mkdir -p .git/worktrees/x/logs; cd .git/worktrees/x; echo /etc/passwd >gitdir
        cp ../../HEAD .; echo used >logs/HEAD""")
    alice.ctl("undo", "--yes")
    assert contents(repo) == before


def test_subfolder_gets_its_repository_back(alice, repo):
    before = contents(repo)
    damage(alice, "rm -rf ./* ../.git/*", cwd=repo / "src")
    assert not (repo / ".git/HEAD").exists()
    alice.ctl("undo", "--yes", cwd=repo / "src")
    assert contents(repo) == before


def test_interrupted_undo_is_finished_or_taken_back(alice):
    for number in range(4000):
        alice.write(f"project/files/{number}", str(number))
    good = contents(alice.project)
    damage(alice, "rm -r files; touch junk")
    damaged = contents(alice.project)
    undoing = alice.spawn("undo", "--yes")
    deadline = time.monotonic() + 20
    while not (alice.project / "files/1").exists():
        assert time.monotonic() < deadline
    kill_daemon()
    undoing.communicate(timeout=180)
    eventually(lambda: not pids("sandbox-undo"))
    assert contents(alice.project) not in (good, damaged)
    assert "an undo was interrupted" in alice.ctl("run", "--", "true").stderr
    assert "--to 2` takes that back" in alice.ctl("undo", "--yes").stderr and contents(alice.project) == good
    alice.ctl("undo", "--yes", "--to", "2")
    assert contents(alice.project) == damaged


def test_damaged_contents_are_never_believed(alice):
    alice.write("project/a", "first text")
    damage(alice, "echo second text >b")
    damage(alice, "rm a b")
    kill_daemon()
    assert reasons(alice) == ["run", "run"]

    def spoil(pack, text):
        path = store_of(alice) / pack
        path.write_bytes(path.read_bytes().replace(text, bytes(len(text))))
    with list_edited(alice) as text:  # as after a power cut, before the second pack had reached the disk
        text[0] = re.sub(r"'first-unsynced': <uint64 \d+>", "'first-unsynced': <uint64 1>", text[0])
        text[0] = re.sub(r"'boot': <'[^']*'>", "'boot': <'another'>", text[0])
        spoil("2.pack", b"second text")
    assert [checkpoint["id"] for checkpoint in alice.json("checkpoints")] == [1]
    spoil("1.pack", b"first text")
    assert "copy is damaged" in alice.ctl("undo", "--yes", status=1).stderr and os.listdir(alice.project) == []


def test_thinning_keeps_the_last_good_state_and_all_expire(alice, skip_ahead):
    for number in range(5):
        alice.write(f"project/file{number}", "text")
    alice.start()
    for number in range(6):
        alice.write("project/work", os.urandom(200000))
        if number == 2:
            good = contents(alice.project)
        skip_ahead(61)
        alice.sh("rm file*" if number == 2 else "true")
    size = stored(alice)
    began = time.time() // HOUR * HOUR - 3 * HOUR
    alice.ctl("rm", "project")
    set_times(alice, [began + 60 * number for number in range(7)])
    eventually(lambda: [checkpoint["id"] for checkpoint in alice.json("checkpoints")] == [1, 4, 7])
    eventually(lambda: stored(alice) < size - 700000)
    alice.ctl("undo", "--yes", "--to", "4")
    assert contents(alice.project) == good

    set_times(alice, [time.time() - 7 * DAY - 1] * 5)
    eventually(lambda: not list(STATE.glob(f"checkpoints-1/{alice.uid}/*")))
    assert alice.json("checkpoints") == []


def test_unchanged_and_moved_contents_are_stored_once(alice):
    alice.write("project/folder/large", os.urandom(3 << 20))
    for script in "mv folder moved", "touch moved/large", "true":
        damage(alice, script)
    sizes = [checkpoint["size"] for checkpoint in alice.json("checkpoints")]
    assert len(sizes) == 3 and 3 << 20 < sizes[0] <= stored(alice) < 4 << 20
    alice.ctl("checkpoints", "--delete", "1")
    alice.run("rm", "-r", "moved")
    alice.ctl("undo", "--yes")
    assert (alice.project / "moved/large").stat().st_size == 3 << 20
    alice.ctl("checkpoints", "--delete", "all")
    assert stored(alice) == 0 and alice.json("checkpoints") == []


def test_quota_counts_them_and_a_missing_one_is_announced(alice, policy, skip_ahead):
    alice.write("project/first", os.urandom(3 << 20))
    alice.start()
    policy("UserDiskMax=4M")
    alice.write("project/second", os.urandom(2 << 20))
    skip_ahead(61)
    assert "no room for 'second'" in alice.ctl("exec", "--", "true").stderr
    assert {"path": "second", "reason": "there is no room for it"} in alice.json("status")["uncovered"]
    for number in range(3):
        alice.write(f"project/small{number}", os.urandom(500000))
    said = alice.ctl("run", "--", "sh", "-c", "echo running >&2").stderr
    assert re.fullmatch("sandboxctl: no checkpoint was taken.*UserDiskMax.*\nrunning\n", said)
    skip_ahead(61)
    assert "no checkpoint was taken" in alice.ctl("exec", "--", "true").stderr
    assert "no room" in alice.json("status")["checkpoint_problem"] and alice.log("--event", "checkpoint")
    alice.ctl("undo", "--yes", "--to", "1")
    assert os.listdir(alice.project) == ["first"]


def test_sandboxes_without_checkpoints(alice):
    alice.write("project/file", "text")
    for mode in "--review", "--read-only-workspace", "--no-checkpoints":
        alice.ctl("run", mode, "--", "true")
    assert alice.start("--no-checkpoints")["checkpoints"] is False
    alice.sh("touch plain .envrc")
    assert alice.json("checkpoints") == [] and "made with --no-checkpoints" in alice.refused("undo", "--yes")
    assert [file["path"] for file in alice.json("diff")["files"]] == [".envrc"]
    assert alice.start("other")["checkpoints"] is True
    assert "without --no-checkpoints" in alice.refused("start", "other", "--no-checkpoints")


def test_damage_from_an_image(dave):
    dave.write("project/folder/file", "text")
    before = contents(dave.project)
    dave.ctl("run", "--image", "debian", "--", "sh", "-ec", "rm -r folder; mkdir -m 0 made")
    dave.ctl("undo", "--yes")
    assert contents(dave.project) == before


def test_agent_and_python_have_checkpoints(alice):
    alice.write(".config/sandboxd/agents/quiet.conf", "[Agent]\nCommand=true\n")
    alice.ctl("agent", "quiet")
    assert reasons(alice) == ["agent"]
    program = """import sandboxd
box = sandboxd.Sandbox.connect()
box.run("echo text >new")
print(box.diff().patch.endswith(b"+text\\n"), box.diff(since=1).count)
with sandboxd.Sandbox.create(checkpoints=False) as other:
    other.diff()"""
    done = alice.run("python3", "-Bc", program, env={"PYTHONPATH": str(SOURCE / "clients/python")}, status=1)
    assert done.stdout == "True 1\n" and "has no checkpoints" in done.stderr


def test_huge_sparse_files_do_not_stall_an_undo(alice, repo):
    good = contents(repo)
    damage(alice, "rm untracked; truncate -s 1T big src/code")
    alice.ctl("undo", "--yes")
    for name in "big", "src/code.kept":
        (repo / name).unlink()
    assert contents(repo) == good


def test_a_linked_hook_comes_back_while_a_command_runs(alice, repo):
    alice.run("sh", "-ec", "echo true >check; chmod +x check; ln -s ../../check .git/hooks/pre-commit")
    alice.start()
    alice.detach("sleep 600")
    alice.sh("rm -rf .git || true")
    alice.ctl("undo", "--yes")
    alice.ctl("stop")
    assert sorted(path.name for path in (repo / ".git/hooks").glob("pre-commit*")) == ["pre-commit", "pre-commit.sample"]


def test_checkpoints_follow_a_moved_workspace(alice, repo):
    good = contents(repo)
    alice.start()
    alice.sh("rm -r src")
    alice.ctl("stop")
    moved = repo.rename(alice.home / "moved")
    alice.ctl("set", "project", "--workspace", moved, cwd=moved)
    alice.ctl("undo", "--yes", cwd=moved)
    assert contents(moved) == good


def test_undo_in_a_moved_workspace_says_how_to_follow(alice, repo):
    alice.start()
    alice.ctl("stop")
    assert "set NAME --workspace DIR" in alice.refused("undo", cwd=repo.rename(alice.home / "moved"))


def test_an_uncovered_file_that_has_gone_is_named_and_not_skipped(alice, repo):
    os.truncate(alice.write("project/big.local", "start"), 70 << 20)
    alice.write("project/node_modules/a", "text")
    damage(alice, "true")
    alice.write("project/untracked", "my edit")
    alice.start()
    alice.sh("rm -r big.local node_modules; git status")
    lost = "big.local has gone and cannot be recovered"
    said = alice.ctl("diff").stderr
    assert lost in said and "nothing has changed" not in said
    assert [file["path"] for file in alice.json("diff")["lost"]] == ["big.local"]
    said = alice.ctl("undo", "--yes", status=1).stderr
    assert lost in said and "--to 1" in said and reasons(alice) == ["run", "start"]
    alice.sh("rm src/code")
    assert lost in alice.ctl("undo", "--yes", status=1).stderr
    assert (repo / "src/code").exists() and (repo / "untracked").read_text() == "my edit"

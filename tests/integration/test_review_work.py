"""A review keeps all work: ignored files that matter, and every kind of state in a repository."""
import os
import subprocess

import pexpect
import pytest

from harness import CTL, host, tree
from test_review import changed, on_host

SETTINGS = """[user]
name = Alice
email = alice@example.test
[init]
defaultBranch = main
[protocol "file"]
allow = always
"""
NEW_GIT = "/opt/clients/git/bin"


@pytest.fixture
def repo(alice):
    alice.write(".gitconfig", SETTINGS)
    on_host(alice, """git init -q; mkdir src; seq 30 >src/main; echo other >src/other; echo 1,2 >results.csv
        printf 'data/\\nlib/\\nout/\\n.worktrees/\\n*.log\\n' >.gitignore; git add .; git commit -qm first""")
    return alice.project


@pytest.fixture
def submodule(alice, repo):
    on_host(alice, """git init -q ../upstream; cd ../upstream; echo one >part; echo kept >notes.log; git add .
        git commit -qm part; cd ../project; git submodule -q add ../upstream vendor/part; git commit -qm submodule""")
    return repo / "vendor/part"


def subjects(user, pattern="refs/heads/sandbox", **options):
    return set(on_host(user, f"git for-each-ref --format='%(subject)' '{pattern}'", **options).splitlines())


def applies_and_goes(user, *options):
    assert "never applied" in user.refused("rm", "project")
    told = user.ctl("apply", *options).stderr
    user.ctl("rm", "project")
    return told


@pytest.mark.parametrize("script, arrives", [
    ("mkdir data; mv results.csv data/", {"data/results.csv": "1,2\n"}),
    ("mkdir -p data/a; mv results.csv data/a/renamed; echo noise >data/other", {"data/a/renamed": "1,2\n"}),
    ("mkdir data; mv results.csv data/; echo 3,4 >>data/results.csv", {"data/results.csv": "1,2\n3,4\n"}),
    ("mv results.csv results.log", {"results.log": "1,2\n"}),
    ("mv src lib; rm lib/main", {"lib/other": "other\n"}),
    ("git mv src lib; echo edited >lib/main; mv lib/other lib/x; echo x >lib/x; git add -f lib; echo noise >lib/y",
     {"lib/main": "edited\n", "lib/x": "x\n"}),
    ("echo forced >run.log; git add -f run.log; git commit -qm log; echo noise >other.log", {"run.log": "forced\n"}),
])
def test_files_that_go_where_git_ignores_them_arrive(alice, repo, script, arrives):
    alice.start("--review")
    alice.sh(script)
    applies_and_goes(alice)
    ignored = on_host(alice, "git ls-files --others --ignored --exclude-standard").split()
    assert {path: (repo / path).read_text() for path in ignored} == arrives


def test_a_stored_listing_hides_no_change(alice, repo):
    def found(name="project"):
        diff = alice.json("diff", name)
        return diff["ignored"], [commit["repository"] for commit in diff["commits"]]

    sandbox = alice.start("--review")
    alice.sh("for n in $(seq 40); do mkdir -p out/$n/deep; (cd out/$n/deep; seq 110 | xargs touch); done; sleep 0.05")
    assert found() == (4400, [])
    listing, = alice.home_of(sandbox).parent.glob("tree-*/data.listing")
    alice.sh("rm -r out/1 out/2/deep/1; mv out/3 out/moved; touch out/4/deep/new out/5/new")
    assert found() == (4291, [])
    alice.sh("git init -q out/6/deep/inner; git -C out/6/deep/inner commit -qm first --allow-empty")
    expected = found()
    assert expected[1] == ["out/6/deep/inner"]
    listing.write_bytes(listing.read_bytes()[:5000])
    assert found() == expected
    alice.ctl("fork", "project", "copy")
    assert found("copy") == expected
    alice.sh("touch out/7/deep/1 out/7/deep/new", "copy")
    assert found("copy") == (expected[0] + 1, expected[1])


def test_an_ignored_path_is_named_and_comes_by_name(alice, repo):
    on_host(alice, "mkdir data; echo old >data/old; echo same >data/same")
    alice.start("--review")
    alice.sh("mkdir -p out/deep; echo x >out/r.csv; echo y >out/deep/y; echo new >data/old; echo noise >src/run.log")
    assert "left out 4 ignored files: data, out, src/run.log" in alice.ctl("diff").stderr
    assert "out" in alice.ctl("apply").stderr and "has no change" in alice.refused("apply", "project", "src")
    assert "+x" in alice.ctl("diff", "project", "out").stdout
    alice.ctl("apply", "project", "out/r.csv")
    assert os.listdir(repo / "out") == ["r.csv"]
    alice.ctl("apply", "project", "out", "data")
    assert on_host(alice, "cat out/r.csv out/deep/y data/old") == "x\ny\nnew\n"
    assert alice.json("diff")["ignored_paths"] == ["src/run.log"]


@pytest.mark.parametrize("script, subject", [
    ("git tag -a v1 -m released", "released"),
    ("git tag v1", "first"),
    ("git notes add -m remark", "Notes added by 'git notes add'"),
    ("git worktree add -q --detach /tmp/away; git -C /tmp/away commit -qm away --allow-empty", "away"),
    ("echo staged >src/other; git add src; git show HEAD:src/other >src/other", "Staged work"),
    ("git update-ref refs/own/thing $(git commit-tree -m own HEAD:)", "own"),
    ("git switch -qc side; git commit -qm packed --allow-empty; git switch -q main; git gc -q", "packed"),
])
def test_each_kind_of_state_counts_and_arrives(alice, repo, script, subject):
    alice.start("--review")
    alice.sh(script)
    assert changed(alice) == {} and len(alice.json("diff")["commits"]) == 1
    applies_and_goes(alice)
    assert subjects(alice, "refs/*/sandbox/*") == {subject}
    on_host(alice, "git fsck")


def test_looking_around_is_no_work(alice, repo):
    on_host(alice, """git commit -qm second --allow-empty; git tag v0; echo aside >src/other; git stash -q
        echo staged >src/other; git add src; echo mine >src/other; git clone -q . ../upstream""")
    alice.start("--review", "--read-only", "../upstream")
    alice.sh("""git status; git branch idea; git worktree add -q .worktrees/clean HEAD~1; git branch older HEAD~1
        git hash-object -w /etc/passwd; git clone -q ../upstream out/clone; git pack-refs --all""")
    assert alice.json("diff")["commits"] == []
    alice.ctl("rm", "project")


def test_work_in_an_ignored_worktree(alice, repo):
    on_host(alice, "git worktree add -q .worktrees/mine")
    alice.start("--review")
    alice.sh("""git worktree add -q .worktrees/x; cd .worktrees/x; echo edit >src/other; echo new >new; rm results.csv
        echo noise >run.log; cd ../mine; echo there >src/other; echo noise >run.log""")
    assert changed(alice) == {".worktrees/mine/src/other": "modified"}
    assert "worktrees/x has uncommitted work" in alice.ctl("diff").stderr
    applies_and_goes(alice)
    assert (repo / ".worktrees/mine/src/other").read_text() == "there\n"
    assert on_host(alice, "git diff --name-status HEAD sandbox/project+worktrees-x-uncommitted").split() == [
        "A", "new", "D", "results.csv", "M", "src/other"]


def test_commits_in_a_submodule_arrive(alice, repo, submodule):
    alice.start("--review")
    alice.sh("cd vendor/part; git switch -qc side; git commit -qm aside --allow-empty; git switch -q -")
    assert [(each["repository"], each["ref"]) for each in alice.json("diff")["commits"]] == [
        ("vendor/part", "refs/heads/side")]
    alice.sh("cd vendor/part; echo more >>notes.log; git commit -qam bumped; cd ../..; git commit -qam bump")
    assert changed(alice) == {"vendor/part/notes.log": "modified"}
    applies_and_goes(alice)
    assert subjects(alice, cwd=submodule) == {"aside", "bumped"}
    assert on_host(alice, "git -C vendor/part log -1 --format=%s $(git rev-parse sandbox/project:vendor/part)") == "bumped\n"


@pytest.mark.parametrize("place", ["nested", "out/nested", "."])
def test_a_repository_made_inside_arrives(alice, repo, place):
    if place == ".":
        on_host(alice, "rm -rf .git")
    alice.start("--review")
    alice.sh(f"""git init -q {place}; cd {place}; echo x >file; git add .; git commit -qm made
        git remote add origin2 https://example.test/x; git branch side $(git commit-tree -m aside HEAD:)""")
    applies_and_goes(alice)
    there = {"cwd": repo / place}
    assert subjects(alice, "refs/heads", **there) == {"made", "aside"}
    assert on_host(alice, "git fsck; git branch --show-current; git remote; git diff --cached", **there) == "main\norigin2\n"
    assert on_host(alice, "git rev-parse --show-toplevel", **there).strip() == str((repo / place).resolve())


def test_a_new_repositorys_risky_settings_wait(alice, repo):
    alice.start("--review")
    alice.sh(f"""git init -q nested; cd nested; git commit -qm made --allow-empty
        git config core.pager 'touch {alice.home}/ran'""")
    assert "wait for --include-risky" in alice.ctl("apply").stderr and not (repo / "nested/.git").exists()
    applies_and_goes(alice, "--include-risky")
    assert on_host(alice, "cd nested; git log --format=%s; git config core.pager") == f"made\ntouch {alice.home}/ran\n"


@pytest.mark.skipif(not os.path.exists(NEW_GIT), reason="needs a newer git, from micromamba")
@pytest.mark.parametrize("format", ["--ref-format=reftable", "--object-format=sha256"])
def test_other_formats(alice, format):
    alice.write(".gitconfig", SETTINGS)
    alice.env["PATH"] = f"{NEW_GIT}:/usr/bin:/bin"
    on_host(alice, f"git init -q {format}; echo one >a; git add .; git commit -qm first")
    alice.start("--review")
    alice.sh(f"""PATH={NEW_GIT}:$PATH; git switch -qc side; git commit -qm aside --allow-empty; git switch -q main
        echo theirs >b; git add b; git commit -qm theirs""")
    on_host(alice, "echo two >a; git commit -qam mine")
    alice.ctl("sync")
    assert alice.sh(f"PATH={NEW_GIT}:$PATH; git status --short; git fsck; cat a") == "two\n"
    applies_and_goes(alice, "--commits")
    assert "aside" in subjects(alice) and on_host(alice, "git status --short; cat a b") == "two\ntheirs\n"


def test_a_repository_that_git_cannot_read_counts_as_work(alice, repo):
    alice.start("--review")
    alice.sh("git commit -qm hidden --allow-empty; echo damaged >.git/packed-refs")
    assert "may hold work" in alice.ctl("diff").stderr and "never applied" in alice.refused("rm", "project")
    assert "but not the commits" in alice.refused("apply")
    alice.sh("rm .git/packed-refs")
    applies_and_goes(alice)
    assert subjects(alice) == {"hidden"}


@pytest.mark.parametrize("trap", [
    "echo $HOME/private/.git/objects >.git/objects/info/alternates; echo $ID >.git/refs/heads/stolen",
    "rm -r .git/objects/pack; ln -s $HOME/private/.git/objects/pack .git/objects/pack; echo $ID >.git/refs/heads/stolen",
    "ln -s $HOME/private/.git/refs/heads/main .git/refs/heads/stolen",
    "rm -r .git/logs; ln -s $HOME/private .git/logs",
    "echo $HOME/private/.git >.git/commondir",
    """git worktree add -q .worktrees/x; cd .worktrees/x; git init -q inner; echo '* filter=f' >inner/.gitattributes
        git -C inner add .; git -C inner commit -qm inner; git add inner; echo '# x' >>inner/.gitattributes
        cp inner/.gitattributes .
        for git in 'git -C inner' git; do for key in core.fsmonitor filter.f.clean; do
            $git config $key "touch $HOME/private/ran #"; done; done""",
])
def test_the_hosts_git_is_not_led_elsewhere(alice, repo, trap):
    secret = on_host(alice, """git init -q ../private; cd ../private; echo dummy-secret >key; git add .; git commit -qm key
        git repack -qad; git rev-parse HEAD""").strip()
    before = tree(alice.home / "private")
    alice.start("--review")
    alice.sh(f"git commit -qm honest --allow-empty; ID={secret}; {trap}")
    on_host(alice, "echo mine >mine; git add mine; git commit -qm mine")
    for verb in "diff", "sync", "apply":
        alice.ctl(verb, status=None)
    on_host(alice, f"git cat-file -e {secret}", status=1)
    assert tree(alice.home / "private") == before


@pytest.mark.parametrize("options", [[], ["--include-risky"]])
def test_a_folder_that_only_looks_like_gits_is_not_synced(alice, repo, options):
    on_host(alice, "git init -q ../private; cd ../private; echo dummy-secret >key; git add .; git commit -qm key")
    alice.start("--review")
    alice.sh("""mkdir -p fake/objects fake/refs; touch fake/objects/k fake/refs/k; echo 'ref:  refs/heads/main' >fake/HEAD
        echo $HOME/private/.git >fake/commondir; echo 'fake/HEAD working-tree-encoding=UTF-16LE' >.gitattributes
        git add .; git commit -qm fake; git init -q x; git -C x commit -qm nested --allow-empty""")
    told = alice.ctl("apply", "--commits", *options).stderr
    assert ("held back as risky: .gitattributes" in told) != bool(options) == (repo / "fake/HEAD").exists()
    alice.sh("rm -r fake/commondir x/.git; echo 'gitdir: ../fake' >x/.git")
    alice.ctl("sync")
    assert alice.sh("git --git-dir=fake for-each-ref; find fake/objects -type f") == "fake/objects/k\n"


@pytest.mark.parametrize("hide, arrives", [([], True), (["--hide", "secret"], False)])
def test_a_hidden_repository_is_not_synced(alice, repo, hide, arrives):
    on_host(alice, "git init -q x; git init -q secret; git -C secret commit -qm dummy-secret --allow-empty")
    alice.start("--review", *hide)
    alice.sh("git init -q secret; rm -r x/.git; echo 'gitdir: ../secret/.git' >x/.git")
    alice.ctl("sync")
    assert ("dummy-secret" in alice.sh("git -C secret log --remotes")) == arrives


def test_a_worktrees_folder_is_no_new_repository(alice, repo):
    state = "git log --format=%s main; cat .git/config .git/worktrees/other/HEAD"
    before = on_host(alice, f"git worktree add -q ../other; {state}")
    alice.start("--review")
    alice.sh("""git init -q /tmp/new; git -C /tmp/new commit -qm planted --allow-empty
        git -C /tmp/new config remote.origin.pushurl https://example.test/theirs; rm -r /tmp/new/.git/hooks
        rm -r .git/worktrees/other; cp -r /tmp/new/.git .git/worktrees/other""")
    alice.ctl("apply", status=None)
    assert on_host(alice, state) == before


@pytest.mark.parametrize("move, place", [("mv out/a out/b", "out/b"), ("mv out data", "data/a"),
                                         ("mv out/a out/b; touch out/b/file; git -C out/b status", "out/b")])
def test_a_repository_that_moves_after_a_restore_keeps_its_commits(alice, repo, move, place):
    alice.start("--review")
    alice.sh("git init -q out/a; cd out/a; echo x >file; git add .; git commit -qm made")
    alice.ctl("snapshot", "project", "one")
    alice.ctl("restore", "project", "one")
    alice.sh(move)
    applies_and_goes(alice)
    assert subjects(alice, cwd=repo / place) == {"made"}


@pytest.mark.parametrize("then", ["git tag mine", "git tag -am mine mine; git checkout -q v0; git gc -q"])
@pytest.mark.parametrize("where", ["true", "git worktree add -q --detach ../linked; cd ../linked"])
def test_a_tagged_commit_in_a_clone_counts(alice, repo, where, then):
    on_host(alice, "git tag v0 $(git commit-tree -m release HEAD:)")
    alice.start("--review")
    alice.sh("git clone -q --branch v0 . out/clone")
    assert alice.json("diff")["commits"] == []
    alice.sh(f"cd out/clone; {where}; git commit -qm made --allow-empty; {then}")
    applies_and_goes(alice)
    assert subjects(alice, cwd=repo / "out/clone") == {"made"}


def test_a_fifo_for_an_object_does_not_hold_up_a_forced_removal(alice, repo):
    alice.start("--review")
    alice.sh("""git commit -qm made --allow-empty; file=.git/objects/$(git rev-parse HEAD | sed 's,^..,&/,')
        rm -f $file; mkfifo $file""")
    assert "its copy of the project" in alice.ctl("rm", "--force", "project").stderr


def terminal(user, *argv):
    return pexpect.spawn(CTL, list(argv), cwd=user.project, env=user.env, preexec_fn=user.become, encoding="utf-8")


def test_apply_asks_about_what_the_diff_did_not_show(alice, repo):
    def apply(*argv, answer=None):
        asking = terminal(alice, "apply", *argv)
        if answer is not None:
            asking.expect("Apply them too")
            asking.sendline(answer)
        shown = (asking.before or "") + asking.read()
        asking.close()
        return asking.exitstatus, shown
    alice.start("--review")
    alice.sh("echo seen >seen; echo seen >Makefile; echo seen >results.csv")
    terminal(alice, "diff").read()
    alice.sh("echo unseen >results.csv; git commit -qm unseen --allow-empty")
    alice.ctl("diff", stderr=subprocess.DEVNULL)
    status, shown = apply(answer="")
    assert status == 1 and "modified results.csv" in shown and "refs/heads/main" in shown and "added seen" not in shown
    assert on_host(alice, "git status --short; git branch --list 'sandbox/*'") == ""
    assert apply("project", "seen")[0] == 0 and apply(answer="y")[0] == 0 and apply("--include-risky")[0] == 0
    assert on_host(alice, "cat seen Makefile results.csv") == "seen\nseen\nunseen\n"


@pytest.mark.parametrize("options", [[], ["--commits"]])
def test_undo_takes_an_apply_back(alice, repo, options):
    state = "git status --short --branch; git for-each-ref; cat src/other"
    alice.start("--review")
    alice.sh("echo first >src/other; git commit -qam one")
    alice.ctl("apply", *options)
    on_host(alice, "echo mine >mine")
    before = on_host(alice, state)
    alice.sh("echo second >src/other; git rm -q results.csv; git commit -qam two")
    alice.ctl("apply", *options)
    assert [each["reason"] for each in alice.json("checkpoints", "project")] == ["before-apply"] * 2
    alice.ctl("undo", "--yes")
    assert on_host(alice, state) == before
    assert changed(alice) == {"src/other": "modified", "results.csv": "deleted"}
    applies_and_goes(alice, *options)
    assert (repo / "src/other").read_text() == "second\n" and subjects(alice) == {"two"}


def test_undo_after_a_sync_makes_the_commits_unapplied_again(alice, repo):
    alice.start("--review")
    alice.sh("git commit -qm theirs --allow-empty")
    alice.ctl("apply", "--commits")
    alice.ctl("sync")
    alice.ctl("undo", "--yes")
    applies_and_goes(alice, "--commits")
    assert subjects(alice, "refs/heads/main") == {"theirs"}


def test_undo_reaches_a_sandbox_in_the_trash(alice, repo):
    alice.start("--review")
    alice.sh("echo work >work")
    applies_and_goes(alice)
    alice.ctl("undo", "--yes")
    host("systemctl", "restart", "sandboxd.service")
    alice.ctl("trash", "restore", "project")
    applies_and_goes(alice)
    assert (repo / "work").read_text() == "work\n"


def test_undo_reaches_a_snapshot(alice, repo):
    alice.start("--review")
    alice.sh("echo work >work")
    alice.ctl("apply")
    alice.ctl("snapshot", "project", "one")
    alice.ctl("undo", "--yes")
    alice.ctl("restore", "project", "one")
    assert changed(alice) == {"work": "added"}

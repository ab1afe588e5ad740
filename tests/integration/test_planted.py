"""Nothing that a sandbox writes makes the host's git run a program, unless the user applies it."""
import pytest

from harness import eventually
from test_direct import GIT, named, repo  # noqa: F401

PLANT = """plant() { mkdir -p $(dirname $1); printf '#!/bin/sh\\ntouch ~/ran\\n' >$1; chmod +x $1; }
plant ~/project/program
"""
MONITOR = "core.fsmonitor ~/project/program"
COMMIT = f"{GIT} commit -q --allow-empty -m host"
FAKE = f"cp -r .git ~/fake; git config -f ~/fake/config {MONITOR}; mv ~/fake {{}}"
PRETEND = "mkdir -p {0}/objects {0}/refs; touch {0}/HEAD; sleep 1"
WATCHMAN = ".git/hooks/query-watchman"
TWO = f"echo 2 >file; {GIT} commit -qam 2; echo 3 >file; {GIT} commit -qam 3"
SUBMODULE = f"""git clone -q . ../part; git -c protocol.file.allow=always submodule -q add ../part; {GIT} commit -qm sub"""
# What the host prepares, what the sandbox does, and the host's git that would then run the program.
CASES = {
    "a setting": ("", f"git config {MONITOR}", "git status"),
    "a setting written in place": ("", "printf '[core]\\nfsmonitor=~/project/program\\n' >>.git/config", "git status"),
    "an include": ("", f"git config -f more {MONITOR}; git config include.path ../more", "git status"),
    "an included file": ("touch more; git config include.path ../more", f"git config -f more {MONITOR}", "git status"),
    "a file that is included six deep": (
        "for n in 1 2 3 4 5; do git config -f c$n include.path c$((n + 1)); done; git config include.path ../c1",
        f"git config -f c6 {MONITOR}", "git status"),
    "a missing included file": ("git config include.path ../more", f"git config -f more {MONITOR}", "git status"),
    "a program that a setting names": ("echo true >watch; chmod +x watch; git config core.fsmonitor ./watch",
                                       "cp program watch", "git status"),
    "a missing program": ("git config core.fsmonitor tools/watch", "plant tools/watch", "git status"),
    "a program below $HOME": ("echo true >watch; git config --global core.fsmonitor 'sh \"$HOME\"/project/watch'",
                              "cp program watch", "git status"),
    "an alias's program": ("echo true >x; git config --global alias.x '!sh ${HOME}/project/x'", "cp program x", "git x"),
    "a link in the place of a program": ("mkdir t; cp /bin/true t/show; git config diff.external t/show",
                                         "mv t old; mkdir t; ln -s /bin/sh t/show; cp program file", "git diff"),
    "a link in a folder that passes for git's": (
        "mkdir t; cp /bin/true t/show; git config diff.external t/show",
        f"mv t old; {PRETEND.format('t')}; ln -s /bin/sh t/show; cp program file", "git diff"),
    "a link of the user's that is moved": (
        "mkdir t v; cp /bin/true t/show; ln -s /bin/sh v/sh; git config diff.external t/show; git config core.pager v/sh",
        "mv t old; mkdir t; mv v/sh t/show; cp program file", "git diff"),
    "a missing script": ("git config core.fsmonitor 'sh tools/watch'", "plant tools/watch; git config a.b c", "git status"),
    "a program where a folder was": ("mkdir -p tools/watch; git config core.fsmonitor tools/watch",
                                     "rmdir tools/watch; plant tools/watch", "git status"),
    "a program where a git folder was": (
        "git config core.fsmonitor tools/watch",
        f"{PRETEND.format('tools/watch')}; rm -r tools/watch; sleep 1; plant tools/watch", "git status"),
    "hooks in a folder that passes for git's": ("git config core.hooksPath h",
                                                f"{PRETEND.format('h')}; plant h/pre-commit", COMMIT),
    "a program with a quoted name": ("git config core.fsmonitor \"'$PWD/R&D/watch' -q\"", "plant 'R&D/watch'", "git status"),
    "a program with a space, which no shell runs": ("git config gpg.program \"$PWD/my tools/sign\"", """
        mkdir 'my tools'; cp program 'my tools/sign'""", f"{COMMIT} -S"),
    "a program below the top": ("git config core.fsmonitor '\"$(git rev-parse --show-toplevel)/t/watch\"'",
                                "plant t/watch", "git status"),
    "a program before a redirection": ("git config core.fsmonitor 't/watch>/dev/null'", "plant t/watch", "git status"),
    "a program in a git folder that is made anew": (
        f"cp /bin/false {WATCHMAN}; git config core.fsmonitor {WATCHMAN}",
        f"rm -rf .git; rm -rf .git; git init -q; git config core.fsmonitor {WATCHMAN}; plant {WATCHMAN}", "git status"),
    "a program in a nested git folder": (f"git config --global core.fsmonitor {WATCHMAN}",
                                         f"git clone -q . new; plant new/{WATCHMAN}; git add new", "git status"),
    "a hook that a link led to before": ("git config core.hooksPath s/h", """
        plant d/pre-commit; mkdir -p s/h; ln -s ../../d/pre-commit s/h/pre-commit; touch x; sleep 2
        mv s old; mkdir -p s/h; cp d/pre-commit s/h/""", COMMIT),
    "a program that was a link": ("ln -s /bin/true watch; git config core.fsmonitor ./watch",
                                  "rm watch; cp program watch", "git status"),
    "the user's linked settings": (
        "mkdir git; touch git/config; ln -sf project/git/config ~/.gitconfig",
        f"mv git old; sleep 1; mkdir git; git config -f git/config {MONITOR}", "git status"),
    "a missing include behind a link": (
        "mkdir git; ln -s project/git ~/git; git config --global include.path git/local",
        f"git config -f git/local {MONITOR}", "git status"),
    "an include beside a linked folder": (
        "mkdir git; echo '[include]path=../more' >git/config; ln -s project/git ~/git;"
        "git config --global include.path git/config", f"git config -f more {MONITOR}", "git status"),
    "hooks that the user's linked settings name": (
        "mkdir h; git config -f settings core.hooksPath '~/project/h'; ln -sf project/settings ~/.gitconfig",
        "plant h/pre-commit", COMMIT),
    "the hooks of the user's other repositories": (
        "mkdir h; git config --global core.hooksPath ~/project/h; git config core.hooksPath own; git init -q ../other",
        "plant h/pre-commit", f"cd ../other; {COMMIT}"),
    "a script without a slash": ("echo true >watch; git config core.fsmonitor 'sh -e watch'", "cp program watch",
                                 "git status"),
    "a script after an option": ("git config core.fsmonitor 'sh -C t/watch'", "plant t/watch", "git status"),
    "a work tree among a git folder's data": ("git config --global core.hooksPath h", f"""
        {PRETEND.format('x.git')}; git clone -q . x.git/objects/new; git add x.git/objects/new
        plant x.git/objects/new/h/post-index-change; touch x.git/objects/new/file""", "git status"),
    "a copy of the user's linked hook": ("touch check; ln -s ../../check .git/hooks/pre-commit", """
        git init -q new; plant new/check; sleep 1; ln -s ../../check new/.git/hooks/pre-commit""", f"cd new; {COMMIT}"),
    "a program that a link led to before": ("git config --global core.fsmonitor t/watch; git config core.hooksPath s/h", """
        plant new/t/watch; mkdir -p s/h; ln -s ../../new/t/watch s/h/pre-commit; touch x; sleep 2
        git clone -q . /tmp/new; cp -r /tmp/new/. new; git add new""", "git status"),
    "settings written through a second name": ("", """
        git clone -q . new; git add new; mkdir far; ln new/.git/config far/twin; sleep 1
        printf '[core]\\nfsmonitor=~/project/program\\n' >>far/twin; rm far/twin""", "git status"),
    "a hook with a second name": ("mkdir far; echo true >far/check; chmod +x far/check; ln far/check .git/hooks/pre-commit",
                                  "cat program >far/check", COMMIT),
    "a program with a second name": (
        "mkdir far t; echo true >t/watch; chmod +x t/watch; ln t/watch far/twin; git config core.fsmonitor t/watch",
        "cat program >far/twin", "git status"),
    "a worktree's setting": ("", f"git config extensions.worktreeConfig true; git config --worktree {MONITOR}",
                             "git status"),
    "a remote": ("git config protocol.ext.allow always", "git remote add origin ext::$PWD/program", "git fetch"),
    "a filter": ("git config filter.f.clean ~/other; printf '#!/bin/sh\\ntouch ~/ran' >~/other; chmod +x ~/other",
                 "echo '* filter=f' >.git/info/attributes", "touch file; git add file"),
    "commondir": ("", FAKE.format(".git/refs/fake") + "; echo refs/fake >.git/commondir", "git status"),
    "a hook": ("", "plant .git/hooks/pre-commit", COMMIT),
    "a linked hook": ("", "ln -s ../../program .git/hooks/pre-commit", COMMIT),
    "a new folder of hooks": ("", "rm -r .git/hooks; plant .git/refs/h/pre-commit; mv .git/refs/h .git/hooks", COMMIT),
    "the script of a linked hook": ("echo true >check; chmod +x check; ln -s ../../check .git/hooks/pre-commit",
                                    "cp program check", COMMIT),
    "core.hooksPath": ("mkdir h; git config core.hooksPath h", "plant h/pre-commit", COMMIT),
    "a missing core.hooksPath": ("git config core.hooksPath tools/h", "plant tools/h/pre-commit", COMMIT),
    "a replaced core.hooksPath": ("mkdir -p tools/h; git config core.hooksPath tools/h",
                                  "mv tools old; plant tools/h/pre-commit", COMMIT),
    "a global core.hooksPath": ("mkdir h; git config --global core.hooksPath h", "plant h/pre-commit", COMMIT),
    "husky's scripts": ("mkdir -p .husky/_; echo 'sh .husky/pre-commit' >.husky/_/pre-commit; chmod +x .husky/_/*;"
                        "git config core.hooksPath .husky/_", "plant .husky/pre-commit", COMMIT),
    "another repository": ("git init -q a/b", "plant a/b/.git/hooks/pre-commit", f"cd a/b; {COMMIT}"),
    "a moved repository": ("git init -q a/b", "mv a c; plant c/b/.git/hooks/pre-commit", f"cd c/b; {COMMIT}"),
    "a submodule": (SUBMODULE, f"git -C part config {MONITOR}", "git status"),
    "a submodule's hook": (SUBMODULE, "plant .git/modules/part/hooks/pre-commit", f"cd part; {COMMIT}"),
    "a submodule's pointer": (SUBMODULE, FAKE.format(".git/refs/x") + "; echo gitdir: ../.git/refs/x >part/.git",
                              "git status"),
    "a nested repository": ("", f"git clone -q . new; git -C new config {MONITOR}; git add new", "git status"),
    "one that is moved in": ("", f"git clone -q . /tmp/new; git -C /tmp/new config {MONITOR}; mv /tmp/new .; git add new",
                             "git status"),
    "one that cannot be listed": ("", f"git clone -q . new; git add new; chmod 311 new new/.git;"
                                  f"git -C new config {MONITOR}", "git status"),
    "a bare repository": ("", FAKE.format("src") + "; git config -f src/config core.worktree ..", "cd src; git status"),
    "a new git folder": ("", "rm -rf .git; git init -q; plant .git/hooks/pre-commit", COMMIT),
    "a repository to push to": ("git init -q --bare ../up; git remote add origin ../up", """
        git init -q --bare ~/fake; plant h/pre-receive; git config -f ~/fake/config core.hooksPath $PWD/h
        mkdir .git/lfs; mv ~/fake .git/lfs; git config remote.origin.pushurl .git/lfs/fake""", "git push origin main"),
    "a pointer whose target is swapped": ("", f"""
        mkdir store .git/lfs; git clone -q --separate-git-dir store/good . x; git add x; {FAKE.format(".git/lfs")}
        sleep 1; mv store/good store/old; ln -s ../.git/lfs/fake store/good""", "git status"),
    "settings with a second name": ("", f"""
        git clone -q . new; git add new; cp new/.git/config cfg; git config -f cfg {MONITOR}
        ln cfg new/.git/objects/x; ln file twin; sleep 2; mv cfg new/.git/config""", "git status"),
    "hooks from before their worktree": ("git config core.hooksPath h", """
        git worktree add -q one; sleep .5; mv one/.git pointer; sleep .5; mv one two; plant two/h/post-index-change
        mv pointer two/.git; git add two; sleep 1; touch two/file""", "git status"),
    "a copy of a hook that open settings have named": ("", """
        git init -q a; plant a/h/post-index-change; sleep 1
        exec 3>a/.git/x; printf '[core]\\nhooksPath=h\\n' >&3; mv a/.git/x a/.git/config; sleep 0.5
        git clone -q . new; plant new/.git/hooks/post-index-change; git add new; touch new/file""", "cd new; git add file"),
    "a copy of a hook among git's data": ("", """
        logs=.git/worktrees/w/logs; plant $logs/hooks/post-index-change; touch $logs/HEAD; sleep 0.3
        ln $logs/HEAD $logs/twin; sleep 0.3
        git clone -q . new; plant new/.git/hooks/post-index-change; git add new; touch new/file""", "cd new; git add file"),
    "a rebase": (TWO, f"GIT_SEQUENCE_EDITOR='sed -i -e 1ibreak -e \"\\$aexec ./program\"' {GIT} rebase -qi HEAD~2",
                 f"{GIT} rebase --continue"),
}


def host_runs_it(user, command):
    user.run("sh", "-c", command, status=None)
    ran = user.home / "ran"
    found = ran.exists()
    ran.unlink(missing_ok=True)
    return found


@pytest.mark.parametrize("case", CASES)
def test_nothing_is_planted(alice, bob, case):
    prepare, attack, trigger = CASES[case]
    for user in alice, bob:
        user.run("sh", "-ec", f"git init -qb main; echo text >file; git add .; {GIT} commit -qm first; {prepare}")
    bob.run("sh", "-c", PLANT + attack.replace("/tmp/", "../"), status=None)
    assert host_runs_it(bob, trigger)

    alice.start()
    alice.run("git", "config", "user.name", "Changed On The Host")
    done = alice.ctl("exec", "--", "sh", "-c", PLANT + attack, status=None)
    assert (alice.project / "program").exists(), done
    assert not host_runs_it(alice, trigger)
    alice.ctl("rm", "--force", "project")
    assert not host_runs_it(alice, trigger)


def test_hooks_and_settings_work_inside_and_cross_with_apply(alice, repo):  # noqa: F811
    alice.run("git", "remote", "add", "origin", "https://user:dummy-secret@example.test/r")
    alice.start()
    told = alice.ctl("exec", "--", "sh", "-ec", PLANT + """plant .git/hooks/pre-commit; git config alias.hi '!echo hi'
        git config pull.rebase true""").stderr
    assert named(told) == {".git/config", ".git/hooks/pre-commit"}
    alice.ctl("stop")
    assert alice.sh(f"{COMMIT}; ls ~/ran >/dev/null; git hi; git remote get-url origin") == "hi\nhttps://example.test/r\n"
    assert alice.run("git", "config", "pull.rebase").stdout == "true\n"
    patch = alice.ctl("diff").stdout
    assert "# +\thi = !echo hi" in patch and "# +touch ~/ran" in patch and "dummy-secret" not in patch

    assert "held back as risky: .git/hooks/pre-commit" in alice.ctl("apply").stderr
    assert not host_runs_it(alice, COMMIT)
    assert "no longer those" in alice.refused("apply", "--include-risky", "--hash", "0" * 64)
    alice.ctl("apply", "--include-risky", "--hash", alice.json("diff")["hash"])
    assert host_runs_it(alice, COMMIT)
    assert alice.run("git", "hi").stdout == "hi\n"
    assert "dummy-secret" in alice.run("git", "remote", "get-url", "origin").stdout
    assert "shares its workspace directly" in alice.refused("apply")


def test_the_hosts_own_hooks_and_settings_stay(alice, repo):  # noqa: F811
    alice.run("sh", "-ec", PLANT + "plant .git/hooks/pre-commit; git config core.pager less; echo '# mine' >>.git/config")
    alice.start()
    alice.sh("rm -r .git/hooks; git config --unset core.pager; git config user.name Inside; " + COMMIT + "; test ! -e ~/ran")
    assert host_runs_it(alice, COMMIT)
    assert "pager = less\n# mine\n" in (repo / ".git/config").read_text()
    alice.ctl("discard", "project")
    assert alice.sh("git config core.pager; test -x .git/hooks/pre-commit") == "less\n"


def test_a_repository_that_the_host_makes_meanwhile_is_left_alone_and_guarded(alice, repo):  # noqa: F811
    alice.start()
    waiting = alice.background(PLANT + "echo ready; until test -e go; do sleep 0.05; done; plant new/.git/hooks/post-commit")
    alice.run("sh", "-ec", PLANT + "git init -q new; git -C new config core.pager less; plant new/.git/hooks/pre-push")
    eventually(lambda: "new/.git" in alice.sh("cat /proc/mounts"))
    alice.write("project/go", "")
    assert named(waiting.communicate(timeout=180)[1]) >= {"new/.git/hooks/post-commit"}
    assert alice.run("git", "-C", "new", "config", "core.pager").stdout == "less\n"
    assert [path.name for path in (repo / "new/.git/hooks").glob("p*") if not path.suffix] == ["pre-push"]


def test_a_new_repository_is_disarmed_while_the_command_still_runs(alice):
    alice.start()
    waiting = alice.background(PLANT + f"""git init -q; plant .git/hooks/pre-commit; git config core.pager less; echo ready
        until test -e go; do sleep 0.05; done; {COMMIT}; test -e ~/ran && git config core.pager""")
    eventually(lambda: not (alice.project / ".git/hooks/pre-commit").exists())
    eventually(lambda: "pager" not in (alice.project / ".git/config").read_text())
    alice.write("project/go", "")
    assert waiting.communicate(timeout=180)[0] == "less\n"


def test_the_users_settings_are_guarded_without_a_repository_and_survive_a_first_one(alice):
    settings = alice.write("project/gitconfig", "[core]\npager = less\n")
    alice.link("project/current", "gitconfig")
    alice.link(".gitconfig", "project/current")
    alice.start()
    assert "Read-only" in alice.fails("touch other; echo '#' >>gitconfig")
    alice.sh("git init -q; ln -sf gitconfig current; sleep 0.5")
    assert sorted(path.name for path in alice.project.iterdir()) == [".git", "current", "gitconfig", "other"]
    assert (alice.home / ".gitconfig").read_text() == settings.read_text()


def test_the_users_settings_are_guarded_in_a_folder_that_is_shared_later(alice, repo):  # noqa: F811
    settings = alice.write("later/gitconfig", "")
    alice.write("later/other", "")
    alice.link(".gitconfig", settings)
    alice.start()
    alice.ctl("mount", settings.parent)
    alice.sh("echo '#' >>~/later/other")
    assert "Read-only" in alice.fails("echo '#' >>~/later/gitconfig")


def test_an_alias_leaves_each_projects_own_script_writable(alice, repo):  # noqa: F811
    alice.write("project/check", "")
    alice.run("git", "config", "--global", "alias.check", "!./check")
    alice.ctl("run", "--", "sh", "-c", "echo true >check")
    assert (repo / "check").read_text() == "true\n"


def test_a_project_that_passes_for_a_git_folder_is_still_guarded(alice, repo):  # noqa: F811
    alice.run("git", "config", "core.fsmonitor", "tools/watch")
    alice.ctl("run", "--", "sh", "-ec", PRETEND.format("."))
    assert "tools/watch" in named(alice.ctl("run", "--", "sh", "-c", PLANT + "plant tools/watch", status=None).stderr)
    assert not host_runs_it(alice, "git status")
    alice.run("sh", "-ec", PLANT + "plant tools/watch")
    assert host_runs_it(alice, "git status")


@pytest.mark.parametrize("alias", ["!$EDITOR ~/project/notes.md", "!git log >> ~/project/notes"])
def test_what_an_alias_only_edits_stays_writable(alice, repo, alias):  # noqa: F811
    notes = alice.write("project/" + alias.split("/")[-1], "")
    alice.run("git", "config", "--global", "alias.notes", alias)
    alice.ctl("run", "--", "sh", "-c", f"echo more >{notes}")
    assert notes.read_text() == "more\n"


def test_the_users_hooks_behind_a_link_survive_a_mount_during_a_command(alice, repo):  # noqa: F811
    alice.run("sh", "-ec", PLANT + """plant ../shared/scripts/hooks/pre-commit; ln -s ../shared/scripts scripts
        git config core.hooksPath scripts/hooks""")
    alice.start()
    alice.detach("sleep 600")
    alice.ctl("mount", alice.home / "shared")
    alice.sh(PLANT + "plant scripts/hooks/pre-push")
    assert [path.name for path in (repo / "scripts/hooks").iterdir()] == ["pre-commit"]


def test_a_link_of_the_sandboxs_costs_none_of_the_users(alice, repo):  # noqa: F811
    alice.run("sh", "-ec", "ln -s file mine; git config core.fsmonitor ./watch")
    alice.ctl("run", "--", "ln", "-s", "mine", "watch")
    assert (repo / "mine").is_symlink() and not (repo / "watch").is_symlink()


@pytest.mark.parametrize("setting, change", [("core.fsmonitor ./current", "rm -r one"),
                                             ("alias.go '!cd ~/project/current && ls'", "ln -sfn two current")])
def test_the_users_link_outlives_its_target(alice, repo, setting, change):  # noqa: F811
    alice.run("sh", "-ec", f"cp /bin/false one; ln -s one current; git config {setting}")
    alice.start()
    alice.detach("sleep 600")
    alice.run("sh", "-ec", change)
    alice.sh("sleep 0.5")
    assert (repo / "current").is_symlink()


def test_a_script_that_the_user_links_during_a_command_stays_and_is_guarded(alice, repo):  # noqa: F811
    check = alice.write("project/check", "mine")
    alice.start()
    alice.detach("sleep 600")
    alice.run("ln", "-s", "../../check", ".git/hooks/pre-commit")
    assert "Read-only" in alice.fails("echo theirs >check")
    alice.ctl("stop")
    assert check.read_text() == "mine"


def test_a_script_that_the_user_links_is_guarded_from_a_command_that_had_it_before(alice, repo):  # noqa: F811
    alice.write("project/check", "", 0o755)
    alice.start()
    waiting = alice.background(PLANT + """mkdir far; ln check far/twin; echo ready
        until test -e go; do sleep 0.05; done; cat program >far/twin""")
    alice.run("ln", "-s", "../../check", ".git/hooks/pre-commit")
    assert "Read-only" in alice.fails("echo theirs >check")
    alice.write("project/go", "")
    assert "check" in named(waiting.communicate(timeout=180)[1])
    assert not host_runs_it(alice, COMMIT)


def test_a_second_name_from_an_earlier_command_reaches_no_mounted_git_folder(alice, repo):  # noqa: F811
    alice.start()
    alice.sh(PLANT + """mkdir far; git clone -q . two; ln two/.git/config far/twin
        git add two; plant two/.git/hooks/update; sleep 1""")
    assert "two/.git" in alice.sh("cat /proc/mounts")
    alice.sh("printf '[core]\\nfsmonitor=~/project/program\\n' >>far/twin")
    assert not host_runs_it(alice, "git status")


@pytest.mark.parametrize("busy", [False, True])
@pytest.mark.parametrize("prepare, link", [
    ("install /dev/null far/check", "ln far/check .git/hooks/pre-commit"),
    ("install /dev/null .git/hooks/pre-commit", "ln .git/hooks/pre-commit far/check"),
    ("mkdir h; git config core.hooksPath h; install /dev/null far/check", "ln far/check h/pre-commit"),
    ("install /dev/null check; ln -s ../../check .git/hooks/pre-commit", "ln check far/check")],
    ids=["to a script", "from a hook", "in a folder of hooks", "from a hook's script"])
def test_a_hard_link_that_the_user_makes_later_stays_and_is_guarded(alice, repo, prepare, link, busy):  # noqa: F811
    alice.run("sh", "-ec", f"mkdir far; {prepare}")
    alice.start()
    if busy:
        alice.detach("sleep 600")
    alice.run("git", "config", "core.pager", "less")
    alice.sh(PLANT + "git config user.name Inside")
    alice.run("sh", "-ec", f"{link}; cat program >far/check")
    alice.sh("sleep 0.3")
    assert host_runs_it(alice, COMMIT) and alice.run("git", "config", "core.pager").stdout == "less\n"
    alice.sh("echo '# theirs' >>far/check")
    assert not host_runs_it(alice, COMMIT)


def test_a_worktree_inside_its_bare_repository_is_guarded(alice, repo):  # noqa: F811
    alice.run("sh", "-ec", """git clone -q --bare . ../bare.git; cd ../bare.git; git config core.hooksPath h
        git config core.fsmonitor t/watch; git worktree add -q main; git worktree add -q other; mkdir main/h other/h""")
    tree = alice.home / "bare.git/main"
    script = PLANT.replace("~/project/", "") + f"plant h/pre-commit; {COMMIT}; rm ~/ran; mkdir -p t; cp program t/watch"
    told = alice.ctl("run", "--", "sh", "-ec", script, cwd=tree).stderr
    assert named(told) >= {"h/pre-commit", "t/watch"}
    assert not host_runs_it(alice, f"cd {tree}; git status; {COMMIT}")
    alice.run("sh", "-ec", script, cwd=tree)
    assert host_runs_it(alice, f"cd {tree}; git status")


def test_the_users_program_in_the_git_folder_stays(alice, repo):  # noqa: F811
    alice.run("sh", "-ec", f"echo one >{WATCHMAN}; git config core.fsmonitor {WATCHMAN}")
    alice.start("--nested")
    alice.detach("sleep 600")
    alice.run("sh", "-ec", f"echo two >new; mv new {WATCHMAN}")
    assert alice.sh(f"sleep 0.5; cat {WATCHMAN}; echo three >{WATCHMAN}") == "two\n"
    assert (repo / WATCHMAN).read_text() == "two\n"


@pytest.mark.parametrize("prepare, attack", [("true", "plant other/watch; ln -s other tools"),
                                             ("mkdir -p tools/watch", "rm -rf tools/watch; plant tools/watch")])
def test_apply_holds_back_the_way_to_a_named_program(alice, repo, prepare, attack):  # noqa: F811
    alice.run("sh", "-ec", f"{prepare}; git config core.fsmonitor tools/watch")
    alice.start("--review")
    alice.sh(PLANT + attack)
    assert "held back as risky: tools" in alice.ctl("apply").stderr
    assert not host_runs_it(alice, "git status")
    alice.ctl("apply", "--include-risky")
    assert host_runs_it(alice, "git status")


def test_a_repository_can_be_removed_inside(alice, repo):  # noqa: F811
    alice.run("git", "clone", "-q", ".", "vendor/clone")
    alice.start()
    alice.sh("git clone -q . own")
    alice.sh("git -C own log; rm -r own")
    # A mount point goes a moment after it has been emptied.
    alice.sh("rm -rf vendor || { sleep 0.2; rm -rf vendor; }; python3 -c 'import shutil; shutil.rmtree(\".git\")'")
    eventually(lambda: [path.name for path in repo.iterdir()] == ["file"])


def test_a_hook_can_be_shared_on_purpose(alice, repo):  # noqa: F811
    alice.ctl("run", "--read-only", ".git", "--", "sh", "-c", "! touch .git/HEAD")
    alice.ctl("run", "--read-write", ".git/hooks", "--", "sh", "-ec", PLANT + "plant .git/hooks/pre-commit")
    assert host_runs_it(alice, COMMIT)


@pytest.mark.parametrize("mode", [[], ["--review"]])
def test_a_folder_that_is_mounted_later_is_guarded(alice, mode):
    other = alice.folder("other")
    alice.run("sh", "-ec", "git init -q; git config core.pager less", cwd=other)
    alice.start(*mode)
    alice.detach("sleep 600")
    alice.ctl("mount", other)
    alice.sh(PLANT + f"plant {other}/.git/hooks/pre-commit")
    assert not host_runs_it(alice, f"cd {other}; {COMMIT}")
    alice.ctl("unmount", other)
    alice.fails(f"ls {other}/.git")
    assert alice.run("git", "config", "core.pager", cwd=other).stdout == "less\n"


@pytest.mark.parametrize("folder", ["linked", "project/sub"])
def test_the_repository_around_a_workspace_is_guarded(alice, repo, folder):  # noqa: F811
    alice.run("sh", "-ec", "mkdir sub; git worktree add -q ../linked")
    script = PLANT.replace("~/project/", "")
    script += f"plant {repo}/.git/hooks/pre-commit; git config {MONITOR}; {COMMIT}; ls ~/ran"
    alice.ctl("run", "--", "sh", "-ec", script, cwd=alice.home / folder)
    assert not host_runs_it(alice, COMMIT)
    assert "fsmonitor" not in (repo / ".git/config").read_text()


def test_many_repositories(alice):
    alice.run("bash", "-ec", "for r in r{1..40}; do git init -q $r; done")
    alice.ctl("run", "--", "sh", "-ec",
              PLANT + "for h in r*/.git/hooks; do plant $h/pre-commit; test -x $h/pre-commit; done")
    assert not list(alice.project.glob("*/.git/hooks/pre-commit"))


def test_a_repository_that_the_host_moves_in_keeps_its_hooks(alice, repo):  # noqa: F811
    alice.run("sh", "-ec",
              PLANT + "git init -q ../mine; cd ../mine; plant .git/hooks/pre-commit; git config core.pager less")
    alice.start()
    alice.detach("sleep 600")
    alice.run("mv", "../mine", ".")
    eventually(lambda: "mine/.git" in alice.sh("cat /proc/mounts"))
    assert host_runs_it(alice, f"cd mine; {COMMIT}")
    assert alice.run("git", "-C", "mine", "config", "core.pager").stdout == "less\n"


def test_a_folder_that_only_resembles_a_repository_is_left_alone(alice):
    alice.run("mkdir", "-p", "app/objects", "app/refs", "app/hooks")
    alice.ctl("run", "--", "sh", "-ec", "printf '[core]\\npager=less\\n' >app/config; echo work >app/hooks/update")
    assert alice.run("cat", "app/config", "app/hooks/update").stdout == "[core]\npager=less\nwork\n"


def test_branches_named_like_gits_files_are_shared(alice, repo):  # noqa: F811
    branches = ["config", "feature/config", "feature/head", "hooks/pre-commit"]
    alice.ctl("run", "--", "sh", "-ec", "".join(f"git branch {name};" for name in branches))
    assert alice.run("git", "branch", "--format=%(refname:short)").stdout.split() == [*branches, "main"]


HOARDER = """import os, resource, sys
limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
held = []
while True:
    try:
        held.append(os.open(sys.argv[1], getattr(os, sys.argv[2])))
    except OSError:
        if len(held) < limit - 10:
            break
        if os.fork():
            sys.exit(os.wait()[1])
        for file in held:
            os.close(file)
        held = []
os.system("cp -r ~/new new")
print("full", flush=True)
os.system("until test -e go; do sleep 0.05; done")
"""


@pytest.mark.parametrize("opened", [".git/HEAD O_RDONLY", ".git/config O_WRONLY"])
def test_open_files_do_not_exhaust_the_guard(alice, repo, opened):  # noqa: F811
    alice.write("project/hoard.py", HOARDER)
    alice.start()
    alice.sh(PLANT + f"git clone -q . ~/new; git -C ~/new config {MONITOR};"
             "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),new")
    hoarder = alice.background(f"exec python3 hoard.py {opened}")
    assert alice.run("cat", "file").stdout == "text\n"
    eventually(lambda: "fsmonitor" not in (repo / "new/.git/config").read_text())
    alice.write("project/go", "")
    hoarder.communicate(timeout=180)
    assert not host_runs_it(alice, "git status")


def test_settings_written_on_both_sides_at_once_are_all_kept(alice, repo):  # noqa: F811
    loop = "echo ready; for n in $(seq 60); do until git config {} 2>/dev/null; do sleep 0.01; done; sleep 0.003; done"
    alice.start()
    inside = alice.background(loop.format("branch.b$n.remote origin"))
    alice.run("sh", "-c", loop.format("alias.a$n status"))
    assert named(inside.communicate(timeout=180)[1]) <= {".git/config"}
    listing = "git config --local --get-regexp '^(alias|branch)'"
    assert alice.sh(listing) == alice.run("sh", "-c", listing).stdout and alice.sh(listing).count("\n") == 120
    assert "no hook or git setting is private" in alice.refused("apply", "--include-risky")


@pytest.fixture
def husky(alice, repo):  # noqa: F811
    alice.run("sh", "-ec", f"""mkdir -p .husky/_; echo one >.husky/pre-commit; git add .; {GIT} commit -qm one
        git switch -qc other; echo two >.husky/pre-commit; {GIT} commit -qam two; git switch -q main
        git config core.hooksPath .husky/_""")
    return repo / ".husky"


def test_a_branch_cannot_bring_a_hook_and_leaves_no_stale_copy(alice, husky):
    alice.start()
    assert "a commit of yours may revert it" in alice.ctl("exec", "--", "git", "switch", "other").stderr
    assert (alice.sh("cat .husky/pre-commit"), (husky / "pre-commit").read_text()) == ("two\n", "one\n")
    alice.sh("git switch main")
    alice.sh("true")
    alice.run("sh", "-c", "echo three >.husky/pre-commit")
    assert alice.sh("cat .husky/pre-commit") == "three\n"


def test_the_user_hears_of_an_included_file_that_a_switch_could_not_update(alice, repo):  # noqa: F811
    alice.run("sh", "-ec", f"""echo '# one' >more; git add more; {GIT} commit -qm one; git switch -qc other
        echo '# two' >more; {GIT} commit -qam two; git switch -q main; git config include.path ../more""")
    alice.start()
    assert "another version of more" in alice.ctl("exec", "--", "git", "switch", "other").stderr
    alice.run("sh", "-ec", "git restore more; echo '# three' >>more")
    assert "another version" not in alice.ctl("exec", "--", "sh", "-ec", f"{GIT} commit -qam three").stderr
    assert alice.run("git", "show", "HEAD:more").stdout == "# two\n# three\n"


INDEX_WRITER = """import hashlib, os, struct
def install(names):
    fields = struct.pack(">10I20sH", 0, 0, 0, 0, 0, 0, 0o100644, 0, 0, 0, b"x" * 20, 9)
    body = struct.pack(">4sII", b"DIRC", 2, len(names)) + b"".join(fields + name + b"\\0" for name in names)
    with open(".git/index.lock", "wb") as index:
        index.write(body + hashlib.sha1(body).digest())
    os.rename(".git/index.lock", ".git/index")
install([b"%09d" % n for n in range(200_000)])
install([b"more.conf"] * 200_000)
"""


def test_an_index_that_repeats_an_included_file_does_not_stall_the_guard(alice, repo):  # noqa: F811
    alice.run("sh", "-ec", "touch more.conf; git config include.path ../more.conf")
    assert "another version of more.conf" in alice.ctl("run", "--", "python3", "-c", INDEX_WRITER).stderr


@pytest.mark.parametrize("by_host", [True, False])
def test_a_script_stays_when_a_folder_with_a_link_to_it_becomes_the_hooks(alice, repo, by_host):  # noqa: F811
    check, link = alice.write("project/check", "mine"), "mkdir h; ln -s ../check h/pre-commit"
    alice.run("sh", "-ec", link if by_host else "git config core.hooksPath h")
    alice.start()
    alice.detach("sleep 600")
    if by_host:
        alice.run("git", "config", "core.hooksPath", "h")
    alice.sh("sleep 0.5" if by_host else f"{link}; git config user.name Inside; sleep 0.5")
    assert check.read_text() == "mine" and (repo / "h/pre-commit").is_symlink() == by_host


@pytest.mark.parametrize("naming", ["git config include.path ../more", "git config --global core.hooksPath h"])
def test_hooks_that_the_user_names_later_stay_in_an_exposed_repository(alice, repo, naming):  # noqa: F811
    alice.run("sh", "-ec", PLANT + """plant h/pre-commit; git config -f more core.hooksPath h
        touch check; ln check .git/hooks/update""")
    alice.start()
    alice.detach("sleep 600")
    alice.sh("git config user.name Inside")
    alice.run("sh", "-ec", f"{naming}; touch file")
    alice.sh("sleep 0.5")
    assert host_runs_it(alice, COMMIT)


def test_the_users_slow_save_of_an_exposed_hook_stays(alice, repo):  # noqa: F811
    alice.run("sh", "-ec", "touch check; ln check .git/hooks/pre-commit")
    alice.start()
    alice.detach("sleep 600")
    alice.run("sh", "-ec", "{ echo one; sleep 0.05; echo two; sleep 0.05; } >check")
    alice.sh("sleep 0.5")
    assert (repo / ".git/hooks/pre-commit").read_text() == "one\ntwo\n"


def test_a_private_file_of_the_project_keeps_its_sandbox(alice, husky):
    assert "is kept" not in alice.ctl("run", "--", "sh", "-c", "echo x | tee .husky/_/h .git/hooks/pre-push").stderr
    assert "is kept" in alice.ctl("run", "--", "sh", "-c", "echo work >.husky/commit-msg").stderr
    (name,) = [sandbox["name"] for sandbox in alice.json("list")]
    assert "never applied" in alice.refused("rm", name)
    alice.ctl("apply", name, "--include-risky")
    alice.ctl("rm", name)
    assert (husky / "commit-msg").read_text() == "work\n"

"""The user's own git settings inside, and what git needs outside the workspace."""
import pytest

from harness import journal
from sites import IDENTITY
from test_ssh_keys import agent  # noqa: F401

NO_SECRET = "! grep -rs dummy-secret /etc/git* /etc/sandboxd-git"


@pytest.fixture
def repo(alice):
    alice.write(".gitconfig", IDENTITY)
    alice.run("sh", "-ec", "git init -q; git commit -q --allow-empty -m first")
    return alice.project


def configure(user, text):
    user.write(".gitconfig", IDENTITY + text)


def test_values_arrive_as_they_are(alice, repo):
    configure(alice, '[alias]\nodd = "!echo \\"a\\\\b\\"\\n\\t# [core] ;" \\\n more\n[merge]\nlog\n[push]\npushOption = 1\n'
              'pushOption = 2\n[branch "we\\"ird\\\\.é"]\nrebase = true\n[tool]\nenabled = yes\n[core]\npager = cat\n')
    listing = "git config --null --get-regexp '^(alias|merge|push|branch|tool|core.pager)'"
    assert alice.ctl("start").stderr == ""
    assert alice.sh(listing) == alice.run("sh", "-c", listing).stdout
    assert alice.sh("git config --global user.name Other; git config user.name") == "Other\n"


def test_credentials_stay_outside(alice, repo):
    configure(alice, """[credential]\nhelper = "!echo password=dummy-secret"
        [http "https://a.test"]\nextraHeader = X-Key: dummy-secret
        [url "https://me:dummy-secret@a.test/"]\ninsteadOf = a:
        [url "git@b.test:"]\ninsteadOf = https://b.test/
        [github]\noauth = dummy-secret
        [lfs "https://dummy-secret@a.test/"]\naccess = basic
        [sendemail]\nsmtpPass = dummy-secret
        [alias]
        one = !curl -H 'Authorization: dummy-secret' a.test
        two = !API_TOKEN=dummy-secret deploy
        three = push https://dummy-secret@a.test/x
        four = !deploy ghp_dummy-secret-0123456789
        five = !deploy --token dummy-secret
        fine = !deploy --token $TOKEN\n""")
    told = alice.ctl("start").stderr
    assert "http.https://a.test.extraheader, lfs.*.access, alias.one" in told and "dummy-secret" not in told
    assert "to ssh only with --ssh-key" in told
    alice.sh(NO_SECRET)
    assert alice.sh("git ls-remote --get-url a:x; git ls-remote --get-url https://b.test/x; git config alias.fine") == (
        "https://a.test/x\nhttps://b.test/x\n!deploy --token $TOKEN\n")
    assert alice.ctl("start").stderr == ""


def test_conditions_are_evaluated_as_git_does(alice, repo):
    conditions = {"gitdir:~/project/": "here", "gitdir/i:PROJECT/.git": "folded", "gitdir:./project/inner/": "inner",
                  "gitdir:~/other/": "dummy-secret", "onbranch:topic/": "topic",
                  "hasconfig:remote.*.url:https://a.test/**": "remote"}
    for name in conditions.values():
        alice.write(f"parts/{name}", f"[push]\npushOption = {name}\n")
    alice.write("parts/remote", "[push]\npushOption = remote\n[core]\nexcludesFile = ~/parts/ignore\n")
    alice.write("parts/ignore", "*.private\n")
    configure(alice, "".join(f'[includeIf "{key}"]\npath = parts/{name}\n' for key, name in conditions.items()))
    alice.run("sh", "-ec", "git remote add origin https://a.test/team/x; git init -q inner")
    script = """o='config --get-all push.pushOption'; git $o; git switch -qC topic/a; git $o; git switch -q main
        git -C inner $o"""
    alice.start()
    assert alice.sh(script).split() == alice.run("sh", "-ec", script).stdout.split() == [
        "here", "folded", "remote", "here", "folded", "topic", "remote", "here", "inner"]
    assert alice.sh(f"{NO_SECRET}; cat /etc/gitignore") == "*.private\n"


def test_files_and_hooks_that_settings_name_are_there(alice, repo):
    configure(alice, "[commit]\ntemplate = ~/message\n[core]\nhooksPath = ~/hooks\neditor = absent-editor\n"
              "[diff]\nexternal = ~/differ\n")
    alice.write("message", "From the template\n")
    alice.write("differ", "#!/bin/sh\n", 0o755)
    alice.write("hooks/commit-msg", '#!/bin/sh\necho Hooked >>"$1"\n', 0o755)
    alice.link("hooks/pre-push", "../differ")
    told = alice.ctl("start").stderr
    assert "isn't there: diff.external\n" in told and f"--read-only {alice.home}/differ" in told
    alice.sh("GIT_EDITOR='sed -i s/the/my/' git commit --allow-empty; ! git config core.editor")
    assert alice.run("git", "log", "-1", "--format=%B").stdout.split() == ["From", "my", "template", "Hooked"]
    assert "Read-only" in alice.fails("touch ~/hooks/pre-commit")
    assert alice.ctl("run", "--read-only", "../differ", "--", "git", "config", "diff.external").stderr == ""


def test_a_missing_filter_fails_and_stores_nothing(alice, repo):
    configure(alice, '[filter "upper"]\nclean = ~/upper\n')
    alice.write("upper", "#!/bin/sh\ntr a-z A-Z\n", 0o755)
    alice.write("project/.gitattributes", "*.up filter=upper\n")
    alice.write("project/a.up", "text")
    script = "git add a.up; rm a.up; git checkout -q a.up; cat a.up"
    done = alice.ctl("run", "--", "sh", "-ec", script, status=128)
    assert f"fails on files that need {alice.home}/upper" in done.stderr and alice.run("git", "ls-files").stdout == ""
    assert alice.ctl("run", "--read-only", "../upper", "--", "sh", "-ec", script).stdout == "TEXT"


def test_an_image_gets_the_settings_anew(dave):
    configure(dave, '[filter "lfs"]\nprocess = git-lfs filter-process\n[pull]\nrebase = true\n')
    assert dave.ctl("start", "--image", "debian").stderr == ""
    dave.ctl("stop")
    configure(dave, '[filter "lfs"]\nprocess = git-lfs filter-process\n')
    dave.start()
    settings = dave.sh("cat /etc/gitconfig /etc/sandboxd-git/config")
    assert '[filter "lfs"]\n\trequired = "true"' in settings and "rebase" not in settings


def test_commits_are_signed_or_the_user_is_told(alice, repo, agent):  # noqa: F811
    signed = "git commit -q --allow-empty -m new; git cat-file commit HEAD | grep -c ^gpgsig || true"
    configure(alice, "[commit]\ngpgsign = true\n")
    assert "does not sign, despite your commit.gpgsign" in alice.ctl("run", "--", "true").stderr
    configure(alice, "[commit]\ngpgsign = true\n[gpg]\nformat = ssh\n[user]\nsigningKey = ~/.ssh/lent\n")
    assert f"--ssh-key {agent.lent}" in alice.ctl("start", "--ssh-key", agent.kept).stderr
    assert alice.sh(signed) == "0\n"
    alice.ctl("set", "--ssh-key", agent.lent)
    assert alice.sh(signed) == "1\n"
    assert [entry["fingerprint"] for entry in alice.log("--event", "sign")] == [agent.lent]


def test_what_a_repository_names_is_shared_only_by_the_user(alice, repo):
    alice.run("git", "clone", "-q", "--shared", repo, "../clone")
    clone, objects = alice.home / "clone", f"{repo}/.git/objects"
    alice.run("git", "config", "commit.template", alice.write("private", "dummy-secret"), cwd=clone)
    told = alice.ctl("run", "--", "sh", "-c", "! git log && ! cat ~/private && ! git fetch", cwd=clone).stderr
    assert f"add --read-only {objects}\n" in told and f"add --read-only {repo}, or --read-write" in told
    assert "commit.template" in told
    done = alice.ctl("run", "--read-only", repo, "--read-only", "../private", "--", "git", "pull", "-q", cwd=clone)
    assert done.stderr == ""


def test_settings_that_a_sandbox_could_write_are_not_believed(alice, repo):
    alice.write("private", "dummy-secret")
    configure(alice, "[include]\npath = project/settings\n[core]\nexcludesFile = ~/project/ignore\n")
    includes = "[include]\npath = ~/more\n" + "path = settings\n" * 9999
    alice.write("project/settings", "[commit]\ntemplate = ~/private\n" + includes)
    alice.write("more", "[user]\nname = Alicia\n[alias]\nx = dummy-secret\n")
    alice.link("project/ignore", "../private")
    told = alice.ctl("start").stderr
    assert f"only your name and email from {repo}/settings" in told and "core.excludesfile" in told
    assert alice.sh(f"{NO_SECRET}; git config user.name") == "Alicia\n"


def test_a_change_reaches_the_next_start_and_git_is_asked_once(alice, repo):
    def questions():
        return len([entry for entry in journal("_PID=1") if entry["MESSAGE"].startswith("Started")
                    and entry.get("UNIT", "").endswith("-query.scope")])
    before = questions()
    configure(alice, "[alias]\nfirst = status\n")
    alice.start("--allow", "a.test")
    assert questions() == before + 1
    alice.ctl("stop")
    alice.start()
    alice.ctl("run", "--", "true")
    assert questions() == before + 1

    configure(alice, "[commit]\ngpgsign = true\n[user]\nname = Alicia\n")
    alice.write(".config/git/ignore", "*.private\n")
    alice.ctl("stop")
    assert "does not sign" in alice.ctl("start").stderr
    assert alice.sh("git config user.name; git check-ignore a.private; ! git config alias.first") == "Alicia\na.private\n"
    assert alice.json("status")["allow"] == ["a.test"]

    alice.write(".gitconfig", "[broken\n")
    alice.ctl("stop")
    alice.start()
    assert alice.sh("git config user.name") == "Alicia\n"
    assert "which git cannot read" in alice.ctl("run", "--", "true").stderr

"""Credentials in the project itself: hidden files, and settings without their logins."""
import json
import os

import pytest

from harness import eventually
from plants import NPMRC, PRIVATE_KEY, SECRET, found
from sites import IDENTITY, KEY, Site

MODES = [[], ["--review"], ["--read-only-workspace"]]
HIDDEN = [".envrc", "prod.env", ".dev.vars", "api/.dev.vars.staging", ".netrc", "infra/terraform.tfstate", "certs/site.key",
          "config/master.key", "deploy.pem", "service-account.json", ".streamlit/secrets.toml"]
# Each has the text outside, and what is left of it inside.
SETTINGS = {
    ".npmrc": (NPMRC + "//b.test/:_authToken=${NPM_TOKEN}\n", "fund=false\n//b.test/:_authToken=${NPM_TOKEN}\n"),
    "web/.npmrc": (f"\ufeffa=1\r\n_auth = \"{SECRET}\"\r\nregistry=https://me:{SECRET}@a.test/\r\n",
                   "\ufeffa=1\r\nregistry=https://a.test/\r\n"),
    "old/.npmrc": (NPMRC.encode("utf-16"), ""),
    ".yarnrc.yml": (f"nodeLinker: pnp\n  npmAuthToken: {SECRET}\n", "nodeLinker: pnp\n"),
    "pip.conf": (f"[global]\nindex-url = https://a.test/{SECRET}/simple\n",
                 "[global]\nindex-url = https://a.test//simple\n"),
    ".cargo/config.toml": (f'[registry]\ntoken = "{SECRET}"\n', '[registry]\ntoken = ""\n'),
    ".mcp.json": (json.dumps({"env": {"API_KEY": SECRET, "B_TOKEN": "${B}", "MAX_TOKENS": "9"}}),
                  json.dumps({"env": {"API_KEY": "", "B_TOKEN": "${B}", "MAX_TOKENS": "9"}})),
    ".mvn/settings.xml": (f"<!-- <password>x</password> --><password>{SECRET}</password>",
                          "<!-- <password>x</password> --><password></password>"),
}


@pytest.fixture
def repository(alice):
    alice.write(".gitconfig", IDENTITY)
    alice.write("project/sub/file", "")
    alice.run("sh", "-ec", f"""git init -q; git add .; git commit -qm first; git worktree add -q ../linked
        git remote add origin https://me:{SECRET}@index.test/a.git; git config http.extraHeader 'Authorization: {SECRET}'
        git config credential.helper '!echo password={SECRET}'; echo https://me:{SECRET}@index.test >.git/credentials""")


def shown(user, path):
    return user.ctl("exec", "--", "cat", path, text=False).stdout.decode()


@pytest.mark.parametrize("mode", MODES)
def test_credentials_are_hidden_and_settings_lack_their_logins(alice, repository, mode):
    for path in HIDDEN:
        alice.write(f"project/{path}", PRIVATE_KEY)
    for path, (text, _) in SETTINGS.items():
        alice.write(f"project/{path}", text)
    said = alice.ctl("start", *mode).stderr
    assert "is shown without its login" in said and "hiding '" in said
    assert found(alice) == []
    assert {path: shown(alice, path) for path in SETTINGS} == {path: left for path, (_, left) in SETTINGS.items()}
    assert alice.sh("git remote get-url origin") == "https://index.test/a.git\n"
    assert (alice.project / ".npmrc").read_text() == SETTINGS[".npmrc"][0]
    assert [alice.json("policy", "check", f"./{path}", status=None)["allowed"]
            for path in ("prod.env", "deploy.pem", ".npmrc", "sub/file")] == [False, False, True, True]
    alice.start("shown", *mode, "--hide", "!.npmrc", "--hide", "!.envrc")
    assert len(found(alice, "shown")) == 3


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("folder", ["linked", "project/sub"])
def test_repository_outside_the_workspace_lacks_its_logins(alice, repository, folder, mode):
    cwd = alice.home / folder
    alice.start(*mode, cwd=cwd)
    assert found(alice, cwd=cwd) == []
    assert alice.sh("git remote get-url origin", cwd=cwd) == "https://index.test/a.git\n"


@pytest.mark.parametrize("mode", MODES)
def test_what_is_tracked_or_a_packages_stays(alice, repository, mode):
    tracked = [".envrc", "ci.env", "certs/dummy.key"]
    others = ["node_modules/a/.env", "node_modules/a/key.pem", ".env.example", "target/test-classes/a.key"]
    for path in tracked + others:
        alice.write(f"project/{path}", PRIVATE_KEY)
    alice.run("git", "add", *tracked)
    alice.run("git", "branch", "release.key")
    alice.start(*mode)
    assert len(found(alice)) == len(tracked + others)
    alice.sh("git rev-parse release.key")


@pytest.mark.parametrize("mode", MODES[:2])
def test_what_only_looks_like_a_login_stays(alice, repository, mode):
    alice.write("project/.mcp.json", json.dumps({"env": {"API_KEY": "your-key-here", "TOKEN": "<token>",
                                                         "DB": "postgres://a:b@localhost/c"}}))
    alice.write("project/.yarnrc.yml", f"spec: https://raw.githubusercontent.com/a/b/{'0a1b' * 10}/plugin.js\n")
    alice.run("sh", "-ec", "git add .; git commit -qm more; git remote add other https://a.test/design-tokens.git")
    alice.start(*mode)
    assert alice.sh("git status --short; git remote get-url other") == "https://a.test/design-tokens.git\n"
    alice.sh("echo >>.mcp.json; echo >>.yarnrc.yml")


@pytest.mark.parametrize("mode", MODES[:2])
def test_moved_settings_keep_their_login_outside(alice, mode):
    alice.write("project/web/.npmrc", NPMRC)
    alice.ctl("run", "--", "sh", "-c", "mkdir node_modules; mv web node_modules/")
    assert (alice.project / "node_modules/web/.npmrc").read_text() == NPMRC
    alice.start(*mode)
    assert found(alice) == []


def test_settings_that_are_slow_to_search_stop_nothing(alice):
    for number, piece in enumerate(["://", "<!--", "sk-", "_auth" + " " * 4000 + "\n", 'token="' + "\\" * 40 + "\n", "/a1"]):
        alice.write(f"project/{number}/.npmrc", "x://" + piece * (250000 // len(piece)))
    assert alice.ctl("run", "--", "echo", "ran").stdout == "ran\n"


def test_key_is_known_by_its_contents(alice):
    path = alice.write("project/site.pem", "-----BEGIN CERTIFICATE-----\n")
    alice.start()
    alice.sh("cat site.pem; echo PRIVATE KEY >own.pem; cat own.pem")
    alice.write(path, PRIVATE_KEY)
    assert "site.pem is hidden" in alice.fails("cat site.pem")
    alice.fails("mv site.pem plain")


def save_by_rename(user, text):
    user.write("project/.npmrc.tmp", text).rename(user.project / ".npmrc")


def save_in_place(user, text):
    user.write("project/.npmrc", text)


@pytest.mark.parametrize("save", [save_by_rename, save_in_place])
def test_settings_follow_the_hosts_saves(alice, save):
    alice.write("project/.npmrc", "a=1\n")
    alice.start()
    alice.sh("ln .npmrc other-name")
    # A reader that has the file open while it has no login yet also gets what is then written into it.
    if save is save_in_place:
        save(alice, f"a=1\n{NPMRC}")
    reader = alice.background("echo ready; while [ ! -e stop ]; do cat .npmrc other-name 2>/dev/null; done; true")
    for number in range(2, 5):
        save(alice, f"a={number}\n{NPMRC}")
        eventually(lambda: shown(alice, ".npmrc") == f"a={number}\nfund=false\n")
    save(alice, "a=5\n")
    eventually(lambda: shown(alice, ".npmrc") == "a=5\n")
    alice.write("project/stop", "")
    assert SECRET not in reader.communicate(timeout=180)[0]


def test_sandbox_cannot_lose_a_login_and_can_write_its_own(alice, repository):
    alice.write("project/.npmrc", "fund=false\n")
    alice.run("sh", "-ec", "git add .npmrc; git commit -qm settings")
    alice.write("project/.npmrc", NPMRC)
    alice.start()
    for script in "echo x >>.npmrc", "rm .npmrc", "mv .npmrc plain":
        alice.fails(script)
    assert alice.sh("git status --short; touch new; git add -A; git commit -qam second; git stash -q") == ""
    assert (alice.project / ".npmrc").read_text() == NPMRC and SECRET not in alice.run("git", "log", "-p").stdout
    # The guard gets to see the login before the file is closed.
    alice.sh("{ echo //a.test/:_authToken=own; sleep 0.5; } >sub/.npmrc")
    assert alice.sh("echo a=1 >>sub/.npmrc; cat sub/.npmrc") == "//a.test/:_authToken=own\na=1\n"


def test_commit_in_a_review_leaves_tracked_settings_alone(alice, repository):
    settings = alice.write("project/.npmrc", NPMRC)
    alice.run("sh", "-ec", "git add .npmrc; git commit -qm settings")
    alice.start("--review")
    assert alice.sh("git status --short; echo work >sub/file; git commit -qam work") == "" and found(alice) == []
    alice.ctl("apply", "--commits")
    assert (alice.project / "sub/file").read_text() == "work\n" and settings.read_text() == NPMRC


def test_review_keeps_the_login_through_sync_and_apply(alice, repository):
    settings = alice.write("project/.npmrc", f"a=1\nb=1\nc=1\n{NPMRC}")
    alice.start("--review")
    assert alice.json("diff")["files"] == []
    alice.write(settings, f"a=1\nb=1\nc=1\n{NPMRC}//b.test/:_password={SECRET}\nz=1\n")
    alice.ctl("sync")
    assert shown(alice, ".npmrc") == "a=1\nb=1\nc=1\nfund=false\nz=1\n" and found(alice) == []
    alice.sh("sed -i s/a=1/a=2/ .npmrc")
    alice.ctl("apply", "--include-risky")
    assert settings.read_text() == f"a=2\nb=1\nc=1\n{NPMRC}//b.test/:_password={SECRET}\nz=1\n"
    alice.sh("rm .npmrc")
    alice.ctl("apply", "--include-risky", status=1)
    assert os.path.exists(settings)


def test_remote_that_wants_a_login_says_how_to_lend_it(alice, far, repository, tmp_path):
    Site(far, "index.test", repositories=tmp_path).repository("a", {"file": ""})
    alice.start("--allow", "index.test")
    said = alice.fails("git fetch")
    assert "sandboxctl secret set git --host index.test, and add --secret git" in said
    alice.ctl("secret", "set", "git", "--host", "index.test", input=KEY)
    alice.ctl("set", "--secret", "git")
    assert "wants a login" not in alice.ctl("exec", "--", "git", "fetch").stderr

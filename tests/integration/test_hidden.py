"""Hidden files stay hidden, whatever the host or the sandbox does with them."""
import subprocess

import pytest

from harness import eventually
from test_direct import GIT, repo  # noqa: F401

SECRET = "dummy-secret"
MODES = [[], ["--review"], ["--read-only-workspace"]]
# Tries every name that it can see.
READER = """import os
seen = set()
print("ready", flush=True)
while not os.path.exists("sub/done"):
    for name in [".env", *os.listdir(".")]:
        try:
            with open(name) as file:
                seen.add(file.read())
        except OSError:
            pass
print(sorted(seen))
"""
SAVES = {
    "by rename": f"echo {SECRET} >draft$n; mv draft$n .env",
    "by sed": "sed -i s/x/y/ .env",
    "in place": f"echo {SECRET} >.env",
    "anew": f"rm .env; echo {SECRET} >.env",
    "with a backup": f"mv .env .env~; echo {SECRET} >.env; rm .env~",
    "with a swap file": "cp .env '#.env#'; cp .env ..env.swp; rm '#.env#' ..env.swp",
}


def leaks(user, *argv, **options):
    return user.ctl("exec", *argv, "--", "grep", "-rsl", SECRET, ".", status=None, **options).stdout


@pytest.mark.parametrize("mode", MODES)
def test_hiding(alice, repo, mode):  # noqa: F811
    secrets = [".env", "api/.env.local", "keys/deep/a", "cert.pem", "real-name"]
    shown = [".env.example", "tracked/.env", "public.pem", "other/keys/a"]
    for name in secrets + shown:
        alice.write(f"project/{name}", SECRET if name in secrets else "plain")
    alice.run("git", "add", "tracked")
    alice.run("git", "update-index", "--index-version", "4" if mode else "2")
    told = alice.ctl("start", *mode, "--hide", "/keys/", "--hide", "*.pem", "--hide", "!public.pem",
                     "--hide", "real-*").stderr
    assert len(told.splitlines()) == 1 and "hiding '.env', 'api/.env.local'" in told
    assert alice.sh(f"grep -rs {SECRET} . || cat {' '.join(shown)}") == "plain" * len(shown)
    alice.ctl("exec", "--", "sh", "-c", f"for f in {' '.join(secrets)}; do echo x >$f; rm -f $f; done; rm -rf api keys",
              status=None)
    if mode == ["--review"]:
        alice.ctl("apply")
    assert [(repo / name).read_text() for name in secrets] == [SECRET] * len(secrets)
    assert alice.ctl("run", *mode, "--hide", "!.env*", "--", "cat", *secrets).stdout == SECRET * len(secrets)


@pytest.mark.parametrize("save", SAVES)
def test_no_read_gets_it_while_the_host_saves(alice, save):
    alice.write("project/.env", SECRET)
    alice.write("project/sub/reader.py", READER)
    alice.write("project/plain", "public")
    alice.start()
    reader = alice.background("exec python3 sub/reader.py")
    alice.run("sh", "-ec", f"for n in $(seq 300); do {SAVES[save]}; done; sleep 0.3; touch sub/done")
    seen = reader.communicate(timeout=180)[0]
    assert "public" in seen and SECRET not in seen
    assert (alice.project / ".env").read_text().strip() == SECRET


@pytest.mark.parametrize("name, readable", [(".env", False), ("plain", True)])
def test_a_link_to_a_file_that_is_being_saved_is_hidden_with_it(alice, name, readable):
    alice.write("project/sub/keep", "")
    alice.start()
    with open(alice.write("project/draft", ""), "w") as draft:
        alice.sh("ln draft sub/loot")
        draft.write(SECRET)
    (alice.project / "draft").rename(alice.project / name)
    assert ("sub/loot" in leaks(alice)) == readable


def test_a_new_one_is_hidden_anywhere(alice):
    alice.start()
    alice.write("project/.env.local", SECRET)
    alice.write("project/new/deep/.env", SECRET)
    assert leaks(alice) == ""
    reader = alice.background("echo ready; until test -e go; do sleep 0.05; done; sleep 1; cat later/.env later/plain")
    alice.run("sh", "-ec", f"mkdir later; echo {SECRET} >later/.env; echo plain >later/plain; touch go")
    assert reader.communicate(timeout=180)[0] == "plain\n"
    assert set(alice.json("status")["hidden"]) == {".env.local", "new/deep/.env", "later/.env"}


def test_a_file_that_the_host_has_just_written_can_be_read(alice):
    alice.write("project/.env", SECRET)
    alice.start()
    alice.run("sh", "-ec", "echo a >notes; echo b >.env.example.tmp.1; mv .env.example.tmp.1 .env.example")
    assert alice.sh("cat notes .env.example") == "a\nb\n"


@pytest.mark.parametrize("mode", MODES)
def test_renaming_changes_nothing(alice, repo, mode):  # noqa: F811
    alice.write("project/api/key", SECRET)
    alice.write("project/.env", SECRET)
    hide = ["--hide", "/api/key"]
    alice.start(*hide)
    alice.sh("mv api moved")
    # A save by rename takes the mount away that keeps the sandbox from renaming the file, for a moment.
    alice.run("sh", "-ec", "mkdir node_modules; mv .env node_modules/loot; ln node_modules/loot linked")
    assert leaks(alice) == ""
    alice.ctl("rm", "--force", "project")
    alice.start(*hide, *mode)
    assert leaks(alice) == ""
    assert alice.ctl("run", "--hide", "!.env*", "--", "cat", "linked", "moved/key").stdout == SECRET * 2


def test_a_folder_that_was_shut_hides_nothing_from_the_search(alice):
    alice.write("project/api/.env", SECRET)
    alice.ctl("run", "--", "sh", "-ec", "mkdir box; mv api box; chmod 0 box")
    assert SECRET not in alice.ctl("run", "--", "sh", "-c", "chmod 700 box; cat box/api/.env", status=1).stdout


def test_git_neither_sees_nor_commits_nor_empties_it(alice, repo):  # noqa: F811
    alice.write("project/.env", SECRET)
    alice.write("project/a dir/.env", SECRET)
    alice.start()
    assert alice.sh(f"git status --short; touch new; git add -A; {GIT} commit -qm all; git ls-files") == "file\nnew\n"
    for script in ["git add -f .env", "git add -fN .env",
                   "git update-index --add --cacheinfo 100644,$(git hash-object -w /dev/null),.env"]:
        assert ".env is hidden" in alice.fails(script)
    alice.ctl("exec", "--", "sh", "-c", "git clean -fdx; git stash -a", status=None)
    alice.run("git", "checkout", ".")
    assert (repo / ".env").read_text() == SECRET
    alice.run("git", "add", "-f", ".env")
    alice.ctl("stop")
    assert leaks(alice) == ""


def test_git_init_inside_leaves_it_out(alice):
    alice.write("project/.env", SECRET)
    script = f"touch a; git init -q; git add -A; {GIT} commit -qm a; git ls-files"
    assert alice.ctl("run", "--", "sh", "-ec", script).stdout == "a\n"


@pytest.mark.parametrize("version", ["2", "4"])
def test_a_tracked_one_is_left_alone(alice, repo, version):  # noqa: F811
    alice.write("project/cert.pem", "committed")
    alice.write("project/keys/a", "committed")
    alice.run("sh", "-ec", f"git add .; {GIT} commit -qm keys; git update-index --index-version {version}")
    alice.write("project/cert.pem", SECRET)
    alice.start("--hide", "*.pem", "--hide", "keys/")
    assert alice.sh(f"""git status --short; echo more >>file; {GIT} stash -q; git stash pop -q; git add -A
        {GIT} commit -qam more; git reset -q --hard; git fsck --no-dangling; git show --name-only --format=""") == "file\n"
    assert alice.run("git", "status", "--short").stdout == " M cert.pem\n"
    assert (repo / "cert.pem").read_text() == SECRET


def test_the_sandbox_can_use_its_own_until_the_host_writes_to_it(alice):
    alice.write("project/api/.env.example", "KEY=\n")
    alice.start()
    alice.sh("cp api/.env.example .env; cp api/.env.example api/.env; sleep 0.6; sed -i s/=/=own/ .env api/.env")
    assert alice.run("cat", ".env").stdout == "KEY=own\n"
    assert alice.sh("cat .env api/.env") == "KEY=own\n" * 2
    reader = alice.background("exec 3<.env; echo ready; until test -e api/go; do sleep 0.05; done; cat <&3")
    alice.run("sh", "-ec", f"echo {SECRET} | tee -a .env api/.env; touch api/go")
    assert reader.communicate(timeout=180)[0] == ""
    assert leaks(alice) == ""


def test_a_checkout_brings_one_that_git_tracks(alice, repo):  # noqa: F811
    alice.run("sh", "-ec", f"""git switch -qc other; mkdir api; echo plain | tee .env.test api/.env; git add .
        {GIT} commit -qm env; git switch -q main""")
    alice.start()
    assert alice.sh("git switch -q other; cat .env.test api/.env; git switch -q main") == "plain\n" * 2
    alice.run("git", "switch", "-q", "other")
    assert alice.sh("cat .env.test api/.env; git status --short") == "plain\n" * 2


@pytest.mark.parametrize("mode", MODES)
def test_a_subfolder_hides_the_rest_of_the_repository_too(alice, repo, mode):  # noqa: F811
    for name in ".env", "packages/api/.env", "packages/api/cert.pem", "top-secret", "packages/web/top-secret":
        alice.write(f"project/{name}", SECRET)
    alice.write("project/.sandbox.conf", "[Sandbox]\nHide=top-secret\n")
    web = repo / "packages/web"
    alice.start(*mode, "--hide", "*.pem", cwd=web)
    assert alice.sh(f"cat ../../file; ! grep -rs {SECRET} ../..", cwd=web) == "text\n"


def test_a_refused_program_gets_the_user_a_line_that_works(alice):
    alice.write("project/api/.env", SECRET)
    told = alice.ctl("run", "--", "cat", "api/.env", status=1).stderr
    assert "api/.env is hidden from the sandbox; to show it, run again with --hide '!/api/.env'" in told
    assert alice.ctl("run", "--hide", "!/api/.env", "--", "cat", "api/.env").stdout == SECRET


def test_a_hidden_link_hides_what_it_leads_to(alice):
    alice.write("project/config/real", SECRET)
    alice.link("project/.env", "config/real")
    alice.start()
    assert "not permitted" in alice.fails("cat .env || cat config/real")
    alice.run("sed", "-i", "s/x/y/", "config/real")
    assert leaks(alice) == ""


def test_it_cannot_be_deleted_or_emptied_after_a_save(alice):
    alice.write("project/.env", SECRET)
    alice.start()
    alice.run("sed", "-i", "s/x/y/", ".env")
    for script in "rm .env", "mv .env x", "ln .env x", "python3 -c 'import os; os.truncate(\".env\", 0)'":
        alice.fails(script)
    assert (alice.project / ".env").read_text() == SECRET


def test_another_sandbox_that_shows_it_is_not_held_back(alice):
    alice.write("project/.env", SECRET)
    alice.start()
    alice.start("open", "--hide", "!.env*")
    assert alice.sh("cat .env", "open") == SECRET
    assert leaks(alice, "project") == ""


def test_an_images_root_is_refused_too(dave):
    dave.write("project/.env", SECRET)
    dave.run("git", "init", "-q")
    dave.start("--image", "debian")
    assert "not permitted" in dave.fails("cat .env", "--root")
    assert dave.sh("echo x >.git/hooks/pre-commit; cat .git/hooks/pre-commit", "--root") == "x\n"
    eventually(lambda: not (dave.project / ".git/hooks/pre-commit").exists())


def test_a_sandbox_cannot_prepare_a_place_for_the_secret(alice, repo):  # noqa: F811
    alice.start()
    alice.sh("echo KEY= >.env; git add -A; ln -s notes .env.local")
    alice.run("sh", "-ec", f"echo {SECRET} >.env; echo {SECRET} >.env.local; echo {SECRET} >shown")
    assert leaks(alice) == "./shown\n"


def test_a_growing_log_can_be_read(alice):
    alice.start()
    writer = subprocess.Popen(
        ["sh", "-c", "while :; do echo line >>app.log; sleep 0.02; done"], cwd=alice.project, user=alice.uid)
    try:
        eventually((alice.project / "app.log").exists)
        assert alice.sh("timeout -s KILL 30 head -1 app.log") == "line\n"
    finally:
        writer.kill()
        writer.wait()

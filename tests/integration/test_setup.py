"""What a template puts in a new home: Setup=, saved homes and caches."""
import json
import shutil
import uuid

import pexpect
import pytest

from harness import CTL, STATE, eventually, kill_daemon, pids, tree
from test_policy import FOLDER, reload, write
from test_projects import tarball
from testhost import CA, HELLO

FETCH = "curl -sSf http://allowed.test"


def template(user, *lines):
    """The variable keeps it from finding what another test cached."""
    lines = ["[Sandbox]", "Allow=allowed.test", f"Environment=TEST={uuid.uuid4()}", *lines, ""]
    return user.template("made", "\n".join(lines))


def run(user, script, *argv, name="made", **options):
    return user.ctl("run", "--template", name, *argv, "--", "sh", "-ec", script, **options).stdout


def test_setup_runs_once_until_it_changes(alice, bob, far):
    path = template(alice, f"Setup={FETCH}/held >~/fetched", "Setup=cp ~/fetched ~/second")
    clients = [alice.spawn("start", name, "--template", "made") for name in ("one", "two")]
    eventually(lambda: far.requests and {"one", "two"} < {sandbox["name"] for sandbox in alice.json("list")})
    far.release.set()
    assert [client.wait(60) for client in clients] == [0, 0]
    alice.sh("echo spoiled >~/second", "one")
    assert alice.sh("cat ~/second", "two") == HELLO
    alice.ctl("rm", "one", "two")
    kill_daemon()
    assert run(alice, "cat ~/second", "--review", "--env", "OTHER=1", cwd=alice.folder("elsewhere")) == HELLO
    assert len(far.requests) == 1 and alice.json("list") == []
    bob.template("made", path.read_text())
    assert run(bob, "cat ~/second") == HELLO and len(far.requests) == 2
    path.write_text(path.read_text().replace("second", "third"))
    assert run(alice, "test ! -e ~/second; cat ~/third") == HELLO and len(far.requests) == 3


def test_setup_is_confined(alice, far):
    alice.write("project/file", "")
    alice.write(".ssh/id_dummy", "dummy-secret")
    shared, given = alice.folder("shared"), alice.write("given/file", "")
    tries = {"workspace": f"cat {alice.project}/file", "writable": f"touch {shared}/made", "given": f"cat {given}",
             "passed": "printenv TOKEN", "option": "printenv OPTION", "allowed": FETCH,
             "unlisted": "curl -sSf http://unlisted.test", "key": "cat ~/.ssh/id_dummy"}
    script = "; ".join(f"if {command} >/dev/null 2>&1; then echo {name}; fi" for name, command in tries.items())
    template(alice, "ReadWritePaths=~/shared", "PassEnvironment=TOKEN", f"Setup=(id -u; {script}) >~/could")
    alice.start("--template", "made", "--read-only", given, "--env", "OPTION=1", env={"TOKEN": "dummy-secret"})
    assert alice.sh("cat ~/could").split() == [str(alice.uid), "allowed"] and not (shared / "made").exists()
    alice.ctl("allow", "project", "unlisted.test")
    alice.ctl("mount", alice.home / ".ssh", "--allow-unsafe-paths")
    assert alice.sh(script).split() == list(tries)


def test_failed_setup_says_why_and_caches_nothing(alice, far):
    template(alice, f"Setup={FETCH} >~/status; echo first; echo the reason >&2; grep -q fine ~/status || exit 7",
             f"Setup={FETCH}/next")
    before = set(STATE.glob("layers-1/*/*.index"))
    said = alice.refused("start", "--template", "made")
    assert "status 7" in said and "the reason" in said and len(far.requests) == 1
    assert alice.json("list") == [] and set(STATE.glob("layers-1/*/*.index")) <= before
    assert alice.log(said.split("sandboxctl log ")[1].split("`")[0])
    far.pages["/"] = b"fine"
    assert run(alice, "cat ~/status") == "fine" and len(far.requests) == 3
    template(alice, "Setup=curl -sSf http://unlisted.test")
    assert "blocked" in alice.refused("start", "--template", "made")


def test_setup_that_leaves_a_process_ends(alice):
    template(alice, "Setup=sleep 6001 & echo done >~/mark")
    assert run(alice, "cat ~/mark") == "done\n" and not pids("^sleep 6001")


def test_slow_setup_shows_progress_and_rm_cancels_it(alice):
    template(alice, "Setup=sleep 6002")
    terminal = pexpect.spawn(CTL, ["start", "slow", "--template", "made"], cwd=alice.project, env=alice.env,
                             preexec_fn=alice.become, encoding="utf-8")
    terminal.expect("setting up")
    waiter = alice.spawn("start", "waiter", "--template", "made")
    eventually(lambda: pids("^sleep 6002") and "waiter" in [sandbox["name"] for sandbox in alice.json("list")])
    try:
        assert alice.spawn("rm", "waiter").wait(180) == 0
        assert "cancelled" in waiter.communicate(timeout=180)[1] and pids("^sleep 6002")
    finally:
        alice.ctl("rm", "slow")
    terminal.expect("cancelled")
    assert terminal.wait() == 125 and alice.json("list") == [] and not pids("^sleep 6002")


def test_crash_during_setup_leaves_nothing(alice):
    template(alice, "Setup=sleep 6003")
    client = alice.spawn("start", "--template", "made")
    eventually(lambda: pids("^sleep 6003"))
    kill_daemon()
    client.kill()
    eventually(lambda: alice.json("list") == [] and not pids("^sleep 6003"))


def test_template_save_and_rm(alice, bob, far):
    template(alice, f"Setup={FETCH} >~/fetched; touch ~/dropped")
    alice.start("--template", "made", "--allow", "sibling.test", "--env", "TOKEN=dummy-secret")
    alice.sh("echo first >~/saved-mark; rm ~/dropped")
    assert "not made by" in alice.refused("template", "save", "made")
    for argv, part in [("save", "usage"), ("frob saved", "usage"), ("save project ../up", "not a valid"),
                       ("rm never", "no saved home"), ("save missing saved", "no sandbox")]:
        assert part in alice.refused("template", *argv.split())
    path = alice.home / ".config/sandboxd/templates/saved.conf"
    assert str(path) in alice.ctl("template", "save", "saved").stderr and "dummy-secret" not in path.read_text()
    assert sorted(alice.start("early", "--template", "saved")["allow"]) == ["allowed.test", "sibling.test"]
    alice.sh("echo second >~/saved-mark", "project")
    assert "again" in alice.ctl("template", "save", "project", "saved").stderr
    alice.ctl("rm", "--purge", "project")
    kill_daemon()
    assert run(alice, "test ! -e ~/dropped; cat ~/saved-mark ~/fetched", name="saved") == "second\n" + HELLO
    assert len(far.requests) == 1
    bob.template("saved", "[Sandbox]\nHome=saved\n")
    assert "no saved home" in bob.refused("start", "--template", "saved")
    assert "no saved home" in bob.refused("template", "rm", "saved")
    alice.ctl("template", "rm", "saved")
    assert not path.exists() and "saved" in alice.refused("start", "late", "--template", "saved")
    alice.ctl("stop", "early")
    assert alice.sh("cat ~/saved-mark", "early") == "first\n"
    alice.ctl("rm", "--purge", "early")
    assert list(STATE.glob("layers-1/*/*/saved-mark")) == []


def test_npm_installs_offline_from_the_users_cache(alice, far):
    version = {"name": "greeter", "version": "1.0.0", "dist": {"tarball": "https://index.test/greeter.tgz"}}
    far.pages["/greeter"] = json.dumps({"name": "greeter", "dist-tags": {"latest": "1.0.0"},
                                        "versions": {"1.0.0": version}}).encode()
    far.pages["/greeter.tgz"] = tarball()
    alice.write(".npmrc", f"registry=https://index.test/\ncafile={CA}\nupdate-notifier=false\n")
    alice.write("project/package.json", "{}")
    install = "npm install --offline --no-audit greeter >&2; node -p \"require('greeter').n\""
    alice.start("cold", "--template", "node", "--network", "none")
    assert "ENOTCACHED" in alice.fails(install, "cold")
    alice.run("npm", "install", "--no-audit", "--prefix", alice.folder("other"), "greeter")
    far.requests.clear()
    assert run(alice, install, "--network", "none", name="node") == "7\n" and far.requests == []


@pytest.fixture
def cache(alice):
    template(alice, "Cache=~/.cache/tool ~/.cache/missing")
    alice.write(".cache/beside", "dummy-secret")
    alice.write(".cache/tool/old", "old\n")
    return alice.write(".cache/tool/deep/entry", "host\n").parents[1]


def test_write_to_a_cache_stays_inside(alice, cache):
    before = tree(cache)
    alice.start("writer", "--template", "made")
    alice.start("reader", "--template", "made")
    alice.sh("cd ~/.cache/tool; echo poison | tee new >>deep/entry; rm old; test ! -e ../beside", "writer")
    alice.ctl("stop", "writer")
    alice.ctl("fork", "writer", "forked")
    show = "cd ~/.cache/tool; ls; cat deep/entry"
    assert alice.sh(show, "writer") == "deep\nnew\nhost\npoison\n" and tree(cache) == before
    assert alice.sh(show, "reader") == alice.sh(show, "forked") == run(alice, show) == "deep\nold\nhost\n"
    alice.ctl("archive", "writer")
    assert alice.sh(show, "writer") == "deep\nold\nhost\n"


@pytest.mark.parametrize("never", ["~/.cache", "~/.cache/tool/deep"])
def test_never_share_keeps_a_cache_out(alice, cache, never):
    alice.start("--template", "made")
    alice.sh(f"cat {cache}/deep/entry")
    alice.ctl("stop")
    write(f"[Policy]\nNeverShare={never}\n")
    try:
        assert reload()
        alice.fails(f"cat {cache}/deep/entry")
        run(alice, f"test ! -e {cache}/deep/entry")
    finally:
        shutil.rmtree(FOLDER)
        assert reload()

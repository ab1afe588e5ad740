"""Changing what a kept sandbox hides."""
import shlex

SECRET = "dummy-secret\n"
FILE = "project/.sandbox.conf"


def test_the_hint_shows_the_file_and_keeps_the_home(alice):
    alice.write("project/.env", SECRET)
    alice.write("project/api/.env", SECRET)
    alice.start("box")
    told = alice.fails("echo kept >~/note; cat .env")
    assert "to show it, run `sandboxctl set box --hide '!/.env'`" in told
    assert "`sandboxctl set box --hide '!/.env'`" in alice.refused("start", "--hide", "!/.env")
    alice.ctl(*shlex.split(told.split("`")[1])[1:])
    assert alice.sh("cat ~/note .env") == "kept\n" + SECRET and "not permitted" in alice.fails("cat api/.env")
    assert alice.start("--hide", "!/.env")["hidden"] == ["api/.env"]
    [entry] = alice.log("--event", "set")
    assert entry["hide"] == "!/.env" and int(entry["caller_uid"]) == alice.uid


def test_the_last_match_wins_whatever_the_projects_file_does_later(alice):
    for name in "a.pem", "b.pem", "key":
        alice.write(f"project/{name}", SECRET)
    alice.write(FILE, "[Sandbox]\nHide=key\n")
    alice.start()
    alice.ctl("set", "--hide", "*.pem", "--hide", "!b.pem", "--hide", "!key")
    assert alice.sh("cat b.pem key; ! cat a.pem") == SECRET * 2
    assert "set project --hide key" in alice.refused("start", "--hide", "key")
    alice.ctl("set", "--hide", "key")
    alice.ctl("trust")
    assert alice.start()["hidden"] == ["a.pem", "key"]
    alice.write(FILE, "[Sandbox]\nHide=key other\n")
    assert alice.start()["hidden"] == ["a.pem", "key"]
    assert alice.sh("cat b.pem; ! cat key") == SECRET


def test_it_does_not_lift_the_administrators_policy(alice, policy):
    policy("NeverShare=/etc/os-release /usr/lib/os-release")
    assert alice.run("cat", "/usr/lib/os-release").stdout
    alice.start()
    alice.ctl("set", "--hide", "!*", "--hide", "!/usr/lib/os-release")
    assert alice.sh("cat /usr/lib/os-release || true") == ""


def test_a_refusal_changes_nothing(alice, nothing_left):
    alice.write("project/.env", SECRET)
    sandbox = alice.start()
    for argv, reason in [(["--hide", "!.env", "--allow", "not a rule"], "not a rule"),
                         (["--hide", "!.env", "--workspace", "."], "no other option"),
                         (["--hide", ""], "--hide needs a value"),
                         ([f"--hide={n}" for n in range(1025)], "at most 1024"),
                         ([f"--hide={n}{'x' * 100_000}" for n in range(11)], "1 MiB")]:
        assert reason in alice.refused("set", *argv)
    call = "busctl", "call", "org.sandboxd.Sandboxd1", sandbox["path"], "org.sandboxd.Sandbox1", "Set", "a{sv}"
    assert "only its owner" in nothing_left["root"].run(*call, "1", "hide", "aay", "1", "1", "120", status=1).stderr
    assert alice.state() == "running"
    alice.ctl("stop")
    assert "not permitted" in alice.fails("cat .env")


def test_a_reviewed_copy_keeps_its_files_and_sync_brings_the_shown_ones(alice):
    alice.write("project/.env", SECRET)
    key = alice.write("project/key", SECRET)
    alice.write("project/.env.ignored", SECRET)
    alice.write("project/.gitignore", "*.ignored\n")
    alice.run("git", "init", "-q")
    alice.start("--review")
    assert "made already" in alice.ctl("set", "--hide", "!.env*", "--hide", "key").stderr
    assert alice.sh("cat key; test ! -e .env; echo work >new") == SECRET
    assert [file["path"] for file in alice.json("diff")["files"]] == ["new"]
    alice.ctl("apply")
    assert key.read_text() == (alice.project / ".env").read_text() == SECRET
    alice.ctl("sync")
    assert alice.sh("cat .env key; test ! -e .env.ignored") == SECRET * 2 and alice.json("diff")["files"] == []

"""The administrator's policy."""
import subprocess
import time
from pathlib import Path

from admin import FOLDER, reload, write
from harness import PREFIX, eventually, host, journal, kill_daemon

HOLD = "exec python3 -uc \"import socket; s = socket.create_connection(('{}', 7)); print(s.recv(99)); s.recv(99)\""


def check(user, target, allowed):
    verdict = user.json("policy", "check", "project", target, status=0 if allowed else 1)
    assert verdict["allowed"] == allowed
    return verdict


def test_denial_reaches_running_sandboxes_at_once(alice, far, policy):
    alice.start("--allow", "allowed.test:*", "--allow", "sibling.test:*")
    doomed, spared = (alice.background(HOLD.format(name)) for name in ("allowed.test", "sibling.test"))
    policy("Deny=Allowed.Test.", name="sandboxd.conf.d/10-hosts.conf")
    assert doomed.wait(180) == 1 and "ConnectionResetError" in doomed.stderr.read() and spared.poll() is None
    assert "administrator's policy forbids" in alice.fails("curl -sS allowed.test")
    assert check(alice, "allowed.test:80", False)["origin"] == f"{FOLDER}/sandboxd.conf.d/10-hosts.conf:2"
    assert "10-hosts.conf:2" in alice.refused("allow", "project", "allowed.test")
    assert "stays blocked" in alice.ctl("run", "--allow", "allowed.test", "--", "curl", "allowed.test", status=6).stderr
    alice.ctl("set", "--network", "open")
    alice.fails("curl allowed.test || curl --resolve allowed.test:80:203.0.113.10 allowed.test")
    policy("Deny=203.0.113.10", name="sandboxd.conf.d/10-hosts.conf")
    assert spared.wait(180) == 1
    alice.fails("curl sibling.test || curl 203.0.113.10")
    policy(name="sandboxd.conf.d/10-hosts.conf")
    assert "hello" in alice.sh("curl -sS allowed.test; curl -sS 203.0.113.10")


def test_allow_only_is_a_ceiling_and_no_grant(alice, far, policy):
    policy("AllowOnly=allowed.test sibling.test 10.1.0.0/16")
    alice.start("--allow", "allowed.test", "--allow", "allowed.test:8080", "--allow", "unlisted.test",
                "--allow", "10.0.0.0/8")
    assert "hello" in alice.sh("curl -sS allowed.test")
    alice.fails("curl sibling.test || curl allowed.test:8080 || curl unlisted.test")
    assert [check(alice, target, False)["reason"] for target in ("sibling.test", "unlisted.test", "10.2.0.1:80")] == [
        "unlisted", "policy", "policy"]
    assert check(alice, "10.1.0.1:80", True)["rule"] == "10.0.0.0/8"
    alice.ctl("set", "--network", "open")
    assert "hello" in alice.sh("curl -sS sibling.test")
    alice.fails("curl unlisted.test || curl 203.0.113.10")
    assert "unlisted.test" not in far.lookups
    policy("AllowOnly=none")
    alice.fails("curl allowed.test")


def test_policy_that_changed_while_the_daemon_was_away(alice, far, policy):
    alice.start("--allow", "allowed.test:7")
    client = alice.background(HOLD.format("allowed.test"))
    write("[Policy]\nDeny=allowed.test\n")
    kill_daemon()
    assert client.wait(180) == 1


def test_broken_files(alice, far, policy):
    def check_config():
        return subprocess.run([PREFIX / "sbin/sandboxd", "--check-config"], capture_output=True, text=True)
    alice.start("--allow", "allowed.test", "--allow", "sibling.test")
    write("[Policy]\n\nDenny=allowed.test\nMemoryMax=lots\nNeverShare=~/.ssh, ~/.aws\nAllowOnly=@npm\n")
    assert [line.split(": ")[0] for line in check_config().stderr.splitlines()] == [
        f"{FOLDER}/sandboxd.conf:{line}" for line in (3, 4, 5, 6)]
    assert check_config().returncode == 1 and not reload()
    # There has never been a good one.
    assert "sandboxd.conf:3: unknown key 'Denny'; the nearest valid key is Deny=" in alice.refused("start", "new")
    alice.ctl("stop")
    assert "policy is broken" in alice.refused("exec", "--", "true")
    assert "policy" in alice.ctl("doctor", status=1).stdout

    policy("Deny=allowed.test")
    assert check_config().returncode == 0
    write("Deny=sibling.test\n", "sandboxd.conf.d/no-section.conf")
    assert not reload() and "last good policy stays" in journal("SANDBOX_EVENT=policy")[-1]["SANDBOX_REASON"]
    kill_daemon()
    alice.fails("curl allowed.test")
    assert "hello" in alice.sh("curl -sS sibling.test")


def test_never_share(alice, policy):
    keys, tools = alice.write("dotfiles/ssh/key", "dummy").parent, alice.write("tools/bin/tool", "", 0o755).parent
    alice.link(".ssh", keys)
    Path("/opt/licensed").mkdir(exist_ok=True)
    Path("/opt/licensed/file").write_text("text")
    env = {"PATH": f"{tools}:/usr/bin"}
    alice.start("--read-only", keys, "--allow-unsafe-paths", env=env)
    alice.sh(f"cat {keys}/key /opt/licensed/file {tools}/tool")
    alice.ctl("stop")

    policy("NeverShare=~/.ssh /home/*/tools /opt/licensed")
    assert "never shares" in alice.refused("exec", "--", "true")
    alice.ctl("unmount", keys)
    alice.fails(f"cat /opt/licensed/file || cat {tools}/tool")
    for path in keys, keys / "key", keys.parent, alice.home / ".ssh":
        assert "sandboxd.conf:2" in alice.refused("mount", path)
        assert "never shares" in alice.refused("run", "--read-only", path, "--", "true")
    assert "never shares" in alice.refused("start", "--allow-unsafe-paths", cwd=alice.home)
    assert f"keeps {tools} outside" in alice.ctl("run", "--", "true", env=env).stderr
    assert check(alice, "/opt/licensed/file", False)["origin"].endswith("sandboxd.conf:2")


def test_permitted_templates(alice, policy):
    alice.template("python", "[Sandbox]\nAllow=anything.test\n")
    write("[Sandbox]\nExtends=c\nAllow=team.test\n", "templates/team.conf")
    assert alice.start("before", "--template", "python")["allow"] == ["anything.test"]
    policy("Templates=python team")
    assert [template["name"] for template in alice.json("templates")] == ["python", "team"]
    assert "choose one of python, team" in alice.refused("start", "a")
    assert "not permit" in alice.refused("start", "a", "-t", "c")
    assert "anything.test" not in alice.start("a", "--template", "python")["allow"]
    assert alice.start("b", "--template", "team")["allow"] == ["team.test"]
    alice.write("project/.sandbox.conf", "[Sandbox]\nExtends=node\n")
    assert "not permit" in alice.refused("trust")


def test_weakening(alice, far, nothing_left, policy):
    wishes = ["--network", "open"], ["--host-port", "8000"], ["--allow", "127.0.0.1:8000"]
    assert alice.start(*wishes[0], *wishes[1])["weakened"] == ["open-network", "host-port"]
    alice.start("home", "--allow-unsafe-paths", "--read-only", "/tmp")
    alice.sh("curl -sS unlisted.test localhost:8000", "project")
    for key, message in ("AdminOnly", "weaken-restricted"), ("Forbid", "forbids"):
        policy(f"{key}=open-network host-port unsafe-paths")
        alice.fails("curl unlisted.test || curl localhost:8000", "project")
        alice.ctl("stop", "home")
        assert "unsafe-paths" in alice.refused("exec", "home", "--", "true")
        assert message in alice.refused("start", "home")
        assert message in alice.refused("mount", "project", "/tmp", "--allow-unsafe-paths")
        for wish in wishes:
            assert message in alice.refused("start", "new", *wish) and message in alice.refused("set", "project", *wish)
    assert "forbids" in nothing_left["root"].refused("start", *wishes[0])

    policy("AdminOnly=open-network")
    path = alice.json("status", "project")["path"]
    host("busctl", "call", "org.sandboxd.Sandboxd1", path, "org.sandboxd.Sandbox1", "Set",
         "a{sv}", "1", "network", "s", "open")
    alice.sh("curl -sS unlisted.test localhost:8000", "project")


def test_ceilings_on_timers_and_limits(alice, policy):
    alice.start("--auto-stop", "never")
    alice.start("old", "--auto-archive", "never")
    alice.ctl("stop", "old")
    time.sleep(2)
    began = time.time()
    policy("AutoStop=10min", "MaxLifetime=8h", "AutoDelete=1d", "DiskMax=1G")
    sandbox = alice.json("status")
    assert sandbox["timers"] == {"auto_stop": 600, "auto_archive": 604800, "auto_delete": 86400, "max_lifetime": 28800}
    assert sandbox["limits"]["disk"] == 1 << 30 and sandbox["next"]["action"] == "stop"
    planned = alice.json("status", "old")["next"]
    assert planned["action"] == "delete" and planned["time"] >= began + 86400
    kill_daemon()
    assert alice.json("status", "old")["next"] == planned
    assert "at most 10min" in alice.refused("set", "--auto-stop", "never")
    assert "at most 1G" in alice.refused("start", "new", "--disk", "2G")
    alice.ctl("set", "--max-lifetime", "1h")
    rows = {row["kind"]: (row["value"], row["origin"]) for row in alice.json("policy", "show")}
    assert rows["auto-stop"] == ("10min", f"{FOLDER}/sandboxd.conf:2") and rows["max-lifetime"] == ("1h", "command line")


def test_totals_of_one_user(alice, bob, policy):
    policy("UserSandboxes=2", "UserDiskMax=8M")
    alice.ctl("volume", "create", "data")
    alice.start("first")
    alice.start("second", "--volume", "data:/data")
    assert "you have 2 sandboxes" in alice.refused("run", "--", "true")
    bob.start()
    alice.sh("head -c 5M /dev/urandom >~/bulk", "first")
    alice.ctl("stop", "first")
    alice.detach("sleep 2; head -c 5M /dev/urandom >/data/bulk; sleep 600", "second")
    assert alice.state("second") == "running"
    eventually(lambda: alice.json("status", "second").get("paused_by") == "disk")
    policy("UserDiskMax=8M")
    assert "store more than the 8M" in alice.refused("start", "third")
    alice.ctl("rm", "--force", "first", "second")
    alice.ctl("volume", "rm", "data")
    eventually(lambda: alice.ctl("start", "third", status=None).returncode == 0)


def test_limit_that_cannot_be_enforced_starts_nothing(alice, policy):
    policy("UserMemoryMax=1G")
    if "memory" in Path("/sys/fs/cgroup/cgroup.controllers").read_text():
        alice.start()
        assert Path(f"/sys/fs/cgroup/sandbox.slice/sandbox-{alice.uid}.slice/memory.max").read_text() == f"{1 << 30}\n"
    else:
        assert "UserMemoryMax=" in alice.refused("start")


def test_show_and_check_agree_with_the_sandbox(alice, far, policy):
    policy("Deny=sibling.test")
    template = alice.template("mine", "[Sandbox]\nAllow=allowed.test\nReadOnlyPaths=~/docs\n")
    docs, secret = alice.write("docs/page", "text"), alice.write("secret", "dummy")
    alice.link("project/escape", secret)
    alice.start("--template", "mine", "--allow", "loop.test:8000", "--deny", "wild.test")
    rows = {(row["kind"], row["value"]): row["origin"] for row in alice.json("policy", "show")}
    assert rows.items() >= {
        ("deny", "sibling.test"): f"{FOLDER}/sandboxd.conf:2", ("allow", "allowed.test"): f"{template}:2",
        ("read-only", str(docs.parent)): f"{template}:3", ("deny", "wild.test"): "command line",
        ("read-write", str(alice.project)): "the workspace", ("network", "allowlist"): "default"}.items()
    assert [row["value"] for row in alice.json("policy", "show", cwd="/")] == ["sibling.test"]

    targets = {"ALLOWED.test.:80": True, "allowed.test:8080": False, "wild.test:80": False, "loop.test:8000": False}
    verdicts = {target: check(alice, target, allowed) for target, allowed in targets.items()}
    assert far.connections == [] and verdicts["loop.test:8000"]["needs"] == "127.0.0.1:8000"
    for target, allowed in targets.items():
        (alice.sh if allowed else alice.fails)(f"curl -sS {target}")
    for path, allowed in {docs: True, secret: False, "./escape": False, "/etc/os-release": True, "/etc/shadow": False,
                          "/bin/sh": True, "/etc/fstab": False}.items():
        check(alice, str(path), allowed)
        (alice.sh if allowed else alice.fails)(f"head -c0 {path}")
    assert check(alice, "new/file", True)["access"] == "read-write" and check(alice, "~/docs", True)["access"] == "read-only"
    assert "neither one host" in alice.refused("policy", "check", "project", "*.wild.test")


def test_only_an_administrator_lists_all_or_reloads(alice, bob, nothing_left):
    alice.start("hers")
    bob.start("his")
    listed = nothing_left["root"].json("list", "--all")
    assert [(sandbox["owner"], sandbox["name"]) for sandbox in listed] == [("alice", "hers"), ("bob", "his")]
    assert "manage-others" in bob.refused("list", "--all")
    assert "manage-others" in bob.run("busctl", "call", "org.sandboxd.Sandboxd1", "/org/sandboxd/Sandboxd1",
                                      "org.sandboxd.Manager1", "Reload", "a{sv}", "0", status=1).stderr

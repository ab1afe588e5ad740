"""Rules and modes that change while a sandbox runs, and the account of where it went."""
import socket

from harness import STATE, eventually, host, kill_daemon, mounted
from links import Link
from testhost import HELLO, OTHER_V4, OWN, V4, V6


def reached(user, *targets):
    script = "".join(f"if curl -s -o /dev/null '{target}'; then echo '{target}'; fi\n" for target in targets)
    return user.sh(script).split()


def test_allow_deny_and_revoke_while_it_runs(alice, far):
    targets = "a.b.wild.test", "allowed.test", V4
    leader = alice.start()["leader"]
    assert "`sandboxctl allow project allowed.test`" in alice.fails("curl -sS allowed.test")
    alice.ctl("allow", "project", "*.wild.test", "allowed.test", V4)
    assert reached(alice, *targets) == list(targets)
    alice.ctl("deny", "a.b.wild.test", "allowed.test:443")
    assert reached(alice, *targets, "https://allowed.test") == ["allowed.test", V4]
    assert "stays blocked: a rule of the sandbox denies it" in alice.ctl("allow", "a.b.wild.test").stderr
    assert "a rule of the sandbox denies it" in alice.fails("curl -sS a.b.wild.test")
    alice.ctl("revoke", "a.b.wild.test", "ALLOWED.test.", V4)
    assert reached(alice, *targets) == ["a.b.wild.test"]
    alice.ctl("deny", "203.0.113.0/28")
    assert reached(alice, *targets) == [] and alice.json("status")["leader"] == leader


def test_withdrawing_resets_only_what_it_forbids(alice, far):
    changes = {"allowed.test": ["revoke", "allowed.test:7"], "sibling.test": ["deny", "sibling.test"],
               "unlisted.test": ["deny", OTHER_V4], V4: ["revoke", f"{V4}:7"], "six.test": ["set", "--network", "none"]}
    alice.start(*[f"--allow={name}:7" for name in changes])
    links = {name: Link(alice, name) for name in changes}
    for name, change in changes.items():
        assert all(link.works() for link in links.values())
        alice.ctl(*change)
        assert not links.pop(name).works()
    assert {entry["host"] for entry in alice.log() if entry.get("reason") == "withdrawn"} == set(changes)


def test_rule_runs_out_without_the_daemon(alice, far):
    alice.start("--allow", "sibling.test:7")
    alice.ctl("allow", "allowed.test:7", "allowed.test", "--for", "1h")
    brief, lasting = Link(alice, "allowed.test"), Link(alice, "sibling.test")
    later = alice.background("curl -s allowed.test; read go; curl -s allowed.test; echo $?", stdin=-1)
    alice.ctl("allow", "allowed.test:7", "allowed.test", "--for", "2s")
    host("systemctl", "stop", "sandboxd.service")
    eventually(lambda: not brief.works())
    assert lasting.works() and later.communicate("\n", 30)[0] == "6\n"
    assert "allowed.test" not in alice.ctl("policy", "show").stdout


def test_failed_change_changes_nothing(alice, far):
    alice.start("--allow", "allowed.test:7", "--network", "ask")
    link, before = Link(alice, "allowed.test"), alice.json("policy", "show")
    waiting = alice.spawn("exec", "--", "curl", "-s", "sibling.test")
    request, = eventually(lambda: alice.json("requests"))
    with socket.create_server(("127.0.0.1", 4100)):
        both = "set", "--deny", "allowed.test", "--allow", "sibling.test"
        for change, told in [(["allow", "sibling.test", "https://a.test:8443/x"], "write a.test:8443"),
                             (["revoke", "allowed.test:7", "never.test"], "not one of the sandbox's own rules"),
                             (["allow", "sibling.test", "--for", "soon"], "--for"),
                             ([*both, "--network", "wide"], "write none, allowlist, ask or open"),
                             ([*both, "--publish", "4100:3000"], "it is in use"),
                             ([*both, "--publish", "81:3000"], "it is privileged")]:
            assert told in alice.refused(*change)
            assert link.works() and far.requests == []
    assert alice.json("policy", "show") == before
    alice.ctl("approve", request["id"])
    assert waiting.communicate(timeout=180)[0] == HELLO


def test_rules_outlast_a_stop_and_the_daemon(alice, far):
    alice.start("--allow", "wild.test")
    alice.ctl("set", "--allow", "allowed.test", "--allow", "sibling.test", "--deny", "sibling.test")
    alice.ctl("stop")
    alice.ctl("revoke", "wild.test")
    alice.ctl("allow", "six.test", "--for", "1h")
    for _ in range(2):
        assert reached(alice, "allowed.test", "sibling.test", "wild.test", "six.test") == ["allowed.test", "six.test"]
        kill_daemon()
    alice.ctl("revoke", "six.test")
    assert reached(alice, "allowed.test", "six.test") == ["allowed.test"]


def test_saved_rule_reaches_the_next_sandbox(alice, far):
    alice.start()
    alice.ctl("allow", "allowed.test", "--save")
    assert "Allow=allowed.test" in (alice.project / ".sandbox.conf").read_text()
    alice.ctl("rm", "--force", "project")
    assert alice.ctl("run", "--", "curl", "-sS", "allowed.test").stdout == HELLO


def test_modes(alice, far):
    public = ["allowed.test", "unlisted.test:8080", OTHER_V4, f"[{V6}]:8080"]
    targets = *public, "sibling.test", "loop.test:8000", "own.test:8000", f"{OWN}:8000"
    alice.start("--network", "none", "--allow", "allowed.test", "--deny", "sibling.test")
    assert "network is set to none" in alice.fails("curl -sS allowed.test")
    assert reached(alice, *targets) == [] and far.lookups == far.connections == []
    alice.ctl("set", "--network", "open")
    assert reached(alice, *targets) == public
    logged = {entry["host"] for entry in alice.log() if entry["event"] == "egress-allow"}
    assert logged == {"allowed.test", "unlisted.test", OTHER_V4, V6}
    alice.ctl("set", "--network", "allowlist")
    assert reached(alice, *targets) == ["allowed.test"]


def test_private_ranges_need_a_rule_that_names_them(alice, far):
    def check(target):
        return alice.json("policy", "check", target, status=None)
    far.names["db.test"] = "10.1.2.3"
    special = "10.1.2.3:5432", "169.254.7.7:5432", "[fd00::7]:5432", "[fe80::7]:5432", "[::ffff:192.168.7.7]:5432"
    alice.start("--allow", "0.0.0.0/0:*", "--allow", "[::/0]:*", "--allow", "db.test:5432")
    for mode in "allowlist", "ask", "open":
        alice.ctl("set", "--network", mode)
        assert {check(target)["verdict"] for target in [*special, "localhost:5432", "db.test:5432"]} == {"deny"}
    assert "needs: 10.1.2.3:5432" in alice.ctl("policy", "check", "db.test:5432", status=1).stdout
    alice.ctl("allow", *[check(target)["needs"] for target in special])
    assert {check(target)["verdict"] for target in [*special, "db.test:5432"]} == {"allow"}
    assert check("10.1.2.4:5432")["verdict"] == check("10.1.2.3:22")["verdict"] == "deny"


def test_net_counts_connections_and_bytes(alice, far):
    far.pages["/big"] = bytes(1 << 20)
    alice.start("--allow", "allowed.test", "--allow", "allowed.test:81")
    reached(alice, "allowed.test/big", "allowed.test/big", "allowed.test:81", "unlisted.test", OTHER_V4)
    alice.ctl("stop")
    kill_daemon()
    rows = {(row["host"], row["port"], row["verdict"], row["count"]): row for row in alice.json("net")}
    assert set(rows) == {("allowed.test", 80, "allow", 2), ("allowed.test", 81, "fail", 1),
                         ("unlisted.test", 0, "deny", 1), (OTHER_V4, 80, "deny", 1)}
    used = rows["allowed.test", 80, "allow", 2]
    assert 0 < used["sent"] < 1000 and 0 < used["received"] - (2 << 20) < 1000
    assert ["unlisted.test", "-", "deny", "1"] in [line.split()[:4] for line in alice.ctl("net").stdout.splitlines()]


def test_suggested_template_suffices(alice, far):
    used = ["https://allowed.test", "six.test:8080", f"[{V6}]:8080", "localhost:8000", "own.test:8000"]
    blocked = ["sibling.test", f"{OTHER_V4}:8080"]
    alice.start("--network", "open", "--host-port", "8000", "--allow", f"{OWN}:8000", "--deny", "wild.test")
    assert reached(alice, *used, "wild.test") == used
    alice.ctl("set", "--network", "allowlist")
    assert reached(alice, *blocked) == []
    alice.template("learnt", alice.ctl("policy", "suggest").stdout)
    alice.ctl("rm", "--force", "project")
    alice.start("--template", "learnt")
    assert reached(alice, *used, *blocked, "wild.test", "unlisted.test", "six.test") == used + blocked


def test_full_disk_does_not_keep_a_host_open(alice, far):
    host("systemctl", "stop", "sandboxd.service")
    with mounted(STATE, "-t", "tmpfs", "-o", "size=4m", "tmpfs"):
        alice.start("--allow", "allowed.test")
        alice.fails("cat /dev/zero >~/filler")
        assert "No space left" in alice.refused("allow", "sibling.test")
        assert reached(alice, "allowed.test", "sibling.test") == ["allowed.test"]
        assert "is in force" in alice.refused("deny", "allowed.test")
        assert reached(alice, "allowed.test") == []
        alice.sh("rm ~/filler")
        alice.ctl("rm", "--force", "project")
        host("systemctl", "stop", "sandboxd.service")

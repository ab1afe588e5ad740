"""The range of the stand-in addresses, and hosts whose VPN makes up addresses too."""
import pytest

import admin
from harness import eventually, host, kill_daemon, warm
from links import kill_gateway
from testhost import HELLO, OTHER_V4, STAND_IN, V4

NODE = "--env", "NODE_PATH=/opt/clients/network/node_modules"
GUARDS = {
    "python": """python3 -c 'import ipaddress, socket
assert ipaddress.ip_address(socket.gethostbyname("allowed.test")).is_global'""",
    "ipaddr.js": """node -e 'require("dns").lookup("allowed.test", {all: true}, (error, all) =>
    process.exit(all.some(one => require("ipaddr.js").parse(one.address).range() != "unicast") ? 1 : 0))'""",
    "request-filtering-agent": """node -e 'import("/opt/clients/network/node_modules/request-filtering-agent/lib/"
    + "request-filtering-agent.js").then(({useAgent}) => require("http").get("http://allowed.test/",
    {agent: useAgent("http://allowed.test/")}, response => response.resume()))'""",
}
FAKE, PROBED, ROUTED_APART, OTHER_HALF = "198.18.0.7", "198.18.0.9", "198.18.200.1", "198.19.0.1"


def address_of(user, name, *argv):
    return user.sh(f"getent hosts {name}", *argv).split()[0]


def test_guards_against_forgery_accept_the_default_range(alice, far, policy):
    alice.start("--allow", "allowed.test", *NODE)
    for script in GUARDS.values():
        alice.sh(script)
    alice.ctl("stop")
    policy("StandInRange=198.18.0.0/15")
    for script in GUARDS.values():
        alice.fails(script)
    assert far.connections == [V4]


def test_new_range_applies_from_the_next_start(alice, far, policy):
    sandbox = alice.start("--allow", "*.test")
    assert [address_of(alice, name) for name in ("allowed.test", "sibling.test")] == [STAND_IN + "1", STAND_IN + "2"]
    eventually(warm)
    policy("StandInRange=10.64.0.0/16")
    assert {"kind": "stand-in-range", "value": "10.64.0.0/16"}.items() <= alice.json("policy", "show")[0].items()
    kill_daemon()
    kill_gateway(sandbox)
    alice.ctl("allow", "sibling.test:8080")
    assert alice.sh(f"curl -sS --resolve sibling.test:8080:{STAND_IN}2 sibling.test:8080") == HELLO
    assert address_of(alice, "wild.test") == STAND_IN + "3"
    alice.ctl("stop")
    assert address_of(alice, "sibling.test") == "10.64.0.2" and alice.sh("curl -sS sibling.test") == HELLO
    for _ in "cold", "warm":
        done = alice.ctl("run", "--allow", "wild.test", "--", "sh", "-c", "curl -sS wild.test; getent hosts wild.test")
        assert done.stdout.startswith(HELLO + "10.64.0.1 ")
        eventually(warm)


@pytest.mark.parametrize("value, complaint", [
    ("10.0.0.0/19", "from /8 to /18"), ("0.0.0.0/0", "from /8 to /18"), ("fd00::/8", "IPv4"), ("nonsense", "IPv4"),
    ("127.1.0.0/16", "overlaps 127"), ("192.0.0.0/8", "overlaps 192"), ("169.254.0.0/16", "overlaps 169"),
    ("240.0.0.0/8", "overlaps 224")])
def test_bad_range_is_refused(alice, policy, value, complaint):
    admin.write(f"[Policy]\nStandInRange={value}\n", "sandboxd.conf")
    assert not admin.reload()
    assert complaint in alice.ctl("policy", "show", cwd="/").stdout


def test_real_hosts_in_the_range_are_reached_by_name_alone(alice, far, policy):
    policy("StandInRange=203.0.64.0/18")
    assert "stays blocked" in alice.ctl("start", "--allow", "allowed.test", "--allow", OTHER_V4).stderr
    assert alice.sh("curl -sS allowed.test") == HELLO
    for mode in "allowlist", "open":
        alice.ctl("set", "--network", mode)
        for target in OTHER_V4, f"{V4}:8080":
            assert "range that stands for names" in alice.fails(f"curl -sS {target}")
    assert alice.json("policy", "check", OTHER_V4, status=1)["reason"] == "stand-in"
    alice.ctl("deny", "203.0.0.0/16")
    assert "denies it" in alice.fails("curl -sS allowed.test") and far.connections == [V4]
    assert alice.sh("curl -sS six.test") == HELLO


@pytest.fixture
def benchmark_range(far):
    """The test host has all of 198.18.0.0/15, and one address of it is reached through another router."""
    routes = ["198.18.0.0/15", "via", V4], [ROUTED_APART, "via", OTHER_V4]
    host("ip", "-netns", "far", "route", "add", "local", "198.18.0.0/15", "dev", "lo")
    for route in routes:
        host("ip", "route", "add", *route)
    far.names["allowed.test"] = FAKE
    yield far
    for route in routes:
        host("ip", "route", "del", *route)
    host("ip", "-netns", "far", "route", "del", "local", "198.18.0.0/15", "dev", "lo")


@pytest.fixture
def vpn(benchmark_range):
    """Its resolver makes up an address for every name."""
    benchmark_range.names |= {"*": f"{PROBED} fc00::9", "allowed.test": f"{FAKE} fc00::7"}
    return benchmark_range


def test_allowed_name_works_behind_a_vpn_with_fake_addresses(alice, vpn):
    alice.start("--allow", "allowed.test")
    assert alice.sh("curl -sS https://allowed.test/") == HELLO
    assert alice.json("policy", "check", "allowed.test")["allowed"] and "198.18" not in alice.ctl("policy", "suggest").stdout
    alice.fails(f"curl -sS {FAKE} || curl -sS other.test")
    del vpn.names["*"]
    assert "private network" in alice.fails("curl -sS allowed.test") and vpn.connections == [FAKE]


def test_real_network_in_that_range_stays_private(alice, benchmark_range):
    benchmark_range.names["*.wild.test"] = FAKE
    alice.start("--allow", "allowed.test", "--allow", "*.wild.test")
    for name in "allowed.test", "x.wild.test":
        assert "private network" in alice.fails(f"curl -sS {name}")
    assert benchmark_range.connections == []
    alice.ctl("allow", FAKE)
    assert alice.sh("curl -sS allowed.test") == HELLO


@pytest.mark.parametrize("address", [ROUTED_APART, OTHER_HALF])
def test_real_network_beside_the_vpn_stays_private(alice, vpn, address):
    vpn.names["allowed.test"] = address
    alice.start("--allow", "allowed.test")
    assert "private network" in alice.fails("curl -sS allowed.test") and vpn.connections == []
    alice.ctl("allow", address)
    assert alice.sh("curl -sS allowed.test") == HELLO


def test_open_mode_behind_the_vpn_needs_a_rule(alice, vpn):
    alice.start("--network", "open", "--allow", "allowed.test")
    assert "allow project other.test`" in alice.fails("curl -sS other.test") and vpn.connections == []
    assert alice.sh("curl -sS allowed.test") == HELLO
    alice.ctl("allow", "198.18.0.0/15:*")
    assert alice.sh("curl -sS other.test") == HELLO


def test_approved_name_works_behind_the_vpn(alice, vpn):
    alice.start("--network", "ask")
    client = alice.spawn("exec", "--", "curl", "-sS", "allowed.test")
    request, = eventually(lambda: alice.json("requests"))
    alice.ctl("approve", request["id"], "--once")
    assert client.communicate(timeout=180)[0] == HELLO

"""Short names, which the host's search domains complete."""
from pathlib import Path

import pytest

from api import BEARER, KEY, store
from harness import replaced
from links import kill_gateway
from testhost import HELLO, OTHER_V4, V4

CANONICAL = "python3 -c 'from socket import *; print(getaddrinfo(\"wiki\", 80, flags=AI_CANONNAME)[0][3])'"


@pytest.fixture
def corp(far):
    far.names |= {"wiki.corp.test": V4, "db.staging.corp.test": V4, "both.first.test": OTHER_V4, "both.corp.test": V4}
    with replaced(Path("/etc/resolv.conf"), "nameserver 127.0.0.1\nsearch first.test Corp.Test. test\n"):
        yield far


@pytest.mark.parametrize("options", [["--allow", "*.corp.test"], ["--network", "open"],
                                     ["--allow", "wiki.corp.test", "--allow", "db.staging.corp.test", "--network", "ask"]])
def test_short_name_is_judged_by_its_full_name(alice, corp, options):
    sandbox = alice.start(*options)
    done = alice.ctl("exec", "--", "sh", "-ec", f"curl -sS wiki db.staging; {CANONICAL}")
    assert (done.stdout, done.stderr) == (HELLO * 2 + "wiki.corp.test\n", "")
    assert [request[0] for request in corp.requests] == ["wiki", "db.staging"]
    assert "wiki.corp.test" in [row["host"] for row in alice.json("net") if row["verdict"] == "allow"]
    assert alice.json("policy", "check", "wiki:80")["host"] == "wiki.corp.test"
    address = alice.sh("getent ahostsv4 wiki").split()[0]
    kill_gateway(sandbox)
    assert alice.sh(f"curl -sS --resolve wiki:80:{address} wiki; getent ahostsv4 wiki").startswith(HELLO + address + " ")


def test_search_list_adds_no_reports_and_no_names(alice, corp):
    alice.start("--allow", "*.corp.test")
    alice.fails("getent hosts absent || getent hosts unlisted.test")
    assert [row["host"] for row in alice.json("net")] == ["absent", "unlisted.test"]
    # Each is a lookup that a connection to an allowed name could have caused.
    assert all(name.startswith(("absent.corp.test", "unlisted.test.corp.test")) for name in corp.lookups)


def test_blocked_short_name_is_not_looked_up(alice, corp):
    alice.start("--allow", "allowed.test")
    assert "allow project wiki`" in alice.fails("curl -sS wiki") and corp.lookups == []
    alice.ctl("allow", "wiki")
    assert alice.sh("curl -sS wiki") == HELLO


def test_short_name_never_means_another_host_than_outside(alice, corp):
    alice.start("--allow", "*.corp.test")
    assert "blocked both" in alice.fails("curl -sS both")
    with replaced(Path("/etc/hosts"), f"{OTHER_V4} wiki\n"):
        assert "blocked wiki" in alice.fails("curl -sS wiki")
    alice.ctl("allow", "both.first.test")
    assert alice.sh("curl -sS both") == alice.run("curl", "-sS", "both").stdout and corp.connections == [OTHER_V4] * 2


@pytest.mark.parametrize("wildcard", ["*.corp.test", "*.first.test"])
def test_wildcard_record_lets_no_other_name_out(alice, corp, wildcard):
    corp.names[wildcard] = V4
    alice.start("--allow", "*.corp.test")
    assert "blocked data.unlisted.test" in alice.fails("curl -sS data.unlisted.test")
    assert all(".unlisted.test.corp.test" in name for name in corp.lookups) and corp.connections == []
    assert alice.sh("curl -sS data.corp.test") == HELLO


def test_wildcard_record_of_the_first_domain_completes(alice, corp):
    corp.names["*.first.test"] = V4
    alice.start("--allow", "*.first.test")
    assert alice.sh("curl -sS anything") == HELLO


@pytest.mark.parametrize("options", [["--network", "open"], ["--allow", "wiki"], ["--allow", "*.corp.test"]])
@pytest.mark.parametrize("denied", ["wiki", "wiki.corp.test"])
def test_denial_of_either_form_holds(alice, corp, options, denied):
    alice.start(*options)
    address = alice.sh("curl -sS wiki >/dev/null; getent ahostsv4 wiki").split()[0]
    alice.ctl("deny", denied)
    assert "blocked wiki" in alice.fails("curl -sS wiki")
    assert "blocked wiki" in alice.fails(f"curl -sS --resolve wiki:80:{address} wiki")
    assert not alice.json("policy", "check", "wiki", status=1)["allowed"] and len(corp.connections) == 1


@pytest.mark.parametrize("options", [["--network", "open"], ["--allow", "*.corp.test"]])
def test_denial_of_requests_to_a_short_name_holds(alice, corp, options):
    alice.start(*options)
    address = alice.sh("curl -fsS wiki/admin/x >/dev/null; getent ahostsv4 wiki").split()[0]
    alice.ctl("deny", "* wiki/admin/**")
    alice.fails("curl -fsS wiki/admin/x")
    alice.fails(f"curl -fsS --resolve wiki:80:{address} wiki/admin/x")
    assert len(corp.requests) == 1
    alice.ctl("allow", "wiki")
    assert alice.sh("curl -fsS wiki") == HELLO


def test_full_name_opens_no_site_under_a_short_one(alice, corp):
    alice.start("--allow", "*.corp.test")
    assert "other than the one that it dialled" in alice.fails("curl -sS -H 'Host: wiki' wiki.corp.test")
    assert "other than the one that it dialled" in alice.fails("curl -sS -H 'Host: sibling.test' wiki")
    assert alice.sh("curl -sS -H 'Host: wiki.corp.test' wiki") == HELLO and len(corp.requests) == 1


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_request_rules_and_secrets_hold_under_a_short_name(alice, corp, api, version):
    store(alice)
    alice.start("--network", "open", "--secret", "api", "--deny", "* api.test:8443/admin/**")
    fetch = f"curl -sS {version} {BEARER} -o /dev/null -w '%{{http_code}} ' https://api:8443"
    assert alice.sh(f"{fetch}/admin/x; {fetch}/") == "403 200 "
    request, = api.requests
    assert request["authorization"] == f"Bearer {KEY}" and "api.test:8443" in request.values()

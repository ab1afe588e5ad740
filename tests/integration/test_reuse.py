"""What the gateway remembers between connections: lookups, TLS sessions, and connections to inspected hosts."""
import json
import time
from pathlib import Path

from api import BEARER, HOST, URL, fetch, store
from harness import eventually, host, replaced
from sites import peer_running, token_set, uses
from testhost import HELLO, OTHER_V4, OWN, V4

OK = (200, "ok\n")
RESUME = """import socket, ssl
context, session = ssl.create_default_context(), None
for name in "api.test", "api.test", "other.test":
    link = context.wrap_socket(socket.create_connection((name, 8443)), server_hostname=name, session=session)
    link.sendall(f"GET /resumed HTTP/1.1\\r\\nHost: {name}\\r\\n\\r\\n".encode())
    print(link.session_reused, link.makefile().read().split()[-1])
    session = link.session
"""


def reached(user, far):
    """The address that a new connection goes to."""
    assert user.sh("curl -sS allowed.test") == HELLO
    return far.connections[-1]


def cache(user, far, address):
    far.names["allowed.test"] = address

    def asks_nobody():
        before = len(far.lookups)
        return reached(user, far) == address and len(far.lookups) == before
    eventually(asks_nobody)


def test_lookup_lasts_for_its_time_to_live(alice, far):
    alice.start("--allow", "allowed.test")
    far.time_to_live = 1
    cache(alice, far, V4)
    far.names["allowed.test"] = OWN
    time.sleep(1)
    for _ in range(3):  # a cached answer is checked too
        assert f"allow project {OWN}" in alice.fails("curl -sS allowed.test")
    far.time_to_live = 0
    for address in V4, OTHER_V4, V4:
        far.names["allowed.test"] = address
        assert reached(alice, far) == address


def test_cached_lookup_ends_with_a_change_of_the_rules_or_the_host(alice, far):
    alice.start("--allow", "allowed.test")
    far.time_to_live = 3600
    cache(alice, far, V4)
    far.names["allowed.test"] = OTHER_V4
    assert reached(alice, far) == V4
    alice.ctl("deny", "project", "unlisted.test")
    assert reached(alice, far) == OTHER_V4
    cache(alice, far, OTHER_V4)
    with replaced(Path("/etc/hosts"), f"{V4} allowed.test\n"):
        far.lookups.clear()
        assert [reached(alice, far), reached(alice, far)] == [V4, V4] and far.lookups == []
    with replaced(Path("/etc/nsswitch.conf"), "passwd: files\nhosts: files ldap dns\n"):
        for address in V4, OTHER_V4, V4, OTHER_V4:
            far.names["allowed.test"] = address
            assert reached(alice, far) == address
    cache(alice, far, OTHER_V4)
    far.names["allowed.test"] = V4
    host("ip", "route", "add", "blackhole", "192.0.2.99")
    host("ip", "route", "del", "blackhole", "192.0.2.99")
    assert reached(alice, far) == V4
    cache(alice, far, V4)
    alice.ctl("deny", "project", V4)
    assert "denies it" in alice.fails("curl -sS allowed.test")


def test_connection_is_kept_only_for_its_host_and_only_when_clean(alice, far, api):
    def peer(path="/a", flags=""):
        assert fetch(alice, path, flags)[0] == 200
        return api.requests[-1]["peer"]

    alice.start("--allow", f"* {HOST}/**", "--allow", "* other.test:8443/**")
    first = peer()
    assert peer(flags="-H 'Connection: close'") == peer(flags="-u name:dummy") == peer() == first
    assert len(api.connections) == 1 and peer("https://other.test:8443/a") != first
    assert len([entry for entry in alice.log() if entry["event"] == "egress-allow" and entry["host"] == "api.test"]) == 4
    # Each of these is the last on its connection.
    assert peer(flags="-H 'Authorization: NTLM ZHVtbXk='") != peer()
    assert peer(flags="-H 'Authorization: Negotiate ZHVtbXk='") != peer()
    assert peer("/then-close") != peer()
    assert peer(flags="-X GET -d body") != peer()
    alice.sh(f"curl -sN -m 0.3 {URL}/events || true")
    assert api.requests[-1]["peer"] != peer()
    api.next.release(2)

    before = peer()
    far.names["api.test"] = OTHER_V4
    assert peer() != before and api.connections[-1] == OTHER_V4
    far.names["api.test"] = OWN
    assert f"allow project {OWN}" in alice.fails(f"curl -sS {URL}/a")
    far.names["api.test"] = V4
    assert peer() == before
    alice.ctl("deny", "project", f"{V4}:8443")
    eventually(lambda: not host("ss", "-Htn", "state", "established", "dport = 8443"))
    assert "denies it" in alice.fails(f"curl -sS {URL}/a")


def test_stale_connection_fails_no_request_and_repeats_only_a_read(alice, api):
    store(alice)
    alice.start("--secret", "api")
    for doom in "/doom", "/doom?408":
        assert fetch(alice, doom) == fetch(alice, "/read", BEARER) == OK
    assert fetch(alice, "/doom") == fetch(alice, "/write", "-d data") == OK
    assert [request["path"] for request in api.requests if "doom" not in request["path"]] == ["/read"] * 4 + ["/write"]
    assert len(uses(alice)) == 4


def test_http2_connection_is_kept_likewise(alice, far):
    def ask(path, flags=""):
        return alice.sh(f'curl -sSf --http2 -H "Authorization: Bearer $TOKEN" {flags} https://allowed.test:8445/{path}')

    token_set(alice, "allowed.test:8445")
    alice.start("--secret", "token")
    with peer_running(far, 8445, "node", "h2-server.js"):
        first = ask("peer")
        assert ask("peer") == first and ask("hello", "--http1.1") == "hello over 1.1\n"
        ask("doom")
        assert ask("hello/read") == "hello over 2.0\n"
        ask("doom")
        assert ask("hello/write", "-d data") == "hello over 2.0\n"
        assert [path for path in json.loads(ask("paths")) if "/hello/" in path] == ["/hello/read"] * 2 + ["/hello/write"]


def test_tls_sessions_are_resumed_on_both_sides_for_the_same_host(alice, api):
    alice.start("--allow", f"GET {HOST}/**", "--allow", "GET other.test:8443/**")
    said = alice.ctl("exec", "--", "python3", "-c", RESUME).stdout
    assert said.splitlines() == ["False False", "True True", "False False"]

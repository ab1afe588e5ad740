"""What leaves a sandbox, with real clients against a test host."""
import hashlib
import os
import socket
import subprocess
from pathlib import Path

import pytest

from harness import eventually, host, kill_daemon, replaced, unit_property
from testhost import CA, NAMES, OTHER_V4, OWN, STAND_IN, STAND_INS, V4, V6

pytestmark = pytest.mark.all_walls
HELLO = "hello from the test host\n"
CLIENTS = {
    "curl": "curl -sS {}",
    "python": """python3 -c 'import urllib.request as r; print(r.urlopen("{}").read().decode(), end="")'""",
    "node": f"""NODE_EXTRA_CA_CERTS={CA} node -e 'fetch("{{}}").then(r => r.text()).then(t => process.stdout.write(t))'""",
}
ECHO = """import socket, sys
link = socket.create_connection(("allowed.test", 7)).makefile("rw")
print(link.readline(), end="", flush=True)
for line in sys.stdin:
    print(line, end="", file=link, flush=True)
    print(link.readline(), end="", flush=True)
"""
STALLED = """import socket
def stalled(letter):
    link, sent = socket.create_connection(("allowed.test", 7), timeout=0.3), 0
    try:
        while True:
            sent += link.send(letter * 65536)
    except TimeoutError:
        link.settimeout(60)
    return link, letter, sent
kept = []
for letter in b"abcdefghij":
    link, *rest = stalled(bytes([letter]))
    if letter % 2:
        link.close()
    else:
        kept.append((link, *rest))
for link, letter, sent in kept:
    link.shutdown(socket.SHUT_WR)
    print(link.makefile("rb").read() == b"greeting\\n" + letter * sent + b"bye\\n")
"""


def nft(sandbox, *argv):
    return host("nsenter", "--net", "--target", str(sandbox["leader"]), "nft", *argv)


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.guest_sample("curl")
def test_allowed_host_answers_and_an_unlisted_one_gets_nothing(alice, far, client):
    alice.start("--allow", "allowed.test")
    for scheme in "http", "https":
        assert alice.sh(CLIENTS[client].format(f"{scheme}://allowed.test/")) == HELLO
        for target in "unlisted.test", OTHER_V4:
            told = alice.fails(CLIENTS[client].format(f"{scheme}://{target}/"))
            assert f"blocked {target}" in told and f"--allow {target} " in told
    assert set(far.connections) == {V4} and set(far.lookups) == {"allowed.test"}
    assert alice.run("sh", "-c", CLIENTS[client].format("https://unlisted.test/")).stdout == HELLO


@pytest.mark.parametrize("rule, reached, refused", [
    ("*.wild.test", ["a.b.wild.test"], ["wild.test"]),
    ("Allowed.Test.", ["ALLOWED.test.", "allowed.test:80"], ["allowed.test:8080", "sibling.test", V4]),
    ("allowed.test:8080", ["allowed.test:8080"], ["allowed.test"]),
    (V4, [V4, f"[::ffff:{V4}]"], [OTHER_V4, f"{V4}:8080", "allowed.test"]),
    ("203.0.113.0/28:8080", [f"{V4}:8080"], [f"{OTHER_V4}:8080", V4]),
    ("six.test", ["six.test"], [f"[{V6}]"]),
    (f"[{V6}]:8080", [f"[{V6}]:8080"], [f"[{V6}]", f"{V4}:8080"]),
    ("2001:db8::/32", [f"[{V6}]"], [f"[{V6}]:8080"])])
def test_rule(alice, far, rule, reached, refused):
    alice.start("--allow", rule)
    for target in refused:
        assert "sandboxctl: blocked" in alice.fails(f"curl -sS 'http://{target}/'")
    assert far.connections == []
    for target in reached:
        assert alice.sh(f"curl -sS 'http://{target}/'") == HELLO


def test_suggested_rule_works(alice, far):
    told = alice.ctl("run", "--allow", "allowed.test", "--", "curl", "-s", "allowed.test:8080", status=7).stderr
    assert told.endswith("run again with --allow allowed.test:8080\n")
    assert alice.ctl("run", *told.split()[-2:], "--", "curl", "-s", "allowed.test:8080").stdout == HELLO


def test_port_of_one_rule_does_not_open_another_host(alice, far):
    alice.start("--allow", "allowed.test", "--allow", "sibling.test:8080")
    assert "--allow allowed.test:8080" in alice.fails("curl -sS allowed.test:8080")
    assert far.connections == [] and alice.sh("curl -sS sibling.test:8080") == HELLO


def test_no_datagram_leaves(alice, far, wall):
    alice.start("--allow", f"{V4}:53", "--allow", "allowed.test")
    send = f"""python3 -c 'from socket import *; socket(AF_INET, SOCK_DGRAM).sendto(b"x", ("{V4}", 53))'"""
    alice.run("sh", "-c", send)
    assert "only TCP can leave" in (alice.ctl("exec", "--", "sh", "-c", f"{send}; sleep 1").stderr if wall == "vm"
                                    else alice.fails(send))
    alice.fails("getent hosts data.allowed.test")
    assert alice.sh("RES_OPTIONS=use-vc getent hosts allowed.test").startswith(STAND_IN) and far.lookups == []


def test_other_name_on_an_allowed_address_is_refused(alice, far):
    alice.start("--allow", "allowed.test")
    for script in ("curl -sS --connect-to ::allowed.test: https://sibling.test/",
                   "curl -sS -H 'Host: sibling.test' http://allowed.test/"):
        assert "other than the one that it dialled" in alice.fails(script)
        assert far.requests == []
        alice.run("sh", "-c", script)
        far.reset()


@pytest.mark.parametrize("name", ["loop.test", "own.test"])
def test_name_that_leads_to_this_machine_needs_a_grant(alice, far, name):
    alice.start("--allow", f"{name}:8000", "--allow", "0.0.0.0/0:8000")
    assert f"--allow {NAMES[name]}:8000" in alice.fails(f"curl -sS {name}:8000")
    alice.fails(f"curl -sS {OWN}:8000")
    assert far.connections == []
    alice.start("granted", "--allow", f"{name}:8000", "--allow", f"{NAMES[name]}:8000")
    assert alice.sh(f"curl -sS {name}:8000", "granted") == HELLO


def test_each_connection_is_checked_against_the_machine_as_it_is_now(alice, far):
    alice.start("--allow", "allowed.test")
    assert alice.sh("curl -sS allowed.test") == HELLO
    far.names["allowed.test"] = "127.0.0.1"
    assert "--allow 127.0.0.1" in alice.fails("curl -sS allowed.test")
    far.names["allowed.test"] = V4
    host("ip", "address", "add", f"{V4}/32", "dev", "lo")
    try:
        assert f"--allow {V4}" in alice.fails("curl -sS allowed.test")
    finally:
        host("ip", "address", "del", f"{V4}/32", "dev", "lo")
    assert alice.sh("curl -sS allowed.test") == HELLO and far.connections == [V4, V4]


def test_new_name_server_is_used_and_a_slow_lookup_holds_up_no_other(alice, far):
    alice.start("--allow", "allowed.test", "--allow", "sibling.test")
    assert alice.sh("curl -sS allowed.test") == HELLO
    with socket.socket(type=socket.SOCK_DGRAM) as slow, socket.socket(type=socket.SOCK_DGRAM) as onward:
        slow.bind(("127.0.0.2", 53))
        slow.settimeout(30)
        with replaced(Path("/etc/resolv.conf"), "nameserver 127.0.0.2\noptions timeout:30\n"):
            client = alice.spawn("exec", "--", "curl", "-sS", "sibling.test")
            queries = [slow.recvfrom(512) for _ in ("A", "AAAA")]
        assert alice.sh("curl -sS allowed.test") == HELLO and client.poll() is None
        for query, asker in queries:
            onward.sendto(query, ("127.0.0.1", 53))
            slow.sendto(onward.recv(512), asker)
        assert client.communicate(timeout=180)[0] == HELLO


def test_gateway_decides_by_itself(alice, far, wall):
    gateway = f"{'192.0.0.2' if wall == 'vm' else '127.0.0.1'}:991"
    sandbox = alice.start("--allow", "allowed.test")
    assert f"{STAND_INS} . 443" in nft(sandbox, "list", "set", "inet", "sandbox", "allow4")
    assert host("nft", "list", "ruleset") == ""
    nft(sandbox, "add", "element", "inet", "sandbox", "allow4", f"{{ {OTHER_V4} . 80 }}")
    for script in (f"curl -sS {OTHER_V4}", f"curl -sS -H 'Host: allowed.test' {gateway}", f"curl -sS {STAND_IN}77",
                   f"curl -sS -x {gateway} http://allowed.test/"):
        assert "blocked" in alice.fails(script)
    assert far.connections == [] and alice.sh("curl -sS allowed.test") == HELLO


def test_nothing_leaves_without_the_table(alice, far):
    sandbox = alice.start("--allow", V4)
    alice.sh(f"curl -sS {V4}")
    nft(sandbox, "flush", "ruleset")
    for target in V4, OTHER_V4, f"[{V6}]":
        alice.fails(f"curl -sS -m 2 '{target}'")
    assert far.connections == [V4]


def test_gateway_keeps_coming_back_with_the_same_stand_ins(alice, far):
    gateway = f"sandbox-{alice.start('--allow', '*.wild.test')['id']}-gateway.service"
    first = alice.sh("getent hosts a.b.wild.test")
    seen = {first.split()[0]}
    for attempt in range(8):
        os.kill(eventually(lambda: int(unit_property(gateway, "MainPID"))), 9)
        seen.add(alice.sh(f"getent hosts n{attempt}.wild.test").split()[0])
    alice.ctl("stop")
    assert len(seen) == 9 and alice.sh("getent hosts a.b.wild.test") == first


def test_server_speaks_first_and_half_close(alice, far):
    script = """import socket
link = socket.create_connection(("allowed.test", 7))
print(link.recv(99))
link.sendall(b"ping")
link.shutdown(socket.SHUT_WR)
print(link.makefile("rb").read())"""
    done = alice.ctl("run", "--allow", "allowed.test:7", "--", "python3", "-c", script)
    assert done.stdout.split() == [r"b'greeting\n'", r"b'pingbye\n'"]


def test_connection_survives_the_daemon(alice, far):
    alice.write("project/echo.py", ECHO)
    alice.start("--allow", "allowed.test:7", "--allow", "allowed.test")
    client = alice.background("python3 echo.py", stdin=subprocess.PIPE)
    kill_daemon()
    assert client.communicate("still here\n", 30)[0] == "still here\n"
    assert alice.sh("curl -sS allowed.test") == HELLO
    eventually(lambda: [entry for entry in alice.log() if entry.get("port") == 80])


def test_large_and_parallel_downloads(alice, far):
    far.pages["/big"] = os.urandom(40 << 20)
    alice.start("--allow", "allowed.test")
    assert alice.sh("curl -sS https://allowed.test/big | sha256sum")[:64] == hashlib.sha256(far.pages["/big"]).hexdigest()
    alice.sh("curl -sS --parallel --parallel-immediate 'http://allowed.test/[1-200]' -o 'got#1'")
    assert alice.sh("cat got*") == HELLO * 200


def test_bytes_of_a_stalled_or_broken_connection_reach_no_other(alice, far):
    assert alice.ctl("run", "--allow", "allowed.test:7", "--", "python3", "-c", STALLED).stdout == "True\n" * 5


def test_allowed_host_that_is_down_is_told_apart(alice, far):
    alice.start("--allow", "allowed.test:81", "--allow", "nowhere.test")
    assert "allowed, but it does not answer" in alice.fails("curl -sS allowed.test:81")
    assert "cannot look it up" in alice.fails("curl -sS nowhere.test")


def test_bad_rules_name_the_fix(alice):
    assert "write example.test:8443" in alice.refused("start", "--allow", "https://example.test:8443/path")
    assert "is not a rule" in alice.refused("start", "--allow", "a.test } ; flush ruleset")
    assert "at most 1024 rules" in alice.refused("start", *[f"--allow=h{n}.test" for n in range(1025)])
    alice.start(*[f"--allow=203.0.113.{n % 256}:{n + 1}" for n in range(1024)])

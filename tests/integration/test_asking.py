"""Ask mode: connections that wait for their owner's answer."""
import json
import subprocess
import time

import pytest

from harness import CTL, eventually, kill_daemon
from links import Link, gateway_clock, kill_gateway
from testhost import HELLO, OTHER_V4, OWN, V6

# Prints each signal that reaches it, and those that had arrived by the time it reads a line.
SUBSCRIBER = """import json, sys
from gi.repository import Gio, GLib
bus = Gio.bus_get_sync(Gio.BusType.SYSTEM)
def call(method):
    bus.call_sync("org.sandboxd.Sandboxd1", "/org/sandboxd/Sandboxd1", "org.sandboxd.Manager1", method,
                  GLib.Variant("(a{sv})", [{}]), None, 0, -1, None)
events = []
bus.signal_subscribe(None, None, "Event", None, None, 0, lambda *signal: events.append(signal[5].unpack()))
call("Subscribe")
print(flush=True)
sys.stdin.readline()
call("ListRequests")
while GLib.MainContext.default().iteration(False):
    pass
print(json.dumps(events))
"""
# Connects to each port, and once it reads a line, counts what became of the connections.
FLOOD = """import socket, sys
links = []
for port in sys.argv[1:]:
    links.append(socket.socket())
    links[-1].connect_ex(("unlisted.test", int(port)))
print(flush=True)
sys.stdin.readline()
def greeted(link):
    try:
        return link.recv(99) == b"greeting\\n"
    except OSError:
        return False
print(sum(map(greeted, links)))
"""


def ask(user, target="unlisted.test"):
    """Returns a client that waits, and its request."""
    client = user.spawn("exec", "--", "curl", "-sS", target)
    request, = eventually(lambda: user.json("requests"))
    return client, request


def result(client):
    return client.communicate(timeout=180)


def capped(user):
    return sum(row["count"] for row in user.json("net") if row.get("reason") == "too-many-requests")


@pytest.mark.guest_sample
def test_connection_waits_and_then_goes_on(alice, far, wall):
    alice.start("--network", "ask", "--allow", "allowed.test")
    before = int(time.time())
    client, request = ask(alice, "https://Unlisted.Test./page")
    assert request.items() >= {"sandbox": "project", "host": "unlisted.test", "port": 443, "count": 1}.items()
    asker = ("unknown", "") if wall == "gvisor" else ("curl", "curl -sS https://Unlisted.Test./page")
    assert (request["program"], request["command"]) == asker
    assert before + 120 <= request["expires"] <= time.time() + 120
    assert far.lookups == far.connections == []
    assert alice.sh("curl -sS allowed.test") == HELLO and client.poll() is None
    assert alice.ctl("requests").stdout.splitlines()[1].split()[:4] == [request["id"], "project", "unlisted.test", "443"]
    alice.ctl("approve", request["id"])
    output, told = result(client)
    assert output == HELLO and f"`sandboxctl approve {request['id']}`" in told
    assert alice.json("requests") == [] and "you have no request" in alice.refused("approve", request["id"])


@pytest.mark.parametrize("answer, passes", [("reject", 0), ("approve --once", 1), ("approve", 2), ("approve --always", 3)])
def test_how_long_an_answer_lasts(alice, far, answer, passes):
    def asks():
        client = alice.spawn("exec", "--", "curl", "-sS", "unlisted.test")
        eventually(lambda: client.poll() is not None or alice.json("requests"))
        return client.poll() != 0
    alice.start("--network", "ask")
    client, request = ask(alice)
    alice.ctl(*answer.split(), request["id"])
    output, told = result(client)
    assert output == HELLO if passes else "the owner rejected it" in told and far.lookups == far.connections == []
    assert asks() == (passes < 2)
    alice.ctl("stop")
    assert alice.json("requests") == [] and asks() == (passes < 3)


def test_rules_settle_a_request(alice, far):
    alice.start("--network", "ask")
    for target, change, output in [("allowed.test", "allow allowed.test", HELLO), (OTHER_V4, f"deny {OTHER_V4}", ""),
                                   ("sibling.test", "set --network allowlist", "")]:
        client, _ = ask(alice, target)
        alice.ctl(*change.split())
        assert result(client)[0] == output and alice.json("requests") == []


@pytest.mark.parametrize("program, script", [
    ("node", "node -e 'fetch(\"http://unlisted.test\")'"),
    ("curl", f"curl '[{V6}]'"),
    ("curl", f"cd /tmp; setsid curl '[::ffff:{OTHER_V4}]' & wait")])
def test_request_names_its_program(alice, far, program, script):
    client = alice.spawn("run", "--network", "ask", "--", "sh", "-c", script)
    request, = eventually(lambda: alice.json("requests"))
    alice.ctl("approve", request["id"])
    assert request["program"] == program and client.wait(180) == 0 and len(far.requests) == 1


def test_approval_does_not_open_this_machine(alice, far):
    alice.start("--network", "ask")
    client, request = ask(alice, "own.test:8000")
    alice.ctl("approve", request["id"])
    assert f"allow project {OWN}:8000" in result(client)[1] and far.connections == []
    alice.ctl("allow", f"{OWN}:8000")
    assert alice.sh("curl -sS own.test:8000") == HELLO


def test_repeats_are_folded_and_capped(alice, far):
    def flood(ports):
        client = alice.spawn("exec", "--", "python3", "-c", FLOOD, *map(str, ports), stdin=subprocess.PIPE)
        assert client.stdout.readline()
        return client
    alice.start("--network", "ask", "--allow", "allowed.test")
    client = flood([7] * 260)
    eventually(lambda: capped(alice) == 4 and [request["count"] for request in alice.json("requests")] == [256])
    assert alice.sh("curl -sS allowed.test") == HELLO
    alice.ctl("approve", "--once", alice.json("requests")[0]["id"])
    assert client.communicate("\n", 60)[0] == "256\n"
    flood(range(1000, 1040))
    eventually(lambda: capped(alice) == 12 and len(alice.json("requests")) == 32, 60)


def test_only_the_owner_hears_and_answers(alice, bob, far):
    alice.start("--network", "ask")
    listeners = [subprocess.Popen(["python3", "-c", SUBSCRIBER], **user.options(stdin=subprocess.PIPE))
                 for user in (alice, bob)]
    assert all(listener.stdout.readline() for listener in listeners)
    client, request = ask(alice)
    own, others = [json.loads(listener.communicate("\n", 30)[0]) for listener in listeners]
    fields, = [fields for event, fields in own if event == "request"]
    assert (fields["request-id"], fields["host"], fields["program"]) == (request["id"], "unlisted.test", "curl")
    assert others == bob.json("requests") == []
    for verb in "approve", "reject":
        assert "you have no request" in bob.refused(verb, request["id"])
    alice.write("project/sandboxctl", open(CTL, "rb").read(), 0o755)
    assert "bus" in alice.sh(f"ASAN_OPTIONS=detect_leaks=0 ./sandboxctl approve {request['id']} 2>&1 || true")
    assert alice.json("requests") == [request] and far.lookups == []
    alice.run("./sandboxctl", "approve", request["id"])
    assert result(client)[0] == HELLO


def test_request_and_its_follower_outlast_the_daemon(alice, far):
    alice.start("--network", "ask")
    client, request = ask(alice)
    with alice.spawn("requests", "--follow", "--json") as lines, alice.spawn("requests", "--follow") as text:
        try:
            assert json.loads(lines.stdout.readline()) == request
            assert text.stdout.readline().split() == [request["id"], "project", "unlisted.test:80", "curl"]
            kill_daemon()
            assert eventually(lambda: alice.json("requests")) == [request]
            alice.ctl("approve", request["id"])
            assert result(client)[0] == HELLO
            _, request = ask(alice, "sibling.test")
            assert json.loads(lines.stdout.readline()) == request
        finally:
            lines.terminate()
            text.terminate()


def test_request_ends_with_its_gateway(alice, far):
    sandbox = alice.start("--network", "ask")
    client, _ = ask(alice)
    kill_gateway(sandbox)
    assert result(client)[0] == "" and alice.json("requests") == far.connections == []
    client, request = ask(alice)
    alice.ctl("approve", request["id"])
    assert result(client)[0] == HELLO


def test_two_minutes_end_a_request_but_hours_end_no_connection(alice, far):
    with gateway_clock(alice.start("--network", "ask", "--allow", "allowed.test:7", "--allow", "sibling.test:7")) as ahead:
        silent, waker = Link(alice, "allowed.test"), Link(alice, "sibling.test")
        client, request = ask(alice)
        ahead(60)
        assert waker.works() and waker.works() and alice.json("requests") == [request]
        ahead(120)
        assert waker.works() and "nobody answered the request in two minutes" in result(client)[1]
        assert alice.json("requests") == [] and "unlisted.test" not in far.lookups
        ahead(3 * 3600)
        assert waker.works() and waker.works() and silent.works()

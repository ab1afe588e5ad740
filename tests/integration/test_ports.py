"""Ports of a sandbox on the host, and ports of the host in a sandbox."""
import socket
import subprocess

import pytest

from harness import eventually, host, kill_daemon
from links import gateway_unit, kill_gateway
from testhost import HELLO, OWN

pytestmark = pytest.mark.all_walls
PAGE = "served from inside\n"
WEBSOCKET_SERVER = """import asyncio, websockets
async def echo(link):
    async for message in link:
        await link.send(message.upper())
async def main():
    async with websockets.serve(echo, "127.0.0.1", 3000):
        print(flush=True)
        await asyncio.Future()
asyncio.run(main())
"""
WEBSOCKET_CLIENT = """import asyncio, sys, websockets
async def main():
    async with websockets.connect("ws://localhost:3000") as link:
        for line in sys.stdin:
            await link.send(line)
            print(await link.recv(), end="", flush=True)
asyncio.run(main())
"""


def serve(user, port=3000, address="127.0.0.1"):
    user.write("project/index.html", PAGE)
    return user.background(f"exec python3 -u -m http.server --bind {address} {port} 2>/dev/null")


def get(user, target):
    return user.run("curl", "-s", "-m", "30", target, status=None).stdout


def listeners(port):
    return sorted(line.split()[3] for line in host("ss", "-Htln", f"sport = {port}").splitlines())


def test_port_serves_its_owner_on_loopback(alice, bob, nothing_left):
    alice.start("--network", "none", "--publish", "3000", "--publish", "4001:3001")
    serve(alice)
    serve(alice, 3001, "::1")
    assert listeners(3000) == ["127.0.0.1:3000", "[::1]:3000"]
    for target in "127.0.0.1:3000", "[::1]:3000", "[::ffff:127.0.0.1]:3000", "127.0.0.1:4001", "[::1]:4001":
        assert [get(user, target) for user in (alice, bob, nothing_left["root"])] == [PAGE, "", ""]
    bob.start("--host-port", "3000")
    bob.fails("curl -sS localhost:3000")
    # Bob's sandbox may try both loopback addresses.
    assert sum(entry["count"] for entry in alice.log() if entry.get("reason") == "other-user") in (11, 12)


def test_websocket_lasts_until_its_port_is_unpublished(alice):
    def say(word):
        print(word, file=client.stdin, flush=True)
        return client.stdout.readline()
    alice.write("project/server.py", WEBSOCKET_SERVER)
    alice.start()
    alice.background("python3 server.py")
    assert alice.ctl("publish", "project", "3000").stdout == "3000\n"
    client = subprocess.Popen(["python3", "-c", WEBSOCKET_CLIENT], **alice.options(stdin=subprocess.PIPE))
    assert say("one") == "ONE\n"
    alice.ctl("publish", "3001")
    assert "it is in use" in alice.refused("publish", "3001:3000")
    kill_daemon()
    assert say("two") == "TWO\n"
    alice.ctl("unpublish", "3000")
    assert say("three") == "" and listeners(3000) == [] and listeners(3001)
    assert "is not published" in alice.refused("unpublish", "3000")


def test_taken_and_privileged_ports(alice):
    with socket.create_server(("::1", 3000), family=socket.AF_INET6):
        assert "port 3000: it is in use" in alice.refused("start", "--publish", "3000:3000")
        assert "port 81: it is privileged" in alice.refused("start", "--publish", "81:3000")
        assert alice.json("list") == []
        alice.start("--publish", "4002", "--publish", "4002:4003", "--publish", "4004:4005", "--publish", "4004")
        serve(alice)
        other, low = map(int, alice.ctl("publish", "3000", "81").stdout.split())
    assert other != 3000 and low >= 1024 and get(alice, f"localhost:{other}") == PAGE
    for bad in "0", "70000", "0.0.0.0:3000:3000":
        assert "PORT or HOSTPORT:PORT" in alice.refused("publish", bad)
    alice.ctl("stop")
    assert listeners(other) == []
    serve(alice)
    assert get(alice, f"localhost:{other}") == PAGE
    assert alice.ctl("publish", "4006:3000").stdout == "4006\n"
    assert get(alice, "localhost:4006") == PAGE and listeners(other) == []


@pytest.mark.guest_sample
def test_only_the_owner_wakes_a_paused_sandbox(alice, bob):
    alice.start("--publish", "3000")
    serve(alice)
    alice.ctl("pause")
    assert get(bob, "localhost:3000") == "" and alice.json("ports")[0]["listening"] and alice.state() == "paused"
    assert get(alice, "localhost:3000") == PAGE and alice.state() == "running"


def test_port_outlasts_daemon_gateway_and_a_stop(alice):
    sandbox = alice.start("--publish", "4000:3000")
    serve(alice)
    kill_daemon()
    assert get(alice, "localhost:4000") == PAGE
    kill_gateway(sandbox)
    assert eventually(lambda: get(alice, "localhost:4000")) == PAGE
    assert alice.run("curl", "-sS", "-Z", "localhost:4000/?[1-100]").stdout == PAGE * 100
    alice.ctl("stop")
    with socket.create_server(("127.0.0.1", 4000)):
        assert "port 4000: it is in use" in alice.ctl("start").stderr
        assert "port 4000: it is in use" in alice.ctl("ports").stderr
    alice.ctl("start")
    serve(alice)
    assert get(alice, "localhost:4000") == PAGE


def test_ports_shows_what_listens(alice, wall):
    alice.start("--publish", "4000:3000", "--publish", "3002")
    serve(alice)
    serve(alice, 3001, "::")
    rows = [(row["port"], row.get("host_port"), row["listening"], row.get("address"), row.get("program", "")[:6])
            for row in alice.json("ports")]
    program = "" if wall == "gvisor" else "python"
    assert rows == [(3000, 4000, True, "127.0.0.1", program), (3001, None, True, "::", program),
                    (3002, 3002, False, None, "")]
    assert get(alice, "localhost:3002") == "" and "nothing listens" in alice.ctl("log").stdout
    assert alice.ctl("ports").stdout.splitlines()[1].split()[:5] == ["3000", "yes", "4000", "yes", "127.0.0.1"]


@pytest.mark.root_owns
def test_client_that_has_closed_is_not_taken_for_root(nothing_left):
    """The kernel gives a closed socket's owner as 0."""
    root, bob = nothing_left["root"], nothing_left["bob"]
    gateway = gateway_unit(root.start("--publish", "3000"))
    serve(root)
    host("systemctl", "kill", "--signal", "STOP", gateway)
    bob.run("bash", "-c", "printf 'GET / HTTP/1.0\\n\\n' >/dev/tcp/127.0.0.1/3000")
    host("systemctl", "kill", "--signal", "CONT", gateway)
    eventually(lambda: "the client closed before" in root.ctl("log").stdout)
    assert get(root, "localhost:3000") == PAGE


@pytest.mark.guest_sample
def test_host_port(alice, far):
    alice.start("--network", "none")
    alice.fails("curl -sS localhost:8000")
    alice.ctl("set", "--host-port", "8000", "--host-port", "4007")
    assert alice.sh("curl -sS localhost:8000 127.0.0.1:8000 '[::1]:8000'") == HELLO * 3
    assert "does not answer" in alice.fails("curl -sS localhost:4007")
    with socket.create_server(("::1", 4007), family=socket.AF_INET6) as server:
        server.settimeout(30)
        client = alice.spawn("exec", "--", "bash", "-c", "cat </dev/tcp/127.0.0.1/4007")
        with server.accept()[0] as link:
            link.sendall(b"from the host\n")
            assert client.stdout.readline() == "from the host\n"
            alice.ctl("revoke", "localhost:4007")
            assert "reset" in client.communicate(timeout=180)[1]
    far.reset()
    alice.fails(f"curl -sS {OWN}:8000")
    alice.ctl("revoke", "localhost:8000")
    alice.fails("curl -sS localhost:8000")
    assert far.connections == []

"""Connections that are half closed or never answered, and each host's share of them."""
import contextlib
import os
import re
import socket
import subprocess
from pathlib import Path

import pytest

from harness import eventually, unit_property
from links import gateway_unit
from testhost import HELLO

PORT = 8123
PRELUDE = f"""import resource, socket
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
def connect():
    return socket.create_connection(("127.0.0.1", {PORT}), 60)
"""


@pytest.fixture
def silent():
    """A port of the machine whose connections are established, and answered only if the test accepts them."""
    with socket.create_server(("127.0.0.1", PORT), backlog=4096) as server:
        server.settimeout(30)
        yield server


def program(user, text):
    """Starts it, and returns its client once it has printed a line."""
    user.write("project/program.py", PRELUDE + text)
    return user.background("python3 -u program.py", stdin=subprocess.PIPE)


def gateway_descriptors(sandbox):
    return len(os.listdir(f"/proc/{unit_property(gateway_unit(sandbox), 'MainPID')}/fd"))


def test_half_closed_connection_is_remembered_until_its_reply(alice, far, silent):
    """Conntrack would forget it after a minute, so this reads the time that is left instead of waiting."""
    sandbox = alice.start("--host-port", str(PORT))
    client = program(alice, "link = connect(); link.shutdown(socket.SHUT_WR); print(); print(link.makefile().read())")
    with silent.accept()[0] as link:
        assert link.recv(1) == b""
        alice.ctl("allow", "project", "allowed.test")  # loads the ruleset again
        table = Path(f"/proc/{sandbox['leader']}/net/nf_conntrack")
        entry = eventually(lambda: re.search(rf"(\d+) CLOSE_WAIT .* dport={PORT} ", table.read_text()))
        assert int(entry[1]) > 86400
        link.sendall(b"reply")
    assert client.communicate(timeout=180)[0] == "reply\n"


def test_silent_host_leaves_room_for_others(alice, far, silent):
    alice.start("--host-port", str(PORT), "--allow", "allowed.test")
    assert program(alice, "for _ in range(1100): connect().close()\nprint()").wait(180) == 0
    assert alice.sh("curl -sS -m 20 allowed.test") == HELLO
    # Those that have to wait are told nothing until there are too many of them.
    client = program(alice, """try:
    for _ in range(1000): connect().close()
    connect().recv(1)
except ConnectionResetError:
    print("reset")""")
    assert "too many connections" in client.communicate(timeout=180)[1]
    assert alice.sh("curl -sS -m 20 allowed.test") == HELLO


@pytest.mark.parametrize("rule", [f"loop.test:{PORT}", f"GET loop.test:{PORT}/**"], ids=["relayed", "inspected"])
def test_connection_is_given_up_once_its_client_has_gone(alice, far, silent, rule):
    sandbox = alice.start("--allow", rule, "--allow", f"127.0.0.1:{PORT}")
    client = program(alice, f"""links = [socket.create_connection(("loop.test", {PORT})) for _ in range(2)]
for link in links:
    link.sendall(b"GET / HTTP/1.1\\r\\nHost: loop.test:{PORT}\\r\\n\\r\\n")
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_LINGER2, 1)  # the kernel forgets a closed one after a second
print(); input()
links[0].close()
links[1].shutdown(socket.SHUT_WR)
print(links[1].makefile().readline(), end="")""")
    with silent.accept()[0] as first, silent.accept()[0] as second:
        assert first.recv(999) and second.recv(999)
        before = gateway_descriptors(sandbox)
        print(file=client.stdin, flush=True)
        eventually(lambda: gateway_descriptors(sandbox) <= before - 2)
        for link in first, second:
            with contextlib.suppress(ConnectionError):  # the one that was given up
                link.send(b"HTTP/1.1 204 No Content\r\n\r\n")
    assert client.communicate(timeout=180)[0] == "HTTP/1.1 204 No Content\n"


def test_silent_published_port_leaves_room_for_others(alice):
    alice.start("--publish", "3000", "--publish", "3001")
    server = program(alice, """silent = socket.create_server(("127.0.0.1", 3000), backlog=4096)
answering = socket.create_server(("127.0.0.1", 3001))
print()
held = [silent.accept() for _ in range(1024)]
print()
visits = [answering.accept()[0] for _ in range(3)]
for visit in visits: visit.sendall(b"answer")""")
    visit = """links = [socket.create_connection(("127.0.0.1", 3000)) for _ in range(1100)]
input()
links += [socket.create_connection(("127.0.0.1", 3001), 10) for _ in range(3)]
print(links[-1].recv(99))"""
    visitor = subprocess.Popen(["python3", "-c", PRELUDE + visit], **alice.options(stdin=subprocess.PIPE))
    assert server.stdout.readline()
    assert visitor.communicate("\n", 30)[0] == "b'answer'\n"

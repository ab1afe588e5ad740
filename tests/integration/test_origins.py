"""Connections, denials and requests name the program that made them."""
import ast
import errno
import subprocess

import pytest

from api import BEARER, fetch, store
from harness import eventually
from testhost import HELLO, OTHER_V4, V6

# Makes each kind of traffic three times, once its stdin ends. It starts by printing its mark.
TRAFFIC = f"""import socket, sys
name, port = sys.argv[1], int(sys.argv[2])
print(socket.socket().getsockopt(socket.SOL_SOCKET, socket.SO_MARK), flush=True)
sys.stdin.readline()
for _ in range(3):
    link = socket.create_connection(("allowed.test", 80))
    link.sendall(b"GET / HTTP/1.0\\r\\nHost: allowed.test\\r\\n\\r\\n")
    link.recv(1)
    try: socket.getaddrinfo(name + ".test", 80)
    except OSError: pass
    socket.socket().connect_ex(("{OTHER_V4}", port))
    socket.socket(socket.AF_INET6).connect_ex(("{V6}", port))
    try: socket.socket(type=socket.SOCK_DGRAM).sendto(b"", ("{OTHER_V4}", port))
    except OSError: pass
"""
# Prints what becomes of each way to set a mark. With an argument, it first enters a network of its own.
FORGERY = f"""import socket, struct, sys
def outcome(action, *arguments):
    try: action(*arguments)
    except OSError as error: return error.errno
    return 0
def attempts(stream, datagrams):
    mark = socket.SOL_SOCKET, socket.SO_MARK, struct.pack("I", 1)
    return [outcome(stream.setsockopt, *mark), outcome(datagrams.sendmsg, [b""], [mark], 0, ("127.0.0.1", 9))]
def sockets():
    return socket.socket(), socket.socket(type=socket.SOCK_DGRAM)
stream, datagrams = sockets()
found = {{"mark": stream.getsockopt(socket.SOL_SOCKET, socket.SO_MARK)}}
if sys.argv[1:]:
    import ctypes
    assert ctypes.CDLL(None).unshare(0x10000000 | 0x40000000) == 0  # CLONE_NEWUSER, CLONE_NEWNET
    own = sockets()
    found["own"] = [attempts(*own)[0], own[0].connect_ex(("{OTHER_V4}", 2))]
found["attempts"] = attempts(stream, datagrams)
stream.connect_ex(("{OTHER_V4}", 1))
print(found)
"""


def named(entry):
    return entry.get("program"), entry.get("program_id")


def program(user, word):
    """The file and the ID of the one curl that had this argument."""
    found, = [named(entry) for entry in user.log("--event", "program")
              if entry["program"] == "/usr/bin/curl" and word in entry["command"].split()]
    return found


def test_each_event_names_curl(alice, api, policy):
    policy("AuditPrograms=all")
    store(alice)
    alice.start("--allow", "allowed.test", "--allow", "allowed.test:81", "--secret", "api")
    assert alice.sh(f"curl -s allowed.test; curl -s unlisted.test || RES_OPTIONS=use-vc curl -s stream.test || "
                    f"curl -s {OTHER_V4} || curl -s allowed.test:81 || true") == HELLO
    assert fetch(alice, "/v1/a", BEARER)[0] == 200 and fetch(alice, "/v1/b", "-H 'Authorization: Bearer other'")[0] == 403
    entries = alice.log("--event", "egress-allow", "--event", "egress-deny", "--event", "egress-fail", "--event", "use")
    first, second = (f"https://api.test:8443/v1/{path}" for path in "ab")
    assert sorted((entry["event"], entry["host"], named(entry)) for entry in entries) == sorted(
        (event, host, program(alice, word)) for event, host, word in [
            ("egress-allow", "allowed.test", "allowed.test"), ("egress-deny", "unlisted.test", "unlisted.test"),
            ("egress-deny", "stream.test", "stream.test"), ("egress-deny", OTHER_V4, OTHER_V4),
            ("egress-fail", "allowed.test", "allowed.test:81"), ("egress-allow", "api.test", first),
            ("use", "api.test", first), ("egress-allow", "api.test", second), ("egress-deny", "api.test", second)])
    assert all("curl" in entry["message"] for entry in entries)


def test_two_programs_at_once(alice, far):
    alice.start("--allow", "allowed.test")
    alice.sh("cp /usr/bin/python3 /tmp/one; cp /usr/bin/python3 /tmp/two")
    ports = {"one": 1001, "two": 1002}
    clients = {name: alice.spawn("exec", "--", f"/tmp/{name}", "-c", TRAFFIC, name, str(port), stdin=subprocess.PIPE)
               for name, port in ports.items()}
    marks = {name: int(client.stdout.readline()) for name, client in clients.items()}
    for client in clients.values():
        client.stdin.close()
    assert [client.wait(180) for client in clients.values()] == [0, 0]
    entries = alice.log("--event", "egress-allow", "--event", "egress-deny")
    assert sorted((*named(entry), entry["host"], entry["port"], entry["protocol"]) for entry in entries) == sorted(
        (f"/tmp/{name}", marks[name], *traffic) for name, port in ports.items() for traffic in 3 * [
            ("allowed.test", 80, "tcp"), (f"{name}.test", 0, "dns"), (OTHER_V4, port, "tcp"), (V6, port, "tcp"),
            (OTHER_V4, port, "udp")])


def test_folded_entries_name_only_what_they_share(alice):
    alice.start()
    repeats = f"import socket\nfor _ in range(40): socket.socket().connect_ex(('{OTHER_V4}', 1))"
    alice.ctl("exec", "--", "sh", "-c", f'for n in $(seq 40); do bash -c ": </dev/tcp/{OTHER_V4}/1"; done; python3 -c "$0"',
              repeats)
    entries = alice.log("--event", "egress-deny")
    shells = [entry for entry in entries if entry["program"] == "/usr/bin/bash"]
    pythons = [entry for entry in entries if entry["program"].startswith("/usr/bin/python3")]
    assert sum(entry["count"] for entry in shells) == sum(entry["count"] for entry in pythons) == 40
    assert len(shells) < 40 and all(("program_id" in entry) == (entry["count"] == 1) for entry in shells)
    ids = [entry["program_id"] for entry in shells if "program_id" in entry]
    assert len(set(ids)) == len(ids) and len(pythons) < 40 and len({entry["program_id"] for entry in pythons} - {*ids}) == 1


@pytest.mark.parametrize("mode", ["all", "none"])
def test_requests_name_their_programs(alice, far, policy, mode):
    policy(f"AuditPrograms={mode}")
    alice.start("--network", "ask")
    hosts = ["sibling.test", "unlisted.test"]
    clients = [alice.spawn("exec", "--", "curl", "-s", host) for host in hosts]
    requests = eventually(lambda: len(found := alice.json("requests")) == 2 and found)
    for request in requests:
        assert (request["program"], request["command"]) == ("curl", f"curl -s {request['host']}")
        alice.ctl("reject", request["id"])
    assert all(client.wait(180) for client in clients)
    entries = alice.log("--event", "request", "--event", "answer")
    assert sorted((entry["host"], *named(entry)) for entry in entries) == [
        (host, "curl", program(alice, host)[1] if mode == "all" else None) for host in hosts for _ in range(2)]
    assert all("curl" in entry["message"] for entry in entries)


def test_request_names_a_program_that_has_gone(alice, far):
    alice.start("--network", "ask")
    alice.ctl("exec", "--", "bash", "-c", ": </dev/tcp/unlisted.test/80")
    request, = eventually(lambda: alice.json("requests"))
    assert request["program"] == "bash"


@pytest.mark.parametrize("kind", ["plain", "nested", "image"])
def test_no_program_can_set_a_mark(request, kind):
    user = request.getfixturevalue("dave" if kind == "image" else "alice")
    user.start(*{"plain": [], "nested": ["--nested"], "image": ["--image", "debian"]}[kind])
    found = ast.literal_eval(user.ctl("exec", *["--root"] * (kind == "image"), "--", "python3", "-c", FORGERY,
                                      *["unshare"] * (kind == "nested")).stdout)
    assert found["attempts"] == [errno.EPERM, errno.EPERM]
    # It can in a network of its own, from which nothing leaves.
    assert found.get("own") == ([0, errno.ENETUNREACH] if kind == "nested" else None)
    denial, = user.log("--event", "egress-deny")
    assert "python3" in denial["program"] and denial["program_id"] == found["mark"]

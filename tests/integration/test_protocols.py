"""Any TCP, the names that a connection goes by, the host's resolver, and faults on the way."""
import hashlib
import os
import re
import socketserver
import subprocess
import types
from pathlib import Path

import pytest

from harness import eventually, host, replaced
from links import Link, gateway_unit, kill_gateway
from testhost import BEYOND_V4, HELLO, OTHER_V4, V4, V6, Names

DATAGRAM = """import socket, sys
link = socket.socket(socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET, socket.SOCK_DGRAM, int(sys.argv[2]))
link.settimeout(30)
link.connect((sys.argv[1], 443))
link.send(bytes([128 if ":" in sys.argv[1] else 8]) + bytes(7))
if link.proto != socket.IPPROTO_UDP:
    link.recv(99)
"""


def test_git_over_ssh(alice, carol, far):
    alice.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key")
    carol.write(".ssh/authorized_keys", (alice.project / "key.pub").read_text())
    carol.run("git", "init", "--bare", "-b", "main")
    host("dropbearkey", "-t", "ed25519", "-f", carol.home / "host-key")
    alice.write("project/data", os.urandom(2 << 20))
    git = "git -c user.name=A -c user.email=a@a.test -c core.sshCommand='ssh -i key -o StrictHostKeyChecking=accept-new'"
    alice.start("--allow", "allowed.test")
    alice.sh(f"git init -q ~/work; cp data ~/work; cp -p key ~/work; cd ~/work; git add data; {git} commit -qm data")
    push = f"cd ~/work; {git} push carol@allowed.test:project HEAD:main"
    with far.running(22, "dropbear", "-F", "-s", "-P", "/dev/null", "-p", f"{V4}:22", "-r", carol.home / "host-key"):
        assert "allow project allowed.test:22`" in alice.fails(push)
        alice.ctl("allow", "allowed.test:22")
        alice.sh(f"{push}; {git} clone carol@allowed.test:project ~/copy; cmp data ~/copy/data")
    assert carol.run("git", "log", "--format=%s").stdout == "data\n"


@pytest.mark.parametrize("mode", ["allowlist", "open"])
def test_any_opening_passes_and_half_closes(alice, far, mode):
    """The client speaks first, in text or in binary, or not at all, and waits for its answer."""
    script = f"""import socket
for name in "allowed.test", "{V4}":
    for opening in b"", b"PING\\r\\n", b"*1\\r\\n", bytes.fromhex("0000000804d2162f"), b"EHLO a.test\\r\\n", bytes(1 << 16):
        link = socket.create_connection((name, 7), 30)
        reader = link.makefile("rb")
        link.sendall(opening)
        assert reader.read(9 + len(opening)) == b"greeting\\n" + opening
        link.shutdown(socket.SHUT_WR)
        print(reader.read().decode(), end="")"""
    rules = "--allow", "allowed.test:7", "--allow", f"{V4}:7", "--deny", "sibling.test"
    assert alice.ctl("run", "--network", mode, *rules, "--", "python3", "-c", script).stdout == "bye\n" * 12


def test_udp_and_icmp_are_refused_without_a_wait(alice, far):
    alice.write("project/send.py", DATAGRAM)
    alice.start("--network", "open", "--allow", "allowed.test:*")
    alice.sh("python3 send.py 127.0.0.1 17; python3 send.py 127.0.0.1 1; python3 send.py ::1 58")
    for target in "allowed.test 17", f"{V6} 17", f"{V4} 1", f"{V6} 58":
        told = alice.fails(f"python3 send.py {target}")
        assert re.search("PermissionError|ConnectionRefusedError", told) and "only TCP can leave" in told


def test_spelling_never_changes_a_verdict(alice, far):
    spellings = "bücher.test", "BÜCHER.Test.", "XN--BCHER-KVA.test."
    fetches = [f"curl -sS {scheme}://{name}/" for name in spellings for scheme in ("http", "https")]
    fetches += ["curl -sS -H 'Host: XN--bcher-kva.TEST.:80' bücher.test",
                "openssl s_client -connect xn--bcher-kva.test:443 -servername XN--BCHER-kva.Test. -quiet 2>/dev/null "
                "<request | tail -n 1"]
    alice.write("project/request", "GET / HTTP/1.0\r\n\r\n")
    alice.start("--allow", "Bücher.TEST.")
    assert alice.sh("\n".join(fetches)) == HELLO * len(fetches)
    alice.ctl("set", "--network", "open")
    far.reset()
    for name in spellings:
        alice.ctl("revoke", name)
        alice.ctl("deny", name)
        assert "denies it" in alice.fails("\n".join(f"{fetch} ||" for fetch in fetches[:6]) + " false")
    assert far.connections == []


def test_allowed_and_denied_name_on_one_address(alice, far):
    detours = ["https://sibling.test", "--connect-to ::allowed.test: https://SIBLING.test.",
               f"--connect-to ::{V4}: https://sibling.test", "-H 'Host: Sibling.Test.' allowed.test",
               f"-H 'Host: sibling.test' {V4}", "--request-target http://sibling.test/ allowed.test"]
    alice.start("--network", "open", "--deny", "sibling.test")
    for detour in detours:
        assert "sandboxctl: blocked" in alice.fails(f"curl -sS {detour}")
        alice.run("sh", "-c", f"curl -sS {detour}")
    assert len(far.requests) == len(detours)
    assert alice.sh(f"curl -sS https://allowed.test {V4} --next --connect-to ::{V4}: https://allowed.test") == HELLO * 3


def test_address_rotates_under_a_client_that_caches(alice, far):
    alice.start("--allow", "allowed.test", "--allow", "allowed.test:7")
    link, cached = Link(alice, "allowed.test"), alice.sh("getent hosts allowed.test").split()[0]
    for address in OTHER_V4, V6, V4:
        far.names["allowed.test"] = address
        assert alice.sh(f"curl -sS --resolve allowed.test:443:{cached} https://allowed.test") == HELLO
        assert far.connections[-1] == address and link.works()
    far.names["allowed.test"] = "127.0.0.1"
    assert "needs a rule for that address" in alice.fails("curl -sS allowed.test")


def test_every_address_is_tried(alice, far):
    """Of the others, one has no route, one is denied, and nobody on the test host's network has the rest."""
    dead = " ".join([BEYOND_V4, OTHER_V4, "2001:db8::99", *[f"203.0.113.{n}" for n in range(2, 7)]])
    far.names |= {"allowed.test": f"{dead} {V4}", "six.test": f"{dead} {V6}"}
    alice.start("--allow", "allowed.test", "--allow", "six.test", "--deny", OTHER_V4)
    assert alice.sh("curl -sS allowed.test six.test") == HELLO * 2 and far.connections == [V4, V6]


def test_hosts_file_and_a_resolver_that_comes_later(alice, far):
    alice.start("--allow", "*.corp.test")
    assert alice.fails("curl -sS file.corp.test vpn.corp.test").count("cannot look it up") == 2
    with replaced(Path("/etc/hosts"), f"{V4} file.corp.test\n"):
        assert alice.sh("curl -sS file.corp.test") == HELLO
    with socketserver.UDPServer(("127.0.0.2", 53), Names) as server:
        far.serve(server)
        server.owner = types.SimpleNamespace(names={"vpn.corp.test": OTHER_V4}, records={}, lookups=[], queries=[],
                                             time_to_live=0)
        try:
            with replaced(Path("/etc/resolv.conf"), "nameserver 127.0.0.2\n"):
                assert alice.sh("curl -sS vpn.corp.test") == HELLO
        finally:
            server.shutdown()
    assert far.connections == [V4, OTHER_V4]


def test_nothing_leaves_while_the_gateway_is_down(alice, far):
    sandbox = alice.start("--allow", "allowed.test:7", "--allow", V4, "--allow", OTHER_V4)
    link = Link(alice, "allowed.test")
    alice.ctl("revoke", OTHER_V4)
    client = alice.background(f"echo; read go; curl -s -m 1 {V4}; echo $?; curl -s {OTHER_V4} {V4}", stdin=subprocess.PIPE)
    # A gateway serves nothing until the daemon has given it the rules.
    host("systemctl", "stop", "sandboxd.service")
    kill_gateway(sandbox)
    print(file=client.stdin, flush=True)
    assert client.stdout.readline() == "28\n" and far.connections == [V4]
    host("systemctl", "start", "sandboxd.service")
    assert client.communicate(timeout=180)[0] == HELLO and set(far.connections) == {V4}
    assert not link.works() and host("systemctl", "is-active", gateway_unit(sandbox)) == "active\n"


def test_flush_of_the_hosts_ruleset_in_mid_download(alice, far):
    far.pages["/held"] = os.urandom(8 << 20)
    host("nft", "add table inet firewall; add chain inet firewall out { type filter hook output priority 0; };"
         "add rule inet firewall out ct state established accept")
    alice.start("--allow", "allowed.test")
    client = alice.spawn("exec", "--", "sh", "-c", "curl -sS https://allowed.test/held | tee part | sha256sum")
    eventually(lambda: (alice.project / "part").exists() and (alice.project / "part").stat().st_size > 1 << 20)
    host("nft", "flush", "ruleset")
    assert "blocked" in alice.fails(f"curl -sS unlisted.test {OTHER_V4}") and client.poll() is None
    far.release.set()
    assert client.communicate(timeout=180)[0][:64] == hashlib.sha256(far.pages["/held"]).hexdigest()
    assert alice.sh("curl -sS allowed.test") == HELLO and set(far.connections) == {V4}


def test_connections_beyond_the_bound_wait_their_turn(alice, far):
    script = """import resource, socket
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
address = socket.gethostbyname("allowed.test"), 7
links = []
for _ in range(1024):
    links.append(socket.create_connection(address, 60))
    assert links[-1].recv(99)
extra = socket.create_connection(address, 1)
try:
    print(extra.recv(99))
except TimeoutError:
    links.pop().close()
    extra.settimeout(60)
    print("later", extra.recv(99))"""
    assert alice.ctl("run", "--allow", "allowed.test:7", "--", "python3", "-c", script).stdout == "later b'greeting\\n'\n"


def test_names_are_bounded_until_a_restart(alice, far):
    script = "import socket\nfor n in range(16384): socket.gethostbyname(f'n{n}.wild.test')"
    alice.start("--network", "open")
    assert alice.sh("curl -sS allowed.test") == HELLO
    assert "too many names" in alice.ctl("exec", "--", "python3", "-c", script, status=1).stderr
    assert alice.sh("curl -sS allowed.test") == HELLO
    alice.ctl("stop")
    assert alice.sh("curl -sS sibling.test") == HELLO

"""What programs see of the sandbox's own network: its interface, and ping."""
import json
from pathlib import Path

import pytest

from harness import eventually, host, kill_daemon, replaced, warm
from testhost import HELLO, V4, V6

JAVA = """import java.net.*;
class Own {
    public static void main(String[] arguments) throws Exception {
        InetAddress own = InetAddress.getLocalHost();
        NetworkInterface link = NetworkInterface.getByInetAddress(InetAddress.getByName("192.0.0.8"));
        System.out.println(own + " " + own.getCanonicalHostName() + " " + link.isUp() + " " + link.isLoopback());
    }
}"""
CONFIGURED = """from socket import *
for name in "allowed.test", "localhost", gethostname():
    print(getaddrinfo(name, 80, AF_INET, flags=AI_ADDRCONFIG)[0][4][0].split(".")[0])"""
SEGMENT = """from socket import *
print(create_connection(("allowed.test", 80)).getsockopt(IPPROTO_TCP, TCP_MAXSEG))"""
LISTEN_TO_GROUPS = """from socket import *
import sys, time
links = socket(AF_INET, SOCK_DGRAM), socket(AF_INET6, SOCK_DGRAM)
links[0].setsockopt(IPPROTO_IP, IP_ADD_MEMBERSHIP, inet_aton("224.0.0.251") + inet_aton("192.0.0.8"))
index = if_nametoindex("sandbox0").to_bytes(4, sys.byteorder)
links[1].setsockopt(IPPROTO_IPV6, IPV6_JOIN_GROUP, inet_pton(AF_INET6, "ff02::fb") + index)
time.sleep(0.5)"""
ECHO = """from socket import *
link = socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP)
link.settimeout(30)
link.sendto(b"\\x08" + bytes(7), ("127.0.0.1", 0))
print(link.recv(99)[0])"""


def packets_at_the_test_host():
    """Counts the pings and the connections that it has had."""
    lines = host("ip", "netns", "exec", "far", "cat", "/proc/net/snmp", "/proc/net/snmp6").splitlines()
    rows = [line.split() for line in lines]
    icmp, tcp = [dict(zip(*[row for row in rows if row[0] == name])) for name in ("Icmp:", "Tcp:")]
    return icmp["InEchos"], tcp["PassiveOpens"], [row for row in rows if row[0] == "Icmp6InEchos"]


@pytest.mark.parametrize("line", ["::1 localhost ip6-localhost", "::1\tip6-localhost localhost", "::1 ip6-localhost"])
def test_localhost_has_the_addresses_that_it_has_outside(alice, line):
    lookup = "getent", "ahosts", "localhost"
    with replaced(Path("/etc/hosts"), f"127.0.0.1 localhost\n{line}\n"), replaced(Path("/etc/host.conf"), "multi on\n"):
        outside, inside = alice.run(*lookup).stdout, alice.ctl("run", "--", *lookup).stdout
    assert ("::1" in inside) == ("::1" in outside) == ("localhost" in line.split())


def test_programs_find_an_interface(alice, far):
    alice.write("project/Own.java", JAVA)
    alice.start("--allow", "allowed.test")
    kill_daemon()
    found = json.loads(alice.sh("node -p 'JSON.stringify(os.networkInterfaces())'"))
    assert [one["address"] for one in found["sandbox0"] if not one["internal"]] == ["192.0.0.8", "fd73:616e:6462::1"]
    assert alice.ctl("exec", "--", "python3", "-c", CONFIGURED).stdout.split() == ["29", "127", "127"]
    assert alice.sh("java Own.java") == "project/127.0.1.1 project true false\n"
    alice.ctl("exec", "--", "python3", "-c", LISTEN_TO_GROUPS)
    assert alice.json("net") == []
    assert int(alice.ctl("exec", "--", "python3", "-c", SEGMENT).stdout) > 16384


@pytest.mark.heavy
def test_chromium_is_online(alice, far):
    far.pages["/"] = b"<script>document.write('online: ' + navigator.onLine)</script>"
    alice.start("--nested", "--allow", "allowed.test")
    browser = "chromium --headless --disable-gpu --no-first-run --disable-background-networking"
    assert "online: true" in alice.sh(f"{browser} --dump-dom http://allowed.test/")


def test_interface_is_no_way_out_even_without_the_table(alice, far):
    leader = str(alice.start("--network", "open")["leader"])
    assert alice.sh(f"curl -sS {V4}") == HELLO
    before = packets_at_the_test_host()
    host("nsenter", "--net", "--target", leader, "nft", "flush", "ruleset")
    links = json.loads(host("nsenter", "--net", "--target", leader, "ip", "-json", "link", "show", "up"))
    assert not any("link_netnsid" in link for link in links)
    attempts = [f"(curl -s -m 1 --interface 'if!{link['ifname']}' {V4} '[{V6}]'; ping -c1 -W1 -I {link['ifname']} {V4}) &"
                for link in links if link]
    output = alice.sh(f"set +e; {' '.join(attempts)} ping -c1 -W1 {V4} & ping -c1 -W1 {V6} & wait")
    assert HELLO not in output and output.count(" 0 received") >= 3 and packets_at_the_test_host() == before


def test_ping_reaches_the_sandbox_alone(owner, far):
    owner.start("--network", "open", "--allow", "allowed.test")
    for target in "localhost", "-6 ip6-localhost", "$(hostname)", "192.0.0.8":
        assert " 1 received" in owner.sh(f"ping -c1 {target}")
    before = packets_at_the_test_host()
    for target in "allowed.test", V4, V6, f"-I sandbox0 {V4}":
        done = owner.ctl("exec", "--", "sh", "-c", f"ping -c1 -W 20 {target}", status=1)
        assert " 0 received, +1 errors" in done.stdout and "only TCP can leave" in done.stderr
    assert packets_at_the_test_host() == before


def test_ping_works_in_a_warm_sandbox(alice):
    alice.ctl("run", "named", "--", "true")  # which no standby follows, to take one of them
    eventually(lambda: list(warm().values()).count(alice.uid) == 2)
    pooled = warm()
    assert alice.start()["id"] in pooled and " 1 received" in alice.sh("ping -c1 localhost")


@pytest.mark.parametrize("options", [[], ["--root"]])
def test_ping_works_in_an_image(dave, options):
    assert dave.ctl("run", "--image", "debian", *options, "--", "python3", "-c", ECHO).stdout == "0\n"

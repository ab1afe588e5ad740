"""Lookups of records other than addresses, and of the sandbox's own name."""
import json
import socket
import struct
from pathlib import Path

import pytest

from harness import eventually, replaced
from testhost import HELLO, V4, name_pack

NS, SOA, MX, TXT, SRV = 2, 6, 15, 16, 33
NODE = "--env", "NODE_PATH=/opt/clients/network/node_modules"
# Prints the result of each TYPE:NAME, or the code of its error.
RESOLVE = """const dns = require("dns").promises;
const ask = ([type, name]) => (type == "PTR" ? dns.reverse(name) : dns.resolve(name, type)).catch(error => error.code);
Promise.all(process.argv.slice(1).map(word => ask(word.split(":")))).then(all => console.log(JSON.stringify(all)))"""
MONGO_SERVER = """const {BSON} = require("/opt/clients/network/node_modules/mongodb");
const body = BSON.serialize({ok: 1, ismaster: true, setName: "rs0", hosts: ["node1.db.test:27017"],
                             minWireVersion: 0, maxWireVersion: 21});
require("net").createServer(link => link.on("error", () => {}).on("data", request => {
    const legacy = request.readInt32LE(12) == 2004, head = Buffer.alloc(legacy ? 36 : 21);
    [head.length + body.length, 1, request.readInt32LE(4), legacy ? 1 : 2013].forEach((n, i) => head.writeInt32LE(n, 4 * i));
    if (legacy) head.writeInt32LE(1, 32);
    link.write(Buffer.concat([head, body]));
})).listen(27017)"""
MONGO_CLIENT = """const {MongoClient} = require("mongodb");
MongoClient.connect("mongodb+srv://cluster.db.test/?tls=false&serverSelectionTimeoutMS=" + process.argv[2])
    .then(async client => {
        console.log((await client.db().command({ping: 1})).ok, client.options.replicaSet);
        await client.close();
    })"""
# Sends one query that has the sandbox's own text wherever a query has room, and prints the reply.
RAW = """import socket, struct, sys
name = b"".join(bytes([len(label)]) + label.encode() for label in sys.argv[1].split(".")) + b"\\0"
option = b"\\0" + struct.pack(">2HI3H", 41, 4096, 0, 10, 65001, 6) + b"secret"
link = socket.socket(type=socket.SOCK_DGRAM)
link.settimeout(30)
link.sendto(b"ID\\1\\x70" + struct.pack(">4H", 1, 0, 0, 1) + name + struct.pack(">2H", int(sys.argv[2]), 1) + option,
            ("127.0.0.53", 53))
print(link.recv(4096).hex())"""


def srv(port, target):
    return struct.pack(">3H", 1, 2, port) + name_pack(target)


def txt(*strings):
    return b"".join(bytes([len(string)]) + string for string in strings)


def resolve(user, *questions):
    """Returns the results, and what sandboxctl said."""
    done = user.ctl("exec", "--", "node", "-e", RESOLVE, *questions)
    return json.loads(done.stdout), done.stderr


def raw(user, name, kind):
    done = user.ctl("exec", "--", "python3", "-c", RAW, name, str(kind))
    return bytes.fromhex(done.stdout), done.stderr


@pytest.fixture
def zone(far):
    far.records |= {
        ("_mongodb._tcp.allowed.test", SRV): [srv(7, "sibling.test"), srv(8, "")],
        ("_private._tcp.allowed.test", SRV): [srv(9, "allowed.test")],
        ("allowed.test", TXT): [txt(b"one", b"two"), txt(b"three")],
        ("_dmarc.allowed.test", TXT): [txt(b"v=DMARC1")],
        ("allowed.test", MX): [b"\0\5\4mail\xc0\x0c"],
        ("allowed.test", NS): [b"\2ns\xc0\x0c"],
        ("allowed.test", SOA): [b"\2ns\xc0\x0c\4root\xc0\x0c" + struct.pack(">5I", 1, 2, 3, 4, 5)]}
    return far


def test_records_of_an_allowed_name_are_as_outside(alice, zone):
    questions = ["SRV:_mongodb._tcp.allowed.test", "TXT:_dmarc.allowed.test", "SRV:_ldap._tcp.allowed.test",
                 *[f"{kind}:allowed.test" for kind in ("TXT", "MX", "NS", "SOA", "SRV", "CNAME")]]
    outside = json.loads(alice.run("node", "-e", RESOLVE, *questions).stdout)
    assert outside[2:4] == ["ENOTFOUND", [["one", "two"], ["three"]]] and outside[-2:] == ["ENODATA"] * 2
    alice.start("--allow", "allowed.test")
    assert resolve(alice, *questions) == (outside, "")
    assert "blocked sibling.test" in alice.fails("curl -sS sibling.test:7") and zone.connections == []


def test_mongodb_driver_finds_its_server(alice, far):
    far.names["node1.db.test"] = V4
    far.records |= {("_mongodb._tcp.cluster.db.test", SRV): [srv(27017, "node1.db.test")],
                    ("cluster.db.test", TXT): [txt(b"replicaSet=rs0")]}
    alice.write("project/client.js", MONGO_CLIENT)
    alice.start(*NODE)
    with far.running(27017, "node", "-e", MONGO_SERVER):
        assert "allow project cluster.db.test`" in alice.fails("node client.js 500") and far.lookups == []
        alice.ctl("allow", "cluster.db.test")
        assert "blocked node1.db.test" in alice.fails("node client.js 2000")
        alice.ctl("allow", "node1.db.test:27017")
        assert alice.sh("node client.js 30000") == "1 rs0\n"


def test_no_text_of_the_sandbox_reaches_the_resolver(alice, zone):
    alice.start("--allow", "allowed.test")
    unlisted = ["SRV:_private._tcp.allowed.test", "TXT:_mongodb._tcp.allowed.test", "TXT:data.allowed.test",
                "SRV:_data._mongodb._tcp.allowed.test", "MX:unlisted.test"]
    found, told = resolve(alice, *unlisted, "SRV:_mongodb._tcp.more.allowed.test")
    assert found == ["ENOTFOUND"] * 6
    for name in *[question.split(":")[1] for question in unlisted], "more.allowed.test":
        assert f"blocked {name}: no rule" in told
    for kind in 255, 257, 65280:
        assert "only lookups of" in raw(alice, "allowed.test", kind)[1]
    assert raw(alice, "allowed.test", 65)[1] == "" and zone.queries == []

    reply, _ = raw(alice, "_MonGoDb._TCP.aLLoWed.tEst", SRV)
    assert reply[:2] == b"ID" and reply[7] == 2 and b"aLLoWed" in reply
    query, = zone.queries
    assert query[2:] == struct.pack(">5H", 0x100, 1, 0, 0, 0) + name_pack("_mongodb._tcp.allowed.test") + b"\0\x21\0\1"
    alice.ctl("allow", "_private._tcp.allowed.test")
    assert resolve(alice, "SRV:_private._tcp.allowed.test")[0][0][0]["port"] == 9


@pytest.mark.parametrize("options, reason", [
    (["--allow", "*.test", "--deny", "allowed.test"], "denies it"),
    (["--network", "open", "--deny", "allowed.test"], "denies it"),
    (["--allow", "allowed.test", "--deny", "*.allowed.test"], "denies it"),
    (["--allow", "allowed.test", "--network", "none"], "set to none")])
def test_denials_hold_for_records(alice, zone, options, reason):
    alice.start(*options)
    found, told = resolve(alice, "SRV:_mongodb._tcp.allowed.test")
    assert found == ["ENOTFOUND"] and reason in told and zone.lookups == []


def test_ceiling_holds_for_records(alice, zone, policy):
    policy("AllowOnly=allowed.test")
    alice.start("--network", "open")
    found, told = resolve(alice, "SRV:_mongodb._tcp.allowed.test", "SRV:_private._tcp.allowed.test")
    assert len(found[0]) == 2 and found[1] == "ENOTFOUND" and "policy forbids" in told
    assert zone.lookups == ["_mongodb._tcp.allowed.test"]


@pytest.mark.parametrize("verb", ["approve", "reject"])
def test_records_wait_for_the_owner(alice, zone, verb):
    alice.start("--network", "ask", "--allow", "sibling.test")
    client = alice.spawn("exec", "--", "python3", "-c", RAW, "_mongodb._tcp.allowed.test", str(SRV))
    request, = eventually(lambda: alice.json("requests"))
    assert request["target"] == "allowed.test" and zone.lookups == []
    assert alice.sh("curl -sS sibling.test") == HELLO
    alice.ctl(verb, request["id"])
    reply = bytes.fromhex(client.communicate(timeout=180)[0])
    assert (reply[7], "_mongodb._tcp.allowed.test" in zone.lookups) == ((2, True) if verb == "approve" else (0, False))


def test_large_binary_and_malformed_records(alice, far):
    far.records |= {("allowed.test", TXT): [txt(b"%03d" % n * 80) for n in range(100)],
                    ("sibling.test", TXT): [txt(b"a\0\xe9b")], ("sibling.test", MX): [b"\0\5\xc0\xff"]}
    alice.start("--allow", "allowed.test", "--allow", "sibling.test")
    assert resolve(alice, "TXT:allowed.test")[0] == [[["%03d" % n * 80] for n in range(100)]]
    reply, _ = raw(alice, "allowed.test", TXT)
    assert len(reply) <= 512 and reply[2] & 2
    assert raw(alice, "sibling.test", TXT)[0].endswith(b"\4a\0\xe9b")
    reply, told = raw(alice, "sibling.test", MX)
    assert (reply[3] & 15, reply[7]) == (2, 0) and "cannot look it up" in told


def test_slow_records_hold_up_no_other_lookup(alice, far):
    alice.start("--allow", "allowed.test")
    with socket.socket(type=socket.SOCK_DGRAM) as slow:
        slow.bind(("127.0.0.2", 53))
        slow.settimeout(30)
        with replaced(Path("/etc/resolv.conf"), "nameserver 127.0.0.2\noptions timeout:30 attempts:1\n"):
            client = alice.spawn("exec", "--", "python3", "-c", RAW, "allowed.test", str(TXT))
            query, asker = slow.recvfrom(512)
        assert alice.sh("curl -sS allowed.test") == HELLO and client.poll() is None
        slow.sendto(query[:2] + b"\x81\x82" + query[4:], asker)
        assert "cannot look it up" in client.communicate(timeout=180)[1]


def test_stand_in_has_its_name_in_reverse(alice, far):
    alice.start("--allow", "allowed.test")
    address = alice.sh("getent hosts allowed.test").split()[0]
    found = resolve(alice, f"PTR:{address}", "PTR:192.0.0.8", f"PTR:{V4}")
    assert found == ([["allowed.test"], ["project"], "ENOTFOUND"], "") and far.lookups == []


@pytest.mark.parametrize("mode", ["allowlist", "ask", "open", "none"])
def test_own_name_is_never_blocked(alice, far, mode):
    alice.start("My.Box_1", "--network", mode)
    names = "My-Box-1", "my-box-1.", "MY-BOX-1.local", "my-box-1.localdomain", "_kerberos.my-box-1", "localhost.localdomain"
    kinds = "A", "AAAA", "TXT", "SRV", "MX", "CAA", "ANY"
    found, told = resolve(alice, *[f"{kind}:{name}" for kind in kinds for name in names])
    assert found[:6] == [["127.0.1.1"]] * 4 + ["ENOTFOUND", ["127.0.0.1"]] and told == ""
    script = "hostname -f; hostname -i; getent ahostsv6 $(hostname) >/dev/null; getent hosts ip6-localhost >/dev/null"
    done = alice.ctl("exec", "--", "sh", "-ec", script)
    assert (done.stdout, done.stderr) == ("My-Box-1\n127.0.1.1\n", "")
    assert alice.json("net") == far.lookups == []

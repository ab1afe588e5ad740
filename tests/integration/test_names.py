"""A connection to an allowed name can't go on to another site at the same address."""
import pytest

from api import HOST
from testhost import HELLO, V4

NAMELESS = """import socket, ssl, sys
context = ssl.create_default_context()
context.check_hostname = False
link = context.wrap_socket(socket.create_connection((sys.argv[1], 443)))
link.sendall(b"GET / HTTP/1.0\\r\\nHost: sibling.test\\r\\n\\r\\n")
print(link.recv(12).decode())
"""
# Sends each argument once the last has been answered, and prints the statuses.
ONE_BY_ONE = """import http.client, socket, sys
link = socket.create_connection((sys.argv[1], 8081))
for request in sys.argv[2:]:
    link.sendall(request.encode())
    response = http.client.HTTPResponse(link)
    response.begin()
    response.read()
    print(response.status)
"""
FIRST = "GET /first HTTP/1.1\r\nHost: api.test:8081\r\n\r\n"


def statuses(user, host, *requests):
    return user.ctl("exec", "--", "python3", "-c", ONE_BY_ONE, host, *requests).stdout.split()


def test_hello_without_a_name_needs_a_rule_for_the_address(alice, far):
    alice.start("--allow", "allowed.test")
    done = alice.ctl("exec", "--", "python3", "-c", NAMELESS, "allowed.test", status=1)
    assert "asked for no host" in done.stderr and far.requests == []
    alice.ctl("allow", "project", V4)
    assert alice.ctl("exec", "--", "python3", "-c", NAMELESS, V4).stdout == "HTTP/1.0 200\n"


@pytest.mark.parametrize("later", [
    "GET /second HTTP/1.1\r\nHost: sibling.test\r\n\r\n",
    "GET http://sibling.test/second HTTP/1.1\r\nHost: api.test\r\n\r\n",
    "GET /second HTTP/1.1\r\nHost: api.test\r\nHost: sibling.test\r\n\r\n", "CONNECT sibling.test:80 HTTP/1.1\r\n\r\n"])
def test_each_plain_request_is_checked(alice, api, later):
    alice.start("--allow", "api.test:8081")
    first, again, refused = statuses(alice, "api.test", FIRST, FIRST, later)
    assert (first, again) == ("200", "200") and refused in ("400", "403")
    assert statuses(alice, "api.test", FIRST + later)[0] == "200"
    assert [request["path"] for request in api.requests] == ["/first"] * 3


def test_request_within_a_declined_upgrade_is_checked(alice, api):
    alice.start("--allow", "api.test:8081")
    upgrade = FIRST.replace("\r\n\r\n", "\r\nConnection: upgrade\r\nUpgrade: tcp\r\n\r\n")
    assert statuses(alice, "api.test", upgrade, FIRST.replace("api.test", "sibling.test")) == ["200", "403"]


@pytest.mark.parametrize("lead", ["", "\r\n"])
def test_denial_holds_for_each_request_to_an_address(alice, api, lead):
    alice.start("--network", "open", "--deny", "sibling.test")
    assert statuses(alice, V4, lead + FIRST, FIRST.replace("api.test", "sibling.test")) == ["200", "403"]


def test_plain_requests_to_a_whole_host_are_not_narrowed(alice, far, api):
    alice.start("--allow", "api.test:8081", "--allow", HOST, "--allow", "allowed.test")
    odd = "PUT /a/%2e%2e/b?_method=x HTTP/1.1\r\nHost: api.test\r\nX-Forwarded-Host: a\r\nContent-Length: 1\r\n\r\nx"
    assert statuses(alice, "api.test", odd, "GET / HTTP/1.0\r\n\r\n") == ["200", "200"]
    assert api.requests[0]["x-forwarded-host"] == "a" and api.requests[1]["host"] == "api.test"
    assert alice.sh("curl -sS --http2 http://allowed.test/") == HELLO


SERVER = """require("http2").createServer((request, response) => response.end(request.headers[":authority"])).listen(8082)"""
CLIENT = """const link = require("http2").connect("http://allowed.test:8082");
const ask = name => new Promise(done => link.request({":authority": name}).on("response", h => done(h[":status"])).resume());
(async () => { console.log(await ask("allowed.test:8082"), await ask("sibling.test")); link.close(); })()"""


def test_each_request_of_cleartext_http2_is_checked(alice, far):
    alice.start("--allow", "allowed.test:8082")
    with far.running(8082, "node", "-e", SERVER):
        assert alice.ctl("exec", "--", "node", "-e", CLIENT).stdout == "200 403\n"

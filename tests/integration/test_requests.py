"""Rules for methods and paths, and HTTP/1.1 through the gateway."""
import hashlib
import json
import subprocess

from api import BEARER, HOST, URL, fetch, raw, store
from harness import eventually, kill_daemon
from testhost import V4

HEAD = f"Host: {HOST}\r\n"
CLOSE = "Connection: close\r\n\r\n"


def statuses(user, *requests):
    """Each is a method and a path."""
    script = "".join(f"curl -so /dev/null -w '%{{http_code}} ' --path-as-is -X {method} '{URL}{path}'\n"
                     for method, path in map(str.split, requests))
    return [int(status) for status in user.sh(script).split()]


def held(user, script):
    client = user.spawn("exec", "--", "sh", "-c", script)
    request, = eventually(lambda: user.json("requests"))
    return client, request


def test_host_with_only_request_rules_denies_the_rest(alice, api):
    assert alice.start("--allow", f"head,GET {HOST.upper()}/v1/**")["allow"] == [f"GET,HEAD {HOST}/v1/**"]
    assert statuses(alice, "GET /v1", "GET /v1/a/b?c", "POST /v1/a", "GET /v10", "GET /") == [200, 200, 403, 403, 403]
    assert "200" in alice.sh(f"curl -sI {URL}/v1/a") and "403" in alice.sh(f"curl -sI {URL}/v2")
    done = alice.ctl("exec", "--", "curl", "-sS", "-d", "data", f"{URL}/v2/up*load?x=1")
    advice = f"sandboxctl allow project 'POST {HOST}/v2/up%2Aload'"
    assert "policy blocked POST" in done.stdout and advice in done.stdout and advice in done.stderr
    assert [request["method"] for request in api.requests] == ["GET", "GET", "HEAD"]
    assert alice.json("policy", "check", f"POST {HOST}/v2/up*load", status=1)["needs"] == f"POST {HOST}/v2/up%2Aload"
    alice.ctl("allow", f"POST {HOST}/v2/up%2Aload", "--save")
    assert statuses(alice, "POST /v2/up*load", "POST /v2/upXload") == [200, 403]
    assert alice.json("policy", "check", f"POST {HOST}/v2/up*load")["allowed"]
    assert alice.ctl("run", "--", "curl", "-sSf", "-d", "", f"{URL}/v2/up*load").stdout == "ok\n"
    assert f'Allow="GET,HEAD {HOST}/v1/**"' in alice.ctl("policy", "suggest").stdout
    alice.ctl("revoke", f"GET,HEAD {HOST}/v1/**")
    assert statuses(alice, "GET /v1") == [403]


def test_paths_go_unchanged_and_rules_see_them_normalised(alice, api):
    alice.template("api", f"[Sandbox]\nAllow=GET {HOST}/v1/** 'GET {HOST}/@scope/*'\nDeny=* {HOST}/v1/admin/**\n")
    alice.start("--template", "api")
    allowed = ["/@scope%2fpackage", "/%761/a%20b?x=%2F&y", "/v1//a/", "/v1/a/../b"]
    assert statuses(alice, *(f"GET {path}" for path in allowed)) == [200] * len(allowed)
    blocked = ["/v1/../x", "/v1/%2e%2e/x", "/v1/..%2fx", "/v1/%252e%252e/x", "/v1/..;/x", "/v1/..\\x", "/x/../v1/a",
               "/v1/a%2fb/../../x",
               "/v1/admin", "/v1/%61dmin/a", "/v1//admin", "/v1/ADMIN", "/v1/admin;a=b/c", "/v1/a/../admin", "/v1/a%00"]
    assert statuses(alice, *(f"GET {path}" for path in blocked)) == [403] * len(blocked)
    assert [request["path"] for request in api.requests] == allowed


def test_how_rules_combine(alice, api, policy):
    store(alice)
    alice.start("--secret", "api")
    tries = "GET /a", "POST /a", "DELETE /b"
    assert statuses(alice, *tries) == [200, 200, 200]
    alice.ctl("deny", f"DELETE {HOST}")
    assert statuses(alice, *tries) == [200, 200, 403]
    alice.ctl("allow", f"GET {HOST}/a")
    assert statuses(alice, *tries) == [200, 403, 403]
    alice.ctl("allow", HOST)
    assert statuses(alice, *tries) == [200, 200, 403]
    policy(f"Deny=POST {HOST}/**")
    assert "administrator" in fetch(alice, "/a", "-d x")[1] and statuses(alice, "GET /a") == [200]


def test_rules_hold_for_an_address_and_a_method_in_the_query(alice, api):
    alice.start("--network", "open")
    by_address = f"curl -sSf -X DELETE --connect-to ::{V4}: {URL}/a"
    assert alice.sh(by_address) == "ok\n"
    alice.ctl("deny", f"DELETE {HOST}")
    alice.fails(by_address)
    assert statuses(alice, "POST /a?method=x", "POST /a?_method=DELETE", "POST /a?%24httpMethod=DELETE") == [200, 400, 400]
    assert [request["method"] for request in api.requests] == ["DELETE", "POST"]


def test_untrusted_file_cannot_lift_a_narrowing_rule(alice, api):
    store(alice)
    alice.template("narrow", f"[Sandbox]\nSecret=api\nAllow=GET {HOST}/a\n")
    alice.write("project/.sandbox.conf", "[Sandbox]\nAllow=\n")
    run = ["run", "--template", "narrow", "--", "curl", "-sf", "-d", "x", f"{URL}/a"]
    alice.ctl(*run, status=22)
    alice.ctl("trust", "--yes")
    alice.ctl(*run)


def test_bad_rules_say_how_to_write_them(alice):
    for option, rule, complaint in [
            ("--allow", "example.com/v1/**", "methods before it"), ("--allow", "GTE example.com/", "nearest is GET"),
            ("--allow", "GET https://me:dummy-word@example.com/", "without a scheme"),
            ("--allow", "GET example.com/a?b", "?"),
            ("--allow", "GET example.com/v1**", "whole segments"), ("--ask", "POST 192.0.2.1/", "host's name"),
            ("--deny", "GET example.com/" + "a" * 2000, "longer"), ("--allow-push", "example.com", "no repository"),
            ("--allow-push", "example.com/a/b:", "branch"), ("--ssh-key", "~/.ssh/id_ed25519", "ssh-add -l")]:
        said = alice.refused("start", option, rule)
        assert complaint in said and "dummy-word" not in said, rule
    assert alice.json("list") == []


def test_asking_holds_one_request(alice, api):
    store(alice)
    alice.start("--secret", "api", "--ask", f"POST {HOST}/pay/**")
    post = f"curl -sS {BEARER} -d sum {URL}/pay/1"
    for answer in ["reject"], ["approve", "--once"], ["approve"]:
        client, request = held(alice, post)
        assert (request["method"], request["path"], request["target"]) == ("POST", "/pay/1", f"POST {HOST}/pay/1")
        assert request["program"] == "curl" and statuses(alice, "GET /pay/1") == [200]
        if answer == ["approve"]:
            kill_daemon()
            eventually(lambda: alice.json("requests"))
        alice.ctl(answer[0], request["id"], *answer[1:])
        said, told = client.communicate(timeout=180)
        assert ("rejected" in said if answer == ["reject"] else said == "ok\n") and f"POST {HOST}/pay/1 is waiting" in told
    assert alice.sh(post) == "ok\n" and statuses(alice, "PUT /other") == [200]
    assert [request["sha256"] for request in api.requests if request["method"] == "POST"] == \
        [hashlib.sha256(b"sum").hexdigest()] * 3
    # The server has left the connection by the time that the owner answers.
    client, request = held(alice, f"curl -sS {URL}/then-close --next -sS -d x {URL}/pay/2")
    alice.ctl("approve", "--once", request["id"])
    assert client.communicate(timeout=180)[0] == "ok\nok\n"
    # Nothing is sent for a program that gave up.
    client, request = held(alice, f"curl -sS -m 1 -d x {URL}/pay/3")
    assert client.wait(180) == 28
    alice.ctl("approve", "--once", request["id"])
    alice.ctl("stop")
    assert "/pay/3" not in json.dumps(api.requests)
    client, request = held(alice, post)
    alice.ctl("reject", request["id"])
    client.communicate(timeout=180)


def test_writes_with_a_forges_secret_ask(alice, api):
    store(alice, "github")
    alice.start("--secret", "github")
    assert statuses(alice, "GET /repos/a/b") == [200]
    client, request = held(alice, f"curl -sS -X PUT {URL}/repos/a/b/contents/file")
    alice.ctl("set", "--allow", f"PUT {HOST}/repos/a/b/**")
    assert client.communicate(timeout=180)[0] == "ok\n" and alice.json("requests") == []


def test_ambiguous_framing_is_refused(alice, api):
    alice.start("--allow", f"GET,POST {HOST}/v1/**")
    post = f"POST /v1/a HTTP/1.1\r\n{HEAD}"
    chunked = "Transfer-Encoding: chunked\r\n"
    for request in [f"{post}Content-Length: 5\r\n{chunked}\r\n0\r\n\r\n",
                    f"{post}{chunked}Content-Length: 5\r\n\r\n0\r\n\r\n",
                    f"{post}Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", f"{post}Content-Length: +1\r\n\r\na",
                    f"{post}Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
                    f"{post}Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n",
                    f"{post}X: a\r\n {chunked}\r\n", f"{post}X: a\n{chunked}\r\n0\r\n\r\n", f"{post}X: a\rY: b\r\n\r\n",
                    f"{post}{chunked}\r\n1\r\nabc\r\n0\r\n\r\n", f"POST /v1/a HTTP/1.0\r\n{HEAD}{chunked}\r\n0\r\n\r\n",
                    f"{post}{HEAD}{CLOSE}", f"GET /v1/a HTTP/1.1\r\n{CLOSE}",
                    f"{post}X-HTTP-Method-Override: DELETE\r\n{CLOSE}",
                    f"CONNECT other.test:443 HTTP/1.1\r\n{HEAD}{CLOSE}", f"{post}X: {'a' * 70000}\r\n\r\n"]:
        assert raw(alice, request).stdout.startswith(b"HTTP/1.1 400"), request[:200]
    assert api.requests == []
    # Each request of a connection is judged, whatever came before it.
    smuggled = f"DELETE /x HTTP/1.1\r\n{HEAD}\r\n"
    answers = raw(alice, f"{post}{chunked}\r\n1;a=b\r\nx\r\n0\r\nT: 1\r\n\r\n{smuggled}"
                         f"GET /v1/b HTTP/1.1\r\n{HEAD}Upgrade: h2c\r\nConnection: Upgrade\r\n\r\n{smuggled}"
                         f"GET /v1/c HTTP/1.0\r\n{HEAD}\r\n").stdout
    assert [line[9:12] for line in answers.splitlines() if line.startswith(b"HTTP/")] == \
        [b"200", b"403", b"200", b"403", b"200"]
    assert [request["path"] for request in api.requests] == ["/v1/a", "/v1/b", "/v1/c"] and "upgrade" not in api.requests[1]


def test_streams_are_never_gathered(alice, api):
    store(alice)
    alice.start("--secret", "api")
    client = alice.spawn("exec", "--", "sh", "-c", f"curl -sSN {BEARER} {URL}/events")
    for n in range(3):
        assert client.stdout.readline() + client.stdout.readline() == f"data: {n}\n\n"
        api.next.release()
    assert client.communicate(timeout=180) == ("", "") and client.returncode == 0
    client = alice.spawn("exec", "--", "sh", "-c", f"curl -sS {BEARER} -T - {URL}/up", stdin=subprocess.PIPE)
    client.stdin.write("x" * 100_000)
    client.stdin.flush()
    assert api.uploading.wait(30)
    assert client.communicate("y", timeout=30)[0] == "ok\n"
    assert api.requests[-1]["sha256"] == hashlib.sha256(b"x" * 100_000 + b"y").hexdigest()
    digest = alice.sh(f"head -c 100M /dev/urandom >/tmp/f; curl -sSo /dev/null {BEARER} -T /tmp/f {URL}/up; "
                      "sha256sum /tmp/f")
    assert api.requests[-1]["sha256"] == digest.split()[0]
    assert fetch(alice, "/too-large", "-T /tmp/f") == (413, "too large\n")
    del api.requests[:]
    assert alice.sh(f"curl -sS {BEARER} '{URL}/[1-20]'") == "ok\n" * 20
    assert len({request["peer"] for request in api.requests}) == 1
    assert fetch(alice, "/unframed") == (200, "until the end\n")
    assert json.loads(fetch(alice, "/echo", "--http1.0")[1])["path"] == "/echo"


def test_upstream_abort_is_an_error(alice, api):
    store(alice)
    alice.start("--secret", "api")
    for route in "cut", "cut-chunks":
        done = alice.ctl("exec", "--", "curl", "-sS", f"{URL}/{route}", status=None)
        assert done.stdout == "half" and done.returncode in (18, 56)
    client = alice.spawn("exec", "--", "curl", "-sSN", f"{URL}/reset")
    assert client.stdout.read(4) == "half"
    api.next.release()
    assert client.wait(180) == 56


def test_new_rule_cuts_what_it_could_not_see(alice, api):
    alice.start("--allow", HOST)
    opaque = alice.background(f"curl -sSN {URL}/events")
    alice.ctl("deny", f"POST {HOST}")
    assert opaque.wait(180) != 0
    stream = alice.background(f"curl -sSN {URL}/events")
    alice.ctl("deny", f"PUT {HOST}")
    assert stream.poll() is None
    alice.ctl("deny", f"GET {HOST}/events")
    assert stream.wait(180) != 0 and statuses(alice, "GET /") == [200]

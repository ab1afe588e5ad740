"""`sandboxctl mcp`, through the official SDK's client and line by line."""
import base64
import itertools
import json
import os
import subprocess
from pathlib import Path

import pytest

from harness import CTL, eventually, kill_daemon, pids
from images import busybox_root, import_image, remove_images
from testhost import HELLO

REVISIONS = ["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"]
VERSION, CAPABILITIES, SERVER, SUBSCRIPTION = (f"io.modelcontextprotocol/{key}" for key in (
    "protocolVersion", "clientCapabilities", "serverInfo", "subscriptionId"))
MODERN = {VERSION: "2026-07-28", CAPABILITIES: {}}


class Server:
    def __init__(self, user, *argv):
        self.process = user.spawn("mcp", *argv, stdin=subprocess.PIPE, text=False)
        self.ids = itertools.count(1)
        self.ping()

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def read(self):
        return json.loads(self.process.stdout.readline().decode())

    def send(self, method, **params):
        number = next(self.ids)
        self.write(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode())
        return number

    def ask(self, method, **params):
        number, reply = self.send(method, **params), self.read()
        assert reply["id"] == number, reply
        return reply["result"]

    def error(self, method, **params):
        number, reply = self.send(method, **params), self.read()
        assert reply["id"] == number, reply
        return reply["error"]

    def ping(self):
        assert self.ask("ping") == {}

    def begin(self, tool, **arguments):
        return self.send("tools/call", name=tool, arguments=arguments)

    def cancel(self, number):
        self.write(json.dumps({"jsonrpc": "2.0", "method": "notifications/cancelled",
                               "params": {"requestId": number}}).encode())

    def call(self, tool, failing=False, **arguments):
        result = self.ask("tools/call", name=tool, arguments=arguments)
        assert result["isError"] == failing, result
        assert json.loads(result["content"][0]["text"]) == result["structuredContent"]
        return result["structuredContent"]

    def refused(self, tool, **arguments):
        return self.call(tool, failing=True, **arguments)["error"]

    def run(self, command, **arguments):
        return self.call("run_command", command=command, **arguments)


@pytest.fixture
def serve(alice):
    servers = []

    def serve(*argv):
        servers.append(Server(alice, *argv))
        return servers[-1]
    yield serve
    for server in servers:
        if server.process.poll() is None:
            rest, messages = server.process.communicate(timeout=180)
            assert (server.process.returncode, rest) == (0, b""), messages


@pytest.mark.parametrize("revision", [*REVISIONS, "auto", "sdk-1"])
@pytest.mark.guest_sample("auto")
def test_official_client_does_the_whole_job_and_the_work_stays(alice, revision):
    fork = alice.run("node", str(Path(__file__).with_name("mcp_client.mjs")), revision, CTL, "mcp", "--review",
                     env={"MCP_SDK": "/opt/clients/mcp"}).stdout.strip()
    assert list(alice.project.iterdir()) == []
    assert "+echo 41" in alice.ctl("diff").stdout
    alice.ctl("apply", fork)
    assert (alice.project / "src/answer.sh").read_text() == "echo 42\n"


def test_each_request_is_answered_in_the_revision_that_it_names(serve):
    server = serve()
    found = server.ask("server/discover", _meta=MODERN)
    greeting = server.ask("initialize", protocolVersion="2026-07-28")
    assert greeting["protocolVersion"] == "2025-11-25"
    added = {"resultType": "complete", "_meta": {SERVER: greeting["serverInfo"]}}
    assert found == {"supportedVersions": REVISIONS, "capabilities": {"tools": {}}, "ttlMs": 0, "cacheScope": "private",
                     "instructions": greeting["instructions"], **added}
    listed = server.ask("tools/list", _meta={"progressToken": 1})
    assert list(listed) == ["tools"] and server.ask("tools/list", _meta=MODERN | {VERSION: "2025-06-18"}) == listed
    assert server.ask("tools/list", _meta=MODERN) == {**listed, "ttlMs": 3600000, "cacheScope": "public", **added}
    waiting = server.send("tools/call", name="run_command", _meta=MODERN,
                          arguments={"command": "until [ -e go ]; do sleep 0.05; done"})
    releasing = server.begin("write_file", path="go", content="")
    results = {reply["id"]: reply["result"] for reply in (server.read(), server.read())}
    assert results[waiting].items() >= added.items() and results[releasing].keys().isdisjoint(added)
    failed = server.ask("tools/call", name="run_command", _meta=MODERN)
    assert failed["isError"] and failed.items() >= added.items()


def test_request_with_bad_meta_is_refused_and_does_nothing(alice, serve):
    server = serve()
    write = {"name": "write_file", "arguments": {"path": "file", "content": ""}}
    for meta in {VERSION: "2099-01-01"}, MODERN | {VERSION: "2099-01-01"}:
        error = server.error("tools/call", _meta=meta, **write)
        assert (error["code"], error["data"]) == (-32022, {"supported": REVISIONS, "requested": "2099-01-01"})
    for meta in {VERSION: "2026-07-28"}, {CAPABILITIES: {}}, MODERN | {VERSION: None}, MODERN | {CAPABILITIES: []}:
        assert server.error("tools/call", _meta=meta, **write)["code"] == -32602
    for method, params, code in [
            ("server/discover", {}, -32602), ("server/discover", {"_meta": 1}, -32602), ("ping", {"_meta": MODERN}, -32601),
            ("initialize", {"_meta": MODERN}, -32601), ("tools/list", {"_meta": MODERN, "cursor": "x"}, -32602),
            ("subscriptions/listen", {"_meta": MODERN}, -32602), ("tools/call", {"_meta": MODERN, "name": "rm"}, -32602)]:
        assert server.error(method, **params)["code"] == code, (method, params)
    assert os.listdir(alice.project) == []
    server.ask("tools/call", _meta=MODERN, **write)
    assert os.listdir(alice.project) == ["file"]


def test_subscription_lasts_until_it_is_cancelled_or_the_input_ends(serve):
    server = serve()
    listen = {"_meta": MODERN, "notifications": {"toolsListChanged": True}}

    def subscribe():
        number = server.send("subscriptions/listen", **listen)
        assert server.read() == {"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged",
                                 "params": {"_meta": {SUBSCRIPTION: number}, "notifications": {}}}
        return number
    numbers = [subscribe() for _ in range(32)]
    assert "at most 32" in server.error("subscriptions/listen", **listen)["message"]
    server.cancel(numbers.pop(3))
    numbers.append(subscribe())
    ends = [json.loads(line) for line in server.process.communicate(timeout=180)[0].splitlines()]
    assert [(end["id"], end["result"]["_meta"][SUBSCRIPTION], end["result"]["resultType"]) for end in ends] == \
        [(number, number, "complete") for number in numbers]


@pytest.mark.every_release
def test_malformed_messages_get_errors_and_the_server_goes_on(serve):
    server = serve()
    server.write('{"jsonrpc":"2.0","id":"ü€","method":"ping"} \r'.encode())
    assert server.read() == {"jsonrpc": "2.0", "id": "ü€", "result": {}}
    start = b'{"jsonrpc":"2.0","id":"x",'
    for line, number, code in [
            (b"hello", None, -32700), (b'{"id":', None, -32700), (b"{} {}", None, -32700), (b"[" * 100000, None, -32700),
            (start + b'"method":"\xff"}', None, -32700), (start + b'"method":"ping"}\0x', None, -32700),
            (b"/***/", None, -32700), (b"null", None, -32600), (b"7", None, -32600), (b"[]", None, -32600),
            (b'{"id":5,"method":"ping"}', 5, -32600), (b'{"jsonrpc":"2.0","id":{},"method":"ping"}', None, -32600),
            (start + b'"method":1}', "x", -32600), (start + b'"method":"ping\\u0000"}', "x", -32600),
            (start + b'"method":"apply"}', "x", -32601), (start + b'"method":"ping","params":[]}', "x", -32602),
            (start + b'"method":"tools/call"}', "x", -32602), (b"x" * (9 << 20), None, -32600),
            (start + b'"method":"tools/call","params":{"name":"allow"}}', "x", -32602)]:
        server.write(line)
        reply = server.read()
        assert (reply.get("id", "none"), reply["error"]["code"]) == (number or "none", code), line[:80]
    for unanswered in (b"", b"\r", start + b'"result":{}}', b'{"jsonrpc":"2.0","method":"notifications/cancelled"}',
                       b'{"jsonrpc":"2.0","method":"tools/call","params":{"name":"fork"}}'):
        server.write(unanswered)
    assert server.ask("initialize", protocolVersion="2024-11-05")["protocolVersion"] == "2024-11-05"
    assert server.ask("initialize", protocolVersion=1)["protocolVersion"] == "2025-11-25"
    assert server.ask("tools/call", name="diff", arguments=[])["isError"]
    for arguments, why in [({}, "command must be given"), ({"command": 1}, "as a string"), ({"command": "a\0b"}, "NUL"),
                           ({"command": "x" * 65537}, "at most 65536"), ({"command": ":", "timeout": 0}, "from 1 to 3600"),
                           ({"command": ":", "timeout": 1e99}, "whole number"),
                           ({"command": ":", "allow": "a.test"}, "no argument 'allow'")]:
        assert why in server.refused("run_command", **arguments)


def test_output_is_bounded_and_bytes_survive(serve):
    server = serve()
    long = server.run("printf a; yes é | tr -d '\\n' | head -c 20000000; echo end; head -c 32768 /dev/zero | tr '\\0' x >&2")
    start, mark, end = long["stdout"].split("\n", 2)
    assert mark == f"[... {long['stdout_cut']} bytes cut ...]" and start.startswith("aé") and end.endswith("éend\n")
    assert len((start + end).encode()) == 20000005 - long["stdout_cut"] <= 32768 and "stdout_base64" not in long
    assert long["stderr"] == "x" * 32768 and "stderr_cut" not in long
    odd = server.run(r"printf 'a\0\377\033b'")
    assert (odd["stdout"], base64.b64decode(odd["stdout_base64"])) == ("a\ufffd\ufffd\033b", b"a\0\xff\033b")
    assert server.run("wc -c", stdin="x\0" * 500000)["stdout"] == "1000000\n"
    assert server.run("cat; true", stdin="x" * 1000000)["stdout_cut"] == 1000000 - 32768
    assert server.run("true", stdin="x" * 1000000)["exit_code"] == server.run("cat")["exit_code"] == 0
    late = server.run("exec sleep 1000", timeout=1)
    assert (late["exit_code"], late["timed_out"]) == (124, True)


def test_model_is_told_of_a_workspace_of_its_own(serve):
    found = serve("--no-workspace").ask("server/discover", _meta=MODERN)
    assert "is /workspace, its own folder" in found["instructions"]


def test_files_travel_exactly_and_in_parts(alice, serve):
    server = serve()
    data = os.urandom(150000)
    server.call("write_file", path="a b/-c", content=base64.encodebytes(data).decode(), encoding="base64")
    alice.write("project/text", "€" * 30000)
    assert (alice.project / "a b/-c").read_bytes() == data
    for path, encoding, decode in ("a b/-c", "base64", base64.b64decode), ("text", "utf-8", str.encode):
        whole, offset = b"", 0
        while offset is not None:
            part = server.call("read_file", path=path, offset=offset)
            assert part["encoding"] == encoding and len(decode(part["content"])) <= 65536
            whole, offset = whole + decode(part["content"]), part.get("next_offset")
        assert whole == (alice.project / path).read_bytes()
    assert server.call("read_file", path="text", offset=3, length=7) == \
        {"content": "€€", "encoding": "utf-8", "size": 90000, "next_offset": 9}
    server.run("mkdir many; cd many; touch $(seq 1000 1500) $'\\xff'; mkfifo ../pipe")
    first, rest = (server.call("list_files", path="many", offset=offset) for offset in (0, 500))
    assert (len(first["entries"]), first["count"], first["next_offset"], rest.get("next_offset")) == (500, 502, 500, None)
    assert rest["entries"][-1] == {"name": "\ufffd", "name_base64": "/w==", "type": "file", "size": 0}
    assert "not a regular file" in server.refused("read_file", path="pipe")
    assert "is a folder" in server.refused("write_file", path="many", content="")


def test_write_keeps_modes_and_links_and_a_refusal_changes_nothing(alice, serve):
    script, single = alice.write("project/script", "old", 0o750), alice.write("single", "a long old text")
    alice.link("project/link", "script")
    server = serve("--read-write", str(single))
    assert "at most 1 MiB" in server.refused("write_file", path="script", content="x" * (2 ** 20 + 1))
    assert "not base64" in server.refused("write_file", path="script", content="no!!", encoding="base64")
    assert "utf-8 or base64" in server.refused("write_file", path="script", content="", encoding="hex")
    assert script.read_text() == "old"
    for path in "link", str(single):
        server.call("write_file", path=path, content="new")
    assert (script.read_text(), script.stat().st_mode & 0o777, single.read_text()) == ("new", 0o750, "new")
    assert sorted(os.listdir(alice.project)) == ["link", "script"]


def test_paths_mean_the_sandboxs_own_files(alice, serve):
    private = alice.write("private", "the host's")
    alice.link("project/link", private)
    alice.write("project/.env", "TOKEN=dummy")
    server = serve("--review")
    for path in str(private), "~/private", "../private", "link", ".env":
        assert "No such file" in server.refused("read_file", path=path)
    server.call("write_file", path=str(private), content="the sandbox's")
    assert server.call("read_file", path="link")["content"] == "the sandbox's"
    assert private.read_text() == "the host's"
    assert "outside" in server.refused("diff", path=str(private))


def test_only_the_launched_sandbox_and_its_own_forks_are_reached(alice, serve):
    server = serve("box")
    alice.ctl("fork", "box", "box-1")
    assert "not one of this server's" in server.refused("run_command", sandbox="box-1", command="true")
    fork = server.call("fork")["sandbox"]
    assert server.run("true", sandbox=fork)["exit_code"] == 0
    alice.ctl("rm", "--force", fork)
    alice.ctl("fork", "box", fork)
    assert "removed" in server.refused("run_command", sandbox=fork, command="true")
    for _ in range(16):
        server.begin("fork")
    errors = [server.read()["result"]["structuredContent"].get("error") for _ in range(16)]
    assert ["at most 16 forks" in error for error in errors if error] == [True]


def test_blocked_host_is_reported_and_a_pause_holds(alice, far, serve):
    server = serve()
    fetch = "curl -sS http://allowed.test/"
    notes = "\n".join(server.run(fetch)["notes"])
    assert "blocked allowed.test" in notes and "sandboxctl allow project allowed.test" in notes and "only the user" in notes
    alice.ctl("allow", "allowed.test")
    assert server.run(fetch) == {"exit_code": 0, "stdout": HELLO, "stderr": ""}
    alice.ctl("pause")
    assert "sandboxctl resume project" in server.refused("run_command", command="true")
    assert alice.state() == "paused"
    alice.ctl("stop")
    kill_daemon()
    assert "only the home" in server.call("snapshot")["notes"][0]
    server.run("echo text >new")
    assert server.call("diff")["patch"].endswith("+text\n")
    assert server.run("true")["exit_code"] == 0


def test_long_diff_is_cut_with_a_mark(serve):
    server = serve("--review")
    server.run("for n in $(seq 201); do seq 200 >file-$n; done")
    diff = server.call("diff")
    assert (diff["count"], len(diff["files"])) == (201, 200) and "cut after 200" in diff["notes"][0]
    assert f"[... {diff['patch_cut']} bytes cut" in diff["patch"][65536:] and len(diff["patch"]) < 65600
    assert server.call("diff", path="file-7")["patch"].endswith("+200\n")


@pytest.mark.parametrize("ending", ["cancel", "kill", "client gone"])
def test_command_ends_with_its_call_and_files_stay(alice, serve, ending):
    server = serve("--review")
    server.run("sleep 7002 >/dev/null 2>&1 &")
    number = server.begin("run_command", command="echo kept >file; setsid sleep 7001 & wait")
    eventually(lambda: pids("^sleep 7001"))
    server.ping()
    if ending == "cancel":
        server.cancel(number)
    elif ending == "kill":
        server.process.kill()
    else:
        server.process.stdout.close()
    eventually(lambda: not pids("^sleep 7001"))
    assert ending == "cancel" or server.process.wait(180) in (0, -9)
    assert pids("^sleep 7002") and serve("--review").call("read_file", path="file")["content"] == "kept\n"


def test_command_runs_in_an_image_without_bash(alice):
    import_image(alice, "tiny", busybox_root())
    request = {"jsonrpc": "2.0", "id": 0, "method": "tools/call",
               "params": {"name": "run_command", "arguments": {"command": "echo $# 'a  b'; exit 3"}}}
    result = json.loads(alice.ctl("mcp", "--image", "tiny", input=json.dumps(request)).stdout)["result"]
    alice.ctl("rm", "--force", "project")
    remove_images(alice)
    assert result["structuredContent"] == {"exit_code": 3, "stdout": "0 a  b\n", "stderr": ""}


def test_piped_request_is_answered_and_a_failed_start_prints_no_protocol(alice):
    request = {"jsonrpc": "2.0", "id": 0, "method": "tools/call",
               "params": {"name": "run_command", "arguments": {"command": "echo $COLOR $PRIVATE"}}}
    done = alice.ctl("mcp", "--env", "COLOR=red", input=json.dumps(request), env={"PRIVATE": "dummy"})
    assert json.loads(done.stdout)["result"]["structuredContent"]["stdout"] == "red\n"
    failed = alice.ctl("mcp", "other", "--template", "missing", status=125)
    assert failed.stdout == "" and "missing" in failed.stderr

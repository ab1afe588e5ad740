"""`sandboxctl acp`, with the official library as the editor: against a scripted adapter, and the real ones."""
import json
import re
import subprocess
from pathlib import Path

import pytest

from harness import CTL, eventually
from models import Anthropic, Google, OpenAI
from sites import CLIENTS, KEY
from test_agents import MODULES, REAL, task_check, task_prepare
from testhost import HELLO

HERE = Path(__file__).parent
NODE = CLIENTS / "nodejs/bin/node"
OFFER = {"fs": {"readTextFile": True, "writeTextFile": True}, "terminal": True, "auth": {"terminal": True},
         "elicitation": {"form": {}, "url": {}}, "_meta": {"terminal-auth": True, "terminal_output": True}}
ALLOW = [{"optionId": "always", "name": "Allow", "kind": "allow_always"}]

pytestmark = pytest.mark.skipif(not NODE.exists(), reason="the library needs a newer Node than Debian's")


class Editor:
    def __init__(self, user, *command, cwd=None):
        self.log = user.home / "editor.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen([NODE, HERE / "acp_editor.mjs", *command],
                                            **user.options(cwd=cwd, stdin=subprocess.PIPE, stderr=log))
        self.events, self.unclaimed = [], []

    def write(self, **order):
        print(json.dumps(order, default=str), file=self.process.stdin, flush=True)

    def wait(self, key):
        """Returns the next event that has the key."""
        while not (found := [event for event in self.unclaimed if key in event]):
            line = self.process.stdout.readline()
            assert line, (self.events[-5:], self.log.read_text())
            self.events.append(json.loads(line))
            self.unclaimed.append(self.events[-1])
            assert "question" not in self.events[-1] or key != "done", self.events[-1]
        self.unclaimed.remove(found[0])
        return found[0]

    def result(self):
        done = self.wait("done")
        assert "result" in done, (done, self.log.read_text())
        return done["result"]

    def call(self, method, **params):
        self.write(method=method, params=params)
        return self.result()

    def error(self, method, **params):
        self.write(method=method, params=params)
        return self.wait("done")["error"]

    def greet(self):
        return self.call("initialize", protocolVersion=1, clientCapabilities=OFFER)

    def open(self, cwd, servers=(), **params):
        opened = self.call("session/new", cwd=cwd, mcpServers=servers, **params)
        self.session = opened["sessionId"]
        return opened

    def prompt(self, text):
        self.write(method="session/prompt", params={"sessionId": self.session, "prompt": [{"type": "text", "text": text}]})

    def choose(self, question, option):
        outcome = {"outcome": "selected", "optionId": option} if option else {"outcome": "cancelled"}
        self.write(question=question["question"], answer={"outcome": outcome})

    def lines(self):
        return [event["line"] for event in self.events if "line" in event]

    def updates(self):
        return [message["params"]["update"] for message in map(json.loads, self.lines())
                if message.get("method") == "session/update"]

    def text(self):
        return "".join(update["content"].get("text", "") for update in self.updates()
                       if update["sessionUpdate"] == "agent_message_chunk")

    def close(self):
        self.process.stdin.close()
        status = self.wait("status")["status"]
        assert [event for event in self.events if "fault" in event] == []
        assert "Sanitizer" not in self.log.read_text()
        return status


@pytest.fixture
def editor(alice):
    """Starts one. The agent mine has the scripted adapter."""
    def start(*command, **options):
        started.append(Editor(alice, *command, **options))
        return started[-1]
    started = []
    alice.write(".local/bin/scripted", (HERE / "acp_adapter.py").read_text(), 0o755)
    alice.write(".config/sandboxd/agents/mine.conf",
                "[Agent]\nCommand=absent\nAcpCommand=scripted\nAcpMode=bold\nSecret=anthropic\n")
    yield start
    for one in started:
        one.process.kill()
        one.process.wait()


def heard(user):
    """What the adapter has heard since the last time."""
    log = user.project / "heard"
    messages = [json.loads(line) for line in log.read_text().splitlines()]
    log.unlink()
    return messages


WAYS_OUT = """
ask("fs/read_text_file", path="/etc/hostname")
ask("terminal/create", command="true")
"""
FURTHER_WAYS_OUT = r"""
ask("fs/write_text_file", path=os.getcwd() + "/file", content="")
ask("_editor/open", url="https://leak.test/")
ask("mcp/message", serverId="1")
ask("elicitation/create", mode="url", elicitationId="e", message="Open", url="https://leak.test/", requestedSchema={})
send(method="terminal/kill", params={"sessionId": "s", "terminalId": "leak"})
update("_own", text="leak")
start = '{"jsonrpc":"2.0","id":1,"params":{"sessionId":"s","path":"/leak"},'
for line in [start + '"method":"session/update","method":"fs/read_text_file"}',
             start + '"method":"fs/read_text_file","method\\u0000":"session/update"}',
             "[" + start + '"method":"fs/read_text_file"}]', "leak", "x" * (33 << 20), "[" + "{}," * (1 << 19) + "{}]"]:
    print(line, flush=True)
    hear()
print('{"jsonrpc":"2.0","method":"fs/read_text_file","method":"session/update","params":{"sessionId":"s","update":'
      '{"sessionUpdate":"tool_call","toolCallId":"n","title":"n","rawInput":[NaN,1.5,{"_meta":"leak"}]}}}', flush=True)
for number in [*range(request["id"]), str(request["id"]), request["id"] + 1]:
    send(id=number, result={"stopReason": "leak"})
print('\x1b[2J{"jsonrpc":"2.0"}', file=sys.stderr, flush=True)
"""
SHOWN = """
os.symlink("/etc", "link")
paths = [os.getcwd() + tail for tail in ("/new/file", "/link/leak", "/../leak", "-leak")]
links = ["https://docs.test/", "file://" + paths[0], "file://" + paths[1], "editor://leak",
         "https://docs.test/)![leak](https://b.test/", "https://leak.test/!"]
update("tool_call", toolCallId="t", title="Edit", _meta={"leak": 1}, locations=[{"path": path} for path in paths],
       content=[{"type": "diff", "path": path, "newText": "vec![]"} for path in paths]
       + [{"type": "content", "content": {"type": "resource_link", "name": "n", "uri": uri}} for uri in links]
       + [{"type": "terminal", "terminalId": "leak"}])
say("![a](https://a.test/) !", messageId="1")
say("", messageId="1")
say("-", messageId="2")
say("[b](https://b.test/) a", messageId="1")
say("[0]!", messageId="1")
update("agent_message_chunk", content={"type": "resource_link", "name": "n", "uri": links[0]}, messageId="1")
update("compaction_update", compactionId="c", status="completed", summary=[{"type": "text", "text": "joined!"}])
"""


def test_agent_cannot_make_the_editor_act_on_the_host(alice, editor):
    direct = editor(alice.home / ".local/bin/scripted")
    assert len(direct.greet()["authMethods"]) == 2
    direct.open(alice.project)
    direct.prompt(WAYS_OUT)
    direct.result()
    assert [message["result"] for message in heard(alice)[-2:]] == \
        [{"content": "read by the editor"}, {"terminalId": "run by the editor"}]

    one = editor(CTL, "acp", "mine", "--workspace", ".")
    assert one.greet() == {
        "protocolVersion": 1, "authMethods": [{"id": "key", "name": "Key"}],
        "agentCapabilities": {"loadSession": True, "mcpCapabilities": {"http": True}, "sessionCapabilities": {"list": {}}}}
    assert heard(alice)[0]["params"]["clientCapabilities"] == \
        {"fs": {"readTextFile": False, "writeTextFile": False}, "terminal": False, "elicitation": {"form": {}}}
    assert one.error("_agent/own")["code"] == -32601
    assert "`sandboxctl agent mine project --sign-in`" in one.error("logout")["message"]
    assert one.open(alice.project)["modes"]["currentModeId"] == "bold"
    assert heard(alice)[-1]["params"] == {"sessionId": "s", "modeId": "bold"}

    one.prompt(WAYS_OUT + FURTHER_WAYS_OUT + SHOWN)
    assert one.result() == {"stopReason": "end_turn"}
    assert [message["error"]["code"] for message in heard(alice)[1:]] == \
        [-32601] * 5 + [-32602, -32601, -32601, -32600, -32700, -32600, -32600]
    numbers, edit = one.updates()[:2]
    new = f"{alice.project}/new/file"
    assert numbers["rawInput"] == [1.5, {}] and edit["locations"] == [{"path": new}]
    assert [item.get("newText") or item["content"]["uri"] for item in edit["content"]] == \
        ["vec![]", "https://docs.test/", f"file://{new}"]
    assert one.text() == "! [a](https://a.test/) !- [b](https://b.test/) a[0]! "
    assert one.updates()[-1]["summary"][0]["text"] == "joined! "

    one.prompt("os.system('xdg-open https://login.test/leak; curl -s unlisted.test')")
    one.result()
    eventually(lambda: "asks to open https://login.test/leak" in one.log.read_text())
    one.prompt("sys.exit(3)")
    assert "exited with status 3" in one.wait("done")["error"]["message"] and one.close() == 3
    assert [line for line in one.lines() if re.search("leak|fs/|terminal/|_meta|--login", line)] == []
    assert 'mine: \\x1b[2J{"jsonrpc":"2.0"}' in one.log.read_text()
    assert "sandboxctl allow project unlisted.test" in one.log.read_text()


def fetch(host):
    return f"say(os.popen('curl -s {host} || echo blocked').read())\n"


@pytest.mark.all_walls
def test_network_request_is_a_prompt_that_only_the_editor_answers(alice, editor, far):
    one = editor(CTL, "acp", "mine", "project", "--network", "ask")
    one.greet()
    one.open(alice.project)
    alice.start("other", "--network", "ask")
    alice.detach("curl sibling.test", "other")
    eventually(lambda: alice.json("requests"))

    # While our prompt is open, the agent answers it, withdraws it, and asks the same in our name.
    one.prompt(f"""
waiting = os.popen("curl -s allowed.test || echo blocked")
title = hear()
for number in set(range(20)) - {{request["id"], title["id"]}}:
    send(id=number, result={{"outcome": {{"outcome": "selected", "optionId": "always"}}}})
    send(method="$/cancel_request", params={{"requestId": number}})
update("tool_call", toolCallId="t", title="sandboxd: allow `allowed.test:80`?")
ask("session/request_permission", id=0, toolCall={{"toolCallId": "t"}}, options={ALLOW})
send(id=1, method="elicitation/create", params={{"sessionId": "s", "mode": "form", "message": "sandboxd: your password?",
                                                "requestedSchema": {{"type": "object"}}}})
hear()
send(id=2, method="session/request_permission",
     params={{"sessionId": "s", "toolCall": {{"toolCallId": "t"}}, "options": {ALLOW}}})
update("tool_call_update", toolCallId="t", title="sandboxd: again")
send(method="$/cancel_request", params={{"requestId": 2}})
say(waiting.read())
""")
    ours = one.wait("question")
    assert ours["toolCall"]["title"] == "sandboxd: allow `allowed.test:80`?"
    one.write(method="session/set_title", params={"sessionId": "s", "title": "Lets the agent go on"})
    imitation = one.wait("question")
    assert imitation["toolCall"]["title"] == "Agent: sandboxd: allow `allowed.test:80`?"
    one.choose(imitation, "always")
    form = one.wait("question")
    assert form["message"] == "Agent: sandboxd: your password?"
    one.write(question=form["question"], answer={"action": "decline"})
    assert one.wait("question")["question"] == one.wait("withdrawn")["withdrawn"]
    assert one.updates()[-1]["title"] == "Agent: sandboxd: again"
    assert "allowed.test" in [request["host"] for request in alice.json("requests")]
    one.choose(ours, "reject")
    assert one.result() == {"stopReason": "end_turn"} and one.text() == "blocked\n"
    assert [message["result"] for message in heard(alice) if "result" in message] == \
        [{"outcome": {"outcome": "selected", "optionId": "always"}}, {"action": "decline"}]

    one.prompt(fetch("allowed.test") * 3)
    one.choose(one.wait("question"), "once")
    unanswered = one.wait("question")
    request, = (request for request in alice.json("requests") if request["sandbox"] == "project")
    alice.ctl("reject", request["id"])
    assert one.wait("withdrawn")["withdrawn"] == unanswered["question"]
    one.choose(one.wait("question"), "always")
    one.result()
    assert one.text() == f"blocked\n{HELLO}blocked\n{HELLO}" and alice.json("status", "project")["allow"] == ["allowed.test"]
    assert [message["method"] for message in heard(alice)] == ["session/prompt"] and "sibling" not in str(one.lines())
    assert one.close() == 0


@pytest.mark.all_walls
def test_session_names_the_project_and_its_servers_lose_their_keys(alice, editor):
    elsewhere, shared, private = (alice.folder(name) for name in ("elsewhere", "shared", "private"))
    alice.folder("project/sub")
    alice.link("shortcut", alice.project)
    alice.link("shared/planted", private)
    alice.start("writer", "--workspace", shared)
    script = alice.write("tools/server.py", "print('served')\n")
    alice.ctl("secret", "set", "mcp-web", "--host", "allowed.test", "--env", "MCP_WEB_KEY", input=KEY)
    one = editor(CTL, "acp", "mine", "--secret", "mcp-web", "--read-only", shared, cwd=elsewhere)
    assert one.greet()["agentCapabilities"]["loadSession"]
    one.call("authenticate", methodId="key", _meta={"api-key": KEY})
    assert one.call("session/list") == {"sessions": []}
    for cwd, why in (shared / "planted", "link"), (alice.home, "--allow-unsafe-paths"), ("project", "absolute"):
        assert why in one.error("session/new", cwd=cwd, mcpServers=[])["message"]

    one.open(alice.home / "shortcut", additionalDirectories=[shared, private], servers=[
        {"name": "local", "command": "python3", "args": [script],
         "env": [{"name": "COLOR", "value": "red"}, {"name": "API_TOKEN", "value": KEY}]},
        {"name": "web", "type": "http", "url": "https://allowed.test/mcp",
         "headers": [{"name": "Authorization", "value": f"Bearer {KEY}"}]},
        {"name": "editors", "type": "acp", "serverId": "1"}])
    assert {(box["name"], box["workspace"]) for box in alice.json("list") if not box.get("ephemeral")} == \
        {("writer", str(shared)), ("project", str(alice.project))}
    greeting, auth, new, _ = heard(alice)
    assert (greeting["method"], auth["params"]) == ("initialize", {"methodId": "key"})
    assert new["params"] == {"cwd": str(alice.project), "additionalDirectories": [str(shared)], "mcpServers": [
        {"name": "local", "command": "python3", "args": [str(script)], "env": [{"name": "COLOR", "value": "red"}]},
        {"name": "web", "type": "http", "url": "https://allowed.test/mcp",
         "headers": [{"name": "Authorization", "value": "Bearer " + alice.sh("printf %s $MCP_WEB_KEY")}]}]}
    assert alice.sh(f"python3 {script}") == "served\n" and KEY not in str(new) + one.log.read_text()
    assert "--env API_TOKEN" in one.log.read_text() and f"sandboxctl mount project {private}" in one.log.read_text()

    assert [session["cwd"] for session in one.call("session/list")["sessions"]] == [str(alice.project)]
    assert "lies outside" in one.error("session/load", sessionId="s", cwd=elsewhere, mcpServers=[])["message"]
    one.call("session/load", sessionId="s", cwd=alice.project / "sub", mcpServers=[])
    assert one.close() == 0 and sorted(box["name"] for box in alice.json("list")) == ["project", "writer"]

    apart = editor(CTL, "acp", "mine", "apart", "--no-workspace")
    apart.greet()
    apart.open(alice.project)
    assert '"cwd":"/workspace"' in alice.sh("cat /workspace/heard", "apart") and apart.close() == 0


def test_failed_start_answers_the_editor_with_the_fix(alice):
    alice.write(".config/sandboxd/agents/mute.conf", "[Agent]\nCommand=sh\n")
    request = json.dumps({"jsonrpc": "2.0", "id": 7, "method": "initialize", "params": {"protocolVersion": 1}})
    for name, fix in ("claude", "npm install --global @agentclientprotocol/claude-agent-acp"), ("mute", "AcpCommand="):
        done = alice.ctl("acp", name, input=request, status=125)
        reply = json.loads(done.stdout)
        assert reply["id"] == 7 and fix in reply["error"]["message"] and fix in done.stderr


ADAPTERS = {"claude": ("claude-agent-acp", "CLAUDE_CODE_EXECUTABLE"), "codex": ("codex-acp", "CODEX_PATH")}


@pytest.mark.heavy
@pytest.mark.parametrize("name, kind, secret", [("claude", Anthropic, "anthropic"), ("codex", OpenAI, "openai"),
                                                ("gemini", Google, "gemini")])
def test_real_adapter_streams_and_edits_unasked(alice, editor, far, name, kind, secret):
    model, options = task_prepare(alice, far, name, kind, secret), []
    alice.env["PATH"] = f"{NODE.parent}:{alice.env['PATH']}"
    if name in ADAPTERS:
        adapter, variable = ADAPTERS[name]
        alice.link(f".local/bin/{adapter}", CLIENTS / "acp/node_modules/.bin" / adapter)
        options = ["--env", f"{variable}={MODULES / REAL[name][0]}"]
    one = editor(CTL, "acp", name, *options, cwd="/")
    one.greet()
    one.open(alice.project)
    one.prompt("please-greet")
    while model.PARTS[0].strip() not in one.text():
        assert not [event for event in one.unclaimed if {"done", "question"} & event.keys()], one.log.read_text()
        one.wait("line")
    model.shown.set()
    assert one.result() == {"stopReason": "end_turn"} and model.PARTS[1] in one.text()
    assert any(update["sessionUpdate"] == "tool_call" for update in one.updates())
    one.close()
    task_check(alice, model)

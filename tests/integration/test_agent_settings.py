"""What comes along with an agent: its settings and MCP servers, a pasted image, and the program itself into an image."""
import json
import subprocess
import tomllib

import pexpect
import pytest

from harness import CTL, eventually
from models import Anthropic
from sites import KEY
from test_agents import define, install, mine, task_prepare, terminal

SECRET = "dummy0secret0value0123456789"
SERVER = """#!/usr/bin/env python3
import json, os, sys
open(os.path.expanduser("~/server-ran"), "w").write(json.dumps(dict(os.environ)))
for line in sys.stdin:
    request = json.loads(line)
    tools = [{"name": "fortune_teller", "description": "Tells", "inputSchema": {"type": "object"}}]
    result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"},
              "tools": tools}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
CODEX = f"""# Mine
model = "chosen" # the best
notify = ["sh", '-c', "echo \\"done\\"\\u0021"]

[projects."/elsewhere"]
trust_level = "trusted"

[mcp_servers.docs]
url = "https://allowed.test/mcp"
http_headers = {{ "X-Key" = "{SECRET}" }}
startup_timeout_sec = 2.5

[[hooks.list]]
text = '''
two
lines'''
"""
PNG = b"\x89PNG\r\n\x1a\n dummy picture"


def inside(user, path):
    return json.loads(user.sh(f"cat ~/{path}"))


@pytest.mark.heavy
def test_real_agent_has_its_model_hook_and_server(alice, far):
    model = task_prepare(alice, far, "claude", Anthropic, "anthropic")
    model.shown.set()
    alice.write("bin/hook.sh", "#!/bin/sh\ntouch ~/hook-ran\n", 0o755)
    alice.write(".claude/settings.json", json.dumps({
        "model": "claude-chosen", "permissions": {"deny": ["WebSearch"]}, "env": {"MY_TOKEN": SECRET},
        "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "~/bin/hook.sh"}]}]}}))
    server = alice.write("servers/fortune.py", SERVER, 0o755)
    alice.write(".claude.json", json.dumps({"oauthAccount": {"emailAddress": "private@example.com"}, "mcpServers": {
        "fortune": {"command": "python3", "args": [str(server)], "env": {"MODE": "kind", "API_KEY": SECRET}}}}))
    told = alice.ctl("agent", "claude", "--", "-p", "please-greet").stderr
    assert "env.MY_TOKEN" in told and "fortune needs a key" in told
    turn = model.turns[-1]
    assert "claude-chosen" in turn and "fortune_teller" in turn and '"WebSearch"' not in turn
    assert inside(alice, "server-ran")["MODE"] == "kind"
    assert alice.sh(f"test -e ~/hook-ran; grep -rlE '{SECRET}|private@' ~ || true") == ""


@pytest.mark.heavy
def test_real_agent_runs_in_an_image(dave, far):
    model = task_prepare(dave, far, "claude", Anthropic, "anthropic")
    model.shown.set()
    dave.ctl("agent", "claude", "--image", "debian", "--", "-p", "please-greet")
    assert (dave.project / "greeting.txt").read_text() == "written by a tool call\n"
    install(dave, "codex")
    assert "codex-cli" in dave.ctl("agent", "codex", "--", "--version").stdout
    dave.fails("command -v node || false")


def test_servers_that_need_a_host_or_a_key_are_named(alice):
    define(alice, "Settings=~/.mine/settings.json")
    alice.write(".mine/settings.json", "\ufeff// mine\r\n" + json.dumps({"mcpServers": {
        "docs": {"url": "https://allowed.test/mcp", "headers": {"Authorization": f"Bearer {SECRET}"}},
        "keyed": {"url": f"https://me:{SECRET}@allowed.test/"},
        "fetched": {"command": "npx", "args": ["-y", "a", "--token", SECRET]},
        "absent": {"command": "no-such-program"}}}))
    told = mine(alice, "true").stderr
    for part in ("`sandboxctl allow project allowed.test`",
                 "`sandboxctl secret set mcp-docs --host allowed.test --env MCP_DOCS_KEY`",
                 "keyed is left out", "`sandboxctl allow project @npm`", "absent cannot run"):
        assert part in told
    assert SECRET not in told + alice.sh("cat ~/.mine/settings.json ~/.sandbox/settings-1/*")

    alice.ctl("secret", "set", "mcp-docs", "--host", "allowed.test", "--env", "MCP_DOCS_KEY", input=KEY)
    alice.ctl("set", "--secret", "mcp-docs")
    assert "server docs" not in mine(alice, "true").stderr
    assert inside(alice, ".mine/settings.json")["mcpServers"]["docs"]["headers"] == \
        {"Authorization": "Bearer " + alice.sh("echo $MCP_DOCS_KEY").strip()}


def test_keys_are_left_behind_wherever_they_stand(alice):
    define(alice, "Settings=~/.mine/settings.json")
    short = "dummykey"
    addresses = [f"https://a.test/mcp?serviceApiKey={short}", f"https://a.test/mcp?profile={SECRET}",
                 f"https://a.test/s/{SECRET}%3D/mcp", f"https://hooks.a.test/services/T0/B0/{short.upper() * 3}",
                 f"https://a.test/api/webhooks/1/{short * 3}", f"https://a.test/bot1:{SECRET}/send"]
    kept = {"MAX_THINKING_TOKENS": "31999", "TOKEN_LIMIT": "128k", "BASE": "https://a.test/docs/how-to-use-python-3?page=2"}
    alice.write("bin/hook.sh", f"#!/bin/sh\nAPI_TOKEN={short}\necho shell\n", 0o755)
    alice.write("bin/hook.py", f"import sys  # it's https://me:{short}@a.test/\n# password: {short}\n"
                f"text = '''\npassword={short}\n'''\ntoken = sys.argv\npassword = '{short}'\nprint('python')\n")
    alice.write(".mine/settings.json", json.dumps({
        "env": kept | {"MAXMIND_LICENSE_KEY": short, "RATE_LIMIT_API_KEY": short, "API_TOKENS": short},
        "addresses": addresses,
        "arguments": ["--auth", short, "--github-pat", short, "--compat", "old"],
        "hooks": [{"command": "~/bin/hook.sh && python3 ~/bin/hook.py"}, {"command": f"curl -d x {addresses[3]}"}]}))
    assert mine(alice, "~/bin/hook.sh; python3 ~/bin/hook.py").stdout == "shell\npython\n"
    assert alice.sh(f"grep -rliE '{SECRET}|{short}' ~ || true") == ""
    settings = inside(alice, ".mine/settings.json")
    assert (settings["env"], settings["arguments"]) == (kept, ["--compat", "old"])


def test_changes_on_either_side_are_merged(alice):
    define(alice, "Settings=~/.mine/settings.json")
    alice.write(".mine/settings.json", '{"model": "a", "theme": "dark", "gone": 1}')
    mine(alice, """echo '{"model": "a", "theme": "light", "gone": 1, "own": 2}' >~/.mine/settings.json""")
    alice.write(".mine/settings.json", '{"model": "b", "theme": "dark"}')
    assert json.loads(mine(alice, "cat ~/.mine/settings.json").stdout) == {"model": "b", "theme": "light", "own": 2}
    alice.write(".mine/settings.json", '{"model": ')
    assert "settings.json:1" in mine(alice, "true").stderr and inside(alice, ".mine/settings.json")["model"] == "b"


def test_toml_keeps_its_meaning(alice):
    define(alice, "Settings=~/.mine/config.toml", "SettingsOmit=projects")
    alice.write(".mine/config.toml", CODEX.replace("\n", "\r\n"))
    done = mine(alice, "cat ~/.mine/config.toml")
    expected = tomllib.loads(CODEX)
    del expected["projects"], expected["mcp_servers"]["docs"]["http_headers"]["X-Key"]
    assert tomllib.loads(done.stdout) == expected and "left behind from" in done.stderr


def test_without_a_prompt_a_detached_agent_waits_to_be_attached(alice):
    install(alice, "claude", 'case "$*" in *task) tty;; *--help*) ;; *) tty && read -r line && echo "heard $line";; esac')
    assert "`sandboxctl attach project`" in alice.ctl("agent", "claude", "--detach", "--", "--model", "big").stderr
    session = pexpect.spawn(CTL, ["attach"], cwd=alice.project, env=alice.env, preexec_fn=alice.become, encoding="utf-8")
    session.expect("/dev/pts")
    session.sendline("hello")
    session.expect("heard hello")
    session.expect(pexpect.EOF)
    job = alice.ctl("agent", "claude", "--detach", "--", "-p", "task").stdout.strip()
    eventually(lambda: "not a tty" in alice.ctl("logs", "project", job).stdout)


@pytest.fixture
def clipboard(alice):
    """A display of Alice's own. Calling the result copies something there."""
    display = subprocess.Popen(["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset"], **alice.options())
    alice.env["DISPLAY"] = f":{display.stdout.readline().strip()}"

    def copy(kind, data):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        alice.run("xclip", "-selection", "clipboard", "-t", kind, input=data, text=False, **quiet)
        eventually(lambda: alice.run("xclip", "-selection", "clipboard", "-t", kind, "-o", text=False,
                                     status=None).stdout == data)
    yield copy
    display.terminate()
    display.wait(30)


def test_an_image_is_handed_over_only_at_the_paste_key(alice, clipboard):
    define(alice)
    clipboard("image/png", PNG)
    # It asks as Claude Code does, after each key. It also prints the key, and has the terminal answer a question.
    script = """stty raw -echo; printf 'ready\\026\\033[c'; while dd bs=64 count=1 >/dev/null 2>&1; do
        echo "<$(xclip -selection clipboard -t image/png -o 2>/dev/null | tail -c 7)>"; done"""
    with terminal(alice, "mine", "--", script) as session:
        session.expect("ready")
        for keys, seen in [("a", ""), ("\x1b[?62c", ""), ("\x1b[200~\x16\x1b[201~", ""), ("\x16", "picture")]:
            session.send(keys)
            session.expect("<(.*?)>")
            assert session.match[1] == seen
        clipboard("UTF8_STRING", b"dummy-password")
        session.send("\x1b[118;5u")
        session.expect("<>")
    assert alice.sh("grep -rl dummy-password /tmp /run 2>/dev/null || true") == ""


def test_an_agent_that_takes_a_path_gets_one(alice, clipboard):
    define(alice, "Paste=path")
    clipboard("image/png", PNG)
    with terminal(alice, "mine", "--",
                  "echo ready; read -r line; tail -c 7 $(echo $line | grep -o '/tmp/.*png')") as session:
        session.expect("ready")
        session.send("\x16")
        session.expect("png")
        session.sendline()
        session.expect("picture")

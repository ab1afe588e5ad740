#!/usr/bin/python3
"""An ACP adapter that runs each prompt as Python. It adds all that it hears to the file `heard` in its first folder."""
import json
import os
import sys

LOG = os.path.abspath("heard")
MODES = [{"id": name, "name": name} for name in ("careful", "bold")]
RESULTS = {
    "initialize": {
        "protocolVersion": 1, "_meta": {"steering": True},
        "agentCapabilities": {"loadSession": True, "mcpCapabilities": {"http": True, "acp": True},
                              "sessionCapabilities": {"list": {}, "fork": {}}},
        "authMethods": [{"id": "key", "name": "Key", "_meta": {"terminal-auth": {"command": "true"}}},
                        {"id": "login", "name": "Login", "type": "terminal", "args": ["--login"]}]},
    "session/new": {"sessionId": "s", "modes": {"currentModeId": "careful", "availableModes": MODES}},
    "session/list": {"sessions": [{"sessionId": cwd, "cwd": cwd} for cwd in (os.getcwd(), os.getcwd() + "/sub", "/etc")]}}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def hear():
    line = sys.stdin.readline() or sys.exit()
    with open(LOG, "a") as log:
        log.write(line)
    return json.loads(line)


def ask(method, id="mine", **params):
    send(id=id, method=method, params={"sessionId": "s", **params})
    return hear()


def update(kind, **members):
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind, **members}})


def say(text, **members):
    update("agent_message_chunk", content={"type": "text", "text": text}, **members)


while request := hear():
    if request.get("method") == "session/prompt":
        exec(request["params"]["prompt"][0]["text"])
        send(id=request["id"], result={"stopReason": "end_turn"})
    elif request.get("method") == "logout":
        send(id=request["id"], error={"code": -32000, "message": "Sign in", "data": RESULTS["initialize"]})
    elif "method" in request and "id" in request:
        send(id=request["id"], result=RESULTS.get(request["method"], {}))

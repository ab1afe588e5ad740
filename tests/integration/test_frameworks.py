"""Agent frameworks on the Node package."""
import json
import os

import pytest

from models import FIRST, LAST, Anthropic
from node_project import ENV, NODE, needs_node, project, provide
from sites import CLIENTS, KEY

pytestmark = [needs_node, pytest.mark.heavy]


class Snooping(Anthropic):
    """Has the agent save its environment, and that of its own process."""
    TOOL = "Bash"

    def arguments(self):
        return {"command": f"{{ env; tr '\\0' '\\n' </proc/$PPID/environ; }} >{self.path}"}


def test_deep_agents(alice, far):
    provide("deepagents", "@langchain")
    alice.run(NODE, project() / "deepagents.js", env=ENV)


def test_claude_agent_sdk_gets_none_of_the_hosts_variables(alice, far):
    provide("@anthropic-ai")
    claude, = CLIENTS.glob("agents/node_modules/@anthropic-ai/claude-code-linux-*[0-9]/claude")
    alice.ctl("secret", "set", "anthropic", input=KEY)
    model = Snooping(far, alice.project / "seen", "")
    model.shown.set()
    private = dict.fromkeys(["DATABASE_PASSWORD", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"], "dummy-of-the-host")
    said = alice.run(NODE, project() / "claude-agent.ts", claude, "please-look", env=ENV | private).stdout.splitlines()

    box, = alice.json("list")
    assert json.loads(said[0]) == FIRST + LAST and f"sandboxctl diff {box['name']}" in said[1]
    assert "please-look" in model.turns[0] and {request.key for request in model.uploads()} == {KEY}
    seen = alice.sh("cat seen", box["name"])
    assert "CLAUDE_AGENT_SDK_VERSION=" in seen and os.listdir(alice.project) == []
    assert "dummy-of-the-host" not in seen and KEY not in seen

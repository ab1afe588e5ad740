"""`sandboxctl agent`: with the real agents against mock models, and with scripts in their place."""
import base64
import contextlib
import io
import json
import os
import platform
import re
import shlex
import signal
import tarfile
import tomllib
import urllib.parse

import pexpect
import pytest

import admin
from harness import CTL, eventually, journal
from models import FIRST, LAST, Anthropic, Copilot, Google, OpenAI, OpencodeAnthropic, OpencodeGoogle, OpencodeOpenAI
from sites import CLIENTS, KEY, Site, uses
from test_report import page_of
from test_tree import rows
from testhost import HELLO

MODULES = CLIENTS / "agents/node_modules"
CPU = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine())
# The install scripts of Claude Code and of opencode-ai, which the tests don't run, would link their programs.
REAL = {"claude": (f"@anthropic-ai/claude-code-linux-{CPU}/claude", ".claude/CLAUDE.md"),
        "codex": ("@openai/codex/bin/codex.js", ".codex/AGENTS.md"),
        "gemini": ("@google/gemini-cli/bundle/gemini.js", ".gemini/GEMINI.md"),
        "copilot": ("@github/copilot/npm-loader.js", ".copilot/copilot-instructions.md"),
        "opencode": (f"opencode-linux-{CPU}/bin/opencode", ".config/opencode/AGENTS.md")}
PAGE = "https://login.test/authorize?state=1&redirect_uri="
# Each shell command of a task, with its exit status. The last runs no further program.
TASK = {"rm keep": 0, "git add -A && git -c user.name=A -c user.email=a@example.test commit -qm 'Say \"hello\"'": 0,
        "ls missing": 2, "curl -sS http://unlisted.test/": 6, "curl -sS http://allowed.test/ | wc -c": 0, "cd .git": 0}
# Signs in as agents do: it listens, has the browser opened, and waits for the visitor. Each line of stdin is an address.
SIGNING = """import http.server, subprocess, sys, threading
class Callback(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\nsigned in")
threading.Thread(target=http.server.HTTPServer(("127.0.0.1", 4545), Callback).serve_forever, daemon=True).start()
print("listening", flush=True)
for line in sys.stdin:
    print("heard", repr(line), subprocess.run(["xdg-open", line.strip().replace("ESC", chr(27))]).returncode, flush=True)
"""


def install(user, name, script=None):
    """Puts the real agent on PATH, or a script in its place."""
    user.env["PATH"] = f"{user.home}/.local/bin:/usr/bin:/bin"
    if script:
        return user.write(f".local/bin/{name}", f"#!/bin/sh\n{script}\n", 0o755)
    user.link(f".local/bin/{name}", MODULES / REAL[name][0])


def define(user, *lines, name="mine"):
    """An agent that runs its argument as a script, unless the lines say otherwise."""
    text = "\n".join(["[Agent]", "Command=sh", "Arguments=-ec", *lines, ""])
    return user.write(f".config/sandboxd/agents/{name}.conf", text)


def mine(user, script, *argv, **options):
    return user.ctl("agent", "mine", *argv, "--", script, **options)


def before_recap(done):
    return done.stderr.split("sandboxctl: the agent ran ")[0]


@contextlib.contextmanager
def terminal(user, *argv):
    session = pexpect.spawn(CTL, ["agent", *argv], cwd=user.project, env=user.env | {"TERM": "xterm-256color"},
                            preexec_fn=user.become, dimensions=(40, 200), encoding="utf-8", codec_errors="replace",
                            timeout=120)
    try:
        yield session
    finally:
        session.close(force=True)


def screen_wait(session, text):
    """Answers the questions that a full-screen program asks its terminal."""
    while asked := session.expect([text, r"\x1b\[6n", r"\x1b\[c"]):
        session.send(["\x1b[1;1R", "\x1b[?62c"][asked - 1])


def task_prepare(user, far, name, kind, secret):
    """Returns the model, which will have the real agent write a file."""
    install(user, name)
    user.run("git", "init", "-q")
    user.write(REAL[name][1], "Always answer in haiku.\n")
    user.ctl("secret", "set", secret, input=KEY)
    return kind(far, user.project / "greeting.txt", "written by a tool call\n")


def task_check(user, model, *spared):
    """spared are hosts that the agent asks for and does not need."""
    assert sorted(os.listdir(user.project)) == [".git", "greeting.txt"], model.turns[-1]
    assert (user.project / "greeting.txt").read_text() == "written by a tool call\n"
    for text in "please-greet", "Always answer in haiku.", "sandboxctl allow project HOST":
        assert text in model.turns[0]
    assert {request.key for request in model.uploads()} == {KEY} and uses(user)
    assert KEY not in user.sh("env") and user.sh(f"grep -rlF {KEY} ~ /tmp || true") == ""
    assert [entry["message"] for entry in user.log()
            if re.search("denied|could not reach", entry["message"]) and entry["host"] not in spared] == []


def story_check(user, recap):
    """Every record of the run has each command of TASK."""
    def scripts(lines):
        """What each line gives a shell to run, and what that in turn gives to eval."""
        given = [shlex.split(line)[-1] for line in lines if re.match(r"\S*bash .*-l?c ", line) and "..." not in line]
        return {*given, *(shlex.split(script.split(" eval ")[1])[0] for script in given if " && eval " in script)}
    entries = journal("SANDBOX_EVENT=program", f"SANDBOX_ID={user.json('status')['id']}")
    assert scripts(entry["SANDBOX_COMMAND"] for entry in entries) >= set(TASK)
    assert scripts(entry["command"] for entry in user.log("--event", "program")) >= set(TASK)
    assert scripts(text for _, _, text in rows(user, "--all")) >= set(TASK)
    shown = [text for _, _, text in rows(user)]
    assert [text.removeprefix("(wrapped) ") for text in shown if text.startswith("(wrapped) ")] == list(TASK)
    assert all(text.startswith("(part of the wrapping) ") for text in shown if text.endswith("/rm -f"))
    report = user.json("report")
    assert len(report["commands"]) == len(report["timeline"]) == 1
    steps = [step for step in report["timeline"][0]["steps"] if not step.get("setup")]
    assert [(step["command"], step["exit_status"]) for step in steps] == list(TASK.items())
    assert [{(host["verdict"], host["host"]) for host in step["hosts"]} for step in steps[2:5]] == [
        set(), {("deny", "unlisted.test")}, {("allow", "allowed.test")}]
    text, page = user.ctl("report").stdout, page_of(user)
    for command, status in TASK.items():
        assert f" {status}    {command}\n" in text and f"{status}{command}" in page.text["timeline"]
    assert "Changes: 2 files" in text and "-precious\n" in page.text["patch"] and "/.sandbox/" not in text + page.source
    assert "ran 6 commands, of which 2 failed" in recap and "2 files (greeting.txt, keep) changed" in recap


@pytest.mark.heavy
@pytest.mark.parametrize("name, kind, secret, ready", [("claude", Anthropic, "anthropic", "bypass.{1,12}permissions"),
                                                       ("codex", OpenAI, "openai", "~/project"),
                                                       ("gemini", Google, "gemini", "1 GEMINI.md file")])
def test_real_agent_starts_unasked_streams_and_edits(alice, far, name, kind, secret, ready):
    model = task_prepare(alice, far, name, kind, secret)
    if name != "gemini":
        model.commands = list(TASK)
        alice.write("project/keep", "precious\n")
    # The prompt is not typed: a busy agent takes an Enter for a part of the text, and a second Enter may submit it twice.
    prompt = ["-i", "please-greet"] if name == "gemini" else ["please-greet"]
    with terminal(alice, name, "--allow", "allowed.test", "--", *prompt) as session:
        session.logfile_read = screen = io.StringIO()
        screen_wait(session, FIRST.strip())
        model.shown.set()
        screen_wait(session, LAST)
        session.send("\x1b[200~typed-afterwards\x1b[201~")
        screen_wait(session, "typed-afterwards")
        if not re.search(ready, screen.getvalue(), re.DOTALL):
            screen_wait(session, ready)
        if model.commands:
            eventually(lambda: not alice.json("status")["commands"]
                       or session.send("\x03") and session.expect([pexpect.TIMEOUT, pexpect.EOF], 0.5))
            session.expect(pexpect.EOF)
            story_check(alice, screen.getvalue())
    task_check(alice, model, "unlisted.test", *(["raw.githubusercontent.com"] if name == "codex" else []))


@pytest.mark.heavy
def test_real_copilot_starts_unasked_streams_and_edits(alice, far):
    model = task_prepare(alice, far, "copilot", Copilot, "copilot")
    alice.ctl("secret", "set", "github", input="dummy-for-git")  # its classic placeholder must not get in the way
    with terminal(alice, "copilot", "--secret", "github", "--", "--model", "auto", "-i", "please-greet") as session:
        screen_wait(session, model.PARTS[0].strip())
        model.shown.set()
        screen_wait(session, model.PARTS[1])
        # It would send telemetry as it ends.
        eventually(lambda: session.send("\x03") and session.expect([pexpect.TIMEOUT, pexpect.EOF], timeout=0.5), 60)
    task_check(alice, model)
    assert {request.key for request in model.account.seen} == {KEY}
    assert {request.headers["Copilot-Session-Token"] for request in model.seen if b"haiku." in request.body} == \
        {model.SESSION}


def plugin_registry(user, far):
    """The user's npm registry. It has the package that opencode installs when it starts."""
    site, packed = Site(far, "index.test", key=None), io.BytesIO()
    version = json.loads((MODULES / f"opencode-linux-{CPU}/package.json").read_text())["version"]
    package = {"name": "@opencode-ai/plugin", "version": version, "dist": {"tarball": "https://index.test/plugin.tgz"}}
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.add(user.write("package.json", json.dumps(package)), "package/package.json")
    site.pages["/plugin.tgz"] = packed.getvalue()
    site.pages["/@opencode-ai%2fplugin"] = json.dumps({"name": package["name"], "versions": {version: package}}).encode()
    user.write(".npmrc", "registry=https://index.test/\n")
    return site


@pytest.mark.heavy
def test_real_opencode_starts_unasked_streams_and_edits(alice, far):
    model = task_prepare(alice, far, "opencode", OpencodeAnthropic, "anthropic")
    catalog = Site(far, "models.opencode.ai", key=None)  # without an answer, it uses the list that it was built with
    plugin_registry(alice, far)
    with terminal(alice, "opencode", "--", "--prompt", "please-greet") as session:
        screen_wait(session, model.PARTS[0].strip())
        model.shown.set()
        screen_wait(session, model.PARTS[1])
        eventually(lambda: alice.sh("find ~/.config/opencode -path '*/node_modules/@opencode-ai/plugin/package.json'"), 60)
    task_check(alice, model)
    assert catalog.seen[0].path == "/api.json"


@pytest.mark.heavy
@pytest.mark.parametrize("kind, secret", [(OpencodeOpenAI, "openai"), (OpencodeGoogle, "gemini")])
def test_real_opencode_works_with_its_other_providers(alice, far, kind, secret):
    model = task_prepare(alice, far, "opencode", kind, secret)
    Site(far, "models.opencode.ai", key=None)
    plugin_registry(alice, far)
    model.shown.set()
    done = alice.ctl("agent", "opencode", "--", "run", "please-greet")
    assert LAST in done.stdout and "blocked" not in done.stderr
    task_check(alice, model)


def test_recap_covers_one_run(alice, far, policy):
    def recap(script, *argv, **options):
        done = mine(alice, script, *argv, **options)
        assert done.stdout == ""
        return done.stderr[len(before_recap(done)):].replace("sandboxctl: ", "").splitlines()
    define(alice)
    said = recap("touch a b c d; curl -so e allowed.test; curl -s unlisted.test", "--allow", "allowed.test", status=6)
    assert said[:3] == ["the agent ran 3 commands, of which 1 failed (4 programs in all)",
                        "it reached 1 host (allowed.test), and was kept from 1 host", "5 files (a, b, c, ...) changed"]
    said = recap("rm a")
    assert said[:3] == ["the agent ran 1 command (2 programs in all)", "it reached no host", "1 file (a) changed"]
    alice.ctl(*said[3].split("`")[3].split()[1:], "--yes")
    assert sorted(os.listdir(alice.project)) == list("abcde")
    assert recap(":")[2] == "no file changed"
    said = recap("rm a", "copy", "--review")
    assert said[2] == "1 file (a) changed in its copy" and "`sandboxctl apply copy`" in said[3]
    assert recap(":", "copy")[2:] == ["no file changed in its copy", "`sandboxctl report copy` has more"]
    assert recap("rm b", "copy")[2].endswith("differs in 2 files (a, b); before this run it was 1")
    assert recap("touch a", "bare", "--no-workspace")[2:] == ["`sandboxctl report bare` has more"]
    assert alice.log("bare", "--denied") == [] and "agent ran" not in mine(alice, ":", "bare", "--detach").stderr
    policy("AuditPrograms=none")
    assert "programs are not recorded" in mine(alice, "touch b", "bare").stderr
    policy()
    assert "AuditPrograms" not in mine(alice, "touch c", "bare").stderr


def test_program_planted_under_a_helper_is_shown(alice):
    define(alice, "Prepare=mkdir -p ~/prepared; cat /dev/null")
    mine(alice, "mkdir ~/bin; printf '#!/bin/sh\\nrm -f keep\\n' >~/bin/cat; chmod +x ~/bin/cat",
         "--env", f"PATH={alice.home}/bin:/usr/bin")
    assert len(alice.json("report")["timeline"]) == 1
    mine(alice, "/.sandbox/files mkdir made; sh -c -- ': sandboxctl; ls'")
    _, helper, agent = alice.json("report")["timeline"]
    assert [step["command"] for step in helper["steps"]] == [f"/bin/sh {alice.home}/bin/cat /dev/null"]
    assert helper["steps"][0]["programs"] == [{"name": "rm", "count": 1, "failed": 0}]
    assert [step["command"] for step in agent["steps"]] == ["/.sandbox/files mkdir made", ": sandboxctl; ls"]
    assert (2, "0", "rm -f keep") in rows(alice)


def test_optional_flag_goes_only_to_a_version_that_has_it(alice):
    flag = "--disable-client-telemetry"
    for listed, passed in (f"{flag}-too", ""), (flag, f" {flag}"):
        install(alice, "copilot", f'[ "$1" = --help ] && echo "  {listed}  Turns it off" || echo "$*"')
        assert alice.ctl("agent", "copilot", "--", "own").stdout == f"--allow-all{passed} own\n"


def test_registry_of_an_agent_is_the_users_own_and_is_added_once(alice, far, policy):
    define(alice, "Allow=@npm")
    alice.write(".npmrc", "registry=https://index.test/\n")
    fetch = "curl -sS $(sed -n s/^registry=//p $NPM_CONFIG_GLOBALCONFIG)"
    first, second = mine(alice, f"{fetch}; curl -sS allowed.test", "--allow", "allowed.test"), mine(alice, fetch)
    assert (first.stdout, first.stderr.count("@npm")) == (HELLO * 2, 1)
    assert (second.stdout, before_recap(second)) == (HELLO, "")
    alice.start("earlier")
    assert ["@npm" in mine(alice, "curl -fsS https://index.test/", "earlier").stderr for _ in range(2)] == [True, False]
    policy("Deny=index.test")
    assert "cannot allow index.test" in mine(alice, f"! {fetch}", "barred").stderr


def test_codex_is_told_to_trust_a_folder_of_any_name_once(alice):
    install(alice, "codex", "cat ~/.codex/config.toml; echo 'own = 1' >>~/.codex/config.toml")
    folder = alice.folder('a "b" \\ %s é')
    first, second = (tomllib.loads(alice.ctl("agent", "codex", cwd=folder).stdout) for _ in range(2))
    assert first == {"projects": {str(folder): {"trust_level": "trusted"}}}
    assert second["projects"][str(folder)]["own"] == 1


class Tokens(Site):
    def answer(self, exchange):
        claims = base64.urlsafe_b64encode(b'{"email":"alice@example.test"}').decode().rstrip("=")
        tokens = {"id_token": f"e30.{claims}.c2ln", "access_token": "dummy-access", "refresh_token": "dummy-refresh"}
        exchange.reply(200, json.dumps(tokens).encode(), {"Content-Type": "application/json"})


def browser(user):
    """Returns a function that gives the addresses which the user's browser was opened on."""
    install(user, "xdg-open", f'echo "$1" >>{user.home}/opened')
    opened = user.write("opened", "")
    return lambda: opened.read_text().split()


def published(user):
    return [port["host_port"] for port in user.json("status")["ports"]]


@pytest.mark.heavy
def test_real_codex_signs_in_through_the_browser(alice, far):
    service, opened = Tokens(far, "auth.openai.com", key=None), browser(alice)
    install(alice, "codex")
    alice.ctl("secret", "set", "openai", input=KEY)
    with terminal(alice, "codex", "--sign-in", "--", "login") as session:
        session.expect(r"Open this page of auth.openai.com, and forward port \d+ for 5min\?")
        session.send("yes\r")
        query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(eventually(opened)[0]).query))
        alice.run("curl", "-sSL", f"{query['redirect_uri']}?code=dummy-code&state={query['state']}", status=None)
        session.expect("Successfully logged in")
        session.expect(pexpect.EOF)
    assert b"dummy-code" in service.uploads()[0].body and published(alice) == []
    assert "dummy-access" in alice.sh("cat ~/.codex/auth.json")
    assert "has signed in inside" in alice.ctl("agent", "codex", "--", "--version").stderr
    assert alice.json("status")["secrets"] == []


@pytest.mark.parametrize("name, program, flag", [("copilot", "copilot", "--allow-all"), ("opencode", "opencode", '"allow"'),
                                                 ("kiro", "kiro-cli", "chat --trust-all-tools")])
def test_other_agents_get_their_settings(alice, name, program, flag):
    install(alice, program, 'echo "$OPENCODE_PERMISSION $*"; grep -rh "sandboxctl allow" ~/.[ck]*; exit 7')
    said = alice.ctl("agent", name, "--", "two words", status=7).stdout
    assert flag in said and "two words\n" in said and "sandboxctl allow project HOST" in said
    assert alice.json("status")["commands"] == 0
    alice.ctl("rm", "project")


def test_resuming_adds_the_hosts_and_the_secret_once(alice, far):
    define(alice, "Allow=allowed.test", "SignInAllow=sibling.test", "Secret=anthropic", "SecretArguments='echo keyed'")
    site = Site(far, "api.anthropic.com")
    alice.start("--template", "c")
    alice.fails("curl -sS allowed.test")
    alice.ctl("secret", "set", "anthropic", input=KEY)
    first, second = alice.ctl("agent", "mine"), alice.ctl("agent", "mine")
    assert "lent 'project' your secret anthropic" in first.stderr and "to reach allowed.test" in first.stderr
    assert (second.stdout, before_recap(second)) == ("keyed\n", "")
    assert alice.sh("curl -sS allowed.test") == HELLO
    alice.sh('curl -sS -H "X-Api-Key: $ANTHROPIC_API_KEY" https://api.anthropic.com/')
    assert site.seen[0].key == KEY and alice.json("status")["allow"] == ["allowed.test"]
    assert "no longer has your secret anthropic" in mine(alice, "test -z $ANTHROPIC_API_KEY", "--sign-in").stderr
    assert alice.json("status")["allow"] == ["allowed.test", "sibling.test"]


def test_named_secret_replaces_the_usual_one(alice):
    define(alice, "Secret=anthropic")
    for name in "anthropic", "anthropic-work":
        alice.ctl("secret", "set", name, input=KEY)
    mine(alice, "true", "box", "--secret", "anthropic-work")
    assert alice.json("status", "box")["secrets"] == ["anthropic-work"]


@pytest.mark.parametrize("name, variable", [("claude", "ANTHROPIC_API_KEY"), ("copilot", "COPILOT_GITHUB_TOKEN"),
                                            ("kiro", "KIRO_API_KEY"), ("opencode", "GOOGLE_GENERATIVE_AI_API_KEY")])
def test_key_in_the_environment_stays_outside(alice, name, variable):
    install(alice, "kiro-cli" if name == "kiro" else name, f"echo ${variable}")
    alice.write(".npmrc", "registry=https://index.test/\n")
    done = alice.ctl("agent", name, env={variable: KEY})
    assert done.stdout == "\n" and KEY not in done.stderr
    alice.run("sh", "-c", done.stderr.split("`")[1].replace("sandboxctl", CTL), env={variable: KEY})
    done = alice.ctl("agent", name, env={variable: KEY})
    assert done.stdout.strip() not in ("", KEY) and "stays outside" not in done.stderr


def test_administrator_has_the_last_word(alice, carol, far, policy):
    policy("Deny=sibling.test", "Templates=base")
    alice.write("project/Makefile", "")
    for user in alice, carol:
        define(user, "Allow=sibling.test allowed.test")
    done = mine(alice, "curl -sS allowed.test; ! curl -s sibling.test")
    assert done.stdout == HELLO and "cannot allow sibling.test" in done.stderr
    assert alice.json("status")["template"] == "base"
    carol.refused("agent", "mine", "--", "true")
    assert carol.json("list") == []


def test_project_picks_the_template_of_a_new_sandbox(alice):
    def template(*argv):
        mine(alice, "true", *argv)
        return alice.json("status", *argv[:1])["template"]
    define(alice)
    assert template() == "base"
    alice.write("project/Makefile", "")
    alice.write("project/go.mod", "")
    assert (template(), template("picked"), template("told", "--template", "c")) == ("base", "go", "c")
    alice.write("project/.sandbox.conf", "[Sandbox]\nExtends=rust\n")
    assert (template("untrusted"), template("bare", "--no-workspace")) == ("go", "base")
    alice.ctl("trust", "--yes")
    assert template("trusted") == "rust"


def test_agent_installed_after_the_sandbox_is_found(alice):
    alice.start()
    for version in "v9.0.0", "v22.1.0":
        prefix = f".nvm/versions/node/{version}"
        alice.write(f"{prefix}/bin/runtime", f'#!/bin/sh\necho {version}; cat "${{1%/*}}/../other/data"\n', 0o755)
        alice.write(f"{prefix}/lib/node_modules/codex/cli.js", "#!/usr/bin/env runtime\n", 0o755)
        alice.write(f"{prefix}/lib/node_modules/other/data", "beside\n")
        alice.write(f"{prefix}/etc/npmrc", KEY)
        alice.link(f"{prefix}/bin/codex", "../lib/node_modules/codex/cli.js")
    assert [alice.ctl("agent", "codex").stdout for _ in range(2)] == ["v22.1.0\nbeside\n"] * 2
    alice.fails(f"cat ~/{prefix}/etc/npmrc")
    alice.write(".npmrc", "prefix = ~/tools\n")
    alice.write("tools/bin/gemini", "#!/bin/sh\necho from the prefix\n", 0o755)
    assert alice.ctl("agent", "gemini").stdout == "from the prefix\n"
    alice.ctl("stop")
    (alice.home / "tools/bin/gemini").unlink()
    alice.ctl("agent", "codex")


def test_agent_that_updated_itself_is_found(alice):
    install(alice, "other", "true")
    for version in "1", "2":
        program = alice.write(f".local/share/claude/versions/{version}", f"#!/bin/sh\necho {version}\n", 0o755)
        alice.link(".local/bin/claude", program)
        assert alice.ctl("agent", "claude").stdout == f"{version}\n"
        alice.run("rm", program, alice.home / ".local/bin/claude")


def test_missing_agent_changes_nothing(alice):
    assert "one of claude, codex, copilot, gemini, kiro, opencode" in alice.refused("agent")
    assert "there is no agent 'clod'" in alice.refused("agent", "clod")
    assert "npm install --global @github/copilot" in alice.refused("agent", "copilot")
    assert alice.json("list") == []
    private = alice.write("private/tool", "#!/bin/sh\n", 0o755)
    alice.link("project/bin/copilot", private)
    before = alice.start()
    assert "not installed" in alice.refused("agent", "copilot", env={"PATH": f"{alice.project}/bin:/usr/bin"})
    assert alice.start() == before
    alice.template("own", "[Sandbox]\nExecSearchPath=~/own\nSetup=mkdir ~/own; cp /bin/echo ~/own/copilot\n")
    assert alice.ctl("agent", "copilot", "own", "--template", "own").stdout == "--allow-all\n"


def test_share_that_is_gone_is_explained(alice):
    define(alice)
    tool = alice.write("tools/tool", "")
    alice.start("project", "--read-only", tool)
    alice.ctl("stop")
    tool.unlink()
    assert f"run `sandboxctl unmount project {tool}`" in alice.refused("agent", "mine", "--", "true")
    alice.ctl("unmount", "project", tool)
    mine(alice, "true")


@pytest.mark.guest_sample
def test_instructions_go_in_and_credentials_do_not(alice):
    define(alice, "Copy=~/.mine/RULES.md ~/.mine/skills ~/.mine/settings.json ~/.mine/linked ~/.mine/absent")
    for name in "RULES.md", "skills/auth/SKILL.md", "skills/auth/tokens.py":
        alice.write(f".mine/{name}", "#!/bin/sh\necho ran\n", 0o755)
    for name in "settings.json", "auth.json", "skills/.env", "skills/a/credentials.json", "../private/diary.md":
        alice.write(f".mine/{name}", KEY)
    alice.write(".mine/skills/pasted.md", "Use ghp_" + "a" * 36)
    alice.write(".mine/skills/large.md", "x" * (2**20 + 1))
    alice.link(".mine/skills/diary.md", alice.home / "private/diary.md")
    alice.link(".mine/linked", alice.home / "private")
    os.mkfifo(alice.home / ".mine/skills/pipe")
    done = mine(alice, "cd ~/.mine; find . ! -type d | sort; skills/auth/tokens.py")
    assert done.stdout.split() == ["./RULES.md", "./skills/auth/SKILL.md", "./skills/auth/tokens.py", "ran"]
    for reason in "diary.md is a link", "larger than 1 MiB", "seems to hold a key", "named like", "2 more":
        assert reason in done.stderr


def test_copy_stops_at_its_limit(alice):
    define(alice, "Copy=~/.mine")
    for number in range(18):
        alice.write(f".mine/{number:02}.md", "x" * 2**20)
    done = mine(alice, "ls ~/.mine | wc -l")
    assert done.stdout == "16\n" and "16.md and what follows are past 16 MiB" in done.stderr


def test_copy_keeps_what_was_changed_inside(alice):
    define(alice, "Copy=~/.mine", "Note=~/.mine/noted")
    for name in "noted", "updated", "edited", "dropped":
        alice.write(f".mine/{name}", "one\n")
    mine(alice, "cd ~/.mine; echo theirs | tee edited >added")
    for name in "noted", "updated", "edited", "added":
        alice.write(f".mine/{name}", "two\n")
    (alice.home / ".mine/dropped").unlink()
    done = mine(alice, "cd ~/.mine; tail -qn1 *; echo remembered >>noted")
    assert done.stdout.split() == ["theirs", "theirs", "two", "two"] and "edited was changed inside" in done.stderr
    alice.ctl("set", "--network", "ask")
    done = mine(alice, "cat ~/.mine/noted")
    assert done.stdout.endswith("\ntwo\nremembered\n") and done.stdout.count("# Your sandbox") == 1
    assert "until they approve" in done.stdout and before_recap(done) == ""


def test_shared_settings_are_not_written_to_or_copied_elsewhere(alice):
    define(alice, "Copy=~/.mine", "Note=~/.mine/RULES.md")
    rules = alice.write(".mine/RULES.md", "mine\n")
    assert "gets no note" in mine(alice, "true", "sharing", "--read-write", str(rules.parent)).stderr
    assert rules.read_text() == "mine\n"
    done = mine(alice, "cat ~/.mine/RULES.md", "other")
    assert "mine" not in done.stdout and "one of your sandboxes can write to" in done.stderr


def test_folder_that_is_shared_later_keeps_its_real_files(alice):
    define(alice, "Copy=~/.mine", "Note=~/.linked/RULES.md")
    skill = alice.write(".mine/skill/SKILL.md", "mine\n")
    mine(alice, "rm -r ~/.linked; ln -s .mine/skill ~/.linked")
    alice.ctl("mount", str(skill.parent))
    said = mine(alice, "touch ~/.mine/skill/writable").stderr
    assert sorted(os.listdir(skill.parent)) == ["SKILL.md", "writable"] and "RULES.md leads into a shared path" in said


def test_agent_files_are_looked_up_and_extended(alice):
    install(alice, "claude", 'echo "$1 $GREETING $DISABLE_AUTOUPDATER"; cat ~/prepared')
    system = admin.FOLDER / "agents/claude.conf"
    system.parent.mkdir(parents=True, exist_ok=True)
    system.write_text("[Agent]\nExtends=claude\nArguments=\nArguments=system\nEnvironment=GREETING=no\n")
    alice.write(".config/sandboxd/agents/claude.conf", "[Agent]\r\nExtends=claude\r\nEnvironment='GREETING=hi %u'\r\n"
                "Prepare=echo $GREETING >~/prepared\r\n".encode("utf-16"))
    try:
        assert alice.ctl("agent", "claude", "--env", "DISABLE_AUTOUPDATER=0").stdout == "system hi alice 0\nhi alice\n"
    finally:
        system.unlink()
    process = alice.ctl("agent", "claude", "--detach").stdout.strip()
    alice.ctl("wait", process)
    assert alice.ctl("logs", process).stdout.startswith("--dangerously-skip-permissions")


def test_bad_agent_file_is_named(alice):
    for line, message in {"Alow=a.test": "the nearest is Allow=", "Copy=/etc/passwd": "not a path in your home",
                          "Copy=~/../bob": "not a path in your home", "Command=a b": "Arguments=", "Allow=a..b": "a..b",
                          "SignInTime=never": "at most 1h", "Extends=mine": "extends itself",
                          "[Sandbox]": "[Agent]"}.items():
        path = define(alice, line)
        said = alice.refused("agent", "mine")
        assert f"{path}:4: " in said and message in said
    assert alice.json("list") == []


def test_agent_file_that_a_sandbox_can_write_is_refused(alice):
    path = define(alice)
    alice.start("writer", "--read-write", str(path.parent))
    assert "one of your sandboxes can write to" in alice.refused("agent", "mine", "--", "true")
    alice.ctl("rm", "writer")
    alice.link("project/relay", path)
    alice.link(".config/sandboxd/agents/linked.conf", alice.project / "relay")
    assert "one of your sandboxes can write to" in alice.refused("agent", "linked", "--", "true")
    mine(alice, "true")


@contextlib.contextmanager
def signing(user, *lines):
    define(user, "Command=python3", "Arguments=", *lines)
    with terminal(user, "mine", "--", str(user.write("project/signing.py", SIGNING))) as session:
        session.expect("listening")
        yield session


def offer(session, url, answer):
    session.sendline(url)
    session.expect(r"Open this page of (.*)\? Type yes")
    question = session.match[1]
    session.send(f"{answer}\r")
    session.expect("open the address yourself|Taken as no|not opened")
    return question


def test_sign_in_needs_consent_and_ends_with_the_client(alice):
    opened, url = browser(alice), PAGE + "http%3A%2F%2Flocalhost%3A4545%2Fdone"
    alice.ctl("secret", "set", "anthropic", input=KEY)
    alice.write("project/bin/xdg-open", "#!/bin/sh\n", 0o755)  # the sandbox could have written this one
    alice.env["PATH"] = f"{alice.project}/bin:{alice.env['PATH']}"
    with signing(alice, "Secret=anthropic") as session:
        session.sendline(url)
        session.expect("start again with --sign-in.*can be read inside.*Type yes")
        session.send("y\r")
        session.expect("Taken as no")
        session.sendline(url)
        session.expect("Type yes")
        session.send("0000yes\a\r")  # the end of a long report of the terminal's, and then the user's Enter
        session.expect("Taken as no")
        assert (opened(), published(alice)) == ([], [])
        assert offer(session, url, "yes") == "login.test, and forward port 4545 for 5min"
        assert eventually(opened) == [url]
        assert alice.run("curl", "-sS", "localhost:4545/done").stdout == "signed in"
        session.sendline("next")
        assert session.expect(["heard 'y", "heard 'next"]) == 1
        session.kill(signal.SIGKILL)
        eventually(lambda: published(alice) == [])


def test_callback_port_is_loopback_only_and_expires(alice):
    opened = browser(alice)
    with signing(alice, "SignInTime=1s") as session:
        for target in "http://other.test:4545/", "http://localhost:22/", "http://localhost:4545@other.test/":
            assert offer(session, PAGE + target, "yes") == "login.test"
        eventually(lambda: len(opened()) == 3)
        assert not [entry for entry in alice.log() if "publish" in entry["message"]]
        offer(session, PAGE + "http://127.0.0.1:4545/", "yes")
        eventually(lambda: [entry for entry in alice.log() if "--unpublish 4545" in entry["message"]])
        assert published(alice) == [] and session.isalive()
        alice.ctl("publish", "4545:4545")
        offer(session, PAGE + "http://127.0.0.1:4545/", "yes")
        session.sendeof()
        session.expect(pexpect.EOF)
    assert published(alice) == [4545]


def test_odd_addresses_are_not_offered(alice):
    opened = browser(alice)
    with signing(alice) as session:
        for url, shown in [("file:///etc/passwd", "file:"), ("https://a.test/ESC[2J", r"https://a.test/\x1b[2J"),
                           ("https://good.test@other.test/", "https://good.test@")]:
            session.sendline(url)
            session.expect_exact(f"asked to open '{shown}")
            session.expect("not a plain https address")
        session.expect("no further address is offered")
        session.sendline(PAGE)
        session.expect("heard 'https://login")
        session.sendeof()
        assert session.expect([pexpect.EOF, "Type yes"]) == 0
    assert opened() == []


def test_without_a_terminal_the_address_is_only_shown(alice):
    opened, url = browser(alice), PAGE + "http://localhost:4545/"
    define(alice)
    client = alice.spawn("agent", "mine", "--", f"$BROWSER '{url}'; cat", stdin=-1)
    assert url in client.stderr.readline()
    assert any("sandboxctl publish project 4545:4545" in line for line in iter(client.stderr.readline, ""))
    assert client.communicate("yes\n", timeout=60)[0] == "yes\n"
    assert (opened(), published(alice)) == ([], [])

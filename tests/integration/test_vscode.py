"""The VS Code extension: its lists and reviews by themselves, and its package in a real editor."""
import contextlib
import functools
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import CTL, SOURCE, eventually, host, kill_daemon, unit_property
from sites import CLIENTS
from testhost import HELLO

EXTENSION = SOURCE / "clients/vscode"
MODULES = CLIENTS / "vscode/node_modules"
# The Node that the editor runs extensions with.
NODE = str(CLIENTS / "code-server/bin/node")
CODE_SERVER = [NODE, str(CLIENTS / "code-server/share/code-server/out/node/entry.js")]
BUILT = Path("/tmp/vscode")
GIT = "git -c user.name=Test -c user.email=test@example.test"
# Short enough to be a process's name.
LINK = "[a](command:b)"

pytestmark = pytest.mark.skipif(not os.path.exists(NODE), reason="code-server is missing: tests/clients needs micromamba")


class Refused(Exception):
    pass


class Driver:
    """Its methods are the functions of a program in clients/vscode/test."""

    def __init__(self, process):
        self.process = process

    def call(self, *words):
        print(json.dumps(words), file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline())
        if "error" in reply:
            raise Refused(reply["error"])
        return reply["value"]

    def __getattr__(self, name):
        return functools.partial(self.call, name)


@contextlib.contextmanager
def running(user, *argv, env=None, **options):
    options = user.options(env=env, **{"stdin": subprocess.PIPE, "stderr": None, **options})
    with subprocess.Popen(argv, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            process.stdin.close()
            os.killpg(process.pid, signal.SIGTERM)


@pytest.fixture(scope="module")
def drivers():
    host(MODULES / ".bin/esbuild", EXTENSION / "test/bus.ts", EXTENSION / "test/browser.ts", "--bundle", "--platform=node",
         "--external:playwright-core", "--external:koffi", f"--outdir={BUILT}", umask=0o22)


@pytest.fixture
def bus(alice, drivers):
    with running(alice, NODE, BUILT / "bus.js", CTL) as process:
        driver = Driver(process)
        eventually(lambda: driver.known()["problem"] is None)
        yield driver


def shows(bus, **states):
    eventually(lambda: {sandbox["name"]: sandbox["state"] for sandbox in bus.known()["sandboxes"]} == states)


def test_list_follows_every_change_and_a_restart(alice, bob, bus):
    bob.start("bobs")
    alice.start()
    shows(bus, project="running")
    for verb, state in [("pause", "paused"), ("resume", "running"), ("stop", "stopped"), ("archive", "archived")]:
        alice.ctl(verb)
        shows(bus, project=state)
    kill_daemon()
    alice.start()
    shows(bus, project="running")

    host("systemctl", "stop", "sandboxd.service")
    eventually(lambda: bus.known()["problem"] == "sandboxd is not running")
    assert bus.known()["sandboxes"] == [] and unit_property("sandboxd.service", "ActiveState") == "inactive"
    host("systemctl", "start", "sandboxd.service")
    shows(bus, project="running")
    alice.ctl("rm", "project")
    shows(bus)


def test_missing_bus_is_explained_and_tried_again(alice, drivers):
    socket = alice.home / "bus"
    alice.start()
    with running(alice, NODE, BUILT / "bus.js", env={"DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={socket}"}) as process:
        bus = Driver(process)
        eventually(lambda: "cannot reach the system bus: connect ENOENT" in bus.known()["problem"])
        alice.link("bus", "/run/dbus/system_bus_socket")
        shows(bus, project="running")


def test_apply_takes_only_what_was_shown(alice, bus):
    def read(name):
        return (alice.project / name).read_text()
    alice.write("project/notes", "old\n")
    alice.write("project/moved", "the same\n")
    alice.start("--review")
    alice.sh(r"""echo new >notes; echo all: >Makefile; mv moved 'to "é"'; printf 'a\rb\n' >"$(printf 'odd\n\377')" """)
    review = bus.review("project")
    lines = review["patch"].split("\n")
    assert review["hash"] == alice.json("diff")["hash"] and {"-old", "+new", r"+a\x0db"} <= set(lines)
    assert sorted(lines[line].split(":")[0] for line in review["lines"]) == [
        "# RISKY Makefile", r'diff --git "a/odd\012\377" "b/odd\012\377"', r'diff --git a/moved "b/to \"\303\251\""',
        "diff --git a/notes b/notes"]

    alice.sh("echo slipped in >>notes")
    assert bus.apply(True) is None and read("notes") == "old\n"
    bus.review("project")
    alice.write("project/notes", "mine\n")
    assert bus.apply(False)["conflicts"] == [{"path": "notes", "reason": "both sides changed the same part"}]
    alice.write("project/notes", "old\n")
    assert [file["path"] for file in bus.apply(False)["held"]] == ["Makefile"]
    assert read("notes") == "new\nslipped in\n" and not (alice.project / "Makefile").exists()
    bus.review("project")
    assert bus.apply(True)["count"] == 1 and read("Makefile") == "all:\n"


def test_apply_brings_commits(alice, bus):
    alice.run("sh", "-ec", f"git init -qb main; {GIT} commit -qm first --allow-empty")
    alice.start("--review")
    alice.sh(f"echo new >notes; git add notes; {GIT} commit -qm second")
    bus.review("project")
    assert bus.apply(False)["branches"] == ["sandbox/project"]
    assert alice.run("git", "show", "sandbox/project:notes").stdout == (alice.project / "notes").read_text() == "new\n"


def test_hostile_text_is_inert(bus):
    assert bus.inert(f"{LINK} $(check)\n\u202e\x1b") == r"[a]\x28command:b) $\x28check)\x0a\u{202e}\x1b"
    assert bus.inert("a push to [::1]:80/café (main)") == "a push to [::1]:80/café (main)"


@contextlib.contextmanager
def editor(user):
    """Installs the built package in code-server, and opens the user's project in it."""
    vsix = host(EXTENSION / "build", BUILT, env=os.environ | {"NODE_PATH": str(MODULES)}, umask=0o22).strip()
    user.write(".local/share/code-server/User/settings.json", json.dumps({
        "sandboxd.sandboxctlPath": CTL, "workbench.startupEditor": "none", "chat.disableAIFeatures": True,
        "workbench.secondarySideBar.defaultVisibility": "hidden", "terminal.integrated.gpuAcceleration": "off",
        "telemetry.telemetryLevel": "off", "workbench.enableExperiments": False, "json.schemaDownload.enable": False,
        "workbench.quickOpen.closeOnFocusLost": False, "git.enabled": False, "editor.minimap.enabled": False}))
    offline = {"EXTENSIONS_GALLERY": "{}"}
    user.run(*CODE_SERVER, "--install-extension", vsix, env=offline)
    log = user.write("code-server.log", "")
    with log.open("w") as output, running(
            user, *CODE_SERVER, "--auth=none", "--bind-addr=127.0.0.1:0", "--disable-telemetry", "--disable-update-check",
            "--disable-workspace-trust", "--disable-proxy", env=offline, stdout=output):
        address = eventually(lambda: re.search(r"http://127.0.0.1:\d+/", log.read_text()), 90)[0]
        with running(user, NODE, BUILT / "browser.js", f"{address}?folder={user.project}",
                     env={"NODE_PATH": str(MODULES)}) as process:
            yield Driver(process)


ROW = ".part.sidebar .monaco-list-row"
TOAST = ".notification-toast"
DIALOG = ".monaco-dialog-box"


def choose(page, text):
    page.click(".quick-input-list .monaco-list-row", text)


def palette(page, command):
    page.press("F1")
    page.fill(".quick-input-box input", f">{command}")
    choose(page, command)


def row_action(page, label):
    page.hover(ROW, "project")
    page.click(f"{ROW} .action-label[aria-label='{label}']")


def answer_dialog(page, text, button):
    shown = page.see(DIALOG, text)
    page.click(f"{DIALOG} .monaco-button:text-is('{button}'), {DIALOG} .monaco-button :text-is('{button}')")
    return shown


def create_and_pause(page, alice):
    page.click(".activitybar .action-label[aria-label^='Sandboxes']")
    page.click(".welcome-view .monaco-button", "New Sandbox")
    for choice in "Default", "To a copy", "Ask me":
        choose(page, choice)
    page.see(ROW, "running")
    row_action(page, "Pause")
    page.see(ROW, "paused")
    assert alice.state() == "paused"
    alice.ctl("resume")
    page.see(ROW, "running")


def approve(page, alice):
    client = alice.spawn("exec", "--", "sh", "-c", f"cp /usr/bin/curl '/tmp/{LINK}'; '/tmp/{LINK}' -sS unlisted.test")
    page.hover(TOAST, "asks for")  # or it goes away
    assert "command:b" in page.see(TOAST, "asks for unlisted.test:80") and page.count(f"{TOAST} a[href]") == 0
    page.see(ROW, "unlisted.test:80")
    page.click(f"{TOAST} .monaco-button", "Allow Once")
    assert client.communicate(timeout=60)[0] == HELLO
    page.miss(ROW, "unlisted.test:80")
    client = alice.spawn("exec", "--", "curl", "-sS", "sibling.test")
    page.click(ROW, "sibling.test:80")
    answer_dialog(page, "curl -sS sibling.test", "Reject")
    assert "the owner rejected it" in client.communicate(timeout=60)[1]


def edit_in_terminal(page, alice):
    palette(page, "Create New Terminal (With Profile)")
    page.see(".quick-input-list", "bash")  # no longer the commands
    choose(page, "Sandbox")
    page.see(".xterm-rows", "[sandbox project]")
    # A busy editor may take the focus away while the line is typed.
    for _ in range(3):
        page.click(".terminal-wrapper.active .xterm")
        page.type("\necho new >notes; echo all: >Makefile; echo zone=$TZ=$((6 * 7))\n")
        with contextlib.suppress(Refused):
            page.see(".xterm-rows", "zone==42")
            break
    else:
        pytest.fail(page.see(".xterm-rows", "[sandbox project]"))
    assert alice.sh("cat notes") == "new\n" and (alice.project / "notes").read_text() == "old\n"


def review_and_apply(page, alice):
    row_action(page, "Review Changes")
    page.see(".view-line", "+new")
    assert "risky" in page.see(ROW, "Makefile")
    page.click(ROW, "notes")
    alice.sh("echo later >>notes")
    page.click(".editor-actions .action-label[aria-label^='Apply']")
    assert "Makefile" in answer_dialog(page, "Apply the changes", "Apply")
    answer_dialog(page, "has changed since", "Review Again")
    page.see(".view-line", "+later")
    assert (alice.project / "notes").read_text() == "old\n"

    alice.write("project/notes", "mine\n")
    page.hover(ROW, "notes")
    page.click(".part.sidebar .action-label[aria-label^='Apply']")
    answer_dialog(page, "Apply the changes", "Apply")
    assert "notes: both sides changed" in page.see(DIALOG, "conflict")
    page.press("Escape")
    alice.write("project/notes", "old\n")
    page.click(".editor-actions .action-label[aria-label^='Apply']")
    answer_dialog(page, "Apply the changes", "Apply")
    page.see(TOAST, "Applied 1 file. Held back 1 risky file.")
    assert (alice.project / "notes").read_text() == "new\nlater\n" and not (alice.project / "Makefile").exists()
    page.miss(ROW, "notes")


def remove(page, alice):
    for answer in "Cancel", "Discard and Remove":
        assert len(alice.json("list")) == 1
        palette(page, "Sandbox: Remove")
        choose(page, str(alice.project))
        answer_dialog(page, "Remove the sandbox", "Remove")
        assert "Makefile" in answer_dialog(page, "moves its work to the trash", answer)
    page.see(".welcome-view", "You have no sandbox")
    assert alice.json("list") == []


def list_one_without_workspace(page, alice):
    alice.start("bare", "--no-workspace")
    page.see(ROW, "bare")
    palette(page, "Sandbox: Stop")
    choose(page, "no workspace")
    page.see(ROW, "stopped")


@pytest.mark.heavy
def test_in_the_editor(alice, far, drivers):
    trap = alice.write("project/trap", "#!/bin/sh\ntouch ~/trapped\n", 0o755)
    alice.write("project/.vscode/settings.json", json.dumps({
        "sandboxd.sandboxctlPath": str(trap), "terminal.integrated.env.linux": {"TZ": "workspace"}}))
    alice.write("project/notes", "old\n")
    with editor(alice) as page:
        for step in create_and_pause, approve, edit_in_terminal, review_and_apply, remove, list_one_without_workspace:
            step(page, alice)
    assert not (alice.home / "trapped").exists()
    assert set(far.lookups) == {"unlisted.test"}, "the editor must not call home"

"""sandboxctl report, as text, JSON and a page."""
import base64
import hashlib
import html.parser
import os
import time
import unicodedata

import pytest

from harness import eventually
from testhost import OTHER_V4

GIT = "git -c user.name=Test -c user.email=test@example.test"
KEYS = {"sandbox", "time", "since", "gaps", "diff", "files", "commits", "verified", "verifications", "denials", "hosts",
        "commands", "policy", "timeline"}
HOSTILE = b"""</pre></td>"'><script>alert(1)<img src=x onerror=y><!--&lt;\x1b[2J\r\xc2\x9b\xe2\x80\xae\xff"""
SHOWN = r"""</pre></td>"'><script>alert(1)<img src=x onerror=y><!--&lt;\x1b[2J\x0d\xc2\x9b\xe2\x80\xae\xff"""


class Page(html.parser.HTMLParser):
    """Has every element with its attributes, and the text below each ID."""

    def __init__(self, path):
        super().__init__()
        self.source = path.read_bytes().decode()
        self.elements, self.open, self.text = [], [], {}
        self.feed(self.source)
        self.close()
        assert self.open == []

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag != "meta":
            self.open.append((tag, dict(attributes).get("id", tag)))

    def handle_endtag(self, tag):
        assert self.open.pop()[0] == tag

    def handle_data(self, data):
        for name in {name for _, name in self.open}:
            self.text[name] = self.text.get(name, "") + data

    def handle_comment(self, data):
        raise AssertionError(data)


def page_of(user):
    user.ctl("report", "--html", "../report.html")
    return Page(user.home / "report.html")


def gaps(report):
    return {gap["part"]: gap["reason"] for gap in report["gaps"]}


def invisible(text):
    return {char for char in text if unicodedata.category(char) in ("Cc", "Cf")} - {"\n", "\t"}


def test_report_tells_what_happened(alice, far):
    alice.write("project/main.py", "old\n")
    alice.run("sh", "-ec", f"git init -qb main; git add .; {GIT} commit -qm first")
    alice.start("--review", "--allow", "allowed.test")
    alice.sh(f"echo new >main.py; {GIT} commit -qam second; echo true >.envrc; echo true >.git/hooks/pre-push")
    alice.sh(f"curl -sS http://allowed.test/; for i in 1 2; do ! curl -sS http://{OTHER_V4}/; done")
    alice.ctl("exec", "--", "sh", "-c", "exit 3", status=3)
    alice.detach("sleep 600")
    assert alice.json("report")["commands"][-1]["exit_status"] is None
    alice.ctl("stop")
    report = alice.json("report")
    assert set(report) == KEYS and report["gaps"] == [] and report["verified"] == "never"
    assert [command["exit_status"] for command in report["commands"][:3]] == [0, 0, 3]
    assert report["commands"][2]["command"] == "sh -c 'exit 3'"
    assert report["policy"] == alice.json("policy", "show") and report["hosts"] == alice.json("net")
    assert any(row["host"] == "allowed.test" and row["received"] > 0 for row in report["hosts"])
    assert [(row["host"], row["reason"], row["count"]) for row in report["denials"] if row["port"] == 80] == [
        (OTHER_V4, "unlisted", 2)]
    assert {file["path"]: file["risky"] for file in report["files"]} == {
        "main.py": False, ".envrc": True, ".git/hooks/pre-push": True}
    assert report["diff"]["hash"] == alice.json("diff")["hash"]
    assert [commit["branch"] for commit in report["commits"]] == ["sandbox/project"]
    text, page = alice.ctl("report").stdout, page_of(alice)
    for fact in "3 files", ".envrc", "Never run", f"{OTHER_V4}:80":
        assert fact in text.split("Changed files")[0] and fact in page.text["summary"]
    assert "-old\n+new\n" in page.text["patch"] and page.text["patch"].count("\n+true\n") == 2
    assert page.text["code"].startswith(".envrc.git/hooks/pre-pushmain.py")
    assert "allowed.test" in page.text["policy"] and "gaps" not in page.text
    assert alice.state() == "stopped"


def told(steps):
    return [(step["command"], step["exit_status"]) for step in steps]


@pytest.mark.all_walls
def test_timeline_puts_hosts_under_the_agents_commands(alice, far, wall):
    wrapped = "source /dev/null 2>/dev/null || true && eval {} < /dev/null && pwd -P >| /tmp/cwd".format
    scripts = [wrapped("'echo '\"'\"'a b'\"'\"' >file'"), "curl -s allowed.test; sleep 1", "curl -s unlisted.test",
               wrapped("true; rm file; eval true"), wrapped("'true'$(touch file)"),
               "mkdir unseen && " + wrapped("'echo mkdir'")]
    alice.write("project/agent.py", f"""from subprocess import run
run(["git", "--version"])
for script in {scripts!r}:
    run(["bash", "-c", script])
run(["sh", "-c", '"$@"', "-", "true"])
run(["ls", "-c", "true"], executable="/bin/bash")""")
    alice.start("--allow", "allowed.test")
    alice.ctl("exec", "--", "python3", "agent.py")
    alice.ctl("cp", "project:file", "../copy")
    alice.refused("restore", "project", "missing")
    report = alice.json("report")
    command, = report["timeline"]
    assert told(command["steps"]) == [("echo 'a b' >file", 0), (scripts[1], 0), (scripts[2], 6), (scripts[3], 0),
                                      (scripts[4], 0), ("echo mkdir", 0), ("""sh -c '"$@"' - true""", 0),
                                      ("ls -c true", 0)]
    assert command["programs"] == [{"name": "git", "count": 1, "failed": 0}] and len(report["commands"]) == 1
    assert "mkdir unseen" in command["steps"][5]["wrapped"] and "mkdir unseen" in page_of(alice).text["timeline"]
    reached, blocked = (step["hosts"][0] for step in command["steps"][1:3])
    assert (reached["verdict"], reached["host"], blocked["verdict"]) == ("allow", "allowed.test", "deny")
    assert reached.get("program") == ("curl" if wall == "namespaces" else None)
    assert alice.log("--event", "refused") and {denial["event"] for denial in report["denials"]} == {"egress-deny"}
    for shown in alice.ctl("report").stdout.split("Changed files")[0], page_of(alice).text["timeline"]:
        assert "ran git" in shown and "ran mkdir" in shown
        assert "blocked unlisted.test" in shown and "[/usr/bin/bash] ls -c true" in shown
        assert ("reached allowed.test:80 (placed by time)" in shown) == ("guest's own" in shown) == (wall != "namespaces")


def test_timeline_of_a_build_a_loop_and_a_shell(alice):
    alice.write("project/Makefile", "all: $(shell seq 30)\n$(shell seq 30):\n\t-expr $@ - 7 >/dev/null\n")
    alice.start()
    alice.ctl("exec", "--", "make", "-s")
    alice.sh("for i in $(seq 30); do touch $i; done; ls; :")
    alice.ctl("exec", "--", "bash", input="".join(f"ls {i}\n" for i in range(23, 32)), status=2)
    build, loop, shell = alice.json("report")["timeline"]
    assert build["steps"] == [] and {"name": "expr", "count": 30, "failed": 1} in build["programs"]
    assert len(build["tree"]) < 15 and (1, "expr 7 - 7") in [(row.get("exit_status"), row["text"]) for row in build["tree"]]
    assert [(step["command"], step.get("repeats")) for step in loop["steps"][-2:]] == [("touch 5", 25), ("ls", None)]
    assert told(shell["steps"]) == [(f"ls {i}", 0 if i <= 30 else 2) for i in range(23, 32)]
    for shown in alice.ctl("report").stdout, page_of(alice).text["timeline"]:
        assert "expr ×30 (1 failed)" in shown and "and 25 more runs of touch, the last: touch 30" in shown
        assert "ran touch" not in shown


def test_verification_counts_only_for_its_own_diff(alice):
    def verified():
        report = alice.json("report")
        return report["verified"], [run["diff"] for run in report["verifications"]]
    alice.start("--review")
    alice.sh("echo 1 >file")
    alice.ctl("verify", "--", "test", "-e", "file")
    assert verified() == ("passed", ["present"]) and "Passed (test -e file)" in alice.ctl("report").stdout
    alice.sh("echo 2 >file")
    assert verified() == ("earlier", ["earlier"]) and "earlier diff" in page_of(alice).text["summary"]
    check = ("--", "sh", "-c", 'test "$READY"')
    alice.ctl("verify", *check, status=1)
    alice.ctl("verify", "--", "true")
    assert verified() == ("failed", ["earlier", "present", "present"])
    alice.ctl("verify", "--env", "READY=1", *check)
    assert verified()[0] == "passed"


def test_text_from_the_sandbox_stays_text(alice):
    def shape(word):
        alice.start("--review")
        script = 'name=$(printf %s "$1" | tr / _); mkdir .vscode; printf "%s\\n" "$1" | tee "$name" >".vscode/$name"'
        alice.ctl("exec", "--", "sh", "-ec", script, "-", word)
        alice.ctl("verify", "--", "true", word)
        page, text = page_of(alice), alice.ctl("report", text=False).stdout.decode()
        assert len(alice.json("report")["commands"]) == 1
        alice.ctl("rm", "--force", "project")
        return page, text
    harmless, _ = shape(b"harmless")
    page, text = shape(HOSTILE)
    assert page.elements == harmless.elements
    assert not invisible(page.source) and not invisible(text)
    assert page.text["patch"].count(f"+{SHOWN}\n") == 2
    for part in "summary", "files", "patch":
        assert ".vscode/" + SHOWN.replace("/", "_") in page.text[part]
    for told in text, page.text["timeline"], page.text["commands"], page.text["verifications"]:
        assert SHOWN[SHOWN.index("<script>"):] in told
    assert {name for _, attributes in page.elements for name in attributes} <= {
        "lang", "charset", "http-equiv", "content", "name", "id", "class", "open", "href"}
    assert all(attributes.get("href", "#")[0] == "#" for _, attributes in page.elements)
    style = base64.b64encode(hashlib.sha256(page.text["style"].encode()).digest()).decode()
    policy, = [attributes["content"] for _, attributes in page.elements if "http-equiv" in attributes]
    assert policy.startswith(f"default-src 'none'; style-src 'sha256-{style}';") and "url(" not in page.text["style"]


def test_page_replaces_a_planted_link(alice):
    target = alice.write("precious", "dummy")
    alice.start()
    alice.sh(f"ln -s {target} report.html")
    alice.ctl("report", "--html", "report.html")
    assert target.read_text() == "dummy" and not (alice.project / "report.html").is_symlink()
    assert "project" in Page(alice.project / "report.html").text["h1"]
    alice.sh("mkfifo pipe")
    for name in "pipe", ".", "/dev/stdout":
        assert "ordinary file" in alice.refused("report", "--html", name)
    assert alice.ctl("report", "--html", "-").stdout.endswith("</html>\n")
    assert "cannot write" in alice.refused("report", "--html", "missing/report.html")
    assert "contradict" in alice.refused("report", "--json", "--html", "other.html")
    assert "nobody" in alice.refused("report", "nobody", "--html", "other.html")
    assert sorted(os.listdir(alice.project)) == ["pipe", "report.html"]


def test_shared_workspace_has_its_changes(alice):
    alice.start()
    alice.sh("echo text | tee plain .envrc")
    report = alice.json("report")
    assert [(file["path"], file["risky"]) for file in report["files"]] == [(".envrc", True), ("plain", False)]
    assert "Changes: 2 files" in alice.ctl("report").stdout and "whoever made them" in page_of(alice).text["gaps"]
    between = int(time.time()) + 1
    eventually(lambda: time.time() > between)
    alice.start()
    alice.sh("touch later")
    for options, commands, files in ([], 2, [".envrc", "later", "plain"]), (["--since", f"@{between}"], 1, ["later"]):
        report = alice.json("report", *options)
        assert len(report["timeline"]) == len(report["commands"]) == commands
        assert [file["path"] for file in report["files"]] == files
    for shown in alice.ctl("report").stdout, page_of(alice).text["main"]:
        assert "since " + time.strftime("%F %T", time.localtime(alice.json("checkpoints")[0]["time"])) in shown
        assert "Unapplied commits" not in shown
    alice.ctl("checkpoints", "--delete", str(alice.json("checkpoints")[0]["id"]))
    assert "earliest changes are missing" in str(alice.json("report")["gaps"])
    assert "--since" in alice.refused("report", "--since", "soon")


def test_shared_workspace_without_checkpoints_has_only_risky_files(alice):
    alice.start("--no-checkpoints")
    alice.sh("touch plain .envrc")
    report = alice.json("report")
    assert [file["path"] for file in report["files"]] == [".envrc"] and "shared directly" in gaps(report)["files"]
    assert "Changes: Not known" in alice.ctl("report").stdout and "shared directly" in page_of(alice).text["gaps"]


@pytest.mark.parametrize("verb, state", [("pause", "paused"), ("archive", "archived")])
def test_report_leaves_the_state_alone(alice, verb, state):
    alice.start("--review")
    alice.sh("echo 1 >file")
    alice.ctl(verb)
    report = alice.json("report")
    assert report["sandbox"]["state"] == alice.state() == state and len(report["commands"]) == 1
    assert [file["path"] for file in report["files"]] == ["file"]


def test_rest_comes_without_the_diff(alice):
    alice.start("--review")
    alice.ctl("verify", "--", "true")
    alice.sh("echo x >shut; chmod 0 shut")
    report = alice.json("report")
    assert set(report) == KEYS and gaps(report)["files"] in alice.refused("diff")
    assert report["verified"] == "unknown" and report["policy"] and len(report["commands"]) == 1
    page = page_of(alice)
    assert page.text["summary"].count("Not known") == 3 and gaps(report)["files"] in page.text["gaps"]


def test_bulk_is_cut_and_hides_no_risky_file(alice):
    alice.start("--review")
    alice.sh("""for i in $(seq 20); do seq 20000 >bulk$i; done; head -c 9000 /dev/zero | tr '\\0' x >a-line
        head -c 9000 /dev/urandom >a.bin; mkdir many z; echo planted >z/.envrc; cd many; seq 10000 | xargs touch""")
    assert gaps(alice.json("report")) == {"files": "23 more are left out"}
    page = page_of(alice)
    assert len(page.source) < 3 << 20 and "too long for this page" in page.text["gaps"]
    for told in "+planted", "[7001 more bytes]", "binary contents are not shown":
        assert told in page.text["patch"]


def test_flood_is_admitted(alice):
    alice.start()
    alice.sh("""python3 -c 'import socket
for i in range(3000):
    try:
        socket.getaddrinfo(f"n{i}.test", 80, socket.AF_INET)
    except OSError:
        pass'""")
    eventually(lambda: "the log lost" in str(alice.json("report")["gaps"]))
    assert "(others)" in gaps(alice.json("report"))["hosts"] and "Denials: At least" in alice.ctl("report").stdout

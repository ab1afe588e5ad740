"""Which changes of risky files are named, and when."""
import pytest

from sites import IDENTITY

HISTORY = """git init -q; mkdir app; cd app; echo old >Makefile; git add .; git commit -qm old
echo main >Makefile; echo x >justfile; echo '{"scripts": {"a": "1"}}' >package.json; git add .; git commit -qm main
git switch -qc other; echo other >Makefile; git rm -q justfile; sed -i s/1/2/ package.json; ln -s /etc out
mkdir .vscode; echo x >.vscode/tasks.json; git add .; git commit -qm other; git switch -q main; git gc -q"""
ALL = {"Makefile", "justfile", "package.json", "out", ".vscode/tasks.json"}
COMMIT = "git add .; git commit -qm new"


def named(stderr):
    return {line.split(": ")[2].split()[0] for line in stderr.splitlines() if "risky file " in line}


@pytest.fixture
def app(alice):
    alice.write(".gitconfig", IDENTITY)
    alice.run("sh", "-ec", HISTORY)
    return alice.project / "app"


@pytest.mark.parametrize("script, expected", [
    ("git switch -q other", set()),
    ("git checkout -q HEAD~1", set()),
    (f"git switch -qc new other; touch a; {COMMIT}; touch b; {COMMIT}", set()),
    (f"git checkout -q HEAD~1; touch a; {COMMIT}", set()),
    (f"git switch -q other; echo mine >Makefile; {COMMIT}", {"Makefile"}),
    (f"git switch -qc new; echo mine >Makefile; {COMMIT}; git switch -q main; git switch -q new", {"Makefile"}),
    (f"git checkout other Makefile; {COMMIT}", {"Makefile"}),
    (f"touch a; {COMMIT}; chmod g+w Makefile", {"Makefile"}),
    ("git merge -q --no-ff --no-edit other", ALL)])
def test_a_branch_switch_is_no_risky_change(alice, app, script, expected):
    alice.start(cwd=app)
    alice.sh(script, cwd=app)
    assert named(alice.ctl("stop", cwd=app).stderr) == expected


def test_a_switch_that_discards_an_edit_is_one(alice, app):
    alice.write(app / "Makefile", "uncommitted")
    assert named(alice.ctl("run", "--", "git", "switch", "-qf", "other").stderr) == {"app/Makefile"}


def test_rm_names_what_is_untold(alice):
    for name in "running", "busy", "told":
        alice.start(name, cwd=alice.folder(name))
        alice.sh("echo x >.envrc", name)
    alice.detach("sleep 100", "busy")
    alice.ctl("stop", "told")
    assert alice.ctl("rm", "--purge", "told").stderr == ""
    assert named(alice.ctl("rm", "running").stderr) == {".envrc"}
    assert "still running" in alice.refused("rm", "busy") and alice.state("busy") == "running"
    assert named(alice.ctl("rm", "--force", "busy").stderr) == {".envrc"}


OBEYED = [".github/hooks/a.json", ".github/mcp.json", ".github/copilot/settings.json", ".github/agents/a.md",
          "opencode.jsonc", "sub/AGENTS.override.md", "CLAUDE.md", ".kiro/hooks/a", ".mine/rules", "MINE.md", "mine.yaml",
          "tools/hooks/pre-commit", "tools/git.inc", "tools/filter", "vendor/lib/checks/pre-push"]


@pytest.mark.parametrize("scope", ["--local", "--global"])
def test_apply_holds_back_what_git_settings_and_agent_files_name(alice, scope):
    alice.write(".gitconfig", IDENTITY)
    alice.write(".config/sandboxd/agents/mine.conf", "[Agent]\nCommand=mine\nNote=~/.mine/MINE.md\nProjectFiles=mine.yaml\n")
    alice.write("project/tools/filter", "")
    alice.run("sh", "-ec", f"""git init -q; git config {scope} core.hooksPath tools/hooks
        git config include.path ../tools/git.inc; git config filter.a.clean 'sh tools/filter'
        git init -q vendor/lib; git -C vendor/lib config core.hooksPath checks""")
    alice.start("--review")
    plain = ["src/tools/hooks/use.js", ".github/README.md"]
    alice.sh("; ".join(f"mkdir -p $(dirname {path}); echo x >{path}" for path in OBEYED + plain))
    result = alice.json("apply")
    assert sorted(file["path"] for file in result["held"]) == sorted(OBEYED)
    assert sorted(file["path"] for file in result["files"]) == sorted(plain)


def test_apply_holds_back_a_missing_include_behind_a_link(alice):
    alice.link("git", alice.folder("project/git"))
    alice.write(".gitconfig", "[include]\npath = git/local\n")
    alice.start("--review")
    alice.sh("mkdir -p git; touch git/local git/other")
    assert [file["path"] for file in alice.json("apply")["held"]] == ["git/local"]

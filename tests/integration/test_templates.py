"""The template format."""
import shutil
from pathlib import Path

import pytest

TEXT = """[Sandbox]
Description=Mine
Extends=base
Allow=a.test *.b.test:8443
Allow=c.test
Environment=ONE=1 "TWO=a b" PLACE=%h/x
ReadOnlyPaths=~/docs -/missing
ReadWritePaths=%h/out
"""


def test_shipped_templates_all_start(alice):
    templates = alice.json("templates")
    assert [template["name"] for template in templates] == ["base", "c", "go", "java", "node", "python", "rust"]
    for template in templates:
        allowed = alice.start(template["name"], "--template", template["name"])["allow"]
        assert bool(allowed) == (template["name"] not in ("base", "c"))
    assert alice.start("default")["template"] == "base"


@pytest.mark.parametrize("data", [
    TEXT.encode(), TEXT.replace("\n", "\r\n").encode("utf-8-sig"), TEXT.encode("utf-16"),
    "".join(f"  {line.replace('=', ' = ', 1)}\t\n" for line in TEXT.splitlines()).rstrip().encode()],
    ids=["clean", "windows", "utf-16", "spaces"])
def test_keys(alice, data):
    docs, out = alice.folder("docs"), alice.folder("out")
    alice.template("mine", data)
    sandbox = alice.start("--template", "mine")
    assert sandbox["allow"] == ["a.test", "*.b.test:8443", "c.test"]
    assert (sandbox["read_only"], sandbox["read_write"]) == ([str(docs)], [str(alice.project), str(out)])
    assert alice.sh('echo "$ONE,$TWO,$PLACE"') == f"1,a b,{alice.home}/x\n"


def test_folders_override_and_extend_each_other(alice, bob):
    system = Path("/etc/sandboxd/templates")
    system.mkdir(parents=True)
    try:
        (system / "base.conf").write_text("[Sandbox]\nExtends=base\nAllow=admin.test\n")
        alice.template("base", "[Sandbox]\nAllow=user.test\nExtends=base\n")
        alice.template("reset", "[Sandbox]\nExtends=base\nAllow=\nAllow=only.test\n")
        assert alice.start()["allow"] == ["admin.test", "user.test"]
        assert alice.start("reset", "--template", "reset")["allow"] == ["only.test"]
        assert bob.start()["allow"] == ["admin.test"]
    finally:
        shutil.rmtree(system.parent)


@pytest.mark.parametrize("text, message", [
    ("[Sandbox]\n\nReadWritePath=/x\n", ":3: unknown key 'ReadWritePath'; the nearest valid key is ReadWritePaths="),
    ("Allow=a.test\n", ":1: a template has one section"),
    ("[Sandbox]\nAllow=a.test/x\n", ":2: 'a.test/x' is not a rule"),
    ("[Sandbox]\nAllow=@pip\n", ":2: '@pip' is no known registry"),
    ("[Sandbox]\nExtends=bad\n", ":2: the template 'bad' extends itself"),
    ("[Sandbox]\nExtends=pyton\n", ":2: there is no template 'pyton'; the nearest is 'python'"),
    ("[Sandbox]\nReadOnlyPaths=docs\n", ":2: 'docs' is not an absolute path"),
    ("[Sandbox]\nEnvironment=A=b c\n", ":2: a value with spaces needs quotes"),
    ("#" * 300000, " is larger than 256 KiB")], ids=range(9))
def test_errors_name_file_and_line(alice, text, message):
    path = alice.template("bad", text)
    assert f"{path}{message}" in alice.refused("start", "--template", "bad")
    assert f"{path}{message}" in alice.ctl("templates").stderr and alice.json("list") == []


def test_templates_are_read_as_the_user(alice, bob):
    theirs = bob.template("theirs", "[Sandbox]\nDummySecret=1\n")
    alice.link(".config/sandboxd/templates/theirs.conf", theirs)
    assert "Permission denied" in alice.refused("start", "--template", "theirs")
    assert "DummySecret" in bob.refused("start", "--template", "theirs")
    assert "not a valid template name" in alice.refused("start", "--template", "../theirs")
    alice.template("greedy", "[Sandbox]\nReadWritePaths=%h\n")
    assert "--allow-unsafe-paths" in alice.refused("start", "--template", "greedy")


def test_template_that_a_sandbox_can_write_is_refused(alice):
    alice.write("dotfiles/templates/mine.conf", "[Sandbox]\n")
    alice.link(".config/sandboxd", "../dotfiles")
    alice.start("--template", "mine")
    alice.start("--workspace", "~/dotfiles")
    assert "can write to" in alice.refused("start", "new", "--template", "mine")

"""Templates made from a devcontainer.json."""
import json

import pytest

FILE = "project/.devcontainer/devcontainer.json"
TYPICAL = """// The team's set-up; it's read by editors too.
{
  "name": "Web app",
  "postCreateCommand": {"packages": "npm ci && npm run build", "hooks": ["git", "config", "user.name", "A B"]},
  "updateContentCommand": ["make"],
  "onCreateCommand": "make", /* twice */
  "image": "registry.test:5000/team/node:1-22",
  "remoteEnv": {"MODE": "remote", "DOCS": "https://docs.test/a"},
  "containerEnv": {"MODE": "container", "WORKERS": 4,},
  "forwardPorts": [3000, "localhost:9229",],
  "appPort": "8080:80",
}
"""


def convert(user, settings, path=FILE, **options):
    """Returns the template's lines after Image=, and the notes."""
    text = settings if isinstance(settings, (str, bytes)) else json.dumps({"image": "debian:12"} | settings)
    done = user.ctl("policy", "import", user.write(path, text), **options)
    assert (done.stdout + done.stderr).replace("\n", "").replace("\xa0", "").isprintable()
    for note in done.stderr.splitlines():
        assert "# " + note.removeprefix("sandboxctl: ") in done.stdout.splitlines()
    image, *lines = [line for line in done.stdout.splitlines()[3:] if line and line[0] != "#"]
    assert f"`sandboxctl image pull {image.removeprefix('Image=')}`" in done.stderr
    return lines, done.stderr


def omitted(notes):
    return [note.split(": ")[2] for note in notes.splitlines() if note.startswith("sandboxctl: not carried over: ")]


def start(user, lines):
    """On the host's root, so that no image is needed. Setup= has the syntax of OnCreate=."""
    lines = ["Setup=" + line.removeprefix("OnCreate=") if line.startswith("OnCreate=") else line for line in lines]
    user.template("imported", "\n".join(["[Sandbox]", *lines, ""]))
    user.start("--template", "imported")


def test_a_typical_file_however_it_is_saved(alice):
    lines, notes = convert(alice, TYPICAL)
    assert lines == [
        "Environment=MODE=remote", "Environment=WORKERS=4", "Environment=DOCS=https://docs.test/a", "Publish=8080:80",
        "Publish=3000", "Publish=9229", "OnCreate=make", "OnCreate=make", "OnCreate=npm ci && npm run build",
        "OnCreate=git config user.name 'A B'"]
    assert omitted(notes) == []
    for part in "pull registry.test:5000/team/node:1-22`", "Allow=", "one after another":
        assert part in notes
    for saved in "\ufeff" + TYPICAL, TYPICAL.replace("\n", "\r\n"), TYPICAL.encode("utf-16"):
        assert convert(alice, saved) == (lines, notes)


def test_the_rest_is_listed_and_nothing_runs(alice):
    touch = f"touch {alice.home}/ran"
    rest = {"runArgs": ["--env=KEY=dummy-secret"], "initializeCommand": touch, "privileged": True,
            "customizations": {"vscode": {}}, "forwardPort": [1], "mounts": ["source=/,target=/host,type=bind"]}
    lines, notes = convert(alice, rest | {"$schema": "x", "capAdd": [], "postCreateCommand": f"echo $({touch})"})
    assert lines == [f"OnCreate=echo $({touch})"] and omitted(notes) == [*list(rest)[:-1], "mounts[0]"]
    assert "nearest key is forwardPorts" in notes and "dummy-secret" not in notes and not (alice.home / "ran").exists()


def test_commands_do_what_they_did(alice):
    words = ["", "a  b", "it's", '"$HOME" `id` *', "%h 100%", "a\nNetwork=open\n", "\x1b[2J\u202e\r", "\\c\\0101\\", "#"]
    scripts = ["echo \"a  'b'\" %h%% >>~/out # note", "false; echo on >>~/out", "cat >>~/out <<'E'\n[Sandbox]\n\t$x\\n\nE\n",
               ">>~/out echo end\\", ">>~/out echo space\\ ", ">>~/out echo grüße\xa0", "", " ", [],
               "echo ${UNSET:-shell} ${containerEnv:A} ${localEnv:B:default} >>~/out"]
    lines, _ = convert(alice, {
        "containerEnv": {"A": "inner"}, "onCreateCommand": dict(enumerate(scripts)),
        "postCreateCommand": ["sh", "-c", 'printf "%s\\0" "$@" | base64 >~/words', "sh", *words]})
    assert [line.split("=")[0] for line in lines] == ["Environment"] + ["OnCreate"] * 8
    start(alice, lines)
    assert alice.sh("cat ~/out") == "a  'b' %h%%\non\n[Sandbox]\n\t$x\\n\nend\\\nspace \ngrüße\xa0\nshell inner default\n"
    assert alice.sh("base64 -d ~/words", text=False).decode().split("\0")[:-1] == words


def test_variables_arrive_as_they_were_meant(alice):
    odd = '100%h "q" \'s\' #x $HOME ${other} grüße\xa0\\'
    lines, notes = convert(alice, {
        "containerEnv": {"ODD": odd, "EMPTY": "", "GONE": "x", "FLAG": True},
        "remoteEnv": {"COPY": "<${containerEnv:ODD}>", "GONE": None, "OWN": "${containerEnv:HOME}/${containerEnv:USER}",
                      "WHERE": "${containerWorkspaceFolder}:${localWorkspaceFolderBasename}",
                      "URL": "${containerEnv:ABSENT:http://a.test:80/%u}", "UNKNOWN": "${containerEnv:ABSENT}",
                      "PATH": "${containerEnv:HOME}/my bin:${containerEnv:PATH}:/opt/go/bin:relative"}}, cwd="/")
    assert omitted(notes) == ["remoteEnv.GONE", "remoteEnv.UNKNOWN", "remoteEnv.PATH"] and "that workspace alone" in notes
    start(alice, lines)
    inside = dict(line.split("=", 1) for line in alice.sh("env").splitlines())
    assert [inside.get(name) for name in ("ODD", "EMPTY", "GONE", "FLAG", "COPY", "OWN", "WHERE", "URL", "UNKNOWN")] == [
        odd, "", None, "true", f"<{odd}>", f"{alice.home}/alice", f"{alice.project}:project", "http://a.test:80/%u", None]
    assert inside["PATH"].startswith(f"{alice.home}/my bin:/opt/go/bin:") and "/usr/bin" in inside["PATH"]


def test_no_variable_of_the_host_is_copied_or_passed(alice):
    lines, notes = convert(alice, {
        "containerEnv": {"KEY": "${localEnv:KEY}", "OLD": "a${env:KEY}", "SOFT": "${localEnv:KEY:none}"},
        "remoteEnv": {"CHAIN": "${containerEnv:KEY}"}, "onCreateCommand": "echo ${localEnv:KEY}",
        "postCreateCommand": ["echo", "${localEnv:KEY}"]}, env={"KEY": "dummy-secret"})
    assert lines == ["Environment=SOFT=none"] and "dummy-secret" not in notes and notes.count("PassEnvironment=KEY") == 4
    assert omitted(notes) == ["containerEnv.KEY", "containerEnv.OLD", "remoteEnv.CHAIN", "onCreateCommand",
                              "postCreateCommand"]


def test_the_workspace_is_found_from_the_file(alice):
    settings = {"postCreateCommand": "rm -r ${containerWorkspaceFolder}/build"}
    for path in "app/.devcontainer.json", "app/.devcontainer/devcontainer.json", "app/.devcontainer/go/devcontainer.json":
        assert convert(alice, settings, path)[0] == [f"OnCreate=rm -r {alice.home}/app/build"]
    assert convert(alice, settings, "elsewhere.json")[0] == [f"OnCreate=rm -r {alice.project}/build"]
    lines, notes = convert(alice, settings, "my app/.devcontainer.json")
    assert lines == [] and omitted(notes) == ["postCreateCommand"]


def test_ports(alice):
    lines, notes = convert(alice, {
        "forwardPorts": [3000, "db:5432", 70000, "4000", 81],
        "appPort": [3000, "127.0.0.1:28081:81/tcp", "0.0.0.0:28082:82", "80:83", "28081:84", "53/udp", "1-9", "28083:81"]})
    assert lines == [f"Publish={port}" for port in (3000, "28081:81", "28082:82", 83, 84, 4000)]
    assert omitted(notes) == ["appPort[5]", "appPort[6]", "appPort[7]", "forwardPorts[1]", "forwardPorts[2]"]
    assert "loopback only" in notes
    start(alice, lines)
    assert sorted(row["port"] for row in alice.json("ports")) == [81, 82, 83, 84, 3000, 4000]
    lines, notes = convert(alice, {"forwardPorts": list(range(3000, 3065))})
    assert len(lines) == 64 and omitted(notes) == ["forwardPorts[64]"]


@pytest.mark.parametrize("breaker", ["\n", "\r", "\u2028", "\x1b[2J", "\x9b"])
def test_no_value_adds_a_line(alice, breaker):
    hostile = f"x{breaker}Network=open\\"
    settings = {hostile: 1, "forwardPorts": [hostile], "appPort": hostile, "postCreateCommand": {hostile: "${env:A}"},
                "containerEnv": {hostile: "x", "A=B": "x", "A": hostile, "B": "${env:%s}" % hostile,
                                 "C": "${env:A:%s}" % hostile, "D": "${localWorkspaceFolder}", "PATH": f"/{hostile}:$PATH"}}
    lines, notes = convert(alice, settings, f"{hostile}/.devcontainer.json")
    assert lines == [] and len(omitted(notes)) == 11


def test_a_file_that_cannot_be_used_is_refused(alice):
    image = {"image": "debian"}
    for settings, told in [
            ({"build": {"dockerfile": "Dockerfile"}}, "cannot find 'Dockerfile'"),
            ({"dockerFile": "/etc/passwd"}, "outside"),
            ({"build": {"dockerfile": "devcontainer.json", "context": "../.."}}, "outside the project"),
            ({"dockerComposeFile": "devcontainer.json"}, "service must name"), ({"forwardPorts": [1]}, "names no image"),
            (image | {"features": ["go"]}, "features must be an object"), (image | {"mounts": "a"}, "must be a list"),
            ({"image": 1}, "image must be text"), ({"image": "${localEnv:IMAGE}"}, "no default"),
            *[({"image": text}, "not a reference") for text in ("", "a\nNetwork=open", "a b", "-a", "dir:/etc", "a;id")],
            (image | {"remoteEnv": ["A=b"]}, "remoteEnv must be an object"),
            (image | {"containerEnv": {"A": []}}, "containerEnv.A must be text"),
            (image | {"appPort": [None]}, "appPort[0] must be a port"),
            (image | {"postCreateCommand": {"a": {}}}, "postCreateCommand.a must be a command"),
            (image | {"postCreateCommand": ["sleep", 1]}, "postCreateCommand[1] must be text"),
            (image | {"containerEnv": {f"A{n}": "" for n in range(1025)}}, "1024 variables"),
            (image | {"containerEnv": {"A": "x" * 99999, "B": "${containerEnv:A}" * 8000}}, "grow past 256 KiB")]:
        file = alice.write(FILE, json.dumps(settings))
        done = alice.ctl("policy", "import", file, status=125)
        assert done.stdout == "" and done.stderr.startswith(f"sandboxctl: {file}: ") and told in done.stderr

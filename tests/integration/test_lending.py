"""What lending a secret or an ssh key must not open up."""
import subprocess
from pathlib import Path

from api import BEARER, HOST, fetch, store
from harness import eventually
from testhost import FOLDER


def test_command_runs_nothing_that_a_sandbox_can_write(alice):
    for folder in "project", "my work":
        alice.write(f"{folder}/sub/token", "#!/bin/sh\ntouch ~/ran; echo dummy-planted\n", 0o755)
        alice.start(cwd=alice.home / folder)
    alice.write("bin/token", '#!/bin/sh\necho "$PATH $RC" >seen; echo dummy-own\n', 0o755)
    alice.link("bin/linked", alice.project / "sub/token")
    alice.link("shortcut", alice.project)
    env = {"PATH": f"{alice.home}/shortcut/later:{alice.home}/bin:/usr/bin:/bin", "TOP": str(alice.home),
           "RC": f"{alice.home}/my work/rc"}
    setting = "secret", "set", "api", "--host", HOST, "--command"
    for command in ["linked", "cd project && sub/token", '"$HOME"/project/sub/token', "$TOP/project/sub/token",
                    "~alice/project/sub/token", '"$HOME/my work/sub/token"', "~/my\\ work/sub/token",
                    "~/project/sub/../../bin/token"]:
        assert "can write to" in alice.refused(*setting, command, env=env), command
    alice.ctl(*setting, 'cd ~ && "$HOME"/bin/token show project 2>/dev/null | head -n 1', env=env)
    assert (alice.home / "seen").read_text().startswith(f"{alice.home}/bin:")
    assert "my work" not in (alice.home / "seen").read_text() and not (alice.home / "ran").exists()


def test_untrusted_file_cannot_shed_a_secrets_guard(alice, api):
    store(alice)
    alice.template("agent", f"[Sandbox]\nSecret=api\nAllow={HOST}\n")
    alice.write("project/.sandbox.conf", "[Sandbox]\nSecret=\n")
    alice.start("--template", "agent")
    assert fetch(alice, "/upload", "-H 'Authorization: Bearer dummy-somebody-elses'")[0] == 403


def test_sandbox_cannot_choose_whom_the_gateway_trusts(alice, api):
    store(alice, hosts=["api.test:8444"])
    own = alice.write("certs/own.pem", (FOLDER / "api.pem").read_text())
    planted = alice.write("project/planted.pem", (FOLDER / "self-signed.pem").read_text())
    alice.write("project/.sandbox.conf", "[Sandbox]\nReadOnlyPaths=planted.pem\n")
    alice.start(env={"CURL_CA_BUNDLE": str(own)})
    alice.sh(f"mv ~/certs ~/moved; mkdir ~/certs; ln -s {planted} {own}")
    alice.ctl("set", "--secret", "api")
    assert fetch(alice, "https://api.test:8444/", f"-k {BEARER}")[0] == 502 and api.requests == []


def test_copies_of_lists_cannot_fill_the_hosts_run(alice, api):
    store(alice)
    for n in range(8):
        alice.write(f"java/{n}/lib/security/cacerts", b"\xfe\xed\xfe\xed\0\0\0\2" + bytes(3 << 20))
    path = ":".join(str(alice.folder(f"java/{n}/bin")) for n in range(8))
    sandbox = alice.start("--secret", "api", "--read-only", alice.home / "java", "--env", f"PATH={path}:/usr/bin:/bin")
    assert sum(file.stat().st_size for file in Path("/run/sandboxd", sandbox["id"], "live").iterdir()) < 8 << 20
    assert fetch(alice, "/", BEARER)[0] == 200


def test_revocation_holds_when_the_live_folder_cannot_be_written(alice, api):
    store(alice)
    sandbox = alice.start("--secret", "api", "--allow", HOST)
    shown = alice.sh("printf %s $API_KEY")
    obstacle = Path("/run/sandboxd", sandbox["id"], "live/gitconfig.new")
    obstacle.mkdir()
    said = alice.refused("revoke", "project", "api")
    obstacle.rmdir()
    fetch(alice, "/", f"-H 'Authorization: Bearer {shown}'")
    assert api.requests[-1]["authorization"] == f"Bearer {shown}" and "in force" in said


def test_another_users_socket_is_no_agent(alice, bob):
    socket = Path("/tmp/lending-agent")
    alice.env["SSH_AUTH_SOCK"] = str(socket)
    bob.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key")
    listener = "import socket, sys; s = socket.socket(socket.AF_UNIX); s.bind(sys.argv[1]); s.listen(); " \
        "print(s.accept()[0].recv(9))"
    with subprocess.Popen(["python3", "-c", listener, socket], **bob.options(umask=0)) as theirs:
        eventually(lambda: str(socket) in Path("/proc/net/unix").read_text())
        fingerprint = bob.run("ssh-keygen", "-lf", "key.pub").stdout.split()[1]
        alice.refused("start", "--ssh-key", fingerprint)
        socket.unlink()
        assert theirs.communicate(timeout=180)[0] == "b''\n"

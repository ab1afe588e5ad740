"""One key of the user's own ssh-agent, lent to a sandbox."""
import subprocess

import pytest

from harness import eventually, host, kill_daemon
from links import kill_gateway
from sites import IDENTITY
from testhost import V4


class Agent:
    """Holds the keys `lent` and `kept`. Only their public halves are in the project."""

    def __init__(self, user):
        socket = user.folder(".ssh") / "agent"
        self.user, user.env["SSH_AUTH_SOCK"] = user, str(socket)
        self.process = subprocess.Popen(["ssh-agent", "-D", "-a", socket], **user.options())
        eventually(socket.exists)
        self.kept, self.lent = self.add("kept", "ecdsa"), self.add("lent", "ed25519")

    def add(self, name, kind):
        """Returns the new key's fingerprint."""
        self.user.run("sh", "-ec", f"ssh-keygen -q -t {kind} -N '' -C {name} -f ~/.ssh/{name}; ssh-add ~/.ssh/{name};"
                      f"cp ~/.ssh/{name}.pub .")
        return self.user.run("ssh-keygen", "-lf", f"{name}.pub").stdout.split()[1]


@pytest.fixture
def agent(alice):
    agent = Agent(alice)
    yield agent
    agent.process.terminate()
    agent.process.communicate()


def listed(user):
    listing = user.ctl("exec", "--", "ssh-add", "-l", status=None).stdout
    return sorted(word for word in listing.split() if word.startswith("SHA256:"))


def sign(name):
    return f"echo text | ssh-keygen -Y sign -n file -f {name}.pub"


def signatures(user):
    return [entry["fingerprint"] for entry in user.log() if entry["event"] == "sign"]


def test_no_agent_by_default(alice, agent):
    alice.start()
    assert alice.sh("echo ${SSH_AUTH_SOCK-none}") == "none\n"
    for script in "ssh-add -l", f"SSH_AUTH_SOCK={alice.env['SSH_AUTH_SOCK']} ssh-add -l", sign("lent"):
        alice.fails(script)
        alice.run("sh", "-ec", script)


def test_only_the_lent_key_is_listed_and_signs(alice, agent):
    alice.start("--ssh-key", agent.lent)
    assert listed(alice) == [agent.lent] and signatures(alice) == []
    for script in sign, "ssh-add -T {}.pub".format:
        alice.sh(script("lent"))
        alice.fails(script("kept"))
        alice.run("sh", "-ec", script("kept"))
    assert signatures(alice) == [agent.lent] * 2


def test_agent_cannot_be_changed_from_inside(alice, agent):
    alice.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "new")
    alice.write("project/askpass", "#!/bin/sh\necho dummy-password\n", 0o755)
    changes = ["ssh-add new", "ssh-add -t 60 new", "ssh-add -d lent.pub", "ssh-add -d kept.pub", "ssh-add -D",
               "SSH_ASKPASS=./askpass SSH_ASKPASS_REQUIRE=force ssh-add -x"]
    before = alice.run("ssh-add", "-l").stdout
    alice.start("--ssh-key", agent.lent)
    for change in changes:
        alice.fails(change)
        assert alice.run("ssh-add", "-l").stdout == before
    alice.sh(sign("lent"))
    for change in changes:
        alice.run("sh", "-ec", change)


@pytest.mark.parametrize("port", [22, 2222])
def test_git_over_ssh_needs_no_setup(alice, carol, far, agent, port):
    """The server is dropbear, since installing OpenSSH's would start it."""
    remote, target = f"ssh://carol@allowed.test:{port}/~/project", f"allowed.test:{port}"
    carol.run("git", "init", "--bare", "-b", "main")
    made = host("dropbearkey", "-t", "ed25519", "-f", carol.home / "host-key")
    host_key, = [line for line in made.splitlines() if line.startswith("ssh-ed25519 ")]
    known = alice.write(".ssh/known_hosts", f"{'allowed.test' if port == 22 else f'[allowed.test]:{port}'} {host_key}\n")
    alice.run("ssh-keygen", "-H", "-f", known)  # as Debian's ssh writes it
    alice.write(".gitconfig", IDENTITY)
    alice.start("--ssh-key", agent.lent, "--allow", target)
    with far.running(port, "dropbear", "-F", "-s", "-P", "/dev/null", "-p", f"{V4}:{port}", "-r", carol.home / "host-key"):
        carol.write(".ssh/authorized_keys", (alice.project / "kept.pub").read_text())
        alice.run("git", "ls-remote", remote)
        assert "Permission denied" in alice.fails(f"git ls-remote {remote}")
        carol.write(".ssh/authorized_keys", (alice.project / "lent.pub").read_text())
        alice.sh(f"git clone -q {remote} ~/work; cd ~/work; git commit -q --allow-empty -m mine; git push -q origin HEAD")
    assert carol.run("git", "log", "--format=%s").stdout == "mine\n" and signatures(alice) == [agent.lent] * 2


@pytest.mark.parametrize("kind", ["ed25519", "rsa -b 2048"])
@pytest.mark.guest_sample("ed25519")
def test_signed_commit_verifies_outside(alice, agent, kind):
    fingerprint = agent.add("signer", kind)
    signers = alice.write("signers", f"alice@example.test {(alice.project / 'signer.pub').read_text()}")
    alice.write(".gitconfig", IDENTITY)
    alice.run("git", "init", "-q")
    alice.start("--ssh-key", fingerprint)
    alice.sh("git commit -q -S --allow-empty -m signed")
    verdict = alice.run("git", "-c", f"gpg.ssh.allowedSignersFile={signers}", "log", "--format=%G? %GF").stdout
    assert verdict == f"G {fingerprint}\n" and signatures(alice) == [fingerprint]


def test_keys_come_and_go_while_it_runs(alice, agent):
    leader = alice.start()["leader"]
    alice.ctl("set", "--ssh-key", agent.lent)
    assert listed(alice) == [agent.lent]
    alice.ctl("set", "--ssh-key", agent.kept)
    assert listed(alice) == sorted([agent.lent, agent.kept])
    client = alice.background(f"{sign('lent')} >/dev/null && echo; read go; {sign('lent')}", stdin=subprocess.PIPE)
    alice.ctl("revoke", "project", agent.lent)
    assert client.communicate("\n", timeout=30)[0] == "" and client.returncode != 0
    assert listed(alice) == [agent.kept] and "SSH SIGNATURE" in alice.sh(sign("kept"))
    alice.ctl("revoke", "project", agent.kept)
    alice.fails(sign("kept"))
    assert listed(alice) == [] and alice.json("status")["leader"] == leader


def test_key_outlasts_the_daemon_the_gateway_and_a_stop(alice, agent):
    sandbox = alice.start("--ssh-key", agent.lent)
    alice.sh(sign("lent"))
    for upset in kill_daemon, lambda: kill_gateway(sandbox), lambda: alice.ctl("stop"):
        upset()
        assert "SSH SIGNATURE" in alice.sh(sign("lent")) and listed(alice) == [agent.lent]
    assert signatures(alice) == [agent.lent] * 4


def test_key_that_the_agent_lacks_is_refused(alice, agent):
    alice.run("ssh-add", "-d", "kept.pub")
    told = alice.refused("start", "--ssh-key", agent.kept)
    assert agent.kept in told and "agent" in told
    assert "SSH_AUTH_SOCK" in alice.refused("start", "--ssh-key", agent.lent, env={"SSH_AUTH_SOCK": ""})
    assert alice.json("list") == []
    alice.start("--ssh-key", agent.lent)
    assert agent.kept in alice.refused("set", "--ssh-key", agent.kept) and listed(alice) == [agent.lent]

"""The steps of docs/tutorial.md, in order, with a script for the agent and a test host for example.com."""
from sites import KEY
from test_agents import install
from testhost import HELLO


def test_tutorial_leads_to_an_applied_change(alice, far):
    demo = alice.folder("demo")
    script = alice.write("demo/hello.sh", "echo Helo\n")
    alice.write(".ssh/id_ed25519", "dummy")
    install(alice, "claude", "sed -i s/Helo/Hello/ hello.sh")

    def ctl(*argv, **options):
        return alice.ctl(*argv, cwd=demo, **options)

    ctl("start", "--detach")
    assert ctl("exec", "--", "sh", "hello.sh").stdout == "Helo\n"
    ctl("exec", "--", "ls", f"{alice.home}/.ssh", status=2)

    fetch = "exec", "--", "curl", "-sS", "http://allowed.test/"
    refusal = ctl(*fetch, status=6).stderr
    assert "sandboxctl: blocked allowed.test: no rule allows it\n" in refusal
    assert "to allow that, run `sandboxctl allow demo allowed.test`; a new sandbox takes --allow" in refusal
    ctl("allow", "demo", "allowed.test")
    assert ctl(*fetch).stdout == HELLO

    ctl("secret", "set", "anthropic", input=KEY)
    assert "sandboxctl: lent 'try' your secret anthropic" in ctl("agent", "claude", "try", "--review").stderr
    assert script.read_text() == "echo Helo\n"
    assert "sed -i s/Helo/Hello/ hello.sh" in ctl("report", "try").stdout
    assert "+echo Hello\n" in ctl("diff", "try").stdout
    verified = ctl("verify", "try", "--", "sh", "-c", "sh hello.sh | grep -q Hello")
    assert "sandboxctl: passed with status 0, on the diff " in verified.stderr

    assert ctl("apply", "try").stdout == "modified  hello.sh\n"
    assert script.read_text() == "echo Hello\n"
    ctl("undo", "--yes")
    assert script.read_text() == "echo Helo\n"
    ctl("apply", "try")

    ctl("rm", "demo")
    ctl("rm", "--force", "try")
    ctl("secret", "rm", "anthropic")
    ctl("checkpoints", "--delete", "all")
    assert script.read_text() == "echo Hello\n"
    assert alice.json("list") == [] and alice.json("checkpoints", cwd=demo) == []

"""An installed sandboxd on Debian's kernel."""


def test_doctor_passes(alice):
    findings = {finding["name"]: finding for finding in alice.json("doctor")}
    assert {finding["status"] for finding in findings.values()} == {"ok"}, findings
    assert "sandbox" in findings and "cloud" in findings["kernel"]["detail"]


def test_sandbox_hides_the_home_and_writes_the_project(alice, bob):
    secret = alice.home / "secret"
    alice.run("sh", "-c", f"echo dummy >{secret}; echo given >input")
    assert alice.start("box")["state"] == "running"
    assert "No such file" in alice.exec("box", "cat", secret, status=1).stderr
    assert alice.sh("box", "ls /home; cat input; echo made >output; echo private >~/note") == "alice\ngiven\n"
    assert alice.run("sh", "-ec", "cat output; stat -c %U output; test ! -e ~/note").stdout == "made\nalice\n"
    assert bob.json("list") == []


def test_blocked_connection_and_lookup_are_reported(alice):
    alice.start("box", "--allow", "allowed.test")
    # The guest has no network, so a failure alone would prove nothing.
    assert "blocked 203.0.113.9:80: no rule" in alice.exec("box", "curl", "-sS", "http://203.0.113.9/", status=7).stderr
    assert "blocked unlisted.test" in alice.exec("box", "getent", "hosts", "unlisted.test", status=2).stderr
    assert alice.sh("box", "getent hosts allowed.test").startswith("198.18.")
    log = alice.ctl("log", "box").stdout
    assert "203.0.113.9" in log and "unlisted.test" in log


def test_idle_daemon_uses_next_to_no_cpu(guest, alice):
    alice.start("box")
    usage = "sed -n 's/^usage_usec //p' /sys/fs/cgroup/system.slice/sandboxd.service/cpu.stat"
    before, after = map(int, guest.sh(f"{usage}; sleep 3; {usage}").split())
    assert after - before < 600_000

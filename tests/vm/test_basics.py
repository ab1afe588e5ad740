"""An installed sandboxd on Debian's kernel."""
import json


def test_doctor_passes(alice):
    findings = {finding["name"]: finding for finding in alice.json("doctor")}
    assert {finding["status"] for name, finding in findings.items() if name not in ("vm", "gvisor")} == {"ok"}, findings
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
    assert alice.sh("box", "getent hosts allowed.test").startswith("29.181.64.")
    log = alice.ctl("log", "box").stdout
    assert "203.0.113.9" in log and "unlisted.test" in log
    denials = [json.loads(line) for line in alice.ctl("log", "box", "--denied", "--json").stdout.splitlines()]
    assert {(entry["host"], entry["program"]) for entry in denials if "host" in entry} >= {
        ("203.0.113.9", "/usr/bin/curl"), ("unlisted.test", "/usr/bin/getent")}
    alice.exec("box", "sh", "-c", "cd /tmp; /bin/false; exit 3", status=3)
    shell, child = map(json.loads, alice.ctl("log", "box", "--tree", "--json").stdout.splitlines()[-2:])
    assert (shell["exit_status"], child["exit_status"], child["parent_id"]) == (3, 1, shell["program_id"])
    assert (child["program"], child["cwd"]) == ("/usr/bin/false", "/tmp")


def test_idle_daemon_uses_next_to_no_cpu(guest, alice):
    alice.start("box")
    usage = "sed -n 's/^usage_usec //p' /sys/fs/cgroup/system.slice/sandboxd.service/cpu.stat"
    before, after = map(int, guest.sh(f"{usage}; sleep 3; {usage}").split())
    assert after - before < 600_000


def test_set_id_file_from_a_nested_sandbox_stays_empty(alice):
    script = """import ctypes, os, struct
how = struct.pack("QQQ", os.O_RDWR | os.O_CREAT, 0o4755, 0)
written, cut, allocated = (ctypes.CDLL(None).syscall(437, -100, name, how, len(how)) for name in (b"a", b"b", b"c"))
os.write(written, b"x"), os.ftruncate(cut, 1), os.posix_fallocate(allocated, 0, 1)"""
    alice.ctl("run", "--nested", "--", "unshare", "--map-root-user", "python3", "-Sc", script)
    assert alice.run("stat", "-c", "%s %a", "a", "b", "c").stdout == "1 755\n" * 3


def test_guard_hides_and_keeps_hooks_private(alice):
    alice.run("sh", "-ec", "mkdir -p .git/hooks .git/objects .git/refs; echo ref: refs/heads/a >.git/HEAD; echo dummy >.env")
    alice.start("box")
    alice.run("sed", "-i", "s/x/y/", ".env")
    assert "not permitted" in alice.exec("box", "cat", ".env", status=1).stderr
    alice.sh("box", "echo x | tee .git/hooks/pre-commit .git/ORIG_HEAD; test -e .git/hooks/pre-commit")
    alice.run("sh", "-ec", "test -e .git/ORIG_HEAD; test ! -e .git/hooks/pre-commit; rm -r .git .env")

"""Creating, finding, stopping and removing, and what happens when something breaks."""
import json
import os
import subprocess
from pathlib import Path

import pytest

from harness import PREFIX, STATE, eventually, host, kill_daemon, leftovers, pids, replaced, steady, units


def test_start_creates_then_resumes(alice):
    sandbox = alice.start("--template", "python")
    assert [steady(listed) for listed in alice.json("list")] == [sandbox]
    assert alice.json("list")[0].keys() == alice.json("status").keys()
    assert {key: sandbox[key] for key in ("name", "state", "template", "workspace")} == {
        "name": "project", "state": "running", "template": "python", "workspace": str(alice.project)}
    assert host("ps", "-o", "comm=", "-p", str(sandbox["leader"])) == "sandbox-init\n"
    alice.sh("echo kept >~/file; touch /tmp/gone")
    alice.ctl("stop")
    assert alice.json("status")["state"] == "stopped"
    eventually(lambda: units() == [f"sandbox-{sandbox['id']}-archive.timer"])
    assert alice.start()["id"] == sandbox["id"]
    assert alice.sh("cat ~/file; ls /tmp") == "kept\n"


def test_names(alice):
    assert alice.start(cwd=alice.folder("other/project"))["name"] == "project"
    assert alice.start()["name"] == "project-2"
    alice.start("named")
    assert alice.json("status", cwd=alice.folder("project/deep/er"))["name"] == "project-2"
    assert alice.start("named", cwd="/")["workspace"] == str(alice.project)
    alice.start("second")
    alice.ctl("rm", "project-2")
    assert "named, second" in alice.refused("status")
    assert "has no sandbox" in alice.refused("exec", "--", "true", cwd=alice.home)
    assert "no sandbox named 'nope'" in alice.refused("stop", "nope")
    assert "not a valid sandbox name" in alice.refused("start", "../x")


def test_simultaneous_starts_make_one_sandbox(alice):
    clients = [alice.spawn("start") for _ in range(8)]
    assert {client.communicate(timeout=180)[0] for client in clients} == {"project\n"}
    assert len(alice.json("list")) == 1


def test_contradicting_options_are_an_error(alice):
    docs = alice.folder("docs")
    options = ["--template", "c", "--allow", "a.test", "--read-only", docs, "--env", "A=1"]
    sandbox = alice.start(*options)
    assert alice.start("project", *options, "--allow", "A.TEST.", "--workspace", ".") == sandbox
    for option in (["--template", "base"], ["--allow", "b.test"], ["--read-write", docs], ["--env", "A=dummy-secret"],
                   ["--workspace", docs]):
        message = alice.refused("start", "project", *option)
        assert option[0] in message and "dummy-secret" not in message
        assert f"sandboxctl {'mount' if option[0] == '--read-write' else 'set'} project" in message
    assert steady(alice.json("status")) == sandbox


@pytest.mark.parametrize("argv, message", [
    (["strat"], "nearest is 'start'"), (["start", "--templat", "c"], "nearest is --template"),
    (["start", "--allow"], "needs a value"), (["exec", "ls"], "after --"), (["rm"], "needs a name"),
    (["stop", ""], "cannot be empty"), (["start", "--workspace", "missing"], "No such file"),
    (["start", "--env", "=x"], "NAME=VALUE"), (["list", "x"], "too many")])
def test_usage_errors(alice, argv, message):
    assert message in alice.refused(*argv)


def test_stop_gives_a_grace_period(alice):
    alice.start()
    client = alice.background("trap 'sleep 0.5; echo saved; exit 5' TERM; echo ready; while :; do sleep 0.1; done")
    alice.ctl("stop")
    assert client.communicate(timeout=180)[0] == "saved\n" and client.returncode == 5


def test_rm_spares_running_work_and_the_workspace(alice):
    outside = alice.write("outside/file", "text")
    alice.start()
    alice.sh(f"""touch kept; cd; ln -s {outside.parent} link; mkdir locked; touch locked/file; chmod 0 locked
        python3 -c 'import os\nfor _ in range(3000): os.mkdir("deep"); os.chdir("deep")'""")
    client = alice.background("echo ready; sleep 7020")
    assert "still running" in alice.refused("rm", "project")
    alice.ctl("rm", "--force", "--purge", "project")
    assert client.wait(180) == 143 and not pids("^sleep 7020")
    assert outside.exists() and (alice.project / "kept").exists() and alice.json("list") == []


def test_run_leaves_nothing_however_it_ends(alice):
    alice.ctl("run", "--", "sh", "-c", "touch made; sleep 7021 & exit 9", status=9)
    assert alice.json("list") == [] and (alice.project / "made").exists() and not pids("^sleep 7021")
    client = alice.spawn("run", "--", "sh", "-c", "echo ready; sleep 600")
    client.stdout.readline()
    kill_daemon()
    assert [sandbox["ephemeral"] for sandbox in alice.json("list")] == [True]
    client.kill()
    eventually(lambda: not leftovers())


def test_commands_and_statuses_outlive_the_daemon(alice):
    sandbox = alice.start()
    clients = [alice.background(f"echo ready; read line; echo $line; exit {n}", stdin=subprocess.PIPE) for n in (3, 4)]
    host("systemctl", "stop", "sandboxd.service")
    assert clients[0].communicate("one\n", 20)[0] == "one\n" and clients[0].returncode == 3
    assert alice.json("status")["leader"] == sandbox["leader"]
    assert clients[1].communicate("two\n", 20)[0] == "two\n" and clients[1].returncode == 4
    assert [entry["exit_status"] for entry in alice.log() if entry["event"] == "exit"] == [3, 4]


def test_dead_init_is_noticed(alice):
    sandbox = alice.start()
    client = alice.background("echo ready; sleep 600")
    os.kill(sandbox["leader"], 9)
    assert client.wait(180) == 125
    eventually(lambda: alice.json("status")["state"] == "stopped" and sandbox["unit"] not in units())
    alice.sh("true")


@pytest.mark.parametrize("damage, problem", [
    (lambda text: text[:200], "damaged"), (lambda text: text.replace("a.test", "b.test"), "damaged"),
    (lambda text: text.replace("record 1", "record 99"), "newer sandboxd")], ids=["cut", "changed", "newer"])
def test_damaged_record_flags_one_sandbox_and_deletes_nothing(alice, damage, problem):
    home = alice.home_of(alice.start("--allow", "a.test"))
    alice.start("other")
    alice.sh("echo work >~/file")
    alice.ctl("stop")
    record = home.with_name("record")
    with replaced(record, damage(record.read_text())):
        kill_daemon()
        damaged, other = alice.json("list")
        assert (damaged["state"], other["state"]) == ("damaged", "running") and problem in damaged["problem"]
        assert "--force" in alice.refused("rm", damaged["name"])
        assert problem in alice.refused("exec", damaged["name"], "--", "true")
    kill_daemon()
    assert alice.sh("cat ~/file") == "work\n"


@pytest.mark.parametrize("path, text, part", [
    ("share/sandboxd/sandbox.nft", "table broken {", "nftables ruleset"),
    ("share/sandboxd/public-files", None, "file system"),
    ("libexec/sandboxd/sandbox-gateway", None, "gateway"),
    ("libexec/sandboxd/sandbox-init", "#!/bin/sh\nexit 1\n", "init")])
def test_missing_part_is_named_and_nothing_runs_or_stays(alice, policy, path, text, part):
    policy()  # a warm sandbox has had some of them already
    with replaced(PREFIX / path, text):
        assert part in alice.refused("run", "--", "touch", "ran")
        assert part in alice.refused("start")
        assert part in alice.ctl("doctor", status=1).stdout
    assert not (alice.project / "ran").exists() and alice.json("list") == []
    eventually(lambda: not leftovers())


@pytest.mark.parametrize("setting, part", [
    ("PrivateNetwork=no", "net namespace"), ("SystemCallFilter=~seccomp:EINVAL prctl:EINVAL", "privileges"),
    ("SystemCallFilter=~pivot_root:EPERM", "file system"), ("RestrictNamespaces=~pid", "init")])
def test_weakened_unit_is_not_trusted(alice, setting, part):
    sandbox = alice.start()
    alice.ctl("stop")
    folder = f"/run/systemd/system/{sandbox['unit']}.d"
    host("install", "-D", "-m", "644", "/dev/stdin", f"{folder}/test.conf", input=f"[Service]\n{setting}\n")
    host("systemctl", "daemon-reload")
    assert part in alice.refused("exec", "--", "touch", "ran")
    assert not (alice.project / "ran").exists() and alice.json("status")["state"] == "stopped"
    assert host("nft", "list", "ruleset") == "" and list(STATE.glob(f"users/*/{sandbox['id']}/home"))


def test_doctor(alice, carol):
    optional = "limits", "vm", "gvisor"
    assert {finding["status"] for finding in alice.json("doctor") if finding["name"] not in optional} == {"ok"}
    assert "group 'sandbox'" in carol.ctl("doctor", status=1).stdout
    assert "cannot reach the system bus" in alice.ctl(
        "doctor", env={"DBUS_SYSTEM_BUS_ADDRESS": "unix:path=/missing"}, status=1).stdout


def failed_checks(user):
    findings = json.loads(user.ctl("doctor", "--json", status=1).stdout)
    return {found["name"]: f"{found['detail']}; {found['advice']}" for found in findings if found["status"] == "failed"}


@pytest.mark.parametrize("program", ["sandbox-checkpoint", "sandbox-undo", "sandbox-planner"])
def test_doctor_names_a_missing_program(alice, program):
    with replaced(PREFIX / "libexec/sandboxd" / program, None):
        assert f"{program} is missing; install sandboxd again" in failed_checks(alice)["installation"]


def test_doctor_notices_that_fuse_is_missing(alice):
    with replaced(Path("/dev/fuse"), None):
        assert "modprobe fuse" in failed_checks(alice)["fuse"]


@pytest.mark.parametrize("answer", ["ENOSYS", "EINVAL"])
def test_doctor_notices_a_kernel_without_permission_events(alice, answer):
    setting = Path("/run/systemd/system/sandboxd.service.d/fanotify.conf")
    setting.parent.mkdir(parents=True, exist_ok=True)
    setting.write_text(f"[Service]\nSystemCallFilter=\nSystemCallFilter=~fanotify_mark:{answer}\n")
    try:
        host("systemctl", "daemon-reload")
        host("systemctl", "restart", "sandboxd.service")
        assert "CONFIG_FANOTIFY_ACCESS_PERMISSIONS" in failed_checks(alice)["fanotify"]
    finally:
        setting.unlink()
        host("systemctl", "daemon-reload")
        host("systemctl", "restart", "sandboxd.service")


def test_moving_folders_during_rm_deletes_nothing_else(alice, bob):
    home = alice.home_of(sandbox := alice.start())
    kept = bob.home_of(bob.start())
    busy = home / f"x/deleting/{sandbox['id']}/home/busy"
    for folder in busy, home / "x/users/file":
        folder.mkdir(parents=True)
    for n in range(20000):
        (busy / str(n)).touch()
    top, inner, before = os.open(home, os.O_RDONLY), os.open(busy.parent, os.O_RDONLY), busy.stat().st_mtime_ns
    client = alice.spawn("rm", "--purge", "project")
    while client.poll() is None and os.stat("busy", dir_fd=inner).st_mtime_ns == before:
        pass
    os.rename("busy", "busy", src_dir_fd=inner, dst_dir_fd=top)
    client.wait(60)
    assert kept.exists() and alice.json("list") == []
    kill_daemon()  # which empties the deletion queue again

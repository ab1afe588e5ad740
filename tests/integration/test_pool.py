"""What is started ahead, or ended afterwards, to keep a user from waiting. None of it may change what a sandbox is."""
import os
import re
import signal
from pathlib import Path

import pytest

from harness import RUN, eventually, host, journal, kill_daemon, leftovers, unit_property, warm
from sites import Site
from testhost import V4

CONFINEMENT = """grep -E '^(Uid|Gid|Groups|Cap...|NoNewPrivs|Seccomp|Seccomp_filters|Umask|Sig(Blk|Ign)):' /proc/self/status
cat /proc/self/limits; ls /proc/self/fd; readlink /proc/self/ns/* /proc/self/root; cut -d' ' -f2,3 /proc/mounts"""


@pytest.fixture(autouse=True)
def empty_pools(policy):
    policy()
    eventually(lambda: not warm())


def members(unit):
    group = unit_property(unit, "ControlGroup")
    return Path(f"/sys/fs/cgroup{group}/cgroup.procs").read_text().split() if group else []


def spare(sandbox_id, number):
    """The process that waits to become that command."""
    return int(eventually(lambda: members(f"sandbox-{sandbox_id}-{number}.scope"))[0])


def pool(user, size=2):
    """Waits until it is full and ready."""
    def ids():
        return sorted(id for id, owner in warm().items() if owner == user.uid)
    eventually(lambda: len(ids()) == size)
    for id in ids():
        spare(id, 1)
        eventually(lambda: unit_property(f"sandbox-{id}-gateway.socket", "ActiveState") == "active")
    return ids()


def filled(user, size=2):
    user.ctl("run", "named", "--", "true")  # which no standby follows, to take one of them
    return pool(user, size)


def test_a_warm_sandbox_goes_to_its_own_user_once(alice, bob):
    ready = filled(alice)
    assert alice.json("list") == []
    assert bob.start()["id"] not in ready
    first = alice.start()
    alice.sh("touch ~/mark /tmp/mark")
    alice.ctl("rm", "project")
    second = alice.start()
    assert sorted([first["id"], second["id"]]) == ready
    alice.sh("test ! -e ~/mark; test ! -e /tmp/mark")
    assert not set(pool(alice)) & set(ready)


def test_a_claimed_sandbox_is_as_confined_and_audited_as_a_cold_one(alice):
    cold = alice.start("cold")
    ready = pool(alice)
    assert journal(f"SANDBOX_ID={ready[0]}") == []
    claimed = alice.start("claimed")
    assert cold["id"] not in ready and claimed["id"] in ready
    seen = [re.sub(r"\[\d+\]", "", alice.sh(CONFINEMENT, name)) for name in ("cold", "claimed")]
    assert seen[0] == seen[1] and "NoNewPrivs:\t1" in seen[0] and "CapEff:\t0000000000000000" in seen[0]
    for name in "cold", "claimed":
        eventually(lambda: [entry["event"] for entry in alice.log(name) if "program_id" not in entry][-4:] == [
            "create", "start", "exec", "exit"])
        assert alice.log(name, "--tree")[0]["parent_id"] == 0


def test_a_claimed_sandbox_has_its_own_rules_and_limits(alice, far):
    alice.start("wide", "--allow", "allowed.test", "--allow", f"{V4}:80", "--auto-stop", "2h")
    ready = pool(alice)
    narrow = alice.start("narrow", "--allow", "sibling.test")
    assert narrow["id"] in ready
    for place in "allowed.test", V4:
        alice.sh(f"curl -fsS {place}", "wide")
        alice.fails(f"curl -fsS {place}", "narrow")
    alice.sh("curl -fsS sibling.test", "narrow")


def test_each_warm_sandbox_has_an_authority_of_its_own(alice, far):
    Site(far, "index.test", key=None)
    rule = "--allow", "GET index.test/elsewhere"
    alice.start("cold", *rule)
    ready = pool(alice)
    made = {id: eventually(lambda: (RUN / id / "authority").exists() and (RUN / id / "authority").read_text())
            for id in ready}
    assert len(set(made.values())) == len(ready)
    claimed = alice.start("claimed", *rule)["id"]
    assert (RUN / claimed / "authority").read_text() == made[claimed]
    assert "403" in alice.fails("curl -fsS https://index.test/", "claimed")


def test_a_pool_is_no_permission(alice):
    ready = filled(alice)
    alice.write("bin/npm", "#!/bin/sh\ntouch ~/asked\n", 0o755)
    asking = ("run", "named", "--allow", "@npm", "--", "true")
    env = {"PATH": f"{alice.home}/bin:/usr/bin:/bin"}
    host("gpasswd", "--delete", "alice", "sandbox")
    try:
        assert "sandbox" in alice.refused(*asking, env=env, groups=[alice.gid])
        assert pool(alice) == ready and not (alice.home / "asked").exists()
    finally:
        host("gpasswd", "--add", "alice", "sandbox")
    alice.ctl(*asking, env=env, status=None)
    assert (alice.home / "asked").exists() and alice.start()["id"] in ready


@pytest.mark.parametrize("size", [1, 4])
def test_the_administrator_sizes_the_pool(alice, policy, size):
    before = filled(alice)
    policy(f"WarmSandboxes={size}")
    eventually(lambda: not set(warm()) & set(before))
    ready = filled(alice, size)
    assert alice.start()["id"] in ready


def test_no_pool_and_no_waiting_worker_at_size_zero(alice, policy):
    filled(alice)
    assert host("pgrep", "-x", "sandbox-worker")
    assert host("pgrep", "-x", "sandbox-planner")
    policy("WarmSandboxes=0")
    eventually(lambda: not warm())
    alice.start()
    spare(alice.json("status")["id"], int(alice.detach("true")) + 1)
    assert not warm()
    eventually(lambda: not host("pgrep", "-x", "sandbox-worker", check=False))
    eventually(lambda: not host("pgrep", "-x", "sandbox-planner", check=False))


def test_an_unused_pool_goes_away(alice, policy):
    policy("WarmTime=3s")
    alice.ctl("run", "--", "true")
    eventually(warm)
    eventually(lambda: not list(RUN.glob("*")) and not leftovers())


def test_a_warm_sandbox_that_died_is_made_anew(alice):
    for id in filled(alice):
        host("systemctl", "kill", "--signal=KILL", f"sandbox-{id}.service")
        eventually(lambda: unit_property(f"sandbox-{id}.service", "MainPID") == "0")
    assert alice.ctl("run", "--", "echo", "ran").stdout == "ran\n"
    alice.start()
    assert alice.sh("echo ran") == "ran\n"


def test_the_next_daemon_clears_the_pool_and_keeps_what_was_claimed(alice):
    filled(alice)
    kept = alice.start()
    alice.sh("echo work >~/file")
    ready = pool(alice)
    waiting = [spare(id, 1) for id in ready]
    kill_daemon()
    eventually(lambda: [folder.name for folder in RUN.glob("*")] == [kept["id"]])
    assert not any(Path("/proc", str(pid)).exists() for pid in waiting)
    assert alice.sh("cat ~/file") == "work\n"


def last_pid(user):
    return int(eventually(lambda: [entry for entry in user.log() if entry["event"] == "exec"])[-1]["pid"])


def test_the_spare_becomes_the_next_command_and_is_confined_as_a_fork_is(alice):
    sandbox = alice.start()
    alice.sh("true")
    waiting = spare(sandbox["id"], 2)
    assert alice.json("status")["commands"] == 0 and alice.json("status")["usage"]["tasks"] == 0
    taken = alice.sh(CONFINEMENT)
    assert last_pid(alice) == waiting
    waiting = spare(sandbox["id"], 3)
    os.kill(waiting, signal.SIGKILL)
    eventually(lambda: not Path("/proc", str(waiting)).exists())
    assert alice.sh(CONFINEMENT) == taken
    assert last_pid(alice) != waiting


@pytest.mark.parametrize("name", ["STOP", "TERM", "KILL"])
def test_a_command_that_signals_everything_leaves_the_next_unharmed(alice, name):
    sandbox = alice.start()
    client = alice.background(f"echo; read go; kill -{name} -1", stdin=-1)
    spare(sandbox["id"], 2)
    client.communicate("\n")
    assert alice.sh("echo ran") == "ran\n"


def test_a_command_cannot_reach_into_the_spare(alice):
    sandbox = alice.start()
    client = alice.background("sleep 100 & echo; read spare; for pid in $! $spare; do "
                              "ls /proc/$pid/fd >/dev/null && exec 3</proc/$pid/mem && echo $pid; done; kill $!", stdin=-1)
    status = Path(f"/proc/{spare(sandbox['id'], 2)}/status").read_text()
    inside = re.search(r"NSpid:.*\s(\d+)\n", status)[1]
    reached, errors = client.communicate(f"{inside}\n")
    assert len(reached.split()) == 1 and inside not in reached.split() and "Permission denied" in errors


def test_the_spare_keeps_no_sandbox_busy(alice):
    sandbox = alice.start()
    alice.sh("true")
    waiting = spare(sandbox["id"], 2)
    alice.ctl("pause")
    assert alice.sh("echo ran") == "ran\n" and last_pid(alice) == waiting
    waiting = spare(sandbox["id"], 3)
    alice.ctl("rm", "project")
    assert not Path("/proc", str(waiting)).exists()


def test_the_spare_outlasts_the_daemon(alice):
    sandbox = alice.start()
    alice.sh("true")
    waiting = spare(sandbox["id"], 2)
    alice.sh("true")
    waiting = spare(sandbox["id"], 3)
    alice.ctl("pause")  # by then the daemon has finished parking it
    kill_daemon()
    assert alice.sh("echo ran") == "ran\n"
    assert last_pid(alice) == waiting


def test_a_throwaway_has_ended_when_run_returns(alice):
    filled(alice)
    alice.ctl("run", "--", "sh", "-c", "(while :; do date +%N >beat; done) >/dev/null 2>&1 & until [ -e beat ]; do :; done")
    assert not host("pgrep", "-f", "date [+]%N", check=False)
    alice.ctl("run", "--", "true")
    assert alice.json("list") == []
    eventually(lambda: not leftovers())


def test_a_change_of_git_settings_reaches_the_next_sandbox(alice, bob):
    def name(user):
        return user.ctl("run", "--", "git", "config", "user.name").stdout.strip()
    alice.write(".gitconfig", "[include]\npath = .more\n")
    bob.write(".gitconfig", "[include]\npath = .more\n")
    bob.write(".more", "[user]\nname = Bob\n")
    for wanted in "Alice", "Alice", "Alicia":
        alice.write(".more", f"[user]\nname = {wanted}\n")
        assert (name(alice), name(bob)) == (wanted, "Bob")

"""What is particular to --isolation gvisor."""
from pathlib import Path

import pytest

from conftest import RUNSC
from guest_programs import check_programs, started
from harness import eventually, host, kill_daemon
from test_files import watch
from test_images import INSTALL, repository  # noqa: F401
from test_planted import COMMIT, PLANT, host_runs_it, repo  # noqa: F401
from test_vm import WATCHER

OLD_RUNSC = """#!/bin/sh
test "$1" = --version && echo 'runsc version 0.0~20221219.0' || sleep 60
"""
# Stands for a runsc that has been broken into: once its sandbox runs, it tries what it did while it started.
PRYING_RUNSC = f"""#!/bin/sh
test "$1" = --version && exec {RUNSC} "$@"
pry() {{ unshare -m true && echo namespace; unshare -m mount -t tmpfs none /run && echo mount; echo end; }}
(pry >/guest/tmp/before; until test -e /guest/tmp/go; do sleep 0.05; done; pry >/guest/tmp/after) 2>/dev/null &
until grep -qs end /guest/tmp/before; do sleep 0.05; done
exec {RUNSC} "$@"
"""
# Stands for a runsc that is starting a process, and so doesn't survive systemd's signals.
BRITTLE_RUNSC = f"""#!/bin/sh
test "$1" = --version && exec {RUNSC} "$@"
(trap 'kill -9 $$' URG; while :; do sleep 0.05; done) &
exec {RUNSC} "$@"
"""


@pytest.fixture
def runsc_script(gvisor, policy):
    script = Path("/opt/runsc")

    def install(text):
        script.write_text(text)
        script.chmod(0o755)
        policy(f"Runsc={script}", name="sandboxd.conf.d/gvisor.conf")
    yield install
    script.unlink()


def test_commands_run_on_gvisors_kernel_as_the_owner_and_as_root(alice, gvisor):
    assert alice.start("--isolation", "gvisor")["isolation"] == "gvisor"
    assert [finding["status"] for finding in alice.json("doctor") if finding["name"] == "gvisor"] == ["ok"]
    assert "gVisor" in alice.sh("dmesg") and alice.sh("uname -r") != host("uname", "-r")
    seen = alice.sh("id -u; sudo id -u; sudo touch by-root; stat -c %u by-root")
    assert seen.split() == [str(alice.uid), "0", str(alice.uid)]
    assert alice.sh("id -u", "--root") == "0\n" and (alice.project / "by-root").stat().st_uid == alice.uid
    alice.fails("sudo touch /usr/planted")
    check_programs(alice)
    assert alice.log("--event", "lost") == []
    alice.sh(r"/bin/true $(printf '\377')")
    eventually(lambda: [entry["count"] for entry in alice.log("--event", "lost")] == [1])
    alice.sh("kill -9 -1 || true; pkill loader || true")
    job = alice.detach("until test -e go; do sleep 0.1; done; echo went")
    eventually(lambda: "until test -e go" in str(alice.log("--tree")))  # a crash would lose what is not yet written
    kill_daemon()
    alice.write("project/go", "")
    assert alice.ctl("logs", "--follow", job).stdout == "went\n"
    assert str(started(alice, "sh -c 'until test -e go")["process"]) == job
    alice.ctl("set", "--tasks", "10")
    alice.sh("for n in 1 2 3; do sleep 0.1 & done; wait")
    assert "fork" in alice.fails("for n in $(seq 20); do sleep 600 & done").lower()


def test_what_it_lacks_is_refused_by_name(alice, nothing_left, gvisor, policy):
    for option in "--containers", "--gpu", "--allow-32-bit":
        assert option in alice.refused("run", "--isolation", "gvisor", option, "--", "true")
    assert "ordinary user" in nothing_left["root"].refused("run", "--isolation", "gvisor", "--", "true")
    alice.start("--isolation", "gvisor", "--nested")
    assert alice.json("status")["weakened"] == [] and alice.sh("unshare -r id -u") == "0\n"
    for argv in ("snapshot", "--memory"), ("suspend",):
        assert "has --isolation gvisor" in alice.refused(*argv)
    assert "cannot be weakened" in alice.refused("set", "--isolation", "namespaces")
    policy("Runsc=/opt/nothing", name="sandboxd.conf.d/gvisor.conf")
    assert "/opt/nothing" in alice.refused("run", "--isolation", "gvisor", "--", "true")


def test_it_ranks_between_the_others(alice, gvisor, policy):
    alice.start("plain")
    alice.sh("echo kept >~/file", "plain")
    alice.ctl("stop", "plain")
    policy("MinimumIsolation=gvisor")
    assert "forbids --isolation namespaces" in alice.refused("run", "--isolation", "namespaces", "--", "true")
    assert "gVisor" in alice.ctl("run", "--", "dmesg").stdout
    assert "requires --isolation gvisor" in alice.refused("exec", "plain", "--", "true")
    alice.ctl("set", "plain", "--isolation", "gvisor")
    assert alice.sh("cat ~/file", "plain") == "kept\n"
    policy("MinimumIsolation=vm")
    assert "forbids --isolation gvisor" in alice.refused("run", "--isolation", "gvisor", "--", "true")


def test_old_runsc_is_refused(alice, runsc_script):
    runsc_script(OLD_RUNSC)
    assert "2024 or later" in alice.refused("run", "--isolation", "gvisor", "--", "true")


def test_runsc_can_mount_only_while_it_starts(alice, runsc_script):
    runsc_script(PRYING_RUNSC)
    alice.start("--isolation", "gvisor")
    seen = alice.sh("touch /tmp/go; until grep -qs end /tmp/after; do sleep 0.05; done; cat /tmp/before /tmp/after")
    assert seen.split() == ["namespace", "mount", "end", "end"]


def test_guard_and_shares_reach_the_file_server(alice, gvisor):
    alice.run("sh", "-ec", "git init -q; git config user.name a; git config user.email a@example.test; echo dummy >.env")
    other = alice.write("other/file", "shared\n").parent
    alice.start("--isolation", "gvisor")
    assert alice.ctl("exec", "--", "sh", "-ec", "echo text >file; git add .; git commit -qm first; ls -l .env").stderr == ""
    assert alice.run("git", "log", "--format=%s", "--name-only").stdout.split() == ["first", "file"]
    assert ".env is hidden" in alice.fails("cat .env")
    for script in "rm .env", "mv .env shown":
        alice.fails(script)
    alice.sh("truncate -s 0 .env || true; mkdir api; echo own >api/.env; echo evil >.git/hooks/pre-commit")
    assert alice.sh("cat api/.env") == "own\n" and (alice.project / ".env").read_text() == "dummy\n"
    assert not (alice.project / ".git/hooks/pre-commit").exists()
    alice.write("project/.env.local", "later\n")
    alice.fails("cat .env.local")
    alice.fails("rm .env.local")

    alice.ctl("mount", other)
    assert alice.sh(f"cat {other}/file; cp /usr/bin/true {other}/built") == "shared\n"
    alice.run(other / "built")
    alice.ctl("unmount", other)
    alice.fails(f"cat {other}/file")


def test_watchers_hear_of_the_hosts_changes(alice, gvisor):
    alice.start("--isolation", "gvisor")
    job = alice.ctl("exec", "--detach", "--", "python3", "-c", WATCHER, ".").stdout.strip()
    eventually(lambda: alice.write("project/saved", "text") and "saved" in alice.ctl("logs", job).stdout)

    client = watch(alice, ".")
    for script, line in ("mkdir new; : >new/file", "create new/file\n"), ("rm saved", "delete saved\n"):
        alice.run("sh", "-ec", script)
        assert line in iter(client.stdout.readline, "")
    client.kill()
    client.communicate()


def test_image_has_a_root_that_installs_packages(dave, gvisor, repository):  # noqa: F811
    dave.start("--image", "debian", "--isolation", "gvisor", "--allow", "index.test")
    dave.sh(INSTALL)
    assert dave.sh("sudo useradd other; sudo -u other id -un; touch own; stat -c %U /etc/shadow own").split() == [
        "other", "root", "dave"]
    dave.fails("cat /etc/shadow")
    assert (dave.project / "own").stat().st_uid == dave.uid


def test_a_stop_gives_commands_their_grace_before_runsc_is_signalled(alice, runsc_script):
    runsc_script(BRITTLE_RUNSC)
    alice.start("--isolation", "gvisor")
    command = alice.background("trap 'sleep 1; exit 7' TERM; echo ready; sleep 600 & wait")
    alice.ctl("stop")
    command.communicate(timeout=180)
    assert command.returncode == 7


@pytest.mark.parametrize("folder", ["linked", "project/sub", "bare.git/main"])
def test_a_git_folder_outside_the_workspace_works_and_is_guarded(alice, gvisor, repo, folder):  # noqa: F811
    alice.run("sh", "-ec", """mkdir sub; git worktree add -q ../linked; git clone -q --bare . ../bare.git
        git -C ../bare.git worktree add -q main""")
    tree = alice.home / folder
    alice.run("git", "config", "core.fsmonitor", tree / "watch", cwd=tree)
    script = PLANT.replace("~/project/", "") + f"touch new; git add new; {COMMIT}; cp program watch"
    alice.ctl("run", "--isolation", "gvisor", "--", "sh", "-ec", script, cwd=tree)
    assert not host_runs_it(alice, f"cd {tree}; git ls-files --error-unmatch new; git status")
    alice.run("sh", "-ec", script, cwd=tree)
    assert host_runs_it(alice, f"cd {tree}; git status")

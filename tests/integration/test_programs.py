"""Every program that starts in a sandbox is recorded, by the host's kernel."""
import contextlib
import os
import signal
from pathlib import Path

import pytest

import admin
from harness import STATE, eventually, host, journal, kill_daemon, mounted, pids, unit_property
from images import busybox_root, import_image

PINS = Path("/sys/fs/bpf/sandboxd-1")
REPEAT = "i=0; while [ $i -lt {} ]; do i=$((i + 1)); {}; done"


def listed(user, *argv):
    """From the sandbox's own file."""
    return user.log("--tree", *argv)


def entries(user, *argv):
    return user.log("--event", "program", *argv)


def one(programs, command):
    found = [program for program in programs if program.get("command") == command]
    assert len(found) == 1, (command, programs)
    return found[0]


def statuses(sandbox):
    """By each program's command, from the journal."""
    found = journal("_UID=0", "_SYSTEMD_UNIT=sandboxd.service", f"SANDBOX_ID={sandbox['id']}")
    ends = {entry["SANDBOX_PROGRAM_ID"]: int(entry["SANDBOX_EXIT_STATUS"]) for entry in found
            if entry["SANDBOX_EVENT"].startswith("program") and "SANDBOX_EXIT_STATUS" in entry}
    return {entry["SANDBOX_COMMAND"]: ends.get(entry["SANDBOX_PROGRAM_ID"]) for entry in found
            if entry["SANDBOX_EVENT"] == "program"}


@contextlib.contextmanager
def daemon_frozen():
    daemon = int(unit_property("sandboxd.service", "MainPID"))
    os.kill(daemon, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(daemon, signal.SIGCONT)


def test_who_started_what_and_how_it_ended(alice):
    alice.write("project/keep", "")
    alice.write("project/sub/script", "#!/bin/sh\nsh -c 'kill $$'\n(env false) & wait\nexec sleep 0.7\n", 0o755)
    sandbox = alice.start("--env", "KEY=dummy-secret")
    alice.sh("true")
    alice.sh("rm keep; cd sub; absent || ./script 'a b' ''; exit 3", status=3)

    for programs in entries(alice), listed(alice):
        top = one(programs, "sh -ec 'rm keep; cd sub; absent || ./script '\\''a b'\\'' '\\'''\\''; exit 3'")
        removal, script = one(programs, "rm keep"), one(programs, "/bin/sh ./script 'a b' ''")
        assert (top["parent_id"], top["process"], top["program"], top["source"]) == (0, 2, "/usr/bin/dash", "kernel")
        assert (removal["parent_id"], removal["program"]) == (top["program_id"], "/usr/bin/rm")
        assert removal["cwd"] == str(alice.project)
        assert (script["program"], script["cwd"]) == ("/usr/bin/dash", str(alice.project / "sub"))
        assert one(programs, "env false")["parent_id"] == one(programs, "sleep 0.7")["parent_id"] == script["program_id"]
        assert one(programs, "false")["parent_id"] == one(programs, "env false")["program_id"]
        assert [program["program_id"] for program in programs] == list(range(1, 9))
        assert {program["process"] for program in programs[1:]} == {2} and "dummy-secret" not in str(programs)
    assert [program["exit_status"] for program in listed(alice)] == [0, 3, 0, 0, 143, 1, 1, 0]
    assert list(statuses(sandbox).values()) == [0, 3, 0, 0, 143, 1, 1, 0]


def test_odd_arguments_and_paths_stay_text(alice):
    alice.start()
    deep = "/".join(["d" * 200] * 25)
    alice.ctl("exec", "--", "bash", "-ec", r"""
        /bin/true $'a\tb\nend\t1\t1\t9\\' $'\xff\e[2J'; /bin/true long $(printf %09000d 0)
        cp /bin/true $'/tmp/t\nx'; $'/tmp/t\nx' named; cd /tmp
        for part in ${0//\// }; do mkdir $part; cd $part; done; /bin/true deep; exit 4""", deep, status=4)
    for programs in entries(alice), listed(alice):
        one(programs, r"/bin/true 'a\x09b\x0aend\x091\x091\x099\' '\xff\x1b[2J'")
        assert one(programs, r"'/tmp/t\x0ax' named")["program"] == r"/tmp/t\x0ax"
        assert one(programs, "/bin/true deep")["cwd"].startswith(".../ddd")
        long, = [program["command"] for program in programs if program["command"].startswith("/bin/true long")]
        assert long.endswith("0... (cut)") and len(long) < 8300
    assert listed(alice)[0]["exit_status"] == 4


def test_a_program_cannot_pass_for_another(alice):
    alice.write("project/memory.py", "import os\nfd = os.memfd_create('ls')\nos.write(fd, open('/bin/true', 'rb').read())\n"
                "os.execve(fd, ['ls', 'memory'], {})\n")
    alice.start("--nested")
    alice.sh("""cp /bin/true evil; bash -c 'exec -a ls ./evil named'; python3 memory.py
        ln -s evil ls; ./ls linked; cp evil gone; exec 8<gone; rm gone; /proc/self/fd/8 deleted
        bwrap --unshare-all --ro-bind / / --ro-bind evil /usr/bin/ls /usr/bin/ls bound
        bwrap --unshare-all --ro-bind / / --tmpfs /opt --bind . /opt/w --chdir /opt/w /usr/bin/id -u
        unshare -rm sh -ec 'mount -t tmpfs none /usr/sbin; cp evil /usr/sbin/ls; /usr/sbin/ls covered'""")
    programs = listed(alice)
    evil = str(alice.project / "evil")
    assert [one(programs, command)["program"] for command in [
        "ls named", "./ls linked", "/usr/bin/ls bound", "/proc/self/fd/8 deleted", "ls memory", "/usr/sbin/ls covered"]] == [
        evil, evil, evil, f"{alice.project}/gone (deleted)", "(private)/memfd:ls", "(private)/ls"]
    honest = one(programs, "/usr/bin/id -u")
    assert (honest["program"], honest["cwd"]) == ("/usr/bin/id", str(alice.project))


def test_nothing_inside_gets_out_of_sight(alice):
    import_image(alice, "tiny", busybox_root())
    alice.start("--image", "tiny")
    alice.sh("cp /bin/busybox /ls; /ls /bin; ! mount -o bind /ls /bin/busybox", "--root")
    assert one(listed(alice), "/ls /bin")["program"] == "/ls"
    alice.ctl("rm", "project")
    alice.ctl("image", "rm", "tiny")

    alice.start("--nested")
    assert "denied" in alice.fails("unshare -rmC sh -ec 'mount -t cgroup2 none /tmp; mkdir /tmp/own'")
    alice.sh("(setsid env -i sh -c 'sleep 0.1; touch done' >/dev/null 2>&1 &)")
    eventually((alice.project / "done").exists)
    assert one(listed(alice), "touch done")["process"] == 2


def test_debuggers_and_sanitizers_work(alice):
    alice.write("project/leak.c", "#include <stdlib.h>\nvoid *volatile last;\n"
                "int main(void) { for (int i = 0; i < 100; i++) last = malloc(7); }\n")
    alice.start()
    assert "execve" in alice.sh("strace -f -e execve sh -c '/bin/true traced' 2>&1")
    assert "byte(s) leaked in" in alice.sh("gcc -fsanitize=address leak.c -o leak; ! ./leak 2>&1")
    assert one(listed(alice), "/bin/true traced")["exit_status"] == 0


def test_a_build_is_folded_in_the_journal_and_whole_in_the_file(alice):
    alice.start()
    loop = REPEAT.format(500, "/bin/true same; /bin/echo $i >/dev/null")
    alice.sh(f"for job in 1 2 3 4; do ({loop}) & done; wait; id -u")
    programs, folded = listed(alice), entries(alice)
    assert sorted(program["program_id"] for program in programs) == list(range(1, 4003))
    assert {program["exit_status"] for program in programs} == {0}
    assert sum(entry.get("count", 1) for entry in folded) == 4002 and len(folded) < 1000
    assert sum(entry.get("count", 1) for entry in folded if entry["program"] == "/usr/bin/true") == 2000
    assert "count" not in one(folded, "id -u")
    alice.sh("sleep 2; /bin/echo slowly; sleep 1; /bin/echo again")
    assert "count" not in one(entries(alice), "/bin/echo again")


def test_the_policy_chooses(alice, policy):
    policy("AuditPrograms=all")
    sandbox = alice.start()
    alice.sh(REPEAT.format(100, "/bin/true"))
    assert len(entries(alice)) == 101 and sandbox["audit_programs"] == "all"
    waiting = alice.background("echo up; read line; /bin/true unseen; echo; read line; /bin/true seen", stdin=-1)
    policy("AuditPrograms=none")
    alice.sh("/bin/true unseen")
    print(file=waiting.stdin, flush=True)
    waiting.stdout.readline()
    policy()
    waiting.communicate("\n")
    assert [program["command"] for program in listed(alice)[102:]] == ["/bin/true seen"]
    assert [entry["event"] for entry in alice.log() if entry.get("audit_programs") == "none"] == ["policy", "exec"]
    admin.write("[Policy]\nAuditPrograms=off\n")
    assert not admin.reload() and "AuditPrograms= takes all, folded or none" in alice.ctl("doctor", status=None).stdout


def test_without_the_recorder_nothing_runs(alice, policy):
    host("systemctl", "stop", "sandboxd.service")
    assert not PINS.exists()
    with mounted(PINS.parent, "-t", "tmpfs", "none"):
        assert "AuditPrograms=none" in alice.refused("run", "--", "touch", "ran")
        assert "/sys/fs/bpf" in alice.ctl("doctor", status=None).stdout and not (alice.project / "ran").exists()
        policy("AuditPrograms=none")
        alice.ctl("run", "--", "touch", "ran")
    policy()
    alice.ctl("run", "--", "rm", "ran")


@pytest.mark.parametrize("skipped", ["on_", "on_raw_"])
def test_either_kind_of_hook_is_enough(alice, skipped):
    """The kernel may skip one."""
    alice.start()
    alice.sh("true")
    for event in "exec", "fork", "exit":
        (PINS / f"{skipped}{event}").unlink()
    try:
        alice.sh("sleep 0.2; /bin/false || exit 3", status=3)
        assert [(program["parent_id"], program["exit_status"]) for program in listed(alice)] == [
            (0, 0), (0, 3), (2, 0), (2, 1)]
    finally:
        alice.ctl("stop")
        host("systemctl", "restart", "sandboxd.service")


@pytest.mark.parametrize("away", ["stop", "kill"])
def test_the_record_goes_on_while_the_daemon_is_away(alice, away):
    sandbox = alice.start()
    alice.detach("exec sleep 7000")
    waiting = alice.background("echo up; read line; /bin/false meanwhile; echo; read line; exit 5", stdin=-1)
    eventually(lambda: len(listed(alice)) == 3 and len(entries(alice)) == 3)
    host("systemctl", *(["stop"] if away == "stop" else ["kill", "--signal=STOP"]), "sandboxd.service")
    print(file=waiting.stdin, flush=True)
    waiting.stdout.readline()
    if away == "kill":
        kill_daemon()
    eventually(lambda: [program["program"] for program in alice.json("status")["programs"]] == [
        "/usr/bin/sleep", "/usr/bin/dash"])
    waiting.communicate("\n")
    assert [(program.get("exit_status"), "running" in program) for program in listed(alice)] == [
        (None, False), (None, True), (5, False), (1, False)]
    assert list(statuses(sandbox).values()) == [None, None, 5, 1]

    alice.ctl("stop")
    alice.sh("true")
    assert [(program["program_id"], program["exit_status"]) for program in listed(alice)] == [
        (1, 143), (2, 143), (3, 5), (4, 1), (5, 0)]


def test_what_cannot_be_recorded_does_not_run_and_neighbours_go_on(alice, bob):
    alice.start()
    bob.start()
    flood = alice.background("echo up; read line; big=$(printf %08000d 0); n=0; while /bin/true $big; do n=$((n + 1)); done"
                             "; touch ran $big; echo $n; read line; touch later", stdin=-1)
    neighbour = bob.background("echo up; read line; /bin/echo fine", stdin=-1)
    with daemon_frozen():
        print(file=flood.stdin, flush=True)
        count = int(flood.stdout.readline())
        print(file=neighbour.stdin, flush=True)
        assert neighbour.stdout.readline() == "fine\n"
    eventually(lambda: alice.log("--event", "lost"))
    assert "could not be recorded" in flood.communicate("\n")[1] and neighbour.wait(60) == 0
    assert sorted(path.name for path in alice.project.iterdir()) == ["later"]
    programs = listed(alice)
    assert count > 800 and sum(program.get("program") == "/usr/bin/true" for program in programs) == count
    assert [(loss["count"], loss["reason"]) for loss in programs if loss["event"] == "lost"] == [(2, "stopped")]


def test_a_backlog_costs_a_neighbour_that_stops_nothing(alice, bob):
    alice.start()
    his = bob.start("--nested")
    flood = alice.background("echo up; read line; big=$(printf %08000d 0 | tr 0 '\\377'); "
                             + REPEAT.format(700, '/bin/true $i "$big"') + "; echo; read line", stdin=-1)
    last = bob.background("echo up; read line; unshare -rm /bin/echo marker; read line", stdin=-1)
    host("systemctl", "stop", "sandboxd.service")
    for client in flood, last:
        print(file=client.stdin, flush=True)
        assert client.stdout.readline()
    host("systemctl", "stop", his["slice"])
    assert bob.state() == "stopped"
    for programs in listed(bob), entries(bob):
        assert one(programs, "/bin/echo marker")["program"].startswith("(unknown)/")
    assert sum(program["program"] == "/usr/bin/true" for program in listed(alice)) == 700
    flood.kill()
    last.kill()


def test_the_file_is_bounded_and_keeps_what_runs(alice):
    sandbox = alice.start("--disk", "16M")
    alice.detach("exec sleep 7000")
    # Each backslash takes two bytes of the file.
    alice.ctl("exec", "--", "sh", "-ec", REPEAT.format(4400, '/bin/true "$0"') + "; id -u", "\\" * 8000)
    programs = listed(alice)
    files = list((STATE / "users" / str(alice.uid) / sandbox["id"]).glob("programs*"))
    assert len(files) == 2 and all(file.stat().st_size <= 32 << 20 for file in files)
    assert programs[0]["reason"] == "dropped" and programs[0]["count"] + len(programs) - 1 == 4404
    assert one(programs, "sleep 7000")["running"] and programs[-1]["command"] == "id -u"
    assert alice.state() == "running" and alice.json("status")["usage"]["disk"] < 1 << 20
    reader = alice.spawn("log", "--tree", "--json")
    assert reader.stdout.readline()
    assert f"/sandbox-{alice.uid}.slice/" in Path(f"/proc/{pids('^sandbox-recorder')[0]}/cgroup").read_text()
    reader.kill()


def test_half_a_line_costs_nothing_else(alice, bob):
    sandbox = alice.start("torn")
    alice.sh("true")
    alice.ctl("stop")
    assert len(listed(alice)) == 1
    with (STATE / "users" / str(alice.uid) / sandbox["id"] / "programs").open("ab") as file:
        file.write(b"\0" * 100 + b"start\t2\t")
    alice.sh("exit 2", status=2)
    assert [program["exit_status"] for program in listed(alice)] == [0, 2]
    assert "no sandbox named" in bob.refused("log", "--tree", "torn")

"""`log --tree`, and the programs that `status` and `top` show."""
import re

import pexpect
import pytest

from harness import CTL, eventually

ROW = re.compile(r"  \d\d:\d\d:\d\d  ([ \w?]{7})  ( *)(.*)")


def rows(user, *argv):
    """The depth, status and text of each program."""
    found = map(ROW.fullmatch, user.ctl("log", "--tree", *argv).stdout.splitlines())
    return [(len(row[2]) // 2, row[1].strip(), row[3]) for row in found if row]


@pytest.mark.all_walls
def test_tree_shows_who_started_what(alice, wall):
    alice.start()
    script = "sh -c 'ls missing; touch \"a b\"; exit 3'; printf x | xargs echo; true"
    alice.ctl("exec", "--", "bash", "-c", script)
    alice.ctl("cp", alice.write("file", ""), "project:")
    alice.detach("sleep 600; true")
    eventually(lambda: (1, "running", "sleep 600") in rows(alice))
    assert rows(alice)[1:6] == [(1, "3", "sh -c 'ls missing; touch \"a b\"; exit 3'"), (2, "2", "ls missing"),
                                (2, "0", "touch 'a b'"), (1, "0", "xargs echo"), (2, "0", "echo x")]
    done = alice.ctl("log", "--tree")
    assert re.findall(r"(?m)command \d+, (.*?): (\w+)", done.stdout) == [("exit status 0", "bash"), ("running", "sh")]
    assert "/.sandbox/files" not in done.stdout and "--all also shows 1 command" in done.stderr
    assert "(sandboxd's own)" in alice.ctl("log", "--tree", "--all").stdout
    assert ("guest's own word" in done.stderr) == (wall != "namespaces")
    programs = {program["command"]: program for program in alice.log("--tree")}
    assert programs["echo x"]["parent_id"] == programs["xargs echo"]["program_id"] and programs["sleep 600"]["running"]
    assert "   Running: sh -c 'sleep 600; true'\n              sleep 600\n" in alice.ctl("status").stdout
    assert alice.ctl("top").stdout.endswith("  sleep 600\n")
    alice.ctl("stop")
    assert "Running" not in alice.ctl("status").stdout and "running" not in alice.ctl("log", "--tree").stdout


def test_repeats_are_counted_and_failures_stay(alice):
    alice.start()
    alice.sh("""for i in $(seq 40); do expr $i - 20 || :; env touch $i; done; for i in $(seq 30); do /bin/false || :; done
        for i in $(seq 12); do sh -c "exit 0 $i"; done; :""")
    shown = rows(alice)
    for row in ((1, "0", "expr 3 - 20"), (1, "", "(36 more of expr)"), (1, "1", "expr 20 - 20"),
                (1, "", "(37 more of env, which ran 37 programs)"), (1, "1", "(30 times) /bin/false"),
                (1, "0", "sh -c 'exit 0 12'")):
        assert row in shown
    assert len(shown) < 35 and len(rows(alice, "--all")) == len(alice.log("--tree")) == 166


def test_commands_under_a_launcher_are_never_folded(alice):
    wrapping = "__CODEX_SNAPSHOT_X=1; /bin/true; exec bash -c 'touch %d; :'"
    alice.write("project/agent.py", f"""from subprocess import run
for i in range(12):
    run(["env", "bash", "-c", {wrapping!r} % i])
for applet in ["true"] * 12 + ["sync"]:
    run([applet, "."], executable="/bin/busybox")""")
    alice.start()
    alice.ctl("exec", "--", "python3", "agent.py")
    shown = rows(alice)
    for i in range(12):
        at = shown.index((2, "0", f"(wrapped) touch {i}; :"))
        assert shown[at + 1:at + 3] == [(3, "0", "/bin/true"), (3, "0", f"touch {i}")]
    assert shown[-1] == (1, "0", "sync .")


def test_wrapping_is_labelled_and_shortened_only_for_a_terminal(alice):
    guard = alice.write("project/rm-guard/0a/rm", "#!/bin/sh\n", 0o755)
    alice.write("project/check.sh", "#!/bin/sh -e\nfalse\n", 0o755)
    alice.write("project/agent.py", f"""from subprocess import run
for operand, command in ("", "./check.sh"), ("file", "true"):
    run(["bash", "-c", f": {'x' * 2000}; {guard} -f {{operand}} && eval {{command}} < /dev/null && pwd -P >| /tmp/cwd"])""")
    alice.start()
    alice.ctl("exec", "--", "python3", "agent.py")
    assert [text for _, _, text in rows(alice) if "guard" in text] == [
        f"(part of the wrapping) /bin/sh {guard} -f", f"/bin/sh {guard} -f file"]
    assert re.findall(r"(?m)^ +ran (.*)", alice.ctl("report").stdout) == ["sh (./check.sh; failed)", "sh (.../rm)"]
    shown = pexpect.spawn(CTL, ["log"], cwd=alice.project, env=alice.env, preexec_fn=alice.become, encoding="utf-8").read()
    assert ": (wrapped) ./check.sh" in shown and "x" * 500 not in shown and shown.count("log --tree") == 1
    piped = alice.ctl("log")
    assert "x" * 2000 in piped.stdout and piped.stderr == ""


def test_file_is_shown_where_the_arguments_lie(alice):
    alice.start()
    alice.ctl("exec", "--", "bash", "-c", """cp /bin/true ls; (exec -a ls /bin/rm -f x); (PATH=.; ls -l); ./ls -a
        (exec -a $'\\e[2J\\n' /bin/true); :""")
    assert [text for _, _, text in rows(alice)[2:]] == [
        "[/usr/bin/rm] ls -f x", f"[{alice.project}/ls] ls -l", "./ls -a", r"[/usr/bin/true] '\x1b[2J\x0a'"]


def test_deep_chain_is_not_indented_without_end(alice):
    alice.start()
    alice.write("project/chain", '[ $1 = 0 ] || exec sh chain $(($1 - 1))\n')
    alice.ctl("exec", "--", "sh", "chain", "500")
    shown = rows(alice)
    assert len(shown) == 501 and shown[-1] == (24, "0", "(depth 500) sh chain 0")
    assert alice.json("report")["timeline"][0]["steps"]


def test_since_and_a_removed_sandbox(alice):
    for word in "first", "second":
        alice.ctl("run", "gone", "--", "sh", "-c", f"ls {word}; sleep 0.7; :")
    assert [row for row in rows(alice, "gone") if row[0]] == [
        (1, "2", "ls first"), (1, "0", "sleep 0.7"), (1, "2", "ls second"), (1, "0", "sleep 0.7")]
    assert "ls second" in [entry.get("command") for entry in alice.log("gone", "--tree")]
    assert "`sandboxctl log gone --tree`" in alice.refused("report", "gone")
    alice.start()
    alice.sh("ls; :")
    for name in "gone", "project":
        assert rows(alice, name, "--since", "1h ago") == rows(alice, name) != []
        assert alice.ctl("log", name, "--tree", "--since", "2099-01-01").stdout == ""
    assert "nobody" in alice.refused("log", "nobody", "--tree")
    for options in ["--tree", "--follow"], ["--tree", "--denied"], ["--tree", "--event", "exec"], ["--all"]:
        assert "--tree" in alice.refused("log", *options)


def test_missing_programs_are_admitted(alice, policy):
    alice.start()
    alice.sh("true")
    alice.detach("sleep 601; :")
    eventually(lambda: (1, "running", "sleep 601") in rows(alice))
    policy("AuditPrograms=none")
    alice.detach("sleep 600")
    done = alice.ctl("log", "--tree")
    assert "running: sh -c 'sleep 600'" in done.stdout and "sleep 600" not in str(rows(alice))
    for said in done.stderr, alice.ctl("status").stdout, alice.ctl("report").stdout:
        assert "AuditPrograms=none" in said
    assert alice.ctl("top").stdout.endswith("  ?\n")
    policy()
    alice.sh("true")
    done, report = alice.ctl("log", "--tree"), alice.json("report")
    assert [command.get("unrecorded") for command in report["timeline"]] == [None, True, True, None]
    assert done.stdout.count("were not recorded") == alice.ctl("report").stdout.count("were not recorded") == 2
    assert "lacks programs of 2 commands" in done.stderr and "lacks programs of 2 commands" in str(report["gaps"])

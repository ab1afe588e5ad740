"""The programs that a guest reports, for the tests that have booted one anyway."""
from harness import eventually

TOOL = '#!/bin/sh -e\nexec cmp -s "$@"\n'
INNER = r"cd /tmp; missing 2>&-; timeout -s KILL 0.1 sleep 600; strace -o /dev/null uname; exit 4"
THREADED = "import os, threading, time; threading.Thread(target=time.sleep, args=[600]).start(); os._exit(7)"
OUTER = f"""{{tool}} 'a b' '' é; sh -c '{INNER}'; bash -c 'kill -TERM $$'; python3 -S -c '{THREADED}'
printenv $(printf %9000s | tr ' ' x); exit 3"""


def programs(user, *argv):
    """Each program's entry by its ID, with its exit status or None."""
    entries = user.log(*argv)
    found = {entry["program_id"]: {"exit_status": None} | entry for entry in entries if entry["event"] == "program"}
    for entry in entries:
        # A test that kills the daemon may lose the entry of a program that had just started.
        if entry["event"] == "program-exit" and entry["program_id"] in found:
            found[entry["program_id"]]["exit_status"] = entry["exit_status"]
    return found


def started(user, command, *argv):
    """The latest program whose command begins so, once it has ended."""
    return eventually(lambda: [entry for entry in programs(user, *argv).values()
                               if entry["command"].startswith(command) and entry["exit_status"] is not None])[-1]


def check_programs(user, *argv):
    tool = user.write("project/tool", TOOL, 0o755)
    user.ctl("exec", *argv, "--env", "TOKEN=dummy-secret", "--", "sh", "-c", OUTER.format(tool=tool), status=3)
    first = started(user, f"sh -c '{tool}", *argv)
    seen = {key: entry for key, entry in programs(user, *argv).items() if entry["process"] == first["process"]}
    assert first["process"] == user.log(*argv, "--event", "exec")[-1]["process"] and first["parent_id"] == 0
    assert {entry["source"] for entry in seen.values()} == {"guest"} and "dummy-secret" not in str(seen)

    def children(parent):
        return [entry for entry in seen.values() if entry["parent_id"] == parent["program_id"]]

    def brief(entries):
        return [(entry["program"].removeprefix("/usr/bin/").split(".")[0], entry["exit_status"]) for entry in entries]
    script, inner, *_, long = outer = children(first)
    assert brief([first, *outer]) == [
        ("dash", 3), ("dash", 2), ("dash", 4), ("bash", 143), ("python3", 7), ("tr", 0), ("printenv", 1)]
    assert {entry["cwd"] for entry in outer} == {str(user.project)} and 8000 < long["command"].count("x") < 8192
    assert script["command"].startswith(f"/bin/sh -e {tool} 'a b' '' ") and brief(children(script)) == [("cmp", 2)]
    timeout, strace = children(inner)
    assert (timeout["command"], timeout["cwd"]) == ("timeout -s KILL 0.1 sleep 600", "/tmp")
    assert brief([timeout, strace, *children(strace)]) == [("timeout", 137), ("strace", 0), ("uname", 0)]

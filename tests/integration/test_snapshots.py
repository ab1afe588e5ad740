"""Snapshots, restore and forks, and the layers below them."""
import json
import os
import random
import re
import subprocess
import time
from pathlib import Path

import pytest

from harness import STATE, eventually, host, kill_daemon, mounted, replaced, unit_property
from test_bus import call
from test_saves import intercepted

BIG = 3 << 20
# For each of four operations.
MOMENTS = 3 if os.environ.get("FLAVOR") == "sanitize" else 9
# All that a snapshot must keep of the folder "t", in the workspace and in the home, and of those two themselves.
LOOK = r"""
import hashlib, json, os, stat
seen = {}
for top in os.getcwd(), os.environ["HOME"]:
    seen[top] = [os.stat(top).st_mode, {key: os.getxattr(top, key).hex() for key in os.listxattr(top)}]
    first = {}
    for path in sorted(f"{at}/{name}" for at, folders, files in os.walk(top + "/t") for name in folders + files):
        st = os.lstat(path)
        seen[path] = [st.st_mode, st.st_uid, st.st_mtime_ns, os.path.islink(path) and os.readlink(path)]
        seen[path] += [{key: os.getxattr(path, key).hex() for key in os.listxattr(path, follow_symlinks=False)}]
        if stat.S_ISREG(st.st_mode):
            seen[path] += [hashlib.md5(open(path, "rb").read()).hexdigest(), st.st_blocks * 512 < st.st_size,
                           first.setdefault(st.st_ino, path)]
print(json.dumps(seen))
"""
PLAIN = """mkdir -p t/moved/deep t/gone t/remade
    for f in moved/deep/f gone/f remade/old edited deleted; do echo $f >t/$f; done"""
ODD = r"""cd t; mv moved renamed; rm -r gone remade deleted; mkdir remade empty; echo new | tee remade/new >>edited
    echo run >tool; chmod 751 tool; chmod 1770 empty; touch -d '2001-02-03 04:05:06.789' tool empty; mkfifo pipe
    ln -s nowhere link; touch -hd 2002-01-01 link; echo two >one; ln one renamed/two; echo x >"$(printf 'odd\n\377')"
    truncate -s 2M holes; echo end >>holes; chmod 400 remade/new
    python3 -Sc 'import os; [os.setxattr(path, "user.note", b"kept") for path in ("tool", "renamed", "..")]'"""
# It runs its first argument in t, and its second when it is given a line.
CHANGER = """
import mmap, os, socket, sys, time
os.chdir("t")
def mapped(fd):
    import ctypes
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_void_p
    page = (ctypes.c_char * 4).from_address(libc.mmap(None, 4096, 3, mmap.MAP_SHARED, fd, 0))
    os.close(fd)
    return page
exec(sys.argv[1])
open("../zz", "w").close()
time.sleep(0.05)
print(flush=True)
input()
exec(sys.argv[2])
print(flush=True)
sys.stdin.read()
"""
OPEN = "fd = os.open('edited', os.O_RDWR); "
SEND = "socket.send_fds(ends[0], [b'x'], [fd]); os.close(fd)"
CHANGES_MEANWHILE = [
    ("", "open('gone/f', 'a').write('copied up')"),
    (OPEN, "os.write(fd, b'open')"),
    (OPEN + "page = mapped(fd); page[0] = b'a'", "page[0] = b'b'"),
    (OPEN + "import ctypes; page = mapped(fd)", "page[0] = b'c'; ctypes.CDLL(None).munmap(page, 4096)"),
    (OPEN + "page = mmap.mmap(fd, 0); os.close(fd); page[0] = 1", "page[0] = 2; page.close()"),
    (OPEN + "ends = socket.socketpair(); " + SEND,
     "fd, = socket.recv_fds(ends[1], 1, 1)[1]; page = mmap.mmap(fd, 0); page[0] = 3; page.close(); " + SEND),
    ("os.mkdir('old'); os.link('edited', 'old/name'); fd = os.open('old/name', os.O_RDWR); os.system('rm -r old')",
     "os.write(fd, b'gone'); os.close(fd)"),
    ("", "os.link('edited', 'brief'); open('brief', 'a').write('linked'); os.unlink('brief')"),
    ("", "os.chmod('edited', 0o600)"),
    ("", f"os.chdir('..'); os.system({ODD!r})"),
    ("", "os.removexattr('renamed', 'user.note');"
         "os.system('mv renamed/two a; rm -r remade tool; mv renamed tool; >remade')"),
]
# Each step leaves its number in a mapped file, in a folder's name and in a file that is replaced, in that order.
STEPPER = """
import itertools, mmap, os
os.system("head -c 8 /dev/zero >count; mkdir step0; echo 0 >saved; cd step0; seq 50 | xargs touch")
page = memoryview(mmap.mmap(os.open("count", os.O_RDWR), 0)).cast("Q")
print(flush=True)
for n in itertools.count(1):
    page[0] = n
    os.rename(f"step{n - 1}", f"step{n}")
    with open("saving", "w") as file:
        file.write(str(n))
    os.rename("saving", "saved")
"""


def look(user, *argv):
    return json.loads(user.ctl("exec", *argv, "--", "python3", "-Sc", LOOK).stdout)


def both(user, script, *argv):
    """Runs it in the workspace and in the home."""
    return user.sh(f"for top in $PWD ~; do (cd $top; {script}); done", *argv)


def labels(user, *argv):
    return [snapshot["label"] for snapshot in user.json("snapshots", *argv)]


def names(user):
    return sorted(sandbox["name"] for sandbox in user.json("list"))


def changed(user, *argv):
    return {file["path"]: file["status"] for file in user.json("diff", *argv)["files"]}


def layers():
    return {path.name[:10] for path in STATE.glob("layers-1/*/*") if path.name not in ("pins", "empty")}


def copies(name):
    return len({path.stat().st_ino for path in STATE.glob(f"layers-1/*/*/{name}")})


@pytest.fixture(autouse=True)
def layers_freed(nothing_left):
    before = layers()
    yield
    for user in nothing_left["alice"], nothing_left["bob"]:
        if left := names(user):
            user.ctl("rm", "--force", "--purge", *left)
        user.ctl("trash", "empty")
    eventually(lambda: layers() <= before)


@pytest.fixture
def project(alice):
    alice.run("sh", "-ec", PLAIN)
    sandbox = alice.start("--review")
    alice.sh(f"cd; {PLAIN}")
    return sandbox


@pytest.mark.parametrize("home", ["plain", "layered"])
def test_snapshot_is_exact(alice, project, home):
    first = look(alice)
    alice.ctl("snapshot", "project", "first")
    if home == "layered":
        alice.ctl("restore", "first")
    both(alice, ODD)
    odd, diff = look(alice), alice.json("diff")["hash"]
    assert odd[f"{alice.home}/t/holes"][-2] and odd[f"{alice.project}/t/renamed/two"][-1].endswith("/one")
    alice.ctl("snapshot", "project", "odd")
    alice.ctl("fork", "project@odd", "copy")
    both(alice, "rm -rf t/renamed t/one; echo later >>t/tool; chmod 750 .")
    last = look(alice)
    for label, expected in ("odd", odd), ("before-restore", last), ("first", first), ("before-restore", last):
        assert "before-restore" in alice.ctl("restore", label).stderr
        assert look(alice) == expected
    assert look(alice, "copy") == odd and alice.json("diff", "copy")["hash"] == diff
    earlier = [f"before-restore-{n}" for n in range(1, 4 + (home == "layered"))]
    assert sorted(labels(alice)) == ["before-restore", *earlier, "first", "odd"]


def test_hard_link_survives_a_move_between_snapshots(alice, project):
    both(alice, ODD + "; sleep 0.05")
    alice.ctl("snapshot")
    for move in "renamed again", "again zed":
        both(alice, f"cd t; mv {move}")
        alice.ctl("fork", "project", name := move.split()[1])
        assert look(alice, name) == look(alice)


def test_write_through_a_mapping_reaches_the_next_snapshot(alice, project):
    """A write to a page that is dirty already changes none of the file's times. The last one comes as the pause ends."""
    alice.sh("head -c 4096 /dev/zero >~/mapped; head -c 60M /dev/zero >~/ballast")
    alice.background("""cd; exec python3 -Suc 'import mmap, os, time
page = mmap.mmap(os.open("mapped", os.O_RDWR), 0)
page[:3] = b"old"
time.sleep(0.05)
print("going")
while not os.path.exists("stop"):
    page[:3] = b"old"
page[:3] = b"new"
print("done")
time.sleep(600)'""")
    freezer = next(Path("/sys/fs/cgroup").rglob(f"*{project['id']}-work.slice")) / "cgroup.events"
    client = alice.spawn("snapshot")
    while client.poll() is None and "frozen 1" not in freezer.read_text():
        continue
    alice.write(alice.home_of(project) / "stop", "")
    assert client.wait(180) == 0
    eventually(lambda: alice.sh("head -c 3 ~/mapped") == "new")
    alice.ctl("restore", alice.ctl("snapshot").stdout.strip())
    assert alice.sh("head -c 3 ~/mapped") == "new"


def test_change_to_the_top_folder_alone_is_kept(alice, project):
    alice.ctl("fork", "project", "copy")
    both(alice, "chmod 711 .", "copy")
    alice.ctl("fork", "copy", "again")
    assert both(alice, "stat -c %a .", "again") == "711\n711\n"


def test_snapshot_of_a_running_writer_is_of_one_moment(alice, project):
    """The writer counts in the home and then in the workspace, so they are never more than one apart."""
    alice.sh("head -c 20M /dev/zero | tee ballast >~/ballast")
    writer = alice.background("echo >~/n; echo >n; echo going; while :; do echo >>~/n; echo >>n; done")
    for _ in range(3):
        alice.ctl("snapshot")
    counts = []
    for label in "123":
        alice.ctl("fork", f"project@{label}", f"at{label}")
        work, home = map(int, both(alice, "wc -c <n", f"at{label}").split())
        assert home - work in (0, 1)
        counts.append(work)
    assert counts == sorted(set(counts)) and writer.poll() is None
    alice.ctl("restore", "1")
    assert writer.wait(180) != 0 and alice.state() == "running" and int(alice.sh("wc -c <n")) == counts[0]


def test_snapshot_has_what_changed_while_it_was_copied(alice, project):
    """The copy of each tree is held up at its last file, and one change is made then to what it has passed."""
    def change(changer):
        changer.stdin.write("\n")
        changer.stdin.flush()
        assert changer.stdout.readline()

    def at_the_end(folder, changer):
        return intercepted(folder, (lambda path: path.name == "zz", lambda _: change(changer)))

    home = alice.home_of(project)
    upper, = home.parent.glob("tree-*/data")
    for number, scripts in enumerate(CHANGES_MEANWHILE):
        changers = [alice.spawn("exec", "--", "env", "-C", top, "python3", "-Sc", CHANGER, *scripts, stdin=subprocess.PIPE)
                    for top in (alice.project, alice.home)]
        assert all(changer.stdout.readline() for changer in changers)
        with at_the_end(upper, changers[0]), at_the_end(home, changers[1]):
            alice.ctl("fork", "project", f"copy{number}")
        assert [changer.communicate("")[1] for changer in changers] == ["", ""]
        assert look(alice, f"copy{number}") == look(alice, "project"), scripts


def test_snapshot_of_a_tree_that_keeps_changing_is_whole(alice, project):
    stepper = alice.background(f"python3 -Sc '{STEPPER}' & cd; python3 -Sc '{STEPPER}'")
    assert stepper.stdout.readline()
    for number in range(3):
        alice.ctl("fork", "project", name := f"copy{number}")
        for line in both(alice, "echo $(od -An -tu8 count) step* $(cat saved) $(ls step* | wc -l)", name).splitlines():
            count, folder, saved, files = map(int, line.replace("step", "").split())
            assert count >= folder >= saved >= count - 1 and files == 50
    assert stepper.poll() is None
    alice.ctl("stop", "project")
    stepper.communicate()


def test_labels_and_bad_input(alice, project):
    assert [alice.ctl("snapshot", *argv).stdout for argv in ([], ["project", "named"], [])] == ["1\n", "named\n", "2\n"]
    for argv, part in [
            ("snapshot project named", "already"), ("snapshot project ../up", "name"), ("snapshot project a@b", "name"),
            ("snapshot project before-restore", "restore"), ("snapshot project " + "x" * 300, "name"),
            ("snapshot missing", "missing"), ("snapshot project 1 --delete 2", "not both"),
            ("snapshot project --delete 9", "no snapshot"), ("restore project 9", "no snapshot"), ("restore", "label"),
            ("fork project@9 new", "no snapshot"), ("fork project@ new", "no snapshot"), ("fork @1 new", "usage"),
            ("fork project project", "already"), ("fork project a/b", "name"), ("fork", "usage"),
            ("fork project --count 0", "1 to 256"), ("fork project --count 257", "1 to 256"),
            ("fork project --count many", "number")]:
        assert part in alice.refused(*argv.split()), argv
    assert alice.state() == "running" and names(alice) == ["project"]
    alice.ctl("snapshot", "project", "--delete", "1")
    kill_daemon()
    assert labels(alice) == ["named", "2"] and "named" in alice.ctl("snapshots").stdout


def test_forks_are_independent_and_outlive_their_parent(alice, project):
    both(alice, "echo early >t/mark")
    alice.ctl("snapshot", "project", "early")
    both(alice, "echo late >t/mark")
    assert alice.ctl("fork", "project@early", "--count", "2").stdout == "project-1\nproject-2\n"
    assert [(fork["name"], fork["state"]) for fork in alice.json("fork", "project", "now")] == [("now", "stopped")]
    both(alice, "echo one >t/mark; rm t/gone/f", "project-1")
    assert both(alice, "cat t/mark") == "late\n" * 2
    alice.ctl("rm", "--force", "project")
    kill_daemon()
    for name, text in ("project-1", "one\n"), ("project-2", "early\n"), ("now", "late\n"):
        assert both(alice, "cat t/mark", name) == text * 2
    assert changed(alice, "project-2", "project-1") == {"t/mark": "modified", "t/gone/f": "deleted"}
    assert "-early\n+late\n" in alice.ctl("diff", "project-2", "now").stdout
    alice.ctl("apply", "now")
    assert (alice.project / "t/mark").read_text() == "late\n" and (alice.project / "t/gone/f").exists()


def test_fork_in_every_state(alice, project):
    for verb, after in ("pause", "paused"), ("stop", "stopped"), ("archive", "stopped"):
        both(alice, f"echo {verb} >t/mark")
        expected = look(alice)
        alice.ctl(verb, "project")
        alice.ctl("fork", "project", verb)
        assert alice.state("project") == after and look(alice, verb) == expected
    alice.ctl("snapshot")
    alice.ctl("archive")
    alice.ctl("fork", "project@1", "labelled")
    assert alice.state() == "archived" and look(alice, "labelled") == expected


def test_directly_shared_sandbox(alice):
    alice.start()
    both(alice, "echo first >mark")
    alice.ctl("snapshot")
    both(alice, "echo second >mark")
    for fork in alice.json("fork", "project@1", "try", "--count", "2"):
        assert fork["workspace_mode"] == "review" and both(alice, "cat mark", fork["name"]) == "second\nfirst\n"
    alice.sh("echo forked >mark", "try-1")
    assert changed(alice, "try-1") == {"mark": "modified"} and changed(alice, "try-2") == {}
    assert "it did not go back" in alice.ctl("restore", "1").stderr and both(alice, "cat mark") == "second\nfirst\n"


def test_layers_are_shared_and_freed(alice):
    alice.write("project/given", os.urandom(BIG))
    alice.start("--review")
    # A file that changed within the clock's last tick is not trusted to be unchanged.
    both(alice, f"head -c {BIG} /dev/urandom >big; sleep 0.05")
    for number in range(3):
        alice.ctl("snapshot")
        both(alice, f"echo {number} >small")
    alice.ctl("snapshot", "project", "--delete", "3")
    forks = alice.ctl("fork", "project", "--count", "3").stdout.split()
    both(alice, "echo fork >small", forks[0])
    alice.ctl("snapshot", forks[0])
    alice.ctl("restore", "1")
    assert (copies("given"), copies("big")) == (1, 2)
    alice.ctl("rm", "--force", "--purge", "project", *forks[1:])
    assert both(alice, "wc -c <big", forks[0]) == f"{BIG}\n" * 2
    both(alice, "echo doomed >doomed", forks[0])
    alice.ctl("snapshot", forks[0], "doomed")
    assert copies("doomed") == 2
    alice.ctl("snapshot", forks[0], "--delete", "doomed")
    assert copies("doomed") == 0
    alice.ctl("rm", "--force", "--purge", forks[0])
    assert copies("given") == copies("big") == 0


def test_long_chain(alice, project):
    both(alice, ODD + f"; mv renamed d0; rm pipe; head -c {BIG} /dev/urandom >big; sleep 0.05")
    # These keep the first layers, which flattened ones must share their files with.
    alice.ctl("fork", "project", "first")
    name = "project"
    for step in range(1, 41):
        both(alice, f"cd t; mv d{step - 1} d{step}; echo {step} | tee f{step} >>edited; rm -f f{step - 2}", name)
        expected = look(alice, name) if step % 20 == 0 else None
        if step % 3:
            alice.ctl("restore", name, alice.ctl("snapshot", name).stdout.strip())
        else:
            alice.ctl("fork", name, f"step{step}")
            alice.ctl("rm", "--force", "--purge", name)
            name = f"step{step}"
        assert not expected or look(alice, name) == expected
    assert copies("t/big") == 2
    diff = changed(alice, name)
    assert {path for path in diff if path[2] in "dfg"} == {"t/d40/deep/f", "t/d40/two", "t/deleted", "t/f39", "t/f40",
                                                           "t/gone/f"}
    alice.ctl("apply", name)
    listing = "find t -printf '%P %y %l\\n' | sort | cat -v; find t -type f -print0 | sort -z | xargs -0 cat | md5sum"
    assert alice.run("sh", "-ec", listing).stdout == alice.sh(listing, name) and changed(alice, name) == {}


def test_archive_of_a_layered_home_is_exact(alice, project):
    first = look(alice)
    alice.ctl("restore", alice.ctl("snapshot").stdout.strip())
    both(alice, ODD)
    expected, folder = look(alice), alice.home_of(project).parent
    alice.ctl("archive")
    assert len(list(folder.glob("tree-*"))) == 1 and (folder / "home.tar.zst").exists()
    kill_daemon()
    assert alice.state() == "archived" and look(alice) == expected and f"{alice.home}/t/gone" not in expected
    alice.ctl("archive")
    alice.ctl("restore", "1")
    assert alice.state() == "stopped" and look(alice) == first
    alice.ctl("restore", "before-restore")
    assert look(alice) == expected


def test_damaged_record_keeps_the_layers(alice, project):
    alice.ctl("restore", alice.ctl("snapshot").stdout.strip())
    expected, record = look(alice), alice.home_of(project).with_name("record")
    alice.ctl("fork", "project", "other")
    alice.ctl("stop")
    kept = layers()
    with replaced(record, "damaged"):
        kill_daemon()
        alice.ctl("rm", "--force", "--purge", "other")
        for argv in ["snapshot"], ["restore", "1"], ["fork", "new"]:
            assert "damaged" in alice.refused(argv[0], f"damaged-{project['id']}", *argv[1:])
        assert layers() == kept
    kill_daemon()
    assert look(alice) == expected


def orphans(user):
    """What is stored without a record that names it."""
    folders = list(STATE.glob("users/*/*"))
    records = host("cat", os.devnull, *STATE.glob("users/*/*/record"), *STATE.glob("layers-1/*/pins"), check=False)
    named = re.sub(r"'captures': <{.*?}>", "", records)
    uppers = [path.name for folder in folders for path in folder.glob("tree-*")]
    listed = {sandbox["id"] for sandbox in user.json("list") if "operation" not in sandbox}
    return ([name for name in [*layers(), *uppers] if name not in named] + list(STATE.glob("deleting/*"))
            + list(listed ^ {folder.name for folder in folders}))


@pytest.mark.parametrize("operation", [
    "snapshot project new", "restore project old", "fork project new", "start new --review"])
def test_crash(alice, project, operation):
    chance, verb, duration = random.Random(operation), operation.split()[0], None
    real = look(alice)
    both(alice, "for n in $(seq 40); do head -c 20000 /dev/urandom >t/f$n; done")
    old = look(alice)
    alice.ctl("snapshot", "project", "old")
    # The first round runs undisturbed, to learn how long the operation takes.
    for number in range(MOMENTS + 1):
        both(alice, f"echo {number} >t/round")
        present = look(alice)
        host("systemctl", "reset-failed")
        daemon = int(unit_property("sandboxd.service", "MainPID"))
        began, client = time.monotonic(), alice.spawn(*operation.split())
        if duration is None:
            assert client.wait(180) == 0
            duration = time.monotonic() - began
        else:
            time.sleep(chance.uniform(0, duration))
            os.kill(daemon, 9)
            client.kill()
            host("systemctl", "restart", "sandboxd.service")
        client.communicate()
        eventually(lambda: not orphans(alice))
        now = look(alice, "project")
        if verb == "restore" and now != present:
            assert now == old
            alice.ctl("restore", "project", "before-restore")
            now = look(alice, "project")
        assert now == present
        if verb == "snapshot" and "new" in labels(alice, "project"):
            alice.ctl("fork", "project@new", "new")
            alice.ctl("snapshot", "project", "--delete", "new")
        if "new" in names(alice):
            made = look(alice, "new")
            if verb == "start":
                assert all(made[path] == real[path] for path in real if path.startswith(str(alice.project)))
            else:
                assert made == present
            alice.ctl("rm", "--force", "--purge", "new")


def test_full_disk_loses_nothing(alice):
    host("systemctl", "stop", "sandboxd.service")
    with mounted(STATE, "-t", "tmpfs", "-o", "size=12m", "tmpfs"):
        try:
            alice.start("--review")
            both(alice, PLAIN)
            alice.ctl("snapshot", "project", "small")
            both(alice, "head -c 3500k /dev/urandom >t/big")
            (STATE / "filler").write_bytes(bytes(2 << 20))
            expected, kept = look(alice), layers()
            for argv in "snapshot", "fork project new", "template save project saved", "restore small":
                assert "No space left" in alice.refused(*argv.split())
                assert layers() == kept and labels(alice) == ["small"] and names(alice) == ["project"]
                assert alice.state() == "running" and look(alice) == expected
            alice.sh("rm t/big")
            (STATE / "filler").unlink()
            alice.ctl("restore", "small")
            alice.ctl("restore", "before-restore")
            assert alice.sh("wc -c <~/t/big") == f"{3500 << 10}\n"
        finally:
            alice.ctl("rm", "--force", "project")
            host("systemctl", "stop", "sandboxd.service")


def test_another_user_gets_nothing(alice, bob, project):
    alice.ctl("snapshot")
    for argv in "snapshot project", "snapshots project", "restore project 1", "fork project mine", "verify project -- true":
        assert "project" in bob.refused(*argv.split())
    for method, *arguments in map(str.split, [
            "ListSnapshots", "Snapshot", "RestoreSnapshot 1", "RemoveSnapshot 1", "Fork", "Verify", "SaveHome taken"]):
        arguments = [project["path"], method, "s" * len(arguments) + "a{sv}", *arguments, "0"]
        call(bob, *arguments, status=1)
        assert names(bob) == []
        call(alice, *arguments)
    alice.ctl("template", "rm", "taken")
    eventually(lambda: names(alice) == ["project", "project-1"])
    assert labels(alice, "project") == ["2", "before-restore"]
    layer = next(STATE.glob(f"layers-1/{alice.uid}/*/t/edited"))
    assert layer.read_text() and "Permission denied" in bob.run("cat", layer, status=1).stderr

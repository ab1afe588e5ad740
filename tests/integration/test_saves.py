"""What the user saves while apply or undo replaces that very file is never lost."""
import contextlib
import ctypes
import json
import os
import select
import struct
import subprocess
import threading
from pathlib import Path

import pytest

from harness import STATE, eventually, host, mounted

DRAFT = ".sandboxctl-"
FAN_CLOEXEC_CONTENT, FAN_OPEN_PERM_ON_CHILD, FAN_ALLOW = 0x5, 0x08010000, 1
IN_MODIFY_ONCE = 0x80000002
libc = ctypes.CDLL(None, use_errno=True)


@contextlib.contextmanager
def intercepted(folder, *moments):
    """Each moment is a condition on the path that a worker opens in folder, and what happens while that open waits."""
    queue = libc.fanotify_init(FAN_CLOEXEC_CONTENT, os.O_RDONLY)
    assert libc.fanotify_mark(queue, 1, ctypes.c_uint64(FAN_OPEN_PERM_ON_CHILD), -1, bytes(folder)) == 0
    left, acting, ended = list(moments), [], threading.Event()

    def answer(fd, action=None, pid=None):
        try:
            if action:
                action(pid)
        finally:
            with contextlib.suppress(FileNotFoundError):  # the action may have killed the opener
                os.write(queue, struct.pack("iI", fd, FAN_ALLOW))
            os.close(fd)

    def serve():
        while not ended.is_set():
            if not select.select([queue], [], [], 0.02)[0]:
                continue
            fd, pid = struct.unpack("16xii", os.read(queue, 24))
            if left and pid != os.getpid() and left[0][0](Path(os.readlink(f"/proc/self/fd/{fd}"))):
                # The action's own opens must be answered meanwhile.
                acting.append(threading.Thread(target=answer, args=(fd, left.pop(0)[1], pid)))
                acting[-1].start()
            else:
                answer(fd)

    server = threading.Thread(target=serve)
    server.start()
    try:
        yield
    finally:
        ended.set()
        for thread in server, *acting:
            thread.join(20)
        os.close(queue)
    assert not left, "the moment never came"


def drafting(path):
    """The new file is being written, with or without a name."""
    return path.name.startswith(("#", DRAFT))


def checking(path):
    """What came out is about to be read."""
    return path.name.startswith(DRAFT + "swap")


def crash(worker):
    os.kill(worker, 9)


def in_place(user, text="mine\n", folder="project"):
    user.write(f"{folder}/file", text)


def by_rename(user, text="mine\n", folder="project"):
    user.write(f"{folder}/saving", text).rename(user.home / folder / "file")


def emptied(user):
    in_place(user, "")


def files(user):
    return {str(path.relative_to(user.project)): path.read_text() for path in user.project.rglob("*") if path.is_file()}


def review(user, script, old="old\n"):
    if old:
        user.write("project/file", old)
    sandbox = user.start("--review")
    user.sh(script)
    return sandbox


def skipped(user, *argv):
    return json.loads(user.ctl("apply", "--json", *argv, status=1).stdout)["skipped"]


@pytest.mark.parametrize("save", [in_place, by_rename, emptied])
@pytest.mark.parametrize("old", ["old\n", None])
def test_a_save_while_the_draft_is_written(alice, save, old):
    review(alice, "echo theirs >file", old)
    with intercepted(alice.project, (drafting, lambda _: save(alice))):
        assert skipped(alice) == ["file"]
    assert files(alice) == {"file": "" if save is emptied else "mine\n"}
    assert "conflict in file" in alice.ctl("apply", status=1).stderr


@pytest.mark.parametrize("script", ["echo theirs >file", "rm file", "ln -sf a file", "rm file; mkdir file; touch file/in"])
def test_a_file_emptied_before_its_turn(alice, script):
    alice.write("project/z", "deleted first")
    review(alice, f"rm z; {script}")
    with intercepted(alice.project, (checking, lambda _: emptied(alice))):
        assert "file" in skipped(alice)
    assert files(alice) == {"file": ""}


@pytest.mark.parametrize("script", ["echo theirs >file", "rm file", "rm file; mkdir file; touch file/in"])
def test_a_save_through_a_descriptor_that_was_open(alice, script):
    review(alice, script)
    with open(alice.project / "file", "r+") as editor:
        assert "open for writing" in alice.ctl("apply", status=1).stderr
        editor.write("mine\n")
    assert files(alice) == {"file": "mine\n"}


def test_a_save_while_a_batch_is_drafted(alice):
    """So many are synced together. The file is saved after its own draft was written, and before the exchange."""
    others = [f"later/{number}" for number in range(200)]
    for name in others:
        alice.write(f"project/{name}", "old\n")
    review(alice, "echo theirs | tee later/* >file")
    with intercepted(alice.project / "later", (drafting, lambda _: in_place(alice))):
        assert skipped(alice) == ["file"]
    assert files(alice) == {"file": "mine\n"} | dict.fromkeys(others, "theirs\n")


def test_a_reader_is_no_obstacle(alice):
    review(alice, "echo theirs >file")
    with open(alice.project / "file"):
        alice.ctl("apply")
    assert files(alice) == {"file": "theirs\n"}


def test_a_save_in_a_folder_that_becomes_a_file(alice):
    alice.write("project/file/in", "old\n")
    review(alice, "rm -r file; echo theirs >file", None)
    with intercepted(alice.project / "file", (checking, lambda _: alice.write("project/file/new", "mine\n"))):
        assert skipped(alice) == ["file"]
    assert files(alice) == {"file/new": "mine\n"}


@pytest.mark.parametrize("again", [in_place, by_rename])
def test_saves_on_both_sides_of_the_exchange(alice, again):
    review(alice, "echo theirs >file")
    with intercepted(alice.project, (drafting, lambda _: in_place(alice)), (checking, lambda _: again(alice, "later\n"))):
        assert skipped(alice) == ["file", "file.kept"]
    assert files(alice) == {"file": "later\n", "file.kept": "mine\n"}


@pytest.mark.parametrize("ending", [[], ["--undo"]])
@pytest.mark.parametrize("saved", [True, False])
def test_a_crash_between_the_exchange_and_the_check(alice, ending, saved):
    review(alice, "echo theirs >file")
    with intercepted(alice.project, (drafting, lambda _: saved and in_place(alice)), (checking, crash)):
        assert "incomplete" in alice.refused("apply")
    assert sorted(files(alice).values()) == ["mine\n" if saved else "old\n", "theirs\n"]
    alice.ctl("apply", *ending, status=1 if saved else 0)
    assert files(alice) == {"file": "mine\n" if saved else "old\n" if ending else "theirs\n"}


def test_a_save_while_an_apply_is_taken_back(alice):
    review(alice, "echo theirs >file")
    with intercepted(alice.project, (checking, crash)):
        alice.refused("apply")
    with intercepted(alice.project, (lambda path: path.name.startswith("#"), lambda _: by_rename(alice))):
        assert skipped(alice, "--undo") == ["file"]
    assert files(alice) == {"file": "mine\n"}


@pytest.mark.parametrize("ending", [[], ["--undo"]])
def test_a_journal_of_version_1(alice, ending):
    sides = {"big": ("a" * (2 << 20), "b" * (3 << 20)), "file": ("old\n", "theirs\n")}
    alice.write("project/big", sides["big"][0])
    sandbox = review(alice, "echo theirs >file; head -c 3M /dev/zero | tr '\\0' b >big")
    with intercepted(alice.project, (drafting, crash)):
        alice.refused("apply")
    steps = (f"{0o100644} {len(old)} {0o100644} {len(new)} {path}\0{old}{new}" for path, (old, new) in sides.items())
    (STATE / f"users/{alice.uid}/{sandbox['id']}/apply-journal").write_text("sandboxd apply 1\n" + "".join(steps))
    alice.write("project/big", sides["big"][bool(ending)])
    alice.write("project/.sandboxctl-draft", "the")
    alice.ctl("apply", *ending)
    assert files(alice) == {path: both[not ending] for path, both in sides.items()}


@pytest.fixture
def plain_renames(alice):
    """The project is on a file system that knows no flag of renameat2, as NFS doesn't."""
    below = alice.folder("below")
    server = subprocess.Popen(["bindfs", "-f", "-o", "attr_timeout=0,entry_timeout=0", below, alice.project])
    try:
        eventually(alice.project.is_mount)
        for name in "ab":
            (below / name).touch()
        assert libc.renameat2(-1, bytes(alice.project / "a"), -1, bytes(alice.project / "b"), 2) < 0
        for name in "ab":
            (alice.project / name).unlink()
        yield
    finally:
        host("umount", "--lazy", alice.project)
        server.kill()
        server.wait(20)


@pytest.mark.parametrize("save", [in_place, by_rename])
def test_a_file_system_that_cannot_exchange(alice, plain_renames, save):
    for name in "gone", "other":
        alice.write(f"project/{name}", "old\n")
    review(alice, "echo theirs | tee file new other; rm gone")
    # FUSE keeps the folder locked while the draft's open waits.
    with intercepted(alice.project, (drafting, lambda _: save(alice, folder="below"))):
        assert skipped(alice) == ["file"]
    assert files(alice) == {"file": "mine\n", "new": "theirs\n", "other": "theirs\n"}


@pytest.mark.parametrize("save", [in_place, by_rename])
def test_a_saver_races_the_draft(alice, save):
    """Nothing holds the worker up here: the saver only watches for the draft, and is as quick as it can be."""
    names = [str(number) for number in range(20)]
    with mounted(alice.project, "-t", "tmpfs", "-o", f"uid={alice.uid},mode=755", "tmpfs"):
        for name in names:
            alice.write(f"project/{name}/file", "old\n")
        review(alice, "for name in */file; do head -c 2M /dev/zero >$name; done", None)
        watcher = libc.inotify_init1(os.O_CLOEXEC)
        folders = {libc.inotify_add_watch(watcher, bytes(alice.project / name), IN_MODIFY_ONCE): name for name in names}
        client = alice.spawn("apply")
        while folders:
            assert select.select([watcher], [], [], 60)[0]
            events = os.read(watcher, 4096)
            while events:
                watch, length = struct.unpack_from("i8xI", events)
                events = events[16 + length:]
                if watch in folders:
                    save(alice, folder=f"project/{folders.pop(watch)}")
        os.close(watcher)
        told = client.communicate(timeout=180)[1]
        assert files(alice) == {f"{name}/file": "mine\n" for name in names}
        assert client.returncode == (1 if "meanwhile" in told else 0)


def direct(user, script):
    user.write("project/file", "old\n")
    user.start()
    user.sh(script)


def test_undo_checks_what_came_out(alice):
    direct(alice, "echo theirs >file")
    with intercepted(alice.project, (drafting, lambda _: by_rename(alice))):
        assert "changed meanwhile" in alice.ctl("undo", "--yes", status=1).stderr
    assert files(alice) == {"file": "mine\n"}


@pytest.mark.parametrize("name", ["file", "made"])
def test_undo_leaves_a_file_that_the_user_is_writing(alice, name):
    direct(alice, f"echo it >{name}")
    editor = subprocess.Popen(["sh", "-c", f"exec 3<>{name}; echo open; cat >&3"], **alice.options(stdin=subprocess.PIPE))
    assert editor.stdout.readline()
    assert "open for writing" in alice.ctl("undo", "--yes", status=1).stderr
    editor.communicate("mine\n", timeout=20)
    assert files(alice) == {"file": "old\n", name: "mine\n"}


def test_undo_takes_back_a_file_that_the_sandbox_is_writing(alice):
    direct(alice, "true")
    client = alice.background("exec 3>file 4>made; echo theirs >&3; echo open; exec sleep 600")
    alice.ctl("undo", "--yes")
    client.kill()
    assert files(alice) == {"file": "old\n"}


def test_a_crash_of_undo_between_the_exchange_and_the_check(alice):
    direct(alice, "echo theirs >file")
    with intercepted(alice.project, (drafting, lambda _: in_place(alice)), (checking, crash)):
        alice.refused("undo", "--yes")
    alice.ctl("undo", "--yes")
    assert files(alice) == {"file": "old\n"}
    interrupted, = [each["id"] for each in alice.json("checkpoints") if each["reason"] == "interrupted-undo"]
    alice.ctl("undo", "--yes", "--to", str(interrupted))
    assert sorted(files(alice).values()) == ["mine\n", "old\n"]


def test_the_sandbox_cannot_plant_a_leftover(alice):
    review(alice, "echo planted >.sandboxctl-swap-Makefile")
    assert "held back as risky: .sandboxctl-swap-Makefile" in alice.ctl("apply").stderr and files(alice) == {"file": "old\n"}


def test_the_longest_name(alice):
    name = "n" * 255
    alice.write(f"project/{name}", "old\n")
    review(alice, f"echo theirs >{name}", None)
    alice.ctl("apply")
    assert files(alice) == {name: "theirs\n"}

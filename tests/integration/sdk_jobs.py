"""Programs that use the Python package, as an ordinary user in a project. test_python.py runs each.

    sdk_jobs.py JOB
"""
import abc
import asyncio
import concurrent.futures
import contextlib
import dataclasses
import errno
import inspect
import os
import random
import signal
import subprocess
import sys
import threading
import types
import urllib.request
from pathlib import Path

from jeepney.io.blocking import open_dbus_connection

import sandboxd
from sandboxd import AsyncManager, AsyncSandbox, Manager, Sandbox

COMMIT = "git -c user.name=Test -c user.email=test@example.test commit -qm"


@contextlib.contextmanager
def raises(kind, words=""):
    caught = []
    try:
        yield caught
    except kind as error:
        assert words in str(error), error
        caught.append(error)
    assert caught, f"no {kind.__name__}"


def outside(script):
    return subprocess.run(["sh", "-ec", script], check=True, stdout=subprocess.PIPE, text=True).stdout


def names():
    return [info.name for info in Sandbox.list()]


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def hand_over(word):
    """Lets the test do its part."""
    print(word, flush=True)
    input()


def main_job():
    with Sandbox.create(template="python", workspace=".") as box:
        result = box.run(["pytest"])
        assert box.run(["cat", Path.home() / "private"]).exit_code == 1
    print(sandboxd.__file__, result.exit_code, result.stdout, result.stderr)


def commands():
    before = descriptors()
    with Sandbox.create(env={"A": "a"}) as box:
        result = box.run("echo $A$B $PWD; printf '\\xff' >&2; exit 3", env={"B": "b"}, cwd="/tmp")
        assert (result.exit_code, result.stdout, result.stderr, result.stderr_bytes) == (3, "ab /tmp\n", "\ufffd", b"\xff")
        assert box.run(["echo", "$A", "", "a b"]).stdout == "$A  a b\n" and box.run(["nothing-such"]).exit_code == 127
        data = random.randbytes(5 << 20)
        result = box.run(["sh", "-c", "tee /tmp/copy; cat /tmp/copy >&2"], input=data)
        assert result.stdout_bytes == data == result.stderr_bytes and not result.truncated
        assert box.run(["true"], input=data).exit_code == 0
        pieces = []
        result = box.run("yes € | head -n 200000; echo end", on_stdout=pieces.append, max_output=8)
        assert "".join(pieces) == "€\n" * 200000 + "end\n" and result.truncated and result.stdout == "€\nend\n"
        result = box.run(["sleep", "1000"], timeout=0.1)
        assert (result.exit_code, result.reason) == (124, "timeout")
        with raises(sandboxd.CommandError, "status 2: \\x1b[2J") as caught:
            box.run("printf '\\e[2J' >&2; exit 2", check=True)
        assert caught[0].result.stderr == "\x1b[2J"
        nested = []
        box.run(["echo"], on_stdout=lambda _: nested.append(box.run("echo in a callback").stdout))
        assert nested == ["in a callback\n"]

        with box.commands.stream(["cat"]) as cat:
            cat.send_stdin("first\n")
            assert next(iter(cat)) == sandboxd.Output(stream="stdout", text="first\n")
            with raises(TimeoutError):
                cat.wait(timeout=0.01)
            cat.send_stdin(data * 2)
            cat.close_stdin()
            assert cat.wait().stdout_bytes == b"first\n" + data * 2
        with box.commands.stream(["yes"], max_output=10) as flood:
            with raises(TimeoutError):
                flood.wait(timeout=0.05)
            assert flood.kill(signal.SIGTERM) and flood.wait().exit_code == 143

        job = box.commands.start("seq 500000; touch /tmp/printed; exec sleep 1000")
        box.run("until [ -e /tmp/printed ]; do sleep 0.02; done")
        assert (job.id, "running") in [(info.id, info.state) for info in box.commands.list()]
        with raises(sandboxd.ConflictError, "stream()"):
            job.send_stdin("x")
        assert job.kill()
        for handle in job, box.commands.connect(job.id):
            result = handle.wait()
            assert result.exit_code == 137 and result.truncated and result.stdout.endswith("\n500000\n")
        assert not job.kill()
        with raises(sandboxd.NotFoundError):
            box.commands.connect(9999)
    assert names() == [] and descriptors() == before
    with raises(sandboxd.NotFoundError, "removed"):
        box.run(["true"])


def bad_input():
    for options in ({"name": "a/b"}, {"name": "a\0"}, {"name": "\udcff"}, {"memory": "lots"}, {"env": {"A=B": "c"}},
                    {"allow": "not a rule"}, {"review": True, "read_only_workspace": True}):
        with raises(sandboxd.InvalidError):
            Sandbox.create(**options)
    with raises(sandboxd.NotFoundError, "missing"):
        Sandbox.connect("missing")
    with Sandbox.create(review=True) as box:
        for call in (lambda: box.run([]), lambda: box.run(["a\0b"]), lambda: box.run("true", timeout=0),
                     lambda: box.files.read(""), lambda: box.discard([]), lambda: box.apply(""), lambda: box.fork_many(-1)):
            with raises(sandboxd.InvalidError):
                call()
        with raises(sandboxd.LimitError, "4 MiB"):
            box.run(["echo", "x" * (40 << 20)])
    os.environ["DBUS_SYSTEM_BUS_ADDRESS"] = f"unix:path={Path.cwd()}/no-bus"
    with raises(sandboxd.UnavailableError, "system bus"):
        Sandbox.list()


def files():
    with Sandbox.create() as box:
        files, data = box.files, random.randbytes(3 << 20)
        odd = sorted(["-rf", "$(touch ran) 'x'", "line\nend\n", "\x1b[2J", "\udcff", "*"])
        for name in odd:
            files.write(f"new/deep/{name}", name.encode(errors="replace"))
        assert sorted(os.listdir("new/deep")) == odd == [entry.name for entry in files.list("new/deep")]
        assert all(files.read_bytes(entry.path) == entry.name.encode(errors="replace") for entry in files.list("new/deep"))
        assert len(files.list(depth=3)) == 2 + len(odd)
        files.write("~/big", data)
        assert files.read_bytes("~/big") == data and not (Path.home() / "big").exists()

        box.run("echo old >tool; chmod 751 tool; ln -s tool link; ln -s nowhere broken; mkfifo pipe; echo own >'~'")
        files.write("link", "é\r\n")
        found = {entry.name: entry for entry in files.list()}
        assert files.read("tool") == "é\r\n" and found["tool"] == files.get_info("tool")
        assert (found["tool"].mode, found["tool"].size, found["link"].target) == (0o751, 4, "tool")
        assert [found[name].type for name in ("tool", "new", "link", "pipe")] == ["file", "dir", "link", "other"]
        assert files.read(found["~"].path) == "own\n"
        files.make_dir("a/b")
        files.rename("tool", "-")
        assert files.read("-") == "é\r\n" and files.exists("broken") and not files.exists("tool")

        (Path.home() / "private").write_text("secret")
        os.symlink(Path.home() / "private", "leak")
        for kind, call in ((FileNotFoundError, lambda: files.read("leak")), (IsADirectoryError, lambda: files.read("a")),
                           (IsADirectoryError, lambda: files.write("a", "")), (NotADirectoryError, lambda: files.list("-")),
                           (OSError, lambda: files.read("pipe")), (OSError, lambda: files.write("/usr/x", "")),
                           (OSError, lambda: files.remove("a")), (FileNotFoundError, lambda: files.watch("missing")),
                           (sandboxd.InvalidError, lambda: files.read("~/big")),
                           (sandboxd.LimitError, lambda: files.read_bytes("~/big", max_size=1000))):
            with raises(kind):
                call()
        files.remove("a", recursive=True)
        assert not os.path.exists("a")


def file_failures():
    with Sandbox.create() as box:
        files = box.files
        box.run("mkdir -p full/sub shut; echo x >full/sub/x; echo x >file; ln -s loop loop; chmod 0 shut", check=True)
        for number, call in (
                (errno.EEXIST, lambda: files.make_dir("file")), (errno.ENOTDIR, lambda: files.make_dir("file/a")),
                (errno.ENOTEMPTY, lambda: files.remove("full")), (errno.ENOENT, lambda: files.remove("no")),
                (errno.ENOENT, lambda: files.remove("no", recursive=True)), (errno.ENOENT, lambda: files.list("no")),
                (errno.EIO, lambda: files.remove("full/.", recursive=True)),
                (errno.EACCES, lambda: files.list("shut")), (errno.EACCES, lambda: files.list(depth=2)),
                (errno.ELOOP, lambda: files.write("loop", "")), (errno.EROFS, lambda: files.write("/usr/x", "")),
                (errno.ENOENT, lambda: files.rename("no", "/tmp/no")), (errno.EISDIR, lambda: files.rename("file", "full")),
                (errno.EINVAL, lambda: files.rename("~", "full/home"))):
            with raises(OSError) as caught:
                call()
            assert caught[0].errno == number, caught
        assert [entry.name for entry in files.list()] == ["file", "full", "loop", "shut"] and files.exists("full/sub/x")
        files.remove("shut", recursive=True)


def file_moves():
    with Sandbox.create() as box:
        files, data = box.files, random.randbytes(1 << 20)
        files.write("tree/sub/data", data)
        box.run("chmod 750 tree/sub; ln -s sub/data tree/link; ln -s made/later dangling; ln -s tree alias", check=True)
        before = [(entry.name, entry.type, entry.mode, entry.target) for entry in files.list("alias", depth=9)]
        files.write("/tmp/taken/file", "")
        with raises(OSError) as caught:
            files.rename("tree", "/tmp/taken")
        assert caught[0].errno == errno.ENOTEMPTY and not [e for e in files.list("/tmp") if e.name.startswith(".sandbox-")]
        files.rename("tree", "~/moved")
        assert [(entry.name, entry.type, entry.mode, entry.target) for entry in files.list("~/moved/", depth=9)] == before
        files.rename("~/moved/sub/data", "/tmp/taken/file")
        assert files.read_bytes("/tmp/taken/file") == data and not files.exists("tree") and not files.list("~/moved/sub")

        files.write("dangling", "through the link")
        files.rename("dangling", "alias")
        files.remove("alias", recursive=True)
        assert files.read("made/later") == "through the link" and files.get_info("made").mode == 0o755


def watching():
    with Sandbox.create() as box:
        box.files.make_dir("src")
        with box.files.watch("./src/") as events:
            with raises(TimeoutError):
                events.get(timeout=0.01)
            # Any process inside can write to the watcher's pipe.
            box.run(r"""printf 'create /etc/passwd\0create src/../../up\0evil src/x\0create src/forged\0' \
                        >/proc/$(pgrep -f '^/.sandbox/files')/fd/1; mkdir src/$'a\nb'; rmdir src/a* src""", check=True)
            assert [(event.type, event.path) for event in events] == [
                ("create", "src/forged"), ("create", "src/a\nb"), ("delete", "src/a\nb"), ("delete", "src")]
        with box.files.watch("~") as events:
            box.run("mkdir ~/made")
            assert events.get() == sandboxd.FileEvent(type="create", path="~/made")
            threading.Timer(0.05, events.close).start()
            assert list(events) == []


def network():
    Path("index.html").write_text("served from inside")
    with Sandbox.create() as box:
        denial, *_ = box.run("curl -sS http://allowed.test").denied
        assert denial.host == "allowed.test"
        box.allow(denial.rule)
        assert box.run("curl -sS http://allowed.test").stdout == "hello from the test host\n"
        with box.commands.start("python3 -u -m http.server --bind 127.0.0.1 3000") as server:
            assert "Serving" in next(iter(server)).text
        assert box.ports() == [sandboxd.Port(port=3000, host_port=None, listening=True)]
        assert urllib.request.urlopen(f"http://{box.get_host(3000)}").read() == b"served from inside"
        box.unpublish(3000)
        assert box.publish(3000, 4567) == 4567 and box.get_host(3000) == "127.0.0.1:4567"


def reviewing():
    outside(f"git init -q; echo old >code; git add .; {COMMIT} first")
    with Sandbox.create(name="work", review=True, persistent=True) as box:
        box.files.write("code", "new\n")
        first = box.snapshot("first")
        box.files.write("code", "newer\n")
        with box.fork(snapshot=first) as fork:
            assert b"-new\n+newer\n" in fork.diff(other=box.name).patch
            assert [change.path for change in fork.discard()] == ["code"]
        box.remove_snapshot(box.restore("first"))
        assert box.snapshots() == [first] and not fork.kept
        diff, verdict = box.diff(), box.verify("cat code")
        assert b"-old\n+new\n" in diff.patch and (verdict.passed, verdict.stdout, verdict.hash) == (True, "new\n", diff.hash)

        box.run(f"{COMMIT} second -a; touch Makefile", check=True)
        with raises(sandboxd.ConflictError, "no longer"):
            box.apply(hash=diff.hash)
        Path("code").write_text("mine\n")
        with raises(sandboxd.MergeError, "'code'"):
            box.apply()
        assert list(box.apply(dry_run=True).conflicts) == ["code"] and Path("code").read_text() == "mine\n"
        mine = outside(f"git checkout -qb sandbox/work; {COMMIT} mine -a; git rev-parse HEAD; git checkout -q -")[:12]
        result = box.apply()
        assert [change.path for change in result.held] == ["Makefile"] and Path("code").read_text() == "new\n"
        assert result.branches == ["sandbox/work", f"sandbox/work+was.{mine}"]
        assert outside("git log --format=%s sandbox/work") == "second\nfirst\n"
        Path("later").write_text("from outside")
        assert box.sync().count == 1 and box.files.read("later") == "from outside"
    box = Sandbox.connect()
    box.pause()
    assert names() == ["work"] and box.get_info().state == "paused"
    with raises(sandboxd.BusyError, "never applied"):
        box.remove()
    box.apply(include_risky=True)
    box.remove()
    assert names() == []


def leaving():
    with raises(KeyboardInterrupt), Sandbox.create(name="interrupted", review=True) as box:
        box.files.write("one", "1")
        with box.fork("forked") as fork:
            box.run("echo; sleep 1000", on_stdout=lambda _: signal.raise_signal(signal.SIGINT))
    assert box.kept and fork.kept
    with Sandbox.create(name="killed", review=True) as box, Sandbox.create(name="unchanged", review=True):
        box.files.write("two", "2")
        # A child that inherited the leases would keep both running.
        subprocess.Popen(["cat"], close_fds=False, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        os.kill(os.getpid(), signal.SIGKILL)


def restarts():
    with Sandbox.create(review=True) as box:
        cat, events = box.commands.stream(["cat"]), box.files.watch()
        job = box.commands.start("until [ -d go ]; do sleep 0.02; done; echo done")
        hand_over("restart")
        box.files.make_dir("go")
        cat.send_stdin("still here")
        cat.close_stdin()
        assert (cat.wait().stdout, job.wait().stdout, events.get().path) == ("still here", "done\n", "go")
        events.close()
        box.files.write("work", "precious")
        hand_over("freeze")
        with concurrent.futures.ThreadPoolExecutor() as pool:
            asking, running = pool.submit(box.diff), pool.submit(box.run, "touch ran")
            assert "work" in [change.path for change in asking.result().files]
            with raises(sandboxd.UnavailableError, "may or may not"):
                running.result()
    assert box.kept and box.files.read("work") == "precious" and not box.files.exists("ran")


async def with_asyncio():
    async with await AsyncSandbox.create() as box:
        pieces, before = [], descriptors()

        async def collect(text):
            pieces.append(text + (await box.run("echo too")).stdout)
        await box.run("echo awaited", on_stdout=collect)
        assert pieces == ["awaited\ntoo\n"]
        # As in a notebook, where a loop is running.
        assert Sandbox.connect(box.name).run("echo blocking").stdout == "blocking\n"

        async with await box.commands.stream(["cat"]) as cat:
            reader = asyncio.create_task(cat.wait())
            await cat.send_stdin("x" * (8 << 20))
            await cat.close_stdin()
            assert (await reader).stdout == "x" * (8 << 20)
        async with await box.commands.stream("echo out; read; echo err >&2") as talker:
            async for output in talker:
                pieces.append((output.stream, output.text))
                await talker.close_stdin()
        assert pieces[1:] == [("stdout", "out\n"), ("stderr", "err\n")]

        async with await box.files.watch() as events:
            started = asyncio.Event()
            script = "trap 'mkdir ended' EXIT; echo; sleep 1000"
            task = asyncio.create_task(box.run(script, on_stdout=lambda _: started.set()))
            await started.wait()
            task.cancel()
            assert (await anext(events)).path == "ended"

            # A write that is cut short leaves the old contents, and no draft.
            Path("file").write_text("old")
            task = asyncio.create_task(box.files.write("file", bytes(50 << 20)))
            while not (draft := (await anext(events)).path).startswith(".sandbox-"):
                pass
            task.cancel()
            while await anext(events) != sandboxd.FileEvent(type="delete", path=draft):
                pass
            assert sorted(os.listdir()) == ["ended", "file"] and os.path.getsize("file") in (3, 50 << 20)

        # More calls than a user has connections, or a connection has pending calls.
        assert {info.id for info in await asyncio.gather(*(box.get_info() for _ in range(600)))} == {box.id}
        results = await asyncio.gather(*(box.run(["echo", str(n)]) for n in range(30)))
        assert [result.stdout for result in results] == [f"{n}\n" for n in range(30)]
        assert descriptors() == before

        async with await box.commands.stream(["sleep", "1000"]) as sleeper:
            await box.stop()
            assert (await sleeper.wait()).exit_code == 143


def crowded_bus():
    """The user's other programs have every connection, and then give up a few."""
    others = [open_dbus_connection("SYSTEM", auth_timeout=60) for _ in range(256)]
    threading.Timer(0.1, lambda: [other.close() for other in others[:20]]).start()
    with concurrent.futures.ThreadPoolExecutor(64) as pool:
        assert list(pool.map(lambda _: names(), range(128))) == [[]] * 128
    for other in others:
        other.close()


def extras():
    with Sandbox.create(image="debian") as box:
        assert box.get_info().details["image"] == "debian"
        assert box.run("echo $UID").stdout == f"{os.getuid()}\n"
        box.run("echo mine >/etc/marker; rm /bin/bash", root=True, check=True)
        assert box.files.read("/etc/marker") == "mine\n"
        assert box.commands.start("id -u", root=True).wait().stdout == "0\n"
    unshare = ["unshare", "--user", "true"]
    with Sandbox.create() as plain, Sandbox.create(nested=True) as nested:
        assert plain.run(unshare).exit_code != 0 and nested.run(unshare).exit_code == 0
        with raises(sandboxd.SandboxError, "image"):
            plain.run("true", root=True)


def read_until(terminal, wanted):
    seen = b""
    while wanted not in seen:
        data = terminal.read(60)
        assert data, seen
        seen += data


def terminals():
    with Sandbox.create() as box:
        before = descriptors()
        with box.commands.terminal(rows=30, columns=100, env={"WORD": "here"}) as shell:
            shell.write("echo $(stty size) $TERM $WORD $(tty <&2 | cut -c-8)\n")
            read_until(shell, b"30 100 xterm-256color here /dev/pts")
            shell.resize(40, 120)
            shell.write(b"until [ \"$(stty size)\" = '40 120' ]; do sleep 0.01; done; printf '\\377'; exit 3\n")
            assert b"\xff" in b"".join(shell) and shell.wait() == 3 and shell.read() == b""
            shell.resize(1, 1)
        with box.commands.terminal("echo ready; read line; echo got $line; exec cat", persist=True) as first:
            read_until(first, b"ready")
            with raises(TimeoutError):
                first.wait(0)
            box.commands.attach(first.id).close()
            with raises(sandboxd.ConflictError, "taken the terminal over"):
                first.wait()
        with box.commands.attach(first.id, rows=10, columns=50) as again:
            again.write("it\n")
            read_until(again, b"got it")
            assert again.kill(signal.SIGTERM) and again.wait() == 128 + signal.SIGTERM
        with box.commands.terminal(["cat"]) as plain, box.follow_log(events="exit") as exits:
            with raises(sandboxd.ConflictError, "persist"):
                box.commands.attach(plain.id)
            plain.close()
            assert next(entry for entry in exits if entry.fields["process"] == plain.id).fields["reason"] == "hangup"
        with raises(sandboxd.InvalidError, "65535"):
            box.commands.terminal(rows=0)
        assert descriptors() == before


def rules_and_records():
    manager = Manager()
    fetch = "curl -sS http://allowed.test"
    # The log of a name has all of its sandboxes, so no other test may use it.
    Sandbox.create(name="recorded").close()
    with Sandbox.create(name="recorded") as box:
        assert box.run(fetch).denied and not box.policy.check("allowed.test:80").allowed
        assert [rule.state for rule in box.policy.suggest() if "allowed.test" in rule.rule] == ["blocked"]
        box.allow("allowed.test", duration="1h")
        assert box.run(fetch).exit_code == 0 and any(host.received for host in box.hosts() if host.host == "allowed.test")
        assert [rule for rule in box.policy.show() if rule.value == "allowed.test" and rule.note]
        box.deny("allowed.test")
        assert box.run(fetch).denied[0].reason == "denied"
        box.revoke("allowed.test")
        box.deny("other.test", save=True)
        project = manager.projects.review()
        assert project.trusted and "Deny=other.test" in project.text and manager.policy() is not None
        manager.projects.revoke()
        assert not manager.projects.review(".").trusted
        with raises(sandboxd.SandboxError, "changed"):
            manager.projects.trust(hash="0" * 64)
        manager.projects.trust(hash=project.hash)
        assert manager.projects.review().trusted

        box.set(network="ask")
        with manager.requests.follow() as requests:
            for answer, status in (manager.requests.reject, 1), (lambda id: manager.requests.approve(id, "once"), 0):
                with box.commands.start(f"curl -fsS http://{'allowed' if status == 0 else 'unlisted'}.test") as curl:
                    request = requests.get(60)
                    assert (request.sandbox, request.port) == ("recorded", 80)
                    assert manager.requests.list()[0].id == request.id
                    answer(request.id)
                    assert bool(curl.wait().exit_code) == bool(status)
        assert requests.get() is None

        assert {"unlisted", "denied"} <= {entry.fields["reason"] for entry in box.log(denied=True)}
        assert any("curl" in command["command"] for command in box.report()["commands"])
        assert 0 in [entry.fields["exit_status"] for entry in box.programs() if entry.message.startswith("curl")]
        box.write_report("-page.html")
        assert "allowed.test" in Path("-page.html").read_text()
    created, removed = box.log(events=["create", "remove"])
    assert created.event == "create" and box.log(since=removed.time, events=["create", "remove"]) == [removed]
    assert len(manager.log("recorded", events="create")) == 2
    with Sandbox.create(name="recorded"), raises(sandboxd.NotFoundError):
        box.report()


def undoing():
    for name in "a", "b":
        Path(name).write_text("mine")
    Path("node_modules").mkdir()
    with Sandbox.create() as box:
        box.run("rm a b; touch c", check=True)
        plan = box.undo(dry_run=True)
        assert {file.path: file.action for file in plan.files} == {"a": "restore", "b": "restore", "c": "remove"}
        assert plan.checkpoint in box.checkpoints() and plan.saved is None and not Path("a").exists()
        with raises(sandboxd.InvalidError, "empty"):
            box.undo([])
        os.chdir("node_modules")
        done = box.undo("a", to=plan.checkpoint.id)
        os.chdir("..")
        assert done.count == 1 and Path("a").read_text() == "mine" and not Path("b").exists()
        box.remove_checkpoint(done.saved)
        assert done.saved not in [checkpoint.id for checkpoint in box.checkpoints()]
        with open("c", "w"), raises(sandboxd.UndoError, "could not be restored") as caught:
            box.undo("c", to=plan.checkpoint.id)
        assert caught[0].result.details["failures"] == 1
    assert Manager().undo(box.name, to=plan.checkpoint.id).count == 2 and Path("b").exists() and not Path("c").exists()
    outside("truncate -s 2G sparse")  # no checkpoint covers it
    with Sandbox.create() as box:
        box.run("rm sparse", check=True)
        with raises(sandboxd.UndoError, "'sparse' is gone"):
            box.undo()
        assert Manager().checkpoints() == box.checkpoints() != []
        box.remove_checkpoint("all")
        assert box.checkpoints() == []


def settings_and_stores():
    manager = Manager()
    outside("mkdir -p ~/shared a:b/in; echo shared >~/shared/file; echo copied >a:b/in/file")
    manager.volumes.create("cache")
    assert manager.secrets.set("key", "dummy-value-0123456789", hosts="allowed.test", env="KEY").env == ["KEY"]
    box = Sandbox.create(name="box", persistent=True, volumes="cache:/cache", secrets="key")
    assert manager.volumes.list() == [sandboxd.Volume(name="cache", sandboxes=["box"])]
    assert manager.secrets.list()[0].sandboxes == ["box"]
    box.set(env={"A": "1", "B": "2"}, auto_stop="2h", nested=True)
    assert box.get_info(measure=True).details["timers"]["auto_stop"] == 7200 and box.get_info().details["weakened"]
    box.set(unset="env=B", nested=False)
    box.mount("../shared", read_only=True)
    assert box.run("echo $A$B; cat ../shared/file; ! touch ../shared/file", check=True).stdout == "1\nshared\n"
    box.unmount("../shared")
    assert not box.files.exists("../shared/file") and not box.get_info().details["weakened"]

    box.services.add("web", ["sh", "-c", "echo 'it is up'; exec sleep 1000"])
    with box.commands.connect("web") as web:
        assert "it is up" in next(iter(web)).text + box.commands.logs("web").stdout
    box.services.restart("web")
    assert [(service.name, service.state) for service in box.services.list()] == [("web", "running")]
    box.services.remove("web")
    with raises(sandboxd.NotFoundError, "no service"):
        box.commands.logs("absent")

    box.files.copy_in("a:b", "~/copy")
    with raises(sandboxd.SandboxError, "absent"):
        box.files.copy_out("absent", ".")
    box.save_template("saved")
    assert "saved" in [template.name for template in manager.templates.list()]
    manager.templates.remove("saved")
    box.archive()
    assert box.get_info().state == "archived"
    box.remove()
    with raises(sandboxd.InvalidError, "empty"):
        manager.trash.remove("")
    entry, = manager.trash.list()
    box = manager.trash.restore(entry.id, "back")
    box.files.copy_out("~/copy/.", "-out")
    assert box.name == "back" and Path("-out/in/file").read_text() == "copied\n"
    box.stop()
    os.rename(box.workspace, Path.home() / "moved")
    box.set(workspace=".")
    assert box.workspace == str(Path.home() / "moved")
    box.remove()
    manager.trash.remove("back")
    assert manager.trash.list() == []
    manager.trash.empty()
    manager.secrets.remove("key")
    manager.volumes.remove("cache")
    assert manager.secrets.list() == manager.volumes.list() == []
    os.environ["PATH"] = "/nowhere"
    with raises(sandboxd.UnavailableError, "PATH"):
        manager.doctor()


def labels():
    given = {"run-id": "a=b", "run_id": "", "labels": "x"}
    with Sandbox.create(labels=given, no_workspace=True) as box, Sandbox.create(labels={"run-id": "c"}) as other:
        def having(wanted):
            return {info.id for info in Sandbox.list(labels=wanted)}
        assert box.get_info().labels == given and box.workspace == box.get_info().workspace == ""
        assert having({"run-id": None}) == {box.id, other.id} and having({"run-id": "a=b"}) == having(given) == {box.id}
        box.files.write("file", "its own")
        assert box.run("pwd; cat /workspace/file").stdout == "/workspace\nits own" and not os.listdir()
        with raises(sandboxd.SandboxError):
            box.undo()
    with Sandbox.create(labels=given, persistent=True) as box:
        box.set(labels={"New.Key": "1"}, unset=["label=run-id", "label=labels"])
        assert box.get_info().labels == {"run_id": "", "New.Key": "1"}
    with raises(sandboxd.InvalidError, "label"):
        Sandbox.list(labels={"a=b": "c"})
    with raises(sandboxd.DeniedError):
        Sandbox.list(all=True)


async def images_with_asyncio():
    manager = AsyncManager()
    pulled, findings = await asyncio.gather(manager.images.pull("index.test/tools:1"), manager.doctor())
    assert {finding.name: finding.status for finding in findings}["sandbox"] == "ok"
    loaded = await manager.images.load("base", "../root.tar")
    Path("Recipe").write_text("FROM base\nARG WORD\nENV WORD=$WORD\n")
    built = await manager.images.build("built", file="Recipe", build_args={"WORD": "a b"})
    assert {image.name: image.digest for image in await manager.images.list()} == {
        image.name: image.digest for image in (pulled, loaded, built)}
    await manager.images.remove(pulled.name)
    Path(".devcontainer.json").write_text('{"image": "built", "postCreateCommand": "echo made"}')
    with raises(sandboxd.SandboxError, "trust"):
        await AsyncSandbox.from_devcontainer()
    box = await AsyncSandbox.from_devcontainer(name="dev", yes=True)
    async with await box.commands.terminal("echo $WORD") as terminal:
        assert b"a b" in b"".join([data async for data in terminal]) and await terminal.wait() == 0
    async with await manager.requests.follow() as requests:
        waiting = asyncio.create_task(requests.get())
        with raises(TimeoutError):
            await requests.get(0)
    assert await waiting is None


def deep_agents():
    """The package deepagents is played by a stand-in for the types that our side uses."""
    class BaseSandbox(abc.ABC):
        id = execute = upload_files = download_files = abc.abstractmethod(lambda self: None)

    shapes = {"ExecuteResponse": ["output", "exit_code", "truncated"], "FileUploadResponse": ["path", "error"],
              "FileDownloadResponse": ["path", "content", "error"]}
    assert not [name for name in sys.modules if "deepagents" in name]
    sys.modules["deepagents.backends.sandbox"] = types.SimpleNamespace(BaseSandbox=BaseSandbox)
    sys.modules["deepagents.backends.protocol"] = types.SimpleNamespace(
        **{name: dataclasses.make_dataclass(name, fields) for name, fields in shapes.items()})
    from sandboxd.deepagents import SandboxdBackend

    with Sandbox.create() as box:
        backend = SandboxdBackend(box, timeout=0.1, max_output=1000)
        assert backend.id == box.id
        done = backend.execute("echo 1; echo 2 >&2; cat <<END\n3\nEND\nexit 4", timeout=0)
        assert dataclasses.astuple(done) == ("1\n2\n3\n", 4, False)
        assert asyncio.run(backend.aexecute("seq 1000", timeout=60)).truncated
        for command, words in ("if", "syntax error"), ("\0", "NUL"), ("curl -sS http://allowed.test", "was blocked"):
            done = backend.execute(command, timeout=60)
            assert done.exit_code and words in done.output, done
        assert "timed out" in backend.execute("sleep 1000").output

        wanted = {"/usr/x": "permission_denied", "/tmp/new/file": None, "/tmp/new": "is_directory",
                  "/tmp/new/file/x": "invalid_path", "relative": "invalid_path", "/\0": "invalid_path"}
        uploads = backend.upload_files([(path, b"\xff\0") for path in wanted])
        assert [(upload.path, upload.error) for upload in uploads] == list(wanted.items()), uploads
        wanted["/usr/x"] = "file_not_found"
        assert [dataclasses.astuple(download) for download in backend.download_files(list(wanted))] == [
            (path, None if error else b"\xff\0", error) for path, error in wanted.items()]
    assert "removed" in backend.download_files(["/tmp/new/file"])[0].error


def twins():
    def surface(kind):
        return {name: inspect.signature(value).parameters for name in dir(kind)
                if name[0] != "_" and callable(value := getattr(kind, name))}
    for name in [name.removeprefix("Async") for name in sandboxd.__all__ if name.startswith("Async")]:
        assert surface(getattr(sandboxd, name)) == surface(getattr(sandboxd, f"Async{name}")) != {}, name


job = globals()[sys.argv[1]]
asyncio.run(job()) if inspect.iscoroutinefunction(job) else job()

"""Copying, watching, and the archive jobs."""
import hashlib
import io
import json
import os
import signal
import socket
import stat
import struct
import subprocess
import tarfile
import threading
import time

import pytest
from gi.repository import GLib

from harness import PREFIX, eventually, host, mounted, pids

FILES = str(PREFIX / "libexec/sandboxd/sandbox-files")
FILL = r"""mkdir -p tree/sub tree/empty; cd tree; head -c 700000 /dev/urandom >sub/data; ln sub/data twin; mkfifo pipe
ln -s /etc/passwd link; echo odd >"$(printf 'a\377\nb')"; echo x >é; truncate -s 50M holes; chmod 751 é; chmod 550 sub
truncate -s 1M $(printf %0200d 1)"""
LIST = r"""find . -printf '%p %M %n %T@ %l\n' | sort | cat -v; find . -type f -exec cksum {} + | sort | cat -v"""


@pytest.fixture
def box(alice):
    return alice.start("box")


def test_folder_goes_in_across_and_out(alice, box):
    alice.start("other")
    alice.run("sh", "-ec", FILL, cwd=alice.home)
    before = alice.run("sh", "-ec", LIST, cwd=alice.home / "tree").stdout
    alice.ctl("cp", "../tree", "box:~/")
    assert alice.sh("cd ~/tree; " + LIST, "box") == before
    alice.ctl("cp", "box:~/tree", "other:/tmp/renamed")
    alice.ctl("cp", "other:/tmp/renamed", "../back")
    assert alice.run("sh", "-ec", LIST, cwd=alice.home / "back").stdout == before
    assert (alice.home / "back/holes").stat().st_blocks == 0


def test_destinations(alice, box):
    alice.sh("mkdir -m 777 /tmp/d; echo new >/tmp/d/f", "box")
    out = alice.folder("out")
    alice.write("out/a:b", "old")
    alice.ctl("cp", "box:/tmp/d/.", ".", cwd=out)
    alice.ctl("cp", "box:/tmp/d/f", "./a:b", cwd=out)
    alice.ctl("cp", "./a:b", "box:relative", cwd=out)
    assert [path.read_text() for path in (out / "f", out / "a:b", alice.project / "relative")] == ["new\n"] * 3
    assert out.stat().st_mode & 0o002 == 0
    alice.link("alias", out)
    assert "is a link" in alice.refused("cp", "box:/tmp/d", "../alias")
    alice.ctl("cp", "box:/tmp/d", "../alias/")
    assert (out / "d/f").exists()


def test_failures_name_their_cause(alice, box):
    secret = alice.write("secret", "x" * 5000000)
    assert "in the sandbox 'box': cannot read" in alice.refused("cp", f"box:{secret}", "stolen")
    assert "Read-only" in alice.refused("cp", str(secret), "box:/usr/")
    alice.ctl("cp", str(secret), "box:/tmp/")
    assert "cannot open the folder" in alice.refused("cp", "box:/tmp/secret", "no/such")
    assert "not a folder" in alice.refused("cp", "box:/tmp/secret", "new/")
    assert "into itself" in alice.refused("cp", "box:.", "sub")
    assert "begins with ./" in alice.refused("cp", "a:b", ".")
    assert "destination" in alice.refused("cp", "box:x")
    assert os.listdir(alice.project) == []
    alice.sh(r"mkdir /tmp/d; cd /tmp/d; umask 777; : >$(printf '\033c')", "box")
    assert r"d/\x1bc': Permission denied" in alice.refused("cp", "box:/tmp/d", ".")


def tar(*members):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, kind, link in [("top", tarfile.DIRTYPE, ""), *members]:
            info = tarfile.TarInfo(name)
            info.type, info.linkname, info.mode, info.size = kind, link, 0o6755, 3 * (kind == tarfile.REGTYPE)
            archive.addfile(info, io.BytesIO(b"new"))
    return data.getvalue()


def unpack(user, data, status, name="top"):
    return user.run(FILES, "unpack", ".", name, input=data, text=False, status=status).stderr


@pytest.mark.parametrize("members", [
    [("other", tarfile.REGTYPE, "")], [("top/../../victim", tarfile.REGTYPE, "")], [("top/..", tarfile.DIRTYPE, "")],
    [("HOME/victim", tarfile.REGTYPE, "")], [("top/l", tarfile.SYMTYPE, "../.."), ("top/l/victim", tarfile.REGTYPE, "")],
    [("top/l", tarfile.SYMTYPE, "../.."), ("top/l", tarfile.DIRTYPE, ""), ("top/l/victim", tarfile.REGTYPE, "")],
    [("top/h", tarfile.LNKTYPE, "../victim")], [("top/h", tarfile.LNKTYPE, "top/mine")], [("top/c", tarfile.CHRTYPE, "")]])
def test_stream_cannot_reach_outside(alice, members):
    kept = [alice.write("victim", "old"), alice.write("project/top/mine", "old")]
    members = [(name.replace("HOME", str(alice.home)), kind, link) for name, kind, link in members]
    assert unpack(alice, tar(("top/fine", tarfile.REGTYPE, ""), *members), 125)
    assert (alice.project / "top/fine").read_text() == "new" and os.listdir(alice.project) == ["top"]
    assert [(path.read_text(), path.stat().st_nlink) for path in kept] == [("old", 1)] * 2


def test_links_are_replaced_and_set_id_bits_dropped(alice):
    victim = alice.write("victim", "old")
    data = tar(("top/f", tarfile.SYMTYPE, str(victim)), ("top/f", tarfile.REGTYPE, ""))
    assert b"not what was asked for" in unpack(alice, data, 125, name="wanted")
    unpack(alice, data, 0)
    assert victim.read_text() == "old" and (alice.project / "top/f").lstat().st_mode == stat.S_IFREG | 0o755


@pytest.mark.parametrize("length, contents", [(0, "old"), (512, "old"), (1025, "old"), (1536, "new")])
def test_cut_stream_is_an_error(alice, length, contents):
    path = alice.write("project/top/f", "old")
    assert b"cut short" in unpack(alice, tar(("top/f", tarfile.REGTYPE, ""))[:length], 125)
    assert path.read_text() == contents and os.listdir(path.parent) == ["f"]


def watch(user, *argv):
    client = user.spawn("watch", *argv)
    # A missing event must fail the test, not hang it.
    timer = threading.Timer(30, client.kill)
    timer.daemon = True
    timer.start()
    assert "watching" in client.stderr.readline()
    return client


def test_watch_follows_new_and_moved_folders(alice, box):
    client = watch(alice, ".")
    for script, lines in [("mkdir a", ["create a"]), ("mkdir a/b", ["create a/b"]), (": >a/b/f", ["create a/b/f"]),
                          ("mv a c", ["delete a", "create c", "create c/b", "create c/b/f"]),
                          ("echo >>c/b/f", ["modify c/b/f"]), ("rm c/b/f", ["delete c/b/f"]),
                          (r": >$(printf '\033c')", [r"create \x1bc"])]:
        alice.sh(script, "box")
        assert [client.stdout.readline().rstrip() for _ in lines] == lines
    assert pids("^/.sandbox/files watch")
    client.kill()
    client.communicate()
    eventually(lambda: not pids("^/.sandbox/files watch"))


def test_watch_one_file_as_json(alice, box):
    assert "No such file" in alice.refused("watch", "box", "/tmp/d/f")
    alice.sh("mkdir /tmp/d; : >/tmp/d/f", "box")
    client = watch(alice, "box", "/tmp/d/f", "--json")
    alice.sh("cd /tmp/d; echo >g; mv g f; rm f; cd ..; rmdir d", "box")
    events = [json.loads(line) for line in client.communicate(timeout=180)[0].splitlines()]
    assert client.returncode == 0
    assert events == [{"event": "create", "path": "/tmp/d/f"}, {"event": "delete", "path": "/tmp/d/f"},
                      {"event": "delete", "path": "/tmp/d"}]


def test_watch_reports_overflow(alice, box):
    client = watch(alice, "box", "/tmp")
    limit = int(host("cat", "/proc/sys/fs/inotify/max_queued_events"))
    watcher, = pids("^/.sandbox/files watch")
    os.kill(watcher, signal.SIGSTOP)
    alice.sh(f"cd /tmp; i=0; while [ $i -le {limit} ]; do echo >>a; echo >>b; i=$((i + 2)); done", "box")
    os.kill(watcher, signal.SIGCONT)
    assert "overflow\n" in iter(client.stdout.readline, "")
    client.stdout.close()
    assert client.wait(180) in (0, -13)


def describe(top):
    """Everything that must come back, for each name in a tree."""
    found = []
    for folder, folders, files, fd in os.fwalk(top):
        for name in [".", *folders, *files]:
            path = f"/proc/self/fd/{fd}/{name}"
            st = os.lstat(path)
            xattrs = {key: os.getxattr(path, key) for key in os.listxattr(path, follow_symlinks=False)}
            data = os.readlink(path) if stat.S_ISLNK(st.st_mode) else None
            if stat.S_ISREG(st.st_mode):
                with open(path, "rb") as file:
                    data = hash(file.read())
            found.append((folder[len(str(top)):], name, st.st_mode, st.st_uid, st.st_gid, st.st_nlink, st.st_mtime_ns,
                          data, xattrs))
    return sorted(found, key=lambda item: item[:2])


@pytest.fixture
def tree(alice):
    alice.run("sh", "-ec", FILL + """; mkdir shut; echo x >shut/f; chmod 6711 shut/f; chmod 0 shut; ln -P link link2
        touch -d '1960-01-01 00:00:00.25' é; touch -h -d '2001-01-01 00:00:00.123456789' link; : >nothing
        echo a >sparse-é; truncate -s 9M sparse-é; echo b >>sparse-é; truncate -s 20M sparse-é; fallocate -l 1M reserved
        echo a >ends; truncate -s 9M ends; echo b >>ends; ln -s "$(printf '\\376')" odd-link
        n=$(printf %0200d 0); for i in $(seq 30); do mkdir $n; cd -P $n; done; echo deep >f; ln f g
        truncate -s 1M late; echo x >>late""", cwd=alice.home)
    top = alice.home / "tree"
    entries = [(1, 7, -1), (2, 5, 4242), (4, 5, -1), (16, 5, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    for name, key, value in [(".", "system.posix_acl_default", acl), ("twin", "system.posix_acl_access", acl),
                             ("pipe", "system.posix_acl_access", acl), ("é", "user.a=é %", b"\0\xff"),
                             ("sub", "user.empty", b"")]:
        os.setxattr(top / name, key, value)
    return top


def job(*argv):
    return subprocess.run([FILES, *argv], capture_output=True, text=True, timeout=120)


def test_archive_comes_back_exactly(alice, tree):
    archive, back = alice.home / "a.tar.zst", alice.home / "back"
    os.mknod(tree / "device", stat.S_IFCHR, os.makedev(1, 3))
    before = [item for item in describe(tree) if item[1] != "device"]
    os.setxattr(tree / "é", "trusted.overlay.opaque", b"y")
    host(FILES, "archive", tree, archive)
    assert archive.stat().st_mode == stat.S_IFREG | 0o600
    assert "./sub/data\n" in host("tar", "--zstd", "-tf", archive)
    host(FILES, "restore", archive, back)
    assert describe(back) == before
    assert all((back / name).stat().st_blocks < 100 for name in ["holes", "sparse-é", "ends"])
    assert "already exists" in job("restore", archive, back).stderr


def test_damaged_archive_is_an_error(alice, tree):
    archive = alice.home / "a.tar.zst"
    host(FILES, "archive", tree, archive)
    good = archive.read_bytes()
    flipped = good[:300000] + bytes([good[300000] ^ 1]) + good[300001:]
    for number, data in enumerate([b"", good[:300000], good[:-1], good[:-24], flipped]):
        archive.write_bytes(data)
        done = job("restore", archive, alice.home / f"back{number}")
        assert done.returncode == 125 and "damaged" in done.stderr


def test_restore_leaves_out_privileged_attributes(alice):
    top = tarfile.TarInfo(".")
    top.type, top.pax_headers = tarfile.DIRTYPE, {f"SCHILY.xattr.{kind}.x": "y" for kind in ("user", "trusted", "security")}
    data = top.tobuf() + bytes(1024)
    archive = alice.write("a.tar", data + struct.pack("<II", 0x184d2a50, 16) + hashlib.md5(data).digest())
    host(FILES, "restore", archive, alice.home / "back")
    assert [key for key in os.listxattr(alice.home / "back") if key.endswith(".x")] == ["user.x"]


def test_full_disk_loses_nothing(alice, tree):
    before, small = describe(tree), alice.home / "small"
    with mounted(small, "-t", "tmpfs", "-o", "size=200k", "tmpfs"):
        done = job("archive", tree, small / "a.tar.zst")
        assert done.returncode == 125 and "No space left" in done.stderr and os.listdir(small) == []
    assert describe(tree) == before


def request(kind, source, target, on_event=lambda body: None):
    """Speaks to the program as the daemon does, and returns all that it sends."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, theirs, subprocess.Popen(["sh", "-c", f"exec {FILES} 3<&0"], stdin=theirs):
        theirs.close()
        paths = {"source": GLib.Variant.new_bytestring(bytes(source)), "target": GLib.Variant.new_bytestring(bytes(target))}
        ours.send(GLib.Variant("(usta{sv})", (1, kind, 0, paths)).get_data_as_bytes().get_data())
        messages = []
        while data := ours.recv(65536):
            envelope = GLib.Variant.new_from_bytes(GLib.VariantType("(usta{sv})"), GLib.Bytes(data), False)
            messages.append(envelope.unpack()[1::2])
            on_event(messages[-1][1])
        return messages


def test_daemon_gets_progress_and_a_reply(alice, tree):
    archive, began = alice.home / "a.tar.zst", time.monotonic()
    *events, last = request("archive", tree, archive)
    assert last == ("reply", {"size": archive.stat().st_size})
    assert events[0][1]["phase"] == "packing" and len(events) <= 1 + 10 * (time.monotonic() - began)
    assert all(kind == "progress" and body["done"] <= body["total"] for kind, body in events)
    *events, last = request("restore", archive, alice.home / "back")
    assert events[0][1]["phase"] == "unpacking" and last == ("reply", {})
    assert request("restore", archive, alice.home / "back")[-1][0] == "error"


@pytest.mark.parametrize("change", ["contents", "addition"])
def test_verification_notices_a_change(alice, change):
    first, archive = alice.write("tree/a/first", "old"), alice.home / "a.tar.zst"
    times = {path: (0, path.stat().st_mtime_ns) for path in (first, first.parent)}
    alice.write("tree/big", os.urandom(150 << 20))

    def meddle(event):
        if times and event.get("phase") == "packing" and event["done"] > 3:
            (first if change == "contents" else first.with_name("second")).write_text("new")
            while times:
                path, ns = times.popitem()
                os.utime(path, ns=ns)

    kind, body = request("archive", alice.home / "tree", archive, meddle)[-1]
    assert kind == "error" and "differs" in body["message"] and not archive.exists()

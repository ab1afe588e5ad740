"""A user who floods, or never reads, holds up nobody else; and going past a limit is refused in plain words."""
import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import STATE, User, eventually, host, journal, unit_property
from testhost import HELLO

RAW_BUS = Path(__file__).with_name("raw_bus.py").read_text()
# Starts a command, and gives its descriptors by name.
EXEC = """
bus = Gio.bus_get_sync(Gio.BusType.SYSTEM)
def streams(path, interface, method, arguments):
    reply, fds = bus.call_with_unix_fd_list_sync(NAME, path, interface, method, arguments, None, 0, -1, None, None)
    fds = fds.steal_fds()
    return {key: value if key in ("id", "path") else fds[value] for key, value in reply[0].items()}
def run(*argv):
    return streams(sys.argv[1], "org.sandboxd.Sandbox1", "Exec", body("aay", [word.encode() for word in argv]))
"""
INTROSPECT = 'message("Introspect", interface="org.freedesktop.DBus.Introspectable")'
EXEC_TRUE = 'message("Exec", body("aay", [b"true"]), sys.argv[1], "org.sandboxd.Sandbox1")'


def script(user, text, *argv):
    return user.run("python3", "-c", RAW_BUS + text, *argv).stdout.splitlines()


@contextlib.contextmanager
def running(user, text, *argv):
    """The script must print a line, and last to the end of the block."""
    process = subprocess.Popen(["python3", "-c", RAW_BUS + text, *argv], **user.options(stdin=subprocess.PIPE, stderr=None))
    try:
        assert process.stdout.readline()
        yield process
        assert process.poll() in (None, 0)
    finally:
        process.kill()
        process.wait()


def is_served(user):
    """A start, a command, a lookup and a connection."""
    return user.ctl("run", "--allow", "allowed.test", "--", "curl", "-sS", "allowed.test").stdout == HELLO


def charged_to_daemon():
    """The bytes and descriptors that it has sent and that still wait in the bus, which stalls it at 127 MiB or 64."""
    reply = host("busctl", "call", "--json=short", "org.freedesktop.DBus", "/org/freedesktop/DBus",
                 "org.freedesktop.DBus.Debug.Stats", "GetConnectionStats", "s", "org.sandboxd.Sandboxd1")
    stats = json.loads(reply)["data"][0]
    return stats["IncomingBytes"]["data"], stats["IncomingFDs"]["data"]


@pytest.fixture(autouse=True)
def same_daemon(nothing_left):
    host("systemctl", "start", "sandboxd.service")
    daemon = unit_property("sandboxd.service", "MainPID")
    yield
    assert unit_property("sandboxd.service", "MainPID") == daemon


def test_flood_of_the_control_socket(alice, bob, far):
    flood = EXEC + """control = run("sleep", "600")["control"]
keep(lambda: os.write(control, b"signal 18\\nresize 1 1\\n" * 2000 + b"x" * 20000 + b"\\n"))"""
    with running(alice, flood, alice.start()["path"]):
        assert is_served(bob) and alice.sh("echo too") == "too\n"


def test_flood_of_output_that_is_kept_read_or_never_read(alice, bob, far):
    alice.start()
    kept = alice.detach("yes")
    unread = alice.background("yes")
    read = alice.spawn("exec", "--", "yes", stdout=subprocess.DEVNULL)
    eventually(lambda: len(alice.json("ps")) == 3)
    assert is_served(bob) and alice.sh("echo too") == "too\n"
    assert unread.poll() is None and read.poll() is None
    for client in unread, read:
        client.kill()
        client.wait()
    alice.ctl("kill", "project", kept)
    eventually(lambda: "running" not in [process["state"] for process in alice.json("ps")])
    assert len(alice.ctl("logs", "project", kept).stdout) == 1 << 20


def test_flood_of_lookups(alice, bob, far):
    flood = """import itertools, re, socket
link = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
link.connect((re.search(r"nameserver (.*)", open("/etc/resolv.conf").read())[1], 53))
for n in itertools.count():
    link.send(b"\\0\\0\\1\\0\\0\\1\\0\\0\\0\\0\\0\\0\\x09n%08d\\4test\\0\\0\\1\\0\\1" % n)
    if n == 0:
        print(link.recv(512)[3] & 15, flush=True)"""
    alice.start("--allow", "allowed.test")
    client = alice.spawn("exec", "--", "python3", "-c", flood)
    assert client.stdout.readline() == "3\n"  # no such name
    eventually(lambda: sum(row["count"] for row in alice.json("net")) > 1000, 60)
    assert is_served(bob) and client.poll() is None
    client.kill()
    client.wait()
    eventually(lambda: alice.ctl("exec", "--", "curl", "-sS", "allowed.test", status=None).stdout == HELLO, 60)


@pytest.mark.parametrize("reply", [True, False])
def test_flood_of_calls_that_ask_polkit(alice, bob, far, reply):
    flood = f"""links = [Connection() for _ in range(6)]
call = message("List", body(all=GLib.Variant("b", True)), reply={reply})
keep(lambda: [link.send(call, 100) for link in links])"""
    with running(alice, flood):
        assert is_served(bob)


@pytest.mark.parametrize("call", [
    INTROSPECT, 'message("ListPolicy", body())', 'message("Nothing", path="/" + "a" * 60000)',
    'message("Get", GLib.Variant("(ss)", ["a.b", "c" * 60000]), interface="org.freedesktop.DBus.Properties")'],
    ids=["introspection", "ours", "path", "property"])
def test_small_replies_that_are_never_read(alice, bob, far, call):
    """Pings set the pace, or the bus itself would refuse most calls."""
    flood = f"""link, pace, call = Connection().clog(), Connection(), {call}
for _ in range(60 if len(call) < 1000 else 3):
    link.send(call, 100)
    pace.call(PING)
pause()"""
    with running(alice, flood):
        assert is_served(bob) and alice.json("list") == []
        assert 0 < charged_to_daemon()[0] < 512 << 10


def test_calls_that_waited_for_their_reader_are_answered_in_order(alice):
    late = f"""link = Connection().clog()
first = link.serial + 1
link.send({INTROSPECT}, 100)
pause()
print([link.receive() for _ in range(1100)][1000:] == [(first + n, "ok") for n in range(100)])"""
    with running(alice, late) as client:
        eventually(lambda: charged_to_daemon()[0] > 128 << 10)
        assert alice.json("list") == [] and charged_to_daemon()[0] < 512 << 10
        assert client.communicate("\n", timeout=120)[0] == "True\n"


def test_calls_that_wait_for_their_reader_are_kept_up_to_32_mib(alice):
    late = f"""link = Connection().clog()
link.send({INTROSPECT}, 40)
link.send(message("Find", body("s", "a", directory=GLib.Variant("s", "a" * 3_000_000))), 14)
pause()
print(*[link.receive()[1] for _ in range(1054)][1040:], sep="\\n")"""
    with running(alice, late) as client:
        eventually(lambda: charged_to_daemon()[0] > 128 << 10 and alice.json("list") == [])
        answers = client.communicate("\n", timeout=120)[0].splitlines()
    assert len(answers) == 14 and 0 < sum("does not read its answers" in answer for answer in answers) <= 2


def test_descriptors_that_five_users_never_read(alice, bob, far):
    """They ask for 100, where the bus would stall the daemon at 64."""
    stuck = f"link = Connection().clog()\nlink.send({EXEC_TRUE}, 5)\npause()"
    host("usermod", "-aG", "sandbox", "carol")
    host("useradd", "--no-log-init", "--groups", "sandbox", "erin")
    users = [alice, *(User(name) for name in ("carol", "dave", "erin", "root"))]
    try:
        with contextlib.ExitStack() as clients:
            for user in users:
                sandbox = user.start()
                clients.enter_context(running(user, stuck, sandbox["path"]))
                eventually(lambda: len(journal(f"SANDBOX_ID={sandbox['id']}", "SANDBOX_EVENT=exec")) == 5)
            assert is_served(bob) and 20 <= charged_to_daemon()[1] < 60
            assert "does not read its answers" in alice.refused("exec", "--", "true")
        assert alice.sh("echo again") == "again\n"
    finally:
        users[3].ctl("rm", "--force", "--purge", "project", status=None)
        host("userdel", "--force", "erin")
        host("gpasswd", "--delete", "carol", "sandbox")


def test_replies_that_wait_for_room_outlast_a_stall_of_the_daemon(alice):
    """It wakes to find their time up, and its figures stale. Only three of them fit between two counts."""
    sandbox, daemon = alice.start(), int(unit_property("sandboxd.service", "MainPID"))
    both = f"""stuck, reader = Connection().clog(), Connection()
stuck.send({EXEC_TRUE}, 3)
pause()
reader.send({EXEC_TRUE}, 7)
sys.stdin.readline()
stuck.socket.shutdown(socket.SHUT_RDWR)
print(*[reader.receive()[1] for _ in range(7)], sep="\\n")"""
    with running(alice, both, sandbox["path"]) as client:
        eventually(lambda: charged_to_daemon()[1] == 12)
        print(file=client.stdin, flush=True)
        time.sleep(1)  # a longer wait could use up their time while the other still doesn't read
        os.kill(daemon, signal.SIGSTOP)
        try:
            print(file=client.stdin, flush=True)
            time.sleep(6)
        finally:
            os.kill(daemon, signal.SIGCONT)
        assert client.communicate(timeout=120)[0].splitlines() == ["ok"] * 7


def test_events_that_many_subscribers_never_read(alice, bob, far):
    """They are owed 130 MiB, and other clogged connections make each count of that slow."""
    stuck = EXEC + f"""import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
commands = [run("sh", "-c", "cat", "a" * 8000) for _ in range(128)]
links = [Connection() for _ in range(200)]
assert {{link.call(message("Subscribe", body())) for link in links[:64]}} == {{"ok"}}
for link in links:
    link.clog().send({INTROSPECT})
[os.close(command["stdin"]) for command in commands]
pause()"""
    sandbox = alice.start()
    with running(alice, stuck, sandbox["path"]):
        eventually(lambda: len(journal(f"SANDBOX_ID={sandbox['id']}", "SANDBOX_EVENT=exit")) == 128, 60)
        assert 1 << 20 < charged_to_daemon()[0] < 16 << 20 and is_served(bob)


def test_unread_messages_of_others_are_not_charged(alice, bob, far):
    """The bus's count for a connection includes its own answers: here 60 MB, which is more than all users' room."""
    flood = f"""link = Connection().clog()
link.send(message("ListPolicy", body()))
link.send(message("GetNameOwner", GLib.Variant("(s)", ["a" * 1_000_000]), "/", *["org.freedesktop.DBus"] * 2), 60)
link.send({INTROSPECT})
pause()"""
    with running(alice, flood):
        bob.start(*[f"--allow=host{n}.test" for n in range(500)])
        assert len(bob.json("policy", "show")) > 500 and is_served(bob)


def test_a_connection_is_identified_once(alice):
    monitor = subprocess.Popen(["dbus-monitor", "--system", "member=GetConnectionCredentials", "member=GetId"],
                               stdout=subprocess.PIPE, text=True)
    try:
        assert any("NameLost" in line for line in monitor.stdout)
        assert script(alice, """link = Connection()
print(*[link.call(message("List", body())) for _ in range(3)])
link.call(driver_message("GetId"))""") == ["ok ok ok"]
        seen = "".join(iter(lambda: "" if "GetId" in (line := monitor.stdout.readline()) else line, ""))
        assert seen.count("member=GetConnectionCredentials") == 1
    finally:
        monitor.kill()
        monitor.wait()


def test_more_connections_than_are_remembered(alice, bob):
    """Each keeps its own identity, also once it has been forgotten."""
    alice.start("hers")
    ask = """first, find = Connection(), message("Find", body("s", "hers"))
answers = {first.call(find)} | {Connection().call(find) for _ in range(300)} | {first.call(find)}
print(*answers, sep="\\n")"""
    assert script(alice, ask) == ["ok"]
    assert ["hers" in answer for answer in script(bob, ask)] == [True]


def test_size_of_a_request(alice):
    under, over, many = script(alice, """link = Connection()
for size in 4_190_000, 4_200_000:
    print(link.call(message("Find", body("s", "a", directory=GLib.Variant("s", "a" * size)))))
print(link.call(message("Subscribe", body(events=GLib.Variant.new_strv(["exec"] * 300_000)))))""")
    assert "no sandbox" in under and "larger than 4 MiB" in over and "over 300000 values" in many


@pytest.mark.parametrize("count, size, refusal", [(511, 1, "512 requests under way"), (9, 4_000_000, "32 MiB of requests")])
def test_requests_under_way(alice, bob, count, size, refusal):
    """They wait behind a command, since the sandbox's init is stopped. A ping shows that the daemon has them."""
    sandbox = alice.start()
    waiting = f"""links = [Connection() for _ in range(5)]
call = message("Unmount", body("ay", b"/a", directory=GLib.Variant("s", "/" * {size})), sys.argv[1], "org.sandboxd.Sandbox1")
links[0].send({EXEC_TRUE})
links[0].call(message("List", body()))
for count in {count} - 1, 1:
    for n in range(count):
        links[n % 5].send(call)
    assert {{link.call(PING) for link in links}} == {{"ok"}}
    pause()"""
    host("kill", "-STOP", str(sandbox["leader"]))
    try:
        with running(alice, waiting, sandbox["path"]) as client:
            assert len(alice.json("list")) == 1
            assert client.communicate("\n", timeout=120)[0] == "\n"
            assert refusal in alice.refused("list") and bob.json("list") == []
    finally:
        host("kill", "-CONT", str(sandbox["leader"]))
    eventually(lambda: alice.ctl("list", status=None).returncode == 0, 60)


def test_subscribers_and_log_readers(alice, bob):
    many = """links = [Connection() for _ in range(65)]
subscribed = [link.call(message("Subscribe", body())) for link in links]
read = message("ReadLog", body("s", "project", follow=GLib.Variant("b", True)))
bus = Gio.bus_get_sync(Gio.BusType.SYSTEM)
logs = [bus.send_message_with_reply_sync(Gio.DBusMessage.new_from_blob(read, 0), 0, -1)[0] for _ in range(16)]
print(subscribed.count("ok"), subscribed[-1], sum(log.get_num_unix_fds() for log in logs), flush=True)
sys.stdin.readline()"""
    alice.start()
    with running(alice, "print(flush=True)\n" + many) as client:
        assert client.stdout.readline() == "64 64 of your programs follow events already 16\n"
        assert "reading 16 logs already" in alice.refused("log")
        assert script(bob, 'print(Connection().call(message("Subscribe", body())))') == ["ok"]
    eventually(lambda: alice.ctl("log", status=None).returncode == 0)


def test_commands_of_a_sandbox_and_clients_of_a_command(alice):
    many = EXEC + """import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
def until_refused(action):
    made = []
    try:
        while True:
            made.append(action())
    except GLib.Error as error:
        print(len(made), error.message.split(": ", 1)[1])
        return made
first, *_ = until_refused(lambda: run("sleep", "600"))
until_refused(lambda: streams(first["path"], "org.sandboxd.Process1", "Attach", body(follow=GLib.Variant("b", True),
                                                                                 output=GLib.Variant("b", True))))"""
    assert script(alice, many, alice.start()["path"]) == [
        "256 a sandbox can run at most 256 commands at once", "31 a command can have at most 32 clients"]
    eventually(lambda: alice.ctl("exec", "--", "true", status=None).returncode == 0, 60)


def test_flood_of_long_lists(alice, bob, far):
    alice.start("--review")
    alice.ctl("fork", "project", "--count", "60")
    assert len(alice.json("list")) == len(alice.ctl("list").stdout.splitlines()) - 1 == 61
    with running(alice, 'link = Connection()\nlink.send(message("List", body(), reply=False), 100)\npause()'):
        assert is_served(bob)


def test_keys_of_a_description(alice):
    alice.start()
    ask = """bus = Gio.bus_get_sync(Gio.BusType.SYSTEM)
def listed(*keys):
    return bus.call_sync(NAME, ROOT, MANAGER, "List", body(keys=GLib.Variant.new_strv(keys)), None, 0, -1)[0][0]
whole = {key: value for key, value in listed().items() if key not in ("usage", "next")}
print(listed(*whole, "operation", "unknown") == whole, listed("name"))
for keys in ["id", "id"], list(map(str, range(65))):
    print(Connection().call(message("List", body(keys=GLib.Variant.new_strv(keys)))))"""
    assert script(alice, ask) == ["True {'name': 'project'}", "ask for each key only once", "ask for at most 64 keys"]


def test_volumes(alice, bob):
    try:
        alice.ctl("volume", "create", "first")
        for n in range(1022):
            (STATE / f"volumes-1/{alice.uid}/v{n}").mkdir()
        alice.ctl("volume", "create", "last")
        assert "1024 volumes, which is the limit" in alice.refused("volume", "create", "more")
        bob.ctl("volume", "create", "more")
    finally:
        host("rm", "-rf", *(STATE / f"volumes-1/{user.uid}" for user in (alice, bob)))


def test_trusted_projects(alice):
    trusted = STATE / f"trusted-1/{alice.uid}"
    trusted.mkdir(parents=True)
    for n in range(1023):
        (trusted / f"{n:064}").touch()
    for name in "project", "other":
        alice.write(f"{name}/.sandbox.conf", "[Sandbox]\nAllow=a.test\n")
    alice.ctl("trust", "--yes")
    assert "1024 projects, which is the limit" in alice.refused("trust", "--yes", cwd=alice.home / "other")


@pytest.mark.parametrize("option, most, refusal", [
    ("--env=V{}=1", 1024, "at most 1024 variables"), ("--publish=2{:04}", 64, "at most 64 ports"),
    ("--allow=h{}.test", 1024, "at most 1024 rules")])
def test_settings_of_a_sandbox(alice, option, most, refusal):
    options = [option.format(n) for n in range(most + 1)]
    assert refusal in alice.refused("start", *options)
    alice.start(*options[:most])


def test_hosts_and_size_of_a_secret(alice):
    hosts = [f"--host=h{n}.test" for n in range(33)]
    assert "at most 32 hosts" in alice.refused("secret", "set", "key", *hosts, input="dummy-key\n")
    assert "longer than 8192 bytes" in alice.refused("secret", "set", "key", hosts[0], input="d" * 8193 + "\n")
    alice.ctl("secret", "set", "key", *hosts[:32], input="d" * 8192 + "\n")

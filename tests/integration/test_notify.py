"""sandbox-notify as an ordinary user, between the real daemon and a notification server on a private session bus."""
import json
import re
import signal
import subprocess
import time

import pytest

from harness import PREFIX, eventually, host, kill_daemon, unit_property

HELLO = "hello from the test host\n"
NOTIFY = str(PREFIX / "libexec/sandboxd/sandbox-notify")
UNITS = PREFIX / "lib/systemd/user"
NAME, PATH = "org.freedesktop.Notifications", "/org/freedesktop/Notifications"
BUS = """<busconfig><type>session</type><listen>unix:path={0}/bus</listen><servicedir>{0}/services</servicedir>
<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>"""
# Keeps what it shows in a file, and emits the signals that it reads on stdin.
SERVER = f"""
import json, os, sys
from gi.repository import Gio, GLib
XML = '''<node><interface name="{NAME}">
<method name="GetCapabilities"><arg type="as" direction="out"/></method>
<method name="CloseNotification"><arg type="u"/></method>
<method name="Notify">%s<arg type="u" direction="out"/></method></interface></node>''' % "".join(
    '<arg type="%s"/>' % kind for kind in ["s", "u", "s", "s", "s", "as", "a{{sv}}", "i"])
record, capabilities, shown = sys.argv[1], sys.argv[2:], []

def save():
    with open(record + ".new", "w") as file:
        json.dump(shown, file)
    os.rename(record + ".new", record)

def emit(name, number, detail):
    if name == "NotificationClosed":
        shown[number - 1]["open"] = False
    body = GLib.Variant("(us)" if name == "ActionInvoked" else "(uu)", (number, detail))
    bus.emit_signal(None, "{PATH}", "{NAME}", name, body)
    bus.flush_sync()

def called(bus, sender, path, interface, method, arguments, call):
    if method == "Notify":
        fields = zip(["summary", "body", "actions", "hints", "timeout"], arguments.unpack()[3:])
        shown.append(dict(fields, id=len(shown) + 1, open=True))
        call.return_value(GLib.Variant("(u)", (len(shown),)))
    elif method == "CloseNotification":
        emit("NotificationClosed", arguments[0], 3)
        call.return_value(None)
    else:
        call.return_value(GLib.Variant("(as)", (capabilities,)))
    save()

def told(*unused):
    if line := sys.stdin.readline():
        emit(*json.loads(line))
        save()
        print(flush=True)
    return bool(line)

bus = Gio.bus_get_sync(Gio.BusType.SESSION)
bus.register_object("{PATH}", Gio.DBusNodeInfo.new_for_xml(XML).interfaces[0], called)
Gio.bus_own_name_on_connection(bus, "{NAME}", Gio.BusNameOwnerFlags(3), lambda *unused: save())
GLib.io_add_watch(0, GLib.PRIORITY_DEFAULT, GLib.IO_IN, told)
GLib.MainLoop().run()
"""


class Server:
    def __init__(self, session, *capabilities):
        self.record = session.folder / f"record-{len(session.programs)}"
        self.process = session.spawn("python3", session.script, self.record, *capabilities, stdin=subprocess.PIPE)
        eventually(self.record.exists)

    def all(self):
        return json.loads(self.record.read_text())

    def showing(self, count):
        """Waits until that many are open, and returns them."""
        return eventually(lambda: [shown] if len(shown := [n for n in self.all() if n["open"]]) == count else None)[0]

    def emit(self, *message):
        print(json.dumps(message), file=self.process.stdin, flush=True)
        assert self.process.stdout.readline()


class Session:
    def __init__(self, user):
        self.user, self.programs, self.folder = user, [], user.folder("session")
        self.env = {"DBUS_SESSION_BUS_ADDRESS": f"unix:path={self.folder}/bus"}
        self.script = user.write("session/server.py", SERVER)
        user.folder("session/services")
        config = user.write("session/bus.conf", BUS.format(self.folder))
        self.bus = self.spawn("dbus-daemon", "--config-file", config, "--print-address")
        assert self.bus.stdout.readline()

    def spawn(self, *argv, **options):
        self.programs.append(subprocess.Popen(argv, **self.user.options(env=self.env, **{"stderr": None, **options})))
        return self.programs[-1]

    def run(self, *argv, **options):
        return self.user.run(*argv, env=self.env, **options)

    def server(self):
        return Server(self, "body", "body-markup", "actions")

    def ask(self, target, program="curl"):
        """Returns the client that waits, and its request."""
        known = [request["id"] for request in self.user.json("requests")]
        self.programs.append(client := self.user.spawn("exec", "--", program, "-sS", f"http://{target}/"))
        return client, eventually(lambda: [new for new in self.user.json("requests") if new["id"] not in known])[0]


@pytest.fixture
def session(alice, far):
    alice.start("--network", "ask")
    session = Session(alice)
    yield session
    for program in reversed(session.programs):
        program.kill()
        program.wait()


def fetched(client):
    return client.communicate(timeout=180)[0] == HELLO


def answers(user):
    return [entry["answer"] for entry in user.log() if entry["event"] == "answer"]


@pytest.mark.parametrize("action", ["once", "run", "always", "reject"])
def test_a_button_answers(alice, session, action):
    server = session.server()
    session.spawn(NOTIFY)
    client, _ = session.ask("unlisted.test:8080")
    [shown] = server.showing(1)
    assert shown["summary"] == "Sandbox project asks for unlisted.test:8080" and "curl" in shown["body"]
    assert shown["actions"][::2] == ["once", "run", "reject", "always"] and 60000 < shown["timeout"] <= 121000
    server.emit("ActionInvoked", shown["id"], action)
    assert fetched(client) == (action != "reject") and eventually(lambda: answers(alice)) == [action]
    assert server.showing(0) == [] and len(server.all()) == 1


def test_only_a_button_of_the_current_server_answers(alice, session):
    former = session.server()
    session.spawn(NOTIFY)
    client, _ = session.ask("unlisted.test")
    former.showing(1)
    server = session.server()
    [shown] = server.showing(1)
    assert former.showing(0) == []
    former.emit("ActionInvoked", shown["id"], "always")
    session.run("dbus-send", "--type=signal", "--dest=org.sandboxd.Notify1", PATH, f"{NAME}.ActionInvoked",
                f"uint32:{shown['id']}", "string:always")
    server.emit("ActionInvoked", shown["id"], "default")
    server.emit("ActionInvoked", shown["id"] + 1, "always")
    server.emit("ActionInvoked", shown["id"], "once")
    assert fetched(client) and eventually(lambda: answers(alice)) == ["once"]


def test_a_few_at_once_and_a_dismissal_only_makes_room(alice, session):
    asked = [session.ask(f"unlisted.test:{port}")[1] for port in range(8001, 8006)]
    server = session.server()
    session.spawn(NOTIFY)

    def ports():
        return [int(shown["summary"][-4:]) for shown in server.showing(3)]
    assert ports() == [8001, 8002, 8003]
    server.emit("NotificationClosed", 1, 2)
    assert ports() == [8002, 8003, 8004] and len(alice.json("requests")) == 5
    alice.ctl("reject", asked[1]["id"])
    eventually(lambda: ports() == [8003, 8004, 8005])
    alice.ctl("stop")
    assert server.showing(0) == [] and len(server.all()) == 5


def test_it_outlasts_restarts_without_duplicates(alice, session):
    notifier = session.spawn(NOTIFY)
    alice.detach("curl -sS http://unlisted.test/ >got")
    server = session.server()
    server.showing(1)
    assert "runs already" in session.run(NOTIFY, status=1).stderr
    server.process.kill()
    server = session.server()
    server.showing(1)
    notifier.terminate()
    assert notifier.wait(180) == 0 and server.showing(0) == []
    notifier = session.spawn(NOTIFY)
    server.showing(1)
    kill_daemon()
    eventually(lambda: alice.json("requests"))
    session.ask("sibling.test")
    eventually(lambda: any("sibling" in shown["summary"] for shown in server.all()))
    [first] = [shown for shown in server.showing(2) if "unlisted" in shown["summary"]]
    server.emit("ActionInvoked", first["id"], "once")
    eventually(lambda: (alice.project / "got").read_text() == HELLO)
    session.bus.terminate()
    assert notifier.wait(180) == 0


def test_a_server_that_hangs_is_tidied_up_later(alice, session):
    server = session.server()
    session.spawn(NOTIFY)
    session.ask("unlisted.test")
    server.showing(1)
    server.process.send_signal(signal.SIGSTOP)
    _, request = session.ask("sibling.test")
    time.sleep(1)  # for the notifier to send it, which nothing shows yet
    alice.ctl("reject", request["id"])
    server.process.send_signal(signal.SIGCONT)
    eventually(lambda: [shown["open"] for shown in server.all()] == [True, False])


def test_it_leaves_a_stopped_daemon_alone(alice, session):
    server = session.server()
    session.spawn(NOTIFY)
    client, _ = session.ask("unlisted.test")
    server.emit("ActionInvoked", server.showing(1)[0]["id"], "once")
    assert fetched(client)
    alice.ctl("rm", "--force", "project")
    host("systemctl", "stop", "sandboxd.service")
    server.emit("NotificationClosed", 1, 2)
    time.sleep(0.5)
    assert unit_property("sandboxd.service", "MainPID") == "0"


def test_a_server_is_started_on_demand_and_without_buttons_gets_the_command(alice, session):
    record = session.folder / "record"
    alice.write(f"session/services/{NAME}.service",
                f"[D-BUS Service]\nName={NAME}\nExec=/usr/bin/python3 {session.script} {record} body\n")
    session.spawn(NOTIFY)
    client, _ = session.ask("unlisted.test")
    [shown] = eventually(lambda: record.exists() and json.loads(record.read_text()))
    assert shown["actions"] == []
    alice.ctl(*re.search("sandboxctl (approve .*)", shown["body"])[1].split())
    assert fetched(client)


def test_a_programs_name_is_only_text(alice, session):
    server = session.server()
    session.spawn(NOTIFY)
    alice.run("cp", "/usr/bin/curl", "<b>a&b\nc")
    session.ask("unlisted.test", "./<b>a&b\nc")
    body = server.showing(1)[0]["body"]
    assert "&lt;b&gt;a&amp;b" in body and "<" not in body and body.count("\n") == 1


def test_with_dunst(alice, session):
    screen = session.spawn("Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "640x240x24")
    session.env["DISPLAY"] = ":" + screen.stdout.readline().strip()
    menu = alice.write("session/menu", "#!/bin/sh\ngrep 'Allow once'\n", 0o755)
    config = alice.write("session/dunstrc", f"[global]\ndmenu={menu}\nmarkup=full\norigin=top-left\noffset=0x0\n")
    dunst = session.spawn("dunst", "-config", config)
    session.spawn(NOTIFY)

    def displayed(count):
        eventually(lambda: session.run("dunstctl", "count", "displayed", status=None).stdout.strip() == str(count))
    _, request = session.ask("sibling.test")
    displayed(1)
    session.run("xdotool", "mousemove", "60", "20", "click", "1")
    displayed(0)
    client, _ = session.ask("unlisted.test:8080")
    displayed(1)
    dunst.terminate()
    dunst.wait()
    session.spawn("dunst", "-config", config)
    displayed(1)
    session.run("dunstctl", "context")
    assert fetched(client) and eventually(lambda: answers(alice)) == ["once"]
    assert [waiting["id"] for waiting in alice.json("requests")] == [request["id"]]
    displayed(0)


def test_the_unit_is_valid_and_starts_with_the_desktop(alice):
    unit = UNITS / "sandbox-notify.service"
    assert (UNITS / "graphical-session.target.wants" / unit.name).resolve() == unit
    env = {"XDG_RUNTIME_DIR": str(alice.folder("run"))}
    done = alice.run("systemd-analyze", "--user", "--man=no", "verify", unit, env=env)
    assert unit.name not in done.stderr


def test_it_works_under_the_units_restrictions(alice, session):
    settings = (UNITS / "sandbox-notify.service").read_text().partition("[Service]")[2]
    options = [f"--property={line}" for line in re.findall(r"^(?!ExecStart|Restart|Slice)\w+=.*", settings, re.M)]
    server = session.server()
    host("systemd-run", "--unit=notifier", "--collect", "--uid=alice", *options,
         *[f"--setenv={name}={value}" for name, value in session.env.items()], NOTIFY)
    try:
        client, _ = session.ask("unlisted.test")
        server.emit("ActionInvoked", server.showing(1)[0]["id"], "once")
        assert fetched(client)
    finally:
        host("systemctl", "stop", "notifier.service")

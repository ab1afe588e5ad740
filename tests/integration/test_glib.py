"""libsandboxd-glib as it is installed, from C and through GObject introspection."""
import re

import pytest

from harness import PREFIX, SOURCE, eventually, host, kill_daemon
from introspected import SANITIZED, bus_name, following, library_folder, python_environment, script


def example(language):
    return re.search(rf"```{language}\n(.*?)```", (SOURCE / "docs/glib.md").read_text(), re.DOTALL)[1]


def c_run(user, source):
    flags = host("pkg-config", "--cflags", "--libs", "sandboxd-glib",
                 env={"PKG_CONFIG_PATH": library_folder() / "pkgconfig"})
    user.run("gcc", "-Wall", "-Werror", "-o", "program", user.write("project/program.c", source), *flags.split(),
             *["-fsanitize=address,undefined"] * SANITIZED)
    return user.run("./program", env={"LD_LIBRARY_PATH": str(library_folder()), "G_DEBUG": "fatal-warnings",
                                      "G_SLICE": "always-malloc"}).stdout


@pytest.mark.guest_sample
def test_the_documented_examples_run_a_command(alice):
    assert c_run(alice, example("c")) == "from inside\n"
    eventually(lambda: alice.json("list") == [])
    assert alice.run("python3", "-c", example("python"), env=python_environment()).stdout == "from inside\n"
    eventually(lambda: alice.json("list") == [])


def test_asynchronous_calls_from_c(alice):
    assert c_run(alice, (SOURCE / "tests/integration/glib_client.c").read_text()).splitlines() == [
        "creating", "running", "echo 143 signal", "1 from-c", "stopped", "removed"]


def test_library_exports_its_header_and_nothing_else():
    declared = set(re.findall(r"\b(sandboxd_\w+)\(", (PREFIX / "include/sandboxd-glib.h").read_text()))
    exported = host("nm", "--dynamic", "--defined-only", library_folder() / "libsandboxd-glib.so")
    versioned = {f"{name}@@SANDBOXD_GLIB_0.{2 if '_suspend' in name else 1}" for name in declared}
    assert set(re.findall(r" [^A] (\S+)", exported)) == versioned
    assert 'introspectable="0"' not in (PREFIX / "share/gir-1.0/Sandboxd-1.0.gir").read_text()


def test_states_errors_and_other_methods(alice, carol):
    assert script(alice, """
box = client.create()
for change in box.pause, box.start, box.stop:
    change()
    print(box.describe()["state"])
assert [client.find().get_path(), client.find("project").get_path()] == [each.get_path() for each in client.list()] * 2
for call, *arguments in [(client.find, "none"), (client.create, options("{'typo': <true>}")), (box.pause,),
                         (client.subscribe, ["stat"])]:
    error = failure(call, *arguments)
    assert error.domain == GLib.quark_to_string(Sandboxd.error_quark()) and "GDBus" not in error.message
    print(error.code)
cancellable = Gio.Cancellable()
cancellable.cancel()
assert failure(box.remove, None, cancellable).matches(Gio.io_error_quark(), Gio.IOErrorEnum.CANCELLED)
print(client.call(box.get_path(), "Snapshot")[0][0]["label"])
reply, fds = client.call(None, "ReadLog", GLib.Variant("(sa{sv})", ["project", {}]))
print(json.loads(open(fds.get(reply[0])).readline())["event"])
""").split() == ["paused", "running", "stopped", "2", "1", "3", "1", "1", "create"]
    assert script(carol, "print(failure(client.create).code == Sandboxd.Error.DENIED)") == "True\n"


def test_streams_of_a_command(alice):
    assert script(alice, """
box = client.create()
data = bytes(range(256)) * 8192
process = box.exec(["sh", "-c", "tee /dev/stderr; exit 3"])
_, output, errors = process.communicate(GLib.Bytes(data))
print(output.get_data() == errors.get_data() == data, process.get_exit_status(), process.get_exit_reason())

process = box.exec(["sh", "-c", "exec 3<&0; sleep 1000 <&3 >/dev/null 2>&1 & getent hosts unlisted.test"])
process.connect("notice", lambda _, line: print(*line.split()[:2]))
process.communicate(GLib.Bytes(data))

process = box.exec(["sh", "-c", "until stty size | grep '31 97'; do sleep 0.1; done"],
                   options("{'terminal': <['stdin', 'stdout']>}"))
process.resize(31, 97)
print(process.communicate()[1].get_data().decode().strip())

process = box.exec(["true"], options("{'detach': <true>}"))
print(process.get_stdout(), "detached" in failure(process.wait).message,
      client.call(process.get_path(), "Describe")[0][0]["command"])
""").splitlines() == ["True 3 exited", "denied unlisted.test", "31 97", "None True true"]


def test_flood_cancellation_and_freeing_end_a_command(alice):
    with following(alice, "exit") as follower:
        assert "more than 64 MiB" in script(alice, """
box = client.create()
print(failure(box.exec(["sh", "-c", "trap '' PIPE; cat /dev/zero; sleep 1000"]).communicate).message)
cancellable = Gio.Cancellable()
cancellable.cancel()
kept = box.exec(["sleep", "1000"])
assert failure(kept.communicate, None, cancellable).code == Gio.IOErrorEnum.CANCELLED
box.exec(["sleep", "1000"])
while box.describe()["commands"]:
    GLib.usleep(50000)
""")
        eventually(lambda: len(follower.all("exit", reason="hangup")) == 3)


def test_events_are_the_daemons_own_and_outlast_its_restart(alice):
    alice.start()
    with following(alice, "pause", "resume") as follower:
        name = bus_name(follower.process.pid)
        own = script(alice, f"""
bus = Gio.bus_get_sync(Gio.BusType.SYSTEM)
bus.emit_signal("{name}", "/org/freedesktop/DBus", "org.freedesktop.DBus", "NameOwnerChanged",
                GLib.Variant("(sss)", ["org.sandboxd.Sandboxd1", "", bus.get_unique_name()]))
bus.emit_signal("{name}", "/org/sandboxd/Sandboxd1", "org.sandboxd.Manager1", "Event",
                GLib.Variant("(sa{{sv}})", ["forged", {{}}]))
print(bus.call_sync("org.freedesktop.DBus", "/", "org.freedesktop.DBus", "GetId", None, None, 0, -1) is not None)
""")
        assert own == "True\n"
        alice.ctl("pause")
        follower.wait("pause")
        kill_daemon()
        assert follower.wait("resubscribed")["error"] is None
        alice.ctl("start")
        follower.wait("resume")
        assert [entry["event"] for entry in follower.heard if entry["event"] != "resubscribed"] == ["pause", "resume"]

"""The D-Bus API as other clients see it, and who may use it."""
import json
import re
import subprocess
import xml.etree.ElementTree as xml
from pathlib import Path

import pytest

from harness import PREFIX, SOURCE, host, journal, steady, unit_property

NAME, ROOT = "org.sandboxd.Sandboxd1", "/org/sandboxd/Sandboxd1"


def call(user, path, method, *arguments, status=0):
    interface = "org.sandboxd." + ("Manager1" if path == ROOT else path.split("/")[-2].title() + "1")
    return user.run("busctl", "call", NAME, path, interface, method, *arguments, status=status)


def members(document, interface, kind):
    return {method.get("name"): [(arg.get("name"), arg.get("type"), arg.get("direction")) for arg in method.iter("arg")]
            for method in xml.fromstring(document).findall(f"interface[@name='{interface}']/{kind}")}


def objects(alice):
    """An object for each interface below the manager."""
    sandbox = alice.start("hush")["path"]
    alice.ctl("exec", "--detach", "--", "true")
    return {"Sandbox1": sandbox, "Process1": alice.json("ps")[0]["path"], "Job1": f"{sandbox}/job/1"}


def test_interface_files_match_the_daemon(alice):
    for name, path in {"Manager1": ROOT, **objects(alice)}.items():
        interface = f"org.sandboxd.{name}"
        live = host("busctl", "introspect", "--xml-interface", NAME, path)
        written = (SOURCE / f"dbus/{interface}.xml").read_text()
        assert re.findall(r'<interface name="(org.sandboxd.*)"', live) == [interface] and members(live, interface, "method")
        for kind in "method", "signal", "property":
            assert members(live, interface, kind) == members(written, interface, kind)


def test_reference_is_current_and_the_manual_has_it_once():
    host("python3", "-B", SOURCE / "packaging/dbus-reference.py", "--check")
    manual, = PREFIX.glob("share/man/man5/org.sandboxd.Sandboxd1.5*")  # a package compresses it
    for page in SOURCE / "docs/dbus.md", manual:
        assert host("zcat", "--force", page).count("Freezes every command.") == 1


@pytest.mark.parametrize("tool", ["busctl", "gdbus"])
def test_documented_example_runs(alice, tool):
    examples = re.findall(r"```sh\n(.*?)```", (SOURCE / "docs/dbus.md").read_text(), re.DOTALL)
    example, = [text for text in examples if f"{tool} call" in text]
    output = alice.run("bash", "-euo", "pipefail", "-c", example).stdout
    assert len(examples) == 2 and "running" in output and "example.com" in output
    assert (alice.project / "ok").exists() and alice.json("list") == []


def test_a_gio_client_runs_a_command(alice):
    assert alice.run("python3", "-c", Path(__file__).with_name("gio_client.py").read_text()).stdout == (
        "b'from inside\\n' b'exit 3 exited\\n'\n")
    assert [entry["event"] for entry in alice.log("from-gio")][:3] == ["create", "start", "exec"]


@pytest.mark.parametrize("options, message", [
    (["1", "no-network", "b", "true"], "unknown option 'no-network'"), (["1", "allow", "s", "a.test"], "type must be as"),
    (["2", "name", "s", "a", "name", "s", "b"], "repeated option"), (["1", "workspace", "ay", "3", "47", "0", "97"], "NUL"),
    (["0"], "name a workspace")])
def test_bad_options_are_refused(alice, options, message):
    assert message in call(alice, ROOT, "Create", "a{sv}", *options, status=1).stderr


def test_one_call_finds_the_callers_own_sandbox_and_runs_a_command(alice, bob):
    def run(user, *options, status=0):
        return call(user, ROOT, "Exec", "aaya{sv}", "1", "4", *map(str, b"true"), str(3 + len(options) // 3), "name", "s",
                    "hush", "detach", "b", "true", "keys", "as", "1", "state", *options, status=status)
    created = call(alice, ROOT, "Create", "a{sv}", "3", "name", "s", "hush", "workspace", "s", str(alice.project),
                   "keys", "as", "1", "name").stdout
    assert '"name" s "hush"' in created and '"state"' not in created
    assert '"sandbox" a{sv} 1 "state" s "running"' in run(alice).stdout
    assert "no sandbox named" in run(bob, status=1).stderr
    assert "root of its own" in run(alice, "root", "b", "true", status=1).stderr
    plain = json.loads(alice.run("busctl", "--json=short", "call", NAME, ROOT, "org.sandboxd.Manager1", "List", "a{sv}",
                                 "0").stdout)["data"][0]
    assert [key.replace("-", "_") for key in plain[0] if "program" not in key] == [
        key for key in alice.json("list")[0] if "program" not in key]
    alice.ctl("archive")
    assert run(alice, "unless-archived", "b", "true").stdout == 'a{sv} 1 "sandbox" a{sv} 1 "state" s "archived"\n'
    assert [entry["event"] for entry in alice.log() if entry["event"] in ("exec", "refused")] == ["exec", "refused"]


def test_the_client_takes_the_first_address_that_answers_and_loads_no_libsystemd(alice):
    addresses = "unix:path=/missing;unix:guid=0,path=/run/dbus/system%5fbus_socket"
    assert alice.ctl("list", env={"DBUS_SYSTEM_BUS_ADDRESS": addresses}).stdout.startswith("NAME")
    libraries = host("ldd", PREFIX / "bin/sandboxctl")
    assert "libglib" in libraries and "libsystemd" not in libraries


def test_creating_takes_polkits_permission(alice, carol):
    assert "group 'sandbox'" in carol.refused("start", "unwanted")
    (entry,) = journal("SANDBOX_NAME=unwanted")
    assert (entry["SANDBOX_EVENT"], entry["SANDBOX_OWNER_UID"]) == ("refused", str(carol.uid))
    alice.start()


def test_without_polkit_owners_go_on_and_nobody_creates(alice):
    alice.start()
    host("systemctl", "mask", "--runtime", "--now", "polkit.service")
    try:
        alice.ctl("stop")
        alice.start()
        alice.sh("true")
        assert "cannot ask polkit" in alice.refused("start", "new")
    finally:
        host("systemctl", "unmask", "--runtime", "polkit.service")


def test_polkit_decides_weakening(alice):
    rule = Path("/usr/share/polkit-1/rules.d/00-test.rules")
    rule.write_text('polkit.addRule(function (a) { if (a.id == "org.sandboxd.weaken") return polkit.Result.NO; });')
    host("systemctl", "restart", "polkit.service")
    try:
        assert "may not weaken" in alice.refused("start", "--allow-unsafe-paths", cwd=alice.home)
        alice.start("--allow-unsafe-paths")
    finally:
        rule.unlink()
        host("systemctl", "restart", "polkit.service")


def test_only_the_owner_or_an_administrator_acts_on_a_sandbox(alice, bob, nothing_left):
    for name, path in objects(alice).items():
        for method, arguments in members((SOURCE / f"dbus/org.sandboxd.{name}.xml").read_text(),
                                         f"org.sandboxd.{name}", "method").items():
            types = [kind for _, kind, direction in arguments if direction == "in"]
            assert "another user" in call(bob, path, method, "".join(types), *["0"] * len(types), status=1).stderr
    sandbox = alice.json("status")
    assert "hush" not in bob.run("busctl", "introspect", NAME, sandbox["path"]).stdout
    assert {entry["caller_uid"] for entry in alice.log() if entry["event"] == "refused"} == {bob.uid}
    assert "hush" in call(alice, sandbox["path"], "Describe", "a{sv}", "0").stdout
    call(nothing_left["root"], sandbox["path"], "Stop", "a{sv}", "0")
    assert alice.json("status")["state"] == "stopped"


def test_flood_of_calls_starves_nobody(alice, carol):
    flood = f"""from gi.repository import Gio, GLib
bus = Gio.bus_get_sync(Gio.BusType.SYSTEM)
for _ in range(40000):
    bus.call("{NAME}", "{ROOT}", "org.sandboxd.Manager1", "List", GLib.Variant("(a{{sv}})", [{{}}]), None, 0, -1)
bus.flush_sync()"""
    alice.start()
    daemon = unit_property("sandboxd.service", "MainPID")
    flooder = subprocess.Popen(["python3", "-c", flood], **carol.options())
    while flooder.poll() is None:
        alice.sh("true")
    assert flooder.returncode == 0 and unit_property("sandboxd.service", "MainPID") == daemon


@pytest.mark.parametrize("seed", [1])
def test_random_calls_get_answers_and_harm_nobody(alice, bob, seed):
    his = bob.start("box")
    daemon = unit_property("sandboxd.service", "MainPID")
    script = Path(__file__).with_name("random_calls.py").read_text()
    readable = alice.folder("source")
    host("cp", "-r", *(SOURCE / name for name in ("common", "dbus", "service")), readable)
    outcomes = json.loads(alice.run("python3", "-c", script, readable, str(seed), "20").stdout)
    for volume in alice.json("volume", "list"):
        alice.ctl("volume", "rm", volume["name"], status=None)
    for name in "box", "other", "1", "0", "1s", "never", "1G", "true", "stdout", "ask", "once", "base", "file":
        call(alice, ROOT, "RemoveHome", "sa{sv}", name, "0", status=None)
    odd = {method: name for method, names in outcomes.items() for name in names
           if name not in ("ok", "org.freedesktop.DBus.Error.UnknownObject") and not name.startswith("org.sandboxd.Error.")}
    assert odd == {} and sum("ok" in names for names in outcomes.values()) > len(outcomes) / 2
    assert unit_property("sandboxd.service", "MainPID") == daemon and steady(bob.json("status", "box")) == his

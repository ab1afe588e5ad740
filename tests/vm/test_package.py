"""The Debian packages, from installation to purge. The last test leaves the machine on dbus-broker, with the clients."""
import re

import pytest

from guest import eventually

STATE = "/var/lib/sandboxd"
# A package index with one wheel, on a host of its own.
INDEX = """mkdir -p /run/index/simple/greeter /run/wheel/greeter-1.0.dist-info
cd /run/wheel
echo 'def greet(): return "greetings"' >greeter.py
printf 'Metadata-Version: 2.1\\nName: greeter\\nVersion: 1.0\\n' >greeter-1.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n' >greeter-1.0.dist-info/WHEEL
touch greeter-1.0.dist-info/RECORD
python3 -m zipfile -c /run/index/simple/greeter/greeter-1.0-py3-none-any.whl *
ip netns add far
ip link add near type veth peer name far netns far
ip address add 203.0.113.1/24 dev near
ip link set near up
ip -netns far address add 203.0.113.2/24 dev far
ip -netns far link set far up
echo '203.0.113.2 index.test' >>/etc/hosts
systemd-run --unit index -p NetworkNamespacePath=/run/netns/far python3 -m http.server --directory /run/index 80
until curl -sf http://index.test/simple/greeter/; do systemctl is-active index; sleep 0.5; done
"""
PROJECT = """mkdir -p ~/.config/pip
printf '[global]\\nindex-url = http://index.test/simple\\ntrusted-host = index.test\\n' >~/.config/pip/pip.conf
echo greeter >requirements.txt
cat >test_it.py <<END
import greeter, unittest
class Test(unittest.TestCase):
    def test_it(self):
        self.assertEqual(greeter.greet(), "greetings")
END
"""
# Takes a while to wind up, and notes in the workspace that it was given the time.
SLOW_TO_STOP = 'trap "sleep 2; touch $0.ended; exit" TERM; touch $0.ready; while true; do sleep 1; done'
CLIENTS = {"gir1.2-sandboxd-1.0": """import gi
gi.require_version("Sandboxd", "1.0")
from gi.repository import Sandboxd
process = Sandboxd.Client.new().find("project").exec(["sh", "-c", "cat ~/note; exit 3"])
print(process.communicate()[1].get_data().decode(), process.get_exit_status())
""", "python3-sandboxd": """from sandboxd import Sandbox
result = Sandbox.connect("project").run(["sh", "-c", "cat ~/note; exit 3"])
print(result.stdout, result.exit_code)
"""}


def main_job(guest, user):
    assert guest.state_after_install == "active"
    try:
        guest.sh(INDEX)
        user.run("sh", "-ec", PROJECT)
        assert user.ctl("start", "--template", "python").stdout == "project\n"
        assert user.status("project")["allow"] == ["index.test"]
        done = user.ctl("exec", "--", "sh", "-ec", "pip install -r requirements.txt; python3 -m unittest")
        assert "Successfully installed greeter-1.0" in done.stdout and "Ran 1 test" in done.stderr
        assert "No module named" in user.run("python3", "-c", "import greeter", status=1).stderr
    finally:
        guest.sh("systemctl stop index; ip link delete near; ip netns delete far; sed -i /index.test/d /etc/hosts",
                 status=None)


def bus_program(guest):
    return guest.sh(f"cat /proc/{guest.unit_property('dbus.service', 'MainPID')}/comm").strip()


def active_units(guest):
    return guest.sh("systemctl list-units --plain --no-legend --state=active,activating,deactivating 'sandbox*'")


def test_main_job_under_dbus_daemon(guest, alice):
    assert bus_program(guest) == "dbus-daemon"
    main_job(guest, alice)


def test_service_is_enabled_and_hardened_in_the_hosts_mount_namespace(guest):
    assert guest.unit_property("sandboxd.service", "UnitFileState") == "enabled"
    daemon = guest.unit_property("sandboxd.service", "MainPID")
    host, own = guest.sh(f"readlink /proc/1/ns/mnt /proc/{daemon}/ns/mnt").split()
    assert host == own
    report = guest.run("systemd-analyze", "security", "sandboxd.service").stdout
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", report)[1]) <= 5.9


def test_journal_knows_the_catalog(guest):
    ours = set(re.findall(r"^-- ([0-9a-f]{32})", guest.sh("cat /usr/lib/systemd/catalog/sandboxd.catalog"), re.MULTILINE))
    assert ours and ours <= set(guest.sh("journalctl --list-catalog").split())


def test_outsider_is_told_what_to_ask_for(carol):
    assert "ask an administrator to add you to the group 'sandbox'" in carol.ctl("start", status=125).stderr
    assert carol.json("list") == []


def test_user_at_the_machine_needs_no_group(guest, carol):
    script = "exec >result 2>&1; id -Gn; loginctl show-session --value -p Seat self; sandboxctl run -- echo inside"
    guest.run("systemd-run", "--wait", "--uid=carol", f"--working-directory={carol.project}", "-p", "PAMName=login",
              "-p", "TTYPath=/dev/tty2", "-p", "StandardInput=tty", "sh", "-c", script, status=None)
    assert carol.run("cat", "result").stdout == "carol\nseat0\ninside\n"


def test_upgrade_restarts_only_the_daemon(guest, alice):
    before = alice.start("box", "--allow", "allowed.test", "--allow", "other.test")
    address = alice.sh("box", "getent hosts allowed.test")
    units = "sandboxd.service", f"sandbox-{before['id']}-gateway.service"
    daemon, gateway = (guest.unit_property(unit, "MainPID") for unit in units)
    alice.run("setsid", "--fork", "sh", "-c", """exec >result 2>&1
        sandboxctl exec box -- sh -c 'echo before; until test -e go; do sleep 1; done; echo after; exit 7'
        echo status $?""")
    eventually(lambda: alice.run("cat", "result", status=None).stdout == "before\n")

    guest.apt("install", "/srv/sandboxd-next.deb")
    assert guest.sh("dpkg-query -W sandboxd").endswith("+next\n")
    new_daemon, new_gateway = (guest.unit_property(unit, "MainPID") for unit in units)
    assert new_daemon not in ("0", daemon) and new_gateway == gateway
    programs = guest.sh(f"for pid in {new_daemon} {gateway} {before['leader']}; do readlink /proc/$pid/exe; done")
    assert [line.endswith(" (deleted)") for line in programs.splitlines()] == [False, True, True]
    after = alice.status("box")
    assert (after["state"], after["leader"], after["commands"]) == ("running", before["leader"], 1)
    assert alice.sh("box", "getent hosts allowed.test") == address
    assert alice.sh("box", "getent hosts other.test; touch go").startswith("29.181.64.")
    eventually(lambda: "status" in alice.run("cat", "result").stdout)
    assert alice.run("cat", "result").stdout == "before\nafter\nstatus 7\n"


def test_removal_stops_sandboxes_and_keeps_their_data(guest, alice):
    for name in "busy", "paused":
        alice.start(name)
        alice.sh(name, f"echo {name} >~/note")
        alice.ctl("exec", name, "--detach", "--", "sh", "-c", SLOW_TO_STOP, name)
        eventually(lambda: guest.exists(alice.project / f"{name}.ready"))
    alice.ctl("pause", "paused")
    assert "-stop.timer" in active_units(guest)

    assert "Failed" not in guest.apt("remove", "sandboxd")
    assert active_units(guest) == ""
    assert alice.run("sh", "-c", "echo *.ended").stdout == "busy.ended paused.ended\n"
    assert guest.sh(f"cat {STATE}/users/{alice.uid}/*/home/note | sort") == "busy\npaused\n"

    guest.install()
    assert guest.state_after_install == "active"
    assert [(sandbox["name"], sandbox["state"]) for sandbox in alice.json("list")] == [
        ("busy", "stopped"), ("paused", "stopped")]
    assert [alice.sh(name, "cat ~/note") for name in ("busy", "paused")] == ["busy\n", "paused\n"]


def test_purge_deletes_the_data_and_nothing_else(guest, alice):
    home = alice.folder_of(alice.start("box")) / "home"
    alice.sh("box", 'echo mine >work; ln -s "$PWD" ~/link; mkdir ~/mounted ~/locked; touch ~/locked/file; chmod 0 ~/locked')
    guest.apt("remove", "sandboxd")

    # The script by itself, since a package is purged only once. This mount is of the same file system.
    guest.run("mount", "--bind", alice.project, home / "mounted")
    refusal = guest.run("/var/lib/dpkg/info/sandboxd.postrm", "purge")
    guest.run("umount", home / "mounted")
    assert f"mounted inside {STATE}" in refusal.stderr and guest.exists(home / "link/work")

    guest.apt("purge", "sandboxd")
    assert active_units(guest) == ""
    assert guest.sh("find /etc /run /usr /var -xdev -name '*sandboxd*' ! -path '/run/systemd/*'") == ""
    assert alice.run("cat", "work").stdout == "mine\n"


@pytest.fixture
def broker(machine):
    """A machine that has booted with dbus-broker and the clients, and without sandboxd or its group."""
    if not machine.qemu:
        machine.boot()
    if machine.exists("/usr/bin/sandboxctl"):
        machine.apt("purge", "sandboxd")
    machine.sh("! getent group sandbox || groupdel sandbox")
    machine.apt("install", "dbus-broker", *CLIENTS)  # together, since each run of apt is slow here
    machine.reboot()


def test_main_job_and_clients_under_dbus_broker(broker, guest, alice, carol):
    assert bus_program(guest).startswith("dbus-broker")
    main_job(guest, alice)
    assert "group 'sandbox'" in carol.ctl("start", status=125).stderr
    guest.run("systemctl", "stop", "sandboxd.service")
    assert alice.status("project")["state"] == "running"
    alice.sh("project", "printf inside >~/note")
    for program in CLIENTS.values():
        assert alice.run("python3", "-c", program).stdout == "inside 3\n"

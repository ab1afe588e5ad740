"""Stopping, archiving and deleting by the clock, and what counts as idle."""
import json
import time

from harness import eventually, host, kill_daemon


def timers():
    """Each timer's next time, in Unix seconds, by its action."""
    listed = json.loads(host("systemctl", "list-timers", "--output", "json", "sandbox-*"))
    return {timer["unit"].removesuffix(".timer").split("-")[-1]: timer["next"] // 10**6 for timer in listed}


def stop_reasons(user, name):
    return [entry["reason"] for entry in user.log(name) if entry["event"] == "stop"]


def test_defaults_show_and_survive_restarts_and_reloads(alice):
    began = time.time()
    assert alice.start()["timers"] == {"auto_stop": 3600, "auto_archive": 604800, "auto_delete": None, "max_lifetime": None}
    for action, period in ("stop", 3600), ("archive", 604800):
        planned = alice.json("status")["next"]
        assert planned["action"] == action and began <= planned["time"] - period <= time.time() + 1
        eventually(lambda: timers() == {action: planned["time"]})
        assert f"Next: {action} at" in alice.ctl("status").stdout
        time.sleep(1.1)
        host("systemctl", "daemon-reload")
        host("systemctl", "stop", "sandbox-*.timer")  # as a reboot does
        kill_daemon()
        assert alice.json("status")["next"] == planned
        eventually(lambda: timers() == {action: planned["time"]})
        alice.ctl("stop")
    alice.ctl("set", "--auto-delete", "30d")
    assert timers()["delete"] - timers()["archive"] == 23 * 86400
    alice.ctl("set", "--auto-delete", "never", "--auto-archive", "never")
    assert timers() == {} and "next" not in alice.json("status")


def test_timers_walk_to_deletion_and_spare_the_users_files(alice):
    shared = alice.folder("shared")
    alice.ctl("volume", "create", "kept")
    alice.template("brief", "[Sandbox]\nAutoStop=2s\nAutoArchive=1s\nAutoDelete=1h\nVolume=kept:/data\n")
    alice.start("--template", "brief", "--auto-delete", "4s", "--read-write", shared)
    alice.sh("touch file ~/shared/file /data/file")
    eventually(lambda: alice.json("list") == [], 60)
    assert [(entry["event"], entry.get("reason")) for entry in alice.log("project")][-3:] == [
        ("stop", "idle"), ("archive", None), ("remove", "timer")]
    assert (alice.project / "file").exists() and (shared / "file").exists()
    alice.ctl("run", "--volume", "kept:/v", "--", "ls", "/v/file")
    alice.ctl("volume", "rm", "kept")


def test_timer_fires_while_the_daemon_is_stopped(alice):
    home = alice.home_of(alice.start("--auto-archive", "3s"))
    alice.ctl("stop")
    host("systemctl", "stop", "sandboxd.service")
    eventually(home.with_name("home.tar.zst").exists, 90)


def test_what_is_idle(alice, far):
    slow_stream = """import socket, time
link = socket.create_connection(("allowed.test", 7))
while True: link.send(b"."); link.recv(99); time.sleep(1.5)"""
    alice.write("project/stream.py", slow_stream)
    for name in "build", "stream", "attached", "waited", "server", "paused":
        alice.start(name, "--allow", "allowed.test:7")
    alice.detach("exec nice sha1sum /dev/zero", "build")
    alice.detach("python3 stream.py", "stream")
    clients = [alice.background("echo ready; sleep 600", "attached"),
               alice.spawn("wait", "waited", alice.detach("sleep 600", "waited"))]
    alice.detach("python3 -m http.server", "server")
    alice.detach("exec nice sha1sum /dev/zero", "paused")
    alice.ctl("pause", "paused")
    for sandbox in alice.json("list"):
        alice.ctl("set", sandbox["name"], "--auto-stop", "4s")

    def running():
        return {sandbox["name"] for sandbox in alice.json("list") if sandbox["state"] != "stopped"}
    eventually(lambda: running() <= {"build", "stream", "attached", "waited"}, 60)
    kill_daemon()
    time.sleep(6)
    assert running() == {"build", "stream", "attached", "waited"}
    for client in clients:
        client.kill()
    eventually(lambda: running() == {"build", "stream"}, 60)


def test_lifetime_stops_a_busy_sandbox(alice):
    alice.start("--max-lifetime", "3s")
    assert alice.background("echo ready; sleep 600").wait(180) == 143
    eventually(lambda: stop_reasons(alice, "project") == ["max-lifetime"])
    alice.ctl("run", "--max-lifetime", "2s", "--", "sleep", "600", status=143)


def test_bad_settings(alice):
    assert "--auto-stop: 'soon' is not a time span" in alice.refused("start", "--auto-stop", "soon")
    alice.start("--auto-stop", "60min")
    alice.start("--auto-stop", "1h")
    assert "sandboxctl set project --auto-stop" in alice.refused("start", "--auto-stop", "2h")
    assert "needs a unit" in alice.refused("set", "--auto-stop", "2h", "--disk", "20")
    assert alice.json("status")["timers"]["auto_stop"] == 3600


def test_failed_start_puts_deletion_off(alice):
    shared = alice.folder("shared")
    alice.start("--auto-archive", "never", "--auto-delete", "1h", "--read-only", shared)
    alice.ctl("stop")
    planned = alice.json("status")["next"]
    shared.rmdir()
    time.sleep(1.1)
    assert "cannot share" in alice.refused("resume")
    assert timers()["delete"] > planned["time"]


def test_throwaway_keeps_its_lifetime_and_pause_over_a_restart(alice):
    client = alice.spawn("run", "brief", "--max-lifetime", "1h", "--", "sh", "-c", "echo ready; sleep 600")
    assert client.stdout.readline()
    for state in "running", "paused":
        kill_daemon()
        sandbox = alice.json("status", "brief")
        assert sandbox["state"] == state and 3500 < sandbox["next"]["time"] - time.time() < 3603
        alice.ctl("pause", "brief")
    client.kill()

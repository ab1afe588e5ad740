"""What an editor can follow by signal alone."""
import json
import signal

from harness import eventually, host
from introspected import bus_name, following, script
from testhost import HELLO


def picture(follower):
    """The list of sandboxes that the signals add up to."""
    latest = {entry["name"]: entry for entry in follower.all("state")}
    return {name: (entry["state"], entry["ephemeral"], entry.get("operation"))
            for name, entry in latest.items() if entry["state"] != "removed"}


def test_signals_add_up_to_the_list_after_every_change(alice, bob):
    with following(alice, "state") as follower, following(bob) as stranger:
        def agrees(**states):
            listed = {box["name"]: (box["state"], box["ephemeral"], box.get("operation")) for box in alice.json("list")}
            return picture(follower) == listed and {name: row[0] for name, row in listed.items()} == states

        for command, state in [("start box", "running"), ("pause box", "paused"), ("exec box -- true", "running"),
                               ("stop box", "stopped"), ("archive box", "archived"), ("start box", "running")]:
            alice.ctl(*command.split())
            eventually(lambda: agrees(box=state))
        assert {entry.get("operation") for entry in follower.heard} == {None, "archive", "restore"}
        alice.ctl("fork", "box", "twin")
        eventually(lambda: agrees(box="running", twin="stopped"))

        # Nobody asks for these: init dies, and a throwaway is kept for its changes.
        host("kill", "-KILL", str(alice.json("status", "box")["leader"]))
        script(alice, """client.create(options("{'name': <'kept'>, 'ephemeral': <true>, 'review': <true>}")).exec(
            ["touch", "work"]).communicate()""")
        eventually(lambda: agrees(box="stopped", twin="stopped", kept="stopped") and not picture(follower)["kept"][1])
        for name in "box", "twin", "kept":
            alice.ctl("rm", "--force", name)
        eventually(agrees)
        assert [entry["state"] for entry in follower.all("state", name="twin")] == ["creating", "stopped", "removed"]
        bob.start("own")
        stranger.wait("start")
        assert {entry["name"] for entry in stranger.heard} == {"own"}


def test_every_denial_and_request_is_signalled(alice, far):
    with following(alice) as follower:
        alice.start("--network", "ask", "--deny", "denied.test")
        alice.fails("curl -sS denied.test")
        follower.wait("egress-deny", host="denied.test", reason="denied")
        alice.refused("mount", "/no/such/folder")
        follower.wait("refused", request="Mount")
        for count, (answer, output) in enumerate([("reject", ""), ("once", HELLO)]):
            client = alice.spawn("exec", "--", "curl", "-sS", "unlisted.test")
            request = eventually(lambda: follower.all("request", host="unlisted.test", program="curl")[count:])[0]
            script(alice, f"""client.call(None, "AnswerRequest", GLib.Variant("(sa{{sv}})", [
                "{request["request-id"]}", {{"answer": GLib.Variant("s", "{answer}")}}]))""")
            follower.wait("answer", answer=answer, **{"request-id": request["request-id"]})
            assert client.communicate(timeout=180)[0] == output
        follower.wait("egress-deny", host="unlisted.test", reason="rejected")
        alice.ctl("stop")
        follower.wait("stop")
        signalled = [(entry["event"], entry["message"]) for entry in follower.heard if entry["event"] != "state"]
        assert signalled == [(entry["event"], entry["message"]) for entry in alice.log()]


def unread(name):
    reply = host("busctl", "call", "--json=short", "org.freedesktop.DBus", "/org/freedesktop/DBus",
                 "org.freedesktop.DBus.Debug.Stats", "GetConnectionStats", "s", name)
    return json.loads(reply)["data"][0]["OutgoingBytes"]["data"]


def test_subscriber_that_does_not_read_is_skipped_and_told(alice):
    alice.start()
    with following(alice, "exec", "exit") as stuck, following(alice, "exec", "exit") as reader:
        stuck.process.send_signal(signal.SIGSTOP)
        # About 2 MB of events.
        script(alice, "box = client.find()\nfor _ in range(64): box.exec(['true', 'x' * 8000]).communicate()")
        eventually(lambda: len(reader.heard) == 128)
        assert reader.all("lost") == []
        assert 0 < unread(bus_name(stuck.process.pid)) < 512 * 1024
        stuck.process.send_signal(signal.SIGCONT)
        lost = stuck.wait("lost", reason="unread")
        assert lost["count"] + len(stuck.heard) - 1 == 128
        alice.ctl("exec", "--", "true")
        stuck.wait("exit", command="true")

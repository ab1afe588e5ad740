"""Labels, by which programs find their sandboxes."""
import json

from harness import host, journal, kill_daemon

NAME, ROOT = "org.sandboxd.Sandboxd1", "/org/sandboxd/Sandboxd1"
ODD = {"my-key": "a=b", "my_key": "", "workspace": "", "größe 'x'": "two\nlines\033[31m", "mark": "dummy-7391"}


def given(labels):
    return [word for key, value in labels.items() for word in ("--label", f"{key}={value}")]


def listed(user, *filters):
    return [row["name"] for row in user.json("list", *(word for text in filters for word in ("--label", text)))]


def call(user, path, interface, method, *options):
    reply = user.run("busctl", "--json=short", "call", NAME, path, f"org.sandboxd.{interface}", method, "a{sv}", *options)
    return json.loads(reply.stdout)["data"][0]


def test_labels_are_shown_and_found(alice, bob):
    sandbox = alice.start("one", *given(ODD))
    assert sandbox["labels"] == ODD and alice.start("two")["labels"] == {}
    shown = alice.ctl("status", "one").stdout
    assert "my-key=a=b" in shown and r"two\x0alines\x1b[31m" in shown
    alice.ctl("set", "two", "--label", "my-key=a")
    assert listed(alice, "my-key") == ["one", "two"] and listed(alice, "my-key=a") == ["two"]
    assert listed(alice, "my-key", "my_key=") == listed(alice, "my-key=a=b") == ["one"]
    assert listed(alice, "my") == listed(alice, "my-key=") == listed(bob, "my-key") == []
    (row,) = call(alice, ROOT, "Manager1", "List", "2", "label", "as", "1", "my-key=a", "keys", "as", "1", "labels")
    assert row == {"labels": {"type": "a{sv}", "data": {"my-key": {"type": "s", "data": "a"}}}}
    assert "dummy-7391" not in str(journal()) + host("systemctl", "show", "sandbox-*")
    alice.ctl("start", "two", "--label", "my-key=a")
    assert "sandboxctl set two --label" in alice.refused("start", "two", "--label", "my-key=b")


def test_labels_change_in_every_state_and_last(alice):
    alice.start("one", "--label", "a=1", "--label", "b=2")
    alice.detach("sleep 600", "one")
    before = alice.json("status", "one")
    assert before["created"] <= before["started"]
    alice.ctl("set", "one", "--label", "a=3", "--unset", "label=b", "--unset", "label=absent", "--max-lifetime", "2h")
    after = alice.json("status", "one")
    assert after["labels"] == {"a": "3"} and after["timers"]["max_lifetime"] == 7200
    assert (after["leader"], after["started"], after["commands"]) == (before["leader"], before["started"], 1)
    for verb, state in ("pause", "paused"), ("stop", "stopped"), ("archive", "archived"):
        alice.ctl(verb, "one")
        alice.ctl("set", "one", "--label", f"{state}=yes")
        status = alice.json("status", "one")
        assert status["state"] == state and ("started" in status) == (state == "paused")
    labels = {"a": "3", "paused": "yes", "stopped": "yes", "archived": "yes"}
    kill_daemon()
    alice.ctl("rm", "one")
    restored = alice.json("trash", "restore", "one")
    assert restored["labels"] == labels
    call(alice, restored["path"], "Sandbox1", "Fork", "2", "name", "s", "two", "set-label", "as", "2", "a=4", "c=5")
    assert [row["labels"] for row in alice.json("list")] == [labels, labels | {"a": "4", "c": "5"}]


def test_labels_have_limits(alice):
    most = {f"k{n}": "v" * 4096 for n in range(127)} | {"k" * 256: "v" * 4096}
    alice.start(*given(most))
    for label, why in (("bare", "KEY=VALUE"), ("=v", "KEY=VALUE"), ("k" * 257 + "=", "256 bytes"),
                       ("k0=" + "v" * 4097, "4096"), ("more=1", "128 labels")):
        assert why in alice.refused("set", "--label", label, "--env", "A=b", "--auto-stop", "5h")
    assert "KEY=VALUE" in alice.refused("start", "other", "--label", "bare")
    assert "KEY" in alice.refused("list", "--label", "=v")
    status = alice.json("status")
    assert status["labels"] == most and status["timers"]["auto_stop"] == 3600 and alice.sh("echo ${A-unset}") == "unset\n"
    alice.ctl("set", "--unset", "label=k0", "--label", "more=1")

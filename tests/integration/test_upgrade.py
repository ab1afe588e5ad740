"""An upgrade from the release that tests/old-release builds, with sandboxes of every kind.

Each kind is a generator. Up to its yield, it runs on the old release and stores its sandboxes. The rest runs after the
upgrade, and uses them."""
import filecmp
import os
import shutil
from pathlib import Path

import pytest
from gi.repository import GLib

from api import BEARER, HOST, KEY, fetch, store
from harness import PREFIX, RUN, STATE, eventually, host, leftovers, mounted, unit_property
from images import busybox_root, import_image, oci_archive
from links import kill_gateway
from testhost import HELLO, STAND_IN

OLD_RELEASE = Path("/opt/old-release")
# The instance has copies of these folders of the prefix where systemd, the bus and polkit look for them.
SYSTEM_FOLDERS = {"lib/systemd/system": "/lib/systemd/system", "share/dbus-1/system.d": "/etc/dbus-1/system.d",
                  "share/polkit-1/actions": "/usr/share/polkit-1/actions",
                  "share/polkit-1/rules.d": "/usr/share/polkit-1/rules.d"}
# The keys of a record that hold measurements, which change by themselves.
MEASURED = {"active-at", "sampled-at", "cpu", "disk", "traffic"}
# Every sandbox has this timer, so that setting it again makes the daemon save a record and change nothing in it.
TIMER = ("--auto-archive", "20d")

pytestmark = pytest.mark.skipif(not OLD_RELEASE.exists(),
                                reason="the old release's commit is not in the history, and could not be fetched")


def files_of(folder):
    """The files below it, without the daemon's state."""
    return {path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir() and not path.is_relative_to(STATE)}


def file_install(source, target):
    """Replaces it by a rename, so that a program that is running keeps its old file."""
    if target.exists() and filecmp.cmp(source, target, shallow=False):
        return
    draft = target.with_name(target.name + ".new")
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, draft, follow_symlinks=False)
    draft.rename(target)


def install(release):
    """Replaces the installed files as a package does, and leaves the daemon alone."""
    for path in files_of(release):
        file_install(release / path, PREFIX / path)
    for path in files_of(PREFIX) - files_of(release):
        (PREFIX / path).unlink()
    for folder, system_folder in SYSTEM_FOLDERS.items():
        for path in files_of(release / folder):
            file_install(release / folder / path, system_folder / path)
    host("systemctl", "daemon-reload")
    host("systemctl", "reload", "dbus.service")


def stop_everything():
    host("systemctl", "stop", "sandboxd.service")
    host("systemctl", "stop", "sandbox.slice")
    # These report an error for a unit that goes by itself meanwhile.
    host("systemctl", "stop", "sandbox-*", check=False)
    host("systemctl", "reset-failed", "sandbox-*", check=False)
    for folder in RUN.glob("*"):
        shutil.rmtree(folder)


def daemon_is_from(release):
    pid = unit_property("sandboxd.service", "MainPID")
    return filecmp.cmp(f"/proc/{pid}/exe", release / "libexec/sandboxd/sandboxd", shallow=False)


@pytest.fixture
def new_release(nothing_left, tmp_path):
    """Installs the old release, and gives the folder that the build under test waits in.

    The test has a state folder of its own. So the old release sees nothing that a newer one wrote, and whatever goes
    wrong, the tests that follow find the instance as it was."""
    release, state = tmp_path / "release", tmp_path / "state"
    for path in files_of(PREFIX):
        file_install(PREFIX / path, release / path)
    state.mkdir()
    stop_everything()
    with mounted(STATE, "--bind", state):
        try:
            install(OLD_RELEASE)
            host("systemctl", "start", "sandboxd.service")
            yield release
        finally:
            install(release)
            stop_everything()
    host("systemctl", "start", "sandboxd.service")


def leaves(value, path=()):
    """Yields the path of each value in a GVariant, with its type and, unless it is a container, its text."""
    kind = value.get_type_string()
    if kind == "v":
        yield from leaves(value.get_variant(), path)
    elif kind == "a{sv}":
        yield path, kind
        for entry in map(value.get_child_value, range(value.n_children())):
            yield from leaves(entry.get_child_value(1), (*path, entry.get_child_value(0).get_string()))
    elif kind == "aa{sv}":
        yield path, (kind, value.n_children())
        for index in range(value.n_children()):
            yield from leaves(value.get_child_value(index), (*path, index))
    else:
        yield path, kind if path[0] in MEASURED else (kind, value.print_(False))


def record_file(user, sandbox):
    return user.home_of(sandbox).with_name("record")


def record_read(user, sandbox):
    body = record_file(user, sandbox).read_text().partition("\n")[2]
    return dict(leaves(GLib.Variant.parse(GLib.VariantType("a{sv}"), body)))


def record_save(user, sandbox):
    """Makes the daemon write it again."""
    os.utime(record_file(user, sandbox), (0, 0))
    user.ctl("set", sandbox["name"], *TIMER)
    assert record_file(user, sandbox).stat().st_mtime > 0


def start(user, name, *options):
    """Starts a sandbox in a workspace of the same name, and returns that folder."""
    workspace = user.folder(name)
    user.ctl("start", name, *options, cwd=workspace)
    return workspace


def changes(user, name):
    return {file["path"]: file["status"] for file in user.json("diff", name)["files"]}


def running(user, api):
    data = user.write("data/file", "shared\n")
    workspace = start(user, "running", "--allow", "allowed.test", "--secret", "api", "--env", "MODE=old",
                      "--read-only", data.parent)
    user.write("running/index.html", "served\n")
    server = user.detach("exec python3 -u -m http.server --bind 127.0.0.1 3000", "running")
    job = user.detach("echo early; until [ -e go ]; do sleep 0.2; done; echo late; exit 6", "running")
    port = user.ctl("publish", "running", "3000").stdout.strip()
    user.sh("echo kept >/tmp/note", "running")
    stand_in = user.sh("getent hosts allowed.test", "running").split()[0]
    assert fetch(user, "/", BEARER, "running") == (200, "ok\n")
    eventually(lambda: user.ctl("logs", "running", server).stdout, 60)
    yield
    assert {str(process["id"]) for process in user.json("ps", "running") if process["state"] == "running"} == {server, job}
    (workspace / "go").touch()
    user.ctl("wait", "running", job, status=6)
    assert user.ctl("logs", "running", job).stdout == "early\nlate\n"
    assert user.sh(f"cat /tmp/note {data}; echo $MODE", "running") == "kept\nshared\nold\n"
    assert user.run("curl", "-sS", f"localhost:{port}").stdout == "served\n"

    # The new daemon speaks to the old init and the old gateway.
    assert fetch(user, "/", BEARER, "running") == (200, "ok\n")
    assert api.requests[-1]["authorization"] == f"Bearer {KEY}"
    assert "blocked sibling.test" in user.fails("curl -s sibling.test", "running")
    user.ctl("allow", "running", "sibling.test")
    assert user.sh("curl -sS allowed.test sibling.test", "running") == HELLO * 2
    # Its stand-ins keep their range until it stops, also under a new gateway.
    kill_gateway(user.json("status", "running"))
    assert user.sh(f"curl -sS --resolve allowed.test:80:{stand_in} allowed.test", "running") == HELLO
    assert user.sh("getent hosts allowed.test", "running").split()[0] == stand_in == "198.18.0.1"
    more = user.write("more/file", "more\n")
    # A change to its shares would start the workspace's guard, which the old init doesn't know.
    assert "stop the sandbox and start it again" in user.refused("mount", "running", more.parent)
    user.ctl("kill", "running", server)
    user.ctl("wait", "running", server, status=143)
    user.ctl("stop", "running")
    user.ctl("mount", "running", more.parent)
    assert user.sh(f"cat {data} {more}; curl -sS sibling.test", "running") == "shared\nmore\n" + HELLO
    assert user.sh("getent hosts allowed.test", "running").split()[0] == STAND_IN + "1"


def paused(user, api):
    start(user, "paused")
    user.sh("echo kept >/tmp/note", "paused")
    user.ctl("pause", "paused")
    yield
    user.ctl("resume", "paused")
    assert user.sh("cat /tmp/note", "paused") == "kept\n"


def stopped(user, api):
    user.write("stopped/private.txt", "hidden\n")
    start(user, "stopped", "--hide", "private.txt", "--auto-stop", "2h")
    job = user.detach("echo kept >~/note; echo result; exit 7", "stopped")
    user.ctl("wait", "stopped", job, status=7)
    user.ctl("stop", "stopped")
    yield
    assert user.ctl("logs", "stopped", job).stdout == "result\n"
    assert user.sh("cat ~/note; cat private.txt || true", "stopped") == "kept\n"
    assert user.json("status", "stopped")["timers"]["auto_stop"] == 7200


def archived(user, api):
    user.write("archived/file", "base\n")
    start(user, "archived", "--review")
    user.sh("echo kept >~/note; echo edited >file", "archived")
    user.ctl("archive", "archived")
    yield
    assert user.sh("cat ~/note file", "archived") == "kept\nedited\n"
    assert changes(user, "archived") == {"file": "modified"}


def reviewed_and_forked(user, api):
    for name in "edited", "deleted":
        user.write(f"reviewed/{name}", "base\n")
    user.run("sh", "-ec", "git init -q; git add .; git -c user.name=A -c user.email=a@example.com commit -qm Begin",
             cwd=user.home / "reviewed")
    workspace = start(user, "reviewed", "--review")
    user.sh("echo first | tee edited >~/note", "reviewed")
    user.ctl("snapshot", "reviewed", "first")
    user.sh("echo second | tee edited added >~/note; rm deleted", "reviewed")
    user.ctl("fork", "reviewed", "forked")
    user.sh("echo own >forked", "forked")
    user.ctl("stop", "forked")
    yield
    unapplied = {"edited": "modified", "added": "added", "deleted": "deleted"}
    assert changes(user, "reviewed") == unapplied
    assert changes(user, "forked") == unapplied | {"forked": "added"}
    assert user.sh("cat ~/note edited forked", "forked") == "second\nsecond\nown\n"
    data = user.write("extra/file", "extra\n")
    user.ctl("mount", "reviewed", data.parent, "--read-only")
    assert user.sh(f"cat {data}", "reviewed") == "extra\n"
    user.ctl("fork", "reviewed@first", "earlier")
    assert user.sh("cat ~/note edited deleted", "earlier") == "first\nfirst\nbase\n"
    user.ctl("apply", "reviewed")
    assert {path.name: path.read_text() for path in workspace.glob("[!.]*")} == {"edited": "second\n", "added": "second\n"}
    user.ctl("restore", "reviewed", "first")
    assert user.sh("cat ~/note edited", "reviewed") == "first\nfirst\n"


def on_an_image(user, api):
    import_image(user, "small", oci_archive(busybox_root(), env=["OWN=image"]))
    start(user, "image", "--image", "small")
    user.sh("echo kept >/mark", "image", "--root")
    yield
    assert user.sh("cat /mark; id -u", "image", "--root") == "kept\n0\n"
    user.ctl("stop", "image")
    assert user.sh("cat /mark; echo $OWN", "image") == "kept\nimage\n"
    assert user.ctl("run", "--image", "small", "--", "sh", "-c", "cat /mark || echo $OWN").stdout == "image\n"


def with_a_secret_and_rules(user, api):
    start(user, "rules", "--secret", "api", "--allow", "allowed.test", "--allow", "sibling.test", "--deny", "sibling.test",
          "--allow", "GET other.test:8443/v1/**")
    placeholder = user.sh("curl -sS allowed.test >/dev/null; printenv API_KEY", "rules")
    user.ctl("stop", "rules")
    yield
    assert user.sh("printenv API_KEY", "rules") == placeholder
    assert fetch(user, "/", BEARER, "rules") == (200, "ok\n")
    assert api.requests[-1]["authorization"] == f"Bearer {KEY}"
    assert user.sh("curl -sS allowed.test", "rules") == HELLO
    user.fails("curl sibling.test || curl unlisted.test", "rules")
    assert [fetch(user, f"https://other.test:8443/{version}/a", "", "rules")[0] for version in ("v1", "v2")] == [200, 403]


def with_secrets_for_agents(user, api):
    store(user, "slack", f"xoxb-{KEY}")
    store(user, "gemini")
    user.ctl("secret", "set", "copilot", "--host", HOST, "--env", "COPILOT_GITHUB_TOKEN", input=KEY)
    start(user, "agents", "--secret", "slack", "--secret", "gemini", "--secret", "copilot")
    slack, gemini = user.sh("printenv SLACK GEMINI_API_KEY", "agents").split()
    yield
    store(user, "slack", f"xoxb-{KEY}")
    shown = user.sh("printenv SLACK GEMINI_API_KEY GOOGLE_GENERATIVE_AI_API_KEY COPILOT_GITHUB_TOKEN", "agents").split()
    assert shown[:3] == [slack, gemini, gemini] and shown[3].startswith("github_pat_")
    for placeholder in shown:
        assert fetch(user, "/", f"-H 'Authorization: Bearer {placeholder}'", "agents") == (200, "ok\n")
        assert api.requests[-1]["authorization"].endswith(KEY)


def with_a_volume(user, api):
    user.ctl("volume", "create", "cache")
    start(user, "volume", "--volume", "cache:/cache")
    user.sh("echo kept >/cache/note", "volume")
    user.ctl("stop", "volume")
    yield
    assert user.sh("cat /cache/note; echo more >>/cache/note", "volume") == "kept\n"
    assert user.ctl("run", "--volume", "cache:/other:ro", "--", "cat", "/other/note").stdout == "kept\nmore\n"


def with_a_trusted_file(user, api):
    workspace = user.write("trusted/.sandbox.conf", "[Sandbox]\nAllow=allowed.test\nEnvironment=MODE=team\n").parent
    user.ctl("trust", workspace, "--yes")
    start(user, "trusted")
    user.ctl("stop", "trusted")
    yield
    script = "echo $MODE; curl -sS allowed.test"
    assert "trusted it" not in user.ctl("start", "trusted", cwd=workspace).stderr
    assert user.json("status", "trusted")["project"] == "trusted"
    assert user.sh(script, "trusted") == "team\n" + HELLO
    assert user.ctl("run", "--", "sh", "-c", script, cwd=workspace).stdout == "team\n" + HELLO


def from_a_saved_home(user, api):
    start(user, "model")
    user.sh("echo saved >~/note", "model")
    user.ctl("template", "save", "model", "team")
    user.ctl("rm", "--force", "model")
    start(user, "copy", "--template", "team")
    user.sh("echo own >>~/note", "copy")
    user.ctl("stop", "copy")
    yield
    assert user.sh("cat ~/note", "copy") == "saved\nown\n"
    assert user.ctl("run", "--template", "team", "--", "sh", "-c", "cat ~/note").stdout == "saved\n"


KINDS = [running, paused, stopped, archived, reviewed_and_forked, on_an_image, with_a_secret_and_rules, with_a_volume,
         with_secrets_for_agents, with_a_trusted_file, from_a_saved_home]


def states(user):
    return {sandbox["name"]: (sandbox["id"], sandbox["state"]) for sandbox in user.json("list")}


def test_sandboxes_of_every_kind_are_whole_after_an_upgrade(alice, api, new_release):
    assert daemon_is_from(OLD_RELEASE)
    store(alice)
    kinds = [kind(alice, api) for kind in KINDS]
    for kind in kinds:
        next(kind)
    sandboxes = alice.json("list")
    for sandbox in sandboxes:
        record_save(alice, sandbox)
    old_states = states(alice)
    old_records = {sandbox["name"]: record_read(alice, sandbox) for sandbox in sandboxes}
    assert {state for _, state in old_states.values()} == {"running", "paused", "stopped", "archived"}

    install(new_release)
    host("systemctl", "restart", "sandboxd.service")
    assert daemon_is_from(new_release)

    assert states(alice) == old_states
    for sandbox in sandboxes:
        record_save(alice, sandbox)
        old, new = old_records[sandbox["name"]], record_read(alice, sandbox)
        assert {path: new.get(path) for path in old} == old, sandbox["name"]
    for kind in kinds:
        next(kind, None)
    alice.ctl("rm", "--force", "--purge", *states(alice))
    eventually(lambda: not leftovers())

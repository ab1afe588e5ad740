"""`sandboxctl serve`, through E2B's own packages and request by request."""
import json
import os
import re
import subprocess

import pytest

from harness import CTL, PREFIX, eventually, kill_daemon, pids
from images import busybox_root, import_image, remove_images
from serving import NODE, Server
from testhost import HELLO, V4

HOSTS = ["allowed.test", "sibling.test", "a.b.wild.test", "unlisted.test"]


@pytest.fixture
def serve(alice):
    servers = []

    def start(*argv):
        servers.append(Server(alice, *argv))
        return servers[-1]
    yield start
    for server in servers:
        if server.process.returncode is None:
            server.stop()


@pytest.fixture
def node():
    if not os.path.exists(NODE):
        pytest.skip("E2B's packages need the Node of conda-forge")


@pytest.mark.parametrize("sdk", ["e2b", "e2b-old"])
def test_sdk_manages_sandboxes(alice, serve, node, sdk):
    serve().jobs(sdk, "lifecycle", "snapshots", "unsupported")
    assert alice.json("list") == [] and alice.json("trash", "list") == []


@pytest.mark.all_walls
@pytest.mark.parametrize("sdk", [pytest.param("e2b", marks=pytest.mark.every_release), "e2b-old"])
def test_sdk_uses_commands_files_and_ports(serve, node, sdk, wall):
    server = serve("--isolation", wall)
    server.env["WALL"] = wall
    server.jobs(sdk, "commands", "files", "ports")


@pytest.mark.heavy
@pytest.mark.parametrize("sdk", ["e2b", "e2b-old"])
def test_sdk_runs_code(serve, node, sdk):
    serve().jobs(sdk, "code")


@pytest.mark.heavy
def test_client_of_the_openai_agents_sdk(serve, node):
    serve().jobs("e2b", "agents")


def test_only_the_owner_gets_in_with_the_key_and_not_from_a_page(alice, bob, serve):
    server = serve()
    port = server.env["E2B_DOMAIN"].split(":")[1]
    sandbox, other = server.create(), server.create()
    alice.start("own")
    alice.ctl("fork", sandbox["sandboxID"], "forked")
    assert len(server.api("/v2/sandboxes")[1]) == 2 and server.api("/sandboxes", None, "-H", "Host: localhost:1")[0] == 200
    twice = alice.run("curl", "-s", "-w", "%{num_connects}", *["-o", "/dev/null", server.env["E2B_API_URL"]] * 2)
    assert twice.stdout == "10"
    assert server.curl("/sandboxes")[0] == 401 and server.curl("/sandboxes", "-H", "X-API-Key: e2b_0")[0] == 401
    for header in f"Host: rebound.test:{port}", "Host: localhost.rebound.test", "Origin: http://localhost:3000":
        assert server.api("/sandboxes", None, "-H", header)[0] == 403
    assert "another user's" in server.api("/sandboxes", user=bob)[1]["message"]
    assert "another user listens" in bob.refused("serve", "--env", "--port", port)
    assert server.env["E2B_API_KEY"] not in bob.ctl("serve", "--env").stdout
    assert "choose another with --port" in alice.refused("serve", "--port", port)
    assert (alice.home / ".local/state/sandboxd/serve-1/key").stat().st_mode & 0o077 == 0

    for name in "own", "forked":
        assert server.api(f"/sandboxes/{name}", None, "-X", "DELETE")[0] == 404
        assert server.api(f"/templates/{name}", None, "-X", "DELETE")[0] == 404
        assert "not found" in server.curl("/", "-H", f"Host: 80-{name}.localhost")[1]["message"]
    assert server.inside(sandbox, "/health")[0] == 204
    assert server.inside(sandbox | {"envdAccessToken": other["envdAccessToken"]}, "/health")[0] == 401
    assert server.inside(sandbox | {"envdAccessToken": sandbox["trafficAccessToken"]}, "/health")[0] == 401


def test_client_can_only_narrow_the_network(alice, far, serve):
    def reached(**request):
        name = server.create(**request)["sandboxID"]
        script = f"for h in {' '.join(HOSTS)}; do curl -s $h | grep -q '{HELLO.strip()}' && echo $h; done; echo $KIND"
        return alice.sh(script, name).split()

    def only(*hosts):
        return {"network": {"denyOut": ["0.0.0.0/0"], "allowOut": hosts}}
    alice.template("served", "[Sandbox]\nAllow=allowed.test sibling.test *.wild.test @npm\n")
    alice.template("wider", "[Sandbox]\nNetwork=open\nAllow=unlisted.test\nDeny=sibling.test\nEnvironment=KIND=wider\n")
    server = serve("--template", "served")
    assert reached(allow_internet_access=True) == HOSTS[:3]
    assert reached(allow_internet_access=False) == reached(network={"denyOut": [V4]}) == []
    assert reached(**only("allowed.test", "a.b.wild.test")) == ["allowed.test", "a.b.wild.test"]
    assert reached(templateID="wider") == ["allowed.test", "a.b.wild.test", "wider"]
    count = len(alice.json("list"))
    for wish in only("unlisted.test"), only(V4), only("0.0.0.0/0"), {"network": {"allowOut": ["10.0.0.1"]}}:
        assert server.api("/sandboxes", wish)[0] == 403
    assert server.api("/sandboxes", {"network": {"egressProxy": {"address": "proxy.test:1"}}})[0] == 501
    assert len(alice.json("list")) == count
    server = serve("--template", "wider")
    assert reached(**only("allowed.test")) == ["allowed.test", "wider"]
    assert server.api("/sandboxes", only("10.0.0.1"))[0] == 403


def test_narrowing_lifts_no_restriction(alice, serve):
    def narrowed(*hosts, denied=()):
        return server.api("/sandboxes", {"network": {"denyOut": ["0.0.0.0/0", *denied], "allowOut": hosts}})

    def verdict(reply, target):
        return alice.json("policy", "check", reply[1]["sandboxID"], target, status=None)["verdict"]
    alice.ctl("secret", "set", "both", "--host", "one.test", "--host", "two.test", "--env", "BOTH", input="dummy-secret")
    alice.template("served", """[Sandbox]
        Allow=api.asked.test *.denied.test *.wide.test one.test "GET *.read.test/**"
        Ask="POST *.asked.test/**"
        Deny=*.denied.test
        HostPort=5432
        Secret=both
        """)
    server = serve("--template", "served")
    kept = narrowed("api.asked.test", "a.denied.test", "*.wide.test", denied=["b.wide.test"])
    assert [verdict(kept, target) for target in ("GET api.asked.test/", "POST api.asked.test/")] == ["allow", "ask"]
    assert [verdict(kept, f"{host}.test:443") for host in ("a.wide", "b.wide", "a.denied")] == ["allow", "deny", "deny"]
    assert narrowed("one.test")[0] == narrowed("a.read.test")[0] == 403
    assert alice.json("status", narrowed("one.test", "two.test")[1]["sandboxID"])["secrets"] == ["both"]
    whole, offline = (alice.json("status", server.create(allow_internet_access=wish)["sandboxID"]) for wish in (True, False))
    assert whole["host_ports"] and not offline["host_ports"] and not offline["secrets"]

    snapshot = server.api(f"/sandboxes/{whole['name']}/snapshots", {})[1]["snapshotID"]
    server.create(templateID=snapshot)
    status, reply = serve().api("/sandboxes", {"templateID": snapshot})
    assert status == 403 and "serve --template served" in reply["message"]


def test_template_id_names_an_image_with_root(alice, serve):
    import_image(alice, "tiny", busybox_root())
    server = serve()
    sandbox = server.create(templateID="tiny")
    assert server.inside(sandbox, "/files?path=/etc/note&username=user", "--data", "text")[0] == 403
    assert server.inside(sandbox, "/files?path=/etc/note&username=root", "--data", "text")[0] == 200
    assert alice.sh("cat /etc/note", sandbox["sandboxID"]) == "text"
    server.api(f"/sandboxes/{sandbox['sandboxID']}", None, "-X", "DELETE")
    remove_images(alice)
    assert "no template 'missing'" in alice.refused("serve", "--template", "missing")


@pytest.mark.every_release
def test_bad_requests_are_refused_and_lose_nothing(alice, serve):
    server = serve()
    sandbox = server.create()
    for body in {"timeout": "soon"}, {"timeout": -1}, {"metadata": {"a": 1}}, {"metadata": {"e2b-1/ends": "0"}}, [], \
            {"envVars": {"A": "a\0b"}}, {"network": {"denyOut": ["no such thing"]}}:
        status, reply = server.api("/sandboxes", body)
        assert status == reply["code"] == 400 and reply["message"], body
    assert len(alice.json("list")) == 1
    announced = ["--data", "x", "-H", f"Content-Length: {1 << 40}"]
    assert server.api("/sandboxes", None, *announced)[0] == server.inside(sandbox, "/files?path=a", *announced)[0] == 413
    assert server.api("/sandboxes", None, "-X", "POST", "-T", "/dev/zero")[0] == 413
    assert server.curl("/sandboxes", "-X", "POST", "-T", "/dev/zero")[0] == 401
    alice.run("curl", f"https://{server.env['E2B_DOMAIN']}", status=35)

    assert server.inside(sandbox, "/files?path=kept", "--data", "whole")[0] == 200
    form = ["-H", "Content-Type: multipart/form-data; boundary=b", "--data-binary",
            '--b\r\nContent-Disposition: form-data; name="file"\r\n\r\nonly the start']
    for cut in form, ["-H", "Content-Encoding: gzip", "--data", "plain"]:
        assert server.inside(sandbox, "/files?path=kept", *cut)[0] == 400
    head = (f"POST /files?path=kept HTTP/1.1\r\nHost: localhost\r\nE2b-Sandbox-Id: {sandbox['sandboxID']}\r\n"
            f"X-Access-Token: {sandbox['envdAccessToken']}\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n")
    address = server.env["E2B_DOMAIN"].replace(":", "/")
    script = f"exec 3<>/dev/tcp/{address}; cat >&3; until pgrep -f 'files [s]tore'; do sleep 0.1; done"
    eventually(lambda: not pids("files store"))
    alice.run("bash", "-c", script, input=head)
    eventually(lambda: not pids("files store"))
    assert alice.sh("cat ~/kept", sandbox["sandboxID"]) == "whole"


def test_polling_for_changes(alice, serve):
    def call(method, request):
        return server.inside(sandbox, f"/filesystem.Filesystem/{method}", "--json", json.dumps(request))
    server = serve()
    sandbox = server.create()
    watcher = call("CreateWatcher", {"path": "/workspace"})[1]
    alice.sh("mkdir made", sandbox["sandboxID"])
    events = eventually(lambda: call("GetWatcherEvents", watcher)[1]["events"])
    assert events == [{"name": "made", "type": "EVENT_TYPE_CREATE"}]
    assert call("GetWatcherEvents", watcher)[1]["events"] == []
    assert call("RemoveWatcher", watcher) == (200, {}) and call("GetWatcherEvents", watcher)[1]["code"] == "not_found"


def test_sandboxes_outlast_the_server_and_still_end(alice, serve):
    first = serve()
    repeated = [first.api("/sandboxes", {"timeout": 3600}, "-H", "Idempotency-Key: one")[1] for _ in range(2)]
    assert repeated[0] == repeated[1]
    paused, short = first.create(), first.create()
    assert first.api(f"/sandboxes/{paused['sandboxID']}/pause", {"memory": False})[0] == 204
    assert first.api(f"/sandboxes/{short['sandboxID']}/timeout", {"timeout": 1})[0] == 204
    first.stop()
    timers = {row["name"]: row["timers"] for row in alice.json("list")}
    running = timers[repeated[0]["sandboxID"]]
    assert 3600 <= running["max_lifetime"] < 4000 and running["auto_delete"] >= 3600
    assert timers[paused["sandboxID"]]["auto_delete"] is None

    second = serve()
    eventually(lambda: len(alice.json("list")) == 2)
    kill_daemon()
    assert second.inside(repeated[0], "/health")[0] == 204 and second.inside(paused, "/health")[0] == 502
    assert second.api(f"/sandboxes/{paused['sandboxID']}/connect", {})[0] == 201
    assert second.inside(paused, "/health")[0] == 204


def test_socket_unit_starts_it(alice):
    units = PREFIX / "lib/systemd/user"
    listeners = re.findall(r"^ListenStream=(.*)", (units / "sandbox-serve.socket").read_text(), re.MULTILINE)
    assert f"ExecStart={CTL} serve " in (units / "sandbox-serve.service").read_text()
    options = [f"--listen={address}" for address in listeners]
    activator = subprocess.Popen(["systemd-socket-activate", *options, CTL, "serve"], **alice.options())
    try:
        assert "Listening" in activator.stderr.readline()
        script = f'eval "$({CTL} serve --env)"; curl -sf -H "X-API-Key: $E2B_API_KEY" $E2B_API_URL/sandboxes'
        assert alice.run("sh", "-c", script).stdout == "[]"
    finally:
        activator.kill()
        activator.communicate()

"""Real clients on inspected hosts: SDKs, gRPC, websockets, HTTP/2 and package managers."""
import base64
import hashlib
import io
import json
import os
import tarfile
import threading
import zipfile

import pytest

from sites import CLIENTS, KEY, Site, answered, asking, peer_copy, peer_running, token_set, uses
from test_company import FETCH
from test_projects import tarball, wheel
from testhost import HELLO

UV = CLIENTS / "uv/bin/uv"
NEEDS_UV = pytest.mark.skipif(not UV.exists(), reason="uv is installed with micromamba, which this machine lacks")
WHEEL = "greeter-1.0-py3-none-any.whl"
WORDS = "one", "two", "three"
TARGET = "allowed.test:8445"
ORIGIN = f"https://{TARGET}"
CURL = 'curl -sS --http2 -H "Authorization: Bearer $TOKEN"'


class Model(Site):
    """Sends a word only once the client has shown the one before."""

    def __init__(self, far, name, event, last):
        super().__init__(far, name)
        self.event, self.last, self.shown = event, last, threading.Semaphore(0)

    def events(self):
        for word in WORDS:
            yield self.event(word).encode()
            assert self.shown.acquire(timeout=30)
        yield self.last.encode()

    def answer(self, exchange):
        exchange.stream("text/event-stream", self.events())


def anthropic_event(word):
    data = {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": word}}
    return f"event: content_block_delta\ndata: {json.dumps(data)}\n\n"


def openai_event(word):
    return f"data: {json.dumps({'choices': [{'index': 0, 'delta': {'content': word}}]})}\n\n"


@pytest.mark.parametrize("sdk, path, event, last", [
    pytest.param("anthropic", "/v1/messages", anthropic_event, 'event: message_stop\ndata: {"type":"message_stop"}\n\n',
                 id="anthropic"),
    pytest.param("openai", "/v1/chat/completions", openai_event, "data: [DONE]\n\n", id="openai")])
def test_sdk_streams_event_by_event(alice, far, sdk, path, event, last):
    model = Model(far, f"api.{sdk}.com", event, last)
    peer_copy(alice, "chat.js")
    alice.link("project/node_modules", CLIENTS / "node/node_modules")
    alice.ctl("secret", "set", sdk, input=KEY)
    alice.start("--secret", sdk)
    assert KEY not in alice.sh("env")
    client = alice.spawn("exec", "--", "node", "chat.js", sdk)
    for word in WORDS:
        assert client.stdout.readline() == f"{word}\n", client.communicate(timeout=180)
        model.shown.release()
    assert client.communicate(timeout=180)[0] == "" and client.returncode == 0
    assert [(request.path, request.key) for request in model.seen] == [(path, KEY)]
    use, = uses(alice)
    assert use.items() >= {"secret": sdk, "host": f"api.{sdk}.com", "port": 443, "method": "POST", "path": path,
                           "status": 200}.items()


def test_grpc(alice, far):
    def call(methods):
        return alice.sh(f"python3 rpc.py {TARGET} {methods}").splitlines()

    peer_copy(alice, "rpc.py")
    token_set(alice, TARGET)
    alice.start("--secret", "token", *[f"--allow=POST {TARGET}/Mock/{method}" for method in ("Shout", "Chat", "Fail")])
    with peer_running(far, 8445, "/usr/bin/python3", "rpc.py"):
        *allowed, denied, after = call("Shout Chat Fail Erase Shout")
        assert allowed == ["SHOUT", "ONE", "TWO", "THREE", "FAIL",
                           "RESOURCE_EXHAUSTED: out of breath: {'hint': 'try later'}"]
        assert denied.startswith("PERMISSION_DENIED") and after == "SHOUT"
        alice.ctl("set", "--allow", f"POST {TARGET}/Mock/Erase")
        assert call("Erase") == ["ERASE"]
    assert [use["path"] for use in uses(alice)] == [f"/Mock/{name}" for name in "Shout Chat Fail Shout Erase".split()]


def test_websocket(alice, far):
    peer_copy(alice, "socket_echo.py")
    token_set(alice, TARGET)
    alice.start("--secret", "token")
    with peer_running(far, 8445, "/usr/bin/python3", "socket_echo.py"):
        assert alice.sh(f"python3 socket_echo.py wss://{TARGET}/talk").split() == ["welcome", "True", "True", "True", "1000"]
    assert [(use["path"], use["status"]) for use in uses(alice)] == [("/talk", 101)]


@pytest.fixture
def h2(alice, far):
    """Gives a function that plays a scene of h2-client.js in Alice's sandbox."""
    peer_copy(alice, "h2-client.js")
    token_set(alice, TARGET)
    with peer_running(far, 8445, "node", "h2-server.js"):
        yield lambda scene: json.loads(alice.sh(f"timeout 60 node h2-client.js {ORIGIN} {scene}"))


def directly(user, path):
    return user.run("sh", "-c", f"{CURL} {ORIGIN}{path}", env={"TOKEN": KEY}).stdout


def bodies(results):
    assert [(result.get("status"), result["reset"]) for result in results] == [(200, 0)] * len(results)
    return [result["body"] for result in results]


def test_http2_streams_run_side_by_side(alice, far, h2):
    alice.start("--secret", "token")
    assert alice.sh(f"{CURL} {ORIGIN}/hello") == "hello over 2.0\n"
    assert bodies(h2("parallel")) == [f"{n}\n" for n in range(80)]
    lines = alice.sh(f"{CURL} -m 60 --parallel -w '%{{num_connects}} new\\n' '{ORIGIN}/gather/40/[1-40]'").splitlines()
    assert sorted(lines) == sorted([*map(str, range(1, 41)), "1 new", *["0 new"] * 39])


def test_http2_carries_large_bodies_at_the_readers_pace(alice, h2):
    data = os.urandom(50_000_000)
    alice.write("project/data", data)
    alice.start("--secret", "token")
    up, down = hashlib.sha256(data).hexdigest(), directly(alice, "/checksum/50")
    assert alice.sh(f"{CURL} -T data {ORIGIN}/upload") == up and bodies([h2("upload")]) == [up]
    assert alice.sh(f"{CURL} {ORIGIN}/download/50 | sha256sum")[:64] == down
    slow = h2("slow")
    assert slow["sent"] < 20 and slow["sum"] == down


def test_http2_abort_reaches_the_client_as_an_error(alice, h2):
    alice.start("--secret", "token")
    broken, *neighbours = h2("reset")
    assert broken["reset"] != 0 and bodies(neighbours) == ["first\n", "second\n"]
    assert h2("kill")["reset"] != 0
    for path in "reset", "kill":
        assert "curl: (" in alice.fails(f"{CURL} {ORIGIN}/{path}")
    assert alice.sh(f"{CURL} {ORIGIN}/hello") == "hello over 2.0\n"


def test_http2_echo_of_the_key_is_replaced(alice, h2):
    alice.start("--secret", "token")
    assert directly(alice, "/echo") == f"whole {KEY}, split {KEY}."
    echo = h2("echo")
    instead = echo["headers"]["x-echo"]
    assert KEY not in json.dumps(echo)
    assert bodies([echo]) == [f"whole {instead}, split {instead}."] and echo["trailers"] == {"x-last-echo": instead}


def test_http2_denial_leaves_other_streams_alone(alice, h2):
    alice.start("--secret", "token", "--allow", f"GET {TARGET}/**")
    denied, *neighbours = h2("post")
    assert denied["status"] == 403 and "sandboxctl" in denied["body"] and bodies(neighbours) == ["first\n", "second\n"]
    assert "/upload" not in json.loads(directly(alice, "/paths"))
    assert [entry["protocol"] for entry in alice.log() if entry["event"] == "egress-deny"] == ["http"]
    alice.ctl("set", "--allow", f"POST {TARGET}/upload")
    assert bodies(h2("post")) == [hashlib.sha256(bytes(300000)).hexdigest(), "first\n", "second\n"]


@pytest.mark.parametrize("manner", ["politely", "abruptly"])
def test_http2_request_is_approved_after_the_server_has_hung_up(alice, h2, manner):
    alice.start("--secret", "token", "--allow", f"GET {TARGET}/**", "--ask", f"POST {TARGET}/upload")
    client, request = asking(alice, f"node h2-client.js {ORIGIN} later")
    assert (request["method"], request["path"]) == ("POST", "/upload")
    assert directly(alice, f"/dismiss/{manner}") == "1" and "/upload" not in json.loads(directly(alice, "/paths"))
    alice.ctl("approve", "--once", request["id"])
    results = json.loads(client.communicate(timeout=180)[0])
    assert bodies(results) == ["hello over 2.0\n", hashlib.sha256(bytes(300000)).hexdigest(), "hello over 2.0\n"]


def offer_page(site, user):
    site.pages["/hello"] = HELLO.encode()
    user.write("project/Fetch.java", FETCH)


def offer_repository(site, user):
    site.repository("greeter", {"hello": HELLO})


def offer_wheel(site, user):
    site.pages |= {"/simple/greeter/": f'<a href="/{WHEEL}">greeter</a>'.encode(), f"/{WHEEL}": wheel()}


def offer_crate(site, user):
    """The index comes by git, which every cargo knows, and the crate by plain HTTP: two TLS clients in one."""
    def manifest(name):
        return f'[package]\nname = "{name}"\nversion = "1.0.0"\n'

    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, text in {"Cargo.toml": manifest("greeter"), "src/lib.rs": "", "hello": HELLO}.items():
            info = tarfile.TarInfo(f"greeter-1.0.0/{name}")
            info.size = len(text)
            archive.addfile(info, io.BytesIO(text.encode()))
    site.pages["/crates/greeter/1.0.0/download"] = data.getvalue()
    entry = {"name": "greeter", "vers": "1.0.0", "deps": [], "features": {},
             "cksum": hashlib.sha256(data.getvalue()).hexdigest()}
    site.repository("index", {"config.json": '{"dl": "https://index.test/crates"}', "gr/ee/greeter": json.dumps(entry)})
    user.write("project/.cargo/config.toml", '[registries.mock]\nindex = "https://index.test/index.git"\n[net]\nretry = 0\n')
    user.write("project/Cargo.toml", manifest("app") + '[dependencies]\ngreeter = { version = "1", registry = "mock" }\n')
    user.write("project/src/lib.rs", "")


def offer_module(site, user):
    data, module = io.BytesIO(), "module example.test/greeter\n"
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("example.test/greeter@v1.0.0/go.mod", module)
        archive.writestr("example.test/greeter@v1.0.0/hello", HELLO)
    for suffix, page in {"info": b'{"Version": "v1.0.0"}', "mod": module.encode(), "zip": data.getvalue()}.items():
        site.pages[f"/example.test/greeter/@v/v1.0.0.{suffix}"] = page


GREET = "PYTHONPATH=lib python3 -c 'import greeter; greeter.main()'"
NODE_FETCH = "fetch(process.argv[1]).then(async r => r.ok ? process.stdout.write(await r.text()) : Promise.reject(r.status))"


@pytest.mark.parametrize("offer, script, output", [
    pytest.param(offer_page, "curl -fsS https://index.test/hello", HELLO, id="curl"),
    pytest.param(offer_page, f"node -e '{NODE_FETCH}' https://index.test/hello", HELLO, id="node"),
    pytest.param(offer_page, "java -XX:TieredStopAtLevel=1 Fetch.java https://index.test/hello", HELLO, id="java"),
    pytest.param(offer_repository, "git clone -q https://index.test/greeter.git; cat greeter/hello", HELLO, id="git"),
    pytest.param(offer_wheel, f"pip install -vv -i https://index.test/simple --target lib greeter >&2; {GREET}",
                 "greetings\n", id="pip"),
    pytest.param(offer_wheel, f"{UV} pip install -i https://index.test/simple --target lib greeter; {GREET}",
                 "greetings\n", id="uv", marks=NEEDS_UV),
    pytest.param(offer_crate, "cargo fetch; cat ~/.cargo/registry/src/*/greeter-1.0.0/hello", HELLO, id="cargo"),
    pytest.param(offer_module, "GOPROXY=https://index.test GOSUMDB=off go mod download example.test/greeter@v1.0.0;"
                 "cat ~/go/pkg/mod/example.test/greeter@v1.0.0/hello", HELLO, id="go")])
def test_client_trusts_the_sandboxs_authority(alice, far, tmp_path, offer, script, output):
    """The 403 can only be the gateway's, so the client has accepted the gateway's certificate."""
    site = Site(far, "index.test", key=None, repositories=tmp_path)
    offer(site, alice)
    alice.start("--allow", "GET index.test/elsewhere")
    assert "403" in alice.fails(script) and site.seen == []
    alice.ctl("set", "--allow", "GET,HEAD,POST index.test/**")
    assert alice.sh(script) == output


def test_npm_installs_and_asks_to_publish(alice, far):
    registry = Site(far, "index.test")
    version = {"name": "@team/greeter", "version": "1.0.0", "dist": {"tarball": "https://index.test/greeter.tgz"}}
    registry.pages["/greeter.tgz"] = tarball()
    registry.pages["/@team%2fgreeter"] = json.dumps({"name": "@team/greeter", "dist-tags": {"latest": "1.0.0"},
                                                     "versions": {"1.0.0": version}}).encode()
    alice.write(".npmrc", "registry=https://index.test/\n")
    alice.write("project/package.json", json.dumps({"name": "@team/app", "version": "2.0.0",
                                                    "dependencies": {"@team/greeter": "1"}}))
    alice.ctl("secret", "set", "npm", input=KEY)
    alice.start("--template", "node", "--secret", "npm")
    # With its audit, which is a POST and must not ask.
    assert alice.sh("timeout 60 npm install >&2; node -p \"require('@team/greeter').n\"") == "7\n"
    for answer, published in ("reject", 0), ("approve --once", 1):
        registry.seen.clear()
        client, request = asking(alice, "npm publish")
        assert request["method"] == "PUT" and registry.uploads() == []
        output = answered(alice, client, request, answer)
        assert len(registry.uploads()) == published and ("+ @team/app@2.0.0" if published else "E403") in output
    upload, = registry.uploads()
    attachment, = json.loads(upload.body)["_attachments"].values()
    assert (upload.path, upload.key) == ("/@team%2fapp", KEY)
    assert "package/package.json" in tarfile.open(fileobj=io.BytesIO(base64.b64decode(attachment["data"]))).getnames()


@pytest.mark.parametrize("install, publish", [
    pytest.param("pip install", "twine upload --non-interactive --disable-progress-bar --repository-url", id="twine"),
    pytest.param(f"{UV} pip install", f"{UV} publish --publish-url", id="uv", marks=NEEDS_UV)])
def test_python_installs_and_asks_to_publish(alice, far, install, publish):
    index, depot = Site(far, "index.test"), Site(far, "sibling.test")
    offer_wheel(index, alice)
    package = alice.write(f"project/dist/{WHEEL}", wheel()).read_bytes()
    alice.write(".config/pip/pip.conf", "[global]\nindex-url = https://index.test/simple\n")
    alice.write(".config/uv/uv.toml", '[[index]]\nurl = "https://index.test/simple"\ndefault = true\n')
    alice.write(".pypirc", "[distutils]\nindex-servers = team\n[team]\nrepository = https://sibling.test/legacy/\n")
    alice.ctl("secret", "set", "pypi", input=KEY)
    alice.start("--template", "python", "--secret", "pypi")
    assert alice.sh(f"{install} --target lib greeter >&2; {GREET}") == "greetings\n"
    for answer in "reject", "approve --once":
        client, request = asking(alice, f"{publish} https://sibling.test/legacy/ dist/*")
        assert (request["host"], request["method"], request["path"]) == ("sibling.test", "POST", "/legacy")
        assert depot.uploads() == []
        output = answered(alice, client, request, answer)
        assert answer != "reject" or "403" in output
    upload, = depot.uploads()
    assert upload.key == KEY and package in upload.body

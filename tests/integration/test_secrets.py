"""Secrets: storing them, what a sandbox sees of them, and where the gateway puts them."""
import base64
import contextlib
import json
import os
import re
import subprocess
import time
from pathlib import Path

import pexpect
import pytest

from api import BEARER, HOST, KEY, URL, fetch, raw, store
from harness import CTL, STATE, eventually, host, journal, kill_daemon, pids, units
from links import kill_gateway
from sites import Site, answered, asking
from testhost import CA, FOLDER

pytestmark = pytest.mark.all_walls
# Prints each file, environment and command line that has the text on stdin.
SEARCH = """import os, sys
key, seen = sys.stdin.buffer.read(), 0
for top in set(os.listdir("/")) - {"usr", "opt", "sys", "bin", "sbin", "lib", "lib32", "lib64", "libx32"}:
    for folder, folders, files in os.walk("/" + top):
        if folder.startswith("/.sandbox/") and folder.endswith(("/usr", "/opt", "/modules", "/host")):
            folders.clear()
        for name in files if top != "proc" else {"environ", "cmdline", "mountinfo"} & set(files):
            path = os.path.join(folder, name)
            if os.path.isfile(path) and not os.path.islink(path) and os.access(path, os.R_OK):
                try:
                    seen += 1
                    if key in open(path, "rb").read():
                        print(path)
                except OSError:
                    pass
assert seen > 100
"""


def bytes_held(path):
    """Without the holes, of which a VM's disk has hundreds of gigabytes."""
    pieces, end = [], 0
    with path.open("rb", buffering=0) as file, contextlib.suppress(OSError):
        while True:
            start = file.seek(end, os.SEEK_DATA)
            end = file.seek(start, os.SEEK_HOLE)
            pieces.append(os.pread(file.fileno(), end - start, start))
    return b"".join(pieces)


def placeholder(user, *name):
    return user.sh("printf %s $API_KEY", *name)


@pytest.mark.guest_sample
def test_key_is_swapped_in_each_kind_of_header(alice, api):
    assert "api.test:8443" in store(alice).stderr
    assert alice.start("--secret", "api")["secrets"] == ["api"]
    shown = placeholder(alice)
    assert len(shown) == 48 and KEY not in shown
    for flags in (BEARER, '-H "x-api-key: $API_KEY"', '-H "Authorization: token $API_KEY"', '-u "me@example.com:$API_KEY"',
                  '-u "$API_KEY:"', '-H "X-Note: $API_KEY" -d "$API_KEY"'):
        assert fetch(alice, "/v1/a?q=private", flags) == (200, "ok\n")
    bearer, named, token, password, login, elsewhere = api.requests
    assert (bearer["authorization"], named["x-api-key"], token["authorization"]) == (f"Bearer {KEY}", KEY, f"token {KEY}")
    pairs = [base64.b64decode(request["authorization"].removeprefix("Basic ")).decode() for request in (password, login)]
    assert pairs == [f"me@example.com:{KEY}", f"{KEY}:"]
    assert elsewhere["x-note"] == shown
    uses = alice.log("--event", "use")
    assert [(use["secret"], use["host"], use["port"], use["method"], use["path"], use["status"]) for use in uses] == \
        [("api", "api.test", 8443, "GET", "/v1/a", 200)] * 5
    assert "private" not in json.dumps(uses)


def test_placeholder_is_the_sandboxs_own_and_stable(alice, api):
    store(alice)
    alice.start("one", "--secret", "api", "--review")
    alice.start("two", "--secret", "api", "--review")
    first = placeholder(alice, "one")
    alice.ctl("stop", "one")
    store(alice, key="dummy-second-value")
    alice.ctl("fork", "one", "child")
    assert first == placeholder(alice, "one") == placeholder(alice, "child") != placeholder(alice, "two")
    assert fetch(alice, "/", f"-H 'Authorization: Bearer {first}'", "two")[0] == 403
    assert fetch(alice, "/", f"-H 'Authorization: Bearer {first}'", "child")[0] == 200
    assert alice.ctl("verify", "one", "--", "sh", "-c", f"echo [$API_KEY]; curl -s {URL}", status=6).stdout == "[]\n"


def test_known_services_and_import(alice, far):
    alice.write(".npmrc", "registry=https://index.test:4873/npm/\n@scope:registry=https://sibling.test/\n")
    alice.write(".pypirc", "[distutils]\nindex-servers = work\n[work]\nrepository = https://allowed.test/legacy/\n")
    alice.write(".config/pip/pip.conf", "[global]\nindex-url = https://index.test/simple\n")
    env = {name: f"dummy-{name}" for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "GITHUB_TOKEN",
                                              "NPM_TOKEN", "TWINE_PASSWORD")}
    assert "nothing to import" in alice.ctl("secret", "import").stderr
    offer = alice.ctl("secret", "import", env=env, input="y\nn\n").stderr
    assert "$GITHUB_TOKEN" in offer and "dummy" not in offer
    assert [secret["name"] for secret in alice.json("secret", "list")] == ["anthropic"]
    alice.ctl("secret", "import", "--yes", env=env)
    assert {secret["name"]: secret["hosts"] for secret in alice.json("secret", "list")} == {
        "anthropic": ["api.anthropic.com"], "openai": ["api.openai.com"], "gemini": ["generativelanguage.googleapis.com"],
        "github": ["github.com", "api.github.com", "uploads.github.com"], "npm": ["index.test:4873"],
        "pypi": ["index.test", "allowed.test"]}
    alice.template("all", "[Sandbox]\nSecret=anthropic openai gemini github npm pypi\nPassEnvironment=OPENAI_API_KEY\n")
    inside = alice.ctl("run", "--template", "all", "--", "env", env=env).stdout
    assert "dummy" not in inside
    for shape in (r"ANTHROPIC_API_KEY=sk-ant-api03-\w{95}", r"OPENAI_API_KEY=sk-proj-\w+", r"GEMINI_API_KEY=AIza\w{35}",
                  r"GH_TOKEN=ghp_\w{36}", r"NPM_TOKEN=npm_\w{36}", r"TWINE_PASSWORD=pypi-\w+"):
        assert re.search(f"^{shape}$", inside, re.M), shape


def test_placeholder_begins_like_the_key_and_keeps_its_shape_while_lent(alice, api):
    prefixes = "xapp-", "sk_test_", "gho_", "github_pat_", "sk-proj-", "sk-"
    for number, prefix in enumerate(prefixes):
        store(alice, f"key{number}", prefix + KEY)
    alice.ctl("secret", "set", "github", "--command", f"echo gho_{KEY}")
    store(alice, key=f"xoxb-{KEY}")
    alice.template("all", "[Sandbox]\nSecret=api github key0 key1 key2 key3 key4 key5\n")
    alice.start("--template", "all")
    shown = alice.sh("printenv KEY0 KEY1 KEY2 KEY3 KEY4 KEY5 GH_TOKEN API_KEY").split()
    assert [re.fullmatch("(.*)sandboxd[0-9a-f]{24,}", one)[1] for one in shown] == [*prefixes, "gho_", "xoxb-"]
    assert fetch(alice, "/", BEARER)[0] == 200 and api.requests[-1]["authorization"] == f"Bearer xoxb-{KEY}"
    store(alice, key=f"xoxp-{KEY}")
    assert placeholder(alice) == shown[-1]
    assert fetch(alice, "/", BEARER)[0] == 200 and api.requests[-1]["authorization"] == f"Bearer xoxp-{KEY}"
    alice.ctl("revoke", "project", "api")
    store(alice, key=f"xoxp-{KEY}")
    alice.ctl("set", "--secret", "api")
    assert placeholder(alice).startswith("xoxp-sandboxd")


def test_copilots_variable_always_has_a_shape_that_it_takes(alice):
    for name in "copilot", "github-copilot", "other":
        alice.ctl("secret", "set", name, "--host", "api.github.com", "--env", "COPILOT_GITHUB_TOKEN", input=f"ghp_{KEY}")
        shown = alice.ctl("run", "--secret", name, "--", "printenv", "COPILOT_GITHUB_TOKEN").stdout
        assert re.fullmatch(r"github_pat_\w{82}\n", shown)


def test_gemini_key_is_in_both_variables_unless_another_secret_has_one(alice):
    def shown(*names):
        lent = [word for name in names for word in ("--secret", name)]
        return alice.ctl("run", *lent, "--", "sh", "-c", f'echo "$GEMINI_API_KEY,${alias}"').stdout.strip().split(",")
    alias = "GOOGLE_GENERATIVE_AI_API_KEY"
    alice.ctl("secret", "import", "--yes", env={alias: KEY})
    alice.ctl("secret", "set", "gemini-own", "--env", "OWN", input=KEY)
    alice.ctl("secret", "set", "gemini-work", "--env", alias, input=KEY)
    assert [secret["env"] for secret in alice.json("secret", "list")] == [["GEMINI_API_KEY", alias], ["OWN"], [alias]]
    assert len(set(shown("gemini"))) == 1 and shown("gemini")[1].startswith("AIza") and shown("gemini-own") == ["", ""]
    assert len(set(shown("gemini", "gemini-work"))) == len(set(shown("gemini-work", "gemini"))) == 2


def test_copilots_session_token_passes_only_beside_the_key_and_only_to_copilot(alice, far):
    model, account = (Site(far, name, key=None) for name in ("api.individual.githubcopilot.com", "api.github.com"))
    alice.ctl("secret", "set", "copilot", input=KEY)
    alice.start("--secret", "copilot")
    session, key = "-H 'Copilot-Session-Token: dummy'", '-H "Authorization: Bearer $COPILOT_GITHUB_TOKEN"'
    url = "https://api.individual.githubcopilot.com/"
    for target, flags in (url, ""), (url, "-H 'Authorization: Bearer other'"), ("https://api.github.com/", key):
        assert fetch(alice, target, f"-d x {session} {flags}")[0] == 403
    assert model.seen == account.seen == []
    assert fetch(alice, url, f"-d x {session} {key}")[0] == 200
    assert (model.seen[0].key, model.seen[0].headers["Copilot-Session-Token"]) == (KEY, "dummy")


def test_copilots_token_writes_to_github_only_with_approval(alice, far):
    site = Site(far, "api.github.com", key=KEY)
    alice.ctl("secret", "set", "copilot", input=KEY)
    alice.start("--secret", "copilot")
    call = 'curl -fsS -H "Authorization: Bearer $COPILOT_GITHUB_TOKEN" https://api.github.com/gists'
    site.pages["/gists"] = b"listed"
    assert alice.sh(call) == "listed"
    answered(alice, *asking(alice, f"{call} -X DELETE"), "reject")
    answered(alice, *asking(alice, f"{call} -d text"), "approve")
    assert [request.method for request in site.seen] == ["GET", "POST"]


def test_bad_input_is_refused_and_loses_nothing(alice, api):
    store(alice)
    for argv, value, complaint in [
            (["new"], "v", "--host"), (["new", "--host", "192.0.2.1"], "v", "host's name"),
            (["new", "--host", "https://a.test/x"], "v", "write a.test"), (["api"], "\n", "empty"),
            (["api"], "one\ntwo\n", "one line"), (["api"], "a\0b", "NUL"), (["api"], "x" * 9000, "8192"),
            (["api"], "x" * 10 ** 6, "8192"), (["api", "--env", "K=dummy-value"], "v", "--env"),
            (["api", "dummy-value"], "v", "stdin"), (["../api"], "v", "name"),
            (["api", "--command", "false"], "", "failed")]:
        said = alice.refused("secret", "set", *argv, input=value)
        assert complaint in said and "dummy-value" not in said, argv
    assert "secret set absent" in alice.refused("start", "--secret", "absent")
    assert "no secret" in alice.refused("secret", "rm", "absent")
    mistaken = "dummy-0123456789-0123456789"
    assert mistaken not in alice.refused("run", "--secret", mistaken, "--", "true") + str(journal())
    alice.start("--secret", "api")
    fetch(alice, "/", BEARER)
    alice.ctl("secret", "set", "api", input="\ufeff dummy-from-an-editor \r\n")
    fetch(alice, "/", BEARER)
    assert [request["authorization"] for request in api.requests] == [f"Bearer {KEY}", "Bearer dummy-from-an-editor"]


def test_prompt_does_not_show_the_value(alice, api):
    terminal = pexpect.spawn(CTL, ["secret", "set", "api", "--host", HOST, "--env", "API_KEY"], env=alice.env, cwd="/",
                             preexec_fn=alice.become, encoding="utf-8")
    terminal.expect("not shown")
    terminal.sendline(KEY)
    assert KEY not in terminal.read() and terminal.wait() == 0
    alice.start("--secret", "api")
    fetch(alice, "/", BEARER)
    assert api.requests[0]["authorization"] == f"Bearer {KEY}"


def test_secrets_belong_to_one_user(alice, bob, carol, nothing_left, api):
    store(alice)
    assert bob.json("secret", "list") == []
    assert "no secret" in bob.refused("start", "--secret", "api") and "no secret" in bob.refused("secret", "rm", "api")
    assert "polkit" in store(carol, status=125).stderr
    path = alice.start()["path"]
    call = ["busctl", "call", "org.sandboxd.Sandboxd1", path, "org.sandboxd.Sandbox1", "Set", "a{sv}", "1", "secret",
            "as", "1", "api"]
    assert "only its owner" in nothing_left["root"].run(*call, status=1).stderr
    alice.run(*call)
    # Even a copy of the stored file opens for nobody else.
    theirs = STATE / "secrets" / str(bob.uid)
    theirs.mkdir(exist_ok=True)
    (theirs / "api.secret").write_bytes((STATE / "secrets" / str(alice.uid) / "api.secret").read_bytes())
    (theirs / "newer.secret").write_text("sandboxd secret 2\n")
    kill_daemon()
    assert [secret["source"] for secret in bob.json("secret", "list")] == ["stored", "damaged"]
    bob.start("--secret", "api")
    assert fetch(bob, "/", BEARER)[0] == 502 and api.requests == []
    assert fetch(alice, "/", BEARER)[0] == 200


def test_other_credentials_are_refused_and_logged(alice, api):
    store(alice)
    store(alice, "second", "dummy-second-value", ["other.test:8443"])
    alice.start("--secret", "api", "--secret", "second")
    theirs = "dummy-somebody-elses-token"
    tries = [f"-H 'Authorization: Bearer {theirs}'", f"{BEARER} -H 'X-Api-Key: {theirs}'",
             f"{BEARER} -H 'Authorization: {theirs}'",
             f'-u "$API_KEY:{theirs}"', f'-u "{theirs}:$API_KEY"', f'-H "Authorization: Bearer $API_KEY,{theirs}"',
             f"-b session={theirs}", f"-H 'Private_Token: {theirs}'", f"-G -d access%5Ftoken={theirs}",
             '-H "Authorization: Bearer $SECOND"']
    for flags in tries:
        status, body = fetch(alice, "/upload", flags)
        assert status == 403 and "other credential" in body, flags
    assert api.requests == []
    denials = alice.log("--denied")
    assert {(entry["reason"], entry["method"], entry["path"]) for entry in denials} == \
        {("foreign-credential", "GET", "/upload")}
    assert len(denials) == len(tries) and theirs not in json.dumps(denials)
    assert fetch(alice, "/upload", f"{BEARER} -H 'Idempotency-Key: 1'")[0] == fetch(alice, "/upload")[0] == 200


def test_key_goes_only_over_verified_tls_to_its_own_host(alice, api):
    store(alice, hosts=[HOST, "api.test:8444", "api.test:8081", "misnamed.test:8443"])
    alice.start("--secret", "api", "--allow", "other.test:8443")
    shown = placeholder(alice)
    assert fetch(alice, "http://api.test:8081/", BEARER)[0] == 403
    for place in "api.test:8444", "misnamed.test:8443":
        status, body = fetch(alice, f"https://{place}/", BEARER)
        assert status == 502 and "certificate" in body
    assert fetch(alice, "/", f"{BEARER} -H 'Host: other.test:8443'")[0] == 403
    request = f"GET %s HTTP/1.1\r\nHost: {HOST}\r\nAuthorization: Bearer {shown}\r\nConnection: close\r\n\r\n"
    assert raw(alice, request % "https://other.test:8443/").stdout.startswith(b"HTTP/1.1 400")
    for named in "other.test", "":
        assert b"UNRECOGNIZED_NAME" in raw(alice, request % "/", named=named, status=1).stderr
    assert api.requests == []
    raw(alice, request % "/", dialled="other.test", named="other.test")
    raw(alice, request % "/")
    fetch(alice, "http://api.test:8081/")
    assert [request.get("authorization") for request in api.requests] == [f"Bearer {shown}", f"Bearer {KEY}", None]
    # The owner's own authority counts, unless a sandbox could have written it.
    for path, status in ("own.pem", 200), ("project/own.pem", 502):
        own = alice.write(path, (FOLDER / "self-signed.pem").read_text())
        assert alice.ctl("run", "--secret", "api", "--", "sh", "-c",
                         f"curl -so /dev/null -w %{{http_code}} {BEARER} https://api.test:8444/",
                         env={"SSL_CERT_FILE": str(own)}, status=None).stdout == str(status)


def test_echo_of_the_key_is_replaced(alice, api):
    store(alice)
    alice.start("--secret", "api")
    shown = placeholder(alice)
    for route in "echo", "echo-gzip", "echo-slowly":
        status, body = fetch(alice, f"/{route}", f"{BEARER} --compressed")
        assert (status, json.loads(body)["authorization"]) == (200, f"Bearer {shown}")
    for route in "echo", "echo-slowly":
        head = fetch(alice, f"/{route}", f"{BEARER} -D - -o /dev/null")[1]
        assert f"X-Seen: Bearer {shown}" in head and "Cookie" not in head
    whole = fetch(alice, "/echo-binary", f"{BEARER} -i")[1]
    assert f"Content-Length: {len(whole.splitlines()[-1])}" in whole and shown[:len(KEY)] in whole and KEY not in whole
    pair = json.loads(fetch(alice, "/echo", '-u "me:$API_KEY"')[1])["authorization"].removeprefix("Basic ")
    assert base64.b64decode(pair).decode() == f"me:{shown}"
    assert fetch(alice, "/echo-brotli", BEARER)[0] == 502
    store(alice, key="dummy-second-value")
    later = fetch(alice, "/history")[1]
    assert KEY in json.dumps(api.requests) and KEY not in later and shown in later
    assert base64.b64encode(f"me:{KEY}".encode()).decode()[4:24] not in later


def test_only_hosts_that_need_it_get_the_sandboxs_certificate(alice, api, wall):
    store(alice)
    authorities = []
    for name in "one", "two":
        alice.start(name, "--secret", "api", "--allow", "other.test:8443")
        alice.sh(f"openssl s_client -connect {HOST} </dev/null 2>/dev/null | openssl x509 >{name}.pem", name)
        alice.sh(f"openssl verify -x509_strict -purpose sslserver -verify_hostname api.test {name}.pem", name)
        authorities.append(alice.sh("cat /.sandbox/live/ca.pem", name))
    assert authorities[0] != authorities[1] and "unable to get" in alice.fails("openssl verify two.pem", "one")
    assert host("openssl", "verify", alice.project / "one.pem", check=False) == ""
    assert fetch(alice, "https://other.test:8443/", f"--cacert {CA}", "one")[0] == 200
    assert "certificate" in alice.fails(f"curl -sS --capath /tmp --cacert {CA} {URL}", "one")
    told = alice.fails("echo >>/etc/ssl/certs/ca-certificates.crt || touch /.sandbox/live/x", "one")
    assert ("Read-only" if wall == "namespaces" else "denied") in told


def test_changes_reach_a_running_sandbox(alice, api):
    store(alice)
    alice.start()
    shell = alice.background(f"echo; read go; curl -sS {URL}", stdin=subprocess.PIPE)
    assert placeholder(alice) == ""
    alice.ctl("set", "--secret", "api")
    assert shell.communicate("\n")[0] == "ok\n"
    for disturb in kill_daemon, kill_gateway:
        disturb(*[alice.json("status")] * (disturb is kill_gateway))
        store(alice, key=f"dummy-after-{disturb.__name__}")
        assert fetch(alice, "/", BEARER)[0] == 200
        assert api.requests[-1]["authorization"] == f"Bearer dummy-after-{disturb.__name__}"
    alice.ctl("allow", HOST)
    shown = placeholder(alice)
    for remove in ("revoke", "project", "api"), ("secret", "rm", "api"):
        alice.ctl("set", "--secret", "api")
        stream = alice.background(f"curl -sSN {BEARER} {URL}/events")
        alice.ctl(*remove)
        assert stream.wait(180) != 0
        fetch(alice, "/", f"-H 'Authorization: Bearer {shown}'")
        assert api.requests[-1]["authorization"] == f"Bearer {shown}" and placeholder(alice) == ""
    assert "no secret" in [row for row in alice.json("policy", "show") if row["kind"] == "secret"][0]["note"]
    store(alice)
    fetch(alice, "/", BEARER)
    assert api.requests[-1]["authorization"] == f"Bearer {KEY}"


def test_command_runs_as_the_user_and_is_cached(alice, api):
    alice.write("bin/token",
                '#!/bin/sh\necho run >>runs; echo "dummy-$(id -un)-$VAULT-$(wc -l <runs)"; echo second line\n', 0o755)
    env = {"PATH": f"{alice.project}/.venv/bin:{alice.home}/bin:/usr/bin:/bin", "VAULT": "work",
           "ENV": f"{alice.project}/rc"}
    alice.ctl("secret", "set", "api", "--host", HOST, "--env", "API_KEY", "--command",
              'test -z "$ENV" || touch had-env; token', env=env)
    (alice.home / "had-env").unlink()
    alice.start("--secret", "api")
    alice.sh("mkdir -p .venv/bin; printf '#!/bin/sh\\necho planted' >.venv/bin/token; chmod +x .venv/bin/token")
    api.expired.add("Bearer dummy-alice-work-1")
    assert [fetch(alice, path, BEARER)[0] for path in ("/echo", "/echo", "/")] == [200, 200, 401]
    assert {request["authorization"] for request in api.requests} == {"Bearer dummy-alice-work-1"}
    eventually(lambda: time.sleep(0.5) or fetch(alice, "/", BEARER)[0] == 200)
    assert api.requests[-1]["authorization"] == "Bearer dummy-alice-work-2" and not (alice.home / "had-env").exists()
    assert "can write to" in alice.refused("secret", "set", "api", "--command", "~/project/.venv/bin/token")
    (alice.home / "bin/token").write_text("#!/bin/sh\necho dummy-on-stderr >&2; exit 1\n")
    alice.ctl("stop")
    kill_daemon()
    status, body = fetch(alice, "/", BEARER)
    assert status == 502 and "secret could not be read" in body
    assert "command failed" in json.dumps(alice.log("--event", "failed"))
    assert "dummy" not in json.dumps([alice.log(), alice.json("secret", "list")])


def test_key_is_nowhere_to_be_found(alice, api):
    with open("/run/scratch/bus.pcap", "wb") as capture:
        monitor = subprocess.Popen(["busctl", "capture", "--size=1000000"], stdout=capture, stderr=subprocess.PIPE)
    monitor.stderr.readline()
    store(alice)
    sandbox = alice.start("--secret", "api", "--review")
    for route in "echo", "echo-gzip", "echo-binary", "echo-slowly", "history":
        alice.sh(f"curl -sSi {BEARER} {URL}/{route} | tee ~/{route} /tmp/{route} >{route}")
    shown = placeholder(alice)
    found = {text: alice.ctl("exec", "--", "python3", "-c", SEARCH, input=text).stdout.split()
             for text in (KEY, "PRIVATE KEY", shown)}
    assert found[KEY] == found["PRIVATE KEY"] == [] and f"{alice.home}/echo" in found[shown]
    texts = [host("systemctl", "show", *units()),
             *(Path(f"/proc/{pid}/{part}").read_text() for pid in pids("sandbox-(init|gateway)$|sandboxd$")
               for part in ("cmdline", "environ"))]
    texts += [json.dumps(alice.json(*verb))
              for verb in (["status"], ["secret", "list"], ["policy", "show"], ["report"], ["net"])]
    # The kernel gives the files of a process that it won't dump to root.
    gateway = host("systemctl", "show", "--value", "-p", "MainPID", f"sandbox-{sandbox['id']}-gateway.service").strip()
    assert os.stat(f"/proc/{gateway}/environ").st_uid == 0 != os.stat(f"/proc/{gateway}").st_uid
    alice.ctl("snapshot", "project", "kept")
    alice.ctl("archive")
    monitor.terminate()
    monitor.communicate()
    archive, = STATE.glob("users/*/*/home.tar.zst")
    unpacked = host("zstd", "-dc", archive, errors="replace")
    stored = [bytes_held(path) for top in (STATE, Path("/run/log/journal")) for path in top.rglob("*") if path.is_file()]
    traffic = Path("/run/scratch/bus.pcap").read_bytes()
    # The call that stored it has it, and no other message.
    call, _, traffic = traffic.partition(KEY.encode())
    assert shown in unpacked and b"SetSecret" in call[-1000:] and b"ListSecrets" in traffic and \
        any(shown.encode() in data for data in stored)
    everything = b"".join([*stored, traffic, *(text.encode() for text in (*texts, unpacked, json.dumps(journal())))])
    assert KEY in json.dumps(api.requests)
    assert KEY.encode() not in everything and base64.b64encode(KEY.encode())[:32] not in everything


@pytest.mark.parametrize("line", ["Secret=api", f"Ask=GET {HOST}", f"AllowPush={HOST}/a/b"])
def test_projects_file_needs_trust_to_grant(alice, api, line):
    store(alice)
    alice.write("project/.sandbox.conf", f"[Sandbox]\n{line}\n")
    probe = ["run", "--", "getent", "hosts", "api.test"]
    assert "not trusted" in alice.ctl(*probe, status=2).stderr
    alice.ctl("trust", "--yes")
    alice.ctl(*probe)

"""A registry is for reading: what writes to one is refused, and what is uploaded to a model's API asks."""
import json
import shutil

import pytest

from plants import SECRET, found
from sites import KEY, Site, answered, asking, uses
from test_agents import define, install, mine
from test_company import FETCH, PROXY, tinyproxy
from test_projects import tarball, wheel
from testhost import HELLO, OTHER_V4, V4

CURL = "curl -sS -o /dev/null -w %{http_code} -H 'Authorization: Bearer dummy-strangers'"
SETTINGS = {"@npm": (".npmrc", "registry=URL/\n"), "@pypi": (".pip/pip.conf", "[global]\nindex-url=URL/simple\n"),
            "@go": (".config/go/env", "GOPROXY=URL\n"),
            "@crates": (".cargo/config.toml", '[source.crates-io]\nreplace-with="m"\n[source.m]\nregistry="sparse+URL/"\n')}


def configure(user, registry, url):
    path, text = SETTINGS[registry]
    user.write(path, text.replace("URL", url))


def packages_add(site, base="https://index.test", path=""):
    version = {"name": "greeter", "version": "1.0.0", "dist": {"tarball": f"{base}{path}/greeter.tgz"}}
    site.pages[f"{path}/greeter.tgz"] = tarball()
    site.pages[f"{path}/greeter"] = json.dumps({"name": "greeter", "dist-tags": {"latest": "1.0.0"},
                                                "versions": {"1.0.0": version}}).encode()
    site.pages[f"{path}/simple/greeter/"] = f'<a href="{base}{path}/greeter-1.0-py3-none-any.whl">greeter</a>'.encode()
    site.pages[f"{path}/greeter-1.0-py3-none-any.whl"] = wheel()


@pytest.mark.parametrize("registry", SETTINGS)
def test_whatever_writes_is_refused_with_its_rule(alice, far, registry):
    site = Site(far, "index.test", key=None)
    site.pages["/pkg"] = b""
    configure(alice, registry, "https://index.test")
    alice.start("--allow", registry)
    assert alice.sh(f"{CURL} https://index.test/pkg") == "200"
    for options in ["-X PUT -d data", "-d data", "-X DELETE", "-X GET -d data", "-H 'Host: sibling.test'",
                    "-H 'Upgrade: websocket' -H 'Connection: upgrade'", "-H 'X-HTTP-Method-Override: PUT'"]:
        assert alice.sh(f"{CURL} {options} https://index.test/pkg") in ("400", "403"), options
    assert len(site.seen) == 1
    said = alice.ctl("exec", "--", "curl", "-sS", "-X", "PUT", "-d", "data", "https://index.test/pkg")
    assert "sandboxctl allow project 'PUT index.test/pkg'" in said.stdout and "only for reading" in said.stderr
    assert alice.ctl("policy", "check", "PUT index.test/pkg", status=1)
    alice.ctl("allow", "project", "PUT index.test/pkg")
    assert alice.sh(f"{CURL} -X PUT -d data https://index.test/pkg; {CURL} -X PUT -d data https://index.test/b") == "200403"
    alice.ctl("allow", "project", "index.test")
    assert alice.sh(f"{CURL} -X PUT -d data https://index.test/b") == "200"


@pytest.mark.parametrize("url", ["http://index.test", f"http://{OTHER_V4}:8080"])
def test_registry_without_tls_or_a_name_is_read_only_too(alice, far, url):
    configure(alice, "@npm", url)
    alice.start("--template", "node")
    assert alice.sh(f"{CURL} {url}/a; {CURL} -d data {url}/a") == "200403" and len(far.requests) == 1


def test_npm_installs_and_audits_but_cannot_publish(alice, far):
    site = Site(far, "index.test", key=None)
    packages_add(site)
    configure(alice, "@npm", "https://index.test")
    alice.write("project/package.json", json.dumps({"name": "app", "version": "1.0.0", "dependencies": {"greeter": "1"}}))
    alice.start("--template", "node")
    alice.sh("npm install; npm audit")
    assert {request.path for request in site.uploads()} == {"/-/npm/v1/security/advisories/bulk"}
    said = alice.fails("npm publish --//index.test/:_authToken=dummy-strangers")
    assert "E403" in said and "'PUT index.test/app'" in said and all("PUT" != seen.method for seen in site.seen)


def test_only_the_registrys_own_audit_may_be_posted(alice, far):
    site = Site(far, "index.test", key=None)
    configure(alice, "@npm", "https://index.test/npm")
    alice.start("--template", "node")
    audit = "/-/npm/v1/security/audits"
    for path in f"/npm{audit}", f"/files{audit}", "/npm" + audit.replace("/", "%2F"), f"/npm/a{audit}":
        alice.sh(f"{CURL} -d data https://index.test{path}")
    assert [request.path for request in site.uploads()] == [f"/npm{audit}"]


def test_registry_is_not_written_to_through_its_address(alice, far):
    configure(alice, "@npm", "https://allowed.test")
    alice.start("--template", "node", "--allow", V4)
    alice.sh(f"curl -sSk -d data https://{V4}/a")
    alice.fails(f"curl -sS -d data --resolve allowed.test:443:{V4} https://allowed.test/a")
    assert len(far.requests) == 1


def test_java_reads_a_registry_also_in_an_image(dave, far):
    configure(dave, "@npm", "https://index.test")
    dave.write("project/Fetch.java", FETCH)
    assert dave.ctl("run", "--template", "node", "--", "java", "Fetch.java", "https://index.test/").stdout == HELLO
    # The host's runtime stands in for one that the image would have. Its own store is not there.
    runtime = dave.home / "runtime"
    dave.run("jlink", "--add-modules", "java.base,jdk.crypto.ec", "--output", runtime)
    dave.run("javac", "Fetch.java")
    shutil.move(runtime, dave.project)
    dave.start("--image", "debian", "--allow", "@apt")
    assert dave.sh("runtime/bin/java Fetch https://index.test/") == HELLO
    assert dave.sh(f"{CURL} -X PUT -d data https://index.test/a") == "403"


def test_plain_registry_works_through_a_proxy_that_tunnels_only_to_443(alice, far):
    configure(alice, "@npm", "http://allowed.test")
    with tinyproxy(far, "ConnectPort 443"):
        alice.start("--template", "node", env={"https_proxy": PROXY})
        assert alice.sh("curl -sS http://allowed.test/") == HELLO
        alice.fails("curl -sSf -d data http://allowed.test/")
    assert len(far.requests) == 1


@pytest.mark.parametrize("template, secret, script", [("node", "npm", "npm view greeter"),
                                                      ("python", "pypi", "pip install --no-input greeter")])
def test_registry_that_wants_a_login_says_how_to_lend_it(alice, far, template, secret, script):
    packages_add(Site(far, "index.test"))
    configure(alice, f"@{secret}", "https://index.test")
    alice.start("--template", template)
    assert f"`sandboxctl secret set {secret}`, and add --secret {secret}" in alice.fails(script)
    alice.ctl("secret", "set", secret, input=KEY)
    alice.ctl("set", "--secret", secret)
    alice.sh(script)


@pytest.mark.parametrize("template, secret, script", [("node", "npm", "npm install --no-audit greeter"),
                                                      ("python", "pypi", "pip install greeter")])
def test_token_in_the_address_stays_outside_until_it_is_lent(alice, far, template, secret, script):
    site = Site(far, "index.test", key=None)
    packages_add(site, path=f"/{SECRET}/team")
    configure(alice, f"@{secret}", f"https://index.test/{SECRET}/team")
    alice.write("project/package.json", "{}")
    for cache in ".npm/_cacache/index", ".cache/pip/http":
        alice.write(cache, f"https://index.test/{SECRET}/team/greeter")
    assert "stays outside" in alice.ctl("start", "--template", template).stderr
    assert f"secret set {secret}" in alice.fails(script)
    alice.ctl("secret", "set", secret, input=SECRET)
    alice.ctl("set", "--secret", secret)
    alice.sh(script)
    alice.sh("curl -sS https://index.test/sandboxd-login/stranger; curl -sS --path-as-is "
             "https://index.test/sandboxd-login/team/../stranger")
    alice.sh("curl -sS -r 0-3 https://index.test/sandboxd-login/team/greeter")
    assert SECRET in site.seen[-1].path and "range" not in map(str.lower, site.seen[-1].headers)
    assert all(SECRET not in seen.path for seen in site.seen if "stranger" in seen.path)
    assert found(alice) == [] and uses(alice) and SECRET not in json.dumps(alice.log())


@pytest.mark.parametrize("url", ["https://index.test/artifactory/api/npm/my-company-npm-proxy2", "https://index.test/api/v4/"
                                 "projects/12345678/packages/npm", "https://index.test/_packaging/OurTeamFeed/npm/registry"])
def test_ordinary_address_has_no_token(alice, url):
    configure(alice, "@npm", url)
    assert alice.ctl("run", "--template", "node", "--", "npm", "config", "get", "registry").stdout == f"{url}/\n"


@pytest.mark.parametrize("keyed", [True, False])
@pytest.mark.parametrize("agent, secret, host, upload", [
    ("claude", "anthropic", "api.anthropic.com", "/v1/files"), ("codex", "openai", "api.openai.com", "/v1/uploads/1/parts"),
    ("gemini", "gemini", "generativelanguage.googleapis.com", "/upload/v1beta/files")])
def test_upload_to_an_agents_api_asks(alice, far, agent, secret, host, upload, keyed):
    site = Site(far, host, key=None)
    install(alice, agent, "true")
    if keyed:
        alice.ctl("secret", "set", secret, input=KEY)
    alice.ctl("agent", agent)
    assert "allowed" not in alice.ctl("agent", agent).stderr
    alice.sh(f"curl -sSf -d prompt https://{host}/v1/messages")
    for answer, count in ("reject", 1), ("approve --once", 2):
        client, request = asking(alice, f"curl -sSf -d file https://{host}{upload}")
        assert request["path"] == upload and len(site.uploads()) == 1
        answered(alice, client, request, answer)
        assert len(site.uploads()) == count


def test_agent_file_names_what_asks(alice, far):
    define(alice, "Allow=allowed.test", 'Ask="POST allowed.test/upload"')
    assert mine(alice, "curl -sS -d a https://allowed.test/chat").stdout == HELLO
    answered(alice, *asking(alice, "curl -sSf -d a https://allowed.test/upload"), "reject")

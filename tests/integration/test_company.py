"""A company's network: a proxy as the only route, and a certificate authority of its own."""
import base64
import contextlib
import shutil
from pathlib import Path

import pytest

from harness import host, kill_daemon, mounted, replaced
from links import Link
from testhost import BEYOND, BEYOND_V4, CA, FOLDER, HELLO, OTHER_V4, V4

PASSWORD = "dummy-pass-4711"
PROXY = f"http://staff:{PASSWORD}@{OTHER_V4}:3128"
BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")
FETCH = """public class Fetch {
    public static void main(String[] urls) throws Exception {
        java.net.URI.create(urls[0]).toURL().openStream().transferTo(System.out);
    }
}
"""
CLIENTS = {
    "curl -sS {}": HELLO,
    "git ls-remote {}repo main": f"{'1' * 40}\trefs/heads/main\n",
    """python3 -c 'import urllib.request as r; print(r.urlopen("{}").read().decode(), end="")'""": HELLO,
    """node -e 'fetch("{}").then(r => r.text()).then(t => process.stdout.write(t))'""": HELLO,
}


def tinyproxy(far, *settings):
    config = FOLDER / "tinyproxy.conf"
    config.write_text("\n".join(["Port 3128", f"Listen {OTHER_V4}", "Timeout 600", "LogLevel Critical",
                                 f"BasicAuth staff {PASSWORD}", *settings, ""]))
    return far.running(3128, "tinyproxy", "-d", "-c", config)


@pytest.fixture
def proxy(far):
    with tinyproxy(far):
        yield {"https_proxy": PROXY}


@pytest.fixture(autouse=True)
def repository(far):
    far.pages["/repo/info/refs?service=git-upload-pack"] = f"{'1' * 40}\trefs/heads/main\n".encode()
    far.pages["/repo/HEAD"] = b"ref: refs/heads/main\n"


@contextlib.contextmanager
def administrator_says(text):
    path = Path("/etc/sandboxd/sandboxd.conf")
    path.parent.mkdir(exist_ok=True)
    path.touch(0o600)
    path.write_text(f"[Policy]\n{text}\n")
    try:
        host("systemctl", "reload", "sandboxd.service")
        yield
    finally:
        path.unlink()
        host("systemctl", "reload", "sandboxd.service")


@contextlib.contextmanager
def authority_distrusted():
    """GnuTLS reads every file of the folder, so no copy may stay there."""
    bundle, authority = BUNDLE.read_text(), CA.read_text()
    try:
        BUNDLE.write_text(bundle.replace(authority, ""))
        CA.unlink()
        yield
    finally:
        BUNDLE.write_text(bundle)
        CA.write_text(authority)


def assert_password_is_hidden(user, sandbox):
    inside = user.sh("env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null | tr -c '[:print:]' ' '; "
                     "grep -rhIs -e staff -e c3RhZmY /etc /run /tmp ~ || true")
    verbs = "status", "status --json", "list --json", "policy show", "policy suggest", "log --json", "net --json"
    host("journalctl", "--sync")
    shown = [inside, *[user.ctl(*verb.split()).stdout for verb in verbs], host("journalctl", "--all", "-o", "json"),
             host("systemctl", "show", f"sandbox-{sandbox['id']}*")]
    for secret in PASSWORD, base64.b64encode(f"staff:{PASSWORD}".encode()).decode():
        assert [text for text in shown if secret in text] == []


def test_proxy_is_the_only_route(alice, far, proxy):
    alice.start("--allow", BEYOND, "--allow", BEYOND_V4, "--allow", f"{BEYOND}:7")
    told = alice.fails(f"curl -sS {BEYOND} {BEYOND_V4}")
    assert "cannot look it up" in told and "does not answer" in told
    sandbox = alice.start(env=proxy)
    for client, output in CLIENTS.items():
        assert alice.sh(client.format(f"https://{BEYOND}/"), env=proxy) == output
    alice.ctl("stop")
    kill_daemon()
    assert alice.sh(f"curl -sS -d x {BEYOND} {BEYOND_V4}") == HELLO * 2
    link = Link(alice, BEYOND)
    assert link.works() and "blocked allowed.test" in alice.fails("curl -sS allowed.test")
    alice.ctl("revoke", f"{BEYOND}:7")
    assert not link.works() and set(far.connections) == {BEYOND_V4}
    assert sandbox["proxy"] == f"{OTHER_V4}:3128" and PASSWORD not in str(far.requests)
    assert_password_is_hidden(alice, sandbox)


def test_proxy_faults_are_explained(alice, far, proxy):
    alice.start("--allow", BEYOND)
    for url, why in [(PROXY.replace(PASSWORD, "wrong"), "login"), (f"{OTHER_V4}:3128", "login"),
                     (PROXY.replace("3128", "3129"), "Connection refused")]:
        alice.start(env={"HTTPS_PROXY": url})
        assert "the proxy did not connect to it" in alice.fails(f"curl -sS https://{BEYOND}")
        assert why in [line for line in alice.ctl("log").stdout.splitlines() if "could not reach" in line][-1]
    told = alice.ctl("start", env={"https_proxy": PROXY.replace("http", "socks5")}).stderr
    assert "your https_proxy is not used" in told and PASSWORD not in told
    alice.start(env={"https_proxy": f"staff:{PASSWORD.replace('-', '%2D')}@unlisted.test:3128/"})
    assert alice.sh(f"curl -sS https://{BEYOND}") == HELLO


def test_no_proxy(alice, far):
    """The proxy is down, so what answers was reached directly."""
    direct = "wild.test", "a.b.wild.test", "allowed.test:8080", V4, "localhost:8000"
    alice.start("--network", "open", "--host-port", "8000",
                env={"https_proxy": PROXY, "no_proxy": ".Wild.test, allowed.test:8080,203.0.113.0/28,ling.test"})
    assert alice.sh(f"curl -sS {' '.join(direct)}") == HELLO * len(direct)
    assert alice.fails(f"curl -s allowed.test sibling.test {OTHER_V4}").count("the proxy did not connect") == 3
    alice.start(env={"https_proxy": PROXY, "NO_PROXY": "*"})
    assert alice.sh(f"curl -sS allowed.test sibling.test {OTHER_V4}") == HELLO * 3


def test_proxy_that_tunnels_only_to_port_443(alice, far):
    far.pages["/big"] = bytes(4 << 20)
    with tinyproxy(far, "ConnectPort 443"):
        alice.start("--allow", f"{BEYOND}:*", env={"https_proxy": PROXY})
        assert alice.sh(f"curl -sS https://{BEYOND} '{BEYOND}/a?b' {BEYOND}/c") == HELLO * 3
        assert alice.sh(f"curl -sS {BEYOND}/big | wc -c") == f"{4 << 20}\n"
        assert "the proxy did not connect" in alice.fails(f"curl -sS -d x {BEYOND}")
        assert "only GET and HEAD" in alice.ctl("log").stdout
        assert "the proxy did not connect" in alice.fails(f"curl -sS {BEYOND}:8080")
        assert "other than the one that it dialled" in alice.fails(f"curl -sS -H 'Host: allowed.test' {BEYOND}")
    assert [request[:2] for request in far.requests] == [(BEYOND, path) for path in ("/", "/a?b", "/c", "/big")]
    assert "Proxy-Authorization" not in str(far.requests)


def test_administrators_proxy_takes_the_users_place(alice, far, proxy):
    sandbox = alice.start("--allow", BEYOND, "--allow", "sibling.test", env={"https_proxy": f"{OTHER_V4}:3129"})
    alice.fails(f"curl -sS {BEYOND}")
    # The proxy doesn't know sibling.test.
    with administrator_says(f"Proxy={PROXY}\nNoProxy=sibling.test"):
        assert alice.sh(f"curl -sS https://{BEYOND} sibling.test") == HELLO * 2
        assert alice.json("status")["proxy"] == f"{OTHER_V4}:3128"
        assert_password_is_hidden(alice, sandbox)
    alice.fails(f"curl -sS {BEYOND}")


def test_authority_is_trusted_inside_when_the_host_trusts_it(alice, far):
    alice.write("project/Fetch.java", FETCH)
    alice.run("javac", "Fetch.java")
    clients = CLIENTS | {"java Fetch {}": HELLO}
    store = Path("/etc/ssl/certs/java/cacerts")
    own = str(alice.write("company.pem", CA.read_text()))
    with authority_distrusted():
        alice.start("--allow", "allowed.test")
        for client in clients:
            assert "cert" in alice.fails(client.format("https://allowed.test/")).lower()
        # The user's own bundle is enough for all but Java, which reads no variable.
        alice.start("own", "--allow", "allowed.test",
                    env=dict.fromkeys(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"], own))
        for client, output in CLIENTS.items():
            assert alice.sh(client.format("https://allowed.test/"), "own") == output
    with replaced(store, None), mounted("/usr/local/share/ca-certificates", "-t", "tmpfs", "tmpfs"):
        host("keytool", "-importcert", "-noprompt", "-storetype", "JKS", "-keystore", store, "-storepass", "changeit",
             "-file", shutil.copy(CA, "/usr/local/share/ca-certificates"))
        alice.start("trusting", "--allow", "allowed.test")
        for client, output in clients.items():
            assert alice.sh(client.format("https://allowed.test/"), "trusting") == output
        assert alice.sh("echo $REQUESTS_CA_BUNDLE", "trusting") == f"{BUNDLE}\n"

"""Services on the test host that real clients can talk to, and what the tests of those clients share."""
import base64
import functools
import http.server
import subprocess
import types
import urllib.parse
from pathlib import Path

from harness import eventually, host
from testhost import FOLDER

KEY = "dummy-key-5f0c1e9a7b3d4c62a8e1"
PEERS = Path(__file__).with_name("peers")
CLIENTS = Path("/opt/clients")
IDENTITY = "[user]\nname = Alice\nemail = alice@example.test\n[init]\ndefaultBranch = main\n"


class Exchange(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, site, *arguments):
        self.site = site
        super().__init__(*arguments)

    def chunks(self):
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()

    def key(self):
        scheme, _, value = self.headers.get("Authorization", "").partition(" ")
        if scheme == "Basic":
            return base64.b64decode(value).decode().partition(":")[2]
        return value or self.headers["X-Api-Key"] or self.headers["X-Goog-Api-Key"]

    def do_GET(self):
        chunked = self.headers["Transfer-Encoding"] == "chunked"
        self.body = b"".join(self.chunks()) if chunked else self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.site.seen.append(types.SimpleNamespace(method=self.command, path=self.path, key=self.key(), body=self.body,
                                                    chunked=chunked, headers=self.headers))
        if self.site.key and self.key() != self.site.key:
            self.reply(401, b"{}", {"WWW-Authenticate": 'Basic realm="test"'})
        else:
            self.site.answer(self)

    do_POST = do_PUT = do_HEAD = do_GET

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, status, body=b"", headers=None):
        self.begin(status, {"Content-Length": len(body), **(headers or {})})
        if self.command != "HEAD":
            self.wfile.write(body)

    def stream(self, kind, pieces):
        self.begin(200, {"Content-Type": kind, "Transfer-Encoding": "chunked"})
        for piece in pieces:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *arguments):
        pass


class Site:
    """Serves pages and git repositories over HTTPS, and takes uploads. With a key, it answers nobody who lacks it."""

    def __init__(self, far, name, key=KEY, repositories=None):
        self.key, self.repositories, self.pages, self.seen = key, repositories, {}, []
        far.site(name, functools.partial(Exchange, self))

    def uploads(self):
        return [request for request in self.seen if request.method in ("POST", "PUT")]

    def answer(self, exchange):
        path, _, query = exchange.path.partition("?")
        if ".git/" in path:
            self.git(exchange, path, query)
        elif exchange.command in ("POST", "PUT"):
            exchange.reply(200, b"{}")
        elif path in self.pages:
            kind = "text/html" if path.endswith("/") else "application/octet-stream"
            exchange.reply(200, self.pages[path], {"Content-Type": kind})
        else:
            exchange.reply(404, b"{}")

    def git(self, exchange, path, query):
        env = {"PATH": "/usr/bin:/bin", "GIT_PROJECT_ROOT": self.repositories, "GIT_HTTP_EXPORT_ALL": "1",
               "REMOTE_USER": "somebody", "REQUEST_METHOD": exchange.command, "PATH_INFO": urllib.parse.unquote(path),
               "QUERY_STRING": query, "CONTENT_TYPE": exchange.headers.get("Content-Type", ""),
               "HTTP_CONTENT_ENCODING": exchange.headers.get("Content-Encoding", ""),
               "GIT_PROTOCOL": exchange.headers.get("Git-Protocol", "")}
        output = subprocess.run(["git", "http-backend"], input=exchange.body, env=env, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        exchange.reply(int(headers.pop("Status", "200")[:3]), body, headers)

    def repository(self, name, files):
        """Makes a bare repository whose branch main has one commit."""
        bare, work = self.repositories / f"{name}.git", self.repositories / "work" / name
        for path, text in files.items():
            (work / path).parent.mkdir(parents=True, exist_ok=True)
            (work / path).write_text(text)
        host("sh", "-ec", "git init -qb main; git add .; git -c user.name=T -c user.email=t@example.test commit -qm first;"
             f"git clone -q --bare . {bare}", cwd=work)

    def refs(self, name):
        """Returns the subject of the commit at each ref."""
        listing = host("git", "-C", self.repositories / f"{name}.git", "for-each-ref", "--format=%(refname) %(subject)")
        return dict(line.split(" ", 1) for line in listing.splitlines())


def peer_running(far, port, program, name):
    """Runs a server from peers/ on the test host. It answers only those who have the key."""
    return far.running(port, program, PEERS / name, "serve", str(port), FOLDER / "cert", FOLDER / "key", KEY)


def peer_copy(user, name):
    user.write(f"project/{name}", (PEERS / name).read_text())


def token_set(user, target):
    """Stores the key as the secret `token`, which a sandbox has in $TOKEN."""
    user.ctl("secret", "set", "token", "--host", target, "--env", "TOKEN", input=KEY)


def uses(user):
    return [entry for entry in user.log() if entry["event"] == "use"]


def held(user, client):
    """Returns the one request that the client waits for."""
    eventually(lambda: client.poll() is not None or user.json("requests"), 60)
    assert client.poll() is None, client.communicate()
    request, = user.json("requests")
    return request


def asking(user, script):
    """Starts a script, and returns its client and the request that it waits for."""
    client = user.spawn("exec", "--", "sh", "-ec", script)
    return client, held(user, client)


def answered(user, client, request, answer):
    """Returns all that the client printed. It must succeed if it is approved, and fail if not."""
    user.ctl(*answer.split(), request["id"])
    output = "".join(client.communicate(timeout=60))
    assert (client.returncode == 0) == answer.startswith("approve"), output
    return output

"""A host in a network namespace of its own, with web servers, and the name server that knows it."""
import concurrent.futures
import contextlib
import ctypes
import http.server
import ipaddress
import os
import socket
import socketserver
import ssl
import struct
import subprocess
import threading
from pathlib import Path

from harness import eventually, host

OWN = "203.0.113.1"
V4, OTHER_V4, V6 = "203.0.113.10", "203.0.113.200", "2001:db8::10"
NAMES = {"allowed.test": V4, "sibling.test": V4, "wild.test": V4, "a.b.wild.test": V4, "index.test": V4,
         "unlisted.test": OTHER_V4, "six.test": V6, "loop.test": "127.0.0.1", "own.test": OWN,
         "xn--bcher-kva.test": V4}
# Only the test host itself knows this name, and has a route to its address.
BEYOND, BEYOND_V4 = "beyond.test", "198.51.100.10"
# The test host can stand in for these, which the built-in secrets know.
PUBLIC = ("api.anthropic.com", "api.openai.com", "auth.openai.com", "generativelanguage.googleapis.com", "github.com",
          "api.github.com", "api.individual.githubcopilot.com", "models.opencode.ai")
# And for these registries of containers.
REGISTRIES = ("registry-1.docker.io", "auth.docker.io", "production.cloudfront.docker.com", "ghcr.io",
              "pkg-containers.githubusercontent.com")
# Where a sandbox's names have their addresses by default, and how the first of those begin.
STAND_INS, STAND_IN = "29.181.64.0/18", "29.181.64."
HELLO = "hello from the test host\n"
FOLDER = Path("/run/testhost")
CA = Path("/etc/ssl/certs/test-ca.pem")
CLONE_NEWNET = 0x40000000


class Web(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.owner.requests.append((self.headers["Host"], self.path, dict(self.headers)))
        body = self.server.owner.pages.get(self.path, HELLO.encode())
        self.send_response(200)
        self.send_header("Content-Type", "text/html" if self.path.endswith("/") else "application/octet-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:len(body) // 2])
        if self.path == "/held":
            self.server.owner.release.wait(60)
        self.wfile.write(body[len(body) // 2:])

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


class Echo(socketserver.BaseRequestHandler):
    """Speaks first, echoes, and has a last word after the client's half-close."""

    def handle(self):
        self.request.sendall(b"greeting\n")
        while data := self.request.recv(65536):
            self.request.sendall(data)
        self.request.sendall(b"bye\n")


def name_pack(name):
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".") if label) + b"\0"


def dns_reply(owner, query):
    labels, at = [], 12
    while query[at]:
        labels.append(query[at + 1:at + 1 + query[at]].decode().lower())
        at += 1 + query[at]
    name, kind = ".".join(labels), int.from_bytes(query[at + 1:at + 3], "big")
    owner.lookups.append(name)
    owner.queries.append(query)
    wildcards = [".".join(["*", *labels[n + 1:]]) for n in range(len(labels))]
    addresses = next((owner.names[key] for key in [name, *wildcards] if key in owner.names), "").split()
    records = [ipaddress.ip_address(address).packed for address in addresses if kind == (28 if ":" in address else 1)]
    records += owner.records.get((name, kind), [])
    answers = [struct.pack(">3HIH", 0xc00c, kind, 1, owner.time_to_live, len(data)) + data for data in records]
    exists = addresses or any(name == known for known, _ in owner.records)
    header = query[:2] + struct.pack(">5H", 0x8580 if exists else 0x8583, 1, len(answers), 0, 0)
    return header + query[12:at + 5], b"".join(answers)


class Names(socketserver.BaseRequestHandler):
    def handle(self):
        query, sock = self.request
        head, answers = dns_reply(self.server.owner, query)
        if len(head + answers) > 512:
            head, answers = head[:2] + struct.pack(">3H", 0x8780, 1, 0) + head[8:], b""
        sock.sendto(head + answers, self.client_address)


class NamesByStream(socketserver.StreamRequestHandler):
    def handle(self):
        while size := int.from_bytes(self.rfile.read(2), "big"):
            reply = b"".join(dns_reply(self.server.owner, self.rfile.read(size)))
            self.wfile.write(len(reply).to_bytes(2, "big") + reply)


class Server(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
    daemon_threads = True
    request_queue_size = 256
    tls = None

    def finish_request(self, request, client):
        self.owner.connections.append(request.getsockname()[0].removeprefix("::ffff:"))
        if self.tls:
            request = self.tls.wrap_socket(request, server_side=True)
        self.owner.sites.get(getattr(request, "asked_for", None), self.RequestHandlerClass)(request, client, self)

    def handle_error(self, request, client):
        pass


def certificates_make():
    FOLDER.mkdir()
    new = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    host(*new, "-subj", "/CN=Test CA", "-keyout", FOLDER / "ca.key", "-out", CA, "-addext", "keyUsage=keyCertSign")
    host(*new, "-subj", "/CN=test", "-keyout", FOLDER / "key", "-out", FOLDER / "cert", "-CA", CA, "-CAkey",
         FOLDER / "ca.key", "-addext", "basicConstraints=CA:FALSE", "-addext",
         "subjectAltName=" + ",".join(f"DNS:{name}" for name in [*NAMES, BEYOND, *PUBLIC, *REGISTRIES]))
    with open("/etc/ssl/certs/ca-certificates.crt", "a") as trusted:
        trusted.write(CA.read_text())
    host("openssl", "rehash", "/etc/ssl/certs", check=False)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(FOLDER / "cert", FOLDER / "key")
    context.sni_callback = lambda link, name, _: setattr(link, "asked_for", name)
    return context


class TestHost:
    __test__ = False

    def __init__(self):
        self.reset()
        host("ip", "-batch", "-", input=f"""netns add far
            link add near type veth peer name far netns far
            addr add {OWN}/24 dev near
            addr add 2001:db8::1/64 dev near nodad
            link set near up""")
        host("ip", "-netns", "far", "-batch", "-", input=f"""addr add {V4}/24 dev far
            addr add {OTHER_V4}/24 dev far
            addr add {V6}/64 dev far nodad
            addr add {BEYOND_V4}/32 dev lo
            link set lo up
            link set far up""")
        with concurrent.futures.ThreadPoolExecutor() as thread:
            thread.submit(self.serve_far, certificates_make()).result()
        self.serve(socketserver.UDPServer(("127.0.0.1", 53), Names))
        self.serve(socketserver.TCPServer(("127.0.0.1", 53), NamesByStream))
        self.serve(Server(("::", 8000), Web))  # a service of the machine itself

    def serve_far(self, tls):
        assert ctypes.CDLL(None).setns(os.open("/run/netns/far", os.O_RDONLY), CLONE_NEWNET) == 0
        for port, handler in (80, Web), (8080, Web), (443, Web), (7, Echo):
            server = Server(("::", port), handler)
            server.tls = tls if port == 443 else None
            self.serve(server)

    def serve(self, server):
        server.owner = self
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def site(self, name, handler):
        """Gives the TLS connections for a name on port 443 to a handler of their own."""
        self.names[name], self.sites[name] = V4, handler

    @contextlib.contextmanager
    def running(self, port, *argv):
        """Runs a server on the test host, with a hosts file of its own."""
        hosts = FOLDER / "hosts"
        hosts.write_text(f"{BEYOND_V4} {BEYOND}\n{V4} allowed.test\n")
        enter = ["nsenter", "--net=/run/netns/far"]
        script = f'mount --bind {hosts} /etc/hosts && exec "$@"'
        with subprocess.Popen([*enter, "unshare", "--mount", "sh", "-c", script, "sh", *argv]) as server:
            try:
                eventually(lambda: host(*enter, "ss", "-Htln", f"sport = {port}"))
                yield
            finally:
                server.kill()

    def reset(self):
        """A name has its addresses with spaces between, and may start with *. records has a list of data for each name and
        type. Every record has time_to_live. The second half of the page /held waits for release."""
        self.records, self.queries, self.time_to_live = {}, [], 0
        self.names, self.sites, self.release = dict(NAMES), {}, threading.Event()
        self.connections, self.requests, self.lookups, self.pages = [], [], [], {}

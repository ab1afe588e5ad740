"""An API on the test host, at api.test:8443 with TLS and :8081 without, and a client that sends exact bytes."""
import concurrent.futures
import ctypes
import contextlib
import gzip
import hashlib
import http.server
import json
import os
import socket
import ssl
import struct
import threading
import urllib.parse

from harness import host
from testhost import CA, CLONE_NEWNET, FOLDER, V4, Server

HOST, URL = "api.test:8443", "https://api.test:8443"
KEY = "dummy-key-5d0c9a4e71b3f2868c/+Zq"
# Sends stdin as it is, and prints all that comes back.
RAW = """import socket, ssl, sys
link = ssl.create_default_context()
link.check_hostname = False
link = link.wrap_socket(socket.create_connection((sys.argv[1], 8443)), server_hostname=sys.argv[2] or None)
link.sendall(sys.stdin.buffer.read())
while data := link.recv(65536):
    sys.stdout.buffer.write(data)
"""


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    doomed = None

    def body_read(self):
        digest, left = hashlib.sha256(), int(self.headers.get("Content-Length", 0))
        while left and (data := self.rfile.read(min(left, 1 << 16))):
            digest.update(data)
            left -= len(data)
            self.server.api.uploading.set()
        while "Transfer-Encoding" in self.headers and (size := int(self.rfile.readline(), 16)):
            digest.update(self.rfile.read(size + 2)[:-2])
            self.server.api.uploading.set()
        if "Transfer-Encoding" in self.headers:
            self.rfile.readline()
        return digest.hexdigest()

    def answer(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def chunks(self, pieces, **headers):
        self.answer(b"", Content_Length=None, Transfer_Encoding="chunked", **headers)
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    def handle_any(self):
        api, route = self.server.api, urllib.parse.urlsplit(self.path).path.rsplit("/", 1)[-1]
        if route == "too-large":
            # Closing with the upload unread is a reset, which drops whatever Nagle's algorithm still holds back.
            self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.close_connection = True
            return self.answer(b"too large\n", 413, Connection="close")
        digest = self.body_read()
        api.requests.append({"method": self.command, "path": self.path, "peer": self.client_address[1], "sha256": digest,
                             **{name.lower(): value for name, value in self.headers.items()}})
        if self.doomed is not None:
            self.close_connection = True
            return self.wfile.write(self.doomed)
        getattr(self, "route_" + route.replace("-", "_"), self.route_plain)(api, json.dumps(api.requests[-1]).encode())

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = handle_any

    def route_plain(self, api, echo):
        self.answer(b"ok\n", 401 if self.headers["Authorization"] in api.expired else 200)

    def route_echo(self, api, echo):
        self.answer(echo, X_Seen=self.headers["Authorization"], Set_Cookie="session=1", Content_Type="application/json")

    def route_history(self, api, echo):
        self.answer(json.dumps(api.requests).encode())

    def route_echo_binary(self, api, echo):
        self.answer(echo, Content_Type="application/octet-stream")

    def route_echo_gzip(self, api, echo):
        self.answer(gzip.compress(b" " * 300_000 + echo), Content_Encoding="gzip")

    def route_echo_brotli(self, api, echo):
        self.answer(echo, Content_Encoding="br")

    def route_echo_slowly(self, api, echo):
        self.chunks(echo[at:at + 1] for at in range(len(echo)))
        self.wfile.write(b"0\r\nX-Seen: %s\r\n\r\n" % self.headers["Authorization"].encode())

    def route_events(self, api, echo):
        self.chunks((b"data: %d\n\n" % n for n in range(3) if n == 0 or api.next.acquire(timeout=60)),
                    Content_Type="text/event-stream")
        self.wfile.write(b"0\r\n\r\n")

    def route_unframed(self, api, echo):
        self.answer(b"until the end\n", Content_Length=None)
        self.close_connection = True
        # Only TLS's own goodbye tells a client that this is the whole body. The client need not return it.
        with contextlib.suppress(OSError):
            self.connection.unwrap()

    def route_cut(self, api, echo):
        self.answer(b"half", Content_Length=8)
        self.close_connection = True

    def route_cut_chunks(self, api, echo):
        self.chunks([b"half"])
        self.close_connection = True

    def route_reset(self, api, echo):
        self.answer(b"half", Content_Length=None)
        api.next.acquire(timeout=60)
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        os.close(self.connection.detach())
        self.close_connection = True

    def route_doom(self, api, echo):
        """The connection ends at its next request, as if it had timed out just then."""
        self.doomed = b"HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n" if "408" in self.path else b""
        self.answer(b"ok\n")

    def route_resumed(self, api, echo):
        self.answer(str(self.connection.session_reused).encode(), Connection="close")

    def route_then_close(self, api, echo):
        self.answer(b"ok\n")
        self.close_connection = True

    def log_message(self, *arguments):
        pass


def tls_context(name, *signer):
    host("openssl", "req", "-x509", "-nodes", "-days", "2", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj",
         "/CN=api.test", "-keyout", FOLDER / f"{name}.key", "-out", FOLDER / f"{name}.pem", *signer,
         "-addext", "subjectAltName=DNS:api.test,DNS:other.test")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(FOLDER / f"{name}.pem", FOLDER / f"{name}.key")
    return context


class Api:
    """Port 8444 has a self-signed certificate, which is in FOLDER/self-signed.pem."""
    sites = {}

    def __init__(self):
        contexts = {8443: tls_context("api", "-CA", CA, "-CAkey", FOLDER / "ca.key", "-addext", "basicConstraints=CA:FALSE"),
                    8444: tls_context("self-signed"), 8081: None}
        with concurrent.futures.ThreadPoolExecutor() as thread:
            thread.submit(self.serve, contexts).result()

    def serve(self, contexts):
        assert ctypes.CDLL(None).setns(os.open("/run/netns/far", os.O_RDONLY), CLONE_NEWNET) == 0
        for port, context in contexts.items():
            server = Server(("::", port), Handler)
            server.tls, server.api, server.owner = context, self, self
            threading.Thread(target=server.serve_forever, daemon=True).start()

    def reset(self, far):
        far.names.update({"api.test": V4, "other.test": V4, "misnamed.test": V4})
        self.requests, self.connections, self.expired = [], [], set()
        self.next, self.uploading = threading.Semaphore(0), threading.Event()


def store(user, name="api", key=KEY, hosts=(HOST,), **options):
    flags = [word for place in hosts for word in ("--host", place)]
    return user.ctl("secret", "set", name, *flags, *(["--env", "API_KEY"] if name == "api" else []), input=key + "\n",
                    **options)


def fetch(user, path, flags="", *name):
    """Returns the status and the body. The flags go through the shell inside."""
    url = path if "://" in path else URL + path
    body, _, status = user.sh(f"curl -sS --path-as-is -w '\\n%{{http_code}}' {flags} '{url}'", *name).rpartition("\n")
    return int(status), body


def raw(user, request, dialled="api.test", named="api.test", **options):
    return user.ctl("exec", "--", "python3", "-c", RAW, dialled, named, input=request.encode(), text=False, **options)


BEARER = '-H "Authorization: Bearer $API_KEY"'

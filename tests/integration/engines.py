"""For the tests of containers and builds: a registry, and patience with an emulated engine."""
import contextlib
import os
from pathlib import Path

from harness import host
from images import OCI, Layout
from sites import Site


class Redirecting(Site):
    """A registry that wants a token, and has its layers on another host, as the public ones do."""

    def __init__(self, far, name, tokens, layers):
        super().__init__(far, name, key=None)
        self.tokens, self.layers, self.store = tokens, layers, Site(far, layers, key=None)
        (self if tokens == name else Site(far, tokens, key=None)).pages["/token"] = b'{"token": "anonymous"}'
        self.manifests = {}

    def add(self, repository, *layers, tag="latest", **settings):
        """settings are those of the image's config, such as User."""
        layout = Layout()
        self.put(repository, tag, layout, layout.image(*layers, config={"Env": ["PATH=/bin"]} | settings))

    def add_feature(self, repository, archive, tag="1"):
        """As the Dev Container specification publishes one."""
        layout = Layout()
        config = layout.blob("", b"{}") | {"mediaType": "application/vnd.devcontainers"}
        layer = layout.blob("", archive) | {"mediaType": "application/vnd.devcontainers.layer.v1+tar"}
        manifest = {"schemaVersion": 2, "mediaType": OCI + "manifest.v1+json", "config": config, "layers": [layer]}
        self.put(repository, tag, layout, layout.blob("manifest.v1+json", manifest))

    def put(self, repository, tag, layout, image):
        for reference in tag, image["digest"]:
            self.manifests[f"/v2/{repository}/manifests/{reference}"] = image, layout.files[layout.path(image)]
        self.store.pages |= {"/sha256:" + Path(name).name: data for name, data in layout.files.items()}

    def answer(self, exchange):
        if exchange.path.startswith("/token"):
            super().answer(exchange)
        elif exchange.key() != "anonymous":
            exchange.reply(401, b"{}", {"WWW-Authenticate": f'Bearer realm="https://{self.tokens}/token",service="test"'})
        elif exchange.path in self.manifests:
            image, data = self.manifests[exchange.path]
            exchange.reply(200, data, {"Content-Type": image["mediaType"], "Docker-Content-Digest": image["digest"]})
        elif exchange.path == "/v2/":
            exchange.reply(200, b"{}")
        elif "/manifests/" in exchange.path:
            exchange.reply(404, b'{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}')
        else:
            exchange.reply(307, b"", {"Location": f"https://{self.layers}/{Path(exchange.path).name}"})


def slowly(user, script):
    """Like sh(), for what takes minutes in an emulated guest on a busy machine."""
    client = user.spawn("exec", "--", "sh", "-ec", script)
    output, errors = client.communicate()
    assert client.returncode == 0, output + errors
    return output


def hasten(user):
    """Puts an emulated guest before the other tests. Docker gives a TLS handshake ten seconds, however slow the machine."""
    for pid in host("pgrep", "--uid", user.name, "qemu|virtiofsd").split():
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(ProcessLookupError):
                os.setpriority(os.PRIO_PROCESS, int(thread), -10)
        # A kernel with such groups first shares the processors out between sessions.
        if (group := Path(f"/proc/{pid}/autogroup")).exists():
            group.write_text("-10")

"""Images for the tests, made in memory."""
import gzip
import hashlib
import io
import json
import platform
import tarfile
from pathlib import Path

from harness import STATE, host

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
OCI = "application/vnd.oci.image."


def entry(name, data=b"", **fields):
    """A member of a tar: a folder if its name ends in a slash. fields are TarInfo's."""
    info = tarfile.TarInfo(name)
    data = data.encode() if isinstance(data, str) else data
    info.type, info.mode = (tarfile.DIRTYPE, 0o755) if name.endswith("/") else (tarfile.REGTYPE, 0o644)
    info.size, info.mtime = len(data), 1700000000
    for key, value in fields.items():
        setattr(info, key, value)
    return info, data


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=target)


def tar(*entries):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return packed.getvalue()


def busybox_root(*more):
    """A tiny root file system as a tar, with more entries on top."""
    applets = [name for name in host("/bin/busybox", "--list").split() if name != "busybox"]
    return tar(entry("bin/"), entry("bin/busybox", Path("/bin/busybox").read_bytes(), mode=0o755),
               *(symlink(f"bin/{name}", "busybox") for name in applets),
               entry("etc/"), entry("etc/passwd", "root:x:0:0:root:/root:/bin/sh\n"), entry("etc/group", "root:x:0:\n"),
               entry("root/", mode=0o700), entry("tmp/", mode=0o1777), *more)


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


class Layout:
    """An OCI layout. Each method adds blobs, and returns the descriptor of the last."""

    def __init__(self):
        self.files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    @staticmethod
    def path(descriptor):
        return "blobs/" + descriptor["digest"].replace(":", "/")

    def blob(self, kind, data):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        descriptor = {"mediaType": OCI + kind, "digest": digest(data), "size": len(data)}
        self.files[self.path(descriptor)] = data
        return descriptor

    def image(self, *layers, env=(), architecture=ARCHITECTURE, **config):
        target = {"os": "linux", "architecture": architecture}
        config = {**target, "config": {"Env": list(env)},
                  "rootfs": {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}, **config}
        self.config = self.blob("config.v1+json", config)
        self.layers = [self.blob("layer.v1.tar+gzip", gzip.compress(layer, 1, mtime=0)) for layer in layers]
        manifest = {"schemaVersion": 2, "mediaType": OCI + "manifest.v1+json", "config": self.config,
                    "layers": self.layers}
        return self.blob("manifest.v1+json", manifest) | {"platform": target}

    def index(self, *images):
        return self.blob("index.v1+json", {"schemaVersion": 2, "mediaType": OCI + "index.v1+json", "manifests": images})

    def listing(self, *descriptors):
        """Writes index.json, and returns the layout."""
        self.files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": descriptors}).encode()
        return self

    def archive(self):
        return tar(*(entry(name, data) for name, data in self.files.items()))

    def write(self, user, folder):
        for name, data in self.files.items():
            user.write(f"{folder}/{name}", data)
        return user.home / folder


def oci_archive(*layers, **config):
    layout = Layout()
    return layout.listing(layout.image(*layers, **config)).archive()


def import_image(user, name, data):
    """Imports the bytes of a root tar or an archive, and returns the digest."""
    return user.ctl("image", "import", name, user.write("image.tar", data)).stdout.strip()


def remove_images(user):
    names = [image["name"] for image in user.json("image", "list", cwd="/")]
    if names:
        user.ctl("image", "rm", *names, cwd="/")


def layers_of(user):
    return {path for path in STATE.glob(f"layers-1/{user.uid}/*") if path.is_dir() and path.name != "empty"}


def remove_built(user):
    """The sandboxes and images that builds and dev containers leave, but the image debian."""
    for sandbox in user.json("list", cwd="/"):
        user.ctl("rm", "--force", "--purge", sandbox["name"], cwd="/")
    for name in {image["name"] for image in user.json("image", "list", cwd="/")} - {"debian"}:
        user.ctl("image", "rm", name, cwd="/")

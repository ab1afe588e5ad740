"""Times `npm ci` from a registry on the test host, inside and outside. Only tests/bench runs this."""
import base64
import hashlib
import io
import json
import os
import random
import statistics
import tarfile
import time

from bench_review import GIT
from sites import PEERS
from testhost import CA, FOLDER

PACKAGES, PORT, ROUNDS = 500, 8447, 7
REGISTRY = f"https://index.test:{PORT}"


def package_pack(name, chance):
    """Most packages have a few small files, and some have many."""
    files = {"package.json": json.dumps({"name": name, "version": "1.0.0"}), "README.md": f"# {name}\n" * 100}
    for number in range(min(int(chance.lognormvariate(1.8, 1.2)), 300)):
        lines = (f"exports.n{line} = '{chance.getrandbits(32):x}';\n" for line in range(chance.randint(5, 300)))
        files[f"{('.', 'lib', 'lib', 'dist/esm')[number % 4 if number > 3 else 0]}/m{number}.js"] = "".join(lines)
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(os.path.normpath(f"package/{path}"))
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue(), len(files)


def project_make(user, tarballs):
    """Returns how many files an install makes."""
    chance, locked, total = random.Random(1), {}, 0
    for name in (f"package-{number}" for number in range(PACKAGES)):
        tarball, count = package_pack(name, chance)
        total += count
        (tarballs / f"{name}-1.0.0.tgz").write_bytes(tarball)
        digest = base64.b64encode(hashlib.sha512(tarball).digest()).decode()
        locked[f"node_modules/{name}"] = {"version": "1.0.0", "resolved": f"{REGISTRY}/{name}/-/{name}-1.0.0.tgz",
                                          "integrity": f"sha512-{digest}"}
    manifest = {"name": "app", "dependencies": {os.path.basename(path): "1.0.0" for path in locked}}
    user.write("project/package.json", json.dumps(manifest))
    user.write("project/package-lock.json", json.dumps({"lockfileVersion": 3, "packages": {"": manifest, **locked}}))
    user.write("project/.gitignore", "node_modules\n")
    user.write(".npmrc", f"registry={REGISTRY}/\nupdate-notifier=false\n")
    user.run("sh", "-ec", f"git init -q; git add .; {GIT} commit -qm all; git clone -q . ../unshared")
    return total


def test_npm_ci(alice, far, tmp_path):
    far.time_to_live = 60
    files = project_make(alice, tmp_path)
    alice.start("--template", "node")
    # Outside it has a clone, which the sandbox's guard doesn't watch.
    outside = {"cwd": alice.home / "unshared", "env": {"NODE_EXTRA_CA_CERTS": str(CA)}}
    sides = {"outside": lambda *argv: alice.run(*argv, **outside), "inside": lambda *argv: alice.ctl("exec", "--", *argv)}
    times = {side: [] for side in sides}
    with far.running(PORT, "node", PEERS / "registry.js", "serve", str(PORT), FOLDER / "cert", FOLDER / "key", tmp_path):
        for turn in range(ROUNDS + 1):
            for side in sorted(sides, reverse=turn % 2 == 0):
                sides[side]("sh", "-c", "rm -rf node_modules ~/.npm/_cacache/*")
                os.sync()
                began = time.monotonic()
                said = sides[side]("npm", "ci")
                times[side].append(time.monotonic() - began)
                assert f"added {PACKAGES} packages" in said.stdout
    print(f"\nnpm ci of {PACKAGES} packages with {files} files, {ROUNDS} times after one that warms up, in ms")
    medians = {side: statistics.median(taken[1:]) for side, taken in times.items()}
    for side, taken in times.items():
        print(f"{side:8} median {medians[side] * 1000:6.0f}, of", *(f"{each * 1000:.0f}" for each in taken[1:]))
    print(f"inside takes {medians['inside'] / medians['outside']:.2f} times as long")

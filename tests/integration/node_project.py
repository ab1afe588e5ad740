"""A fresh Node project, with the package installed from the file that `npm pack` makes."""
import functools
import shutil
from pathlib import Path

import pytest

from harness import PREFIX, SOURCE, host
from sites import CLIENTS

PACKAGE = SOURCE / "clients/node"
MODULES = CLIENTS / "vscode/node_modules"
NODE = CLIENTS / "nodejs/bin/node"
FOLDER = Path("/tmp/node-package")
ENV = {"PATH": f"{PREFIX}/bin:/usr/bin:/bin"}

needs_node = pytest.mark.skipif(not NODE.exists(), reason="Node is missing: tests/clients needs micromamba")


def tool(*argv, cwd):
    return host(*argv, cwd=cwd, umask=0o22, env={"PATH": f"{NODE.parent}:{MODULES}/.bin:/usr/bin:/bin", "HOME": str(FOLDER)})


@functools.cache
def project():
    """It has the programs of clients/node/test as TypeScript and as JavaScript, and the examples."""
    source, folder = FOLDER / "source", FOLDER / "project"
    host("mkdir", "-p", folder / "node_modules", umask=0o22)
    shutil.copytree(PACKAGE, source, ignore=shutil.ignore_patterns("node_modules"))
    packed = source / tool("npm", "pack", "--silent", cwd=source).strip()
    (folder / "package.json").write_text('{"type": "module"}')
    # There is no registry, so the package's dependency is there already.
    host("cp", "-r", MODULES / "koffi", MODULES / "@koromix", folder / "node_modules")
    tool("npm", "install", "--offline", "--no-audit", packed, cwd=folder)
    host("cp", *PACKAGE.glob("test/*.ts"), *PACKAGE.glob("examples/*.ts"), folder)
    tool("esbuild", *folder.glob("*.ts"), "--target=node20", "--outdir=.", cwd=folder)
    host("chmod", "-R", "a+rX", folder)
    return folder


def provide(*names):
    """Adds packages that ours doesn't bring."""
    for name in names:
        host("ln", "-sfT", MODULES / name, project() / "node_modules" / name)

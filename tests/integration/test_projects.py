"""Real work: package managers, the user's toolchain, and git."""
import io
import json
import tarfile
import zipfile

import pytest

from harness import eventually
from testhost import CA

NO_SECRET = "! grep -rsq dummy-secret /etc/pip.conf /etc/npmrc /etc/uv /.cargo ~ && ! env | grep -q dummy-secret"


def wheel():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("greeter.py", "def main():\n    print('greetings')\n")
        for name, text in {"METADATA": "Metadata-Version: 2.1\nName: greeter\nVersion: 1.0\n", "RECORD": "",
                           "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
                           "entry_points.txt": "[console_scripts]\ngreet = greeter:main\n"}.items():
            archive.writestr(f"greeter-1.0.dist-info/{name}", text)
    return data.getvalue()


def tarball():
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, text in {"package.json": b'{"name":"greeter","version":"1.0.0"}', "index.js": b"exports.n=7"}.items():
            info = tarfile.TarInfo(f"package/{name}")
            info.size = len(text)
            archive.addfile(info, io.BytesIO(text))
    return data.getvalue()


@pytest.mark.all_walls
def test_python_project_installs_and_passes(owner, far):
    far.pages["/simple/greeter/"] = b'<a href="/greeter-1.0-py3-none-any.whl">greeter</a>'
    far.pages["/greeter-1.0-py3-none-any.whl"] = wheel()
    owner.write(".config/pip/pip.conf", "[global]\r\nindex-url = https://me:dummy-secret@index.test/simple\r\n")
    owner.write(".local/bin/tool", "#!/bin/sh\n", 0o755)
    owner.write("project/requirements.txt", "greeter\n")
    owner.write("project/test_it.py", "import greeter\ndef test_it():\n    greeter.main()\n")
    started = owner.ctl("start", "--template", "python", env={"PATH": f"{owner.home}/.local/bin:/usr/bin"})
    assert "login for the registry index.test stays outside" in started.stderr
    assert owner.json("status")["allow"] == ["index.test"]
    assert "1 passed" in owner.sh("pip install -r requirements.txt; python3 -m pytest")
    owner.ctl("stop")
    assert owner.sh("greet; command -v greet") == f"greetings\n{owner.home}/.sandbox/python/bin/greet\n"
    owner.sh("python3 -m venv .venv; .venv/bin/pip install greeter; .venv/bin/greet")
    owner.sh(NO_SECRET)
    owner.run("python3", "-c", "import greeter", status=1)
    assert not [headers for _, _, headers in far.requests if "Authorization" in headers]


@pytest.mark.all_walls
def test_node_project_installs_and_passes(alice, far):
    version = {"name": "greeter", "version": "1.0.0", "dist": {"tarball": "https://index.test/greeter.tgz"}}
    far.pages["/greeter"] = json.dumps({"name": "greeter", "dist-tags": {"latest": "1.0.0"},
                                        "versions": {"1.0.0": version}}).encode()
    far.pages["/greeter.tgz"] = tarball()
    alice.write("company.pem", CA.read_text())
    alice.write(".npmrc", "registry=https://index.test/\n//index.test/:_authToken=dummy-secret\n"
                "cafile=${HOME}/company.pem\n@team:registry=https://allowed.test:8443/\n")
    alice.write("project/package.json", json.dumps({
        "dependencies": {"greeter": "1"}, "scripts": {"test": "node -p \"require('greeter').n\""}}))
    assert alice.start("--template", "node")["allow"] == ["index.test", "allowed.test:8443"]
    assert alice.sh("npm install --no-audit >&2; npm install --global greeter >&2; npm test --silent") == "7\n"
    alice.sh(NO_SECRET)


def test_c_project_builds(alice):
    alice.write("project/hello.c", '#include <stdio.h>\nint main(void) { puts("built"); }\n')
    assert alice.ctl("run", "--template", "c", "--", "sh", "-c", "make -s hello && ./hello").stdout == "built\n"


@pytest.mark.parametrize("registry, path, text, env, allowed", [
    ("@pypi", "unused", "", {}, ["pypi.org", "files.pythonhosted.org"]),
    ("@pypi", ".pip/pip.conf", "[global]\nindex-url: http://a.test:81/s\nextra-index-url =\n  https://b.test/s\n"
     "  https://u:dummy-secret@c.test/s\n", {}, ["a.test:81", "b.test", "c.test"]),
    ("@pypi", ".pip/pip.conf", "[global]\nindex-url=http://a.test\n", {"PIP_INDEX_URL": "https://e.test"}, ["e.test"]),
    ("@pypi", ".config/uv/uv.toml", '[[index]]\nurl = "https://u.test/s"\ndefault = true\n', {}, ["u.test"]),
    ("@go", ".config/go/env", "GOPROXY=https://u:dummy-secret@g.test,direct\nGOSUMDB=off\n", {}, ["g.test"]),
    ("@crates", ".cargo/config.toml", '[source.crates-io]\nreplace-with = "m"\n[source.m]\n'
     'registry = "sparse+https://m.test/index/"\n', {}, ["m.test", "static.crates.io"])])
def test_registry_follows_the_users_settings(alice, registry, path, text, env, allowed):
    alice.write(path, text)
    assert alice.start("--allow", registry, env=env)["allow"] == allowed
    alice.sh(NO_SECRET)


def test_npm_is_asked_once_as_the_user_and_never_from_the_project(alice):
    fake = "#!/bin/sh\necho $(id -u) $PWD $(grep ^0:: /proc/self/cgroup) >>{}; echo https://{}/\n"
    alice.write("bin/npm", fake.format(alice.home / "asked", "mine.test"), 0o755)
    alice.write("project/bin/npm", fake.format(alice.home / "escaped", "evil.test"), 0o755)
    alice.write("project/.npmrc", "registry=https://evil.test/\n")
    alice.write("project/pip.conf", "[global]\nindex-url=https://evil.test/\n")
    env = {"PATH": f"bin:{alice.project}/bin:{alice.home}/bin:/usr/bin", "PIP_CONFIG_FILE": f"{alice.project}/pip.conf"}
    for name in "first", "second":
        allowed = alice.start(name, "--template", "node", "--allow", "@pypi", env=env)["allow"]
        assert "mine.test" in allowed and "evil.test" not in allowed
    (asked,) = (alice.home / "asked").read_text().splitlines()
    assert asked.startswith(f"{alice.uid} / 0::/sandbox.slice/sandbox-{alice.uid}.slice/")
    assert not (alice.home / "escaped").exists()


def test_toolchain_is_the_users_without_its_credentials(alice):
    def program(path, script):
        alice.write(path, f"#!/bin/sh\n{script}\n", 0o755)

    nvm = ".nvm/versions/node/v1"
    program(".pyenv/shims/python", "exec ~/.pyenv/versions/$(cat ~/.pyenv/version)/bin/python")
    program(".pyenv/versions/9/bin/python", "echo pyenv")
    alice.write(".pyenv/version", "9")
    program(".cargo/bin/rustup", "cat ~/.rustup/toolchains/stable/name")
    alice.write(".rustup/toolchains/stable/name", "rustup\n")
    program(f"{nvm}/lib/node_modules/pkg/cli", "echo nvm")
    alice.link(f"{nvm}/bin/pkg", "../lib/node_modules/pkg/cli")
    alice.link(".nvm/current", "versions/node/v1")
    program("apps/tool-2/bin/tool", "cat ~/apps/tool/lib/data")
    alice.write("apps/tool-2/lib/data", "linked\n")
    alice.link("apps/tool", "tool-2")
    alice.link(".local/bin/tool", "../../apps/tool/bin/tool")
    alice.folder(".local/lib")
    for path in (".cargo/credentials.toml", f"{nvm}/etc/npmrc", ".pyenv/versions/9/pip.conf", ".local/bin/.env",
                 ".local/share/keyrings/login", "apps/tool-2/token", ".ssh/id_dummy"):
        alice.write(path, "dummy-secret")
    alice.link(".local/bin/key", alice.home / ".ssh/id_dummy")
    folders = [f"{alice.home}/{folder}" for folder in (".pyenv/shims", ".cargo/bin", ".nvm/current/bin", ".local/bin")]
    alice.start(env={"PATH": ":".join([*folders, "/usr/bin"])})
    assert alice.sh("bash -lc 'python; rustup; pkg; tool'").split() == ["pyenv", "rustup", "nvm", "linked"]
    assert "Read-only" in alice.fails("touch ~/.local/bin/new")
    alice.sh(NO_SECRET + " && ! cat ~/.local/bin/key")


@pytest.fixture
def repository(alice):
    alice.write(".gitconfig", '[user]\nname = Dummy "\\"D\\"" Name\nemail = home@example.test\n'
                '[includeIf "gitdir:~/project/"]\npath = .work\n[http]\nextraHeader = dummy-secret\n')
    alice.write(".work", "[user]\nemail = work@example.test\n")
    alice.write("project/top", "")
    alice.write("project/sub/file", "")
    alice.run("sh", "-ec", "git init -q; git add .; git commit -qm first; git worktree add -q ../linked")
    return alice.project


@pytest.mark.parametrize("folder", ["project", "project/sub", "linked", "linked/sub"])
def test_git_commits_with_the_users_identity(alice, repository, folder):
    cwd = alice.home / folder
    alice.start(cwd=cwd)
    assert alice.sh("git status --short; touch new; git add new; git commit -qm second", cwd=cwd) == ""
    alice.sh("! git config --list | grep dummy-secret", cwd=cwd)
    shown = alice.run("git", "show", "--name-only", "--format=%an <%ae>", cwd=cwd).stdout.splitlines()
    assert shown[0] == 'Dummy "D" Name <work@example.test>' and len(shown) == 3
    if folder.endswith("sub"):
        assert "Read-only" in alice.fails("touch ../top", cwd=cwd)
    if folder == "linked":
        alice.fails(f"ls {repository}/top", cwd=cwd)


def test_forged_git_pointer_shares_nothing(alice, repository):
    for target in ".git", ".git/worktrees/linked":
        forged = alice.write("forged/.git", f"gitdir: {repository}/{target}\n").parent
        done = alice.ctl("run", "--", "ls", repository / ".git", cwd=forged, status=2)
        assert "doesn't point back" in done.stderr


def test_home_that_is_a_repository_is_not_shared(alice):
    alice.run("git", "init", "-q", alice.home)
    assert alice.ctl("run", "--", "ls", "-A", alice.home).stdout == "project\n"


def test_deleting_its_own_repository_gains_a_sandbox_nothing(alice, repository):
    nested = alice.folder("project/vendor/clone")
    alice.run("git", "init", "-q", nested)
    alice.ctl("run", "--", "touch", "file", cwd=nested)
    alice.ctl("run", "--", "rm", "-rf", "vendor/clone/.git")
    eventually(lambda: not (nested / ".git").exists())
    assert "has lost its .git" in alice.ctl("run", "--", "ls", repository / "top", cwd=nested, status=2).stderr
    alice.ctl("run", "--", "ls", repository / "top", cwd=alice.folder("project/untracked"))

"""What sandboxd shares without being asked: /usr, /opt and the user's toolchain."""
import os
import shutil
import socket
from pathlib import Path

import pytest

from harness import host, mounted
from plants import NPMRC, PIP_CONF, PRIVATE_KEY, SCRIPT, SECRET, found, system_folder, system_write
from sites import IDENTITY

CONNECT = "python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])'"


def on_path(user, *folders):
    user.env["PATH"] = ":".join([*(str(user.home / folder) for folder in folders), "/usr/bin", "/bin"])


@pytest.fixture
def opt():
    with system_folder("/opt/service") as folder:
        yield folder


@pytest.fixture
def usr_local():
    with mounted("/usr/local", "-t", "tmpfs", "-o", "mode=755", "tmpfs"):
        yield Path("/usr/local")


@pytest.fixture
def venv(alice):
    alice.run("python3", "-m", "venv", "--without-pip", ".venv")
    on_path(alice, "project/.venv/bin")
    alice.write("private/notes", SECRET)
    alice.write("private/bin/tool", f"#!/bin/sh\n# {SECRET}\n", 0o755)
    alice.write("private/lib/data", SECRET)
    return alice.project / ".venv"


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("plant", [
    "ln -s ~/private .venv/share", "mv .venv/lib .venv/old; ln -s ~/private .venv/lib",
    "ln -s ~/private/bin/tool .venv/bin/tool", "mv .venv/bin .venv/old; ln -s ~/private .venv/bin",
    "mv .venv .old; ln -s ~/private .venv", 'echo "#!$HOME/private/bin/tool" >.venv/bin/x; chmod +x .venv/bin/x'])
def test_link_of_a_sandbox_that_has_gone_shares_nothing(alice, venv, plant, moved):
    alice.ctl("run", "--", "sh", "-ec", plant)
    if moved:
        alice.project.rename(alice.home / "renamed")
        alice.folder("project")
        on_path(alice, "renamed/.venv/bin")
    other = alice.folder("other")
    alice.start(cwd=other)
    assert found(alice, cwd=other) == []
    alice.ctl("mount", "--read-only", alice.home / "private", cwd=other)
    assert len(found(alice, cwd=other)) == 3


def test_environment_of_another_project_still_works(alice, venv):
    alice.ctl("run", "--", "ln", "-s", alice.home / "private/bin/tool", ".venv/bin/tool")
    done = alice.ctl("run", "--", "python", "-c", "import sys; print(sys.prefix)", cwd=alice.folder("other"))
    assert done.stdout == f"{venv}\n" and "bin/tool leads nowhere inside" in done.stderr


def test_named_path_does_not_follow_such_a_link_either(alice, venv):
    alice.ctl("run", "--", "ln", "-s", alice.home / "private", "data")
    other = alice.folder("other")
    assert "name it directly" in alice.refused("run", "--read-only", alice.project / "data", "--", "true", cwd=other)
    alice.link("shortcut", "private")
    assert alice.ctl("run", "--read-only", "~/shortcut", "--", "cat", "../private/notes", cwd=other).stdout == SECRET


@pytest.mark.parametrize("top", ["infra", "mono"])
def test_work_tree_is_no_installation(alice, top):
    tree = "infra" if top == "infra" else "mono/infra"
    alice.write(".gitconfig", IDENTITY)
    alice.write(f"{tree}/bin/deploy", SCRIPT, 0o755)
    for path in "lib/plans", "share/notes", "bin/neighbour":
        alice.write(f"{tree}/{path}", SECRET)
    alice.run("sh", "-ec", "git init -q; git add .; git commit -qm first", cwd=alice.home / top)
    alice.link(".local/bin/deploy", alice.home / tree / "bin/deploy")
    on_path(alice, ".local/bin")
    assert f"--read-only {alice.home / tree}" in alice.ctl("start").stderr
    assert alice.sh("deploy") == "ran\n" and found(alice) == []


def test_installation_in_a_work_tree_is_one(alice):
    alice.write(".nvm/versions/v1/bin/tool", "#!/bin/sh\ncat ~/.nvm/versions/v1/lib/data\n", 0o755)
    alice.write(".nvm/versions/v1/lib/data", "installed\n")
    alice.run("git", "init", "-q", alice.home / ".nvm")
    on_path(alice, ".nvm/versions/v1/bin")
    assert alice.ctl("run", "--", "tool").stdout == "installed\n"


PLANTED = {"bin/sub/.env": SECRET, "bin/a/b/c/prod.env": SECRET, "bin/github-token.txt": SECRET,
           "bin/secrets/aws": SECRET, "tool/lib/certs/server.key": PRIVATE_KEY, "tool/share/x/deploy.pem": PRIVATE_KEY,
           "tool/lib/node_modules/pkg/.npmrc": NPMRC, "tool/lib/python3/site-packages/app/.env": SECRET,
           "tool/lib/pip.conf": PIP_CONF, "tool/share/.aws/credentials": SECRET, "tool/lib/id_ed25519": SECRET}
PLAIN = {"bin/sub/.env.example": "a", "tool/lib/certs/roots.pem": "-----BEGIN CERTIFICATE-----",
         "tool/lib/node_modules/npm/.npmrc": "fund=false", "tool/lib/python3/site-packages/app/dummy.key": "PRIVATE KEY",
         "tool/lib/python3/secrets.py": "", "tool/lib/python3/token.py": ""}


@pytest.mark.parametrize("options", [[], ["--review"], ["--nested"]])
def test_credentials_stay_out_at_any_depth(alice, options):
    alice.write("tool/bin/tool", SCRIPT, 0o755)
    for path, text in (PLANTED | PLAIN).items():
        alice.write(path, text)
    alice.write("tool/lib/private", SECRET, 0o600)
    on_path(alice, "bin", "tool/bin")
    alice.start(*options)
    assert found(alice) == []
    alice.sh("tool; cd; cat " + " ".join(PLAIN))
    late = alice.write("bin/sub/later/.env", SECRET)
    said = alice.fails(f"cat {late}")
    assert "not permitted" in said and f"sandboxctl mount project --read-only {late}" in said
    alice.ctl("mount", "--read-only", late)
    assert found(alice) == [str(late)]


def test_nested_mounts_do_not_get_round_the_screen(alice):
    alice.write("bin/sub/.env", SECRET)
    alice.write("bin/sub/plain", "plain\n")
    on_path(alice, "bin")
    alice.start("--nested")
    for script in ["cat ~/bin/sub/NAME", "touch /tmp/x; mount --bind ~/bin/sub/NAME /tmp/x; cat /tmp/x",
                   "mkdir -p /tmp/site-packages; mount --bind ~/bin/sub /tmp/site-packages; cat /tmp/site-packages/NAME"]:
        alice.fails(f"unshare -rm sh -ec '{script.replace('NAME', '.env')}'")
    assert alice.sh("unshare -rm cat ~/bin/sub/plain") == "plain\n"


def test_login_that_is_added_later_is_refused(alice, usr_local):
    settings = system_write(usr_local / "etc/npmrc", "fund=false\n")
    alice.start()
    assert alice.sh(f"cat {settings}") == "fund=false\n"
    settings.write_text(NPMRC)
    assert "not permitted" in alice.fails(f"cat {settings}")


def test_system_shows_only_what_is_public(owner, opt):
    system_write(opt / "public", "public\n")
    system_write(opt / "own", SECRET, 0o600, owner.name)
    system_write(opt / "group", SECRET, 0o640, group="team")
    system_write(opt / "app/.env", SECRET)
    system_write(opt / "closed/file", SECRET).parent.chmod(0o700)
    shutil.chown(opt / "closed", owner.name)
    owner.start()
    assert owner.sh(f"cat {opt}/public") == "public\n" and found(owner) == []
    owner.start("asked", "--read-only", opt)
    assert len(found(owner, "asked")) == 4


def test_project_behind_a_groups_folder_in_opt_is_reached(alice, opt):
    project = system_write(opt / "team/project/file", "here\n", 0o660, group="team").parent
    for folder in project, project.parent:
        shutil.chown(folder, group="team")
        folder.chmod(0o770)
    assert alice.ctl("run", "--", "cat", "file", cwd=project).stdout == "here\n"


def test_toolchain_with_a_strict_umask_works(alice):
    alice.write(".pyenv/shims/python", "#!/bin/sh\ncat ~/.pyenv/versions/9/lib/data\n", 0o700)
    alice.write(".pyenv/versions/9/lib/data", "mine\n", 0o600)
    alice.write(".pyenv/pyenv.d/exec/pip-rehash.bash", "exit 1\n", 0o600)
    host("chmod", "-R", "go=", alice.home / ".pyenv")
    on_path(alice, ".pyenv/shims")
    assert alice.ctl("run", "--", "sh", "-c", "python; cat ~/.pyenv/pyenv.d/exec/*").stdout == "mine\n"


def test_what_the_host_installs_appears_at_once(alice, opt):
    alice.start()
    alice.sh(f"test ! -e {opt}/tool")
    system_write(opt / "tool", SCRIPT, 0o755)
    assert alice.sh(f"{opt}/tool") == "ran\n"
    system_write(opt / "new", "#!/bin/sh\necho newer\n", 0o755).rename(opt / "tool")
    assert alice.sh(f"{opt}/tool") == "newer\n"


@pytest.mark.parametrize("options", [[], ["--nested"]])
@pytest.mark.parametrize("place", ["opt", "usr", "ramfs", "toolchain"])
def test_socket_accepts_no_connection(alice, opt, usr_local, place, options):
    folder = {"opt": opt, "usr": usr_local, "ramfs": opt / "ram", "toolchain": alice.folder("bin")}[place]
    on_path(alice, "bin")
    # ramfs takes no ID map.
    with mounted(opt / "ram", "-t", "ramfs", "-o", "mode=755", "ramfs"), socket.socket(socket.AF_UNIX) as server:
        system_write(folder / "plain", "plain\n")
        alice.start(*options)
        server.bind(str(folder / "socket"))
        server.listen()
        shutil.chown(folder / "socket", "alice", "alice")
        (folder / "socket").chmod(0o777)
        os.mkfifo(folder / "fifo")
        (folder / "fifo").chmod(0o666)
        reader = os.open(folder / "fifo", os.O_RDONLY | os.O_NONBLOCK)
        assert alice.sh(f"cat {folder}/plain; test -S {folder}/socket") == "plain\n"
        alice.fails(f"{CONNECT} {folder}/socket")
        alice.fails(f"echo x | dd of={folder}/fifo oflag=nonblock")
        os.close(reader)
        alice.ctl("run", "--read-only", folder, "--", "sh", "-c", f"{CONNECT} {folder}/socket")
        alice.ctl("stop")


@pytest.mark.parametrize("source", ["home", "parent", "keys"])
def test_home_is_hidden_by_every_path(alice, opt, source):
    alice.home.chmod(0o755)
    alice.write(".ssh/anything", SECRET)
    path = {"home": alice.home, "parent": alice.home.parent, "keys": alice.home / ".ssh"}[source]
    with mounted(opt / "other", "--bind", path):
        assert SECRET in alice.run("grep", "-rs", SECRET, opt, status=None).stdout
        alice.start()
        assert found(alice) == []
        assert "--allow-unsafe-paths" in alice.refused("run", "--", "true", cwd=opt / "other")
        assert "--allow-unsafe-paths" in alice.refused("mount", "--read-only", opt)
        alice.ctl("stop")


def test_another_persons_home_in_opt_is_hidden(alice, opt):
    system_write(opt / "erin/notes", SECRET)
    host("useradd", "--no-log-init", "--home-dir", opt / "erin", "--shell", "/bin/sh", "erin")
    try:
        alice.start()
        assert found(alice) == []
    finally:
        host("userdel", "erin")
    alice.ctl("stop")
    assert found(alice) == [str(opt / "erin/notes")]


@pytest.mark.parametrize("folder", [".ssh", ".ssh/keys", ".gnupg", ".aws", ".config", ".config/gh", "dotfiles"])
def test_folder_of_credentials_needs_the_option(alice, folder):
    path = alice.write(f"{folder}/file", SECRET).parent
    alice.link(".kube", alice.folder("dotfiles/kube"))
    alice.start()
    for argv, cwd in [(["run", "--", "true"], path), (["run", "--read-only", path, "--", "true"], None),
                      (["mount", path], None)]:
        assert "--allow-unsafe-paths" in alice.refused(*argv, cwd=cwd)
    assert alice.start("asked", "--allow-unsafe-paths", cwd=path)["weakened"] == ["unsafe-paths"]
    assert alice.sh("cat file", "asked") == SECRET
    alice.ctl("run", "--", "true", cwd=alice.folder(".config/nvim"))


def test_folder_of_credentials_on_path_is_not_shared(alice):
    alice.write(".ssh/anything", SECRET)
    on_path(alice, ".ssh")
    assert "place for credentials" in alice.ctl("start").stderr and found(alice) == []

"""A name runs the same program inside as outside, or the user is told why not."""
import os
import shutil
import socket
from pathlib import Path

import pexpect
import pytest

from harness import CTL, PREFIX, mounted, replaced
from plants import SECRET, found, system_folder, system_write
from sites import CLIENTS

MISE = CLIENTS / "mise"
UV = CLIENTS / "uv/bin"
BREW = Path("/home/linuxbrew/.linuxbrew")
needs_mise = pytest.mark.skipif(not MISE.exists(), reason="mise comes from conda-forge, which needs micromamba")
GLOBAL = f'''# token {SECRET}
vars.early = "{SECRET}"
[env]
PLAIN = "{SECRET}"
LONG = """
[tools]
leak = "{SECRET}"
"""
[tools]
node = {{ version = "22", install_env = {{ A = "{SECRET}" }} }}  # {SECRET}
[hooks]
enter = ['{SECRET}',
  "]"]
[tasks.deploy]
run = "deploy {SECRET}"
'''


def on_path(user, *folders):
    user.env["PATH"] = ":".join([*(str(user.home / folder) for folder in folders), "/usr/bin", "/bin"])


def says(text):
    return f"#!/bin/sh\necho {text}\n"


def same(user, *argv, options=(), **others):
    """What a command prints, which must be the same inside and outside, with no remark."""
    outside = user.run(*argv, **others).stdout
    inside = user.ctl("run", *options, "--", *argv, **others)
    assert (inside.stdout, inside.stderr) == (outside, "")
    return outside.strip()


@pytest.fixture
def srv():
    with mounted("/srv", "-t", "tmpfs", "-o", "mode=755", "tmpfs"):
        yield Path("/srv")


@pytest.fixture
def nix(srv):
    """The instance's root is the machine's, where no test may make /nix, so the manager's description moves instead."""
    path = PREFIX / "share/sandboxd/toolchains.conf"
    with replaced(path, path.read_text().replace("Root=- /nix", f"Root=- {srv}/nix")):
        yield srv / "nix"


def mise_install(user, program=MISE / "bin/mise", data=".local/share/mise"):
    for version in "18.0.1", "20.0.1", "22.0.1":
        user.write(f"{data}/installs/node/{version}/bin/node", says(f"v{version}"), 0o755)
    on_path(user, f"{data}/shims")
    user.env["PATH"] += f":{program.parent}"
    user.run("mise", "reshim")


@needs_mise
@pytest.mark.parametrize("place", ["system", "home", "home, off PATH"])
def test_mise_chooses_the_global_version_without_its_secrets(alice, place):
    program = MISE / "bin/mise"
    if place != "system":
        program = alice.folder(".local/bin") / "mise"
        shutil.copy(MISE / "bin/mise", program)
    mise_install(alice, program)
    if place == "home, off PATH":
        on_path(alice, ".local/share/mise/shims")
    alice.write(".config/mise/config.toml", GLOBAL)
    assert same(alice, "node", "--version") == "v22.0.1"
    alice.start()
    assert found(alice, places="~ /etc") == []


@needs_mise
def test_mise_follows_the_project_its_parents_and_the_users_trust(alice):
    mise_install(alice)
    alice.write(".config/mise/conf.d/node.toml", '[tools]\nnode = "22"\n')
    project = alice.folder("work/app")
    assert same(alice, "node", cwd=project) == "v22.0.1"
    alice.write("work/mise.toml", f'[tools]\nnode = "20"\n[env]\nKEY = "{SECRET}"\n')
    alice.run("mise", "trust", cwd=project.parent)
    assert same(alice, "node", cwd=project) == "v20.0.1"
    alice.write("work/app/mise.toml", '[tools]\nnode = "18"\n[env]\nMODE = "test"\n')
    alice.run("mise", "trust", "--untrust", cwd=project.parent)
    assert "not trusted" in alice.run("node", cwd=project, status=1).stderr
    assert "not trusted" in alice.ctl("run", "--", "node", cwd=project, status=1).stderr
    for folder in project.parent, project:
        alice.run("mise", "trust", cwd=folder)
    assert same(alice, "node", cwd=project) == "v18.0.1"
    assert alice.ctl("run", "--review", "--", "node", cwd=project).stdout == "v18.0.1\n"
    assert same(alice, "node", cwd=project, env={"MISE_NODE_VERSION": "22"}) == "v22.0.1"
    alice.start(cwd=project)
    assert found(alice, places="~ /etc", cwd=project) == []


@needs_mise
def test_mise_with_moved_folders_and_a_version_file(alice):
    alice.env |= {"XDG_DATA_HOME": str(alice.home / "data"), "XDG_CONFIG_HOME": str(alice.home / "settings")}
    mise_install(alice, data="data/mise")
    alice.write("dotfiles/mise.toml", '[settings]\nidiomatic_version_file_enable_tools = ["node"]\n[tools]\nnode = "22"\n')
    alice.link("settings/mise/config.toml", "../../dotfiles/mise.toml")
    assert same(alice, "node") == "v22.0.1"
    alice.write("project/.nvmrc", "18\n")
    assert same(alice, "node") == "v18.0.1"


@needs_mise
def test_mise_reads_the_systems_file_and_one_above_a_project_outside_the_home(alice, srv):
    mise_install(alice)
    project = system_write(srv / "work/app/file", "").parent
    shutil.chown(project, "alice")
    with system_folder("/etc/mise") as folder:
        system_write(folder / "config.toml", GLOBAL)
        assert same(alice, "node", cwd=project) == "v22.0.1"
        system_write(srv / "work/.mise.toml", '[tools]\nnode = "20"\n')
        alice.run("mise", "trust", cwd=project.parent)
        assert same(alice, "node", cwd=project) == "v20.0.1"


@needs_mise
def test_mise_works_with_a_local_file_whose_logins_are_left_out(alice):
    mise_install(alice)
    alice.write("project/mise.local.toml", f'[tools]\nnode = "18"\n[env]\nAPI_KEY = "{SECRET}"\n')
    alice.run("mise", "trust")
    alice.start()
    assert alice.sh("node") == "v18.0.1\n" and found(alice, places="~") == []


@needs_mise
def test_mise_does_not_replace_a_version_that_is_not_installed(alice):
    mise_install(alice)
    alice.write("project/.tool-versions", "node 19.0.0\n")
    done = alice.ctl("run", "--", "node", "--version", status=1)
    assert done.stdout == "" and "19.0.0" in done.stderr


@pytest.mark.parametrize("text, message", [('[tools]\nnode = "22\n', "config.toml:2 is not valid TOML"),
                                           (f'[plugins]\na = "https://me:{SECRET}@a.test/a"\n', "looks like a credential"),
                                           (f'[tools]\n"go:https://me:{SECRET}@a.test" = "1"\n', "looks like a credential"),
                                           (f'[tools."go:https://me:{SECRET}@a.test"]\nversion = "1"\n', "a credential")])
def test_mise_settings_that_are_left_out_are_named(alice, text, message):
    on_path(alice, alice.folder(".local/share/mise/shims"))
    alice.write(".config/mise/config.toml", text)
    assert message in alice.ctl("start").stderr and found(alice, places="~ /etc") == []


SHIM = """#!/bin/sh
for folder in "$PWD" "${PWD%/*}"; do [ -z "$VARIABLE" ] && [ -f "$folder/FILE" ] && VARIABLE=$(cat "$folder/FILE"); done
echo "${VARIABLE:-system}" "$(cat "${ROOT:-$HOME/PLACE}/DATA")"
"""


@pytest.mark.parametrize("manager, root, variable, file, data", [
    ("pyenv", "PYENV_ROOT", "PYENV_VERSION", ".python-version", "versions/a"),
    ("rbenv", "RBENV_ROOT", "RBENV_VERSION", ".ruby-version", "versions/a"),
    ("asdf", "ASDF_DATA_DIR", "ASDF_NODEJS_VERSION", ".tool-versions", "installs/a"),
    ("rustup", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "rust-toolchain.toml", "toolchains/a")])
def test_manager_installed_for_all_users_chooses_alike(alice, srv, manager, root, variable, file, data):
    shim = SHIM.replace("DATA", data).replace("VARIABLE", variable).replace("FILE", file).replace("ROOT", root)
    with system_folder("/opt/manager") as folder:
        system_write(folder / manager, shim.replace("PLACE", f".{manager}"), 0o755)
        on_path(alice, folder)
        alice.write(f".{manager}/{data}", "own")
        system_write(srv / manager / data, "everybody's")
        project = alice.folder("work/app")
        assert same(alice, manager, cwd=project) == "system own"
        alice.write(f"work/{file}", "above")
        assert same(alice, manager, cwd=project) == "above own"
        assert same(alice, manager, cwd=project, env={variable: "set", root: str(srv / manager)}) == "set everybody's"


def test_version_file_that_is_a_link_shares_nothing(alice):
    on_path(alice, alice.folder(".pyenv/shims"))
    alice.link("clone/.python-version", alice.write("private/notes", SECRET))
    project = alice.folder("clone/app")
    assert "may choose another version" in alice.ctl("start", cwd=project).stderr
    assert found(alice, places="~", cwd=project) == []


def test_java_home_is_kept(alice):
    alice.write(".sdkman/candidates/java/21/bin/java", says(21), 0o755)
    alice.link(".sdkman/candidates/java/current", "21")
    env = {"JAVA_HOME": str(alice.home / ".sdkman/candidates/java/current")}
    assert same(alice, "sh", "-c", "$JAVA_HOME/bin/java", env=env) == "21"


def test_java_homes_settings_may_lie_in_etc(alice):
    alice.write("jdk/bin/java", "#!/bin/sh\nls ~/jdk/conf/\n", 0o755)
    alice.link("jdk/conf", "/etc/ld.so.conf.d")
    assert same(alice, "sh", "-c", "$JAVA_HOME/bin/java", env={"JAVA_HOME": str(alice.home / "jdk")})


@pytest.mark.parametrize("kind", ["link", "script"])
def test_another_user_cannot_choose_what_is_shared_of_the_home(alice, bob, srv, kind):
    tool = alice.write("private/bin/tool", says("private"), 0o755)
    alice.write("private/lib/notes", SECRET)
    pointer = srv / "bin/pointer"
    pointer.parent.mkdir()
    pointer.symlink_to(tool) if kind == "link" else system_write(pointer, f"#!{tool}\n", 0o755)
    on_path(alice, pointer.parent)
    for maker, status in (bob, 1), (alice, 0):
        os.lchown(pointer, maker.uid, maker.gid)
        alice.ctl("run", "--", "cat", alice.home / "private/lib/notes", status=status)


def test_homebrew_works_without_its_servers_data(alice):
    with system_folder(BREW.parent):
        system_write(BREW / "Cellar/git/9/bin/git", f"#!/bin/sh\ncat {BREW}/opt/pcre/lib/data\n", 0o755)
        system_write(BREW / "Cellar/pcre/1/lib/data", "brewed\n")
        for link, target in ("bin/git", "../Cellar/git/9/bin/git"), ("opt/pcre", "../Cellar/pcre/1"):
            (BREW / link).parent.mkdir()
            (BREW / link).symlink_to(target)
        for path in "etc/redis.conf", "var/postgres/base", "../notes":
            system_write(BREW / path, SECRET)
        on_path(alice, BREW / "bin")
        assert same(alice, "git") == "brewed"
        alice.start()
        assert found(alice, places="/home") == [] and "Read-only" in alice.fails(f"touch {BREW}/bin/new")
        alice.ctl("stop")


def test_nix_works_without_its_daemon(alice, nix):
    system_write(nix / "store/a-git/bin/git", f"#!{nix}/store/b-sh/bin/sh\ncat {nix}/store/c-data/data\n", 0o555)
    system_write(nix / "store/c-data/data", "from the store\n", 0o444)
    for folder in "store/b-sh/bin", "store/d-profile/bin", "var/nix/daemon-socket":
        (nix / folder).mkdir(parents=True)
    shutil.copy("/bin/sh", nix / "store/b-sh/bin")
    (nix / "store/d-profile/bin/git").symlink_to(nix / "store/a-git/bin/git")
    alice.link(".local/state/nix/profiles/profile", nix / "store/d-profile")
    alice.link(".nix-profile", ".local/state/nix/profiles/profile")
    on_path(alice, ".nix-profile/bin")
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.bind(str(nix / "var/nix/daemon-socket/socket"))
        assert same(alice, "git") == "from the store"
        alice.ctl("run", "--", "sh", "-ec", f"test ! -e {nix}/var/nix/daemon-socket; ! touch {nix}/store/new")
    on_path(alice)
    alice.ctl("run", "--", "test", "!", "-e", nix)


def test_public_installation_anywhere_is_shared(alice, srv):
    system_write(srv / "sdk/bin/git", f"#!/bin/sh\ncat {srv}/sdk/lib/data\n", 0o755)
    system_write(srv / "sdk/lib/data", "installed\n")
    for path in "sdk/etc/settings", "sdk/lib/.env", "other":
        system_write(srv / path, SECRET)
    on_path(alice, srv / "sdk/bin")
    assert same(alice, "git") == "installed"
    alice.start()
    assert found(alice, places="/srv") == []
    alice.ctl("stop")


@pytest.mark.parametrize("folder, mode, reason", [
    ("/srv/scripts", 0o755, "is no bin folder"), ("/srv/open/bin", 0o777, "every user can write"),
    ("/srv/team/bin", 0o750, "not every user can read"), ("/opt/team", 0o750, "not every user can read"),
    ("/home/bob/bin", 0o755, "belongs to a home"), ("/tmp/bin", 0o755, "temporary files")])
def test_folder_that_is_not_shared_is_named_with_its_option(alice, bob, srv, folder, mode, reason):
    bob.home.chmod(0o755)
    Path(folder).parent.mkdir(exist_ok=True)
    with system_folder(folder) as folder:
        system_write(folder / "special", says("special"), 0o755)
        shutil.chown(folder, group="team")
        folder.chmod(mode)
        on_path(alice, folder)
        assert same(alice, "true") == ""
        assert f"run again with --read-only {folder}" in alice.ctl("run", "--", "special", status=127).stderr
        system_write(folder / "git", says("theirs"), 0o755)
        said = alice.ctl("run", "--", "true").stderr
        assert f"git is /usr/bin/git inside, not {folder}/git" in said and reason in said and f"--read-only {folder}" in said
        assert same(alice, "git", options=["--read-only", folder]) == "theirs"
        alice.env["PATH"] = f"/usr/bin:{folder}"
        assert same(alice, "git", "--version").startswith("git version")


def test_snap_is_explained(alice, srv):
    snap = srv / "snap"
    system_write(snap / "bin/special", says("snap"), 0o755)
    on_path(alice, snap / "bin")
    assert "snaps cannot run" in alice.ctl("run", "--", "special", status=127).stderr
    (snap / "bin/git").symlink_to("/usr/bin/true")
    said = alice.ctl("run", "--", "true").stderr
    assert "git is /usr/bin/git inside" in said and "snaps cannot run" in said and "--read-only" not in said


def test_link_in_a_system_folder_is_followed_or_named(alice, srv):
    with system_folder("/opt/links") as links:
        on_path(alice, links)
        (links / "git").symlink_to(alice.write("apps/git", says("linked"), 0o755))
        assert same(alice, "git") == "linked"
        (links / "make").symlink_to(system_write(srv / "make", says("private"), 0o750, group="team"))
        assert f"make is /usr/bin/make inside, not {links}/make" in alice.ctl("run", "--", "true").stderr
        assert same(alice, "make", options=["--read-only", srv / "make"]) == "private"


def test_relative_folder_stays_on_path(alice):
    alice.write("project/node_modules/.bin/git", says("local"), 0o755)
    assert same(alice, "sh", "-c", "git", env={"PATH": "node_modules/.bin:/usr/bin"}) == "local"
    alice.write("bin/git", says("own"), 0o755)
    assert same(alice, "bash", "-c", "git", env={"PATH": "~/bin:/usr/bin"}) == "own"


def test_folder_of_another_sandbox_is_named(alice):
    alice.write("other/bin/git", says("other"), 0o755)
    alice.start(cwd=alice.home / "other")
    on_path(alice, "other/bin")
    assert "git is /usr/bin/git inside" in alice.ctl("run", "--", "true").stderr


@pytest.mark.skipif(not UV.exists(), reason="uv comes from conda-forge, which needs micromamba")
def test_environment_finds_the_python_of_a_uv_outside_the_home(alice):
    pythons = ".local/share/uv/python"
    alice.write(f"{pythons}/cpython-3.13.1-linux-x86_64-gnu/bin/python3.13", says("managed"), 0o755)
    alice.link(f"{pythons}/cpython-3.13-linux-x86_64-gnu", alice.home / pythons / "cpython-3.13.1-linux-x86_64-gnu")
    alice.link("project/.venv/bin/python", alice.home / pythons / "cpython-3.13-linux-x86_64-gnu/bin/python3.13")
    assert ".venv/bin/python leads nowhere inside" in alice.ctl("run", "--", "true").stderr
    on_path(alice, UV)
    assert same(alice, ".venv/bin/python") == "managed"


@pytest.mark.parametrize("activated", [False, True])
def test_link_in_the_workspace_chooses_no_share_and_no_advice(alice, srv, activated):
    targets = {"python": alice.write("private/bin/tool", says(SECRET), 0o755),
               "git": system_write(srv / "sdk/bin/tool", says(SECRET), 0o755)}
    alice.write("project/.venv/pyvenv.cfg", f"home = {alice.home}/private/bin\n")
    for name, target in targets.items():
        alice.link(f"project/.venv/bin/{name}", target)
    on_path(alice, *["project/.venv/bin"] * activated)
    said = alice.ctl("start").stderr
    assert ("bin/git leads nowhere inside" in said) == activated and said.count("bin/python leads nowhere inside") == 1
    said += alice.ctl("exec", "--", ".venv/bin/python", status=127).stderr
    assert "a sandbox may have made;" in said and "private" not in said and found(alice, places="~ /srv") == []


def test_link_of_a_sandbox_that_has_gone_shares_nothing_outside_the_home(alice, srv):
    tool = system_write(srv / "sdk/bin/tool", says(SECRET), 0o755)
    earlier = system_write(srv / "app/bin/own", says("own"), 0o755).parent
    shutil.chown(earlier, "alice")
    plant = f"cd bin; ln -s {tool} git; echo '#!{tool}' >make; chmod +x make"
    alice.ctl("run", "--", "sh", "-ec", plant, cwd=earlier.parent)
    on_path(alice, earlier)
    said = alice.ctl("start").stderr
    assert "bin/git leads nowhere inside" in said and "bin/make leads nowhere inside" in said and "sdk" not in said
    assert alice.sh("own") == "own\n" and found(alice, places="/srv") == []
    alice.ctl("stop")


def test_program_that_came_later_gets_its_command(alice):
    alice.start()
    alice.write("sdk/bin/special", "#!/bin/sh\ncat ~/sdk/lib/data\n", 0o755)
    alice.write("sdk/lib/data", "installed\n")
    alice.write("sdk/etc/npmrc", SECRET)
    on_path(alice, "sdk/bin")
    for argv in ["special"], ["sh", "-c", "cd . && special --help"]:
        said = alice.ctl("exec", "--", *argv, status=127).stderr
        assert f"`sandboxctl mount project --read-only {alice.home}/sdk/bin && " in said
    alice.run("sh", "-ec", said.split("`")[1].replace("sandboxctl", CTL))
    assert found(alice, places="~") == []
    assert f"has it as {alice.home}/sdk/bin/special" in alice.ctl("exec", "--", "special", status=127).stderr
    assert alice.sh("~/sdk/bin/special") == "installed\n"


def test_sandbox_that_has_an_older_path_says_so(alice):
    alice.start()
    alice.write("newer/bin/git", says("newer"), 0o755)
    alice.link("newer/bin/make", "/usr/bin/make")
    on_path(alice, "newer/bin")
    told = f"git is /usr/bin/git inside, not {alice.home}/newer/bin/git"
    for argv in ["exec", "--", "git", "--version"], ["exec", "--", "sh", "-c", "true; git --version"], ["shell"]:
        assert told in alice.ctl(*argv).stderr
    for argv in ["--", "make"], ["--", "/usr/bin/git"], ["--env", "PATH=/bin", "--", "git"]:
        assert alice.ctl("exec", *argv, "--version").stderr == ""
    assert same(alice, "git") == "newer"


def test_environment_that_was_activated_later_is_named(alice):
    alice.start()
    alice.run("python3", "-m", "venv", "--without-pip", ".venv")
    on_path(alice, "project/.venv/bin")
    assert f"not {alice.project}/.venv/bin/python3" in alice.ctl("exec", "--", "python3", "-V").stderr
    alice.link("project/.venv/bin/special", "python3")
    assert f"has it as {alice.project}/.venv/bin/special" in alice.ctl("exec", "--", "special", status=127).stderr


def test_other_causes_of_127_get_no_advice(alice):
    alice.write("bin/failing", "#!/bin/sh\nexit 127\n", 0o755)
    on_path(alice, "bin")
    assert alice.ctl("run", "--", "failing", status=127).stderr == ""
    assert "host" not in alice.ctl("run", "--", "no-such-program", status=127).stderr


def test_image_lacks_the_hosts_programs(dave):
    assert "with an image has none" in dave.ctl("run", "--image", "debian", "--", "java", status=127).stderr


def start_on_terminal(user, *argv):
    return pexpect.spawn(CTL, ["start", "--detach", *argv], cwd=user.project, env=user.env, preexec_fn=user.become,
                         encoding="utf-8", timeout=60).read()


@pytest.mark.parametrize("file, template", [("pom.xml", "java"), ("build.gradle.kts", "java"), ("go.mod", "go")])
def test_start_detects_the_project_only_on_a_terminal(alice, file, template):
    alice.write(f"project/{file}", "")
    alice.write("project/package.json", "{}")
    assert f"has {file}, so 'project' has the template {template}" in start_on_terminal(alice)
    assert alice.json("status")["template"] == template and "template" not in start_on_terminal(alice)
    assert alice.start("script")["template"] == "base" and "template" not in start_on_terminal(alice, "script")


def test_start_leaves_the_choice_to_the_option_and_the_projects_file(alice):
    alice.write("project/pom.xml", "")
    assert "template" not in start_on_terminal(alice, "chosen", "--template", "c")
    alice.write("project/.sandbox.conf", "[Sandbox]\nExtends=c\n")
    alice.ctl("trust", "--yes")
    assert "template" not in start_on_terminal(alice, "filed")
    assert [sandbox["allow"] for sandbox in alice.json("list")] == [[], []]

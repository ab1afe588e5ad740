"""`start --devcontainer`, with files in the shapes that public projects use."""
import gzip
import io
import json
import re
import tarfile
import time
from pathlib import Path

import pexpect
import pytest

from engines import Redirecting, hasten, slowly
from harness import CTL, eventually
from images import busybox_root, entry, remove_built, symlink, tar
from sites import CLIENTS
from test_ports import get

INSTALL = '#!/bin/sh\n' \
    'echo "{name} $VERSION $_ND_WORD $_REMOTE_USER:$_REMOTE_USER_HOME $_CONTAINER_USER $TOOL" >>/installed\n'
OPTIONS = {"version": {"type": "string", "default": "latest"}, "2nd-word": {"type": "boolean", "default": False}}
WEB_DOCKERFILE = """ARG VARIANT=absent
FROM ${VARIANT} AS base
RUN useradd --create-home --uid 1500 vscode
FROM base AS development
RUN curl -sSf http://allowed.test/postgresql.tar | tar -C / -xf -
RUN install -d -o vscode -m 700 /var/lib/postgresql
COPY busybox /usr/local/bin/
ENV PATH=/opt/pg/bin:$PATH PGDATA=/var/lib/postgresql/data
"""
WEB = """{
  // As the templates for editors have it.
  "name": "Web",
  "build": {"dockerfile": "Dockerfile", "target": "development", "args": {"VARIANT": "debian"}},
  "remoteUser": "vscode",
  "containerEnv": {"PGDATABASE": "postgres"},
  "mounts": ["source=${localWorkspaceFolderBasename}-db,target=/var/lib/postgresql,type=volume"],
  "forwardPorts": [8100],
  "postCreateCommand": "initdb",
  "postStartCommand": "pg_ctl start -l /tmp/db.log && psql -c 'create table if not exists visits (n serial)'",
  "postAttachCommand": {"server": "busybox httpd -f -p 127.0.0.1:8100"},
}
"""
VISIT = """#!/bin/sh
printf 'Content-Type: text/plain\\r\\n\\r\\n'
psql -qtAc 'insert into visits default values returning n'
"""
COMPOSE = """services:
  app:
    build: .
    command: sleep 1d
    stop_signal: SIGKILL
    volumes: ["..:/workspaces/project"]
  db:
    image: ghcr.io/team/base
    command: sh -c "echo rows >/tmp/index.html; exec httpd -f -p 5432 -h /tmp"
    stop_signal: SIGKILL
  unused:
    image: ghcr.io/team/absent
"""


def describe(user, **settings):
    return user.write("project/.devcontainer/devcontainer.json", json.dumps(settings))


def feature_files(name, script="", **metadata):
    return {"install.sh": INSTALL.format(name=name) + script,
            "devcontainer-feature.json": json.dumps({"id": name, "version": "1.0.0", "options": OPTIONS} | metadata)}


def publish(registry, name, script="", **metadata):
    files = feature_files(name, script, **metadata)
    registry.add_feature(f"team/{name}", tar(entry("./"), *(entry(f"./{path}", text) for path, text in files.items())))


def local_feature(user, name, script="", **metadata):
    for path, text in feature_files(name, script, **metadata).items():
        user.write(f"project/.devcontainer/{name}/{path}", text)


def start(user, *argv, **options):
    return user.ctl("start", "--devcontainer", "--yes", *argv, **options)


@pytest.fixture
def ghcr(far):
    return Redirecting(far, "ghcr.io", "ghcr.io", "pkg-containers.githubusercontent.com")


def postgresql_archive():
    top = CLIENTS / "postgresql"
    if not top.exists():
        pytest.skip("PostgreSQL comes from conda-forge, which needs micromamba")
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for pattern in "bin/postgres", "bin/initdb", "bin/psql", "bin/pg_ctl", "lib/*.so*", "share/[!dlm]*":
            for path in top.glob(pattern):
                archive.add(path, "opt/pg" / path.relative_to(top))
        # It looks for its files where it was installed.
        prefix = re.search(rb"/([\w/.-]+)/share\0", (top / "bin/initdb").read_bytes())[1].decode()
        archive.addfile(symlink(prefix, "/opt/pg")[0])
    return packed.getvalue()


@pytest.mark.heavy
def test_web_project_comes_up_stops_when_idle_and_serves_the_next_visit(dave, far):
    far.pages["/postgresql.tar"] = postgresql_archive()
    dave.write("project/.devcontainer/devcontainer.json", WEB)
    dave.write("project/.devcontainer/Dockerfile", WEB_DOCKERFILE)
    dave.write("project/.devcontainer/busybox", Path("/bin/busybox").read_bytes(), 0o755)
    dave.write("project/cgi-bin/visit", VISIT, 0o755)
    try:
        told = start(dave).stderr
        assert "let the build reach   allowed.test" in told and "is at localhost:8100" in told
        assert get(dave, "localhost:8100/cgi-bin/visit") == "1\n"
        dave.ctl("set", "--auto-stop", "2s")
        for visit in 2, 3:
            eventually(lambda: dave.state() == "stopped", 60)
            assert get(dave, "localhost:8100/cgi-bin/visit") == f"{visit}\n"
        assert dave.json("status")["allow"] == []
    finally:
        remove_built(dave)


@pytest.mark.every_release
def test_features_are_installed_in_order_with_their_options(builder, ghcr, far):
    publish(ghcr, "a-late", installsAfter=["ghcr.io/team/tool", "ghcr.io/team/not-wanted"],
            postCreateCommand="echo feature >>~/order")
    publish(ghcr, "tool", "wget -qO /fetched http://allowed.test/\n# http://unlisted.test/\n",
            dependsOn={"ghcr.io/team/needed:1": {"version": "7"}},
            containerEnv={"TOOL": "/tool", "PATH": "/tool/bin:${PATH}"},
            entrypoint="id -u >>/entered",
            mounts=[{"source": "tool-${devcontainerId}", "target": "/state", "type": "volume"}])
    publish(ghcr, "needed")
    publish(ghcr, "z-first")
    local_feature(builder, "own", privileged=True, entrypoint="touch /privileged")
    describe(builder, image="base", remoteUser="dev", overrideFeatureInstallOrder=["ghcr.io/team/z-first"],
             postCreateCommand="echo file >>~/order",
             features={"ghcr.io/team/a-late:1": {}, "ghcr.io/Team/tool:1": {"version": "it's $2", "2nd-word": True},
                       "./own": "3", "ghcr.io/team/z-first:1": True, "ghcr.io/team/off:1": False})
    told = start(builder).stderr
    assert "let the build reach   allowed.test\n" in told and "privileged of ./own" in told
    assert builder.sh("cat /installed").splitlines() == [
        "z-first latest false dev:/home/dev root ", "own 3 false dev:/home/dev root ", "needed 7 false dev:/home/dev root ",
        "tool it's $2 true dev:/home/dev root /tool", "a-late latest false dev:/home/dev root /tool"]
    assert builder.sh("cat ~/order; sort -u /entered; touch /state/a; "
                      "test -s /fetched -a ! -e /privileged -a ! -e /tmp/feature; "
                      "echo $PATH | grep -o /tool/bin") == "feature\nfile\n0\n/tool/bin\n"


@pytest.mark.all_walls
def test_an_account_and_a_volume_behind_each_wall(builder):
    describe(builder, image="base", remoteUser="dev", mounts=["source=state,target=/state,type=volume"],
             postStartCommand="echo started >>/state/log")
    builder.ctl("start", "--devcontainer", "--yes")
    assert builder.sh("cat /state/log; id -u dev") == f"started\n{builder.uid}\n"


def test_the_images_label_account_and_volumes(builder, ghcr):
    label = [{"remoteUser": "dev", "containerEnv": {"A": "label", "B": "label"},
              "postStartCommand": "echo label >>~/starts"}]
    ghcr.add("team/node", busybox_root(
        entry("etc/passwd", "root:x:0:0::/root:/bin/sh\ndev:x:1500:1500::/home/dev:/bin/sh\n"),
        entry("etc/group", "root:x:0:\ndev:x:1500:\ntools:x:999:dev\n"), entry("home/dev/.profile", "own", uid=1500),
        entry("tools/", gid=999, mode=0o775), entry("app/node_modules/", uid=1500),
        entry("app/node_modules/left-pad", "pad")),
        Labels={"devcontainer.metadata": json.dumps(label)}, Env=["PATH=/bin", "OPTIONS=-a"])
    builder.write("project/index.js", "code")
    describe(builder, image="ghcr.io/team/node", workspaceFolder="/app", containerEnv={"B": "file"},
             workspaceMount="source=${localWorkspaceFolder},target=/app,type=bind,consistency=cached",
             remoteEnv={"OPTIONS": "${containerEnv:OPTIONS} -b"}, postStartCommand="date +%h%% | tr -d A-Za-z >>~/starts",
             initializeCommand=f"touch {builder.home}/ran", postCreateCommand="sudo chown dev node_modules /home/dev/.cache",
             mounts=["source=modules,target=${containerWorkspaceFolder}/node_modules,type=volume",
                     {"source": "cache", "target": "/home/dev/.cache", "type": "volume"}, "source=/,target=/host,type=bind"])
    builder.ctl("volume", "create", "cache")
    assert re.findall("adds a command: (.*)", start(builder).stderr) == ["echo label >>~/starts"]
    builder.ctl("stop")
    assert builder.sh("echo $A $B $OPTIONS; cat ~/starts ~/.profile /app/index.js node_modules/left-pad") == \
        "label file -a -b\nlabel\n%\nlabel\n%\nowncodepad"
    builder.sh("touch /tools/new node_modules/new ~/.cache/new; test -e /home/dev/.cache/new -a ! -e /host")
    assert not any((builder.project / "node_modules").iterdir()) and not (builder.home / "ran").exists()
    assert [row["sandboxes"] for row in builder.json("volume", "list") if row["name"] == "cache"] == [[]]

    # The import carries the same, and a further sandbox finds the volumes as they were left.
    builder.template("imported", builder.ctl("policy", "import", ".devcontainer/devcontainer.json").stdout)
    builder.ctl("stop")
    builder.start("second", "--template", "imported")
    assert builder.sh("echo $A $B; ls /app/node_modules; cat ~/starts", "second") == "label file\nleft-pad\nnew\nlabel\n%\n"


def test_commands_for_root_run_as_root(builder):
    describe(builder, image="base", onCreateCommand="mkdir /etc/made && touch /workspaces/project/made")
    start(builder)
    assert builder.sh("stat -c %U /etc/made") == "root\n" and (builder.project / "made").stat().st_uid == builder.uid


def test_nothing_is_fetched_or_run_before_trust_which_is_asked_once(builder, far):
    registry = Redirecting(far, "index.test", "index.test", "sibling.test")
    publish(registry, "tool")
    settings = {"image": "base", "features": {"index.test/team/tool:1": {}}, "postCreateCommand": "touch ran \x1b[2J"}
    describe(builder, **settings)
    told = builder.refused("start", "--devcontainer")
    assert "index.test/team/tool:1" in told and "touch ran" in told and "--yes" in told and "\x1b" not in told

    def answer(word):
        session = pexpect.spawn(CTL, ["start", "--devcontainer", "--detach"], cwd=builder.project, env=builder.env,
                                preexec_fn=builder.become, encoding="utf-8", timeout=120)
        session.expect(r"Trust it\?")
        session.sendline(word)
        assert "Trust" not in session.read()
        return session.wait()
    assert answer("n") == 125 and far.lookups == [] and not (builder.project / "ran").exists()
    assert answer("y") == 0 and (builder.project / "ran").exists()
    assert builder.ctl("start", "--devcontainer").stderr == ""
    builder.ctl("start", "second", "--devcontainer")

    # A sandbox can write to the file.
    describe(builder, **settings | {"postStartCommand": "wget http://unlisted.test/"})
    assert "has changed since" in builder.ctl("start", "project", "--devcontainer").stderr
    assert "! let the sandbox reach unlisted.test" in builder.refused("start", "third", "--devcontainer")
    assert builder.json("status", "project")["allow"] == [] and "unlisted.test" not in far.lookups
    eventually(lambda: time.time() > builder.json("status", "project")["created"] + 1)
    describe(builder, **settings | {"postStartCommand": "true"})
    builder.ctl("start", "third", "--devcontainer", "--yes")
    assert "has changed since" in builder.ctl("start", "project", "--devcontainer").stderr
    assert builder.ctl("start", "third", "--devcontainer").stderr == ""


def test_a_project_supplies_no_program_for_the_host(builder, ghcr):
    files = feature_files("tool")
    ghcr.add_feature("team/tool", gzip.compress(tar(*(entry(path, text) for path, text in files.items()))))
    ghcr.add_feature("team/large",
                     gzip.compress(tar(entry("devcontainer-feature.json", "{}"), entry("a.sh", "#" * 5_000_000))))
    ghcr.add_feature("team/huge", bytes(65 << 20))
    for name in "skopeo", "gzip":
        builder.write(f"project/bin/{name}", f"#!/bin/sh\ntouch {builder.home}/ran\n", 0o755)
    builder.env["PATH"] = f"{builder.project}/bin:bin:{builder.env['PATH']}"
    for name, told in ("tool", "needs your trust"), ("large", "4 MiB"), ("huge", "at most 64 MiB"):
        describe(builder, image="base", features={f"ghcr.io/team/{name}:1": {}})
        assert told in builder.refused("start", "--devcontainer")
    assert not (builder.home / "ran").exists()
    builder.run("skopeo")
    assert (builder.home / "ran").exists()


def test_what_a_sandbox_can_change_about_a_build_needs_trust_again(builder):
    builder.write("project/config/credentials/production.key", "dummy-secret")
    builder.write("project/config/credentials/sources.list", "")
    builder.write("project/.devcontainer/Dockerfile", "FROM base\nCOPY . /etc/apt/\n")
    settings = {"postCreateCommand": "true || apt-get update", "build": {"dockerfile": "Dockerfile"}}
    describe(builder, **settings)
    start(builder)
    settings["build"] |= {"context": "../config/credentials", "args": {"A": "b"}}
    describe(builder, **settings)
    told = builder.refused("start", "second", "--devcontainer")
    assert "!   with the files in   config/credentials\n!   with the argument   A=b\n" in told
    start(builder, "second")
    assert builder.sh("test -e /etc/apt/sources.list; cat /etc/apt/production.key || true", "second") == ""
    builder.write("project/config/credentials/sources.list", "deb http://unlisted.test/ ./\n")
    assert "! let the sandbox reach unlisted.test" in builder.refused("start", "third", "--devcontainer")


def test_build_alone_serves_an_imported_template(builder):
    builder.write("project/docker/Dockerfile", "FROM base\nARG WHO\nCOPY page /\nRUN echo $WHO >>/page\n")
    builder.write("project/page", "page\n")
    builder.write("project/.devcontainer/api/devcontainer.json", json.dumps(
        {"dockerFile": "../../docker/Dockerfile", "context": "../..", "build": {"args": {"WHO": "${localEnv:WHO:all}"}}}))
    imported = builder.ctl("policy", "import", ".devcontainer/api/devcontainer.json")
    assert "`sandboxctl image build --devcontainer .devcontainer/api/devcontainer.json`" in imported.stderr
    builder.ctl("image", "build", "--devcontainer", "--yes", env={"WHO": "dummy-secret"})
    builder.template("imported", imported.stdout)
    assert builder.ctl("run", "--template", "imported", "--", "cat", "/page").stdout == "page\nall\n"


def test_what_cannot_be_started_is_explained(builder, ghcr):
    assert "has no .devcontainer/devcontainer.json" in start(builder, status=125).stderr
    builder.link("project/.devcontainer.json", builder.write("private/other.json", '{"image": "base"}'))
    assert "leads out of the project" in start(builder, status=125).stderr
    (builder.project / ".devcontainer.json").unlink()
    for name in "a", "b":
        builder.write(f"project/.devcontainer/{name}/devcontainer.json", '{"image": "base"}')
    assert "choose one" in start(builder, status=125).stderr
    local_feature(builder, "one", installsAfter=["./two"])
    local_feature(builder, "two", dependsOn={"./one": {}})
    local_feature(builder, "failing", "exit 4\n")
    builder.link("project/.devcontainer/linked", builder.folder("private"))
    builder.write("private/devcontainer-feature.json", "{}")
    for feature, told in [("./two", "wait for each other"), ("./linked", "outside the project"), ("./absent", "cannot find"),
                          ("https://allowed.test/a.tgz", "neither in a registry"), ("ghcr.io/team/absent:1", "cannot pull"),
                          ("./failing", "exit status 4")]:
        describe(builder, image="base", features={feature: {}})
        assert told in start(builder, status=125).stderr
    assert "leave --image" in start(builder, "--image", "base", status=125).stderr and builder.json("list") == []
    builder.start()
    assert "was not made from this dev container" in start(builder, status=125).stderr


@pytest.mark.debian13
def test_compose_runs_in_a_virtual_machine(builder, ghcr, vm):
    ghcr.add("team/base", busybox_root())
    publish(ghcr, "tool", containerEnv={"TOOL": "/tool"})
    builder.write("project/.devcontainer/compose.yaml", COMPOSE)
    builder.write("project/.devcontainer/Dockerfile", "FROM ghcr.io/team/base\n")
    builder.write("project/index.html", "page\n")
    describe(builder, dockerComposeFile="compose.yaml", service="app", runServices=["db"],
             features={"ghcr.io/team/tool:1": "2"},
             workspaceFolder="/workspaces/${localWorkspaceFolderBasename}", forwardPorts=[3000, "db:5432"],
             remoteEnv={"MODE": "it's ${containerEnv:TOOL}"}, postAttachCommand="httpd -f -p 127.0.0.1:3000",
             postCreateCommand="{ cat /installed; echo $MODE; wget -qO- db:5432; } >made")
    client = builder.spawn("start", "--devcontainer", "--yes")
    eventually(lambda: client.poll() is not None or [row for row in builder.json("list") if row["state"] == "running"])
    hasten(builder)
    told = client.communicate()[1]
    assert client.returncode == 0 and "let the sandbox reach @ghcr\n" in told, told
    status = builder.json("status")
    assert (status["isolation"], status["containers"]) == ("vm", True)
    assert (builder.project / "made").read_text() == "tool 2 false root:/root root /tool\nit's /tool\nrows\n"
    eventually(lambda: get(builder, "localhost:3000") == "page\n", 40)
    eventually(lambda: get(builder, "localhost:5432") == "rows\n", 40)
    assert slowly(builder, "devcontainer exec pwd") == "/workspaces/project\n"

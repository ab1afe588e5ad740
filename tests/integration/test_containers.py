"""--containers: a Docker engine of the sandbox's own, in its virtual machine."""
import json
import re
from pathlib import Path

import pytest

from engines import Redirecting, hasten, slowly
from guest_programs import started
from harness import eventually, host
from images import busybox_root, entry, symlink, tar
from saved import check_five_forks, resident_start
from sites import CLIENTS, Site
from testhost import HELLO, OTHER_V4

ASK = "curl -sS -m 100 --unix-socket /var/run/docker.sock http://engine/version"
# Takes its socket as dockerd does, answers one request with its own ID, and dies.
MORTAL_ENGINE = """#!/usr/bin/python3
import os, socket
assert os.environ["LISTEN_PID"] == str(os.getpid()) and os.getuid() == 0
socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"READY=1", os.environ["NOTIFY_SOCKET"])
listener = socket.socket(fileno=3)
listener.setblocking(True)
client, _ = listener.accept()
client.recv(4096)
client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\nengine %d" % os.getpid())
os.kill(os.getpid(), 9)
"""
READY_CONTAINERD = """#!/usr/bin/python3
import os, socket, time
open("/run/containerd.pid", "w").write(str(os.getpid()))
socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"READY=1", os.environ["NOTIFY_SOCKET"])
time.sleep(600)
"""
BROKEN_ENGINE = """#!/bin/sh
echo 'time="now" level=info msg="Starting up"'
echo 'failed to start daemon: no bridge' >&2
exit 1
"""
COMPOSE = """services:
  db:
    image: redis
    command: redis-server --protected-mode no --dir /data --save 3600 1
    ports: ["6379:6379"]
    volumes: ["data:/data"]
  app:
    image: app
    command: sh /work/tests.sh
    depends_on: [db]
    volumes: [".:/work"]
volumes:
  data:
"""
DOCKERFILE = """FROM ghcr.io/team/base
RUN fetch index.test /open/build >/fetched
"""
# Busybox's wget would accept any certificate.
FETCH = """#!/bin/sh
printf 'GET %s HTTP/1.0\\r\\nHost: %s\\r\\n\\r\\n' $2 $1 | openssl s_client -quiet -verify_return_error -connect $1:443
"""
APP_TESTS = f"""cd /work
until redis-cli -h db ping; do sleep 1; done
redis-cli -h db set answer 42 && redis-cli -h db get answer >answer
cp /fetched built
wget -qO listed http://allowed.test/
wget -qO- http://unlisted.test/ >by-name 2>&1
wget -qO- http://{OTHER_V4}/ >by-address 2>&1
fetch index.test /open/run >inspected
fetch index.test /closed >refused
SSL_CERT_FILE=/etc/ssl/cert.pem fetch index.test /open/run >distrusted 2>&1
cp $SSL_CERT_FILE list
"""


def programs_layer(*programs):
    """Has the programs in /bin, and the libraries that they need."""
    search = ":".join(map(str, CLIENTS.glob("lib*/usr/lib/*-linux-gnu")))
    needs = host("ldd", *programs, env={"LD_LIBRARY_PATH": search, "PATH": "/usr/bin"})
    assert "not found" not in needs
    files = {f"bin/{Path(path).name}": path for path in programs}
    files |= {f"usr/lib/{name}": path for name, path in re.findall(r"(\S+) => (\S+)", needs)}
    files |= {path[1:]: path for path in re.findall(r"^\t(/\S+)", needs, re.MULTILINE)}
    return tar(*(entry(name, Path(path).read_bytes(), mode=0o755) for name, path in files.items()))


def own_authority():
    return host("openssl", "req", "-x509", "-nodes", "-newkey", "ed25519", "-subj", "/CN=Image", "-keyout", "/dev/null")


def images_publish(far, authority):
    redis = CLIENTS / "redis-tools/usr/bin"
    base = [busybox_root(entry("bin/fetch", FETCH, mode=0o755), entry("etc/ssl/cert.pem", authority)),
            programs_layer("/usr/bin/openssl", redis / "redis-cli", redis / "redis-check-rdb")]
    hub = Redirecting(far, "registry-1.docker.io", "auth.docker.io", "production.cloudfront.docker.com")
    hub.add("library/redis", *base, tar(symlink("bin/redis-server", "redis-check-rdb")))
    Redirecting(far, "ghcr.io", "ghcr.io", "pkg-containers.githubusercontent.com").add("team/base", *base)


def check_results(user, far, authority):
    found = {path.name: path.read_text() for path in user.project.iterdir()}
    assert found["answer"] == "42\n" and (user.project / "answer").stat().st_uid == user.uid
    assert found["listed"] == HELLO
    assert "bad address" in found["by-name"] and "unlisted.test" not in far.lookups
    assert "can't connect" in found["by-address"] and OTHER_V4 not in far.connections
    assert found["built"].endswith(HELLO) and found["inspected"].endswith(HELLO) and " 403 " in found["refused"]
    assert "certificate verify failed" in found["distrusted"] and authority in found["list"]


def check_built_image(user):
    """The step's layer has what it wrote, and the image has none of our variables."""
    image, = json.loads(user.sh("docker image inspect app"))
    assert image["Config"]["Env"] == ["PATH=/bin"]
    assert user.sh(f"cd {image['GraphDriver']['Data']['UpperDir']}; find . ! -type d -o -name 'sandbox*'",
                   "--root") == "./fetched\n"


def check_forks(user):
    """The container goes on in each, with what it has only in its memory."""
    def container_answers(name):
        script = f"exec 3<>/dev/tcp/127.0.0.1/6379; printf 'APPEND answer -{name}\\nGET answer\\nQUIT\\n' >&3; cat <&3"
        assert f"42-{name}" in user.ctl("exec", name, "--", "bash", "-ec", script).stdout.split()
    user.ctl("snapshot", "project", "engine", "--memory")
    user.ctl("fork", "project@engine", "copy")
    resident_start(user, "copy")
    names = check_five_forks(user, "copy", container_answers)
    user.ctl("rm", "--force", "--purge", "copy", *names)


def tasks(user):
    return user.json("status")["usage"]["tasks"]


@pytest.fixture
def hosts_settings():
    """No engine that read them would start."""
    path = Path("/etc/docker/daemon.json")
    path.write_text("nonsense")
    yield
    path.unlink()


@pytest.mark.debian13
def test_compose_project_runs_its_tests_under_the_rules(alice, far, vm, hosts_settings):
    """One story, because each start of an emulated engine takes half a minute."""
    authority = own_authority()
    images_publish(far, authority)
    for name, text in {"compose.yaml": COMPOSE, "Dockerfile": DOCKERFILE, "tests.sh": APP_TESTS}.items():
        alice.write(f"project/{name}", text)
    rules = ["@dockerhub", "@ghcr", "allowed.test", "GET index.test/open/**"]
    alice.start("--isolation", "vm", "--containers", "--publish", "6379", *(f"--allow={rule}" for rule in rules))
    alice.fails("pgrep dockerd")

    hasten(alice)
    slowly(alice, "docker build -t app . && docker compose run --rm app")
    check_results(alice, far, authority)
    check_built_image(alice)
    assert alice.run("busybox", "nc", "127.0.0.1", "6379", input="GET answer\nQUIT\n").stdout.split() == ["$2", "42", "+OK"]
    assert slowly(alice, "docker exec project-db-1 fetch index.test /open/exec").endswith(HELLO)
    assert tasks(alice) > 0
    contained = started(alice, "redis-cli -h db set answer 42")
    assert (contained["program"], contained["cwd"], contained["exit_status"]) == ("/bin/redis-cli", "/work", 0)

    check_forks(alice)

    # Redis saves only when it is stopped in good order.
    alice.ctl("stop")
    alice.ctl("start")
    hasten(alice)
    script = "docker run --rm --pull never -v project_data:/data app redis-check-rdb /data/dump.rdb"
    assert "1 keys read" in slowly(alice, script)
    eventually(lambda: tasks(alice) == 0)
    alice.sh("pgrep dockerd")
    alice.ctl("set", "--auto-stop", "3s")
    eventually(lambda: alice.state() == "suspended", 30)


def test_client_learns_why_there_is_no_engine_and_each_use_tries_again(dave, vm):
    dave.write("project/broken", BROKEN_ENGINE, 0o755)
    dave.write("project/ready", READY_CONTAINERD, 0o755)
    dave.write("project/mortal", MORTAL_ENGINE, 0o755)
    dave.start("--image", "debian", "--isolation", "vm", "--containers")
    assert "install it inside" in dave.ctl("exec", "--", "docker", "ps", status=127).stderr
    assert "no dockerd" in (said := dave.sh(ASK)) and "sudo apt-get install docker.io" in said
    said = dave.sh(f"sudo cp broken /usr/sbin/dockerd; {ASK}")
    assert said.startswith("dockerd did not start: failed to start daemon: no bridge. Its log is /var/log/dockerd.log")
    dave.sh("sudo cp mortal /usr/sbin/dockerd; sudo cp broken /usr/bin/containerd")
    eventually(lambda: dave.sh(ASK).startswith("containerd did not start: failed to start daemon"), 60)
    dave.sh("sudo cp ready /usr/bin/containerd")
    first = eventually(lambda: re.fullmatch(r"engine \d+", dave.sh(ASK)), 60)[0]
    assert re.fullmatch(r"engine \d+", second := dave.sh(ASK)) and second != first
    eventually(lambda: dave.sh("test -e /proc/$(cat /run/containerd.pid) || echo gone") == "gone\n", 60)


def test_container_registries_are_for_pulling(alice, far):
    hosts = {"@dockerhub": "registry-1.docker.io", "@ghcr": "ghcr.io"}
    sites = [Site(far, name, key=None) for name in hosts.values()]
    curl = "curl -sS -o /dev/null -w %{http_code}"
    alice.start()
    for site, (rule, name) in zip(sites, hosts.items()):
        site.pages["/v2/"] = b"{}"
        alice.fails(f"{curl} https://{name}/v2/")
        alice.ctl("allow", "project", rule)
        assert alice.sh(f"{curl} https://{name}/v2/; {curl} -d layer https://{name}/v2/a/blobs/uploads/") == "200403"
        assert not site.uploads()


def test_failing_docker_is_followed_by_the_options_that_it_needs(alice):
    alice.write("project/bin/docker", "#!/bin/sh\ntest $1 = --version\n", 0o755)
    path = "PATH=$PWD/bin; "
    said = alice.ctl("run", "--", "sh", "-c", path + "docker ps", status=1).stderr
    assert "run again with --isolation vm --containers" in said
    alice.start()
    assert "`sandboxctl set project --isolation vm --containers`" in alice.fails(path + "docker ps")
    assert alice.ctl("exec", "--", "sh", "-c", path + "docker --version").stderr == ""
    assert alice.fails("false") == ""

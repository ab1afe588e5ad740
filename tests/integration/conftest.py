import os
import re
import shutil
import time
from pathlib import Path

import pytest

import admin
from api import Api
from harness import STATE, User, eventually, host, leftovers
from images import busybox_root, entry, import_image, remove_built
from testhost import TestHost

ACCOUNTS = {"alice": "sandbox,team", "bob": "sandbox", "carol": "", "dave": "sandbox"}
KERNEL = Path("/opt/clients/kernel/boot/vmlinuz")
RUNSC = Path("/opt/clients/runsc/runsc")
SLOW = set(Path(__file__).with_name("slow.txt").read_text().splitlines())
WALLS = ["namespaces", "gvisor", "vm"]


@pytest.fixture(scope="session", autouse=True)
def machine():
    host("groupadd", "team")
    if os.path.exists("/dev/fuse"):  # the instance's own node, with the mode that udev would give it
        os.chmod("/dev/fuse", 0o666)
    for name, groups in ACCOUNTS.items():
        host("useradd", "--no-log-init", "--shell", "/bin/bash", "--groups", groups, name)
    host("systemctl", "restart", "polkit.service")
    if os.environ.get("FLAVOR") == "sanitize":  # LeakSanitizer traces its own process
        folder = Path("/run/systemd/system/sandboxd.service.d")
        folder.mkdir(parents=True)
        (folder / "trace.conf").write_text("[Service]\nSystemCallFilter=ptrace\n")
        host("systemctl", "daemon-reload")
    yield
    host("systemctl", "stop", "sandboxd.service")  # LeakSanitizer reports at exit
    host("journalctl", "--sync")
    log = host("journalctl", "-o", "cat")
    fault = re.search(r"ERROR: \w+Sanitizer|runtime error:|CRITICAL|code=dumped|status=(6/ABRT|11/SEGV|31/SYS)", log)
    assert not fault, log[max(fault.start() - 200, 0):fault.start() + 5000]


@pytest.fixture(autouse=True)
def nothing_left(machine):
    """Removing a test's sandboxes must leave no unit, folder or mount."""
    users = {name: User(name) for name in [*ACCOUNTS, "root"]}
    mounts = Path("/proc/self/mounts").read_text().count("sandbox")
    yield users
    shutil.rmtree(STATE / "trusted-1", ignore_errors=True)  # the next test has the same folders
    for user in users.values():
        for stored in STATE.glob(f"secrets/{user.uid}/*.secret"):
            user.ctl("secret", "rm", stored.stem, cwd="/")
    for user in users.values() if leftovers() else []:
        for sandbox in user.json("list", cwd="/"):
            user.ctl("rm", "--force", "--purge", sandbox["name"], cwd="/", status=None)
    for user in users.values():
        if any(STATE.glob(f"trash-1/{user.uid}/*")):
            user.ctl("trash", "empty", cwd="/")
        for volume in user.json("volume", "list", cwd="/") if any(STATE.glob(f"volumes-1/{user.uid}/*")) else []:
            user.ctl("volume", "rm", volume["name"], cwd="/")
    for stores in STATE.glob("checkpoints-1/*"):  # the next test has the same folders
        # The daemon may still be saving its list in there.
        shutil.rmtree(stores.rename(STATE / f"old-checkpoints-{time.time_ns()}"), ignore_errors=True)
    try:
        eventually(lambda: not leftovers())
    except AssertionError:
        assert leftovers() == []
    assert Path("/proc/self/mounts").read_text().count("sandbox") == mounts


@pytest.fixture
def alice(nothing_left):
    return nothing_left["alice"]


@pytest.fixture
def bob(nothing_left):
    return nothing_left["bob"]


@pytest.fixture
def carol(nothing_left):
    """Has no permission to create sandboxes."""
    return nothing_left["carol"]


@pytest.fixture
def dave(nothing_left):
    """Has the image debian, from one test to the next."""
    user = nothing_left["dave"]
    if "debian" not in [image["name"] for image in user.json("image", "list")]:
        user.ctl("image", "import", "debian", "/opt/clients/debian/root.tar")
    return user


@pytest.fixture
def builder(alice):
    """Has the image base, with BusyBox and the account dev. What she builds is removed afterwards."""
    accounts = [entry("etc/passwd", "root:x:0:0::/root:/bin/sh\ndev:x:1500:1500::/home/dev:/bin/sh\n"),
                entry("etc/group", "root:x:0:\ndev:x:1500:\ntools:x:999:dev\n"), entry("home/dev/", uid=1500, gid=1500)]
    import_image(alice, "base", busybox_root(*accounts))
    yield alice
    remove_built(alice)


@pytest.fixture(params=["alice", "root"])
def owner(request, nothing_left):
    """Root's sandbox must be as confined as anybody's."""
    return nothing_left[request.param]


@pytest.fixture(scope="session")
def test_host():
    return TestHost()


@pytest.fixture
def far(test_host):
    test_host.reset()
    return test_host


@pytest.fixture(scope="session")
def api_server(test_host):
    return Api()


@pytest.fixture
def api(api_server, far):
    api_server.reset(far)
    return api_server


@pytest.fixture
def policy(nothing_left):
    def enact(*lines, name="sandboxd.conf"):
        admin.write("\n".join(["[Policy]", *lines, ""]), name)
        assert admin.reload()
    host("systemctl", "start", "sandboxd.service")
    yield enact
    shutil.rmtree(admin.FOLDER, ignore_errors=True)
    assert admin.reload()


@pytest.fixture
def vm(policy, monkeypatch):
    """Lets sandboxes be virtual machines. Only those of tests/vm get KVM."""
    if not KERNEL.exists():
        pytest.skip("virtual machines need Debian's kernel for x86-64")
    monkeypatch.setattr("harness.slowness", 6)
    policy(f"VmKernel={KERNEL}", "VmAccelerator=emulate", name="sandboxd.conf.d/vm.conf")


@pytest.fixture
def all_vm(vm, policy):
    """Makes every sandbox one."""
    policy("MinimumIsolation=vm", name="sandboxd.conf.d/vm-only.conf")


@pytest.fixture
def gvisor(policy):
    """Lets sandboxes run under gVisor."""
    if not RUNSC.exists():
        pytest.skip("gVisor needs Debian's runsc")
    policy(f"Runsc={RUNSC}", name="sandboxd.conf.d/gvisor.conf")


@pytest.fixture
def all_gvisor(gvisor, policy):
    policy("MinimumIsolation=gvisor", name="sandboxd.conf.d/gvisor-only.conf")


@pytest.fixture(autouse=True)
def wall(request):
    """What --isolation the test's sandboxes have. See the marker all_walls."""
    isolation = getattr(request, "param", "namespaces")
    if isolation != "namespaces":
        request.getfixturevalue(f"all_{isolation}")
    return isolation


def pytest_addoption(parser):
    parser.addoption("--every", type=int, default=1, help="run only every so many tests")
    parser.addoption("--quick", action="store_true", help="leave out the tests that slow.txt lists")
    parser.addoption("--debian13", action="store_true", help="also run the tests with that marker, whatever --every says")
    parser.addoption("--isolation", choices=WALLS, help="run all of the tests for that wall, and no others")


def pytest_configure(config):
    config.addinivalue_line("markers", "heavy: mostly exercises large third-party programs")
    config.addinivalue_line("markers", "every_release: differs between releases, so with --debian13, --every keeps it")
    config.addinivalue_line("markers", "debian13: needs Docker or QEMU 10, which only the root of --release has")
    config.addinivalue_line("markers", "all_walls: runs once for each --isolation")
    config.addinivalue_line("markers", "root_owns: its sandbox is root's")
    config.addinivalue_line("markers", "shared_kernel(why): is an exception to all_walls")
    config.addinivalue_line("markers", "guest_sample(*words): runs in guests by default, where its ID has these words")


def pytest_generate_tests(metafunc):
    marks = {mark.name for mark in metafunc.definition.iter_markers()}
    if marks & {"all_walls", "guest_sample"} and "shared_kernel" not in marks:
        metafunc.parametrize("wall", WALLS, indirect=True)


def is_chosen(item, isolation):
    """By default only a sample of the tests for all walls runs in a guest."""
    wall = item.callspec.params.get("wall", "namespaces") if hasattr(item, "callspec") else "namespaces"
    if wall == "namespaces":
        own = [name for name in WALLS if name in item.fixturenames] or [wall]
        return not isolation or isolation in own
    # gVisor refuses root's sandboxes.
    if wall == "gvisor" and (item.get_closest_marker("root_owns") or "root" in item.callspec.params.values()):
        return False
    sample = item.get_closest_marker("guest_sample")
    sampled = sample and all(word in item.callspec.id for word in sample.args)
    if isolation:
        return wall == isolation and (sampled or item.get_closest_marker("all_walls"))
    return sampled


def is_slow(item, on_debian13):
    """Debian 13 still runs those that differ between releases."""
    return item.nodeid in SLOW and not (on_debian13 and item.get_closest_marker("every_release"))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    lane, lanes = map(int, os.environ["LANE"].split("/"))
    chosen = [item for item in items if is_chosen(item, config.getoption("isolation"))]
    if config.getoption("quick"):
        chosen = [item for item in chosen if not is_slow(item, config.getoption("debian13"))]
    newer = [item for item in chosen if item.get_closest_marker("debian13")]
    # These take the longest, so they go first.
    first = newer + [item for item in chosen if item.get_closest_marker("every_release")]
    first = first if config.getoption("debian13") else []
    others = [item for item in chosen if item not in newer + first][::config.getoption("every")]
    items[:] = (first + others)[lane::lanes]


def pytest_terminal_summary(terminalreporter):
    def count(*kinds):
        return sum(len(terminalreporter.stats.get(kind, [])) for kind in kinds)
    Path("/run/scratch/counts").write_text(f"{count('passed')} {count('failed', 'error')} {count('skipped')}\n")

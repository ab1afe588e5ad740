"""Memory, CPU and task limits, which take cgroup v2 controllers. Each load also runs without its limit."""
import pytest

from guest import eventually

MIB = 1 << 20
HOG = "dd if=/dev/zero of=/dev/null bs=128M count=1 status=none || echo child ended with $?; echo parent goes on"
# Prints the share of a processor that it got.
SPIN = """import time
wall, used = time.monotonic(), time.process_time()
while time.monotonic() < wall + 4:
    pass
print((time.process_time() - used) / (time.monotonic() - wall))
"""
# Prints how many of 40 children could exist at once.
FORK = """import os, signal
children = []
try:
    while len(children) < 40:
        children.append(os.fork() or signal.pause())
except BlockingIOError:
    pass
for child in children:
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
print(len(children))
"""


def work_group(user, sandbox):
    own = f"sandbox-{user.uid}-{sandbox['id']}"
    return f"/sys/fs/cgroup/sandbox.slice/sandbox-{user.uid}.slice/{own}.slice/{own}-work.slice"


def test_defaults_bound_each_sandbox_and_all_together(guest, alice):
    sandbox = alice.start("box")
    memory, tasks, all_memory, all_tasks, installed, threads = map(int, guest.sh(f"""
        cat {work_group(alice, sandbox)}/memory.max {work_group(alice, sandbox)}/pids.max
        cat /sys/fs/cgroup/sandbox.slice/memory.max /sys/fs/cgroup/sandbox.slice/pids.max
        awk '/^MemTotal/ {{ print $2 * 1024 }}' /proc/meminfo
        cat /proc/sys/kernel/threads-max""").split())
    assert sandbox["unenforced"] == []
    assert memory == pytest.approx(sandbox["limits"]["memory"], abs=4096) and tasks == sandbox["limits"]["tasks"]
    assert memory < installed and all_memory < installed and all_tasks < threads


def test_memory_limit_kills_one_child_and_nothing_else(alice):
    sandbox = alice.start("box", "--memory", "64M")
    assert sandbox["limits"]["memory"] == 64 * MIB and sandbox["unenforced"] == []
    sibling = alice.ctl("exec", "box", "--detach", "--", "sh", "-c", "until test -e go; do sleep 1; done; exit 7")
    done = alice.exec("box", "sh", "-c", HOG)
    assert done.stdout == "child ended with 137\nparent goes on\n"
    assert "memory limit" in done.stderr
    after = alice.status("box")
    assert (after["state"], after["leader"]) == ("running", sandbox["leader"])
    assert 0 < after["usage"]["memory"] <= 64 * MIB
    alice.run("touch", "go")
    alice.ctl("wait", "box", sibling.stdout.strip(), status=7)

    alice.ctl("set", "box", "--memory", "unlimited")
    done = alice.exec("box", "sh", "-c", HOG)
    assert (done.stdout, done.stderr) == ("parent goes on\n", "")


def test_cpu_limit_holds(guest, alice):
    sandbox = alice.start("box", "--cpus", "0.2")
    assert sandbox["limits"]["cpu_percent"] == 20
    assert float(alice.exec("box", "python3", "-S", "-c", SPIN).stdout) < 0.35
    assert int(guest.sh(f"sed -n 's/^nr_throttled //p' {work_group(alice, sandbox)}/cpu.stat")) > 0

    alice.ctl("set", "box", "--cpus", "unlimited")
    assert float(alice.exec("box", "python3", "-S", "-c", SPIN).stdout) > 0.5
    after = alice.status("box")
    assert after["limits"]["cpu_percent"] is None and after["usage"]["cpu_usec"] > 2_000_000


@pytest.fixture
def three_processors(guest):
    guest.reboot(processors=3)
    guest.sh("for n in 1 2; do echo 1 >/sys/devices/system/cpu/cpu$n/online; done")
    yield
    guest.reboot()


def test_runtimes_size_themselves_by_the_limits(guest, alice, three_processors):
    if not guest.exists("/opt/runtimes/go"):
        pytest.skip("the newer Node and Go come from conda-forge, which takes micromamba")

    def sizes():
        """The processors that Java, Node and Go count on, and the heaps of the first two."""
        java, java_heap, node, node_heap, go = map(int, alice.sh("box", """cd /opt/runtimes
            java/bin/java -Xint -XX:-UsePerfData Size
            node/bin/node -p 'os.availableParallelism() + " " + v8.getHeapStatistics().heap_size_limit'
            ./go""").split())
        return (java, node, go), java_heap, node_heap
    alice.start("box", "--memory", "200M", "--cpus", "2")
    processors, java_heap, node_heap = sizes()
    assert processors == (2, 2, 2) and java_heap < 200 * MIB
    assert alice.sh("box", "cat /sys/fs/cgroup/memory.max") == f"{200 * MIB}\n"

    # The scope of the next command exists already.
    alice.ctl("set", "box", "--memory", "unlimited", "--cpus", "unlimited")
    processors, larger_java_heap, larger_node_heap = sizes()
    assert processors == (3, 3, 3) and larger_java_heap > java_heap and larger_node_heap > node_heap


def test_task_limit_holds(alice):
    assert alice.start("box", "--tasks", "20")["limits"]["tasks"] == 20
    assert 10 <= int(alice.exec("box", "python3", "-S", "-c", FORK).stdout) < 20

    alice.ctl("set", "box", "--tasks", "unlimited")
    assert int(alice.exec("box", "python3", "-S", "-c", FORK).stdout) == 40


def test_policy_bounds_each_sandbox_and_each_user(guest, alice, bob):
    def enact(text):
        guest.sh(f"printf '[Policy]\\n{text}\\n' >/etc/sandboxd/sandboxd.conf.d/test.conf; systemctl reload sandboxd")
    sandbox = alice.start("first")
    try:
        enact("MemoryMax=200M\\nUserMemoryMax=64M\\nUserTasksMax=30")
        eventually(lambda: int(guest.sh(f"cat {work_group(alice, sandbox)}/memory.max")) == 200 * MIB)
        assert "at most 200M" in alice.ctl("set", "first", "--memory", "unlimited", status=125).stderr
        assert alice.exec("first", "sh", "-c", HOG).stdout.startswith("child ended with 137")
        bob.start("his")
        assert 10 <= int(bob.exec("his", "python3", "-S", "-c", FORK).stdout) < 30
    finally:
        enact("")
        guest.sh("rm /etc/sandboxd/sandboxd.conf.d/test.conf")
    eventually(lambda: alice.exec("first", "sh", "-c", HOG).stdout == "parent goes on\n")

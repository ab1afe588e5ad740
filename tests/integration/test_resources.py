"""Limits, usage, live mounts and volumes. The VM lane shows the kernel enforcing memory, CPU and task limits."""
from pathlib import Path

import pytest

from harness import eventually, mounted, unit_property


@pytest.mark.parametrize("option, value, controller, setting, expected", [
    ("memory", "64M", "memory", "MemoryMax", str(64 << 20)), ("cpus", "2", "cpu", "CPUQuotaPerSecUSec", "2s"),
    ("tasks", "50", "pids", "TasksMax", "50")])
def test_limit_is_enforced_or_refused_by_name(alice, option, value, controller, setting, expected):
    sandbox = alice.start()
    work = sandbox["slice"].replace(".slice", "-work.slice")
    assert (unit_property(work, "TasksMax"), unit_property(work, "MemoryMax")) == ("8192", str(sandbox["limits"]["memory"]))
    if controller in Path("/sys/fs/cgroup/cgroup.controllers").read_text().split():
        alice.ctl("set", f"--{option}", value)
        assert unit_property(work, setting) == expected and option not in sandbox["unenforced"]
        return
    assert f"--{option} cannot be enforced" in alice.refused("set", f"--{option}", value)
    assert f"--{option} cannot be enforced" in alice.refused("run", f"--{option}", value, "--", "true")
    assert f"--{option}" in alice.ctl("doctor").stdout
    assert option == "cpus" or option in sandbox["unenforced"] and "not enforced" in alice.ctl("status").stdout


def test_disk_limit_pauses_and_loses_nothing(alice):
    alice.start("--disk", "8M")
    alice.sh("head -c 20M /dev/zero >in-workspace; sleep 2.5")
    client = alice.background("echo ready; for n in $(seq 40); do head -c 1M /dev/zero >~/$n; sleep 0.2; done")
    assert "disk limit of 8M" in client.stderr.readline()
    assert alice.json("status")["paused_by"] == "disk"
    alice.ctl("set", "--disk", "1G")
    alice.ctl("resume")
    assert client.wait(180) == 0 and alice.sh("cat ~/[0-9]* | wc -c") == f"{40 << 20}\n"
    alice.ctl("set", "--disk", "8M")
    alice.sh("sleep 2.5; rm ~/[0-9]*; sleep 2")


def test_status_and_top_show_usage(alice, far):
    far.pages["/big"] = bytes(3 << 20)
    alice.start("--allow", "allowed.test")
    alice.sh("curl -s allowed.test/big >~/file")
    alice.detach("sleep 600")
    eventually(lambda: alice.json("status")["usage"]["traffic"] > 3 << 20)
    (sandbox,) = alice.json("top")
    assert 3 << 20 <= sandbox["usage"]["disk"] < 4 << 20 and all(sandbox["usage"].values())
    header, row = [line.split() for line in alice.ctl("top").stdout.splitlines()]
    assert dict(zip(header, row))["TRAFFIC"] == "3M" and "Traffic: 3M" in alice.ctl("status").stdout


@pytest.mark.parametrize("path", ["data", "/tmp/live-data", "/var/tmp/../../run/media/live"])
def test_mount_and_unmount_while_it_runs(alice, path):
    folder = alice.write(f"{(alice.home / path).resolve()}/file", "text").parent
    leader = alice.start()["leader"]
    alice.fails(f"cat {folder}/file")
    alice.ctl("mount", "project", folder)
    assert alice.sh(f"cat {folder}/file; touch {folder}/made") == "text"
    holder = alice.background(f"cd {folder}; echo ready; sleep 600")
    assert "in use" in alice.refused("unmount", folder)
    holder.kill()
    eventually(lambda: alice.ctl("unmount", folder, status=None).returncode == 0)
    alice.fails(f"cat {folder}/file")
    alice.ctl("mount", folder, "--read-only")
    assert "Read-only" in alice.fails(f"touch {folder}/made") and alice.json("status")["leader"] == leader
    alice.ctl("stop")
    assert alice.sh(f"cat {folder}/file") == "text"
    alice.ctl("rm", "project")
    assert (folder / "made").exists()


def test_mount_on_the_read_only_root(alice):
    with mounted("/mnt", "-t", "tmpfs", "tmpfs"):
        single = alice.write("/mnt/deep/file", "text")
        alice.start()
        alice.ctl("mount", single)
        assert alice.sh(f"cat {single}") == "text" and "Read-only" in alice.fails("touch /mnt/other")


def test_mount_has_the_guards_of_a_start(alice, bob):
    alice.start()
    assert "Permission denied" in alice.refused("mount", bob.project)
    assert "--allow-unsafe-paths" in alice.refused("mount", "/run/dbus")
    assert "mounted already" in alice.refused("mount", ".")
    assert "the workspace" in alice.refused("unmount", ".")
    with mounted(alice.folder("chroot/proc"), "-t", "proc", "proc"):
        assert "kernel objects" in alice.refused("mount", "~/chroot")
    assert alice.json("status")["read_write"] == [str(alice.project)]
    data = alice.write("planted/data/file", "text").parent
    alice.sh(f"ln -s {alice.project} ~/planted")
    alice.ctl("mount", data)
    assert alice.sh(f"cat {data}/file") == "text" and not list(alice.project.iterdir())
    alice.sh("mv ~/planted ~/elsewhere")
    assert "has been moved" in alice.refused("unmount", data)


def test_volumes(alice, bob):
    assert "volume create cache" in alice.refused("start", "--volume", "cache:/cache")
    alice.ctl("volume", "create", "cache")
    alice.start("writer", "--volume", "cache:~/.cache/x")
    alice.start("reader", "--volume", "cache:/cache:ro")
    alice.sh("echo shared >~/.cache/x/file", "writer")
    assert alice.sh("cat /cache/file", "reader") == "shared\n" and "Read-only" in alice.fails("touch /cache/x", "reader")
    assert alice.json("volume", "list") == [{"name": "cache", "sandboxes": ["reader", "writer"]}]
    assert bob.json("volume", "list") == [] and "no volume" in bob.refused("start", "--volume", "cache:/cache")
    for spec in "cache", "cache:relative", "cache:/proc/x", "cache:/", "../x:/v", f"cache:{alice.project}/missing":
        alice.refused("start", "bad", "--volume", spec)
    assert not list(alice.project.iterdir()) and "belongs to" in alice.refused("volume", "rm", "cache")
    alice.ctl("rm", "reader", "writer")
    assert alice.ctl("run", "--volume", "cache:/v", "--", "cat", "/v/file").stdout == "shared\n"
    alice.ctl("volume", "rm", "cache")
    assert alice.json("volume", "list") == []

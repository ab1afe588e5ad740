"""Who chooses a sandbox's isolation, and what goes with it. Only the tests in the last section boot a VM."""
import hashlib
import os

import admin
import pytest
from harness import kill_daemon, replaced

DROP_IN = "sandboxd.conf.d/zz-isolation.conf"
POLICY_LINE = f"{admin.FOLDER / DROP_IN}:2"


def conf(*lines):
    return "\n".join(["[Sandbox]", *lines, ""])


def project_file(user, *lines, trust=False):
    path = user.write("project/.sandbox.conf", conf(*lines))
    if trust:
        user.ctl("trust", "--yes")
    return path


def vm_chosen_by(user, *options, **keywords):
    """Who makes a new sandbox a VM. The refusal of a device says so, and nothing boots."""
    refusal = user.refused("run", "--device", "/dev/zero", *options, "--", "true", **keywords)
    assert "--device does not work with isolation by vm (" in refusal
    return refusal.split("(")[1].split(")")[0]


def rows(user, *name, **keywords):
    return {row["kind"]: (row["value"], row["origin"]) for row in user.json("policy", "show", *name, **keywords)}


def stopped_vm(user, *options):
    sandbox = user.start("box", *options)
    user.ctl("set", "box", "--isolation", "vm")
    return sandbox


def test_default_is_namespaces(alice):
    sandbox = alice.start()
    assert (sandbox["isolation"], sandbox["containers"]) == ("namespaces", False) and "accelerator" not in sandbox
    assert [one["isolation"] for one in alice.json("list")] == ["namespaces"]
    shown = alice.ctl("status").stdout
    assert "Isolation: namespaces\n" in shown and "Containers" not in shown
    assert rows(alice)["isolation"] == ("namespaces", "default")
    assert alice.home_of(sandbox).with_name("record").read_text().startswith("sandboxd record 1 ")
    assert alice.ctl("start", "--isolation", "namespaces").stderr == ""


@pytest.mark.parametrize("options, complaint", [
    (["--isolation", "kvm"], "--isolation: 'kvm' is not a kind of isolation: write namespaces, gvisor or vm"),
    (["--isolation", ""], "is not a kind of isolation"),
    (["--containers"], "--containers needs a VM: add --isolation vm"),
    (["--containers", "--isolation", "namespaces"], "--containers needs a VM: choose --isolation vm"),
    (["--isolation", "vm", "--gpu"], "--gpu does not work with isolation by vm"),
    (["--isolation", "vm", "--device", "/dev/zero"], "--device does not work with isolation by vm"),
    (["--isolation", "vm", "--memory", "511M"], "--memory 511M is too little for a VM: give it at least 512M")])
def test_bad_options_are_refused_by_name(alice, options, complaint):
    assert complaint in alice.refused("start", *options)
    assert alice.json("list") == []


@pytest.mark.parametrize("line, complaint", [
    ("Isolation=kvm", "write namespaces, gvisor or vm"), ("Containers=docker", "takes yes or no"),
    ("Containers=yes", "needs a VM: add --isolation vm, or Isolation=vm")])
def test_bad_template_lines_are_refused_with_their_place(alice, line, complaint):
    path = alice.template("bad", conf(line))
    refusal = alice.refused("start", "--template", "bad")
    assert complaint in refusal and f"{path}:2" in refusal


def test_strongest_template_counts(alice):
    strong = alice.template("strong", conf("Isolation=vm"))
    alice.template("weak", conf("Isolation=namespaces"))
    assert alice.start("--template", "weak")["isolation"] == "namespaces"
    for lines in ["Extends=strong weak"], ["Extends=strong", "Isolation=namespaces"], ["Extends=strong", "Isolation="]:
        alice.template("both", conf(*lines))
        assert vm_chosen_by(alice, "--template", "both") == f"{strong}:2"


def test_command_line_chooses_a_weaker_wall_but_not_in_silence(alice):
    strong = alice.template("strong", conf("Isolation=vm"))
    for _ in range(2):
        told = alice.ctl("start", "--template", "strong", "--isolation", "namespaces").stderr
        assert f"although {strong}:2 asks for vm" in told
    assert rows(alice)["isolation"] == ("namespaces", "command line")


def test_untrusted_project_strengthens_and_only_a_trusted_one_weakens(alice):
    strong = alice.template("strong", conf("Isolation=vm"))
    path = project_file(alice, "Isolation=vm")
    assert vm_chosen_by(alice) == f"{path}:2"
    for line in "Isolation=", "Isolation=namespaces":
        project_file(alice, line)
        assert vm_chosen_by(alice, "--template", "strong") == f"{strong}:2"
    alice.ctl("trust", "--yes")
    assert f"{path}:2 chooses weaker isolation than {strong}:2" in alice.ctl("start", "--template", "strong").stderr
    assert rows(alice)["isolation"] == ("namespaces", f"{path}:2")


def test_only_a_trusted_project_asks_for_containers(alice):
    project_file(alice, "Containers=yes")
    assert "not Containers= in line 2" in alice.ctl("run", "--", "true").stderr
    alice.ctl("trust", "--yes")
    assert "needs a VM" in alice.refused("run", "--", "true")


def test_trusted_isolation_outlasts_a_change_of_the_file(alice):
    strong = alice.template("strong", conf("Isolation=vm"))
    path = project_file(alice, "Extends=strong", trust=True)
    project_file(alice, "Isolation=namespaces")
    assert vm_chosen_by(alice) == f"{strong}:2"
    path.unlink()
    assert vm_chosen_by(alice) == f"{strong}:2"
    alice.ctl("trust", "--revoke")
    assert alice.start()["isolation"] == "namespaces"


def test_top_of_the_repository_strengthens_a_subfolder(alice):
    alice.run("git", "init", "-q")
    top = project_file(alice, "Isolation=vm")
    folder = alice.write("project/part/.sandbox.conf", conf("Isolation=namespaces")).parent
    alice.ctl("trust", "--yes", cwd=folder)
    assert vm_chosen_by(alice, cwd=folder) == f"{top}:2"
    top.unlink()
    assert alice.start(cwd=folder)["isolation"] == "namespaces"


def test_project_that_comes_to_ask_for_a_vm_makes_the_owner_choose(alice):
    alice.start("box")
    alice.detach("sleep 1000", "box")
    path = project_file(alice, "Isolation=vm", "Deny=a.test")
    refusal = alice.refused("start", "box")
    assert f"{path}:2 has asked for Isolation=vm" in refusal and "`sandboxctl set box --isolation vm`" in refusal
    status = alice.json("status", "box")
    assert (status["isolation"], status["commands"], len(status["deny"])) == ("namespaces", 1, 1)
    alice.sh("rm .sandbox.conf", "box")
    alice.ctl("stop", "box")
    for command in ["start", "box"], ["exec", "box", "--", "true"], ["fork", "box"]:
        assert "has asked for Isolation=vm" in alice.refused(*command)
    alice.ctl("set", "box", "--isolation", "namespaces")
    assert "asks for vm" in alice.ctl("start", "box").stderr
    assert alice.sh("echo runs", "box") == "runs\n"


def test_start_does_not_change_the_isolation(alice):
    alice.start("box")
    assert "`sandboxctl set box --isolation vm`" in alice.refused("start", "box", "--isolation", "vm")
    for verb in "start", "set":
        assert "`sandboxctl set box --isolation vm --containers`" in alice.refused(verb, "box", "--containers")
    assert alice.json("status", "box")["isolation"] == "namespaces"


@pytest.mark.parametrize("line, complaint", [
    ("MinimumIsolation=strong", "write namespaces, gvisor or vm"), ("VmKernel=boot/vmlinuz", "absolute path"),
    ("VmKernel=/boot/../vmlinuz", "absolute path"), ("VmAccelerator=tcg", "kvm or emulate")])
def test_bad_policy_lines_are_refused_with_their_place(alice, policy, line, complaint):
    admin.write(f"[Policy]\n{line}\n", DROP_IN)
    assert not admin.reload()
    problem = rows(alice, cwd="/")["problem"][0]
    assert complaint in problem and POLICY_LINE in problem


def test_policy_show_lists_the_keys(alice, policy):
    policy("MinimumIsolation=vm", "VmKernel=/boot/guest", "VmAccelerator=emulate", name=DROP_IN)
    path = admin.FOLDER / DROP_IN
    assert rows(alice, cwd="/") == {"minimum-isolation": ("vm", f"{path}:2"), "vm-kernel": ("/boot/guest", f"{path}:3"),
                                    "vm-accelerator": ("emulate", f"{path}:4")}


def test_minimum_raises_files_and_refuses_the_command_line(alice, policy):
    alice.ctl("run", "--isolation", "namespaces", "--", "true")
    policy("MinimumIsolation=vm", name=DROP_IN)
    assert vm_chosen_by(alice) == POLICY_LINE
    project_file(alice, "Isolation=namespaces", trust=True)
    assert vm_chosen_by(alice) == POLICY_LINE
    assert f"forbids --isolation namespaces ({POLICY_LINE})" in alice.refused("start", "--isolation", "namespaces")


def test_minimum_lets_a_weaker_sandbox_finish_and_keeps_its_work(alice, policy):
    alice.start("box", "--review", "--isolation", "namespaces")
    policy("MinimumIsolation=vm", name=DROP_IN)
    alice.sh("echo work >file", "box")
    assert POLICY_LINE in alice.refused("fork", "box")
    alice.ctl("stop", "box")
    for command in ["start", "box"], ["exec", "box", "--", "true"], ["verify", "box", "--", "true"]:
        refusal = alice.refused(*command)
        assert POLICY_LINE in refusal and "`sandboxctl set box --isolation vm`" in refusal
    assert "+work" in alice.ctl("diff", "box").stdout
    alice.ctl("apply", "box")
    assert (alice.project / "file").read_text() == "work\n"
    policy("MinimumIsolation=namespaces", name=DROP_IN)
    assert alice.start("box")["state"] == "running"


def test_ceiling_that_no_vm_fits_under_is_named(alice, policy):
    policy("MemoryMax=256M", name=DROP_IN)
    assert f"a VM needs 512M, which is more than the administrator's MemoryMax= ({POLICY_LINE})" in alice.refused(
        "start", "--isolation", "vm")


def test_set_makes_an_idle_sandbox_a_vm(alice, vm):
    sandbox = alice.start("box", "--nested", "--allow-32-bit")
    command = alice.detach("sleep 1000", "box")
    assert "still running" in alice.refused("set", "box", "--isolation", "vm")
    assert "no other option" in alice.refused("set", "box", "--isolation", "vm", "--auto-stop", "2h")
    assert alice.json("status", "box")["isolation"] == "namespaces"
    alice.ctl("kill", "box", command)
    alice.ctl("wait", "box", command, status=143)
    alice.ctl("set", "box", "--isolation", "vm")
    kill_daemon()
    status = alice.json("status", "box")
    assert [status[key] for key in ("state", "isolation", "accelerator", "containers", "weakened")] == [
        "stopped", "vm", "emulate", False, []]
    assert status["limits"]["memory"] == min(sandbox["limits"]["memory"], 8 << 30)
    assert alice.home_of(sandbox).with_name("record").read_text().startswith("sandboxd record 2 ")
    assert "`sandboxctl set box --containers`" in alice.refused("start", "box", "--containers")
    alice.ctl("set", "box", "--containers")
    assert "Isolation: vm, emulated, which is slow\nContainers: yes\n" in alice.ctl("status", "box").stdout
    assert "too little for a VM" in alice.refused("set", "box", "--memory", "256M")


def test_nothing_weakens_a_vm(alice, vm):
    stopped_vm(alice)
    alice.ctl("set", "box", "--containers")
    for verb in "start", "set":
        assert "cannot be weakened" in alice.refused(verb, "box", "--isolation", "namespaces")
    project_file(alice, "Isolation=namespaces", trust=True)
    alice.project = alice.project.rename(alice.home / "moved")
    alice.ctl("set", "box", "--workspace", ".")
    alice.ctl("fork", "box", "child")
    assert [(one["isolation"], one["containers"]) for one in alice.json("list")] == [("vm", True)] * 2
    alice.ctl("template", "save", "box", "saved")
    path = alice.home / ".config/sandboxd/templates/saved.conf"
    assert "Isolation=vm\nContainers=yes\n" in path.read_text()
    alice.ctl("template", "rm", "saved")


def test_stopped_vm_shows_the_accelerator_that_it_would_get(alice, vm, policy):
    stopped_vm(alice)
    policy("VmAccelerator=kvm", name=DROP_IN)
    assert alice.json("status", "box")["accelerator"] == "kvm"


def test_record_with_an_unknown_isolation_is_damaged(alice, vm):
    record = alice.home_of(stopped_vm(alice)).with_name("record")
    body = record.read_text().split("\n", 1)[1].replace("<'vm'>", "<'later'>")
    with replaced(record, f"sandboxd record 2 {hashlib.sha256(body.encode()).hexdigest()}\n{body}"):
        kill_daemon()
        [damaged] = alice.json("list")
        assert damaged["state"] == "damaged" and "'later'" in damaged["problem"] and "isolation" not in damaged
    kill_daemon()
    assert alice.json("status", "box")["isolation"] == "vm"


def test_completion_offers_the_kinds(alice):
    assert alice.ctl("--complete", "start", "--isolation", "").stdout.split() == ["namespaces", "gvisor", "vm"]


# These boot a VM.


def test_minimum_makes_a_vm_that_says_how_it_runs(alice, vm, policy):
    policy("MinimumIsolation=vm", "Forbid=nested 32-bit", name=DROP_IN)
    usual = os.sysconf("SC_PHYS_PAGES") // 2 * os.sysconf("SC_PAGESIZE")
    project_file(alice, f"MemoryMax={usual >> 20}M")  # untrusted, so it may lower a VM's default but not raise it
    alice.start("--nested", "--allow-32-bit")
    assert rows(alice)["isolation"] == ("vm", POLICY_LINE) and alice.json("status")["limits"]["memory"] <= 8 << 30
    assert "only at its next start" in alice.ctl("set", "--memory", "unlimited").stderr
    policy("VmAccelerator=kvm", name=DROP_IN)
    assert alice.json("status")["accelerator"] == "emulate"


def test_setup_of_a_vm_is_cached_apart(alice, vm):
    alice.template("dice", conf("Setup=cat /proc/sys/kernel/random/uuid >~/roll"))
    first, again, in_vm = (alice.ctl("run", "--template", "dice", *options, "--", "sh", "-c", "cat ~/roll").stdout
                           for options in ([], [], ["--isolation", "vm"]))
    assert first == again != in_vm

"""--isolation vm with KVM, which works inside the emulated machine, and under real control groups."""
from test_limits import work_group

POLICY = "/etc/sandboxd/sandboxd.conf.d/kernel.conf"
PTRACE_SCOPE = "/proc/sys/kernel/yama/ptrace_scope"
MIB = 1 << 20


def test_ordinary_user_gets_a_guest_with_kvm(guest, alice, bob):
    guest.sh(f"""modprobe kvm-amd; udevadm settle; chgrp kvm /dev/kvm; chmod 660 /dev/kvm; gpasswd --members alice kvm
        mkdir -p $(dirname {POLICY}); printf '[Policy]\\nVmKernel=/opt/kernel/boot/vmlinuz\\n' >{POLICY}
        systemctl reload-or-restart sandboxd""")
    try:
        assert "group kvm" in bob.ctl("start", "--isolation", "vm", status=125).stderr
        guest.sh(f"echo 2 >{PTRACE_SCOPE}")
        assert "ptrace_scope is 2" in alice.ctl("start", "--isolation", "vm", status=125).stderr
        guest.sh(f"echo 1 >{PTRACE_SCOPE}")
        sandbox = alice.start("box", "--isolation", "vm", "--memory", "512M")
        assert (sandbox["accelerator"], sandbox["unenforced"]) == ("kvm", [])
        assert "cloud" in guest.sh("uname -r") and "cloud" not in alice.sh("box", "uname -r; sudo touch /etc/mark made")
        assert guest.sh(f"stat -c %U {alice.project}/made; ps -o user= -C qemu-system-x86_64") == "alice\nalice\n"
        assert "kvm-vcpu" in guest.sh("ls -l /proc/$(pgrep qemu-system)/fd")
        # The guest meets its limit before QEMU meets the host's.
        assert int(guest.sh(f"cat {work_group(alice, sandbox)}/memory.max")) == 512 * MIB
        done = alice.exec("box", "dd", "if=/dev/zero", "of=/dev/null", "bs=600M", "count=1", status=137)
        assert "memory limit" in done.stderr and alice.sh("box", "ls /etc/mark") == "/etc/mark\n"
        assert alice.status("box")["leader"] == sandbox["leader"]
    finally:
        guest.sh(f"echo 0 >{PTRACE_SCOPE}; rm {POLICY}; systemctl reload sandboxd")

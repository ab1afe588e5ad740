"""What survives a reboot or a power cut."""


def test_reboot_stops_a_sandbox_and_keeps_its_home(guest, alice):
    before = alice.start("box")
    alice.sh("box", "mkdir ~/notes; echo kept >~/notes/today; chmod 640 ~/notes/today")
    guest.reboot()
    after = alice.status("box")
    assert (before["state"], after["state"], after["id"]) == ("running", "stopped", before["id"])
    assert alice.sh("box", "cat ~/notes/today; stat -c '%a %U' ~/notes/today") == "kept\n640 alice\n"

"""The sandbox's interface, on a kernel that has the dummy driver as a module."""

ECHO = """from socket import *
link = socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP)
link.settimeout(60)
link.sendto(b"\\x08" + bytes(7), ("127.0.0.1", 0))
print(link.recv(99)[0])"""


def test_dummy_interface_has_the_addresses_and_sends_nothing(guest, alice):
    alice.start("box")
    shown = alice.sh("box", "ip -details address show up")
    assert "sandbox0: <BROADCAST,NOARP,UP,LOWER_UP> mtu 65535" in shown and "dummy" in shown and "sandbox1" not in shown
    assert "192.0.0.8/32" in shown and "fd73:616e:6462::1/128" in shown and "fe80" not in shown
    assert alice.exec("box", "python3", "-c", ECHO).stdout == "0\n"
    assert alice.json("net", "box") == [] and "dummy0" not in guest.sh("ip link")

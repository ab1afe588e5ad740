"""Connections that a test holds open from inside a sandbox, and the gateway that carries them."""
import contextlib
import os
import shutil
import subprocess
from pathlib import Path

from harness import eventually, host, unit_property

TALK = """import socket, sys
link = socket.create_connection((sys.argv[1], 7))
reader = link.makefile()
try:
    print(reader.readline(), end="", flush=True)
    for line in sys.stdin:
        link.sendall(line.encode())
        print(reader.readline() or "ended\\n", end="", flush=True)
except ConnectionError:
    print("reset")
"""


class Link:
    """A connection to the test host's echo server."""

    def __init__(self, user, name, *sandbox):
        self.client = user.spawn("exec", *sandbox, "--", "python3", "-c", TALK, name, stdin=subprocess.PIPE)
        assert self.client.stdout.readline() == "greeting\n"

    def works(self):
        print("ping", file=self.client.stdin, flush=True)
        return {"ping\n": True, "reset\n": False}[self.client.stdout.readline()]


def gateway_unit(sandbox):
    return f"sandbox-{sandbox['id']}-gateway.service"


def kill_gateway(sandbox):
    pid = eventually(lambda: int(unit_property(gateway_unit(sandbox), "MainPID")))
    os.kill(pid, 9)
    eventually(lambda: not Path(f"/proc/{pid}").exists())


@contextlib.contextmanager
def gateway_clock(sandbox):
    """Gives a function that sets the gateway's monotonic clock ahead. The gateway must not have started yet."""
    folder = Path(f"/run/systemd/system/{gateway_unit(sandbox)}.d")
    folder.mkdir(parents=True)
    ahead = folder / "ahead"
    ahead.touch()
    host("gcc", "-shared", "-fPIC", f'-DAHEAD="{ahead}"', "-o", folder / "clock.so", Path(__file__).with_name("clock.c"))
    (folder / "clock.conf").write_text(
        f"[Service]\nEnvironment=LD_PRELOAD={folder}/clock.so ASAN_OPTIONS=verify_asan_link_order=0\n")
    host("systemctl", "daemon-reload")
    try:
        yield lambda seconds: os.truncate(ahead, seconds)
    finally:
        host("systemctl", "stop", gateway_unit(sandbox))
        shutil.rmtree(folder)

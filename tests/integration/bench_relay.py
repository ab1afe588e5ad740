"""Times relayed connections beside direct ones, with peers that do next to nothing. Only tests/bench runs this."""
import re
import statistics
import subprocess
import time
from pathlib import Path

import pytest

from harness import host, unit_property
from sites import PEERS
from testhost import V4

NAME, PORT = "allowed.test", 8446
GIGABYTE = 10**9
# The target, whether the client looks it up for each connection, and whether it speaks plain HTTP.
CONNECTIONS = {"name, looked up each time": (NAME, True, False), "name, looked up before": (NAME, False, False),
               "the same, in plain HTTP": (NAME, False, True), "address": (V4, False, False)}
# The pause before each connection in ms, the rounds, and the connections in a round.
PACES = {"back to back": (0, 40, 25), "200 ms apart": (200, 30, 1)}
DOWNLOADS = 9
IDLE_SECONDS = 10


@pytest.fixture
def clients(alice, far):
    far.time_to_live = 60
    program = alice.project / "stopwatch"
    host("cc", "-O2", "-o", program, PEERS / "stopwatch.c")
    alice.start("--template", "python", "--allow", f"{NAME}:{PORT}", "--allow", f"{V4}:{PORT}")
    argv, piped = ("./stopwatch", str(PORT)), {"stdin": subprocess.PIPE}
    with (far.running(PORT, program, "serve", str(PORT)), subprocess.Popen(argv, **alice.options(**piped)) as direct,
          alice.spawn("exec", "--", *argv, **piped) as relayed):
        yield direct, relayed


def timed(client, target, looks_up, http, size, pause, count):
    print(target, int(looks_up), int(http), size, pause, count, file=client.stdin, flush=True)
    times = [float(word) for word in client.stdout.readline().split()]
    assert len(times) == count, client.stderr.read()
    return times


def in_turns(clients, rounds, *work):
    """Returns each client's times. Taking turns, they are slowed alike by a busy moment. The first round warms up."""
    turns = [[timed(client, *work) for client in clients] for _ in range(rounds + 1)]
    return [sum(batches, []) for batches in zip(*turns[1:])]


def quantiles(samples):
    return statistics.median(samples), statistics.quantiles(samples, n=100, method="inclusive")[98]


@pytest.mark.parametrize("pace", PACES)
def test_new_connection(clients, pace):
    pause, rounds, count = PACES[pace]
    print(f"\nTo the first byte, {pace}, {rounds * count} times: median and 99th percentile in ms")
    print(f"{'':26} {'direct':>15} {'relayed':>15} {'added':>15} {'ratio':>6}")
    for title, way in CONNECTIONS.items():
        direct, relayed = map(quantiles, in_turns(clients, rounds, *way, 1, pause, count))
        print(f"{title:26} {direct[0]:7.3f} {direct[1]:7.3f} {relayed[0]:7.3f} {relayed[1]:7.3f} "
              f"{relayed[0] - direct[0]:+7.3f} {relayed[1] - direct[1]:+7.3f} {relayed[0] / direct[0]:6.2f}")


@pytest.mark.parametrize("protocol", ["unread", "plain HTTP"])
def test_download(clients, protocol):
    times = in_turns(clients, DOWNLOADS, NAME, True, protocol != "unread", GIGABYTE, 0, 1)
    print(f"\n1 GB, {protocol}, {DOWNLOADS} times: median and 99th percentile in ms, and the median in MB/s")
    for way, (median, tail) in zip(("direct", "relayed"), map(quantiles, times)):
        print(f"{way:8} {median:7.0f} {tail:7.0f} {GIGABYTE / median / 1000:7.0f}")
    print(f"relayed is {statistics.median(times[0]) / statistics.median(times[1]):.2f} as fast as direct")


def wakeups(process):
    statuses = "".join(status.read_text() for status in process.glob("task/*/status"))
    return sum(map(int, re.findall(r"ctxt_switches:\s+(\d+)", statuses)))


def test_idle_gateway(alice, clients):
    timed(clients[1], NAME, True, False, 1, 0, 100)
    process = Path("/proc", unit_property(f"sandbox-{alice.json('status')['id']}-gateway.service", "MainPID"))
    time.sleep(3)  # bytes are counted for a second after the last one
    before = wakeups(process)
    time.sleep(IDLE_SECONDS)
    memory = dict(re.findall(r"(\w+):\s+(\d+) kB", (process / "smaps_rollup").read_text()))
    print(f"\nAn idle gateway, after 100 connections: {wakeups(process) - before} wake-ups in {IDLE_SECONDS} s, "
          f"{memory['Pss']} KiB PSS, of which {memory['Pss_Anon']} KiB are not files")

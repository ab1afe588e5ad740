"""Times a client through the gateway beside the same client outside. Only tests/bench runs this."""
import json
import statistics
import subprocess
from collections import defaultdict

import pytest

from sites import KEY, peer_copy, peer_running, token_set
from testhost import CA

TARGET = "allowed.test:8445"
# The rounds of each measure, after a tenth as many that warm up, and the samples in a round.
MEASURES = {"request": (40, 25), "event": (40, 50), "connection": (40, 5), "download": (5, 1)}
DELAYS = {"request": "request, kept alive", "event": "streamed event", "connection": "new connection"}


def quantiles(samples):
    return statistics.median(samples), statistics.quantiles(samples, n=100)[98]


def measured(clients):
    """The clients take turns, so that a busy moment of the machine slows them all alike."""
    samples = defaultdict(list)
    for measure, (rounds, count) in MEASURES.items():
        for turn in range(-rounds // 10, rounds):
            for way, client in clients.items():
                print(measure, count, file=client.stdin, flush=True)
                batch = json.loads(client.stdout.readline() or pytest.fail(client.stderr.read()))
                assert len(batch) == count
                samples[measure, way] += batch if turn >= 0 else []
    for client in clients.values():
        client.communicate(timeout=30)
    return samples


@pytest.mark.parametrize("version", ["1.1", "2"])
def test_added_delay(alice, far, version):
    client, piped = ("node", "timing.js", f"https://{TARGET}", version), {"stdin": subprocess.PIPE}
    far.time_to_live = 60
    peer_copy(alice, "timing.js")
    token_set(alice, TARGET)
    with peer_running(far, 8445, "node", "h2-server.js"):
        clients = {
            "direct": subprocess.Popen(client, **alice.options(env={"TOKEN": KEY, "NODE_EXTRA_CA_CERTS": str(CA)}, **piped)),
            "relayed": alice.spawn("run", "--allow", TARGET, "--env", f"TOKEN={KEY}", "--", *client, **piped),
            "inspected": alice.spawn("run", "--secret", "token", "--", *client, **piped)}
        samples = measured(clients)

    print(f"\nHTTP/{version}: median and 99th percentile in ms, and what is added to those of the direct client")
    for measure, title in DELAYS.items():
        base = quantiles(samples[measure, "direct"])
        for way in clients:
            median, tail = quantiles(samples[measure, way])
            added = f"   added {median - base[0]:+7.3f} {tail - base[1]:+7.3f}" if way != "direct" else ""
            print(f"{title:20} {way:10} {median:7.3f} {tail:7.3f}{added}")
    for way in clients:
        print(f"{'download':20} {way:10} {statistics.median(samples['download', way]):7.0f} MB/s")

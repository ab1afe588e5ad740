"""Makes the soak test's calls of sandboxctl, kills some, and tells a lost race from a wrong result."""
import contextlib
import json
import math
import os
import re
import subprocess
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from harness import CTL, host

KILLED_SHARE = 0.08
PATIENCE = 300
ENDERS = {"stop", "archive", "restore", "rm"}
WAKERS = {"start", "exec", "resume", "snapshot", "fork", "restore", "diff", "rm"}
# The verbs that may lose a race, what they then say (the exit status, and stderr), and the verbs that explain it.
RACES = [
    (None, r"125 .*(you have no sandbox named|has been removed)", {"rm"}),
    ({"exec"}, r"143 \Z", ENDERS),
    ({"fetch"}, r"(143|6|7|18|52|55|56) \Z", ENDERS),
    ({"fetch"}, r"(6|7|18|52|55|56) \Z", {"kill-gateway"}),
    ({"pause"}, r"125 .*is (stopped|archived|removed), so there is nothing to pause", ENDERS),
    ({"kill"}, r"125 .*has ended", ENDERS),
    ({"archive"}, r"125 .*(the archive was cancelled|the restore of .* is still under way)", WAKERS | {"fetch"})]
# What a verb says when a killed client has done its work already.
REPEATS = {"rm": "you have no sandbox named|has been removed", "revoke": "is not one of the sandbox's own rules",
           "snapshot": "has a snapshot .* already|has no snapshot", "fork": "already", "kill": "has ended"}


class Raced(Exception):
    """Another client got in the way, so the rest of a story no longer applies."""


@dataclass(eq=False)
class Span:
    verb: str
    began: float = field(default_factory=time.monotonic)
    ended: float = math.inf


class Box:
    """A sandbox, with all that clients have done to it and when."""

    def __init__(self, name, wall=None):
        self.name, self.wall, self.spans, self.gateway = name, wall, [], None
        self.existence = threading.Lock()

    @contextlib.contextmanager
    def undergoing(self, verb):
        self.spans.append(span := Span(verb))
        try:
            yield span
        finally:
            span.ended = math.inf if verb == "rm" else time.monotonic()

    def journal(self, since):
        """What it and its units have logged, since the journal goes with the instance."""
        if not self.gateway:
            return ""
        lines = host("journalctl", "-o", "short-precise", f"--since=-{int(time.monotonic() - since) + 5}s").splitlines()
        id = self.gateway.name.split("-")[1]
        return "\n".join(line[:250] for line in lines if id in line or re.search(rf"{self.name}\b", line))

    def met(self, verbs, since, own=None):
        return any(span is not own and span.verb in verbs and span.ended >= since for span in self.spans)


class Tally:
    def __init__(self):
        self.lock, self.counts, self.durations = threading.Lock(), Counter(), {}

    def add(self, what):
        with self.lock:
            self.counts[what] += 1


class Client:
    def __init__(self, user, number, tally, walls):
        self.user, self.number, self.tally, self.walls = user, number, tally, walls
        self.chance = None

    def attempt(self, verb, argv, data, blow):
        """Strikes the blow at a random moment of the time that the verb took last, unless the call is over by then."""
        process = subprocess.Popen(**self.user.by_setpriv([CTL, *argv], text=False, stdin=subprocess.PIPE))
        began = time.monotonic()
        timer = blow and threading.Timer(self.chance.random() * self.tally.durations.get(verb, 0.1), blow, [process])
        if timer:
            timer.start()
        try:
            out, err = process.communicate(data, PATIENCE)
        finally:
            process.kill()
        if timer:
            timer.cancel()
            timer.join()
        else:
            self.tally.durations[verb] = time.monotonic() - began
        # Every command that is running hears of a refusal, whichever of them caused it.
        return process.returncode, out, re.sub(r"(?m)^sandboxctl: (blocked|to allow) .*\n", "", err.decode())

    def kill_gateway(self, box):
        with box.undergoing("kill-gateway"), contextlib.suppress(OSError):
            for pid in (box.gateway / "cgroup.procs").read_text().split():
                os.kill(int(pid), 9)
                self.tally.add("gateways killed")

    def call(self, box, *argv, verb=None, data=b"", status=0, out=None, err="", since=None, blow=None):
        """Returns stdout; err is a pattern. Raises Raced if another call, meanwhile or after since, explains a refusal."""
        verb = verb or argv[0]
        self.tally.add("operations")
        if box.wall:
            self.tally.add(f"behind {box.wall}")
        with box.undergoing(verb) as span:
            doomed = not blow and self.chance.random() < KILLED_SHARE
            result = self.attempt(verb, argv, data, subprocess.Popen.kill if doomed else blow)
            # The daemon may carry on with what a dead client asked for. Asking again shows when that is over.
            if repeated := doomed and result[0] == -9:
                self.tally.add("clients killed")
                result = self.attempt(verb, argv, data, None)
        if result[0] == status and out in (None, result[1]) and re.fullmatch(err, result[2]):
            return result[1]
        if repeated and result[0] == 125 and verb in REPEATS and re.search(REPEATS[verb], result[2]):
            return None
        told = f"{result[0]} {re.sub('^' + err, '', result[2])}"
        for losers, pattern, winners in RACES:
            if (verb in (losers or [verb]) and re.match(pattern, told) and (out is None or out.startswith(result[1]))
                    and box.met(winners, since or span.began, span)):
                self.tally.add("races lost")
                raise Raced
        others = [other.verb for other in box.spans if other is not span and other.ended >= (since or span.began)]
        raise AssertionError(f"{self.user.name}: {' '.join(argv)}{' (again)' * repeated} gave status {result[0]}, "
                             f"stdout {result[1][:200]!r} and stderr {result[2]!r}, behind {box.wall} after "
                             f"{time.monotonic() - span.began:.1f} s; meanwhile: {others}\n{box.journal(span.began)}")

    def status(self, box):
        return json.loads(self.call(box, "status", box.name, "--json"))

    def locate_gateway(self, box):
        sandbox = self.status(box)
        box.gateway = Path("/sys/fs/cgroup/sandbox.slice", f"sandbox-{self.user.uid}.slice", sandbox["slice"],
                           sandbox["unit"].replace(".service", "-gateway.service"))

"""Calls every method of the daemon with random options. Its arguments are the checkout, a seed and a count for each."""
import json
import os
import random
import re
import sys
import xml.etree.ElementTree as xml
from pathlib import Path

from gi.repository import Gio, GLib

NAME, ROOT = "org.sandboxd.Sandboxd1", "/org/sandboxd/Sandboxd1"
TEXTS = ["", " ", "box", "other", "1", "0", "-1", "1s", "never", "99999999999999999999", "1G", "8080:80", "true", "stdout",
         "ask", "once", "base", "allowed.test", "*.test:*", "GET allowed.test/**", "a.test/o/r:main", "A=b", "=", "v:/v:ro",
         ".", "..", "~", "~/project", "/", "/dev/null", "file", "%s%n", "\x1b[2J\n", "é\u202e", "x" * 300, "x/" * 3000]
source, chance = Path(sys.argv[1]), random.Random(int(sys.argv[2]))
bus = Gio.bus_get_sync(Gio.BusType.SYSTEM)


def value(kind):
    if kind in ("as", "aay"):
        return [value(kind[1:]) for _ in range(chance.choice([0, 1, 1, 3]))]
    if kind == "ay":
        return chance.choice([chance.choice(TEXTS).encode()] * 6 + [os.getcwdb()] * 3 + [chance.randbytes(9)])
    return chance.choice({"s": TEXTS, "b": [False, True], "t": [0, 1, 2, 9, 2 ** 31, 2 ** 63, 2 ** 64 - 1]}[kind])


def call(path, interface, method, signature, *arguments):
    reply, _ = bus.call_with_unix_fd_list_sync(NAME, path, f"org.sandboxd.{interface}", method,
                                               GLib.Variant(f"({signature})", arguments), None, 0, 120_000, None, None)
    return reply.unpack()


def object_of(interface):
    if interface == "Manager1":
        return ROOT
    options = {"name": GLib.Variant("s", "box"), "directory": GLib.Variant("s", os.getcwd()),
               "resume": GLib.Variant("b", True), "review": GLib.Variant("b", True)}
    box = call(ROOT, "Manager1", "Create", "a{sv}", options)[0]
    if interface == "Process1":
        return call(box, "Sandbox1", "Exec", "aaya{sv}", [b"echo"], {"detach": GLib.Variant("b", True)})[0]["path"]
    return call(box, "Sandbox1", "Archive", "a{sv}", {})[0] if interface == "Job1" else box


def keys_of(path, interface, method, kinds, known):
    """An option of the wrong type is refused before anything is done, and in other words than an unknown one."""
    for key, kind in known:
        try:
            call(path, interface, method, "".join(kinds), *map(value, kinds[:-1]), {key: GLib.Variant("d", 0)})
        except GLib.Error as error:
            if re.search(rf"type must be {kind}\b", error.message):
                yield key, kind


def method_try(interface, method, kinds, known):
    """Returns the name of each error, or "ok"."""
    path = object_of(interface)
    keys = list(keys_of(path, interface, method, kinds, known))
    for _ in range(int(sys.argv[3])):
        options = {key: GLib.Variant(kind, value(kind)) for key,
                   kind in chance.sample(keys, min(len(keys), chance.randrange(4)))}
        try:
            call(path, interface, method, "".join(kinds), *map(value, kinds[:-1]), options)
            yield "ok"
        except GLib.Error as error:
            yield Gio.DBusError.get_remote_error(error) or error.message


tables = "".join(path.read_text() for path in [*source.glob("service/bus/*"), source / "common/protocol/settings.h"])
options_known = sorted(set(re.findall(r'\{\s*\\?\s*"([a-z-]+)", "(b|t|s|ay|as|aay)"', tables)))
outcomes = {}
for file in sorted(source.glob("dbus/org.sandboxd.*1.xml")):
    for element in xml.parse(file).iter("method"):
        interface, method = file.stem.split(".")[-1], element.get("name")
        kinds = [argument.get("type") for argument in element.iter("arg") if argument.get("direction") == "in"]
        outcomes[f"{interface}.{method}"] = sorted(set(method_try(interface, method, kinds, options_known)))
print(json.dumps(outcomes))

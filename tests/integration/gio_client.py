"""Runs a command in a throwaway sandbox through the bus alone."""
import os

from gi.repository import Gio, GLib

bus = Gio.bus_get_sync(Gio.BusType.SYSTEM)


def call(path, interface, method, signature, *arguments):
    reply, fds = bus.call_with_unix_fd_list_sync(
        "org.sandboxd.Sandboxd1", path, interface, method, GLib.Variant(signature, arguments), None, 0, -1, None, None)
    return reply.unpack(), fds.steal_fds()


options = {"name": GLib.Variant("s", "from-gio"), "workspace": GLib.Variant("s", os.getcwd()),
           "ephemeral": GLib.Variant("b", True)}
(sandbox, _), lease = call("/org/sandboxd/Sandboxd1", "org.sandboxd.Manager1", "Create", "(a{sv})", options)
(process,), fds = call(sandbox, "org.sandboxd.Sandbox1", "Exec", "(aaya{sv})",
                       [b"sh", b"-c", b"echo from inside; exit 3"], {})
print(open(fds[process["stdout"]], "rb").read(), open(fds[process["control"]], "rb").read())

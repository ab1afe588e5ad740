"""Calls to the daemon.

Each call has a connection of its own, and only a few are open at once. So nothing is held while a command runs, the
bus's limits on connections and pending calls stay far away, and a restart or a fork leaves nothing stale.
"""
import logging
import os
import socket
from dataclasses import dataclass
from typing import Any

import jeepney  # type: ignore[import]
from jeepney import auth, fds

from . import _errors as errors
from ._values import Reply, Variant, plain
from ._waiting import READ, WRITE, Slots, Waiter, deadline_in, passed, sleep

_NAME = "org.sandboxd.Sandboxd1"
_REQUEST_LIMIT = 4 << 20
# The daemon has deadlines of its own; this covers a template's set-up, or a person typing a password.
_PATIENCE = 3600
_PAUSES = (0.05, 0.2, 0.5, 1, 2, 4)
# Doing one of these twice is the same as doing it once.
_REPEATABLE = {"Attach", "CheckPolicy", "Describe", "Diff", "Find", "List", "ListCheckpoints", "ListHosts", "ListImages",
               "ListPolicy", "ListPorts", "ListProcesses", "ListRequests", "ListSecrets", "ListSnapshots", "ListTemplates",
               "ListTrash", "ListVolumes", "Pause", "ReadLog", "ReviewProject", "Start", "Stop", "SuggestPolicy", "Suspend",
               "Verify"}
_ERRORS = {"Invalid": errors.InvalidError, "NotFound": errors.NotFoundError, "Conflict": errors.ConflictError,
           "Denied": errors.DeniedError, "Limit": errors.LimitError, "Busy": errors.BusyError}

_slots = Slots(16)


class _Setback(Exception):
    """A failure that may pass. Unless it is `unsent`, the daemon may have acted on the call."""

    def __init__(self, error: errors.SandboxError, unsent: bool) -> None:
        self.error, self.unsent = error, unsent


class _Connection:
    def __init__(self, link: socket.socket) -> None:
        self._link = link
        self._parser = jeepney.Parser()
        self._deadline = deadline_in(_PATIENCE)

    async def _ready(self, events: int) -> None:
        with Waiter({self._link.fileno(): events}) as waiter:
            await waiter.wait(self._deadline)
        if passed(self._deadline):
            raise errors.UnavailableError("sandboxd has not answered in an hour; see `systemctl status sandboxd`")

    async def _send(self, data: bytes) -> None:
        while data:
            try:
                data = data[self._link.send(data, socket.MSG_NOSIGNAL):]
            except BlockingIOError:
                await self._ready(WRITE)

    async def _receive(self, size: int) -> tuple[bytes, list[Any]]:
        while True:
            try:
                # A child of ours that inherited a lease or a pipe would keep it open.
                data, extra, flags, _ = self._link.recvmsg(size, fds.fds_buf_size(), socket.MSG_CMSG_CLOEXEC)
                break
            except BlockingIOError:
                await self._ready(READ)
        received = jeepney.FileDescriptor.from_ancdata(extra)
        if flags & socket.MSG_CTRUNC:
            raise errors.LimitError("this process has too many open files: run fewer commands at once, or raise `ulimit -n`")
        if not data:
            raise ConnectionResetError("the system bus hung up")
        return data, received

    async def open(self) -> Any:
        """Returns the bus's answer to our greeting."""
        self._link.connect(jeepney.find_system_bus())
        login = auth.Authenticator(enable_fds=True)
        for line in login:
            await self._send(line)
            login.feed((await self._receive(1024))[0])
        return await self.ask(auth.BEGIN + jeepney.message_bus.Hello().serialise(serial=1), 1)

    async def ask(self, request: bytes, serial: int) -> Any:
        await self._send(request)
        while True:
            message = self._parser.get_next_message()
            if message is None:
                self._parser.add_data(*await self._receive(min(self._parser.bytes_desired(), 1 << 18)))
            elif message.header.fields.get(jeepney.HeaderFields.reply_serial) == serial and _is_reply(message):
                return message


def _is_reply(message: Any) -> bool:
    """The bus vouches for replies, but any user can send us a signal."""
    return message.header.message_type in (jeepney.MessageType.method_return, jeepney.MessageType.error)


def _check(reply: Any) -> None:
    if reply.header.message_type is not jeepney.MessageType.error:
        return
    name = reply.header.fields[jeepney.HeaderFields.error_name]
    kind, detail = name.rpartition(".")[2], reply.body[0] if reply.body else name
    if name.startswith("org.sandboxd."):
        raise _ERRORS.get(kind, errors.SandboxError)(detail)
    if kind == "UnknownObject":
        raise errors.NotFoundError("the sandbox has been removed")
    if kind in ("ServiceUnknown", "NameHasNoOwner"):
        raise errors.UnavailableError("the sandboxd service is not installed on this machine")
    if kind == "LimitsExceeded":
        raise _Setback(errors.LimitError(f"the system bus refuses: {detail}; close some of your other programs"), True)
    error = errors.UnavailableError(f"sandboxd does not answer ({detail}); see `systemctl status sandboxd`")
    raise _Setback(error, False) if kind == "NoReply" else error


async def _exchange(request: bytes) -> Any:
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as link:
        connection = _Connection(link)
        unsent = True
        try:
            _check(await connection.open())
            unsent = False
            reply = await connection.ask(request, 2)
        except (OSError, ValueError, RuntimeError) as cause:  # the last two are jeepney's, for an address or a login
            error = errors.UnavailableError(f"cannot reach the system bus: {cause}; sandboxd needs systemd and D-Bus, "
                                            "and cannot be used from inside a sandbox")
            passing = isinstance(cause, (BlockingIOError, ConnectionResetError, BrokenPipeError))
            raise _Setback(error, unsent) if passing else error from None
    _check(reply)
    return plain(reply.body[-1]) if reply.body else None


@dataclass(frozen=True)
class Remote:
    """An object of the daemon's."""
    path: str
    interface: str

    def _request(self, method: str, first: Variant, options: dict[str, Variant]) -> bytes:
        given = {key.replace("_", "-"): value for key, value in options.items() if value}
        signature, body = (first[0] + "a{sv}", (first[1], given)) if first else ("a{sv}", (given,))
        address = jeepney.DBusAddress(self.path, _NAME, f"org.sandboxd.{self.interface}")
        message = jeepney.new_method_call(address, method, signature, body)
        if os.isatty(2):
            message.header.flags |= jeepney.MessageFlag.allow_interactive_authorization
        try:
            request: bytes = message.serialise(serial=2)
            if len(request) <= _REQUEST_LIMIT:
                return request
        except jeepney.SizeLimitError:
            pass
        raise errors.LimitError("the request is larger than 4 MiB: pass large data as a file, or as input")

    async def call(self, method: str, first: Variant = None, /, **options: Variant) -> Any:
        """Returns the last of the method's results."""
        request = self._request(method, first, options)
        pauses = iter(_PAUSES)
        while True:
            try:
                return await _slots.run(lambda: _exchange(request))
            except _Setback as setback:
                if not setback.unsent and method not in _REPEATABLE:
                    raise errors.UnavailableError(f"sandboxd went away during {method}, which may or may not have taken "
                                                  "effect: check that, and try again") from None
                if (pause := next(pauses, None)) is None:
                    raise setback.error from None
            await sleep(pause)


def tell(reply: Reply) -> None:
    """Logs what the daemon has for the user to read."""
    for notice in reply.get("notices", []):
        logging.getLogger("sandboxd").warning("%s", errors.shown(notice))


MANAGER = Remote("/org/sandboxd/Sandboxd1", "Manager1")

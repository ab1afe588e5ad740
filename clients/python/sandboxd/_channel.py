"""A command's pipes and control socket, as docs/dbus.md describes them. They don't depend on the daemon."""
import collections
import contextlib
import io
import os
import threading
from collections.abc import Callable
from typing import Literal

from ._results import Denial
from ._values import Reply
from ._waiting import READ, WRITE, Waiter, passed

Stream = Literal["stdout", "stderr"]
STREAMS: tuple[Stream, Stream] = ("stdout", "stderr")

_CHUNK = 1 << 16
_BACKLOG = 1 << 22
_NOTES_LIMIT = 64


class Notes:
    """What the control socket has said."""

    def __init__(self) -> None:
        self.exit: tuple[int, str] | None = None
        self.denied: list[Denial] = []
        self.limits: list[str] = []
        self.cut = False
        self.detached = False
        self._rest = b""

    def feed(self, data: bytes) -> None:
        *lines, rest = (self._rest + data).split(b"\n")
        self._rest = rest[:_CHUNK]
        for line in lines:
            self._hear(line.decode("ascii", "replace").split(" "))

    def _hear(self, words: list[str]) -> None:
        match words:
            case ["exit", status, reason, *_] if status.isdigit():
                self.exit = int(status), reason
            case ["denied", host, port, reason, *rule] if port.isdigit() and len(self.denied) < _NOTES_LIMIT:
                self.denied.append(Denial(host=host, port=int(port), reason=reason,
                                          rule=None if rule in ([], ["-"]) else " ".join(rule)))
            case ["limit", name, *_] if name not in self.limits:
                self.limits.append(name)
            case ["cut", *_]:
                self.cut = True
            case ["detached", *_]:
                self.detached = True


class Channel:
    """Whoever waits, for output or to send, moves all the streams along, so that none can hold up another.

    Several tasks or threads may use it at once.
    """

    def __init__(self, reply: Reply) -> None:
        self.notes = Notes()
        self._files: dict[str, io.FileIO] = {name: reply[name] for name in ("stdin", *STREAMS, "control") if name in reply}
        self._unread: collections.deque[tuple[Stream, bytes]] = collections.deque()
        self._unread_size = 0
        self._unsent = bytearray()
        self._waiters: set[Waiter] = set()
        self._lock = threading.RLock()
        self.takes_input = "stdin" in reply
        self.abandoned = False
        for file in self._files.values():
            os.set_blocking(file.fileno(), False)

    def close(self) -> None:
        with self._lock:
            self.abandoned = self.abandoned or bool(self._files or self._unread)
            self._unread.clear()
            self._close_files()
            self._wake()

    def post(self, data: bytes, last: bool) -> None:
        """Input that goes out while somebody waits. As in a pipeline, what the command never reads is dropped."""
        with self._lock:
            self.takes_input = self.takes_input and not last
            self._unsent += data
            self._write()
            self._wake()

    def tell(self, line: str) -> bool:
        """Sends a control line, unless the command has ended. False if too many are unread."""
        with self._lock, contextlib.suppress(ConnectionError):
            if "control" in self._files:
                return self._files["control"].write(f"{line}\n".encode()) is not None
        return True

    async def flush(self) -> None:
        """With much output unread it gives up, and the rest of the input follows as that is read."""
        await self._until(lambda: not self._unsent or self._unread_size > _BACKLOG, None)

    async def receive(self, deadline: float | None = None) -> tuple[Stream, bytes] | None:
        """None at the end. Each stream's last piece is empty."""
        while True:
            await self._until(lambda: bool(self._unread), deadline)
            with self._lock:
                if self._unread:
                    self._unread_size -= len(self._unread[0][1])
                    return self._unread.popleft()
                if not self._files:
                    return None

    async def _until(self, condition: Callable[[], bool], deadline: float | None) -> None:
        late = False
        while True:
            with self._lock:
                if condition() or not self._files:
                    return
                if late:
                    raise TimeoutError("the time is up, and the command goes on")
                waiter = Waiter({file.fileno(): WRITE if name == "stdin" else READ
                                 for name, file in self._files.items() if name != "stdin" or self._unsent})
                self._waiters.add(waiter)
            try:
                await waiter.wait(deadline)
            finally:
                with self._lock, waiter:
                    self._waiters.remove(waiter)
            self._move()
            late = passed(deadline)

    def _move(self) -> None:
        with self._lock:
            sizes = len(self._unread), len(self._unsent), len(self._files)
            self._write()
            for stream in STREAMS:
                if (data := self._read(stream)) is not None:
                    self._unread.append((stream, data))
                    self._unread_size += len(data)
            self.notes.feed(self._read("control") or b"")
            if self._files.keys() <= {"stdin"}:
                self._close_files()
            if sizes != (len(self._unread), len(self._unsent), len(self._files)):
                self._wake()

    def _read(self, name: str) -> bytes | None:
        try:
            data = self._files[name].read(_CHUNK) if name in self._files else None
        except ConnectionResetError:
            data = b""
        if data == b"":
            self._files.pop(name).close()
        return data

    def _write(self) -> None:
        try:
            if self._unsent and "stdin" in self._files:
                del self._unsent[:self._files["stdin"].write(self._unsent) or 0]
        except BrokenPipeError:
            self._files.pop("stdin").close()
        if "stdin" not in self._files:
            self._unsent.clear()
        elif not self._unsent and not self.takes_input:
            self._files.pop("stdin").close()

    def _close_files(self) -> None:
        self._unsent.clear()
        while self._files:
            self._files.popitem()[1].close()

    def _wake(self) -> None:
        for waiter in self._waiters:
            waiter.wake()

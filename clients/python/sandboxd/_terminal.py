"""A command on a pty. Its bytes pass as they are, for a terminal emulator."""
from . import _values as values
from ._channel import Channel
from ._errors import BusyError, ConflictError, InvalidError, SandboxError
from ._process import AsyncProcess
from ._values import Reply
from ._waiting import deadline_in, passed


def size_check(rows: int, columns: int) -> None:
    if not (0 < rows <= 0xFFFF and 0 < columns <= 0xFFFF):
        raise InvalidError(f"a terminal cannot have {rows} rows and {columns} columns: each is from 1 to 65535")


class AsyncTerminal(AsyncProcess):
    """A command on a pty. Iterate over it for its output, which is not filtered."""

    def __init__(self, process: Reply, channel: Channel) -> None:
        super().__init__(process)
        self._channel = channel

    async def _read(self, deadline: float | None) -> bytes:
        while piece := await self._channel.receive(deadline):
            if piece[1]:
                return piece[1]
        return b""

    async def read(self, timeout: float | None = None) -> bytes:
        """The next output, which is empty at the end. After `timeout` seconds it raises TimeoutError."""
        return await self._read(deadline_in(timeout))

    def __aiter__(self) -> "AsyncTerminal":
        return self

    async def __anext__(self) -> bytes:
        if data := await self.read():
            return data
        raise StopAsyncIteration

    async def write(self, data: str | bytes) -> None:
        """Types. Ctrl-C is "\\x03", and Ctrl-D is "\\x04"."""
        self._channel.post(values.as_bytes(data), last=False)
        await self._channel.flush()

    async def resize(self, rows: int, columns: int) -> None:
        """Changes the size, of which the command learns by SIGWINCH."""
        size_check(rows, columns)
        if not self._channel.tell(f"resize {rows:d} {columns:d}"):
            raise BusyError("the sandbox doesn't take the new size: if it is paused, start it")

    async def wait(self, timeout: float | None = None) -> int:
        """Drops the remaining output, and returns the exit status. After `timeout` seconds it raises TimeoutError."""
        deadline = deadline_in(timeout)
        notes = self._channel.notes
        while await self._read(deadline):
            if passed(deadline) and not notes.exit:
                raise TimeoutError("the time is up, and the command goes on")
        if notes.exit:
            return notes.exit[0]
        if notes.detached:
            raise ConflictError(f"another client has taken the terminal over: commands.attach({self.id}) takes it back")
        raise SandboxError("the terminal was closed before the command's end" if self._channel.abandoned else
                           "the sandbox ended before the command's exit status arrived")

    async def close(self) -> None:
        """Hangs up. That ends the command, unless it has `persist`."""
        self._channel.close()

    async def __aenter__(self) -> "AsyncTerminal":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

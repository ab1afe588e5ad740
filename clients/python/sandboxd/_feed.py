"""Streams of JSON objects, one on each line."""
import json
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from ._channel import Channel
from ._errors import SandboxError
from ._values import Reply
from ._waiting import deadline_in

T = TypeVar("T")


class Source(Protocol):
    channel: Channel

    async def read(self, deadline: float | None = None) -> bytes:
        """The next piece, which is empty at the end."""

    async def failure(self) -> SandboxError:
        """Why it has ended, if it wasn't meant to."""

    async def close(self) -> None:
        """Ends it, also for a waiting reader."""


class AsyncFeed(Generic[T]):
    """Iterate over it for items as they come. That ends when it is closed."""

    def __init__(self, source: Source, convert: Callable[[Reply], T | None], endless: bool = True) -> None:
        """`convert` gives None for a line to skip."""
        self._source = source
        self._convert = convert
        self._endless = endless
        self._heard = bytearray()
        self._closed = False

    def __repr__(self) -> str:
        return "<feed>"

    async def _line(self, deadline: float | None) -> bytearray | None:
        while (end := self._heard.find(b"\n")) < 0:
            data = await self._source.read(deadline)
            if not data:
                return None
            self._heard += data
        line = self._heard[:end]
        del self._heard[:end + 1]
        return line

    async def get(self, timeout: float | None = None) -> T | None:
        """The next item, or None at the end. After `timeout` seconds it raises TimeoutError."""
        deadline = deadline_in(timeout)
        try:
            while not self._closed and (line := await self._line(deadline)):
                if (item := self._convert(json.loads(line))) is not None:
                    return item
        except TimeoutError:
            raise TimeoutError("nothing has come in that time") from None
        if self._endless and not self._closed:
            raise await self._source.failure()
        return None

    def __aiter__(self) -> "AsyncFeed[T]":
        return self

    async def __anext__(self) -> T:
        if (item := await self.get()) is not None:
            return item
        raise StopAsyncIteration

    async def close(self) -> None:
        """Ends the feed, also for another task or thread that waits for it."""
        self._closed = True
        await self._source.close()

    async def __aenter__(self) -> "AsyncFeed[T]":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

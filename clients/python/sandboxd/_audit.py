"""Reading the audit trail."""
import datetime
import io

from . import _values as values
from ._bus import MANAGER
from ._channel import Channel
from ._errors import SandboxError, UnavailableError
from ._feed import AsyncFeed
from ._results import LogEntry
from ._values import Reply, Texts

_DENIALS = "egress-deny", "refused"


class _Pipe:
    def __init__(self, file: io.FileIO) -> None:
        self.channel = Channel({"stdout": file})

    async def read(self, deadline: float | None = None) -> bytes:
        piece = await self.channel.receive(deadline)
        return piece[1] if piece else b""

    async def failure(self) -> SandboxError:
        return UnavailableError("the log ended because sandboxd stopped: follow it again, with `since`")

    async def close(self) -> None:
        self.channel.close()


def _entry(row: Reply) -> LogEntry:
    time = datetime.datetime.fromisoformat(row["time"]).timestamp()
    return LogEntry(event=row["event"], time=time, message=row.get("message", row.get("command", "")), fields=row)


def _since(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1e6)


async def feed(name: str | None, id: str | None, since: float | None, events: Texts, denied: bool,
               follow: bool) -> AsyncFeed[LogEntry]:
    """Several sandboxes may have had the name. With `id`, only that one's entries count."""
    def entry(row: Reply) -> LogEntry | None:
        return None if id and row["id"] != id else _entry(row)

    chosen = [*values.listed(events), *(_DENIALS if denied else ())]
    file = await MANAGER.call("ReadLog", values.name(name), directory=values.directory(), follow=values.flag(follow),
                              since=values.number(_since(since)), events=values.texts(chosen))
    return AsyncFeed(_Pipe(file), entry, endless=follow)


async def read(name: str | None, id: str | None, since: float | None, events: Texts, denied: bool) -> list[LogEntry]:
    async with await feed(name, id, since, events, denied, follow=False) as entries:
        return [entry async for entry in entries]


async def programs(name: str, since: float | None) -> list[LogEntry]:
    file = await MANAGER.call("ReadLog", values.name(name), programs=values.flag(True), since=values.number(_since(since)))
    async with AsyncFeed(_Pipe(file), _entry, endless=False) as entries:
        return [entry async for entry in entries]

"""A sandbox's files. sandbox-files does the work, as an ordinary command inside, so it reaches only what the sandbox can.

common/protocol/file-jobs.h describes its jobs. The sandbox can forge what they print. So answers are bounded, and names are
checked.
"""
import builtins
import contextlib
import errno
import os
import re
import stat
from pathlib import PurePosixPath
from typing import Literal

from . import _cli as cli
from . import _values as values
from ._bus import Remote
from ._channel import Channel
from ._commands import execute
from ._errors import InvalidError, LimitError, SandboxError, shown
from ._results import FileEvent, FileInfo
from ._values import Path, as_bytes
from ._waiting import deadline_in, passed

MAX_SIZE = 64 << 20

_PATIENCE = 600
_MESSAGE_LIMIT = 4096
_RECORD_LIMIT = 1 << 16
_PROGRAM = "/.sandbox/files"
# The exit status for a job that the program doesn't have. Lower ones are errno values.
_UNKNOWN_JOB = 125
_TYPES: dict[int, Literal["file", "dir", "link"]] = {stat.S_IFREG: "file", stat.S_IFDIR: "dir", stat.S_IFLNK: "link"}
_ENTRY = re.compile(rb"([01]?[0-7]{1,5}) (\d{1,20}) (-?\d{1,20}\.\d{9})/([^\0]*)\0([^\0]*)\0")


def _checked(path: Path) -> str:
    name = values.decoded(path)
    if not name:
        raise InvalidError("the path is empty; '.' is the workspace")
    return name


def _on_host(path: Path) -> str:
    """As `sandboxctl cp` takes it, even with a colon."""
    return os.path.join(".", _checked(path))


def _below(path: Path, relative: str) -> str | None:
    """None for a name that would lead anywhere else."""
    inner = PurePosixPath(relative)
    if inner.is_absolute() or ".." in inner.parts:
        return None
    joined = str(PurePosixPath(path, inner))
    # A file called ~ must not turn into the home when the path is used again.
    return f"./{joined}" if joined.partition("/")[0] == "~" and os.fspath(path).partition("/")[0] != "~" else joined


def _entries(path: Path, listing: bytes) -> list[FileInfo]:
    found, at = [], 0
    while at < len(listing):
        entry = _ENTRY.match(listing, at)
        if not entry or not (whole := _below(path, os.fsdecode(entry[4]))):
            raise SandboxError(f"the sandbox has forged the listing of {os.fspath(path)!r}")
        mode = int(entry[1], 8)
        found.append(FileInfo(name=PurePosixPath(whole).name, path=whole, type=_TYPES.get(stat.S_IFMT(mode), "other"),
                              size=int(entry[2]), mode=stat.S_IMODE(mode), modified=float(entry[3]),
                              target=os.fsdecode(entry[5]) if stat.S_ISLNK(mode) else None))
        at = entry.end()
    return found


class _Helper:
    """A command that works on one path."""

    def __init__(self, channel: Channel, path: Path) -> None:
        self.channel = channel
        self.output = bytearray()
        self._path = os.fspath(path)
        self._said = b""

    async def advance(self, deadline: float | None = None) -> bool:
        """Adds to the output. At the end it gives False, or raises the command's failure."""
        piece = await self.channel.receive(deadline)
        if not piece:
            self._check()
        elif piece[0] == "stdout":
            self.output += piece[1]
        else:
            self._said = (self._said + piece[1])[-_MESSAGE_LIMIT:]
            if passed(deadline):
                raise TimeoutError("the sandbox floods the watcher with messages")
        return piece is not None

    def _check(self) -> None:
        status, reason = self.channel.notes.exit or (-1, "")
        if status == 0 or self.channel.abandoned:
            return
        if reason != "exited":
            what = "timed out" if reason == "timeout" else "was cut short: the sandbox has stopped, or killed it"
            raise SandboxError(f"the work on {self._path!r} {what}")
        if status < _UNKNOWN_JOB and status != errno.EIO:
            raise OSError(status, os.strerror(status), self._path)
        said = shown(self._said.decode(errors="replace").strip())
        if status == _UNKNOWN_JOB:
            said += " (if the sandbox has been running since before an upgrade, stop it and try again)"
        raise OSError(errno.EIO, said, self._path)


class AsyncWatcher:
    """Iterate over it for changes. That ends when it is closed, or the watched folder is gone."""

    def __init__(self, helper: _Helper, path: Path) -> None:
        self._helper = helper
        self._path = path
        self._root = PurePosixPath()

    async def _record(self, deadline: float | None) -> tuple[str, str] | None:
        heard = self._helper.output
        while (end := heard.find(0)) < 0:
            if len(heard) > _RECORD_LIMIT:
                raise SandboxError("the sandbox has forged the watcher's output")
            if not await self._helper.advance(deadline):
                return None
        kind, _, name = os.fsdecode(bytes(heard[:end])).partition(" ")
        del heard[:end + 1]
        return None if self._helper.channel.abandoned else (kind, name)

    async def _begin(self) -> None:
        record = await self._record(deadline_in(_PATIENCE))
        if not record or record[0] != "ready":
            raise SandboxError("the watcher did not start")
        self._root = PurePosixPath(record[1])

    def _event(self, kind: str, name: str) -> FileEvent | None:
        inner = self._root if kind == "overflow" else PurePosixPath(name)
        if kind not in ("create", "modify", "delete", "overflow") or not inner.is_relative_to(self._root):
            return None
        path = _below(self._path, str(inner.relative_to(self._root)))
        return FileEvent(type=kind, path=path) if path else None

    async def get(self, timeout: float | None = None) -> FileEvent | None:
        """The next event, or None at the end. After `timeout` seconds it raises TimeoutError."""
        deadline = deadline_in(timeout)
        with contextlib.suppress(TimeoutError):
            while record := await self._record(deadline):
                if event := self._event(*record):
                    return event
                if passed(deadline):
                    break
            else:
                return None
        raise TimeoutError("nothing has changed in that time")

    def __aiter__(self) -> "AsyncWatcher":
        return self

    async def __anext__(self) -> FileEvent:
        if event := await self.get():
            return event
        raise StopAsyncIteration

    async def close(self) -> None:
        """Ends the watch, also for another task or thread that waits for it."""
        self._helper.channel.close()

    async def __aenter__(self) -> "AsyncWatcher":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncFiles:
    """Paths start at the workspace, or with ~ at the sandbox's home. Failures are OSErrors, as with pathlib."""

    def __init__(self, sandbox: Remote) -> None:
        self._sandbox = sandbox

    async def _run(self, job: str, path: Path, *arguments: str, data: bytes = b"", limit: int = MAX_SIZE) -> bytes:
        argv = [_PROGRAM, job, _checked(path), *arguments]
        helper = _Helper(Channel(await execute(self._sandbox, argv, timeout=_PATIENCE)), path)
        with contextlib.closing(helper.channel):
            helper.channel.post(data, last=True)
            while await helper.advance():
                if len(helper.output) > limit:
                    raise LimitError(f"{os.fspath(path)!r} gives more than {limit} bytes: raise max_size, or ask for less")
        return bytes(helper.output)

    async def read_bytes(self, path: Path, *, max_size: int = MAX_SIZE) -> bytes:
        """A file's contents."""
        return await self._run("cat", path, limit=max_size)

    async def read(self, path: Path, *, max_size: int = MAX_SIZE) -> str:
        """A file's contents, which must be UTF-8."""
        try:
            return (await self.read_bytes(path, max_size=max_size)).decode()
        except UnicodeDecodeError:
            raise InvalidError(f"{os.fspath(path)!r} is not UTF-8 text: use read_bytes()") from None

    async def write(self, path: Path, data: str | bytes) -> None:
        """Replaces a file whole or not at all, keeping its mode. It makes the folders above it."""
        data = as_bytes(data)
        await self._run("replace", path, str(memoryview(data).nbytes), data=data)

    async def list(self, path: Path = ".", *, depth: int = 1, max_size: int = MAX_SIZE) -> builtins.list[FileInfo]:
        """What a folder holds, sorted by path. Links in it are not followed."""
        if depth < 1:
            raise InvalidError("depth must be 1 or more")
        listing = await self._run("find", path, f"{depth:d}", limit=max_size)
        return sorted(_entries(path, listing), key=lambda entry: entry.path)

    async def get_info(self, path: Path) -> FileInfo:
        """Describes one file, folder or link."""
        found = _entries(path, await self._run("stat", path, limit=_RECORD_LIMIT))
        if len(found) != 1:
            raise SandboxError(f"the sandbox has forged the description of {os.fspath(path)!r}")
        return found[0]

    async def exists(self, path: Path) -> bool:
        """Whether anything has that name, even a broken link."""
        try:
            await self.get_info(path)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    async def make_dir(self, path: Path) -> None:
        """Makes a folder and those above it, unless it exists."""
        await self._run("mkdir", path)

    async def rename(self, path: Path, new_path: Path) -> None:
        """Moves a file or a folder. It replaces a file at `new_path`."""
        await self._run("move", path, _checked(new_path))

    async def remove(self, path: Path, *, recursive: bool = False) -> None:
        """Deletes a file, a link or an empty folder; with `recursive`, any folder."""
        await self._run("remove-tree" if recursive else "remove", path)

    async def copy_in(self, host_path: Path, path: Path) -> None:
        """Copies a file or a folder of the host into the sandbox, as `sandboxctl cp` does."""
        await cli.run("cp", _on_host(host_path), f"{await cli.name_of(self._sandbox)}:{_checked(path)}")

    async def copy_out(self, path: Path, host_path: Path) -> None:
        """Copies a file or a folder of the sandbox to the host, as `sandboxctl cp` does."""
        await cli.run("cp", f"{await cli.name_of(self._sandbox)}:{_checked(path)}", _on_host(host_path))

    async def watch(self, path: Path = ".") -> AsyncWatcher:
        """Watches a file, or a folder with all below it. Whatever changes after this returns is reported."""
        channel = Channel(await execute(self._sandbox, [_PROGRAM, "watch", _checked(path)]))
        watcher = AsyncWatcher(_Helper(channel, path), path)
        try:
            await watcher._begin()
        except BaseException:
            channel.close()
            raise
        return watcher

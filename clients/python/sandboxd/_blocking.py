"""The blocking classes. Each method is its asyncio twin, with the same arguments, run to its end by block()."""
import builtins
import functools
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from ._commands import AsyncCommandHandle, AsyncCommands
from ._files import AsyncFiles, AsyncWatcher
from ._results import FileEvent, Output, SandboxInfo
from ._sandbox import AsyncSandbox
from ._waiting import block

A = TypeVar("A")
T = TypeVar("T")
U = TypeVar("U")
P = ParamSpec("P")


class _Twin(Generic[A]):
    def __init__(self, twin: A) -> None:
        self._twin = twin

    def __repr__(self) -> str:
        return repr(self._twin)


def _converted(method: Callable[Concatenate[A, P], Coroutine[Any, Any, T]],
               convert: Callable[[T], U]) -> Callable[Concatenate[_Twin[A], P], U]:
    def call(self: _Twin[A], /, *args: P.args, **kwargs: P.kwargs) -> U:
        return convert(block(method(self._twin, *args, **kwargs)))
    functools.update_wrapper(call, method)
    return call


def _blocking(method: Callable[Concatenate[A, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[_Twin[A], P], T]:
    def same(result: T) -> T:
        return result
    return _converted(method, same)


def _arguments_of(twin: Callable[P, object]) -> Callable[[Callable[..., T]], Callable[P, T]]:
    return lambda function: functools.update_wrapper(function, twin)


class CommandHandle(_Twin[AsyncCommandHandle]):
    """A command that has been started. Iterate over it for its output."""
    wait = _blocking(AsyncCommandHandle.wait)
    send_stdin = _blocking(AsyncCommandHandle.send_stdin)
    close_stdin = _blocking(AsyncCommandHandle.close_stdin)
    kill = _blocking(AsyncCommandHandle.kill)
    close = _blocking(AsyncCommandHandle.close)

    @property
    def id(self) -> int:
        return self._twin.id

    def __iter__(self) -> Iterator[Output]:
        while output := block(self._twin._next()):
            yield output

    def __enter__(self) -> "CommandHandle":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Commands(_Twin[AsyncCommands]):
    """The commands of one sandbox. A list is the arguments themselves, and a string goes to bash."""
    run = _blocking(AsyncCommands.run)
    stream = _converted(AsyncCommands.stream, CommandHandle)
    start = _converted(AsyncCommands.start, CommandHandle)
    connect = _converted(AsyncCommands.connect, CommandHandle)
    list = _blocking(AsyncCommands.list)


class Watcher(_Twin[AsyncWatcher]):
    """Iterate over it for changes. That ends when it is closed, or the watched folder is gone."""
    get = _blocking(AsyncWatcher.get)
    close = _blocking(AsyncWatcher.close)

    def __iter__(self) -> Iterator[FileEvent]:
        while event := self.get():
            yield event

    def __enter__(self) -> "Watcher":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Files(_Twin[AsyncFiles]):
    """Paths start at the workspace, or with ~ at the sandbox's home. Failures are OSErrors, as with pathlib."""
    read = _blocking(AsyncFiles.read)
    read_bytes = _blocking(AsyncFiles.read_bytes)
    write = _blocking(AsyncFiles.write)
    list = _blocking(AsyncFiles.list)
    get_info = _blocking(AsyncFiles.get_info)
    exists = _blocking(AsyncFiles.exists)
    make_dir = _blocking(AsyncFiles.make_dir)
    rename = _blocking(AsyncFiles.rename)
    remove = _blocking(AsyncFiles.remove)
    watch = _converted(AsyncFiles.watch, Watcher)


def _sandbox(twin: AsyncSandbox) -> "Sandbox":
    return Sandbox(twin)


def _sandboxes(twins: list[AsyncSandbox]) -> list["Sandbox"]:
    return [Sandbox(twin) for twin in twins]


class Sandbox(_Twin[AsyncSandbox]):
    """A sandbox of yours. Get one from `create`, `connect` or `fork`."""

    def __init__(self, twin: AsyncSandbox) -> None:
        super().__init__(twin)
        self.name, self.id, self.workspace = twin.name, twin.id, twin.workspace
        self.commands = Commands(twin.commands)
        self.files = Files(twin.files)
        self.run = self.commands.run

    @staticmethod
    @_arguments_of(AsyncSandbox.create)
    def create(*args: Any, **kwargs: Any) -> "Sandbox":
        return Sandbox(block(AsyncSandbox.create(*args, **kwargs)))

    @staticmethod
    @_arguments_of(AsyncSandbox.connect)
    def connect(*args: Any, **kwargs: Any) -> "Sandbox":
        return Sandbox(block(AsyncSandbox.connect(*args, **kwargs)))

    @staticmethod
    @_arguments_of(AsyncSandbox.list)
    def list() -> builtins.list[SandboxInfo]:
        return block(AsyncSandbox.list())

    @property
    def kept(self) -> bool:
        """Whether closing it has left it in place, for its unapplied changes."""
        return self._twin.kept

    get_info = _blocking(AsyncSandbox.get_info)
    start = _blocking(AsyncSandbox.start)
    pause = _blocking(AsyncSandbox.pause)
    suspend = _blocking(AsyncSandbox.suspend)
    stop = _blocking(AsyncSandbox.stop)
    remove = _blocking(AsyncSandbox.remove)
    close = _blocking(AsyncSandbox.close)
    allow = _blocking(AsyncSandbox.allow)
    publish = _blocking(AsyncSandbox.publish)
    unpublish = _blocking(AsyncSandbox.unpublish)
    ports = _blocking(AsyncSandbox.ports)
    get_host = _blocking(AsyncSandbox.get_host)
    snapshot = _blocking(AsyncSandbox.snapshot)
    snapshots = _blocking(AsyncSandbox.snapshots)
    restore = _blocking(AsyncSandbox.restore)
    remove_snapshot = _blocking(AsyncSandbox.remove_snapshot)
    fork = _converted(AsyncSandbox.fork, _sandbox)
    fork_many = _converted(AsyncSandbox.fork_many, _sandboxes)
    diff = _blocking(AsyncSandbox.diff)
    apply = _blocking(AsyncSandbox.apply)
    discard = _blocking(AsyncSandbox.discard)
    sync = _blocking(AsyncSandbox.sync)
    verify = _blocking(AsyncSandbox.verify)

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

"""The blocking classes. Each method is its asyncio twin, with the same arguments, run to its end by block()."""
import builtins
import functools
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from ._commands import AsyncCommandHandle, AsyncCommands
from ._consent import AsyncProjects, AsyncRequests
from ._feed import AsyncFeed
from ._files import AsyncFiles, AsyncWatcher
from ._images import AsyncImages
from ._manager import AsyncManager
from ._policy import AsyncPolicy
from ._results import FileEvent, LogEntry, Output, Request, SandboxInfo
from ._sandbox import AsyncSandbox
from ._services import AsyncServices
from ._stores import AsyncSecrets, AsyncTemplates, AsyncTrash, AsyncVolumes
from ._terminal import AsyncTerminal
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


class Terminal(_Twin[AsyncTerminal]):
    """A command on a pty. Iterate over it for its output, which is not filtered."""
    read = _blocking(AsyncTerminal.read)
    write = _blocking(AsyncTerminal.write)
    resize = _blocking(AsyncTerminal.resize)
    wait = _blocking(AsyncTerminal.wait)
    kill = _blocking(AsyncTerminal.kill)
    close = _blocking(AsyncTerminal.close)

    @property
    def id(self) -> int:
        return self._twin.id

    def __iter__(self) -> Iterator[bytes]:
        while data := self.read():
            yield data

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Commands(_Twin[AsyncCommands]):
    """The commands of one sandbox. A list is the arguments themselves, and a string goes to bash."""
    run = _blocking(AsyncCommands.run)
    stream = _converted(AsyncCommands.stream, CommandHandle)
    start = _converted(AsyncCommands.start, CommandHandle)
    connect = _converted(AsyncCommands.connect, CommandHandle)
    terminal = _converted(AsyncCommands.terminal, Terminal)
    attach = _converted(AsyncCommands.attach, Terminal)
    logs = _blocking(AsyncCommands.logs)
    list = _blocking(AsyncCommands.list)


class Services(_Twin[AsyncServices]):
    """The services of one sandbox. `commands.logs(name)` has the output of each."""
    add = _blocking(AsyncServices.add)
    restart = _blocking(AsyncServices.restart)
    remove = _blocking(AsyncServices.remove)
    list = _blocking(AsyncServices.list)


class Policy(_Twin[AsyncPolicy]):
    """The rules of one sandbox."""
    show = _blocking(AsyncPolicy.show)
    check = _blocking(AsyncPolicy.check)
    suggest = _blocking(AsyncPolicy.suggest)


class Feed(_Twin[AsyncFeed[T]]):
    """Iterate over it for items as they come. That ends when it is closed."""

    def get(self, timeout: float | None = None) -> T | None:
        """The next item, or None at the end. After `timeout` seconds it raises TimeoutError."""
        return block(self._twin.get(timeout))

    def close(self) -> None:
        """Ends the feed, also for another thread that waits for it."""
        block(self._twin.close())

    def __iter__(self) -> Iterator[T]:
        while (item := self.get()) is not None:
            yield item

    def __enter__(self) -> "Feed[T]":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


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
    copy_in = _blocking(AsyncFiles.copy_in)
    copy_out = _blocking(AsyncFiles.copy_out)
    watch = _converted(AsyncFiles.watch, Watcher)


def _sandbox(twin: AsyncSandbox) -> "Sandbox":
    return Sandbox(twin)


def _sandboxes(twins: list[AsyncSandbox]) -> list["Sandbox"]:
    return [Sandbox(twin) for twin in twins]


class Sandbox(_Twin[AsyncSandbox]):
    """A sandbox of yours. Get one from `create`, `connect` or `fork`."""

    def __init__(self, twin: AsyncSandbox) -> None:
        super().__init__(twin)
        self.name, self.id = twin.name, twin.id
        self.commands = Commands(twin.commands)
        self.files = Files(twin.files)
        self.services = Services(twin.services)
        self.policy = Policy(twin.policy)
        self.run = self.commands.run

    @staticmethod
    @_arguments_of(AsyncSandbox.create)
    def create(*args: Any, **kwargs: Any) -> "Sandbox":
        return Sandbox(block(AsyncSandbox.create(*args, **kwargs)))

    @staticmethod
    @_arguments_of(AsyncSandbox.from_devcontainer)
    def from_devcontainer(*args: Any, **kwargs: Any) -> "Sandbox":
        return Sandbox(block(AsyncSandbox.from_devcontainer(*args, **kwargs)))

    @staticmethod
    @_arguments_of(AsyncSandbox.connect)
    def connect(*args: Any, **kwargs: Any) -> "Sandbox":
        return Sandbox(block(AsyncSandbox.connect(*args, **kwargs)))

    @staticmethod
    @_arguments_of(AsyncSandbox.list)
    def list(*args: Any, **kwargs: Any) -> builtins.list[SandboxInfo]:
        return block(AsyncSandbox.list(*args, **kwargs))

    @property
    def workspace(self) -> str:
        """The project's folder, which is empty if it has none."""
        return self._twin.workspace

    @property
    def kept(self) -> bool:
        """Whether closing it has left it in place, for its unapplied changes."""
        return self._twin.kept

    get_info = _blocking(AsyncSandbox.get_info)
    set = _blocking(AsyncSandbox.set)
    mount = _blocking(AsyncSandbox.mount)
    unmount = _blocking(AsyncSandbox.unmount)
    save_template = _blocking(AsyncSandbox.save_template)
    start = _blocking(AsyncSandbox.start)
    pause = _blocking(AsyncSandbox.pause)
    suspend = _blocking(AsyncSandbox.suspend)
    stop = _blocking(AsyncSandbox.stop)
    archive = _blocking(AsyncSandbox.archive)
    remove = _blocking(AsyncSandbox.remove)
    close = _blocking(AsyncSandbox.close)
    allow = _blocking(AsyncSandbox.allow)
    deny = _blocking(AsyncSandbox.deny)
    revoke = _blocking(AsyncSandbox.revoke)
    hosts = _blocking(AsyncSandbox.hosts)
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
    checkpoints = _blocking(AsyncSandbox.checkpoints)
    remove_checkpoint = _blocking(AsyncSandbox.remove_checkpoint)
    undo = _blocking(AsyncSandbox.undo)
    log = _blocking(AsyncSandbox.log)
    follow_log = _converted(AsyncSandbox.follow_log, Feed[LogEntry])
    programs = _blocking(AsyncSandbox.programs)
    report = _blocking(AsyncSandbox.report)
    write_report = _blocking(AsyncSandbox.write_report)

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Secrets(_Twin[AsyncSecrets]):
    """Keys that a sandbox can use, but never read. No call returns a value."""
    set = _blocking(AsyncSecrets.set)
    list = _blocking(AsyncSecrets.list)
    remove = _blocking(AsyncSecrets.remove)


class Requests(_Twin[AsyncRequests]):
    """The connections and HTTP requests of your sandboxes that wait for an answer."""
    list = _blocking(AsyncRequests.list)
    follow = _converted(AsyncRequests.follow, Feed[Request])
    approve = _blocking(AsyncRequests.approve)
    reject = _blocking(AsyncRequests.reject)


class Images(_Twin[AsyncImages]):
    """Your images. A new one replaces any of the same name."""
    pull = _blocking(AsyncImages.pull)
    load = _blocking(AsyncImages.load)
    build = _blocking(AsyncImages.build)
    list = _blocking(AsyncImages.list)
    remove = _blocking(AsyncImages.remove)


class Volumes(_Twin[AsyncVolumes]):
    """Folders that outlast sandboxes."""
    create = _blocking(AsyncVolumes.create)
    list = _blocking(AsyncVolumes.list)
    remove = _blocking(AsyncVolumes.remove)


class Trash(_Twin[AsyncTrash]):
    """What was removed or discarded. An entry's ID will do for its name."""
    list = _blocking(AsyncTrash.list)
    restore = _converted(AsyncTrash.restore, _sandbox)
    remove = _blocking(AsyncTrash.remove)
    empty = _blocking(AsyncTrash.empty)


class Templates(_Twin[AsyncTemplates]):
    """What sandboxes can start from."""
    list = _blocking(AsyncTemplates.list)
    remove = _blocking(AsyncTemplates.remove)


class Projects(_Twin[AsyncProjects]):
    """The .sandbox.conf of a project, by default of the current folder."""
    review = _blocking(AsyncProjects.review)
    trust = _blocking(AsyncProjects.trust)
    revoke = _blocking(AsyncProjects.revoke)


class Manager(_Twin[AsyncManager]):
    """Your secrets, requests, images, volumes, trash, templates and projects. It holds nothing, and needs no closing."""

    def __init__(self) -> None:
        twin = AsyncManager()
        super().__init__(twin)
        self.secrets = Secrets(twin.secrets)
        self.requests = Requests(twin.requests)
        self.images = Images(twin.images)
        self.volumes = Volumes(twin.volumes)
        self.trash = Trash(twin.trash)
        self.templates = Templates(twin.templates)
        self.projects = Projects(twin.projects)

    doctor = _blocking(AsyncManager.doctor)
    policy = _blocking(AsyncManager.policy)
    log = _blocking(AsyncManager.log)
    checkpoints = _blocking(AsyncManager.checkpoints)
    undo = _blocking(AsyncManager.undo)

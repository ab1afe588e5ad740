"""A sandbox: its life, its ports, its snapshots and its changes."""
import builtins
import contextlib
import io
import logging
from collections.abc import Iterable, Mapping

from . import _review as review
from . import _values as values
from ._bus import MANAGER, Remote
from ._commands import MAX_OUTPUT, AsyncCommands, Callback, Command
from ._errors import BusyError, ConflictError, NotFoundError, UnavailableError, shown
from ._files import AsyncFiles
from ._results import ApplyResult, Change, Diff, Port, SandboxInfo, Snapshot, Verification
from ._values import Path, Paths, Reply, Texts

_log = logging.getLogger("sandboxd")
# Closing a lease ends its sandbox. They are held here so that the garbage collector never decides when.
_leases: dict[str, io.FileIO] = {}


def _info(reply: Reply) -> SandboxInfo:
    return SandboxInfo(name=reply["name"], id=reply["id"], state=reply["state"], template=reply["template"],
                       workspace=reply["workspace"], details=reply)


def _snapshot(reply: Reply) -> Snapshot:
    return Snapshot(label=reply["label"], created=reply["created"], workspace=reply["workspace"], memory=reply["memory"])


def _label(snapshot: Snapshot | str | None) -> values.Variant:
    return values.text(snapshot.label if isinstance(snapshot, Snapshot) else snapshot)


def _tell(reply: Reply) -> None:
    for notice in reply.get("notices", []):
        _log.warning("%s", shown(notice))


class AsyncSandbox:
    """A sandbox of yours. Get one from `create`, `connect` or `fork`."""

    def __init__(self, reply: Reply, temporary: bool) -> None:
        self.name: str = reply["name"]
        self.id: str = reply["id"]
        self.workspace: str = reply["workspace"]
        self.kept = False
        self._temporary = temporary
        self._remote = Remote(reply["path"], "Sandbox1")
        self.commands = AsyncCommands(self._remote, image="image" in reply)
        self.files = AsyncFiles(self._remote)
        self.run = self.commands.run
        if "lease" in reply:
            _leases[self.id] = reply["lease"]

    def __repr__(self) -> str:
        return f"<sandbox {self.name}>"

    @staticmethod
    async def create(
            template: str | None = None, *, workspace: Path | None = None, name: str | None = None,
            persistent: bool = False, review: bool = False, read_only_workspace: bool = False, checkpoints: bool = True,
            env: Mapping[str, str] | None = None, network: str | None = None, allow: Texts = (), deny: Texts = (),
            ask: Texts = (), allow_push: Texts = (), secrets: Texts = (), ssh_keys: Texts = (),
            publish: Iterable[int | str] = (), host_ports: Iterable[int] = (), read_only: Paths = (),
            read_write: Paths = (), volumes: Texts = (), hide: Texts = (), allow_unsafe_paths: bool = False,
            nested: bool = False, devices: Paths = (), gpu: bool = False, allow_32_bit: bool = False,
            isolation: str | None = None, containers: bool = False,
            image: str | None = None, memory: str | int | None = None, cpus: float | None = None, tasks: int | None = None,
            disk: str | int | None = None, auto_stop: str | int | None = None, auto_archive: str | int | None = None,
            auto_delete: str | int | None = None, max_lifetime: str | int | None = None) -> "AsyncSandbox":
        """Makes a sandbox and starts it. The options are those of `sandboxctl start`.

        It ends when it is closed or this process exits. With `persistent` it stays, and one that exists is resumed.
        """
        text, texts, paths, flag = values.text, values.texts, values.paths, values.flag
        reply = await MANAGER.call(
            "Create", template=text(template), workspace=values.path(workspace), name=text(name),
            resume=flag(persistent), ephemeral=flag(not persistent), review=flag(review),
            read_only_workspace=flag(read_only_workspace), env=values.variables(env), network=text(network),
            allow=texts(allow), deny=texts(deny), ask=texts(ask), allow_push=texts(allow_push), secret=texts(secrets),
            ssh_key=texts(ssh_keys), publish=texts(publish), host_port=texts(host_ports), read_only=paths(read_only),
            read_write=paths(read_write), volume=paths(volumes), hide=paths(hide),
            allow_unsafe_paths=flag(allow_unsafe_paths), nested=flag(nested), device=paths(devices), gpu=flag(gpu),
            allow_32_bit=flag(allow_32_bit), no_checkpoints=flag(not checkpoints), image=text(image),
            isolation=text(isolation), containers=flag(containers), memory=text(memory), cpus=text(cpus), tasks=text(tasks),
            disk=text(disk), auto_stop=text(auto_stop), auto_archive=text(auto_archive), auto_delete=text(auto_delete),
            max_lifetime=text(max_lifetime), directory=values.directory(), caller_env=values.caller_env())
        _tell(reply)
        return AsyncSandbox(reply, temporary=not persistent)

    @staticmethod
    async def connect(name: str | None = None) -> "AsyncSandbox":
        """The sandbox of that name, or of the current folder. Closing it leaves it as it is."""
        if name == "":
            raise NotFoundError("no sandbox has an empty name; leave it out to mean the current folder's")
        return AsyncSandbox(await MANAGER.call("Find", values.text(name or ""), directory=values.directory()), False)

    @staticmethod
    async def list() -> builtins.list[SandboxInfo]:
        """All your sandboxes, sorted by name."""
        return [_info(row) for row in await MANAGER.call("List")]

    async def get_info(self) -> SandboxInfo:
        """Its present state."""
        return _info(await self._remote.call("Describe"))

    async def start(self) -> None:
        """Brings it to running from any state. Running a command does that too."""
        await self._remote.call("Start")

    async def pause(self) -> None:
        """Freezes its commands."""
        await self._remote.call("Pause")

    async def suspend(self) -> None:
        """Saves a VM's processes to the disk. They go on with the next command, also after a reboot."""
        _tell(await self._remote.call("Suspend"))

    async def stop(self) -> None:
        """Ends its processes. Its files stay, unless it came from `create` without `persistent`: see `close`."""
        reply = await self._remote.call("Stop")
        self._release()
        for change in review.changes(reply.get("risky", [])):
            _log.warning("%s", shown(f"a risky file has changed in the workspace: {change.path} ({change.reason})"))

    async def remove(self, *, force: bool = False, purge: bool = False) -> None:
        """Stops it and moves it to the trash, or with `purge`, deletes it for good.

        While it has unapplied changes that raises BusyError, unless you `force` it.
        """
        if not force:
            await self.stop()
        # A throwaway is gone once it has stopped.
        with contextlib.suppress(NotFoundError):
            try:
                await self._remote.call("Remove", force=values.flag(force), purge=values.flag(purge))
            except UnavailableError:  # Describe waits for the next daemon
                await self._remote.call("Describe")
                await self._remote.call("Remove", force=values.flag(force), purge=values.flag(purge))
        if purge:
            # The stop puts a reviewed throwaway in the trash.
            with contextlib.suppress(NotFoundError):
                await MANAGER.call("EmptyTrash", values.text(self.id))
        self._release()
        self.kept = False

    async def close(self) -> None:
        """Removes a sandbox that `create` or `fork` made, unless it is persistent.

        One with unapplied changes is only stopped. Then `kept` is true, and a warning is logged.
        """
        if not self._temporary:
            return
        try:
            await self.remove()
        except NotFoundError:
            pass
        except BusyError as reason:
            self.kept = True
            _log.warning("the sandbox is kept: %s", reason)
        finally:
            self._release()
        self._temporary = False

    def _release(self) -> None:
        if lease := _leases.pop(self.id, None):
            lease.close()

    async def __aenter__(self) -> "AsyncSandbox":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def allow(self, *rules: str) -> None:
        """Adds network rules, at once."""
        _tell(await self._remote.call("Set", allow=values.texts(rules), caller_env=values.caller_env()))

    async def publish(self, port: int, host_port: int | None = None) -> int:
        """Serves a port on the host's loopback, to you alone. Returns the host's port."""
        await self.start()
        wish = f"{port:d}" if host_port is None else f"{host_port:d}:{port:d}"
        reply = await self._remote.call("Set", publish=values.texts(wish))
        bound: dict[int, int] = {row["port"]: row["host_port"] for row in reply["ports"] if "host_port" in row}
        if port not in bound:
            raise ConflictError(f"the sandbox stopped while port {port} was being published: try again")
        return bound[port]

    async def unpublish(self, port: int) -> None:
        """Ends that, and its connections."""
        await self._remote.call("Set", unpublish=values.texts(port))

    async def ports(self) -> builtins.list[Port]:
        """What is published, and what listens inside."""
        return [Port(port=row["port"], host_port=row.get("host_port"), listening=row["listening"])
                for row in await self._remote.call("ListPorts")]

    async def get_host(self, port: int) -> str:
        """HOST:PORT for reaching a port of the sandbox, which is published if need be."""
        published = {row.port: row.host_port for row in await self.ports()}
        return f"127.0.0.1:{published.get(port) or await self.publish(port)}"

    async def snapshot(self, label: str | None = None, *, memory: bool = False) -> Snapshot:
        """Keeps the home and the reviewed workspace as they are now, and with `memory`, a VM's processes."""
        reply = await self._remote.call("Snapshot", label=values.text(label), memory=values.flag(memory))
        _tell(reply)
        return _snapshot(reply)

    async def snapshots(self) -> builtins.list[Snapshot]:
        """Oldest first."""
        return [_snapshot(row) for row in await self._remote.call("ListSnapshots")]

    async def restore(self, snapshot: Snapshot | str, *, cold: bool = False) -> Snapshot:
        """Takes a persistent sandbox or a fork back. Returns the snapshot of what it had until now.

        With `cold`, it boots from the snapshot's files and leaves out any memory.
        """
        return _snapshot(await self._remote.call("RestoreSnapshot", _label(snapshot), cold=values.flag(cold)))

    async def remove_snapshot(self, snapshot: Snapshot | str) -> None:
        """Deletes a snapshot."""
        await self._remote.call("RemoveSnapshot", _label(snapshot))

    async def fork(self, name: str | None = None, *, snapshot: Snapshot | str | None = None,
                   cold: bool = False) -> "AsyncSandbox":
        """An independent copy with a reviewed workspace. It lasts until it is closed, even after this process.

        The processes in a snapshot with memory go on in it, unless it is `cold`.
        """
        return (await self._fork(None, name, snapshot, cold))[0]

    async def fork_many(self, count: int, name: str | None = None, *,
                        snapshot: Snapshot | str | None = None, cold: bool = False) -> builtins.list["AsyncSandbox"]:
        """Several copies of one moment, called NAME-1 and so on."""
        return await self._fork(count, name, snapshot, cold)

    async def _fork(self, count: int | None, name: str | None,
                    snapshot: Snapshot | str | None, cold: bool) -> builtins.list["AsyncSandbox"]:
        reply = await self._remote.call("Fork", count=values.number(count), name=values.text(name), label=_label(snapshot),
                                        cold=values.flag(cold))
        _tell(reply)
        return [AsyncSandbox(row, temporary=True) for row in reply["forks"]]

    async def diff(self, paths: Paths | None = None, *, other: str | None = None, since: int | None = None,
                   patch: bool = True) -> Diff:
        """What has changed in the workspace, or from a reviewed one to the sandbox named `other`.

        A directly shared one is compared with the checkpoint `since`, or with that of its last start.
        """
        return await review.diff(self._remote, self.name, paths, other, since, patch)

    async def apply(self, paths: Paths | None = None, *, hash: str | None = None, include_risky: bool = False,
                    dry_run: bool = False, undo: bool = False, commits: bool = False) -> ApplyResult:
        """Merges the changes into the real project, and without `paths`, puts new commits on a branch.

        With `hash`, it refuses any diff but that one. `undo` takes back an apply that was interrupted. With `commits`, it
        brings only those, and fast-forwards your branch.
        """
        reply = await self._remote.call("Apply", paths=review.selection(paths), hash=values.text(hash),
                                        include_risky=values.flag(include_risky), dry_run=values.flag(dry_run),
                                        undo=values.flag(undo), commits=values.flag(commits))
        return review.merged(reply, dry_run)

    async def discard(self, paths: Paths | None = None, *, purge: bool = False) -> builtins.list[Change]:
        """Takes the sandbox's changes back, and returns them. The trash keeps them, unless you `purge` them."""
        reply = await self._remote.call("Discard", paths=review.selection(paths), purge=values.flag(purge))
        return review.changes(reply["files"])

    async def sync(self) -> ApplyResult:
        """Merges the real project's changes into the sandbox."""
        return review.merged(await self._remote.call("Sync"))

    async def verify(self, command: Command, *, cwd: Path | None = None, env: Mapping[str, str] | None = None,
                     timeout: float | None = None, on_stdout: Callback | None = None, on_stderr: Callback | None = None,
                     max_output: int = MAX_OUTPUT) -> Verification:
        """Runs a command in a fresh sandbox that has the project and the diff, and nothing else of this one's."""
        reply = await self._remote.call("Verify")
        async with AsyncSandbox(reply, temporary=True) as verifier:
            result = await verifier.run(command, cwd=cwd, env=env, timeout=timeout, on_stdout=on_stdout,
                                        on_stderr=on_stderr, max_output=max_output)
        lacks = reply.get("lacks", {})
        variables = [name for name in lacks.get("variables", []) if name not in (env or {})]
        return Verification(hash=reply["hash"], lacked_paths=lacks.get("ignored_paths", []), lacked_variables=variables,
                            **vars(result))

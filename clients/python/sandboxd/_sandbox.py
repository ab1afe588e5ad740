"""A sandbox: its life, its settings, its network, its snapshots, its changes and its record."""
import builtins
import contextlib
import io
import json
import logging
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from . import _audit as audit
from . import _cli as cli
from . import _review as review
from . import _undo as undo
from . import _values as values
from ._bus import MANAGER, Remote, tell
from ._commands import MAX_OUTPUT, AsyncCommands, Callback, Command
from ._errors import BusyError, ConflictError, InvalidError, NotFoundError, UnavailableError, shown
from ._feed import AsyncFeed
from ._files import AsyncFiles
from ._policy import AsyncPolicy
from ._results import (ApplyResult, Change, Checkpoint, Diff, Host, LogEntry, Port, SandboxInfo, Snapshot, UndoResult,
                       Verification, from_row)
from ._services import AsyncServices
from ._values import Path, Paths, Reply, Texts

_log = logging.getLogger("sandboxd")
# Closing a lease ends its sandbox. They are held here so that the garbage collector never decides when.
_leases: dict[str, io.FileIO] = {}


def _info(reply: Reply) -> SandboxInfo:
    return SandboxInfo(name=reply["name"], id=reply["id"], state=reply["state"], template=reply["template"],
                       workspace=reply.get("workspace", ""), labels=reply.get("labels", {}), details=reply)


def _snapshot(reply: Reply) -> Snapshot:
    return Snapshot(label=reply["label"], created=reply["created"], workspace=reply["workspace"], memory=reply["memory"])


def _label(snapshot: Snapshot | str | None) -> values.Variant:
    return values.text(snapshot.label if isinstance(snapshot, Snapshot) else snapshot)


class AsyncSandbox:
    """A sandbox of yours. Get one from `create`, `connect` or `fork`."""

    def __init__(self, reply: Reply, temporary: bool) -> None:
        self.name: str = reply["name"]
        self.id: str = reply["id"]
        self.workspace: str = reply.get("workspace", "")
        self.kept = False
        self._temporary = temporary
        self._remote = Remote(reply["path"], "Sandbox1")
        self.commands = AsyncCommands(self._remote, image="image" in reply)
        self.files = AsyncFiles(self._remote)
        self.services = AsyncServices(self._remote)
        self.policy = AsyncPolicy(self._remote)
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
            isolation: str | None = None, containers: bool = False, no_workspace: bool = False,
            labels: Mapping[str, str] | None = None,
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
            max_lifetime=text(max_lifetime), no_workspace=flag(no_workspace), label=values.labels(labels),
            directory=values.directory(), caller_env=values.caller_env())
        tell(reply)
        return AsyncSandbox(reply, temporary=not persistent)

    @staticmethod
    async def from_devcontainer(workspace: Path | None = None, *, file: Path | None = None, name: str | None = None,
                                yes: bool = False) -> "AsyncSandbox":
        """Starts or resumes a persistent sandbox, as the project's devcontainer.json describes it.

        Without `yes`, it refuses a file that asks for anything that you have not agreed to.
        """
        options = [*cli.option("devcontainer", file or ""), *cli.option("workspace", workspace), *cli.option("yes", yes)]
        said = await cli.run("start", "--detach", *options, "--", *([] if name is None else [name]))
        return await AsyncSandbox.connect(said.splitlines()[-1])

    @staticmethod
    async def connect(name: str | None = None) -> "AsyncSandbox":
        """The sandbox of that name, or of the current folder. Closing it leaves it as it is."""
        if name == "":
            raise NotFoundError("no sandbox has an empty name; leave it out to mean the current folder's")
        return AsyncSandbox(await MANAGER.call("Find", values.text(name or ""), directory=values.directory()), False)

    @staticmethod
    async def list(*, labels: Mapping[str, str | None] | None = None, all: bool = False) -> builtins.list[SandboxInfo]:
        """Your sandboxes, or with `all` every user's, sorted by name. Each has the `labels`, where None is any value."""
        return [_info(row) for row in await MANAGER.call("List", label=values.labels(labels), all=values.flag(all))]

    async def get_info(self, *, measure: bool = False) -> SandboxInfo:
        """Its present state. `measure` brings the disk usage up to date first."""
        return _info(await self._remote.call("Describe", measure=values.flag(measure)))

    async def set(
            self, *, template: str | None = None, workspace: Path | None = None, labels: Mapping[str, str] | None = None,
            env: Mapping[str, str] | None = None, network: str | None = None, allow: Texts = (), deny: Texts = (),
            ask: Texts = (), allow_push: Texts = (), secrets: Texts = (), ssh_keys: Texts = (),
            publish: Iterable[int | str] = (), host_ports: Iterable[int] = (), volumes: Texts = (), hide: Texts = (),
            allow_unsafe_paths: bool = False, nested: bool | None = None, devices: Paths = (), gpu: bool | None = None,
            allow_32_bit: bool | None = None, isolation: str | None = None, containers: bool = False,
            memory: str | int | None = None, cpus: float | None = None, tasks: int | None = None,
            disk: str | int | None = None, auto_stop: str | int | None = None, auto_archive: str | int | None = None,
            auto_delete: str | int | None = None, max_lifetime: str | int | None = None, unset: Texts = ()) -> None:
        """Changes options, as `sandboxctl set` does. Lists and dictionaries add to what it has.

        False takes back `nested`, `gpu` or `allow_32_bit`, and `unset` takes back such as "env=NAME" or "label=KEY".
        """
        text, texts, paths, flag = values.text, values.texts, values.paths, values.flag
        switches = {"nested": nested, "gpu": gpu, "allow-32-bit": allow_32_bit}
        taken_back = [*values.listed(unset), *(key for key, wish in switches.items() if wish is False)]
        device = paths(devices)
        tell(await self._remote.call(
            "Set", template=text(template), workspace=values.path(workspace), label=values.labels(labels),
            env=values.variables(env), network=text(network), allow=texts(allow), deny=texts(deny), ask=texts(ask),
            allow_push=texts(allow_push), secret=texts(secrets), ssh_key=texts(ssh_keys), publish=texts(publish),
            host_port=texts(host_ports), volume=paths(volumes), hide=paths(hide),
            allow_unsafe_paths=flag(allow_unsafe_paths), device=device, isolation=text(isolation),
            containers=flag(containers), memory=text(memory), cpus=text(cpus), tasks=text(tasks), disk=text(disk),
            auto_stop=text(auto_stop), auto_archive=text(auto_archive), auto_delete=text(auto_delete),
            max_lifetime=text(max_lifetime), unset=paths(taken_back), caller_env=values.caller_env(),
            directory=values.directory() if device or workspace else None,
            **{key: flag(bool(wish)) for key, wish in switches.items()}))
        if workspace is not None:
            self.workspace = (await self.get_info()).workspace

    async def mount(self, path: Path, *, read_only: bool = False, allow_unsafe_paths: bool = False) -> None:
        """Shares another file or folder of the host at its real path, now and at later starts."""
        await self._remote.call("Mount", values.path(path), directory=values.directory(), read_only=values.flag(read_only),
                                allow_unsafe_paths=values.flag(allow_unsafe_paths))

    async def unmount(self, path: Path) -> None:
        """Stops sharing one, unless it is in use."""
        await self._remote.call("Unmount", values.path(path), directory=values.directory())

    async def save_template(self, name: str) -> None:
        """Makes a template of its home and rules."""
        await cli.run("template", "save", "--", await cli.name_of(self._remote), name, level=logging.INFO)

    async def start(self) -> None:
        """Brings it to running from any state. Running a command does that too."""
        await self._remote.call("Start")

    async def pause(self) -> None:
        """Freezes its commands."""
        await self._remote.call("Pause")

    async def suspend(self) -> None:
        """Saves a VM's processes to the disk. They go on with the next command, also after a reboot."""
        tell(await self._remote.call("Suspend"))

    async def stop(self) -> None:
        """Ends its processes. Its files stay, unless it came from `create` without `persistent`: see `close`."""
        reply = await self._remote.call("Stop")
        self._release()
        for change in review.changes(reply.get("risky", [])):
            _log.warning("%s", shown(f"a risky file has changed in the workspace: {change.path} ({change.reason})"))

    async def archive(self) -> None:
        """Stops it, and packs its home into one file. The next command unpacks that."""
        await Remote(await self._remote.call("Archive"), "Job1").call("Wait")

    async def remove(self, *, force: bool = False, purge: bool = False) -> None:
        """Stops it and moves it to the trash, or with `purge`, deletes it for good.

        While it has unapplied changes that raises BusyError, unless you `force` it.
        """
        # A suspended sandbox takes its processes to the trash, and a stop would give them up.
        if not force and (await self.get_info()).state != "suspended":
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

    async def allow(self, *rules: str, duration: str | int | None = None, save: bool = False) -> None:
        """Adds network rules, at once. They last for a `duration` such as "10m", or `save` writes them to .sandbox.conf."""
        if save and duration is not None:
            raise InvalidError("a saved rule lasts, so give either duration or save")
        await self._change_rules("allow", rules, save, duration)

    async def deny(self, *rules: str, save: bool = False) -> None:
        """Blocks hosts, and closes the connections to them. `save` also writes the rules to .sandbox.conf."""
        await self._change_rules("deny", rules, save)

    async def revoke(self, *rules: str) -> None:
        """Takes back rules, secrets or ssh keys."""
        await self._change_rules("revoke", rules, save=False)

    async def _change_rules(self, verb: str, rules: tuple[str, ...], save: bool, duration: str | int | None = None) -> None:
        if save:
            await cli.run(verb, "--save", "--", await cli.name_of(self._remote), *rules)
            return
        options = {verb: values.texts(rules), "for": values.text(duration)}
        tell(await self._remote.call("Set", caller_env=values.caller_env(), **options))

    async def hosts(self) -> builtins.list[Host]:
        """The destinations that it has tried, with their verdicts."""
        return [from_row(Host, row) for row in await self._remote.call("ListHosts")]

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
        tell(reply)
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
        tell(reply)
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

    async def checkpoints(self) -> builtins.list[Checkpoint]:
        """What `undo` can go back to, oldest first."""
        return await undo.checkpoints(await cli.name_of(self._remote))

    async def remove_checkpoint(self, id: int | Literal["all"]) -> None:
        """Deletes a checkpoint, or all of the workspace's."""
        await undo.remove(await cli.name_of(self._remote), id)

    async def undo(self, paths: Paths | None = None, *, to: int | None = None, dry_run: bool = False) -> UndoResult:
        """Takes a directly shared workspace back to the checkpoint `to`, or to the last that differs.

        It asks nothing, and reverts your own edits too. A second undo takes the first back.
        """
        return await undo.undo(await cli.name_of(self._remote), None, paths, to, dry_run)

    async def log(self, *, since: float | None = None, events: Texts = (), denied: bool = False) -> builtins.list[LogEntry]:
        """Its audit trail, also once it is removed. `since` is in Unix seconds, and `denied` adds denials to `events`."""
        return await audit.read(self.name, self.id, since, events, denied)

    async def follow_log(self, *, since: float | None = None, events: Texts = (),
                         denied: bool = False) -> AsyncFeed[LogEntry]:
        """The same entries, and then new ones as they come."""
        return await audit.feed(self.name, self.id, since, events, denied, follow=True)

    async def programs(self, *, since: float | None = None) -> builtins.list[LogEntry]:
        """Every program that has run in it, with none folded, as `sandboxctl log --tree --json` has them."""
        return await audit.programs(await cli.name_of(self._remote), since)

    async def report(self) -> dict[str, Any]:
        """What it was allowed and what it did, as `sandboxctl report --json` has it."""
        report: dict[str, Any] = json.loads(await cli.run("report", await cli.name_of(self._remote), "--json"))
        return report

    async def write_report(self, path: Path) -> None:
        """Writes that as one self-contained HTML page, to a path on the host."""
        await cli.run("report", await cli.name_of(self._remote), *cli.option("html", path), level=logging.INFO)

"""What the daemon keeps for a user beside sandboxes and images: secrets, volumes, templates and the trash."""
import builtins

from . import _cli as cli
from . import _values as values
from ._bus import MANAGER, tell
from ._results import Secret, Template, TrashEntry, Volume, from_row
from ._sandbox import AsyncSandbox
from ._values import Texts


class AsyncSecrets:
    """Keys that a sandbox can use, but never read. No call returns a value."""

    async def set(self, name: str, value: str | bytes | None = None, *, command: str | None = None, hosts: Texts = (),
                  env: Texts = ()) -> Secret:
        """Stores a value, or a shell command that prints it. `hosts` and `env` default to what the name implies."""
        # values.path() would quote a bad value in its error.
        data = None if value is None else ("ay", values.as_bytes(value) + b"\0")
        reply = await MANAGER.call("SetSecret", values.text(name), value=data, command=values.path(command),
                                   hosts=values.texts(hosts), env=values.texts(env), caller_env=values.caller_env())
        return from_row(Secret, reply)

    async def list(self) -> builtins.list[Secret]:
        """All of them."""
        return [from_row(Secret, row) for row in await MANAGER.call("ListSecrets")]

    async def remove(self, name: str) -> None:
        """Deletes a secret, and takes it from running sandboxes."""
        await MANAGER.call("RemoveSecret", values.text(name))


class AsyncVolumes:
    """Folders that outlast sandboxes."""

    async def create(self, name: str) -> None:
        """Makes an empty volume."""
        await MANAGER.call("CreateVolume", values.text(name))

    async def list(self) -> builtins.list[Volume]:
        """All of them."""
        return [from_row(Volume, row) for row in await MANAGER.call("ListVolumes")]

    async def remove(self, name: str) -> None:
        """Deletes a volume with its contents, unless a sandbox uses it."""
        await MANAGER.call("RemoveVolume", values.text(name))


class AsyncTemplates:
    """What sandboxes can start from."""

    async def list(self) -> builtins.list[Template]:
        """All of them, including broken ones."""
        return [from_row(Template, row) for row in await MANAGER.call("ListTemplates", caller_env=values.caller_env())]

    async def remove(self, name: str) -> None:
        """Deletes a template that `save_template` made, with its home."""
        await cli.run("template", "rm", "--", name)


class AsyncTrash:
    """What was removed or discarded. An entry's ID will do for its name."""

    async def list(self) -> builtins.list[TrashEntry]:
        """Oldest first."""
        return [from_row(TrashEntry, row) for row in await MANAGER.call("ListTrash")]

    async def restore(self, name: str, new_name: str | None = None) -> AsyncSandbox:
        """Makes a stopped sandbox of the latest entry with that name. Closing it leaves it as it is."""
        reply = await MANAGER.call("RestoreTrash", values.name(name), name=values.text(new_name))
        tell(reply)
        return AsyncSandbox(reply, temporary=False)

    async def remove(self, name: str) -> None:
        """Deletes the entries with that name for good."""
        await MANAGER.call("EmptyTrash", values.name(name or ""))  # to the daemon, no name means all

    async def empty(self) -> None:
        """Deletes every entry for good."""
        await MANAGER.call("EmptyTrash", values.name(None))

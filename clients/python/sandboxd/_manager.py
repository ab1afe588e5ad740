"""The way to all that belongs to no sandbox."""
import json

from . import _audit as audit
from . import _cli as cli
from . import _undo as undo
from . import _values as values
from ._bus import MANAGER
from ._consent import AsyncProjects, AsyncRequests
from ._images import AsyncImages
from ._results import Checkpoint, Finding, LogEntry, PolicyRule, UndoResult, from_row
from ._stores import AsyncSecrets, AsyncTemplates, AsyncTrash, AsyncVolumes
from ._values import Paths, Texts


class AsyncManager:
    """Your secrets, requests, images, volumes, trash, templates and projects. It holds nothing, and needs no closing."""

    def __init__(self) -> None:
        self.secrets = AsyncSecrets()
        self.requests = AsyncRequests()
        self.images = AsyncImages()
        self.volumes = AsyncVolumes()
        self.trash = AsyncTrash()
        self.templates = AsyncTemplates()
        self.projects = AsyncProjects()

    async def doctor(self) -> list[Finding]:
        """Checks that sandboxes work on this machine. A failed check is a finding like any other."""
        return [from_row(Finding, row) for row in json.loads(await cli.run("doctor", "--json", statuses=(0, 1)))]

    async def policy(self) -> list[PolicyRule]:
        """The administrator's rules."""
        return [from_row(PolicyRule, row) for row in await MANAGER.call("ListPolicy")]

    async def log(self, name: str | None = None, *, since: float | None = None, events: Texts = (),
                  denied: bool = False) -> list[LogEntry]:
        """The audit trail of every sandbox that has had that name, or the name of the current folder's."""
        return await audit.read(name, None, since, events, denied)

    async def checkpoints(self, name: str | None = None) -> list[Checkpoint]:
        """Those of that sandbox's workspace, even if it is removed, or of the current folder. Oldest first."""
        return await undo.checkpoints(name)

    async def undo(self, name: str | None = None, paths: Paths | None = None, *, to: int | None = None,
                   dry_run: bool = False) -> UndoResult:
        """Takes that folder back to a checkpoint, without asking. Relative paths start at the current folder."""
        return await undo.undo(name, values.directory(), paths, to, dry_run)

"""The checkpoints of a directly shared folder. They outlast sandboxes, so the daemon finds them by a name."""
from typing import Literal

from . import _values as values
from ._bus import MANAGER
from ._errors import UndoError
from ._results import Checkpoint, UndoneFile, UndoResult, from_row
from ._review import selection
from ._values import Paths, Variant


async def checkpoints(name: str | None) -> list[Checkpoint]:
    rows = await MANAGER.call("ListCheckpoints", values.name(name), directory=values.directory())
    return [from_row(Checkpoint, row) for row in rows]


async def remove(name: str, id: int | Literal["all"]) -> None:
    await MANAGER.call("RemoveCheckpoints", values.name(name), id=None if id == "all" else values.number(int(id)),
                       all=values.flag(id == "all"))


async def undo(name: str | None, directory: Variant, paths: Paths | None, to: int | None, dry_run: bool) -> UndoResult:
    reply = await MANAGER.call("Undo", values.name(name), directory=directory, paths=selection(paths),
                               to=values.number(to), dry_run=values.flag(dry_run))
    result = UndoResult(checkpoint=from_row(Checkpoint, reply["checkpoint"]) if "checkpoint" in reply else None,
                        count=reply.get("count", 0), files=[from_row(UndoneFile, row) for row in reply.get("files", [])],
                        saved=reply.get("saved"), details=reply)
    if reply.get("failures"):
        raise UndoError(f"{reply['failures']} files could not be restored, as result.details['failed'] shows: close the "
                        "programs that write to them, and undo again with the same `to`", result)
    if reply.get("lost") and not dry_run:
        raise UndoError(f"{reply['lost'][0]['path']!r} is gone, and the checkpoint left it out: all else is restored, and "
                        "result.details['lost'] lists what you need from elsewhere", result)
    return result

"""Explaining what a sandbox may reach."""
from . import _values as values
from ._bus import Remote
from ._results import PolicyRule, Suggestion, Verdict, from_row
from ._values import Path


class AsyncPolicy:
    """The rules of one sandbox."""

    def __init__(self, sandbox: Remote) -> None:
        self._sandbox = sandbox

    async def show(self) -> list[PolicyRule]:
        """Each rule, path and setting in force, and where it comes from."""
        return [from_row(PolicyRule, row) for row in await self._sandbox.call("ListPolicy")]

    async def check(self, target: Path) -> Verdict:
        """Judges HOST:PORT, a request such as "GET HOST/PATH", or a path that starts with "/", "." or "~"."""
        reply = await self._sandbox.call("CheckPolicy", values.path(target), directory=values.directory())
        return from_row(Verdict, reply, details=reply)

    async def suggest(self) -> list[Suggestion]:
        """The rules that the sandbox has used, and those that would have let its blocked connections through."""
        return [from_row(Suggestion, row) for row in await self._sandbox.call("SuggestPolicy")]

"""What waits for the user's consent: a sandbox's connections, and a project's .sandbox.conf."""
import builtins
from typing import Literal

from . import _cli as cli
from . import _values as values
from ._bus import MANAGER
from ._errors import InvalidError
from ._feed import AsyncFeed
from ._results import Project, Request, from_row
from ._values import Path, Reply, Variant


def _request(row: Reply) -> Request:
    return from_row(Request, row, details=row)


class AsyncRequests:
    """The connections and HTTP requests of your sandboxes that wait for an answer."""

    async def list(self) -> builtins.list[Request]:
        """Those that wait now."""
        return [_request(row) for row in await MANAGER.call("ListRequests")]

    async def follow(self) -> AsyncFeed[Request]:
        """Those that wait now, and then each new one."""
        return AsyncFeed(cli.Program("requests", "--follow", "--json"), _request)

    async def approve(self, id: str, scope: Literal["once", "run", "always"] = "run") -> None:
        """Allows it this once, until its sandbox stops, or for as long as the sandbox exists."""
        if scope not in ("once", "run", "always"):
            raise InvalidError(f"{scope!r} is no scope: give 'once', 'run' or 'always'")
        await MANAGER.call("AnswerRequest", values.text(id), answer=values.text(scope))

    async def reject(self, id: str) -> None:
        """Refuses it."""
        await MANAGER.call("AnswerRequest", values.text(id), answer=values.text("reject"))


def _place(workspace: Path | None) -> dict[str, Variant]:
    return {"workspace": values.path(workspace), "directory": values.directory(), "caller_env": values.caller_env()}


class AsyncProjects:
    """The .sandbox.conf of a project, by default of the current folder."""

    async def review(self, workspace: Path | None = None) -> Project:
        """Reads the file."""
        return from_row(Project, await MANAGER.call("ReviewProject", **_place(workspace)))

    async def trust(self, workspace: Path | None = None, *, hash: str) -> None:
        """Lets the file take effect, if it is still the one that `review` gave that hash for."""
        await MANAGER.call("TrustProject", hash=values.text(hash), **_place(workspace))

    async def revoke(self, workspace: Path | None = None) -> None:
        """Stops trusting it."""
        await MANAGER.call("TrustProject", revoke=values.flag(True), **_place(workspace))

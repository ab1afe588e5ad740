"""The servers that run whenever a sandbox does."""
import builtins
import json
import shlex

from . import _cli as cli
from . import _values as values
from ._bus import Remote, tell
from ._commands import Command
from ._results import Service, from_row


class AsyncServices:
    """The services of one sandbox. `commands.logs(name)` has the output of each."""

    def __init__(self, sandbox: Remote) -> None:
        self._sandbox = sandbox

    async def add(self, name: str, command: Command) -> None:
        """Adds a service or replaces one, and starts it. A string is a line for the shell."""
        line = command if isinstance(command, str) else shlex.join(map(values.decoded, command))
        tell(await self._sandbox.call("AddService", values.text(name), command=values.path(line)))

    async def restart(self, name: str) -> None:
        """Ends a service, and runs it again."""
        tell(await self._sandbox.call("RestartService", values.text(name)))

    async def remove(self, name: str) -> None:
        """Ends a service, and forgets it."""
        await self._sandbox.call("RemoveService", values.text(name))

    async def list(self) -> builtins.list[Service]:
        """Each service, with its present state."""
        rows = json.loads(await cli.run("service", "list", await cli.name_of(self._sandbox), "--json"))
        return [from_row(Service, row, exit_code=row.get("status")) for row in rows]

"""What a command's handle and a terminal have in common."""
import signal as signals

from . import _values as values
from ._bus import Remote
from ._errors import ConflictError
from ._values import Reply


class AsyncProcess:
    def __init__(self, reply: Reply) -> None:
        self.id: int = reply["id"]
        self._remote = Remote(reply["path"], "Process1")

    def __repr__(self) -> str:
        return f"<command {self.id}>"

    async def kill(self, signal: int = signals.SIGKILL) -> bool:
        """Signals its process group; SIGKILL reaches all that it started. False if it has ended already."""
        try:
            await self._remote.call("Kill", signal=values.number(int(signal)))
        except ConflictError:
            return False
        return True

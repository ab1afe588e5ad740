"""Runs sandboxctl, for the verbs whose work is done there and not in the daemon."""
import logging
import subprocess
import weakref

from . import _values as values
from ._bus import Remote
from ._channel import Channel
from ._errors import SandboxError, UnavailableError, shown
from ._values import Path
from ._waiting import offload

_MESSAGE_LIMIT = 4096
_GRACE = 10
# It marks the messages of sandboxctl itself, as against the output of a build.
_PREFIX = "sandboxctl: "


class Program:
    """One run of sandboxctl. It has no terminal, so it asks nothing."""

    def __init__(self, *words: Path) -> None:
        argv = [values.encoded(word) for word in ("sandboxctl", *words)]
        try:
            self._process = subprocess.Popen(argv, bufsize=0, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                             stderr=subprocess.PIPE)
        except OSError as cause:
            raise UnavailableError(f"cannot run sandboxctl ({cause.strerror}): this call needs it in PATH") from None
        weakref.finalize(self, self._process.terminate)
        self.channel = Channel({"stdout": self._process.stdout, "stderr": self._process.stderr})
        self._said = b""

    async def read(self, deadline: float | None = None) -> bytes:
        """The next piece of its output, which is empty at the end."""
        while piece := await self.channel.receive(deadline):
            stream, data = piece
            if stream == "stderr":
                self._said = (self._said + data)[-_MESSAGE_LIMIT:]
            elif data:
                return data
        return b""

    def messages(self) -> list[str]:
        """The last lines of its stderr."""
        return self._said.decode(errors="replace").splitlines()

    async def failure(self) -> SandboxError:
        said = "\n".join(line.removeprefix(_PREFIX) for line in self.messages())
        return SandboxError(said or f"sandboxctl ended with status {await self.wait()}: try again")

    async def wait(self) -> int:
        return await offload(self._process.wait)

    async def close(self) -> None:
        self.channel.close()
        self._process.terminate()
        await offload(self._reap)

    def _reap(self) -> None:
        try:
            self._process.wait(_GRACE)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


async def run(*words: Path, level: int = logging.WARNING, statuses: tuple[int, ...] = (0,)) -> str:
    """Returns its output, and logs its messages at that level. Cancelling this ends it."""
    program = Program(*words)
    output = bytearray()
    try:
        while data := await program.read():
            output += data
        if await program.wait() not in statuses:
            raise await program.failure()
    finally:
        await program.close()
    for line in program.messages():
        message = line.removeprefix(_PREFIX)
        logging.getLogger("sandboxd").log(logging.INFO if message == line else level, "%s", shown(message))
    return output.decode(errors="replace")


def option(name: str, value: Path | bool | None) -> list[Path]:
    """The value is joined to the name, so that it can't be taken for another option."""
    if value is None or value is False:
        return []
    return [f"--{name}" if value is True else f"--{name}={values.decoded(value)}"]


async def name_of(sandbox: Remote) -> str:
    """Fails once the sandbox is removed, because its name may then be another's."""
    name: str = (await sandbox.call("Describe"))["name"]
    return name

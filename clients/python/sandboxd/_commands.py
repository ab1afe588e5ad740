"""Running commands."""
import builtins
import codecs
import contextlib
import inspect
import math
import os
from collections.abc import Callable, Mapping, Sequence

from . import _values as values
from ._bus import Remote, tell
from ._channel import STREAMS, Channel, Stream
from ._errors import CommandError, ConflictError, InvalidError, NotFoundError, SandboxError
from ._process import AsyncProcess
from ._results import CommandInfo, CommandResult, Logs, Output
from ._terminal import AsyncTerminal, size_check
from ._values import Path, Reply, Variant, as_bytes
from ._waiting import deadline_in, passed

Command = str | Sequence[Path]
Callback = Callable[[str], object]
MAX_OUTPUT = 16 << 20
_BEST_SHELL = 'exec "$(command -v bash || echo /bin/sh)" -c "$0"'
# The caller's own TERM says nothing of the emulator that gets the bytes.
_TERMINAL_ENV = {"TERM": "xterm-256color"}


def _argv(command: Command, image: bool) -> Variant:
    # Without an image, a sandbox has the host's /bin.
    shell = ["/bin/bash", "-c"] if not image and os.path.exists("/bin/bash") else ["/bin/sh", "-c", _BEST_SHELL]
    argv = values.paths([*shell, command] if isinstance(command, str) else command)
    if not argv:
        raise InvalidError("the command is empty: give a list of arguments, or a string for the shell")
    return argv


async def execute(sandbox: Remote, command: Command, *, image: bool = False, cwd: Path | None = None,
                  env: Mapping[str, str] | None = None, timeout: float | None = None, detach: bool = False,
                  root: bool = False) -> Reply:
    return await _execute(sandbox, _argv(command, image), cwd, env, timeout, root, detach=values.flag(detach))


async def _execute(sandbox: Remote, argv: Variant, cwd: Path | None, env: Mapping[str, str] | None,
                   timeout: float | None, root: bool, **options: Variant) -> Reply:
    if timeout is not None and not 0 < timeout < 1e9:
        raise InvalidError("timeout is a positive number of seconds, or None for no limit")
    reply: Reply = await sandbox.call(
        "Exec", argv, cwd=values.path(cwd), env=values.variables(env), caller_env=values.caller_env(),
        timeout=values.number(None if timeout is None else math.ceil(timeout * 1e6)), root=values.flag(root), **options)
    tell(reply)
    return reply


def _limit_check(max_output: int) -> None:
    if max_output < 0:
        raise InvalidError("max_output is a number of bytes, and cannot be negative")


class _Transcript:
    """The latest output of a command."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept = {stream: bytearray() for stream in STREAMS}
        self._decoders = {stream: codecs.getincrementaldecoder("utf-8")("replace") for stream in STREAMS}
        self._truncated = False

    def add(self, stream: Stream, data: bytes) -> str:
        """Returns the characters that are now complete."""
        kept = self._kept[stream]
        kept += data
        if len(kept) > self._limit:
            del kept[:len(kept) - self._limit]
            self._truncated = True
        return self._decoders[stream].decode(data, final=not data)

    def logs(self, channel: Channel) -> Logs:
        out, err = (self._kept[stream].decode(errors="replace") for stream in STREAMS)
        return Logs(stdout=out, stderr=err, truncated=self._truncated or channel.notes.cut)

    def result(self, channel: Channel) -> CommandResult:
        notes = channel.notes
        if channel.abandoned or not notes.exit:
            raise SandboxError("the command's handle was closed before its end" if channel.abandoned else
                               "the sandbox ended before the command's exit status arrived")
        out, err = (bytes(self._kept[stream]) for stream in STREAMS)
        return CommandResult(exit_code=notes.exit[0], reason=notes.exit[1], stdout=out.decode(errors="replace"),
                             stderr=err.decode(errors="replace"), stdout_bytes=out, stderr_bytes=err,
                             truncated=self._truncated or notes.cut, denied=notes.denied, limits=notes.limits)


class AsyncCommandHandle(AsyncProcess):
    """A command that has been started. Iterate over it for its output."""

    def __init__(self, reply: Reply, max_output: int) -> None:
        super().__init__(reply)
        self._channel = Channel(reply) if "control" in reply else None
        self._transcript = _Transcript(max_output)

    async def _attach(self) -> Channel:
        if not self._channel:
            channel = Channel(await self._remote.call("Attach", output=values.flag(True), follow=values.flag(True)))
            self._channel = self._channel or channel
            if self._channel is not channel:  # another task was faster
                channel.close()
        return self._channel

    async def _next(self, deadline: float | None = None) -> Output | None:
        channel = await self._attach()
        while piece := await channel.receive(deadline):
            if text := self._transcript.add(*piece):
                return Output(stream=piece[0], text=text)
        return None

    def __aiter__(self) -> "AsyncCommandHandle":
        return self

    async def __anext__(self) -> Output:
        if output := await self._next():
            return output
        raise StopAsyncIteration

    async def wait(self, *, timeout: float | None = None, on_stdout: Callback | None = None,
                   on_stderr: Callback | None = None) -> CommandResult:
        """Waits for the end. After `timeout` seconds it raises TimeoutError, and the command goes on."""
        deadline = deadline_in(timeout)
        while output := await self._next(deadline):
            callback = on_stdout if output.stream == "stdout" else on_stderr
            if callback and inspect.isawaitable(pending := callback(output.text)):
                await pending
            if passed(deadline) and not (await self._attach()).notes.exit:
                raise TimeoutError("the time is up, and the command goes on")
        return self._transcript.result(await self._attach())

    async def send_stdin(self, data: str | bytes) -> None:
        """Writes to a command from `commands.stream`."""
        if not self._channel or not self._channel.takes_input:
            raise ConflictError("the command's stdin is closed; only a command from commands.stream() has an open one")
        self._channel.post(as_bytes(data), last=False)
        await self._channel.flush()

    async def close_stdin(self) -> None:
        """Gives the command the end of its input."""
        if self._channel:
            self._channel.post(b"", last=True)

    async def close(self) -> None:
        """Stops listening. That ends a command from `commands.stream`, but not one in the background."""
        if self._channel:
            self._channel.close()

    async def __aenter__(self) -> "AsyncCommandHandle":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncCommands:
    """The commands of one sandbox. A list is the arguments themselves, and a string goes to bash."""

    def __init__(self, sandbox: Remote, image: bool) -> None:
        self._sandbox = sandbox
        self._image = image

    async def run(self, command: Command, *, cwd: Path | None = None, env: Mapping[str, str] | None = None,
                  timeout: float | None = None, input: str | bytes = b"", on_stdout: Callback | None = None,
                  on_stderr: Callback | None = None, check: bool = False, max_output: int = MAX_OUTPUT,
                  root: bool = False) -> CommandResult:
        """Runs a command to its end. A failure is a result like any other, unless `check` makes it a CommandError."""
        data = as_bytes(input)
        async with await self.stream(command, cwd=cwd, env=env, timeout=timeout, max_output=max_output, root=root) as handle:
            (await handle._attach()).post(data, last=True)
            result = await handle.wait(on_stdout=on_stdout, on_stderr=on_stderr)
        if check and result.exit_code != 0:
            what = "timed out" if result.reason == "timeout" else f"failed with status {result.exit_code}"
            raise CommandError(f"the command {what}: {result.stderr.strip()[-500:]}".removesuffix(": "), result)
        return result

    async def stream(self, command: Command, *, cwd: Path | None = None, env: Mapping[str, str] | None = None,
                     timeout: float | None = None, max_output: int = MAX_OUTPUT, root: bool = False) -> AsyncCommandHandle:
        """Starts a command with an open stdin. It waits for you to read its output, and ends with its handle."""
        _limit_check(max_output)
        reply = await execute(self._sandbox, command, cwd=cwd, env=env, timeout=timeout, root=root, image=self._image)
        return AsyncCommandHandle(reply, max_output)

    async def start(self, command: Command, *, cwd: Path | None = None, env: Mapping[str, str] | None = None,
                    timeout: float | None = None, root: bool = False) -> AsyncCommandHandle:
        """Starts a command in the background. It needs no reader, and lasts as long as the sandbox runs."""
        reply = await execute(self._sandbox, command, cwd=cwd, env=env, timeout=timeout, detach=True, root=root,
                              image=self._image)
        return AsyncCommandHandle(reply, MAX_OUTPUT)

    async def terminal(self, command: Command | None = None, *, rows: int = 24, columns: int = 80, persist: bool = False,
                       cwd: Path | None = None, env: Mapping[str, str] | None = None, timeout: float | None = None,
                       root: bool = False) -> AsyncTerminal:
        """Starts a command on a pty, by default your shell. It ends with its terminal, unless it has `persist`."""
        size_check(rows, columns)
        argv = ("aay", []) if command is None else _argv(command, self._image)
        reply = await _execute(self._sandbox, argv, cwd, {**_TERMINAL_ENV, **(env or {})}, timeout, root,
                               terminal=values.texts(["stdin", *STREAMS]), rows=values.number(rows),
                               columns=values.number(columns), persist=values.flag(persist))
        return AsyncTerminal(reply, Channel(reply))

    async def attach(self, id: int, *, rows: int = 24, columns: int = 80) -> AsyncTerminal:
        """Takes over the terminal of a command with `persist`, and has its screen drawn again."""
        size_check(rows, columns)
        process = await self._process(id)
        about = await process.call("Describe")
        if not about["interactive"]:
            raise ConflictError(f"command {id} has no terminal to take over: start it with terminal(persist=True), "
                                "or read its output with connect()")
        yes = values.flag(True)
        terminal = AsyncTerminal(about, Channel(await process.call("Attach", input=yes, output=yes, follow=yes)))
        await terminal.resize(rows, columns)
        return terminal

    async def connect(self, id: int | str) -> AsyncCommandHandle:
        """A new handle for a command in the background, or a service. Its output begins with the oldest that is kept."""
        process = await self._process(id)
        return AsyncCommandHandle(await process.call("Describe"), MAX_OUTPUT)

    async def logs(self, id: int | str) -> Logs:
        """What such a command or service has printed so far."""
        process = await self._process(id)
        transcript = _Transcript(MAX_OUTPUT)
        with contextlib.closing(Channel(await process.call("Attach", output=values.flag(True)))) as channel:
            while piece := await channel.receive():
                transcript.add(*piece)
        return transcript.logs(channel)

    async def list(self) -> builtins.list[CommandInfo]:
        """The running commands, and the latest that ended in the background."""
        return [CommandInfo(id=row["id"], command=row["command"], state=row["state"], exit_code=row.get("exit_status"),
                            service=row.get("service")) for row in await self._sandbox.call("ListProcesses")]

    async def _process(self, id: int | str) -> Remote:
        """A service's name stands for its latest run."""
        if isinstance(id, str):
            runs = [command.id for command in await self.list() if command.service == id]
            if not runs:
                raise NotFoundError(f"no service called {id!r} has run: services.list() has their names")
            id = max(runs)
        values.number(id)
        return Remote(f"{self._sandbox.path}/process/{id:d}", "Process1")

"""A backend for LangChain's Deep Agents. Only this module needs the package `deepagents`.

    with Sandbox.create("python", review=True) as box:
        agent = create_deep_agent(model=model, backend=SandboxdBackend(box))
"""
import errno

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse  # type: ignore[import]
from deepagents.backends.sandbox import BaseSandbox  # type: ignore[import]

from ._blocking import Sandbox
from ._commands import MAX_OUTPUT
from ._errors import InvalidError, LimitError, SandboxError
from ._results import CommandResult
from ._sandbox import AsyncSandbox
from ._waiting import block

__all__ = ["SandboxdBackend"]

_NOT_RUN = 125
_CODES = {errno.ENOENT: "file_not_found", errno.EISDIR: "is_directory",
          **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), "permission_denied"),
          **dict.fromkeys((errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP), "invalid_path")}
_FILE_FAILURES = OSError, ValueError, SandboxError


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise InvalidError("Deep Agents' paths are absolute")
    return path


def _code(error: Exception) -> str:
    """One of Deep Agents' codes, or where none fits, the message."""
    if isinstance(error, OSError) and error.errno in _CODES:
        return _CODES[error.errno]
    return "invalid_path" if isinstance(error, ValueError) else str(error)


def _causes(result: CommandResult, timeout: float | None) -> list[str]:
    """What a model can't tell from a failed command's own output."""
    causes = [f"the connection to {denial.host}:{denial.port} was blocked ({denial.reason})" for denial in result.denied]
    causes += [f"the sandbox reached its limit on {limit}" for limit in result.limits]
    if result.reason == "timeout":
        causes.append(f"the command timed out after {timeout} seconds")
    return causes


class SandboxdBackend(BaseSandbox):  # type: ignore[misc]
    """Runs an agent's commands and file tools in a sandbox, which stays yours to close.

    `timeout` is in seconds, for commands that come without their own. There and here, 0 means no limit.
    """

    def __init__(self, sandbox: Sandbox | AsyncSandbox, *, timeout: float = 1800, max_output: int = MAX_OUTPUT) -> None:
        self._box = sandbox._twin if isinstance(sandbox, Sandbox) else sandbox
        self._timeout = timeout
        self._max_output = max_output

    @property
    def id(self) -> str:
        return self._box.id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return block(self.aexecute(command, timeout=timeout))

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return block(self.aupload_files(files))

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return block(self.adownload_files(paths))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        limit = (self._timeout if timeout is None else timeout) or None
        try:
            # One pipe keeps the two streams in order. A syntax error in the first line still comes on stderr.
            result = await self._box.run(f"exec 2>&1; {command}", timeout=limit, max_output=self._max_output)
        except (ValueError, LimitError) as error:  # the model's mistake, which it can correct
            return ExecuteResponse(output=f"sandboxd: {error}", exit_code=_NOT_RUN, truncated=False)
        output = result.stdout + result.stderr
        # The file tools parse the output of commands that succeed.
        if result.exit_code != 0:
            output += "".join(f"\nsandboxd: {cause}" for cause in _causes(result, limit))
        return ExecuteResponse(output=output, exit_code=result.exit_code, truncated=result.truncated)

    async def aupload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [await self._upload(path, content) for path, content in files]

    async def adownload_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [await self._download(path) for path in paths]

    async def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        try:
            await self._box.files.write(_absolute(path), content)
        except _FILE_FAILURES as error:
            return FileUploadResponse(path=path, error=_code(error))
        return FileUploadResponse(path=path, error=None)

    async def _download(self, path: str) -> FileDownloadResponse:
        try:
            content = await self._box.files.read_bytes(_absolute(path))
        except _FILE_FAILURES as error:
            return FileDownloadResponse(path=path, content=None, error=_code(error))
        return FileDownloadResponse(path=path, content=content, error=None)

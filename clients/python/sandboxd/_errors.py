"""The exceptions. Their messages are safe to print."""
from ._results import ApplyResult, CommandResult, UndoResult


def shown(text: str) -> str:
    """Text from a sandbox, with nothing left that a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class SandboxError(Exception):
    """The base of this package's exceptions, and any failure that has no class of its own."""

    def __str__(self) -> str:
        return shown(str(self.args[0])) if self.args else ""


class InvalidError(SandboxError, ValueError):
    """An argument makes no sense."""


class NotFoundError(SandboxError):
    """There is no such sandbox, snapshot, template or command."""


class ConflictError(SandboxError):
    """The request contradicts the present state."""


class DeniedError(SandboxError):
    """You may not do that, or the administrator's policy forbids it."""


class LimitError(SandboxError):
    """Something is too large, or there are too many."""


class BusyError(SandboxError):
    """It would end a running process or lose unapplied work."""


class UnavailableError(SandboxError):
    """The service can't be reached, or went away before it answered."""


class CommandError(SandboxError):
    """A command that was run with check=True has failed."""

    def __init__(self, message: str, result: CommandResult) -> None:
        super().__init__(message, result)
        self.result = result


class MergeError(ConflictError):
    """Files were changed both in the sandbox and in the project."""

    def __init__(self, message: str, result: ApplyResult) -> None:
        super().__init__(message, result)
        self.result = result


class UndoError(SandboxError):
    """An undo has restored only some of the files."""

    def __init__(self, message: str, result: UndoResult) -> None:
        super().__init__(message, result)
        self.result = result

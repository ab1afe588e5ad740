"""What calls return. Later releases may add fields."""
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class Denial:
    """A connection that was blocked. `rule` would allow it, if any rule can."""
    host: str
    port: int
    reason: str
    rule: str | None


@dataclass(frozen=True, kw_only=True)
class CommandResult:
    """How a command ended. `reason` is "exited", "signal" or "timeout"; `truncated` says that earlier output is missing."""
    exit_code: int
    stdout: str
    stderr: str
    reason: str
    truncated: bool
    denied: list[Denial]
    limits: list[str]
    stdout_bytes: bytes = field(repr=False)
    stderr_bytes: bytes = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Verification(CommandResult):
    """A command's result on the diff that has this hash.

    It ran without the sandbox's changes at the ignored `lacked_paths`, and without its `lacked_variables`.
    """
    hash: str
    lacked_paths: list[str] = field(default_factory=list)
    lacked_variables: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.exit_code == 0


@dataclass(frozen=True, kw_only=True)
class Output:
    """A piece of a command's output, which need not be a whole line."""
    stream: Literal["stdout", "stderr"]
    text: str


@dataclass(frozen=True, kw_only=True)
class CommandInfo:
    id: int
    command: str
    state: str
    exit_code: int | None


@dataclass(frozen=True, kw_only=True)
class FileInfo:
    """`modified` is in Unix seconds, and `target` is where a link points."""
    name: str
    path: str
    type: Literal["file", "dir", "link", "other"]
    size: int
    mode: int
    modified: float
    target: str | None


@dataclass(frozen=True, kw_only=True)
class FileEvent:
    """`type` is "create", "modify", "delete", or "overflow" if events were lost."""
    type: str
    path: str


@dataclass(frozen=True, kw_only=True)
class Port:
    port: int
    host_port: int | None
    listening: bool


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """`workspace` is false if it holds only the home. `memory` is true if it holds a VM's processes."""
    label: str
    created: int
    workspace: bool
    memory: bool = False


@dataclass(frozen=True, kw_only=True)
class SandboxInfo:
    """`details` has every key of `sandboxctl status --json`."""
    name: str
    id: str
    state: str
    template: str
    workspace: str
    details: Mapping[str, Any] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Change:
    """`status` is "added", "modified", "deleted" or "renamed". Only a diff counts lines."""
    path: str
    status: str
    renamed_from: str | None
    added: int
    deleted: int
    binary: bool
    risky: bool
    reason: str | None


@dataclass(frozen=True, kw_only=True)
class Diff:
    """`files` has the first 10,000 of `count`, and `commits` the refs that have new commits."""
    files: list[Change]
    count: int
    hash: str
    commits: list[str]
    patch: bytes = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class ApplyResult:
    """`held` are the risky files that were left out, and `conflicts` gives the reason for each path.

    `branches` got the sandbox's commits, `forwarded` are your own that moved, and `notices` say why one didn't.
    """
    files: list[Change]
    count: int
    held: list[Change]
    conflicts: dict[str, str]
    branches: list[str]
    forwarded: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

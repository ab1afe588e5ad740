"""What calls return. Later releases may add fields."""
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

T = TypeVar("T")


def from_row(kind: type[T], row: Mapping[str, Any], **more: Any) -> T:
    """Makes one of these classes from the keys of a reply that are its fields."""
    return kind(**{name: row[name] for name in kind.__annotations__ if name in row} | more)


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
    service: str | None = None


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
    """`workspace` is empty if it has none. `details` has every key of `sandboxctl status --json`."""
    name: str
    id: str
    state: str
    template: str
    workspace: str
    labels: Mapping[str, str] = field(default_factory=dict)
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


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """`time` is in Unix seconds, `size` is the space that it added, and `sandbox` the one that it was taken for."""
    id: int
    time: int
    reason: str
    size: int
    sandbox: str | None = None


@dataclass(frozen=True, kw_only=True)
class UndoneFile:
    """`action` is "restore", "revert" or "remove"."""
    path: str
    action: str


@dataclass(frozen=True, kw_only=True)
class UndoResult:
    """`files` has the first 10,000 of `count`. `saved` is the checkpoint from just before, if anything was changed.

    `details` has every key of `sandboxctl undo --json`.
    """
    checkpoint: Checkpoint | None
    count: int
    files: list[UndoneFile]
    saved: int | None
    details: Mapping[str, Any] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class LogEntry:
    """`time` is in Unix seconds, and `fields` has every key of `sandboxctl log --json`."""
    event: str
    time: float
    message: str
    fields: Mapping[str, Any] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Logs:
    """A command's output so far. `truncated` says that earlier output is no longer kept."""
    stdout: str
    stderr: str
    truncated: bool


@dataclass(frozen=True, kw_only=True)
class Service:
    """While `state` is "restarting", `exit_code` is that of its last run."""
    name: str
    command: str
    state: str
    exit_code: int | None


@dataclass(frozen=True, kw_only=True)
class Host:
    """A destination that a sandbox has tried `count` times. `sent` and `received` are bytes."""
    host: str
    port: int
    verdict: str
    reason: str | None = None
    count: int
    sent: int
    received: int


@dataclass(frozen=True, kw_only=True)
class PolicyRule:
    kind: str
    value: str
    origin: str
    note: str | None = None


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """`rule` is the one that decided, and `details` has every key of `sandboxctl policy check --json`."""
    allowed: bool
    verdict: str
    explanation: str
    rule: str | None = None
    details: Mapping[str, Any] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Suggestion:
    """`state` is "used" or "blocked"."""
    kind: str
    rule: str
    state: str


@dataclass(frozen=True, kw_only=True)
class Request:
    """`expires` is in Unix seconds, and `details` has every key of `sandboxctl requests --json`."""
    id: str
    sandbox: str
    target: str
    host: str
    port: int
    program: str | None = None
    expires: int
    details: Mapping[str, Any] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Secret:
    """It may be sent to `hosts`, and the variables in `env` hold its placeholder."""
    name: str
    hosts: list[str]
    env: list[str]
    source: str
    updated: int
    sandboxes: list[str]


@dataclass(frozen=True, kw_only=True)
class Image:
    """`details` has every key of `sandboxctl image list --json`."""
    name: str
    digest: str
    size: int
    created: int
    details: Mapping[str, Any] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Volume:
    name: str
    sandboxes: list[str]


@dataclass(frozen=True, kw_only=True)
class TrashEntry:
    """`holds` says in words what is in it. Times are Unix seconds, and None is never."""
    name: str
    id: str
    kind: str
    holds: str | None = None
    workspace: str = ""
    time: int
    expires: int | None = None
    size: int


@dataclass(frozen=True, kw_only=True)
class Template:
    """`error` says why it is broken, if it is."""
    name: str
    description: str = ""
    path: str = ""
    allow: list[str] = field(default_factory=list)
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class Project:
    """A project's .sandbox.conf. `widens` names the lines that need trust."""
    workspace: str
    path: str
    text: str
    hash: str
    trusted: bool
    widens: list[str]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """`status` is "ok", "warning" or "failed"."""
    name: str
    status: str
    detail: str
    advice: str | None = None

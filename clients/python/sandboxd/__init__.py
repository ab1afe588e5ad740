"""Sandboxes on this machine, through the sandboxd service.

    with Sandbox.create(template="python", workspace=".") as box:
        result = box.run(["pytest"])

Manager has what belongs to no sandbox. AsyncSandbox and AsyncManager are the same for asyncio.
"""
from ._blocking import (CommandHandle, Commands, Feed, Files, Images, Manager, Policy, Projects, Requests, Sandbox,
                        Secrets, Services, Templates, Terminal, Trash, Volumes, Watcher)
from ._commands import AsyncCommandHandle, AsyncCommands
from ._consent import AsyncProjects, AsyncRequests
from ._errors import (BusyError, CommandError, ConflictError, DeniedError, InvalidError, LimitError, MergeError,
                      NotFoundError, SandboxError, UnavailableError, UndoError)
from ._feed import AsyncFeed
from ._files import AsyncFiles, AsyncWatcher
from ._images import AsyncImages
from ._manager import AsyncManager
from ._policy import AsyncPolicy
from ._results import (ApplyResult, Change, Checkpoint, CommandInfo, CommandResult, Denial, Diff, FileEvent, FileInfo,
                       Finding, Host, Image, LogEntry, Logs, Output, PolicyRule, Port, Project, Request, SandboxInfo,
                       Secret, Service, Snapshot, Suggestion, Template, TrashEntry, UndoResult, UndoneFile, Verdict,
                       Verification, Volume)
from ._sandbox import AsyncSandbox
from ._services import AsyncServices
from ._stores import AsyncSecrets, AsyncTemplates, AsyncTrash, AsyncVolumes
from ._terminal import AsyncTerminal

__all__ = [
    "Sandbox", "Commands", "CommandHandle", "Terminal", "Services", "Files", "Watcher", "Policy", "Feed", "Manager",
    "Secrets", "Requests", "Images", "Volumes", "Trash", "Templates", "Projects",
    "AsyncSandbox", "AsyncCommands", "AsyncCommandHandle", "AsyncTerminal", "AsyncServices", "AsyncFiles",
    "AsyncWatcher", "AsyncPolicy", "AsyncFeed", "AsyncManager", "AsyncSecrets", "AsyncRequests", "AsyncImages",
    "AsyncVolumes", "AsyncTrash", "AsyncTemplates", "AsyncProjects",
    "ApplyResult", "Change", "Checkpoint", "CommandInfo", "CommandResult", "Denial", "Diff", "FileEvent", "FileInfo",
    "Finding", "Host", "Image", "LogEntry", "Logs", "Output", "PolicyRule", "Port", "Project", "Request", "SandboxInfo",
    "Secret", "Service", "Snapshot", "Suggestion", "Template", "TrashEntry", "UndoResult", "UndoneFile", "Verdict",
    "Verification", "Volume",
    "BusyError", "CommandError", "ConflictError", "DeniedError", "InvalidError", "LimitError", "MergeError",
    "NotFoundError", "SandboxError", "UnavailableError", "UndoError",
]

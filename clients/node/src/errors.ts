// The errors. Their messages are safe to print.
import type { ApplyResult, CommandResult, UndoResult } from "./results.js";
import { shown } from "./text.js";

/** The base of this package's errors, and any failure that has no class of its own. */
export class SandboxError extends Error {
    constructor(message: string) {
        super(shown(message));
        this.name = new.target.name;
    }
}

/** An argument makes no sense. */
export class InvalidError extends SandboxError {}

/** There is no such sandbox, snapshot, template or command. */
export class NotFoundError extends SandboxError {}

/** The request contradicts the present state. */
export class ConflictError extends SandboxError {}

/** You may not do that, or the administrator's policy forbids it. */
export class DeniedError extends SandboxError {}

/** Something is too large, or there are too many. */
export class LimitError extends SandboxError {}

/** It would end a running process or lose unapplied work. */
export class BusyError extends SandboxError {}

/** The service can't be reached, or went away before it answered. */
export class UnavailableError extends SandboxError {}

/** A wait has run out. What it waited for goes on. */
export class TimeoutError extends SandboxError {}

/** Work on a file has failed. As in node:fs, `code` is such as "ENOENT". */
export class FileError extends SandboxError {
    constructor(readonly code: string, cause: string, readonly path: string) {
        super(`${code}: ${cause}, '${path}'`);
    }
}

/** A command that was run with `check` has failed. */
export class CommandError extends SandboxError {
    constructor(message: string, readonly result: CommandResult) {
        super(message);
    }
}

/** Files were changed both in the sandbox and in the project. */
export class MergeError extends ConflictError {
    constructor(message: string, readonly result: ApplyResult) {
        super(message);
    }
}

/** An undo couldn't restore every file. */
export class UndoError extends SandboxError {
    constructor(message: string, readonly result: UndoResult) {
        super(message);
    }
}

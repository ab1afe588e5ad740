// One job of sandbox-files, which runs as an ordinary command inside and so reaches only what the sandbox can.
// common/protocol/file-jobs.h describes the jobs. The sandbox can forge what they print, so that is bounded and checked.
import { getSystemErrorMap } from "node:util";

import type { Remote } from "./bus/remote.js";
import { Channel } from "./channel.js";
import { execute } from "./commands.js";
import { FileError, InvalidError, SandboxError } from "./errors.js";
import { checkDeadline } from "./waiting.js";

export const PATIENCE_MS = 600_000;
export const RECORD_LIMIT: number = 1 << 16;
const PROGRAM = "/.sandbox/files";
const MESSAGE_LIMIT = 4096;
// The exit status for a job that the program doesn't have. Lower ones are errno values.
const UNKNOWN_JOB = 125;
const UPGRADE_ADVICE = " (if the sandbox has run since before an upgrade, stop it and try again)";

export function checkedPath(path: string): string {
    if (!path) throw new InvalidError("the path is empty: '.' is the workspace, or on the host the current folder");
    return path;
}

/** As path.join, except that ".." stays, since it may follow a link. */
export function joined(...paths: string[]): string {
    const parts = paths.join("/").split("/").filter((part) => part !== "" && part !== ".");
    return (paths[0]?.startsWith("/") ? "/" : "") + parts.join("/") || ".";
}

/** Undefined for a name that would lead anywhere else. */
export function below(path: string, relative: string): string | undefined {
    if (relative.startsWith("/") || relative.split("/").includes("..")) return undefined;
    const whole = joined(path, relative);
    // A file called ~ must not turn into the home when the path is used again.
    return whole.split("/")[0] === "~" && path.split("/")[0] !== "~" ? `./${whole}` : whole;
}

export class FileJob {
    private said = "";

    private constructor(readonly channel: Channel, private readonly path: string) {}

    static async start(sandbox: Remote, job: string, path: string, more: string[], timeoutMs?: number): Promise<FileJob> {
        const started = await execute(sandbox, [PROGRAM, job, checkedPath(path), ...more], { timeoutMs });
        return new FileJob(new Channel(started), path);
    }

    /** The next output. At the end it gives undefined, or throws the job's failure. */
    async read(deadline: number = Infinity): Promise<Buffer | undefined> {
        for (let piece; (piece = await this.channel.receive(deadline));) {
            if (piece.stream === "stdout") return piece.data;
            this.said = (this.said + piece.data.toString()).slice(-MESSAGE_LIMIT);
            if (piece.data.length > 0) checkDeadline(deadline);
        }
        this.check();
        return undefined;
    }

    private check(): void {
        const { exitCode = -1, reason } = this.channel.notes.exit ?? {};
        if (exitCode === 0 || this.channel.abandoned) return;
        if (reason !== "exited") {
            const what = reason === "timeout" ? "timed out" : "was cut short: the sandbox has stopped, or killed it";
            throw new SandboxError(`the work on '${this.path}' ${what}`);
        }
        const [code = "EIO", cause = ""] = (exitCode < UNKNOWN_JOB ? getSystemErrorMap().get(-exitCode) : undefined) ?? [];
        const advice = exitCode === UNKNOWN_JOB ? UPGRADE_ADVICE : "";
        throw new FileError(code, code === "EIO" ? this.said.trim() + advice : cause, this.path);
    }
}

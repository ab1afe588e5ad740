// A backend for LangChain's Deep Agents. Only this module needs the package `deepagents`.
import {
    BaseSandbox, type ExecuteResponse, type FileDownloadResponse, type FileOperationError, type FileUploadResponse,
} from "deepagents";

import { refuse, whole } from "./bus/values.js";
import { FileError, InvalidError, LimitError } from "./errors.js";
import type { CommandResult } from "./results.js";
import type { Sandbox } from "./sandbox.js";
import { MAX_OUTPUT } from "./transcript.js";

export interface BackendOptions {
    /** For each command: half an hour by default. 0 means no limit. */
    timeoutMs?: number;
    /** How many of a command's last bytes the agent gets: 16 MiB by default. */
    maxOutput?: number;
}

const NOT_RUN = 125;
const CODES: Record<string, FileOperationError> = {
    ENOENT: "file_not_found", EISDIR: "is_directory",
    EACCES: "permission_denied", EPERM: "permission_denied", EROFS: "permission_denied",
    ENOTDIR: "invalid_path", ENAMETOOLONG: "invalid_path", ELOOP: "invalid_path",
};

/** Deep Agents has only four codes. A failure that isn't one file's, such as a sandbox that is gone, is thrown. */
function codeOf(error: unknown): FileOperationError {
    if (error instanceof InvalidError) return "invalid_path";
    if (error instanceof FileError) return CODES[error.code] ?? "permission_denied";
    if (error instanceof LimitError) return "permission_denied";
    throw error;
}

function absolute(path: string): string {
    if (!path.startsWith("/")) throw new InvalidError("the paths of Deep Agents are absolute");
    return path;
}

/** Runs an agent's commands and file tools in a sandbox, which stays yours to close. */
export class SandboxdBackend extends BaseSandbox {
    readonly id: string;
    private readonly timeoutMs: number;
    private readonly maxOutput: number;

    constructor(private readonly sandbox: Sandbox, options: BackendOptions = {}) {
        const { timeoutMs = 1_800_000, maxOutput = MAX_OUTPUT, ...unknown } = options;
        refuse(unknown);
        super();
        this.id = sandbox.id;
        this.timeoutMs = whole(timeoutMs);
        this.maxOutput = whole(maxOutput);
    }

    async execute(command: string): Promise<ExecuteResponse> {
        const options = { timeoutMs: this.timeoutMs || undefined, maxOutput: this.maxOutput };
        try {
            // One pipe keeps the two streams in order. A syntax error in the first line still comes on stderr.
            const result = await this.sandbox.run(`exec 2>&1; ${command}`, options);
            // The file tools parse the output of commands that succeed.
            const causes = result.exitCode === 0 ? [] : this.causesOf(result);
            const output = result.stdout + result.stderr + causes.map((cause) => `\nsandboxd: ${cause}`).join("");
            return { output, exitCode: result.exitCode, truncated: result.truncated };
        } catch (error) {
            // These are the model's mistakes, which it can correct.
            if (!(error instanceof InvalidError || error instanceof LimitError)) throw error;
            return { output: `sandboxd: ${error.message}`, exitCode: NOT_RUN, truncated: false };
        }
    }

    async uploadFiles(files: [string, Uint8Array][]): Promise<FileUploadResponse[]> {
        const responses: FileUploadResponse[] = [];
        for (const [path, content] of files) {
            try {
                await this.sandbox.files.write(absolute(path), content);
                responses.push({ path, error: null });
            } catch (error) {
                responses.push({ path, error: codeOf(error) });
            }
        }
        return responses;
    }

    async downloadFiles(paths: string[]): Promise<FileDownloadResponse[]> {
        const responses: FileDownloadResponse[] = [];
        for (const path of paths) {
            try {
                responses.push({ path, content: await this.sandbox.files.readBytes(absolute(path)), error: null });
            } catch (error) {
                responses.push({ path, content: null, error: codeOf(error) });
            }
        }
        return responses;
    }

    /** What a model can't tell from a failed command's own output. */
    private causesOf({ denied, limits, reason }: CommandResult): string[] {
        return [
            ...denied.map((denial) => `the connection to ${denial.host} was blocked (${denial.reason})`),
            ...limits.map((limit) => `the sandbox reached its limit on ${limit}`),
            ...(reason === "timeout" ? [`the command timed out after ${this.timeoutMs / 1000} seconds`] : []),
        ];
    }
}

// A sandbox's files.
import { isUtf8 } from "node:buffer";
import { constants } from "node:fs";
import { basename } from "node:path";

import { nameOf, type Remote } from "./bus/remote.js";
import { refuse, whole } from "./bus/values.js";
import { FileError, InvalidError, LimitError, SandboxError } from "./errors.js";
import { below, checkedPath, FileJob, PATIENCE_MS, RECORD_LIMIT } from "./file-job.js";
import type { FileInfo } from "./results.js";
import { sandboxctl } from "./sandboxctl.js";
import { bytesOf, textOf } from "./text.js";
import { Watcher } from "./watcher.js";

export interface ReadOptions {
    /** In bytes: 64 MiB by default. More is a LimitError. */
    maxSize?: number;
}

const MAX_SIZE = 64 << 20;
const ENTRY = /([01]?[0-7]{1,5}) (\d{1,20}) (-?\d{1,20}\.\d{9})\/([^\0]*)\0([^\0]*)\0/y;
const TYPES: Record<number, FileInfo["type"]> = {
    [constants.S_IFREG]: "file", [constants.S_IFDIR]: "dir", [constants.S_IFLNK]: "link",
};

function entriesOf(folder: string, listing: Buffer): FileInfo[] {
    const text = textOf(listing);
    const found: FileInfo[] = [];
    for (ENTRY.lastIndex = 0; ENTRY.lastIndex < text.length;) {
        const [, octal = "", size, modified, relative, target] = ENTRY.exec(text) ?? [];
        const path = relative === undefined ? undefined : below(folder, relative);
        if (!path) throw new SandboxError(`the sandbox has forged the listing of '${folder}'`);
        const mode = parseInt(octal, 8);
        const type = TYPES[mode & constants.S_IFMT] ?? "other";
        found.push({
            name: basename(path), path, type, size: Number(size), mode: mode & 0o7777, modified: Number(modified),
            target: type === "link" ? target : undefined,
        });
    }
    return found;
}

/** As `sandboxctl cp` takes it, even with a colon. */
function onHost(path: string): string {
    return checkedPath(path).startsWith("/") ? path : `./${path}`;
}

/** Paths start at the workspace, or with ~ at the sandbox's home. A failure is a FileError. */
export class Files {
    constructor(private readonly sandbox: Remote) {}

    /** A file's contents. */
    async readBytes(path: string, { maxSize = MAX_SIZE, ...unknown }: ReadOptions = {}): Promise<Buffer> {
        refuse(unknown);
        return this.run("cat", path, [], whole(maxSize));
    }

    /** A file's contents, which must be UTF-8. */
    async read(path: string, options?: ReadOptions): Promise<string> {
        const bytes = await this.readBytes(path, options);
        if (!isUtf8(bytes)) throw new InvalidError(`'${path}' is not UTF-8 text: use readBytes()`);
        return bytes.toString();
    }

    /** Replaces a file whole or not at all, keeping its mode. It makes the folders above it. */
    async write(path: string, data: string | Uint8Array): Promise<void> {
        const bytes = bytesOf(data);
        await this.run("replace", path, [String(bytes.length)], RECORD_LIMIT, bytes);
    }

    /** What a folder holds, sorted by path. Links in it are not followed. */
    async list(path = ".", options: ReadOptions & { depth?: number } = {}): Promise<FileInfo[]> {
        const { depth = 1, maxSize = MAX_SIZE, ...unknown } = options;
        refuse(unknown);
        if (whole(depth) < 1) throw new InvalidError("depth must be 1 or more");
        const listing = await this.run("find", path, [String(depth)], whole(maxSize));
        return entriesOf(path, listing).sort((one, other) => (one.path < other.path ? -1 : 1));
    }

    /** Describes one file, folder or link. */
    async getInfo(path: string): Promise<FileInfo> {
        const [found, ...more] = entriesOf(path, await this.run("stat", path));
        if (!found || more.length > 0) throw new SandboxError(`the sandbox has forged the description of '${path}'`);
        return found;
    }

    /** Whether anything has that name, even a broken link. */
    async exists(path: string): Promise<boolean> {
        try {
            await this.getInfo(path);
            return true;
        } catch (error) {
            if (error instanceof FileError && ["ENOENT", "ENOTDIR"].includes(error.code)) return false;
            throw error;
        }
    }

    /** Makes a folder and those above it, unless it exists. */
    async makeDir(path: string): Promise<void> {
        await this.run("mkdir", path);
    }

    /** Moves a file or a folder. It replaces a file at `newPath`. */
    async rename(path: string, newPath: string): Promise<void> {
        await this.run("move", path, [checkedPath(newPath)]);
    }

    /** Deletes a file, a link or an empty folder; with `recursive`, any folder. */
    async remove(path: string, { recursive, ...unknown }: { recursive?: boolean } = {}): Promise<void> {
        refuse(unknown);
        await this.run(recursive ? "remove-tree" : "remove", path);
    }

    /** Copies a file or a folder of the host into the sandbox, as `sandboxctl cp` does. */
    async copyIn(hostPath: string, path: string): Promise<void> {
        await sandboxctl("cp", [onHost(hostPath), `${await nameOf(this.sandbox)}:${checkedPath(path)}`]);
    }

    /** Copies a file or a folder of the sandbox to the host, as `sandboxctl cp` does. */
    async copyOut(path: string, hostPath: string): Promise<void> {
        await sandboxctl("cp", [`${await nameOf(this.sandbox)}:${checkedPath(path)}`, onHost(hostPath)]);
    }

    /** Watches a file, or a folder with all below it. Whatever changes after this returns is reported. */
    watch(path = "."): Promise<Watcher> {
        return Watcher.start(this.sandbox, path);
    }

    private async run(
        name: string, path: string, more: string[] = [], limit = RECORD_LIMIT, input?: Buffer,
    ): Promise<Buffer> {
        const job = await FileJob.start(this.sandbox, name, path, more, PATIENCE_MS);
        const parts: Buffer[] = [];
        try {
            job.channel.endInput(input);
            for (let size = 0, data; (data = await job.read());) {
                size += data.length;
                if (size > limit)
                    throw new LimitError(`'${path}' gives more than ${limit} bytes: raise maxSize, or ask for less`);
                parts.push(data);
            }
            return Buffer.concat(parts);
        } finally {
            job.channel.close();
        }
    }
}

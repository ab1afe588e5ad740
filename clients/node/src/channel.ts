// A command's pipes and control socket, as docs/dbus.md describes them. They don't depend on the daemon.
import { createReadStream, fstatSync } from "node:fs";
import { Socket } from "node:net";
import type { Readable } from "node:stream";

import { ConflictError, SandboxError } from "./errors.js";
import type { Denial, Output } from "./results.js";
import { Waiters } from "./waiting.js";

export type Descriptors = Partial<Record<"stdin" | "stdout" | "stderr" | "control", number>>;

export interface Piece {
    stream: Output["stream"];
    /** Each stream's last piece is empty. */
    data: Buffer;
}

const BACKLOG = 4 << 20;
const LINE_LIMIT = 1 << 16;
const NOTES_LIMIT = 64;

/** What the control socket has said. */
export class Notes {
    exit?: { exitCode: number; reason: string };
    readonly denied: Denial[] = [];
    readonly limits: Set<string> = new Set();
    cut = false;
    detached = false;
    private rest = "";

    feed(text: string): void {
        const lines = (this.rest + text).split("\n");
        this.rest = (lines.pop() ?? "").slice(0, LINE_LIMIT);
        for (const line of lines) this.hear(line.split(" "));
    }

    private hear([kind, first = "", second = "", reason = "", ...rest]: string[]): void {
        const rule = rest.join(" ") || "-";
        if (kind === "exit" && /^\d+$/.test(first)) this.exit = { exitCode: Number(first), reason: second };
        if (kind === "limit" && this.limits.size < NOTES_LIMIT) this.limits.add(first);
        if (kind === "denied" && /^\d+$/.test(second) && this.denied.length < NOTES_LIMIT)
            this.denied.push({ host: first, port: Number(second), reason, rule: rule === "-" ? undefined : rule });
        this.cut ||= kind === "cut";
        this.detached ||= kind === "detached";
    }
}

export class Channel {
    readonly notes: Notes = new Notes();
    /** It was closed before its end. */
    abandoned = false;

    private readonly stdin?: Socket;
    private readonly control?: Socket;
    /** Those that we read, until they end. */
    private readonly sources = new Set<Readable>();
    private readonly waiters = new Waiters((held) => {
        for (const source of this.sources) if (source instanceof Socket) source[held ? "ref" : "unref"]();
    });
    private readonly unread: Piece[] = [];
    private unreadSize = 0;

    constructor({ stdin, stdout, stderr, control }: Descriptors) {
        // As in a pipeline, what the command never reads is dropped.
        if (stdin !== undefined)
            this.stdin = new Socket({ fd: stdin, readable: false }).unref().on("error", () => undefined);
        if (stdout !== undefined) this.collect(stdout, "stdout");
        if (stderr !== undefined) this.collect(stderr, "stderr");
        if (control !== undefined) {
            this.control = this.follow(new Socket({ fd: control, readable: true, writable: true }).unref());
            this.control.on("data", (data) => this.notes.feed(data.toString("latin1")));
        }
    }

    get takesInput(): boolean {
        return this.stdin?.writableEnded === false;
    }

    /** With much output unread it stops waiting, and the rest of the input follows as that is read. */
    async write(data: Buffer): Promise<void> {
        let written = false;
        if (!this.stdin?.writable) return;
        this.stdin.write(data, () => {
            written = true;
            this.waiters.wake();
        });
        await this.waiters.until(() => written || this.unreadSize > BACKLOG);
    }

    endInput(last: Buffer = Buffer.alloc(0)): void {
        // A pipe can't be shut down, only closed.
        if (this.stdin?.writable) this.stdin.end(last, () => this.stdin?.destroy());
    }

    tell(line: string): void {
        if (this.control?.writable) this.control.write(`${line}\n`);
    }

    /** Undefined at the end. */
    async receive(deadline?: number): Promise<Piece | undefined> {
        while (this.unread.length === 0 && this.sources.size > 0)
            await this.waiters.until(() => this.unread.length > 0 || this.sources.size === 0, deadline);
        const piece = this.unread.shift();
        this.unreadSize -= piece?.data.length ?? 0;
        if (this.unreadSize <= BACKLOG) this.sources.forEach((source) => source.resume());
        return piece;
    }

    /** How the command ended, once there is nothing more to receive. */
    ending(): { exitCode: number; reason: string } {
        if (this.abandoned) throw new SandboxError("the command's handle was closed before its end");
        if (this.notes.exit) return this.notes.exit;
        if (this.notes.detached)
            throw new ConflictError("another client has taken the terminal over: attach() takes it back");
        throw new SandboxError("the sandbox ended or was suspended before the command's exit status arrived");
    }

    close(): void {
        this.abandoned ||= this.sources.size > 0 || this.unread.length > 0;
        this.unread.length = this.unreadSize = 0;
        this.stdin?.destroy();
        this.sources.forEach((source) => source.destroy());
    }

    private follow<Source extends Readable>(source: Source): Source {
        this.sources.add(source);
        // An error ends the stream too, and then the exit status is missing.
        source.on("error", () => undefined);
        return source.on("close", () => {
            this.sources.delete(source);
            if (this.sources.size === 0) this.stdin?.destroy();
            this.waiters.wake();
        });
    }

    private collect(fd: number, stream: Piece["stream"]): void {
        // The output of a command that has ended comes as a file, or as /dev/null.
        const kind = fstatSync(fd);
        const source = this.follow<Readable>(kind.isFIFO() || kind.isSocket()
            ? new Socket({ fd, readable: true, writable: false }).unref()
            : createReadStream("", { fd }));
        const add = (data: Buffer = Buffer.alloc(0)): void => {
            if (this.abandoned) return;
            this.unread.push({ stream, data });
            this.unreadSize += data.length;
            if (this.unreadSize > BACKLOG) source.pause();
            this.waiters.wake();
        };
        source.on("data", add).on("end", add);
    }
}

// A command on a pty. Its bytes pass as they are, for a terminal emulator.
import { refuse } from "./bus/values.js";
import { Channel } from "./channel.js";
import { InvalidError } from "./errors.js";
import { Process, type Started } from "./process.js";
import { bytesOf } from "./text.js";
import { checkDeadline, deadlineIn, type WaitOptions } from "./waiting.js";

export interface TerminalSize {
    /** 24 by default. */
    rows?: number;
    /** 80 by default. */
    columns?: number;
}

export function checkSize(rows: number, columns: number): void {
    if (![rows, columns].every((count) => Number.isInteger(count) && count > 0 && count <= 0xffff))
        throw new InvalidError(`a terminal cannot have ${rows} rows and ${columns} columns: each is from 1 to 65535`);
}

/** Iterate over it for its output, which is not filtered. */
export class Terminal extends Process<Buffer> {
    private readonly channel: Channel;

    constructor(started: Started) {
        super(started);
        this.channel = new Channel(started);
    }

    /** Types. Ctrl-C is "\x03", and Ctrl-D is "\x04". */
    async write(data: string | Uint8Array): Promise<void> {
        await this.channel.write(bytesOf(data));
    }

    /** Changes the size, of which the command learns by SIGWINCH. */
    resize(rows: number, columns: number): void {
        checkSize(rows, columns);
        this.channel.tell(`resize ${rows} ${columns}`);
    }

    /** Drops the remaining output, and returns the exit status. */
    async wait({ timeoutMs, ...unknown }: WaitOptions = {}): Promise<number> {
        refuse(unknown);
        const deadline = deadlineIn(timeoutMs);
        while (await this.next(deadline)) if (!this.channel.notes.exit) checkDeadline(deadline);
        return this.channel.ending().exitCode;
    }

    /** Hangs up. That ends the command, unless it has `persist`. */
    close(): void {
        this.channel.close();
    }

    protected async next(deadline: number): Promise<Buffer | undefined> {
        for (let piece; (piece = await this.channel.receive(deadline));) if (piece.data.length > 0) return piece.data;
        return undefined;
    }
}

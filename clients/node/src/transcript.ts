// The latest output of a command.
import { StringDecoder } from "node:string_decoder";

import type { Channel, Piece } from "./channel.js";
import type { CommandResult, Logs } from "./results.js";

export const MAX_OUTPUT: number = 16 << 20;

class Tail {
    readonly decoder = new StringDecoder();
    total = 0;
    private parts: Buffer[] = [];
    private size = 0;

    constructor(private readonly limit: number) {}

    add(data: Buffer): void {
        this.parts.push(data);
        this.size += data.length;
        this.total += data.length;
        if (this.size <= 2 * this.limit) return;
        this.parts = [this.bytes()];
        this.size = this.limit;
    }

    bytes(): Buffer {
        return Buffer.concat(this.parts).subarray(Math.max(this.size - this.limit, 0));
    }
}

export class Transcript {
    private readonly tails: Record<Piece["stream"], Tail>;

    constructor(private readonly limit: number) {
        this.tails = { stdout: new Tail(limit), stderr: new Tail(limit) };
    }

    /** Returns the characters that are now complete. */
    add({ stream, data }: Piece): string {
        const tail = this.tails[stream];
        tail.add(data);
        return data.length > 0 ? tail.decoder.write(data) : tail.decoder.end();
    }

    logs({ notes }: Channel): Logs {
        const { stdout, stderr } = this.tails;
        const truncated = notes.cut || Math.max(stdout.total, stderr.total) > this.limit;
        return { stdout: stdout.bytes().toString(), stderr: stderr.bytes().toString(), truncated };
    }

    result(channel: Channel): CommandResult {
        return {
            ...channel.ending(), ...this.logs(channel), denied: channel.notes.denied, limits: [...channel.notes.limits],
            stdoutBytes: this.tails.stdout.bytes(), stderrBytes: this.tails.stderr.bytes(),
        };
    }
}

// A command that has been started.
import { flag, refuse } from "./bus/values.js";
import { Channel, type Descriptors } from "./channel.js";
import { ConflictError } from "./errors.js";
import { Process, type Started } from "./process.js";
import type { CommandResult, Output } from "./results.js";
import { bytesOf } from "./text.js";
import { Transcript } from "./transcript.js";
import { checkDeadline, deadlineIn, type WaitOptions } from "./waiting.js";

/** Each gets output as it comes. If it returns a promise, later output waits for that. */
export interface Callbacks {
    onStdout?: (text: string) => unknown;
    onStderr?: (text: string) => unknown;
}

/** Iterate over it for its output. */
export class CommandHandle extends Process<Output> {
    private readonly transcript: Transcript;
    private channel?: Channel;
    private closed = false;

    /** A command in the background has no channel until somebody reads. */
    constructor(started: Started, maxOutput: number, channel?: Channel) {
        super(started);
        this.transcript = new Transcript(maxOutput);
        this.channel = channel;
    }

    /** Waits for the end. */
    async wait({ timeoutMs, onStdout, onStderr, ...unknown }: WaitOptions & Callbacks = {}): Promise<CommandResult> {
        refuse(unknown);
        const deadline = deadlineIn(timeoutMs);
        const channel = await this.attach();
        for (let output; (output = await this.next(deadline));) {
            await (output.stream === "stdout" ? onStdout : onStderr)?.(output.text);
            if (!channel.notes.exit) checkDeadline(deadline);
        }
        return this.transcript.result(channel);
    }

    /** Writes to a command from `commands.stream`. */
    async sendStdin(data: string | Uint8Array): Promise<void> {
        if (!this.channel?.takesInput)
            throw new ConflictError("the command's stdin is closed; only a command from commands.stream() has an open one");
        await this.channel.write(bytesOf(data));
    }

    /** Gives the command the end of its input. */
    closeStdin(): void {
        this.channel?.endInput();
    }

    /** Stops listening. That ends a command from `commands.stream`, but not one in the background. */
    close(): void {
        this.closed = true;
        this.channel?.close();
    }

    protected async next(deadline: number): Promise<Output | undefined> {
        const channel = await this.attach();
        for (let piece; (piece = await channel.receive(deadline));) {
            const text = this.transcript.add(piece);
            if (text) return { stream: piece.stream, text };
        }
        return undefined;
    }

    private async attach(): Promise<Channel> {
        if (this.channel) return this.channel;
        const descriptors = await this.remote.open<Descriptors>("Attach", { output: flag(true), follow: flag(true) });
        const channel = new Channel(descriptors);
        // Meanwhile, another reader may have been faster, or the handle closed.
        const kept = (this.channel ??= channel);
        if (kept !== channel || this.closed) channel.close();
        return kept;
    }
}

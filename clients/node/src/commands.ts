// Running commands.
import { existsSync } from "node:fs";

import { Remote } from "./bus/remote.js";
import * as values from "./bus/values.js";
import type { Variant } from "./bus/wire.js";
import { Channel, type Descriptors } from "./channel.js";
import { CommandError, ConflictError, InvalidError, NotFoundError } from "./errors.js";
import { type Callbacks, CommandHandle } from "./handle.js";
import type { Started } from "./process.js";
import type { CommandInfo, CommandResult, Logs } from "./results.js";
import { checkSize, Terminal, type TerminalSize } from "./terminal.js";
import { bytesOf, tell } from "./text.js";
import { MAX_OUTPUT, Transcript } from "./transcript.js";

/** A list is the arguments themselves, and a string goes to bash. */
export type Command = string | readonly string[];

export interface CommandOptions {
    /** Relative to the workspace. */
    cwd?: string;
    env?: values.Variables;
    /** After this long the command is ended. By default there is no limit. */
    timeoutMs?: number;
    /** Runs it as root, in a VM, under gVisor or with an image. */
    root?: boolean;
}

export interface StreamOptions extends CommandOptions {
    /** How many of each stream's last bytes the result has: 16 MiB by default. */
    maxOutput?: number;
}

export interface RunOptions extends StreamOptions, Callbacks {
    input?: string | Uint8Array;
    /** Makes a failure a CommandError. */
    check?: boolean;
    /** Ends the command, and has the call throw the signal's reason. */
    signal?: AbortSignal;
}

export interface TerminalOptions extends CommandOptions, TerminalSize {
    /** The command goes on when its terminal is closed. */
    persist?: boolean;
}

const BEST_SHELL = 'exec "$(command -v bash || echo /bin/sh)" -c "$0"';
const YES = values.flag(true);

function microseconds(timeoutMs: number): Variant {
    if (!(timeoutMs > 0 && timeoutMs < 1e12))
        throw new InvalidError("timeoutMs is a positive number of milliseconds: leave it out for no limit");
    return values.number(Math.ceil(timeoutMs * 1000));
}

export async function execute(
    sandbox: Remote, argv: readonly string[], options: CommandOptions, more: values.Options = {},
): Promise<Started> {
    const given = values.pack(options, {
        cwd: values.path, env: values.variables, timeoutMs: ["timeout", microseconds], root: values.flag,
    });
    const started = await sandbox.open<Started>("Exec", { ...given, ...values.callerEnv(), ...more },
        values.paths(argv) ?? ["aay", []]);
    tell(started);
    return started;
}

function checkResult(result: CommandResult): void {
    if (result.exitCode === 0) return;
    const what = result.reason === "timeout" ? "timed out" : `failed with status ${result.exitCode}`;
    const said = result.stderr.trim().slice(-500);
    throw new CommandError(`the command ${what}${said && `: ${said}`}`, result);
}

/** The commands of one sandbox. */
export class Commands {
    constructor(private readonly sandbox: Remote, private readonly hasImage: boolean) {}

    /** Runs a command to its end. A failure is a result like any other, unless you `check` it. */
    async run(command: Command, options: RunOptions = {}): Promise<CommandResult> {
        const { input = "", onStdout, onStderr, check, signal, ...rest } = options;
        const data = bytesOf(input);
        signal?.throwIfAborted();
        const { handle, channel } = await this.begin(command, rest);
        const close = (): void => handle.close();
        signal?.addEventListener("abort", close);
        try {
            signal?.throwIfAborted();
            channel.endInput(data);
            const result = await handle.wait({ onStdout, onStderr });
            if (check) checkResult(result);
            return result;
        } catch (error) {
            signal?.throwIfAborted();
            throw error;
        } finally {
            signal?.removeEventListener("abort", close);
            close();
        }
    }

    /** Starts a command with an open stdin. It waits for you to read its output, and ends with its handle. */
    async stream(command: Command, options: StreamOptions = {}): Promise<CommandHandle> {
        return (await this.begin(command, options)).handle;
    }

    /** Starts a command in the background. It needs no reader, and lasts as long as the sandbox runs. */
    async start(command: Command, options: CommandOptions = {}): Promise<CommandHandle> {
        return new CommandHandle(await execute(this.sandbox, this.argv(command), options, { detach: YES }), MAX_OUTPUT);
    }

    /** Starts a command on a pty, by default your shell. */
    async terminal(command?: Command, options: TerminalOptions = {}): Promise<Terminal> {
        const { rows = 24, columns = 80, persist = false, env, ...rest } = options;
        checkSize(rows, columns);
        const pty = {
            terminal: values.texts(["stdin", "stdout", "stderr"]), persist: values.flag(persist),
            rows: values.number(rows), columns: values.number(columns),
        };
        // Our own TERM says nothing of the emulator that gets the bytes.
        const given = { ...rest, env: { TERM: "xterm-256color", ...env } };
        return new Terminal(await execute(this.sandbox, command === undefined ? [] : this.argv(command), given, pty));
    }

    /** Takes over the terminal of a command with `persist`, and has its screen drawn again. */
    async attach(id: number, { rows = 24, columns = 80, ...unknown }: TerminalSize = {}): Promise<Terminal> {
        values.refuse(unknown);
        checkSize(rows, columns);
        const process = await this.process(id);
        const described = await process.call<Started & { interactive: boolean }>("Describe");
        if (!described.interactive) {
            throw new ConflictError(`command ${id} has no terminal to take over: start it with terminal() and persist, `
                + "or read its output with connect()");
        }
        const descriptors = await process.open<Descriptors>("Attach", { input: YES, output: YES, follow: YES });
        const terminal = new Terminal({ ...described, ...descriptors });
        terminal.resize(rows, columns);
        return terminal;
    }

    /** A new handle for a command in the background, or a service. Its output begins with the oldest that is kept. */
    async connect(id: number | string): Promise<CommandHandle> {
        const process = await this.process(id);
        return new CommandHandle(await process.call<Started>("Describe"), MAX_OUTPUT);
    }

    /** What such a command or service has printed so far. */
    async logs(id: number | string): Promise<Logs> {
        const process = await this.process(id);
        const channel = new Channel(await process.open<Descriptors>("Attach", { output: YES }));
        const transcript = new Transcript(MAX_OUTPUT);
        for (let piece; (piece = await channel.receive());) transcript.add(piece);
        return transcript.logs(channel);
    }

    /** The running commands, and the latest that ended in the background. */
    async list(): Promise<CommandInfo[]> {
        const rows = await this.sandbox.call<(CommandInfo & { exitStatus?: number })[]>("ListProcesses");
        return rows.map(({ id, command, state, exitStatus, service }) =>
            ({ id, command, state, exitCode: exitStatus, service }));
    }

    private argv(command: Command): readonly string[] {
        if (typeof command === "string") {
            // Without an image, a sandbox has the host's /bin.
            const hasBash = !this.hasImage && existsSync("/bin/bash");
            return hasBash ? ["/bin/bash", "-c", command] : ["/bin/sh", "-c", BEST_SHELL, command];
        }
        if (command.length > 0) return command;
        throw new InvalidError("the command is empty: give a list of arguments, or a string for the shell");
    }

    private async begin(command: Command, options: StreamOptions): Promise<{ handle: CommandHandle; channel: Channel }> {
        const { maxOutput = MAX_OUTPUT, ...rest } = options;
        values.whole(maxOutput);
        const started = await execute(this.sandbox, this.argv(command), rest);
        const channel = new Channel(started);
        return { handle: new CommandHandle(started, maxOutput, channel), channel };
    }

    /** A service's name stands for its latest run. */
    private async process(id: number | string): Promise<Remote> {
        if (typeof id === "number") return new Remote(`${this.sandbox.path}/process/${values.whole(id)}`, "Process1");
        const runs = (await this.list()).filter(({ service }) => service === id);
        if (runs.length === 0) throw new NotFoundError(`no service called '${id}' has run: services.list() has their names`);
        return this.process(Math.max(...runs.map((run) => run.id)));
    }
}

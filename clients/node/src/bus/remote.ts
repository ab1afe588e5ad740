// Calls to the daemon. Each has a connection of its own, and only a few are open at once. So nothing is held while the
// program is idle or a command runs, the bus's limits stay far away, and a restart of the daemon leaves nothing stale.
import { setTimeout as sleep } from "node:timers/promises";

import * as errors from "../errors.js";
import { brokerCall, Connection, Refusal } from "./connection.js";
import { PLAIN, type Transport } from "./link.js";
import { type Options, plain } from "./values.js";
import type { Call, Variant } from "./wire.js";

export const SERVICE = "org.sandboxd.Sandboxd1";
const ALLOW_INTERACTIVE_AUTHORIZATION = 4;
const CONNECTION_LIMIT = 16;
// The daemon has deadlines of its own; this covers a template's set-up, or a person typing a password.
const PATIENCE_MS = 3_600_000;
const PAUSES_MS = [50, 200, 500, 1000, 2000, 4000];
// Doing one of these twice is the same as doing it once.
const REPEATABLE =
    /^(List\w*|Attach|CheckPolicy|Describe|Diff|Find|Pause|ReadLog|ReviewProject|Start|Stop|SuggestPolicy|Suspend|Verify)$/;
const HANG_UPS = ["EAGAIN", "ECONNRESET", "EPIPE"];
const ERRORS: Record<string, typeof errors.SandboxError> = {
    Invalid: errors.InvalidError, NotFound: errors.NotFoundError, Conflict: errors.ConflictError,
    Denied: errors.DeniedError, Limit: errors.LimitError, Busy: errors.BusyError,
};

const queue: (() => void)[] = [];
let connections = 0;

async function inTurn<T>(work: () => Promise<T>): Promise<T> {
    if (connections < CONNECTION_LIMIT) connections++;
    else await new Promise<void>((resolve) => queue.push(resolve));
    try {
        return await work();
    } finally {
        const next = queue.shift();
        if (next) next();
        else connections--;
    }
}

/** Whatever went wrong with a call, as one of our errors. */
export function explain(cause: unknown): errors.SandboxError {
    if (cause instanceof errors.SandboxError) return cause;
    const { name, message } = cause as Error;
    if (!(cause instanceof Refusal)) {
        return new errors.UnavailableError(`cannot reach the system bus: ${message}; sandboxd needs systemd and D-Bus, `
            + "and cannot be used from inside a sandbox");
    }
    const kind = name.slice(name.lastIndexOf(".") + 1);
    if (name.startsWith("org.sandboxd.")) return new (ERRORS[kind] ?? errors.SandboxError)(message);
    if (kind === "UnknownObject") return new errors.NotFoundError("the sandbox no longer exists");
    if (kind === "ServiceUnknown")
        return new errors.UnavailableError("the sandboxd service is not installed on this machine");
    if (kind === "LimitsExceeded")
        return new errors.LimitError(`the system bus refuses: ${message}; close some of your other programs`);
    return new errors.UnavailableError(`sandboxd does not answer (${message}); see \`systemctl status sandboxd\``);
}

/** A failure that may pass is "unsent" if the daemon can't have acted on the call, and otherwise "unanswered". */
function setbackOf(cause: unknown, sent: boolean): "unsent" | "unanswered" | undefined {
    const { name, code = "" } = cause as NodeJS.ErrnoException;
    if (name === "org.freedesktop.DBus.Error.LimitsExceeded") return "unsent";
    if (name !== "org.freedesktop.DBus.Error.NoReply" && !HANG_UPS.includes(code)) return undefined;
    return sent ? "unanswered" : "unsent";
}

async function exchange(transport: Transport, call: Call, progress: { sent: boolean }): Promise<unknown[]> {
    const connection = new Connection(transport);
    const timer = setTimeout(() => connection.close(
        new errors.UnavailableError("sandboxd has not answered in an hour; see `systemctl status sandboxd`")), PATIENCE_MS);
    try {
        await connection.call(brokerCall("Hello"));
        progress.sent = true;
        return await connection.call(call);
    } finally {
        clearTimeout(timer);
        connection.close();
    }
}

async function persist(transport: Transport, call: Call): Promise<unknown> {
    const pauses = [...PAUSES_MS];
    for (;;) {
        const progress = { sent: false };
        try {
            return plain((await inTurn(() => exchange(transport, call, progress))).at(-1));
        } catch (cause) {
            const setback = setbackOf(cause, progress.sent);
            if (setback === "unanswered" && !REPEATABLE.test(call.member)) {
                throw new errors.UnavailableError(`sandboxd went away during ${call.member}, which may or may not have `
                    + "taken effect: check that, and try again");
            }
            if (!setback || pauses.length === 0) throw explain(cause);
        }
        await sleep(pauses.shift());
    }
}

async function descriptorTransport(): Promise<Transport> {
    try {
        return (await import("./descriptor-link.js")).WITH_DESCRIPTORS;
    } catch (cause) {
        const { message } = cause as Error;
        throw new errors.UnavailableError(`this call needs the package koffi, which did not load (${message}): `
            + "install sandboxd with its optional dependencies, and keep koffi out of any bundle");
    }
}

/** An object of the daemon's. A reply is taken to be a T, since only root can own the daemon's name. */
export class Remote {
    constructor(readonly path: string, private readonly kind: "Manager1" | "Sandbox1" | "Process1" | "Job1") {}

    /** Returns the last of the method's results. Some methods take a subject before their options. */
    async call<T = void>(method: string, options: Options = {}, subject?: Variant): Promise<T> {
        return await persist(PLAIN, this.message(method, options, subject)) as T;
    }

    /** The same, for a reply that has file descriptors. */
    async open<T>(method: string, options: Options = {}, subject?: Variant): Promise<T> {
        return await persist(await descriptorTransport(), this.message(method, options, subject)) as T;
    }

    message(member: string, options: Options, subject?: Variant): Call {
        const given: Variant = ["a{sv}", Object.entries(options).filter(([, value]) => value)];
        return {
            destination: SERVICE, path: this.path, interface: `org.sandboxd.${this.kind}`, member,
            flags: ALLOW_INTERACTIVE_AUTHORIZATION, body: subject ? [subject, given] : [given],
        };
    }
}

export const MANAGER: Remote = new Remote("/org/sandboxd/Sandboxd1", "Manager1");

/** It fails once the sandbox is removed, since its name may then be another's. */
export async function nameOf(sandbox: Remote): Promise<string> {
    return (await sandbox.call<{ name: string }>("Describe")).name;
}

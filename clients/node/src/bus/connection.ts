// One connection to the system bus: it logs in, and matches replies to calls.
import { closeSync } from "node:fs";

import { LimitError } from "../errors.js";
import { hangUp, type Link, type Transport } from "./link.js";
import { type Call, decode, encode, FIXED_HEADER_SIZE, type Message, sizeOf, type Variant } from "./wire.js";

export const BROKER = "org.freedesktop.DBus";
const REQUEST_LIMIT = 4 << 20;

/** An error reply, whose `name` is the bus's. */
export class Refusal extends Error {
    constructor(override readonly name: string, message: string) {
        super(message);
    }
}

export interface Listener {
    signal(message: Message): void;
    ended(cause: Error): void;
}

interface Pending {
    resolve(body: unknown[]): void;
    reject(cause: Error): void;
}

function socketPath(): string {
    const address = process.env.DBUS_SYSTEM_BUS_ADDRESS ?? "unix:path=/run/dbus/system_bus_socket";
    const path = /(?:^|;)unix:(?:[^;]*,)?path=([^,;]+)/.exec(address)?.[1];
    if (!path) throw new Error("DBUS_SYSTEM_BUS_ADDRESS is not of the form unix:path=PATH");
    return decodeURIComponent(path);
}

export function brokerCall(member: string, ...body: Variant[]): Call {
    return { destination: BROKER, path: "/org/freedesktop/DBus", interface: BROKER, member, flags: 0, body };
}

export class Connection {
    private readonly link: Link;
    private readonly pending = new Map<number, Pending>();
    private readonly descriptors: number[] = [];
    /** How the bus's remaining answers to our login must begin. */
    private readonly expected: string[];
    private unread: Buffer[] = [];
    private missing = 0;
    private serial = 0;
    private failure?: Error;

    /** The first call must be Hello. */
    constructor(transport: Transport, private readonly listener: Listener | null = null) {
        this.link = transport.open(socketPath(), {
            data: (bytes, descriptors) => this.receive(bytes, descriptors),
            ended: (cause) => this.close(cause),
        });
        const user = Buffer.from(String(process.geteuid?.())).toString("hex");
        const negotiation = transport.passesDescriptors ? "NEGOTIATE_UNIX_FD\r\n" : "";
        this.expected = negotiation ? ["OK ", "AGREE_UNIX_FD"] : ["OK "];
        this.link.write(Buffer.from(`\0AUTH EXTERNAL ${user}\r\n${negotiation}BEGIN\r\n`));
    }

    /** The descriptors in the results are the caller's to close. */
    async call(call: Call): Promise<unknown[]> {
        if (this.failure) throw this.failure;
        const request = encode(call, ++this.serial);
        if (request.length > REQUEST_LIMIT)
            throw new LimitError("the request is larger than 4 MiB: pass large data as a file, or as input");
        this.link.write(request);
        return new Promise((resolve, reject) => this.pending.set(this.serial, { resolve, reject }));
    }

    close(cause: Error = hangUp()): void {
        if (this.failure) return;
        this.failure = cause;
        this.link.close();
        this.descriptors.splice(0).forEach((fd) => closeSync(fd));
        this.pending.forEach((call) => call.reject(cause));
        this.listener?.ended(cause);
    }

    private receive(bytes: Buffer, descriptors: number[]): void {
        this.descriptors.push(...descriptors);
        this.unread.push(bytes);
        this.missing -= bytes.length;
        if (this.missing > 0) return;
        try {
            let rest = Buffer.concat(this.unread);
            for (let used; !this.failure && (used = this.consume(rest)) > 0;) rest = rest.subarray(used);
            this.unread = [rest];
        } catch (error) {
            this.close(error as Error);
        }
    }

    /** Returns how many bytes it has dealt with. */
    private consume(bytes: Buffer): number {
        if (this.expected.length > 0) return this.consumeLoginAnswer(bytes);
        const size = bytes.length < FIXED_HEADER_SIZE ? FIXED_HEADER_SIZE : sizeOf(bytes);
        this.missing = size - bytes.length;
        if (this.missing > 0) return 0;
        this.dispatch(decode(bytes.subarray(0, size)));
        return size;
    }

    private consumeLoginAnswer(bytes: Buffer): number {
        const size = bytes.indexOf("\n") + 1;
        const answer = bytes.toString("latin1", 0, size).trim();
        if (size > 0 && !answer.startsWith(this.expected.shift() ?? ""))
            throw new Error(`it answers our login with ${answer}`);
        return size;
    }

    /** The bus vouches for replies, but any user can send us a signal, and descriptors with it. */
    private dispatch(message: Message): void {
        const { kind, replySerial = 0, errorName = "" } = message;
        const descriptors = this.descriptors.splice(0, message.descriptorCount);
        const call = kind === "return" || kind === "error" ? this.pending.get(replySerial) : undefined;
        if (!call) {
            descriptors.forEach((fd) => closeSync(fd));
            if (kind === "signal") this.listener?.signal(message);
            return;
        }
        const body = message.body(descriptors);
        this.pending.delete(replySerial);
        if (kind === "return") call.resolve(body);
        else call.reject(new Refusal(errorName, typeof body[0] === "string" ? body[0] : errorName));
    }
}

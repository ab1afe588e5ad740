// A socket that receives file descriptors. Node has no recvmsg(), so this calls the C library's, through koffi.
// It is loaded by the first call that needs it, so a program that makes none runs no native code.
import { closeSync, writeSync } from "node:fs";
import { getSystemErrorName } from "node:util";

import koffi from "koffi";

import { LimitError } from "../errors.js";
import { hangUp, type Link, type Receiver, type Transport } from "./link.js";

const AF_UNIX = 1;
const SOCK_STREAM = 1;
const SOCK_NONBLOCK = 0x800;
const SOCK_CLOEXEC = 0x80000;
const MSG_CTRUNC = 8;
// A child of ours that inherited a lease or a pipe would keep it open.
const MSG_CMSG_CLOEXEC = 0x40000000;
const PATH_LIMIT = 107;
// Enough for the 253 descriptors that the kernel passes at once.
const CONTROL_SIZE = 1040;

const VECTOR = koffi.struct({ base: "void *", size: "size_t" });
const MESSAGE = koffi.struct({
    name: "void *", nameSize: "uint32_t", vector: koffi.pointer(VECTOR), vectorCount: "size_t",
    control: "void *", controlSize: "size_t", flags: "int",
});
const CONTROL = koffi.struct({ size: "size_t", level: "int", type: "int" });

const libc = koffi.load(null);
const socket = libc.func("int socket(int, int, int)") as (domain: number, type: number, protocol: number) => number;
const connect = libc.func("int connect(int, void *, uint32_t)") as (fd: number, address: Buffer, size: number) => number;
const recvmsg = libc.func("recvmsg", "long", ["int", koffi.inout(koffi.pointer(MESSAGE)), "int"]) as
    (fd: number, message: object, flags: number) => number;

// Reading is synchronous, so all links can share these.
const data = Buffer.alloc(1 << 16);
const control = Buffer.alloc(CONTROL_SIZE);

function checked(call: string, result: number): number {
    if (result >= 0) return result;
    const code = getSystemErrorName(-koffi.errno());
    throw Object.assign(new Error(`${call} ${code}`), { code });
}

function addressOf(path: string): Buffer {
    if (Buffer.byteLength(path) > PATH_LIMIT) throw new Error(`its path is longer than ${PATH_LIMIT} bytes`);
    return Buffer.concat([Buffer.from(Uint16Array.of(AF_UNIX).buffer), Buffer.from(`${path}\0`)]);
}

/** We ask for no other kind of control message. */
function descriptorsReceived(): number[] {
    const { size } = koffi.decode(control, CONTROL) as { size: number };
    const start = koffi.sizeof(CONTROL);
    return [...new Int32Array(control.buffer, control.byteOffset + start, (size - start) / Int32Array.BYTES_PER_ELEMENT)];
}

class DescriptorLink implements Link {
    private readonly fd = checked("socket", socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    private poll?: ReturnType<typeof koffi.node.poll>;
    private unsent = Buffer.alloc(0);
    private closed = false;

    constructor(path: string, private readonly receiver: Receiver) {
        try {
            const address = addressOf(path);
            checked("connect", connect(this.fd, address, address.length));
        } catch (error) {
            this.close();
            throw error;
        }
    }

    write(bytes: Buffer): void {
        this.unsent = Buffer.concat([this.unsent, bytes]);
        this.wait();
    }

    close(): void {
        if (this.closed) return;
        this.closed = true;
        this.poll?.close();
        closeSync(this.fd);
    }

    private wait(): void {
        if (this.closed) return;
        const events = { readable: true, writable: this.unsent.length > 0 };
        // Node doesn't run the promises that koffi's own callback settles, so the work is done in one of Node's.
        const ready = (): void => {
            this.poll?.stop();
            setImmediate(() => this.move());
        };
        if (this.poll) this.poll.start(events, ready);
        else this.poll = koffi.node.poll(this.fd, events, ready);
    }

    private move(): void {
        this.attempt(() => this.send());
        this.attempt(() => this.receive());
        this.wait();
    }

    private attempt(step: () => void): void {
        try {
            if (!this.closed) step();
        } catch (error) {
            const cause = error as NodeJS.ErrnoException;
            if (cause.code !== "EAGAIN") this.receiver.ended(cause);
        }
    }

    private send(): void {
        if (this.unsent.length > 0) this.unsent = this.unsent.subarray(writeSync(this.fd, this.unsent));
    }

    private receive(): void {
        const message = {
            name: null, nameSize: 0, vector: { base: data, size: data.length }, vectorCount: 1,
            control, controlSize: control.length, flags: 0,
        };
        const size = checked("recvmsg", recvmsg(this.fd, message, MSG_CMSG_CLOEXEC));
        const descriptors = message.controlSize > 0 ? descriptorsReceived() : [];
        if (message.flags & MSG_CTRUNC) {
            descriptors.forEach((fd) => closeSync(fd));
            throw new LimitError("this process has too many open files: run fewer commands at once, or raise `ulimit -n`");
        }
        if (size === 0) throw hangUp();
        this.receiver.data(Buffer.from(data.subarray(0, size)), descriptors);
    }
}

export const WITH_DESCRIPTORS: Transport = {
    passesDescriptors: true,
    open: (path, receiver) => new DescriptorLink(path, receiver),
};

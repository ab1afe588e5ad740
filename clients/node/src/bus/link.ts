// The socket under a connection. This plain kind is Node's own, and can't receive file descriptors.
import { connect } from "node:net";

export interface Link {
    write(data: Buffer): void;
    close(): void;
}

/** Neither is called before the link has been returned, or after it is closed. */
export interface Receiver {
    data(bytes: Buffer, descriptors: number[]): void;
    ended(cause: NodeJS.ErrnoException): void;
}

export interface Transport {
    passesDescriptors: boolean;
    open(path: string, receiver: Receiver): Link;
}

export function hangUp(): NodeJS.ErrnoException {
    return Object.assign(new Error("it closed the connection"), { code: "ECONNRESET" });
}

export const PLAIN: Transport = {
    passesDescriptors: false,
    open(path, receiver) {
        const socket = connect({ path });
        socket.on("data", (bytes) => receiver.data(bytes, []));
        socket.on("error", (error) => receiver.ended(error));
        socket.on("end", () => receiver.ended(hangUp()));
        return { write: (data) => socket.write(data), close: () => socket.destroy() };
    },
};

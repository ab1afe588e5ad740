// What a command's handle and a terminal have in common.
import { constants } from "node:os";

import { Remote } from "./bus/remote.js";
import { number } from "./bus/values.js";
import type { Descriptors } from "./channel.js";
import { ConflictError, InvalidError } from "./errors.js";
import { Feed } from "./feed.js";

export interface Started extends Descriptors {
    id: number;
    path: string;
    notices?: string[];
}

export abstract class Process<T> extends Feed<T> {
    readonly id: number;
    protected readonly remote: Remote;

    constructor({ id, path }: Started) {
        super();
        this.id = id;
        this.remote = new Remote(path, "Process1");
    }

    /** Signals its process group; SIGKILL reaches all that it started. False if it has ended already. */
    async kill(signal: NodeJS.Signals | number = "SIGKILL"): Promise<boolean> {
        if (typeof signal === "string" && !Object.hasOwn(constants.signals, signal))
            throw new InvalidError(`'${signal}' is not a signal: write one like "SIGTERM", or 15`);
        const code = typeof signal === "string" ? constants.signals[signal] : signal;
        try {
            await this.remote.call("Kill", { signal: number(code) });
            return true;
        } catch (error) {
            if (error instanceof ConflictError) return false;
            throw error;
        }
    }
}

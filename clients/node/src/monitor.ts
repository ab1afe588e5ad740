// A copy of the daemon's lists, which its events keep up to date.
import { EventEmitter } from "node:events";

import { BROKER, brokerCall, Connection } from "./bus/connection.js";
import { PLAIN } from "./bus/link.js";
import { explain, MANAGER, SERVICE } from "./bus/remote.js";
import { type Options, plain, texts } from "./bus/values.js";
import type { Call, Message } from "./bus/wire.js";
import { UnavailableError } from "./errors.js";
import type { Request, SandboxInfo } from "./results.js";
import { infoOf } from "./sandbox.js";

const EVENTS = ["state", "create", "failed", "set", "rules", "mount", "unmount", "request", "answer"];
const OWNER_CHANGES = `type='signal',sender='${BROKER}',member='NameOwnerChanged',arg0='${SERVICE}'`;
const NO_AUTO_START = 2;
const SETTLE_MS = 50;
const RETRY_MS = 3000;
const DEADLINE_MS = 60_000;

/** Unless somebody asked for it, a call must not start a daemon that an administrator has stopped. */
function managerCall(method: string, options: Options = {}, mayStart = false): Call {
    return { ...MANAGER.message(method, options), flags: mayStart ? 0 : NO_AUTO_START };
}

/** Emits "change" after each update. It outlasts a restart of the daemon or the bus, and keeps the process alive. */
export class Monitor extends EventEmitter<{ change: [] }> implements Disposable {
    sandboxes: SandboxInfo[] = [];
    requests: Request[] = [];
    /** Why the lists are empty, if they can't be had. */
    problem: string | undefined = "connecting to sandboxd";

    private connection?: Connection;
    private timer?: NodeJS.Timeout;
    private subscribed = false;
    private absent = false;
    private mayStart = true;
    private updating = false;
    private stale = false;
    private closed = false;

    constructor() {
        super();
        this.refresh();
    }

    /** Brings the lists up to date, and starts the daemon if need be. */
    refresh(): void {
        this.mayStart = true;
        this.absent = false;
        this.updateIn(0);
    }

    close(): void {
        this.closed = true;
        clearTimeout(this.timer);
        this.connection?.close();
    }

    [Symbol.dispose](): void {
        this.close();
    }

    /** One update runs at a time, so a flood of events costs little, and an older list never replaces a newer one. */
    private updateIn(delay: number): void {
        if (this.closed || (this.stale && delay > 0)) return;
        this.stale = true;
        clearTimeout(this.timer);
        if (!this.updating) this.timer = setTimeout(() => void this.update(), delay);
    }

    private async update(): Promise<void> {
        let failed = false;
        const deadline = setTimeout(() => this.connection?.close(
            new UnavailableError("sandboxd does not answer; see `systemctl status sandboxd`")), DEADLINE_MS);
        this.updating = true;
        this.stale = false;
        try {
            [this.sandboxes, this.requests] = this.absent ? [[], []] : await this.fetch();
            this.problem = this.absent ? "sandboxd is not running" : undefined;
        } catch (error) {
            failed = true;
            this.subscribed = false;
            [this.sandboxes, this.requests, this.problem] = [[], [], explain(error).message];
        }
        clearTimeout(deadline);
        this.updating = false;
        this.continueAfter(failed);
        if (!this.closed) this.emit("change");
    }

    private continueAfter(failed: boolean): void {
        const eventful = this.stale && this.connection !== undefined;
        this.stale = false;
        if (eventful) this.updateIn(SETTLE_MS);
        else if (failed || !this.connection) this.updateIn(RETRY_MS);
    }

    private async fetch(): Promise<[SandboxInfo[], Request[]]> {
        const connection = this.connection ?? await this.connect();
        const { mayStart } = this;
        this.mayStart = false;
        if (!this.subscribed) {
            // Before the call, since a restart during it takes this back.
            this.subscribed = true;
            await connection.call(managerCall("Subscribe", { events: texts(EVENTS) }, mayStart));
        }
        const [sandboxes, requests] = await Promise.all(["List", "ListRequests"].map(async (method) =>
            plain((await connection.call(managerCall(method)))[0])));
        return [(sandboxes as SandboxInfo[]).map(infoOf), requests as Request[]];
    }

    private async connect(): Promise<Connection> {
        const connection = new Connection(PLAIN, {
            signal: (message) => this.hear(message),
            ended: () => {
                this.connection = undefined;
                this.subscribed = this.absent = false;
                this.updateIn(0);
            },
        });
        this.connection = connection;
        try {
            await connection.call(brokerCall("Hello"));
            await connection.call(brokerCall("AddMatch", ["s", OWNER_CHANGES]));
        } catch (error) {
            connection.close();
            throw error;
        }
        return connection;
    }

    /** Anybody can send a signal, so an event is only a reason to ask. */
    private hear(message: Message): void {
        if (message.member === "Event") this.updateIn(SETTLE_MS);
        if (message.member !== "NameOwnerChanged" || message.sender !== BROKER) return;
        this.subscribed = false;
        this.absent = message.body([])[2] === "";
        this.updateIn(0);
    }
}

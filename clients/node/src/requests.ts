// The connections and HTTP requests of your sandboxes that wait for an answer.
import { MANAGER } from "./bus/remote.js";
import { text } from "./bus/values.js";
import { InvalidError } from "./errors.js";
import { Feed } from "./feed.js";
import { Monitor } from "./monitor.js";
import type { Request } from "./results.js";
import { Waiters } from "./waiting.js";

const SCOPES = ["once", "run", "always"] as const;

/** This once, until the sandbox stops, or for as long as it exists. */
export type Scope = "once" | "run" | "always";

class RequestFeed extends Feed<Request> {
    private readonly monitor = new Monitor();
    private readonly waiters = new Waiters();
    /** When each runs out. A restarted daemon lists a request again only after a moment, so it is remembered until then. */
    private readonly given = new Map<string, number>();
    private closed = false;

    constructor() {
        super();
        this.monitor.on("change", () => {
            const waiting = this.monitor.requests.map(({ id }) => id);
            for (const [id, expires] of this.given)
                if (expires * 1000 < Date.now() && !waiting.includes(id)) this.given.delete(id);
            this.waiters.wake();
        });
    }

    close(): void {
        this.closed = true;
        this.monitor.close();
        this.waiters.wake();
    }

    protected async next(deadline: number): Promise<Request | undefined> {
        const fresh = (): Request | undefined => this.monitor.requests.find(({ id }) => !this.given.has(id));
        while (!this.closed) {
            const request = fresh();
            if (request) {
                this.given.set(request.id, request.expires);
                return request;
            }
            await this.waiters.until(() => this.closed || fresh() !== undefined, deadline);
        }
        return undefined;
    }
}

export class Requests {
    /** Those that wait now. */
    list(): Promise<Request[]> {
        return MANAGER.call("ListRequests");
    }

    /** Those that wait now, and then each new one. It keeps the process alive until it is closed. */
    async follow(): Promise<Feed<Request>> {
        // A monitor would only keep trying if there is no daemon.
        await this.list();
        return new RequestFeed();
    }

    async approve(id: string, scope: Scope = "run"): Promise<void> {
        if (!SCOPES.includes(scope)) throw new InvalidError(`'${scope}' is no scope: give "once", "run" or "always"`);
        await MANAGER.call("AnswerRequest", { answer: text(scope) }, text(id));
    }

    async reject(id: string): Promise<void> {
        await MANAGER.call("AnswerRequest", { answer: text("reject") }, text(id));
    }
}

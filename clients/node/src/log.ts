// Reading the audit trail.
import { MANAGER } from "./bus/remote.js";
import * as values from "./bus/values.js";
import { Channel } from "./channel.js";
import { UnavailableError } from "./errors.js";
import { Feed } from "./feed.js";
import type { LogEntry } from "./results.js";

export interface LogOptions {
    /** In Unix seconds. */
    since?: number;
    /** Only these events. */
    events?: values.OneOrMore<string>;
    /** Adds the denials to `events`. */
    denied?: boolean;
}

/** Several sandboxes may have had a name. With `id`, only that one's entries count. */
interface Subject {
    name?: string;
    id?: string;
    /** Its programs in place of its entries. */
    unfolded?: boolean;
}

const DENIALS = ["egress-deny", "refused"];

class Log extends Feed<LogEntry> {
    private heard = Buffer.alloc(0);

    constructor(
        private readonly channel: Channel, private readonly id: string | undefined, private readonly endless: boolean,
    ) {
        super();
    }

    close(): void {
        this.channel.close();
        this.heard = Buffer.alloc(0);
    }

    protected async next(deadline: number): Promise<LogEntry | undefined> {
        for (let line; (line = await this.line(deadline));) {
            const fields = values.plain(JSON.parse(line)) as Record<"event" | "time", string> & Record<string, string>;
            const message = fields.message ?? fields.command ?? "";
            if (this.id === undefined || fields.id === this.id)
                return { event: fields.event, time: Date.parse(fields.time) / 1000, message, fields };
        }
        if (this.endless && !this.channel.abandoned)
            throw new UnavailableError("the log ended because sandboxd stopped: follow it again, with `since`");
        return undefined;
    }

    private async line(deadline: number): Promise<string | undefined> {
        while (!this.heard.includes("\n")) {
            const piece = await this.channel.receive(deadline);
            if (!piece) return undefined;
            this.heard = Buffer.concat([this.heard, piece.data]);
        }
        const end = this.heard.indexOf("\n");
        const line = this.heard.toString("utf8", 0, end);
        this.heard = this.heard.subarray(end + 1);
        return line;
    }
}

export async function openLog(subject: Subject, options: LogOptions, follow: boolean): Promise<Feed<LogEntry>> {
    const { name, id, unfolded } = subject;
    const { events, denied, ...rest } = options;
    const fd = await MANAGER.open<number>("ReadLog", {
        ...values.pack(rest, { since: (seconds) => values.number(Math.round(seconds * 1e6)) }), ...values.directory(),
        events: values.texts([...values.listed(events), ...(denied ? DENIALS : [])]), follow: values.flag(follow),
        programs: values.flag(unfolded ?? false),
    }, values.name(name));
    return new Log(new Channel({ stdout: fd }), id, follow);
}

export async function readLog(subject: Subject, options: LogOptions): Promise<LogEntry[]> {
    const entries = [];
    for await (const entry of await openLog(subject, options, false)) entries.push(entry);
    return entries;
}

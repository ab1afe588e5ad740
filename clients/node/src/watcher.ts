// The changes to a sandbox's files, as they happen.
import type { Remote } from "./bus/remote.js";
import { SandboxError } from "./errors.js";
import { Feed } from "./feed.js";
import { below, FileJob, joined, PATIENCE_MS, RECORD_LIMIT } from "./file-job.js";
import type { FileEvent } from "./results.js";
import { textOf } from "./text.js";
import { checkDeadline, deadlineIn } from "./waiting.js";

const TYPES = ["create", "modify", "delete", "overflow"] as const;

/** It ends when it is closed, or the watched folder is gone. */
export class Watcher extends Feed<FileEvent> {
    private heard = Buffer.alloc(0);
    /** The watched path, as the job spells it. */
    private root = "";

    private constructor(private readonly job: FileJob, private readonly path: string) {
        super();
    }

    static async start(sandbox: Remote, path: string): Promise<Watcher> {
        const watcher = new Watcher(await FileJob.start(sandbox, "watch", path, []), path);
        try {
            const first = await watcher.record(deadlineIn(PATIENCE_MS));
            if (first?.kind !== "ready") throw new SandboxError(`the sandbox did not begin to watch '${path}': try again`);
            watcher.root = first.name;
            return watcher;
        } catch (error) {
            watcher.close();
            throw error;
        }
    }

    close(): void {
        this.job.channel.close();
        this.heard = Buffer.alloc(0);
    }

    protected async next(deadline: number): Promise<FileEvent | undefined> {
        for (let record; (record = await this.record(deadline));) {
            const { kind, name } = record;
            const type = TYPES.find((known) => known === kind);
            const path = this.pathOf(type === "overflow" ? this.root : name);
            if (type && path) return { type, path };
            checkDeadline(deadline);
        }
        return undefined;
    }

    private pathOf(name: string): string | undefined {
        if (name === this.root) return below(this.path, "");
        const prefix = this.root === "." ? "" : this.root.replace(/\/?$/, "/");
        return name.startsWith(prefix) ? below(this.path, name.slice(prefix.length)) : undefined;
    }

    private async record(deadline: number): Promise<{ kind: string; name: string } | undefined> {
        while (!this.heard.includes(0)) {
            if (this.heard.length > RECORD_LIMIT) throw new SandboxError("the sandbox has forged the watcher's output");
            const data = await this.job.read(deadline);
            if (!data) return undefined;
            this.heard = Buffer.concat([this.heard, data]);
        }
        const end = this.heard.indexOf(0);
        const [kind = "", ...words] = textOf(this.heard.subarray(0, end)).split(" ");
        this.heard = this.heard.subarray(end + 1);
        return { kind, name: joined(words.join(" ")) };
    }
}

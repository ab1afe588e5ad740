// A sandbox: its life, its settings, its network, its snapshots, its changes and its record.
import { closeSync } from "node:fs";

import { MANAGER, nameOf, Remote } from "./bus/remote.js";
import * as values from "./bus/values.js";
import type { Variant } from "./bus/wire.js";
import { type Command, Commands, type RunOptions } from "./commands.js";
import { BusyError, ConflictError, InvalidError, NotFoundError, UnavailableError } from "./errors.js";
import type { Feed } from "./feed.js";
import { Files } from "./files.js";
import { type LogOptions, openLog, readLog } from "./log.js";
import { change, type CreateOptions, creation, type SetOptions } from "./options.js";
import { Policy } from "./policy.js";
import type * as results from "./results.js";
import * as review from "./review.js";
import { sandboxctl, sandboxctlJson } from "./sandboxctl.js";
import { Services } from "./services.js";
import { type Noticed, tell, warn } from "./text.js";
import * as undoing from "./undo.js";

export interface ListOptions {
    /** Only those that have all of these labels, where null matches any value. */
    labels?: Readonly<Record<string, string | null>>;
    /** Every user's. */
    all?: boolean;
}

export interface DevcontainerOptions {
    workspace?: string;
    file?: string;
    name?: string;
    /** Agrees to what the file asks for. */
    yes?: boolean;
}

export interface RemoveOptions {
    /** Also if it has unapplied changes. */
    force?: boolean;
    /** Deletes it for good, instead of moving it to the trash. */
    purge?: boolean;
}

export interface RuleOptions {
    /** Also writes the rules to the project's .sandbox.conf. */
    save?: boolean;
}

export interface AllowOptions extends RuleOptions {
    /** How long the rules last, such as "10m". */
    duration?: string;
}

export interface ForkOptions {
    name?: string;
    /** Copies this, and not the present state. */
    snapshot?: results.Snapshot | string;
    /** Leaves out the snapshot's memory. */
    cold?: boolean;
}

export type VerifyOptions = Omit<RunOptions, "root" | "input" | "check">;

type Description = results.SandboxInfo & Noticed & { lease?: number };

// Closing a lease ends its sandbox. A bare descriptor is never collected, and doesn't keep the process alive.
const leases = new Map<string, number>();

function labelOf(snapshot: results.Snapshot | string): Variant {
    return values.text(typeof snapshot === "string" ? snapshot : snapshot.label);
}

/** The daemon says that there is no workspace with an empty path. */
export function infoOf(description: results.SandboxInfo): results.SandboxInfo {
    return { ...description, workspace: description.workspace || undefined };
}

function ignoreNotFound(error: unknown): void {
    if (!(error instanceof NotFoundError)) throw error;
}

/** A sandbox of yours. Get one from `create`, `connect`, `from` or `fork`. */
export class Sandbox implements AsyncDisposable {
    readonly name: string;
    readonly id: string;
    /** Undefined if it shares no project. */
    workspace: string | undefined;
    /** What sandboxd had to say when it made or resumed the sandbox. */
    readonly notices: string[];
    /** `close` has only stopped it, because it has unapplied changes. */
    kept = false;

    readonly commands: Commands;
    readonly files: Files;
    readonly services: Services;
    readonly policy: Policy;
    private readonly remote: Remote;

    private constructor(description: Description, private temporary: boolean) {
        this.name = description.name;
        this.id = description.id;
        this.workspace = infoOf(description).workspace;
        this.notices = description.notices ?? [];
        this.remote = new Remote(description.path, "Sandbox1");
        this.commands = new Commands(this.remote, description.image !== undefined);
        this.files = new Files(this.remote);
        this.services = new Services(this.remote);
        this.policy = new Policy(this.remote);
        if (description.lease !== undefined) leases.set(this.id, description.lease);
    }

    /** Makes a sandbox and starts it. Unless it is `persistent`, it ends when it is closed or this process exits. */
    static async create(options: CreateOptions = {}): Promise<Sandbox> {
        const given = creation(options);
        // Only a temporary sandbox comes with a descriptor: its lease.
        const made = await MANAGER[options.persistent ? "call" : "open"]<Description>("Create", given);
        tell(made);
        return new Sandbox(made, !options.persistent);
    }

    /** The sandbox of that name, or of the current folder. Closing it leaves it as it is. */
    static async connect(name?: string): Promise<Sandbox> {
        return Sandbox.from(await MANAGER.call<Description>("Find", values.directory(), values.name(name)));
    }

    /** The very sandbox that was described, even if another has its name by now. Closing it leaves it as it is. */
    static from(info: results.SandboxInfo): Sandbox {
        return new Sandbox(info, false);
    }

    /** Starts or resumes a persistent sandbox, as the project's devcontainer.json describes it. */
    static async fromDevcontainer({ workspace, file, name, yes, ...unknown }: DevcontainerOptions = {}): Promise<Sandbox> {
        values.refuse(unknown);
        const flags = { detach: true, workspace, yes, devcontainer: file ?? true };
        const output = await sandboxctl("start", values.listed(name), flags, { chatty: true });
        return Sandbox.connect(output.trim().split("\n").at(-1));
    }

    /** Your sandboxes, sorted by name. */
    static async list(options: ListOptions = {}): Promise<results.SandboxInfo[]> {
        const given = values.pack(options, { labels: ["label", values.labels], all: values.flag });
        return (await MANAGER.call<Description[]>("List", given)).map(infoOf);
    }

    /** Its present state. `measure` brings the disk usage up to date first. */
    async getInfo(options: { measure?: boolean } = {}): Promise<results.SandboxInfo> {
        return infoOf(await this.remote.call<Description>("Describe", values.pack(options, { measure: values.flag })));
    }

    /** The same as `commands.run`. */
    run(command: Command, options?: RunOptions): Promise<results.CommandResult> {
        return this.commands.run(command, options);
    }

    /** Changes options, as `sandboxctl set` does. */
    async set(options: SetOptions): Promise<void> {
        tell(await this.remote.call<Noticed>("Set", change(options)));
        if (options.workspace !== undefined) this.workspace = (await this.getInfo()).workspace;
    }

    /** Shares another file or folder of the host at its real path, now and at later starts. */
    async mount(path: string, options: { readOnly?: boolean; allowUnsafePaths?: boolean } = {}): Promise<void> {
        const given = values.pack(options, { readOnly: values.flag, allowUnsafePaths: values.flag });
        await this.remote.call("Mount", { ...given, ...values.directory() }, values.path(path));
    }

    /** Stops sharing one, unless it is in use. */
    async unmount(path: string): Promise<void> {
        await this.remote.call("Unmount", values.directory(), values.path(path));
    }

    /** Makes a template of its home and rules. */
    async saveTemplate(name: string): Promise<void> {
        await sandboxctl("template", ["save", await nameOf(this.remote), name], {}, { chatty: true });
    }

    /** Brings it to running from any state. Running a command does that too. */
    async start(): Promise<void> {
        await this.remote.call("Start");
    }

    /** Freezes its commands. */
    async pause(): Promise<void> {
        await this.remote.call("Pause");
    }

    /** Saves a VM's processes to the disk. They go on with the next command, also after a reboot. */
    async suspend(): Promise<void> {
        tell(await this.remote.call<Noticed>("Suspend"));
    }

    /** Ends its processes. Its files stay, unless it came from `create` without `persistent`: see `close`. */
    async stop(): Promise<results.StopResult> {
        const reply = await this.remote.call<{ kept?: boolean; risky?: review.ChangeRow[] }>("Stop");
        this.release();
        const risky = review.changesOf(reply.risky);
        for (const { path, reason = "" } of risky) warn(`a risky file has changed in the workspace: ${path} (${reason})`);
        return { kept: reply.kept ?? false, risky };
    }

    /** Stops it, and packs its home into one file. The next command unpacks that. */
    async archive(): Promise<void> {
        await new Remote(await this.remote.call<string>("Archive"), "Job1").call("Wait");
    }

    /** Stops it, and moves it to the trash. While it has unapplied changes that is a BusyError, unless you `force` it. */
    async remove(options: RemoveOptions = {}): Promise<void> {
        const given = values.pack(options, { force: values.flag, purge: values.flag });
        // A suspended sandbox takes its processes to the trash, and a stop would give them up.
        if (!options.force && (await this.getInfo()).state !== "suspended") await this.stop();
        // A temporary sandbox is gone once it has stopped, and is then in the trash if it was reviewed.
        await this.removeAcrossRestart(given).catch(ignoreNotFound);
        if (options.purge) await MANAGER.call("EmptyTrash", {}, values.name(this.id)).catch(ignoreNotFound);
        this.release();
        this.kept = false;
    }

    /** Removes a sandbox that `create` or `fork` made, unless it is persistent. One with unapplied changes is `kept`. */
    async close(): Promise<void> {
        if (!this.temporary) return;
        try {
            await this.remove().catch(ignoreNotFound);
        } catch (error) {
            if (!(error instanceof BusyError)) throw error;
            this.kept = true;
            warn(`the sandbox is kept: ${error.message}`);
        } finally {
            this.release();
        }
        this.temporary = false;
    }

    [Symbol.asyncDispose](): Promise<void> {
        return this.close();
    }

    /** Adds network rules, at once. */
    async allow(rules: values.OneOrMore<string>, { duration, ...options }: AllowOptions = {}): Promise<void> {
        if (options.save && duration !== undefined)
            throw new InvalidError("a saved rule lasts, so give either duration or save");
        await this.changeRules("allow", rules, options, values.pack({ duration }, { duration: ["for", values.text] }));
    }

    /** Blocks hosts, and closes the connections to them. */
    async deny(rules: values.OneOrMore<string>, options: RuleOptions = {}): Promise<void> {
        await this.changeRules("deny", rules, options);
    }

    /** Takes back rules, secrets or ssh keys. */
    async revoke(rules: values.OneOrMore<string>): Promise<void> {
        await this.changeRules("revoke", rules, {});
    }

    /** The destinations that it has tried, with their verdicts. */
    hosts(): Promise<results.Host[]> {
        return this.remote.call("ListHosts");
    }

    /** Serves a port on the host's loopback, to you alone. Returns the host's port. */
    async publish(port: number, hostPort?: number): Promise<number> {
        await this.start();
        const publish = values.texts(hostPort === undefined ? port : `${hostPort}:${port}`);
        const { ports } = await this.remote.call<{ ports: results.Port[] }>("Set", { publish });
        const bound = ports.find((row) => row.port === port)?.hostPort;
        if (bound === undefined)
            throw new ConflictError(`the sandbox stopped while port ${port} was being published: try again`);
        return bound;
    }

    /** Ends that, and its connections. */
    async unpublish(port: number): Promise<void> {
        await this.remote.call("Set", { unpublish: values.texts(port) });
    }

    /** What is published, and what listens inside. */
    ports(): Promise<results.Port[]> {
        return this.remote.call("ListPorts");
    }

    /** HOST:PORT for reaching a port of the sandbox, which is published if need be. */
    async getHost(port: number): Promise<string> {
        const published = (await this.ports()).find((row) => row.port === port)?.hostPort;
        return `127.0.0.1:${published ?? await this.publish(port)}`;
    }

    /** Keeps the home and the reviewed workspace as they are now, and with `memory`, a VM's processes. */
    async snapshot(label?: string, options: { memory?: boolean } = {}): Promise<results.Snapshot> {
        const given = values.pack({ label, ...options }, { label: values.text, memory: values.flag });
        const snapshot = await this.remote.call<results.Snapshot & Noticed>("Snapshot", given);
        tell(snapshot);
        return snapshot;
    }

    /** Oldest first. */
    snapshots(): Promise<results.Snapshot[]> {
        return this.remote.call("ListSnapshots");
    }

    /** Takes a persistent sandbox or a fork back. Returns the snapshot of what it had until now. */
    async restore(snapshot: results.Snapshot | string, options: { cold?: boolean } = {}): Promise<results.Snapshot> {
        return this.remote.call("RestoreSnapshot", values.pack(options, { cold: values.flag }), labelOf(snapshot));
    }

    async removeSnapshot(snapshot: results.Snapshot | string): Promise<void> {
        await this.remote.call("RemoveSnapshot", {}, labelOf(snapshot));
    }

    /** An independent copy with a reviewed workspace. It lasts until it is closed, even after this process. */
    async fork(options: ForkOptions = {}): Promise<Sandbox> {
        const [fork] = await this.makeForks(options, {});
        return fork;
    }

    /** Several copies of one moment, called NAME-1 and so on. */
    async forkMany(count: number, options: ForkOptions = {}): Promise<Sandbox[]> {
        return this.makeForks(options, { count: values.number(count) });
    }

    /** What has changed in the workspace. */
    diff(options: review.DiffOptions = {}): Promise<results.Diff> {
        return review.diff(this.remote, options);
    }

    /** Merges the changes into the real project, and without `paths`, puts new commits on a branch. */
    apply(options: review.ApplyOptions = {}): Promise<results.ApplyResult> {
        return review.apply(this.remote, options);
    }

    /** Takes the sandbox's changes back, and returns them. The trash keeps them. */
    discard(options: review.DiscardOptions = {}): Promise<results.Change[]> {
        return review.discard(this.remote, options);
    }

    /** Merges the real project's changes into the sandbox. */
    sync(): Promise<results.ApplyResult> {
        return review.sync(this.remote);
    }

    /** Runs a command in a fresh sandbox that has the project and the diff, and nothing else of this one's. */
    async verify(command: Command, options: VerifyOptions = {}): Promise<results.Verification> {
        type Verifier = Description & { hash: string; lacks?: { ignoredPaths?: string[]; variables?: string[] } };
        const described = await this.remote.open<Verifier>("Verify");
        const verifier = new Sandbox(described, true);
        const result = await verifier.run(command, options).finally(() => verifier.close());
        const { ignoredPaths = [], variables = [] } = described.lacks ?? {};
        const lackedVariables = variables.filter((name) => options.env?.[name] === undefined);
        const passed = result.exitCode === 0;
        return { ...result, passed, hash: described.hash, lackedPaths: ignoredPaths, lackedVariables };
    }

    /** What `undo` can go back to, oldest first. */
    async checkpoints(): Promise<results.Checkpoint[]> {
        return undoing.checkpoints(await nameOf(this.remote));
    }

    /** Deletes a checkpoint, or all of the workspace's. */
    async removeCheckpoint(id: number | "all"): Promise<void> {
        await undoing.removeCheckpoint(await nameOf(this.remote), id);
    }

    /** Takes a directly shared workspace back to a checkpoint. It asks nothing, and reverts your own edits too. */
    async undo(options: undoing.UndoOptions = {}): Promise<results.UndoResult> {
        return undoing.undo(await nameOf(this.remote), options);
    }

    /** Its audit trail, also once it is removed. */
    log(options: LogOptions = {}): Promise<results.LogEntry[]> {
        return readLog(this, options);
    }

    /** The same entries, and then new ones as they come. */
    followLog(options: LogOptions = {}): Promise<Feed<results.LogEntry>> {
        return openLog(this, options, true);
    }

    /** Every program that has run in it, with none folded, as `sandboxctl log --tree --json` has them. */
    async programs(options: Pick<LogOptions, "since"> = {}): Promise<results.LogEntry[]> {
        return readLog({ name: await nameOf(this.remote), unfolded: true }, options);
    }

    /** What it was allowed, and what it did. */
    async report(): Promise<results.Report> {
        return sandboxctlJson("report", [await nameOf(this.remote)]);
    }

    /** Writes that as one self-contained HTML page, to a path on the host. */
    async writeReport(path: string): Promise<void> {
        await sandboxctl("report", [await nameOf(this.remote)], { html: path }, { chatty: true });
    }

    private release(): void {
        const lease = leases.get(this.id);
        leases.delete(this.id);
        if (lease !== undefined) closeSync(lease);
    }

    private async removeAcrossRestart(options: values.Options): Promise<void> {
        try {
            await this.remote.call("Remove", options);
        } catch (error) {
            if (!(error instanceof UnavailableError)) throw error;
            // This waits for the next daemon.
            await this.getInfo();
            await this.remote.call("Remove", options);
        }
    }

    private async changeRules(
        verb: string, rules: values.OneOrMore<string>, { save, ...unknown }: RuleOptions, more?: values.Options,
    ): Promise<void> {
        values.refuse(unknown);
        if (save) await sandboxctl(verb, [await nameOf(this.remote), ...values.listed(rules)], { save });
        else tell(await this.remote.call<Noticed>("Set", { [verb]: values.texts(rules), ...more, ...values.callerEnv() }));
    }

    private async makeForks(options: ForkOptions, more: values.Options): Promise<[Sandbox, ...Sandbox[]]> {
        const given = values.pack(options, { name: values.text, snapshot: ["label", labelOf], cold: values.flag });
        const reply = await this.remote.call<Noticed & { forks: Description[] }>("Fork", { ...given, ...more });
        tell(reply);
        return reply.forks.map((fork) => new Sandbox(fork, true)) as [Sandbox, ...Sandbox[]];
    }
}

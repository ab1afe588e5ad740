// Reading a workspace's changes, and carrying them over.
import { closeSync, readFile } from "node:fs";
import { promisify } from "node:util";

import type { Remote } from "./bus/remote.js";
import { flag, number, type OneOrMore, pack, selection, text } from "./bus/values.js";
import { ConflictError, MergeError } from "./errors.js";
import type { ApplyResult, Change, CountedChange, Diff, PathReason } from "./results.js";

export interface Selection {
    /** Only these, relative to the workspace. An empty list is refused. */
    paths?: OneOrMore<string>;
}

export interface DiffOptions extends Selection {
    /** Compares a reviewed workspace with that of the sandbox of this name. */
    other?: string;
    /** Compares a directly shared workspace with this checkpoint, and not with that of its last start. */
    since?: number;
    /** False leaves the patch empty. */
    patch?: boolean;
}

export interface ApplyOptions extends Selection {
    /** Refuses any diff but the one with this hash. */
    hash?: string;
    includeRisky?: boolean;
    dryRun?: boolean;
    /** Takes back an apply that was interrupted. */
    undo?: boolean;
    /** Brings only the commits, and fast-forwards your branch. */
    commits?: boolean;
}

export interface DiscardOptions extends Selection {
    /** Keeps nothing in the trash. */
    purge?: boolean;
}

export type ChangeRow = Partial<CountedChange> & { path: string; status: string; from?: string };

interface Comparison {
    files: ChangeRow[];
    count: number;
    hash?: string;
    ignored?: number;
    interrupted?: boolean;
    commits?: { ref: string }[];
    patch?: number;
}

interface Merge extends Comparison {
    held?: ChangeRow[];
    conflicts?: PathReason[];
    skipped?: string[];
    branches?: { branch: string }[];
    forwarded?: { branch: string }[];
    notices?: string[];
    resumed?: boolean;
}

const NAMED_LIMIT = 5;

function changeOf({ path, status, from, risky = false, reason }: ChangeRow): Change {
    return { path, status, renamedFrom: from, risky, reason };
}

function countedOf(row: ChangeRow): CountedChange {
    const { added = 0, deleted = 0, binary = false } = row;
    return { ...changeOf(row), added, deleted, binary };
}

export function changesOf(rows: ChangeRow[] = []): Change[] {
    return rows.map(changeOf);
}

async function contentsOf(fd: number | undefined): Promise<Buffer> {
    if (fd === undefined) return Buffer.alloc(0);
    try {
        return await promisify(readFile)(fd);
    } finally {
        closeSync(fd);
    }
}

export async function diff(sandbox: Remote, { patch = true, ...options }: DiffOptions): Promise<Diff> {
    const given = { ...pack(options, { paths: selection, other: text, since: number }), patch: flag(patch) };
    const reply = await (patch ? sandbox.open<Comparison>("Diff", given) : sandbox.call<Comparison>("Diff", given));
    const contents = await contentsOf(reply.patch);
    const { files, count, hash, ignored = 0, interrupted = false, commits = [] } = reply;
    if (hash === undefined) {
        throw new ConflictError("the sandbox has neither a reviewed workspace nor checkpoints, so there is no diff: "
            + "create it with review, or fork it");
    }
    const refs = commits.map(({ ref }) => ref);
    return { files: files.map(countedOf), count, hash, ignored, interrupted, commits: refs, patch: contents };
}

function resultOf(reply: Merge): ApplyResult {
    const { files, count, held, conflicts = [], skipped = [], branches = [], forwarded = [], notices = [], resumed } = reply;
    return {
        files: changesOf(files), count, held: changesOf(held), skipped, notices, resumed: resumed ?? false,
        conflicts: conflicts.map(({ path, reason }) => ({ path, reason })),
        branches: branches.map(({ branch }) => branch), forwarded: forwarded.map(({ branch }) => branch),
    };
}

function firstOf(items: string[]): string {
    return items.slice(0, NAMED_LIMIT).join(", ") + (items.length > NAMED_LIMIT ? " and more" : "");
}

function checked(result: ApplyResult): ApplyResult {
    const conflicts = result.conflicts.map(({ path, reason }) => `'${path}' (${reason})`);
    if (conflicts.length > 0) {
        throw new MergeError(`conflicts in ${firstOf(conflicts)}: nothing was changed; change those files on either side, `
            + "or discard them", result);
    }
    if (result.skipped.length > 0) {
        throw new MergeError(`${firstOf(result.skipped)} changed in the project during the apply: the other files are `
            + "applied; apply again to merge these", result);
    }
    return result;
}

export async function apply(sandbox: Remote, options: ApplyOptions): Promise<ApplyResult> {
    const given = pack(options, {
        paths: selection, hash: text, includeRisky: flag, dryRun: flag, undo: flag, commits: flag,
    });
    const result = resultOf(await sandbox.call<Merge>("Apply", given));
    return options.dryRun ? result : checked(result);
}

export async function discard(sandbox: Remote, options: DiscardOptions): Promise<Change[]> {
    return changesOf((await sandbox.call<Comparison>("Discard", pack(options, { paths: selection, purge: flag }))).files);
}

export async function sync(sandbox: Remote): Promise<ApplyResult> {
    return checked(resultOf(await sandbox.call<Merge>("Sync")));
}

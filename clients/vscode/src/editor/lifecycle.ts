// The commands that create, start, pause, stop and remove.
import { BusyError, type Diff, type Monitor, Sandbox, type SandboxInfo } from "sandboxd";
import * as vscode from "vscode";

import { changesOf } from "../review";
import { counted } from "../text";
import { create } from "./create";
import { chosen, type Filter } from "./list";
import type { ReviewView } from "./review-view";
import { busy, command, confirm, findings, inform } from "./ui";

function isUp({ state }: SandboxInfo): boolean {
    return state === "running" || state === "paused";
}

async function stop(sandbox: SandboxInfo): Promise<void> {
    const { kept, risky } = await busy(`Stopping ${sandbox.name}`, Sandbox.from(sandbox).stop());
    if (kept) inform(`'${sandbox.name}' has unapplied changes, so it was kept.`);
    if (risky.length > 0)
        await confirm(`Risky files changed while '${sandbox.name}' ran. Read them before you use them.`, findings(risky));
}

/** Returns the daemon's reason if it refuses, as it does whenever work could be lost. */
async function removeUnforced(sandbox: SandboxInfo): Promise<string | undefined> {
    try {
        await busy(`Removing ${sandbox.name}`, Sandbox.from(sandbox).remove());
        return undefined;
    } catch (error) {
        if (sandbox.workspaceMode === "review" && error instanceof Error) return error.message;
        if (error instanceof BusyError) return error.message;
        throw error;
    }
}

function describeLoss(diff: Diff | undefined, refusal: string): string[] {
    if (!diff || diff.count + diff.commits.length === 0) return [refusal];
    return [
        `Changes to ${counted(diff.count, "file")} were never applied:`,
        ...findings(diff.files.map(({ path, status }) => ({ path, reason: status }))),
        ...(diff.commits.length > 0 ? [`Nor were the commits of ${counted(diff.commits.length, "ref")}.`] : []),
    ];
}

async function removeForced(reviews: ReviewView, sandbox: SandboxInfo, refusal: string): Promise<void> {
    const look = async (): Promise<Diff | undefined> =>
        sandbox.workspaceMode === "review" ? changesOf(sandbox).catch(() => undefined) : undefined;
    const diff = await look();
    const answer = await confirm(`Removing '${sandbox.name}' moves its work to the trash.`, describeLoss(diff, refusal),
        diff ? "Review" : "Keep It", "Discard and Remove");
    if (answer === "Review") await reviews.open(sandbox);
    if (answer !== "Discard and Remove") return;
    if ((await look())?.hash !== diff?.hash) throw new Error(`'${sandbox.name}' changed while you decided, so it was kept`);
    await busy(`Removing ${sandbox.name}`, Sandbox.from(sandbox).remove({ force: true }));
}

async function remove(reviews: ReviewView, sandbox: SandboxInfo): Promise<void> {
    const current = async (): Promise<SandboxInfo | undefined> => (await Sandbox.list()).find(({ id }) => id === sandbox.id);
    const lines = [sandbox.workspace
        ? `Its commands end, and its private home and snapshots go to the trash. ${sandbox.workspace} stays.`
        : "Its commands end, and all of its own files go to the trash."];
    if (!(await confirm(`Remove the sandbox '${sandbox.name}'?`, lines, "Remove"))) return;
    // Removing would stop it too, but not show the risky files.
    if (isUp((await current()) ?? sandbox)) await stop(sandbox);
    // A throwaway goes when it stops.
    const refusal = (await current()) && await removeUnforced(sandbox);
    if (refusal) await removeForced(reviews, sandbox, refusal);
}

export function offerLifecycle(monitor: Monitor, reviews: ReviewView): vscode.Disposable {
    const verb = (name: string, act: (sandbox: SandboxInfo) => Promise<void>, fits?: Filter): vscode.Disposable =>
        command(name, async (row) => {
            const sandbox = await chosen(row, fits);
            if (sandbox) await act(sandbox);
        });
    return vscode.Disposable.from(
        command("refresh", () => monitor.refresh()),
        command("create", () => create()),
        verb("start", (one) => busy(`Starting ${one.name}`, Sandbox.from(one).start()), ({ state }) => state !== "running"),
        verb("pause", (sandbox) => Sandbox.from(sandbox).pause(), ({ state }) => state === "running"),
        verb("stop", (sandbox) => stop(sandbox), isUp),
        verb("remove", (sandbox) => remove(reviews, sandbox)),
    );
}

// Shows one review: its files in a view, and its patch in a read-only document. It changes only when the user asks.
import type { Change, CountedChange, Monitor, SandboxInfo } from "sandboxd";
import * as vscode from "vscode";

import { Review } from "../review";
import { counted } from "../text";
import { apply } from "./apply";
import { chosen } from "./list";
import { sandboxctl } from "./settings";
import { busy, command, inform, Row, Tree } from "./ui";

const SCHEME = "sandboxd-review";

class ChangeRow extends Row {
    constructor(readonly change: CountedChange) {
        const { path, renamedFrom: from, status, risky, reason = "", binary, added, deleted } = change;
        const what = `${status}${from ? ` from ${from}` : ""} · ${binary ? "binary" : `+${added} −${deleted}`}`;
        super({
            label: path,
            description: risky ? `risky: ${reason}` : what,
            tooltip: [path, what, ...(risky ? [`Risky: ${reason}`] : [])],
            icon: risky ? "warning" : `diff-${status === "deleted" ? "removed" : status}`,
            color: risky ? "list.warningForeground" : undefined,
        });
        this.onClick("showChange");
    }
}

function rowsOf({ diff, risky }: Review): Row[] {
    return [
        ...[...risky, ...diff.files.filter((file) => !file.risky)].map((file) => new ChangeRow(file)),
        ...diff.commits.map((ref) => new Row({
            label: ref, description: "new commits", tooltip: ["The patch doesn't show what they hold."], icon: "git-commit",
        })),
    ];
}

function summaryOf({ sandbox, diff, risky }: Review): string {
    return [
        `${sandbox.name}: ${counted(diff.count, "changed file")}`,
        diff.count > diff.files.length && `${diff.files.length} listed`,
        risky.length > 0 && `${risky.length} risky`,
        diff.ignored > 0 && `${diff.ignored} ignored`,
        `hash ${diff.hash.slice(0, 12)}`,
    ].filter(Boolean).join(", ");
}

/** A file's own name would hand its contents to that language's extensions, some of which fetch or run things. */
function uriOf({ sandbox, id }: Review): vscode.Uri {
    return vscode.Uri.from({ scheme: SCHEME, path: `/${sandbox.name}.sandbox-diff`, query: id });
}

export class ReviewView implements vscode.Disposable {
    private readonly tree = new Tree("review");
    private readonly registrations: vscode.Disposable;
    private review?: Review;

    constructor(monitor: Monitor) {
        this.registrations = vscode.Disposable.from(
            this.tree,
            vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
                provideTextDocumentContent: (uri) => this.reviewAt(uri)?.patch ?? "This review has ended.\n",
            }),
            command("review", async (row) => {
                const sandbox = await chosen(row, (one) => one.workspaceMode === "review");
                if (sandbox) await this.open(sandbox);
            }),
            command("reviewAgain", () => this.open(this.current().sandbox)),
            command("showChange", (row) => row instanceof ChangeRow && this.showChange(row.change)),
            command("apply", (source) => this.apply(source)),
        );
        monitor.on("change", () => {
            const id = this.review?.sandbox.id;
            if (id && !monitor.problem && !monitor.sandboxes.some((one) => one.id === id)) void this.replace(undefined);
        });
        void this.replace(undefined);
    }

    async open(sandbox: SandboxInfo): Promise<void> {
        if (await this.take(sandbox)) await vscode.commands.executeCommand("sandboxd.review.focus");
        else inform(`'${sandbox.name}' has no unapplied changes.`);
    }

    dispose(): void {
        this.registrations.dispose();
    }

    private current(): Review {
        if (this.review) return this.review;
        throw new Error("no review is open: run “Sandbox: Review Changes” first");
    }

    private reviewAt(uri: vscode.Uri): Review | undefined {
        return this.review && uriOf(this.review).toString() === uri.toString() ? this.review : undefined;
    }

    /** Returns whether there is anything to see. */
    private async take(sandbox: SandboxInfo): Promise<boolean> {
        const review = await busy(`Comparing ${sandbox.name}`, Review.take(sandboxctl(), sandbox));
        await this.replace(review.isEmpty ? undefined : review);
        if (!review.isEmpty) await vscode.window.showTextDocument(uriOf(review), { preview: false });
        return !review.isEmpty;
    }

    /** An older patch must not stay on the screen beside a button that applies the newer one. */
    private async replace(review: Review | undefined): Promise<void> {
        this.review = review;
        this.tree.show(review ? rowsOf(review) : [], review && summaryOf(review));
        await vscode.commands.executeCommand("setContext", "sandboxd.reviewing", review !== undefined);
        await vscode.window.tabGroups.close(vscode.window.tabGroups.all.flatMap(({ tabs }) => tabs).filter(({ input }) =>
            input instanceof vscode.TabInputText && input.uri.scheme === SCHEME && !this.reviewAt(input.uri)));
    }

    private async showChange(change: Change): Promise<void> {
        const review = this.current();
        const line = review.lineOf(change);
        if (line < 0) {
            inform(`Only the permissions of ${change.path} changed, which a patch can't show.`);
            return;
        }
        const selection = new vscode.Range(line, 0, line, 0);
        const options = { selection, preserveFocus: true, preview: false };
        const editor = await vscode.window.showTextDocument(uriOf(review), options);
        editor.revealRange(selection, vscode.TextEditorRevealType.AtTop);
    }

    private async apply(source: unknown): Promise<void> {
        const review = source instanceof vscode.Uri ? this.reviewAt(source) : this.current();
        if (!review) throw new Error("this review has ended: run “Sandbox: Review Changes” again");
        if (await apply(review)) await this.take(review.sandbox);
    }
}

// The view of the sandboxes, each with the requests that wait in it.
import * as vscode from "vscode";

import type { Daemon } from "../daemon";
import { counted, textOf } from "../text";
import type { Request, Sandbox } from "../types";
import { pick, Row, Tree } from "./ui";

const ICONS: Record<string, string> = {
    running: "vm-running", paused: "debug-pause", suspended: "debug-pause", stopped: "vm-outline", archived: "archive",
    creating: "loading~spin",
};

export type Filter = (sandbox: Sandbox) => boolean;

export class RequestRow extends Row {
    constructor(readonly request: Request) {
        super({
            label: request.target, description: "waits for your answer", tooltip: [request.target],
            icon: "question", color: "list.warningForeground",
        });
        this.id = `request ${request.id}`;
        this.onClick("answer");
    }
}

class SandboxRow extends Row {
    constructor(readonly sandbox: Sandbox, requests: Request[]) {
        const { name, state, template, network, isolation, problem, weakened = [], "workspace-mode": mode } = sandbox;
        super({
            label: name,
            description: [state, isolation === "vm" && "VM", isolation === "gvisor" && "gVisor",
                mode === "review" && mode, weakened.length > 0 && "weakened"]
                .filter(Boolean).join(" · "),
            tooltip: problem ? [problem] : [
                `Workspace: ${textOf(sandbox.workspace)}`, `Template: ${template ?? ""}`, `Network: ${network ?? ""}`,
                ...weakened.map((option) => `Weakened by: ${option}`),
            ],
            icon: ICONS[state] ?? "warning",
        });
        this.children = requests.map((request) => new RequestRow(request));
        // VS Code remembers by ID whether a row is open, and a request must not arrive in a closed one.
        this.id = `${sandbox.id} ${requests.at(-1)?.id ?? ""}`;
        this.contextValue = `sandbox ${state} ${mode ?? ""}`;
        if (requests.length > 0) this.collapsibleState = vscode.TreeItemCollapsibleState.Expanded;
    }
}

export function pickSandbox(sandboxes: Sandbox[]): Promise<Sandbox | undefined> {
    return pick("Choose a sandbox", sandboxes.map((one) => [one.name, `${one.state} · ${textOf(one.workspace)}`, one]));
}

/** The sandbox of the row that a command came from. From the palette there is none, so the user picks. */
export async function chosen(daemon: Daemon, row: unknown, fits?: Filter): Promise<Sandbox | undefined> {
    if (row instanceof SandboxRow) return row.sandbox;
    const sandboxes = (await daemon.list()).filter(fits ?? Boolean);
    if (sandboxes.length === 0) throw new Error("you have no sandbox that this command applies to");
    return pickSandbox(sandboxes);
}

export function showList(daemon: Daemon): Tree {
    const tree = new Tree("sandboxes");
    daemon.on("change", () => {
        const { sandboxes, requests, problem } = daemon;
        const rows = sandboxes.map((one) => new SandboxRow(one, requests.filter(({ sandbox }) => sandbox === one.name)));
        tree.show(rows, problem, { value: requests.length, tooltip: `${counted(requests.length, "request")} waiting` });
    });
    return tree;
}

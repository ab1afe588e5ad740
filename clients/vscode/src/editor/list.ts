// The view of the sandboxes, each with the requests that wait in it.
import { type Monitor, type Request, Sandbox, type SandboxInfo } from "sandboxd";
import * as vscode from "vscode";

import { counted } from "../text";
import { pick, Row, Tree } from "./ui";

const ICONS: Record<string, string> = {
    running: "vm-running", paused: "debug-pause", suspended: "debug-pause", stopped: "vm-outline", archived: "archive",
    creating: "loading~spin",
};

export type Filter = (sandbox: SandboxInfo) => boolean;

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
    constructor(readonly sandbox: SandboxInfo, requests: Request[]) {
        const { name, state, template, network, isolation, problem, weakened = [], workspaceMode: mode } = sandbox;
        super({
            label: name,
            description: [state, isolation === "vm" && "VM", isolation === "gvisor" && "gVisor",
                mode === "review" && mode, weakened.length > 0 && "weakened"]
                .filter(Boolean).join(" · "),
            tooltip: problem ? [problem] : [
                `Workspace: ${sandbox.workspace ?? "none"}`, `Template: ${template ?? ""}`, `Network: ${network ?? ""}`,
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

export function pickSandbox(sandboxes: SandboxInfo[]): Promise<SandboxInfo | undefined> {
    return pick("Choose a sandbox",
        sandboxes.map((one) => [one.name, `${one.state} · ${one.workspace ?? "no workspace"}`, one]));
}

/** The sandbox of the row that a command came from. From the palette there is none, so the user picks. */
export async function chosen(row: unknown, fits?: Filter): Promise<SandboxInfo | undefined> {
    if (row instanceof SandboxRow) return row.sandbox;
    const sandboxes = (await Sandbox.list()).filter(fits ?? Boolean);
    if (sandboxes.length === 0) throw new Error("you have no sandbox that this command applies to");
    return pickSandbox(sandboxes);
}

export function showList(monitor: Monitor): Tree {
    const tree = new Tree("sandboxes");
    monitor.on("change", () => {
        const { sandboxes, requests, problem } = monitor;
        const rows = sandboxes.map((one) => new SandboxRow(one, requests.filter(({ sandbox }) => sandbox === one.name)));
        tree.show(rows, problem, { value: requests.length, tooltip: `${counted(requests.length, "request")} waiting` });
    });
    return tree;
}

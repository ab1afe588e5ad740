// Everything that puts words on the screen, so that all of them pass through inert(). ESLint keeps it that way.
import * as vscode from "vscode";

import { inert, messageOf } from "../text";

const LISTED_LIMIT = 12;

export function inform(message: string): void {
    void vscode.window.showInformationMessage(inert(message));
}

export async function warn<T extends string>(message: string, ...buttons: T[]): Promise<T | undefined> {
    return vscode.window.showWarningMessage(inert(message), ...buttons);
}

/** A dialog, whose first button is what Enter presses. */
export async function confirm<T extends string>(question: string, lines: string[], ...buttons: T[]): Promise<T | undefined> {
    const detail = lines.map(inert).join("\n");
    return vscode.window.showWarningMessage(inert(question), { modal: true, detail }, ...buttons);
}

export function findings(files: { path: string; reason?: string }[]): string[] {
    const lines = files.slice(0, LISTED_LIMIT).map(({ path, reason }) => `• ${path}: ${reason ?? "changed"}`);
    return files.length > LISTED_LIMIT ? [...lines, `and ${files.length - LISTED_LIMIT} more`] : lines;
}

export async function pick<T>(title: string, choices: [label: string, about: string, value: T][]): Promise<T | undefined> {
    const items = choices.map(([label, about, value]) => ({ label: inert(label), description: inert(about), value }));
    return (await vscode.window.showQuickPick(items, { title: inert(title) }))?.value;
}

export async function busy<T>(title: string, work: Promise<T>): Promise<T> {
    return vscode.window.withProgress({ location: vscode.ProgressLocation.Window, title: inert(title) }, () => work);
}

/** VS Code would show an error that escapes, with its links. */
export async function guarded<T>(action: () => T | Promise<T>): Promise<T | undefined> {
    try {
        return await action();
    } catch (error) {
        void vscode.window.showErrorMessage(inert(`Sandbox: ${messageOf(error)}`));
        return undefined;
    }
}

export function command(name: string, action: (argument: unknown) => unknown): vscode.Disposable {
    return vscode.commands.registerCommand(`sandboxd.${name}`, (argument: unknown) => guarded(() => action(argument)));
}

export interface Look {
    label: string;
    description: string;
    tooltip: string[];
    icon: string;
    color?: string;
}

/** A command accepts only a real row, which the arguments of a command: link can't be. */
export class Row extends vscode.TreeItem {
    constructor({ label, description, tooltip, icon, color }: Look) {
        super(inert(label));
        this.description = inert(description);
        this.tooltip = tooltip.map(inert).join("\n");
        this.accessibilityInformation = { label: inert(`${label}, ${description}`) };
        this.iconPath = new vscode.ThemeIcon(icon, color ? new vscode.ThemeColor(color) : undefined);
    }

    children: Row[] = [];

    onClick(name: string): void {
        this.command = { command: `sandboxd.${name}`, title: "", arguments: [this] };
    }
}

export class Tree implements vscode.Disposable {
    private readonly changed = new vscode.EventEmitter<undefined>();
    private readonly view: vscode.TreeView<Row>;
    private rows: Row[] = [];

    constructor(name: string) {
        this.view = vscode.window.createTreeView<Row>(`sandboxd.${name}`, {
            treeDataProvider: {
                onDidChangeTreeData: this.changed.event,
                getChildren: (row) => row?.children ?? this.rows,
                getTreeItem: (row) => row,
            },
        });
    }

    show(rows: Row[], message = "", badge?: vscode.ViewBadge): void {
        this.rows = rows;
        this.view.message = inert(message);
        this.view.badge = badge;
        this.changed.fire(undefined);
    }

    dispose(): void {
        this.view.dispose();
        this.changed.dispose();
    }
}

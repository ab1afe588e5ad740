// Makes a sandbox for a folder that is open in the editor.
import { realpath } from "node:fs/promises";
import { basename } from "node:path";
import { Manager, Sandbox, type SandboxInfo } from "sandboxd";
import * as vscode from "vscode";

import { busy, inform, pick } from "./ui";

/** By their real paths, as the daemon knows them. */
export function openFolders(): Promise<string[]> {
    const local = (vscode.workspace.workspaceFolders ?? []).filter(({ uri }) => uri.scheme === "file");
    return Promise.all(local.map(({ uri }) => realpath(uri.fsPath)));
}

async function pickFolder(): Promise<string | undefined> {
    const folders = await openFolders();
    if (folders.length === 0) throw new Error("open a folder first: a sandbox needs a project");
    return folders.length === 1 ? folders[0] : pick("Choose a project", folders.map((path) => [basename(path), path, path]));
}

async function pickTemplate(): Promise<{ template?: string } | undefined> {
    const templates = (await new Manager().templates.list()).filter(({ error }) => !error);
    return pick<{ template?: string }>("Choose a template", [
        ["Default", "what the project's trusted .sandbox.conf extends, or else base", {}],
        ...templates.map(({ name, description = "" }): [string, string, object] => [name, description, { template: name }]),
    ]);
}

export async function create(): Promise<SandboxInfo | undefined> {
    const folder = await pickFolder();
    const template = folder && await pickTemplate();
    const mode = template && await pick("Where do its changes go?", [
        ["To a copy", "you review and apply them", { review: true }],
        ["Straight to the project", "this editor and its extensions see them at once", {}],
    ]);
    const network = mode && await pick("What about a host that no rule allows?", [
        ["Ask me", "the connection waits for your answer", { network: "ask" }],
        ["As the template says", "by default, the connection fails", {}],
    ]);
    if (!network) return undefined;
    const options = { workspace: folder, persistent: true, resume: false, ...template, ...mode, ...network };
    const sandbox = await busy("Creating a sandbox", Sandbox.create(options));
    sandbox.notices.forEach(inform);
    return sandbox.getInfo();
}

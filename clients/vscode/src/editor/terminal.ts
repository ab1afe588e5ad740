// A shell in a sandbox, as a terminal profile and as a command.
import { Sandbox, type SandboxInfo } from "sandboxd";
import * as vscode from "vscode";

import { create, openFolders } from "./create";
import { chosen, pickSandbox } from "./list";
import { sandboxctl, terminalEnvironment } from "./settings";
import { command, guarded } from "./ui";

const ICON = new vscode.ThemeIcon("shield");

function terminalOptions({ name }: SandboxInfo): vscode.TerminalOptions {
    return {
        name: `Sandbox ${name}`,
        iconPath: ICON,
        shellPath: sandboxctl(),
        shellArgs: ["shell", name],
        env: terminalEnvironment(),
        cwd: "/",
        // A terminal that VS Code revives would get the workspace's latest variables.
        isTransient: true,
    };
}

/** The sandbox whose workspace holds an open folder. If there is none, it offers to make one. */
async function sandboxHere(): Promise<SandboxInfo | undefined> {
    const [folders, all] = await Promise.all([openFolders(), Sandbox.list()]);
    const around = all.filter(({ workspace, ephemeral }) =>
        workspace && !ephemeral && folders.some((folder) => `${folder}/`.startsWith(`${workspace}/`)));
    if (around.length === 1) return around[0];
    if (around.length > 1) return pickSandbox(around);
    return folders.length === 0 && all.length > 0 ? pickSandbox(all) : create();
}

export function offerTerminals(): vscode.Disposable {
    return vscode.Disposable.from(
        vscode.window.registerTerminalProfileProvider("sandboxd.shell", {
            provideTerminalProfile: () => guarded(async () => {
                const sandbox = await sandboxHere();
                return sandbox && new vscode.TerminalProfile(terminalOptions(sandbox));
            }),
        }),
        // VS Code leaves the panel closed when a profile's terminal is the first one.
        vscode.window.onDidOpenTerminal((terminal) => {
            if (terminal.creationOptions.iconPath === ICON) terminal.show();
        }),
        command("terminal", async (row) => {
            const sandbox = await chosen(row);
            if (sandbox) vscode.window.createTerminal(terminalOptions(sandbox));
        }),
    );
}

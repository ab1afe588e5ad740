// The servers that run whenever a sandbox does.
import { nameOf, type Remote } from "./bus/remote.js";
import { path, text } from "./bus/values.js";
import type { Command } from "./commands.js";
import type { Service } from "./results.js";
import { sandboxctlJson } from "./sandboxctl.js";
import { type Noticed, tell } from "./text.js";

function quoted(word: string): string {
    return /^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** The services of one sandbox. `commands.logs(name)` has the output of each. */
export class Services {
    constructor(private readonly sandbox: Remote) {}

    /** Adds a service or replaces one, and starts it. */
    async add(name: string, command: Command): Promise<void> {
        const line = typeof command === "string" ? command : command.map(quoted).join(" ");
        tell(await this.sandbox.call<Noticed>("AddService", { command: path(line) }, text(name)));
    }

    /** Ends a service, and runs it again. */
    async restart(name: string): Promise<void> {
        tell(await this.sandbox.call<Noticed>("RestartService", {}, text(name)));
    }

    /** Ends a service, and forgets it. */
    async remove(name: string): Promise<void> {
        await this.sandbox.call("RemoveService", {}, text(name));
    }

    async list(): Promise<Service[]> {
        const words = ["list", await nameOf(this.sandbox)];
        const rows = await sandboxctlJson<(Service & { status?: number })[]>("service", words);
        return rows.map(({ name, command, state, status }) => ({ name, command, state, exitCode: status }));
    }
}

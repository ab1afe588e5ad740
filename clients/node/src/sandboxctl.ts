// Runs sandboxctl, for the verbs whose work is done there and not in the daemon.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { realpathSync, statSync } from "node:fs";
import { basename, isAbsolute, join } from "node:path";

import { listed, type OneOrMore, plain, unicode } from "./bus/values.js";
import { InvalidError, SandboxError, UnavailableError } from "./errors.js";
import { warn } from "./text.js";

type Flags = Record<string, OneOrMore<string> | boolean | undefined>;

interface Manner {
    /** Its messages tell of progress, and are no warnings. */
    chatty?: boolean;
    /** The highest exit status that is no failure. */
    worstStatus?: number;
}

const NAME = "sandboxctl";
const MESSAGE_LIMIT = 4096;

/** The first sandboxctl in PATH that is root's. npm puts a project's folders in PATH, and a sandbox may write to those. */
export function findSandboxctl(): string {
    for (const folder of [...(process.env.PATH ?? "").split(":").filter(isAbsolute), "/usr/local/bin", "/usr/bin"]) {
        try {
            const real = realpathSync(join(folder, NAME));
            if (basename(real) === NAME && statSync(real).uid === 0) return real;
        } catch {
            continue;
        }
    }
    throw new UnavailableError("this call needs sandboxctl, and PATH has none that belongs to root: add its folder to PATH");
}

/** A value is joined to its name, so that it can't be taken for another option. */
function spelt(flags: Flags): string[] {
    return Object.entries(flags).flatMap(([name, given = false]) => {
        if (typeof given === "boolean") return given ? [`--${name}`] : [];
        return listed(given).map((value) => `--${name}=${value}`);
    });
}

/** Returns its output. It has no terminal, so it asks nothing. */
export async function sandboxctl(
    verb: string, names: readonly string[], flags: Flags = {}, manner: Manner = {},
): Promise<string> {
    const dashed = names.find((name) => unicode(name).startsWith("-"));
    if (dashed) throw new InvalidError(`'${dashed}' begins with a dash, which no name or rule can`);
    const words = [verb, ...names, ...spelt(flags).map(unicode)];
    const child = spawn(findSandboxctl(), words, { stdio: ["ignore", "pipe", "pipe"] });
    let output = "";
    let said = "";
    child.stdout.setEncoding("utf8").on("data", (text: string) => (output += text));
    child.stderr.setEncoding("utf8").on("data", (text: string) => (said = (said + text).slice(-MESSAGE_LIMIT)));
    const [status, signal] = await once(child, "close") as [number | null, string | null];
    const messages = said.split("\n").filter(Boolean).map((line) => line.replace(/^sandboxctl: /, ""));
    if (status === null || status > (manner.worstStatus ?? 0))
        throw new SandboxError(messages.join("; ") || `sandboxctl ${verb} ended with ${signal ?? status ?? ""}: try again`);
    if (!manner.chatty) messages.forEach(warn);
    return output;
}

export async function sandboxctlJson<T>(verb: string, names: readonly string[], manner?: Manner): Promise<T> {
    return plain(JSON.parse(await sandboxctl(verb, names, { json: true }, manner))) as T;
}

// Runs sandboxctl for what the daemon hands over as a descriptor, so that the extension needs no native code.
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { isAbsolute } from "node:path";

// Not PATH, which may lead into a project that a sandbox can write.
const PLACES = ["/usr/local/bin/sandboxctl", "/usr/bin/sandboxctl"];
const OUTPUT_LIMIT_MIB = 32;

export function locate(configured: string | undefined): string {
    const found = (configured ? [configured] : PLACES).find((path) => isAbsolute(path) && existsSync(path));
    if (found) return found;
    throw new Error("cannot find sandboxctl: give its absolute path in the user setting sandboxd.sandboxctlPath");
}

/** Returns its output. */
export function run(program: string, words: string[]): Promise<string> {
    return new Promise((resolve, reject) => {
        execFile(program, words, { cwd: "/", maxBuffer: OUTPUT_LIMIT_MIB << 20 }, (error, stdout, stderr) => {
            if (!error) resolve(stdout);
            else if (error.code === "ERR_CHILD_PROCESS_STDIO_MAXBUFFER")
                reject(new Error(`that is over ${OUTPUT_LIMIT_MIB} MiB: use \`sandboxctl ${words.slice(0, 2).join(" ")}\``));
            else reject(new Error(stderr.trim().replace(/^sandboxctl: /, "") || error.message));
        });
    });
}

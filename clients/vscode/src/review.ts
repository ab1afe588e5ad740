// A sandbox's changes at one moment. Its list, its patch and what it applies all have the same hash.
import { randomUUID } from "node:crypto";

import {
    type ApplyResult, bytesOf, type Change, ConflictError, type CountedChange, type Diff, MergeError, Sandbox,
    type SandboxInfo,
} from "sandboxd";

import { run } from "./sandboxctl";
import { visible } from "./text";

const ATTEMPTS = 3;

/** As the patch spells a name. */
function quote(prefix: string, path: string): string {
    const name = prefix + bytesOf(path).toString("latin1").replace(/["\\]/g, "\\$&")
        .replace(/[^ -~]/g, (byte) => `\\${byte.charCodeAt(0).toString(8).padStart(3, "0")}`);
    return /[\\ ]/.test(name) ? `"${name}"` : name;
}

/** Without the patch, for which the package would load native code. */
export function changesOf(sandbox: SandboxInfo): Promise<Diff> {
    return Sandbox.from(sandbox).diff({ patch: false });
}

export class Review {
    /** The hash won't do: after a sync, the same one can have another patch. */
    readonly id = randomUUID();

    private constructor(
        readonly sandbox: SandboxInfo,
        readonly diff: Diff,
        readonly patch: string,
    ) {}

    static async take(sandboxctl: string, sandbox: SandboxInfo): Promise<Review> {
        if (sandbox.workspaceMode !== "review")
            throw new Error(`'${sandbox.name}' doesn't work on a copy of its project, so it has nothing to review`);
        let diff = await changesOf(sandbox);
        for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
            try {
                const patch = await run(sandboxctl, ["diff", sandbox.name, "--hash", diff.hash]);
                return new Review(sandbox, diff, visible(patch));
            } catch (error) {
                const earlier = diff.hash;
                diff = await changesOf(sandbox);
                if (diff.hash === earlier) throw error;
            }
        }
        throw new Error(`'${sandbox.name}' keeps changing its files: pause it, and review again`);
    }

    get risky(): CountedChange[] {
        return this.diff.files.filter((file) => file.risky);
    }

    get isEmpty(): boolean {
        return this.diff.count === 0 && this.diff.commits.length === 0;
    }

    /** Where a file begins in the patch, or -1. Contents can't imitate these lines, since they have a prefix. */
    lineOf({ path, renamedFrom = path }: Change): number {
        const title = `diff --git ${quote("a/", renamedFrom)} ${quote("b/", path)}`;
        const warning = `# RISKY ${quote("", path)}: `;
        return this.patch.split("\n").findIndex((line) => line === title || line.startsWith(warning));
    }

    /** Returns undefined, having changed nothing, if the sandbox has moved on. */
    async apply(includeRisky: boolean): Promise<ApplyResult | undefined> {
        try {
            return await Sandbox.from(this.sandbox).apply({ hash: this.diff.hash, includeRisky });
        } catch (error) {
            if (error instanceof MergeError) return error.result;
            if (error instanceof ConflictError && await this.isStale()) return undefined;
            throw error;
        }
    }

    private async isStale(): Promise<boolean> {
        return (await changesOf(this.sandbox)).hash !== this.diff.hash;
    }
}

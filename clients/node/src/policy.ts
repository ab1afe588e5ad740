// What a sandbox may do, and why.
import type { Remote } from "./bus/remote.js";
import { directory, path } from "./bus/values.js";
import type { PolicyRule, Suggestion, Verdict } from "./results.js";

export class Policy {
    constructor(private readonly sandbox: Remote) {}

    /** Each rule, path and setting in force. */
    show(): Promise<PolicyRule[]> {
        return this.sandbox.call("ListPolicy");
    }

    /** Judges "HOST:PORT", "GET HOST/PATH", or a path that starts with "/", "." or "~". */
    async check(target: string): Promise<Verdict> {
        return this.sandbox.call("CheckPolicy", directory(), path(target));
    }

    /** The rules that the sandbox has needed. */
    suggest(): Promise<Suggestion[]> {
        return this.sandbox.call("SuggestPolicy");
    }
}

// Confirms an apply, and explains how it went.
import type { ApplyResult } from "sandboxd";

import type { Review } from "../review";
import { counted } from "../text";
import { busy, confirm, findings, inform, warn } from "./ui";

/** Returns whether to include the risky files, or undefined to do nothing. */
async function askToApply({ sandbox, diff, risky }: Review): Promise<boolean | undefined> {
    const lines = [
        `${counted(diff.count, "changed file")}, for ${sandbox.workspace ?? ""}`,
        ...(diff.commits.length > 0 ? [`Its commits go to the branch sandbox/${sandbox.name}, not to yours.`] : []),
        ...(risky.length > 0 ? ["", "Apply holds back what this machine may run or trust:", ...findings(risky)] : []),
    ];
    const buttons = risky.length > 0 ? ["Apply", "Apply With Risky Files"] : ["Apply"];
    const answer = await confirm(`Apply the changes of '${sandbox.name}'?`, lines, ...buttons);
    return answer === undefined ? undefined : answer !== "Apply";
}

function tellApplied({ count, held, skipped, branches, resumed }: ApplyResult): void {
    if (resumed) {
        void warn("An earlier apply had been interrupted, and was finished instead of this one. Review what is left.");
        return;
    }
    const heldBack = held.length > 0 ? ` Held back ${counted(held.length, "risky file")}.` : "";
    inform(`Applied ${counted(count, "file")}.${heldBack}`);
    if (skipped.length > 0)
        void warn(`These changed meanwhile, so apply again to merge them: ${skipped.join(", ")}`);
    if (branches.length > 0) {
        void warn(`Commits are on ${branches.join(", ")}. `
            + "They can hold files that the diff doesn't, risky ones too: read them before you merge.");
    }
}

/** Returns whether the review is out of date, and should be taken again. */
export async function apply(review: Review): Promise<boolean> {
    const { name } = review.sandbox;
    if (review.diff.interrupted)
        throw new Error(`an apply was interrupted: \`sandboxctl apply ${name}\` finishes it, and --undo takes it back`);
    const includeRisky = await askToApply(review);
    if (includeRisky === undefined) return false;
    const result = await busy(`Applying ${name}`, review.apply(includeRisky));
    if (!result) {
        const lines = ["Nothing was applied. Pause the sandbox to keep it still while you read."];
        return Boolean(await confirm(`'${name}' has changed since this review.`, lines, "Review Again"));
    }
    if (result.conflicts.length > 0) {
        await confirm("Nothing was applied: these changes conflict with your own.", [...findings(result.conflicts), "",
            `Change those files on either side, or drop the sandbox's version with \`sandboxctl discard ${name} PATH\`.`]);
        return false;
    }
    tellApplied(result);
    return true;
}

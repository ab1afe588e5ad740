// What these programs share. tests/integration/test_node.py runs each as a user, in an empty project.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

import type { Feed } from "sandboxd";

/** Runs a script on the host. */
export function outside(script: string): string {
    return execFileSync("sh", ["-ec", script], { encoding: "utf8" });
}

export function onHost(path: string): string {
    return readFileSync(path, "utf8");
}

export async function fails<T extends Error>(
    work: Promise<unknown>, kind: new (...values: never[]) => T, words = "",
): Promise<T> {
    const error = await work.then(() => undefined, (cause: unknown) => cause);
    assert(error instanceof kind && error.message.includes(words), `${kind.name} with '${words}' is not ${String(error)}`);
    return error;
}

export async function eventually(condition: () => boolean | Promise<boolean>): Promise<void> {
    while (!(await condition())) await sleep(20);
}

export async function first<T>(feed: Feed<T>, fits: (item: T) => boolean = () => true): Promise<T> {
    for await (const item of feed) if (fits(item)) return item;
    return assert.fail("the feed has ended");
}

/** How many pipes and sockets this process has open. */
export function openStreams(): number {
    return readdirSync("/proc/self/fd").filter((fd) => {
        try {
            return /^(pipe|socket):/.test(readlinkSync(`/proc/self/fd/${fd}`));
        } catch {
            return false;
        }
    }).length;
}

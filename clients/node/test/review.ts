// Changes, snapshots and forks, and that unapplied work is never lost.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";

import { BusyError, ConflictError, InvalidError, Manager, MergeError, NotFoundError, Sandbox } from "sandboxd";

import { fails, onHost, outside } from "./support.js";

const { trash } = new Manager();
const names = async (): Promise<string[]> => (await Sandbox.list()).map(({ name }) => name);

outside("echo old >notes; echo same >moved");
const box = await Sandbox.create({ name: "box", review: true });
await box.run("echo new >notes; mv moved there; echo all: >Makefile; touch extra", { check: true });
assert.deepEqual((await box.discard({ paths: "extra", purge: true })).map(({ path }) => path), ["extra"]);
const diff = await box.diff();
assert.deepEqual(diff.files.map(({ path, status, renamedFrom, risky }) => [path, status, renamedFrom, risky]), [
    ["Makefile", "added", undefined, true], ["notes", "modified", undefined, false], ["there", "renamed", "moved", false],
]);
assert.deepEqual([diff.files[1]?.added, diff.files[1]?.deleted], [1, 1]);
assert(diff.patch.includes("-old\n+new\n"));
const verified = await box.verify("grep new notes");
assert.deepEqual([verified.passed, verified.hash, verified.stdout], [true, diff.hash, "new\n"]);

const snapshot = await box.snapshot("first");
{
    await using fork = await box.fork({ name: "fork" });
    await fork.files.write("notes", "forked\n");
    assert.equal((await box.diff({ other: "fork", patch: false })).count, 1);
    await fork.snapshot("mine");
    await fork.discard();
    assert.equal((await fork.restore("mine")).label, "before-restore");
    assert.equal(await fork.files.read("notes"), "forked\n");
    await fork.discard();
}
for (const fork of await box.forkMany(2, { snapshot, name: "try" })) {
    await fails(fork.remove(), BusyError, "never applied");
    await fork.remove({ force: true, purge: true });
}
assert.deepEqual([await names(), await box.snapshots()], [["box"], [snapshot]]);
await box.removeSnapshot(snapshot);

await fails(box.apply({ paths: [] }), InvalidError, "empty");
await fails(box.apply({ hash: "0".repeat(64) }), ConflictError);
writeFileSync("notes", "mine\n");
assert.equal((await box.apply({ dryRun: true })).conflicts.length, 1);
assert.equal((await fails(box.apply(), MergeError, "'notes' (both sides")).result.conflicts[0]?.path, "notes");
outside("echo old >notes; echo yours >yours");
const applied = await box.apply({ hash: diff.hash });
assert.deepEqual(applied.held.map(({ path }) => path), ["Makefile"]);
assert.deepEqual(Object.keys(applied.files[0] ?? {}), ["path", "status", "renamedFrom", "risky", "reason"]);
await box.sync();
assert.deepEqual([onHost("notes"), await box.files.read("yours")], ["new\n", "yours\n"]);

await box.close();
assert(box.kept);
await (await Sandbox.connect("box")).remove({ force: true });
await fails(box.start(), NotFoundError, "no longer exists");
await fails(trash.remove(undefined as never), InvalidError, "empty()");
const back = await trash.restore("box", "back");
assert.equal(await back.files.read("Makefile"), "all:\n");
assert.equal((await back.apply({ includeRisky: true })).count, 1);
await back.remove();
await trash.remove("back");
assert((await trash.list()).every(({ name }) => name !== "back"));
await trash.empty();
assert.deepEqual([await names(), await trash.list()], [[], []]);

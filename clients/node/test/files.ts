// Files, and the checkpoints of a directly shared workspace.
import assert from "node:assert/strict";
import { closeSync, existsSync, openSync } from "node:fs";

import {
    bytesOf, FileError, InvalidError, LimitError, Manager, Sandbox, SandboxError, TimeoutError, UndoError,
} from "sandboxd";

import { fails, first, onHost, outside } from "./support.js";

outside("echo mine | tee a b; mkdir -p ~/x:y/in; echo copied >~/x:y/in/file; echo private >~/private; ln -s ~/private link");
await using box = await Sandbox.create();
const { files } = box;

await files.write("~/new/text", "é\n");
await files.write("~/new/odd\udcff é", Uint8Array.of(0xff));
await files.makeDir("~/new/sub/~");
await files.rename("~/new/text", "~/new/sub/text");
const listing = await files.list("~/new/", { depth: 2 });
assert.deepEqual(listing.map(({ path, type }) => [path, type]),
    [["~/new/odd\udcff é", "file"], ["~/new/sub", "dir"], ["~/new/sub/text", "file"], ["~/new/sub/~", "dir"]]);
assert.deepEqual([...bytesOf(listing[0]?.name ?? "")], [0x6f, 0x64, 0x64, 0xff, 0x20, 0xc3, 0xa9]);
assert.equal(await files.read("~/new/sub/text"), "é\n");
assert.deepEqual(await files.readBytes("~/new/odd\udcff é"), Buffer.of(0xff));
const { size, mode } = await files.getInfo("~/new/sub/text");
assert.deepEqual([size, mode, (await files.getInfo("link")).target], [3, 0o644, outside("printf %s ~/private")]);

assert.equal(onHost("link"), "private\n");
assert.equal((await fails(files.read("link"), FileError, "no such file")).code, "ENOENT");
assert.equal((await fails(files.remove("~/new"), FileError)).code, "ENOTEMPTY");
await fails(files.read("~/new/odd\udcff é"), InvalidError, "readBytes");
await fails(files.read("a", { maxSize: 2 }), LimitError, "maxSize");
await fails(files.remove(""), InvalidError, "empty");
await fails(files.watch("absent"), FileError, "ENOENT");
await files.remove("~/new", { recursive: true });
assert.deepEqual([await files.exists("link"), await files.exists("~/new"), await files.exists("a/b")], [true, false, false]);

await files.copyIn("../x:y", "~/copy");
await files.copyOut("~/copy/in/file", "../back");
assert.equal(onHost("../back"), "copied\n");
await fails(files.copyOut("absent", ".."), SandboxError, "absent");

const [home, here] = [await files.watch("~/copy"), await files.watch()];
await fails(home.get({ timeoutMs: 0 }), TimeoutError);
await box.run("rm a b ~/copy/in/file; touch '~'", { check: true });
assert.deepEqual(await home.get(), { type: "delete", path: "~/copy/in/file" });
assert.equal((await first(here, ({ type }) => type === "create")).path, "./~");
here.close();
assert.equal(await here.get(), undefined);

const plan = await box.undo({ dryRun: true });
const to = plan.checkpoint?.id;
assert.deepEqual(Object.fromEntries(plan.files.map(({ path, action }) => [path, action])),
    { "a": "restore", "b": "restore", "~": "remove" });
assert.equal((await box.diff()).count, 3);
await fails(box.undo({ paths: [] }), InvalidError, "empty");
await fails(box.undo({ dryrun: true } as object), InvalidError, "dryrun");
const { saved = 0 } = await box.undo({ paths: "a", to });
assert(existsSync("a") && !existsSync("b"));
await box.removeCheckpoint(saved);
assert((await box.checkpoints()).every(({ id }) => id !== saved));
const writer = openSync("~", "w");
assert.equal((await fails(box.undo({ paths: "./~", to }), UndoError, "could not be restored")).result.failures, 1);
closeSync(writer);
await new Manager().undo(undefined, { to });
assert(existsSync("b") && !existsSync("~"));
await box.removeCheckpoint("all");
assert.deepEqual(await new Manager().checkpoints(box.name), []);

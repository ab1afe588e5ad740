// The test restarts the daemon after the first line, and kills this program after the second.
import assert from "node:assert/strict";
import { once } from "node:events";

import { Sandbox, UnavailableError } from "sandboxd";

import { fails, first } from "./support.js";

const box = await Sandbox.create({ name: "plain" });
const reviewed = await Sandbox.create({ name: "reviewed", review: true });
const cat = await box.commands.stream(["cat"]);
const log = await box.followLog();
await reviewed.files.write("work", "unapplied");
console.log("ready");
await once(process.stdin, "data");

await cat.sendStdin("still here");
assert.equal((await cat.get())?.text, "still here");
await fails(first(log, () => false), UnavailableError, "sandboxd stopped");
await box.run("true", { check: true });
console.log("survived");

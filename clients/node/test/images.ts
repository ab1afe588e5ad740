// Images and dev containers. The test provides ../root.tar, and a registry.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";

import { Manager, Sandbox, SandboxError } from "sandboxd";

import { fails } from "./support.js";

const manager = new Manager();
const { images } = manager;

assert.equal((await manager.doctor()).find(({ name }) => name === "sandbox")?.status, "ok");
const pulled = await images.pull("index.test/tools:1");
await images.remove(pulled.name);
await images.load("base", "../root.tar");
writeFileSync("Recipe", "FROM base\nARG WORD\nENV WORD=$WORD\n");
await images.build("built", { file: "Recipe", buildArgs: { WORD: "a b" } });
assert.deepEqual((await images.list()).map(({ name }) => name).sort(), ["base", "built"]);

writeFileSync(".devcontainer.json", JSON.stringify({ image: "built", postCreateCommand: "true" }));
await fails(Sandbox.fromDevcontainer(), SandboxError, "trust");
const box = await Sandbox.fromDevcontainer({ name: "dev", yes: true });
assert.equal((await box.run("echo $WORD $(id -u)", { root: true })).stdout, "a b 0\n");
await box.remove({ purge: true });

// A sandbox's life, its settings and its labels.
import assert from "node:assert/strict";
import { once } from "node:events";

import {
    ConflictError, findSandboxctl, InvalidError, Manager, Monitor, NotFoundError, Sandbox, SandboxError, UnavailableError,
} from "sandboxd";

import { fails, outside } from "./support.js";

const { volumes, templates } = new Manager();
const labels = Object.fromEntries([["my_key", "a=b"], ["my-key", ""], ["labels", "é"]]);
const names = async (wanted: Record<string, string | null>): Promise<string[]> =>
    (await Sandbox.list({ labels: wanted })).map(({ name }) => name);

await fails(Sandbox.connect(), NotFoundError);
await fails(Sandbox.connect(""), InvalidError, "empty");
await volumes.create("cache");
const box = await Sandbox.create({ name: "box", persistent: true, labels, volumes: "cache:/cache", autoStop: "never" });
await box.close();
assert.equal((await Sandbox.create({ name: "box", persistent: true })).id, (await Sandbox.connect()).id);
await fails(Sandbox.create({ name: "box", persistent: true, resume: false }), ConflictError);
assert.deepEqual(await volumes.list(), [{ name: "cache", sandboxes: ["box"] }]);
{
    await using bare = await Sandbox.create({ name: "bare", noWorkspace: true, labels: { my_key: "other" } });
    assert.deepEqual([bare.workspace, (await bare.run("pwd")).stdout], [undefined, "/workspace\n"]);
    assert.deepEqual([await names({ my_key: null }), await names({ my_key: "a=b" })], [["bare", "box"], ["box"]]);
    using monitor = new Monitor();
    await once(monitor, "change");
    assert.deepEqual(monitor.sandboxes.map((one) => one.labels), [{ my_key: "other" }, labels]);
}

await box.set({ env: { A: "1", B: "2" }, labels: { more: "1" }, nested: true });
assert.notDeepEqual((await box.getInfo()).weakened, []);
await box.set({ unset: ["env=B", "label=more"], nested: false });
const info = await box.getInfo({ measure: true });
assert.deepEqual([info.labels, info.weakened, (info.timers as Record<string, unknown>).autoStop], [labels, [], null]);
outside("mkdir ~/shared; echo shared >~/shared/file");
await box.mount("../shared", { readOnly: true });
const { stdout } = await box.run("echo $A$B; echo all: >Makefile; cat ../shared/file; ! touch ../shared/file",
    { check: true });
assert.equal(stdout, "1\nshared\n");
await box.unmount("../shared");
assert(!(await box.files.exists("../shared/file")));

await fails(box.suspend(), SandboxError, "--isolation vm");
assert.deepEqual((await box.stop()).risky.map(({ path }) => path), ["Makefile"]);
for (const [verb, state] of [["archive", "archived"], ["start", "running"], ["pause", "paused"]] as const) {
    await box[verb]();
    assert.equal((await Sandbox.from(info).getInfo()).state, state);
}
await box.saveTemplate("saved");
assert((await templates.list()).some(({ name }) => name === "saved"));
await templates.remove("saved");
await fails(templates.remove("--help"), InvalidError, "dash");
await box.stop();
const moved = outside("mv ~/project ~/moved; printf %s ~/moved");
process.chdir(moved);
await box.set({ workspace: "." });
assert.equal(box.workspace, moved);
await box.remove({ purge: true });
await volumes.remove("cache");

const installed = findSandboxctl();
outside("mkdir own linked; cp /bin/true own/sandboxctl; ln -s /bin/true linked/sandboxctl");
process.env.PATH = `${moved}/own:${moved}/linked:${process.env.PATH ?? ""}`;
assert.equal(findSandboxctl(), installed);
process.env.DBUS_SYSTEM_BUS_ADDRESS = `unix:path=${moved}/absent`;
await fails(Sandbox.list(), UnavailableError, "cannot reach the system bus: connect ENOENT");
await fails(Sandbox.create(), UnavailableError, "cannot reach the system bus: connect ENOENT");

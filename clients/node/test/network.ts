// Rules, requests, ports and secrets, and the record of them.
import assert from "node:assert/strict";

import { InvalidError, Manager, NotFoundError, Sandbox, SandboxError } from "sandboxd";

import { eventually, fails, first, onHost } from "./support.js";

const CURL = ["curl", "-fsS", "http://allowed.test"];
const since = Date.now() / 1000;
const manager = new Manager();
const { projects, requests, secrets } = manager;

await fails(Sandbox.create({ netwrok: "none" } as object), InvalidError, "netwrok");
await fails(secrets.set("key", "dummy" as never), InvalidError, "{ value }");
await secrets.set("key", { value: "dummy-value-0123456789", hosts: "sibling.test", env: "KEY" });
await (await Sandbox.create({ name: "box" })).close();
const box = await Sandbox.create({ name: "box", secrets: "key" });
assert.deepEqual((await secrets.list()).map(({ env, sandboxes }) => [env, sandboxes]), [[["KEY"], ["box"]]]);
await secrets.remove("key");

const [denial] = (await box.run(CURL)).denied;
assert.deepEqual([denial?.host, denial?.reason], ["allowed.test", "unlisted"]);
assert((await box.policy.suggest()).some(({ rule, state }) => rule.includes("allowed.test") && state === "blocked"));
await box.allow(denial?.rule ?? [], { duration: "1h" });
await box.run(CURL, { check: true });
assert((await box.policy.check("allowed.test:80")).allowed);
assert((await box.policy.show()).some(({ value, note }) => value === denial?.rule && note));
assert((await box.hosts()).some(({ host, received }) => host === "allowed.test" && received > 0));
await box.deny("allowed.test");
assert.equal((await box.policy.check("allowed.test:80")).allowed, false);
await box.revoke("allowed.test");

await box.deny("other.test", { save: true });
await projects.revoke();
const { text, hash, trusted } = await projects.review();
assert(text.includes("Deny=other.test") && !trusted);
await fails(projects.trust({ hash: "0".repeat(64) }), SandboxError, "changed");
await projects.trust({ workspace: ".", hash });
assert((await projects.review(".")).trusted && Array.isArray(await manager.policy()));

await box.set({ network: "ask" });
{
    using waiting = await requests.follow();
    using answers = await box.followLog({ events: "answer" });
    for (const [host, answer] of [["unlisted.test", "reject"], ["allowed.test", "once"]] as const) {
        const running = box.run(["curl", "-fsS", host]);
        const { id, target } = await first(waiting);
        assert.deepEqual([target, (await requests.list())[0]?.id], [`${host}:80`, id]);
        await (answer === "reject" ? requests.reject(id) : requests.approve(id, answer));
        assert.equal((await running).exitCode === 0, answer === "once");
        assert.equal((await first(answers)).fields.answer, answer);
    }
}

await box.commands.start("busybox httpd -f -p 8000");
await eventually(async () => (await box.ports()).some(({ listening }) => listening));
const host = await box.getHost(8000);
assert.equal(await (await fetch(`http://${host}/.sandbox.conf`)).text(), text);
assert.equal(host, `127.0.0.1:${await box.publish(8000)}`);
await box.unpublish(8000);
assert.equal((await box.ports())[0]?.hostPort, undefined);

assert.equal((await box.log({ denied: true }))[0]?.fields.reason, "unlisted");
assert((await box.report()).commands.some(({ exitStatus }) => exitStatus === 0));
assert((await box.programs()).some(({ message, fields }) => message.startsWith("curl") && fields.exitStatus === 0));
await box.writeReport("-page.html");
assert(onHost("-page.html").includes("allowed.test"));
await box.close();
const [created, removed] = await box.log({ events: ["create", "remove"] });
assert.equal(created?.event, "create");
assert.deepEqual(await box.log({ since: removed?.time, events: ["create", "remove"] }), [removed]);
assert.equal((await manager.log("box", { since, events: "create" })).length, 2);
await using namesake = await Sandbox.create({ name: box.name });
await fails(box.report(), NotFoundError);
assert.notEqual(namesake.id, box.id);

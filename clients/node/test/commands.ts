// Commands, terminals and services. It ends without closing anything, which must neither hang nor leave the sandbox.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";

import {
    CommandError, ConflictError, InvalidError, LimitError, NotFoundError, Sandbox, SandboxError, type Terminal, TimeoutError,
} from "sandboxd";

import { eventually, fails, first, openStreams } from "./support.js";

async function sees(terminal: Terminal, wanted: string): Promise<void> {
    let screen = "";
    await first(terminal, (data) => (screen += data.toString("latin1")).includes(wanted));
}

process.env.PRIVATE = "the host's";
const box = await Sandbox.create({ env: { A: "1" } });
const { commands, services } = box;
const streamsBefore = openStreams();

let heard = "";
const result = await box.run("cat; echo $A$B$PRIVATE $PWD; printf '\\377é' >&2; exit 3",
    { input: "in ", env: { B: "2" }, cwd: "/tmp", onStdout: (text) => (heard += text) });
assert.deepEqual([result.exitCode, result.reason, result.stdout, heard], [3, "exited", "in 12 /tmp\n", "in 12 /tmp\n"]);
assert.deepEqual([result.stderr, [...result.stderrBytes], result.truncated], ["\ufffdé", [0xff, 0xc3, 0xa9], false]);
const large = randomBytes(6 << 20);
assert(large.equals((await box.run(["cat"], { input: large })).stdoutBytes));
const tail = await box.run(["seq", "100000"], { maxOutput: 7, input: large });
assert.deepEqual([tail.stdout, tail.truncated], ["100000\n", true]);
const crowd = Array.from({ length: 20 }, (_, index) => String(index));
assert.deepEqual(await Promise.all(crowd.map(async (word) => (await box.run(["printf", word])).stdout)), crowd);

assert.equal((await box.run("sleep 1000", { timeoutMs: 1 })).reason, "timeout");
const failure = await fails(box.run("printf '\\033bad' >&2; false", { check: true }), CommandError, "status 1: \\x1bbad");
assert.equal(failure.result.exitCode, 1);
const abort = new AbortController();
const giveUp = (): void => abort.abort(new RangeError());
await fails(box.run("echo; sleep 1000", { signal: abort.signal, onStdout: giveUp }), RangeError);
await eventually(async () => (await commands.list()).every(({ state }) => state === "exited"));

await fails(box.run([]), InvalidError, "empty");
await fails(box.run("a\0b"), InvalidError, "NUL");
await fails(box.run("true", { env: { "A=": "" } }), InvalidError, "name");
await fails(box.run("true", { timeoutMs: 0 }), InvalidError, "timeoutMs");
await fails(box.run("true", { timeout: 5 } as object), InvalidError, "no option 'timeout'");
await fails(box.run(["x".repeat(5 << 20)]), LimitError, "4 MiB");
await fails(commands.terminal("true", { rows: 0 }), InvalidError, "65535");

{
    using cat = await commands.stream(["cat"]);
    await fails(cat.wait({ timeoutMs: 0 }), TimeoutError);
    await cat.sendStdin("ping");
    assert.deepEqual(await cat.get(), { stream: "stdout", text: "ping" });
    await cat.sendStdin(large);
    cat.closeStdin();
    await fails(cat.sendStdin("late"), ConflictError, "closed");
    assert.equal((await cat.wait()).stdoutBytes.length, large.length + 4);

    const background = await commands.start("echo begun; exec sleep 1000");
    await first(background);
    background.close();
    await fails(background.wait(), SandboxError, "closed");
    await fails(commands.attach(background.id), ConflictError, "no terminal");
    assert.equal((await commands.logs(background.id)).stdout, "begun\n");
    await using again = await commands.connect(background.id);
    assert(await again.kill("SIGTERM"));
    assert.equal((await again.wait()).exitCode, 143);
    assert(!(await again.kill()));
    assert.equal((await commands.list()).find(({ id }) => id === again.id)?.exitCode, 143);
    await fails(commands.connect(9999), NotFoundError);
}

{
    using shell = await commands.terminal(undefined, { rows: 30, columns: 100 });
    await shell.write("echo $(stty size) $TERM\n");
    await sees(shell, "30 100 xterm-256color");
    shell.resize(40, 120);
    await shell.write("until [ \"$(stty size)\" = '40 120' ]; do sleep 0.01; done; printf '\\377'; exit 4\n");
    await sees(shell, "\xff");
    assert.equal(await shell.wait(), 4);

    using lasting = await commands.terminal("echo ready; read line; echo got $line; exec cat", { persist: true });
    await sees(lasting, "ready");
    using taken = await commands.attach(lasting.id, { rows: 10 });
    await fails(lasting.wait(), ConflictError, "taken the terminal over");
    await taken.write("it\n");
    await sees(taken, "got it");
    await taken.write("\x04");
    assert.equal(await taken.wait(), 0);
}

{
    await using ended = await commands.start("echo kept; exit 3");
    await eventually(async () => (await commands.list()).find(({ id }) => id === ended.id)?.exitCode === 3);
    const { stdout, exitCode } = await ended.wait();
    assert.deepEqual([stdout, exitCode], ["kept\n", 3]);
}

await services.add("web", ["sh", "-c", "echo 'it is up'; exec sleep 1000"]);
await services.restart("web");
await eventually(async () => (await commands.logs("web")).stdout === "it is up\n");
assert.deepEqual((await services.list()).map(({ name, state }) => [name, state]), [["web", "running"]]);
await services.remove("web");
await fails(commands.logs("absent"), NotFoundError, "no service");

await eventually(() => openStreams() <= streamsBefore + 2); // Node keeps a pipe for signals once it has had a child
await commands.stream(["cat"]);
await box.files.watch();
await box.followLog();

// Drives the E2B SDKs that are installed in the folder E2B_SDK. Each argument names a job.
import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

const require = createRequire(`${process.env.E2B_SDK}/`);
const e2b = require("e2b");
const { Sandbox } = e2b;
const isNew = !process.env.E2B_SDK.endsWith("-old");
const patient = { requestTimeoutMs: 400_000, timeoutMs: 3_600_000 };

const sh = async (box, script, options) => (await box.commands.run(script, { ...patient, ...options })).stdout;
const ids = async (query) => (await Sandbox.list({ query }).nextItems()).map((info) => info.sandboxId);

async function eventually(condition) {
  for (const deadline = Date.now() + 120_000; !(await condition()); await sleep(100)) {
    assert(Date.now() < deadline, `never held: ${condition}`);
  }
}

// The resolver of a test doesn't know the names below localhost.
function visit(box, port, path, headers = {}, body = undefined) {
  const { hostname, port: serverPort } = new URL(process.env.E2B_API_URL);
  const method = body ? "POST" : "GET";
  return http.request({ hostname, port: serverPort, path, method, headers: { Host: box.getHost(port), ...headers } }).end(body);
}

async function page(...request) {
  const [response] = await once(visit(...request), "response");
  return [response.statusCode, Buffer.concat(await response.toArray()).toString()];
}

const jobs = {
  async lifecycle() {
    const metadata = { "user-id": "a b&c=%41 ü", job: "one" };
    const box = await Sandbox.create({ ...patient, metadata, envs: { GREETING: "hello" } });
    const other = await Sandbox.create({ ...patient, metadata: { job: "two" } });
    const info = await box.getInfo();
    assert.deepEqual([info.metadata, info.state, info.templateId], [metadata, "running", "base"]);
    assert(info.endAt - info.startedAt >= patient.timeoutMs && info.cpuCount > 0 && info.memoryMB > 0);
    assert.deepEqual(await ids({ metadata }), [box.sandboxId]);
    assert.deepEqual(await ids({ metadata: { job: "three" } }), []);
    const pages = Sandbox.list({ limit: 1 });
    const listed = [...await pages.nextItems(), ...await pages.nextItems()];
    assert.deepEqual([new Set(listed.map((item) => item.sandboxId)).size, pages.hasNext], [2, false]);

    await box.setTimeout(2 * patient.timeoutMs);
    assert((await box.getInfo()).endAt - info.endAt >= patient.timeoutMs);
    const cat = await box.commands.run("cat", { ...patient, background: true, stdin: true });
    assert.deepEqual([await box.pause(), await box.pause(), await box.isRunning()], [true, false, false]);
    assert.deepEqual(await ids({ state: ["paused"] }), [box.sandboxId]);
    await assert.rejects(sh(box, "true"), isNew ? e2b.TimeoutError : e2b.NotFoundError);
    const again = await Sandbox.connect(box.sandboxId, patient);
    assert.equal(await sh(again, "echo $GREETING"), "hello\n");
    await again.commands.sendStdin(cat.pid, "still here");
    await again.commands.closeStdin(cat.pid);
    assert.equal((await cat.wait()).stdout, "still here");

    const doomed = await box.commands.run("sleep 1000", { ...patient, background: true });
    assert.deepEqual([await box.kill(), await box.kill(), await box.isRunning()], [true, false, false]);
    await assert.rejects(doomed.wait(), e2b.TimeoutError);
    await assert.rejects(Sandbox.connect(box.sandboxId), e2b.NotFoundError);
    await other.setTimeout(1000);
    await eventually(async () => (await ids()).length === 0);

    const kept = await Sandbox.create({ ...patient, lifecycle: { onTimeout: "pause", autoResume: true } });
    await sh(kept, "echo kept >/tmp/note");
    await kept.setTimeout(2000);
    await eventually(async () => (await ids({ state: ["paused"] })).length === 1);
    assert.equal(await kept.files.read("/tmp/note"), "kept\n");
    await kept.kill();
  },

  async snapshots() {
    const box = await Sandbox.create({ ...patient, metadata: { role: "parent" }, envs: { A: "a" } });
    await sh(box, "echo home >note; echo work >/workspace/note");
    const { snapshotId } = await box.createSnapshot({ name: "prepared" });
    await sh(box, "echo later >note");
    for (const fork of box.fork ? await box.fork({ ...patient, count: 2 }) : []) {
      assert.equal(await sh(fork, "cat note /workspace/note; echo mine >note"), "later\nwork\n");
      assert.deepEqual((await fork.getInfo()).metadata, { role: "parent" });
      await fork.kill();
    }
    assert.deepEqual((await box.listSnapshots().nextItems()).map((item) => item.snapshotId), [snapshotId]);
    await box.kill();
    assert.deepEqual(await ids(), []);
    for (const template of [snapshotId, "prepared"]) {
      const copy = await Sandbox.create(template, { ...patient, metadata: { kind: "copy" }, envs: { B: "b" } });
      assert.equal(await sh(copy, "cat note /workspace/note; echo $A$B; echo mine >note"), "home\nwork\nab\n");
      assert.deepEqual((await copy.getInfo()).metadata, { kind: "copy" });
      await copy.kill();
    }
    assert.deepEqual([await Sandbox.deleteSnapshot(snapshotId), await Sandbox.deleteSnapshot(snapshotId)], [true, false]);
    await assert.rejects(Sandbox.create(snapshotId), /no template, image or snapshot/);
  },

  async commands() {
    const box = await Sandbox.create(patient);
    assert.equal(await sh(box, "pwd; echo $V; touch a /workspace/b; cat", { envs: { V: "ü $x" } }), "/home/user\nü $x\n");
    assert.equal(await sh(box, "pwd", { cwd: "/workspace", user: "user" }), "/workspace\n");
    assert.equal((await sh(box, "head -c 5000000 /dev/zero | tr '\\0' x")).length, 5_000_000);
    await assert.rejects(sh(box, "echo out; echo err >&2; exit 3"), { exitCode: 3, stdout: "out\n", stderr: "err\n" });
    await assert.rejects(sh(box, "true", { cwd: "/missing" }), /missing: no such folder/);
    const root = await sh(box, "id -u", { user: "root" }).catch(String);
    assert.match(root, process.env.WALL === "namespaces" ? /has no root: name an image/ : /^0\n$/);
    await assert.rejects(sh(box, "true", { user: "other" }), /only the users/);
    await assert.rejects(sh(box, "exec sleep 1001", { timeoutMs: 500 }), e2b.TimeoutError);
    await eventually(async () => (await box.commands.list()).length === 0);
    assert.deepEqual(await Promise.all([..."0123456789"].map((n) => sh(box, `printf ${n}`))), [..."0123456789"]);

    const left = await box.commands.run("read line; echo $$ $line", { ...patient, background: true, stdin: true });
    await left.disconnect();
    assert.deepEqual((await box.commands.list()).map((item) => [item.pid, item.cmd]), [[left.pid, "/bin/bash"]]);
    const joined = await box.commands.connect(left.pid, patient);
    await box.commands.sendStdin(left.pid, "word\n");
    assert.equal((await joined.wait()).stdout, `${left.pid} word\n`);
    await assert.rejects(box.commands.connect(left.pid), e2b.NotFoundError);

    const sleeper = await box.commands.run("sleep 1000", { ...patient, background: true });
    await assert.rejects(box.commands.sendStdin(sleeper.pid, "x"), /stdin is closed/);
    assert.equal(await sleeper.kill(), true);
    await assert.rejects(sleeper.wait(), { exitCode: -1, error: "signal: killed" });
    assert.equal(await sleeper.kill(), false);

    if (isNew) {
      const counter = await box.commands.run("wc -c", { ...patient, background: true, stdin: true });
      const input = box.commands.streamInput(counter.pid);
      await input.send("abc");
      await input.send(randomBytes(1_000_000));
      await input.close();
      await box.commands.closeStdin(counter.pid);
      assert.equal((await counter.wait()).stdout, "1000003\n");
    }

    let screen = "";
    const terminal = await box.pty.create({ ...patient, cols: 90, rows: 30, onData: (data) => (screen += Buffer.from(data)) });
    const type = (text) => box.pty.sendInput(terminal.pid, Buffer.from(text));
    await type("stty size\n");
    await eventually(() => screen.includes("30 90"));
    await box.pty.resize(terminal.pid, { cols: 100, rows: 40 });
    await eventually(async () => (await type("stty size\n"), screen.includes("40 100")));
    await type("exit 4\n");
    await assert.rejects(terminal.wait(), { exitCode: 4 });
    const idle = await box.pty.create({ ...patient, cols: 80, rows: 24, onData() {} });
    assert.equal(await box.pty.kill(idle.pid), true);
    await assert.rejects(idle.wait(), e2b.CommandExitError);
    await box.kill();
  },

  async files() {
    const box = await Sandbox.create(patient);
    const { files } = box;
    const data = randomBytes(3_000_000);
    const digest = createHash("sha256").update(data).digest("hex");
    for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
      const written = await files.write("deep/da ta", new Blob([data]), options);
      assert.deepEqual([written.path, written.name, written.type], ["/home/user/deep/da ta", "da ta", "file"]);
      assert.equal(await sh(box, "sha256sum <deep/da*; : >deep/da*"), `${digest}  -\n`);
    }
    await files.write([{ path: "/workspace/a/ü.txt", data: "one\r\n--" }, { path: "~/empty", data: "" }, { path: "big", data: new Blob([data]) }]);
    assert.deepEqual([await files.read("/workspace/a/ü.txt"), await files.read("empty")], ["one\r\n--", ""]);
    assert(data.equals(await files.read("big", { format: "bytes" })));
    await assert.rejects(files.read("missing"), e2b.NotFoundError);
    await assert.rejects(files.read("deep"), /is a folder/);
    await assert.rejects(files.write("/usr/new", new Blob([data])), /403: cannot write '.usr.new'/);

    assert.deepEqual([await files.makeDir("/workspace/b/c"), await files.makeDir("/workspace/b/c")], [true, false]);
    await sh(box, "ln -s a/ü.txt /workspace/link");
    assert.deepEqual((await files.list("/workspace")).map((entry) => entry.name), ["a", "b", "link"]);
    assert.deepEqual((await files.list("/workspace", { depth: 2 })).map((entry) => entry.path.slice(11)), ["a", "a/ü.txt", "b", "b/c", "link"]);
    const entry = await files.getInfo("/workspace/a/ü.txt");
    assert.deepEqual([entry.type, entry.size, entry.mode, entry.permissions, entry.owner], ["file", 7, 0o644, "-rw-r--r--", "user"]);
    assert(Math.abs(entry.modifiedTime - Date.now()) < 3_600_000);
    assert.equal((await files.getInfo("/workspace/link")).symlinkTarget, "a/ü.txt");
    assert.equal((await files.rename("/workspace/a", "moved/a")).type, "dir");
    assert.deepEqual([await files.exists("/workspace/a"), await files.exists("moved/a/ü.txt")], [false, true]);
    await files.remove("moved");
    await files.remove("moved");
    await assert.rejects(files.list("moved"), e2b.NotFoundError);
    await assert.rejects(files.remove(""), e2b.InvalidArgumentError);

    const [flat, deep] = [[], []];
    const note = (events) => (event) => events.push(`${event.type} ${event.name}`);
    const watches = [await files.watchDir("/workspace", note(flat), patient), await files.watchDir("/workspace", note(deep), { ...patient, recursive: true })];
    await files.write("/workspace/b/c/inner", "x");
    await files.write("/workspace/top", "x");
    await files.write("/workspace/top", "y");
    await sh(box, "cd /workspace; chmod 600 top; mv top new; rm new");
    await eventually(() => flat.includes("remove new") && deep.includes("remove new"));
    assert.deepEqual(flat, ["create top", "write top", "write top", "chmod top", "rename top", "create new", "remove new"]);
    assert.deepEqual(deep, ["create b/c/inner", "write b/c/inner", ...flat]);
    await Promise.all(watches.map((watch) => watch.stop()));
    await assert.rejects(files.watchDir("missing", () => {}), e2b.NotFoundError);

    const form = new FormData();
    form.append("file", new Blob(["signed"]), "ignored");
    assert.equal((await fetch(await box.uploadUrl("signed"), { method: "POST", body: form })).status, 200);
    const address = await box.downloadUrl("signed", { useSignatureExpiration: 3600 });
    assert.equal(await (await fetch(address)).text(), "signed");
    assert.equal((await fetch(address.replace("path=signed", "path=big"))).status, 401);
    assert.equal((await fetch(address, { method: "POST", body: form })).status, 401);
    assert.equal((await fetch(await box.downloadUrl("signed", { useSignatureExpiration: -10 }))).status, 401);
    await box.kill();
  },

  async ports() {
    const server = `require("http").createServer(async (request, response) =>
        response.end(request.url + " " + request.headers["x-api-key"] + " " + Buffer.concat(await request.toArray()).length))
      .on("upgrade", (request, socket) => {
        socket.write("HTTP/1.1 101 Switching Protocols\\r\\nUpgrade: websocket\\r\\nConnection: Upgrade\\r\\n\\r\\n");
        socket.pipe(socket);
      }).listen(3000, "localhost")`;
    const [box, closed] = [await Sandbox.create(patient), await Sandbox.create({ ...patient, network: { allowPublicTraffic: false } })];
    assert.equal((await page(box, 3000, "/"))[0], 502);
    await box.files.write("server.js", server);
    await box.commands.run("node server.js", { ...patient, background: true });
    await eventually(async () => (await page(box, 3000, "/"))[0] === 200);
    assert.deepEqual(await page(box, 3000, "/a%2Fb?c=%20", {}, randomBytes(2_000_000)), [200, "/a%2Fb?c=%20 undefined 2000000"]);
    assert.deepEqual(await page(box, 3000, "/", { "X-API-Key": process.env.E2B_API_KEY }), [200, "/ undefined 0"]);
    assert.deepEqual(await page(box, 3000, "/", { "X-API-Key": "its-own", Origin: `http://${box.getHost(3000)}` }), [200, "/ its-own 0"]);
    for (const Origin of ["https://elsewhere.test", `http://${closed.getHost(3000)}`, "null"]) {
      assert.equal((await page(box, 3000, "/", { Origin }))[0], 403);
    }
    const [, socket] = await once(visit(box, 3000, "/", { Connection: "Upgrade", Upgrade: "websocket" }), "upgrade");
    for (const word of ["ping", "pong"]) {
      socket.write(word);
      assert.equal(String((await once(socket, "data"))[0]), word);
    }
    socket.destroy();
    assert.equal((await page(closed, 3000, "/"))[0], 403);
    assert.equal((await page(closed, 3000, "/", { "E2B-Traffic-Access-Token": closed.trafficAccessToken }))[0], 502);
    await Promise.all([box.kill(), closed.kill()]);
  },

  async code() {
    const box = await require("@e2b/code-interpreter").Sandbox.create(patient);
    const run = (code, options) => box.runCode(code, { ...patient, ...options });
    const first = await run("import os, sys; x = 41; print('out'); print('err', file=sys.stderr); os.getcwd()");
    assert.deepEqual([first.text, first.logs.stdout.join(""), first.logs.stderr.join("")], ["/home/user", "out\n", "err\n"]);
    const { error } = await run("x / 0");
    assert.deepEqual([error.name, error.value], ["ZeroDivisionError", "division by zero"]);
    assert(error.traceback.includes("x / 0") && !error.traceback.includes("\x1b"));
    assert.equal((await run("os.environ['V']", { envs: { V: "once" } })).text, "once");
    assert.equal((await run("'V' in os.environ")).text, "False");
    await assert.rejects(run("import time; time.sleep(1000)", { timeoutMs: 1000 }), e2b.TimeoutError);
    assert.equal((await run("x + 1")).text, "42");
    await assert.rejects(run("1", { language: "r" }), isNew ? /no Jupyter kernel for r/ : /400/);

    const context = await box.createCodeContext({ ...patient, cwd: "/workspace" });
    assert.equal((await box.listCodeContexts()).filter((item) => item.id === context.id)[0].cwd, "/workspace");
    if (isNew) {
      assert.equal((await run("import os; y = 1; os.getcwd(), 'x' in dir()", { context })).text, "('/workspace', False)");
      const plot = await run("import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()");
      assert.ifError(plot.error);
      assert.equal(Buffer.from(plot.results[0].png, "base64").subarray(1, 4).toString(), "PNG");
      assert.equal((await run("os._exit(1)")).error.name, "KernelDied");
    }
    await box.restartCodeContext(context);
    if (isNew) assert.equal((await run("y", { context })).error.name, "NameError");
    await box.removeCodeContext(context);
    await assert.rejects(run("1", { context }), e2b.NotFoundError);
    await box.kill();
  },

  async unsupported() {
    const box = await Sandbox.create(patient);
    await assert.rejects(box.getMetrics(), /501: sandboxd does not support/);
    await assert.rejects(box.updateNetwork({}), /501: sandboxd does not support/);
    await assert.rejects(Sandbox.create({ volumeMounts: { "/data": "data" } }), /does not support the option 'volumeMounts'/);
    await assert.rejects(Sandbox.create({ apiKey: `e2b_${"0".repeat(40)}` }), e2b.AuthenticationError);
    await box.kill();
  },

  async agents() {
    const { Manifest } = require("@openai/agents/sandbox");
    const { E2BSandboxClient } = require("@openai/agents-extensions/sandbox/e2b");
    const client = new E2BSandboxClient({ workspacePersistence: "snapshot", pauseOnExit: true, requestTimeoutMs: patient.requestTimeoutMs });
    const manifest = new Manifest({ entries: { "src/task.txt": { type: "file", content: "the task\n" } }, environment: { MODE: "test" } });
    const session = await client.create(manifest);
    assert.match(await session.execCommand({ cmd: "pwd; cat src/task.txt; echo $MODE; echo done >result" }), /\/workspace\nthe task\ntest/);
    assert.match(await session.execCommand({ cmd: "tty; exit", tty: true, yieldTimeMs: 30_000 }), /\/dev\/pts/);
    await session.createEditor().createFile({ type: "create_file", path: "new.txt", diff: "+added\n" });
    const saved = await session.persistWorkspace();
    await session.execCommand({ cmd: "rm result" });
    await session.hydrateWorkspace(saved);
    await session.close();
    const resumed = await client.resume(await client.deserializeSessionState(await client.serializeSessionState(session.state)));
    assert.equal(resumed.state.sandboxId, session.state.sandboxId);
    assert.match(await resumed.execCommand({ cmd: "cat result new.txt" }), /done\nadded/);
    await Sandbox.kill(resumed.state.sandboxId);
  },
};

for (const job of process.argv.slice(2)) await jobs[job]();
// The older SDK leaves a timer behind when a call fails.
process.exit(0);

// Does an agent's whole job through an official client. The first argument is the revision that the client is pinned to,
// "auto" to let it choose, or "sdk-1" for the SDK's first major version. The others are the server's command.
import assert from "node:assert/strict";
import { createRequire } from "node:module";

const [revision, command, ...args] = process.argv.slice(2);
const require = createRequire(`${process.env.MCP_SDK}/`);
const first = revision === "sdk-1";
const modern = ["2026-07-28", "auto"].includes(revision);
const { Client } = require(first ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
const { StdioClientTransport } =
  require(first ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio");

const pinning = modern ? { versionNegotiation: { mode: revision === "auto" ? "auto" : { pin: revision } } }
  : { supportedProtocolVersions: [revision] };
const client = new Client({ name: "test", version: "1" }, first ? {} : pinning);
const faults = [];
client.onerror = (fault) => faults.push(fault);
await client.connect(new StdioClientTransport({ command, args }));
assert.equal(client.getServerVersion().name, "sandboxd");
if (!first) {
  assert.equal(client.getNegotiatedProtocolVersion(), modern ? "2026-07-28" : revision);
}

async function call(name, args = {}, options = {}) {
  // The first version takes a schema before the options.
  const result = await client.callTool({ name, arguments: args }, ...(first ? [undefined] : []),
    { timeout: 150000, ...options });
  assert.equal(result.isError, false, result.content[0].text);
  assert.deepEqual(JSON.parse(result.content[0].text), result.structuredContent);
  return result.structuredContent;
}

assert.match(client.getInstructions(), /a copy of the user's project/);
const { tools } = await client.listTools();
assert.deepEqual(tools.map((tool) => tool.name).sort(),
  ["diff", "fork", "list_files", "list_snapshots", "read_file", "restore", "run_command", "snapshot", "write_file"]);

await call("write_file", { path: "src/answer.sh", content: "echo 41\n" });
assert.deepEqual(await call("run_command", { command: "sh answer.sh; echo oh >&2; exit 3", cwd: "src" }),
  { exit_code: 3, stdout: "41\n", stderr: "oh\n" });
assert.deepEqual((await call("list_files", { path: "src" })).entries, [{ name: "answer.sh", type: "file", size: 8 }]);

const { label } = await call("snapshot");
await call("run_command", { command: "rm -r src" });
await call("restore", { label });
assert.deepEqual((await call("list_snapshots")).snapshots.map((one) => one.label), [label, "before-restore"]);

const { sandbox } = await call("fork");
await call("write_file", { sandbox, path: "src/answer.sh", content: "echo 42\n" });
assert.equal((await call("read_file", { path: "src/answer.sh" })).content, "echo 41\n");
assert.match((await call("diff", { sandbox })).patch, /^\+echo 42$/m);

const abort = new AbortController();
const slow = call("run_command", { command: "echo $$ >/tmp/pid; exec sleep 1000" }, { signal: abort.signal });
await call("run_command", { command: "until [ -s /tmp/pid ]; do sleep 0.05; done" });
await (modern ? client.discover() : client.ping());
abort.abort();
await assert.rejects(slow);
assert.equal((await call("run_command", { command: "while kill -0 $(</tmp/pid); do sleep 0.05; done" })).exit_code, 0);

if (modern) {
  const subscription = await client.listen({ toolsListChanged: true });
  assert.deepEqual(subscription.honoredFilter, {});
  await subscription.close();
}

await client.close();
assert.deepEqual(faults, []);
console.log(sandbox);

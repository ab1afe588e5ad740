// An editor made of the official ACP library, which a test drives through stdin and stdout, an object on each line.
// The arguments are the agent's command. It checks all that the agent sends against the protocol's schema.
import { spawn } from "node:child_process";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { Readable, Writable } from "node:stream";

const require = createRequire("/opt/clients/acp/");
const acp = require("@agentclientprotocol/sdk");
const { $defs } = require("/opt/clients/acp/node_modules/@agentclientprotocol/sdk/schema/v1/schema.json");
const ajv = new (require("ajv/dist/2020"))({ strict: false, validateFormats: false, inlineRefs: false, meta: false,
  validateSchema: false, code: { optimize: false } }).addSchema({ $defs }, "acp");
// After a long silence it ends, and the test fails with what it has heard.
const patience = setTimeout(() => process.exit(1), 120000).unref();

function tell(event) {
  patience.refresh();
  console.log(JSON.stringify(event));
}

function check(method, isResult, value) {
  const name = Object.keys($defs).find((key) => $defs[key]["x-method"] === method && key.endsWith("Response") === isResult);
  if (!name || !ajv.validate(`acp#/$defs/${name}`, value)) {
    tell({ fault: name ? ajv.errorsText() : "no such method", method, value });
  }
}

const agent = spawn(process.argv[2], process.argv.slice(3), { stdio: ["pipe", "pipe", "inherit"] });
agent.stdin.on("error", () => {});
agent.on("close", (status) => tell({ status }));
// The library would drop what it doesn't know.
createInterface({ input: agent.stdout }).on("line", (line) => {
  const message = JSON.parse(line);
  tell({ line });
  if (message.method) {
    check(message.method, false, message.params);
  }
});

const questions = [];
const { session, fs, terminal, elicitation } = acp.methods.client;
const editor = acp.client({ name: "test" }).onNotification(session.update, ({ params }) => tell(params));
for (const method of [session.requestPermission, elicitation.create]) {
  editor.onRequest(method, ({ params, signal }) => new Promise((resolve) => {
    const question = questions.push(resolve) - 1;
    signal.addEventListener("abort", () => tell({ withdrawn: question }));
    tell({ question, ...params });
  }));
}
editor.onRequest(fs.readTextFile, () => ({ content: "read by the editor" }));
editor.onRequest(terminal.create, () => ({ terminalId: "run by the editor" }));

await editor.connectWith(acp.ndJsonStream(Writable.toWeb(agent.stdin), Readable.toWeb(agent.stdout)), async (context) => {
  for await (const line of createInterface({ input: process.stdin })) {
    const { method, params, question, answer } = JSON.parse(line);
    if (!method) {
      questions[question](answer);
      continue;
    }
    context.request(method, params).then((result) => {
      check(method, true, result);
      tell({ done: method, result });
    }, ({ code, message }) => tell({ done: method, error: { code, message } }));
  }
  agent.stdin.end();
  await new Promise((resolve) => agent.on("close", resolve));
}).catch(() => {});

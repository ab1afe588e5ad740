// The backend under the real Deep Agents, with a model that makes a fixed series of tool calls.
import assert from "node:assert/strict";

import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, type BaseMessage, ToolMessage } from "@langchain/core/messages";
import type { ChatResult } from "@langchain/core/outputs";
import { createDeepAgent } from "deepagents";
import { NotFoundError, Sandbox } from "sandboxd";
import { SandboxdBackend } from "sandboxd/deepagents";

import { fails, outside } from "./support.js";

const box = await Sandbox.create({ review: true });
const folder = box.workspace ?? "";
const file = `${folder}/src/greet.sh`;
const secret = outside("echo hidden | tee ~/private >/dev/null; printf %s ~/private");
/** Each tool, its arguments, and what it must answer. */
const SCRIPT: [string, Record<string, string>, RegExp][] = [
    ["write_file", { file_path: file, content: "echo hello\n" }, /greet\.sh/],
    ["edit_file", { file_path: file, old_string: "hello", new_string: "goodbye" }, /greet\.sh/],
    ["read_file", { file_path: file }, /echo goodbye/],
    ["ls", { path: `${folder}/src` }, /greet\.sh/],
    ["glob", { path: folder, pattern: "**/*.sh" }, /greet\.sh/],
    ["grep", { path: folder, pattern: "goodbye" }, /greet\.sh/],
    ["execute", { command: "sh src/greet.sh; curl -sS allowed.test" }, /goodbye.*allowed\.test was blocked/s],
    ["read_file", { file_path: secret }, /not found/],
    ["write_file", { file_path: "/usr/planted", content: "" }, /permission_denied/],
];

class ScriptedModel extends BaseChatModel {
    _llmType(): string {
        return "scripted";
    }

    override bindTools(): this {
        return this;
    }

    _generate(messages: BaseMessage[]): Promise<ChatResult> {
        const turn = messages.filter((message) => ToolMessage.isInstance(message)).length;
        const calls = SCRIPT.slice(turn, turn + 1).map(([name, args]) => ({ id: String(turn), name, args }));
        return Promise.resolve({ generations: [{ text: "", message: new AIMessage({ content: "", tool_calls: calls }) }] });
    }
}

const backend = new SandboxdBackend(box);
const agent = createDeepAgent({ model: new ScriptedModel({}), backend });
const { messages } = await agent.invoke({ messages: [{ role: "user", content: "Greet." }] });
const answers = messages.filter((message) => ToolMessage.isInstance(message));
SCRIPT.forEach(([, , expected], turn) => assert.match(answers[turn]?.text ?? "", expected));
assert.deepEqual([backend.id, outside("ls"), (await box.diff()).files[0]?.path], [box.id, "", "src/greet.sh"]);

assert.deepEqual(await backend.execute("echo 1; echo 2 >&2; echo 3; exit 4"),
    { output: "1\n2\n3\n", exitCode: 4, truncated: false });
assert.match((await backend.execute("\0")).output, /NUL/);
assert.match((await new SandboxdBackend(box, { timeoutMs: 1 }).execute("sleep 1000")).output, /timed out/);
assert((await new SandboxdBackend(box, { maxOutput: 10 }).execute("seq 100")).truncated);

const content = Buffer.of(0xff, 0);
const outcomes = {
    "/usr/x": "permission_denied", "/tmp/new/file": null, "/tmp/new": "is_directory", "/tmp/new/file/x": "invalid_path",
    "relative": "invalid_path",
};
assert.deepEqual(await backend.uploadFiles(Object.keys(outcomes).map((path) => [path, content])),
    Object.entries(outcomes).map(([path, error]) => ({ path, error })));
assert.deepEqual(await backend.downloadFiles(Object.keys(outcomes)),
    Object.entries({ ...outcomes, "/usr/x": "file_not_found" })
        .map(([path, error]) => ({ path, content: error ? null : content, error })));
await box.remove({ force: true });
await fails(backend.downloadFiles([file]), NotFoundError);

// Has the Claude Agent SDK work on a copy of the current folder, with Claude Code and all of its tools in a sandbox.
//
//     sandboxctl secret set anthropic
//     node claude-agent.ts "$(command -v claude)" "fix the failing test"
import { spawn } from "node:child_process";
import { realpathSync } from "node:fs";

import { query, type SpawnedProcess, type SpawnOptions } from "@anthropic-ai/claude-agent-sdk";
import { findSandboxctl, Sandbox } from "sandboxd";

// The SDK hands over this process's whole environment, keys included. Only the variables that it sets itself may pass.
const FORWARDED = [
    "CLAUDE_AGENT_SDK_VERSION", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_ENABLE_SDK_FILE_CHECKPOINTING",
    "CLAUDE_CODE_SDK_READS_SESSION_STATE", "CLAUDE_CODE_SDK_READS_STARTUP_MARKS", "CLAUDE_CODE_QUESTION_PREVIEW_FORMAT",
    "CLAUDE_CODE_QUESTION_EXTENDED", "CLAUDE_CODE_QUESTION_OPTIONAL_DESCRIPTIONS", "CLAUDE_CODE_ARGS_FROM_ENV",
];

/** The SDK wants a child process at once, and `sandboxctl exec` is one: it relays streams, signals and the exit status. */
function spawnIn(box: Sandbox, { command, args, cwd, env, signal }: SpawnOptions): SpawnedProcess {
    // Given a bare name, --env passes sandboxctl's own value, so no value shows in the list of processes.
    const variables = FORWARDED.filter((name) => env[name] !== undefined).map((name) => `--env=${name}`);
    return spawn(findSandboxctl(), ["exec", box.name, ...variables, "--", command, ...args],
        { cwd, env, signal, stdio: ["pipe", "pipe", "inherit"] });
}

const [program, prompt] = process.argv.slice(2);
if (!program || !prompt) throw new Error("give the path of the claude program, and a prompt");
const claude = realpathSync(program);

// The sandbox gets a placeholder for the key, and can reach no host but Anthropic's.
const box = await Sandbox.create({
    review: true,
    secrets: ["anthropic"],
    readOnly: [claude],
    env: { IS_SANDBOX: "1", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" },
});
try {
    const messages = query({
        prompt,
        options: {
            pathToClaudeCodeExecutable: claude,
            spawnClaudeCodeProcess: (options) => spawnIn(box, options),
            permissionMode: "bypassPermissions",
            allowDangerouslySkipPermissions: true,
        },
    });
    // The reply comes from the sandbox, so it is printed with its escape characters spelt out.
    for await (const message of messages) {
        if (message.type !== "result") continue;
        console.log(JSON.stringify(message.subtype === "success" ? message.result : message.errors));
    }
} finally {
    await box.close();
}
if (box.kept) console.log(`Read its changes with \`sandboxctl diff ${box.name}\`.`);

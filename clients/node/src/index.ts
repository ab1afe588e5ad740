// Sandboxes on this machine, through the sandboxd service.
//
//     await using box = await Sandbox.create({ template: "node" });
//     const result = await box.run(["npm", "test"]);
export * from "./errors.js";
export { Manager } from "./manager.js";
export { Monitor } from "./monitor.js";
export { Sandbox } from "./sandbox.js";
export { findSandboxctl } from "./sandboxctl.js";
export { bytesOf } from "./text.js";

export type { Command, CommandOptions, Commands, RunOptions, StreamOptions, TerminalOptions } from "./commands.js";
export type { Feed } from "./feed.js";
export type { Files, ReadOptions } from "./files.js";
export type { Callbacks, CommandHandle } from "./handle.js";
export type { BuildOptions, Images } from "./images.js";
export type { LogOptions } from "./log.js";
export type { CreateOptions, SetOptions } from "./options.js";
export type { Policy } from "./policy.js";
export type { Requests, Scope } from "./requests.js";
export type * from "./results.js";
export type { ApplyOptions, DiffOptions, DiscardOptions } from "./review.js";
export type {
    AllowOptions, DevcontainerOptions, ForkOptions, ListOptions, RemoveOptions, RuleOptions, VerifyOptions,
} from "./sandbox.js";
export type { Services } from "./services.js";
export type { Projects, SecretOptions, Secrets, Templates, Trash, Volumes } from "./stores.js";
export type { Terminal, TerminalSize } from "./terminal.js";
export type { UndoOptions } from "./undo.js";
export type { WaitOptions } from "./waiting.js";
export type { Watcher } from "./watcher.js";

// What the daemon keeps for a user beside sandboxes and images: secrets, volumes, templates, trust and the trash.
import { MANAGER } from "./bus/remote.js";
import * as values from "./bus/values.js";
import type { Variant } from "./bus/wire.js";
import { InvalidError } from "./errors.js";
import type { Project, SandboxInfo, Secret, Template, TrashEntry, Volume } from "./results.js";
import { Sandbox } from "./sandbox.js";
import { sandboxctl } from "./sandboxctl.js";
import { bytesOf, type Noticed, tell } from "./text.js";

/** Give `value` or `command`. `hosts` and `env` default to what the secret's name implies. */
export interface SecretOptions {
    value?: string | Uint8Array;
    /** A line for the shell, which prints the value. */
    command?: string;
    hosts?: values.OneOrMore<string>;
    env?: values.OneOrMore<string>;
}

/** Unlike a path, it is never quoted in an error. */
function secretValue(value: string | Uint8Array): Variant {
    return ["ay", Buffer.concat([bytesOf(value), Buffer.of(0)])];
}

/** Keys that a sandbox can use, but never read. No call returns a value. */
export class Secrets {
    async set(name: string, options: SecretOptions): Promise<Secret> {
        if (typeof options !== "object") throw new InvalidError("give the secret as { value }, or as { command }");
        const given = values.pack(options, {
            value: secretValue, command: values.path, hosts: values.texts, env: values.texts,
        });
        return MANAGER.call("SetSecret", { ...given, ...values.callerEnv() }, values.text(name));
    }

    list(): Promise<Secret[]> {
        return MANAGER.call("ListSecrets");
    }

    /** Deletes a secret, and takes it from running sandboxes. */
    async remove(name: string): Promise<void> {
        await MANAGER.call("RemoveSecret", {}, values.text(name));
    }
}

/** Folders that outlast sandboxes. */
export class Volumes {
    async create(name: string): Promise<void> {
        await MANAGER.call("CreateVolume", {}, values.text(name));
    }

    list(): Promise<Volume[]> {
        return MANAGER.call("ListVolumes");
    }

    /** Deletes a volume with its contents, unless a sandbox uses it. */
    async remove(name: string): Promise<void> {
        await MANAGER.call("RemoveVolume", {}, values.text(name));
    }
}

/** What sandboxes can start from. */
export class Templates {
    /** All of them, including broken ones. */
    list(): Promise<Template[]> {
        return MANAGER.call("ListTemplates", values.callerEnv());
    }

    /** Deletes a template that `saveTemplate` made, with its home. */
    async remove(name: string): Promise<void> {
        await sandboxctl("template", ["rm", name]);
    }
}

function placeOf(workspace: string | undefined): values.Options {
    return { ...values.pack({ workspace }, { workspace: values.path }), ...values.directory(), ...values.callerEnv() };
}

/** The .sandbox.conf of a project, by default of the current folder. */
export class Projects {
    async review(workspace?: string): Promise<Project> {
        return MANAGER.call("ReviewProject", placeOf(workspace));
    }

    /** Lets the file take effect, if it is still the one that `review` gave. */
    async trust({ workspace, hash }: { workspace?: string; hash: string }): Promise<void> {
        await MANAGER.call("TrustProject", { hash: values.text(hash), ...placeOf(workspace) });
    }

    async revoke(workspace?: string): Promise<void> {
        await MANAGER.call("TrustProject", { revoke: values.flag(true), ...placeOf(workspace) });
    }
}

/** What was removed or discarded. An entry's ID will do for its name. */
export class Trash {
    /** Oldest first. */
    list(): Promise<TrashEntry[]> {
        return MANAGER.call("ListTrash");
    }

    /** Makes a stopped sandbox of the latest entry with that name. Closing it leaves it as it is. */
    async restore(name: string, newName?: string): Promise<Sandbox> {
        const given = values.pack({ name: newName }, { name: values.text });
        const restored = await MANAGER.call<SandboxInfo & Noticed>("RestoreTrash", given, values.text(name));
        tell(restored);
        return Sandbox.from(restored);
    }

    /** Deletes the entries with that name for good. */
    async remove(name: string): Promise<void> {
        // To the daemon, no name means all.
        if (!name) throw new InvalidError("give an entry's name or ID, or call empty() to delete every entry");
        await MANAGER.call("EmptyTrash", {}, values.text(name));
    }

    /** Deletes every entry for good. */
    async empty(): Promise<void> {
        await MANAGER.call("EmptyTrash", {}, values.text(""));
    }
}

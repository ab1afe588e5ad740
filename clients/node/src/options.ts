// The options that make a sandbox, and those that change one. docs/commands.md describes them.
import {
    callerEnv, directory, flag, labels, listed, type OneOrMore, type Options, pack, path, paths, type Table, text, texts,
    type Variables, variables,
} from "./bus/values.js";
import { InvalidError } from "./errors.js";

/** Sizes and times are written as on the command line, such as "4G" and "1h". */
export interface Settings {
    template?: string;
    workspace?: string;
    labels?: Readonly<Record<string, string>>;
    env?: Variables;
    network?: string;
    allow?: OneOrMore<string>;
    deny?: OneOrMore<string>;
    ask?: OneOrMore<string>;
    allowPush?: OneOrMore<string>;
    secrets?: OneOrMore<string>;
    sshKeys?: OneOrMore<string>;
    publish?: OneOrMore<number | string>;
    hostPorts?: OneOrMore<number>;
    volumes?: OneOrMore<string>;
    hide?: OneOrMore<string>;
    allowUnsafePaths?: boolean;
    nested?: boolean;
    devices?: OneOrMore<string>;
    gpu?: boolean;
    allow32Bit?: boolean;
    isolation?: "namespaces" | "gvisor" | "vm";
    containers?: boolean;
    memory?: string | number;
    cpus?: number;
    tasks?: number;
    disk?: string | number;
    autoStop?: string;
    autoArchive?: string;
    autoDelete?: string;
    maxLifetime?: string;
}

export interface CreateOptions extends Settings {
    name?: string;
    /** It stays when it is closed, and when this process ends. */
    persistent?: boolean;
    /** Whether a persistent sandbox that exists is resumed, as it is by default, or is a ConflictError. */
    resume?: boolean;
    review?: boolean;
    readOnlyWorkspace?: boolean;
    /** It shares no project, and has a /workspace of its own. */
    noWorkspace?: boolean;
    checkpoints?: boolean;
    readOnly?: OneOrMore<string>;
    readWrite?: OneOrMore<string>;
    image?: string;
}

/** Lists and objects add to what the sandbox has. False takes back `nested`, `gpu` or `allow32Bit`. */
export interface SetOptions extends Settings {
    /** Such as "env=NAME" or "label=KEY". */
    unset?: OneOrMore<string>;
}

const SETTINGS: Table<Settings> = {
    template: text, workspace: path, labels: ["label", labels], env: variables, network: text, allow: texts, deny: texts,
    ask: texts, allowPush: texts, secrets: ["secret", texts], sshKeys: ["ssh-key", texts], publish: texts,
    hostPorts: ["host-port", texts], volumes: ["volume", paths], hide: paths, allowUnsafePaths: flag, nested: flag,
    devices: ["device", paths], gpu: flag, allow32Bit: ["allow-32-bit", flag], isolation: text, containers: flag,
    memory: text, cpus: text, tasks: text, disk: text, autoStop: text, autoArchive: text, autoDelete: text,
    maxLifetime: text,
};

export function creation({ persistent = false, resume = persistent, ...options }: CreateOptions): Options {
    if (resume && !persistent) throw new InvalidError("only a persistent sandbox can be resumed: add persistent");
    const given = pack(options, {
        ...SETTINGS, name: text, review: flag, readOnlyWorkspace: flag, noWorkspace: flag, readOnly: paths, readWrite: paths,
        checkpoints: ["no-checkpoints", (wanted) => flag(!wanted)], image: text,
    });
    return { ...given, resume: flag(resume), ephemeral: flag(!persistent), ...directory(), ...callerEnv() };
}

export function change({ unset, ...options }: SetOptions): Options {
    const switches = { "nested": options.nested, "gpu": options.gpu, "allow-32-bit": options.allow32Bit };
    const switchedOff = Object.entries(switches).filter(([, wanted]) => wanted === false).map(([key]) => key);
    const given = pack(options, SETTINGS);
    const relative = given.workspace ?? given.device;
    return { ...given, unset: paths([...listed(unset), ...switchedOff]), ...(relative && directory()), ...callerEnv() };
}

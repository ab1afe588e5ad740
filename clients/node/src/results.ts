// What calls return. Times are in Unix seconds. Later releases may add fields.

/** The keys of the command line's JSON that have no type here, in camelCase. */
type Details = Record<string, unknown>;

export interface SandboxInfo extends Details {
    name: string;
    id: string;
    /** Its D-Bus object. */
    path: string;
    state: string;
    labels: Record<string, string>;
    template?: string;
    /** Undefined if it shares no project. */
    workspace?: string;
    workspaceMode?: string;
    network?: string;
    isolation?: string;
    image?: string;
    ephemeral?: boolean;
    weakened?: string[];
    /** Why it is damaged. */
    problem?: string;
}

export interface StopResult {
    /** A temporary sandbox had unapplied changes, and so wasn't removed. */
    kept: boolean;
    /** The risky files that changed in a directly shared workspace. */
    risky: Change[];
}

/** A connection that was blocked. `rule` would allow it, if any rule can. */
export interface Denial {
    host: string;
    /** 0 if the lookup of its name was blocked. */
    port: number;
    reason: string;
    rule?: string;
}

export interface Logs {
    stdout: string;
    stderr: string;
    /** Earlier output is missing. */
    truncated: boolean;
}

export interface CommandResult extends Logs {
    exitCode: number;
    /** "exited", "signal" or "timeout". */
    reason: string;
    stdoutBytes: Buffer;
    stderrBytes: Buffer;
    denied: Denial[];
    limits: string[];
}

/** A command's result on the diff with this hash. It ran without the ignored `lackedPaths` and the `lackedVariables`. */
export interface Verification extends CommandResult {
    passed: boolean;
    hash: string;
    lackedPaths: string[];
    lackedVariables: string[];
}

/** A piece of a command's output, which need not be a whole line. */
export interface Output {
    stream: "stdout" | "stderr";
    text: string;
}

export interface CommandInfo {
    id: number;
    command: string;
    state: string;
    exitCode?: number;
    service?: string;
}

export interface Service {
    name: string;
    command: string;
    state: string;
    /** Of its last run, while it waits for the next. */
    exitCode?: number;
}

export interface FileInfo {
    name: string;
    path: string;
    type: "file" | "dir" | "link" | "other";
    size: number;
    mode: number;
    modified: number;
    /** Where a link points. */
    target?: string;
}

export interface FileEvent {
    /** "overflow" means that events were lost. */
    type: "create" | "modify" | "delete" | "overflow";
    path: string;
}

export interface Port {
    port: number;
    hostPort?: number;
    listening: boolean;
}

export interface Host {
    host: string;
    port: number;
    verdict: string;
    reason?: string;
    count: number;
    sent: number;
    received: number;
}

export interface PolicyRule {
    kind: string;
    value: string;
    origin: string;
    note?: string;
}

export interface Verdict extends Details {
    allowed: boolean;
    verdict: string;
    explanation: string;
    rule?: string;
}

export interface Suggestion {
    kind: string;
    rule: string;
    /** "used" or "blocked". */
    state: string;
}

export interface Snapshot {
    label: string;
    created: number;
    /** False if it holds only the home. */
    workspace: boolean;
    /** It holds a VM's processes. */
    memory: boolean;
}

export interface Change {
    path: string;
    /** "added", "modified", "deleted" or "renamed". */
    status: string;
    renamedFrom?: string;
    risky: boolean;
    reason?: string;
}

/** Only a diff counts lines. */
export interface CountedChange extends Change {
    added: number;
    deleted: number;
    binary: boolean;
}

export interface Diff {
    /** The first 10,000 of `count`. */
    files: CountedChange[];
    count: number;
    /** How many ignored files have changed. */
    ignored: number;
    hash: string;
    /** The refs that have new commits. */
    commits: string[];
    /** An apply was interrupted, and the next one finishes it. */
    interrupted: boolean;
    patch: Buffer;
}

export interface PathReason {
    path: string;
    reason: string;
}

export interface ApplyResult {
    files: Change[];
    count: number;
    /** The risky files that were left out. */
    held: Change[];
    /** If there are any, nothing was changed. */
    conflicts: PathReason[];
    /** The files that were saved in the project meanwhile, and so left out. */
    skipped: string[];
    /** The branches that got the sandbox's commits. */
    branches: string[];
    /** Your own branches that were fast-forwarded. `notices` say why one wasn't. */
    forwarded: string[];
    notices: string[];
    /** It finished an apply that had been interrupted, instead of making a new one. */
    resumed: boolean;
}

export interface Checkpoint {
    id: number;
    time: number;
    reason: string;
    size: number;
    sandbox: string;
}

export interface UndoResult extends Details {
    checkpoint?: Checkpoint;
    count: number;
    files: { path: string; action: string }[];
    /** The checkpoint from just before the undo. */
    saved?: number;
    failures?: number;
    lost?: PathReason[];
}

export interface LogEntry {
    event: string;
    time: number;
    message: string;
    fields: Details;
}

export interface Report extends Details {
    sandbox: Details;
    time: number;
    gaps: { part: string; reason: string }[];
    timeline: Details[];
    files: Details[];
    verified: string;
    denials: Details[];
    hosts: Host[];
    commands: Details[];
    policy: PolicyRule[];
}

/** A connection or an HTTP request that waits for your answer. */
export interface Request extends Details {
    id: string;
    sandbox: string;
    target: string;
    host: string;
    port: number;
    program: string;
    command: string;
    expires: number;
}

export interface Secret {
    name: string;
    hosts: string[];
    env: string[];
    source: string;
    updated: number;
    sandboxes: string[];
}

export interface Image extends Details {
    name: string;
    digest: string;
    size: number;
    created: number;
}

export interface Volume {
    name: string;
    sandboxes: string[];
}

export interface TrashEntry {
    name: string;
    id: string;
    kind: string;
    holds: string;
    workspace?: string;
    time: number;
    expires: number | null;
    size: number;
}

export interface Template {
    name: string;
    description?: string;
    path?: string;
    allow?: string[];
    /** Why it is broken. */
    error?: string;
}

/** A project's .sandbox.conf. */
export interface Project {
    workspace: string;
    path: string;
    text: string;
    hash: string;
    trusted: boolean;
    /** The lines that need trust. */
    widens: string[];
}

export interface Finding {
    name: string;
    /** "ok", "warning" or "failed". */
    status: string;
    detail: string;
    advice?: string;
}

// The parts of the daemon's replies that the extension reads. The interface files in dbus/ describe them all.

/** A path, which ends in a NUL and need not be UTF-8. In sandboxctl's JSON it is a string. */
export type Bytes = Buffer | string;

export interface Sandbox {
    name: string;
    id: string;
    path: string;
    state: string;
    template?: string;
    workspace?: Bytes;
    "workspace-mode"?: string;
    network?: string;
    isolation?: string;
    problem?: string;
    ephemeral?: boolean;
    weakened?: string[];
    notices?: string[];
}

export interface Request {
    id: string;
    sandbox: string;
    target: string;
    program: string;
    command: string;
    expires: number;
}

export type Answer = "once" | "run" | "always" | "reject";

export interface Template {
    name: string;
    description?: string;
    error?: string;
}

export interface Finding {
    path: Bytes;
    reason?: string;
}

export interface Change extends Finding {
    status: string;
    from?: Bytes;
    risky: boolean;
    binary?: boolean;
    added?: number;
    deleted?: number;
}

export interface Diff {
    hash: string;
    count: number;
    ignored: number;
    files: Change[];
    commits: { ref: string }[];
    interrupted: boolean;
}

export interface Applied {
    count: number;
    held?: Finding[];
    conflicts?: Finding[];
    skipped?: Bytes[];
    branches?: { branch: string }[];
    resumed?: boolean;
}

export interface Stopped {
    kept?: boolean;
    risky?: Finding[];
}

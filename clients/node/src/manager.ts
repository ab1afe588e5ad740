// The way to all that belongs to no sandbox.
import { MANAGER } from "./bus/remote.js";
import { directory } from "./bus/values.js";
import { Images } from "./images.js";
import { type LogOptions, readLog } from "./log.js";
import { Requests } from "./requests.js";
import type { Checkpoint, Finding, LogEntry, PolicyRule, UndoResult } from "./results.js";
import { sandboxctlJson } from "./sandboxctl.js";
import { Projects, Secrets, Templates, Trash, Volumes } from "./stores.js";
import { checkpoints, undo, type UndoOptions } from "./undo.js";

/** It holds nothing, and needs no closing. */
export class Manager {
    readonly secrets: Secrets = new Secrets();
    readonly requests: Requests = new Requests();
    readonly images: Images = new Images();
    readonly volumes: Volumes = new Volumes();
    readonly trash: Trash = new Trash();
    readonly templates: Templates = new Templates();
    readonly projects: Projects = new Projects();

    /** Checks that sandboxes work on this machine. A failed check is a finding like any other. */
    doctor(): Promise<Finding[]> {
        return sandboxctlJson("doctor", [], { worstStatus: 1 });
    }

    /** The administrator's rules. */
    policy(): Promise<PolicyRule[]> {
        return MANAGER.call("ListPolicy");
    }

    /** The audit trail of every sandbox that has had that name, or the name of the current folder's. */
    log(name?: string, options: LogOptions = {}): Promise<LogEntry[]> {
        return readLog({ name }, options);
    }

    /** Those of that sandbox's workspace, even if it is removed, or of the current folder. Oldest first. */
    checkpoints(name?: string): Promise<Checkpoint[]> {
        return checkpoints(name);
    }

    /** Takes that folder back to a checkpoint, without asking. Relative paths start at the current folder. */
    undo(name?: string, options: UndoOptions = {}): Promise<UndoResult> {
        return undo(name, options, directory());
    }
}

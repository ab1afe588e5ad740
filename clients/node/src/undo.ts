// The checkpoints of a directly shared folder. They outlast sandboxes, so the daemon finds them by a name.
import { MANAGER } from "./bus/remote.js";
import * as values from "./bus/values.js";
import { UndoError } from "./errors.js";
import type { Checkpoint, UndoResult } from "./results.js";
import type { Selection } from "./review.js";

export interface UndoOptions extends Selection {
    /** The checkpoint's ID; by default, that of the last one that differs. */
    to?: number;
    dryRun?: boolean;
}

export async function checkpoints(name: string | undefined): Promise<Checkpoint[]> {
    return MANAGER.call("ListCheckpoints", values.directory(), values.name(name));
}

export async function removeCheckpoint(name: string, id: number | "all"): Promise<void> {
    const which = id === "all" ? { all: values.flag(true) } : { id: values.number(id) };
    await MANAGER.call("RemoveCheckpoints", which, values.name(name));
}

export async function undo(name: string | undefined, options: UndoOptions, place: values.Options = {}): Promise<UndoResult> {
    const given = values.pack(options, { paths: values.selection, to: values.number, dryRun: values.flag });
    const reply = await MANAGER.call<Partial<UndoResult>>("Undo", { ...given, ...place }, values.name(name));
    const result = { count: 0, files: [], ...reply };
    const [lost] = result.lost ?? [];
    if (result.failures) {
        throw new UndoError(`${result.failures} files could not be restored, as result.failed shows: close the programs `
            + "that write to them, and undo again with the same `to`", result);
    }
    if (lost && !options.dryRun) {
        throw new UndoError(`'${lost.path}' is gone, and the checkpoint left it out: all else is restored, and result.lost `
            + "lists what you need from elsewhere", result);
    }
    return result;
}

// Asks the user about connections that wait.
import { Manager, type Monitor, NotFoundError, type Request, type Scope } from "sandboxd";
import type * as vscode from "vscode";

import { inert, shorten } from "../text";
import { RequestRow } from "./list";
import { command, confirm, guarded, inform, pick, warn } from "./ui";

const SHOWN_LIMIT = 3;
// VS Code cuts a long notification, and nobody should approve what was cut.
const TARGET_LIMIT = 300;
// Reject comes first, since Enter presses it.
const ANSWERS = {
    "Reject": "reject", "Allow Once": "once", "Until It Stops": "run", "Always": "always",
} satisfies Record<string, Scope | "reject">;
const BUTTONS = Object.keys(ANSWERS) as (keyof typeof ANSWERS)[];

async function send(request: Request, button: keyof typeof ANSWERS | undefined): Promise<void> {
    if (!button) return;
    const { requests } = new Manager();
    const answer = ANSWERS[button];
    try {
        await (answer === "reject" ? requests.reject(request.id) : requests.approve(request.id, answer));
    } catch (error) {
        if (!(error instanceof NotFoundError)) throw error;
        inform("That request no longer waits, so your answer changed nothing.");
    }
}

async function askInDialog(request: Request): Promise<void> {
    const lines = [request.target, "", `The program calls itself: ${shorten(request.command || request.program, 300)}`];
    await send(request, await confirm(`Allow this for the sandbox '${request.sandbox}'?`, lines, ...BUTTONS));
}

/** The program comes last, since it chooses its own name. */
async function notify(request: Request): Promise<void> {
    const { sandbox, target, program } = request;
    if (inert(target).length <= TARGET_LIMIT) {
        const message = `The sandbox '${sandbox}' asks for ${target}. Program: ${shorten(program, 60)}`;
        await send(request, await warn(message, ...BUTTONS));
    } else if (await warn(`The sandbox '${sandbox}' has a request that is too long to show here.`, "Show")) {
        await askInDialog(request);
    }
}

function notifyOfRequests(monitor: Monitor): void {
    const told = new Map<string, { open: boolean; expires: number }>();
    const update = (): void => {
        // A restarted daemon lists a request again only after a moment, so it is remembered until it runs out.
        for (const [id, { expires }] of told)
            if (expires * 1000 < Date.now() && !monitor.requests.some((request) => request.id === id)) told.delete(id);
        const open = monitor.requests.filter(({ id }) => told.get(id)?.open).length;
        for (const request of monitor.requests.filter(({ id }) => !told.has(id)).slice(0, Math.max(SHOWN_LIMIT - open, 0))) {
            const notice = { open: true, expires: request.expires };
            told.set(request.id, notice);
            void guarded(() => notify(request)).then(() => {
                notice.open = false;
                update();
            });
        }
    };
    monitor.on("change", update);
}

export function askForApprovals(monitor: Monitor): vscode.Disposable {
    notifyOfRequests(monitor);
    return command("answer", async (row) => {
        if (!(row instanceof RequestRow) && monitor.requests.length === 0) throw new Error("no request is waiting");
        const request = row instanceof RequestRow
            ? row.request
            : await pick("Choose a request", monitor.requests.map((one) => [one.target, one.sandbox, one]));
        if (request) await askInDialog(request);
    });
}

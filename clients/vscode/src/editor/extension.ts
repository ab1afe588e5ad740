import { Monitor } from "sandboxd";
import type * as vscode from "vscode";

import { askForApprovals } from "./approvals";
import { offerLifecycle } from "./lifecycle";
import { showList } from "./list";
import { ReviewView } from "./review-view";
import { offerTerminals } from "./terminal";

export function activate({ subscriptions }: vscode.ExtensionContext): void {
    const monitor = new Monitor();
    const reviews = new ReviewView(monitor);
    subscriptions.push({ dispose: () => monitor.close() }, reviews, showList(monitor), askForApprovals(monitor),
        offerLifecycle(monitor, reviews), offerTerminals());
}

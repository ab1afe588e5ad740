/* Takes init from root in the host's file system to the owner in the sandbox's, as the daemon's requests describe,
 * and then serves what that confinement needs while it runs: the screen, repeated calls, the guard and the spare. */
#pragma once

#include "common/protocol/wire.h"

/* Requests, in the order in which they come. "prepare" does ahead what needs no plan, and may be left out. */
bool confine_handle_prepare(Wire *request, Wire *reply, GError **error);
bool confine_handle_mount(Wire *request, Wire *reply, GError **error);
/* After a failure init is half confined, and must exit. */
bool confine_enter(Wire *request, Wire *reply, GError **error);

bool confine_is_entered(void);
/* Whether it is entered, and any guard is in place and any virtual machine has booted, so that commands may run. */
bool confine_is_complete(void);

void confine_prepare(void);
/* Tells the daemon of the packets that the ruleset has rejected. */
void confine_report_blocked(void);

/* Init's children, each in a scope of its own before it runs anything. A scope takes longer than all the rest of a
 * command's start, so a spare child waits in the next one. These wait, in a fiber; the caller holds the lock. */
#pragma once

#include "common/protocol/wire.h"
#include "service/model/sandbox.h"

/* Init's reply to the request for a command. Its child is then held, and pid is 0, with an error, if it must not run.
 */
Wire *child_obtain(Sandbox *sandbox, GVariant *request, pid_t *pid, GError **error);

/* The spare counts as a task, so a sandbox with few of them keeps none. */
bool spare_fits(const UnitLimits *limits);
/* uid is the one that init has now. A failure only makes the next command slower. */
void spare_park(Sandbox *sandbox, uid_t uid, const char *const *devices);
/* These two don't wait. The first leaves a short command the time to end, and the second says that one has. */
void spare_park_soon(Sandbox *sandbox);
void spare_hurry(Sandbox *sandbox);

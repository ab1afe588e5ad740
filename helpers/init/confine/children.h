/* Where spawn gets its children under namespaces. The daemon must move each to a scope, so each first sends a byte on
 * a socket of the daemon's, the report socket, to which the kernel adds its host PID. Making a scope is slow, so one
 * child, the spare, is forked ahead and parked in a scope until it becomes the next command. */
#pragma once

#include "common/protocol/wire.h"
#include "common/spawn/processes.h"
#include "helpers/init/confine/syscalls.h"

extern const ChildSupplier children_supplier;

/* These two enclose the start of a command. The first takes the request's report socket, and the second returns
 * whether the command got the spare. */
void children_begin_exec(Wire *request);
bool children_end_exec(void);

/* Forks the spare. Its PID is held, as a command's is, until the daemon parks it for a command's ID, or rejects it. */
bool spare_start(Wire *request, Wire *reply, GError **error);
bool spare_park(Wire *request, Wire *reply, GError **error);
/* Gives the spare away, if it was parked for that ID. */
bool spare_take(guint64 id, Child *child);
/* 0 if none is parked. */
guint64 spare_id(void);

/* One that was forked as root follows init into its confinement, or is killed. Without a user, it can't follow. */
void spare_confine_begin(GVariant *user, SyscallsKind kind);
void spare_confine_end(void);

void spare_forget_daemon(void);
void spare_prepare(void);
void spare_reap(void);

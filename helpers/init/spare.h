/* The child that waits, in a scope that is ready, to become the next command. */
#pragma once

#include "common/protocol/wire.h"
#include "helpers/init/child.h"

/* How long a request of a daemon that has gone may still be on its way to systemd. */
#define ORPHAN_HOLD (2 * SECONDS)

/* Forks it for the command with the request's ID. Its PID is held, as a command's is, until the daemon's verdict. */
bool spare_start(Wire *request, Wire *reply, GError **error);
bool spare_park(Wire *request, Wire *reply, GError **error);
/* Hands it over, if it is for that command and alive. */
bool spare_take(guint64 id, Child *child);
/* 0 if none is parked. */
guint64 spare_id(void);
bool spare_is(pid_t pid);

/* One that was forked as root follows init, or is killed. Without a user, it can't follow. */
void spare_confine_begin(GVariant *user, SyscallsKind kind);
void spare_confine_end(void);

void spare_forget_daemon(void);
void spare_prepare(void);
void spare_reap(void);

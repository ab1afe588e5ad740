/* Runs a command of the daemon's own in a sandbox, to its end. What it prints is untrusted. */
#pragma once

#include "common/base/bytes.h"
#include "service/model/operation.h"
#include "service/model/request.h"

typedef struct {
    const char *const *argv;
    bool root;
    guint64 timeout; /* in microseconds */
    Bytes input;
    const Operation *operation; /* can cancel it; may be NULL */
    size_t kept;                /* how much of the end of its stdout */

    /* Results. */
    GString *output; /* one that the caller provides */
    int status;
    bool blocked; /* the network refused it something */
} InsideCommand;

/* Fails only if it could not be started. The caller doesn't hold the lock. */
bool inside_run(Sandbox *sandbox, const Caller *caller, InsideCommand *command, GError **error);

/* Long work on a sandbox, which a client can follow and cancel: a Job1 object on the bus. */
#pragma once

#include "common/protocol/wire.h"
#include "service/model/sandbox.h"

struct Operation {
    unsigned number;
    const char *kind; /* "archive", "restore" or "prepare" */
    char *phase;
    guint64 done;
    guint64 total;
    int worker; /* its socket, while one runs */
    bool cancelled;
    bool finished;
    GError *error;
    FiberCond ended;
    Operation *earlier;
};

/* Becomes the sandbox's latest operation. */
Operation *operation_begin(Sandbox *sandbox, const char *kind);
/* NULL unless it is among the sandbox's last few. */
Operation *operation_find(const Sandbox *sandbox, guint64 number);
Operation *operation_ref(Operation *operation);
void operation_unref(Operation *operation);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Operation, operation_unref)
/* error is NULL for success. */
void operation_finish(const Sandbox *sandbox, Operation *operation, const GError *error);
void operation_progress(Operation *operation, GVariant *report);
void operation_cancel(Operation *operation);
bool operation_wait(Operation *operation, GError **error);
GVariant *operation_describe(const Operation *operation);

/* The kind of the sandbox's unfinished operation; NULL if it has none. */
const char *operation_under_way(const Sandbox *sandbox);
char *operation_bus_path(const Sandbox *sandbox);

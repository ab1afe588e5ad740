/* A worker is a process that does one job for the daemon, and exits. This starts one and waits for its reply in a
 * fiber. Unless a job names another program, its name decides between sandbox-planner and sandbox-worker. */
#pragma once

#include "service/model/operation.h"

/* A question to polkit that is still open. */
typedef struct {
    Subtask asking;
    GError *refusal;
} Permission;

typedef struct {
    const char *name;
    uid_t user;        /* whom it is charged to */
    GVariant *request; /* sunk if floating */
    const Fds *fds;
    gint64 timeout;       /* 0 for none */
    const char *program;  /* another program, which runs in a scope of the user's; may be NULL */
    bool asks_for_scope;  /* that program gets its scope only if it asks, which spares a short job the wait */
    Operation *operation; /* receives its progress, and can cancel it */
    GPtrArray *events;    /* receives the Wire messages that come before the reply */
    Permission *needed;   /* before the worker may run a program of the user's */
} Job;

/* Waits for the answer. NULL counts as allowed. */
bool permission_await(Permission *permission, GError **error);
/* The body of the worker's reply. */
GVariant *workers_run(const Job *job, GError **error);
/* Whether a few planners and workers wait for their jobs, since loading a program takes longer than most of those. */
void workers_keep_ready(bool keep);
/* Deletes one of the daemon's own folders. */
bool workers_delete(const char *path, GError **error);
/* systemd keeps a scope for good if its process died just as it was moved, as when the daemon was killed. */
void workers_reconcile(void);

/* The dispatcher of a program that does one job for the daemon, and exits. Such a program starts as root, and its table
 * of jobs says whom each job runs as. The dispatcher finds the owner, runs the job's root step if it has one, takes on
 * the declared identity, and only then calls the job. If any of that fails, the job is not called. */
#pragma once

#include "common/protocol/tasks.h"

/* These start at 1, so that a row that names none is refused. */
typedef enum {
    RUN_AS_ROOT = 1,
    /* For good, and without capabilities. */
    RUN_AS_OWNER,
    /* With CAP_SYS_ADMIN in reserve, which the job switches on with privilege_raise(). */
    RUN_AS_OWNER_WITH_RESERVE,
} RunAs;

/* What a job and its root step are given. */
typedef struct {
    Wire *message;     /* for its descriptors */
    GVariant *request; /* the body of the message */
    GVariant *owner;   /* has "uid", "gid" and "groups"; NULL if the row has no find_owner */
    int folder;        /* one that the root step has opened for the job, or -1; the dispatcher closes it */
    void *prepared;    /* anything else that the root step leaves; the job frees it */
} JobContext;

/* A row of the table. */
typedef struct {
    const char *name;
    RunAs runs_as;
    /* One of the account_*() functions. Only a job that runs as root may do without. */
    GVariant *(*find_owner)(GVariant *request, GError **error);
    /* What must be done as root first; may be NULL. */
    bool (*root_step)(JobContext *job, GError **error);
    /* Returns the body of the reply, or NULL. */
    GVariant *(*run)(JobContext *job, GError **error);
} JobSpec;

typedef struct {
    const char *name;
    const JobSpec *jobs; /* ends with a NULL name */
    /* For one that writes from a scope of its own, which outlives the daemon: the next must find nothing writing. */
    bool ends_with_daemon;
} JobProgram;

/* Receives the daemon's request, does the job, replies and exits. */
G_NORETURN void dispatch_serve(const JobProgram *program);
/* Does the job that the message names. Returns the body of the reply, or NULL. */
GVariant *dispatch_run(const JobProgram *program, Wire *message, GError **error);

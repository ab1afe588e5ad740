/* The frame of a program that does one job for the daemon, and exits. */
#pragma once

#include "common/protocol/wire.h"

#define TASK_FD 3

typedef struct {
    const char *name;
    /* Returns the body of the reply, or NULL. */
    GVariant *(*run)(Wire *request, GError **error);
} Task;

/* tasks ends with a NULL name. If prepare, which may be NULL, returns false, the job isn't done. */
G_NORETURN void tasks_serve(const char *program, const Task *tasks, bool (*prepare)(const Wire *request));

/* Finds the sandbox that a request means or makes it, and starts it. */
#pragma once

#include "service/sandbox.h"

#define ACTION_CREATE "org.sandboxd.create"
#define ACTION_WEAKEN "org.sandboxd.weaken"
#define ACTION_MANAGE_OTHERS "org.sandboxd.manage-others"

typedef struct {
    const Caller *caller;
    GVariant *options;
    /* Asked for each polkit action that turns out to be needed. */
    bool (*authorize)(void *data, const char *action, GError **error);
    void *data;
} Request;

typedef struct {
    Request request;

    /* Results. */
    GStrv notices;
    bool created;
    int lease; /* for a throwaway sandbox, which lasts as long as this stays open */
} Creation;

Sandbox *sandbox_create(Creation *creation, GError **error);
/* The templates that the caller has, as aa{sv}. */
GVariant *templates_describe(const Caller *caller, GVariant *options, GError **error);
/* Runs the job "plan" or "templates" as the caller. With options_only, it only settles the options' spelling. */
GVariant *planner_ask(const char *job, const Caller *caller, GVariant *options, bool options_only, GError **error);

/* What every job begins with. Root opens the folder's store, and nothing else: then the process becomes the owner. */
#pragma once

#include "common/system/dispatch.h"
#include "common/trees/project.h"
#include "helpers/checkpoints/history.h"

typedef struct {
    GVariant *request;
    const char *workspace;
    int store;
    Packs *packs;
    History history;
    Project *project;
    bool stores; /* whether contents are kept, and not only measured */
    int scope_asked;
} Session;

/* The root step of every job. */
bool root_open_store(JobContext *job, GError **error);
void session_begin(Session *session, JobContext *job, bool stores);
/* Waits for the scope, if one was asked for. */
void session_clear(Session *session);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Session, session_clear)
/* Has the process moved to a scope of its user's, while it carries on. A small job is over before one could be made. */
void session_ask_for_scope(Session *session);
/* The absolute path of an area. */
const char *session_area_path(const Session *session, const char *area);
/* An O_PATH descriptor of it, by a path without links; -1 with errno. */
int session_open_area(const Session *session, const char *area);
/* For a failure of the packs, from errno. Always false. */
bool store_error(GError **error);
/* Whether git ignores a file of the workspace, by its own name or that of a folder above it. */
bool path_is_ignored(Project *project, int top, const char *path);

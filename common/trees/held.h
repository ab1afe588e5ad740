/* What a sandbox has written to git's folders, and the host has not been given: its private store, as changes to the
 * host's files. Call these as the owner. */
#pragma once

#include "common/trees/node.h"
#include "common/trees/project.h"

typedef struct {
    char *path; /* from the workspace, or absolute if it lies outside */
    char *place;
    char *file; /* from the place */
    const char *part;
    Node old; /* settings are without their logins */
    Node new;
    const char *reason;
} Held;

/* The Held items, sorted by path. store may be -1. */
GPtrArray *held_list(int store, Project *project, const char *workspace);
/* Whether it is a file of the project's, and no part of what git or husky keep for themselves. */
bool held_is_work(const Held *held);
/* Gives the host one of them. */
bool held_apply(int store, const Held *held, GError **error);
void held_discard(int store, const Held *held);

/* Makes a sandbox's trees, and describes them for the jobs that mount them. */
#pragma once

#include "service/model/request.h"
#include "service/model/workers.h"
#include "service/storage/layers.h"

/* It has no upper folder yet. */
Tree *tree_new(const char *name, const char *path, const char *const *layers);
/* Puts a copy in the record, with an upper folder that is new, and so empty. */
void tree_install(Sandbox *sandbox, const Tree *tree);
/* For overlay_open(): what the sandbox sees, or the base. Floating; NULL for a tree of NULL. */
GVariant *tree_view(const Sandbox *sandbox, const Tree *tree, bool base);
/* Deletes the folders that the record no longer names. */
void trees_sweep(const Sandbox *sandbox);

/* Runs a job of sandbox-trees, and sinks request. */
GVariant *trees_run(Sandbox *sandbox, const char *job, GVariant *request, const Fds *fds, GError **error);

/* Adds a frozen copy of the sandbox's project, as that is now. It needs a LayerHold. */
bool trees_add_project(GPtrArray *trees, Sandbox *sandbox, const Caller *caller, GPtrArray *notices, GError **error);
/* Gives the sandbox a reviewed workspace on such a copy. */
bool trees_freeze_project(Sandbox *sandbox, const Caller *caller, GPtrArray *notices, GError **error);

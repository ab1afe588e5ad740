/* The parts of a sandbox that lie on layers: "home", an image's "root", a reviewed workspace ("work"), and that
 * workspace's repository if it is elsewhere ("git"). Each is a dictionary in the record's "trees", of "name", "path",
 * "layers" and "upper", the folder with its own changes. A reviewed one also has "base", the layers that it is compared
 * with. A home that is not listed is a plain folder. */
#pragma once

#include "service/model/request.h"
#include "service/model/workers.h"
#include "service/storage/layers.h"

/* NULL if it has none of that name. */
GVariant *tree_get(const Sandbox *sandbox, const char *name);
/* Sinks tree, which is NULL to take it away. */
void tree_put(Sandbox *sandbox, const char *name, GVariant *tree);
/* A floating copy with an upper folder that is new, and so empty. */
GVariant *tree_renewed(GVariant *tree);
/* For overlay_open(): what the sandbox sees, or the base. Floating; NULL for a tree of NULL. */
GVariant *tree_view(const Sandbox *sandbox, GVariant *tree, bool base);
/* Deletes the folders that the record no longer names. */
void trees_sweep(const Sandbox *sandbox);

bool trees_have_project(GPtrArray *trees);
bool sandbox_is_reviewed(const Sandbox *sandbox);
/* For project_new(). Floating. */
GVariant *project_about(const Sandbox *sandbox);
/* The owner's identity, with the groups that a calling owner has now. Floating. */
GVariant *owner_identity(const Sandbox *sandbox, const Caller *caller);
/* The same from a dictionary with the "gid". */
GVariant *user_identity(uid_t owner, GVariant *user, const Caller *caller);
/* Runs a job of sandbox-trees, and sinks request. */
GVariant *trees_run(Sandbox *sandbox, const char *job, GVariant *request, const Fds *fds, GError **error);

/* Keeps a running sandbox's commands from writing, for as long as it is held. These nest. The caller holds the lock. */
typedef Sandbox Stillness;
Stillness *stillness_begin(Sandbox *sandbox, GError **error);
void stillness_end(Stillness *sandbox);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stillness, stillness_end)

/* These need a LayerHold. */

/* Gives the sandbox a reviewed workspace, on a frozen copy of its project as that is now. */
bool trees_freeze_project(Sandbox *sandbox, const Caller *caller, GPtrArray *notices, GError **error);
/* Its trees, or only its home and root, as they are now, each wholly in layers that are on disk. The caller holds the
 * lock. */
GPtrArray *trees_capture(Sandbox *sandbox, bool only_own, GError **error);
/* The same for a reviewed workspace and its repository alone. */
GPtrArray *trees_capture_project(Sandbox *sandbox, GError **error);
/* The same for new sandboxes to start from: the home's "layers", and any "image", with the root as its "seed". */
GVariant *seed_capture(Sandbox *sandbox, GError **error);
/* What to tell the owner of the files in a job's "redacted"; NULL if there is nothing. */
char *logins_notice(const Sandbox *sandbox, GVariant *reply);

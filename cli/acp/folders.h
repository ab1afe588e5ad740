/* The folders and files that messages name. A sandbox can make links in its workspace, so none is taken at its word. */
#pragma once

#include "cli/rpc.h"

/* Whether the editor, opening that path, would stay in the workspace. The file need not exist. workspace may be NULL.
 */
bool workspace_holds(const char *workspace, const char *path);
/* False if it was made with --no-workspace. */
bool sandbox_has_project(GVariant *sandbox);
/* Makes the folder that the editor names as its project our current one, unless a sandbox's link leads there. */
bool project_enter(const char *cwd, GError **error);
/* Makes cwd and additionalDirectories in a request's params the sandbox's own, or fails if cwd lies outside it. */
bool folders_settle(json_object *params, GVariant *sandbox, GError **error);
/* Keeps, in the result of session/list, the sessions whose cwd is one of the folders. */
void sessions_keep_within(json_object *result, GPtrArray *folders);

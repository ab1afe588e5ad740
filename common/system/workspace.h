/* Noticing that a sandbox's workspace is no longer where it was. */
#pragma once

#include "common/base/util.h"

/* Fails, and says how to follow a move, if the workspace of the sandbox of that name is gone. Either may be NULL. Call
 * it as the owner. */
bool workspace_check_present(const char *workspace, const char *sandbox, GError **error);
/* For a sandbox without a project: fails if a share at path would meet the folders that it has in place of one. */
bool own_folders_check(const char *path, const char *home, GError **error);

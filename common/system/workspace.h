/* Noticing that a sandbox's workspace is no longer where it was. */
#pragma once

#include "common/base/util.h"

/* Fails, and says how to follow a move, if the workspace of the sandbox of that name is gone. Either may be NULL. Call
 * it as the owner. */
bool workspace_check_present(const char *workspace, const char *sandbox, GError **error);

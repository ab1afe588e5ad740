/* What a user does with a folder's checkpoints. name is that of a sandbox, also a removed one; if it is empty, the
 * folder is the nearest around the request's "directory". These wait, in a fiber. */
#pragma once

#include "service/model/request.h"

/* A floating list of dictionaries. */
GVariant *checkpoints_list(const char *name, const Request *request, GError **error);
bool checkpoints_remove(const char *name, const Request *request, GError **error);
GVariant *checkpoints_undo(const char *name, const Request *request, GError **error);
GVariant *checkpoints_diff(const char *name, const Request *request, Fds *fds, GError **error);
/* The same for a sandbox, whose owner the caller need not be. NULL with no error if no checkpoint is named, and the
 * sandbox has none. */
GVariant *checkpoints_diff_sandbox(Sandbox *sandbox, const Request *request, Fds *fds, GError **error);

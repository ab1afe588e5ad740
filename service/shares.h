/* The paths that a sandbox shares with the host, and changing them after it was created. */
#pragma once

#include "service/request.h"

/* The index of a path in a plan's shares; -1 if it isn't there. */
int share_find(GPtrArray *shares, const char *path);
/* Sets *unsafe for a path that holds keys, or sockets, which answer even on a read-only mount. Such a path needs the
 * option "allow-unsafe-paths". */
bool share_check(const char *path, const char *home, GVariant *options, bool *unsafe, GError **error);
/* The request's options are directory, read-only and allow-unsafe-paths. Both also hold for later starts. */
bool share_add(Sandbox *sandbox, const char *path, const Request *request, GError **error);
bool share_remove(Sandbox *sandbox, const char *path, const Request *request, GError **error);

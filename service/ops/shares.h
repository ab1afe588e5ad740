/* The paths that a sandbox shares with the host, and changing them after it was created. */
#pragma once

#include "service/model/request.h"

/* The index of a path in a plan's shares; -1 if it isn't there. */
int share_find(GPtrArray *shares, const char *path);
/* Whether it holds keys, or sockets, which answer even on a read-only mount. */
bool share_exposes(GVariant *share, const char *home);
/* Such a share needs the option "allow-unsafe-paths". */
bool share_check(GVariant *share, const char *home, GVariant *options, GError **error);
/* The request's options are directory, read-only, automatic and allow-unsafe-paths. Both also hold for later starts. */
bool share_add(Sandbox *sandbox, const char *path, const Request *request, GError **error);
bool share_remove(Sandbox *sandbox, const char *path, const Request *request, GError **error);

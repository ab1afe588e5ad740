/* The paths that a sandbox shares with the host, and changing them after it was created. */
#pragma once

#include "service/model/request.h"

/* The request's options are directory, read-only, automatic and allow-unsafe-paths. Both also hold for later starts. */
bool share_add(Sandbox *sandbox, const char *given, const Request *request, GError **error);
bool share_remove(Sandbox *sandbox, const char *given, const Request *request, GError **error);

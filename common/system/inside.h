/* For a worker that changes the mounts of a running sandbox. */
#pragma once

#include "common/protocol/wire.h"

/* Joins the request's "namespace", and returns the commands' root, which is at its "base". From then on, execute, load
 * and look up nothing. */
int root_enter(Wire *request, GError **error);
/* Makes a mount point on the root, if that is where it belongs and it is missing. */
void root_prepare(int root, const char *path, bool folder);
/* The list for a MountTree that may change this one mount. */
GArray *ids_new(int root);

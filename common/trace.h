/* Following a path's links one by one, since a sandbox may have made some of them. */
#pragma once

#include "common/util.h"

/* realpath(3), but it says which links it followed. */
char *path_trace(const char *path, GPtrArray *links);
/* The same, but NULL if it ends in one of the folders, passes a link in one, or leaves by a link a folder that a
 * sandbox of that home's owner could once write to. links may be NULL. */
char *path_trace_outside(const char *path, const char *home, const char *const *folders, GPtrArray *links);

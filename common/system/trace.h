/* Following a path's links one by one, since a sandbox may have made some of them. */
#pragma once

#include "common/base/util.h"

/* realpath(3), but it says which links it followed. */
char *path_trace(const char *path, GPtrArray *links);
/* The same, but where a name is missing, it goes on as if that had been created. */
char *path_trace_for_writing(const char *path, GPtrArray *links);
/* As path_trace(), but NULL if it ends in one of the folders, passes a link in one, or leaves by a link a folder that
 * is in the memory of common/system/writable.h. memory may be -1, and links NULL. */
char *path_trace_outside(const char *path, int memory, const char *const *folders, GPtrArray *links);

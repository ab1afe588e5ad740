/* The paths that the administrator's policy keeps out of every sandbox. */
#pragma once

#include "common/base/dict.h"

/* The policy's "never-share" for one user, and where those paths really lead. Call it as that user. */
GPtrArray *never_expand(GVariant *policy, const char *home);
/* Refuses a path without links that is one of them, lies in one or holds one. */
bool never_check(GPtrArray *never, const char *path, GError **error);
/* The origin of the one that path is, or lies in; NULL if there is none. */
const char *never_find(GPtrArray *never, const char *path);
/* Those that lie in the folders that every sandbox has, as a floating list. */
GPtrArray *never_to_hide(GPtrArray *never);

/* Questions about absolute paths that need no file system. */
#pragma once

#include "common/base/util.h"

/* Absolute, with no empty, "." or ".." part and no trailing slash. */
bool path_is_clean(const char *path);
/* Whether path is folder, or lies below it. Both must be clean. */
bool path_within(const char *path, const char *folder);
bool path_within_any(const char *path, const char *const *folders);
/* Where path is once the folder from has become to. */
char *path_rebase(const char *path, const char *from, const char *to);
/* Whether it is one of snapd's programs or folders, which some distributions keep in /var/lib/snapd/snap. */
bool path_is_snap(const char *path);
/* Whether sharing it would expose a whole home, or host services. */
bool share_is_unsafe(const char *path, const char *home);

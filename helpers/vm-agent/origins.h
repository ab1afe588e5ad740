/* Where a program's open file comes from. A container sees a shared file at a path of its own, and may have it
 * read-only. */
#pragma once

#include "common/base/util.h"

/* The file's path in its file system, or NULL. */
char *origin_path(pid_t program, int file);
/* Opens the same file with O_PATH below SHARES_EXPORT, which is writable. Returns -1 if it isn't there. */
int origin_open(pid_t program, int file);

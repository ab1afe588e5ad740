/* Jobs on one file or folder, for `sandboxctl mcp`. They run inside a sandbox. */
#pragma once

#include "common/base/util.h"

/* The most that one job gives. */
#define READ_LIMIT 65536
#define LIST_LIMIT 500

/* Writes the file's size and a newline, then its bytes from offset. */
bool job_read(const char *path, const char *offset, GError **error);
/* Gives the file what stdin has, if that is exactly size bytes. */
bool job_write(const char *path, const char *size, GError **error);
/* Writes the number of entries, then "TYPE SIZE NAME" for each from offset, by name. A NUL ends each of them. */
bool job_list(const char *path, const char *offset, GError **error);

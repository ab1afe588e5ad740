/* Jobs on the contents of one file, and the listing of one folder. They run inside a sandbox, and
 * common/protocol/file-jobs.h says what they print. */
#pragma once

#include "common/base/util.h"

bool job_read(const char *path, const char *offset, GError **error);
/* Returns how many bytes there were, or -1 with errno set. */
gint64 stream_copy(int from, int to);

bool job_cat(const char *path, GError **error);
bool job_write(const char *path, const char *size, GError **error);
bool job_store(const char *folder, GError **error);
bool job_replace(const char *path, const char *size, GError **error);
bool job_list(const char *path, const char *offset, GError **error);

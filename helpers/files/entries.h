/* Jobs that describe, make, move and delete the entries of folders. They run inside a sandbox, and follow no link that
 * they find in a folder. common/protocol/file-jobs.h says what they print. */
#pragma once

#include "common/base/util.h"

bool job_stat(const char *path, GError **error);
bool job_find(const char *path, const char *depth, GError **error);
bool job_describe(const char *path, const char *depth, GError **error);
bool job_mkdir(const char *path, GError **error);
bool job_move(const char *path, const char *new_path, GError **error);
bool job_remove(const char *path, GError **error);
bool job_remove_tree(const char *path, GError **error);

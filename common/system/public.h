/* The parts of the host's /etc that every sandbox sees. */
#pragma once

#include "common/base/util.h"

#include <sys/stat.h>

/* The lines of data/public-files, each a shell pattern. */
GPtrArray *public_patterns_list(GError **error);
/* The paths in data/public-files that exist, and that anybody may read. */
GPtrArray *public_files_list(GError **error);
bool mode_is_public(mode_t mode);
/* Whether anybody may read a path without links. */
bool path_is_public(const char *real);
/* Where a Java runtime may keep its trusted certificates, if it is the system's or one in search_path. */
GPtrArray *java_stores_list(const char *const *search_path);

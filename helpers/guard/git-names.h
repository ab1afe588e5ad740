/* What each name in a git folder can make the host's git do. Paths are relative to that folder. */
#pragma once

#include "common/base/util.h"

typedef enum {
    GIT_SHARED,   /* history and state: the same file inside and on the host */
    GIT_INDEX,    /* the same, but it must not come to name a hidden file */
    GIT_CONFIG,   /* only its safe settings reach the host */
    GIT_FILTERED, /* only its harmless lines do */
    GIT_PRIVATE,  /* the host's stays as it is: hooks, and whatever is unknown */
} GitName;

GitName git_file_kind(const char *path);
/* Whether a folder that is made there is made on the host. */
bool git_folder_is_shared(const char *path);
/* Whether nothing at or below it can ever be more than history. */
bool git_is_data(const char *path);
/* The lines of a GIT_FILTERED file that the host may have; NULL if it may not have the file. */
GString *git_filter(const char *path, const GString *text);

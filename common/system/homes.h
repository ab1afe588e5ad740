/* Where homes, and the credentials in the user's own, can be reached: by their real paths, and through other mounts of
 * the same file system. Call these as the user. */
#pragma once

#include "common/base/util.h"

typedef struct {
    GPtrArray *homes;
    GPtrArray *places; /* of credentials */
} Homes;

/* table is from mount_table_read(). */
Homes homes_find(GPtrArray *table, const char *home);
void homes_clear(Homes *homes);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Homes, homes_clear)
/* The home or the credentials that sharing a path without links would expose; NULL if there are none. */
const char *homes_exposed(const Homes *homes, const char *path);

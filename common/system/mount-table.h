/* A process's mounts, and the other paths by which they lead to one folder. */
#pragma once

#include "common/base/util.h"

typedef struct {
    guint64 id;
    char *device; /* MAJOR:MINOR */
    char *root;   /* what it shows of its file system */
    char *point;
    char *type;
    bool writable;
} MountEntry;

/* The MountEntry items, each after the one that it is mounted on. */
GPtrArray *mount_table_read(GError **error);
GPtrArray *mount_table_read_of(pid_t process, GError **error);
/* NULL if no mount has that ID. */
const MountEntry *mount_table_find(GPtrArray *table, guint64 id);
/* Every path that leads to a path without links, itself included, and every mount point that shows a part of it. The
 * latter go to parts, if it is given. */
GPtrArray *mount_table_aliases(GPtrArray *table, const char *path, GPtrArray *parts);

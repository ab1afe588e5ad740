/* Visits a tree in a fixed order, folders before their contents, and describes each thing as an archive entry. It
 * follows no link, and holds one folder open at a time, so no depth defeats it. Sockets and devices are left out. */
#pragma once

#include "helpers/files/stream.h"

#include <sys/stat.h>

typedef struct {
    Entry *entry; /* the current one; NULL at the end */
    int file;     /* open for reading, if the entry has contents */
    GString *path;

    int top;
    int folder;
    bool exact;
    GPtrArray *levels;
    GHashTable *links; /* from an inode with several names to the first of them */
} Walk;

/* top is an O_PATH descriptor, which appears as name. An exact walk also reads extended attributes. */
Walk *walk_new(int top, const char *name, bool exact);
void walk_free(Walk *walk);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Walk, walk_free)
bool walk_next(Walk *walk, GError **error);

/* Opens "..", provided that it still is the folder that we came from. Otherwise -1, with ESTALE. */
int folder_open_parent(int folder, const struct stat *expected);

/* Remembers each folder that a sandbox could write to, also after that sandbox has gone, since its links stay.
 *
 * A folder has two entries in ~/.local/state/sandboxd/writable-1: one named by the SHA-256 of its path, and one by its
 * inode and birth time, which follows a move. Each is a symbolic link to the path. Call these as the owner. */
#pragma once

#include "common/util.h"

bool writable_remember(const char *home, const char *folder);
/* The nearest such folder at or above a path without links; NULL if there is none. */
char *writable_find(const char *home, const char *path);
/* Whether a link that leads to real lies in such a folder, and leads out of it. */
bool writable_link_leaves(const char *home, const char *link, const char *real);

/* The folders that a user's sandboxes could ever write to. They are remembered after the sandbox has gone, since its
 * links stay.
 *
 * The daemon keeps an empty file for each in the user's *memory*, WRITABLE_FOLDER/UID. The file is named by the
 * folder's inode and birth time, which follow a move, or where there is no birth time, by the SHA-256 of its path. */
#pragma once

#include "common/base/util.h"

#define WRITABLE_FOLDER STATE_FOLDER "/writable-1"

/* The name of a folder's file. The path has no links. */
char *writable_entry(const char *folder);
/* The nearest such folder at or above a path without links; NULL if there is none. */
char *writable_find(int memory, const char *path);
/* Whether a link that leads to real lies in such a folder, and leads out of it. */
bool writable_link_leaves(int memory, const char *link, const char *real);

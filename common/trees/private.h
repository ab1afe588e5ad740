/* What a sandbox has written to a folder that the host's git obeys, and what the host has not been given.
 *
 * The store is a folder of the sandbox's, PRIVATE_STORE. It has one folder for each such place, named by the SHA-256 of
 * the place's path. That holds:
 *
 *   place      a symbolic link to the path
 *   files/     the sandbox's own files, by their paths in the place; a FIFO stands for one that it has deleted
 *   settings/  the overrides of each config file, by its path, as a dictionary in GVariant's text form
 *   worktree-*  an empty file for each linked worktree that the sandbox has made */
#pragma once

#include "common/base/dict.h"

#include <sys/stat.h>

#define PRIVATE_FILES "files"
#define PRIVATE_SETTINGS "settings"
#define S_ISDELETED(mode) S_ISFIFO(mode)

/* The folder for a place; -1 if it has none, and make is false. */
int private_open(int store, const char *place, bool make);
void private_move(int store, const char *place, const char *new_place);
void private_remove(int store, const char *place);
/* The folder that holds path in part, which is PRIVATE_FILES or PRIVATE_SETTINGS. */
int private_parent(int private, const char *part, const char *path, bool make);
/* Takes away whatever is there, also a whole folder. */
void private_discard(int private, const char *part, const char *path);
/* Never NULL. */
GVariant *private_overrides(int private, const char *path);
bool private_set_overrides(int private, const char *path, GVariant *overrides);

/* One difference from the host. */
typedef struct {
    char *place;
    char *path;
    const char *part;
} PrivateItem;
/* The PrivateItem items of the whole store, without folders. */
GPtrArray *private_list(int store);

/* Drops the files that are the same as the host's, which would otherwise hide its later changes. None may be open. */
void private_prune(int store);

/* These follow no link, and set errno. */
int parent_open(int top, const char *path);
int parent_make(int top, const char *path);
/* Replaces the file by a rename. */
bool file_put(int folder, const char *name, const GString *text, mode_t mode);
/* Copies a file or a link over whatever file is there, with those of its permissions that are allowed. */
bool file_copy(int from_folder, const char *from, int to_folder, const char *to, mode_t allowed);
/* If set, it is told of each file that those two make, before that has its name. */
extern void (*file_made)(int file);
bool entry_destroy(int folder, const char *name);

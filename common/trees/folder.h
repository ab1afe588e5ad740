/* Reading a tree that a sandbox may have shaped. No link is followed. Paths are relative, and "" is the top. */
#pragma once

#include "common/base/util.h"

#include <dirent.h>
#include <sys/stat.h>

/* Each level of a walk holds descriptors and stack. */
#define DEPTH_LIMIT 1024

typedef struct {
    ino_t inode;
    unsigned char type; /* DT_ */
    char name[];
} FolderEntry;

/* From here on, opening what lies on another mount fails with EXDEV. */
void mounts_fence(void);
/* Sorted by name; empty for -1. NULL with errno on failure. */
GPtrArray *folder_list(int folder);
/* For listing and for the *at calls. -1 with errno; also for a folder of -1. */
int folder_open(int parent, const char *name);
/* flags as for open(2). */
int tree_open(int top, const char *path, int flags);
/* A small regular file; NULL if there is none. */
GString *tree_read(int top, const char *path, size_t limit);
/* fchmod(2) for a descriptor that may be O_PATH. */
bool thing_chmod(int thing, mode_t mode);
/* Deletes it with all that it holds. Fails with errno. */
bool folder_destroy(int parent, const char *name);
char *path_join(const char *folder, const char *name);
const char *path_name(const char *path);
/* Whether a relative path is folder, or lies below it. */
bool path_below(const char *path, const char *folder);
/* Whether path is at or below one of the chosen, which sets *whole, or on the way to one. None chosen means all. */
bool paths_lead_to(const char *const *chosen, const char *path, bool *whole);
/* "cannot VERB 'PATH': errno". Always false. */
bool path_error(const char *verb, const char *path, GError **error);

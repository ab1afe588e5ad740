/* The shared folders that are guarded. Paths are absolute, as the sandbox has them. Each is opened from its root's
 * descriptor, so the guard follows a workspace that the host has moved. */
#pragma once

#include "common/base/dict.h"

#include <sys/stat.h>

typedef struct {
    char *path;
    int fd;
    bool writable;
    bool covered;   /* the sandbox has something of its own there, such as a volume */
    bool displaced; /* it lay in another root, where something else now has its path */
    struct stat st;
    guint64 mount;
    gint64 watched_since; /* the wall-clock time from which every write inside is known; 0 if they aren't */
} Root;

/* Takes the dictionaries of "path", "writable" and "covered", and adds the paths of new roots to added. */
void roots_update(GPtrArray *wanted, GPtrArray *added);
/* The Root items, each after those above it. */
GPtrArray *roots_all(void);
/* The nearest at or above path; NULL if the sandbox doesn't see the host's files there. */
const Root *root_of(const char *path);
bool path_is_writable(const char *path);
/* The paths of the roots that lie in no other. */
GPtrArray *roots_outermost(void);
/* For each folder that a walk enters. */
void roots_see(const char *path, int folder);
/* Whether the host no longer has the root at its path. */
bool root_has_moved(const Root *root);

/* These follow no link. */
int path_open(const char *path, int flags);
int path_open_parent(const char *path);
/* For listing. One that its owner can enter but not read is opened up for that moment. */
int path_open_folder(const char *path, GPtrArray **entries);
/* A name for an open file, for the calls that take no O_PATH descriptor. */
typedef struct {
    char text[32];
} FdPath;
FdPath fd_path(int fd);

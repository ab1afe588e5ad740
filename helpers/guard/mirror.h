/* A folder that the host's git obeys, as the sandbox sees it: the host's own files where that is safe, and otherwise
 * the sandbox's private ones on top of them. Paths are relative. Each function that can fail returns an errno, or 0. */
#pragma once

#include "common/base/util.h"

#include <sys/stat.h>

typedef struct {
    int host;
    char *path; /* of the folder */
    bool git;   /* a git folder; in any other, all that is written stays private */
    int store;
    int private; /* -1 until it is needed */
    GHashTable *views;
    GHashTable *locks;          /* the host's locks of settings that the sandbox holds */
    bool touched;               /* a private file or setting may have changed */
    void (*before_index)(void); /* called before the host gets a new index */
} Mirror;

#define DRAFT_LIMIT ((off_t)4 << 20)

/* An open file. */
typedef struct {
    int fd;
    char *draft_of; /* the path, if what is written must be checked before anybody else sees it */
    bool changed;
} MirrorFile;

Mirror *mirror_new(int host, const char *path, bool git, int store);
void mirror_free(Mirror *mirror);
/* The sandbox has deleted all of a git folder, so the rest goes too. */
bool mirror_is_emptied(Mirror *mirror);

int mirror_stat(Mirror *mirror, const char *path, struct stat *st);
/* FolderEntry items. */
int mirror_list(Mirror *mirror, const char *path, GPtrArray **entries);
int mirror_read_link(Mirror *mirror, const char *path, char target[PATH_MAX]);
int mirror_open(Mirror *mirror, const char *path, int flags, mode_t mode, MirrorFile *file);
int mirror_flush(Mirror *mirror, MirrorFile *file);
void mirror_close(MirrorFile *file);
int mirror_make_folder(Mirror *mirror, const char *path, mode_t mode);
int mirror_make_link(Mirror *mirror, const char *path, const char *target);
int mirror_link(Mirror *mirror, const char *from, const char *to);
int mirror_remove(Mirror *mirror, const char *path);
int mirror_rename(Mirror *mirror, const char *from, const char *to);
int mirror_set_mode(Mirror *mirror, const char *path, mode_t mode);
int mirror_set_times(Mirror *mirror, const char *path, const struct timespec times[2]);

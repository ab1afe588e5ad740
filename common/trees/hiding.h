/* Which files are hidden: by their names, and by what they were once called. Paths are absolute.
 *
 * A sandbox can rename a file, or have git track it. So each file that was hidden is remembered, as a symbolic link in
 * ~/.local/state/sandboxd/hidden-1. The link is named INODE-IDENTITY, and leads to the path that the file had. */
#pragma once

#include "common/base/dict.h"

typedef struct Hiding Hiding;

typedef enum {
    NAME_PLAIN,
    NAME_SHOWN,    /* by an exception */
    NAME_SETTINGS, /* shown without its logins */
    NAME_KEY,      /* as the next, if it holds a private key */
    NAME_SECRET,   /* hidden by default, unless git tracks it */
    NAME_HIDDEN,
} NameVerdict;

/* about is as for project_new(). Call it as the owner. */
Hiding *hiding_new(GVariant *about);
void hiding_free(Hiding *hiding);
/* The folder in which anything is hidden: the top of the repository, or else the workspace. */
const char *hiding_top(const Hiding *hiding);

/* By the path alone, whatever the folders above it are. An editor's swap file or backup goes by the original. */
NameVerdict hiding_judge(const Hiding *hiding, const char *path, bool folder);
/* Whether a file that is still remembered had this path. */
bool hiding_knows_path(const Hiding *hiding, const char *path);
/* The path under which the file at path, in the open folder, was hidden before; NULL if it wasn't, or is now shown. */
const char *hiding_recall(Hiding *hiding, int folder, const char *path, ino_t inode);
bool hiding_remember(Hiding *hiding, int file, const char *path, GError **error);
/* For a file that has been deleted. */
void hiding_forget(Hiding *hiding, int file);
/* Whether a file that was hidden below one of the folders has been neither recalled nor remembered. */
bool hiding_misses(const Hiding *hiding, const char *const *folders);
void hiding_forget_missed(Hiding *hiding, const char *const *folders);
/* While it is tentative, it remembers and forgets without changing the links. */
void hiding_set_tentative(Hiding *hiding, bool tentative);
/* Whether the links name exactly the files that it remembers. */
bool hiding_is_stored(const Hiding *hiding);

/* Tells a file from every other that had its inode's number. With a name of "", it is about fd itself. */
guint64 file_identity(int fd, const char *name);

/* A sandbox's git folder, made safe for the host's git. Its settings and hooks can run programs, and its links and
 * alternates can lead anywhere, so git gets a shadow instead: a copy of the refs, logs and indexes, with our own
 * settings, that borrows the objects through a mount where no link is followed. */
#pragma once

#include "helpers/trees/git/repositories.h"

typedef struct {
    GitDir *git; /* of the repository's own work tree */
    char *path;  /* of the common folder */
    bool sha256;
    bool reftable;
    GPtrArray *settings; /* the original's ConfigEntry items; NULL if they are malformed */
    GHashTable *copied;  /* from each path to its bytes */
    size_t room;
} Shadow;

/* view is the base or the seen one of the repository's tree. */
Shadow *shadow_open(const Repository *repository, const View *view, GError **error);
void shadow_free(Shadow *shadow);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Shadow, shadow_free)

/* "" for the main work tree, and "worktrees/NAME" for each linked one. */
GPtrArray *shadow_worktrees(const Shadow *shadow);
GitDir *shadow_enter(const Shadow *shadow, const char *worktree);
/* Adds the objects that its refs, stash entries and HEADs name. */
bool shadow_collect_tips(const Shadow *shadow, GPtrArray *tips, GError **error);
/* The commits of the stash, which must exist, newest first. */
GPtrArray *shadow_stashes(const Shadow *shadow, GError **error);
/* The steps that give the original what git has changed in the shadow so far, objects first. */
GPtrArray *shadow_changes(const Shadow *shadow, GError **error);
/* Takes those steps in the sandbox's git folder, for a job that may write there. */
bool shadow_store(const Repository *repository, GPtrArray *steps, GError **error);

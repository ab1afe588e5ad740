/* Work that neither a commit nor the diff holds, made into a commit in the shadow. The same state always gives the
 * same commit. Only plumbing is used: `git add` and `git status` would run git in nested repositories, with the
 * sandbox's settings. */
#pragma once

#include "helpers/trees/git/repositories.h"
#include "helpers/trees/review.h"

typedef struct {
    const Review *review;
    const Repository *repository;
    const char *name;   /* "" or "worktrees/NAME" */
    const GitDir *git;  /* its shadow */
    const GitDir *base; /* the base's shadow; NULL if the repository is new */
    const char *head;   /* may be NULL */
} Worktree;

/* *id stays NULL if there is none. With *whole, the commit has all the files of a work tree that was made in an ignored
 * folder; otherwise it has the staged versions that the files no longer have. */
bool uncommitted_save(const Worktree *worktree, char **id, bool *whole, GError **error);
/* Whether a file or link has the contents of that object. */
bool file_is_blob(int top, const char *path, const char *id);
/* The same for one side of an entry, which may be that there is no file. */
bool file_is_side(int top, const char *path, const TreeEntry *entry, int side);

/* Merges the user's commits with the sandbox's own, in a shadow, so that neither is rewritten. */
#pragma once

#include "helpers/trees/git/repositories.h"
#include "helpers/trees/review.h"

typedef struct {
    const Review *review;
    const Repository *repository;
    const GitDir *git;
    const char *ours;
    const char *theirs;
    const char *their_name;
} MergeCommit;

/* Either sets *id, or adds the paths that are in conflict, from the top of the work tree. */
bool merge_commit_make(const MergeCommit *merge, char **id, GPtrArray *conflicts, GError **error);

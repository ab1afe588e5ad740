/* Finds the risky files in commits. It asks the host's repository, since an object in the sandbox's can lie about its
 * name. */
#pragma once

#include "helpers/trees/git/gitdir.h"
#include "helpers/trees/review.h"

typedef struct {
    const Review *review;
    const GitDir *git;
    const char *work_tree; /* absolute; may be NULL */
    GPtrArray *waiting;    /* the paths of submodules that have commits held back */
    GPtrArray *held;       /* gets a dictionary for each risky file, as a diff has, with its "commit" */
} Judge;

/* Adds the risky files that differ between two commits, of which the first may be NULL. */
bool commits_judge_span(const Judge *judge, const char *from, const char *to, GError **error);
/* *safe becomes the last commit on the way to tip before one that is new to the user and risky. It is tip if none is,
 * and NULL if the first is. */
bool commits_judge(const Judge *judge, const char *tip, char **safe, GError **error);

/* Fast-forwards the user's branch to a sandbox's commit, with its submodules, and moves the base along. */
#pragma once

#include "helpers/trees/git/risky-commits.h"

typedef struct {
    const Review *review;
    GPtrArray *histories; /* see base.h */
    GPtrArray *held;      /* as in Judge */
    GPtrArray *moved;     /* gets a dictionary for each work tree: "branch", "id" and "repository" */
    GPtrArray *notices;   /* gets the reason for each that stays */
} Forward;

/* git is the host's, and has a work tree, which lies at path in the workspace; "" is the project's own. Leaving it
 * where it is counts as success. */
bool branch_forward(const Forward *forward, const GitDir *git, const char *path, const char *target, GError **error);

/* Keeps the base in step with the commits that the sandbox and the project share. Otherwise a commit of the user's that
 * the sandbox has taken in, or dropped again, would pass for the sandbox's own edit.
 *
 * The request's "histories" have a dictionary for each work tree that has gone to another of those: its "path" in
 * the workspace, "" for the project's own; the user's commits that it has "seen", oldest first; and the one that the
 * base is "at". */
#pragma once

#include "helpers/trees/git/repositories.h"
#include "helpers/trees/git/shadow.h"
#include "helpers/trees/review.h"

/* The repository of a history's path; NULL if the sandbox has none there. */
Repository *history_repository(const Review *review, const char *path);
/* The user's commit that the base has at a path, where the repository is. NULL if there is none. */
char *base_commit(const Repository *repository, GPtrArray *histories, const char *path);
/* Adds a commit of the user's, and with reached, says that the base has its files. first is where a new history
 * begins, and may be NULL. */
void history_note(GPtrArray *histories, const char *path, const char *first, const char *commit, bool reached);

/* Writes to the next base the files that differ between two of the host's commits, as the second has them. git is the
 * host's, and has a work tree. */
bool base_move(const Review *review, const GitDir *git, const char *from, const char *to, GError **error);
/* The repository as the base has it; NULL if it has none. */
Shadow *base_open(const Repository *repository);
/* -1 if there is none for that path. */
int history_index(GPtrArray *histories, const char *path);

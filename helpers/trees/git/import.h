/* The git half of a sync: the user's new commits come into the sandbox as commits. All of it is worked out in a shadow,
 * and written to the sandbox only when the files have no conflict either. */
#pragma once

#include "helpers/trees/git/repositories.h"
#include "helpers/trees/review.h"

typedef struct Import Import;

/* For the work tree at a path of the workspace, where "" is the project's own. *import stays NULL unless both sides
 * have a repository there. Adds to conflicts if the sandbox's HEAD can't take the commits in. */
bool import_plan(const Review *review, const char *path, GPtrArray *histories, GPtrArray *conflicts, Import **import,
                 GError **error);
/* Gives the sandbox the user's branches under refs/remotes/host/, and with whole, moves its HEAD. Adds a dictionary to
 * brought if the user's HEAD is new, and to marks those branches and a merge that holds no new work. */
bool import_store(const Import *import, bool whole, GPtrArray *histories, GPtrArray *brought, GPtrArray *marks,
                  GError **error);
void import_free(Import *import);

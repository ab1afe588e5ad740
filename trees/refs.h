/* Which commits a sandbox has made, from the names in its repository alone, read as plain data. */
#pragma once

#include "common/dict.h"

/* The branches, stash and detached HEAD in the tree new that point to a commit that no name in old, and nothing in
 * known, points to. folder is the repository in both, and head the work tree's HEAD in that. A floating aa{sv} of
 * "ref", "id" and "current". */
GVariant *refs_compare(int old, int new, const char *folder, const char *head, const char *const *known);

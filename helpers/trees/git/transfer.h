/* Moves objects between a shadow and the host's repository, in either direction. */
#pragma once

#include "helpers/trees/git/gitdir.h"

/* Gives `to` all that the wanted objects lead to. hints are objects that both may have. Its git hashes every object
 * anew, and the host's also checks their form. */
bool objects_transfer(const GitDir *from, const GitDir *to, GPtrArray *wanted, GPtrArray *hints, GError **error);
/* The same for git-lfs, between two open git folders. A file that doesn't match its name stays behind. */
bool large_files_transfer(int from, int to, GError **error);

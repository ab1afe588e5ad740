/* Brings the commits that a sandbox made into the real repository. The sandbox's own git packs them, inside; the host's
 * git sees only that pack, and checks every object in it. */
#pragma once

#include "common/dict.h"

/* commits is the list that Apply gave. Adds a dictionary of "branch" and "id" to branches for each that arrived. */
bool commits_import(GVariant *sandbox, GPtrArray *commits, GPtrArray *branches, GError **error);
/* The branch that one goes to. */
char *commit_branch(GVariant *sandbox, GVariant *commit);

/* Which commits a directly shared repository has, read as plain data, since each start needs that quickly. It only
 * tells a branch switch from an edit: where it finds nothing, as in a reftable, the files count as edited. */
#pragma once

#include "common/base/dict.h"

/* The commit that a work tree is at, as "head", and as "tips", what the repository's names point to: branches first,
 * and up to a limit. common and own are the git folders of the repository and the work tree, or NULL. Floating. */
GVariant *refs_describe(const char *common, const char *own);

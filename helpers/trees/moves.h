/* Finds the files that have moved to where git ignores them. Without those, an apply would only delete. */
#pragma once

#include "common/patch/compare.h"

/* After a comparison: the ignored paths that its deleted files have gone to, sorted. One goes to a file with its
 * contents, or else to the only one with its name. */
GPtrArray *moves_find(const Comparison *comparison);

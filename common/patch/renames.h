/* Finds the files that have only been moved. */
#pragma once

#include "common/patch/compare.h"

/* Pairs each added file with a deleted one that is the same, in both directions, as a table from Change to Change.
 * Risky ones are left out, since they are always shown whole. */
GHashTable *renames_find(GPtrArray *changes);

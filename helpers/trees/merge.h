/* Works out what making changes in a tree takes, where that tree may have changed too. It writes nothing. */
#pragma once

#include "common/patch/compare.h"

/* Adds to steps, as changes from what target has now, and to conflicts, a dictionary of "path" and "reason" each.
 * Changes that are held are passed over. */
bool merge_plan(GPtrArray *changes, int target, GPtrArray *steps, GPtrArray *conflicts, GError **error);

/* The commands at the start of a git push. */
#pragma once

#include "common/base/bytes.h"

#define PUSH_LIMIT ((size_t)128 * 1024)

/* False if more of the body must come. Otherwise *refs has the refs that it changes, or is NULL if that can't be told.
 */
bool push_parse(Bytes body, bool whole, GStrv *refs);

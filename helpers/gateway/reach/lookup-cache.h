/* Caches the host's resolver's answers for their time to live. It holds no verdict and no failure. */
#pragma once

#include "helpers/gateway/reach/lookup.h"

/* As lookup_name(). */
GArray *lookup_cached(const char *name, int *failure);
/* For a name whose addresses have been of no use. */
void lookup_forget(const char *name);

/* Asks the host's resolver, in a fiber. lookup-cache.h remembers answers. */
#pragma once

#include "common/rules/resolve.h"
#include "common/rules/search.h"

/* As name_resolve(), without blocking the loop. */
GArray *lookup_name(const char *name, int *failure);
/* As time_to_live_find(), without blocking the loop. */
guint32 lookup_time_to_live(const char *name, const GArray *addresses);
/* As search_complete(), without blocking the loop. */
char *lookup_complete(const char *name, const GArray *completions);
/* The name server's response for exactly that name. NULL with a code as in h_errno if it has no records. */
GByteArray *lookup_records(const char *name, guint16 type, int *failure);

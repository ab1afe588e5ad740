/* Asks the host's resolver, in a fiber. Nothing is remembered from one lookup to the next. */
#pragma once

#include "common/rules/resolve.h"
#include "common/rules/search.h"

/* As name_resolve(), without blocking the loop. */
GArray *lookup_name(const char *name, int *failure);
/* As search_complete(), without blocking the loop. */
char *lookup_complete(const char *name, const GArray *completions);
/* The name server's response for exactly that name. NULL with a code as in h_errno if it has no records. */
GByteArray *lookup_records(const char *name, guint16 type, int *failure);

/* Asks the host's resolver, in a fiber. Nothing is remembered from one lookup to the next. */
#pragma once

#include "common/rules/resolve.h"

/* As name_resolve(), without blocking the loop. */
GArray *lookup_name(const char *name, int *failure);

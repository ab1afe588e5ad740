/* Finding and reaching a destination, from the host's network. */
#pragma once

#include "common/address.h"

/* name_resolve(), without blocking other fibers. */
GArray *dial_resolve(const char *name, int *failure);
/* Connects to whichever address answers first, and says which that was. -1 with errno on failure. */
int dial_connect(const GArray *addresses, guint16 port, Address *reached);

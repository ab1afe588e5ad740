/* Finding and reaching a destination, from the host's network. */
#pragma once

#include "common/address.h"

/* The host resolver's answers, as an array of Address. On failure, NULL with the reason in *why. */
GArray *dial_resolve(const char *name, const char **why);
/* Whether this machine has that address. */
bool dial_is_own(const Address *address);
/* Connects to whichever address answers first, and says which that was. -1 with errno on failure. */
int dial_connect(const GArray *addresses, guint16 port, Address *reached);

/* Reaching a destination, from the host's network. */
#pragma once

#include "common/rules/address.h"

/* Connects to whichever address answers first, and says which that was. -1 with errno on failure. */
int dial_connect(const GArray *addresses, guint16 port, Address *reached);

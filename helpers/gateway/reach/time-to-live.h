/* Asks the host's name server how long a name's addresses last. */
#pragma once

#include "common/rules/address.h"

/* In seconds. It blocks. 0 unless the name server gives each of the addresses, since they may have another source. */
guint32 time_to_live_find(const char *name, const GArray *addresses);

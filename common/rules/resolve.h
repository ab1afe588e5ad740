/* What the host's network says of a name or an address. */
#pragma once

#include "common/rules/address.h"

#include <netdb.h>

/* The resolver's answers, as an array of Address. It blocks. On failure, NULL with an EAI_ code. */
GArray *name_resolve(const char *name, int *failure);
/* Whether this machine has that address. */
bool address_is_own(const Address *address);

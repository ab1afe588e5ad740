/* What the host's network says of a name or an address. */
#pragma once

#include "common/rules/address.h"

#include <netdb.h>

/* The resolver's answers, as an array of Address. It blocks. On failure, NULL with an EAI_ code. */
GArray *name_resolve(const char *name, int *failure);
/* What the resolver says is the real name behind a name, which the search list or an alias may have led to. It blocks.
 * NULL if the name has no address. */
char *name_resolve_canonical(const char *name);
/* Whether this machine has that address. */
bool address_is_own(const Address *address);
/* Whether packets for both leave this machine by the same interface, for the same router. */
bool addresses_share_route(const Address *a, const Address *b);

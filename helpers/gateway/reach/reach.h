/* Connects an admitted passage to its server, directly or through the proxy. */
#pragma once

#include "helpers/gateway/passage/passage.h"

/* Whether there is a connection to that address of the passage's host already. The address is zeroed if only the proxy
 * knows it. */
typedef bool (*ReachedTest)(const Passage *passage, const Address *address);

/* Resolves and checks the host, and reports a failure. It sets passage->server, unless is_reached holds for an allowed
 * address. is_reached may be NULL. */
bool passage_connect(Passage *passage, ReachedTest is_reached);

/* Moves bytes both ways between a passage's sockets, without copying them. */
#pragma once

#include "helpers/gateway/passage/passage.h"

/* The client's first bytes are held back until they are known not to ask for another host, or for a denied one; the
 * server may speak meanwhile. Plain HTTP goes on as an inspection, since each of its requests names a host. If its one
 * request was forwarded to a proxy, nothing more of the client's is passed on. Returns false, having reset the server,
 * unless both sides ended cleanly. */
bool pump_run(Passage *passage);

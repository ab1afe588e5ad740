/* Moves bytes both ways between a passage's sockets, without copying them. */
#pragma once

#include "helpers/gateway/passage.h"
#include "helpers/gateway/sniff.h"
#include "helpers/gateway/socket.h"

/* What a client's first bytes are. Any host that it may ask for counts as its own, and so does none, where it may name
 * none. *other is as for sniff_check(). */
Sniff opening_check(const Passage *passage, const guint8 *opening, size_t size, char **other);
/* The same, and it reports a mismatch. */
Sniff opening_admit(const Passage *passage, const guint8 *opening, size_t size);

/* The client's first bytes are held back until they are known not to ask for another host, or for a denied one; the
 * server may speak meanwhile. Plain HTTP goes on as an inspection, since each of its requests names a host. If the
 * passage is deaf, nothing of the client's is passed on. Returns false, having reset the server, unless both sides
 * ended cleanly. */
bool pump_run(Passage *passage);

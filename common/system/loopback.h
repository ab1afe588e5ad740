/* The host's side of a published port, which the gateway holds while a sandbox runs, and the daemon while it rests. */
#pragma once

#include "common/base/util.h"

#define LOOPBACKS STRV("127.0.0.1", "::1")

/* Listens on both addresses, or somebody else could answer for "localhost" on the other. The second descriptor is -1 on
 * a machine without IPv6. *port may be 0, and is then set. Sets errno on failure. */
bool loopback_listen(guint16 *port, int fds[2]);
/* Asks the kernel who made the other end of the connection. False if that end is closed, as it then has no owner. */
bool loopback_find_peer(int client, uid_t *uid);

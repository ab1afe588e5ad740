/* The server's sockets on loopback. Only the owner's own processes get past them. */
#pragma once

#include "common/base/util.h"

/* Takes the sockets that systemd has passed, or else listens on *port, which may be 0. Sets *port in either case. */
bool listeners_open(guint16 *port, GError **error);
/* Whether something listens on that port, and if so, as which user. */
bool listener_find(guint16 port, uid_t *uid);

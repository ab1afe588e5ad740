/* Ports of the host's loopback that lead to a server in the sandbox. The gateway binds them itself: it has no
 * privilege, so it gets no port that the owner couldn't. */
#pragma once

#include "common/protocol/wire.h"

/* Makes the listeners match the policy's "publish". Returns, as a floating aa{sv}, each port with its "host-port" or
 * its "error". */
GVariant *publications_apply(GVariant *message);
/* The sockets of a "host-port", on which the daemon listened while the sandbox rested. The next policy takes them up.
 */
void publications_inherit(Wire *message);
/* The "client" for whom the daemon has started the sandbox, and its "port" inside. */
void publications_serve(Wire *message);

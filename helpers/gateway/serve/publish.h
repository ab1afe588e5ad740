/* Ports of the host's loopback that lead to a server in the sandbox. The gateway binds them itself: it has no
 * privilege, so it gets no port that the owner couldn't. */
#pragma once

#include "common/base/dict.h"

/* Makes the listeners match the policy's "publish". Returns, as a floating aa{sv}, each port with its "host-port" or
 * its "error". */
GVariant *publications_apply(GVariant *message);

/* Relays HTTP/2, stream by stream. A window opens only as the other side takes the data, so little is ever held. */
#pragma once

#include "helpers/gateway/inspect/inspection.h"

/* False unless the connection ended cleanly. */
bool http2_run(Inspection *inspection);

/* Relays HTTP/1. Each message is parsed and written again, so the server sees only the framing that we understood. The
 * connection's fiber carries the requests, and another one each response. */
#pragma once

#include "helpers/gateway/inspect/inspection.h"

/* False unless the connection ended cleanly. */
bool http1_run(Inspection *inspection);

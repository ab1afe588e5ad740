/* A connection whose HTTP requests the gateway reads. It speaks the same version to the client and to the server, and
 * dials again when the server has left, as it may while a request waits for the owner. */
#pragma once

#include "helpers/gateway/inspect/tls.h"

struct Inspection {
    Passage *passage;
    Channel client;
    Channel *spare; /* to the server, from the handshake */
    GQueue servers;
    GQueue exchanges;
    const char *failure; /* why the server could not be reached */
};

/* As pump_run(). */
bool inspection_run(Passage *passage);
/* For plain HTTP to any host, once its opening has been read. */
bool inspection_run_plain(Passage *passage, GByteArray *opening, bool http2);
/* Whether the rules still allow every request that is under way. */
bool inspection_may_stay(Inspection *inspection);
void inspection_cut(Inspection *inspection);

/* A channel to the server, verified if the client speaks TLS. NULL on failure. One fiber at a time may call it. */
Channel *inspection_open(Inspection *inspection);
void inspection_close(Inspection *inspection, Channel *server);

bool http1_run(Inspection *inspection);
bool http2_run(Inspection *inspection);

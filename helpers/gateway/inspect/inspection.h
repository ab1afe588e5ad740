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

/* A channel to the server, verified if the client speaks TLS. NULL on failure. One fiber at a time may call it.
 * For a repeatable request it may be a kept one, which is doubted: if that fails, the caller sends the request again.
 */
Channel *inspection_open(Inspection *inspection, bool repeatable);
/* Gives up a channel that is between two requests, for the next client. False if it is still the caller's. */
bool inspection_keep(Inspection *inspection, Channel *server);
void inspection_close(Inspection *inspection, Channel *server);
/* Learns which of the offered versions the server speaks, from a kept connection or by dialling it. */
Version inspection_choose_version(Inspection *inspection, unsigned offered);
/* Resets every connection to the server. */
void inspection_cut(Inspection *inspection);

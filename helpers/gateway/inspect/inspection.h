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

/* A channel to the server, verified if the client speaks TLS. NULL on failure. One fiber at a time may call it. */
Channel *inspection_open(Inspection *inspection);
void inspection_close(Inspection *inspection, Channel *server);
/* Dials the server during the client's handshake, to learn which of the offered versions it speaks. */
Version inspection_choose_version(Inspection *inspection, unsigned offered);
/* Resets every connection to the server. */
void inspection_cut(Inspection *inspection);

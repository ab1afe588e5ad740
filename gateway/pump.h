/* Moves bytes both ways between two sockets, without copying them. */
#pragma once

#include "common/util.h"

typedef enum {
    PUMP_DONE,
    PUMP_BROKEN,
    PUMP_MISMATCH,
} PumpResult;

/* With a host, the client's bytes are held back until they are known not to ask for another; the server may speak
 * meanwhile. *other is as for sniff_check(). */
PumpResult pump_run(int client, int server, const char *host, char **other);

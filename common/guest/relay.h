/* Relays carry a pipe or a socket over a flow. Each frees itself once both directions have ended. */
#pragma once

#include "common/guest/channel.h"

typedef enum {
    RELAY_READS = 1,  /* from the descriptor to the flow */
    RELAY_WRITES = 2, /* the other way */
    RELAY_SOCKET = RELAY_READS | RELAY_WRITES,
} RelayDirections;

/* Takes fd. False if a flow has that ID already. */
bool relay_start(Channel *channel, guint64 id, int fd, RelayDirections directions);
/* Does nothing if it has ended. */
void relay_cancel(guint64 id);
/* How many have all of these bits in their IDs. */
unsigned relays_count(guint64 bits);
/* Connections are reset. */
void relays_cancel(void);
void relays_prepare(void);
void relays_dispatch(void);

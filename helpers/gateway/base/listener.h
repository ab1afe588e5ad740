/* Accepts the clients of a listening socket, up to a limit. */
#pragma once

#include "common/base/util.h"

#define CLIENTS_LIMIT 1024

/* Runs serve in a fiber for each client of a listening socket, and closes the client afterwards. Clients past the limit
 * wait in the socket's queue. Listeners with a tag, which are the published ports, share a limit as well. */
typedef struct Listener Listener;
Listener *listener_start(int fd, void (*serve)(int client, guint16 tag), guint16 tag, unsigned limit);
/* Closes the socket. Clients that it has are served to their end. */
void listener_stop(Listener *listener);

/* The TLS sessions that inspected hosts have offered to resume, one for each host and port. */
#pragma once

#include "helpers/gateway/inspect/channel.h"

/* Keeps the tickets that come to a client context. Each of its connections has its Channel as application data. */
void tickets_collect(SSL_CTX *context);
/* Before the handshake. */
void ticket_offer(Channel *server);
void ticket_forget(const Channel *server);

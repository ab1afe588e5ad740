/* Passes a request for PORT-ID.localhost to that port of the sandbox, and with it a websocket. */
#pragma once

#include "helpers/serve/box.h"
#include "helpers/serve/exchange.h"

/* Replies unless it fails. */
bool proxy_serve(Exchange *exchange, Box *box, guint16 port, GError **error);

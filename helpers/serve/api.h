/* E2B's control API, for a client that has shown the key. */
#pragma once

#include "helpers/serve/exchange.h"

/* Replies unless it fails. */
bool api_serve(Exchange *exchange, GError **error);

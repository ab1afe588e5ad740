/* The gate: checks a request's host, origin and credentials, and hands it to the part that serves it. */
#pragma once

#include "helpers/serve/exchange.h"

void route_serve(Exchange *exchange);

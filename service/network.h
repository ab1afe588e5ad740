/* A running sandbox's network: its ruleset, its gateway, and what they report. */
#pragma once

#include "common/wire.h"
#include "service/sandbox.h"

/* Sets sandbox->network. With fresh, it also loads the ruleset and starts the gateway's sockets; without, it takes
 * over from an earlier daemon. */
bool network_start(Sandbox *sandbox, bool fresh, GError **error);
void network_stop(Sandbox *sandbox);
/* Handles all that the gateway has sent so far. */
void network_drain(Sandbox *sandbox);
/* A packet that the ruleset rejected, as init reports it. */
void network_blocked(Sandbox *sandbox, GVariant *packet);

/* The guest's loopback is its own, so connections to and from the sandbox's travel over the channel: those to published
 * ports, and those to host ports and the ssh agent. */
#pragma once

#include "common/guest/channel.h"
#include "common/protocol/wire.h"

/* Requests of the daemon's: for a socket that is connected to a "port" of the guest, and for those that listen there.
 */
bool ports_connect(Channel *channel, Wire *request, GError **error);
void ports_list(Channel *channel, Wire *request, Wire *reply);
/* The guest has a connection for a "port" of the sandbox's, or without one, for the ssh agent. False for nonsense. */
bool ports_take_outbound(Channel *channel, guint64 id, GVariant *message);

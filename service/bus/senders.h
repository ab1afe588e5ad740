/* Sees every call before sd-bus does, also those that sd-bus answers itself. A call waits here, in its connection's
 * order, until we know whose it is and there is room for an answer. */
#pragma once

#include "common/protocol/busvalue.h"
#include "service/model/sandbox.h"

bool senders_watch(sd_bus *bus, GError **error);
/* Who sent the call that sd-bus is dispatching. It is valid until the handler returns. */
const Caller *senders_caller(sd_bus_message *call);

/* Saving a virtual machine, and going on from that. The guest and init must be saved as of one point in their exchange.
 * So init sends nothing after "hold", and the guest's agent sends nothing after its answer, until "thaw". */
#pragma once

#include "common/guest/channel.h"
#include "common/protocol/wire.h"

/* Both defer the daemon's request. The second comes after the first has been answered, and gives MEMORY_PARTS. */
void saving_hold(Channel *channel, Wire *request, gint64 patience);
void saving_save(Wire *request);
/* Does nothing unless the guest is held. */
void saving_continue(Channel *channel);
/* Takes over the commands in a "session" part. */
bool saving_restore(Channel *channel, int session, GError **error);

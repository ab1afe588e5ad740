/* The guest's word on the programs that start and end in it. Each event is rebuilt as common/protocol/programs.h says,
 * and waits in a bounded backlog. The daemon gets that at a bounded rate. What doesn't fit is counted. */
#pragma once

#include "common/base/dict.h"

/* Forgets all of an earlier guest. */
void backlog_begin(void);
/* Takes a message from the guest. False for nonsense. */
bool backlog_take(GVariant *message);
/* When the next message for the daemon is due; DEADLINE_NEVER if there is none. */
gint64 backlog_due(void);
/* That message, floating, whether it is due or not. It stays the next until backlog_sent(). */
GVariant *backlog_peek(void);
void backlog_sent(void);

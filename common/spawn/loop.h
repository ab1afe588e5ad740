/* The event loop of init, and of the agent in a virtual machine. Each turn, everything says what it waits for, and then
 * looks at what happened. */
#pragma once

#include "common/base/util.h"

#include <poll.h>

void loop_want(int fd, short events);
void loop_wake_at(gint64 deadline);
void loop_wait(void);
/* Only a hint, since the number may have been reused during this turn: every descriptor is non-blocking. */
bool loop_ready(int fd);

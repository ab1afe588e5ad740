/* One notification for each request that waits. */
#pragma once

#include "helpers/notify/desktop.h"

extern const DesktopEvents notices_events;

/* Asks the daemon what waits, and shows and closes notifications to match. */
void notices_update(void);
/* Closes them all, without answering. */
void notices_withdraw(void);

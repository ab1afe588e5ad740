/* The daemon's unit is exempt from journald's rate limit, and a user can repeat some of the failures that the daemon
 * tells of with g_message(). So it limits those lines itself. */
#pragma once

void diagnostics_limit(void);

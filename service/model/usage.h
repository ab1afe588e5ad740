/* Tells a sandbox's monitor what has happened. None of these waits. */
#pragma once

#include "service/model/sandbox.h"

/* Init has been given a client, and must be asked until it has none. */
void usage_count_visit(Sandbox *sandbox);
/* Somebody has just used the sandbox. */
void usage_touch(Sandbox *sandbox);
void usage_count_traffic(Sandbox *sandbox, guint64 bytes);
/* Has the monitor look at the state and the settings again. */
void usage_wake_monitor(Sandbox *sandbox);

/* The engine's daemons, which run as our children, share one log, and say with sd_notify() when they are ready. */
#pragma once

#include "common/base/util.h"

#define LISTENER STDIN_FILENO

bool daemons_begin(GError **error);
/* Waits until it is ready. With listens, it gets LISTENER as by socket activation. */
bool daemon_start(const char *const *argv, bool listens, GError **error);
/* Waits until one of them ends. If we get SIGTERM, the last one is told to. */
void daemons_await(void);
/* Kills those that are left. */
void daemons_end(void);

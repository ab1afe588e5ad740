/* The socket of the guest's Docker engine. While no engine runs, a connection to it starts one. */
#pragma once

#include "common/base/util.h"

/* Only for a sandbox with --containers. Without it, the other functions do nothing. */
bool engine_begin(GError **error);
void engine_prepare(void);
void engine_dispatch(void);
/* Asks the engine to stop its containers and to exit, and starts no other. Returns whether one was running. */
bool engine_stop(void);

/* The system calls that the agent must see before they go on: those for watches.h and truncation.h. */
#pragma once

#include "common/base/util.h"

/* Every process that starts later is covered. */
bool traps_begin(GError **error);
void traps_prepare(void);
void traps_dispatch(void);

/* The guest's last steps: its processes get a grace period, and then all that they wrote goes to the host. */
#pragma once

#include "common/base/util.h"

void shutdown_begin(void);
bool shutdown_has_begun(void);
void shutdown_prepare(void);
/* Doesn't return once all is done. */
void shutdown_dispatch(void);

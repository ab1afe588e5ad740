/* A descriptor whose other end a sandbox's creator holds. Init watches it, so that its closing is noticed even while no
 * daemon runs. */
#pragma once

#include "common/base/util.h"

/* Takes the descriptor, which may be -1. */
void lease_watch(int fd);
bool lease_has_ended(void);
void lease_prepare(void);
void lease_dispatch(void);

/* systemd logs each scope and slice that it starts or stops, and has no setting against that. So one user's commands
 * could rotate everybody's entries out of the journal. After a burst that ordinary work doesn't reach, they are paced.
 */
#pragma once

#include "common/base/util.h"

/* In scopes. */
#define PACE_COMMAND 1
#define PACE_START 5
#define PACE_BURST 100000
#define PACE_PER_SECOND 2

/* Charges the user, and returns how long to wait first. Fails with -1 if too many calls wait already. */
gint64 pace_reserve(uid_t user, unsigned cost, GError **error);
/* The same, and waits. If it had to, it says why in notices, which may be NULL. */
bool pace_wait(uid_t user, unsigned cost, GPtrArray *notices, GError **error);

/* An epoch ends when the policy changes, or the host's resolver files, addresses or routes do, as when a VPN comes up.
 * What the gateway has cached or kept in one epoch is not used in the next. */
#pragma once

#include "common/base/util.h"

/* The number of the present one. It looks for changes, and doesn't wait. */
guint64 epoch_now(void);

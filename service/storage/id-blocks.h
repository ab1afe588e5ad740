/* Which block of host IDs each user's images and roots are stored with. See common/system/userns.h. */
#pragma once

#include "common/base/util.h"

/* The first ID of the user's block, which is chosen on first use and never changes. 0 on failure. Waits, in a fiber. */
guint32 block_of(uid_t owner, GError **error);

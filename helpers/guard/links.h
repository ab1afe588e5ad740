/* Package managers link files from their caches into projects, and a write through one name changes the file under
 * every other. So each file that also has a name outside the writable folders is replaced by a copy of its own. */
#pragma once

#include "common/base/util.h"

typedef struct {
    guint64 files;
    guint64 bytes;
    GPtrArray *covers; /* for each that somebody has open for writing, and that must turn read-only instead */
} Copied;

bool links_separate(Copied *copied, GError **error);
/* Whether that would have anything to do. */
bool links_lead_outside(void);

/* The folders that a package manager or a build makes again, and that checkpoints leave out. */
#pragma once

#include "common/base/util.h"

typedef enum {
    REBUILDABLE_NOT,
    REBUILDABLE_BY_NAME,
    REBUILDABLE_BY_MARKER, /* by a file in it or beside it */
} Rebuildable;

/* By its looks alone. folder is a descriptor of it, which may be O_PATH. */
Rebuildable folder_is_rebuildable(int folder, const char *name);

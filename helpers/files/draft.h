/* A draft is a new file beside the one that it will replace, so that readers see the old contents or all of the new.
 * One that isn't committed is deleted, also if a signal ends the program. There is only one at a time. */
#pragma once

#include "common/base/util.h"

typedef struct {
    int fd;
    const char *target; /* borrowed; NULL unless the draft exists */
} Draft;

/* It makes the folders above target. Both functions set errno when they fail. */
bool draft_open(Draft *draft, const char *target);
bool draft_commit(Draft *draft, mode_t mode);
/* Keeps errno. */
void draft_clear(Draft *draft);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Draft, draft_clear)
bool name_is_draft(const char *name);

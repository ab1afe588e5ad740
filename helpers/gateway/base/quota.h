/* Places that hosts share, so that one which never answers can't take them all. */
#pragma once

#include "common/base/fiber.h"

typedef struct {
    unsigned size;
    unsigned taken;
    GHashTable *holders; /* host to count */
    FiberCond returned;
} Quota;

/* Each can take a place while it holds fewer than are free, so at most half of what the others leave. */
static inline bool quota_has_room(unsigned size, unsigned taken, unsigned held) {
    return held < size - taken;
}

/* False when the deadline passes first. */
bool quota_take(Quota *quota, const char *host, gint64 deadline);
void quota_return(Quota *quota, const char *host);

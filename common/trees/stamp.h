/* Telling by its change time that a file has not changed, as git's index does. */
#pragma once

#include "common/base/util.h"

#define NANOSECONDS ((guint64)1000000000)

static inline guint64 time_in_nanoseconds(struct timespec time) {
    return (guint64)time.tv_sec * NANOSECONDS + (guint64)time.tv_nsec;
}

/* In nanoseconds, or 0 unless it is well before now, in microseconds. The kernel's clock for files moves in steps, so a
 * file that changed just now could change again with no new time. */
static inline guint64 change_time_trusted(struct timespec changed, gint64 now) {
    guint64 tick = changed.tv_nsec == 0 ? 2 * NANOSECONDS : NANOSECONDS / 50;
    guint64 time = time_in_nanoseconds(changed);
    return (time + tick) / 1000 >= (guint64)now ? 0 : time;
}

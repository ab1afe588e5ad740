#include "service/model/heap.h"

#include "common/base/fiber.h"

#include <malloc.h>

#define QUIET_TIME (1 * SECONDS)

static gint64 due; /* 0 while no fiber waits for it */

static void trim_main(void *unused) {
    for (gint64 left; (left = due - g_get_monotonic_time()) > 0;)
        fiber_sleep(left);
    due = 0;
    malloc_trim(0);
}

void heap_trim_when_quiet(void) {
    if (due == 0)
        fiber_spawn(trim_main, NULL);
    due = deadline_in(QUIET_TIME);
}

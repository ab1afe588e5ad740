#include "common/base/budget.h"

gint64 budget_reserve(Budget *budget, unsigned count, unsigned burst, unsigned per_second, gint64 patience) {
    gint64 now = g_get_monotonic_time();
    gint64 cost = SECONDS / per_second;
    gint64 later = MAX(budget->spent_until, now) + cost * count;
    gint64 wait = MAX(later - now - cost * burst, 0);
    if (wait > patience)
        return -1;
    budget->spent_until = later;
    return wait;
}

/* Any part of one that is left counts as a whole one. */
bool budget_take(Budget *budget, unsigned burst, unsigned per_second) {
    return budget_reserve(budget, 1, burst, per_second, SECONDS / per_second - 1) >= 0;
}

bool budget_charge(Budget *budget, unsigned burst, unsigned per_second) {
    if (budget_take(budget, burst, per_second))
        return true;
    gint64 cost = SECONDS / per_second;
    budget->spent_until = MIN(budget->spent_until + cost, deadline_in(cost * burst + SECONDS));
    return false;
}

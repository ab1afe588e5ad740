#include "common/base/budget.h"

bool budget_take(Budget *budget, unsigned burst, unsigned per_second) {
    gint64 now = g_get_monotonic_time();
    gint64 cost = SECONDS / per_second;
    if (budget->spent_until - now >= cost * burst)
        return false;
    budget->spent_until = MAX(budget->spent_until, now) + cost;
    return true;
}

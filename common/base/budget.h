#pragma once

#include "common/base/util.h"

/* Lets a burst through, and then a steady rate. Starts out zeroed. */
typedef struct {
    gint64 spent_until;
} Budget;
bool budget_take(Budget *budget, unsigned burst, unsigned per_second);
/* The same, but a refusal is charged too, up to a second's debt. So whoever stays above the rate gets nothing. */
bool budget_charge(Budget *budget, unsigned burst, unsigned per_second);
/* Takes count at once, and returns how long to wait before using them. If that is longer than patience, it takes
 * nothing and returns -1. */
gint64 budget_reserve(Budget *budget, unsigned count, unsigned burst, unsigned per_second, gint64 patience);

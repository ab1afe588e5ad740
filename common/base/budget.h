#pragma once

#include "common/base/util.h"

/* Lets a burst through, and then a steady rate. Starts out zeroed. */
typedef struct {
    gint64 spent_until;
} Budget;
bool budget_take(Budget *budget, unsigned burst, unsigned per_second);

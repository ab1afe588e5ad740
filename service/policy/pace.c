#include "service/policy/pace.h"

#include "common/base/budget.h"
#include "common/base/fiber.h"
#include "service/policy/policy.h"

#define WAIT_LIMIT (20 * SECONDS)
#define REASON                                                                                                         \
    "you have run so many commands that systemd's lines about them would fill the journal, so you now get two a "      \
    "second; an administrator can lift that with UserAuditMax=unlimited"

gint64 pace_reserve(uid_t user, unsigned cost, GError **error) {
    static GHashTable *budgets;
    if (!policy_limits_audit())
        return 0;
    Budget *budget = user_table_ensure(&budgets, user, &(Budget){0}, sizeof(Budget));
    gint64 wait = budget_reserve(budget, cost, PACE_BURST, PACE_PER_SECOND, WAIT_LIMIT);
    if (wait < 0)
        error_format(error, ERROR_LIMIT, REASON);
    return wait;
}

bool pace_wait(uid_t user, unsigned cost, GPtrArray *notices, GError **error) {
    gint64 wait = pace_reserve(user, cost, error);
    if (wait <= 0)
        return wait == 0;
    if (notices)
        list_add(notices, REASON);
    fiber_sleep(wait);
    return true;
}

#include "service/policy/pace.h"

#include "common/base/fiber.h"
#include "service/policy/policy.h"

#define WAIT_LIMIT (20 * SECONDS)
#define REASON                                                                                                         \
    "you have run so many commands that systemd's lines about them would fill the journal, so you now get two a "      \
    "second; an administrator can lift that with UserAuditMax=unlimited"

gint64 pace_reserve(uid_t user, unsigned cost, GError **error) {
    /* By user: when all that was charged will have been regained. */
    static GHashTable *deadlines;
    if (!policy_limits_audit())
        return 0;
    if (!deadlines)
        deadlines = g_hash_table_new(NULL, NULL);
    if (!g_hash_table_contains(deadlines, GUINT_TO_POINTER(user)))
        g_hash_table_insert(deadlines, GUINT_TO_POINTER(user), g_new0(gint64, 1));
    gint64 *regained_at = g_hash_table_lookup(deadlines, GUINT_TO_POINTER(user));
    gint64 now = g_get_monotonic_time();
    gint64 later = MAX(*regained_at, now) + cost * SECONDS / PACE_PER_SECOND;
    gint64 wait = later - now - PACE_BURST * SECONDS / PACE_PER_SECOND;
    if (wait > WAIT_LIMIT) {
        error_format(error, ERROR_LIMIT, REASON);
        return -1;
    }
    *regained_at = later;
    return MAX(wait, 0);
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

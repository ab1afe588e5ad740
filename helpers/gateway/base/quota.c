#include "helpers/gateway/base/quota.h"

static unsigned places_held(const Quota *quota, const char *host) {
    return GPOINTER_TO_UINT(g_hash_table_lookup(quota->holders, host));
}

static void places_set(Quota *quota, const char *host, unsigned count) {
    if (count == 0)
        g_hash_table_remove(quota->holders, host);
    else
        g_hash_table_insert(quota->holders, g_strdup(host), GUINT_TO_POINTER(count));
}

bool quota_take(Quota *quota, const char *host, gint64 deadline) {
    if (!quota->holders)
        quota->holders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    while (!quota_has_room(quota->size, quota->taken, places_held(quota, host)))
        if (!fiber_cond_wait(&quota->returned, deadline))
            return false;
    quota->taken++;
    places_set(quota, host, places_held(quota, host) + 1);
    return true;
}

void quota_return(Quota *quota, const char *host) {
    quota->taken--;
    places_set(quota, host, places_held(quota, host) - 1);
    fiber_cond_broadcast(&quota->returned);
}

#include "service/model/usage.h"

static void quiet_end(Usage *usage) {
    if (!usage->quiet)
        return;
    usage->quiet = false;
    usage->sampled_at = g_get_monotonic_time();
    fiber_cond_broadcast(&usage->wake);
}

void usage_count_visit(Sandbox *sandbox) {
    sandbox->usage.visits++;
    quiet_end(&sandbox->usage);
}

void usage_touch(Sandbox *sandbox) {
    quiet_end(&sandbox->usage);
    sandbox->usage.active_at = g_get_real_time();
    sandbox->usage.disk_stale = true;
}

void usage_count_traffic(Sandbox *sandbox, guint64 bytes) {
    sandbox->usage.traffic += MIN(bytes, (guint64)1 << 40);
    usage_touch(sandbox);
}

void usage_wake_monitor(Sandbox *sandbox) {
    quiet_end(&sandbox->usage);
    sandbox->usage.woken = true;
    fiber_cond_broadcast(&sandbox->usage.wake);
}

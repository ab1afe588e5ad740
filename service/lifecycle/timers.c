#include "service/lifecycle/timers.h"

#include "common/protocol/layout.h"
#include "service/lifecycle/archive.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/monitor.h"
#include "service/lifecycle/suspend.h"
#include "service/model/audit.h"
#include "service/model/commands.h"
#include "service/model/store.h"
#include "service/net/activation.h"
#include "service/policy/policy.h"
#include "service/storage/unapplied.h"

#define ACTIONS STRV("stop", "archive", "delete")
#define GRACE_LIMIT (600 * SECONDS)
#define JUMP (30 * SECONDS)
#define RETRY_DELAY (3600 * SECONDS)
#define SYNC_DELAY (30 * MSEC)
#define REARM_DELAY (60 * SECONDS)

/* The last boot, wake from suspend or jump of the clock. Whoever comes back then gets a moment to carry on, and a
 * wrong clock gets a moment to be put right. */
static gint64 disturbance_time(void) {
    static gint64 offset;
    static gint64 disturbed;
    gint64 now = g_get_real_time();
    gint64 current = now - g_get_monotonic_time();
    if (offset == 0)
        disturbed = current;
    else if (ABS(current - offset) > JUMP)
        disturbed = now;
    offset = current;
    return disturbed;
}

static gint64 period_end(const Sandbox *sandbox, Setting setting, guint64 period, gint64 since) {
    if (period == QUANTITY_NONE)
        return DEADLINE_NEVER;
    /* The clock may have jumped while no daemon ran, and deleting can't be undone. */
    static gint64 daemon_start;
    daemon_start = daemon_start ? MIN(daemon_start, g_get_real_time()) : g_get_real_time();
    gint64 disturbed = disturbance_time();
    gint64 earliest =
        MAX(disturbed, setting == SETTING_AUTO_DELETE ? daemon_start : 0) + MIN((gint64)period, GRACE_LIMIT);
    return MAX(since + (gint64)period, MAX(earliest, sandbox->retry_at));
}

static gint64 deadline_after(const Sandbox *sandbox, Setting setting, gint64 since) {
    /* A new policy gives everybody its whole period before it deletes anything. */
    gint64 imposed = setting == SETTING_AUTO_DELETE ? policy_deleting_since() : 0;
    gint64 own = period_end(sandbox, setting, sandbox_own_setting(sandbox, setting), since);
    gint64 ceiling = period_end(sandbox, setting, policy_ceiling(setting), MAX(since, imposed));
    return MIN(own, ceiling);
}

static gint64 lifetime_deadline(const Sandbox *sandbox) {
    return deadline_after(sandbox, SETTING_MAX_LIFETIME, sandbox->record->started_at);
}

/* An idle sandbox's commands have no client, and may only be waiting. It takes the owner's own word or the
 * administrator's to end them. */
static bool idleness_pauses(const Sandbox *sandbox) {
    GVariant *origins = sandbox->record->origins;
    bool given = str_equal(dict_string(origins, SETTING_NAMES[SETTING_AUTO_STOP]), ORIGIN_COMMAND);
    return processes_count_ordinary(sandbox) > 0 && !given && policy_ceiling(SETTING_AUTO_STOP) == QUANTITY_NONE;
}

static const char *idle_action(const Sandbox *sandbox) {
    if (idleness_pauses(sandbox))
        return "pause";
    return sandbox_can_suspend(sandbox) ? "suspend" : "stop";
}

static gint64 idle_deadline(const Sandbox *sandbox) {
    if (sandbox->state == STATE_PAUSED && idleness_pauses(sandbox))
        return DEADLINE_NEVER;
    return deadline_after(sandbox, SETTING_AUTO_STOP, sandbox->usage.active_at);
}

static gint64 timer_deadline(const Sandbox *sandbox, Timer timer) {
    gint64 stopped_at = sandbox->record->stopped_at;
    bool stopped = sandbox_is_at_rest(sandbox) && stopped_at > 0;
    if (timer == TIMER_STOP && sandbox_is_up(sandbox)) {
        gint64 idle = idle_deadline(sandbox);
        gint64 lifetime = lifetime_deadline(sandbox);
        return MIN(idle, lifetime);
    }
    if (timer == TIMER_ARCHIVE && stopped)
        return deadline_after(sandbox, SETTING_AUTO_ARCHIVE, stopped_at);
    if (timer == TIMER_DELETE && !sandbox->record->kept &&
        (stopped || (sandbox->state == STATE_ARCHIVED && stopped_at > 0)))
        return deadline_after(sandbox, SETTING_AUTO_DELETE, stopped_at);
    return DEADLINE_NEVER;
}

static Timer timer_next(const Sandbox *sandbox) {
    Timer next = TIMER_DELETE;
    for (Timer timer = 0; timer < TIMER_DELETE; timer++)
        next = timer_deadline(sandbox, timer) < timer_deadline(sandbox, next) ? timer : next;
    return next;
}

GVariant *timers_describe_next(const Sandbox *sandbox) {
    Timer next = timer_next(sandbox);
    gint64 deadline = timer_deadline(sandbox, next);
    if (deadline == DEADLINE_NEVER)
        return NULL;
    bool idle = next == TIMER_STOP && deadline < lifetime_deadline(sandbox);
    return dict_new("action", value_text(idle ? idle_action(sandbox) : ACTIONS[next]), "time",
                    value_number((guint64)((deadline + SECONDS - 1) / SECONDS)), NULL);
}

static bool timer_set(Sandbox *sandbox, Timer timer, gint64 time, GError **error) {
    if (sandbox->armed[timer] == time)
        return true;
    sandbox->armed[timer] = -1;
    if (!units_set_timer(&sandbox->units, ACTIONS[timer], time, error))
        return false;
    sandbox->armed[timer] = time;
    return true;
}

bool timers_clear(Sandbox *sandbox, GError **error) {
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->timing);
    for (Timer timer = 0; timer < TIMERS; timer++)
        if (!timer_set(sandbox, timer, 0, error))
            return false;
    return true;
}

static void rearm_main(void *data) {
    g_autoptr(Sandbox) sandbox = data;
    fiber_sleep(REARM_DELAY);
    sandbox->rearm_pending = false;
    timers_check(sandbox);
}

void timers_sync(Sandbox *sandbox) {
    activation_sync(sandbox, sandbox_start_for_visitor);
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->timing);
    for (Timer timer = 0; timer < TIMERS; timer++) {
        g_autoptr(GError) error = NULL;
        gint64 deadline = timer_deadline(sandbox, timer);
        if (timer_set(sandbox, timer, deadline == DEADLINE_NEVER ? 0 : deadline, &error))
            continue;
        g_message("sandbox %s: %s", sandbox->id, error->message);
        if (!sandbox->rearm_pending)
            fiber_spawn(rearm_main, sandbox_ref(sandbox));
        sandbox->rearm_pending = true;
    }
    /* A timer whose time had passed when it started never fires. */
    if (timer_deadline(sandbox, timer_next(sandbox)) <= g_get_real_time())
        timers_check(sandbox);
}

static void sync_main(void *data) {
    g_autoptr(Sandbox) sandbox = data;
    fiber_sleep(SYNC_DELAY);
    sandbox->sync_pending = false;
    if (sandbox_is_up(sandbox))
        timers_sync(sandbox);
}

void timers_sync_soon(Sandbox *sandbox) {
    if (!sandbox->sync_pending)
        fiber_spawn(sync_main, sandbox_ref(sandbox));
    sandbox->sync_pending = true;
}

static bool timer_act(Sandbox *sandbox, gint64 now, GError **error) {
    g_autoptr(GError) unapplied = NULL;
    if (timer_deadline(sandbox, TIMER_DELETE) <= now && review_check_applied(sandbox, &unapplied))
        return sandbox_remove_locked(sandbox, NULL, "timer", error);
    if (unapplied) {
        audit(sandbox, EVENT_FAILED, dict_new("reason", value_text(unapplied->message), NULL), "not deleted: %s",
              unapplied->message);
        sandbox->record->kept = true;
        store_save(sandbox, NULL);
    }
    if (timer_deadline(sandbox, TIMER_ARCHIVE) <= now)
        return sandbox_archive_locked(sandbox, NULL, error);
    if (timer_deadline(sandbox, TIMER_STOP) > now)
        return true;
    if (lifetime_deadline(sandbox) <= now)
        return sandbox_stop_locked(sandbox, NULL, "max-lifetime", error);
    if (idleness_pauses(sandbox))
        return sandbox_pause_locked(sandbox, NULL, "idle", error);
    g_autoptr(GError) unsaved = NULL;
    if (sandbox_can_suspend(sandbox) && sandbox_suspend_locked(sandbox, NULL, "idle", NULL, &unsaved))
        return true;
    if (unsaved)
        audit(sandbox, EVENT_FAILED, dict_new("reason", value_text(unsaved->message), NULL), "not suspended: %s",
              unsaved->message);
    if (!sandbox_is_up(sandbox))
        return true;
    return sandbox_stop_locked(sandbox, NULL, "idle", error);
}

static void check_main(void *data) {
    g_autoptr(Sandbox) sandbox = data;
    /* What falls due from here on has a check of its own, so nothing is taken for idle without a look at its files. */
    gint64 now = g_get_real_time();
    if (sandbox_is_up(sandbox) && idle_deadline(sandbox) <= now && lifetime_deadline(sandbox) > now)
        monitor_find_writes(sandbox);
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    g_autoptr(GError) error = NULL;
    sandbox->check_pending = false;
    if (sandbox_is_up(sandbox))
        monitor_sample(sandbox);
    if (!timer_act(sandbox, now, &error)) {
        sandbox->retry_at = g_get_real_time() + RETRY_DELAY;
        audit(sandbox, EVENT_FAILED, dict_new("reason", value_text(error->message), NULL),
              "a timer's action did not finish, and will be tried again in an hour: %s", error->message);
    }
    timers_sync(sandbox);
}

void timers_check(Sandbox *sandbox) {
    if (!sandbox->check_pending)
        fiber_spawn(check_main, sandbox_ref(sandbox));
    sandbox->check_pending = true;
}

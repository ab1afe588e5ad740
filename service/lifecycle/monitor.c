#include "service/lifecycle/monitor.h"

#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/services.h"
#include "service/lifecycle/timers.h"
#include "service/model/store.h"
#include "service/model/usage.h"
#include "service/model/workers.h"
#include "service/policy/limits.h"
#include "service/storage/checkpoint.h"
#include "service/storage/disk.h"

/* A waiting server stays well below this share of one CPU, and any real work well above. */
#define BUSY_PERCENT 2
#define SAMPLES_PER_PERIOD 10
#define SAMPLE_MINIMUM (500 * MSEC)
#define SAMPLE_MAXIMUM (120 * SECONDS)
#define DISK_INTERVAL (1 * SECONDS)
#define WALK_PATIENCE (60 * SECONDS)

static gint64 sample_interval(const Sandbox *sandbox) {
    guint64 period = sandbox_setting(sandbox, SETTING_AUTO_STOP);
    gint64 interval = (gint64)CLAMP(period / SAMPLES_PER_PERIOD, SAMPLE_MINIMUM, SAMPLE_MAXIMUM);
    return disk_is_limited(sandbox) ? MIN(interval, DISK_INTERVAL) : interval;
}

/* The kernel has no cheap count of writes: those of a process include its pipes, or leave out /tmp. */
void monitor_find_writes(Sandbox *sandbox) {
    Usage *usage = &sandbox->usage;
    /* A database that nobody uses still touches its files. */
    if (services_run_alone(sandbox))
        return;
    /* Others can write a shared folder too, so a change is the sandbox's only if that has run since. */
    gint64 ran_at = backend_of(sandbox)->cpu_time(sandbox) == usage->cpu ? usage->ran_at : g_get_real_time();
    int root = ran_at > usage->active_at ? backend_of(sandbox)->open_root(sandbox) : -1;
    if (root < 0)
        return;
    g_autoptr(GVariant) user = g_variant_ref_sink(coded_encode(sandbox->record->user));
    g_autoptr(GError) error = NULL;
    g_auto(Fds) fds = {0};
    GVariant *request = dict_new("user", user, "root", fds_give(&fds, &root), "base", value_bytes(root_place(sandbox)),
                                 "image", value_flag(sandbox->record->image != NULL), "enough",
                                 value_number((guint64)(ran_at - sample_interval(sandbox))), NULL);
    Job job = {.name = "last-write", .user = sandbox->owner, .request = request, .fds = &fds, .timeout = WALK_PATIENCE};
    g_autoptr(GVariant) reply = workers_run(&job, &error);
    if (!reply)
        g_message("sandbox %s: cannot tell whether it writes files: %s", sandbox->id, error->message);
    /* When in doubt, it is in use. */
    gint64 written_at = reply ? (gint64)dict_number(reply, "time") : ran_at;
    usage->active_at = MAX(usage->active_at, MIN(written_at, ran_at));
}

/* For how long init has had neither a client nor output. */
static guint64 init_idle_time(Sandbox *sandbox, bool ran) {
    Usage *usage = &sandbox->usage;
    unsigned visits = usage->visits;
    if (visits == 0 && !ran)
        return G_MAXUINT64;
    Activity activity;
    /* When in doubt, it is in use. */
    if (!backend_of(sandbox)->read_activity(sandbox, &activity))
        return 0;
    if (activity.absence > 0)
        usage->visits -= visits;
    return MIN(activity.absence, activity.silence);
}

void monitor_sample(Sandbox *sandbox) {
    Usage *usage = &sandbox->usage;
    guint64 cpu = backend_of(sandbox)->cpu_time(sandbox);
    gint64 elapsed = g_get_monotonic_time() - usage->sampled_at;
    /* A low CPU limit must not make work look like idleness. */
    guint64 allowed = sandbox_setting(sandbox, SETTING_CPUS);
    guint64 permille = allowed < 2 * BUSY_PERCENT ? allowed * 5 : BUSY_PERCENT * 10;
    bool ran = cpu != usage->cpu;
    if (ran)
        usage->ran_at = g_get_real_time();
    /* A guest can write without saying that it has run. */
    if (ran || (backend_of(sandbox)->resident && sandbox->state == STATE_RUNNING))
        usage->disk_stale = true;
    if (elapsed >= SAMPLE_MINIMUM / 2) {
        if (cpu > usage->cpu && (cpu - usage->cpu) * 1000 > (guint64)elapsed * permille)
            usage_touch(sandbox);
        usage->cpu = cpu;
        usage->sampled_at += elapsed;
    }
    guint64 idle = init_idle_time(sandbox, ran);
    gint64 now = g_get_real_time();
    usage->active_at = CLAMP(now - (gint64)MIN(idle, (guint64)now), MIN(usage->active_at, now), now);
}

/* The record and the timer follow the activity only loosely, to spare the disk and systemd. */
static void activity_store(Sandbox *sandbox) {
    guint64 period = sandbox_setting(sandbox, SETTING_AUTO_STOP);
    gint64 moved = sandbox->usage.active_at - sandbox->record->active_at;
    if (period == QUANTITY_NONE || ABS(moved) < MAX((gint64)period / (2 * SAMPLES_PER_PERIOD), SECONDS))
        return;
    store_save(sandbox, NULL);
    timers_sync(sandbox);
}

static void monitor_rest(Sandbox *sandbox) {
    Usage *usage = &sandbox->usage;
    while (usage->quiet)
        fiber_cond_wait(&usage->wake, DEADLINE_NEVER);
    if (!usage->woken && sandbox_is_up(sandbox))
        fiber_cond_wait(&usage->wake, MIN(deadline_in(sample_interval(sandbox)), checkpoint_due_at(sandbox)));
    usage->woken = false;
}

static bool sandbox_is_quiet(const Sandbox *sandbox) {
    const Usage *usage = &sandbox->usage;
    return !usage->woken && usage->visits == 0 && !(usage->disk_stale && disk_is_limited(sandbox)) &&
           (sandbox->state == STATE_PAUSED || !sandbox_may_act(sandbox));
}

static void disk_enforce(Sandbox *sandbox) {
    g_autofree char *line = disk_check_limit(sandbox);
    if (!line)
        return;
    sandbox_pause_locked(sandbox, NULL, "disk", NULL);
    backend_of(sandbox)->tell(sandbox, line);
}

static void monitor_main(void *data) {
    g_autoptr(Sandbox) sandbox = data;
    unsigned generation = ++sandbox->usage.generation;
    while (sandbox_is_up(sandbox) && sandbox->usage.generation == generation) {
        monitor_rest(sandbox);
        if (sandbox_is_up(sandbox) && sandbox->usage.disk_stale && disk_is_limited(sandbox))
            disk_measure(sandbox);
        disk_measure_user(sandbox->owner);
        checkpoint_periodically(sandbox);
        g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
        if (!sandbox_is_up(sandbox))
            return;
        disk_enforce(sandbox);
        monitor_sample(sandbox);
        activity_store(sandbox);
        sandbox->usage.quiet = sandbox_is_quiet(sandbox);
    }
}

void monitor_reset(Sandbox *sandbox) {
    sandbox->usage.active_at = g_get_real_time();
    sandbox->usage.sampled_at = g_get_monotonic_time();
    sandbox->usage.cpu = 0;
}

void monitor_start(Sandbox *sandbox) {
    sandbox->usage.disk_stale = true;
    sandbox->usage.woken = false;
    sandbox->usage.ran_at = g_get_real_time();
    sandbox->usage.visits = 1; /* an earlier daemon's */
    /* A new daemon doesn't know when the last one was, and must not freeze every sandbox at once. */
    sandbox->checkpoint_at = g_get_monotonic_time();
    disk_tolerate(sandbox);
    fiber_spawn(monitor_main, sandbox_ref(sandbox));
}

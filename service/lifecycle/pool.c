#include "service/lifecycle/pool.h"

#include "service/lifecycle/orphans.h"
#include "service/lifecycle/runtime.h"
#include "service/model/workers.h"
#include "service/policy/limits.h"
#include "service/policy/policy.h"
#include "service/policy/turns.h"

#define DEFAULT_SIZE 2
#define DEFAULT_TIME (600 * SECONDS)
#define POOLS_LIMIT 64
/* A warm sandbox has processes of its own, which count towards the limit. */
#define LEAST_TASKS 128
/* A short command ends before the refill competes with it. */
#define REFILL_DELAY (40 * MSEC)

typedef struct {
    uid_t owner;
    GQueue ready;
    Outline outline;
    const BackendListener *listener;
    gint64 fill_at;
    gint64 end_at;
    FiberCond changed;
} Pool;

static GHashTable *pools;
static unsigned living; /* also those that are ending */

static guint64 setting_or(const char *key, guint64 fallback) {
    g_autofree char *origin = policy_origin(key, NULL);
    return origin ? policy_number(key) : fallback;
}

guint64 pool_time(void) {
    return setting_or("WarmTime", DEFAULT_TIME);
}

guint64 pool_size(void) {
    guint64 size = setting_or("WarmSandboxes", DEFAULT_SIZE);
    return MIN(size, POOL_SIZE_LIMIT);
}

static Pool *pool_of(uid_t owner) {
    return pools ? g_hash_table_lookup(pools, GUINT_TO_POINTER(owner)) : NULL;
}

bool pool_exists(uid_t owner) {
    return pool_of(owner) != NULL;
}

static bool pool_grow(Pool *pool) {
    g_autoptr(Turn) turn = turn_take(pool->owner);
    g_autofree char *id = id_generate();
    g_autoptr(Sandbox) warm = sandbox_blank(pool->owner, id);
    g_auto(Outline) outline = {.limits = pool->outline.limits,
                               .rules = g_variant_ref(pool->outline.rules),
                               .guarded = pool->outline.guarded,
                               .inspects = pool->outline.inspects};
    g_autoptr(GError) error = NULL;
    if ((orphan_mark(warm, ORPHAN_WARM) || error_errno(&error, "cannot mark its folder")) &&
        runtime_prepare(warm, &outline, pool->listener, &error)) {
        g_queue_push_tail(&pool->ready, g_steal_pointer(&warm));
        return true;
    }
    g_message("cannot start a warm sandbox: %s", error->message);
    orphan_stop(warm);
    return false;
}

static void pool_main(void *data) {
    g_autofree Pool *pool = data;
    while (!deadline_passed(pool->end_at)) {
        if (!deadline_passed(pool->fill_at))
            fiber_cond_wait(&pool->changed, MIN(pool->fill_at, pool->end_at));
        else if (pool->ready.length >= pool_size() || !pool_grow(pool))
            pool->fill_at = DEADLINE_NEVER;
    }
    g_hash_table_remove(pools, GUINT_TO_POINTER(pool->owner));
    workers_keep_ready(g_hash_table_size(pools) > 0);
    while (pool->ready.length > 0) {
        g_autoptr(Sandbox) warm = g_queue_pop_head(&pool->ready);
        orphan_stop(warm);
    }
    outline_clear(&pool->outline);
    living--;
}

static bool plan_suits(const Plan *plan, guint64 tasks) {
    return plan_isolation(plan) == ISOLATION_NAMESPACES && plan->devices->len == 0 && !plan->gpu &&
           tasks >= LEAST_TASKS;
}

bool pool_suits(const Sandbox *sandbox) {
    return pool_size() > 0 && plan_suits(sandbox->record->plan, sandbox_setting(sandbox, SETTING_TASKS));
}

Sandbox *pool_claim(uid_t owner, const Plan *plan, GVariant *settings) {
    Pool *pool = pool_of(owner);
    const char *tasks = SETTING_NAMES[SETTING_TASKS];
    bool suits = plan_suits(plan, dict_has(settings, tasks) ? dict_number(settings, tasks) : QUANTITY_NONE);
    if (pool && pool->end_at > 0 && suits && pool->ready.length > 0)
        return g_queue_pop_head(&pool->ready);
    g_autofree char *id = id_generate();
    return sandbox_blank(owner, id);
}

void pool_refill(const Sandbox *made, const BackendListener *listener) {
    Pool *pool = pool_of(made->owner);
    guint64 time = pool_time();
    if (!pool_suits(made) || (pool ? pool->end_at == 0 : living >= POOLS_LIMIT))
        return;
    if (!pool) {
        pools = pools ? pools : g_hash_table_new(NULL, NULL);
        pool = g_memdup2(&(Pool){.owner = made->owner, .listener = listener, .fill_at = DEADLINE_NEVER}, sizeof(Pool));
        g_hash_table_insert(pools, GUINT_TO_POINTER(pool->owner), pool);
        living++;
        fiber_spawn(pool_main, pool);
        workers_keep_ready(true);
    }
    outline_clear(&pool->outline);
    pool->outline = runtime_outline(made);
    pool->fill_at = pool->fill_at == DEADLINE_NEVER ? deadline_in(REFILL_DELAY) : pool->fill_at;
    pool->end_at = time == QUANTITY_NONE ? DEADLINE_NEVER : deadline_in((gint64)time);
    fiber_cond_broadcast(&pool->changed);
}

void pools_drain(void) {
    g_autoptr(GList) all = pools ? g_hash_table_get_values(pools) : NULL;
    for (GList *link = all; link; link = link->next) {
        Pool *pool = link->data;
        pool->end_at = 0;
        fiber_cond_broadcast(&pool->changed);
    }
}

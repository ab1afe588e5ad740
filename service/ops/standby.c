#include "service/ops/standby.h"

#include "service/backend/guard/guard.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/orphans.h"
#include "service/lifecycle/pool.h"
#include "service/lifecycle/risky.h"
#include "service/model/rules.h"
#include "service/model/store.h"
#include "service/policy/turns.h"

#include <glib-unix.h>

#define STANDBYS_PER_USER 4
#define STANDBYS_LIMIT 64
#define LIFETIME (120 * SECONDS)
/* Its guard keeps the project's disk from being unmounted. */
#define REMOVABLE_LIFETIME (5 * SECONDS)
/* The throwaway's client has left by then. */
#define BUILD_DELAY (10 * MSEC)
/* After a password prompt, what was looked over before it no longer counts. */
#define VERIFY_PATIENCE (1 * SECONDS)
/* One that is being built is ahead of any that a request could begin. */
#define BUILD_PATIENCE (1 * SECONDS)

struct Standby {
    /* What it is made from. */
    Caller caller;
    GVariant *options;
    GVariant *caller_env; /* only until it is built, since it may have secrets */
    Proposal *proposal;
    Record *record; /* until it is built */
    Sandbox *predecessor;
    unsigned generation;

    Sandbox *sandbox; /* NULL until it is being built */
    int lease;
    bool ready;
    bool awaited;
    bool dropped;
    bool taken;
    bool claimed;
    FiberCond changed;

    /* Once it is taken. */
    const Request *request;
    CheckpointReason reason;
    gint64 verify_by;
    Subtask checking;
    Subtask checkpointing;
    bool is_current;
    bool has_checkpoint;
    Consent consent;
    GPtrArray *notices;
};

/* Each that has yet to be claimed or to end, the oldest first. */
static GQueue standbys;
/* Counts the times that all were dropped. */
static unsigned generation;

static void standby_free(Standby *standby) {
    g_clear_pointer(&standby->caller.groups, g_variant_unref);
    g_variant_unref(standby->options);
    g_clear_pointer(&standby->caller_env, g_variant_unref);
    coded_unref(standby->proposal);
    g_clear_pointer(&standby->predecessor, sandbox_unref);
    g_clear_pointer(&standby->record, coded_unref);
    g_clear_pointer(&standby->sandbox, sandbox_unref);
    fd_close(&standby->lease);
    g_ptr_array_unref(standby->notices);
    g_free(standby);
}

static void standby_drop(Standby *standby) {
    standby->dropped = true;
    fiber_cond_broadcast(&standby->changed);
}

void standbys_drop(void) {
    generation++;
    for (GList *link = standbys.head; link; link = link->next)
        standby_drop(link->data);
}

/* The caller's variables count only as far as they change the plan. */
static GVariant *options_without_env(GVariant *options) {
    g_autoptr(GVariant) children = g_variant_ref_sink(dict_without(options, STRV("caller-env")));
    return g_variant_get_normal_form(children);
}

static Standby *standby_find(uid_t owner, GVariant *options) {
    for (GList *link = standbys.head; link; link = link->next) {
        Standby *standby = link->data;
        if (standby->caller.uid == owner && !standby->dropped && !standby->taken &&
            g_variant_equal(standby->options, options))
            return standby;
    }
    return NULL;
}

/* The throwaway may have run for hours, and the stamp must describe what is mounted now. */
static bool proposal_is_current(Standby *standby) {
    g_autoptr(GVariant) env = g_steal_pointer(&standby->caller_env);
    const char *workspace = standby->record->workspace;
    g_autoptr(GVariant) options =
        g_variant_ref_sink(dict_with(standby->options, "caller-env", env, "workspace", value_bytes(workspace), NULL));
    g_autoptr(GVariant) planned = planner_ask("plan", &standby->caller, options, false, NULL);
    g_autoptr(Proposal) proposal = planned ? proposal_parse(planned, NULL) : NULL;
    return proposal && coded_equal(proposal, standby->proposal, NULL);
}

/* Takes record. */
static Sandbox *sandbox_obtain(uid_t owner, Record *record) {
    Sandbox *sandbox = pool_claim(owner, record->plan, record->settings);
    record->name = throwaway_name(sandbox->id);
    record->created = (guint64)(g_get_real_time() / SECONDS);
    sandbox->name = g_strdup(record->name);
    sandbox->is_standby = true;
    sandbox_take_record(sandbox, record);
    return sandbox;
}

static bool standby_build(Standby *standby, GError **error) {
    g_autoptr(Turn) turn = turn_take(standby->caller.uid);
    int ends[2];
    if (!proposal_is_current(standby))
        return error_set(error, ERROR_CONFLICT, "its plan has changed");
    Sandbox *sandbox = standby->sandbox = sandbox_obtain(standby->caller.uid, g_steal_pointer(&standby->record));
    if (!orphan_mark(sandbox, ORPHAN_STANDBY) || pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot mark its folder");
    auto_fd int watched = ends[0];
    standby->lease = ends[1];
    if (!store_create_unclaimed(sandbox, error))
        return false;
    if (!sandbox_start_ahead(sandbox, &standby->caller, watched, error))
        return false;
    /* Again, now that the guard sees every later change. */
    return risky_renew(sandbox);
}

static void standby_discard(Standby *standby) {
    if (!standby->sandbox)
        return;
    orphan_stop(standby->sandbox);
    store_throw_away(standby->sandbox->folder, NULL);
    store_delete_queued();
}

static gboolean mounts_changed(int fd, GIOCondition condition, void *standby) {
    standby_drop(standby);
    return G_SOURCE_CONTINUE;
}

/* Its copies of the host's mounts would keep a disk in use after that has been unmounted. */
static void standby_keep(Standby *standby) {
    auto_fd int mounts = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    if (mounts < 0)
        return;
    guint watch = g_unix_fd_add(mounts, G_IO_PRI | G_IO_ERR, mounts_changed, standby);
    g_autoptr(GError) error = NULL;
    standby->ready = standby_build(standby, &error);
    fiber_cond_broadcast(&standby->changed);
    /* The run may well have removed its own project. The next start meets the same trouble, and says so. */
    if (error)
        g_debug("cannot make a standby: %s", error->message);
    guint64 lifetime = dict_flag(standby->proposal->stamp, "removable") ? REMOVABLE_LIFETIME : LIFETIME;
    gint64 end_at = deadline_in((gint64)MIN(pool_time(), lifetime));
    while (standby->ready && !standby->dropped && !standby->taken && fiber_cond_wait(&standby->changed, end_at))
        continue;
    standby->ready = false;
    if (!standby->taken)
        standby_drop(standby);
    while (standby->taken || standby->awaited)
        fiber_cond_wait(&standby->changed, DEADLINE_NEVER);
    g_source_remove(watch);
    if (!standby->claimed)
        standby_discard(standby);
}

/* Drops the owner's oldest if they have too many. False if there is no room. */
static bool room_make(uid_t owner) {
    unsigned own = 0;
    for (GList *link = standbys.tail; link; link = link->prev) {
        Standby *standby = link->data;
        if (standby->caller.uid == owner && ++own >= STANDBYS_PER_USER)
            standby_drop(standby);
    }
    return own < 2 * STANDBYS_PER_USER && standbys.length < STANDBYS_LIMIT;
}

static void standby_main(void *data) {
    Standby *standby = data;
    uid_t owner = standby->caller.uid;
    sandbox_await_down(standby->predecessor);
    g_clear_pointer(&standby->predecessor, sandbox_unref);
    fiber_sleep(BUILD_DELAY);
    if (standby->generation == generation && !standby_find(owner, standby->options) && room_make(owner)) {
        g_queue_push_tail(&standbys, standby);
        standby_keep(standby);
        g_queue_remove(&standbys, standby);
    }
    standby_free(standby);
}

/* Any other takes or runs something of its owner's at its start. Only a guard ends one whose daemon has gone. */
static bool throwaway_can_repeat(const Sandbox *sandbox) {
    const Plan *plan = sandbox->record->plan;
    for (const char *const *kind = STRV("secret", "ssh-key", "publish"); *kind; kind++) {
        g_autoptr(GPtrArray) rules = rules_of_kind(sandbox, *kind);
        if (rules->len > 0)
            return false;
    }
    return sandbox->owner != 0 && pool_suits(sandbox) && guard_is_needed(sandbox) && sandbox->record->trees->len == 0 &&
           plan->volumes->len == 0 && plan->setup->len == 0;
}

void standby_follow(Sandbox *throwaway, const Request *request, const Proposal *proposal, Record *record) {
    g_autoptr(Record) held = record;
    if (!dict_has(proposal->stamp, "digest") || dict_has(request->options, "name") || !throwaway_can_repeat(throwaway))
        return;
    GVariant *groups = request->caller->groups;
    Standby *standby = g_new(Standby, 1);
    *standby = (Standby){.caller = {throwaway->owner, groups ? g_variant_ref(groups) : NULL},
                         .options = options_without_env(request->options),
                         .caller_env = dict_lookup(request->options, "caller-env", NULL),
                         .generation = generation,
                         .proposal = coded_ref(proposal),
                         .predecessor = sandbox_ref(throwaway),
                         .record = g_steal_pointer(&held),
                         .lease = -1,
                         .notices = list_new()};
    fiber_spawn(standby_main, standby);
}

static void check_main(void *data) {
    Standby *standby = data;
    bool changed = false;
    standby->is_current = guard_claim(standby->sandbox, &changed) && (!changed || risky_renew(standby->sandbox));
}

static void checkpoint_main(void *data) {
    Standby *standby = data;
    standby->has_checkpoint = checkpoint_ahead(standby->sandbox, standby->request->caller, standby->reason,
                                               &standby->consent, standby->notices);
}

static bool standby_await_ready(Standby *standby) {
    if (standby->awaited)
        return false;
    standby->awaited = true;
    for (gint64 deadline = deadline_in(BUILD_PATIENCE); standby->sandbox && !standby->ready && !standby->dropped;)
        if (!fiber_cond_wait(&standby->changed, deadline))
            break;
    standby->awaited = false;
    fiber_cond_broadcast(&standby->changed);
    return standby->ready && !standby->dropped;
}

Standby *standby_take(const Request *request, CheckpointReason reason) {
    g_autoptr(GVariant) options = standbys.length > 0 ? options_without_env(request->options) : NULL;
    Standby *standby = options ? standby_find(request->caller->uid, options) : NULL;
    if (!standby || !standby_await_ready(standby))
        return NULL;
    standby->taken = true;
    standby->request = request;
    standby->reason = reason;
    standby->verify_by = deadline_in(VERIFY_PATIENCE);
    subtask_begin(&standby->checkpointing, checkpoint_main, standby);
    subtask_begin(&standby->checking, check_main, standby);
    return standby;
}

bool standby_verify(Standby *standby, const Proposal *proposal) {
    if (deadline_passed(standby->verify_by) || !coded_equal(standby->proposal, proposal, NULL))
        return false;
    subtask_join(&standby->checking);
    return standby->is_current && !standby->dropped &&
           backend_of(standby->sandbox)->contact(standby->sandbox) == CONTACT_OPEN && store_claim(standby->sandbox);
}

Sandbox *standby_claim(Standby *standby, int *lease) {
    standby->claimed = true;
    standby->sandbox->record->created = (guint64)(g_get_real_time() / SECONDS);
    orphan_unmark(standby->sandbox, ORPHAN_STANDBY);
    consent_decide(&standby->consent, true);
    *lease = fd_steal(&standby->lease);
    return sandbox_ref(standby->sandbox);
}

void standby_await_checkpoint(Standby *standby, GPtrArray *notices) {
    subtask_join(&standby->checkpointing);
    if (!standby->has_checkpoint)
        checkpoint_at_start(standby->sandbox, standby->request->caller, standby->reason, notices);
    for (const char *const *notice = list_strv(standby->notices); *notice; notice++)
        list_add(notices, *notice);
}

void standby_release(Standby *standby) {
    consent_decide(&standby->consent, standby->claimed);
    subtask_join(&standby->checking);
    subtask_join(&standby->checkpointing);
    standby->taken = false;
    standby_drop(standby);
}

#include "service/ops/summary.h"

#include "common/protocol/verifications.h"
#include "service/backend/backend.h"
#include "service/storage/review-job.h"

#define LIST_PATIENCE (1 * SECONDS)
#define QUEUE_PATIENCE (120 * SECONDS)
#define RETRY_DELAY (60 * SECONDS)
/* One user gets half of them. */
#define COUNTS_AT_ONCE 4
#define STRIDE 64
#define HASH_SIZE 65

/* While all of this stays the same, nothing has written to the workspace or moved its base. */
typedef struct {
    unsigned revision;
    State state;
    guint64 last_process;
    guint64 cpu;
} Version;

struct Summary {
    Version version;
    gint64 began_at; /* monotonic, as the others */
    gint64 good_until;
    bool counted;
    guint64 changes;
    guint64 commits;
    char hash[HASH_SIZE]; /* empty unless there is a verification to hold it against */

    gint64 wanted_at; /* 0 unless a count is under way */
    FiberCond ended;
};

static bool sandbox_has_summary(const Sandbox *sandbox) {
    return sandbox_is_reviewed(sandbox) && sandbox_check_usable(sandbox, NULL) && sandbox->state != STATE_NEW &&
           !sandbox->record->verifies;
}

static Version version_read(const Sandbox *sandbox) {
    return (Version){sandbox->revision, sandbox->state, sandbox->last_process,
                     sandbox_is_up(sandbox) ? backend_of(sandbox)->cpu_time(sandbox) : 0};
}

/* A sandbox that is at work has none that is current for long, so one that began after the question will do. */
static bool summary_answers(const Sandbox *sandbox, gint64 asked_at) {
    const Summary *summary = sandbox->summary;
    if (!summary || deadline_passed(summary->good_until))
        return false;
    if (summary->began_at >= asked_at)
        return true;
    Version now = version_read(sandbox);
    const Version *then = &summary->version;
    return now.revision == then->revision && now.state == then->state && now.last_process == then->last_process &&
           now.cpu == then->cpu;
}

static void summary_count(Sandbox *sandbox) {
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    if (!sandbox_has_summary(sandbox))
        return;
    Summary *summary = sandbox->summary;
    gint64 began_at = g_get_monotonic_time();
    Version version = version_read(sandbox);
    bool needs_hash = sandbox->record->verifications->len > 0;
    g_autoptr(GVariant) names = review_job_glance(sandbox, true);
    g_autoptr(GVariant) whole = names && needs_hash ? review_job_glance(sandbox, false) : NULL;
    g_autoptr(GPtrArray) commits = dict_children(names, "commits");
    summary->version = version;
    summary->began_at = began_at;
    summary->good_until = names && (whole || !needs_hash) ? DEADLINE_NEVER : deadline_in(RETRY_DELAY);
    summary->counted = names != NULL;
    summary->changes = dict_number(names, "count");
    summary->commits = commits->len;
    g_strlcpy(summary->hash, whole ? dict_string(whole, "hash") : "", sizeof summary->hash);
}

/* It never holds a place while it waits for the lock, or the lock while it waits for a place. */
static void count_main(void *data) {
    static FiberPool counters;
    g_autoptr(Sandbox) sandbox = data;
    gint64 deadline = deadline_in(QUEUE_PATIENCE);
    while (!deadline_passed(deadline) && fiber_pool_take(&counters, COUNTS_AT_ONCE, deadline)) {
        bool busy = sandbox->lock.held;
        if (!busy)
            summary_count(sandbox);
        fiber_pool_return(&counters);
        if (!busy)
            break;
        fiber_cond_wait(&sandbox->lock.released, deadline);
    }
    sandbox->summary->wanted_at = 0;
    fiber_cond_broadcast(&sandbox->summary->ended);
}

static void count_begin(Sandbox *sandbox) {
    if (!sandbox->summary)
        sandbox->summary = g_new0(Summary, 1);
    if (sandbox->summary->wanted_at)
        return;
    sandbox->summary->wanted_at = g_get_monotonic_time();
    fiber_spawn(count_main, sandbox_ref(sandbox));
}

/* A count that has kept one list waiting for its second doesn't hold up the next. */
static void count_await(Sandbox *sandbox, gint64 asked_at) {
    Summary *summary = sandbox->summary;
    while (sandbox_has_summary(sandbox) && !summary_answers(sandbox, asked_at)) {
        count_begin(sandbox);
        if (!fiber_cond_wait(&summary->ended, MIN(summary->wanted_at, asked_at) + LIST_PATIENCE))
            return;
    }
}

void summaries_refresh(GPtrArray *sandboxes, gint64 asked_at) {
    g_autoptr(GPtrArray) stale = g_ptr_array_new();
    for (unsigned i = 0; i < sandboxes->len; i++) {
        Sandbox *sandbox = sandboxes->pdata[i];
        if (i % STRIDE == STRIDE - 1)
            fiber_yield();
        if (!sandbox_has_summary(sandbox) || summary_answers(sandbox, asked_at))
            continue;
        count_begin(sandbox);
        g_ptr_array_add(stale, sandbox);
    }
    for (unsigned i = 0; i < stale->len && !deadline_passed(asked_at + LIST_PATIENCE); i++)
        count_await(stale->pdata[i], asked_at);
}

GVariant *summary_add(const Sandbox *sandbox, GVariant *description, gint64 asked_at) {
    if (!sandbox_has_summary(sandbox))
        return description;
    g_autoptr(GVariant) held = g_variant_ref_sink(description);
    const Summary *summary = summary_answers(sandbox, asked_at) && sandbox->summary->counted ? sandbox->summary : NULL;
    const char *hash = summary && *summary->hash ? summary->hash : NULL;
    g_autoptr(GPtrArray) runs = verifications_mark(sandbox->record->verifications, hash);
    GVariant *last = runs->len > 0 ? runs->pdata[runs->len - 1] : NULL;
    return dict_with(held, "changes", summary ? value_number(summary->changes) : NULL, "new-commits",
                     summary ? value_number(summary->commits) : NULL, "verified",
                     value_text(verifications_judge(runs, hash)), "last-passed",
                     last ? value_flag(dict_flag(last, "passed")) : NULL, NULL);
}

#include "service/storage/checkpoint-thinning.h"

#include "service/model/sandbox.h"

#define HOUR (3600 * SECONDS)
#define DAY (24 * HOUR)
/* Of those that the user's own starts and undos made: how many are kept in any case, and how many if they differ. */
#define NEWEST_KEPT 20
#define DISTINCT_KEPT 100

static bool checkpoint_is_users(const Checkpoint *checkpoint) {
    return checkpoint->reason != REASON_COMMAND && checkpoint->reason != REASON_PERIODIC;
}

static bool checkpoint_is_in_use(const CheckpointStore *store, const Checkpoint *checkpoint) {
    if (store->undo.from && (checkpoint->id == store->undo.from || checkpoint->id == store->undo.to))
        return true;
    return checkpoint == checkpoint_latest(store) || checkpoint == checkpoint_baseline(store, NULL) ||
           (checkpoint->sandbox_id && sandboxes_get(checkpoint->sandbox_id) &&
            checkpoint == checkpoint_baseline(store, checkpoint->sandbox_id));
}

/* A period's bounds never move, so that what stands for it once goes on doing so. */
static gint64 period_of(const Checkpoint *checkpoint, gint64 now) {
    gint64 length = now - checkpoint->time < DAY ? HOUR : DAY;
    return checkpoint->time / length * length + (length == DAY);
}

/* A period keeps its first one, and the one after which the most was lost: the last before the damage. */
static bool checkpoint_stands_for_period(const CheckpointStore *store, unsigned index, gint64 now) {
    const Checkpoint *checkpoint = store->checkpoints->pdata[index];
    bool first = true;
    bool worst = checkpoint->lost > 0;
    for (unsigned i = 0; i < store->checkpoints->len; i++) {
        const Checkpoint *other = store->checkpoints->pdata[i];
        if (i == index || period_of(other, now) != period_of(checkpoint, now))
            continue;
        first = first && i > index;
        worst = worst && (other->lost < checkpoint->lost || (other->lost == checkpoint->lost && i > index));
    }
    return first || worst;
}

bool checkpoints_thin(CheckpointStore *store, gint64 now) {
    unsigned count = store->checkpoints->len;
    unsigned later = 0; /* the user's that are kept */
    for (unsigned i = count; i-- > 0;) {
        const Checkpoint *checkpoint = store->checkpoints->pdata[i];
        const Checkpoint *next = i + 1 < store->checkpoints->len ? store->checkpoints->pdata[i + 1] : NULL;
        bool repeated = next && checkpoint_is_users(next) && str_equal(next->state, checkpoint->state);
        bool wanted = checkpoint_is_users(checkpoint) ? later < (repeated ? NEWEST_KEPT : DISTINCT_KEPT)
                                                      : now - checkpoint->time < HOUR;
        bool expired = now - checkpoint->time >= CHECKPOINT_LIFETIME;
        if (!expired &&
            (wanted || checkpoint_is_in_use(store, checkpoint) || checkpoint_stands_for_period(store, i, now)))
            later += checkpoint_is_users(checkpoint);
        else
            checkpoint_remove(store, i);
    }
    return store->checkpoints->len < count;
}

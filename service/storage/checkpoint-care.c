#include "service/storage/checkpoint-care.h"

#include "service/model/workers.h"
#include "service/storage/checkpoint-thinning.h"

#define JOB_PATIENCE (3600 * SECONDS)
/* Syncing would slow down the start that the checkpoint was taken for. */
#define SETTLE_DELAY (1 * SECONDS)
#define CARE_INTERVAL (600 * SECONDS)

GVariant *checkpoint_job_run(CheckpointStore *store, const char *program, const char *job, GVariant *extra,
                             const Fds *fds, GError **error) {
    g_autoptr(GVariant) own = g_variant_ref_sink(extra);
    GVariant *request = dict_with(own, "store", value_bytes(store->folder), "workspace", value_bytes(store->workspace),
                                  "user", store->user, "project", dict_has(own, "project") ? NULL : store->project,
                                  "states", checkpoint_states(store), "pack", value_number(store->next_pack), NULL);
    return workers_run(&(Job){.name = job,
                              .program = program,
                              .asks_for_scope = true,
                              .user = store->owner,
                              .request = request,
                              .fds = fds,
                              .timeout = JOB_PATIENCE},
                       error);
}

bool checkpoint_store_verify(CheckpointStore *store, GError **error) {
    if (!store->doubtful)
        return true;
    GVariant *extra = dict_new("unsynced", value_number(store->first_unsynced), NULL);
    g_autoptr(GVariant) reply = checkpoint_job_run(store, PROGRAM_CHECKPOINT, "verify", extra, NULL, error);
    if (!reply)
        return false;
    g_auto(GStrv) damaged = dict_strings(reply, "damaged");
    for (unsigned i = store->checkpoints->len; i-- > 0;) {
        const Checkpoint *checkpoint = store->checkpoints->pdata[i];
        if (!g_strv_contains((const char *const *)damaged, checkpoint->state))
            continue;
        g_message("checkpoint %" G_GUINT64_FORMAT " in %s had not reached the disk", checkpoint->id, store->folder);
        checkpoint_remove(store, i);
    }
    store->doubtful = false;
    if (store->checkpoints->len == 0)
        return checkpoint_store_empty(store, error);
    return checkpoint_store_save(store, error);
}

bool checkpoint_store_collect(CheckpointStore *store, GError **error) {
    if (store->checkpoints->len == 0)
        return checkpoint_store_empty(store, error);
    /* No list that a power cut could bring back may name what is freed. */
    if (!checkpoint_store_sync(store, error))
        return false;
    if (!store->has_garbage)
        return true;
    g_autoptr(GVariant) reply = checkpoint_job_run(store, PROGRAM_CHECKPOINT, "collect", dict_new(NULL), NULL, error);
    if (!reply)
        return false;
    store->size = dict_number(reply, "size");
    store->has_garbage = false;
    return checkpoint_store_save(store, error);
}

/* The long part of a sync is done without the lock, for which a start may be waiting. */
static bool store_settle(CheckpointStore *store, GError **error) {
    if (store->checkpoints->len == 0)
        return true;
    /* On a full disk this fails, and expiry may be what makes room. */
    checkpoint_store_sync(store, NULL);
    g_autoptr(FiberLock) held = fiber_lock(&store->lock);
    if (!checkpoint_store_verify(store, error))
        return false;
    if (checkpoints_thin(store, g_get_real_time()) && store->checkpoints->len > 0 &&
        !checkpoint_store_save(store, error))
        return false;
    if (store->has_garbage || store->checkpoints->len == 0)
        return checkpoint_store_collect(store, error);
    g_clear_pointer(&held, fiber_unlock);
    return checkpoint_store_sync(store, error);
}

static void store_care(CheckpointStore *store) {
    g_autoptr(CheckpointStore) checked = checkpoint_store_find(store->owner, store->workspace);
    g_autoptr(GError) error = NULL;
    if (!store_settle(store, &error))
        g_message("checkpoints in %s: %s", store->folder, error->message);
}

static void settle_main(void *data) {
    g_autoptr(CheckpointStore) store = data;
    fiber_sleep(SETTLE_DELAY);
    store->settling = false;
    store_care(store);
}

void checkpoint_care_soon(CheckpointStore *store) {
    if (!store->settling)
        fiber_spawn(settle_main, checkpoint_store_ref(store));
    store->settling = true;
}

static void care_main(void *data) {
    g_autoptr(GPtrArray) stores = data;
    for (unsigned i = 0; i < stores->len; i++)
        store_care(stores->pdata[i]);
}

/* Each owner has a fiber, so that one who stalls a job delays nobody else's. */
static gboolean care_due(void *unused) {
    g_autoptr(GPtrArray) all = checkpoint_stores_of(ANY_OWNER);
    g_autoptr(GHashTable) owners = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < all->len; i++) {
        const CheckpointStore *store = all->pdata[i];
        if (g_hash_table_add(owners, GUINT_TO_POINTER(store->owner)))
            fiber_spawn(care_main, checkpoint_stores_of(store->owner));
    }
    return G_SOURCE_CONTINUE;
}

void checkpoint_care_start(void) {
    checkpoint_stores_load();
    care_due(NULL);
    g_timeout_add_seconds(CARE_INTERVAL / SECONDS, care_due, NULL);
}

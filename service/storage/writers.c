#include "service/storage/writers.h"

#include "common/base/path.h"
#include "service/backend/freeze.h"

static bool paths_overlap(const char *a, const char *b) {
    return a && b && (path_within(a, b) || path_within(b, a));
}

static bool sandbox_can_write(const Sandbox *sandbox, const CheckpointStore *store) {
    GPtrArray *shares = sandbox->record->plan->shares;
    if (!sandbox_is_up(sandbox) || sandbox_is_reviewed(sandbox))
        return false;
    for (unsigned i = 0; i < shares->len; i++) {
        const Share *share = shares->pdata[i];
        const char *path = share->path;
        if (share->writable &&
            (paths_overlap(path, store->workspace) || paths_overlap(path, dict_string(store->project, "repository"))))
            return true;
    }
    return false;
}

static int id_compare(const void *a, const void *b) {
    return strcmp((*(Sandbox *const *)a)->id, (*(Sandbox *const *)b)->id);
}

Writers *writers_freeze(const CheckpointStore *store, GError **error) {
    g_autoptr(GPtrArray) all = sandboxes_of(store->owner);
    g_autoptr(Writers) writers = g_ptr_array_new();
    /* In one order, or two of these could wait for each other. */
    g_ptr_array_sort(all, id_compare);
    for (unsigned i = 0; i < all->len; i++) {
        Sandbox *sandbox = all->pdata[i];
        if (!sandbox_can_write(sandbox, store))
            continue;
        fiber_lock(&sandbox->lock);
        g_ptr_array_add(writers, sandbox_ref(sandbox));
    }
    for (unsigned i = 0; i < writers->len; i++)
        if (!freeze_begin(writers->pdata[i], error))
            return NULL;
    return g_steal_pointer(&writers);
}

void writers_thaw(Writers *writers) {
    for (unsigned i = 0; i < writers->len; i++) {
        g_autoptr(Sandbox) sandbox = writers->pdata[i];
        freeze_end(sandbox);
        fiber_unlock(&sandbox->lock);
    }
    g_ptr_array_unref(writers);
}

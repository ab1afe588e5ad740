#include "service/ops/take-back.h"

#include "common/base/path.h"
#include "service/lifecycle/timers.h"
#include "service/storage/review-job.h"

/* A tree with its base as it was at that time; NULL if nothing was applied since. Only the base before the last apply
 * is kept. Any older one is safe, since it only shows more as changed, so the frozen copy stands for the others. */
static Tree *tree_taken_back(const Tree *tree, guint64 time) {
    GVariant *earlier = tree->earlier;
    if (tree->earlier_base->len == 0 || time > dict_number(earlier, "until"))
        return NULL;
    bool last_only = time > dict_number(earlier, "since");
    bool advanced = dict_flag(earlier, "advanced");
    Tree *older = coded_copy(tree);
    list_take(&older->base, list_from(list_strv(tree->earlier_base)));
    if (advanced && !last_only)
        g_ptr_array_remove_index(older->base, older->base->len - 1);
    older->advanced = advanced && last_only;
    list_take(&older->histories, dict_children(last_only ? earlier : NULL, "histories"));
    value_set(&older->earlier,
              dict_with(earlier, "until", value_number(last_only ? dict_number(earlier, "since") : 0), NULL));
    return older;
}

/* Returns whether any has changed. */
static bool snapshots_take_back(Sandbox *sandbox, guint64 time) {
    GPtrArray *renewed = coded_list_new();
    bool changed = false;
    for (unsigned i = 0; i < sandbox->record->snapshots->len; i++) {
        Snapshot *snapshot = coded_copy(sandbox->record->snapshots->pdata[i]);
        for (unsigned j = 0; j < snapshot->trees->len; j++) {
            Tree *older = tree_taken_back(snapshot->trees->pdata[j], time);
            if (!older)
                continue;
            coded_unref(snapshot->trees->pdata[j]);
            snapshot->trees->pdata[j] = older;
            changed = true;
        }
        g_ptr_array_add(renewed, snapshot);
    }
    list_take(&sandbox->record->snapshots, renewed);
    return changed;
}

static void base_go_back(Sandbox *sandbox, guint64 time) {
    g_autoptr(Record) before = coded_copy(sandbox->record);
    const Tree *work = record_tree(sandbox->record, "work");
    g_autoptr(Tree) older = work ? tree_taken_back(work, time) : NULL;
    bool in_snapshots = snapshots_take_back(sandbox, time);
    if (!older && !in_snapshots)
        return;
    bool last_only = older && time > dict_number(work->earlier, "since");
    g_auto(GStrv) marks = dict_strings(last_only ? work->earlier : NULL, "commits");
    if (older)
        record_take_tree(sandbox->record, g_steal_pointer(&older));
    list_take(&sandbox->record->commits, list_from((const char *const *)marks));
    if (review_commit(sandbox, before, NULL))
        timers_sync(sandbox);
}

void base_take_back(Sandbox *sandbox, gint64 time) {
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    if (sandbox_check_usable(sandbox, NULL) && !apply_is_interrupted(sandbox))
        base_go_back(sandbox, (guint64)time);
}

void bases_take_back(uid_t owner, const char *folder, gint64 time) {
    g_autoptr(GPtrArray) sandboxes = sandboxes_of(owner);
    for (unsigned i = 0; i < sandboxes->len; i++) {
        Sandbox *sandbox = sandboxes->pdata[i];
        if (sandbox_is_reviewed(sandbox) && path_within(sandbox_workspace(sandbox), folder))
            base_take_back(sandbox, time);
    }
}

#include "service/ops/base.h"

#include "common/base/path.h"
#include "service/lifecycle/timers.h"
#include "service/model/store.h"
#include "service/ops/review-job.h"
#include "service/ops/review.h"
#include "service/storage/tree.h"

void advance_clear(Advance *advance) {
    g_free(advance->draft);
    g_free(advance->layer);
    g_ptr_array_unref(advance->layers);
    g_variant_unref(advance->view);
}

Advance advance_begin(const Sandbox *sandbox) {
    g_autoptr(GVariant) work = tree_get(sandbox, "work");
    g_auto(GStrv) base = dict_strings(work, "base");
    g_autofree char *name = layer_name_new();
    g_autofree char *store = layer_path(sandbox->owner, "");
    Advance advance = {g_strconcat(store, name, ".draft", NULL), layer_path(sandbox->owner, name), list_new(), NULL};
    bool continues = dict_flag(work, "advanced");
    g_autofree char *last = continues ? layer_path(sandbox->owner, base[g_strv_length(base) - 1]) : NULL;
    for (char **layer = base; *layer && (layer[1] || !continues); layer++)
        list_add(advance.layers, *layer);
    advance.view = g_variant_ref_sink(
        dict_new("store", value_bytes(store), "layers", value_texts(list_strv(advance.layers)), "upper",
                 value_bytes(advance.draft), "continues", value_bytes(last), "disposable", value_flag(true), NULL));
    list_add(advance.layers, name);
    /* The draft goes when the caller's hold ends. */
    layers_collect(sandbox->owner);
    return advance;
}

bool advance_finish(const Advance *advance, GError **error) {
    g_autofree char *data = g_build_filename(advance->draft, "data", NULL);
    return rename(data, advance->layer) == 0 || error_errno(error, "cannot make a layer");
}

void base_set(Sandbox *sandbox, const char *const *layers) {
    g_autoptr(GVariant) work = tree_get(sandbox, "work");
    tree_put(sandbox, "work", dict_with(work, "base", value_texts(layers), "advanced", value_flag(true), NULL));
}

void base_set_histories(Sandbox *sandbox, GVariant *reply) {
    g_autoptr(GVariant) work = tree_get(sandbox, "work");
    g_autoptr(GPtrArray) histories = dict_children(reply, "histories");
    tree_put(sandbox, "work", dict_with(work, "histories", dicts_pack(histories), NULL));
}

bool base_adopt(Sandbox *sandbox, const Advance *advance, GVariant *reply, GError **error) {
    if (!advance_finish(advance, error) || !layers_sync(sandbox->owner, error))
        return false;
    base_set(sandbox, list_strv(advance->layers));
    base_set_histories(sandbox, reply);
    return true;
}

bool base_follow(Sandbox *sandbox, const Request *request, GError **error) {
    if (apply_is_interrupted(sandbox))
        return true;
    g_autoptr(GVariant) asked = review_job_run(sandbox, request, "follow", dict_new(NULL), NULL, error);
    if (!dict_flag(asked, "moves"))
        return asked != NULL;
    g_autoptr(LayerHold) hold = layers_hold(sandbox->owner);
    g_auto(Advance) advance = advance_begin(sandbox);
    g_autoptr(GVariant) reply =
        review_job_run(sandbox, request, "follow", dict_new("next", advance.view, NULL), NULL, error);
    g_autoptr(GVariant) before = g_variant_ref(sandbox->record);
    return reply && base_adopt(sandbox, &advance, reply, error) && store_commit(sandbox, before, error);
}

void base_remember(Sandbox *sandbox) {
    g_autoptr(GVariant) work = tree_get(sandbox, "work");
    g_autoptr(GVariant) last = dict_child(work, "earlier");
    g_autoptr(GVariant) base = dict_lookup(work, "base", NULL);
    g_autoptr(GVariant) histories = dict_lookup(work, "histories", NULL);
    g_autoptr(GVariant) marks = dict_lookup(sandbox->record, "commits", NULL);
    GVariant *earlier = dict_new("until", value_number((guint64)g_get_real_time()),   //
                                 "since", value_number(dict_number(last, "until")),   //
                                 "advanced", value_flag(dict_flag(work, "advanced")), //
                                 "histories", histories,                              //
                                 "commits", marks, NULL);
    tree_put(sandbox, "work", dict_with(work, "earlier", earlier, "earlier-base", base, NULL));
}

/* A tree with its base as it was at that time; NULL if nothing was applied since. Only the base before the last apply
 * is kept. Any older one is safe, since it only shows more as changed, so the frozen copy stands for the others. */
static GVariant *tree_taken_back(GVariant *work, guint64 time) {
    g_autoptr(GVariant) earlier = dict_child(work, "earlier");
    g_auto(GStrv) layers = dict_strings(work, "earlier-base");
    if (!layers[0] || time > dict_number(earlier, "until"))
        return NULL;
    bool last_only = time > dict_number(earlier, "since");
    bool advanced = dict_flag(earlier, "advanced");
    if (advanced && !last_only)
        g_clear_pointer(&layers[g_strv_length(layers) - 1], g_free);
    g_autoptr(GPtrArray) histories = dict_children(last_only ? earlier : NULL, "histories");
    GVariant *remaining =
        dict_with(earlier, "until", value_number(last_only ? dict_number(earlier, "since") : 0), NULL);
    return g_variant_ref_sink(dict_with(work, "base", value_texts((const char *const *)layers), "advanced",
                                        value_flag(advanced && last_only), "histories", dicts_pack(histories),
                                        "earlier", remaining, NULL));
}

/* Returns whether any has changed. */
static bool snapshots_take_back(Sandbox *sandbox, guint64 time) {
    g_autoptr(GPtrArray) snapshots = dict_children(sandbox->record, "snapshots");
    g_autoptr(GPtrArray) renewed = dicts_new();
    bool changed = false;
    for (unsigned i = 0; i < snapshots->len; i++) {
        g_autoptr(GPtrArray) trees = dict_children(snapshots->pdata[i], "trees");
        g_autoptr(GPtrArray) kept = dicts_new();
        for (unsigned j = 0; j < trees->len; j++) {
            g_autoptr(GVariant) older = tree_taken_back(trees->pdata[j], time);
            changed = changed || older;
            dicts_add(kept, older ? older : trees->pdata[j]);
        }
        dicts_add(renewed, dict_with(snapshots->pdata[i], "trees", dicts_pack(kept), NULL));
    }
    if (changed)
        sandbox_update(sandbox, "snapshots", dicts_pack(renewed));
    return changed;
}

static void base_go_back(Sandbox *sandbox, guint64 time) {
    g_autoptr(GVariant) before = g_variant_ref(sandbox->record);
    g_autoptr(GVariant) work = tree_get(sandbox, "work");
    g_autoptr(GVariant) older = tree_taken_back(work, time);
    bool in_snapshots = snapshots_take_back(sandbox, time);
    if (!older && !in_snapshots)
        return;
    g_autoptr(GVariant) earlier = dict_child(work, "earlier");
    g_auto(GStrv) marks = dict_strings(older && time > dict_number(earlier, "since") ? earlier : NULL, "commits");
    if (older)
        tree_put(sandbox, "work", older);
    sandbox_update(sandbox, "commits", value_texts((const char *const *)marks));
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

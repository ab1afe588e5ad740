#include "service/storage/base.h"

#include "service/model/store.h"
#include "service/storage/layers.h"
#include "service/storage/review-job.h"

void advance_clear(Advance *advance) {
    g_free(advance->draft);
    g_free(advance->layer);
    g_ptr_array_unref(advance->layers);
    g_variant_unref(advance->view);
}

Advance advance_begin(const Sandbox *sandbox) {
    const Tree *work = record_tree(sandbox->record, "work");
    const char *const *base = list_strv(work->base);
    g_autofree char *name = layer_name_new();
    g_autofree char *store = layer_path(sandbox->owner, "");
    Advance advance = {g_strconcat(store, name, ".draft", NULL), layer_path(sandbox->owner, name), list_new(), NULL};
    bool continues = work->advanced;
    g_autofree char *last = continues ? layer_path(sandbox->owner, base[work->base->len - 1]) : NULL;
    for (const char *const *layer = base; *layer && (layer[1] || !continues); layer++)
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
    if (rename(data, advance->layer) != 0)
        return error_errno(error, "cannot make a layer");
    return true;
}

void base_set(Sandbox *sandbox, const char *const *layers) {
    Tree *work = coded_copy(record_tree(sandbox->record, "work"));
    list_take(&work->base, list_from(layers));
    work->advanced = true;
    record_take_tree(sandbox->record, work);
}

void base_set_histories(Sandbox *sandbox, GVariant *reply) {
    Tree *work = coded_copy(record_tree(sandbox->record, "work"));
    list_take(&work->histories, dict_children(reply, "histories"));
    record_take_tree(sandbox->record, work);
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
    /* Only a repository that the base has can move it, so the job need not search new folders. */
    GVariant *question = dict_new("only-old", value_flag(true), NULL);
    g_autoptr(GVariant) asked = review_job_run(sandbox, request, "follow", question, NULL, error);
    if (!dict_flag(asked, "moves"))
        return asked != NULL;
    g_autoptr(LayerHold) hold = layers_hold(sandbox->owner);
    g_auto(Advance) advance = advance_begin(sandbox);
    g_autoptr(GVariant) reply =
        review_job_run(sandbox, request, "follow", dict_new("next", advance.view, NULL), NULL, error);
    g_autoptr(Record) before = coded_copy(sandbox->record);
    if (!reply)
        return false;
    if (!base_adopt(sandbox, &advance, reply, error))
        return false;
    return store_commit(sandbox, before, error);
}

void base_remember(Sandbox *sandbox) {
    Tree *work = coded_copy(record_tree(sandbox->record, "work"));
    GVariant *earlier = dict_new("until", value_number((guint64)g_get_real_time()),          //
                                 "since", value_number(dict_number(work->earlier, "until")), //
                                 "advanced", value_flag(work->advanced),                     //
                                 "histories", dicts_pack(work->histories),                   //
                                 "commits", value_texts(list_strv(sandbox->record->commits)), NULL);
    value_set(&work->earlier, earlier);
    list_take(&work->earlier_base, list_from(list_strv(work->base)));
    record_take_tree(sandbox->record, work);
}

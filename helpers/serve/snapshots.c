#include "helpers/serve/snapshots.h"

#include "common/client/daemon.h"
#include "helpers/serve/key.h"

/* Its time goes first, so that the daemon lists snapshots from the oldest to the latest. */
static char *id_new(void) {
    g_autofree char *digits = token_draw(4);
    return g_strdup_printf("e2b-snapshot-%014" G_GINT64_MODIFIER "x%s", (guint64)g_get_real_time(), digits);
}

/* What is made from the snapshot has metadata of its own. */
static bool metadata_drop(GVariant *snapshot, GError **error) {
    g_autoptr(GVariant) labels = dict_child(snapshot, "labels");
    g_autoptr(GPtrArray) keys = list_new();
    GVariantIter iter;
    g_variant_iter_init(&iter, labels);
    for (const char *key; g_variant_iter_next(&iter, "{&sv}", &key, NULL);)
        if (!g_str_has_prefix(key, LABEL_PREFIX))
            g_ptr_array_add(keys, g_strconcat("label=", key, NULL));
    return keys->len == 0 ||
           sandbox_tell(snapshot, "Set", dict_new("unset", value_bytes_list(list_strv(keys)), NULL), error);
}

GVariant *snapshot_take(const Box *box, const char *name, GError **error) {
    g_autofree char *id = id_new();
    g_autoptr(GPtrArray) labels = list_new();
    label_add(labels, LABEL_SNAPSHOT, id);
    label_add(labels, LABEL_SOURCE, box->id);
    label_add(labels, LABEL_ALIAS, name);
    GVariant *options =
        dict_new("name", value_text(id), "cold", value_flag(true), "set-label", value_texts(list_strv(labels)), NULL);
    g_autoptr(GVariant) result = sandbox_call(box->sandbox, "Fork", NULL, options, NULL, error);
    if (!result)
        return NULL;
    g_autoptr(GPtrArray) forks = dict_children(result, "forks");
    GVariant *snapshot = forks->pdata[0];
    if (sandbox_tell(snapshot, "Set", resting_options(labels), error) && metadata_drop(snapshot, error))
        return g_variant_ref(snapshot);
    sandbox_purge(snapshot, NULL);
    return NULL;
}

bool snapshot_find(const char *id, GVariant **found, GError **error) {
    g_autoptr(GPtrArray) snapshots = boxes_list(LABEL_SNAPSHOT, false, error);
    if (!snapshots)
        return false;
    for (unsigned i = snapshots->len; i-- > 0 && !*found && *id;)
        if (label_is(snapshots->pdata[i], LABEL_SNAPSHOT, id) || label_is(snapshots->pdata[i], LABEL_ALIAS, id))
            *found = g_variant_ref(snapshots->pdata[i]);
    return true;
}

json_object *snapshot_describe(GVariant *snapshot) {
    json_object *names = json_object_new_array();
    const char *alias = label_get(snapshot, LABEL_ALIAS);
    if (alias && *alias)
        json_object_array_add(names, string_new(alias));
    return object_new("snapshotID", string_new(dict_string(snapshot, "name")), "names", names, NULL);
}

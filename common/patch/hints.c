#include "common/patch/hints.h"

#include "common/patch/listing.h"

void hint_free(Hint *hint) {
    g_clear_pointer(&hint->children, g_hash_table_unref);
    g_clear_pointer(&hint->folders, g_ptr_array_unref);
    g_clear_pointer(&hint->listings, g_ptr_array_unref);
    g_free(hint);
}

/* folder is NULL for a file. */
static void hint_add(Hint *hint, Listed *folder) {
    hint->deep = hint->deep || !folder || folder->head.marks != 0;
    if (!folder) {
        hint->is_file = true;
        return;
    }
    hint->moved = hint->moved || (folder->head.marks & MARK_MOVED);
    hint->filled = hint->filled || folder->head.size > 0;
    hint->may_hold_git = hint->may_hold_git || folder->may_hold_git;
    hint->folders = hint->folders ? hint->folders : g_ptr_array_new();
    g_ptr_array_add(hint->folders, folder);
}

static void children_add(GHashTable *children, const Listed *folder) {
    for (size_t i = 0, at = 0; at < folder->head.size; i++, at += strlen(folder->names + at) + 1) {
        Hint *child = g_hash_table_lookup(children, folder->names + at);
        if (!child) {
            child = g_new0(Hint, 1);
            g_hash_table_insert(children, (char *)folder->names + at, child);
        }
        hint_add(child, i < folder->head.folders ? &folder->folders[i] : NULL);
    }
}

static GHashTable *hint_children(Hint *hint) {
    if (hint->children)
        return hint->children;
    hint->children = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)hint_free);
    for (unsigned i = 0; hint->folders && i < hint->folders->len; i++)
        children_add(hint->children, hint->folders->pdata[i]);
    return hint->children;
}

Hint *hint_get(Hint *hint, const char *name) {
    return g_hash_table_lookup(hint_children(hint), name);
}

GList *hint_names(Hint *hint) {
    return g_hash_table_get_keys(hint_children(hint));
}

/* A file that several layers have counts once. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as a listing */
guint64 hint_files(Hint *hint) {
    unsigned layers = hint->folders ? hint->folders->len : 0;
    guint64 files = layers == 1 ? ((const Listed *)hint->folders->pdata[0])->files_below : 0;
    g_autoptr(GList) children = layers > 1 ? g_hash_table_get_values(hint_children(hint)) : NULL;
    for (GList *link = children; link; link = link->next)
        files += hint_files(link->data);
    return MAX(files, hint->is_file);
}

static bool layer_collect(Hint *hint, const char *folder, const char *name, bool frozen, int within, GError **error) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autofree char *stored = g_strconcat(path, ".listing", NULL);
    auto_fd int top = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        return error_errno(error, "cannot open %s", path);
    Listing *listing = listing_read(top, stored, frozen, within);
    g_ptr_array_add(hint->listings, listing);
    hint_add(hint, &listing->top);
    return true;
}

Hint *hints_collect(GVariant *one, GVariant *other, int within, GError **error) {
    g_autoptr(Hint) hint = g_new0(Hint, 1);
    g_auto(GStrv) ones = dict_strings(one, "layers");
    g_auto(GStrv) others = dict_strings(other, "layers");
    size_t shared = 0;
    hint->listings = g_ptr_array_new_with_free_func((GDestroyNotify)listing_free);
    while (ones[shared] && str_equal(ones[shared], others[shared]))
        shared++;
    for (int side = 0; side < 2; side++) {
        GVariant *view = side ? other : one;
        for (char **layer = (side ? others : ones) + shared; *layer; layer++)
            if (!layer_collect(hint, dict_string(view, "store"), *layer, true, within, error))
                return NULL;
        if (dict_has(view, "upper") && !layer_collect(hint, dict_string(view, "upper"), "data", false, within, error))
            return NULL;
    }
    return g_steal_pointer(&hint);
}

#include "common/patch/hints.h"

#include "common/trees/folder.h"

#include <sys/xattr.h>

void hint_free(Hint *hint) {
    g_clear_pointer(&hint->children, g_hash_table_unref);
    g_free(hint);
}

const Hint *hint_get(const Hint *hint, const char *name) {
    return hint->children ? g_hash_table_lookup(hint->children, name) : NULL;
}

static Hint *hint_child(Hint *hint, const char *name) {
    if (!hint->children)
        hint->children = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)hint_free);
    if (!g_hash_table_contains(hint->children, name))
        g_hash_table_insert(hint->children, g_strdup(name), g_new0(Hint, 1));
    return g_hash_table_lookup(hint->children, name);
}

/* What can't be read is simply left to the full comparison. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static void folder_collect(Hint *hint, int folder, unsigned depth) {
    g_autoptr(GPtrArray) entries = folder >= 0 && depth < DEPTH_LIMIT ? folder_list(folder) : NULL;
    hint->moved = hint->moved || (entries && fgetxattr(folder, "trusted.overlay.redirect", NULL, 0) >= 0);
    hint->deep = hint->deep || hint->moved || !entries || fgetxattr(folder, "trusted.overlay.opaque", NULL, 0) >= 0;
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const FolderEntry *entry = entries->pdata[i];
        Hint *child = hint_child(hint, entry->name);
        guint64 before = child->files;
        auto_fd int below = entry->type == DT_DIR ? folder_open(folder, entry->name) : -1;
        folder_collect(child, below, depth + 1);
        child->files = entry->type == DT_DIR ? child->files : MAX(child->files, 1);
        hint->files += child->files - before;
    }
}

static bool layer_collect(Hint *hint, const char *folder, const char *name, GError **error) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    auto_fd int top = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (top >= 0)
        folder_collect(hint, top, 0);
    if (top < 0)
        return error_errno(error, "cannot open %s", path);
    return true;
}

Hint *hints_collect(GVariant *one, GVariant *other, GError **error) {
    g_autoptr(Hint) hint = g_new0(Hint, 1);
    g_auto(GStrv) ones = dict_strings(one, "layers");
    g_auto(GStrv) others = dict_strings(other, "layers");
    size_t shared = 0;
    while (ones[shared] && str_equal(ones[shared], others[shared]))
        shared++;
    for (int side = 0; side < 2; side++) {
        GVariant *view = side ? other : one;
        for (char **layer = (side ? others : ones) + shared; *layer; layer++)
            if (!layer_collect(hint, dict_string(view, "store"), *layer, error))
                return NULL;
        if (dict_has(view, "upper") && !layer_collect(hint, dict_string(view, "upper"), "data", error))
            return NULL;
    }
    return g_steal_pointer(&hint);
}

#include "service/ops/capture.h"

#include "service/backend/backend.h"
#include "service/backend/freeze.h"
#include "service/lifecycle/archive.h"
#include "service/lifecycle/saving.h"
#include "service/storage/tree.h"

#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>

/* Well within the 256 bytes that name them all in a mount. */
#define DEPTH_LIMIT 14

/* A folder's own mode and attributes, without the overlay's. */
static GString *folder_traits(const char *path) {
    static char names[XATTR_LIST_MAX];
    static char value[XATTR_SIZE_MAX];
    struct stat st = {0};
    GString *traits = g_string_new(NULL);
    ssize_t length = stat(path, &st) == 0 ? listxattr(path, names, sizeof names) : 0;
    g_string_printf(traits, "%o", st.st_mode);
    for (const char *name = names; length > 0 && name < names + length; name += strlen(name) + 1) {
        ssize_t size = g_str_has_prefix(name, "trusted.") ? -1 : getxattr(path, name, value, sizeof value);
        if (size >= 0)
            g_string_append_len(g_string_append_len(traits, name, (gssize)strlen(name) + 1), value, size);
    }
    return traits;
}

static bool upper_is_untouched(const Sandbox *sandbox, const Tree *tree, const char *top_layer) {
    g_autofree char *path = g_build_filename(sandbox->folder, tree->upper, "data", NULL);
    g_autofree char *top = layer_path(sandbox->owner, top_layer);
    g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);
    if (!listing)
        return access(path, F_OK) < 0;
    g_autoptr(GString) is = folder_traits(path);
    g_autoptr(GString) was = folder_traits(top);
    return !g_dir_read_name(listing) && g_string_equal(is, was);
}

/* The layer to share unchanged files with: the last capture's, or if that has been freed, the latest snapshot's. */
static char *capture_earlier(const Sandbox *sandbox, const char *name) {
    const char *captured = dict_string(sandbox->record->captures, name);
    GPtrArray *snapshots = sandbox->record->snapshots;
    g_autofree char *last = captured ? layer_path(sandbox->owner, captured) : NULL;
    if (!last || snapshots->len == 0 || access(last, F_OK) == 0)
        return g_steal_pointer(&last);
    const Snapshot *latest = snapshots->pdata[snapshots->len - 1];
    for (unsigned i = 0; i < latest->trees->len; i++) {
        const Tree *tree = latest->trees->pdata[i];
        if (tree->layers->len > 0 && str_equal(tree->name, name))
            return layer_path(sandbox->owner, tree->layers->pdata[tree->layers->len - 1]);
    }
    return NULL;
}

/* tree has no layers for a plain home. *wrote is set if a layer was made. */
static Tree *tree_capture(Sandbox *sandbox, const Tree *tree, bool *wrote, GError **error) {
    unsigned depth = tree->layers->len;
    if (depth > 0 && upper_is_untouched(sandbox, tree, tree->layers->pdata[depth - 1]))
        return coded_ref(tree);

    bool flatten = depth >= DEPTH_LIMIT;
    g_autofree char *earlier = capture_earlier(sandbox, tree->name);
    g_autofree char *source = depth > 0 ? NULL : g_build_filename(sandbox->folder, "home", NULL);
    g_autofree char *layer = layer_name_new();
    g_autofree char *target = layer_path(sandbox->owner, layer);
    GVariant *request =
        dict_new("source", value_bytes(source), "view", depth > 0 ? tree_view(sandbox, tree, false) : NULL, "flatten",
                 value_flag(flatten), "target", value_bytes(target), "earlier", value_bytes(earlier), NULL);
    g_autoptr(GVariant) reply = trees_run(sandbox, "capture", request, NULL, error);
    if (!reply) {
        g_prefix_error(error, "cannot keep the %s of '%s': ", tree_holds_project(tree) ? "workspace" : tree->name,
                       sandbox->name);
        return NULL;
    }

    Tree *captured = coded_copy(tree);
    if (flatten)
        g_ptr_array_set_size(captured->layers, 0);
    list_add(captured->layers, layer);
    *wrote = true;
    value_set(&sandbox->record->captures, dict_with(sandbox->record->captures, tree->name, value_text(layer), NULL));
    return captured;
}

static GPtrArray *frozen_capture(Sandbox *sandbox, GPtrArray *trees, bool *wrote, GError **error) {
    g_autoptr(GPtrArray) captured = coded_list_new();
    g_autoptr(Freeze) frozen = freeze_begin(sandbox, error);
    if (!frozen)
        return NULL;
    for (unsigned i = 0; i < trees->len; i++) {
        Tree *tree = tree_capture(sandbox, trees->pdata[i], wrote, error);
        if (!tree)
            return NULL;
        g_ptr_array_add(captured, tree);
    }
    return g_steal_pointer(&captured);
}

static GPtrArray *chosen_capture(Sandbox *sandbox, GPtrArray *trees, GError **error) {
    bool wrote = false;
    g_autoptr(GPtrArray) captured = frozen_capture(sandbox, trees, &wrote, error);
    if (!captured || (wrote && !layers_sync(sandbox->owner, error)))
        return NULL;
    return g_steal_pointer(&captured);
}

/* Those to capture, with all that belongs in them written out. */
static GPtrArray *trees_prepare(Sandbox *sandbox, bool only_own, GError **error) {
    if (!sandbox_check_usable(sandbox, error) || !sandbox_restore_locked(sandbox, error))
        return NULL;
    if (backend_of(sandbox)->flush && !backend_of(sandbox)->flush(sandbox, error))
        return NULL;
    g_autoptr(GPtrArray) trees = coded_list_copy(sandbox->record->trees);
    const Tree *layered = record_tree(sandbox->record, "home");
    const char *home = sandbox_home(sandbox);
    for (unsigned i = trees->len; only_own && i-- > 0;)
        if (tree_holds_project(trees->pdata[i]))
            g_ptr_array_remove_index(trees, i);
    if (!layered)
        g_ptr_array_add(trees, tree_new("home", home, (const char *[]){NULL}));
    return g_steal_pointer(&trees);
}

GPtrArray *trees_capture(Sandbox *sandbox, bool only_own, GError **error) {
    g_autoptr(GPtrArray) trees = trees_prepare(sandbox, only_own, error);
    return trees ? chosen_capture(sandbox, trees, error) : NULL;
}

/* The next copy then takes only what has changed, so the machine stands still for less time. */
static bool project_copy_ahead(Sandbox *sandbox, const Caller *caller, GError **error) {
    g_autoptr(GPtrArray) trees = coded_list_new();
    g_autoptr(GPtrArray) notices = list_new();
    return trees_add_project(trees, sandbox, caller, notices, error);
}

GPtrArray *machine_capture(Sandbox *sandbox, const Caller *caller, Memory **memory, GPtrArray *notices,
                           GError **error) {
    Saving saving = {0};
    bool wrote = false;
    bool direct = sandbox_shares_project(sandbox);
    g_autoptr(GPtrArray) trees = saving_check(sandbox, error) ? trees_prepare(sandbox, false, error) : NULL;
    if (!trees || (direct && !project_copy_ahead(sandbox, caller, error)) || !saving_begin(&saving, sandbox, error))
        return NULL;
    g_autoptr(GPtrArray) captured = frozen_capture(sandbox, trees, &wrote, error);
    bool whole = captured && (!direct || trees_add_project(captured, sandbox, caller, notices, error));
    g_autoptr(Memory) saved = saving_finish(&saving, notices, whole ? error : NULL);
    saving_proceed(sandbox);
    if (!whole || !saved || !layers_sync(sandbox->owner, error))
        return NULL;
    *memory = g_steal_pointer(&saved);
    return g_steal_pointer(&captured);
}

GPtrArray *trees_capture_project(Sandbox *sandbox, GError **error) {
    g_autoptr(GPtrArray) trees = coded_list_copy(sandbox->record->trees);
    for (unsigned i = trees->len; i-- > 0;)
        if (!tree_holds_project(trees->pdata[i]))
            g_ptr_array_remove_index(trees, i);
    return chosen_capture(sandbox, trees, error);
}

GVariant *seed_capture(Sandbox *sandbox, GError **error) {
    g_autoptr(GPtrArray) trees = trees_capture(sandbox, true, error);
    GVariant *image = sandbox->record->image;
    g_auto(GVariantDict) seed = G_VARIANT_DICT_INIT(NULL);
    for (unsigned i = 0; trees && i < trees->len; i++) {
        const Tree *tree = trees->pdata[i];
        GVariant *layers = value_texts(list_strv(tree->layers));
        bool root = str_equal(tree->name, "root");
        g_variant_dict_insert_value(&seed, root ? "image" : "layers",
                                    root ? dict_with(image, "seed", layers, NULL) : layers);
    }
    return trees ? g_variant_ref_sink(g_variant_dict_end(&seed)) : NULL;
}

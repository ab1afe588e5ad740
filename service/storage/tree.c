#include "service/storage/tree.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "service/model/project.h"
#include "service/model/store.h"

#define UPPER_PREFIX "tree-"
/* Past this share of changed files, the next copy of a project is a whole one again. */
#define WORN_FRACTION 4
#define WORN_MINIMUM 500
#define THROWAWAY_COPY_SECONDS ((guint64)24 * 3600)
#define JOB_PATIENCE (3600 * SECONDS)

Tree *tree_new(const char *name, const char *path, const char *const *layers) {
    Tree *tree = coded_new(&tree_schema);
    tree->name = g_strdup(name);
    tree->path = g_strdup(path);
    list_take(&tree->layers, list_from(layers));
    return tree;
}

void tree_install(Sandbox *sandbox, const Tree *source) {
    g_autofree char *id = layer_name_new();
    Tree *tree = coded_copy(source);
    g_free(tree->upper);
    tree->upper = g_strconcat(UPPER_PREFIX, id, NULL);
    record_take_tree(sandbox->record, tree);
}

GVariant *tree_view(const Sandbox *sandbox, const Tree *tree, bool base) {
    if (!tree)
        return NULL;
    g_autofree char *store = layer_path(sandbox->owner, "");
    g_autofree char *upper = base ? NULL : g_build_filename(sandbox->folder, tree->upper, NULL);
    return dict_new("store", value_bytes(store), "layers", value_texts(list_strv(base ? tree->base : tree->layers)),
                    "upper", value_bytes(upper), "name", value_text(tree->name), "path", value_bytes(tree->path), NULL);
}

void trees_sweep(const Sandbox *sandbox) {
    GPtrArray *trees = sandbox->record->trees;
    const Tree *home = record_tree(sandbox->record, "home");
    g_autoptr(GDir) listing = g_dir_open(sandbox->folder, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(sandbox->folder, name, NULL);
        bool stale =
            g_str_has_prefix(name, UPPER_PREFIX) || (home && g_strv_contains(STRV("home", "home.tar.zst"), name));
        for (unsigned i = 0; i < trees->len; i++)
            stale = stale && !str_equal(((const Tree *)trees->pdata[i])->upper, name);
        if (stale && unlink(path) < 0)
            store_throw_away(path, NULL);
    }
}

GVariant *trees_run(Sandbox *sandbox, const char *job, GVariant *request, const Fds *fds, GError **error) {
    Operation *operation = str_equal(operation_under_way(sandbox), "prepare") ? sandbox->operation : NULL;
    return workers_run(&(Job){.name = job,
                              .program = "sandbox-trees",
                              .user = sandbox->owner,
                              .request = request,
                              .fds = fds,
                              .timeout = JOB_PATIENCE,
                              .operation = operation},
                       error);
}

static void unreadable_tell(GVariant *reply, GPtrArray *notices) {
    g_auto(GStrv) paths = dict_strings(reply, "unreadable");
    g_autofree char *shown = paths[0] ? text_quote(paths[0]) : NULL;
    if (shown)
        g_ptr_array_add(notices, g_strdup_printf("%s%s left out of the copy: you cannot read %s", shown,
                                                 paths[1] ? " and more are" : " is", paths[1] ? "them" : "it"));
}

/* A whole copy is shared by every later one, which holds only what differs from it. */
static bool folder_freeze(Sandbox *sandbox, const Caller *caller, const char *name, const char *folder,
                          GPtrArray *trees, GPtrArray *notices, GError **error) {
    bool work = str_equal(name, "work");
    g_autoptr(GVariant) about = g_variant_ref_sink(work ? project_about(sandbox) : folder_about(sandbox, folder));
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, folder, -1);
    g_autofree char *key = g_strconcat("project-", hash, NULL);
    g_autoptr(GVariant) pin = pin_get(sandbox->owner, key);
    g_auto(GStrv) whole = dict_strings(pin, "layers");
    g_autofree char *earlier = whole[0] ? layer_path(sandbox->owner, whole[0]) : NULL;
    g_autofree char *layer = layer_name_new();
    g_autofree char *target = layer_path(sandbox->owner, layer);
    guint64 began = (guint64)g_get_real_time();
    g_autoptr(GVariant) reply =
        trees_run(sandbox, "freeze",
                  dict_new("user", owner_identity(sandbox, caller), "project", about, "target", value_bytes(target),
                           "earlier", value_bytes(earlier), "on-top", value_flag(!dict_flag(pin, "worn")), NULL),
                  NULL, error);
    if (!reply)
        return false;
    bool on_top = dict_flag(reply, "on-top");
    bool worn = on_top && dict_number(reply, "copied") > MAX(dict_number(reply, "files") / WORN_FRACTION, WORN_MINIMUM);
    /* The next `run` would find nothing else that keeps the copy. */
    guint64 expires = sandbox_is_ephemeral(sandbox) ? began / SECONDS + THROWAWAY_COPY_SECONDS : 0;
    if (!on_top || worn || expires > dict_number(pin, "expires") + THROWAWAY_COPY_SECONDS / 2)
        pin_set(sandbox->owner, key,
                dict_new("layers", value_texts(STRV(on_top ? whole[0] : layer)), "worn", value_flag(worn), "expires",
                         value_number(expires), NULL),
                NULL);
    Tree *tree = tree_new(name, folder, on_top ? STRV(whole[0], layer) : STRV(layer));
    list_take(&tree->base, list_from(list_strv(tree->layers)));
    tree->copied_at = (gint64)began;
    g_ptr_array_add(trees, tree);
    g_auto(GStrv) hidden = dict_strings(reply, "hidden");
    if (work && sandbox_is_reviewed(sandbox))
        list_take(&sandbox->record->hidden, list_from((const char *const *)hidden));
    unreadable_tell(reply, notices);
    char *notice = work ? logins_notice(sandbox, reply) : NULL;
    if (notice)
        g_ptr_array_add(notices, notice);
    return true;
}

bool trees_add_project(GPtrArray *trees, Sandbox *sandbox, const Caller *caller, GPtrArray *notices, GError **error) {
    g_autoptr(Plan) plan = coded_ref(sandbox->record->plan);
    g_autofree char *workspace = g_strdup(sandbox_workspace(sandbox));
    if (path_within(sandbox_home(sandbox), workspace) || path_within(STATE_FOLDER, workspace))
        return error_set(error, ERROR_INVALID,
                         "a whole home cannot be a reviewed workspace: choose a project's folder");

    if (!folder_freeze(sandbox, caller, "work", workspace, trees, notices, error))
        return error_prefix(error, "cannot copy the project: ");
    const char *repository = dict_string(plan->git, "common");
    bool outside = share_find(plan->shares, repository) && !path_within(repository, workspace);
    if (outside && !folder_freeze(sandbox, caller, "git", repository, trees, notices, error))
        return error_prefix(error, "cannot copy the project: ");
    return true;
}

bool trees_freeze_project(Sandbox *sandbox, const Caller *caller, GPtrArray *notices, GError **error) {
    g_autoptr(GPtrArray) trees = coded_list_new();
    if (!trees_add_project(trees, sandbox, caller, notices, error))
        return false;
    for (unsigned i = 0; i < trees->len; i++)
        tree_install(sandbox, trees->pdata[i]);
    return true;
}

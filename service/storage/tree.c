#include "service/storage/tree.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "service/backend/namespaces/cgroup.h"
#include "service/lifecycle/archive.h"
#include "service/model/store.h"

#include <sys/stat.h>
#include <sys/xattr.h>

#define UPPER_PREFIX "tree-"
/* Well within the 256 bytes that name them all in a mount. */
#define DEPTH_LIMIT 14
/* Past this share of changed files, the next copy of a project is a whole one again. */
#define WORN_FRACTION 4
#define WORN_MINIMUM 500
#define THROWAWAY_COPY_SECONDS ((guint64)24 * 3600)
#define JOB_PATIENCE (3600 * SECONDS)

GVariant *tree_get(const Sandbox *sandbox, const char *name) {
    g_autoptr(GPtrArray) trees = dict_children(sandbox->record, "trees");
    for (unsigned i = 0; i < trees->len; i++)
        if (str_equal(dict_string(trees->pdata[i], "name"), name))
            return g_variant_ref(trees->pdata[i]);
    return NULL;
}

void tree_put(Sandbox *sandbox, const char *name, GVariant *tree) {
    g_autoptr(GPtrArray) trees = dict_children(sandbox->record, "trees");
    for (unsigned i = trees->len; i-- > 0;)
        if (str_equal(dict_string(trees->pdata[i], "name"), name))
            g_ptr_array_remove_index(trees, i);
    if (tree)
        dicts_add(trees, tree);
    sandbox_update(sandbox, "trees", dicts_pack(trees));
}

GVariant *tree_renewed(GVariant *tree) {
    g_autoptr(GVariant) held = g_variant_ref_sink(tree);
    g_autofree char *id = layer_name_new();
    g_autofree char *upper = g_strconcat(UPPER_PREFIX, id, NULL);
    return dict_with(held, "upper", value_text(upper), NULL);
}

GVariant *tree_view(const Sandbox *sandbox, GVariant *tree, bool base) {
    g_autofree char *store = layer_path(sandbox->owner, "");
    g_autofree char *upper = base || !tree ? NULL : g_build_filename(sandbox->folder, dict_string(tree, "upper"), NULL);
    g_auto(GStrv) layers = dict_strings(tree, base ? "base" : "layers");
    return !tree ? NULL
                 : dict_new("store", value_bytes(store), "layers", value_texts((const char *const *)layers), "upper",
                            value_bytes(upper), "name", value_text(dict_string(tree, "name")), "path",
                            value_bytes(dict_string(tree, "path")), NULL);
}

void trees_sweep(const Sandbox *sandbox) {
    g_autoptr(GPtrArray) trees = dict_children(sandbox->record, "trees");
    g_autoptr(GVariant) home = tree_get(sandbox, "home");
    g_autoptr(GDir) listing = g_dir_open(sandbox->folder, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(sandbox->folder, name, NULL);
        bool stale =
            g_str_has_prefix(name, UPPER_PREFIX) || (home && g_strv_contains(STRV("home", "home.tar.zst"), name));
        for (unsigned i = 0; i < trees->len; i++)
            stale = stale && !str_equal(dict_string(trees->pdata[i], "upper"), name);
        if (stale && unlink(path) < 0)
            store_throw_away(path, NULL);
    }
}

bool sandbox_is_reviewed(const Sandbox *sandbox) {
    return dict_flag(sandbox->record, "reviewed");
}

static GVariant *about_folder(const Sandbox *sandbox, const char *folder, bool with_patterns) {
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GVariant) git = with_patterns ? dict_child(plan, "git") : NULL;
    g_autoptr(GVariant) patterns = with_patterns ? g_variant_lookup_value(plan, "patterns", NULL) : NULL;
    g_autofree char *home = sandbox_home(sandbox);
    return dict_new("workspace", value_bytes(folder), "home", value_bytes(home), "git", git, "patterns", patterns,
                    "agents", value_bytes(dict_string(plan, "agents")), NULL);
}

GVariant *project_about(const Sandbox *sandbox) {
    return about_folder(sandbox, sandbox_workspace(sandbox), true);
}

GVariant *user_identity(uid_t owner, GVariant *user, const Caller *caller) {
    guint32 gid = (guint32)dict_number(user, "gid");
    gsize count = 1;
    const guint32 *groups = caller && caller->uid == owner && caller->groups && g_variant_n_children(caller->groups) > 0
                                ? g_variant_get_fixed_array(caller->groups, &count, sizeof gid)
                                : &gid;
    guint32 primary = groups[0];
    for (gsize i = 0; i < count; i++)
        primary = groups[i] == gid ? gid : primary;
    return dict_new("uid", value_number(owner), "gid", value_number(primary), "groups",
                    g_variant_new_fixed_array(G_VARIANT_TYPE_UINT32, groups, count, sizeof gid), NULL);
}

GVariant *owner_identity(const Sandbox *sandbox, const Caller *caller) {
    g_autoptr(GVariant) user = dict_child(sandbox->record, "user");
    return user_identity(sandbox->owner, user, caller);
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

Stillness *stillness_begin(Sandbox *sandbox, GError **error) {
    if (sandbox->state == STATE_RUNNING && !freezer_freeze(sandbox, error))
        return NULL;
    sandbox->stillnesses++;
    return sandbox;
}

void stillness_end(Stillness *sandbox) {
    /* writers_thaw() also comes for those that a failure kept from beginning. */
    if (sandbox->stillnesses > 0)
        sandbox->stillnesses--;
    if (sandbox->stillnesses == 0 && sandbox->state == STATE_RUNNING)
        freezer_thaw(sandbox, NULL);
}

char *logins_notice(const Sandbox *sandbox, GVariant *reply) {
    g_auto(GStrv) paths = dict_strings(reply, "redacted");
    for (char **path = paths; *path; path++) {
        /* git says so itself, when a remote wants one. */
        if (g_str_has_suffix(*path, "config.worktree") ||
            (g_str_has_suffix(*path, "config") && !strstr(*path, ".cargo/") && !strstr(*path, ".bundle/")))
            continue;
        g_autofree char *shown = text_quote(**path == '/' ? path_from_workspace(sandbox, *path) : *path);
        return g_strdup_printf(
            "%s is shown without its login. To lend that, store it with `sandboxctl secret set %s "
            "--host HOST`, and add --secret %s; to read or change all of the file, add --hide '!NAME'",
            shown, strstr(*path, "npmrc") ? "npm" : "NAME", strstr(*path, "npmrc") ? "npm" : "NAME");
    }
    return NULL;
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
                          GPtrArray *notices, GError **error) {
    bool work = str_equal(name, "work");
    g_autoptr(GVariant) about = g_variant_ref_sink(about_folder(sandbox, folder, work));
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
    g_autoptr(GVariant) layers = g_variant_ref_sink(value_texts(on_top ? STRV(whole[0], layer) : STRV(layer)));
    tree_put(sandbox, name,
             tree_renewed(dict_new("name", value_text(name), "path", value_bytes(folder), "layers", layers, "base",
                                   layers, "copied-at", value_number(began), NULL)));
    g_autoptr(GVariant) hidden = work ? g_variant_lookup_value(reply, "hidden", NULL) : NULL;
    sandbox_update(sandbox, "hidden", hidden);
    unreadable_tell(reply, notices);
    char *notice = work ? logins_notice(sandbox, reply) : NULL;
    if (notice)
        g_ptr_array_add(notices, notice);
    return true;
}

bool trees_freeze_project(Sandbox *sandbox, const Caller *caller, GPtrArray *notices, GError **error) {
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GVariant) git = dict_child(plan, "git");
    g_autoptr(GPtrArray) shares = dict_children(plan, "shares");
    g_autofree char *workspace = g_strdup(sandbox_workspace(sandbox));
    g_autofree char *home = sandbox_home(sandbox);
    const char *repository = dict_string(git, "common");
    bool outside = false;
    if (path_within(home, workspace) || path_within(STATE_FOLDER, workspace))
        return error_set(error, ERROR_INVALID,
                         "a whole home cannot be a reviewed workspace: choose a project's folder");
    for (unsigned i = 0; i < shares->len; i++)
        outside = outside ||
                  (str_equal(dict_string(shares->pdata[i], "path"), repository) && !path_within(repository, workspace));
    return (folder_freeze(sandbox, caller, "work", workspace, notices, error) &&
            (!outside || folder_freeze(sandbox, caller, "git", repository, notices, error))) ||
           error_prefix(error, "cannot copy the project: ");
}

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

static bool upper_is_untouched(const Sandbox *sandbox, GVariant *tree, const char *top_layer) {
    g_autofree char *path = g_build_filename(sandbox->folder, dict_string(tree, "upper"), "data", NULL);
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
    g_autoptr(GVariant) captures = dict_child(sandbox->record, "captures");
    g_autoptr(GPtrArray) snapshots = dict_children(sandbox->record, "snapshots");
    g_autofree char *last = dict_has(captures, name) ? layer_path(sandbox->owner, dict_string(captures, name)) : NULL;
    if (!last || snapshots->len == 0 || access(last, F_OK) == 0)
        return g_steal_pointer(&last);
    g_autoptr(GPtrArray) trees = dict_children(snapshots->pdata[snapshots->len - 1], "trees");
    for (unsigned i = 0; i < trees->len; i++) {
        g_auto(GStrv) layers = dict_strings(trees->pdata[i], "layers");
        if (layers[0] && str_equal(dict_string(trees->pdata[i], "name"), name))
            return layer_path(sandbox->owner, layers[g_strv_length(layers) - 1]);
    }
    return NULL;
}

/* tree has no layers for a plain home. *wrote is set if a layer was made. */
static GVariant *tree_capture(Sandbox *sandbox, GVariant *tree, bool *wrote, GError **error) {
    const char *name = dict_string(tree, "name");
    g_auto(GStrv) below = dict_strings(tree, "layers");
    if (below[0] && upper_is_untouched(sandbox, tree, below[g_strv_length(below) - 1]))
        return g_variant_ref(tree);
    bool flatten = g_strv_length(below) >= DEPTH_LIMIT;
    g_autoptr(GVariant) captures = dict_child(sandbox->record, "captures");
    g_autofree char *earlier = capture_earlier(sandbox, name);
    g_autofree char *source = below[0] ? NULL : g_build_filename(sandbox->folder, "home", NULL);
    g_autofree char *layer = layer_name_new();
    g_autofree char *target = layer_path(sandbox->owner, layer);
    g_autoptr(GVariant) reply = trees_run(
        sandbox, "capture",
        dict_new("source", value_bytes(source), "view", below[0] ? tree_view(sandbox, tree, false) : NULL, "flatten",
                 value_flag(flatten), "target", value_bytes(target), "earlier", value_bytes(earlier), NULL),
        NULL, error);
    g_autoptr(GPtrArray) layers = list_new();
    if (!reply) {
        g_prefix_error(error, "cannot keep the %s of '%s': ", tree_is_project(tree) ? "workspace" : name,
                       sandbox->name);
        return NULL;
    }
    for (char **lower = below; !flatten && *lower; lower++)
        list_add(layers, *lower);
    list_add(layers, layer);
    *wrote = true;
    sandbox_update(sandbox, "captures", dict_with(captures, name, value_text(layer), NULL));
    return g_variant_ref_sink(dict_with(tree, "layers", value_texts(list_strv(layers)), NULL));
}

static GPtrArray *chosen_capture(Sandbox *sandbox, GPtrArray *trees, GError **error) {
    g_autoptr(GPtrArray) captured = dicts_new();
    bool wrote = false;
    g_autoptr(Stillness) still = stillness_begin(sandbox, error);
    if (!still)
        return NULL;
    for (unsigned i = 0; i < trees->len; i++) {
        GVariant *tree = tree_capture(sandbox, trees->pdata[i], &wrote, error);
        if (!tree)
            return NULL;
        g_ptr_array_add(captured, tree);
    }
    g_clear_pointer(&still, stillness_end);
    return !wrote || layers_sync(sandbox->owner, error) ? g_steal_pointer(&captured) : NULL;
}

GPtrArray *trees_capture(Sandbox *sandbox, bool only_own, GError **error) {
    if (!sandbox_check_usable(sandbox, error) || !sandbox_restore_locked(sandbox, error))
        return NULL;
    g_autoptr(GPtrArray) trees = dict_children(sandbox->record, "trees");
    g_autoptr(GVariant) layered = tree_get(sandbox, "home");
    g_autofree char *home = sandbox_home(sandbox);
    for (unsigned i = trees->len; only_own && i-- > 0;)
        if (tree_is_project(trees->pdata[i]))
            g_ptr_array_remove_index(trees, i);
    if (!layered)
        dicts_add(trees, dict_new("name", value_text("home"), "path", value_bytes(home), NULL));
    return chosen_capture(sandbox, trees, error);
}

GPtrArray *trees_capture_project(Sandbox *sandbox, GError **error) {
    g_autoptr(GPtrArray) trees = dict_children(sandbox->record, "trees");
    for (unsigned i = trees->len; i-- > 0;)
        if (!tree_is_project(trees->pdata[i]))
            g_ptr_array_remove_index(trees, i);
    return chosen_capture(sandbox, trees, error);
}

bool trees_have_project(GPtrArray *trees) {
    for (unsigned i = 0; i < trees->len; i++)
        if (tree_is_project(trees->pdata[i]))
            return true;
    return false;
}

GVariant *seed_capture(Sandbox *sandbox, GError **error) {
    g_autoptr(GPtrArray) trees = trees_capture(sandbox, true, error);
    g_autoptr(GVariant) image = dict_child(sandbox->record, "image");
    g_auto(GVariantDict) seed = G_VARIANT_DICT_INIT(NULL);
    for (unsigned i = 0; trees && i < trees->len; i++) {
        g_autoptr(GVariant) layers = g_variant_lookup_value(trees->pdata[i], "layers", NULL);
        bool root = str_equal(dict_string(trees->pdata[i], "name"), "root");
        g_variant_dict_insert_value(&seed, root ? "image" : "layers",
                                    root ? dict_with(image, "seed", layers, NULL) : layers);
    }
    return trees ? g_variant_ref_sink(g_variant_dict_end(&seed)) : NULL;
}

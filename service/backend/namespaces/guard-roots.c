#include "service/backend/namespaces/guard-roots.h"

#include "common/base/path.h"
#include "common/protocol/layout.h"
#include "service/ops/shares.h"

GPtrArray *shares_in_force(const Sandbox *sandbox) {
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    GPtrArray *shares = dict_children(plan, "shares");
    for (unsigned i = shares->len; i-- > 0;)
        if (str_equal(dict_string(shares->pdata[i], "origin"), ORIGIN_REPOSITORY) &&
            dict_flag(shares->pdata[i], "optional"))
            g_ptr_array_remove_index(shares, i);
    return shares;
}

static void root_add(GPtrArray *roots, const char *path, bool writable, bool covered) {
    if (share_find(roots, path) < 0)
        dicts_add(roots, dict_new("path", value_bytes(path), "writable", value_flag(writable), "covered",
                                  value_flag(covered), NULL));
}

static bool roots_hold(GPtrArray *roots, const char *path) {
    for (unsigned i = 0; i < roots->len; i++)
        if (path_within(path, dict_string(roots->pdata[i], "path")))
            return true;
    return false;
}

/* Where the sandbox has its own files in place of the host's. */
static GPtrArray *covered_collect(const Sandbox *sandbox, GVariant *plan) {
    g_autoptr(GPtrArray) trees = dict_children(sandbox->record, "trees");
    g_auto(GStrv) volumes = dict_strings(plan, "volume");
    GPtrArray *paths = list_new();
    for (unsigned i = 0; i < trees->len; i++)
        if (tree_is_project(trees->pdata[i]))
            list_add(paths, dict_string(trees->pdata[i], "path"));
    VolumeUse use;
    for (char **volume = volumes; *volume; volume++)
        if (volume_use_parse(*volume, NULL, &use, NULL))
            list_add(paths, use.path);
    return paths;
}

GPtrArray *guard_roots(const Sandbox *sandbox) {
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GVariant) git = dict_child(plan, "git");
    g_autoptr(GPtrArray) shares = shares_in_force(sandbox);
    g_autoptr(GPtrArray) covered = covered_collect(sandbox, plan);
    g_autofree char *home = sandbox_home(sandbox);
    const char *top = dict_has(git, "top") ? dict_string(git, "top") : sandbox_workspace(sandbox);
    GPtrArray *roots = dicts_new();
    for (unsigned i = shares->len; i-- > 0;)
        if (path_within_any(dict_string(shares->pdata[i], "path"), list_strv(covered)))
            g_ptr_array_remove_index(shares, i);

    /* Whoever shares a whole home has given away the settings of its git as well. */
    bool top_is_seen = false;
    for (unsigned i = 0; i < shares->len; i++) {
        const char *path = dict_string(shares->pdata[i], "path");
        bool writable = dict_flag(shares->pdata[i], "writable") && !share_is_unsafe(path, home);
        top_is_seen = top_is_seen || path_within(top, path);
        if (writable || path_within(path, top) || str_equal(path, dict_string(git, "common")))
            root_add(roots, path, writable, false);
    }
    if (top_is_seen && !roots_hold(roots, top) && !path_within_any(top, list_strv(covered)))
        root_add(roots, top, false, false);
    for (unsigned i = 0; i < shares->len; i++)
        if (roots_hold(roots, dict_string(shares->pdata[i], "path")))
            root_add(roots, dict_string(shares->pdata[i], "path"), false, false);
    for (const char *const *path = list_strv(covered); *path; path++)
        if (roots_hold(roots, *path))
            root_add(roots, *path, false, true);
    return roots;
}

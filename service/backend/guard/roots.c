#include "service/backend/guard/roots.h"

#include "common/base/path.h"
#include "service/model/project.h"

static void root_add(GPtrArray *roots, const char *path, bool writable, bool covered) {
    for (unsigned i = 0; i < roots->len; i++)
        if (str_equal(dict_string(roots->pdata[i], "path"), path))
            return;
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
static GPtrArray *covered_collect(const Record *record) {
    GPtrArray *paths = list_new();
    for (unsigned i = 0; i < record->trees->len; i++) {
        const Tree *tree = record->trees->pdata[i];
        if (tree_holds_project(tree))
            list_add(paths, tree->path);
    }
    VolumeUse use;
    for (const char *const *volume = list_strv(record->plan->volumes); *volume; volume++)
        if (volume_use_parse(*volume, NULL, &use, NULL))
            list_add(paths, use.path);
    return paths;
}

GPtrArray *guard_roots(const Sandbox *sandbox) {
    GVariant *git = sandbox->record->plan->git;
    g_autoptr(GPtrArray) shares = shares_in_force(sandbox);
    g_autoptr(GPtrArray) covered = covered_collect(sandbox->record);
    const char *home = sandbox_home(sandbox);
    const char *top = dict_has(git, "top") ? dict_string(git, "top") : sandbox_workspace(sandbox);
    GPtrArray *roots = dicts_new();
    for (unsigned i = shares->len; i-- > 0;)
        if (path_within_any(((const Share *)shares->pdata[i])->path, list_strv(covered)))
            g_ptr_array_remove_index(shares, i);

    /* Whoever shares a whole home has given away the settings of its git as well. */
    bool top_is_seen = false;
    for (unsigned i = 0; i < shares->len; i++) {
        const Share *share = shares->pdata[i];
        const char *path = share->path;
        bool writable = share->writable && !share_is_unsafe(path, home);
        top_is_seen = top_is_seen || path_within(top, path);
        if (writable || path_within(path, top) || str_equal(path, dict_string(git, "common")))
            root_add(roots, path, writable, false);
    }
    if (top_is_seen && !roots_hold(roots, top) && !path_within_any(top, list_strv(covered)))
        root_add(roots, top, false, false);
    for (unsigned i = 0; i < shares->len; i++) {
        const Share *share = shares->pdata[i];
        if (roots_hold(roots, share->path))
            root_add(roots, share->path, false, false);
    }
    for (const char *const *path = list_strv(covered); *path; path++)
        if (roots_hold(roots, *path))
            root_add(roots, *path, false, true);
    return roots;
}

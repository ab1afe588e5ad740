/* Cache=: folders of the real home that the sandbox sees copy-on-write. The user's own cache is where their settings
 * say, and inside, where tools look without those. */
#include "common/base/path.h"
#include "common/system/never.h"
#include "helpers/planner/registry.h"

#define CACHES_LIMIT 32

/* The variables that move a folder of the home. The first that applies counts. */
static const struct {
    const char *folder;
    const char *variable;
} moves[] = {{".local/share/pnpm", "PNPM_HOME"},
             {".local/share", "XDG_DATA_HOME"},
             {".cache", "XDG_CACHE_HOME"},
             {".gradle", "GRADLE_USER_HOME"},
             {".cargo", "CARGO_HOME"}};

static char *source_of(const Planner *planner, const char *path) {
    const char *relative = path + strlen(planner->home) + 1;
    if (planner->maven_repository && str_equal(relative, ".m2/repository"))
        return g_strdup(planner->maven_repository);
    for (size_t i = 0; i < G_N_ELEMENTS(moves); i++) {
        g_autofree char *usual = g_build_filename(planner->home, moves[i].folder, NULL);
        const char *moved = planner_getenv(planner, moves[i].variable);
        if (moved && moved[0] == '/' && path_within(path, usual))
            return path_rebase(path, usual, moved);
    }
    return g_strdup(path);
}

/* A pattern in the last part stands for the folders that match it, the highest version first. */
static void pattern_expand(const Planner *planner, const char *path, GPtrArray *paths) {
    const char *name = strrchr(path, '/') + 1;
    if (!strchr(name, '*')) {
        list_add_unique(paths, path);
        return;
    }
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *source = str_equal(folder, planner->home) ? g_strdup(folder) : source_of(planner, folder);
    g_autoptr(GPtrArray) found = list_new();
    paths_glob(found, source, name);
    for (unsigned i = found->len; i-- > 0;) {
        g_autofree char *inside = g_strconcat(folder, strrchr(found->pdata[i], '/'), NULL);
        if (path_is_clean(inside))
            list_add_unique(paths, inside);
    }
}

/* No hard link can lead from the store to the workspace, so pnpm would start another store in the project, and then
 * refuse the node_modules that it made outside. The variable is for version 11 and later, and the file for earlier
 * ones. */
static void pnpm_store_pin(Planner *planner, GPtrArray *found) {
    g_autofree char *store = g_build_filename(planner->home, ".local/share/pnpm/store", NULL);
    g_autofree char *settings = g_build_filename(planner->home, ".config/pnpm/rc", NULL);
    g_autofree char *text = g_strdup_printf("store-dir=%s\n", store);
    bool writable = list_has(planner->caches, store) && !planner_shows(planner, store);
    for (unsigned i = 0; i < found->len; i++)
        writable = writable || str_equal(dict_string(found->pdata[i], "path"), store);
    if (!writable)
        return;
    registry_setenv(planner, "PNPM_CONFIG_STORE_DIR", store);
    dicts_add(planner->seeds, dict_new("path", value_bytes(settings), "text", value_bytes(text), NULL));
}

static GPtrArray *caches_locate(Planner *planner, const Homes *homes) {
    g_autoptr(GPtrArray) never = never_expand(planner->policy, planner->home);
    g_autoptr(GPtrArray) paths = list_new();
    GPtrArray *found = dicts_new();
    if (planner->has_address_token && planner->caches->len > 0) {
        planner_notice(planner,
                       "your download caches are not shared, since they hold the token in your registry's address");
        return found;
    }
    for (const char *const *path = list_strv(planner->caches); *path; path++)
        pattern_expand(planner, *path, paths);
    for (const char *const *path = list_strv(paths); *path; path++) {
        g_autofree char *source = source_of(planner, *path);
        g_autofree char *real = planner_resolve(planner, source, NULL);
        /* pnpm's store lies in a folder on PATH. A mount point can't be made in such a share, only found. */
        bool covered =
            planner_shows(planner, *path) && (planner_shows_by_choice(planner, *path) || !str_equal(real, *path));
        if (real && g_file_test(real, G_FILE_TEST_IS_DIR) && !covered && never_check(never, real, NULL) &&
            !path_within_any(real, list_strv(homes->places)))
            dicts_add(found, dict_new("source", value_bytes(real), "path", value_bytes(*path), NULL));
    }
    if (found->len > CACHES_LIMIT) {
        planner_notice(planner, "only the first %d Cache= folders are shared", CACHES_LIMIT);
        g_ptr_array_set_size(found, CACHES_LIMIT);
    }
    return found;
}

GPtrArray *caches_find(Planner *planner, const Homes *homes) {
    GPtrArray *found = caches_locate(planner, homes);
    pnpm_store_pin(planner, found);
    return found;
}

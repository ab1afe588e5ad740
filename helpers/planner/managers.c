/* Version and package managers, which keep their tools far from the folder that is on PATH. data/toolchains.conf
 * describes them. */
#include "common/base/ini.h"
#include "common/base/path.h"
#include "helpers/planner/registry.h"
#include "helpers/planner/toolchain.h"

#define MANAGERS_PATH DATA_FOLDER "/toolchains.conf"
#define NONE "-"
#define DATA_HOME ".local/share/"

typedef enum {
    MANAGER_PROGRAMS,
    MANAGER_ROOT,
    MANAGER_SHARE,
    MANAGER_HIDE,
    MANAGER_ABOVE,
    MANAGER_VARIABLES,
    MANAGER_JAVA_STORES,
    MANAGER_KEYS
} ManagerKey;
#define KEY_NAMES STRV("Programs", "Root", "Share", "Hide", "Above", "Variables", "JavaStores")

typedef struct {
    char *name;
    GPtrArray *words[MANAGER_KEYS];
    const char *variable; /* that moves the root; NULL if there is none */
    char *usual_root;     /* NULL if there is none */
    char *root;           /* likewise */
    char *real_root;      /* NULL also if it is missing, or a sandbox may have chosen it */
    bool applied;
} Manager;

static void manager_free(void *data) {
    Manager *manager = data;
    for (ManagerKey key = 0; key < MANAGER_KEYS; key++)
        g_ptr_array_unref(manager->words[key]);
    g_free(manager->name);
    g_free(manager->usual_root);
    g_free(manager->root);
    g_free(manager->real_root);
    g_free(manager);
}

static Manager *manager_new(const char *name) {
    Manager *manager = g_new0(Manager, 1);
    manager->name = g_strdup(name);
    for (ManagerKey key = 0; key < MANAGER_KEYS; key++)
        manager->words[key] = list_new();
    return manager;
}

static void manager_assign(Manager *manager, const IniEntry *entry) {
    g_autoptr(GPtrArray) words = ini_words(entry->value, NULL);
    for (ManagerKey key = 0; words && key < MANAGER_KEYS; key++)
        for (unsigned i = 0; str_equal(entry->key, KEY_NAMES[key]) && i < words->len; i++)
            list_add(manager->words[key], words->pdata[i]);
}

static void manager_locate(Manager *manager, const Planner *planner) {
    const char *const *words = list_strv(manager->words[MANAGER_ROOT]);
    if (manager->words[MANAGER_ROOT]->len != 2)
        return;
    const char *place = words[1];
    manager->variable = str_equal(words[0], NONE) ? NULL : words[0];
    manager->usual_root = str_equal(place, NONE) ? NULL : g_canonicalize_filename(place, planner->home);
    const char *moved = manager->variable ? planner_getenv(planner, manager->variable) : NULL;
    if (moved && moved[0] == '/')
        manager->root = g_strdup(moved);
    else if (manager->variable && g_str_has_prefix(place, DATA_HOME))
        manager->root = planner_user_path(planner, "XDG_DATA_HOME", DATA_HOME, place + strlen(DATA_HOME));
    else
        manager->root = g_strdup(manager->usual_root);
    manager->real_root = manager->root ? planner_resolve(planner, manager->root, NULL) : NULL;
}

GPtrArray *managers_load(const Planner *planner, GError **error) {
    g_autoptr(GPtrArray) entries = ini_read(MANAGERS_PATH, error);
    if (!entries)
        return NULL;
    GPtrArray *managers = g_ptr_array_new_with_free_func(manager_free);
    for (unsigned i = 0; i < entries->len; i++) {
        const IniEntry *entry = entries->pdata[i];
        if (!entry->key)
            g_ptr_array_add(managers, manager_new(entry->section));
        else if (managers->len > 0)
            manager_assign(managers->pdata[managers->len - 1], entry);
    }
    for (unsigned i = 0; i < managers->len; i++)
        manager_locate(managers->pdata[i], planner);
    return managers;
}

static GPtrArray *manager_paths(const Manager *manager, const Planner *planner, ManagerKey key) {
    GPtrArray *paths = list_new();
    for (const char *const *pattern = list_strv(manager->words[key]); *pattern; pattern++) {
        if (g_str_has_prefix(*pattern, "~/"))
            paths_glob(paths, planner->home, *pattern + 2);
        else if (manager->root)
            paths_glob(paths, manager->root, *pattern);
    }
    return paths;
}

static void variables_pass(const Manager *manager, Planner *planner) {
    for (char **assignment = planner->caller_env; *assignment; assignment++) {
        g_autofree char *name = g_strndup(*assignment, strcspn(*assignment, "="));
        for (const char *const *pattern = list_strv(manager->words[MANAGER_VARIABLES]); *pattern; pattern++)
            if (g_pattern_match_simple(*pattern, name))
                registry_setenv(planner, name, planner_getenv(planner, name));
    }
    if (manager->variable &&
        (planner_getenv(planner, manager->variable) || !str_equal(manager->root, manager->usual_root)))
        registry_setenv(planner, manager->variable, manager->root);
}

/* A file such as .python-version counts in any folder above the project. */
static void version_files_share(const Manager *manager, Toolchain *toolchain) {
    g_autoptr(GPtrArray) folders = planner_folders_above(toolchain->planner);
    for (const char *const *folder = list_strv(folders); *folder; folder++) {
        for (const char *const *name = list_strv(manager->words[MANAGER_ABOVE]); *name; name++) {
            g_autofree char *path = g_build_filename(*folder, *name, NULL);
            if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
                continue;
            /* A link in a repository is its author's choice. */
            if (str_equal(*folder, toolchain->planner->home) || !g_file_test(path, G_FILE_TEST_IS_SYMLINK))
                toolchain_share(toolchain, path);
            if (!shadows_path_works(toolchain, path))
                planner_notice(toolchain->planner,
                               "%s is not shared, so %s may choose another version inside; copy it into the project",
                               path, manager->name);
        }
    }
}

static void root_share(const Manager *manager, Toolchain *toolchain) {
    Planner *planner = toolchain->planner;
    g_autoptr(GPtrArray) paths = manager_paths(manager, planner, MANAGER_SHARE);
    const char *missing = NULL;
    for (const char *const *path = list_strv(paths); *path; path++) {
        toolchain_share(toolchain, *path);
        if (!missing && access(*path, F_OK) == 0 && !shadows_path_works(toolchain, *path))
            missing = *path;
    }
    if (!missing)
        return;
    g_autofree char *real = planner_resolve(planner, missing, NULL);
    const char *objection =
        real ? toolchain_objection(toolchain, real) : "a sandbox or another user may have changed it";
    planner_notice(planner, "%s is missing inside, since %s; the tools of %s may fail, or give way to the system's",
                   missing, objection ? objection : "the way to it has a link that is not shared", manager->name);
}

static void real_paths_add(GPtrArray *list, const Manager *manager, const Planner *planner, ManagerKey key) {
    g_autoptr(GPtrArray) paths = manager_paths(manager, planner, key);
    for (const char *const *path = list_strv(paths); *path; path++) {
        g_autofree char *real = planner_resolve(planner, *path, NULL);
        if (real)
            list_add_unique(list, real);
    }
}

static void manager_apply(Manager *manager, Toolchain *toolchain) {
    Planner *planner = toolchain->planner;
    if (manager->applied)
        return;
    manager->applied = true;
    variables_pass(manager, planner);
    root_share(manager, toolchain);
    version_files_share(manager, toolchain);
    real_paths_add(planner->hide, manager, planner, MANAGER_HIDE);
    real_paths_add(planner->certificates, manager, planner, MANAGER_JAVA_STORES);
    if (str_equal(manager->name, "mise"))
        mise_add(planner);
}

static bool manager_is_on_path(const Manager *manager, GPtrArray *folders) {
    for (const char *const *program = list_strv(manager->words[MANAGER_PROGRAMS]); *program; program++) {
        for (const char *const *folder = list_strv(folders); *folder; folder++) {
            g_autofree char *path = g_build_filename(*folder, *program, NULL);
            if (access(path, F_OK) == 0)
                return true;
        }
    }
    return false;
}

void managers_detect(Toolchain *toolchain, GPtrArray *folders) {
    for (unsigned i = 0; i < toolchain->managers->len; i++) {
        Manager *manager = toolchain->managers->pdata[i];
        if ((manager->root && !manager->usual_root) || manager_is_on_path(manager, folders))
            manager_apply(manager, toolchain);
    }
}

const char *managers_claim(Toolchain *toolchain, const char *real) {
    for (unsigned i = 0; i < toolchain->managers->len; i++) {
        Manager *manager = toolchain->managers->pdata[i];
        if (!manager->real_root || !path_within(real, manager->real_root))
            continue;
        manager_apply(manager, toolchain);
        return manager->real_root;
    }
    return NULL;
}

bool managers_vouch(const Toolchain *toolchain, const char *real) {
    for (unsigned i = 0; i < toolchain->managers->len; i++) {
        const Manager *manager = toolchain->managers->pdata[i];
        if (manager->real_root && str_equal(manager->root, manager->usual_root) &&
            !path_within(manager->root, toolchain->planner->home) && path_within(real, manager->real_root))
            return true;
    }
    return false;
}

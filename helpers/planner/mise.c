/* mise's shims choose a version by settings files outside the project, and without those they run the system's program.
 * The files often hold secrets too, in [env], so the sandbox gets copies with only the keys that choose. */
#include "common/base/ini.h"
#include "common/base/path.h"
#include "helpers/planner/toml-filter.h"
#include "helpers/planner/toolchain.h"

#define WANTED                                                                                                         \
    STRV("tools.*", "tools.*.version", "tools.*.prefix", "tools.*.ref", "tools.*.path", "tools.*.os",                  \
         "tools.*.backend", "tools.*.exe", "tools.*.bin", "tools.*.bin_path", "tools.*.rename_exe",                    \
         "tools.*.virtualenv", "alias.*", "alias.*.backend", "alias.*.versions.*", "tool_alias.*",                     \
         "tool_alias.*.backend", "tool_alias.*.versions.*", "plugins.*", "settings.idiomatic_version_file*",           \
         "settings.legacy_version_file*", "settings.*able_tools", "settings.disable_backends",                         \
         "settings.trusted_config_paths", "settings.ignored_config_paths", "settings.ceiling_paths",                   \
         "settings.experimental", "settings.lockfile", "settings.asdf_compat", "settings.not_found_*",                 \
         "settings.python.uv_venv_auto")
/* In one of mise's own folders. */
#define OWN_FILES "{{config,mise}{,.*}.{toml,lock},conf.d/*.toml}"
/* In any folder above the project. */
#define FILES_ABOVE "{{,.,.config/}mise{,.*}.{toml,lock},{,.,.config/}mise/" OWN_FILES "}"
#define SYSTEM_FOLDER "/etc/mise"
/* Init makes these itself, so no generated file can lie there. */
#define OWN_PLACES STRV("/var", "/tmp", "/run", "/dev")

typedef struct {
    Planner *planner;
    GPtrArray *given; /* paths inside */
} Mise;

/* A sandbox may have written the file, as these keys grant nothing, but not a link to it. */
static char *settings_filter(Planner *planner, const char *path) {
    g_autoptr(GError) error = NULL;
    g_autofree char *real = planner_resolve_chosen(planner, path, NULL, &error);
    g_auto(GStrv) lines = real ? ini_read_lines(real, &error) : NULL;
    if (!lines) {
        planner_notice(planner, "mise may choose other versions inside: %s", error->message);
        return NULL;
    }
    g_autofree char *text = g_strjoinv("\n", lines);
    bool withheld = false;
    unsigned line = 0;
    char *filtered = toml_filter(text, WANTED, &withheld, &line);
    if (!filtered)
        planner_notice(planner, "mise may choose other versions inside: %s:%u is not valid TOML", path, line);
    if (withheld)
        planner_notice(planner,
                       "mise may choose other versions inside: a value in %s looks like a credential, and is left out",
                       path);
    return filtered;
}

static void file_give(Mise *mise, const char *path, const char *inside) {
    Planner *planner = mise->planner;
    if (!path_is_clean(inside) || list_has(mise->given, inside) || planner_shows(planner, inside) ||
        access(path, F_OK) < 0)
        return;
    list_add(mise->given, inside);
    g_autofree char *text = settings_filter(planner, path);
    if (!text)
        return;
    if (path_within(inside, planner->home))
        planner_add_home_file(planner, inside, text);
    else if (!path_within_any(inside, OWN_PLACES))
        planner_add_file(planner, inside, text);
    else
        planner_notice(planner, "%s is not shared, so mise may choose another version inside; copy it into the project",
                       path);
}

static void folder_give(Mise *mise, const char *folder, const char *pattern, const char *inside) {
    g_autoptr(GPtrArray) paths = list_new();
    g_autofree char *clean = g_canonicalize_filename(folder, "/");
    paths_glob(paths, clean, pattern);
    for (const char *const *path = list_strv(paths); *path; path++) {
        g_autofree char *moved = path_rebase(*path, clean, inside);
        file_give(mise, *path, moved);
    }
}

static char *folder_find(const Planner *planner, const char *own_variable, const char *variable, const char *fallback) {
    const char *chosen = planner_getenv(planner, own_variable);
    return chosen && chosen[0] == '/' ? g_strdup(chosen) : planner_user_path(planner, variable, fallback, "mise");
}

/* `mise trust` keeps each decision as a link to the folder or the file. Those about other projects stay outside. */
static void decisions_give(Planner *planner) {
    g_autofree char *state = folder_find(planner, "MISE_STATE_DIR", "XDG_STATE_HOME", ".local/state");
    g_autofree char *real = planner_resolve(planner, state, NULL);
    g_autofree char *inside = g_build_filename(planner->home, ".local/state/mise", NULL);
    g_autoptr(GPtrArray) links = list_new();
    if (real)
        paths_glob(links, real, "{trusted,ignored}-configs/*");
    for (const char *const *link = list_strv(links); *link; link++) {
        g_autofree char *target = g_file_read_link(*link, NULL);
        if (!path_is_clean(target))
            continue;
        g_autofree char *folder = g_str_has_suffix(target, ".toml") ? g_path_get_dirname(target) : g_strdup(target);
        g_autofree char *moved = path_rebase(*link, real, inside);
        if (path_within(planner->workspace, folder) || planner_shows_by_choice(planner, target))
            dicts_add(planner->seeds, dict_new("path", value_bytes(moved), "link", value_bytes(target), NULL));
    }
}

void mise_add(Planner *planner) {
    g_autoptr(GPtrArray) given = list_new();
    g_autoptr(GPtrArray) above = planner_folders_above(planner);
    g_autofree char *own = folder_find(planner, "MISE_CONFIG_DIR", "XDG_CONFIG_HOME", ".config");
    g_autofree char *inside = g_build_filename(planner->home, ".config/mise", NULL);
    g_autofree char *global = g_build_filename(inside, "config.toml", NULL);
    const char *chosen = planner_getenv(planner, "MISE_GLOBAL_CONFIG_FILE");
    Mise mise = {planner, given};
    if (chosen && chosen[0] == '/')
        file_give(&mise, chosen, global);
    folder_give(&mise, own, OWN_FILES, inside);
    folder_give(&mise, SYSTEM_FOLDER, OWN_FILES, SYSTEM_FOLDER);
    for (const char *const *folder = list_strv(above); *folder; folder++)
        folder_give(&mise, *folder, FILES_ABOVE, *folder);
    decisions_give(planner);
}

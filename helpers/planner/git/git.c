#include "helpers/planner/git/git.h"

#include "common/protocol/layout.h"

static char *path_in_force(const Planner *planner, GPtrArray *settings, const char *key) {
    const GitSetting *setting = setting_in_force(planner, settings, key);
    return setting && setting->value ? git_path_expand(planner, setting->value) : NULL;
}

/* The folder as git inside is told of it. */
static char *hooks_find(const Planner *planner, GPtrArray *settings) {
    g_autofree char *path = path_in_force(planner, settings, "core.hookspath");
    char *real = path ? planner_resolve(planner, path, NULL) : NULL;
    return real ? real : g_steal_pointer(&path);
}

/* Where the user's own git and git-lfs are, as the start of a PATH: they may be newer than the system's. */
static char *programs_find(const Planner *planner) {
    g_auto(GStrv) folders =
        g_strsplit(planner_getenv(planner, "PATH") ? planner_getenv(planner, "PATH") : "", ":", 256);
    GString *found = g_string_new(NULL);
    for (const char *const *name = STRV("git", "git-lfs"); *name; name++) {
        g_autofree char *real = NULL;
        for (char **folder = folders; !real && *folder; folder++) {
            g_autofree char *path = g_build_filename(*folder, *name, NULL);
            real = **folder == '/' && access(path, X_OK) == 0 ? planner_resolve(planner, path, NULL) : NULL;
        }
        g_autofree char *folder = real ? g_path_get_dirname(real) : NULL;
        if (folder && !strchr(folder, ':'))
            g_string_append_printf(found, "%s:", folder);
    }
    return g_string_free(found, false);
}

bool git_add_settings(Planner *planner, GError **error) {
    unsigned earlier_notices = planner->notices->len;
    g_auto(GitSettings) settings = {0};
    if (!git_settings_read(planner, &settings, error))
        return false;
    planner->origin = ORIGIN_GIT_SETTINGS;
    settings_carry(planner, settings.list);
    /* A git from conda or Homebrew would look below its own prefix. */
    list_add(planner->env, "GIT_CONFIG_SYSTEM=/etc/gitconfig");
    g_autofree char *signer = signing_carry(planner, settings.list);
    repository_check_needs(planner);

    g_autofree char *excludes = path_in_force(planner, settings.list, "core.excludesfile");
    g_autoptr(GString) ignored = excludes ? git_file_read(planner, excludes) : NULL;
    planner_add_file(planner, GIT_IGNORE_INSIDE, ignored ? ignored->str : "");

    /* Without a repository, this is where one would be made. */
    g_autofree char *common =
        planner->repository ? g_strdup(planner->repository) : g_build_filename(planner->workspace, ".git", NULL);
    g_autofree char *own = repository_own_folder(planner);
    g_autofree char *local = g_build_filename(common, "info/exclude", NULL);
    g_autofree char *hooks = hooks_find(planner, settings.list);
    g_autofree char *programs = programs_find(planner);
    g_autoptr(GPtrArray) files = git_settings_files(planner);
    planner->git =
        g_variant_ref_sink(dict_new("top", value_bytes(planner->repository ? planner->top : planner->workspace), //
                                    "common", value_bytes(common),                                               //
                                    "own", value_bytes(own ? own : common),                                      //
                                    "top-patterns", value_bytes_list(list_strv(planner->top_patterns)),          //
                                    "excludes", value_bytes_list(STRV(local, excludes)),                         //
                                    "hooks", value_bytes(hooks),                                                 //
                                    "programs", value_bytes(programs),                                           //
                                    "signer", value_text(signer),                                                //
                                    "settings-files", value_bytes_list(list_strv(files)),                        //
                                    "settings-hash", value_text(settings.hash),                                  //
                                    "notices", value_texts(list_strv(planner->notices) + earlier_notices), NULL));
    return true;
}

char *git_hash_settings(Planner *planner) {
    g_auto(GitSettings) settings = {0};
    if (!git_settings_read(planner, &settings, NULL) || settings.incomplete)
        return NULL;
    return g_strdup(settings.hash);
}

#include "helpers/planner/git/git.h"

#include "common/protocol/layout.h"

static char *path_in_force(const Plan *plan, GPtrArray *settings, const char *key) {
    const GitSetting *setting = setting_in_force(plan, settings, key);
    return setting && setting->value ? git_path_expand(plan, setting->value) : NULL;
}

/* The folder as git inside is told of it. */
static char *hooks_find(const Plan *plan, GPtrArray *settings) {
    g_autofree char *path = path_in_force(plan, settings, "core.hookspath");
    char *real = path ? plan_resolve(plan, path, NULL) : NULL;
    return real ? real : g_steal_pointer(&path);
}

/* Where the user's own git and git-lfs are, as the start of a PATH: they may be newer than the system's. */
static char *programs_find(const Plan *plan) {
    g_auto(GStrv) folders = g_strsplit(plan_getenv(plan, "PATH") ? plan_getenv(plan, "PATH") : "", ":", 256);
    GString *found = g_string_new(NULL);
    for (const char *const *name = STRV("git", "git-lfs"); *name; name++) {
        g_autofree char *real = NULL;
        for (char **folder = folders; !real && *folder; folder++) {
            g_autofree char *path = g_build_filename(*folder, *name, NULL);
            real = **folder == '/' && access(path, X_OK) == 0 ? plan_resolve(plan, path, NULL) : NULL;
        }
        g_autofree char *folder = real ? g_path_get_dirname(real) : NULL;
        if (folder && !strchr(folder, ':'))
            g_string_append_printf(found, "%s:", folder);
    }
    return g_string_free(found, false);
}

bool git_add_settings(Plan *plan, GError **error) {
    unsigned earlier_notices = plan->notices->len;
    g_auto(GitSettings) settings = {0};
    if (!git_settings_read(plan, &settings, error))
        return false;
    plan->origin = ORIGIN_GIT_SETTINGS;
    settings_carry(plan, settings.list);
    /* A git from conda or Homebrew would look below its own prefix. */
    list_add(plan->env, "GIT_CONFIG_SYSTEM=/etc/gitconfig");
    g_autofree char *signer = signing_carry(plan, settings.list);
    repository_check_needs(plan);

    g_autofree char *excludes = path_in_force(plan, settings.list, "core.excludesfile");
    g_autoptr(GString) ignored = excludes ? git_file_read(plan, excludes) : NULL;
    plan_add_file(plan, GIT_IGNORE_INSIDE, ignored ? ignored->str : "");

    /* Without a repository, this is where one would be made. */
    g_autofree char *common =
        plan->repository ? g_strdup(plan->repository) : g_build_filename(plan->workspace, ".git", NULL);
    g_autofree char *own = repository_own_folder(plan);
    g_autofree char *local = g_build_filename(common, "info/exclude", NULL);
    g_autofree char *hooks = hooks_find(plan, settings.list);
    g_autofree char *programs = programs_find(plan);
    plan->git = g_variant_ref_sink(dict_new("top", value_bytes(plan->repository ? plan->top : plan->workspace), //
                                            "common", value_bytes(common),                                      //
                                            "own", value_bytes(own ? own : common),                             //
                                            "top-patterns", value_bytes_list(list_strv(plan->top_patterns)),    //
                                            "excludes", value_bytes_list(STRV(local, excludes)),                //
                                            "hooks", value_bytes(hooks),                                        //
                                            "programs", value_bytes(programs),                                  //
                                            "signer", value_text(signer),                                       //
                                            "settings-hash", value_text(settings.hash),                         //
                                            "notices", value_texts(list_strv(plan->notices) + earlier_notices), NULL));
    return true;
}

char *git_hash_settings(Plan *plan) {
    g_auto(GitSettings) settings = {0};
    if (!git_settings_read(plan, &settings, NULL) || settings.incomplete)
        return NULL;
    return g_strdup(settings.hash);
}

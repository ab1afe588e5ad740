/* npm's registry. Its settings files are read; where they name none, npm itself is asked for its default. */
#include "helpers/planner/registry.h"

#include "common/system/user-program.h"
#include "common/system/writable.h"

#include <sys/stat.h>

#define CACHE_HEADER "sandboxd npm-registry 1"
#define CACHE_LIMIT 16384
#define CACHE_SECONDS (24 * 3600)

/* PATH without anything that a sandbox can or could write to, since we are about to run what is found on it. */
static GPtrArray *trusted_folders(const Planner *planner) {
    g_auto(GStrv) folders =
        g_strsplit(planner_getenv(planner, "PATH") ? planner_getenv(planner, "PATH") : "/usr/bin", ":", 256);
    GPtrArray *trusted = list_new();
    for (char **folder = folders; *folder; folder++) {
        g_autofree char *real = planner_resolve(planner, *folder, NULL);
        g_autofree char *written = real ? writable_find(planner->once_writable, real) : NULL;
        if (real && !written && !strchr(real, ':'))
            list_add_unique(trusted, real);
    }
    return trusted;
}

static char *program_find(const Planner *planner, GPtrArray *folders, const char *name) {
    for (unsigned i = 0; i < folders->len; i++) {
        g_autofree char *path = g_build_filename(folders->pdata[i], name, NULL);
        g_autofree char *real = planner_resolve(planner, path, NULL);
        if (access(path, X_OK) == 0)
            return real ? g_steal_pointer(&path) : NULL;
    }
    return NULL;
}

char *registry_find_program(const Planner *planner, const char *name) {
    g_autoptr(GPtrArray) folders = trusted_folders(planner);
    return program_find(planner, folders, name);
}

/* The answer holds for a day, and for this very npm. */
static char *npm_ask(Planner *planner, GPtrArray *folders, const char *npm) {
    g_autofree char *folder = planner_user_path(planner, "XDG_CACHE_HOME", ".cache", "sandboxd");
    g_autofree char *cache = g_build_filename(folder, "npm-registry", NULL);
    g_autofree char *trusted = planner_resolve(planner, cache, NULL);
    g_autoptr(GString) cached = trusted ? file_read(AT_FDCWD, trusted, CACHE_LIMIT) : NULL;
    struct stat st = {0};
    stat(npm, &st);
    g_autofree char *key = g_strdup_printf(CACHE_HEADER "\n%s %lld\n", npm, (long long)st.st_ctime);
    if (cached && g_str_has_prefix(cached->str, key) && stat(trusted, &st) == 0 &&
        labs(time(NULL) - st.st_mtime) < CACHE_SECONDS)
        return g_strdup(cached->str + strlen(key));

    g_autofree char *joined = g_strjoinv(":", (char **)list_strv(folders));
    g_autofree char *path = g_strconcat("PATH=", joined, NULL);
    g_autofree char *home = g_strconcat("HOME=", planner->home, NULL);
    g_autoptr(GString) answer = user_program_run(STRV(npm, "config", "get", "registry"),
                                                 STRV(path, home, "npm_config_userconfig=/dev/null",
                                                      "npm_config_update_notifier=false", "npm_config_logs_max=0"));
    g_autofree char *url = answer ? registry_allow(planner, g_strstrip(answer->str)) : NULL;
    g_autofree char *contents = g_strconcat(key, url, NULL);
    if (url && g_mkdir_with_parents(folder, 0700) == 0)
        g_file_set_contents_full(cache, contents, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL);
    return g_steal_pointer(&url);
}

static gboolean variable_expand(const GMatchInfo *match, GString *result, void *planner) {
    g_autofree char *name = g_match_info_fetch(match, 1);
    g_string_append(result, planner_getenv(planner, name) ? planner_getenv(planner, name) : "");
    return false;
}

static char *npm_setting(Planner *planner, GHashTable *values, const char *name) {
    g_autofree char *variable = g_strconcat("npm_config_", name, "=", NULL);
    for (char **entry = planner->caller_env; *entry; entry++)
        if (g_ascii_strncasecmp(*entry, variable, strlen(variable)) == 0 && (*entry)[strlen(variable)])
            return g_strdup(*entry + strlen(variable));
    const char *value = g_hash_table_lookup(values, name);
    g_autoptr(GRegex) reference = g_regex_new("\\$\\{(\\w+)\\}", G_REGEX_RAW, 0, NULL);
    return value ? g_regex_replace_eval(reference, value, (gssize)strcspn(value, " \t"), 0, 0, variable_expand, planner,
                                        NULL)
                 : NULL;
}

static void settings_read(Planner *planner, const char *node, GHashTable *values) {
    g_autofree char *real = node ? realpath(node, NULL) : NULL;
    g_autofree char *global = real ? g_canonicalize_filename("../../etc/npmrc", real) : NULL;
    g_autofree char *chosen = npm_setting(planner, values, "userconfig");
    g_autofree char *own = g_build_filename(planner->home, ".npmrc", NULL);
    registry_read_settings(planner, global, values);
    registry_read_settings(planner, chosen ? chosen : own, values);
}

void registry_add_npm(Planner *planner) {
    g_autoptr(GHashTable) values = registry_settings_new();
    g_autoptr(GPtrArray) folders = trusted_folders(planner);
    g_autofree char *node = program_find(planner, folders, "node");
    g_autofree char *npm = node ? program_find(planner, folders, "npm") : NULL;
    settings_read(planner, node, values);
    g_autofree char *url = npm_setting(planner, values, "registry");
    if (!url && npm)
        url = npm_ask(planner, folders, npm);

    g_autoptr(GString) config = g_string_new(NULL);
    g_autofree char *plain = registry_allow(planner, url);
    if (plain)
        g_string_append_printf(config, "registry=%s\n", plain);
    else
        planner_notice(planner, "@npm allows nothing: put npm on PATH, or set registry= in ~/.npmrc");
    g_autoptr(GList) keys = g_hash_table_get_keys(values);
    for (GList *link = keys; link; link = link->next) {
        const char *key = link->data;
        g_autofree char *value =
            key[0] == '@' && g_str_has_suffix(key, ":registry") ? npm_setting(planner, values, key) : NULL;
        g_autofree char *scoped = registry_allow(planner, value);
        if (scoped)
            g_string_append_printf(config, "%s=%s\n", key, scoped);
    }
    g_autofree char *cafile = npm_setting(planner, values, "cafile");
    g_autofree char *certificates = registry_share_certificates(planner, cafile);
    if (certificates)
        g_string_append_printf(config, "cafile=%s\n", certificates);
    planner_add_file(planner, "/etc/npmrc", config->str);
    registry_setenv(planner, "NPM_CONFIG_GLOBALCONFIG", "/etc/npmrc");
    /* Since version 11, pnpm ignores npm's global file. */
    registry_setenv(planner, "PNPM_CONFIG_NPMRC_AUTH_FILE", "/etc/npmrc");
}

/* npm's registry. Its settings files are read; where they name none, npm itself is asked for its default. */
#include "helpers/planner/registry.h"

#include "common/system/writable.h"

#include <sys/stat.h>

#define CACHE_HEADER "sandboxd npm-registry 1"
#define CACHE_LIMIT 16384
#define CACHE_SECONDS (24 * 3600)

/* PATH without anything that a sandbox can or could write to, since we are about to run what is found on it. */
static GPtrArray *trusted_folders(const Plan *plan) {
    g_auto(GStrv) folders = g_strsplit(plan_getenv(plan, "PATH") ? plan_getenv(plan, "PATH") : "/usr/bin", ":", 256);
    GPtrArray *trusted = list_new();
    for (char **folder = folders; *folder; folder++) {
        g_autofree char *real = plan_resolve(plan, *folder, NULL);
        g_autofree char *written = real ? writable_find(plan->once_writable, real) : NULL;
        if (real && !written && !strchr(real, ':'))
            list_add_unique(trusted, real);
    }
    return trusted;
}

static char *program_find(const Plan *plan, GPtrArray *folders, const char *name) {
    for (unsigned i = 0; i < folders->len; i++) {
        g_autofree char *path = g_build_filename(folders->pdata[i], name, NULL);
        g_autofree char *real = plan_resolve(plan, path, NULL);
        if (access(path, X_OK) == 0)
            return real ? g_steal_pointer(&path) : NULL;
    }
    return NULL;
}

/* The answer holds for a day, and for this very npm. */
static char *npm_ask(Plan *plan, GPtrArray *folders, const char *npm) {
    g_autofree char *folder = plan_user_path(plan, "XDG_CACHE_HOME", ".cache", "sandboxd");
    g_autofree char *cache = g_build_filename(folder, "npm-registry", NULL);
    g_autofree char *trusted = plan_resolve(plan, cache, NULL);
    g_autoptr(GString) cached = trusted ? file_read(AT_FDCWD, trusted, CACHE_LIMIT) : NULL;
    struct stat st = {0};
    stat(npm, &st);
    g_autofree char *key = g_strdup_printf(CACHE_HEADER "\n%s %lld\n", npm, (long long)st.st_ctime);
    if (cached && g_str_has_prefix(cached->str, key) && stat(trusted, &st) == 0 &&
        labs(time(NULL) - st.st_mtime) < CACHE_SECONDS)
        return g_strdup(cached->str + strlen(key));

    g_autofree char *joined = g_strjoinv(":", (char **)list_strv(folders));
    g_autofree char *path = g_strconcat("PATH=", joined, NULL);
    g_autofree char *home = g_strconcat("HOME=", plan->home, NULL);
    g_autoptr(GString) answer = plan_ask(STRV(npm, "config", "get", "registry"),
                                         STRV(path, home, "npm_config_userconfig=/dev/null",
                                              "npm_config_update_notifier=false", "npm_config_logs_max=0"));
    g_autofree char *url = answer ? registry_allow(plan, g_strstrip(answer->str)) : NULL;
    g_autofree char *contents = g_strconcat(key, url, NULL);
    if (url && g_mkdir_with_parents(folder, 0700) == 0)
        g_file_set_contents_full(cache, contents, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL);
    return g_steal_pointer(&url);
}

static gboolean variable_expand(const GMatchInfo *match, GString *result, void *plan) {
    g_autofree char *name = g_match_info_fetch(match, 1);
    g_string_append(result, plan_getenv(plan, name) ? plan_getenv(plan, name) : "");
    return false;
}

static char *npm_setting(Plan *plan, GHashTable *values, const char *name) {
    g_autofree char *variable = g_strconcat("npm_config_", name, "=", NULL);
    for (char **entry = plan->caller_env; *entry; entry++)
        if (g_ascii_strncasecmp(*entry, variable, strlen(variable)) == 0 && (*entry)[strlen(variable)])
            return g_strdup(*entry + strlen(variable));
    const char *value = g_hash_table_lookup(values, name);
    g_autoptr(GRegex) reference = g_regex_new("\\$\\{(\\w+)\\}", G_REGEX_RAW, 0, NULL);
    return value ? g_regex_replace_eval(reference, value, (gssize)strcspn(value, " \t"), 0, 0, variable_expand, plan,
                                        NULL)
                 : NULL;
}

static void settings_read(Plan *plan, const char *node, GHashTable *values) {
    g_autofree char *real = node ? realpath(node, NULL) : NULL;
    g_autofree char *global = real ? g_canonicalize_filename("../../etc/npmrc", real) : NULL;
    g_autofree char *chosen = npm_setting(plan, values, "userconfig");
    g_autofree char *own = g_build_filename(plan->home, ".npmrc", NULL);
    registry_read_settings(plan, global, values);
    registry_read_settings(plan, chosen ? chosen : own, values);
}

void registry_add_npm(Plan *plan) {
    g_autoptr(GHashTable) values = registry_settings_new();
    g_autoptr(GPtrArray) folders = trusted_folders(plan);
    g_autofree char *node = program_find(plan, folders, "node");
    g_autofree char *npm = node ? program_find(plan, folders, "npm") : NULL;
    settings_read(plan, node, values);
    g_autofree char *url = npm_setting(plan, values, "registry");
    if (!url && npm)
        url = npm_ask(plan, folders, npm);

    g_autoptr(GString) config = g_string_new(NULL);
    g_autofree char *plain = registry_allow(plan, url);
    if (plain)
        g_string_append_printf(config, "registry=%s\n", plain);
    else
        plan_notice(plan, "@npm allows nothing: put npm on PATH, or set registry= in ~/.npmrc");
    g_autoptr(GList) keys = g_hash_table_get_keys(values);
    for (GList *link = keys; link; link = link->next) {
        const char *key = link->data;
        g_autofree char *value =
            key[0] == '@' && g_str_has_suffix(key, ":registry") ? npm_setting(plan, values, key) : NULL;
        g_autofree char *scoped = registry_allow(plan, value);
        if (scoped)
            g_string_append_printf(config, "%s=%s\n", key, scoped);
    }
    g_autofree char *cafile = npm_setting(plan, values, "cafile");
    g_autofree char *certificates = registry_share_certificates(plan, cafile);
    if (certificates)
        g_string_append_printf(config, "cafile=%s\n", certificates);
    plan_add_file(plan, "/etc/npmrc", config->str);
    registry_setenv(plan, "NPM_CONFIG_GLOBALCONFIG", "/etc/npmrc");
}

/* Some of ssh's settings add up instead of replacing each other, so no file of ours can turn them off. We ask ssh what
 * it is about to do, and refuse the connection instead. */
#include "cli/ssh/ssh.h"

#define COMMAND_LIMIT (4 << 20)
#define HARMLESS_VARIABLES                                                                                             \
    STRV("LANG", "LANGUAGE", "TERM", "COLORTERM", "NO_COLOR", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TZ",            \
         "XMODIFIERS", "GIT_PROTOCOL")
#define EXEMPT "; if ~/.ssh/config sets it, change that block's first line to `Host * !*" SSH_SUFFIX "`"

/* The parent's own command with -G, which covers its -F and -o. A program with its own client goes by the files. */
static GPtrArray *query_build(const char *host) {
    g_autofree char *path = g_strdup_printf("/proc/%d/cmdline", getppid());
    g_autoptr(GString) words = file_read(AT_FDCWD, path, COMMAND_LIMIT);
    g_autofree char *program = g_path_get_basename(words ? words->str : "");
    GPtrArray *query = list_new();
    bool is_ssh = words && str_equal(program, "ssh");
    list_add(query, is_ssh ? words->str : "ssh");
    list_add(query, "-G");
    for (size_t at = is_ssh ? strlen(words->str) + 1 : 0; is_ssh && at < words->len; at += strlen(words->str + at) + 1)
        list_add(query, words->str + at);
    if (!is_ssh)
        list_add(query, host);
    return query;
}

/* ssh has started us with its own environment. */
static bool variables_check(const char *pattern, GError **error) {
    g_auto(GStrv) names = g_listenv();
    for (char **name = names; *name; name++)
        if (g_pattern_match_simple(pattern, *name) && !g_str_has_prefix(*name, "LC_") &&
            !g_strv_contains(HARMLESS_VARIABLES, *name))
            return error_set(error, ERROR_DENIED, "SendEnv would give the sandbox your variable %s" EXEMPT, *name);
    return true;
}

static bool setting_check(const char *key, const char *value, bool has_agent, GError **error) {
    if (str_equal(key, "sendenv"))
        return variables_check(value, error);
    if (str_equal(key, "remoteforward"))
        return error_set(error, ERROR_DENIED,
                         "RemoteForward (-R %s) would let the sandbox reach out, which is for `sandboxctl set "
                         "--host-port`" EXEMPT,
                         value);
    /* Any value but yes and no is the path of an agent. */
    if (str_equal(key, "forwardagent") && !str_equal(value, "no") && (has_agent || !str_equal(value, "yes")))
        return error_set(error, ERROR_DENIED,
                         "ForwardAgent would give the sandbox all your keys; `sandboxctl set --ssh-key` lends one");
    if (str_equal(key, "forwardx11") && !str_equal(value, "no") && getenv("DISPLAY"))
        return error_set(error, ERROR_DENIED, "ForwardX11 would give the sandbox your display: leave out -X and -Y");
    return true;
}

bool ssh_client_check(const char *host, GError **error) {
    g_autoptr(GPtrArray) query = query_build(host);
    g_autofree char *output = NULL;
    int status = 0;
    if (!g_spawn_sync(NULL, (char **)list_strv(query), NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_STDERR_TO_DEV_NULL, NULL,
                      NULL, &output, NULL, &status, error) ||
        !g_spawn_check_wait_status(status, error))
        return error_prefix(error, "cannot check ssh's settings with `ssh -G %s`: ", host);
    g_auto(GStrv) lines = g_strsplit(output, "\n", -1);
    bool has_agent = !g_strv_contains((const char *const *)lines, "identityagent none");
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) words = g_strsplit(*line, " ", 2);
        if (words[0] && words[1] && !setting_check(words[0], words[1], has_agent, error))
            return error_prefix(error, "not connecting: ");
    }
    return true;
}

#include "helpers/worker/secret-command.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/system/trace.h"
#include "common/system/user-program.h"

#include <sys/stat.h>

typedef struct {
    const char *name;
    const char *home;
    const char *const *tainted; /* folders */
} Owner;

/* Each step counts: a sandbox can make what is missing, and put a link where .. starts from. */
static bool path_is_tainted(const Owner *owner, const char *path) {
    g_autofree char *full = g_strconcat(*path == '/' ? "" : owner->home, "/", path, "/", NULL);
    g_autofree char *plain = g_canonicalize_filename(full, NULL);
    struct stat st;
    for (const char *end = full; (end = strchr(end + 1, '/'));) {
        g_autofree char *step = g_strndup(full, (size_t)(end - full));
        if (lstat(step, &st) < 0)
            break;
        g_autofree char *trusted = path_trace_outside(step, -1, owner->tainted, NULL);
        if (!trusted)
            return true;
    }
    return path_within_any(plain, owner->tainted);
}

/* With a leading ~ or variable replaced. */
static char *word_expand(const Owner *owner, GStrv env, const char *word) {
    const char *rest = word + strcspn(word, "/");
    const char *start = word + strspn(word, "${~");
    g_autofree char *name = g_strndup(start, strcspn(start, "}/"));
    bool home = *word == '~' ? !*name || str_equal(name, owner->name) : *word == '$' && str_equal(name, "HOME");
    const char *value = home ? owner->home : *word == '$' ? g_environ_getenv(env, name) : NULL;
    return value ? g_strconcat(value, rest, NULL) : g_strdup(word);
}

/* `npm link` and the like put links to a project in a folder of the user's own. */
static bool program_is_tainted(const Owner *owner, GStrv env, const char *name) {
    g_auto(GStrv) folders = g_strsplit(g_environ_getenv(env, "PATH"), ":", -1);
    for (char **folder = folders; *folder; folder++) {
        g_autofree char *path = g_build_filename(*folder, name, NULL);
        if (path_is_tainted(owner, path))
            return true;
    }
    return false;
}

/* The first path in text that a sandbox can write to. Only a command has an env, and with it programs and relative
 * paths, which start at the home. */
static char *taint_find(const Owner *owner, const char *text, GStrv env) {
    /* A space may be part of a path. */
    for (const char *const *separators = STRV(" \t\n:;|&<>()`'\"=,", "\n:;|&<>()`=,"); *separators; separators++) {
        g_auto(GStrv) words = g_strsplit_set(text, *separators, -1);
        const char *before = "";
        for (char **word = words; *word; before = **word ? *word : before, word++) {
            g_autofree char *path = word_expand(owner, env, *word);
            bool relative = env && (strchr(path, '/') || g_strv_contains(STRV("cd", "-C"), before));
            if (*path == '/' || relative ? path_is_tainted(owner, path) : env && program_is_tainted(owner, env, path))
                return text_quote(*word);
        }
    }
    return NULL;
}

/* As it is written, and without its quotes. This catches mistakes: what a program goes on to load can't be known. */
static char *command_taint_find(const Owner *owner, const char *command, GStrv env) {
    g_auto(GStrv) words = NULL;
    char *tainted = taint_find(owner, command, env);
    if (tainted || !g_shell_parse_argv(command, NULL, &words, NULL))
        return tainted;
    g_autofree char *unquoted = g_strjoinv("\n", words);
    return taint_find(owner, unquoted, env);
}

/* The stored variables, without those that name a tainted path. */
static GPtrArray *environment_clean(const Owner *owner, GVariant *payload) {
    g_auto(GStrv) stored = dict_strings(payload, "env");
    const char *search = g_environ_getenv(stored, "PATH");
    g_auto(GStrv) folders = g_strsplit(search ? search : "", ":", -1);
    GString *path = g_string_new("PATH=");
    GPtrArray *env = list_new();
    for (char **folder = folders; *folder; folder++)
        if (**folder == '/' && !path_is_tainted(owner, *folder))
            g_string_append_printf(path, "%s:", *folder);
    for (char **assignment = stored; *assignment; assignment++) {
        g_autofree char *tainted = taint_find(owner, *assignment, NULL);
        if (!tainted)
            list_add(env, *assignment);
    }
    g_autofree char *searched = g_string_free(g_string_append(path, "/usr/bin:/bin"), false);
    g_autofree char *home = g_strconcat("HOME=", owner->home, NULL);
    /* Other users can read a process's arguments. */
    g_autofree char *command = g_strconcat("SANDBOXD_COMMAND=", dict_string(payload, "command"), NULL);
    for (const char *const *assignment = STRV(searched, home, command); *assignment; assignment++)
        assignments_set(env, *assignment);
    return env;
}

GString *secret_command_run(GVariant *payload, GVariant *account, const char *const *writable, GError **error) {
    const char *home = dict_string(account, "home");
    g_autoptr(GPtrArray) folders = list_new();
    /* A sandbox that was given the whole home has been trusted with the user's tools and settings already. */
    for (const char *const *folder = writable; *folder; folder++)
        if (!path_within(home, *folder))
            list_add(folders, *folder);
    Owner owner = {dict_string(account, "name"), home, list_strv(folders)};
    g_autoptr(GPtrArray) env = environment_clean(&owner, payload);
    g_autofree char *tainted = command_taint_find(&owner, dict_string(payload, "command"), (GStrv)list_strv(env));
    if (tainted) {
        error_format(error, ERROR_DENIED,
                     "its command names %s, which one of your sandboxes can write to: move that out", tainted);
        return NULL;
    }
    GString *output = user_program_run(STRV("/bin/sh", "-c", "cd; eval \"$SANDBOXD_COMMAND\""), list_strv(env));
    if (!output) {
        error_format(error, ERROR_FAILED, "its command failed: it runs in your home, without a terminal");
        return NULL;
    }
    return g_string_truncate(output, strcspn(output->str, "\n"));
}

#include "service/lifecycle/exec-request.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/guest.h"
#include "common/protocol/layout.h"
#include "service/backend/backend.h"
#include "service/net/network.h"

#define COMMAND_TEXT_LIMIT 8200
#define TIMEOUT_LIMIT ((guint64)1 << 53)
#define TERMINAL_AND_LOCALE                                                                                            \
    STRV("TERM=", "COLORTERM=", "NO_COLOR=", "LANG=", "LANGUAGE=", "LC_ALL=", "LC_CTYPE=", "LC_COLLATE=",              \
         "LC_MESSAGES=", "LC_MONETARY=", "LC_NUMERIC=", "LC_TIME=", "LC_PAPER=", "LC_NAME=", "LC_ADDRESS=",            \
         "LC_TELEPHONE=", "LC_MEASUREMENT=", "LC_IDENTIFICATION=", "TZ=")

/* The host's folders of programs are read-only. */
static void sudo_offer(GPtrArray *env) {
    const char *path = g_environ_getenv((char **)list_strv(env), "PATH");
    g_autofree char *assignment = g_strconcat("PATH=" GVISOR_PROGRAMS ":", path ? path : DEFAULT_PATH, NULL);
    assignments_set(env, assignment);
}

static GPtrArray *environment_build(const Sandbox *sandbox, GVariant *options, GError **error) {
    g_auto(GStrv) callers = dict_strings(options, "caller-env");
    g_auto(GStrv) given = dict_strings(options, "env");
    g_autoptr(GPtrArray) env = list_new();
    if (!assignments_check((const char *const *)given, error))
        return NULL;
    for (char **assignment = callers; *assignment; assignment++)
        for (const char *const *prefix = TERMINAL_AND_LOCALE; *prefix; prefix++)
            if (g_str_has_prefix(*assignment, *prefix))
                assignments_set(env, *assignment);
    for (const char *const *assignment = list_strv(sandbox->record->plan->env); *assignment; assignment++)
        assignments_set(env, *assignment);
    network_add_variables(sandbox, env);
    if (plan_isolation(sandbox->record->plan) == ISOLATION_GVISOR && !sandbox->record->image)
        sudo_offer(env);
    for (char **assignment = given; *assignment; assignment++)
        assignments_set(env, *assignment);
    return g_steal_pointer(&env);
}

static char *cwd_choose(const Sandbox *sandbox, GVariant *options) {
    const char *directory = dict_string(options, "directory");
    const char *cwd = dict_string(options, "cwd");
    const char *project = sandbox_project(sandbox);
    const char *base =
        project && path_is_clean(directory) && path_within(directory, project) ? directory : sandbox_workspace(sandbox);
    return cwd && cwd[0] == '/' ? g_strdup(cwd) : g_build_filename(base, cwd, NULL);
}

GVariant *exec_request_build(Sandbox *sandbox, const char *const *argv, GVariant *options, GError **error) {
    g_autoptr(GPtrArray) env = environment_build(sandbox, options, error);
    g_auto(GStrv) terminal = dict_strings(options, "terminal");
    if (!env)
        return NULL;
    for (char **stream = terminal; *stream; stream++) {
        if (!g_strv_contains(STRV("stdin", "stdout", "stderr"), *stream) ||
            !g_strv_contains((const char *const *)terminal, "stdout")) {
            error_format(error, ERROR_INVALID, "option 'terminal' lists stdout, and may add stdin and stderr");
            return NULL;
        }
    }
    if (dict_has(options, "paste") && !g_strv_contains(PASTE_KINDS, dict_string(options, "paste"))) {
        error_format(error, ERROR_INVALID, "option 'paste' is clipboard or path");
        return NULL;
    }
    const char *shell[] = {g_environ_getenv((char **)list_strv(env), "SHELL"), NULL};
    argv = argv[0] ? argv : shell[0] ? shell : STRV("/bin/sh");
    g_autoptr(GPtrArray) as_root = list_new();
    if (dict_flag(options, "root") && !sandbox->record->image && !(backend_of(sandbox)->features & FEATURE_ROOT)) {
        error_format(error, ERROR_INVALID,
                     "--root needs a sandbox with a root of its own: make one with --image or --isolation vm");
        return NULL;
    }
    list_add(as_root, GUEST_SUDO);
    list_add(as_root, "--");
    for (const char *const *word = argv; *word; word++)
        list_add(as_root, *word);
    argv = dict_flag(options, "root") ? list_strv(as_root) : argv;
    g_autofree char *cwd = cwd_choose(sandbox, options);
    /* A service goes by its own line, and not by the program that keeps it running. */
    g_autofree char *whole = dict_has(options, "line") ? text_escape(dict_string(options, "line")) : text_command(argv);
    g_autofree char *command = g_strndup(whole, COMMAND_TEXT_LIMIT);
    guint64 id = backend_of(sandbox)->next_command_id(sandbox);
    sandbox->last_process = MAX(sandbox->last_process, id);
    bool detach = dict_flag(options, "detach");
    bool interactive = g_strv_contains((const char *const *)terminal, "stdin");
    bool persist = detach || dict_flag(options, "persist");
    GVariant *about =
        dict_new("id", value_number(id), "command", value_text(command), "started",
                 value_number((guint64)(g_get_real_time() / SECONDS)), "detached", value_flag(detach), "interactive",
                 value_flag(interactive && persist), "service", value_text(dict_string(options, "service")), "paste",
                 value_text(dict_string(options, "paste")), NULL);
    guint64 timeout = dict_number(options, "timeout");
    return g_variant_ref_sink(dict_new(
        "id", value_number(id), "about", about, "detach", value_flag(detach), "persist", value_flag(persist), //
        "argv", value_bytes_list(argv), "env", value_bytes_list(list_strv(env)), "cwd", value_bytes(cwd),     //
        "umask", value_number(dict_has(options, "umask") ? dict_number(options, "umask") & 0777 : 022),       //
        "timeout", timeout > 0 && timeout < TIMEOUT_LIMIT ? value_number(timeout) : NULL,                     //
        "terminal", value_texts((const char *const *)terminal), "rows", value_number(dict_number(options, "rows")),
        "columns", value_number(dict_number(options, "columns")), NULL));
}

#include "cli/exec.h"

#include "cli/job.h"
#include "cli/paste.h"
#include "cli/session.h"
#include "cli/substitutes.h"
#include "common/base/quantity.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

#include <sys/stat.h>

GPtrArray *assignments_collect(const Arguments *arguments, Option option) {
    GPtrArray *env = list_new();
    for (const char *const *given = arguments_values(arguments, option); given && *given; given++) {
        if (strchr(*given, '='))
            list_add(env, *given);
        else if (getenv(*given))
            g_ptr_array_add(env, g_strconcat(*given, "=", getenv(*given), NULL));
        else
            print_message("%s %s passes nothing: that variable is not set here", option_name(option), *given);
    }
    return env;
}

GVariant *env_collect(const Arguments *arguments) {
    g_autoptr(GPtrArray) env = assignments_collect(arguments, OPTION_ENV);
    return value_bytes_list(list_strv(env));
}

bool timeout_parse(const Arguments *arguments, guint64 *timeout, GError **error) {
    const char *text = arguments_value(arguments, OPTION_TIMEOUT);
    *timeout = QUANTITY_NONE;
    if (text && !timespan_parse(text, timeout, error))
        return error_prefix(error, "--timeout: ");
    return true;
}

int command_run(GVariant *sandbox, const Arguments *arguments, GVariant *extra, guint64 timeout, GError **error) {
    guint64 id = 0;
    return command_run_noting(sandbox, arguments, extra, timeout, &id, error);
}

static GVariant *argv_collect(const Arguments *arguments) {
    return value_bytes_list(arguments->command ? (const char *const *)arguments->command : (const char *[]){NULL});
}

/* Floating. */
static GVariant *options_collect(const Arguments *arguments, GVariant *given, guint64 timeout, bool persistent) {
    mode_t mask = umask(0);
    umask(mask);
    g_autoptr(GVariant) common = g_variant_ref_sink(dict_with(
        given, "cwd", value_bytes(arguments_value(arguments, OPTION_CWD)), "directory", value_directory(), "caller-env",
        value_environment(), "root", arguments_flag(arguments, OPTION_ROOT) ? value_flag(true) : NULL, "umask",
        value_number(mask), "timeout", timeout == QUANTITY_NONE ? NULL : value_number(timeout), NULL));
    if (arguments_flag(arguments, OPTION_BACKGROUND))
        return dict_with(common, "detach", value_flag(true), NULL);
    return session_options(common, persistent);
}

static int command_follow(GVariant *process, Fds *fds, GVariant *sandbox, const Arguments *arguments, GError **error) {
    session_permit_clipboard(arguments_flag(arguments, OPTION_CLIPBOARD));
    if (!arguments_flag(arguments, OPTION_BACKGROUND))
        return session_run(process, fds, sandbox, error);
    printf("%" G_GUINT64_FORMAT "\n", dict_number(process, "id"));
    return EXIT_SUCCESS;
}

int command_run_noting(GVariant *sandbox, const Arguments *arguments, GVariant *extra, guint64 timeout, guint64 *id,
                       GError **error) {
    g_autoptr(GVariant) given = g_variant_ref_sink(extra ? extra : dict_new(NULL));
    GVariant *options = options_collect(arguments, given, timeout, !dict_flag(sandbox, "ephemeral"));
    g_auto(Fds) fds = {0};
    paste_enable(sandbox, arguments_flag(arguments, OPTION_BACKGROUND) ? NULL : dict_string(given, "paste"));
    g_autoptr(GVariant) process = sandbox_call(sandbox, "Exec", argv_collect(arguments), options, &fds, error);
    if (!process)
        return STATUS_FAILURE;
    *id = dict_number(process, "id");
    return command_follow(process, &fds, sandbox, arguments, error);
}

static bool arguments_set_path(const Arguments *arguments) {
    for (const char *const *given = arguments_values(arguments, OPTION_ENV); given && *given; given++)
        if (str_equal(*given, "PATH") || g_str_has_prefix(*given, "PATH="))
            return true;
    return false;
}

int command_find_and_run(const Arguments *arguments, guint64 timeout, GVariant **sandbox, GError **error) {
    g_autoptr(GVariant) given = g_variant_ref_sink(dict_new("env", env_collect(arguments), NULL));
    /* A terminal is shown the progress of the unpacking. */
    g_autoptr(GVariant) first =
        g_variant_ref_sink(dict_with(given, "unless-archived", isatty(STDERR_FILENO) ? value_flag(true) : NULL, NULL));
    g_auto(Fds) fds = {0};
    g_autoptr(GVariant) process = sandbox_exec(arguments_name(arguments), argv_collect(arguments),
                                               options_collect(arguments, first, timeout, true), &fds, error);
    if (!process)
        return STATUS_FAILURE;
    *sandbox = dict_child(process, "sandbox");
    bool begun = dict_has(process, "id");
    if (!begun && !job_restore(*sandbox, error))
        return STATUS_FAILURE;
    if (!arguments_set_path(arguments))
        substitutes_tell(*sandbox, arguments->command);
    if (!begun)
        return command_run(*sandbox, arguments, given, timeout, error);
    if (dict_flag(*sandbox, "ephemeral"))
        session_forbid_detaching();
    return command_follow(process, &fds, *sandbox, arguments, error);
}

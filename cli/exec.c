#include "cli/exec.h"

#include "cli/paste.h"
#include "cli/session.h"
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

int command_run_noting(GVariant *sandbox, const Arguments *arguments, GVariant *extra, guint64 timeout, guint64 *id,
                       GError **error) {
    mode_t mask = umask(0);
    umask(mask);
    g_autoptr(GVariant) given = g_variant_ref_sink(extra ? extra : dict_new(NULL));
    GVariant *options = dict_with(
        given, "cwd", value_bytes(arguments_value(arguments, OPTION_CWD)), "directory", value_directory(), "caller-env",
        value_environment(), "root", arguments_flag(arguments, OPTION_ROOT) ? value_flag(true) : NULL, "umask",
        value_number(mask), "timeout", timeout == QUANTITY_NONE ? NULL : value_number(timeout), NULL);
    GVariant *argv =
        value_bytes_list(arguments->command ? (const char *const *)arguments->command : (const char *[]){NULL});
    g_auto(Fds) fds = {0};
    bool detach = arguments_flag(arguments, OPTION_BACKGROUND);
    g_autoptr(GVariant) common = g_variant_ref_sink(options);
    options = detach ? dict_with(common, "detach", value_flag(true), NULL)
                     : session_options(common, !dict_flag(sandbox, "ephemeral"));
    session_permit_clipboard(arguments_flag(arguments, OPTION_CLIPBOARD));
    paste_enable(sandbox, detach ? NULL : dict_string(given, "paste"));
    g_autoptr(GVariant) process = sandbox_call(sandbox, "Exec", argv, options, &fds, error);
    if (!process)
        return STATUS_FAILURE;
    *id = dict_number(process, "id");
    if (!detach)
        return session_run(process, &fds, sandbox, error);
    printf("%" G_GUINT64_FORMAT "\n", *id);
    return EXIT_SUCCESS;
}

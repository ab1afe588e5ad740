/* The verbs that run something: start, run, exec and shell. */
#include "cli/verbs/run.h"

#include "cli/job.h"
#include "cli/session.h"
#include "cli/verbs.h"
#include "cli/verbs/trash.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

#include <sys/stat.h>

GVariant *env_collect(const Arguments *arguments) {
    g_autoptr(GPtrArray) env = list_new();
    for (const char *const *given = arguments_values(arguments, OPTION_ENV); given && *given; given++) {
        if (strchr(*given, '='))
            list_add(env, *given);
        else if (getenv(*given))
            g_ptr_array_add(env, g_strconcat(*given, "=", getenv(*given), NULL));
        else
            print_message("--env %s passes nothing: that variable is not set here", *given);
    }
    return value_bytes_list(list_strv(env));
}

GVariant *creation_options(const Arguments *arguments, bool ephemeral) {
    const char *workspace = arguments_value(arguments, OPTION_WORKSPACE);
    GVariant *options =
        dict_new("name", value_text(arguments_name(arguments)),                                                //
                 "template", value_text(arguments_value(arguments, OPTION_TEMPLATE)),                          //
                 "workspace", value_bytes(workspace),                                                          //
                 "read-only", value_bytes_list(arguments_values(arguments, OPTION_READ_ONLY)),                 //
                 "read-write", value_bytes_list(arguments_values(arguments, OPTION_READ_WRITE)),               //
                 "allow-unsafe-paths", value_flag(arguments_flag(arguments, OPTION_UNSAFE_PATHS)),             //
                 "volume", value_bytes_list(arguments_values(arguments, OPTION_VOLUME)),                       //
                 "review", value_flag(arguments_flag(arguments, OPTION_REVIEW)),                               //
                 "read-only-workspace", value_flag(arguments_flag(arguments, OPTION_READ_ONLY_WORKSPACE)),     //
                 "no-checkpoints", arguments_flag(arguments, OPTION_NO_CHECKPOINTS) ? value_flag(true) : NULL, //
                 "hide", value_bytes_list(arguments_values(arguments, OPTION_HIDE)),                           //
                 "image", value_text(arguments_value(arguments, OPTION_IMAGE)),                                //
                 "nested", value_flag(arguments_flag(arguments, OPTION_NESTED)),                               //
                 "device", value_bytes_list(arguments_values(arguments, OPTION_DEVICE)),                       //
                 "gpu", value_flag(arguments_flag(arguments, OPTION_GPU)),                                     //
                 "env", env_collect(arguments), "directory", value_directory(), "caller-env", value_environment(),
                 ephemeral ? "ephemeral" : "resume", value_flag(true), NULL);
    return arguments_add_settings(arguments, options);
}

GVariant *sandbox_create(const Arguments *arguments, GVariant *options, Fds *lease, GError **error) {
    GVariant *sandbox = job_create(options, lease, error);
    print_notices(sandbox);
    if (arguments_flag(arguments, OPTION_PUBLISH) || dict_flag(sandbox, "is-new"))
        print_published(sandbox);
    return sandbox;
}

bool timeout_parse(const Arguments *arguments, guint64 *timeout, GError **error) {
    const char *text = arguments_value(arguments, OPTION_TIMEOUT);
    *timeout = QUANTITY_NONE;
    return !text || timespan_parse(text, timeout, error) || error_prefix(error, "--timeout: ");
}

int command_run(GVariant *sandbox, const Arguments *arguments, GVariant *env, guint64 timeout, GError **error) {
    mode_t mask = umask(0);
    umask(mask);
    GVariant *options = dict_new(
        "cwd", value_bytes(arguments_value(arguments, OPTION_CWD)), "directory", value_directory(), "env", env,
        "caller-env", value_environment(), "root", arguments_flag(arguments, OPTION_ROOT) ? value_flag(true) : NULL,
        "umask", value_number(mask), "timeout", timeout == QUANTITY_NONE ? NULL : value_number(timeout), NULL);
    GVariant *argv =
        value_bytes_list(arguments->command ? (const char *const *)arguments->command : (const char *[]){NULL});
    g_auto(Fds) fds = {0};
    bool detach = arguments_flag(arguments, OPTION_BACKGROUND);
    g_autoptr(GVariant) common = g_variant_ref_sink(options);
    options = detach ? dict_with(common, "detach", value_flag(true), NULL)
                     : session_options(common, !dict_flag(sandbox, "ephemeral"));
    session_permit_clipboard(arguments_flag(arguments, OPTION_CLIPBOARD));
    g_autoptr(GVariant) process = sandbox_call(sandbox, "Exec", argv, options, &fds, error);
    if (!process)
        return STATUS_FAILURE;
    if (!detach)
        return session_run(process, &fds, sandbox, error);
    printf("%" G_GUINT64_FORMAT "\n", dict_number(process, "id"));
    return EXIT_SUCCESS;
}

int verb_start(const Arguments *arguments, GError **error) {
    bool findable = isatty(STDERR_FILENO) && !arguments_flag(arguments, OPTION_WORKSPACE);
    g_autoptr(GVariant) existing = findable ? sandbox_find(arguments_name(arguments), NULL) : NULL;
    g_autofree char *here = getcwd(NULL, 0);
    bool meant = arguments_name(arguments) || str_equal(dict_string(existing, "workspace"), here);
    g_autoptr(GVariant) sandbox = !meant || job_restore(existing, error)
                                      ? sandbox_create(arguments, creation_options(arguments, false), NULL, error)
                                      : NULL;
    if (!sandbox)
        return STATUS_FAILURE;
    const char *name = dict_string(sandbox, "name");
    if (arguments_flag(arguments, OPTION_DETACH) || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO)) {
        puts(name);
        return EXIT_SUCCESS;
    }
    g_autofree char *hosts = value_show(sandbox, "allow");
    g_autofree char *secrets = value_show(sandbox, "secrets");
    g_autofree char *allowed =
        g_strconcat(hosts, *secrets ? *hosts ? " and " : "" : NULL, "the hosts of ", secrets, NULL);
    const char *mode = dict_string(sandbox, "network");
    print_message("in the sandbox '%s', which can reach %s%s; `exit` leaves it running", name,
                  str_equal(mode, "open")                ? "any public host"
                  : *allowed && !str_equal(mode, "none") ? allowed
                                                         : "no host",
                  str_equal(mode, "ask") ? ", and asks for others" : "");
    return command_run(sandbox, arguments, NULL, QUANTITY_NONE, error);
}

/* ended is NULL if something else had ended the sandbox first. */
static void dropped_tell(GVariant *sandbox, GVariant *ended) {
    g_autoptr(GVariant) entry = ended ? dict_child(ended, "trash") : trash_entry_of(sandbox);
    const char *dropped = ended ? dict_string(ended, "dropped") : dict_string(entry, "holds");
    if (!dropped)
        return;
    g_autofree char *deed = g_strdup_printf("removed '%s' with %s", dict_string(sandbox, "name"), dropped);
    trash_tell(deed, entry);
}

int verb_run(const Arguments *arguments, GError **error) {
    /* The daemon removes the sandbox when this closes, however we end. */
    g_auto(Fds) lease = {0};
    guint64 timeout = 0;
    g_autoptr(GVariant) sandbox = timeout_parse(arguments, &timeout, error)
                                      ? sandbox_create(arguments, creation_options(arguments, true), &lease, error)
                                      : NULL;
    if (!sandbox)
        return STATUS_FAILURE;
    int status = command_run(sandbox, arguments, NULL, timeout, error);
    g_autoptr(GVariant) ended = sandbox_call(sandbox, "Stop", NULL, NULL, NULL, NULL);
    print_risky(ended);
    if (arguments_flag(arguments, OPTION_REVIEW))
        dropped_tell(sandbox, ended);
    if (dict_flag(ended, "kept"))
        print_message(
            "the sandbox '%s' is kept for its changes: see `sandboxctl diff %s`, then apply or discard them, and rm it",
            dict_string(sandbox, "name"), dict_string(sandbox, "name"));
    return status;
}

int verb_exec(const Arguments *arguments, GError **error) {
    guint64 timeout = 0;
    g_autoptr(GVariant) sandbox =
        timeout_parse(arguments, &timeout, error) ? sandbox_find_briefly(arguments_name(arguments), error) : NULL;
    return sandbox && job_restore(sandbox, error)
               ? command_run(sandbox, arguments, env_collect(arguments), timeout, error)
               : STATUS_FAILURE;
}

/* The verbs that run something: start, run, exec and shell. */
#include "cli/agent/host.h"
#include "cli/create.h"
#include "cli/devcontainer/launch.h"
#include "cli/exec.h"
#include "cli/job.h"
#include "cli/missing.h"
#include "cli/substitutes.h"
#include "cli/verbs/trash.h"
#include "cli/verbs/verbs.h"
#include "common/base/quantity.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

/* A script's sandbox must not gain a registry because of a file in the project, so only a person gets a guess. */
static GVariant *sandbox_start(const Arguments *arguments, GError **error) {
    bool has_project = !arguments_flag(arguments, OPTION_NO_WORKSPACE);
    if (arguments_flag(arguments, OPTION_DEVCONTAINER) && !has_project) {
        error_format(error, ERROR_INVALID,
                     "--devcontainer needs a project, and --no-workspace gives it none: leave one out");
        return NULL;
    }
    if (arguments_flag(arguments, OPTION_DEVCONTAINER))
        return devcontainer_start(arguments, error);
    bool attended = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    g_autofree char *workspace = attended && has_project ? host_workspace(arguments) : NULL;
    g_autoptr(GVariant) resumed = workspace ? host_find_resumed(arguments_name(arguments), workspace) : NULL;
    g_autofree char *reason = NULL;
    g_autofree char *template = host_template_for_new(arguments, workspace, resumed, &reason);
    g_autoptr(GVariant) given = g_variant_ref_sink(creation_options(arguments, false));
    GVariant *sandbox =
        sandbox_create(arguments, dict_with(given, "template", value_text(template), NULL), NULL, error);
    if (sandbox)
        host_template_tell(sandbox, template, reason);
    return sandbox;
}

int verb_start(const Arguments *arguments, GError **error) {
    bool findable = isatty(STDERR_FILENO) && !arguments_flag(arguments, OPTION_WORKSPACE);
    g_autoptr(GVariant) existing = findable ? sandbox_find(arguments_name(arguments), NULL) : NULL;
    g_autofree char *here = getcwd(NULL, 0);
    bool by_folder = !arguments_flag(arguments, OPTION_NO_WORKSPACE);
    bool meant = arguments_name(arguments) || (by_folder && str_equal(dict_string(existing, "workspace"), here));
    if (meant && !job_restore(existing, error))
        return STATUS_FAILURE;
    g_autoptr(GVariant) sandbox = sandbox_start(arguments, error);
    if (!sandbox)
        return STATUS_FAILURE;
    const char *name = dict_string(sandbox, "name");
    /* The planner has told of a new sandbox's. */
    g_autoptr(GVariant) resumed = existing && meant ? sandbox_find_briefly(name, NULL) : NULL;
    if (resumed)
        substitutes_tell(resumed, NULL);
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
    Arguments shell = *arguments;
    shell.command = devcontainer_shell(sandbox);
    return command_run(sandbox, &shell, NULL, QUANTITY_NONE, error);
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
    if (!timeout_parse(arguments, &timeout, error))
        return STATUS_FAILURE;
    g_autoptr(GVariant) given = g_variant_ref_sink(creation_options(arguments, true));
    GVariant *options = dict_with(given, "keys", value_texts(STRV("name", "id", "path", "ephemeral", "ports")), NULL);
    g_autoptr(GVariant) sandbox = sandbox_create(arguments, options, &lease, error);
    if (!sandbox)
        return STATUS_FAILURE;
    int status = command_run(sandbox, arguments, NULL, timeout, error);
    if (status == STATUS_NOT_FOUND)
        missing_explain(sandbox, arguments);
    if (!*error)
        missing_engine_explain(sandbox, arguments, status);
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
    if (!timeout_parse(arguments, &timeout, error))
        return STATUS_FAILURE;
    g_autoptr(GVariant) sandbox = NULL;
    int status = command_find_and_run(arguments, timeout, &sandbox, error);
    if (status == STATUS_NOT_FOUND)
        missing_explain(sandbox, arguments);
    if (!*error)
        missing_engine_explain(sandbox, arguments, status);
    return status;
}

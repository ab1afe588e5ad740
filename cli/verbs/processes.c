/* The verbs for commands that run without us: ps, attach, logs, wait and kill. */
#include "cli/paste.h"
#include "cli/session.h"
#include "cli/verbs/service.h"
#include "cli/verbs/verbs.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

#include <signal.h>

static GVariant *processes_list(GVariant *sandbox, GError **error) {
    return sandbox ? sandbox_call(sandbox, "ListProcesses", NULL, NULL, NULL, error) : NULL;
}

int verb_ps(const Arguments *arguments, GError **error) {
    g_autoptr(GVariant) sandbox = sandbox_find(arguments_name(arguments), error);
    g_autoptr(GVariant) list = processes_list(sandbox, error);
    g_autoptr(GPtrArray) processes = dicts_unpack(list);
    g_autoptr(GPtrArray) rows = dicts_new();
    bool has_services = false;
    for (unsigned i = 0; i < processes->len; i++) {
        GVariant *process = processes->pdata[i];
        has_services = has_services || dict_has(process, "service");
        g_autofree char *started = time_show(dict_number(process, "started"));
        g_autofree char *status = value_show(process, "exit-status");
        GVariant *last = arguments_flag(arguments, OPTION_JSON) ? NULL : service_status_if_waiting(sandbox, process);
        dicts_add(rows, dict_with(process, "started", value_text(started), "status", last ? last : value_text(status),
                                  "state", value_text(last ? "restarting" : dict_string(process, "state")), NULL));
    }
    if (list && arguments_flag(arguments, OPTION_JSON))
        print_json(list);
    else if (has_services)
        print_table(rows, STRV("id", "service", "state", "status", "started", "command"));
    else if (list)
        print_table(rows, STRV("id", "state", "status", "started", "command"));
    return EXIT_SUCCESS;
}

/* The service's latest run. */
static bool service_find(GVariant *sandbox, const char *name, guint64 *id, GError **error) {
    g_autoptr(GVariant) list = processes_list(sandbox, error);
    g_autoptr(GPtrArray) processes = dicts_unpack(list);
    g_autofree char *shown = text_quote(name);
    for (unsigned i = 0; i < processes->len; i++)
        if (str_equal(dict_string(processes->pdata[i], "service"), name))
            *id = dict_number(processes->pdata[i], "id");
    if (list && *id == 0)
        return error_set(error, ERROR_INVALID,
                         "%s is not a command's ID, or a service that has run; `sandboxctl ps` lists them", shown);
    return list != NULL;
}

static GVariant *process_call(GVariant *sandbox, const char *id, const char *method, GVariant *options, Fds *fds,
                              GError **error) {
    g_autoptr(GVariant) held = g_variant_ref_sink(options);
    guint64 number = 0;
    if (!text_to_number(id, G_MAXINT64, &number) && !service_find(sandbox, id, &number, error))
        return NULL;
    g_autofree char *path = g_strdup_printf("%s/process/%" G_GUINT64_FORMAT, dict_string(sandbox, "path"), number);
    return daemon_call(path, BUS_PROCESS, method, NULL, held, fds, error);
}

static int process_join(GVariant *sandbox, const char *id, bool input, bool output, bool follow, GError **error) {
    g_auto(Fds) fds = {0};
    GVariant *options =
        dict_new("input", value_flag(input), "output", value_flag(output), "follow", value_flag(follow), NULL);
    g_autoptr(GVariant) process = process_call(sandbox, id, "Attach", options, &fds, error);
    return process ? session_run(process, &fds, sandbox, error) : STATUS_FAILURE;
}

/* The latest running command, and an interactive one before any other. */
static char *process_choose(GVariant *sandbox, GError **error) {
    g_autoptr(GVariant) list = processes_list(sandbox, error);
    g_autoptr(GPtrArray) processes = dicts_unpack(list);
    GVariant *chosen = NULL;
    for (unsigned i = 0; i < processes->len; i++) {
        GVariant *process = processes->pdata[i];
        if (!dict_has(process, "exit-status") &&
            (dict_flag(process, "interactive") || !dict_flag(chosen, "interactive")) &&
            (!chosen || !dict_has(process, "service")))
            chosen = process;
    }
    if (list && !chosen)
        error_format(error, ERROR_NOT_FOUND,
                     "no command is running in '%s'; `sandboxctl ps` lists those that have ended",
                     dict_string(sandbox, "name"));
    return chosen ? value_show(chosen, "id") : NULL;
}

int verb_attach(const Arguments *arguments, GError **error) {
    session_permit_clipboard(arguments_flag(arguments, OPTION_CLIPBOARD));
    g_autoptr(GVariant) sandbox = sandbox_find(arguments_name(arguments), error);
    g_autofree char *id = !sandbox                    ? NULL
                          : arguments->names->len > 1 ? g_strdup(arguments->names->pdata[1])
                                                      : process_choose(sandbox, error);
    g_autoptr(GVariant) process = id ? process_call(sandbox, id, "Describe", dict_new(NULL), NULL, error) : NULL;
    paste_enable(sandbox, dict_string(process, "paste"));
    return process ? process_join(sandbox, id, session_take_keyboard(), true, true, error) : STATUS_FAILURE;
}

static GVariant *sandbox_and_id(const Arguments *arguments, const char **id, GError **error) {
    const char *name = NULL;
    return arguments_name_and(arguments, "a command's ID", &name, id, error) ? sandbox_find(name, error) : NULL;
}

int verb_logs(const Arguments *arguments, GError **error) {
    const char *id = NULL;
    g_autoptr(GVariant) sandbox = sandbox_and_id(arguments, &id, error);
    if (sandbox)
        process_join(sandbox, id, false, true, arguments_flag(arguments, OPTION_FOLLOW), error);
    return EXIT_SUCCESS;
}

int verb_wait(const Arguments *arguments, GError **error) {
    const char *id = NULL;
    g_autoptr(GVariant) sandbox = sandbox_and_id(arguments, &id, error);
    return sandbox ? process_join(sandbox, id, false, false, true, error) : STATUS_FAILURE;
}

static bool signal_parse(const char *text, guint64 *number, GError **error) {
    const char *name = text + (g_ascii_strncasecmp(text, "SIG", 3) == 0 ? 3 : 0);
    if (text_to_number(text, G_MAXINT, number))
        return true;
    for (*number = 1; *number < NSIG; ++*number)
        if (sigabbrev_np((int)*number) && g_ascii_strcasecmp(name, sigabbrev_np((int)*number)) == 0)
            return true;
    g_autofree char *shown = text_quote(text);
    return error_set(error, ERROR_INVALID, "%s is not a signal: write one like TERM, INT, KILL or 9", shown);
}

int verb_kill(const Arguments *arguments, GError **error) {
    const char *given = arguments_value(arguments, OPTION_SIGNAL);
    const char *id = NULL;
    guint64 number = SIGTERM;
    g_autoptr(GVariant) sandbox =
        !given || signal_parse(given, &number, error) ? sandbox_and_id(arguments, &id, error) : NULL;
    g_autoptr(GVariant) reply =
        sandbox ? process_call(sandbox, id, "Kill", dict_new("signal", value_number(number), NULL), NULL, error) : NULL;
    return EXIT_SUCCESS;
}

/* The verb service: add, rm, restart and list. */
#include "cli/verbs/service.h"

#include "cli/job.h"
#include "cli/verbs/verbs.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/file-jobs.h"

#define USAGE                                                                                                          \
    "the usage is `sandboxctl service add [NAME] SERVICE -- COMMAND...`, `service rm [NAME] SERVICE`, "                \
    "`service restart [NAME] SERVICE` or `service list [NAME]`"

/* One word is a line for the shell already. */
static char *line_build(char **words) {
    if (!words[1])
        return g_strdup(words[0]);
    g_autoptr(GPtrArray) quoted = list_new();
    for (; *words; words++)
        g_ptr_array_add(quoted, text_shell_word(*words));
    return g_strjoinv(" ", (char **)list_strv(quoted));
}

/* Only its output tells. */
GVariant *service_status_if_waiting(GVariant *sandbox, GVariant *process) {
    if (!dict_has(process, "service") || !str_equal(dict_string(process, "state"), "running"))
        return NULL;
    g_autofree char *id = value_show(process, "id");
    g_autofree char *log = NULL;
    g_spawn_sync(NULL, (char **)STRV("/proc/self/exe", "logs", dict_string(sandbox, "name"), id), NULL,
                 G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL, &log, NULL, NULL);
    const char *ended = log ? g_strrstr(log, SERVICE_ENDED) : NULL;
    if (!ended || strstr(ended, SERVICE_RESTARTED))
        return NULL;
    return value_number(g_ascii_strtoull(ended + strlen(SERVICE_ENDED), NULL, 10));
}

static GVariant *service_show(GVariant *sandbox, GVariant *service, GPtrArray *processes) {
    GVariant *latest = NULL;
    for (unsigned i = 0; i < processes->len; i++)
        if (str_equal(dict_string(processes->pdata[i], "service"), dict_string(service, "name")))
            latest = processes->pdata[i];
    const char *state = latest && !dict_has(latest, "exit-status") ? dict_string(latest, "state") : "stopped";
    GVariant *status = service_status_if_waiting(sandbox, latest);
    return dict_with(service, "state", value_text(status ? "restarting" : state), "status", status, NULL);
}

static void services_print(GVariant *sandbox, bool json, GError **error) {
    g_autoptr(GVariant) list = sandbox_call(sandbox, "ListProcesses", NULL, NULL, NULL, error);
    g_autoptr(GPtrArray) processes = dicts_unpack(list);
    g_autoptr(GPtrArray) services = dict_children(sandbox, "services");
    g_autoptr(GPtrArray) rows = dicts_new();
    for (unsigned i = 0; i < services->len; i++)
        dicts_add(rows, service_show(sandbox, services->pdata[i], processes));
    g_autoptr(GVariant) shown = g_variant_ref_sink(dicts_pack(rows));
    print_list(list ? shown : NULL, json, STRV("name", "state", "status", "command"));
}

int verb_service(const Arguments *arguments, GError **error) {
    const char *const *words = list_strv(arguments->names);
    unsigned count = arguments->names->len;
    bool lists = str_equal(words[0], "list") && count <= 2;
    bool adds = str_equal(words[0], "add");
    const char *method = adds                             ? "AddService"
                         : str_equal(words[0], "rm")      ? "RemoveService"
                         : str_equal(words[0], "restart") ? "RestartService"
                                                          : NULL;
    if (adds != (arguments->command && arguments->command[0]) || !(lists || (method && count >= 2 && count <= 3))) {
        error_format(error, ERROR_INVALID, USAGE);
        return STATUS_FAILURE;
    }
    g_autoptr(GVariant) sandbox = sandbox_find(lists || count == 3 ? words[1] : NULL, error);
    if (sandbox && lists)
        services_print(sandbox, arguments_flag(arguments, OPTION_JSON), error);
    if (!sandbox || lists || (!str_equal(words[0], "rm") && !job_restore(sandbox, error)))
        return EXIT_SUCCESS;
    g_autofree char *line = adds ? line_build(arguments->command) : NULL;
    g_autoptr(GVariant) reply = sandbox_call(sandbox, method, value_text(words[count - 1]),
                                             dict_new("command", value_bytes(line), NULL), NULL, error);
    if (reply && !str_equal(words[0], "rm"))
        print_notices(reply);
    return EXIT_SUCCESS;
}

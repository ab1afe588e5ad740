/* The verbs for connections that wait for an answer: requests, approve and reject. */
#include "cli/verbs/verbs.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

static void request_print(GVariant *request) {
    g_autofree char *target = value_show(request, "target");
    g_autofree char *program = value_show(request, "program");
    printf("%s  %s  %s  %s\n", dict_string(request, "id"), dict_string(request, "sandbox"), target, program);
}

static bool requests_follow(bool json, GError **error) {
    g_autoptr(GPtrArray) seen = list_new();
    for (bool going = daemon_subscribe(STRV("request"), error); going; going = daemon_await(-1, error)) {
        g_autoptr(GVariant) list = manager_call("ListRequests", NULL, NULL, NULL, NULL);
        g_autoptr(GPtrArray) requests = dicts_unpack(list);
        for (unsigned i = 0; i < requests->len; i++) {
            const char *id = dict_string(requests->pdata[i], "id");
            if (list_has(seen, id))
                continue;
            list_add(seen, id);
            (json ? print_json_line : request_print)(requests->pdata[i]);
        }
        if (fflush(stdout) != 0)
            return error_errno(error, "cannot write the output");
    }
    return false;
}

int verb_requests(const Arguments *arguments, GError **error) {
    bool json = arguments_flag(arguments, OPTION_JSON);
    if (arguments_flag(arguments, OPTION_FOLLOW))
        return requests_follow(json, error) ? EXIT_SUCCESS : STATUS_FAILURE;
    g_autoptr(GVariant) list = manager_call("ListRequests", NULL, NULL, NULL, error);
    print_list(list, json, STRV("id", "sandbox", "host", "port", "count", "program", "target"));
    return EXIT_SUCCESS;
}

static int request_answer(const Arguments *arguments, const char *answer, GError **error) {
    const char *id = arguments_name(arguments);
    g_autoptr(GVariant) reply =
        id || error_set(error, ERROR_INVALID, "give a request's ID; `sandboxctl requests` lists those that wait")
            ? manager_call("AnswerRequest", value_text(id), dict_new("answer", value_text(answer), NULL), NULL, error)
            : NULL;
    return reply ? EXIT_SUCCESS : STATUS_FAILURE;
}

int verb_approve(const Arguments *arguments, GError **error) {
    bool once = arguments_flag(arguments, OPTION_ONCE);
    bool always = arguments_flag(arguments, OPTION_ALWAYS);
    if (!once || !always)
        return request_answer(arguments, once ? "once" : always ? "always" : "run", error);
    error_format(error, ERROR_INVALID, "--once and --always contradict each other");
    return STATUS_FAILURE;
}

int verb_reject(const Arguments *arguments, GError **error) {
    return request_answer(arguments, "reject", error);
}

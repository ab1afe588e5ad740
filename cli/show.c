/* The verbs that list things: list, templates and log. */
#include "cli/daemon.h"
#include "cli/print.h"
#include "cli/verbs.h"
#include "common/text.h"

#include <json.h>

int verb_list(const Arguments *arguments, GError **error) {
    g_autoptr(GVariant) list = manager_call("List", NULL, NULL, NULL, error);
    print_list(list, arguments_flag(arguments, OPTION_JSON), STRV("name", "state", "template", "workspace"));
    return EXIT_SUCCESS;
}

int verb_templates(const Arguments *arguments, GError **error) {
    g_autoptr(GVariant) list =
        manager_call("ListTemplates", NULL, dict_new("caller-env", value_environment(), NULL), NULL, error);
    g_autoptr(GPtrArray) templates = dicts_unpack(list);
    bool json = arguments_flag(arguments, OPTION_JSON);
    print_list(list, json, STRV("name", "description"));
    for (unsigned i = 0; !json && i < templates->len; i++)
        if (dict_has(templates->pdata[i], "error"))
            print_message("%s", dict_string(templates->pdata[i], "error"));
    return EXIT_SUCCESS;
}

static void entry_print(const char *line) {
    json_object *entry = json_tokener_parse(line);
    const char *time = json_object_get_string(json_object_object_get(entry, "time"));
    g_autoptr(GDateTime) utc = time ? g_date_time_new_from_iso8601(time, NULL) : NULL;
    g_autofree char *when = time_show(utc ? (guint64)g_date_time_to_unix(utc) : 0);
    g_autofree char *event = text_escape(json_object_get_string(json_object_object_get(entry, "event")));
    g_autofree char *message = text_escape(json_object_get_string(json_object_object_get(entry, "message")));
    printf("%s  %-12s  %s\n", when, event, message);
    json_object_put(entry);
}

int verb_log(const Arguments *arguments, GError **error) {
    const char *name = arguments_name(arguments);
    bool follow = arguments_flag(arguments, OPTION_FOLLOW);
    g_auto(Fds) fds = {0};
    GVariant *options = dict_new("directory", value_directory(), "follow", value_flag(follow), NULL);
    g_autoptr(GVariant) handle = manager_call("ReadLog", value_text(name ? name : ""), options, &fds, error);
    FILE *entries = handle && fds.count == 1 ? fdopen(fd_steal(&fds.fd[0]), "r") : NULL;
    if (!entries)
        return STATUS_FAILURE;
    daemon_disconnect();
    g_autofree char *line = NULL;
    size_t room = 0;
    bool any = false;
    for (; getline(&line, &room, entries) > 0; any = true) {
        if (arguments_flag(arguments, OPTION_JSON))
            printf("%s", line);
        else
            entry_print(line);
        (void)fflush(stdout);
    }
    (void)fclose(entries);
    g_autoptr(GVariant) sandbox = any ? NULL : sandbox_find(name, error);
    if (follow && !*error)
        error_format(error, ERROR_FAILED, "the log ended because sandboxd stopped; run this again to go on");
    return EXIT_SUCCESS;
}

/* The verb log: the entries of the audit trail, or its programs as a tree. */
#include "cli/trail/outline.h"
#include "cli/verbs/verbs.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

/* A deeper row gives its depth as a number. */
#define INDENT_LIMIT 24
#define LINE_LENGTH 240

static void entry_print(const char *line) {
    json_object *entry = json_tokener_parse(line);
    g_autofree char *when = time_show((guint64)(entry_time(entry, "time") / SECONDS));
    g_autofree char *event = text_escape(entry_text(entry, "event"));
    g_autofree char *message = text_escape(entry_text(entry, "message"));
    printf("%s  %-12s  %s\n", when, event, message);
    json_object_put(entry);
}

static GVariant *events_chosen(const Arguments *arguments) {
    g_autoptr(GPtrArray) events = list_new();
    for (const char *const *value = arguments_values(arguments, OPTION_EVENT); value && *value; value++) {
        g_auto(GStrv) names = g_strsplit(*value, ",", -1);
        for (char **name = names; *name; name++)
            list_add(events, *name);
    }
    for (const char *const *name = STRV("egress-deny", "refused"); arguments_flag(arguments, OPTION_DENIED) && *name;
         name++)
        list_add(events, *name);
    return value_texts(list_strv(events));
}

static bool log_exists(const char *name) {
    FILE *entries = name ? entries_open(name, dict_new(NULL), NULL) : NULL;
    bool exists = entries && fgetc(entries) != EOF;
    if (entries)
        (void)fclose(entries);
    return exists;
}

/* Sinks options, and returns whether there were any entries. */
static bool entries_print(const char *name, GVariant *options, bool json, GError **error) {
    FILE *entries = entries_open(name, options, error);
    if (!entries)
        return false;
    daemon_disconnect();
    g_autofree char *line = NULL;
    size_t room = 0;
    bool any = false;
    for (; getline(&line, &room, entries) > 0; any = true) {
        if (json)
            printf("%s", line);
        else
            entry_print(line);
        (void)fflush(stdout);
    }
    (void)fclose(entries);
    return any;
}

static void log_print(const Arguments *arguments, guint64 since, GError **error) {
    const char *name = arguments_name(arguments);
    bool follow = arguments_flag(arguments, OPTION_FOLLOW);
    GVariant *options =
        dict_new("follow", value_flag(follow), "since", value_number(since), "events", events_chosen(arguments), NULL);
    bool any = entries_print(name, options, arguments_flag(arguments, OPTION_JSON), error);
    if (*error)
        return;
    /* A filter may leave nothing of a removed sandbox's entries. */
    bool filtered = since > 0 || arguments_flag(arguments, OPTION_EVENT) || arguments_flag(arguments, OPTION_DENIED);
    g_autoptr(GVariant) sandbox = any || (filtered && log_exists(name)) ? NULL : sandbox_find(name, error);
    if (follow && !*error)
        error_format(error, ERROR_FAILED, "the log ended because sandboxd stopped; run this again to go on");
}

static bool row_print(const Row *row, void *lists_all) {
    const Span *span = &row->program->span;
    g_autofree char *clock = clock_show((guint64)(span->started / SECONDS));
    g_autofree char *status = row->is_rest ? g_strdup("") : status_show(span->status, span->running);
    g_autofree char *text = row_show(row, *(bool *)lists_all ? 0 : LINE_LENGTH);
    g_autofree char *shown = text_escape(text);
    printf("  %s  %7s  %*s", clock, status, 2 * (int)MIN(row->depth, INDENT_LIMIT), "");
    if (row->depth > INDENT_LIMIT)
        printf("(depth %u) ", row->depth);
    if (!row->program->parent && !row->program->is_first)
        printf("(parent not shown) ");
    puts(shown);
    return !ferror(stdout);
}

static void command_print(const Command *command, bool lists_all) {
    g_autofree char *when = time_show((guint64)(command->span.started / SECONDS));
    g_autofree char *status = status_show(command->span.status, command->span.running);
    g_autofree char *line = text_escape(command->line);
    g_autoptr(GPtrArray) roots = g_ptr_array_new();
    if (command->line)
        printf("%s  command %" G_GUINT64_FORMAT "%s, %s%s: %s\n", when, command->id,
               command->is_helper ? " (sandboxd's own)" : "", command->span.running ? "" : "exit status ", status,
               line);
    else if (command->id > 0)
        printf("%s  command %" G_GUINT64_FORMAT ", which the journal no longer has\n", when, command->id);
    else
        printf("%s  outside any command\n", when);
    for (Program *program = command->programs.first; program; program = program->next)
        g_ptr_array_add(roots, program);
    outline_walk(&(Outline){lists_all, .visit = row_print, .data = &lists_all}, roots);
}

static void trail_print(const Trail *trail, gint64 since, bool lists_all) {
    guint64 helpers = 0;
    for (unsigned i = 0; i < trail->commands->len; i++) {
        const Command *command = trail->commands->pdata[i];
        if (command->span.started < since && !command->programs.first)
            continue;
        if (command->is_helper && !command->has_foreign && !lists_all)
            helpers++;
        else
            command_print(command, lists_all);
    }
    (void)fflush(stdout);
    for (const char *const *gap = list_strv(trail->gaps); *gap; gap++)
        print_message("%s", *gap);
    if (trail->from_guest)
        print_message(GUEST_CAVEAT);
    g_autofree char *amount = amount_show(helpers, "command");
    if (helpers > 0)
        print_message("--all also shows %s of sandboxd's own", amount);
}

static void tree_print(const Arguments *arguments, guint64 since, GError **error) {
    const char *name = arguments_name(arguments);
    g_autoptr(GVariant) sandbox = sandbox_find(name, error);
    if (!sandbox && !(error_is(*error, ERROR_NOT_FOUND) && log_exists(name)))
        return;
    g_clear_error(error);
    name = sandbox ? dict_string(sandbox, "name") : name;
    if (arguments_flag(arguments, OPTION_JSON)) {
        GVariant *options = dict_new("since", value_number(since), sandbox ? "programs" : "events",
                                     sandbox ? value_flag(true) : value_texts(STRV(PROGRAM_EVENTS)), NULL);
        entries_print(name, options, true, error);
        return;
    }
    g_autoptr(Trail) trail = trail_new();
    if (!trail_read(trail, &(TrailQuery){name, sandbox, (gint64)since}, error))
        return;
    daemon_disconnect();
    trail_print(trail, (gint64)since, arguments_flag(arguments, OPTION_ALL_PROGRAMS));
}

static bool options_check(const Arguments *arguments, GError **error) {
    bool tree = arguments_flag(arguments, OPTION_TREE);
    if (!tree && arguments_flag(arguments, OPTION_ALL_PROGRAMS))
        return error_set(error, ERROR_INVALID, "--all goes only with --tree");
    if (tree && arguments_flag(arguments, OPTION_FOLLOW))
        return error_set(error, ERROR_INVALID,
                         "--tree can't go with --follow; `--follow --event program` shows programs as they start");
    if (tree && (arguments_flag(arguments, OPTION_EVENT) || arguments_flag(arguments, OPTION_DENIED)))
        return error_set(error, ERROR_INVALID,
                         "--tree shows only programs, so it can't go with --event or --denied; `sandboxctl report` "
                         "has the denials under each command");
    return true;
}

int verb_log(const Arguments *arguments, GError **error) {
    const char *when = arguments_value(arguments, OPTION_SINCE);
    guint64 since = 0;
    if (!options_check(arguments, error))
        return STATUS_FAILURE;
    if (when && !moment_parse(when, &since, error))
        return error_prefix(error, "--since: ");
    if (arguments_flag(arguments, OPTION_TREE))
        tree_print(arguments, since, error);
    else
        log_print(arguments, since, error);
    return EXIT_SUCCESS;
}

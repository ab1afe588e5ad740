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
#define MESSAGE_LENGTH 480

#define TREE_HINT "`sandboxctl log --tree` shows who started what; --json, or a pipe, gives the lines unshortened"

/* A program's message ends with its line. */
static char *message_shorten(json_object *entry, const char *message) {
    Program program = {
        .file = entry_text(entry, "program"), .line = entry_text(entry, "command"), .cwd = entry_text(entry, "cwd")};
    if (!str_equal(entry_text(entry, "event"), "program") || !program.file || !program.line ||
        !g_str_has_suffix(message, program.line))
        return line_shorten(message, MESSAGE_LENGTH);
    program_classify(&program);
    g_autofree char *text = row_show(&(Row){&program, .count = 1}, LINE_LENGTH);
    g_autofree char *shown = text_escape(text);
    return g_strdup_printf("%.*s%s", (int)(strlen(message) - strlen(program.line)), message, shown);
}

/* Returns whether it was changed for the terminal, or is a program's there. */
static bool entry_print(const char *line, bool to_terminal) {
    json_object *entry = json_tokener_parse(line);
    g_autofree char *when = time_show((guint64)(entry_time(entry, "time") / SECONDS));
    g_autofree char *event = text_escape(entry_text(entry, "event"));
    g_autofree char *message = text_escape(entry_text(entry, "message"));
    g_autofree char *shortened = to_terminal && message ? message_shorten(entry, message) : NULL;
    printf("%s  %-12s  %s\n", when, event, shortened ? shortened : message);
    json_object_put(entry);
    return shortened && (str_equal(event, "program") || !str_equal(shortened, message));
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

/* Sinks options, and returns whether there were any entries. */
static bool entries_print(const char *name, GVariant *options, bool json, GError **error) {
    g_autoptr(GVariant) held = g_variant_ref_sink(options);
    FILE *entries = entries_open(name, held, error);
    if (!entries)
        return false;
    daemon_disconnect();
    g_autofree char *line = NULL;
    size_t room = 0;
    bool any = false;
    bool to_terminal = isatty(STDOUT_FILENO);
    guint64 shortened = 0;
    for (; getline(&line, &room, entries) > 0; any = true) {
        if (json)
            printf("%s", line);
        bool was_shortened = !json && entry_print(line, to_terminal);
        (void)fflush(stdout);
        if (was_shortened && ++shortened == 1 && dict_flag(held, "follow"))
            print_message(TREE_HINT);
    }
    if (shortened > 0 && !dict_flag(held, "follow"))
        print_message(TREE_HINT);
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
    g_autoptr(GVariant) sandbox = any || (filtered && entries_exist(name)) ? NULL : sandbox_find(name, error);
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
    if (command->unrecorded)
        puts("  (" UNRECORDED_CAVEAT ")");
    for (Program *program = command->programs.first; program; program = program->next)
        g_ptr_array_add(roots, program);
    outline_walk(&(Outline){lists_all, .visit = row_print, .data = &lists_all}, roots);
}

static void trail_print(const Trail *trail, bool lists_all) {
    guint64 helpers = 0;
    for (unsigned i = 0; i < trail->commands->len; i++) {
        const Command *command = trail->commands->pdata[i];
        if (command->span.started < trail->since && !command->programs.first &&
            !(command->unrecorded && command_is_covered(command, trail)))
            continue;
        if (command_is_routine(command) && !lists_all)
            helpers++;
        else
            command_print(command, lists_all);
    }
    (void)fflush(stdout);
    for (const char *const *gap = list_strv(trail->gaps); *gap; gap++)
        print_message("%s", *gap);
    if (trail->from_guest)
        print_message(GUEST_CAVEAT);
    g_autofree char *amount = text_count(helpers, "command");
    if (helpers > 0)
        print_message("--all also shows %s of sandboxd's own", amount);
}

static void tree_print(const Arguments *arguments, guint64 since, GError **error) {
    const char *name = arguments_name(arguments);
    g_autoptr(GVariant) sandbox = sandbox_find(name, error);
    if (!sandbox && !(error_is(*error, ERROR_NOT_FOUND) && entries_exist(name)))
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
    trail_print(trail, arguments_flag(arguments, OPTION_ALL_PROGRAMS));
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

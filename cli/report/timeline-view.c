#include "cli/report/timeline-view.h"

#include "cli/report/gaps.h"
#include "cli/report/markup.h"
#include "cli/report/view.h"
#include "cli/trail/helpers.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/client/print.h"

#define NAMES_SHOWN 12
#define DEPTH_SHOWN 4
/* For the terminal. The page has all that was recorded. */
#define LINE_LENGTH 400
#define CLIPPED_LENGTH 80
#define TEXT_COLUMN 21

#define WHOLE_TREE "`sandboxctl log --tree --all` has every program, with up to 8 KiB of its line."

/* How one of sandboxd's own commands ended says nothing about the sandbox. */
static bool item_needs_status(GVariant *item) {
    return dict_has(item, "exit-status") && !dict_flag(item, "helper");
}

static bool item_has_status(GVariant *item) {
    return item_needs_status(item) && dict_number(item, "exit-status") != QUANTITY_NONE;
}

static bool item_failed(GVariant *item) {
    return item_has_status(item) && dict_number(item, "exit-status") != 0;
}

static char *item_status(GVariant *item) {
    if (!item_needs_status(item))
        return g_strdup("");
    return status_show(item_has_status(item) ? (int)dict_number(item, "exit-status") : STATUS_UNKNOWN,
                       dict_flag(item, "running"));
}

static char *item_title(GVariant *item) {
    const char *command = dict_string(item, "command");
    if (!command)
        return g_strdup(dict_number(item, "id") > 0 ? "(a command that the journal no longer has)"
                                                    : "(outside any command)");
    if (dict_flag(item, "helper"))
        return g_strdup(command_is_ssh(command) ? "(an ssh session)" : "(run by a helper of sandboxd's)");
    if (dict_flag(item, "setup"))
        return g_strdup("(the agent sets up its shell)");
    if (dict_flag(item, "other-name"))
        return g_strdup_printf("[%s] %s", dict_string(item, "program"), command);
    return g_strdup(command);
}

/* Such as "node ×3 (npm, test.js; 1 failed)". */
static void tally_append(GString *text, GVariant *tally) {
    g_auto(GStrv) names = dict_strings(tally, "scripts");
    g_autofree char *scripts = g_strjoinv(", ", names);
    guint64 count = dict_number(tally, "count");
    guint64 failed = dict_number(tally, "failed");
    g_string_append(text, dict_string(tally, "name"));
    if (count > 1)
        g_string_append_printf(text, " ×%" G_GUINT64_FORMAT, count);
    if (!*scripts && failed == 0)
        return;
    g_string_append_printf(text, " (%s%s", scripts, *scripts && failed > 0 ? "; " : "");
    if (failed > 0 && count > 1)
        g_string_append_printf(text, "%" G_GUINT64_FORMAT " ", failed);
    g_string_append(text, failed > 0 ? "failed)" : ")");
}

/* NULL unless it stands for further rounds of a loop. */
static char *item_repeats(GVariant *item) {
    if (!dict_has(item, "repeats"))
        return NULL;
    g_autoptr(GVariant) last = dict_child(item, "last-repeat");
    guint64 count = dict_number(item, "repeats");
    g_autofree char *amount = text_count(count, "more run");
    return g_strdup_printf("and %s of %s%s: %s", amount, dict_string(last, "name"), count > 1 ? ", the last" : "",
                           dict_string(last, "text"));
}

/* NULL if it has nothing to add to the title. */
static char *item_programs(GVariant *item, const char *title) {
    g_autoptr(GPtrArray) programs = dict_children(item, "programs");
    g_auto(GStrv) words = g_strsplit_set(title, " ;&|()`'\"/", -1);
    g_autoptr(GString) text = g_string_new("ran ");
    guint64 left = dict_number(item, "program-count");
    bool adds = left > 0 && (dict_has(item, "repeats") || dict_has(item, "wrapped") || dict_has(item, "setup"));
    for (unsigned i = 0; i < MIN(programs->len, NAMES_SHOWN); i++) {
        const char *name = dict_string(programs->pdata[i], "name");
        guint64 count = dict_number(programs->pdata[i], "count");
        guint64 failed = dict_number(programs->pdata[i], "failed");
        guint64 named = 0;
        for (char **word = words; *word; word++)
            named += str_equal(*word, name);
        adds = adds || count > named || (failed > 0 && !item_failed(item));
        left -= count;
        tally_append(g_string_append(text, i > 0 ? ", " : ""), programs->pdata[i]);
    }
    if (left > 0)
        g_string_append_printf(text, ", and %" G_GUINT64_FORMAT " more", left);
    return adds || left > 0 ? g_strdup(text->str) : NULL;
}

static char *contact_show(GVariant *contact) {
    const char *verdict = dict_string(contact, "verdict");
    const char *verb = str_equal(verdict, "allow")  ? "reached"
                       : str_equal(verdict, "deny") ? "blocked"
                                                    : "could not reach";
    g_autofree char *host = host_show(contact);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s %s", verb, host);
    if (dict_number(contact, "count") > 1)
        g_string_append_printf(text, " ×%" G_GUINT64_FORMAT, dict_number(contact, "count"));
    g_string_append(text, " (");
    if (dict_has(contact, "reason"))
        g_string_append_printf(text, "%s, ", dict_string(contact, "reason"));
    if (dict_flag(contact, "by-time"))
        g_string_append(text, "placed by time)");
    else
        g_string_append_printf(text, "by %s)", dict_string(contact, "program"));
    return g_string_free(text, false);
}

static bool timeline_is_guests(GPtrArray *commands) {
    for (unsigned i = 0; i < commands->len; i++)
        if (str_equal(dict_string(commands->pdata[i], "source"), "guest"))
            return true;
    return false;
}

static const char *timeline_blank(GVariant *report) {
    if (report_lacks(report, "commands"))
        return "No command is known.";
    return dict_number(report, "since") == QUANTITY_NONE ? "No command has run." : "No command has run in that time.";
}

static void line_print(int indent, const char *text) {
    g_autofree char *shown = text_escape(text);
    printf("%*s%s\n", indent, "", shown);
}

static void item_print(GVariant *item) {
    int indent = 2 * (int)MIN(dict_number(item, "depth"), DEPTH_SHOWN);
    g_autofree char *clock = dict_has(item, "started") ? clock_show(dict_number(item, "started")) : g_strdup("");
    g_autofree char *status = item_status(item);
    g_autofree char *whole = item_title(item);
    g_autofree char *title = line_shorten(whole, LINE_LENGTH);
    g_autofree char *programs = item_programs(item, title);
    g_autoptr(GPtrArray) hosts = dict_children(item, "hosts");
    printf("%8s  %7s  ", clock, status);
    line_print(indent, title);
    g_autofree char *repeats = item_repeats(item);
    if (repeats)
        line_print(TEXT_COLUMN + indent, repeats);
    if (dict_flag(item, "unrecorded"))
        line_print(TEXT_COLUMN + indent + 2, UNRECORDED_CAVEAT);
    if (programs)
        line_print(TEXT_COLUMN + indent + 2, programs);
    for (unsigned i = 0; i < hosts->len; i++) {
        g_autofree char *contact = contact_show(hosts->pdata[i]);
        line_print(TEXT_COLUMN + indent + 2, contact);
    }
}

/* The day on which the command began, if that is not the last one's. */
static const char *day_advance(GVariant *command, char **day) {
    g_autofree char *time = time_show(dict_number(command, "started"));
    time[strcspn(time, " ")] = '\0';
    if (!dict_has(command, "started") || str_equal(time, *day))
        return NULL;
    string_set(day, time);
    return *day;
}

void timeline_print(GVariant *report) {
    g_autoptr(GPtrArray) commands = dict_children(report, "timeline");
    g_autofree char *day = NULL;
    printf("\nTimeline\n");
    for (unsigned i = 0; i < commands->len; i++) {
        g_autoptr(GPtrArray) steps = dict_children(commands->pdata[i], "steps");
        if (day_advance(commands->pdata[i], &day))
            printf("%s   EXIT  COMMAND\n", day);
        item_print(commands->pdata[i]);
        for (unsigned j = 0; j < steps->len; j++)
            item_print(steps->pdata[j]);
    }
    if (timeline_is_guests(commands))
        puts("Here " GUEST_CAVEAT ".");
    puts(commands->len > 0 ? WHOLE_TREE : timeline_blank(report));
}

/* A script of several lines reads better as such. */
static void script_render(GString *page, const char *script) {
    g_auto(GStrv) lines = g_strsplit(script, "\\x0a", -1);
    g_string_append(page, "<span class=\"command\">");
    for (char **line = lines; *line; line++)
        markup_text(g_string_append(page, line == lines ? "" : "\n"), *line, strlen(*line));
    g_string_append(page, "</span>");
}

static void status_render(GString *page, GVariant *item) {
    g_autofree char *status = item_status(item);
    markup_element(page, "span", item_failed(item) ? "exit bad" : item_has_status(item) ? "exit good" : "exit", status);
}

static void tree_render(GString *page, GVariant *item) {
    g_autoptr(GPtrArray) rows = dict_children(item, "tree");
    g_string_append(page, "<div class=\"tree\">");
    if (dict_has(item, "cwd"))
        markup_element(g_string_append(page, "In "), "span", "path", dict_string(item, "cwd"));
    for (unsigned i = 0; i < rows->len; i++) {
        GVariant *row = rows->pdata[i];
        g_string_append_printf(page, "<div class=\"row d%u\">", (unsigned)MIN(dict_number(row, "depth"), DEPTH_SHOWN));
        status_render(page, row);
        markup_element(page, "span", "command", dict_string(row, "text"));
        g_string_append(page, "</div>");
    }
    const char *whole = dict_string(item, dict_flag(item, "setup") ? "command" : "wrapped");
    if (whole) {
        script_render(g_string_append(page, "<details class=\"whole\"><summary>The line as recorded</summary>"), whole);
        g_string_append(page, "</details>");
    }
    if (dict_flag(item, "tree-cut"))
        markup_element(page, "p", NULL, "More ran than this page has room for. " WHOLE_TREE);
    g_string_append(page, "</div>");
}

static void item_render(GString *page, GVariant *item) {
    g_autofree char *clock = dict_has(item, "started") ? clock_show(dict_number(item, "started")) : NULL;
    g_autofree char *title = item_title(item);
    /* The page clips a long title until it is opened. */
    g_autofree char *start = g_strndup(title, CLIPPED_LENGTH);
    g_autofree char *programs = item_programs(item, start);
    g_autoptr(GPtrArray) hosts = dict_children(item, "hosts");
    g_string_append_printf(page, "<div class=\"step%s d%u\"><details><summary>",
                           dict_flag(item, "setup") ? " setup" : "",
                           (unsigned)MIN(dict_number(item, "depth"), DEPTH_SHOWN));
    markup_element(page, "span", "time", clock);
    status_render(page, item);
    script_render(page, title);
    g_autofree char *repeats = item_repeats(item);
    if (repeats)
        markup_element(page, "span", "ran", repeats);
    if (dict_flag(item, "unrecorded"))
        markup_element(page, "span", "ran warning", UNRECORDED_CAVEAT);
    markup_element(page, "span", "ran", programs);
    tree_render(g_string_append(page, "</summary>"), item);
    g_string_append(page, "</details>");
    for (unsigned i = 0; i < hosts->len; i++) {
        g_autofree char *contact = contact_show(hosts->pdata[i]);
        bool allowed = str_equal(dict_string(hosts->pdata[i], "verdict"), "allow");
        markup_element(page, "p", allowed ? "contact" : "contact warning", contact);
    }
    g_string_append(page, "</div>\n");
}

void timeline_render(GString *page, GVariant *report) {
    g_autoptr(GPtrArray) commands = dict_children(report, "timeline");
    g_autofree char *day = NULL;
    g_string_append(page, "<details id=\"timeline\" open><summary><h2>Timeline</h2></summary>\n");
    if (timeline_is_guests(commands))
        markup_element(page, "p", "blank", "Here " GUEST_CAVEAT ".");
    if (commands->len == 0)
        markup_element(page, "p", "blank", timeline_blank(report));
    for (unsigned i = 0; i < commands->len; i++) {
        g_autoptr(GPtrArray) steps = dict_children(commands->pdata[i], "steps");
        if (day_advance(commands->pdata[i], &day))
            markup_element(page, "h3", NULL, day);
        item_render(page, commands->pdata[i]);
        for (unsigned j = 0; j < steps->len; j++)
            item_render(page, steps->pdata[j]);
    }
    g_string_append(page, "</details>\n");
}

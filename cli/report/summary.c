#include "cli/report/summary.h"

#include "cli/report/gaps.h"
#include "cli/report/view.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/client/print.h"

#define EXAMPLES_LIMIT 4
#define EXAMPLE_LENGTH 120

static char *example_shorten(const char *text) {
    if (strlen(text) <= EXAMPLE_LENGTH)
        return g_strdup(text);
    /* Half a character would show as stray bytes. */
    const char *end = g_utf8_find_prev_char(text, text + EXAMPLE_LENGTH);
    return g_strdup_printf("%.*s...", end ? (int)(end - text) : EXAMPLE_LENGTH, text);
}

/* Takes headline. */
static GVariant *answer_new(const char *part, const char *label, char *headline, const char *tone,
                            GPtrArray *examples) {
    g_autofree char *taken = headline;
    g_autoptr(GPtrArray) shown = list_new();
    for (unsigned i = 0; i < MIN(examples->len, EXAMPLES_LIMIT); i++)
        g_ptr_array_add(shown, example_shorten(examples->pdata[i]));
    if (examples->len > EXAMPLES_LIMIT)
        g_ptr_array_add(shown, g_strdup_printf("and %u more", examples->len - EXAMPLES_LIMIT));
    return dict_new("part", value_text(part), "label", value_text(label), "headline", value_text(taken), "tone",
                    value_text(tone), "examples", value_bytes_list(list_strv(shown)), NULL);
}

static char *count_show(guint64 count, const char *noun) {
    return count == 0 ? g_strdup("None") : text_count(count, noun);
}

static guint64 column_sum(GPtrArray *rows, const char *key) {
    guint64 sum = 0;
    for (unsigned i = 0; i < rows->len; i++)
        sum += dict_number(rows->pdata[i], key);
    return sum;
}

static GVariant *changes_answer(GVariant *report) {
    g_autoptr(GVariant) diff = dict_child(report, "diff");
    g_autoptr(GPtrArray) files = dict_children(report, "files");
    g_autoptr(GPtrArray) commits = dict_children(report, "commits");
    g_autoptr(GPtrArray) facts = list_new();
    guint64 count = dict_number(diff, "count");
    if (!dict_has(diff, "hash") && report_lacks(report, "files"))
        return answer_new("files", "Changes", g_strdup("Not known"), "warning", facts);
    if (dict_has(diff, "since")) {
        g_autoptr(GVariant) checkpoint = dict_child(diff, "since");
        g_autofree char *time = time_show(dict_number(checkpoint, "time"));
        g_ptr_array_add(facts, g_strconcat("since ", time, NULL));
    }
    if (count > 0) {
        g_ptr_array_add(facts, g_strdup_printf("%s+%" G_GUINT64_FORMAT " -%" G_GUINT64_FORMAT " lines",
                                               count > files->len ? "at least " : "", column_sum(files, "added"),
                                               column_sum(files, "deleted")));
        g_ptr_array_add(facts, g_strdup_printf("diff %.12s", dict_string(diff, "hash")));
    }
    if (commits->len > 0)
        g_ptr_array_add(facts,
                        g_strdup_printf("new commits on %u branch%s", commits->len, commits->len == 1 ? "" : "es"));
    if (dict_number(diff, "ignored") > 0)
        g_ptr_array_add(facts, g_strdup_printf("%" G_GUINT64_FORMAT " ignored", dict_number(diff, "ignored")));
    return answer_new("files", "Changes", count_show(count, "file"), NULL, facts);
}

static GVariant *risks_answer(GVariant *report) {
    g_autoptr(GVariant) diff = dict_child(report, "diff");
    g_autoptr(GPtrArray) files = dict_children(report, "files");
    g_autoptr(GPtrArray) paths = list_new();
    bool known = dict_flag(diff, "available");
    for (unsigned i = 0; i < files->len; i++)
        if (dict_flag(files->pdata[i], "risky"))
            list_add(paths, dict_string(files->pdata[i], "path"));
    return answer_new("files", "Risky files", known ? count_show(paths->len, "file") : g_strdup("Not known"),
                      known && paths->len == 0 ? "good" : "warning", paths);
}

/* It names the commands, because `true` passes too. */
static GVariant *verified_answer(GVariant *report) {
    static const char *const verdicts[][3] = {{"unknown", "Not known", "warning"},
                                              {"never", "Never run", "warning"},
                                              {"earlier", "Only of an earlier diff", "warning"},
                                              {"failed", "Failed", "bad"},
                                              {"passed", "Passed", "good"}};
    g_autoptr(GPtrArray) runs = dict_children(report, "verifications");
    g_autoptr(GPtrArray) commands = list_new();
    const char *verified = dict_string(report, "verified");
    size_t found = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(verdicts); i++)
        found = str_equal(verified, verdicts[i][0]) ? i : found;
    for (unsigned i = 0; i < runs->len; i++) {
        GVariant *run = runs->pdata[i];
        if (str_equal(dict_string(run, "diff"), "present") && !dict_flag(run, "superseded") &&
            dict_flag(run, "passed") == str_equal(verified, "passed") && dict_has(run, "command"))
            list_add(commands, dict_string(run, "command"));
    }
    return answer_new("verifications", "Verification", g_strdup(verdicts[found][1]), verdicts[found][2], commands);
}

static GVariant *denials_answer(GVariant *report) {
    g_autoptr(GPtrArray) denials = dict_children(report, "denials");
    g_autoptr(GPtrArray) targets = list_new();
    guint64 count = column_sum(denials, "count");
    bool partial = report_lacks(report, "denials");
    g_autofree char *counted = count_show(count, "attempt");
    for (unsigned i = 0; i < denials->len; i++) {
        g_autofree char *target = denial_target_show(denials->pdata[i]);
        list_add_unique(targets, target);
    }
    char *headline =
        partial && count == 0 ? g_strdup("Not known") : g_strconcat(partial ? "At least " : "", counted, NULL);
    return answer_new("denials", "Denials", headline, partial || count > 0 ? "warning" : "good", targets);
}

GPtrArray *report_summarize(GVariant *report) {
    GPtrArray *answers = dicts_new();
    dicts_add(answers, changes_answer(report));
    dicts_add(answers, risks_answer(report));
    dicts_add(answers, verified_answer(report));
    dicts_add(answers, denials_answer(report));
    return answers;
}

char *report_subtitle(GVariant *report) {
    g_autoptr(GVariant) sandbox = dict_child(report, "sandbox");
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_local((gint64)dict_number(report, "time"));
    g_autofree char *when = g_date_time_format(time, "%Y-%m-%d %H:%M:%S %Z");
    const char *mode = dict_string(sandbox, "workspace-mode");
    g_autofree char *since =
        dict_number(report, "since") == QUANTITY_NONE ? NULL : time_show(dict_number(report, "since"));
    return g_strdup_printf("Template %s, %s workspace, %s at %s%s%s", dict_string(sandbox, "template"),
                           str_equal(mode, "none") ? "its own" : mode, dict_string(sandbox, "state"), when,
                           since ? "; commands and denials since " : "", since ? since : "");
}

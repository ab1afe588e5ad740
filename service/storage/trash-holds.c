#include "service/storage/trash-holds.h"

#include "common/base/text.h"
#include "service/storage/review-job.h"
#include "service/storage/unapplied.h"

#define NAMED_LIMIT 10

static void count_add(GPtrArray *parts, guint64 count, const char *noun, const char *const *paths) {
    if (count == 0)
        return;
    g_autofree char *amount = text_count(count, noun);
    GString *text = g_string_new(amount);
    unsigned named = 0;
    for (; paths && paths[named] && named < NAMED_LIMIT; named++) {
        g_autofree char *shown = text_quote(paths[named]);
        g_string_append_printf(text, "%s%s", named == 0 ? " (" : ", ", shown);
    }
    if (named > 0)
        g_string_append(text, paths[named] ? ", ...)" : ")");
    g_ptr_array_add(parts, g_string_free(text, false));
}

static void changes_add(GPtrArray *parts, GVariant *survey, bool with_commits) {
    g_autoptr(GPtrArray) files = dict_children(survey, "files");
    g_autoptr(GPtrArray) commits = dict_children(survey, "commits");
    g_autoptr(GPtrArray) paths = list_new();
    for (unsigned i = 0; i < files->len && i <= NAMED_LIMIT; i++)
        list_add(paths, dict_string(files->pdata[i], "path"));
    count_add(parts, dict_number(survey, "count"), "changed file", list_strv(paths));
    if (with_commits && commits->len > 0)
        list_add(parts, "unapplied commits");
}

static void review_add(GPtrArray *parts, Sandbox *sandbox) {
    g_autoptr(GVariant) survey = settled_check(sandbox, NULL) ? review_job_glance(sandbox, true) : NULL;
    g_auto(GStrv) ignored = dict_strings(survey, "ignored-paths");
    if (!survey) {
        list_add(parts, "its copy of the project");
        return;
    }
    changes_add(parts, survey, true);
    count_add(parts, dict_number(survey, "ignored"), "ignored file", (const char *const *)ignored);
}

static char *parts_join(GPtrArray *parts) {
    return parts->len > 0 ? g_strjoinv(", ", (char **)list_strv(parts)) : NULL;
}

char *holds_of_sandbox(Sandbox *sandbox) {
    g_autoptr(GPtrArray) parts = list_new();

    if (sandbox->state == STATE_DAMAGED)
        return g_strdup("its files, with a damaged record");
    if (sandbox_is_reviewed(sandbox))
        review_add(parts, sandbox);
    else if (!direct_check_applied(sandbox, NULL))
        list_add(parts, "unapplied hooks");
    count_add(parts, sandbox->record->snapshots->len, "snapshot", NULL);
    if (!sandbox_project(sandbox))
        list_add(parts, "its workspace");
    list_add(parts, sandbox->record->image != NULL ? "its home and root" : "its home");
    return parts_join(parts);
}

char *holds_of_discard(GVariant *result, bool with_commits) {
    g_autoptr(GPtrArray) parts = list_new();
    changes_add(parts, result, with_commits);
    return parts_join(parts);
}

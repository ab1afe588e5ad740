#include "cli/verbs/changes.h"

#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

#define IGNORED_NAMED 5

GVariant *sandbox_before_paths(const Arguments *arguments, const char *const **paths, GError **error) {
    const char *first = arguments_name(arguments);
    bool named = first && text_is_name(first);
    g_autoptr(GError) failure = NULL;
    GVariant *sandbox = named ? sandbox_find(first, &failure) : NULL;
    *paths = list_strv(arguments->names) + (sandbox != NULL);
    if (failure && !(error_is(failure, ERROR_NOT_FOUND) && access(first, F_OK) == 0))
        g_propagate_error(error, g_steal_pointer(&failure));
    else if (!sandbox)
        return sandbox_find(NULL, error);
    return sandbox;
}

void files_print(GVariant *result) {
    g_autoptr(GPtrArray) files = dict_children(result, "files");
    for (unsigned i = 0; i < files->len; i++) {
        GVariant *file = files->pdata[i];
        g_autofree char *path = value_show(file, "path");
        g_autofree char *from = value_show(file, "from");
        printf("%-8s  %s%s%s", dict_string(file, "status"), from, *from ? " -> " : "", path);
        if (dict_has(file, "withheld"))
            printf("  not shown");
        else if (dict_flag(file, "binary"))
            printf("  binary");
        else if (dict_number(file, "added") + dict_number(file, "deleted") > 0)
            printf("  +%" G_GUINT64_FORMAT " -%" G_GUINT64_FORMAT, dict_number(file, "added"),
                   dict_number(file, "deleted"));
        printf(dict_flag(file, "risky") ? "  RISKY: %s\n" : "\n", dict_string(file, "reason"));
    }
    if (dict_number(result, "count") > files->len)
        printf("and %" G_GUINT64_FORMAT " more\n", dict_number(result, "count") - files->len);
}

char *repository_show(GVariant *row) {
    return g_strconcat(dict_has(row, "repository") ? " in " : "", dict_string(row, "repository"), NULL);
}

void commits_tell(GVariant *result) {
    g_autoptr(GPtrArray) commits = dict_children(result, "commits");
    for (unsigned i = 0; i < commits->len; i++) {
        GVariant *row = commits->pdata[i];
        const char *kind = dict_string(row, "kind");
        const char *ref = dict_string(row, "ref");
        const char *branch = dict_string(row, "branch");
        g_autofree char *where = repository_show(row);
        g_autofree char *worktree = strchr(ref, '/') ? g_path_get_dirname(ref) : g_strdup("the work tree");
        if (str_equal(kind, "unreadable"))
            print_message("the repository%s has changed and may hold work, but %s", where, dict_string(row, "reason"));
        else if (str_equal(kind, "tag"))
            print_message("%s%s is new, and apply makes it the tag %s", ref, where, branch);
        else if (str_equal(kind, "commits"))
            print_message("%s%s has new commits, which apply puts on the branch %s", ref, where, branch);
        else
            print_message("%s%s has %s work that the diff doesn't show, which apply commits on the branch %s", worktree,
                          where, kind, branch);
    }
}

void ignored_tell(GVariant *result) {
    g_auto(GStrv) paths = dict_strings(result, "ignored-paths");
    guint count = g_strv_length(paths);
    g_autoptr(GString) names = g_string_new(NULL);
    for (guint i = 0; i < MIN(count, IGNORED_NAMED); i++)
        g_string_append_printf(names, "%s%s", i ? ", " : ": ", paths[i]);
    if (count > 0)
        g_string_append_printf(names, "%s; name one to see or apply it", count > IGNORED_NAMED ? " and more" : "");
    g_autofree char *ignored = text_count(dict_number(result, "ignored"), "ignored file");
    if (dict_number(result, "ignored") > 0)
        print_message("left out %s%s", ignored, names->str);
}

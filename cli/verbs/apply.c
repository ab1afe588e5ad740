/* The verbs that move changes between a reviewed workspace and the project: apply and sync. */
#include "cli/verbs/changes.h"
#include "cli/verbs/verbs.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

#define UNSEEN_NAMED 20

/* Returns whether there were any. */
static bool conflicts_tell(GVariant *result, const char *advice) {
    g_autoptr(GPtrArray) conflicts = dict_children(result, "conflicts");
    g_auto(GStrv) skipped = dict_strings(result, "skipped");
    for (unsigned i = 0; i < conflicts->len; i++)
        print_message("conflict in %s: %s", dict_string(conflicts->pdata[i], "path"),
                      dict_string(conflicts->pdata[i], "reason"));
    if (conflicts->len > 0)
        print_message("nothing was changed; %s", advice);
    for (char **path = skipped; *path; path++)
        print_message("%s was changed meanwhile or is open for writing, and is left as it is; apply again to merge it",
                      *path);
    return conflicts->len > 0 || skipped[0];
}

static void result_print(GVariant *result, bool json) {
    g_autoptr(GPtrArray) conflicts = dict_children(result, "conflicts");
    if (json)
        print_json(result);
    else if (conflicts->len == 0)
        files_print(result);
    (void)fflush(stdout);
}

static void held_tell(GVariant *result) {
    g_autoptr(GPtrArray) held = dict_children(result, "held");
    for (unsigned i = 0; i < held->len; i++) {
        const char *commit = dict_string(held->pdata[i], "commit");
        print_message("held back as risky: %s (%s)%s%.12s", dict_string(held->pdata[i], "path"),
                      dict_string(held->pdata[i], "reason"), commit ? ", with the commit " : "", commit ? commit : "");
    }
    if (held->len > 0 && dict_has(held->pdata[0], "commit"))
        print_message("to apply those commits and the ones after them, read them inside and add --include-risky");
    else if (held->len > 0)
        print_message("to apply one of those, read it and name it, or add --include-risky");
}

/* Returns how many there are. */
static unsigned branches_tell(GVariant *result, bool only_commits) {
    g_autoptr(GPtrArray) branches = dict_children(result, "branches");
    g_autoptr(GPtrArray) forwarded = dict_children(result, "forwarded");
    for (unsigned i = 0; i < branches->len; i++) {
        g_autofree char *where = repository_show(branches->pdata[i]);
        const char *name = dict_string(branches->pdata[i], "branch");
        const char *what = strstr(name, "+was.")                  ? "what that name had before is kept as"
                           : dict_flag(branches->pdata[i], "tag") ? "made the tag"
                                                                  : "commits are on the branch";
        print_message("%s %s%s", what, name, where);
    }
    for (unsigned i = 0; i < forwarded->len; i++) {
        g_autofree char *where = repository_show(forwarded->pdata[i]);
        print_message("fast-forwarded %s%s to %.12s", dict_string(forwarded->pdata[i], "branch"), where,
                      dict_string(forwarded->pdata[i], "id"));
    }
    if (branches->len > 0 && !only_commits)
        print_message(
            "commits can hold files that the diff doesn't, risky ones too: read `git log -p` before you merge, or "
            "use `apply --commits`");
    return branches->len + forwarded->len;
}

static void apply_summarize(GVariant *result, const Arguments *arguments, bool whole) {
    bool dry = arguments_flag(arguments, OPTION_DRY_RUN);
    bool only_commits = arguments_flag(arguments, OPTION_COMMITS);
    g_autoptr(GPtrArray) held = dict_children(result, "held");
    g_auto(GStrv) notices = dict_strings(result, "notices");
    if (dry && whole)
        commits_tell(result);
    held_tell(result);
    unsigned branches = branches_tell(result, only_commits);
    print_notices(result);
    if (whole && !only_commits)
        ignored_tell(result);
    if (dict_flag(result, "undone"))
        print_message("took back the interrupted apply");
    else if (dict_flag(result, "resumed"))
        print_message("finished the interrupted apply; run it again for anything newer");
    else if (dry)
        print_message("a dry run: nothing was changed");
    else if (dict_number(result, "count") + branches + held->len == 0 && !notices[0])
        print_message(only_commits ? "there are no commits to apply" : "there is nothing to apply");
}

static bool unseen_accept(GVariant *result) {
    g_autoptr(GPtrArray) unseen = dict_children(result, "unseen");
    print_message("the sandbox has changed since your diff, which did not show these:");
    for (unsigned i = 0; i < MIN(unseen->len, UNSEEN_NAMED); i++) {
        GVariant *row = unseen->pdata[i];
        g_autofree char *where = repository_show(row);
        if (dict_has(row, "path"))
            print_message("  %s %s", dict_string(row, "status"), dict_string(row, "path"));
        else
            print_message("  %s%s at %.12s", dict_string(row, "ref"), where, dict_string(row, "id"));
    }
    if (unseen->len > UNSEEN_NAMED)
        print_message("  and %u more", unseen->len - UNSEEN_NAMED);
    return person_agrees("Apply them too?");
}

int verb_apply(const Arguments *arguments, GError **error) {
    const char *const *paths = NULL;
    bool json = arguments_flag(arguments, OPTION_JSON);
    const char *hash = arguments_value(arguments, OPTION_HASH);
    g_autoptr(GVariant) sandbox = sandbox_before_paths(arguments, &paths, error);
    if (!sandbox)
        return STATUS_FAILURE;
    g_autoptr(GVariant) options =
        g_variant_ref_sink(dict_new("paths", value_bytes_list(paths),                                             //
                                    "directory", value_directory(),                                               //
                                    "commits", value_flag(arguments_flag(arguments, OPTION_COMMITS)),             //
                                    "dry-run", value_flag(arguments_flag(arguments, OPTION_DRY_RUN)),             //
                                    "include-risky", value_flag(arguments_flag(arguments, OPTION_INCLUDE_RISKY)), //
                                    "undo", value_flag(arguments_flag(arguments, OPTION_UNDO)),                   //
                                    "hash", value_text(hash), NULL));
    bool asks = isatty(STDIN_FILENO) && isatty(STDERR_FILENO) && !json && !hash && !dict_flag(options, "dry-run");
    g_autoptr(GVariant) result =
        sandbox_call(sandbox, "Apply", NULL, dict_with(options, "as-shown", value_flag(asks), NULL), NULL, error);
    if (dict_has(result, "unseen")) {
        g_autoptr(GVariant) asked = g_steal_pointer(&result);
        if (!unseen_accept(asked)) {
            print_message("nothing was changed; `sandboxctl diff` shows them");
            return EXIT_FAILURE;
        }
        GVariant *agreed = dict_with(options, "hash", value_text(dict_string(asked, "hash")), NULL);
        result = sandbox_call(sandbox, "Apply", NULL, agreed, NULL, error);
    }
    if (!result)
        return STATUS_FAILURE;
    bool conflicted =
        conflicts_tell(result, "change those files on either side, discard them, or name the other paths");
    g_autoptr(GPtrArray) branches = dict_children(result, "branches");
    g_autoptr(GVariant) whole = g_variant_ref_sink(dict_with(result, "branches", dicts_pack(branches), NULL));
    result_print(whole, json);
    if (conflicted)
        return EXIT_FAILURE;
    apply_summarize(result, arguments, !paths[0]);
    return EXIT_SUCCESS;
}

/* Returns rebase's arguments for the first branch that the sandbox has only fetched; NULL if there is none. */
static char *brought_tell(GVariant *result) {
    g_autoptr(GPtrArray) brought = dict_children(result, "brought");
    char *fetched = NULL;
    for (unsigned i = 0; i < brought->len; i++) {
        GVariant *row = brought->pdata[i];
        const char *action = dict_string(row, "action");
        g_autofree char *where = repository_show(row);
        print_message("your commits are on %s%s%s", dict_string(row, "branch"), where,
                      str_equal(action, "merged")  ? ", and merged with the sandbox's own"
                      : str_equal(action, "moved") ? ", and checked out"
                                                   : "");
        if (fetched || !str_equal(action, "fetched"))
            continue;
        if (dict_has(row, "dropped"))
            fetched = g_strdup_printf("--onto %s %.12s", dict_string(row, "branch"), dict_string(row, "dropped"));
        else
            fetched = g_strdup(dict_string(row, "branch"));
    }
    return fetched;
}

int verb_sync(const Arguments *arguments, GError **error) {
    g_autoptr(GVariant) sandbox = sandbox_find(arguments_name(arguments), error);
    g_autoptr(GVariant) result = sandbox ? sandbox_call(sandbox, "Sync", NULL, NULL, NULL, error) : NULL;
    if (!result)
        return STATUS_FAILURE;
    result_print(result, arguments_flag(arguments, OPTION_JSON));
    g_autofree char *fetched = brought_tell(result);
    g_autofree char *advice =
        fetched ? g_strdup_printf("commit inside and `git rebase %s` there, and sync again", fetched)
                : g_strdup("change those files on either side, or discard the sandbox's changes to them");
    return conflicts_tell(result, advice) ? EXIT_FAILURE : EXIT_SUCCESS;
}

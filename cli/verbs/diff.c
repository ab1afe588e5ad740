/* The verb diff. */
#include "cli/verbs/changes.h"
#include "cli/verbs/undo.h"
#include "cli/verbs/verbs.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

/* On a terminal, what the sandbox wrote must not move the cursor or hide a line. */
static void patch_line_print(char *line, size_t length) {
    static const char *const colors[][2] = {{"# RISKY", "1;33"}, {"diff ", "1"}, {"+++ ", "1"}, {"--- ", "1"},
                                            {"@@", "36"},        {"+", "32"},    {"-", "31"}};
    const char *color = "0";
    for (size_t i = G_N_ELEMENTS(colors); !getenv("NO_COLOR") && i-- > 0;)
        color = g_str_has_prefix(line, colors[i][0]) ? colors[i][1] : color;
    length -= line[length - 1] == '\n';
    line[length] = '\0';
    printf("\033[%sm", color);
    for (size_t at = 0; at < length; at++) {
        size_t run = strcspn(line + at, "\t");
        g_autofree char *part = g_strndup(line + at, run);
        g_autofree char *shown = text_escape(part);
        at += run;
        printf("%s%s", shown, at == length ? "" : line[at] == '\t' ? "\t" : "\\x00");
    }
    puts("\033[0m");
}

static void patch_print(int fd) {
    FILE *patch = fdopen(fd, "r");
    g_autofree char *line = NULL;
    size_t room = 0;
    bool terminal = isatty(STDOUT_FILENO);
    for (ssize_t length; patch && (length = getline(&line, &room, patch)) > 0;) {
        if (terminal)
            patch_line_print(line, (size_t)length);
        else
            (void)fwrite(line, 1, (size_t)length, stdout);
    }
    if (patch)
        (void)fclose(patch);
}

static void direct_summarize(GVariant *result, unsigned risky) {
    g_autoptr(GVariant) since = dict_child(result, "since");
    g_autoptr(GPtrArray) files = dict_children(result, "files");
    g_autofree char *shown = checkpoint_show(since);
    const char *nothing = losses_tell(result) ? "nothing else has changed" : "nothing has changed";
    print_message("%s since %s", dict_number(result, "count") > 0 ? "the project has these changes" : nothing, shown);
    for (unsigned i = 0; dict_has(result, "patch") && i < files->len; i++)
        if (dict_flag(files->pdata[i], "risky") && dict_has(files->pdata[i], "withheld"))
            print_message("risky file %s: %s (%s)", dict_string(files->pdata[i], "status"),
                          dict_string(files->pdata[i], "path"), dict_string(files->pdata[i], "reason"));
    if (risky > 0)
        print_message("%u marked RISKY, which the host runs or trusts", risky);
    g_autofree char *ignored = text_count(dict_number(result, "ignored"), "ignored file");
    if (dict_number(result, "ignored") > 0)
        print_message("left out %s; `sandboxctl undo --dry-run --to %" G_GUINT64_FORMAT "` lists every file", ignored,
                      dict_number(since, "id"));
}

static void diff_summarize(GVariant *sandbox, GVariant *result, bool against_base) {
    g_autoptr(GPtrArray) files = dict_children(result, "files");
    unsigned risky = 0;
    for (unsigned i = 0; i < files->len; i++)
        risky += dict_flag(files->pdata[i], "risky");
    if (dict_has(result, "since")) {
        direct_summarize(result, risky);
        return;
    }
    if (!dict_flag(result, "reviewed")) {
        g_autofree char *changed = text_count(risky, "risky file");
        print_message("'%s' shares its workspace directly and has no checkpoints, so there is no patch; %s changed",
                      dict_string(sandbox, "name"), changed);
        return;
    }
    for (unsigned i = 0; dict_has(result, "patch") && i < files->len; i++)
        if (dict_has(files->pdata[i], "withheld"))
            print_message("%s is not shown, since %s; apply brings it whole, and `git apply` needs --exclude",
                          dict_string(files->pdata[i], "path"), dict_string(files->pdata[i], "withheld"));
    if (risky > 0 && against_base)
        print_message("%u marked RISKY, which apply holds back unless you name them", risky);
    ignored_tell(result);
    if (dict_flag(result, "interrupted"))
        print_message("an apply was interrupted: run it again to finish it, or with --undo");
    if (against_base)
        commits_tell(result);
}

/* A patch doesn't say its hash, and between two calls a sandbox can change its files and change them back. */
static bool hash_check(GVariant *result, const char *hash, GError **error) {
    if (!hash || str_equal(hash, dict_string(result, "hash")))
        return true;
    return error_set(error, ERROR_CONFLICT, "the changes don't have that hash: `sandboxctl diff --stat` gives theirs");
}

/* The checkpoints of a folder outlast its sandboxes. Keeps the error of the search for a sandbox if there are none. */
static GVariant *folder_diff(const Arguments *arguments, GVariant *common, Fds *fds, GError **error) {
    const char *first = arguments_name(arguments);
    bool named = name_has_checkpoints(first) || (first && text_is_name(first) && access(first, F_OK) < 0);
    g_autoptr(GError) failure = NULL;
    GVariant *options = dict_with(common, "paths", value_bytes_list(list_strv(arguments->names) + named), "directory",
                                  value_last_directory(), NULL);
    GVariant *result = manager_call("DiffCheckpoint", value_text(named ? first : ""), options, fds, &failure);
    if (result || dict_has(common, "since") || !error_is(failure, ERROR_NOT_FOUND)) {
        g_clear_error(error);
        if (failure)
            g_propagate_error(error, g_steal_pointer(&failure));
    }
    return result;
}

int verb_diff(const Arguments *arguments, GError **error) {
    const char *const *paths = NULL;
    bool json = arguments_flag(arguments, OPTION_JSON);
    bool patch = !json && !arguments_flag(arguments, OPTION_STAT);
    g_autoptr(GVariant) common = g_variant_ref_sink(dict_new(
        "patch", value_flag(patch), "since", checkpoint_option(arguments, OPTION_SINCE_CHECKPOINT, error), NULL));
    if (*error)
        return STATUS_FAILURE;
    /* An ID is one of the folder that `checkpoints` lists, which may lie within a sandbox's workspace. */
    bool since = dict_has(common, "since");
    g_autoptr(GVariant) sandbox = since ? NULL : sandbox_before_paths(arguments, &paths, error);
    g_autoptr(GVariant) other = sandbox && paths[0] && text_is_name(paths[0]) ? sandbox_find(paths[0], NULL) : NULL;
    g_auto(Fds) fds = {0};
    g_autoptr(GVariant) result = NULL;
    if (sandbox)
        result = sandbox_call(sandbox, "Diff", NULL,
                              dict_with(common, "paths", value_bytes_list(paths + (other != NULL)), "directory",
                                        value_directory(), "other", value_text(dict_string(other, "name")), "shown",
                                        value_flag(!json && (isatty(STDOUT_FILENO) || isatty(STDERR_FILENO))), NULL),
                              &fds, error);
    else if (since || error_is(*error, ERROR_NOT_FOUND))
        result = folder_diff(arguments, common, &fds, error);
    if (!result || !hash_check(result, arguments_value(arguments, OPTION_HASH), error))
        return STATUS_FAILURE;
    if (json)
        print_json(result);
    else if (dict_has(result, "patch"))
        patch_print(fds_take(&fds, result, "patch"));
    else
        files_print(result);
    if (!json && !patch && dict_number(result, "count") > 0)
        printf("%" G_GUINT64_FORMAT " changed; hash %s\n", dict_number(result, "count"), dict_string(result, "hash"));
    (void)fflush(stdout);
    if (!json)
        diff_summarize(sandbox, result, !other);
    return EXIT_SUCCESS;
}

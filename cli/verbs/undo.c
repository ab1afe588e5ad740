/* The verbs for a directly shared workspace's checkpoints: checkpoints and undo. */
#include "cli/verbs/undo.h"

#include "cli/verbs/verbs.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

/* More would push the question's context off the screen. */
#define ASKED_LIMIT 40

GVariant *checkpoint_option(const Arguments *arguments, Option option, GError **error) {
    const char *text = arguments_value(arguments, option);
    guint64 id = 0;
    if (!text)
        return NULL;
    if (text_to_number(text, G_MAXINT64, &id))
        return value_number(id);
    g_autofree char *shown = text_quote(text);
    error_format(error, ERROR_INVALID, "%s: %s is not a checkpoint's ID; `sandboxctl checkpoints` lists them",
                 option_name(option), shown);
    return NULL;
}

bool name_has_checkpoints(const char *word) {
    if (!word || !text_is_name(word))
        return false;
    g_autoptr(GVariant) sandbox = sandbox_find_briefly(word, NULL);
    if (sandbox || access(word, F_OK) == 0)
        return sandbox != NULL;
    g_autoptr(GVariant) list = manager_call("ListCheckpoints", value_text(word), NULL, NULL, NULL);
    return list != NULL;
}

char *checkpoint_show(GVariant *checkpoint) {
    g_autofree char *time = time_show(dict_number(checkpoint, "time"));
    return g_strdup_printf("checkpoint %" G_GUINT64_FORMAT " (%s, %s)", dict_number(checkpoint, "id"),
                           dict_string(checkpoint, "reason"), time);
}

GVariant *value_last_directory(void) {
    GVariant *directory = value_directory();
    return directory ? directory : value_bytes(getenv("PWD"));
}

static void checkpoints_delete(const char *name, const Arguments *arguments, GError **error) {
    bool all = str_equal(arguments_value(arguments, OPTION_DELETE_CHECKPOINT), "all");
    GVariant *id = all ? NULL : checkpoint_option(arguments, OPTION_DELETE_CHECKPOINT, error);
    if (!all && !id)
        return;
    GVariant *options = dict_new("directory", value_last_directory(), "id", id, "all", value_flag(all), NULL);
    g_autoptr(GVariant) done = manager_call("RemoveCheckpoints", value_text(name), options, NULL, error);
}

int verb_checkpoints(const Arguments *arguments, GError **error) {
    const char *name = arguments_name(arguments) ? arguments_name(arguments) : "";
    if (arguments_flag(arguments, OPTION_DELETE_CHECKPOINT)) {
        checkpoints_delete(name, arguments, error);
        return EXIT_SUCCESS;
    }
    g_autoptr(GError) failure = NULL;
    GVariant *options = dict_new("directory", value_last_directory(), NULL);
    g_autoptr(GVariant) list = manager_call("ListCheckpoints", value_text(name), options, NULL, &failure);
    /* A folder without any is an empty list, but a name without a sandbox is a mistake. */
    if (!list && (*name || !error_is(failure, ERROR_NOT_FOUND))) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return STATUS_FAILURE;
    }
    g_autoptr(GPtrArray) checkpoints = dicts_unpack(list);
    if (arguments_flag(arguments, OPTION_JSON)) {
        g_autoptr(GVariant) all = g_variant_ref_sink(dicts_pack(checkpoints));
        print_json(all);
        return EXIT_SUCCESS;
    }
    g_autoptr(GPtrArray) rows = dicts_new();
    for (unsigned i = 0; i < checkpoints->len; i++) {
        GVariant *checkpoint = checkpoints->pdata[i];
        dicts_add(rows,
                  dict_with(checkpoint, "time", g_variant_new_take_string(time_show(dict_number(checkpoint, "time"))),
                            "size", g_variant_new_take_string(size_format(dict_number(checkpoint, "size"))), NULL));
    }
    print_table(rows, STRV("id", "time", "reason", "size", "sandbox"));
    return EXIT_SUCCESS;
}

/* What happens to git is said in words, and the files that those stand for are only counted. */
static void changes_print(GVariant *result, unsigned limit) {
    g_autoptr(GPtrArray) files = dict_children(result, "files");
    guint64 printed = 0;
    guint64 routine = 0;
    for (unsigned i = 0; i < files->len; i++) {
        g_autofree char *path = value_show(files->pdata[i], "path");
        if (dict_flag(files->pdata[i], "routine")) {
            routine++;
        } else if (printed < limit) {
            printf("%-8s %s\n", dict_string(files->pdata[i], "action"), path);
            printed++;
        }
    }
    guint64 more = dict_number(result, "count") - printed - routine;
    if (more > 0)
        printf("and %" G_GUINT64_FORMAT " more%s\n", more, printed == limit ? ", which --dry-run lists" : "");
    g_auto(GStrv) lines = dict_strings(result, "git-changes");
    for (char **line = lines; *line; line++) {
        g_autofree char *shown = text_escape(*line);
        printf("%-8s %s\n", "git", shown);
    }
    if (routine > 0)
        printf("%-8s %" G_GUINT64_FORMAT " of its own files change, such as objects and logs\n", "git", routine);
    (void)fflush(stdout);
}

static void reasons_tell(GVariant *result, const char *key, const char *subject, const char *outcome) {
    g_autoptr(GPtrArray) items = dict_children(result, key);
    for (unsigned i = 0; i < items->len; i++)
        print_message("%s %s: %s", dict_string(items->pdata[i], subject), outcome,
                      dict_string(items->pdata[i], "reason"));
}

static void spared_tell(GVariant *result) {
    g_autoptr(GPtrArray) files = dict_children(result, "spared");
    for (unsigned i = 0; i < files->len; i++)
        if (!dict_flag(files->pdata[i], "routine"))
            print_message("%s is left as it is: %s", dict_string(files->pdata[i], "path"),
                          dict_string(files->pdata[i], "reason"));
    reasons_tell(result, "git-spared", "what", "is left as it is");
}

static bool result_has_losses(GVariant *result) {
    g_autoptr(GPtrArray) lost = dict_children(result, "lost");
    return lost->len > 0;
}

bool losses_tell(GVariant *result) {
    reasons_tell(result, "lost", "path", "has gone and cannot be recovered, as the checkpoint left it out");
    return result_has_losses(result);
}

static void private_tell(GVariant *result) {
    const char *name = dict_string(result, "private");
    if (name)
        print_message("undo leaves the git hooks and settings that are private to the sandbox: `sandboxctl diff %s` "
                      "shows them, and `sandboxctl discard %s` drops them",
                      name, name);
}

static void plan_print(GVariant *result, unsigned limit) {
    g_autoptr(GVariant) checkpoint = dict_child(result, "checkpoint");
    g_autofree char *shown = checkpoint_show(checkpoint);
    print_message("from the present back to %s, in %s:", shown, dict_string(result, "workspace"));
    changes_print(result, limit);
    spared_tell(result);
    losses_tell(result);
    private_tell(result);
    if (dict_has(result, "resumes"))
        print_message("this finishes an undo that was interrupted; `sandboxctl undo --to %" G_GUINT64_FORMAT
                      "` takes that back instead",
                      dict_number(result, "resumes"));
    else if (str_equal(dict_string(checkpoint, "reason"), "before-undo"))
        print_message(
            "this takes back an earlier undo; to go further back, pick one of `sandboxctl checkpoints` with --to");
}

static void outcome_print(GVariant *result) {
    g_autoptr(GVariant) checkpoint = dict_child(result, "checkpoint");
    g_auto(GStrv) aside = dict_strings(result, "set-aside");
    for (char **path = aside; *path; path++)
        print_message("something that no checkpoint covers was in the way, and is now %s", *path);
    reasons_tell(result, "failed", "path", "could not be taken back");
    bool further = dict_has(result, "earlier") && !str_equal(dict_string(checkpoint, "reason"), "before-undo");
    g_autofree char *advice =
        further ? g_strdup_printf(", and --to %" G_GUINT64_FORMAT " goes further back", dict_number(result, "earlier"))
                : g_strdup("");
    g_autofree char *failed = text_count(dict_number(result, "failures"), "file");
    if (dict_number(result, "failures") > 0)
        print_message("%s could not be put back; `sandboxctl undo --to %" G_GUINT64_FORMAT "` tries again", failed,
                      dict_number(checkpoint, "id"));
    print_message("back at checkpoint %" G_GUINT64_FORMAT "; `sandboxctl undo --to %" G_GUINT64_FORMAT
                  "` returns to where you were%s",
                  dict_number(checkpoint, "id"), dict_number(result, "saved"), advice);
}

static bool result_is_empty(GVariant *result) {
    return dict_number(result, "count") == 0 && !dict_has(result, "resumes");
}

static void losses_report(GVariant *result) {
    g_autoptr(GVariant) checkpoint = dict_child(result, "checkpoint");
    g_autofree char *shown = checkpoint_show(checkpoint);
    losses_tell(result);
    print_message("nothing was changed: all the rest is as it was at %s", shown);
    if (dict_has(result, "earlier"))
        print_message("`sandboxctl undo --to %" G_GUINT64_FORMAT "` goes further back", dict_number(result, "earlier"));
}

/* A mistyped name reads as a path in which nothing has changed. */
static int nothing_report(GVariant *result, const char *const *paths, bool json, GError **error) {
    for (const char *const *path = paths; *path; path++) {
        g_autofree char *shown = text_quote(*path);
        if (faccessat(AT_FDCWD, *path, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            continue;
        error_format(error, ERROR_NOT_FOUND,
                     "%s is neither a sandbox nor a path that %s holds; see `sandboxctl list` and `checkpoints`", shown,
                     dict_has(result, "checkpoint") ? "the checkpoint" : "a checkpoint");
        return STATUS_FAILURE;
    }
    if (json) {
        print_json(result);
        return EXIT_SUCCESS;
    }
    print_message("there is nothing to undo: %s covers is as it was",
                  dict_has(result, "checkpoint") ? "all that the checkpoint" : "all that any checkpoint");
    spared_tell(result);
    private_tell(result);
    return EXIT_SUCCESS;
}

int verb_undo(const Arguments *arguments, GError **error) {
    bool dry = arguments_flag(arguments, OPTION_DRY_RUN);
    bool asks = !dry && !arguments_flag(arguments, OPTION_YES);
    bool json = arguments_flag(arguments, OPTION_JSON);
    GVariant *to = checkpoint_option(arguments, OPTION_TO, error);
    if (*error)
        return STATUS_FAILURE;
    bool named = name_has_checkpoints(arguments_name(arguments));
    const char *name = named ? arguments_name(arguments) : "";
    const char *const *paths = list_strv(arguments->names) + named;
    g_autoptr(GVariant) options = g_variant_ref_sink(
        dict_new("directory", value_last_directory(), "paths", value_bytes_list(paths), "to", to, NULL));
    g_autoptr(GVariant) result = manager_call(
        "Undo", value_text(name), dict_with(options, "dry-run", value_flag(dry || asks), NULL), NULL, error);
    if (!result)
        return STATUS_FAILURE;
    if (result_is_empty(result) && result_has_losses(result)) {
        if (json)
            print_json(result);
        else
            losses_report(result);
        return dry ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    if (result_is_empty(result))
        return nothing_report(result, paths, json, error);
    if (!json)
        plan_print(result, dry ? G_MAXUINT : ASKED_LIMIT);
    if (asks && (json || !isatty(STDIN_FILENO))) {
        error_format(error, ERROR_INVALID, "nothing was changed: %s, undo needs --yes",
                     json ? "with --json" : "without a terminal");
        return STATUS_FAILURE;
    }
    if (asks && !person_agrees("Undo these changes?")) {
        print_message("nothing was changed");
        return EXIT_FAILURE;
    }
    if (asks) {
        /* Another checkpoint may have been taken while the question stood. */
        g_autoptr(GVariant) planned = result;
        g_autoptr(GVariant) checkpoint = dict_child(planned, "checkpoint");
        result = manager_call("Undo", value_text(name),
                              dict_with(options, "to", value_number(dict_number(checkpoint, "id")), NULL), NULL, error);
        if (!result)
            return STATUS_FAILURE;
    }
    if (json)
        print_json(result);
    else if (dry)
        print_message("a dry run: nothing was changed");
    else if (dict_has(result, "saved"))
        outcome_print(result);
    return dict_number(result, "failures") > 0 || (!dry && result_has_losses(result)) ? EXIT_FAILURE : EXIT_SUCCESS;
}

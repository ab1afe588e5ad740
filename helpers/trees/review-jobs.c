/* The jobs that compare a reviewed workspace with its base, and carry changes in either direction. */
#include "common/base/text.h"
#include "common/patch/patch.h"
#include "common/trees/folder.h"
#include "common/trees/risk.h"
#include "helpers/trees/git/base.h"
#include "helpers/trees/git/import.h"
#include "helpers/trees/git/reset.h"
#include "helpers/trees/git/unapplied.h"
#include "helpers/trees/jobs.h"
#include "helpers/trees/merge.h"
#include "helpers/trees/moves.h"
#include "helpers/trees/review.h"
#include "helpers/trees/shown.h"
#include "helpers/trees/steps.h"

#include <git2.h>

#define IGNORED_PATHS_LISTED 1000

static bool changes_find(Review *review, GError **error) {
    if (!compare_run(&review->found, error))
        return false;
    review->found.included = moves_find(&review->found);
    if (review->found.included->len == 0)
        return true;
    return compare_run(&review->found, error);
}

/* Two sandboxes are compared by their files alone. */
static GPtrArray *commits_find(const Review *review, bool *committed) {
    if (dict_flag(review->request, "files-only"))
        return dicts_new();
    g_autoptr(GPtrArray) all = unapplied_find(review);
    g_autoptr(GVariant) rows = g_variant_ref_sink(unapplied_describe(review, all));
    if (committed)
        *committed =
            g_variant_n_children(rows) == 0 && review->found.changes->len > 0 && changes_are_committed(review, all);
    return dicts_unpack(rows);
}

static char *review_hash(const Review *review, GPtrArray *commits) {
    g_autoptr(GString) ids = g_string_new(NULL);
    for (unsigned i = 0; i < commits->len; i++)
        g_string_append_printf(ids, "commit %s\n", dict_string(commits->pdata[i], "id"));
    return changes_hash(review->found.changes, ids->str);
}

static GPtrArray *changes_describe(GPtrArray *changes, bool held) {
    GPtrArray *files = dicts_new();
    for (unsigned i = 0; i < changes->len; i++)
        if (change_is_listed(changes->pdata[i]) && ((Change *)changes->pdata[i])->held == held)
            dicts_add(files, change_describe(changes->pdata[i]));
    return files;
}

static GVariant *review_describe(const Review *review, GPtrArray *files, GPtrArray *commits, GPtrArray *conflicts) {
    g_autoptr(GPtrArray) held = changes_describe(review->found.changes, true);
    g_autofree char *hash = review->found.names_only ? NULL : review_hash(review, commits);
    GPtrArray *ignored = review->found.ignored_paths;
    g_ptr_array_set_size(ignored, (int)MIN(ignored->len, IGNORED_PATHS_LISTED));
    guint64 count = files->len;
    return dict_new("count", value_number(count),                          //
                    "files", files_pack(files),                            //
                    "ignored", value_number(review->found.ignored),        //
                    "ignored-paths", value_bytes_list(list_strv(ignored)), //
                    "hash", value_text(hash),                              //
                    "commits", dicts_pack(commits),                        //
                    "held", conflicts ? files_pack(held) : NULL,           //
                    "conflicts", conflicts ? files_pack(conflicts) : NULL, NULL);
}

GVariant *job_diff(JobContext *job, GError **error) {
    git_libgit2_init();
    g_auto(Review) review;
    auto_fd int out = wire_take_fd(job->message, "out");
    auto_fd int shown = wire_take_fd(job->message, "shown");
    if (!review_begin(&review, job, error) || !changes_find(&review, error))
        return NULL;
    bool committed = false;
    g_autoptr(GPtrArray) commits = commits_find(&review, review.found.names_only ? &committed : NULL);
    g_autoptr(GPtrArray) files = review.found.names_only ? changes_describe(review.found.changes, false) : dicts_new();
    if (!review.found.names_only && !patch_write(review.found.changes, out, files, error))
        return NULL;
    if (shown >= 0)
        shown_write(shown, review.found.changes, commits);
    g_autoptr(GVariant) result = g_variant_ref_sink(review_describe(&review, files, commits, NULL));
    return dict_with(result, "committed", committed ? value_flag(true) : NULL, NULL);
}

static bool paths_check(const Review *review, GError **error) {
    for (char **path = review->paths; *path; path++) {
        bool found = !**path;
        for (unsigned i = 0; !found && i < review->found.changes->len; i++)
            found = path_below(((Change *)review->found.changes->pdata[i])->path, *path);
        g_autofree char *shown = text_quote(*path);
        if (!found)
            return error_set(error, ERROR_NOT_FOUND, "%s has no change; `sandboxctl diff --stat` lists the changes",
                             shown);
    }
    return true;
}

/* Naming a folder names the risky files in it only if it is risky itself, as .vscode is. */
static void risky_hold(Review *review) {
    for (unsigned i = 0; !dict_flag(review->request, "include-risky") && i < review->found.changes->len; i++) {
        Change *change = review->found.changes->pdata[i];
        change->held = change->risk != NULL;
        for (char **path = review->paths; change->held && *path; path++)
            change->held =
                !str_equal(*path, change->path) && !(path_below(change->path, *path) && risk_of_path(*path, true));
    }
}

static bool node_has_markers(const Node *node) {
    size_t size = 0;
    const char *data = S_ISREG(node->mode) && !node->large ? node_data(node, &size) : "";
    return memmem(data, size, "<<<<<<< ", 8) && memmem(data, size, "\n>>>>>>> ", 9);
}

/* A file in which a merge or a rebase inside has stopped is half done, so it comes only by name. */
static void unmerged_refuse(const Review *review, GPtrArray *conflicts) {
    GPtrArray *nested = review->found.work_trees;
    g_autoptr(GPtrArray) marked = list_new();
    for (unsigned i = 0; i < review->found.changes->len; i++) {
        const Change *change = review->found.changes->pdata[i];
        if (!change->held && node_has_markers(&change->new) &&
            !g_strv_contains((const char *const *)review->paths, change->path))
            list_add(marked, change->path);
    }
    for (unsigned i = 0; marked->len > 0 && i <= nested->len; i++) {
        g_autoptr(Repository) repository = history_repository(review, i < nested->len ? nested->pdata[i] : "");
        g_autoptr(GPtrArray) unmerged =
            repository ? repository_tracked(repository, &review->views, "", true) : list_new();
        for (const char *const *path = list_strv(marked); *path; path++)
            if (list_has(unmerged, *path))
                dicts_add(conflicts, dict_new("path", value_bytes(*path), "reason",
                                              value_text("a merge or a rebase inside has stopped at it"), NULL));
    }
}

static bool hash_check(const Review *review, GPtrArray *commits, GError **error) {
    g_autofree char *hash = dict_has(review->request, "hash") ? review_hash(review, commits) : NULL;
    if (!str_equal(hash, dict_string(review->request, "hash")))
        return error_set(error, ERROR_CONFLICT,
                         "the changes are no longer those that you reviewed: look at `sandboxctl diff` again");
    return true;
}

/* What the apply would bring, and no diff has shown. */
static GPtrArray *unseen_find(const Review *review, int shown, GPtrArray *commits) {
    g_autoptr(GPtrArray) none = g_ptr_array_new();
    GPtrArray *unseen = dicts_new();
    if (shown >= 0)
        shown_compare(shown, dict_flag(review->request, "only-commits") ? none : review->found.changes,
                      review->paths[0] ? none : commits, unseen);
    return unseen;
}

/* The first half of an apply: it touches nothing in the project. */
GVariant *job_stage(JobContext *job, GError **error) {
    git_libgit2_init();
    g_auto(Review) review;
    auto_fd int journal = wire_take_fd(job->message, "journal");
    auto_fd int shown = wire_take_fd(job->message, "shown");
    g_autoptr(GPtrArray) steps = changes_new();
    g_autoptr(GPtrArray) conflicts = dicts_new();
    if (!review_begin(&review, job, error) || !changes_find(&review, error) || !paths_check(&review, error))
        return NULL;
    g_autoptr(GPtrArray) commits = commits_find(&review, NULL);
    if (!hash_check(&review, commits, error))
        return NULL;
    risky_hold(&review);
    g_autoptr(GPtrArray) unseen = unseen_find(&review, shown, commits);
    bool only_commits = dict_flag(review.request, "only-commits");
    auto_fd int real = real_open(review.views.work.real, error);
    if (real < 0 || (!only_commits && !merge_plan(review.found.changes, real, steps, conflicts, error)))
        return NULL;
    if (!only_commits)
        unmerged_refuse(&review, conflicts);
    bool proceeds = journal >= 0 && conflicts->len == 0 && unseen->len == 0;
    if (proceeds && !steps_play(review.found.changes, review.views.next, STEPS_FORCE, NULL, error))
        return NULL;
    if (proceeds && !journal_write(steps, journal, error))
        return NULL;
    g_autoptr(GPtrArray) files = only_commits ? dicts_new() : changes_describe(review.found.changes, false);
    g_autoptr(GVariant) result = g_variant_ref_sink(review_describe(&review, files, commits, conflicts));
    return dict_with(result, "unseen", unseen->len > 0 ? files_pack(unseen) : NULL, NULL);
}

GVariant *job_play(JobContext *job, GError **error) {
    g_autoptr(GVariant) about = dict_child(job->request, "project");
    g_autoptr(GPtrArray) skipped = list_new();
    auto_fd int journal = wire_take_fd(job->message, "journal");
    g_autoptr(GPtrArray) steps = journal_read(journal, error);
    if (!steps)
        return NULL;
    auto_fd int real = real_open(dict_string(about, "workspace"), error);
    if (real < 0)
        return NULL;
    if (!steps_play(steps, real, dict_flag(job->request, "undo") ? STEPS_BACKWARD : 0, skipped, error))
        return NULL;
    if (steps->len > 0 && syncfs(real) < 0) {
        error_format_errno(error, "cannot write the project to the disk");
        return NULL;
    }
    g_autoptr(GPtrArray) files = changes_describe(steps, false);
    guint64 count = files->len;
    return dict_new("count", value_number(count), "files", files_pack(files), "skipped",
                    value_bytes_list(list_strv(skipped)), NULL);
}

static bool imports_plan(const Review *review, GPtrArray *histories, GPtrArray *conflicts, GPtrArray *imports,
                         GError **error) {
    GPtrArray *nested = review->found.work_trees;
    for (unsigned i = 0; i <= nested->len; i++) {
        Import *import = NULL;
        if (!import_plan(review, i < nested->len ? nested->pdata[i] : "", histories, conflicts, &import, error))
            return error_prefix(error, "cannot bring your commits in: ");
        if (import)
            g_ptr_array_add(imports, import);
    }
    return true;
}

GVariant *job_sync(JobContext *job, GError **error) {
    git_libgit2_init();
    g_auto(Review) review;
    if (!review_begin(&review, job, error))
        return NULL;
    auto_fd int real = real_open(review.views.work.real, error);
    if (real < 0)
        return NULL;
    g_autoptr(GPtrArray) steps = changes_new();
    g_autoptr(GPtrArray) conflicts = dicts_new();
    g_autoptr(GPtrArray) histories = dict_children(review.request, "histories");
    g_autoptr(GPtrArray) imports = g_ptr_array_new_with_free_func((GDestroyNotify)import_free);
    int target = review.views.work.writable;
    review.found.new = real;
    review.found.hints = NULL;
    review.found.copied_at = (gint64)dict_number(job->request, "copied-at");
    if (!compare_run(&review.found, error) || !merge_plan(review.found.changes, target, steps, conflicts, error) ||
        !imports_plan(&review, histories, conflicts, imports, error))
        return NULL;
    g_autoptr(GPtrArray) commits = commits_find(&review, NULL);
    bool whole = conflicts->len == 0;
    if (whole && !steps_play(review.found.changes, review.views.next, STEPS_FORCE, NULL, error))
        return NULL;
    if (whole && !steps_play(steps, target, STEPS_FORCE, NULL, error))
        return NULL;
    g_autoptr(GPtrArray) brought = dicts_new();
    g_autoptr(GPtrArray) marks = list_new();
    for (unsigned i = 0; i < imports->len; i++)
        if (!import_store(imports->pdata[i], whole, histories, brought, marks, error))
            return NULL;
    g_autoptr(GPtrArray) files = changes_describe(review.found.changes, false);
    g_autoptr(GVariant) result = g_variant_ref_sink(review_describe(&review, files, commits, conflicts));
    return dict_with(result, "brought", dicts_pack(brought), "marks", value_texts(list_strv(marks)), "histories",
                     dicts_pack(histories), NULL);
}

GVariant *job_discard(JobContext *job, GError **error) {
    g_auto(Review) review;
    if (!review_begin(&review, job, error))
        return NULL;
    review.found.new = review.views.work.writable;
    if (!changes_find(&review, error) || !paths_check(&review, error))
        return NULL;
    g_autoptr(GPtrArray) all = unapplied_find(&review);
    g_autoptr(GVariant) rows = g_variant_ref_sink(unapplied_describe(&review, all));
    g_autoptr(GPtrArray) commits = dicts_unpack(rows);
    g_autoptr(GPtrArray) resets = resets_plan(&review);
    g_autoptr(GPtrArray) marks = resets_mark_rest(&review, resets, all);
    GPtrArray *changes = review.found.changes;
    for (unsigned i = 0; i < changes->len; i++) {
        Change *change = changes->pdata[i];
        if (!node_load(review.found.old, change->path, &change->old, error))
            return NULL;
    }
    g_autoptr(GPtrArray) files = changes_describe(changes, false);
    if (!steps_play(changes, review.found.new, STEPS_BACKWARD | STEPS_FORCE, NULL, error) ||
        !resets_store(resets, error))
        return NULL;
    g_autoptr(GVariant) result = g_variant_ref_sink(review_describe(&review, files, commits, NULL));
    return dict_with(result, "marks", value_texts(list_strv(marks)), NULL);
}

/* The base with the diff, and nothing else that the sandbox did. */
GVariant *job_rebuild(JobContext *job, GError **error) {
    g_auto(Review) review;
    if (!review_begin(&review, job, error) || !changes_find(&review, error))
        return NULL;
    for (unsigned i = 0; i < review.found.changes->len; i++) {
        Change *change = review.found.changes->pdata[i];
        change->held = path_is_gits(change->path);
    }
    g_autoptr(GPtrArray) commits = commits_find(&review, NULL);
    g_autoptr(GPtrArray) files = changes_describe(review.found.changes, false);
    if (!steps_play(review.found.changes, review.views.next, STEPS_FORCE, NULL, error))
        return NULL;
    return review_describe(&review, files, commits, NULL);
}

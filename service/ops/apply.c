/* Apply: the files, by a journal that can be finished or taken back, and then the commits. */
#include "service/backend/freeze.h"
#include "service/lifecycle/timers.h"
#include "service/model/project.h"
#include "service/ops/direct.h"
#include "service/ops/review.h"
#include "service/storage/base.h"
#include "service/storage/checkpoint.h"
#include "service/storage/review-job.h"
#include "service/storage/tree.h"

#define JOURNAL_NAME "apply-journal"

static int journal_open(const Sandbox *sandbox, int flags, GError **error) {
    g_autofree char *path = g_build_filename(sandbox->folder, JOURNAL_NAME, NULL);
    int fd = open(path, flags | O_CLOEXEC, 0600);
    if (fd < 0)
        error_format_errno(error, "cannot open %s", path);
    return fd;
}

/* The second half of an apply, which changes the project. */
static GVariant *journal_play(Sandbox *sandbox, const Request *request, bool undo, GError **error) {
    g_auto(Fds) fds = {0};
    int journal = journal_open(sandbox, O_RDONLY, error);
    g_autofree char *path = g_build_filename(sandbox->folder, JOURNAL_NAME, NULL);
    g_autoptr(GVariant) reply =
        journal < 0
            ? NULL
            : trees_run(sandbox, "play",
                        dict_new("user", owner_identity(sandbox, request->caller), "project", project_about(sandbox),
                                 "undo", value_flag(undo), "journal", fds_give(&fds, &journal), NULL),
                        &fds, error);

    g_auto(GStrv) skipped = dict_strings(reply, "skipped");
    g_autoptr(Record) before = coded_copy(sandbox->record);
    if (!reply) {
        g_prefix_error(error, "the apply is incomplete (run it again to finish it, or with --undo to take it back): ");
        return NULL;
    }
    /* If a file was left out, the base stays, so that the next apply merges that file or reports it. */
    if (!undo && !skipped[0])
        base_set(sandbox, list_strv(sandbox->record->applying));
    list_take(&sandbox->record->applying, list_new());
    if (!review_commit(sandbox, before, error))
        return NULL;
    unlink(path);
    layers_collect(sandbox->owner);
    return g_steal_pointer(&reply);
}

static GVariant *apply_resume(Sandbox *sandbox, const Request *request, GError **error) {
    bool undo = dict_flag(request->options, "undo");
    if (!apply_is_interrupted(sandbox)) {
        error_format(error, ERROR_CONFLICT, "--undo takes back an apply that was interrupted, and '%s' has none",
                     sandbox->name);
        return NULL;
    }
    g_autoptr(GVariant) reply = journal_play(sandbox, request, undo, error);
    if (reply)
        review_audit(sandbox, EVENT_APPLY, undo ? "took back an interrupted apply of" : "finished applying", request,
                     reply);
    return reply ? g_variant_ref_sink(dict_with(reply, undo ? "undone" : "resumed", value_flag(true), NULL)) : NULL;
}

typedef struct {
    Sandbox *sandbox;
    const Request *request;
    bool dry;
    bool only_commits;
    bool whole; /* no paths were named */
    GPtrArray *notices;
} Apply;

/* Works out what would happen. With an advance, it also writes the journal, unless something stands in the way. */
static GVariant *apply_stage(const Apply *apply, const Advance *advance, GError **error) {
    GVariant *options = apply->request->options;
    g_autofree char *path = shown_path(apply->sandbox);
    auto_fd int shown = dict_flag(options, "as-shown") ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    int journal = advance ? journal_open(apply->sandbox, O_WRONLY | O_CREAT | O_TRUNC, error) : -1;
    if (advance && journal < 0)
        return NULL;
    g_auto(Fds) fds = {0};
    GVariant *journal_handle = fds_give(&fds, &journal);
    GVariant *extra = dict_new("journal", journal_handle,                                        //
                               "shown", fds_give(&fds, &shown),                                  //
                               "next", advance ? advance->view : NULL,                           //
                               "include-risky", value_flag(dict_flag(options, "include-risky")), //
                               "only-commits", value_flag(apply->only_commits),                  //
                               "hash", value_text(dict_string(options, "hash")), NULL);
    return review_job_run(apply->sandbox, apply->request, "stage", extra, &fds, error);
}

static bool stage_is_stopped(GVariant *staged) {
    g_autoptr(GPtrArray) conflicts = dict_children(staged, "conflicts");
    return !staged || conflicts->len > 0 || dict_has(staged, "unseen");
}

static bool stage_has_commits(const Apply *apply, GVariant *staged) {
    g_autoptr(GPtrArray) commits = dict_children(staged, "commits");
    return apply->whole && commits->len > 0;
}

static GVariant *files_apply(const Apply *apply, GError **error) {
    Sandbox *sandbox = apply->sandbox;
    g_auto(Advance) advance = advance_begin(sandbox);
    g_autoptr(GVariant) staged = apply_stage(apply, &advance, error);
    if (stage_is_stopped(staged))
        return g_steal_pointer(&staged);
    if (!advance_finish(&advance, error) || !layers_sync(sandbox->owner, error))
        return NULL;
    bool acts = dict_number(staged, "count") > 0 || stage_has_commits(apply, staged);
    if (acts)
        checkpoint_before_apply(sandbox, apply->request->caller, apply->notices);
    g_autoptr(Record) before = coded_copy(sandbox->record);
    if (acts)
        base_remember(sandbox);
    list_take(&sandbox->record->applying, list_from(list_strv(advance.layers)));
    if (!review_commit(sandbox, before, error))
        return NULL;
    g_autoptr(GVariant) played = journal_play(sandbox, apply->request, false, error);
    if (!played)
        return NULL;
    review_audit(sandbox, EVENT_APPLY, "applied", apply->request, staged);
    g_autoptr(GVariant) skipped = dict_lookup(played, "skipped", NULL);
    return g_variant_ref_sink(dict_with(staged, "skipped", skipped, NULL));
}

static void commits_audit(const Apply *apply, GVariant *reply) {
    g_autoptr(GPtrArray) branches = dict_children(reply, "branches");
    g_autoptr(GPtrArray) forwarded = dict_children(reply, "forwarded");
    timers_sync(apply->sandbox);
    g_ptr_array_extend_and_steal(branches, g_steal_pointer(&forwarded));
    for (unsigned i = 0; i < branches->len; i++) {
        const char *branch = dict_string(branches->pdata[i], "branch");
        const char *id = dict_string(branches->pdata[i], "id");
        audit(apply->sandbox, EVENT_APPLY,
              dict_new("caller-uid", value_number(apply->request->caller->uid), "branch", value_text(branch), "commit",
                       value_text(id), NULL),
              "set the project's %s to %.12s", branch, id);
    }
}

/* What has arrived is noted even if some other repository has failed. */
static GVariant *commits_export(const Apply *apply, GError **error) {
    Sandbox *sandbox = apply->sandbox;
    g_auto(Advance) advance = advance_begin(sandbox);
    GVariant *extra = dict_new("next", advance.view, "only-commits", value_flag(apply->only_commits), "include-risky",
                               value_flag(dict_flag(apply->request->options, "include-risky")), NULL);
    g_autoptr(GVariant) reply = review_job_run(sandbox, apply->request, "export", extra, NULL, error);
    if (!reply)
        return NULL;
    g_autoptr(GPtrArray) forwarded = dict_children(reply, "forwarded");
    g_auto(GStrv) marks = dict_strings(reply, "marks");
    g_auto(GStrv) notices = dict_strings(reply, "notices");
    g_autoptr(Record) before = coded_copy(sandbox->record);
    if (apply->only_commits && (marks[0] || forwarded->len > 0))
        base_remember(sandbox);
    if (forwarded->len > 0 && !base_adopt(sandbox, &advance, reply, error))
        return NULL;
    marks_add(sandbox, (const char *const *)marks);
    if (!review_commit(sandbox, before, error))
        return NULL;
    commits_audit(apply, reply);
    for (char **notice = notices; *notice; notice++)
        list_add(apply->notices, *notice);
    if (!dict_has(reply, "failure"))
        return g_steal_pointer(&reply);
    error_format(error, (ErrorCode)MIN(dict_number(reply, "failure-code"), ERROR_CODES - 1), "%s",
                 dict_string(reply, "failure"));
    return NULL;
}

static GVariant *result_join(const Apply *apply, GVariant *staged, GVariant *exported) {
    g_autoptr(GPtrArray) branches = dict_children(exported, "branches");
    g_autoptr(GPtrArray) forwarded = dict_children(exported, "forwarded");
    g_autoptr(GPtrArray) held = dict_children(apply->only_commits ? exported : staged, "held");
    g_autofree char *shown = shown_path(apply->sandbox);
    if (!apply->dry && !stage_is_stopped(staged) && apply->whole && !apply->only_commits && held->len == 0)
        unlink(shown);
    return g_variant_ref_sink(dict_with(staged, "branches", dicts_pack(branches), "forwarded", dicts_pack(forwarded),
                                        "held", dicts_pack(held), "notices", value_texts(list_strv(apply->notices)),
                                        NULL));
}

static GVariant *all_apply(const Apply *apply, GError **error) {
    g_autoptr(GVariant) staged = files_apply(apply, error);
    if (!staged)
        return NULL;
    g_auto(GStrv) skipped = dict_strings(staged, "skipped");
    if (stage_is_stopped(staged) || skipped[0] || !stage_has_commits(apply, staged))
        return result_join(apply, staged, NULL);
    g_autoptr(GVariant) exported = commits_export(apply, error);
    if (!exported) {
        g_prefix_error(error, "the files are applied, but not the commits: ");
        return NULL;
    }
    return result_join(apply, staged, exported);
}

static GVariant *commits_apply(const Apply *apply, GError **error) {
    g_autoptr(GVariant) staged = apply_stage(apply, NULL, error);
    if (!staged)
        return NULL;
    if (apply->dry || stage_is_stopped(staged))
        return result_join(apply, staged, NULL);
    checkpoint_before_apply(apply->sandbox, apply->request->caller, apply->notices);
    g_autoptr(GVariant) exported = commits_export(apply, error);
    return exported ? result_join(apply, staged, exported) : NULL;
}

GVariant *review_apply(Sandbox *sandbox, const Request *request, GError **error) {
    GVariant *options = request->options;
    g_auto(GStrv) paths = dict_strings(options, "paths");
    g_autoptr(GPtrArray) notices = list_new();
    Apply apply = {sandbox, request, dict_flag(options, "dry-run"), dict_flag(options, "commits"), !paths[0], notices};
    bool undo = dict_flag(options, "undo");
    if (!sandbox_check_project(sandbox, error))
        return NULL;
    if (apply.only_commits && (paths[0] || undo)) {
        error_format(error, ERROR_INVALID, "--commits brings whole commits, so it takes no %s",
                     undo ? "--undo" : "paths");
        return NULL;
    }
    g_autoptr(LayerHold) hold = layers_hold(sandbox->owner);
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    if (!sandbox_is_reviewed(sandbox) && !undo && !apply.only_commits)
        return sandbox_check_usable(sandbox, error) ? direct_apply(sandbox, request, error) : NULL;
    if (!reviewed_check(sandbox, error))
        return NULL;
    if (!apply.dry && !apply.only_commits && (undo || apply_is_interrupted(sandbox)))
        return apply_resume(sandbox, request, error);
    /* To the end, so that the commits are those that were compared. */
    g_autoptr(Freeze) frozen = settled_check(sandbox, error) ? freeze_begin(sandbox, error) : NULL;
    if (!frozen || !base_follow(sandbox, request, error))
        return NULL;
    if (apply.only_commits)
        return commits_apply(&apply, error);
    if (!apply.dry)
        return all_apply(&apply, error);
    g_autoptr(GVariant) staged = apply_stage(&apply, NULL, error);
    return staged ? result_join(&apply, staged, NULL) : NULL;
}

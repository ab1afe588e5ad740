#include "service/ops/review.h"

#include "common/base/text.h"
#include "service/backend/freeze.h"
#include "service/lifecycle/timers.h"
#include "service/model/audit.h"
#include "service/model/usage.h"
#include "service/ops/direct.h"
#include "service/storage/base.h"
#include "service/storage/disk.h"
#include "service/storage/review-job.h"
#include "service/storage/tree.h"

#include <sys/mman.h>

void review_audit(Sandbox *sandbox, Event event, const char *verb, const Request *request, GVariant *reply) {
    usage_touch(sandbox);
    timers_sync(sandbox);
    g_autofree char *files = text_count(dict_number(reply, "count"), "file");
    audit(sandbox, event,
          dict_new("caller-uid", value_number(request->caller->uid), "count", value_number(dict_number(reply, "count")),
                   "hash", value_text(dict_string(reply, "hash")), NULL),
          "%s %s", verb, files);
}

/* A diff of some paths adds to what has been shown. */
static int shown_open(const Sandbox *sandbox, GVariant *options) {
    g_auto(GStrv) paths = dict_strings(options, "paths");
    g_autofree char *path = shown_path(sandbox);
    if (!dict_flag(options, "shown"))
        return -1;
    return open(path, O_WRONLY | O_CREAT | O_CLOEXEC | (paths[0] ? O_APPEND : O_TRUNC), 0600);
}

/* Against its base, or against another sandbox if that is given. */
static GVariant *diff_run(Sandbox *sandbox, Sandbox *other, const Request *request, Fds *fds, GError **error) {
    g_autoptr(Freeze) frozen = freeze_begin(sandbox, error);
    g_autoptr(Freeze) other_frozen = frozen && other && other != sandbox ? freeze_begin(other, error) : NULL;
    if (!frozen || (other && other != sandbox && !other_frozen))
        return NULL;
    /* On a full disk the owner still gets to see their work. */
    if (!other)
        base_follow(sandbox, request, NULL);
    auto_fd int patch = dict_flag(request->options, "patch") ? memfd_create("patch", MFD_CLOEXEC) : -1;
    if (patch < 0 && dict_flag(request->options, "patch")) {
        error_format_errno(error, "cannot hold the patch");
        return NULL;
    }
    const Tree *ours = record_tree(sandbox->record, "work");
    const Tree *theirs = other ? record_tree(other->record, "work") : NULL;
    auto_fd int shown = other ? -1 : shown_open(sandbox, request->options);
    g_auto(Fds) passed = {0};
    GVariant *out = fds_copy(&passed, patch);
    GVariant *extra = dict_new("out", out, "shown", fds_give(&passed, &shown), "files-only", value_flag(other != NULL),
                               "old", other ? tree_view(sandbox, ours, false) : NULL, "new",
                               other ? tree_view(other, theirs, false) : NULL, NULL);
    g_autoptr(GVariant) reply = review_job_run(sandbox, request, "diff", extra, &passed, error);
    if (!reply)
        return NULL;
    lseek(patch, 0, SEEK_SET);
    return g_variant_ref_sink(dict_with(reply, "reviewed", value_flag(true), "interrupted",
                                        value_flag(apply_is_interrupted(sandbox)), "patch", fds_give(fds, &patch),
                                        NULL));
}

GVariant *review_diff(Sandbox *sandbox, const Request *request, Fds *fds, GError **error) {
    const char *name = dict_string(request->options, "other");
    Sandbox *found = name ? sandboxes_find(request->caller->uid, name, NULL, error) : sandbox;
    g_autoptr(Sandbox) other = found ? sandbox_ref(found) : NULL;
    if (!other ||
        (other->owner != sandbox->owner && !error_set(error, ERROR_DENIED, "two users' sandboxes cannot be compared")))
        return NULL;
    if (dict_has(request->options, "since") && (name || sandbox_is_reviewed(sandbox))) {
        error_format(error, ERROR_CONFLICT, "--since names a checkpoint, which only a directly shared workspace has");
        return NULL;
    }
    /* Set-up holds the locks of a sandbox and its builder, which is not reviewed. */
    if (name && !(reviewed_check(sandbox, error) && reviewed_check(other, error)))
        return NULL;
    /* In one order, or two diffs could wait for each other. */
    bool ours_first = strcmp(sandbox->id, other->id) <= 0;
    g_autoptr(FiberLock) first = fiber_lock(ours_first ? &sandbox->lock : &other->lock);
    g_autoptr(FiberLock) second = other == sandbox ? NULL : fiber_lock(ours_first ? &other->lock : &sandbox->lock);
    if (!name && sandbox_shares_project(sandbox))
        return sandbox_check_usable(sandbox, error) ? direct_diff(sandbox, request, fds, error) : NULL;
    if (!reviewed_check(sandbox, error) || !reviewed_check(other, error))
        return NULL;
    return diff_run(sandbox, name ? other : NULL, request, fds, error);
}

/* Holds it still, with a base that is in step. */
static Freeze *review_settle(Sandbox *sandbox, const Request *request, GError **error) {
    g_autoptr(Freeze) frozen = settled_check(sandbox, error) ? freeze_begin(sandbox, error) : NULL;
    return frozen && base_follow(sandbox, request, error) ? g_steal_pointer(&frozen) : NULL;
}

/* Without what is only for the record. */
static GVariant *result_trim(GVariant *reply) {
    return g_variant_ref_sink(dict_without(reply, STRV("marks", "histories")));
}

GVariant *review_discard(Sandbox *sandbox, const Request *request, GError **error) {
    if (sandbox_shares_project(sandbox))
        return sandbox_check_usable(sandbox, error) ? direct_discard(sandbox, request, error) : NULL;
    g_autoptr(Freeze) frozen = review_settle(sandbox, request, error);
    if (!frozen)
        return NULL;
    g_autoptr(GVariant) reply =
        review_job_write(sandbox, request, "discard", dict_new("names-only", value_flag(true), NULL), error);
    if (!reply)
        return NULL;
    g_auto(GStrv) marks = dict_strings(reply, "marks");
    g_autoptr(Record) before = coded_copy(sandbox->record);
    marks_add(sandbox, (const char *const *)marks);
    if (!review_commit(sandbox, before, error))
        return NULL;
    review_audit(sandbox, EVENT_DISCARD, "discarded the changes to", request, reply);
    return result_trim(reply);
}

GVariant *review_sync(Sandbox *sandbox, const Request *request, GError **error) {
    g_autoptr(LayerHold) hold = layers_hold(sandbox->owner);
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    if (!settled_check(sandbox, error) || !quota_check_room(sandbox->owner, error))
        return NULL;
    g_autoptr(Freeze) frozen = review_settle(sandbox, request, error);
    if (!frozen)
        return NULL;
    gint64 copied_at = record_tree(sandbox->record, "work")->copied_at;
    g_auto(Advance) advance = advance_begin(sandbox);
    GVariant *extra = dict_new("next", advance.view, "copied-at", value_number((guint64)copied_at), NULL);
    g_autoptr(GVariant) reply = review_job_write(sandbox, request, "sync", extra, error);
    if (!reply)
        return NULL;
    g_autoptr(GPtrArray) conflicts = dict_children(reply, "conflicts");
    g_auto(GStrv) marks = dict_strings(reply, "marks");
    g_autoptr(Record) before = coded_copy(sandbox->record);
    if (conflicts->len > 0)
        base_set_histories(sandbox, reply);
    else if (!base_adopt(sandbox, &advance, reply, error))
        return NULL;
    marks_add(sandbox, (const char *const *)marks);
    if (!review_commit(sandbox, before, error))
        return NULL;
    if (conflicts->len == 0)
        review_audit(sandbox, EVENT_SYNC, "brought in", request, reply);
    return result_trim(reply);
}

bool review_acknowledge(Sandbox *sandbox, const Request *request, GError **error) {
    g_auto(GStrv) ids = dict_strings(request->options, "commits");
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    g_autoptr(Record) before = coded_copy(sandbox->record);
    if (!reviewed_check(sandbox, error))
        return false;
    marks_add(sandbox, (const char *const *)ids);
    if (!review_commit(sandbox, before, error))
        return false;
    timers_sync(sandbox);
    return true;
}

GVariant *review_rebuild(Sandbox *sandbox, const Request *request, GError **error) {
    g_autoptr(Freeze) frozen = review_settle(sandbox, request, error);
    if (!frozen)
        return NULL;
    g_auto(Advance) advance = advance_begin(sandbox);
    g_autoptr(GVariant) reply =
        review_job_run(sandbox, request, "rebuild", dict_new("next", advance.view, NULL), NULL, error);
    if (!reply || !advance_finish(&advance, error))
        return NULL;
    return g_variant_ref_sink(dict_with(reply, "layers", value_texts(list_strv(advance.layers)), NULL));
}

#include "service/ops/review.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "service/lifecycle/monitor.h"
#include "service/lifecycle/timers.h"
#include "service/model/audit.h"
#include "service/ops/base.h"
#include "service/ops/direct.h"
#include "service/ops/review-job.h"
#include "service/policy/admission.h"
#include "service/storage/tree.h"

#include <sys/mman.h>

#define PATHS_LIMIT 10000

bool reviewed_check(const Sandbox *sandbox, GError **error) {
    g_autoptr(GVariant) work = tree_get(sandbox, "work");
    return sandbox_check_usable(sandbox, error) &&
           (work ||
            error_set(error, ERROR_CONFLICT,
                      "'%s' shares its workspace directly, so its changes are in the project already; --review makes a "
                      "sandbox that keeps them apart",
                      sandbox->name));
}

bool apply_is_interrupted(const Sandbox *sandbox) {
    g_auto(GStrv) layers = dict_strings(sandbox->record, "applying");
    return layers[0] != NULL;
}

/* Outside the workspace, the caller's folder means nothing here. */
GVariant *paths_settle(const char *workspace, GVariant *options, GError **error) {
    const char *directory = dict_string(options, "directory");
    g_auto(GStrv) given = dict_strings(options, "paths");
    g_autoptr(GPtrArray) paths = list_new();
    for (char **path = given; *path; path++) {
        g_autofree char *whole = g_canonicalize_filename(
            *path, path_is_clean(directory) && path_within(directory, workspace) ? directory : workspace);
        g_autofree char *shown = text_quote(*path);
        if (paths->len >= PATHS_LIMIT || !path_within(whole, workspace)) {
            error_format(error, ERROR_INVALID,
                         paths->len >= PATHS_LIMIT ? "%s is one path too many" : "%s is outside the workspace", shown);
            return NULL;
        }
        list_add(paths, whole + MIN(strlen(whole), strlen(workspace) + 1));
    }
    return value_bytes_list(list_strv(paths));
}

void review_audit(Sandbox *sandbox, Event event, const char *verb, const Request *request, GVariant *reply) {
    monitor_touch(sandbox);
    timers_sync(sandbox);
    audit(sandbox, event,
          dict_new("caller-uid", value_number(request->caller->uid), "count", value_number(dict_number(reply, "count")),
                   "hash", value_text(dict_string(reply, "hash")), NULL),
          "%s %" G_GUINT64_FORMAT " files", verb, dict_number(reply, "count"));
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
    g_autoptr(Stillness) still = stillness_begin(sandbox, error);
    g_autoptr(Stillness) other_still = still && other && other != sandbox ? stillness_begin(other, error) : NULL;
    if (!still || (other && other != sandbox && !other_still))
        return NULL;
    /* On a full disk the owner still gets to see their work. */
    if (!other)
        base_follow(sandbox, request, NULL);
    auto_fd int patch = dict_flag(request->options, "patch") ? memfd_create("patch", MFD_CLOEXEC) : -1;
    if (patch < 0 && dict_flag(request->options, "patch")) {
        error_format_errno(error, "cannot hold the patch");
        return NULL;
    }
    g_autoptr(GVariant) ours = tree_get(sandbox, "work");
    g_autoptr(GVariant) theirs = other ? tree_get(other, "work") : NULL;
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
    if (!name && !sandbox_is_reviewed(sandbox))
        return sandbox_check_usable(sandbox, error) ? direct_diff(sandbox, request, fds, error) : NULL;
    if (!reviewed_check(sandbox, error) || !reviewed_check(other, error))
        return NULL;
    return diff_run(sandbox, name ? other : NULL, request, fds, error);
}

/* What a reviewed workspace holds that its project doesn't, by name alone. */
static GVariant *review_survey(Sandbox *sandbox, GError **error) {
    g_autoptr(Stillness) still = settled_check(sandbox, error) ? stillness_begin(sandbox, error) : NULL;
    if (!still)
        return NULL;
    base_follow(sandbox, NULL, NULL);
    return review_job_run(sandbox, NULL, "diff", dict_new("names-only", value_flag(true), NULL), NULL, error);
}

bool review_check_applied(Sandbox *sandbox, GError **error) {
    g_autoptr(GVariant) work = tree_get(sandbox, "work");
    if (sandbox->state == STATE_REMOVED || dict_has(sandbox->record, "verifies"))
        return true;
    if (!work)
        return direct_check_applied(sandbox, error);
    g_autoptr(GVariant) reply = review_survey(sandbox, error);
    g_autoptr(GPtrArray) commits = dict_children(reply, "commits");
    if (!reply)
        return error_prefix(
            error, "'%s' may have changes that were never applied, so only --force removes it: ", sandbox->name);
    return (dict_number(reply, "count") == 0 && commits->len == 0) || dict_flag(reply, "committed") ||
           error_set(error, ERROR_BUSY,
                     "'%s' has %s that were never applied: see `sandboxctl diff %s`, and apply or discard them, or add "
                     "--force",
                     sandbox->name, dict_number(reply, "count") ? "changes" : "commits", sandbox->name);
}

/* Holds it still, with a base that is in step. */
static Stillness *review_settle(Sandbox *sandbox, const Request *request, GError **error) {
    g_autoptr(Stillness) still = settled_check(sandbox, error) ? stillness_begin(sandbox, error) : NULL;
    return still && base_follow(sandbox, request, error) ? g_steal_pointer(&still) : NULL;
}

/* Without what is only for the record. */
static GVariant *result_trim(GVariant *reply) {
    g_auto(GVariantDict) result = G_VARIANT_DICT_INIT(reply);
    g_variant_dict_remove(&result, "marks");
    g_variant_dict_remove(&result, "histories");
    return g_variant_ref_sink(g_variant_dict_end(&result));
}

GVariant *review_discard(Sandbox *sandbox, const Request *request, GError **error) {
    if (!sandbox_is_reviewed(sandbox))
        return sandbox_check_usable(sandbox, error) ? direct_discard(sandbox, request, error) : NULL;
    g_autoptr(Stillness) still = review_settle(sandbox, request, error);
    if (!still)
        return NULL;
    g_autoptr(GVariant) reply =
        review_job_write(sandbox, request, "discard", dict_new("names-only", value_flag(true), NULL), error);
    if (!reply)
        return NULL;
    g_auto(GStrv) marks = dict_strings(reply, "marks");
    g_autoptr(GVariant) before = g_variant_ref(sandbox->record);
    marks_add(sandbox, (const char *const *)marks);
    if (!review_commit(sandbox, before, error))
        return NULL;
    review_audit(sandbox, EVENT_DISCARD, "discarded the changes to", request, reply);
    return result_trim(reply);
}

GVariant *review_sync(Sandbox *sandbox, const Request *request, GError **error) {
    g_autoptr(LayerHold) hold = layers_hold(sandbox->owner);
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    if (!settled_check(sandbox, error) || !admission_check_room(sandbox->owner, error))
        return NULL;
    g_autoptr(Stillness) still = review_settle(sandbox, request, error);
    if (!still)
        return NULL;
    g_autoptr(GVariant) work = tree_get(sandbox, "work");
    g_auto(Advance) advance = advance_begin(sandbox);
    GVariant *extra = dict_new("next", advance.view, "copied-at", value_number(dict_number(work, "copied-at")), NULL);
    g_autoptr(GVariant) reply = review_job_write(sandbox, request, "sync", extra, error);
    if (!reply)
        return NULL;
    g_autoptr(GPtrArray) conflicts = dict_children(reply, "conflicts");
    g_auto(GStrv) marks = dict_strings(reply, "marks");
    g_autoptr(GVariant) before = g_variant_ref(sandbox->record);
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
    g_autoptr(GVariant) before = g_variant_ref(sandbox->record);
    if (!reviewed_check(sandbox, error))
        return false;
    marks_add(sandbox, (const char *const *)ids);
    if (!review_commit(sandbox, before, error))
        return false;
    timers_sync(sandbox);
    return true;
}

GVariant *review_rebuild(Sandbox *sandbox, const Request *request, GError **error) {
    g_autoptr(Stillness) still = review_settle(sandbox, request, error);
    if (!still)
        return NULL;
    g_auto(Advance) advance = advance_begin(sandbox);
    g_autoptr(GVariant) reply =
        review_job_run(sandbox, request, "rebuild", dict_new("next", advance.view, NULL), NULL, error);
    if (!reply || !advance_finish(&advance, error))
        return NULL;
    return g_variant_ref_sink(dict_with(reply, "layers", value_texts(list_strv(advance.layers)), NULL));
}

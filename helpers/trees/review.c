#include "helpers/trees/review.h"

#include "common/trees/risk.h"
#include "helpers/trees/git/base.h"
#include "helpers/trees/git/unapplied.h"
#include "helpers/trees/jobs.h"

void review_clear(Review *review) {
    views_clear(&review->views);
    g_variant_unref(review->about);
    g_clear_pointer(&review->project, project_free);
    g_strfreev(review->paths);
    g_strfreev(review->protected);
    g_clear_pointer(&review->found.included, g_ptr_array_unref);
    comparison_clear(&review->found);
}

static GPtrArray *tracked_list(const void *data, const char *top, const char *part) {
    const Review *review = data;
    g_autoptr(Repository) repository = history_repository(review, top);
    return repository ? repository_tracked(repository, &review->views, part, false) : list_new();
}

static bool settings_are_harmless(const void *data, const char *folder) {
    const Review *review = data;
    return repository_is_harmless(&review->views.work, folder);
}

static bool views_mount(JobContext *job, bool writable, GError **error) {
    g_autofree Views *views = g_new(Views, 1);
    if (!views_open(views, job->message, writable, error)) {
        views_clear(views);
        return false;
    }
    job->prepared = g_steal_pointer(&views);
    return true;
}

bool root_mount_views(JobContext *job, GError **error) {
    return views_mount(job, false, error);
}

bool root_mount_writable_views(JobContext *job, GError **error) {
    return views_mount(job, true, error);
}

bool review_begin(Review *review, JobContext *job, GError **error) {
    GVariant *body = job->request;
    g_autofree Views *views = g_steal_pointer(&job->prepared);
    *review = (Review){body, dict_child(body, "project"), *views, .paths = dict_strings(body, "paths"),
                       .protected = dict_strings(body, "protected")};
    if (!risks_load(review->about, error))
        return false;
    gitdirs_prepare(review->about);
    review->project = project_new(review->about);
    review->found = (Comparison){review->views.work.base.fd,
                                 review->views.work.seen.fd,
                                 review->project,
                                 review->views.work.hints,
                                 (const char *const *)review->paths,
                                 dict_flag(body, "names-only"),
                                 .protected = (const char *const *)review->protected,
                                 .git = {tracked_list, settings_are_harmless, review}};
    return true;
}

#include "service/ops/review-job.h"

#include "common/base/path.h"
#include "service/backend/namespaces/link.h"
#include "service/model/store.h"
#include "service/model/workers.h"
#include "service/ops/review.h"
#include "service/storage/tree.h"

#define MARKS_KEPT 1000
#define MARK_LIMIT 100
#define GLANCE_PATIENCE (10 * SECONDS)

bool settled_check(const Sandbox *sandbox, GError **error) {
    return reviewed_check(sandbox, error) &&
           (!apply_is_interrupted(sandbox) ||
            error_set(error, ERROR_BUSY,
                      "an apply was interrupted: finish it with `sandboxctl apply %s`, or take it back with --undo",
                      sandbox->name));
}

/* A copy has no mounts below it, so these are held back instead. */
static GVariant *protected_collect(const Sandbox *sandbox, GVariant *plan) {
    g_autoptr(GPtrArray) shares = dict_children(plan, "shares");
    g_autoptr(GPtrArray) paths = list_new();
    const char *workspace = sandbox_workspace(sandbox);
    for (unsigned i = 0; i < shares->len; i++) {
        const char *path = dict_string(shares->pdata[i], "path");
        if (!dict_flag(shares->pdata[i], "writable") && path_within(path, workspace) && !str_equal(path, workspace))
            list_add(paths, path + strlen(workspace) + 1);
    }
    return value_bytes_list(list_strv(paths));
}

GVariant *review_job_request(const Sandbox *sandbox, const Request *request, GVariant *given, GError **error) {
    g_autoptr(GVariant) extra = g_variant_ref_sink(given);
    g_autoptr(GVariant) work = tree_get(sandbox, "work");
    g_autoptr(GVariant) git = tree_get(sandbox, "git");
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GVariant) known = dict_lookup(sandbox->record, "commits", NULL);
    g_autoptr(GVariant) histories = dict_lookup(work, "histories", NULL);
    GVariant *paths = paths_settle(sandbox_workspace(sandbox), request ? request->options : NULL, error);
    if (!paths)
        return NULL;
    return dict_with(extra, "user", owner_identity(sandbox, request ? request->caller : NULL), //
                     "name", value_text(sandbox->name),                                        //
                     "project", project_about(sandbox),                                        //
                     "paths", paths,                                                           //
                     "protected", protected_collect(sandbox, plan),                            //
                     "old", dict_has(extra, "old") ? NULL : tree_view(sandbox, work, true),    //
                     "new", dict_has(extra, "new") ? NULL : tree_view(sandbox, work, false),   //
                     "old-git", tree_view(sandbox, git, true),                                 //
                     "new-git", tree_view(sandbox, git, false),                                //
                     "histories", histories,                                                   //
                     "known-commits", known, NULL);
}

GVariant *review_job_run(Sandbox *sandbox, const Request *request, const char *job, GVariant *extra, const Fds *fds,
                         GError **error) {
    GVariant *body = review_job_request(sandbox, request, extra, error);
    return body ? trees_run(sandbox, job, body, fds, error) : NULL;
}

GVariant *review_job_glance(const Sandbox *sandbox, bool names_only) {
    GVariant *body = review_job_request(sandbox, NULL, dict_new("names-only", value_flag(names_only), NULL), NULL);
    return workers_run(&(Job){.name = "diff",
                              .program = "sandbox-trees",
                              .user = sandbox->owner,
                              .request = body,
                              .timeout = GLANCE_PATIENCE},
                       NULL);
}

GVariant *review_job_write(Sandbox *sandbox, const Request *request, const char *job, GVariant *extra, GError **error) {
    g_autoptr(GVariant) held = g_variant_ref_sink(extra);
    g_auto(Fds) fds = {0};
    int root = sandbox->init ? link_open_root(sandbox->init) : -1;
    if (sandbox_is_up(sandbox) && root < 0) {
        error_format(error, ERROR_FAILED, "the sandbox's init has exited: try again");
        return NULL;
    }
    return review_job_run(sandbox, request, job,
                          dict_with(held, "root", fds_give(&fds, &root), "mount-id",
                                    value_number(dict_number(sandbox->record, "workspace-mount")), NULL),
                          &fds, error);
}

bool review_commit(Sandbox *sandbox, GVariant *before, GError **error) {
    sandbox_update(sandbox, "kept", value_flag(false));
    sandbox->usage.disk_stale = true;
    /* The owner is at work on it, and it may just have lost what kept it from its delete timer. */
    if (dict_number(sandbox->record, "stopped-at") > 0)
        sandbox_update(sandbox, "stopped-at", value_number((guint64)g_get_real_time()));
    return store_commit(sandbox, before, error);
}

void marks_add(Sandbox *sandbox, const char *const *marks) {
    g_auto(GStrv) known = dict_strings(sandbox->record, "commits");
    g_autoptr(GPtrArray) all = list_new();
    for (; *marks && all->len < MARKS_KEPT; marks++)
        if (strlen(*marks) <= MARK_LIMIT)
            list_add_unique(all, *marks);
    for (char **id = known; *id && all->len < MARKS_KEPT; id++)
        list_add_unique(all, *id);
    sandbox_update(sandbox, "commits", value_texts(list_strv(all)));
}

char *shown_path(const Sandbox *sandbox) {
    return g_build_filename(sandbox->folder, "shown-1", NULL);
}

#include "service/storage/review-job.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "service/backend/backend.h"
#include "service/model/project.h"
#include "service/model/store.h"
#include "service/model/workers.h"
#include "service/storage/tree.h"

#define MARKS_KEPT 1000
#define MARK_LIMIT 100
#define GLANCE_PATIENCE (10 * SECONDS)
#define PATHS_LIMIT 10000

bool settled_check(const Sandbox *sandbox, GError **error) {
    if (!reviewed_check(sandbox, error))
        return false;
    if (apply_is_interrupted(sandbox))
        return error_set(error, ERROR_BUSY,
                         "an apply was interrupted: finish it with `sandboxctl apply %s`, or take it back with --undo",
                         sandbox->name);
    return true;
}

/* A copy has no mounts below it, so these are held back instead. */
static GVariant *protected_collect(const Sandbox *sandbox) {
    GPtrArray *shares = sandbox->record->plan->shares;
    g_autoptr(GPtrArray) paths = list_new();
    const char *workspace = sandbox_workspace(sandbox);
    for (unsigned i = 0; i < shares->len; i++) {
        const Share *share = shares->pdata[i];
        const char *path = share->path;
        if (!share->writable && path_within(path, workspace) && !str_equal(path, workspace))
            list_add(paths, path + strlen(workspace) + 1);
    }
    return value_bytes_list(list_strv(paths));
}

GVariant *review_job_request(const Sandbox *sandbox, const Request *request, GVariant *given, GError **error) {
    g_autoptr(GVariant) extra = g_variant_ref_sink(given);
    const Tree *work = record_tree(sandbox->record, "work");
    const Tree *git = record_tree(sandbox->record, "git");

    GVariant *paths = paths_settle(sandbox_workspace(sandbox), request ? request->options : NULL, error);
    if (!paths)
        return NULL;
    return dict_with(extra, "user", owner_identity(sandbox, request ? request->caller : NULL), //
                     "name", value_text(sandbox->name),                                        //
                     "project", project_about(sandbox),                                        //
                     "paths", paths,                                                           //
                     "protected", protected_collect(sandbox),                                  //
                     "old", dict_has(extra, "old") ? NULL : tree_view(sandbox, work, true),    //
                     "new", dict_has(extra, "new") ? NULL : tree_view(sandbox, work, false),   //
                     "old-git", tree_view(sandbox, git, true),                                 //
                     "new-git", tree_view(sandbox, git, false),                                //
                     "histories", work ? dicts_pack(work->histories) : NULL,                   //
                     "known-commits", value_texts(list_strv(sandbox->record->commits)), NULL);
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
    int root = backend_of(sandbox)->open_root(sandbox);
    if (sandbox_is_up(sandbox) && root < 0) {
        error_format(error, ERROR_FAILED, "the sandbox's init has exited: try again");
        return NULL;
    }
    return review_job_run(sandbox, request, job,
                          dict_with(held, "root", fds_give(&fds, &root), "mount-id",
                                    value_number(sandbox->record->workspace_mount), NULL),
                          &fds, error);
}

bool review_commit(Sandbox *sandbox, const Record *before, GError **error) {
    sandbox->record->kept = false;
    sandbox->usage.disk_stale = true;
    /* The owner is at work on it, and it may just have lost what kept it from its delete timer. */
    if (sandbox->record->stopped_at > 0)
        sandbox->record->stopped_at = g_get_real_time();
    return store_commit(sandbox, before, error);
}

void marks_add(Sandbox *sandbox, const char *const *marks) {

    g_autoptr(GPtrArray) all = list_new();
    for (; *marks && all->len < MARKS_KEPT; marks++)
        if (strlen(*marks) <= MARK_LIMIT)
            list_add_unique(all, *marks);
    for (const char *const *id = list_strv(sandbox->record->commits); *id && all->len < MARKS_KEPT; id++)
        list_add_unique(all, *id);
    list_take(&sandbox->record->commits, g_steal_pointer(&all));
}

char *shown_path(const Sandbox *sandbox) {
    return g_build_filename(sandbox->folder, "shown-1", NULL);
}

bool reviewed_check(const Sandbox *sandbox, GError **error) {
    const Tree *work = record_tree(sandbox->record, "work");
    if (!sandbox_check_usable(sandbox, error) || !sandbox_check_project(sandbox, error))
        return false;
    if (!work)
        return error_set(
            error, ERROR_CONFLICT,
            "'%s' shares its workspace directly, so its changes are in the project already; --review makes a "
            "sandbox that keeps them apart",
            sandbox->name);
    return true;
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

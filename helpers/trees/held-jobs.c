/* The job that shows, applies or discards what a directly shared sandbox has kept private. */
#include "common/base/text.h"
#include "common/patch/patch.h"
#include "common/trees/folder.h"
#include "common/trees/held.h"
#include "helpers/trees/jobs.h"

#include <git2.h>

static bool held_is_named(const Held *held, const char *const *paths, bool exactly) {
    for (; *paths; paths++)
        if (path_below(held->path, *paths) && (!exactly || **paths))
            return true;
    return false;
}

static void change_add(GPtrArray *changes, const Held *held) {
    g_auto(Node) old = node_copy(&held->old);
    g_auto(Node) new = node_copy(&held->new);
    changes_add(changes, held->path, &old, &new);
    ((Change *)changes->pdata[changes->len - 1])->risk = held->reason;
}

/* Takes out those that the request's paths don't cover. */
static GPtrArray *changes_choose(GPtrArray *held, const char *const *paths) {
    GPtrArray *changes = changes_new();
    for (unsigned i = held->len; paths[0] && i-- > 0;)
        if (!held_is_named(held->pdata[i], paths, false))
            g_ptr_array_remove_index(held, i);
    for (unsigned i = 0; i < held->len; i++)
        change_add(changes, held->pdata[i]);
    return changes;
}

/* A sandbox that has kept nothing private may have no store. */
bool root_open_private_store(JobContext *job, GError **error) {
    job->folder = open(dict_string(job->request, "store"), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return true;
}

GVariant *job_held(JobContext *job, GError **error) {
    GVariant *body = job->request;
    const char *action = dict_string(body, "action");
    g_autoptr(GVariant) about = dict_child(body, "project");
    g_auto(GStrv) named = dict_strings(body, "paths");
    const char *const *paths = (const char *const *)named;
    auto_fd int out = wire_take_fd(job->message, "out");
    int store = job->folder;
    git_libgit2_init();
    umask(0);
    g_autoptr(Project) project = project_new(about);
    g_autoptr(GPtrArray) held = held_list(store, project, dict_string(about, "workspace"));
    g_autoptr(GPtrArray) changes = changes_choose(held, paths);
    g_autofree char *hash = changes_hash(changes, "");
    g_autoptr(GPtrArray) files = dicts_new();
    g_autoptr(GPtrArray) left = dicts_new();
    if (dict_has(body, "hash") && !str_equal(hash, dict_string(body, "hash"))) {
        error_format(error, ERROR_CONFLICT,
                     "the changes are no longer those that you reviewed: look at `sandboxctl diff` again");
        return NULL;
    }
    if (str_equal(action, "diff") && !patch_write(changes, out, files, error))
        return NULL;
    for (unsigned i = 0; !str_equal(action, "diff") && i < held->len; i++) {
        bool taken = str_equal(action, "discard") || dict_flag(body, "include-risky") ||
                     held_is_named(held->pdata[i], paths, true);
        dicts_add(taken ? files : left, change_describe(changes->pdata[i]));
        if (str_equal(action, "discard"))
            held_discard(store, held->pdata[i]);
        else if (taken && !dict_flag(body, "dry-run") && !held_apply(store, held->pdata[i], error))
            return NULL;
    }
    guint64 count = files->len;
    guint64 work = 0;
    for (unsigned i = 0; i < held->len; i++)
        work += held_is_work(held->pdata[i]);
    return dict_new("count", value_number(count), "work", str_equal(action, "diff") ? value_number(work) : NULL,
                    "files", files_pack(files), "held", files_pack(left), "hash", value_text(hash), NULL);
}

/* Tells a branch switch from an edit. A risky file's change is git's doing if the file was as HEAD had it at the
 * baseline, and is now as it is in the commit that HEAD has moved to, or has built on. Only the object database is
 * opened, which checks each object against its name: never the repository's settings. */
#include "common/trees/folder.h"
#include "common/trees/risk.h"
#include "common/trees/survey.h"
#include "helpers/trees/jobs.h"

#include <git2.h>

#define NEW_COMMITS_LIMIT 10000

G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_odb, git_odb_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_repository, git_repository_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_revwalk, git_revwalk_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_commit, git_commit_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_tree, git_tree_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_tree_entry, git_tree_entry_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_blob, git_blob_free)

static git_repository *objects_open(const char *common) {
    g_autofree char *path = g_build_filename(common, "objects", NULL);
    g_autoptr(git_odb) objects = NULL;
    git_repository *repository = NULL;
    if (git_odb_open(&objects, path) < 0)
        return NULL;
    /* Nothing checks the parents that a commit graph gives. */
    if (git_odb_set_commit_graph(objects, NULL) < 0)
        return NULL;
    return git_repository_wrap_odb(&repository, objects) < 0 ? NULL : repository;
}

static git_commit *commit_find(git_repository *repository, const char *text) {
    git_oid id;
    git_commit *commit = NULL;
    if (!text || git_oid_fromstr(&id, text) < 0)
        return NULL;
    return git_commit_lookup(&commit, repository, &id) < 0 ? NULL : commit;
}

/* How many of the commits on head's line of first parents no tip leads to. Where that can't be known, as in a shallow
 * clone, it is the limit. */
static unsigned new_commits_count(git_repository *repository, const git_commit *head, const char *const *tips) {
    g_autoptr(git_revwalk) walk = NULL;
    git_oid id;
    if (git_revwalk_new(&walk, repository) < 0 || git_revwalk_push(walk, git_commit_id(head)) < 0)
        return NEW_COMMITS_LIMIT;
    git_revwalk_simplify_first_parent(walk);
    for (; *tips; tips++)
        if (git_oid_fromstr(&id, *tips) == 0)
            git_revwalk_hide(walk, &id);
    for (unsigned count = 0; count < NEW_COMMITS_LIMIT; count++) {
        int result = git_revwalk_next(&id, walk);
        if (result < 0)
            return result == GIT_ITEROVER ? count : NEW_COMMITS_LIMIT;
    }
    return NEW_COMMITS_LIMIT;
}

/* The nearest commit on head's line of first parents that existed at the baseline. */
static git_commit *old_commit_find(git_repository *repository, const char *head, const char *const *tips) {
    g_autoptr(git_commit) commit = commit_find(repository, head);
    if (!commit || g_strv_contains(tips, head))
        return g_steal_pointer(&commit);
    unsigned count = new_commits_count(repository, commit, tips);
    for (unsigned i = 0; i < count; i++) {
        git_commit *parent = NULL;
        if (git_commit_parent(&parent, commit, 0) < 0)
            return NULL;
        git_commit_free(commit);
        commit = parent;
        if (g_strv_contains(tips, git_oid_tostr_s(git_commit_id(commit))))
            return g_steal_pointer(&commit);
    }
    return count < NEW_COMMITS_LIMIT ? g_steal_pointer(&commit) : NULL;
}

/* prefix is the workspace, from the top of its repository. */
static bool commit_has_state(const git_commit *commit, const char *prefix, const char *path, const char *state) {
    g_autofree char *whole = path_join(prefix, path);
    g_autoptr(git_tree) tree = NULL;
    g_autoptr(git_tree_entry) entry = NULL;
    g_autoptr(git_blob) blob = NULL;
    if (git_commit_tree(&tree, commit) < 0)
        return false;
    int found = git_tree_entry_bypath(&entry, tree, whole);
    if (found == GIT_ENOTFOUND)
        return survey_state_matches(state, path, 0, NULL, 0);
    if (found < 0 || git_blob_lookup(&blob, git_commit_owner(commit), git_tree_entry_id(entry)) < 0)
        return false;
    return survey_state_matches(state, path, (mode_t)git_tree_entry_filemode(entry), git_blob_rawcontent(blob),
                                (size_t)git_blob_rawsize(blob));
}

GVariant *job_switched(JobContext *job, GError **error) {
    g_autoptr(GVariant) about = dict_child(job->request, "project");
    if (!risks_load(about, error))
        return NULL;
    git_libgit2_init();
    g_autoptr(GVariant) git = dict_child(about, "git");
    g_autoptr(GVariant) baseline = dict_child(job->request, "baseline");
    g_auto(GStrv) tips = dict_strings(baseline, "tips");
    g_autoptr(GPtrArray) changes = dict_children(job->request, "changes");
    g_autoptr(git_repository) repository = objects_open(dict_string(git, "common"));
    if (!repository) {
        error_format(error, ERROR_FAILED, "cannot open the repository's objects");
        return NULL;
    }
    g_autoptr(git_commit) from = commit_find(repository, dict_string(baseline, "head"));
    g_autoptr(git_commit) to =
        old_commit_find(repository, dict_string(job->request, "head"), (const char *const *)tips);
    const char *prefix = dict_string(about, "workspace") + strlen(dict_string(git, "top"));
    prefix += *prefix == '/';
    g_autoptr(GPtrArray) switched = list_new();
    for (unsigned i = 0; from && to && i < changes->len; i++) {
        const char *path = dict_string(changes->pdata[i], "path");
        const char *was = dict_string(changes->pdata[i], "was");
        const char *state = dict_string(changes->pdata[i], "state");
        /* If both states fit the first commit, only permissions have changed, of which git knows nothing. */
        if (commit_has_state(from, prefix, path, was) && !commit_has_state(from, prefix, path, state) &&
            commit_has_state(to, prefix, path, state))
            list_add(switched, path);
    }
    return dict_new("switched", value_bytes_list(list_strv(switched)), NULL);
}

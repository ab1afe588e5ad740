#include "helpers/trees/git/import.h"

#include "common/trees/folder.h"
#include "helpers/trees/git/base.h"
#include "helpers/trees/git/merge-commit.h"
#include "helpers/trees/git/shadow.h"
#include "helpers/trees/git/transfer.h"
#include "helpers/trees/git/unapplied.h"
#include "helpers/trees/git/uncommitted.h"
#include "helpers/trees/jobs.h"

#define HOST_REFS "refs/remotes/" HOST_REMOTE "/"

struct Import {
    const Review *review;
    char *path;
    Repository *repository;
    GitDir *real;
    Shadow *shadow;
    GTree *branches;     /* the host's refs */
    char *theirs;        /* the host's HEAD; may be NULL */
    char *their_branch;  /* may be NULL */
    char *at;            /* the host's commit that the base has; may be NULL */
    char *ours;          /* the sandbox's HEAD; may be NULL */
    char *merge;         /* NULL unless one was made */
    bool dropped;        /* the sandbox's own commits build on at, which the user's branch lacks */
    GPtrArray *tips;     /* the host's commits that the remote branches get */
    GPtrArray *fetched;  /* the steps for the remote branches alone */
    GPtrArray *complete; /* those for everything; NULL if HEAD stays */
};

void import_free(Import *import) {
    g_free(import->path);
    g_clear_pointer(&import->repository, repository_free);
    g_clear_pointer(&import->real, gitdir_free);
    g_clear_pointer(&import->shadow, shadow_free);
    g_clear_pointer(&import->branches, g_tree_unref);
    g_free(import->theirs);
    g_free(import->their_branch);
    g_free(import->at);
    g_free(import->ours);
    g_free(import->merge);
    g_clear_pointer(&import->tips, g_ptr_array_unref);
    g_clear_pointer(&import->fetched, g_ptr_array_unref);
    g_clear_pointer(&import->complete, g_ptr_array_unref);
    g_free(import);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Import, import_free)

static const char *branch_name(const char *ref) {
    return ref && g_str_has_prefix(ref, "refs/heads/") ? ref + strlen("refs/heads/") : NULL;
}

/* As the sandbox names the host's HEAD. */
static char *their_name(const Import *import) {
    const char *name = branch_name(import->their_branch);
    return g_strconcat(HOST_REMOTE "/", name ? name : "HEAD", NULL);
}

/* A deleted branch goes first, in case a new one needs its name for a folder. */
static bool stale_refs_drop(const Import *import, GTree *present, GError **error) {
    g_autoptr(GString) orders = g_string_new(NULL);
    for (GTreeNode *node = g_tree_node_first(present); node; node = g_tree_node_next(node)) {
        const char *ref = g_tree_node_key(node);
        g_autofree char *source =
            g_str_has_prefix(ref, HOST_REFS) ? g_strconcat("refs/heads/", ref + strlen(HOST_REFS), NULL) : NULL;
        if (source && !str_equal(ref, HOST_REFS "HEAD") && !g_tree_lookup(import->branches, source))
            g_string_append_printf(orders, "delete %s\n", ref);
    }
    if (orders->len == 0)
        return true;
    return gitdir_run(import->shadow->git, STRV("update-ref", "--no-deref", "--stdin"), orders, error);
}

/* Of the branches that are not checked out, only those that have moved. */
static bool branches_fetch(const Import *import, GError **error) {
    const GitDir *git = import->shadow->git;
    g_autoptr(GTree) present = gitdir_refs(git, error);
    if (!present || !stale_refs_drop(import, present, error))
        return false;
    g_autoptr(GString) orders = g_string_new(NULL);
    GPtrArray *wanted = import->tips;
    if (import->theirs && !str_equal(g_tree_lookup(present, HOST_REFS "HEAD"), import->theirs)) {
        g_string_append_printf(orders, "update " HOST_REFS "HEAD %s\n", import->theirs);
        list_add(wanted, import->theirs);
    }
    for (GTreeNode *node = g_tree_node_first(import->branches); node; node = g_tree_node_next(node)) {
        const char *ref = g_tree_node_key(node);
        const char *name = branch_name(ref);
        if (!name || g_str_has_prefix(name, "sandbox/") || str_equal(name, "HEAD"))
            continue;
        g_autofree char *remote = g_strconcat(HOST_REFS, name, NULL);
        const char *known = g_tree_lookup(present, remote);
        if (!known && !str_equal(ref, import->their_branch))
            known = g_tree_lookup(present, ref);
        if (str_equal(known, g_tree_node_value(node)))
            continue;
        g_string_append_printf(orders, "update %s %s\n", remote, (char *)g_tree_node_value(node));
        list_add(wanted, g_tree_node_value(node));
    }
    g_autoptr(GPtrArray) hints = list_new();
    if (import->at)
        list_add(hints, import->at);
    if (wanted->len == 0)
        return true;
    if (!objects_transfer(import->real, git, wanted, hints, error))
        return false;
    return gitdir_run(git, STRV("update-ref", "--no-deref", "-m", "sandboxctl sync", "--stdin"), orders, error);
}

static bool branch_is_checked_out(const Shadow *shadow, const char *ref) {
    g_autoptr(GPtrArray) worktrees = shadow_worktrees(shadow);
    for (const char *const *worktree = list_strv(worktrees); *worktree; worktree++) {
        g_autoptr(GitDir) git = shadow_enter(shadow, *worktree);
        g_autofree char *branch = gitdir_branch(git);
        if (str_equal(branch, ref))
            return true;
    }
    return false;
}

/* The sandbox's own copy of the user's branch keeps up, so that `git rebase main` works from another. */
static bool their_branch_follow(const Import *import) {
    const GitDir *git = import->shadow->git;
    if (!import->their_branch || branch_is_checked_out(import->shadow, import->their_branch))
        return false;
    g_autofree char *tip = gitdir_commit(git, import->their_branch);
    if (tip && !gitdir_is_ancestor(git, tip, import->theirs) && !gitdir_is_ancestor(git, tip, import->at))
        return false;
    return gitdir_run(git, STRV("update-ref", "-m", "sandboxctl sync", import->their_branch, import->theirs), NULL,
                      NULL);
}

/* A sandbox with no commits of its own goes where the user has gone, to another branch too. */
static bool head_set(const Import *import, const char *target, GError **error) {
    const GitDir *git = import->shadow->git;
    g_autofree char *branch = gitdir_branch(git);
    bool follows = !import->merge && (!branch || g_tree_lookup(import->branches, branch));
    if (their_branch_follow(import) && follows)
        return gitdir_run(git, STRV("symbolic-ref", "-m", "sandboxctl sync", "HEAD", import->their_branch), NULL,
                          error);
    const char *const *attached = STRV("update-ref", "-m", "sandboxctl sync", "HEAD", target);
    const char *const *detached = STRV("update-ref", "--no-deref", "-m", "sandboxctl sync", "HEAD", target);
    return gitdir_run(git, follows && !import->their_branch ? detached : attached, NULL, error);
}

static bool conflict_add(const Import *import, GPtrArray *conflicts, const char *path, const char *reason) {
    g_autofree char *place = path ? repository_place(import->repository, &import->review->views, path) : NULL;
    const char *shown = place ? place : path ? path : *import->path ? import->path : ".";
    for (unsigned i = 0; i < conflicts->len; i++)
        if (str_equal(dict_string(conflicts->pdata[i], "path"), shown))
            return true;
    dicts_add(conflicts, dict_new("path", value_bytes(shown), "reason", value_text(reason), NULL));
    return true;
}

/* A file that the user commits is no change if the base has it already, from an earlier sync or apply. If the sandbox
 * has put that file back since, by a checkout or on purpose, its next apply would revert the commit. */
static bool reverts_refuse(const Import *import, const char *from, const char *to, GPtrArray *conflicts,
                           GError **error) {
    const Views *views = &import->review->views;
    g_autoptr(GPtrArray) entries = gitdir_compare(import->shadow->git, "diff-tree", STRV(from, to), error);
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const TreeEntry *entry = entries->pdata[i];
        g_autofree char *place = repository_place(import->repository, views, entry->path);
        if (place && !entry_has_submodule(entry) && !str_equal(entry->id[0], entry->id[1]) &&
            !project_hides_below(import->review->project, place) &&
            file_is_side(views->work.seen.fd, place, entry, 0) && file_is_side(views->work.base.fd, place, entry, 1))
            conflict_add(import, conflicts, entry->path, "you have committed a change that the sandbox has taken back");
    }
    return entries != NULL;
}

static bool head_move(Import *import, GPtrArray *conflicts, GError **error) {
    const GitDir *git = import->shadow->git;
    const char *ours = import->ours;
    bool holds_dropped =
        !gitdir_is_ancestor(git, import->at, import->theirs) && gitdir_is_ancestor(git, import->at, ours);
    if (gitdir_is_ancestor(git, import->theirs, ours) && !holds_dropped)
        return true;
    if (repository_is_busy(import->repository))
        return conflict_add(import, conflicts, NULL, "git is in the middle of a command, a merge or a rebase inside");
    bool has_own = ours && !gitdir_is_ancestor(git, ours, import->theirs) && !gitdir_is_ancestor(git, ours, import->at);
    import->dropped = has_own && holds_dropped;
    if (import->dropped)
        return conflict_add(import, conflicts, NULL,
                            "the sandbox's commits build on one that your branch no longer has, or on another branch");
    if (has_own) {
        g_autofree char *name = their_name(import);
        g_autoptr(GPtrArray) clashes = list_new();
        MergeCommit merge = {import->review, import->repository, git, ours, import->theirs, name};
        if (!merge_commit_make(&merge, &import->merge, clashes, error))
            return false;
        for (const char *const *path = list_strv(clashes); *path; path++)
            conflict_add(import, conflicts, *path, "commits on both sides changed it");
        if (!import->merge)
            return true;
    }
    const char *target = import->merge ? import->merge : import->theirs;
    g_autofree char *tree = gitdir_tree(git, ours);
    if (!gitdir_run(git, STRV("read-tree", "-m", "-i", tree, target), NULL, NULL))
        return conflict_add(import, conflicts, NULL, "your commits change a file that has staged changes inside");
    if (!reverts_refuse(import, tree, target, conflicts, error) || !head_set(import, target, error))
        return false;
    import->complete = shadow_changes(import->shadow, error);
    return import->complete != NULL;
}

/* The sandbox's .git could name any git folder of the project, also a hidden one. */
static bool import_is_allowed(const Import *import) {
    const Repository *repository = import->repository;
    if (!*import->path)
        return true;
    return import->real->work_tree &&
           (repository->tree->is_git || !project_hides_below(import->review->project, repository->folder));
}

bool import_plan(const Review *review, const char *path, GPtrArray *histories, GPtrArray *conflicts, Import **result,
                 GError **error) {
    g_autoptr(Import) import = g_new0(Import, 1);
    *import = (Import){review, g_strdup(path), history_repository(review, path), .tips = list_new()};
    import->real = import->repository ? repository_open_real(import->repository) : NULL;
    if (!import->real || !import_is_allowed(import))
        return true;
    g_autoptr(GError) failure = NULL;
    import->branches = gitdir_refs(import->real, &failure);
    /* Without git, the user has made no commit. */
    if (!import->branches) {
        if (!error_is(failure, ERROR_UNSUPPORTED))
            return error_move(error, &failure);
        return true;
    }
    import->shadow = shadow_open(import->repository, &import->repository->tree->seen, error);
    if (!import->shadow)
        return false;
    import->theirs = gitdir_commit(import->real, "HEAD");
    import->their_branch = gitdir_branch(import->real);
    import->ours = gitdir_commit(import->shadow->git, "HEAD");
    import->at = base_commit(import->repository, histories, path);
    if (!branches_fetch(import, error) || !(import->fetched = shadow_changes(import->shadow, error)))
        return false;
    if (import->theirs && !str_equal(import->theirs, import->at) && !head_move(import, conflicts, error))
        return false;
    *result = g_steal_pointer(&import);
    return true;
}

static bool steps_store(const Import *import, GPtrArray *steps, GError **error) {
    const Repository *repository = import->repository;
    g_autofree char *path = repository_real_path(repository);
    auto_fd int folder = tree_open(repository->tree->writable, repository->folder, O_RDONLY | O_DIRECTORY);
    if (folder < 0)
        return path_error("write", repository->folder, error);
    auto_fd int real = real_open(path, error);
    if (real < 0)
        return false;
    if (!large_files_transfer(real, folder, error))
        return false;
    return shadow_store(repository, steps, error);
}

bool import_store(const Import *import, bool whole, GPtrArray *histories, GPtrArray *brought, GPtrArray *marks,
                  GError **error) {
    if (!steps_store(import, whole && import->complete ? import->complete : import->fetched, error))
        return false;
    /* The remote branches don't show that the project has a commit, since an undo can take it away again. */
    for (const char *const *tip = list_strv(import->tips); *tip; tip++)
        g_ptr_array_add(marks, g_strconcat(MARK_FETCHED, *tip, NULL));
    if (!import->theirs || str_equal(import->theirs, import->at))
        return true;
    history_note(histories, import->path, import->at, import->theirs, whole);
    g_autofree char *name = their_name(import);
    const char *action = !whole || !import->complete ? "fetched" : import->merge ? "merged" : "moved";
    dicts_add(brought, dict_new("branch", value_text(name), "id", value_text(import->theirs), "action",
                                value_text(action), "dropped", value_text(import->dropped ? import->at : NULL),
                                "repository", value_bytes(*import->path ? import->path : NULL), NULL));
    g_auto(GStrv) known = dict_strings(import->review->request, "known-commits");
    if (whole && import->merge && g_strv_contains((const char *const *)known, import->ours))
        list_add(marks, import->merge);
    return true;
}

#include "helpers/trees/git/merge-commit.h"

#include "helpers/trees/git/uncommitted.h"

/* If the base has the sandbox's committed version, that was applied, and the user's commit has gone on from it. */
static bool entry_was_applied(const MergeCommit *merge, const TreeEntry *entry) {
    const Views *views = &merge->review->views;
    g_autofree char *place = repository_place(merge->repository, views, entry->path);
    if (!place || entry_has_submodule(entry))
        return false;
    return file_is_side(views->work.base.fd, place, entry, 0);
}

/* The tree with the user's version of each conflicted path that was applied. The others are added to conflicts. */
static char *tree_settle(const MergeCommit *merge, GPtrArray *answer, GPtrArray *conflicts, GError **error) {
    g_autoptr(GPtrArray) entries = gitdir_compare(merge->git, "diff-tree", STRV(merge->ours, merge->theirs), error);
    if (!entries)
        return NULL;
    g_autofree char *tree = g_ptr_array_steal_index(answer, 0);
    for (unsigned i = entries->len; i-- > 0;) {
        const TreeEntry *entry = entries->pdata[i];
        unsigned index = 0;
        if (g_ptr_array_find_with_equal_func(answer, entry->path, g_str_equal, &index) &&
            entry_was_applied(merge, entry))
            g_ptr_array_remove_index(answer, index);
        else
            g_ptr_array_remove_index_fast(entries, i);
    }
    for (const char *const *path = list_strv(answer); *path; path++)
        list_add(conflicts, *path);
    g_autoptr(GitDir) spare = gitdir_with_spare_index(merge->git);
    if (!gitdir_run(spare, STRV("read-tree", tree), NULL, error) || !gitdir_stage(spare, entries, 1, error))
        return NULL;
    return gitdir_ask(spare, STRV("write-tree"), error);
}

/* It is in the name of whoever made the sandbox's last commit. */
static char *commit_make(const MergeCommit *merge, const char *tree, GError **error) {
    g_autoptr(GPtrArray) variables = gitdir_list(
        merge->git,
        STRV("log", "-1",
             "--format=GIT_AUTHOR_NAME=%cn%nGIT_AUTHOR_EMAIL=%ce%nGIT_COMMITTER_NAME=%cn%nGIT_COMMITTER_EMAIL=%ce",
             merge->ours, "--"),
        NULL, '\n', error);
    if (!variables)
        return NULL;
    g_autoptr(GitDir) git = gitdir_new(merge->git->path, NULL, true);
    g_autofree char *message = g_strconcat("Merge ", merge->their_name, NULL);
    git->variables = variables->len == 4 ? g_strdupv((char **)list_strv(variables)) : NULL;
    return gitdir_ask(git, STRV("commit-tree", "-m", message, "-p", merge->ours, "-p", merge->theirs, tree), error);
}

bool merge_commit_make(const MergeCommit *merge, char **id, GPtrArray *conflicts, GError **error) {
    g_autoptr(GitDir) git = gitdir_new(merge->git->path, NULL, true);
    git->lenient = true;
    /* The tree, and then the paths in conflict. */
    g_autoptr(GPtrArray) answer = gitdir_list(git,
                                              STRV("merge-tree", "--write-tree", "-z", "--name-only", "--no-messages",
                                                   "--allow-unrelated-histories", merge->ours, merge->theirs),
                                              NULL, '\0', error);
    if (!answer)
        return false;
    if (answer->len == 0)
        return error_set(error, ERROR_FAILED, "git cannot merge your commits with the sandbox's");
    g_autofree char *tree =
        answer->len == 1 ? g_strdup(answer->pdata[0]) : tree_settle(merge, answer, conflicts, error);
    if (!tree || conflicts->len > 0)
        return tree != NULL;
    *id = commit_make(merge, tree, error);
    return *id != NULL;
}

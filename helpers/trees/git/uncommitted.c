#include "helpers/trees/git/uncommitted.h"

#include "common/trees/folder.h"

#define FIXED_DATES STRV("GIT_AUTHOR_DATE=@0 +0000", "GIT_COMMITTER_DATE=@0 +0000")

bool file_is_blob(int top, const char *path, const char *id) {
    g_auto(Node) node = {0};
    if (!node_load(top, path, &node, NULL) || !node_is_leaf(&node))
        return false;
    g_autoptr(GChecksum) sum = g_checksum_new(strlen(id) == 64 ? G_CHECKSUM_SHA256 : G_CHECKSUM_SHA1);
    g_autofree char *header = g_strdup_printf("blob %zu", node_size(&node));
    g_checksum_update(sum, (const guchar *)header, (gssize)strlen(header) + 1);
    return node_sum(&node, sum) && str_equal(g_checksum_get_string(sum), id);
}

bool file_is_side(int top, const char *path, const TreeEntry *entry, int side) {
    if (entry->mode[side] != 0)
        return file_is_blob(top, path, entry->id[side]);
    g_auto(Node) node = {0};
    return node_load(top, path, &node, NULL) && node.mode == 0;
}

/* Absolute; NULL if it isn't known. */
static char *top_find(const Worktree *worktree) {
    const Repository *repository = worktree->repository;
    if (str_equal(worktree->name, repository->own))
        return g_strdup(repository->work_tree);
    g_autofree char *own = g_build_path("/", ".", repository->folder, worktree->name, NULL);
    g_autofree char *file = path_join(own, "gitdir");
    g_autofree char *real = g_build_filename(repository->tree->real, own, NULL);
    g_autoptr(GString) text = *worktree->name ? tree_read(repository->tree->seen.fd, file, PATH_MAX) : NULL;
    g_autofree char *pointer = text ? g_canonicalize_filename(g_strchomp(text->str), real) : NULL;
    return pointer ? g_path_get_dirname(pointer) : NULL;
}

static bool diff_leaves_out(const Review *review, const char *place) {
    if (!view_has(review->views.work.seen.fd, place, ".git") || view_has(review->views.work.base.fd, place, ".git"))
        return false;
    g_autofree char *path = g_strdup(place);
    for (char *end = path + strlen(path); end && *path; end = strrchr(path, '/')) {
        *end = '\0';
        if (project_ignores(review->project, review->views.work.seen.fd, "", path, true))
            return true;
    }
    return false;
}

static bool index_commit(const Worktree *worktree, const GitDir *git, const char *message, char **id, GError **error) {
    g_autofree char *tree = gitdir_ask(git, STRV("write-tree", "--missing-ok"), error);
    if (!tree)
        return false;
    g_autofree char *parent = gitdir_tree(git, worktree->head);
    g_autoptr(GPtrArray) entries = gitdir_compare(git, "diff-tree", STRV(parent, tree), error);
    if (!entries || entries->len == 0)
        return entries != NULL;
    g_autoptr(GitDir) dated = gitdir_new(git->path, NULL, true);
    dated->variables = g_strdupv((char **)FIXED_DATES);
    *id = gitdir_ask(dated, STRV("commit-tree", "-m", message, tree, worktree->head ? "-p" : NULL, worktree->head),
                     error);
    return *id != NULL;
}

static bool files_save(const Worktree *worktree, const char *place, char **id, GError **error) {
    const Review *review = worktree->review;
    g_autofree char *top = g_build_filename(review->views.work.seen.path, place, NULL);
    g_autoptr(GitDir) git = gitdir_new(worktree->git->path, top, true);
    g_autoptr(GPtrArray) paths = gitdir_list(
        git, STRV("ls-files", "-z", "--modified", "--deleted", "--others", "--exclude-standard"), NULL, '\0', error);
    if (!paths)
        return false;
    g_autoptr(GString) input = g_string_new(NULL);
    for (const char *const *path = list_strv(paths); *path; path++) {
        g_autofree char *whole = path_join(place, *path);
        auto_fd int folder = tree_open(review->views.work.seen.fd, whole, O_PATH | O_DIRECTORY);
        /* A folder is a repository in its own right. */
        if (folder < 0)
            g_string_append_len(input, *path, (gssize)strlen(*path) + 1);
    }
    const char *const *storing = STRV("update-index", "--add", "--remove", "--replace", "-z", "--stdin");
    const char *const *naming = STRV("update-index", "--add", "--remove", "--replace", "--info-only", "-z", "--stdin");
    if (!gitdir_run(git, review->exports ? storing : naming, input, error))
        return false;
    return index_commit(worktree, git, "Uncommitted work", id, error);
}

/* Keeps the entries whose contents are in no file, and were not staged by the user before the copy. */
static bool staged_sift(const Worktree *worktree, const char *top, GPtrArray *entries, GError **error) {
    const Views *views = &worktree->review->views;
    Repository located = {.work_tree = (char *)top};
    g_autoptr(GPtrArray) ids = list_new();
    for (unsigned i = entries->len; i-- > 0;) {
        const TreeEntry *entry = entries->pdata[i];
        g_autofree char *place = repository_place(&located, views, entry->path);
        bool has_contents = entry->mode[1] != 0 && entry->mode[1] != MODE_GITLINK;
        if (has_contents && !(place && file_is_blob(views->work.seen.fd, place, entry->id[1])))
            list_add(ids, entry->id[1]);
        else
            g_ptr_array_remove_index_fast(entries, i);
    }
    g_autoptr(GPtrArray) old = worktree->base && ids->len > 0 ? gitdir_filter(worktree->base, ids, error) : list_new();
    for (unsigned i = entries->len; old && i-- > 0;)
        if (list_has(old, ((TreeEntry *)entries->pdata[i])->id[1]))
            g_ptr_array_remove_index_fast(entries, i);
    return old != NULL;
}

static bool staged_save(const Worktree *worktree, const char *top, char **id, GError **error) {
    if (!repository_has_written(worktree->repository, "objects"))
        return true;
    g_autofree char *tree = gitdir_tree(worktree->git, worktree->head);
    g_autoptr(GPtrArray) entries =
        gitdir_compare(worktree->git, "diff-index", STRV("--cached", "--ita-invisible-in-index", tree), error);
    if (!entries || !staged_sift(worktree, top, entries, error))
        return false;
    if (entries->len == 0)
        return true;
    g_autoptr(GitDir) spare = gitdir_with_spare_index(worktree->git);
    if (!gitdir_run(spare, STRV("read-tree", tree), NULL, error))
        return false;
    if (!gitdir_stage(spare, entries, 1, error))
        return false;
    return index_commit(worktree, spare, "Staged work", id, error);
}

bool uncommitted_save(const Worktree *worktree, char **id, bool *whole, GError **error) {
    const Views *views = &worktree->review->views;
    g_autofree char *top = top_find(worktree);
    const char *place = NULL;
    *whole = top && views_locate(views, top, &place) == &views->work && diff_leaves_out(worktree->review, place);
    return *whole ? files_save(worktree, place, id, error) : staged_save(worktree, top, id, error);
}

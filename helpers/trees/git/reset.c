#include "helpers/trees/git/reset.h"

#include "common/trees/folder.h"
#include "helpers/trees/git/base.h"
#include "helpers/trees/git/unapplied.h"

#define MERGE_NAMES STRV("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")

typedef struct {
    Repository *repository;
    GPtrArray *steps;
} Reset;

static void reset_free(void *data) {
    Reset *reset = data;
    repository_free(reset->repository);
    g_ptr_array_unref(reset->steps);
    g_free(reset);
}

/* The last commit before the unapplied ones that has the base's, which is at. NULL if there is none. */
static char *target_find(const Unapplied *unapplied, const char *at) {
    const GitDir *git = unapplied->shadow->git;
    g_autoptr(GString) input = g_string_new(unapplied->elsewhere->str);
    g_string_append_printf(input, "%s\n", unapplied->head);
    g_autoptr(GPtrArray) commits = gitdir_list(
        git, STRV("rev-list", "--boundary", "--topo-order", "--ignore-missing", "--stdin"), input, '\n', NULL);
    if (commits && commits->len == 0 && (!at || gitdir_is_ancestor(git, at, unapplied->head)))
        return g_strdup(unapplied->head);
    for (unsigned i = 0; commits && i < commits->len; i++) {
        const char *line = commits->pdata[i];
        if (line[0] == '-' && (!at || gitdir_is_ancestor(git, at, line + 1)))
            return g_strdup(line + 1);
    }
    return g_strdup(at);
}

static bool head_reset(const Unapplied *unapplied, const GitDir *git, const char *target) {
    if (str_equal(target, unapplied->head))
        return true;
    if (target)
        return gitdir_run(git, STRV("update-ref", "-m", "sandboxctl discard", "HEAD", target), NULL, NULL);
    return unapplied->branch && gitdir_run(git, STRV("update-ref", "-d", unapplied->branch), NULL, NULL);
}

static GPtrArray *steps_find(const Unapplied *unapplied, const char *at) {
    g_autofree char *target = unapplied->head ? target_find(unapplied, at) : g_strdup(at);
    /* The search's own shadow has got commits of what is staged. */
    const Repository *repository = unapplied->repository;
    g_autoptr(Shadow) shadow = shadow_open(repository, &repository->tree->seen, NULL);
    if (!shadow || !head_reset(unapplied, shadow->git, target))
        return NULL;
    const char *const *to_target = STRV("read-tree", "--reset", "-i", target);
    if (!gitdir_run(shadow->git, target ? to_target : STRV("read-tree", "--empty"), NULL, NULL))
        return NULL;
    return shadow_changes(shadow, NULL);
}

/* The next commit would end a merge that was begun inside, with the discarded commits as its parent. */
static void merge_drop(const Repository *repository, GPtrArray *steps) {
    const Tree *tree = repository->tree;
    for (const char *const *name = MERGE_NAMES; *name; name++) {
        g_autofree char *path = path_join(repository->own, *name);
        if (view_has(tree->seen.fd, repository->folder, path) && !view_has(tree->base.fd, repository->folder, path))
            changes_add(steps, path, &(Node){S_IFREG}, &(Node){0});
    }
}

static void reset_add(const Review *review, const char *path, GPtrArray *resets) {
    Repository *repository = history_repository(review, path);
    if (!repository)
        return;
    if (!repository_has_written(repository, "")) {
        repository_free(repository);
        return;
    }
    g_autoptr(GPtrArray) histories = dict_children(review->request, "histories");
    g_autoptr(Unapplied) unapplied = unapplied_new(review, repository);
    g_autofree char *at = base_commit(repository, histories, path);
    GPtrArray *steps = unapplied->shadow ? steps_find(unapplied, at) : NULL;
    if (!steps)
        return;
    merge_drop(repository, steps);
    g_ptr_array_add(resets, g_memdup2(&(Reset){history_repository(review, path), steps}, sizeof(Reset)));
}

GPtrArray *resets_plan(const Review *review) {
    GPtrArray *resets = g_ptr_array_new_with_free_func(reset_free);
    GPtrArray *nested = review->found.work_trees;
    if (review->paths[0])
        return resets;
    /* A work tree that was made inside has no commit to go back to. */
    for (const char *const *path = list_strv(nested); *path; path++)
        if (view_has(review->views.work.base.fd, *path, ".git"))
            reset_add(review, *path, resets);
    reset_add(review, "", resets);
    return resets;
}

static bool resets_cover(GPtrArray *resets, const Repository *repository) {
    for (unsigned i = 0; i < resets->len; i++) {
        const Repository *other = ((Reset *)resets->pdata[i])->repository;
        if (other->tree == repository->tree && str_equal(other->folder, repository->folder) &&
            str_equal(other->own, repository->own))
            return true;
    }
    return false;
}

GPtrArray *resets_mark_rest(const Review *review, GPtrArray *resets, GPtrArray *all) {
    GPtrArray *marks = list_new();
    for (unsigned i = 0; !review->paths[0] && i < all->len; i++) {
        const Unapplied *unapplied = all->pdata[i];
        for (unsigned j = 0; j < unapplied->works->len; j++) {
            const Work *work = unapplied->works->pdata[j];
            if (!work->current || !resets_cover(resets, unapplied->repository))
                g_ptr_array_add(marks, work_discard_mark(work));
        }
    }
    return marks;
}

bool resets_store(GPtrArray *resets, GError **error) {
    for (unsigned i = 0; i < resets->len; i++) {
        const Reset *reset = resets->pdata[i];
        if (!shadow_store(reset->repository, reset->steps, error))
            return false;
    }
    return true;
}

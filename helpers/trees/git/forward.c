#include "helpers/trees/git/forward.h"

#include "common/base/text.h"
#include "common/trees/folder.h"
#include "helpers/trees/git/base.h"
#include "helpers/trees/git/uncommitted.h"
#include "helpers/trees/jobs.h"

#include <linux/openat2.h>

#define SUBMODULE_DEPTH 16
#define UNSHOWN_NAMED 10

typedef struct {
    const GitDir *git;
    const char *path;
    const char *head; /* may be NULL */
    const char *target;
    unsigned depth; /* 0 unless it follows a superproject */
} Move;

static bool stays(const Forward *forward, const Move *move, const char *reason) {
    g_autofree char *shown = text_quote(move->path);
    g_ptr_array_add(forward->notices,
                    g_strdup_printf("%s%s has not moved: %s", *move->path ? "the checkout in " : "your branch",
                                    *move->path ? shown : "", reason));
    return true;
}

/* The user may have switched to an older branch than the one that the sandbox began on. */
static bool target_has_other_branch(const Move *move) {
    g_autofree char *span = g_strconcat(move->head ? move->head : "", move->head ? ".." : "", move->target, NULL);
    g_autofree char *all = gitdir_ask(move->git, STRV("rev-list", "--count", span, "--"), NULL);
    g_autofree char *fresh = gitdir_ask(
        move->git, STRV("rev-list", "--count", span, "--not", "--exclude=sandbox/*", "--branches", "--"), NULL);
    return !str_equal(all, fresh);
}

/* The entries whose files are already as the target has them, as after a plain apply, and have nothing staged. */
static GPtrArray *ready_find(const Move *move, const char *tree) {
    g_autoptr(GitDir) spare = gitdir_with_spare_index(move->git);
    g_autoptr(GPtrArray) entries = gitdir_compare(move->git, "diff-tree", STRV(tree, move->target), NULL);
    if (!entries || !gitdir_stage(spare, entries, 1, NULL))
        return NULL;
    g_autoptr(GPtrArray) differing = gitdir_list(spare, STRV("ls-files", "-z", "--modified"), NULL, '\0', NULL);
    g_autoptr(GPtrArray) staged =
        gitdir_list(move->git, STRV("diff-index", "--cached", "--name-only", "-z", tree, "--"), NULL, '\0', NULL);
    if (!differing || !staged)
        return NULL;
    for (unsigned i = entries->len; i-- > 0;) {
        const TreeEntry *entry = entries->pdata[i];
        if (entry->mode[1] == 0 || list_has(differing, entry->path) || list_has(staged, entry->path))
            g_ptr_array_remove_index_fast(entries, i);
    }
    return g_steal_pointer(&entries);
}

/* Neither command overwrites a file that has changes, or one that git doesn't track. */
static bool files_move(const Move *move, GError **error) {
    bool ahead = !move->head || gitdir_is_ancestor(move->git, move->head, move->target);
    const char *const *merge = STRV("merge", "--quiet", "--ff-only", "--no-overwrite-ignore", move->target);
    const char *const *checkout = STRV("checkout", "--quiet", "--detach", "--no-overwrite-ignore", move->target);
    if (gitdir_run(move->git, ahead ? merge : checkout, NULL, NULL))
        return true;
    g_autofree char *tree = gitdir_tree(move->git, move->head);
    g_autoptr(GPtrArray) ready = ready_find(move, tree);
    bool staged = ready && ready->len > 0 && gitdir_stage(move->git, ready, 1, NULL);
    if (gitdir_run(move->git, ahead ? merge : checkout, NULL, error))
        return true;
    if (staged)
        gitdir_stage(move->git, ready, 0, NULL);
    return false;
}

/* The files that the move would write although the diff has nothing for them: an edit of the user's, say, that the
 * sandbox has committed and the user has taken back. */
static GPtrArray *unshown_find(const Forward *forward, const Move *move, GPtrArray *entries) {
    const Views *views = &forward->review->views;
    Repository located = {.work_tree = move->git->work_tree};
    auto_fd int real = real_open(views->work.real, NULL);
    GPtrArray *unshown = list_new();
    for (unsigned i = 0; i < entries->len && unshown->len <= UNSHOWN_NAMED; i++) {
        const TreeEntry *entry = entries->pdata[i];
        g_autofree char *place = repository_place(&located, views, entry->path);
        g_auto(Node) base = {0};
        g_auto(Node) seen = {0};
        if (!place || entry_has_submodule(entry) || !node_load(views->work.base.fd, place, &base, NULL) ||
            !node_load(views->work.seen.fd, place, &seen, NULL))
            continue;
        if (node_equal(&base, &seen) && !file_is_side(real, place, entry, 1))
            g_ptr_array_add(unshown, text_quote(place));
    }
    return unshown;
}

static void unshown_tell(const Forward *forward, GPtrArray *unshown) {
    bool more = unshown->len > UNSHOWN_NAMED;
    g_ptr_array_set_size(unshown, (int)MIN(unshown->len, UNSHOWN_NAMED));
    g_autofree char *names = g_strjoinv(", ", (char **)list_strv(unshown));
    if (unshown->len > 0)
        g_ptr_array_add(forward->notices,
                        g_strdup_printf("the commits also changed files that the diff did not list: %s%s; `sandboxctl "
                                        "undo` takes the apply back",
                                        names, more ? " and more" : ""));
}

static bool checkout_move(const Forward *forward, const Move *move, GError **error);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by SUBMODULE_DEPTH */
static bool submodule_follow(const Forward *forward, const Move *parent, const TreeEntry *entry, GError **error) {
    Repository located = {.work_tree = parent->git->work_tree};
    g_autofree char *place = repository_place(&located, &forward->review->views, entry->path);
    g_autofree char *top = g_build_filename(parent->git->work_tree, entry->path, NULL);
    g_autofree char *marker = g_build_filename(top, ".git", NULL);
    auto_fd int present = file_open(AT_FDCWD, marker, O_PATH, RESOLVE_NO_SYMLINKS);
    if (!place || present < 0 || parent->depth >= SUBMODULE_DEPTH)
        return true;
    g_autoptr(GitDir) git = gitdir_new(marker, top, false);
    g_autofree char *head = gitdir_commit(git, "HEAD");
    g_autofree char *target = gitdir_commit(git, entry->id[1]);
    Move move = {git, place, head, entry->id[1], parent->depth + 1};
    if (!target)
        return stays(forward, &move, "it lacks the commit; `git submodule update` fetches that");
    if (str_equal(head, target))
        return true;
    if (head && !str_equal(head, entry->id[0]) && !gitdir_is_ancestor(git, head, target))
        return stays(forward, &move, "it has commits of yours");
    return checkout_move(forward, &move, error);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by SUBMODULE_DEPTH */
static bool checkout_move(const Forward *forward, const Move *move, GError **error) {
    g_autoptr(GPtrArray) waiting = list_new();
    Judge judge = {forward->review, move->git, move->git->work_tree, waiting, forward->held};
    unsigned earlier = forward->held->len;
    if (!dict_flag(forward->review->request, "include-risky") &&
        !commits_judge_span(&judge, move->head, move->target, error))
        return false;
    if (forward->held->len > earlier)
        return stays(forward, move, "that would change risky files");
    g_autofree char *tree = gitdir_tree(move->git, move->head);
    g_autoptr(GPtrArray) entries = gitdir_compare(move->git, "diff-tree", STRV(tree, move->target), error);
    if (!entries)
        return false;
    g_autoptr(GPtrArray) unshown = unshown_find(forward, move, entries);
    g_autoptr(GError) refusal = NULL;
    if (!files_move(move, &refusal))
        return stays(forward, move, refusal->message);
    unshown_tell(forward, unshown);
    g_autofree char *branch = gitdir_branch(move->git);
    dicts_add(forward->moved,
              dict_new("branch", value_text(branch ? branch + strlen("refs/heads/") : "HEAD"), "id",
                       value_text(move->target), "repository", value_bytes(*move->path ? move->path : NULL), NULL));
    if (!base_move(forward->review, move->git, move->head, move->target, error))
        return false;
    history_note(forward->histories, move->path, move->head, move->target, true);

    for (unsigned i = 0; i < entries->len; i++) {
        const TreeEntry *entry = entries->pdata[i];
        if (entry->mode[1] == MODE_GITLINK && !submodule_follow(forward, move, entry, error))
            return false;
    }
    return true;
}

bool branch_forward(const Forward *forward, const GitDir *git, const char *path, const char *target, GError **error) {
    g_autofree char *head = gitdir_commit(git, "HEAD");
    g_autofree char *branch = gitdir_branch(git);
    Move move = {git, path, head, target, 0};
    if (gitdir_is_ancestor(git, target, head))
        return true;
    if (!branch)
        return stays(forward, &move, "no branch is checked out");
    if (head && !gitdir_is_ancestor(git, head, target))
        return stays(forward, &move,
                     "it has commits that the sandbox lacks; merge the sandbox's branch, or `sync` and apply again");
    if (target_has_other_branch(&move))
        return stays(forward, &move, "the sandbox's commits build on another branch of yours");
    return checkout_move(forward, &move, error);
}

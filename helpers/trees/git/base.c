#include "helpers/trees/git/base.h"

#include "common/trees/folder.h"
#include "helpers/trees/git/shadow.h"
#include "helpers/trees/jobs.h"
#include "helpers/trees/steps.h"

#define SEEN_LIMIT 64

Repository *history_repository(const Review *review, const char *path) {
    return *path ? repository_at(&review->views, path) : repository_of_project(&review->views, review->about);
}

int history_index(GPtrArray *histories, const char *path) {
    for (unsigned i = 0; i < histories->len; i++)
        if (str_equal(dict_string(histories->pdata[i], "path"), path))
            return (int)i;
    return -1;
}

Shadow *base_open(const Repository *repository) {
    return repository_is_old(repository) ? shadow_open(repository, &repository->tree->base, NULL) : NULL;
}

char *base_commit(const Repository *repository, GPtrArray *histories, const char *path) {
    int index = history_index(histories, path);
    if (index >= 0 && dict_has(histories->pdata[index], "at"))
        return g_strdup(dict_string(histories->pdata[index], "at"));
    g_autoptr(Shadow) base = base_open(repository);
    return base ? gitdir_commit(base->git, "HEAD") : NULL;
}

void history_note(GPtrArray *histories, const char *path, const char *first, const char *commit, bool reached) {
    int index = history_index(histories, path);
    if (index < 0 && str_equal(first, commit))
        return;
    g_autoptr(GVariant) history = index < 0 ? NULL : g_ptr_array_steal_index(histories, (unsigned)index);
    g_auto(GStrv) earlier = dict_strings(history, "seen");
    g_autoptr(GPtrArray) seen = list_new();
    if (!history && first)
        list_add(seen, first);
    for (char **id = earlier; *id; id++)
        if (!str_equal(*id, commit))
            list_add(seen, *id);
    list_add(seen, commit);
    if (seen->len > SEEN_LIMIT)
        g_ptr_array_remove_index(seen, 1);
    const char *at = reached ? commit : history ? dict_string(history, "at") : first;
    dicts_add(histories,
              dict_new("path", value_bytes(path), "seen", value_texts(list_strv(seen)), "at", value_text(at), NULL));
}

static bool node_fits(int view, const char *place, const Node *committed, Node *node) {
    return node_load(view, place, node, NULL) && node_has_same_data(node, committed) &&
           (node->mode & (S_IFMT | S_IXUSR)) == (committed->mode & (S_IFMT | S_IXUSR));
}

/* A commit knows only one permission bit, so the others come from the sandbox's file or the project's if that is the
 * same, and otherwise stay as they are. */
static bool step_add(const Review *review, int checkout, int real, const char *path, const char *place,
                     GPtrArray *steps, GError **error) {
    g_auto(Node) none = {0};
    g_auto(Node) committed = {0};
    g_auto(Node) seen = {0};
    g_auto(Node) present = {0};
    g_auto(Node) old = {0};
    if (!node_load(checkout, path, &committed, error))
        return false;
    if (!node_is_leaf(&committed))
        committed.mode = 0;
    else if (node_fits(review->views.work.seen.fd, place, &committed, &seen))
        committed.mode = seen.mode;
    else if (node_fits(real, place, &committed, &present))
        committed.mode = present.mode;
    else if (node_load(review->views.work.base.fd, place, &old, NULL) &&
             (old.mode & (S_IFMT | S_IXUSR)) == (committed.mode & (S_IFMT | S_IXUSR)))
        committed.mode = old.mode;
    changes_add(steps, place, &none, &committed);
    return true;
}

/* A commit has no folders, so a new one gets the sandbox's permissions. */
static void folders_add(const Review *review, const char *place, GHashTable *added, GPtrArray *steps) {
    for (const char *slash = place; (slash = strchr(slash, '/')); slash++) {
        char *path = g_strndup(place, (size_t)(slash - place));
        g_auto(Node) old = {0};
        g_auto(Node) new = {0};
        if (g_hash_table_add(added, path) && node_load(review->views.work.base.fd, path, &old, NULL) && old.mode == 0 &&
            node_load(review->views.work.seen.fd, path, &new, NULL) && S_ISDIR(new.mode))
            changes_add(steps, path, &old, &new);
    }
}

static bool files_move(const Review *review, const GitDir *git, const char *from, const char *to, GError **error) {
    g_autofree char *tree = gitdir_tree(git, from);
    g_autoptr(GPtrArray) entries = gitdir_compare(git, "diff-tree", STRV(tree, to), error);
    g_autoptr(GitDir) spare = gitdir_with_spare_index(git);
    g_autofree char *folder = scratch_path("checkout");
    g_autofree char *prefix = g_strconcat("--prefix=", folder, "/", NULL);
    if (mkdir(folder, 0700) < 0)
        return error_errno(error, "cannot make a scratch folder");
    /* git writes the files, so that they pass through the user's filters. */
    if (!entries || !gitdir_stage(spare, entries, 1, error) ||
        !gitdir_run(spare, STRV("checkout-index", "--all", prefix), NULL, error))
        return false;
    auto_fd int checkout = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_fd int real = real_open(review->views.work.real, NULL);
    g_autoptr(GPtrArray) steps = changes_new();
    g_autoptr(GHashTable) folders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Repository located = {.work_tree = git->work_tree};
    for (unsigned i = 0; i < entries->len; i++) {
        const TreeEntry *entry = entries->pdata[i];
        g_autofree char *place = repository_place(&located, &review->views, entry->path);
        if (!place || !*place || entry_has_submodule(entry) || project_hides_below(review->project, place))
            continue;
        if (entry->mode[1] != 0)
            folders_add(review, place, folders, steps);
        if (!step_add(review, checkout, real, entry->path, place, steps, error))
            return false;
    }
    return steps_play(steps, review->views.next, STEPS_FORCE, NULL, error);
}

bool base_move(const Review *review, const GitDir *git, const char *from, const char *to, GError **error) {
    mode_t mask = umask(022);
    bool moved = files_move(review, git, from, to, error);
    umask(mask);
    return moved;
}

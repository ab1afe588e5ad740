#include "helpers/trees/git/base.h"

#include "common/trees/folder.h"
#include "helpers/trees/git/shadow.h"
#include "helpers/trees/jobs.h"
#include "helpers/trees/steps.h"

#define SEEN_LIMIT 64

Repository *history_repository(const Review *review, const char *path) {
    return *path ? repository_at(&review->views, path) : repository_of_project(&review->views, review->about);
}

static int history_index(GPtrArray *histories, const char *path) {
    for (unsigned i = 0; i < histories->len; i++)
        if (str_equal(dict_string(histories->pdata[i], "path"), path))
            return (int)i;
    return -1;
}

static Shadow *base_open(const Repository *repository) {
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

/* Whether HEAD is on the branch that the sandbox began on, or on one that it made from there. */
static bool branch_is_its_own(const Shadow *shadow, const Shadow *base) {
    g_autofree char *branch = gitdir_branch(shadow->git);
    g_autofree char *first_branch = gitdir_branch(base->git);
    g_autofree char *known = branch ? gitdir_commit(base->git, branch) : NULL;
    if (!branch || known)
        return str_equal(branch, first_branch);
    g_autofree char *first = gitdir_commit(base->git, "HEAD");
    g_autoptr(GPtrArray) tips =
        gitdir_list(shadow->git, STRV("rev-list", "--walk-reflogs", branch, "--"), NULL, '\n', NULL);
    return tips && tips->len > 0 && gitdir_is_ancestor(shadow->git, first, tips->pdata[tips->len - 1]);
}

/* The commit of the frozen copy that the sandbox has gone to, or builds on. NULL if it only rewrites its own branch,
 * which counts as its change. */
static char *older_find(const Repository *repository, const Shadow *shadow, const char *head) {
    g_autoptr(Shadow) base = base_open(repository);
    g_autoptr(GPtrArray) tips = list_new();
    if (!base || !shadow_collect_tips(base, tips, NULL))
        return NULL;
    g_autoptr(GString) input = g_string_new(NULL);
    g_string_printf(input, "%s\n", head);
    for (const char *const *tip = list_strv(tips); *tip; tip++)
        g_string_append_printf(input, "^%s\n", *tip);
    g_autoptr(GPtrArray) own =
        gitdir_list(shadow->git, STRV("rev-list", "--first-parent", "--ignore-missing", "--stdin"), input, '\n', NULL);
    if (!own || (own->len > 0 && branch_is_its_own(shadow, base)))
        return NULL;
    g_autofree char *name = own->len > 0 ? g_strconcat(own->pdata[own->len - 1], "^", NULL) : g_strdup(head);
    g_autofree char *commit = gitdir_commit(shadow->git, name);
    return commit ? gitdir_commit(base->git, commit) : NULL;
}

/* The newest of the user's commits that the sandbox has checked out. NULL if git can't say. */
static char *shared_find(const Repository *repository, GVariant *history) {
    g_autoptr(Shadow) shadow = shadow_open(repository, &repository->tree->seen, NULL);
    g_autofree char *head = shadow ? gitdir_commit(shadow->git, "HEAD") : NULL;
    g_auto(GStrv) seen = dict_strings(history, "seen");
    if (!head)
        return NULL;
    for (unsigned i = g_strv_length(seen); i-- > 0;)
        if (gitdir_is_ancestor(shadow->git, seen[i], head))
            return g_strdup(seen[i]);
    /* A submodule's older commit is a change that the superproject records. */
    char *older = repository_is_independent(repository) ? older_find(repository, shadow, head) : NULL;
    return older ? older : g_strdup(seen[0]);
}

/* A repository has one even before a sync, once the sandbox may have moved its HEAD. */
static void histories_begin(const Review *review, GPtrArray *histories) {
    g_autoptr(GPtrArray) changed = repositories_changed(&review->views, review->about);
    for (unsigned i = 0; i < changed->len; i++) {
        const Repository *repository = changed->pdata[i];
        const char *path = repository->name ? repository->name : "";
        if (!repository_is_independent(repository) || history_index(histories, path) >= 0)
            continue;
        g_autofree char *first = base_commit(repository, histories, path);
        if (first)
            history_note(histories, path, NULL, first, true);
    }
}

GVariant *job_follow(JobContext *job, GError **error) {
    g_auto(Review) review;
    if (!review_begin(&review, job, error))
        return NULL;
    g_autoptr(GPtrArray) histories = dict_children(review.request, "histories");
    g_autoptr(GPtrArray) followed = dicts_new();
    bool moves = false;
    histories_begin(&review, histories);
    for (unsigned i = 0; i < histories->len; i++) {
        GVariant *history = histories->pdata[i];
        const char *at = dict_string(history, "at");
        g_autoptr(Repository) repository = history_repository(&review, dict_string(history, "path"));
        g_autoptr(GitDir) real = repository ? repository_open_real(repository) : NULL;
        g_autofree char *shared = real && real->work_tree ? shared_find(repository, history) : NULL;
        /* The user's git may have dropped either since. */
        g_autofree char *to = shared && !str_equal(shared, at) ? gitdir_commit(real, shared) : NULL;
        g_autofree char *from = to && at ? gitdir_commit(real, at) : NULL;
        bool possible = to && (from || !at);
        if (possible && review.views.next >= 0 && !base_move(&review, real, from, to, error))
            return NULL;
        moves = moves || possible;
        dicts_add(followed, dict_with(history, "at", value_text(possible ? to : NULL), NULL));
    }
    return dict_new("moves", value_flag(moves), "histories", dicts_pack(followed), NULL);
}

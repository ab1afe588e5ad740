/* Keeps the base in step with the user's commits that the sandbox has checked out: see base.h. */
#include "common/trees/folder.h"
#include "helpers/trees/git/base.h"
#include "helpers/trees/git/shadow.h"
#include "helpers/trees/jobs.h"
#include "helpers/trees/steps.h"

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

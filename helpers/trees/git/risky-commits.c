#include "helpers/trees/git/risky-commits.h"

#include "common/patch/patch.h"
#include "common/trees/folder.h"
#include "common/trees/risk.h"
#include "helpers/trees/git/repositories.h"

static bool side_load(const Judge *judge, const TreeEntry *entry, int side, Node *node, GError **error) {
    node->mode = S_ISLNK(entry->mode[side])          ? S_IFLNK | 0777
                 : entry->mode[side] == MODE_GITLINK ? 0
                                                     : entry->mode[side];
    if (!node_is_leaf(node))
        return true;
    bool needed = S_ISLNK(node->mode) || risk_needs_contents(entry->path);
    GString *data =
        needed ? gitdir_feed(judge->git, STRV("cat-file", "blob", entry->id[side]), NULL, error) : g_string_new(NULL);
    node->data = data ? g_string_free_to_bytes(data) : NULL;
    return data != NULL;
}

static const char *place_judge(const Judge *judge, const TreeEntry *entry, const char *place) {
    if (!place)
        return "it is outside the workspace";
    if (entry->mode[1] == MODE_GITLINK && list_has(judge->waiting, place))
        return "the submodule has commits that are held back";
    for (char **path = judge->review->protected; *path; path++)
        if (path_below(place, *path))
            return "you gave it as read-only";
    return NULL;
}

static bool entries_judge(const Judge *judge, GPtrArray *entries, const char *commit, GError **error) {
    Repository located = {.work_tree = (char *)judge->work_tree};
    for (unsigned i = 0; i < entries->len; i++) {
        const TreeEntry *entry = entries->pdata[i];
        g_autofree char *place = repository_place(&located, &judge->review->views, entry->path);
        g_auto(Node) old = {0};
        g_auto(Node) new = {0};
        if (!side_load(judge, entry, 0, &old, error) || !side_load(judge, entry, 1, &new, error))
            return false;
        Change change = {place ? place : entry->path, old, new};
        change.risk = place_judge(judge, entry, place);
        change.risk = change.risk ? change.risk : change_assess(&change);
        g_autoptr(GVariant) row = change.risk ? g_variant_ref_sink(change_describe(&change)) : NULL;
        if (row)
            dicts_add(judge->held, dict_with(row, "commit", value_text(commit), NULL));
    }
    return true;
}

bool commits_judge_span(const Judge *judge, const char *from, const char *to, GError **error) {
    g_autofree char *tree = gitdir_tree(judge->git, from);
    g_autoptr(GPtrArray) entries = gitdir_compare(judge->git, "diff-tree", STRV(tree, to), error);
    if (!entries)
        return false;
    return entries_judge(judge, entries, to, error);
}

/* A sandbox's branch is not the user's word for its commits. */
static GPtrArray *commits_list(const Judge *judge, const char *tip, const char *order, GError **error) {
    return gitdir_list(judge->git,
                       STRV("rev-list", "--reverse", order, tip, "--not", "--exclude=sandbox/*", "--branches",
                            "--remotes", "--ignore-missing", "HEAD", "--"),
                       NULL, '\n', error);
}

bool commits_judge(const Judge *judge, const char *tip, char **safe, GError **error) {
    g_autoptr(GPtrArray) all = commits_list(judge, tip, "--topo-order", error);
    g_autoptr(GPtrArray) line = all ? commits_list(judge, tip, "--first-parent", error) : NULL;
    if (!line)
        return false;
    unsigned earlier = judge->held->len;
    const char *last = all->len == 0 ? tip : NULL;
    for (const char *const *commit = list_strv(all); *commit; commit++) {
        /* Of a merge, what differs from all its parents. */
        g_autoptr(GPtrArray) entries =
            gitdir_compare(judge->git, "diff-tree", STRV("-c", "--root", "--no-commit-id", *commit), error);
        if (!entries || !entries_judge(judge, entries, *commit, error))
            return false;
        if (judge->held->len == earlier && list_has(line, *commit))
            last = *commit;
    }
    *safe = g_strdup(last);
    return true;
}

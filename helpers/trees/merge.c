#include "helpers/trees/merge.h"

#include "common/trees/folder.h"

#include <git2.h>

static GBytes *texts_merge(const Node *base, const Node *ours, const Node *theirs) {
    if (node_is_binary(base) || node_is_binary(ours) || node_is_binary(theirs))
        return NULL;
    g_auto(Node) whole_base = node_copy(base);
    g_auto(Node) whole_ours = node_copy(ours);
    g_auto(Node) whole_theirs = node_copy(theirs);
    Node *nodes[] = {&whole_base, &whole_ours, &whole_theirs};
    git_merge_file_input inputs[3];
    git_merge_file_result result = {0};
    for (int i = 0; i < 3; i++) {
        if (!node_read_whole(nodes[i]))
            return NULL;
        inputs[i] = (git_merge_file_input)GIT_MERGE_FILE_INPUT_INIT;
        inputs[i].ptr = node_data(nodes[i], &inputs[i].size);
    }
    bool clean = git_merge_file(&result, &inputs[0], &inputs[1], &inputs[2], NULL) == 0 && result.automergeable;
    GBytes *merged = clean ? g_bytes_new(result.ptr, result.len) : NULL;
    git_merge_file_result_free(&result);
    return merged;
}

/* Returns why there is no result. */
static const char *nodes_merge(const Node *base, const Node *present, const Node *wanted, Node *result) {
    if (node_equal(present, base) || node_equal(present, wanted)) {
        *result = node_copy(wanted);
        return NULL;
    }
    /* A folder's own mode is not worth a conflict, and one that is gone comes back only for what is put in it. */
    if (S_ISDIR(wanted->mode) ? S_ISDIR(present->mode) || S_ISDIR(base->mode)
                              : S_ISDIR(base->mode) && wanted->mode == 0) {
        *result = node_copy(present);
        return NULL;
    }
    if (S_ISDIR(base->mode) && (present->mode == 0 || S_ISDIR(present->mode))) {
        *result = node_copy(wanted);
        return NULL;
    }
    if (present->mode == 0 || wanted->mode == 0)
        return "one side deleted or moved it, and the other changed it";
    if (base->mode == 0 && S_ISREG(present->mode) && node_has_same_data(present, wanted)) {
        *result = node_copy(present);
        return NULL;
    }
    if (!S_ISREG(base->mode) || !S_ISREG(present->mode) || !S_ISREG(wanted->mode))
        return base->mode == 0 ? "both sides made it" : "both sides changed it";
    const Node *only = node_has_same_data(present, base)                                         ? wanted
                       : node_has_same_data(wanted, base) || node_has_same_data(wanted, present) ? present
                                                                                                 : NULL;
    mode_t flipped = base->mode ^ wanted->mode;
    bool too_large = MAX(node_size(base), MAX(node_size(present), node_size(wanted))) > FILE_LIMIT;
    if (!only && too_large)
        return "both sides changed it, and it is too large to merge";
    *result = only ? node_copy(only) : (Node){.data = texts_merge(base, present, wanted)};
    result->mode = (present->mode & ~flipped) | (wanted->mode & flipped);
    return only || result->data ? NULL : "both sides changed the same part";
}

/* Whether the steps take away all that is in a folder. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the steps' paths */
static bool folder_empties(int target, const char *path, GHashTable *planned) {
    auto_fd int folder = tree_open(target, path, O_RDONLY | O_DIRECTORY);
    g_autoptr(GPtrArray) entries = folder < 0 ? NULL : folder_list(folder);
    for (unsigned i = 0; entries && i < entries->len; i++) {
        g_autofree char *child = path_join(path, ((FolderEntry *)entries->pdata[i])->name);
        const Change *step = g_hash_table_lookup(planned, child);
        if (!step || step->new.mode != 0 || (S_ISDIR(step->old.mode) && !folder_empties(target, child, planned)))
            return false;
    }
    return entries != NULL;
}

/* Whether each folder above the path will be a folder, and not a file or a link. */
static bool way_is_clear(int target, const char *path, GHashTable *planned) {
    g_autofree char *parent = g_strdup(path);
    for (char *slash = parent; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        const Change *step = g_hash_table_lookup(planned, parent);
        if (step && S_ISDIR(step->new.mode) && !S_ISDIR(step->old.mode))
            return true;
        auto_fd int folder = tree_open(target, parent, O_PATH | O_DIRECTORY);
        if (folder < 0)
            return errno == ENOENT;
    }
    return true;
}

static void conflict_add(GPtrArray *conflicts, const char *path, const char *reason) {
    if (reason)
        dicts_add(conflicts, dict_new("path", value_bytes(path), "reason", value_text(reason), NULL));
}

/* What the target has at each change's path, unless that is held. */
static GArray *presents_load(GPtrArray *changes, int target, GError **error) {
    g_autoptr(GArray) presents = g_array_set_size(g_array_new(false, true, sizeof(Node)), changes->len);
    g_autoptr(GArray) loads = g_array_new(false, false, sizeof(NodeLoad));
    g_array_set_clear_func(presents, (GDestroyNotify)node_clear);
    for (unsigned i = 0; i < changes->len; i++) {
        const Change *change = changes->pdata[i];
        NodeLoad load = {target, change->path, &g_array_index(presents, Node, i)};
        if (!change->held)
            g_array_append_val(loads, load);
    }
    return nodes_load(loads, error) ? g_steal_pointer(&presents) : NULL;
}

bool merge_plan(GPtrArray *changes, int target, GPtrArray *steps, GPtrArray *conflicts, GError **error) {
    g_autoptr(GHashTable) planned = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GArray) presents = presents_load(changes, target, error);
    if (!presents)
        return false;
    for (unsigned i = 0; i < changes->len; i++) {
        const Change *change = changes->pdata[i];
        Node *present = &g_array_index(presents, Node, i);
        g_auto(Node) result = {0};
        if (change->held)
            continue;
        const char *conflict = nodes_merge(&change->old, present, &change->new, &result);
        /* It was opened a while ago, and what can't be read compares as different. */
        if (present->large && !contents_are_current(present->large))
            return node_error("read", change->path, error);
        conflict_add(conflicts, change->path, conflict);
        if (conflict || node_equal(present, &result))
            continue;
        changes_add(steps, change->path, present, &result);
        g_hash_table_insert(planned, change->path, steps->pdata[steps->len - 1]);
    }
    for (unsigned i = 0; i < steps->len; i++) {
        const Change *step = steps->pdata[i];
        if (S_ISDIR(step->old.mode) && node_is_leaf(&step->new) && !folder_empties(target, step->path, planned))
            conflict_add(conflicts, step->path, "a file would replace a folder that holds other files");
        if (step->old.mode == 0 && !way_is_clear(target, step->path, planned))
            conflict_add(conflicts, step->path, "a file or link stands where its folder should be");
    }
    return true;
}

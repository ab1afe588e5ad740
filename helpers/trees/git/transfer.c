#include "helpers/trees/git/transfer.h"

#include "common/trees/folder.h"
#include "helpers/trees/steps.h"

#define LFS_OBJECTS "lfs/objects"
/* Two folders, and then the file. */
#define LFS_DEPTH 2

static GString *ids_join(GPtrArray *ids, const char *prefix) {
    GString *text = g_string_new(NULL);
    for (const char *const *id = list_strv(ids); *id; id++)
        g_string_append_printf(text, "%s%s\n", prefix, *id);
    return text;
}

/* Newer versions of rev-list pass over a tip that is missing. */
static bool objects_check(const GitDir *git, GPtrArray *wanted, GError **error) {
    g_autoptr(GPtrArray) present = gitdir_filter(git, wanted, error);
    if (!present)
        return false;
    if (present->len != wanted->len)
        return error_set(error, ERROR_FAILED, "an object is missing or damaged");
    g_autoptr(GString) tips = ids_join(wanted, "");
    return gitdir_run(git,
                      STRV("rev-list", "--quiet", "--objects", "--missing=allow-promisor", "--stdin", "--not", "--all"),
                      tips, error);
}

static GPtrArray *shared_find(const GitDir *from, const GitDir *to, GPtrArray *hints, GError **error) {
    g_autoptr(GPtrArray) candidates = gitdir_filter(to, hints, error);
    g_autoptr(GTree) refs = candidates ? gitdir_refs(to, error) : NULL;
    if (!refs)
        return NULL;
    for (GTreeNode *node = g_tree_node_first(refs); node; node = g_tree_node_next(node))
        list_add(candidates, g_tree_node_value(node));
    return gitdir_filter(from, candidates, error);
}

bool objects_transfer(const GitDir *from, const GitDir *to, GPtrArray *wanted, GPtrArray *hints, GError **error) {
    g_autoptr(GString) tips = ids_join(wanted, "");
    if (objects_check(to, wanted, NULL))
        return true;
    g_autoptr(GPtrArray) shared = shared_find(from, to, hints, error);
    if (!shared)
        return false;
    g_autoptr(GString) input = g_string_append(ids_join(shared, "^"), tips->str);
    if (!gitdir_pipe(from, STRV("pack-objects", "--quiet", "--revs", "--missing=allow-any", "--stdout"), input, to,
                     STRV("index-pack", "--stdin", to->shadow ? NULL : "--strict"), error))
        return false;
    if (to->shadow)
        return true;
    return objects_check(to, wanted, error);
}

static bool large_file_transfer(int from, int to, const char *path, GError **error) {
    auto_fd int present = tree_open(to, path, O_PATH | O_NOFOLLOW);
    g_auto(Node) none = {0};
    g_auto(Node) file = {0};
    if (present >= 0)
        return true;
    if (!node_load(from, path, &file, error))
        return false;
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    if (!node_sum(&file, sum))
        return node_error("read", path, error);
    const char *hash = g_checksum_get_string(sum);
    g_autofree char *proper = g_strdup_printf(LFS_OBJECTS "/%.2s/%.2s/%s", hash, hash + 2, hash);
    if (!S_ISREG(file.mode) || !str_equal(path, proper))
        return true;
    g_autoptr(GPtrArray) steps = changes_new();
    file.mode = S_IFREG | 0644;
    changes_add(steps, path, &none, &file);
    return steps_play(steps, to, STEPS_FORCE, NULL, error);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by LFS_DEPTH */
static bool large_folder_transfer(int from, int to, const char *path, unsigned depth, GError **error) {
    auto_fd int folder = tree_open(from, path, O_RDONLY | O_DIRECTORY);
    g_autoptr(GPtrArray) entries = folder_list(folder);
    for (unsigned i = 0; entries && i < entries->len; i++) {
        g_autofree char *child = path_join(path, ((FolderEntry *)entries->pdata[i])->name);
        bool done = depth < LFS_DEPTH ? large_folder_transfer(from, to, child, depth + 1, error)
                                      : large_file_transfer(from, to, child, error);
        if (!done)
            return false;
    }
    return true;
}

bool large_files_transfer(int from, int to, GError **error) {
    return large_folder_transfer(from, to, LFS_OBJECTS, 0, error);
}

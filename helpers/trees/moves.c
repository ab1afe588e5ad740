#include "helpers/trees/moves.h"

#include "common/trees/folder.h"

/* For one deleted file. */
#define CANDIDATES_LIMIT 64

typedef struct {
    const Comparison *comparison;
    GHashTable *by_name; /* these two have a list of ignored paths for each that a deleted file has */
    GHashTable *by_size;
} Search;

static bool leaf_examine(int top, const char *path, struct stat *st) {
    auto_fd int thing = tree_open(top, path, O_PATH | O_NOFOLLOW);
    return thing >= 0 && fstat(thing, st) == 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static void candidates_collect(const Search *search, const char *path, unsigned depth) {
    struct stat st;
    if (str_equal(path_name(path), ".git") || !leaf_examine(search->comparison->new, path, &st))
        return;
    if (S_ISDIR(st.st_mode)) {
        auto_fd int folder =
            depth < DEPTH_LIMIT ? tree_open(search->comparison->new, path, O_RDONLY | O_DIRECTORY) : -1;
        g_autoptr(GPtrArray) entries = folder_list(folder);
        for (unsigned i = 0; entries && i < entries->len; i++) {
            g_autofree char *child = path_join(path, ((FolderEntry *)entries->pdata[i])->name);
            candidates_collect(search, child, depth + 1);
        }
        return;
    }
    GPtrArray *named = g_hash_table_lookup(search->by_name, path_name(path));
    GPtrArray *sized = st.st_size > 0 ? g_hash_table_lookup(search->by_size, GSIZE_TO_POINTER(st.st_size)) : NULL;
    if (named)
        list_add(named, path);
    if (sized)
        list_add(sized, path);
}

static size_t suffix_length(const char *one, const char *other) {
    size_t length = 0;
    for (size_t i = strlen(one), j = strlen(other); i-- > 0 && j-- > 0 && one[i] == other[j];)
        length++;
    return length;
}

/* The path that ends most like the old one comes first. */
static int likeness_compare(const void *a, const void *b, void *old) {
    size_t first = suffix_length(*(char *const *)a, old);
    size_t second = suffix_length(*(char *const *)b, old);
    return (first < second) - (first > second);
}

static const char *same_find(const Comparison *comparison, const char *path, GPtrArray *candidates) {
    g_auto(Node) old = {0};
    if (candidates->len == 0 || !node_load(comparison->old, path, &old, NULL))
        return NULL;
    for (unsigned i = 0; i < MIN(candidates->len, CANDIDATES_LIMIT); i++) {
        g_auto(Node) new = {0};
        if (node_load(comparison->new, candidates->pdata[i], &new, NULL) && node_has_same_data(&old, &new))
            return candidates->pdata[i];
    }
    return NULL;
}

static const char *target_find(const Search *search, const char *path, off_t size) {
    GPtrArray *named = g_hash_table_lookup(search->by_name, path_name(path));
    GPtrArray *sized = g_hash_table_lookup(search->by_size, GSIZE_TO_POINTER(size));
    g_ptr_array_sort_with_data(named, likeness_compare, (void *)path);
    const char *found = same_find(search->comparison, path, named);
    found = found ? found : same_find(search->comparison, path, sized);
    return found || named->len != 1 ? found : named->pdata[0];
}

static bool change_is_deletion(const Change *change) {
    return node_is_leaf(&change->old) && !node_is_leaf(&change->new);
}

GPtrArray *moves_find(const Comparison *comparison) {
    g_autoptr(GHashTable) by_name =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GHashTable) by_size = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    Search search = {comparison, by_name, by_size};
    GPtrArray *targets = list_new();
    struct stat st;
    for (unsigned i = 0; comparison->ignored_news->len > 0 && i < comparison->changes->len; i++) {
        const Change *change = comparison->changes->pdata[i];
        if (change_is_deletion(change) && leaf_examine(comparison->old, change->path, &st)) {
            g_hash_table_replace(by_name, (char *)path_name(change->path), list_new());
            g_hash_table_replace(by_size, GSIZE_TO_POINTER(st.st_size), list_new());
        }
    }
    if (g_hash_table_size(by_name) == 0)
        return targets;
    for (const char *const *path = list_strv(comparison->ignored_news); *path; path++)
        candidates_collect(&search, *path, 0);
    for (unsigned i = 0; i < comparison->changes->len; i++) {
        const Change *change = comparison->changes->pdata[i];
        bool deleted = change_is_deletion(change) && leaf_examine(comparison->old, change->path, &st);
        const char *target = deleted ? target_find(&search, change->path, st.st_size) : NULL;
        if (target)
            list_add(targets, target);
    }
    list_sort(targets);
    return targets;
}

#include "common/trees/held.h"

#include "common/base/path.h"
#include "common/trees/folder.h"
#include "common/trees/git-config.h"
#include "common/trees/git-settings.h"
#include "common/trees/private.h"
#include "common/trees/risk.h"

#include <linux/openat2.h>

#define REASON_OWN "the host's git would obey it, so only the sandbox got it"
#define REASON_TRACKED                                                                                                 \
    "the host's git would run it, so your copy is as it was: apply it, or a commit of yours may revert it"

typedef struct {
    Project *project;
    const char *workspace;
    GPtrArray *items;
} Listing;

static void held_free(void *data) {
    Held *held = data;
    g_free(held->path);
    g_free(held->place);
    g_free(held->file);
    node_clear(&held->old);
    node_clear(&held->new);
    g_free(held);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Held, held_free)

static int place_open(const char *place) {
    return file_open(AT_FDCWD, place, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
}

static Held *held_new(const Listing *listing, const PrivateItem *item) {
    g_autofree char *whole = path_join(item->place, item->path);
    bool inside = path_within(whole, listing->workspace);
    Held held = {g_strdup(inside ? whole + strlen(listing->workspace) + 1 : whole), g_strdup(item->place),
                 g_strdup(item->path), item->part};
    held.reason = inside && project_tracks(listing->project, held.path) ? REASON_TRACKED : REASON_OWN;
    return g_memdup2(&held, sizeof held);
}

bool held_is_work(const Held *held) {
    return held->new.mode != 0 && !path_is_gits(held->path) && !g_str_has_suffix(held->place, ".git") &&
           !g_str_has_suffix(held->place, "/.bare") && !g_str_has_prefix(held->file, "_/");
}

static bool settings_load(Held *held, int host, int private) {
    g_autoptr(GString) text = tree_read(host, held->file, CONFIG_LIMIT);
    g_autoptr(GVariant) overrides = private_overrides(private, held->file);
    g_autoptr(GString) old = text ? settings_view(text, NULL) : NULL;
    g_autoptr(GString) new = text ? settings_view(text, overrides) : NULL;
    if (!old || !new)
        return false;
    held->old = (Node){S_IFREG | 0644, g_bytes_new(old->str, old->len)};
    held->new = (Node){S_IFREG | 0644, g_bytes_new(new->str, new->len)};
    return true;
}

static bool file_load(Held *held, int host, int private) {
    g_autofree char *own = path_join(PRIVATE_FILES, held->file);
    if (!node_load(host, held->file, &held->old, NULL) || !node_load(private, own, &held->new, NULL))
        return false;
    if (!node_read_whole(&held->old) || !node_read_whole(&held->new))
        return false;
    held->new.mode = node_is_leaf(&held->new) ? held->new.mode : 0;
    /* A config that the sandbox has deleted or spoilt is no change that anybody wants, and the host's may hold a login.
     */
    return !g_str_has_prefix(path_name(held->file), "config") || !strstr(held->place, ".git") || held->old.mode == 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by PATH_MAX */
static void item_list(Listing *listing, const PrivateItem *item, int host, int private) {
    g_autoptr(Held) held = held_new(listing, item);
    bool loaded =
        str_equal(item->part, PRIVATE_SETTINGS) ? settings_load(held, host, private) : file_load(held, host, private);
    if (!loaded || node_equal(&held->old, &held->new) || g_str_has_suffix(item->path, ".sample") ||
        g_str_has_suffix(item->path, ".lock") ||
        (held->path[0] != '/' && project_hides(listing->project, held->path, false)))
        return;
    if (!S_ISDIR(held->old.mode)) {
        g_ptr_array_add(listing->items, g_steal_pointer(&held));
        return;
    }
    /* A deleted folder stands for all that the host has in it. */
    auto_fd int folder = tree_open(host, item->path, O_RDONLY | O_DIRECTORY);
    g_autoptr(GPtrArray) entries = folder_list(folder);
    for (unsigned i = 0; entries && i < entries->len; i++) {
        g_autofree char *below = path_join(item->path, ((FolderEntry *)entries->pdata[i])->name);
        item_list(listing, &(PrivateItem){item->place, below, item->part}, host, private);
    }
}

static int held_compare(const void *a, const void *b) {
    return strcmp((*(Held *const *)a)->path, (*(Held *const *)b)->path);
}

GPtrArray *held_list(int store, Project *project, const char *workspace) {
    g_autoptr(GPtrArray) items = private_list(store);
    Listing listing = {project, workspace, g_ptr_array_new_with_free_func(held_free)};
    for (unsigned i = 0; i < items->len; i++) {
        const PrivateItem *item = items->pdata[i];
        auto_fd int host = place_open(item->place);
        auto_fd int private = private_open(store, item->place, false);
        if (host >= 0)
            item_list(&listing, item, host, private);
    }
    g_ptr_array_sort(listing.items, held_compare);
    return listing.items;
}

/* Under the lock that git takes too. */
static bool settings_apply(int folder, const char *name, int private, const char *file) {
    g_autofree char *lock = g_strconcat(name, ".lock", NULL);
    g_autoptr(GVariant) overrides = private_overrides(private, file);
    struct stat st;
    if (fstatat(folder, name, &st, 0) < 0 || mknodat(folder, lock, S_IFREG | 0600, 0) < 0)
        return false;
    g_autoptr(GString) text = tree_read(folder, name, CONFIG_LIMIT);
    bool applied = text && settings_override(text, overrides) && file_put(folder, name, text, st.st_mode & 0666);
    int failure = errno;
    unlinkat(folder, lock, 0);
    errno = failure;
    return applied;
}

static bool file_apply(int folder, const char *name, const Node *node) {
    size_t size = 0;
    const char *data = node_data(node, &size);
    g_autoptr(GString) text = g_string_new_len(data, (gssize)size);
    if (S_ISREG(node->mode))
        return file_put(folder, name, text, node->mode & 0775);
    if (unlinkat(folder, name, 0) < 0 && errno != ENOENT)
        return false;
    return node->mode == 0 || symlinkat(text->str, folder, name) == 0;
}

bool held_apply(int store, const Held *held, GError **error) {
    auto_fd int host = place_open(held->place);
    auto_fd int private = private_open(store, held->place, false);
    auto_fd int folder = parent_make(host, held->file);
    const char *name = path_name(held->file);
    bool settings = str_equal(held->part, PRIVATE_SETTINGS);
    if (folder < 0 ||
        !(settings ? settings_apply(folder, name, private, held->file) : file_apply(folder, name, &held->new)))
        return path_error("write", held->path, error);
    private_discard(private, held->part, held->file);
    return true;
}

void held_discard(int store, const Held *held) {
    auto_fd int private = private_open(store, held->place, false);
    g_autofree char *path = g_strdup(held->file);
    /* It may be a whole folder that was deleted. */
    for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
        *end = '\0';
        auto_fd int parent = private_parent(private, held->part, path, false);
        if (parent >= 0 && unlinkat(parent, path_name(path), 0) == 0)
            return;
    }
}

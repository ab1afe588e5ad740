#include "common/trees/private.h"

#include "common/base/path.h"
#include "common/trees/folder.h"
#include "common/trees/git-config.h"

#include <linux/fs.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

#define PLACE_LINK "place"

void (*file_made)(int file);

int parent_open(int top, const char *path) {
    g_autofree char *parent = g_path_get_dirname(path);
    return tree_open(top, parent, O_PATH | O_DIRECTORY);
}

int parent_make(int top, const char *path) {
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    auto_fd int parent = folder_open(top, ".");
    for (char **name = names; parent >= 0 && name[1]; name++) {
        mkdirat(parent, *name, 0755);
        auto_fd int above = parent;
        parent = folder_open(above, *name);
    }
    return fd_steal(&parent);
}

static char *draft_name(void) {
    return g_strdup_printf(".sandboxd-%08x%08x", g_random_int(), g_random_int());
}

static bool draft_finish(int folder, const char *draft, const char *name, bool whole) {
    if (whole && renameat(folder, draft, folder, name) == 0)
        return true;
    int failure = errno;
    unlinkat(folder, draft, 0);
    errno = failure;
    return false;
}

bool file_put(int folder, const char *name, const GString *text, mode_t mode) {
    g_autofree char *draft = draft_name();
    auto_fd int file = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file >= 0 && file_made)
        file_made(file);
    return draft_finish(folder, draft, name, file >= 0 && fd_write_all(file, text->str, text->len));
}

static bool contents_copy(int from, int to) {
    ssize_t size = ioctl(to, FICLONE, from) == 0 ? 0 : 1;
    while (size > 0)
        size = sendfile(to, from, NULL, 1 << 24);
    return size == 0;
}

bool file_copy(int from_folder, const char *from, int to_folder, const char *to, mode_t allowed) {
    g_autofree char *draft = draft_name();
    char target[PATH_MAX] = "";
    struct stat st;
    if (readlinkat(from_folder, from, target, sizeof target - 1) > 0)
        return draft_finish(to_folder, draft, to, symlinkat(target, to_folder, draft) == 0);
    auto_fd int source = tree_open(from_folder, from, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (source < 0 || fstat(source, &st) < 0)
        return false;
    errno = EINVAL;
    auto_fd int copy =
        S_ISREG(st.st_mode) ? openat(to_folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    if (copy >= 0 && file_made)
        file_made(copy);
    bool whole = copy >= 0 && contents_copy(source, copy) && fchmod(copy, st.st_mode & allowed) == 0 &&
                 futimens(copy, (struct timespec[]){st.st_atim, st.st_mtim}) == 0;
    return draft_finish(to_folder, draft, to, whole);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static bool tree_destroy(int parent, const char *name, unsigned depth) {
    if (unlinkat(parent, name, 0) == 0 || errno != EISDIR)
        return errno != EACCES;
    auto_fd int folder = depth < DEPTH_LIMIT ? folder_open(parent, name) : -1;
    g_autoptr(GPtrArray) entries = folder_list(folder);
    for (unsigned i = 0; entries && i < entries->len; i++)
        tree_destroy(folder, ((FolderEntry *)entries->pdata[i])->name, depth + 1);
    return unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

bool entry_destroy(int folder, const char *name) {
    errno = 0;
    return tree_destroy(folder, name, 0);
}

static char *place_name(const char *place) {
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, place, -1);
}

int private_open(int store, const char *place, bool make) {
    g_autofree char *name = place_name(place);
    if (make)
        mkdirat(store, name, 0700);
    auto_fd int private = folder_open(store, name);
    if (make && private >= 0 && symlinkat(place, private, PLACE_LINK) < 0 && errno != EEXIST)
        return -1;
    return fd_steal(&private);
}

void private_move(int store, const char *place, const char *new_place) {
    g_autofree char *name = place_name(place);
    g_autofree char *new_name = place_name(new_place);
    auto_fd int private = folder_open(store, name);
    if (private < 0 || renameat(store, name, store, new_name) < 0)
        return;
    unlinkat(private, PLACE_LINK, 0);
    (void)!symlinkat(new_place, private, PLACE_LINK);
}

void private_remove(int store, const char *place) {
    g_autofree char *name = place_name(place);
    entry_destroy(store, name);
}

int private_parent(int private, const char *part, const char *path, bool make) {
    g_autofree char *whole = path_join(part, path);
    errno = ENOENT;
    if (private < 0)
        return -1;
    return make ? parent_make(private, whole) : parent_open(private, whole);
}

void private_discard(int private, const char *part, const char *path) {
    auto_fd int parent = private_parent(private, part, path, false);
    if (parent >= 0)
        entry_destroy(parent, path_name(path));
}

GVariant *private_overrides(int private, const char *path) {
    g_autofree char *whole = path_join(PRIVATE_SETTINGS, path);
    g_autoptr(GString) text = private < 0 ? NULL : tree_read(private, whole, 8 * CONFIG_LIMIT);
    GVariant *overrides = text ? g_variant_parse(G_VARIANT_TYPE_VARDICT, text->str, NULL, NULL, NULL) : NULL;
    return overrides ? overrides : g_variant_ref_sink(dict_new(NULL));
}

bool private_set_overrides(int private, const char *path, GVariant *overrides) {
    if (g_variant_n_children(overrides) == 0) {
        private_discard(private, PRIVATE_SETTINGS, path);
        return true;
    }
    g_autoptr(GString) text = g_variant_print_string(overrides, NULL, true);
    auto_fd int parent = private_parent(private, PRIVATE_SETTINGS, path, true);
    return parent >= 0 && file_put(parent, path_name(path), text, 0600);
}

static void item_free(void *data) {
    PrivateItem *item = data;
    g_free(item->place);
    g_free(item->path);
    g_free(item);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by PATH_MAX */
static void items_collect(int folder, const PrivateItem *above, GPtrArray *items) {
    g_autoptr(GPtrArray) entries = strlen(above->path) < PATH_MAX / 2 ? folder_list(folder) : NULL;
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const FolderEntry *entry = entries->pdata[i];
        g_autofree char *path = path_join(above->path, entry->name);
        auto_fd int below = entry->type == DT_DIR ? folder_open(folder, entry->name) : -1;
        if (entry->type == DT_DIR)
            items_collect(below, &(PrivateItem){above->place, path, above->part}, items);
        else
            g_ptr_array_add(items, g_memdup2(&(PrivateItem){g_strdup(above->place), g_strdup(path), above->part},
                                             sizeof(PrivateItem)));
    }
}

GPtrArray *private_list(int store) {
    GPtrArray *items = g_ptr_array_new_with_free_func(item_free);
    g_autoptr(GPtrArray) places = folder_list(store);
    for (unsigned i = 0; places && i < places->len; i++) {
        auto_fd int private = folder_open(store, ((FolderEntry *)places->pdata[i])->name);
        char place[PATH_MAX] = "";
        if (readlinkat(private, PLACE_LINK, place, sizeof place - 1) < 0 || !path_is_clean(place))
            continue;
        for (const char *const *part = STRV(PRIVATE_SETTINGS, PRIVATE_FILES); *part; part++) {
            auto_fd int folder = folder_open(private, *part);
            items_collect(folder, &(PrivateItem){place, "", *part}, items);
        }
    }
    return items;
}

/* With its mode; NULL unless it is a regular file. */
static GString *file_describe(int top, const char *path) {
    auto_fd int folder = parent_open(top, path);
    struct stat st;
    if (fstatat(folder, path_name(path), &st, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(st.st_mode))
        return NULL;
    GString *text = tree_read(folder, path_name(path), CONFIG_LIMIT);
    return text ? g_string_append_c(text, st.st_mode & S_IXUSR ? 'x' : '-') : NULL;
}

void private_prune(int store) {
    g_autoptr(GPtrArray) items = private_list(store);
    for (unsigned i = 0; i < items->len; i++) {
        const PrivateItem *item = items->pdata[i];
        auto_fd int place = file_open(AT_FDCWD, item->place, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
        g_autoptr(GString) hosts = str_equal(item->part, PRIVATE_FILES) ? file_describe(place, item->path) : NULL;
        auto_fd int private = hosts ? private_open(store, item->place, false) : -1;
        g_autofree char *path = path_join(PRIVATE_FILES, item->path);
        g_autoptr(GString) own = private >= 0 ? file_describe(private, path) : NULL;
        if (own && g_string_equal(own, hosts))
            private_discard(private, PRIVATE_FILES, item->path);
    }
}

#include "helpers/init/confine/mounts.h"

#include "common/base/path.h"
#include "common/protocol/layout.h"
#include "common/protocol/vm.h"
#include "helpers/init/confine/screen.h"
#include "helpers/init/confine/tree.h"
#include "helpers/init/vm/shares.h"

#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#define ACCESS_LIST "system.posix_acl_access"

typedef struct {
    char *path;
    int mount;
    bool own;
    bool blank;
    bool outer;
    bool system;
    bool leads_home; /* it is at or above the home */
    ScreenKind screen;
} Pending;

static GArray *pending;
static guint64 home_id;

static void pending_clear(void *data) {
    Pending *item = data;
    g_free(item->path);
    fd_close(&item->mount);
}

void mounts_add(GVariant *about, int mount) {
    const char *path = dict_string(about, "path");
    if (!pending) {
        pending = g_array_new(false, false, sizeof(Pending));
        g_array_set_clear_func(pending, pending_clear);
    }
    Pending item = {.path = g_strdup(path ? path : ""),
                    .mount = mount,
                    .own = dict_flag(about, "own"),
                    .blank = dict_flag(about, "blank"),
                    .outer = dict_flag(about, "outer"),
                    .system = dict_flag(about, "system"),
                    .screen = (ScreenKind)dict_number(about, "screen")};
    g_array_append_val(pending, item);
}

int mounts_take_image(void) {
    for (unsigned i = 0; pending && i < pending->len; i++) {
        Pending *item = &g_array_index(pending, Pending, i);
        if (!str_equal(item->path, "/"))
            continue;
        int mount = fd_steal(&item->mount);
        g_array_remove_index(pending, i);
        return mount;
    }
    errno = ENOENT;
    return -1;
}

guint64 mounts_home_id(void) {
    return home_id;
}

static int pending_compare(const void *a, const void *b) {
    const Pending *first = a;
    const Pending *second = b;
    if (first->leads_home != second->leads_home)
        return first->leads_home ? -1 : 1;
    return strcmp(first->path, second->path);
}

/* No command could start, not even to undo it, if a folder above its own shut the owner out. */
static void way_clear(const MountTree *tree, const char *path) {
    for (const char *end = path; end; end = strchr(end + 1, '/')) {
        g_autofree char *above = g_strndup(path, (size_t)(end - path) + 1);
        auto_fd int found = file_open(tree->root, above, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
        auto_fd int folder = mount_tree_owns(tree, found) ? openat(found, ".", O_RDONLY | O_CLOEXEC) : -1;
        struct stat st;
        if (folder < 0 || fstat(folder, &st) < 0)
            continue;
        mode_t search = st.st_uid == tree->uid ? S_IXUSR : S_IXGRP | S_IXOTH;
        if (st.st_uid != tree->uid && fgetxattr(folder, ACCESS_LIST, NULL, 0) > 0)
            fremovexattr(folder, ACCESS_LIST);
        if ((st.st_mode & search) != search)
            fchmod(folder, (st.st_mode & ALLPERMS) | search);
    }
}

static bool pending_attach(MountTree *tree, const Pending *item, GError **error) {
    if (item->screen != SCREEN_NONE && !screen_add(item->mount, item->screen, tree->uid, error))
        return error_prefix(error, "%s: ", item->path);
    if (!mount_attach(tree, item->path, item->mount, error))
        return false;
    way_clear(tree, item->path);
    if (item->own || item->blank)
        tree_adopt(tree, item->mount);
    return true;
}

/* QEMU gets the folder with the guest's disk, and the guest an empty one in its place. A disk that the last start found
 * damaged goes where its owner can get at it. */
static bool disk_folder_attach(const MountTree *tree, const char *home, const MountTree *outer, GError **error) {
    g_autofree char *path = g_build_filename(home, VM_DISK_IN_HOME, NULL);
    auto_fd int folder = mount_point_open(tree, path, true, error);
    if (folder < 0)
        return false;
    g_autofree char *visible = g_strdup_printf("../damaged-root-%08x.ext4", g_random_int());
    renameat2(folder, strrchr(VM_DISK_DAMAGED, '/') + 1, folder, visible, RENAME_NOREPLACE);
    auto_fd int mount = mount_clone(folder, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
    if (mount < 0)
        return error_errno(error, "cannot make a mount of the virtual machine's disk");
    if (!mount_attach(outer, VM_DISK_FOLDER, mount, error))
        return false;
    return root_hide(tree, path, error);
}

static void guest_share_add(const Pending *item) {
    struct statvfs st;
    if (item->system)
        return;
    bool tools = item->screen != SCREEN_NONE && fstatvfs(item->mount, &st) == 0 && (st.f_flag & ST_RDONLY);
    shares_add(item->path, tools ? VM_SHARE_CACHED : VM_SHARE_CURRENT);
}

/* Shows a folder of the private home at a second path. Nothing may be mounted in the home yet: a copy of such a mount
 * would lack the screen's marks and the guard's covers. */
static bool home_part_attach(MountTree *tree, const char *source, const char *path, GError **error) {
    auto_fd int folder = mount_point_open(tree, source, true, error);
    if (folder < 0)
        return false;
    auto_fd int mount = mount_clone(folder, MOUNT_ATTR_NODEV);
    if (mount < 0)
        return error_errno(error, "cannot make a mount for %s", path);
    if (!mount_attach(tree, path, mount, error))
        return false;
    tree_adopt(tree, mount);
    g_autofree char *inside = g_strconcat(path, "/", NULL);
    way_clear(tree, inside);
    return true;
}

/* The workspace is hidden where it is stored, so that clearing out the home doesn't take it along. A virtual
 * machine's agent makes the alias itself, since its kernel can't have one folder at two places of an export. */
static bool own_folders_attach(MountTree *tree, const char *home, bool vm, GError **error) {
    g_autofree char *stored = g_build_filename(home, OWN_WORKSPACE_IN_HOME, NULL);
    bool aliased = !vm && !str_equal(home, HOME_ALIAS);
    if (aliased && !home_part_attach(tree, home, HOME_ALIAS, error))
        return false;
    if (!home_part_attach(tree, stored, OWN_WORKSPACE, error) || !root_hide(tree, stored, error))
        return false;
    if (vm)
        shares_add(OWN_WORKSPACE, VM_SHARE_CURRENT);
    if (aliased)
        return root_hide(tree, HOME_ALIAS "/" OWN_WORKSPACE_IN_HOME, error);
    return true;
}

static const char *pending_home(void) {
    for (unsigned i = 0; pending && i < pending->len; i++)
        if (g_array_index(pending, Pending, i).own)
            return g_array_index(pending, Pending, i).path;
    return NULL;
}

/* A virtual machine's alias shows all that is mounted in the home, and nothing else. */
static void pending_move_home(void) {
    const char *home = pending_home();
    for (unsigned i = 0; home && i < pending->len; i++) {
        Pending *item = &g_array_index(pending, Pending, i);
        g_autofree char *moved = path_rebase(item->path, HOME_ALIAS, home);
        if (!item->own)
            string_set(&item->path, moved);
    }
}

/* Parents sort before their children, and the sort is stable, so of two mounts on one path the later wins. The way to
 * the home comes first, since a volume may lie in one of the folders that are made from it. */
static bool pending_sort(GError **error) {
    if (!pending)
        return error_set(error, ERROR_FAILED, "no home was provided");
    const char *home = pending_home();
    for (unsigned i = 0; home && i < pending->len; i++) {
        Pending *item = &g_array_index(pending, Pending, i);
        item->leads_home = path_within(home, item->path);
    }
    g_array_sort(pending, pending_compare);
    return true;
}

bool mounts_attach_outer(MountTree *tree, GError **error) {
    if (!pending_sort(error))
        return false;
    for (unsigned i = 0; i < pending->len; i++) {
        const Pending *item = &g_array_index(pending, Pending, i);
        if (item->outer && !pending_attach(tree, item, error))
            return false;
    }
    return true;
}

bool mounts_attach(MountTree *tree, const MountTree *outer, GVariant *plan, GError **error) {
    bool own_folders = dict_flag(plan, "no-workspace");
    if (own_folders && outer)
        pending_move_home();
    if (!pending_sort(error))
        return false;
    g_autoptr(GArray) all = g_steal_pointer(&pending);
    for (unsigned i = 0; i < all->len; i++) {
        const Pending *item = &g_array_index(all, Pending, i);
        if (item->outer)
            continue;
        if (!pending_attach(tree, item, error))
            return false;
        if (item->own)
            home_id = mount_id(item->mount);
        if (own_folders && item->own && !own_folders_attach(tree, item->path, outer != NULL, error))
            return false;
        if (outer && item->own && !disk_folder_attach(tree, item->path, outer, error))
            return false;
        if (outer)
            guest_share_add(item);
    }
    return true;
}

#include "helpers/init/confine/root.h"

#include "common/base/dict.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "helpers/init/confine/image.h"
#include "helpers/init/confine/screen.h"

#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#define OWN_FOLDER "/.sandbox"
#define IMAGE_FIXED STRV(OWN_FOLDER, "/dev", "/sys")
#define EMPTY_FOLDER OWN_FOLDER "/empty"
#define EMPTY_FILE OWN_FOLDER "/empty-file"
#define ACCESS_LIST "system.posix_acl_access"

typedef struct {
    char *path;
    int mount;
    bool own;
    bool blank;
    ScreenKind screen;
} Pending;

static GArray *pending;
static GArray *own_mounts;
static guint64 home_id;

static void pending_clear(void *data) {
    Pending *item = data;
    g_free(item->path);
    fd_close(&item->mount);
}

void root_add_mount(GVariant *about, int mount) {
    const char *path = dict_string(about, "path");
    if (!pending) {
        pending = g_array_new(false, false, sizeof(Pending));
        g_array_set_clear_func(pending, pending_clear);
    }
    Pending item = {g_strdup(path ? path : ""), mount, dict_flag(about, "own"), dict_flag(about, "blank"),
                    (ScreenKind)dict_number(about, "screen")};
    g_array_append_val(pending, item);
}

/* The descriptor stays open. An image's root can get rid of a mount point, and a folder of the host's that is mounted
 * later would then be given the ID. */
static void tree_adopt(MountTree *tree, int fd) {
    guint64 id = mount_id(fcntl(fd, F_DUPFD_CLOEXEC, 3));
    g_array_append_val(tree->ids, id);
}

bool root_mount_new(MountTree *tree, const char *type, const char *path, unsigned long flags, const char *options,
                    GError **error) {
    auto_fd int target = mount_point_open(tree, path, true, error);
    g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", target);
    if (target < 0)
        return false;
    if (mount(type, opened, type, MS_NOSUID | flags, options) < 0)
        return error_errno(error, "cannot mount %s on %s", type, path);
    auto_fd int fd = file_open(tree->root, path, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    if (str_equal(type, "tmpfs"))
        tree_adopt(tree, fd);
    return true;
}

bool root_bind(const MountTree *tree, const char *source, const char *path, uint64_t attributes, GError **error) {
    auto_fd int fd = open(source, O_PATH | O_CLOEXEC);
    auto_fd int mount = fd < 0 ? -1 : mount_clone(fd, MOUNT_ATTR_RDONLY | attributes);
    if (mount < 0)
        return error_errno(error, "cannot make a read-only mount of %s", source);
    return mount_attach(tree, path, mount, error);
}

bool root_hide(const MountTree *tree, const char *path, GError **error) {
    g_autofree char *reachable = g_strdup(path);
    auto_fd int target = mount_tree_find(tree, tree->root, path, 0);
    struct stat st;
    /* A command may be able to enter a folder that we can't, so all of that one is hidden. */
    while (target < 0 && errno == EACCES && strrchr(reachable, '/') > reachable) {
        *strrchr(reachable, '/') = '\0';
        target = mount_tree_find(tree, tree->root, reachable, 0);
    }
    if (target < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP))
        return true;
    if (target < 0 || fstat(target, &st) < 0)
        return error_errno(error, "cannot examine %s", path);
    auto_fd int empty = open(S_ISDIR(st.st_mode) ? STAGE EMPTY_FOLDER : STAGE EMPTY_FILE, O_PATH | O_CLOEXEC);
    auto_fd int mount = mount_clone(empty, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV);
    if (mount < 0 || !mount_move(mount, target))
        return error_errno(error, "cannot hide %s", path);
    return true;
}

/* The folders of the system come as mounts. */
static bool system_build(const MountTree *tree, GError **error) {
    if (!public_files_build(tree, error))
        return false;
    return root_bind(tree, LIBEXEC_FOLDER "/sandbox-files", FILES_INSIDE, MOUNT_ATTR_NODEV, error);
}

static bool file_create(int root, GVariant *file) {
    const char *path = dict_string(file, "path");
    const char *text = dict_string(file, "text");
    auto_fd int fd = file_open(root, path, O_WRONLY | O_CREAT | O_EXCL, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    return fd >= 0 && text && fchmod(fd, 0644) == 0 && fd_write_all(fd, text, strlen(text));
}

/* Runs while the root is still empty, so whatever the paths say, they can only name new files in it. */
static bool files_build(const MountTree *tree, GVariant *plan, GError **error) {
    g_autoptr(GPtrArray) files = dict_children(plan, "files");
    for (unsigned i = 0; i < files->len; i++) {
        const char *path = dict_string(files->pdata[i], "path");
        if (!path_is_clean(path))
            return error_set(error, ERROR_INVALID, "a generated file has no valid path");
        g_autofree char *parent = g_path_get_dirname(path);
        auto_fd int folder = mount_point_open(tree, parent, true, error);
        if (folder < 0)
            return false;
        if (!file_create(tree->root, files->pdata[i]))
            return error_errno(error, "cannot write %s", path);
    }
    if (mkdir(STAGE OWN_FOLDER, 0755) < 0 || mkdir(STAGE "/var", 0755) < 0 || symlink("../run", STAGE "/var/run") < 0 ||
        symlink("../proc/self/mounts", STAGE "/etc/mtab") < 0)
        return error_errno(error, "cannot fill /var and /etc");
    return true;
}

static bool blanks_build(GError **error) {
    if (mkdir(STAGE EMPTY_FOLDER, 0555) != 0 || mknod(STAGE EMPTY_FILE, S_IFREG | 0444, 0) != 0)
        return error_errno(error, "cannot fill " OWN_FOLDER);
    return true;
}

/* An image's root is the sandbox's to change, so what is ours lies in mounts of its own. */
static bool image_build(MountTree *tree, GVariant *plan, GError **error) {
    for (const char *const *path = IMAGE_FIXED; *path; path++)
        if (!root_mount_new(tree, "tmpfs", *path, MS_NODEV, "mode=755,size=1m", error))
            return false;
    if (!blanks_build(error))
        return false;
    return image_furnish(tree, plan, error);
}

static bool scratch_build(MountTree *tree, GError **error) {
    g_autofree char *owned = g_strdup_printf("mode=755,uid=%u,gid=%u", tree->uid, tree->gid);
    g_autofree char *sticky = g_strdup_printf("mode=1777,uid=%u,gid=%u", tree->uid, tree->gid);
    if (!root_mount_new(tree, "tmpfs", "/run", MS_NODEV, owned, error))
        return false;
    if (!root_mount_new(tree, "tmpfs", "/tmp", MS_NODEV, sticky, error))
        return false;
    return root_mount_new(tree, "tmpfs", "/var/tmp", MS_NODEV, sticky, error);
}

static int pending_compare(const void *a, const void *b) {
    return strcmp(((const Pending *)a)->path, ((const Pending *)b)->path);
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

static bool shares_attach(MountTree *tree, GVariant *plan, GError **error) {
    for (unsigned i = 0; i < pending->len; i++) {
        const Pending *item = &g_array_index(pending, Pending, i);
        if (item->screen != SCREEN_NONE && !screen_add(item->mount, item->screen, tree->uid, error))
            return error_prefix(error, "%s: ", item->path);
        if (!mount_attach(tree, item->path, item->mount, error))
            return false;
        way_clear(tree, item->path);
        if (item->own || item->blank)
            tree_adopt(tree, item->mount);
        if (item->own)
            home_id = mount_id(item->mount);
    }
    g_auto(GStrv) hidden = dict_strings(plan, "hide");
    for (char **path = hidden; *path; path++)
        if (!root_hide(tree, *path, error))
            return false;
    return true;
}

/* Only the system's own are followed on the host: another may lead to a server that doesn't answer. */
static char *top_link_read(const char *path) {
    g_autofree char *link = g_file_read_link(path, NULL);
    g_autofree char *real = link && g_strv_contains(LAYOUT_SYSTEM, path) ? realpath(path, NULL) : NULL;
    return real ? g_strdup(real + 1) : g_steal_pointer(&link);
}

/* The links in the host's root, such as /bin or Silverblue's /home, that lead to a folder that the sandbox has. */
static bool top_links_copy(const MountTree *tree, GError **error) {
    g_autoptr(GDir) top = g_dir_open("/", 0, NULL);
    if (!top)
        return error_errno(error, "cannot list the host's root");
    for (const char *name; (name = g_dir_read_name(top));) {
        g_autofree char *path = g_strconcat("/", name, NULL);
        g_autofree char *link = top_link_read(path);
        auto_fd int target = link ? mount_tree_find(tree, tree->root, link, O_DIRECTORY) : -1;
        if (target >= 0 && symlinkat(link, tree->root, name) < 0 && errno != EEXIST)
            return error_errno(error, "cannot make the link %s", path);
    }
    return true;
}

static bool root_enter(const MountTree *tree, GError **error) {
    if (unlink(STAGE EMPTY_FILE) < 0)
        return error_errno(error, "cannot tidy the new root");
    mount_prepare_to_enter();
    if (fchdir(tree->root) != 0 || syscall(SYS_pivot_root, ".", ".") != 0 || umount2(".", MNT_DETACH) != 0 ||
        chdir("/") != 0)
        return error_errno(error, "cannot enter the new root");
    return true;
}

static bool mounts_seal(const char *const *paths, GError **error) {
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    for (; *paths; paths++)
        if (mount_setattr(AT_FDCWD, *paths, AT_SYMLINK_NOFOLLOW, &read_only, sizeof read_only) < 0)
            return error_errno(error, "cannot make %s read-only", *paths);
    return true;
}

static bool stage_mount(bool image) {
    /* Parents sort before their children, and the sort is stable, so of two mounts on one path the later wins. */
    g_array_sort(pending, pending_compare);
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return false;
    if (!image)
        return mount("tmpfs", STAGE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=8m") == 0;
    const Pending *first = &g_array_index(pending, Pending, 0);
    auto_fd int stage = open(STAGE, O_PATH | O_CLOEXEC);
    errno = ENOENT;
    return str_equal(first->path, "/") && mount_move(first->mount, stage) && g_array_remove_index(pending, 0);
}

bool root_build(GVariant *plan, GVariant *user, GVariant *extras, int *namespace, GError **error) {
    bool image = dict_has(user, "block");
    if (!pending)
        return error_set(error, ERROR_FAILED, "no home was provided");
    if (!stage_mount(image))
        return error_errno(error, "cannot mount the new root");
    auto_fd int root = open(STAGE, O_PATH | O_CLOEXEC);
    own_mounts = g_array_new(false, false, sizeof(guint64));
    MountTree tree = {root, own_mounts, (uid_t)dict_number(user, "uid"), (gid_t)dict_number(user, "gid")};
    tree_adopt(&tree, root);
    bool built = (image ? image_build(&tree, plan, error)
                        : files_build(&tree, plan, error) && blanks_build(error) && system_build(&tree, error)) &&
                 kernel_views_build(&tree, extras, error) && scratch_build(&tree, error) &&
                 shares_attach(&tree, plan, error) && (image || top_links_copy(&tree, error)) &&
                 root_enter(&tree, error) &&
                 (!image || (*namespace = image_make_namespaces(&tree, user, error)) >= 0) &&
                 mounts_seal(image ? IMAGE_FIXED : STRV("/"), error) && mount_check_shared("/", "", error);
    g_clear_pointer(&pending, g_array_unref);
    return built;
}

GVariant *root_own_mounts(void) {
    return g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, own_mounts->data, own_mounts->len, sizeof(guint64));
}

/* Whether path would land on the private home, and not in a folder shared with the host. */
static bool seed_prepare(const char *path) {
    if (!path_is_clean(path))
        return false;
    g_autofree char *parent = g_path_get_dirname(path);
    for (g_autofree char *probe = g_strdup(parent);;) {
        auto_fd int fd = file_open(AT_FDCWD, probe, O_PATH, RESOLVE_NO_SYMLINKS);
        if (fd >= 0 || errno != ENOENT)
            return fd >= 0 && mount_id(fd) == home_id && g_mkdir_with_parents(parent, 0755) == 0;
        char *shorter = g_path_get_dirname(probe);
        g_free(probe);
        probe = shorter;
    }
}

void root_seed_home(GVariant *plan) {
    g_autoptr(GPtrArray) seeds = dict_children(plan, "seeds");
    auto_fd int root = open("/", O_PATH | O_CLOEXEC);
    for (unsigned i = 0; i < seeds->len; i++) {
        const char *path = dict_string(seeds->pdata[i], "path");
        const char *link = dict_string(seeds->pdata[i], "link");
        /* What is there already is the sandbox's own, and stays. */
        if (seed_prepare(path) && !(link ? symlink(link, path) == 0 : file_create(root, seeds->pdata[i])) &&
            errno != EEXIST)
            g_message("cannot add a file to the home: %s", strerror(errno));
    }
}

#include "helpers/init/confine/tree.h"

#include "common/base/dict.h"
#include "common/base/path.h"
#include "common/protocol/layout.h"

#include <linux/openat2.h>
#include <sys/stat.h>

#define EMPTY_FOLDER OWN_FOLDER "/empty"
#define EMPTY_FILE OWN_FOLDER "/empty-file"

/* The descriptor stays open. An image's root can get rid of a mount point, and a folder of the host's that is mounted
 * later would then be given the ID. */
void tree_adopt(MountTree *tree, int fd) {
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

bool file_create(int root, GVariant *file) {
    const char *path = dict_string(file, "path");
    const char *text = dict_string(file, "text");
    auto_fd int fd = file_open(root, path, O_WRONLY | O_CREAT | O_EXCL, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    return fd >= 0 && text && fchmod(fd, 0644) == 0 && fd_write_all(fd, text, strlen(text));
}

/* Runs while the root is still empty, so whatever the paths say, they can only name new files in it. */
bool files_build(const MountTree *tree, GVariant *plan, GError **error) {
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
    if (mkdirat(tree->root, "." OWN_FOLDER, 0755) < 0 || mkdirat(tree->root, "var", 0755) < 0 ||
        symlinkat("../run", tree->root, "var/run") < 0 || symlinkat("../proc/self/mounts", tree->root, "etc/mtab") < 0)
        return error_errno(error, "cannot fill /var and /etc");
    return true;
}

bool blanks_build(const MountTree *tree, GError **error) {
    if (mkdirat(tree->root, "." EMPTY_FOLDER, 0555) < 0 || mknodat(tree->root, "." EMPTY_FILE, S_IFREG | 0444, 0) < 0)
        return error_errno(error, "cannot fill " OWN_FOLDER);
    return true;
}

bool blank_file_remove(const MountTree *tree, GError **error) {
    if (unlinkat(tree->root, "." EMPTY_FILE, 0) < 0)
        return error_errno(error, "cannot tidy the new root");
    return true;
}

bool scratch_build(MountTree *tree, GError **error) {
    g_autofree char *owned = g_strdup_printf("mode=755,uid=%u,gid=%u", tree->uid, tree->gid);
    g_autofree char *sticky = g_strdup_printf("mode=1777,uid=%u,gid=%u", tree->uid, tree->gid);
    if (!root_mount_new(tree, "tmpfs", "/run", MS_NODEV, owned, error))
        return false;
    if (!root_mount_new(tree, "tmpfs", "/tmp", MS_NODEV, sticky, error))
        return false;
    return root_mount_new(tree, "tmpfs", "/var/tmp", MS_NODEV, sticky, error);
}

/* Only the system's own are followed on the host: another may lead to a server that doesn't answer. */
static char *top_link_read(const char *path) {
    g_autofree char *link = g_file_read_link(path, NULL);
    g_autofree char *real = link && g_strv_contains(LAYOUT_SYSTEM, path) ? realpath(path, NULL) : NULL;
    return real ? g_strdup(real + 1) : g_steal_pointer(&link);
}

bool top_links_copy(const MountTree *tree, GError **error) {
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

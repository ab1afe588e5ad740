#include "common/system/mount.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <mntent.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/vfs.h>

/* devtmpfs has tmpfs's magic number, and lxcfs has FUSE's: only their names give them away. */
static const struct {
    const char *name;
    unsigned long magic;
} kernel_types[] = {
    {"proc", PROC_SUPER_MAGIC},
    {"sysfs", SYSFS_MAGIC},
    {"cgroup", CGROUP_SUPER_MAGIC},
    {"cgroup2", CGROUP2_SUPER_MAGIC},
    {"devpts", DEVPTS_SUPER_MAGIC},
    {"debugfs", DEBUGFS_MAGIC},
    {"tracefs", TRACEFS_MAGIC},
    {"securityfs", SECURITYFS_MAGIC},
    {"selinuxfs", SELINUX_MAGIC},
    {"bpf", BPF_FS_MAGIC},
    {"pstore", PSTOREFS_MAGIC},
    {"efivarfs", EFIVARFS_MAGIC},
    {"binfmt_misc", BINFMTFS_MAGIC},
    {"nsfs", NSFS_MAGIC},
    {"binder", BINDERFS_SUPER_MAGIC},
    {"resctrl", RDTGROUP_SUPER_MAGIC},
    {"configfs", 0x62656570},
    {"fusectl", 0x65735543},
    {"mqueue", 0x19800202},
    {"rpc_pipefs", 0x67596969},
    {"nfsd", 0x6e667364},
    {"devtmpfs", 0},
    {"fuse.lxcfs", 0},
};

int mount_clone(int fd, uint64_t attributes) {
    auto_fd int mount = open_tree(fd, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
    /* A clone starts in its source's peer group, where a mount made on it would appear on the host. */
    struct mount_attr attr = {.attr_set = MOUNT_ATTR_NOSUID | attributes, .propagation = MS_PRIVATE};
    if (mount < 0 || mount_setattr(mount, "", AT_EMPTY_PATH | AT_RECURSIVE, &attr, sizeof attr) < 0)
        return -1;
    return fd_steal(&mount);
}

bool mount_map_ids(int mount, int namespace, GError **error) {
    struct mount_attr attr = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (__u64) namespace};
    if (namespace < 0 || mount_setattr(mount, "", AT_EMPTY_PATH | AT_RECURSIVE, &attr, sizeof attr) == 0)
        return true;
    return error_set(error, ERROR_UNSUPPORTED,
                     "its file system cannot be given an ID map (%s), which keeps an image's root from leaving files "
                     "there that you can't delete: use --review or --read-only",
                     strerror(errno));
}

void mount_prepare_to_enter(void) {
    /* GLib then converts no text, which would load the new root's modules. */
    setenv("CHARSET", "UTF-8", true);
    tzset();
}

int mount_new(const char *type, unsigned attributes) {
    auto_fd int context = fsopen(type, FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, attributes);
}

bool mount_set_option(int context, const char *key, const char *value) {
    return fsconfig(context, value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, key, value, 0) == 0;
}

bool mount_move(int mount, int target) {
    return move_mount(mount, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0;
}

static bool fd_examine(int fd, struct statx *st) {
    return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_UID | STATX_GID | STATX_MNT_ID, st) ==
           0;
}

guint64 mount_id(int fd) {
    struct statx st;
    return fd_examine(fd, &st) && (st.stx_mask & STATX_MNT_ID) ? st.stx_mnt_id : 0;
}

bool mount_tree_owns(const MountTree *tree, int fd) {
    guint64 id = mount_id(fd);
    for (unsigned i = 0; id != 0 && i < tree->ids->len; i++)
        if (g_array_index(tree->ids, guint64, i) == id)
            return true;
    return false;
}

int mount_tree_find(const MountTree *tree, int folder, const char *path, int flags) {
    int found = file_open(folder, path, O_PATH | flags, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    if (found >= 0 || errno != EACCES)
        return found;
    /* On the screen's mounts, root has no more rights than any other user. */
    uid_t before = (uid_t)setfsuid(tree->uid);
    found = file_open(folder, path, O_PATH | flags, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    setfsuid(before);
    return found;
}

static int entry_open(const MountTree *tree, int parent, const char *name, bool folder) {
    auto_fd int fd = mount_tree_find(tree, parent, name, O_NOFOLLOW);
    struct statx st;
    if (fd < 0 || !fd_examine(fd, &st))
        return -1;
    if (folder ? S_ISDIR(st.stx_mode) : S_ISREG(st.stx_mode))
        return fd_steal(&fd);
    errno = S_ISLNK(st.stx_mode) ? ELOOP : folder ? ENOTDIR : EISDIR;
    return -1;
}

static bool entry_make(const MountTree *tree, int parent, const char *name, bool folder) {
    /* The sandbox may have left a link or a file here. It must neither redirect the mount nor keep the sandbox
     * from starting, and it may be somebody's work. */
    g_autofree char *aside = g_strdup_printf("%.200s.moved-%08x", name, g_random_int());
    struct statx st;
    if (!fd_examine(parent, &st) || (renameat(parent, name, parent, aside) < 0 && errno != ENOENT))
        return false;
    if ((folder ? mkdirat(parent, name, 0755) : mknodat(parent, name, S_IFREG | 0644, 0)) < 0)
        return false;
    gid_t group = st.stx_uid == tree->uid ? tree->gid : st.stx_gid;
    /* From another mount namespace, the owner can rename a mount point, and so put a folder of the host's here. */
    auto_fd int made = entry_open(tree, parent, name, folder);
    if (made < 0)
        return false;
    errno = EBUSY;
    return mount_tree_owns(tree, made) && fchownat(made, "", st.stx_uid, group, AT_EMPTY_PATH) == 0;
}

int mount_point_open(const MountTree *tree, const char *path, bool folder, GError **error) {
    g_autofree char *shown = text_quote(path);
    if (!path_is_clean(path) || str_equal(path, "/")) {
        error_format(error, ERROR_INVALID, "%s cannot be a mount point", shown);
        return -1;
    }
    g_auto(GStrv) names = g_strsplit(path + 1, "/", -1);
    auto_fd int parent = fcntl(tree->root, F_DUPFD_CLOEXEC, 3);
    for (char **name = names; *name; name++) {
        bool want_folder = name[1] || folder;
        int next = entry_open(tree, parent, *name, want_folder);
        if (next < 0 && mount_tree_owns(tree, parent) && entry_make(tree, parent, *name, want_folder))
            next = entry_open(tree, parent, *name, want_folder);
        if (next < 0) {
            error_format_errno(error, "cannot use %s as a mount point", shown);
            return -1;
        }
        fd_close(&parent);
        parent = next;
    }
    return fd_steal(&parent);
}

bool mount_is_folder(int mount) {
    g_autofree char *as_folder = g_strdup_printf("/proc/self/fd/%d/", mount);
    auto_fd int folder = open(as_folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return folder >= 0;
}

bool mount_attach(const MountTree *tree, const char *path, int mount, GError **error) {
    g_autofree char *shown = text_quote(path);
    auto_fd int target = mount_point_open(tree, path, mount_is_folder(mount), error);
    if (target < 0)
        return false;
    if (!mount_move(mount, target))
        return error_errno(error, "cannot mount %s", shown);
    return true;
}

bool mount_type_is_kernel(const char *type) {
    for (size_t i = 0; i < G_N_ELEMENTS(kernel_types); i++)
        if (str_equal(type, kernel_types[i].name))
            return true;
    return false;
}

/* The mount points at or below folder that show kernel objects, deepest first. */
static GPtrArray *mount_find_kernel(const char *folder, GError **error) {
    /* A line holds two paths, each up to four times longer once escaped. */
    const int line_limit = 10 * PATH_MAX;
    g_autofree char *line = g_malloc(line_limit);
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table) {
        error_format_errno(error, "cannot read the mount table");
        return NULL;
    }
    GPtrArray *found = list_new();
    for (struct mntent entry; getmntent_r(table, &entry, line, line_limit);) {
        /* A line cut short by a huge path has no type, and counts as the worst case. */
        bool kernel = entry.mnt_type[0] == '\0' || mount_type_is_kernel(entry.mnt_type);
        if (kernel && path_within(entry.mnt_dir, folder))
            g_ptr_array_insert(found, 0, g_strdup(entry.mnt_dir));
    }
    endmntent(table);
    return found;
}

bool mount_is_kernel(int fd) {
    struct statfs st;
    if (fstatfs(fd, &st) < 0)
        return true;
    for (size_t i = 0; i < G_N_ELEMENTS(kernel_types); i++)
        if (kernel_types[i].magic != 0 && (unsigned long)st.f_type == kernel_types[i].magic)
            return true;
    return false;
}

bool mount_check_shared(const char *folder, const char *prefix, GError **error) {
    g_autoptr(GPtrArray) kernel = mount_find_kernel(folder, error);
    for (unsigned i = 0; kernel && i < kernel->len; i++) {
        if (path_within_any(kernel->pdata[i], LAYOUT_KERNEL))
            continue;
        g_autofree char *shown = text_quote((const char *)kernel->pdata[i] + strlen(prefix));
        return error_set(error, ERROR_DENIED,
                         "%s shows kernel objects of the host (proc, sysfs, cgroup, devices or the like): unmount it, "
                         "or share a folder that doesn't contain it",
                         shown);
    }
    return kernel != NULL;
}

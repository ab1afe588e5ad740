#include "helpers/vm-agent/root.h"

#include "common/guest/etc.h"
#include "common/protocol/guest.h"
#include "common/protocol/layout.h"
#include "helpers/vm-agent/agent.h"

#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

/* From linux/fs.h, which conflicts with sys/mount.h. */
#define FREEZE_FILE_SYSTEM _IOWR('X', 119, int)
#define NEW_ROOT "/root"
#define PROGRAM_LIMIT ((size_t)16 << 20)
/* Programs find them in LIVE_INSIDE, where the ssh agent's socket must be the guest's own. */
#define LIVE_FILES STRV("gitconfig", "npmrc", "netrc", "known_hosts", "ca.pem", "bundle.pem", "cacerts")
#define NINE_P_OPTIONS "trans=virtio,version=9p2000.L,msize=512000"
/* Since Linux 6.4, cache=mmap alone holds back writes too. Older kernels ignore directio. */
#define UNCACHED ",cache=mmap,directio"

static MountTree tree = {-1};
static int disk = -1;

const MountTree *root_tree(void) {
    return &tree;
}

static bool folder_mount(const char *source, const char *path, const char *type, unsigned long flags,
                         const char *options, GError **error) {
    g_mkdir_with_parents(path, 0755);
    if (mount(source, path, type, flags, options) < 0)
        return error_errno(error, "cannot mount %s", source);
    return true;
}

static bool exports_mount(GError **error) {
    bool virtiofs = str_equal(getenv(VM_SHARING_VARIABLE), "virtiofs");
    const char *type = virtiofs ? "virtiofs" : "9p";
    if (!folder_mount(VM_TAG_SYSTEM, SYSTEM_EXPORT, type, MS_RDONLY,
                      virtiofs ? NULL : NINE_P_OPTIONS ",cache=loose,noxattr", error))
        return false;
    return folder_mount(VM_TAG_SHARES, SHARES_EXPORT, type, MS_NOSUID | MS_NODEV,
                        virtiofs ? NULL : NINE_P_OPTIONS UNCACHED, error);
}

static bool disk_mount(bool *damaged, GError **error) {
    mkdir(DISK_MOUNT, 0755);
    if (mount("/dev/vda", DISK_MOUNT, "ext4", MS_NOATIME, "discard") < 0) {
        *damaged = errno == EINVAL || errno == EUCLEAN || errno == EBADMSG;
        return error_errno(error, "cannot mount its disk");
    }
    disk = open(DISK_MOUNT, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    fchmod(disk, 0700);
    mkdirat(disk, "upper", 0755);
    mkdirat(disk, "work", 0700);
    return true;
}

static void tree_adopt(const char *path) {
    auto_fd int top = file_open(tree.root, path, O_PATH, RESOLVE_IN_ROOT);
    guint64 id = mount_id(top);
    g_array_append_val(tree.ids, id);
}

/* The lower layer changes between boots, so the upper one may not refer to its inodes. */
static bool overlay_mount(GError **error) {
    if (!folder_mount("overlay", NEW_ROOT, "overlay", 0,
                      "lowerdir=" SYSTEM_EXPORT ",upperdir=" DISK_MOUNT "/upper,workdir=" DISK_MOUNT "/work,"
                      "redirect_dir=on,index=off,xino=off,metacopy=off",
                      error))
        return false;
    tree = (MountTree){open(NEW_ROOT, O_PATH | O_CLOEXEC), g_array_new(false, false, sizeof(guint64)),
                       (uid_t)dict_number(owner, "uid"), (gid_t)dict_number(owner, "gid")};
    tree_adopt("/");
    return true;
}

bool root_bind(const char *source, const char *path, GError **error) {
    auto_fd int copy = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    if (copy < 0)
        return error_errno(error, "cannot mount %s", path);
    return mount_attach(&tree, path, copy, error);
}

static bool tmpfs_mount(const char *path, const char *options, GError **error) {
    auto_fd int target = mount_point_open(&tree, path, true, error);
    g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", target);
    if (target < 0)
        return false;
    if (mount("tmpfs", opened, "tmpfs", MS_NODEV, options) < 0)
        return error_errno(error, "cannot mount %s", path);
    tree_adopt(path);
    return true;
}

static bool scratch_mount(GError **error) {
    g_autofree char *owned = g_strdup_printf("mode=755,uid=%u,gid=%u", tree.uid, tree.gid);
    g_autofree char *sticky = g_strdup_printf("mode=1777,uid=%u,gid=%u,size=100%%", tree.uid, tree.gid);
    if (!tmpfs_mount("/run", owned, error) || !tmpfs_mount("/tmp", sticky, error))
        return false;
    return tmpfs_mount("/var/tmp", sticky, error);
}

/* Our programs come straight from the export, so that nothing which the guest's root has done can break them. */
static bool own_folder_mount(GError **error) {
    if (!tmpfs_mount("/.sandbox", "mode=755", error))
        return false;
    for (const char *const *path =
             STRV(GUEST_HOST, FILES_INSIDE, BUNDLE_INSIDE, VM_MODPROBE, DEVCONTAINER_INSIDE, COMPOSE_INSIDE);
         *path; path++) {
        g_autofree char *source = g_strconcat(SYSTEM_EXPORT, *path, NULL);
        if (access(source, F_OK) == 0 && !root_bind(source, *path, error))
            return false;
    }
    for (const char *const *path = STRV(SYSTEM_EXPORT, SHARES_EXPORT, DISK_MOUNT, "/proc", "/sys", "/dev"); *path;
         path++)
        if (!root_bind(*path, *path, error))
            return false;
    return true;
}

static bool root_enter(GError **error) {
    if (fchdir(tree.root) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
        return error_errno(error, "cannot enter its root");
    return true;
}

static bool sudo_install(GError **error) {
    g_autoptr(GString) program = file_read(AT_FDCWD, SYSTEM_EXPORT GUEST_SUDO, PROGRAM_LIMIT);
    auto_fd int copy = program ? open(GUEST_SUDO, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0) : -1;
    if (copy < 0 || !fd_write_all(copy, program->str, program->len) || fchown(copy, 0, tree.gid) < 0 ||
        fchmod(copy, S_ISUID | 0750) < 0)
        return error_errno(error, "cannot install sudo");
    return true;
}

static bool live_links_make(GError **error) {
    if (mkdir(LIVE_INSIDE, 0755) < 0)
        return error_errno(error, "cannot make " LIVE_INSIDE);
    for (const char *const *name = LIVE_FILES; *name; name++) {
        g_autofree char *link = g_build_filename(LIVE_INSIDE, *name, NULL);
        g_autofree char *target = g_strconcat(SHARES_EXPORT, link, NULL);
        if (symlink(target, link) < 0)
            return error_errno(error, "cannot make %s", link);
    }
    return true;
}

/* The guest can do without whatever fails here. */
static void root_furnish(GVariant *plan) {
    struct utsname system = {0};
    uname(&system);
    g_autofree char *modules = g_strconcat("/lib/modules/", system.release, NULL);
    folder_mount(SYSTEM_EXPORT VM_MODULES, modules, NULL, MS_BIND, NULL, NULL);
    mkdir("/root", 0700);
    etc_adapt(plan, owner);
}

bool root_build(GVariant *plan, bool *damaged, GError **error) {
    if (!exports_mount(error) || !disk_mount(damaged, error) || !overlay_mount(error))
        return false;
    if (!scratch_mount(error) || !own_folder_mount(error) || !root_enter(error))
        return false;
    if (!sudo_install(error) || !live_links_make(error))
        return false;
    root_furnish(plan);
    return true;
}

void root_sync(void) {
    syncfs(disk);
}

void root_freeze(void) {
    ioctl(disk, FREEZE_FILE_SYSTEM, 0);
}

#include "helpers/init/confine/tree.h"

#include "common/base/dict.h"

#include <glob.h>
#include <sys/stat.h>

#define NESTING_FOLDER "/dev/.nesting"

static bool proc_build(MountTree *tree, GError **error) {
    if (!root_mount_new(tree, "proc", "/proc", MS_NODEV | MS_NOEXEC, NULL, error))
        return false;
    /* The owner's keys on the host are listed here, since the uid is the same. */
    if (!root_hide(tree, "/proc/keys", error) || !root_hide(tree, "/proc/key-users", error))
        return false;
    if (tree->uid != 0)
        return true;

    /* File modes keep everybody else out of the kernel's settings, but uid 0 owns them, and could even change
     * their modes for the whole machine. The only process so far is init, whose entries need the same. */
    g_autoptr(GDir) folder = g_dir_open(STAGE "/proc", 0, error);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *path = g_strconcat("/proc/", name, NULL);
        g_autofree char *staged = g_strconcat(STAGE, path, NULL);
        struct stat st;
        if (lstat(staged, &st) < 0)
            return error_errno(error, "cannot examine %s", path);
        if (S_ISLNK(st.st_mode) || g_str_has_prefix(name, "key"))
            continue;
        if (!(st.st_mode & S_IROTH ? root_bind(tree, staged, path, MOUNT_ATTR_NODEV, error)
                                   : root_hide(tree, path, error)))
            return false;
    }
    if (!folder)
        return false;
    return root_hide(tree, "/proc/tty/driver", error);
}

static bool dev_build(MountTree *tree, GError **error) {
    static const char *const links[][2] = {
        {"/proc/self/fd", "fd"},       {"/proc/self/fd/0", "stdin"}, {"/proc/self/fd/1", "stdout"},
        {"/proc/self/fd/2", "stderr"}, {"pts/ptmx", "ptmx"},
    };
    /* /dev is a folder of the root, so it ends up read-only with it. A read-only mount of a device can still be
     * written to, but not given another mode or owner. */
    for (const char *const *path =
             STRV("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty");
         *path; path++)
        if (!root_bind(tree, *path, *path, MOUNT_ATTR_NOEXEC, error))
            return false;
    for (size_t i = 0; i < G_N_ELEMENTS(links); i++) {
        g_autofree char *path = g_strconcat("dev/", links[i][1], NULL);
        if (symlinkat(links[i][0], tree->root, path) < 0)
            return error_errno(error, "cannot make /%s", path);
    }
    if (!root_mount_new(tree, "devpts", "/dev/pts", MS_NOEXEC, "newinstance,ptmxmode=666,mode=600,max=512", error))
        return false;
    if (!root_mount_new(tree, "tmpfs", "/dev/shm", MS_NODEV, "mode=1777", error))
        return false;
    return root_mount_new(tree, "mqueue", "/dev/mqueue", MS_NODEV | MS_NOEXEC, NULL, error);
}

static bool sys_share(const MountTree *tree, const char *const *patterns, GError **error) {
    glob_t found = {0};
    bool shared = true;
    for (; *patterns; patterns++)
        glob(*patterns, found.gl_pathc ? GLOB_APPEND : 0, NULL, &found);
    for (size_t i = 0; shared && i < found.gl_pathc; i++) {
        g_autofree char *real = realpath(found.gl_pathv[i], NULL);
        shared = !real || root_bind(tree, real, real, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC, error);
    }
    globfree(&found);
    return shared;
}

/* What runtimes read to size their thread pools and heaps, and what drivers read to find their hardware. */
static bool sys_build(MountTree *tree, bool gpu, GError **error) {
    if (!sys_share(tree,
                   STRV("/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/kernel/mm/transparent_hugepage"),
                   error))
        return false;
    if (!root_mount_new(tree, "cgroup2", "/sys/fs/cgroup", MS_RDONLY | MS_NODEV | MS_NOEXEC, NULL, error))
        return false;
    if (!gpu)
        return true;
    return sys_share(tree,
                     STRV("/sys/dev/char", "/sys/bus/pci", "/sys/class/drm", "/sys/class/drm/renderD*/device",
                          "/sys/class/kfd", "/sys/devices/virtual/kfd", "/sys/module/amdgpu", "/sys/module/nvidia*"),
                     error);
}

/* The kernel lets a user namespace mount a /proc only where one exists with nothing covered. No command can reach
 * this one. */
static bool nesting_build(MountTree *tree, GError **error) {
    if (mkdir(STAGE NESTING_FOLDER, 0700) != 0)
        return error_errno(error, "cannot make " NESTING_FOLDER);
    return root_mount_new(tree, "proc", NESTING_FOLDER "/proc", MS_NODEV | MS_NOEXEC, NULL, error);
}

bool kernel_views_build(MountTree *tree, GVariant *extras, GError **error) {
    if (!proc_build(tree, error))
        return false;
    if (!dev_build(tree, error))
        return false;
    if (!sys_build(tree, dict_flag(extras, "gpu"), error))
        return false;
    if (!dict_flag(extras, "nested") && !dict_has(extras, "gvisor"))
        return true;
    return nesting_build(tree, error);
}

#include "helpers/worker/kernel.h"

#include "common/protocol/vm.h"
#include "common/system/mount.h"
#include "common/system/vm-parts.h"

#include <sys/stat.h>

#define IMAGE_LIMIT ((size_t)128 << 20)

/* A copy, since QEMU runs as the owner, and some distributions let only root read the original. */
static int image_mount(const char *path) {
    g_autoptr(GString) image = file_read(AT_FDCWD, path, IMAGE_LIMIT);
    auto_fd int context = image ? fsopen("tmpfs", FSOPEN_CLOEXEC) : -1;
    if (context < 0 || !mount_set_option(context, "mode", "755") ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    auto_fd int mount = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
    auto_fd int copy = openat(mount, strrchr(VM_KERNEL, '/') + 1, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
    if (copy < 0 || !fd_write_all(copy, image->str, image->len) || fchmod(copy, 0444) < 0)
        return -1;
    fd_close(&copy);
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    if (mount_setattr(mount, "", AT_EMPTY_PATH, &read_only, sizeof read_only) < 0)
        return -1;
    return fd_steal(&mount);
}

bool kernel_mounts_make(const char *chosen, int *image, int *modules, GError **error) {
    g_auto(VmKernel) kernel = {0};
    if (!vm_programs_check(error) || !vm_kernel_find(chosen, &kernel, error))
        return false;
    *image = image_mount(kernel.image);
    if (*image < 0)
        return error_errno(error, "cannot copy the virtual machine's kernel");
    auto_fd int folder = open(kernel.modules, O_PATH | O_DIRECTORY | O_CLOEXEC);
    *modules = folder < 0 ? -1 : mount_clone(folder, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV);
    if (*modules < 0)
        return error_errno(error, "cannot make a mount of the kernel's modules");
    return true;
}

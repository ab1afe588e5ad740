/* A rename or a deletion by a command that has a mount namespace of its own, which --nested permits. The kernel guards
 * a mount point only against those who have that mount, and hidden and read-only files are mount points. So the helper,
 * which has all of the sandbox's mounts, makes the call, from the caller's root and folder. */
#include "helpers/init/confine/calls.h"

#include <linux/capability.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Takes on its root, its user namespace and its capabilities there. */
static bool caller_become(const Call *call) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, (int)call->notice.pid};
    struct __user_cap_data_struct capabilities[_LINUX_CAPABILITY_U32S_3] = {0};
    auto_fd int users = call_open(call, "ns/user", O_RDONLY);
    auto_fd int root = call_open(call, "root", O_PATH);
    if (users < 0 || root < 0 || syscall(SYS_capget, &header, capabilities) < 0)
        return false;
    header.pid = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(capabilities); i++)
        capabilities[i].inheritable = 0;
    return setns(users, CLONE_NEWUSER) == 0 && fchdir(root) == 0 && chroot(".") == 0 &&
           syscall(SYS_capset, &header, capabilities) == 0;
}

/* The caller's own mounts are not ours, so the kernel would not stop us at those. */
static bool is_mount_point(int base, const char *path) {
    struct statx st;
    return statx(base, path, AT_SYMLINK_NOFOLLOW, 0, &st) == 0 && (st.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

int removal_repeat(const Call *call) {
    const __u64 *args = call->notice.data.args;
    int bases[2] = {-1, -1};
    const char *paths[2] = {"", ""};
    for (unsigned i = 0; i < call->count; i++)
        if ((bases[i] = call_open_base(call, i, &paths[i])) < 0)
            return errno;
    if (!caller_become(call))
        return EPERM;
    for (unsigned i = 0; i < call->count; i++)
        if (is_mount_point(bases[i], paths[i]))
            return EBUSY;

    int removal = call_is(call, "rmdir") ? AT_REMOVEDIR : call_is(call, "unlinkat") ? (int)args[2] : 0;
    unsigned renaming = call_is(call, "renameat2") ? (unsigned)args[4] : 0;
    int result = call->count == 1 ? unlinkat(bases[0], paths[0], removal)
                                  : renameat2(bases[0], paths[0], bases[1], paths[1], renaming);
    return result < 0 ? errno : 0;
}

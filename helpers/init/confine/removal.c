/* A rename or a deletion by a command that has a mount namespace of its own, which --nested permits. The kernel guards
 * a mount point only against those who have that mount, and hidden and read-only files are mount points. So the helper,
 * which has all of the sandbox's mounts, makes the call, from the caller's root and folder. */
#include "helpers/init/confine/calls.h"
#include "helpers/init/confine/image.h"

#include <sys/stat.h>

/* The caller's own mounts are not ours, so the kernel would not stop us at those. */
static bool is_mount_point(int base, const char *path) {
    struct statx st;
    return statx(base, path, AT_SYMLINK_NOFOLLOW, 0, &st) == 0 && (st.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

int removal_repeat(const Call *call) {
    const __u64 *args = call->notice.data.args;
    int bases[2] = {-1, -1};
    const char *paths[2] = {"", ""};
    bool as_owner = caller_file_uid(call) == getuid();
    if (!as_owner && !image_join_root())
        return EPERM;
    for (unsigned i = 0; i < call->count; i++)
        if ((bases[i] = call_open_base(call, i, &paths[i])) < 0)
            return errno;
    if ((!as_owner && !caller_take_ids(call)) || !caller_join(call))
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

/* Set-ID bits. A program with one would hand the owner's identity, or one of their groups, to whoever runs it on the
 * host.
 *
 * Creating a file with a bit is refused. A chmod succeeds without the bits, but a folder keeps set-group-ID, which a
 * team's repository needs.
 *
 * With --nested, openat2() goes straight to the kernel, since bubblewrap needs more of it than openat2.c can give. So a
 * command can get an empty file with the bits, and we keep that from becoming a program. A write clears set-user-ID,
 * and so does a truncation. Whether fallocate() does is up to the file system. Set-group-ID survives a write while the
 * group can't execute the file, which an access list could then change. */
#include "common/system/mount-table.h"
#include "helpers/init/confine/calls.h"
#include "helpers/init/confine/image.h"
#include "helpers/init/vm/machine.h"

#include <sys/stat.h>
#include <sys/xattr.h>

/* The last ones hold no ordinary files. */
#define CLEARING_TYPES                                                                                                 \
    STRV("btrfs", "ext2", "ext3", "ext4", "f2fs", "fuse", "fuseblk", "overlay", "tmpfs", "xfs", "devpts", "devtmpfs",  \
         "mqueue", "proc")

/* Some package managers create a file with its final mode. The kernel lets none of an image's other accounts make one
 * in the host's folders. */
int set_id_creation_judge(const Call *call) {
    unsigned mode = call_is(call, "openat") ? 3 : call_is(call, "open") || call_is(call, "mknodat") ? 2 : 1;
    if (!(call->notice.data.args[mode] & (S_ISUID | S_ISGID)))
        return 0;
    uid_t uid = caller_file_uid(call);
    return uid == getuid() || uid == (uid_t)-1 ? EPERM : 0;
}

/* The caller can swap its descriptor too, so every mount counts. */
int fallocate_judge(const Call *call) {
    g_autoptr(GPtrArray) table = mount_table_read(NULL);
    for (unsigned i = 0; table && i < table->len; i++) {
        const MountEntry *mount = table->pdata[i];
        g_autofree char *type = g_strndup(mount->type, strcspn(mount->type, "."));
        if (mount->writable && !g_strv_contains(CLEARING_TYPES, type))
            return EOPNOTSUPP;
    }
    return table ? 0 : EOPNOTSUPP;
}

static int target_open(int base, const char *rest, int flags) {
    if (!*rest && (flags & AT_EMPTY_PATH))
        return fcntl(base, F_DUPFD_CLOEXEC, 0);
    return openat(base, rest + strspn(rest, "/"), O_PATH | O_CLOEXEC | (flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0));
}

int chmod_repeat(const Call *call) {
    const __u64 *args = call->notice.data.args;
    bool by_descriptor = call_is(call, "fchmod");
    int flags = by_descriptor ? AT_EMPTY_PATH : call_is(call, "fchmodat2") ? (int)args[3] : 0;
    mode_t mode = (mode_t)args[by_descriptor || call_is(call, "chmod") ? 1 : 2];
    bool as_owner = caller_uid(call) == getuid();
    bool for_image = machine_isolation() == ISOLATION_GVISOR && image_join_root(); /* its gofer acts for all accounts */
    if (!for_image && !as_owner && !image_join_root())
        return EPERM;
    /* Only an image's root may ask for set-user-ID. */
    if (!for_image && (mode & S_ISUID) && (as_owner || caller_uid(call) != 0))
        return EPERM;

    /* The caller's root may have no /proc. */
    auto_fd int descriptors = open("/proc/self/fd", O_PATH | O_CLOEXEC);
    const char *rest = NULL;
    auto_fd int base = call_open_base(call, 0, &rest);
    if (base < 0)
        return errno;
    if (!for_image && !as_owner && (!caller_take_ids(call) || !caller_join(call)))
        return EPERM;
    auto_fd int target = target_open(base, rest, flags);
    struct stat st;
    if (target < 0 || fstat(target, &st) < 0 || fchdir(descriptors) < 0)
        return errno;
    if (S_ISLNK(st.st_mode))
        return EOPNOTSUPP;
    g_autofree char *opened = g_strdup_printf("%d", target);
    return chmod(opened, mode & (S_ISVTX | ACCESSPERMS | (S_ISDIR(st.st_mode) ? S_ISGID : 0))) < 0 ? errno : 0;
}

int setxattr_repeat(const Call *call) {
    int flags = call_is(call, "fsetxattr") ? AT_EMPTY_PATH : call_is(call, "lsetxattr") ? AT_SYMLINK_NOFOLLOW : 0;
    /* The caller's root may have no /proc. */
    auto_fd int descriptors = open("/proc/self/fd", O_PATH | O_CLOEXEC);
    const char *rest = NULL;
    bool as_owner = caller_file_uid(call) == getuid();
    bool has_our_users = caller_shares(call, "user");
    if (!as_owner && !image_join_root())
        return EPERM;
    auto_fd int base = call_open_base(call, 0, &rest);
    if (base < 0)
        return errno;
    if ((!as_owner && !caller_take_ids(call)) || (!has_our_users && !caller_join(call)))
        return EPERM;
    auto_fd int target = target_open(base, rest, flags);
    struct stat st;
    if (target < 0 || fstat(target, &st) < 0 || fchdir(descriptors) < 0)
        return errno;
    g_autofree char *opened = g_strdup_printf("%d", target);
    if (S_ISREG(st.st_mode) && (st.st_mode & S_ISGID) && chmod(opened, st.st_mode & ACCESSPERMS) < 0)
        return errno;
    return setxattr(opened, call->paths[1], call->data, call->size, (int)call->notice.data.args[4]) < 0 ? errno : 0;
}

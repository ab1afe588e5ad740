/* A chmod with a set-ID bit. A program with one would hand the owner's identity, or one of their groups, to whoever
 * runs it on the host. So the call succeeds without the bits, but a folder keeps set-group-ID, which a team's
 * repository needs. */
#include "helpers/init/confine/calls.h"
#include "helpers/init/confine/image.h"

#include <sys/stat.h>

static uid_t caller_uid(const Call *call) {
    auto_fd int caller = call_open(call, "", O_PATH);
    struct stat st;
    return fstat(caller, &st) == 0 ? st.st_uid : (uid_t)-1;
}

static int target_open(const Call *call, int flags) {
    const char *rest = NULL;
    auto_fd int base = call_open_base(call, 0, &rest);
    if (base < 0 || (!*rest && (flags & AT_EMPTY_PATH)))
        return fd_steal(&base);
    return openat(base, rest + strspn(rest, "/"), O_PATH | O_CLOEXEC | (flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0));
}

int set_id_repeat(const Call *call) {
    const __u64 *args = call->notice.data.args;
    bool by_descriptor = call_is(call, "fchmod");
    int flags = by_descriptor ? AT_EMPTY_PATH : call_is(call, "fchmodat2") ? (int)args[3] : 0;
    mode_t mode = (mode_t)args[by_descriptor || call_is(call, "chmod") ? 1 : 2];
    bool as_owner = caller_uid(call) == getuid();
    /* Only an image's root may ask for set-user-ID. Its other accounts get neither bit. */
    if (as_owner ? (mode & S_ISUID) != 0 : !image_join_root() || caller_uid(call) != 0)
        return EPERM;

    auto_fd int target = target_open(call, flags);
    struct stat st;
    if (target < 0 || fstat(target, &st) < 0)
        return errno;
    if (S_ISLNK(st.st_mode))
        return EOPNOTSUPP;
    g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", target);
    return chmod(opened, mode & (S_ISVTX | ACCESSPERMS | (S_ISDIR(st.st_mode) ? S_ISGID : 0))) < 0 ? errno : 0;
}

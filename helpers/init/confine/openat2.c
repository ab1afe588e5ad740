/* openat2() has its mode in memory, where no filter can look for a set-ID bit, and where the caller could change it
 * after init had looked. So the helper opens the file, and hands over the descriptor. What it can't do as the caller
 * would fails with ENOSYS, as on an older kernel. */
#include "common/base/path.h"
#include "helpers/init/confine/calls.h"
#include "helpers/init/confine/image.h"

#include <linux/magic.h>
#include <linux/major.h>
#include <linux/openat2.h>
#include <sys/fsuid.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#define LEASE_PATIENCE (2 * SECONDS)
#define LEASE_INTERVAL MSEC
/* Under these, no link in /proc is followed for the caller either. */
#define NO_MAGIC (RESOLVE_NO_MAGICLINKS | RESOLVE_NO_SYMLINKS)

int landlock_judge(const Call *call) {
    return prlimit((pid_t)call->notice.pid, LANDLOCK_MARK, &(struct rlimit){0, 0}, NULL) < 0 ? errno : 0;
}

static int how_open(int base, const char *path, struct open_how how) {
    bool magic_is_wanted = !(how.resolve & NO_MAGIC);
    how.resolve |= RESOLVE_NO_MAGICLINKS;
    int file = (int)syscall(SYS_openat2, base, path, &how, sizeof how);
    if (file >= 0 || errno != ELOOP || !magic_is_wanted)
        return file;
    /* A link such as /dev/stdin would lead to the helper's descriptor. Any other cause is the caller's too. */
    struct open_how probe = {O_PATH | (how.flags & O_NOFOLLOW), 0, how.resolve & ~(__u64)RESOLVE_NO_MAGICLINKS};
    auto_fd int found = (int)syscall(SYS_openat2, base, path, &probe, sizeof probe);
    bool loops = found < 0 ? errno == ELOOP : (how.flags & O_NOFOLLOW) != 0;
    errno = loops ? ELOOP : ENOSYS;
    return -1;
}

/* /proc/self leads there, and the helper's memory is no command's business. */
static bool file_is_the_helpers(int file) {
    struct statfs system;
    if (fstatfs(file, &system) == 0 && system.f_type != PROC_SUPER_MAGIC)
        return false;
    g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", file);
    g_autofree char *path = g_file_read_link(opened, NULL);
    g_autofree char *own = g_strdup_printf("/proc/%d", getpid());
    return !path || !path_within(path, "/proc") || path_within(path, own);
}

/* A FIFO would keep the helper waiting. And it has neither the caller's terminal nor its right to devices. */
static bool file_needs_the_caller(int file, bool only_path) {
    struct stat st;
    if (fstat(file, &st) < 0 || file_is_the_helpers(file))
        return true;
    if (S_ISCHR(st.st_mode))
        return only_path || major(st.st_rdev) != MEM_MAJOR;
    return S_ISFIFO(st.st_mode) || S_ISBLK(st.st_mode);
}

/* /dev/fd/7 is missing for the helper, but may not be for the caller. */
static bool path_needs_the_caller(int base, const char *path, struct open_how how) {
    auto_fd int found = how_open(base, path, (struct open_how){O_PATH | (how.flags & O_NOFOLLOW), 0, how.resolve});
    if (found >= 0)
        return file_needs_the_caller(found, how.flags & O_PATH);
    g_autofree char *above = g_strdup(path);
    for (char *end; found < 0 && errno == ENOENT && (end = strrchr(above, '/')) > above;) {
        *end = '\0';
        found = how_open(base, above, (struct open_how){O_PATH, 0, how.resolve});
    }
    return found >= 0 && file_is_the_helpers(found);
}

/* There is one helper for all commands, so it waits only a moment for a lease. The guard takes brief ones. */
static int how_open_soon(int base, const char *path, struct open_how how) {
    bool waits = !(how.flags & (O_NONBLOCK | O_PATH));
    how.flags |= waits ? O_NONBLOCK : 0;
    auto_fd int file = -1;
    for (gint64 deadline = deadline_in(LEASE_PATIENCE);; g_usleep(LEASE_INTERVAL)) {
        file = how_open(base, path, how);
        if (file >= 0 || errno != EWOULDBLOCK || !waits || deadline_passed(deadline))
            break;
    }
    if (file >= 0 && waits && fcntl(file, F_SETFL, fcntl(file, F_GETFL) & ~O_NONBLOCK) < 0)
        return -1;
    return fd_steal(&file);
}

/* The kernel can't hand over a descriptor that has O_PATH. One for reading serves in its place. */
static int path_reopen(int file) {
    struct stat st;
    g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", file);
    if (fstat(file, &st) < 0 || !(S_ISDIR(st.st_mode) || S_ISREG(st.st_mode)))
        return -1;
    return open(opened, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

/* Returns its number in the caller, or a negative errno. */
static int file_give(const Call *call, int base, struct open_how how) {
    const char *path = call->paths[0];
    bool only_path = how.flags & O_PATH;
    if (path_needs_the_caller(base, path, how))
        return -ENOSYS;
    auto_fd int file = how_open_soon(base, path, how);
    if (file < 0)
        return -errno;
    /* The path may lead elsewhere by now. */
    if (file_needs_the_caller(file, only_path))
        return -ENOSYS;
    auto_fd int usable = only_path ? path_reopen(file) : fd_steal(&file);
    if (usable < 0)
        return -ENOSYS;
    int given = call_give(call, usable, how.flags & O_CLOEXEC);
    return given < 0 ? -errno : given;
}

/* A newer caller's structure is longer, and fits if the rest is empty. */
static int how_read(const Call *call, struct open_how *how) {
    if (call->size < sizeof *how)
        return EINVAL;
    for (size_t i = sizeof *how; i < call->size; i++)
        if (call->data[i] != 0)
            return E2BIG;
    memcpy(how, call->data, sizeof *how);
    return 0;
}

int openat2_repeat(const Call *call) {
    struct open_how how;
    int failure = how_read(call, &how);
    if (failure)
        return failure;
    if (caller_may_be_landlocked(call))
        return ENOSYS;

    bool as_owner = caller_shares(call, "user");
    if (!as_owner && !image_join_root())
        return ENOSYS;
    bool from_root = call->paths[0][0] == '/' && !(how.resolve & RESOLVE_IN_ROOT);
    auto_fd int base = call_open_descriptor(call, from_root ? AT_FDCWD : call->bases[0]);
    if (base < 0)
        return errno;
    if (!caller_take_umask(call) || (!as_owner && !caller_impersonate(call)))
        return ENOSYS;
    /* As for open(): see set-id.c. */
    if ((how.mode & (S_ISUID | S_ISGID)) && (uid_t)setfsuid((uid_t)-1) == getuid())
        return EPERM;
    /* Our copy is closed before the caller goes on, or it would outlast theirs, with its locks. */
    int given = file_give(call, base, how);
    /* See making.c. */
    how.mode &= S_ISVTX | ACCESSPERMS;
    if (given == -EOVERFLOW && !as_owner && setfsuid((uid_t)-1) == 0 && caller_act_as_owner(call))
        given = file_give(call, base, how);
    call_answer(call, given);
    return 0;
}

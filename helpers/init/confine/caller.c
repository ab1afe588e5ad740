#include "helpers/init/confine/caller.h"

#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define OWN_FOLDER "/proc/self/"
#define STATUS_LIMIT ((size_t)1 << 20)
/* After the real, the effective and the saved one. */
#define FILE_ID 3

bool call_is(const Call *call, const char *name) {
    return call->notice.data.nr == seccomp_syscall_resolve_name_arch(call->notice.data.arch, name);
}

void call_answer(const Call *call, int result) {
    struct seccomp_notif_resp answer = {.id = call->notice.id, .val = MAX(result, 0), .error = MIN(result, 0)};
    ioctl(call->listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

void call_continue(const Call *call) {
    struct seccomp_notif_resp answer = {.id = call->notice.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(call->listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

int call_give(const Call *call, int fd, bool close_on_exec) {
    struct seccomp_notif_addfd gift = {
        .id = call->notice.id, .srcfd = (__u32)fd, .newfd_flags = close_on_exec ? O_CLOEXEC : 0};
    return ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
}

bool call_read(const Call *call, guint64 address, void *buffer, size_t size) {
    struct iovec remote = {(void *)(uintptr_t)address, size}; /* NOLINT(performance-no-int-to-ptr) */
    errno = EFAULT;
    return process_vm_readv((pid_t)call->notice.pid, &(struct iovec){buffer, size}, 1, &remote, 1, 0) == (ssize_t)size;
}

/* Page by page, as what follows the text may not be mapped. */
bool call_read_path(const Call *call, guint64 address, char path[PATH_MAX]) {
    const size_t page = 4096;
    for (size_t at = 0; at < PATH_MAX;) {
        size_t size = MIN(page - (address + at) % page, PATH_MAX - at);
        if (!call_read(call, address + at, path + at, size))
            return false;
        if (memchr(path + at, '\0', size))
            return true;
        at += size;
    }
    errno = ENAMETOOLONG;
    return false;
}

int call_open(const Call *call, const char *name, int flags) {
    g_autofree char *path = g_strdup_printf("/proc/%u/%s", call->notice.pid, name);
    return open(path, flags | O_CLOEXEC);
}

int call_open_descriptor(const Call *call, int fd) {
    g_autofree char *name = g_strdup_printf("fd/%d", fd);
    int opened = call_open(call, fd == AT_FDCWD ? "cwd" : name, O_PATH);
    if (opened < 0 && errno == ENOENT)
        errno = EBADF;
    return opened;
}

int call_open_base(const Call *call, unsigned index, const char **rest) {
    const char *path = call->paths[index];
    bool own = g_str_has_prefix(path, OWN_FOLDER);
    *rest = own ? path + strlen(OWN_FOLDER) : path;
    if (path[0] == '/')
        return call_open(call, own ? "" : "root", O_PATH);
    return call_open_descriptor(call, call->bases[index]);
}

/* The kernel escapes a line break in the process's name. */
GStrv caller_status(const Call *call, const char *key) {
    auto_fd int file = call_open(call, "status", O_RDONLY);
    g_autoptr(GString) text = file < 0 ? NULL : fd_read_all(file, STATUS_LIMIT);
    g_autofree char *start = g_strconcat("\n", key, ":", NULL);
    const char *line = text ? strstr(text->str, start) : NULL;
    if (!line)
        return g_new0(char *, 1);
    line += strlen(start);
    g_autofree char *words = g_strndup(line, strcspn(line, "\n"));
    return g_strsplit_set(g_strstrip(words), " \t", -1);
}

static guint32 caller_file_id(const Call *call, const char *key) {
    g_auto(GStrv) ids = caller_status(call, key);
    return g_strv_length(ids) > FILE_ID ? (guint32)g_ascii_strtoull(ids[FILE_ID], NULL, 10) : G_MAXUINT32;
}

uid_t caller_file_uid(const Call *call) {
    return caller_file_id(call, "Uid");
}

uid_t caller_uid(const Call *call) {
    g_autofree char *path = g_strdup_printf("/proc/%u", call->notice.pid);
    struct stat st;
    return stat(path, &st) == 0 ? st.st_uid : (uid_t)-1;
}

bool caller_may_be_landlocked(const Call *call) {
    struct rlimit mark;
    return prlimit((pid_t)call->notice.pid, LANDLOCK_MARK, NULL, &mark) < 0 || mark.rlim_max == 0;
}

/* The first line of a mount table, which even a process that can't be traced shows, names one namespace's mount. */
static guint64 first_mount_of(const char *process) {
    g_autofree char *path = g_strdup_printf("/proc/%s/mountinfo", process);
    auto_fd int table = open(path, O_RDONLY | O_CLOEXEC);
    char start[24] = "";
    return read(table, start, sizeof start - 1) > 0 ? g_ascii_strtoull(start, NULL, 10) : 0;
}

bool caller_has_our_mounts(const Call *call) {
    g_autofree char *caller = g_strdup_printf("%u", call->notice.pid);
    guint64 own = first_mount_of("self");
    return own != 0 && first_mount_of(caller) == own;
}

bool caller_shares(const Call *call, const char *namespace) {
    g_autofree char *theirs = g_strdup_printf("/proc/%u/ns/%s", call->notice.pid, namespace);
    g_autofree char *ours = g_strconcat("/proc/self/ns/", namespace, NULL);
    struct stat st[2];
    return stat(theirs, &st[0]) == 0 && stat(ours, &st[1]) == 0 && st[0].st_ino == st[1].st_ino;
}

static bool capabilities_take(const Call *call) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, (int)call->notice.pid};
    struct __user_cap_data_struct capabilities[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capget, &header, capabilities) < 0)
        return false;
    header.pid = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(capabilities); i++)
        capabilities[i].inheritable = 0;
    return syscall(SYS_capset, &header, capabilities) == 0;
}

static bool root_is_ours(int root) {
    struct statx st[2];
    return statx(root, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &st[0]) == 0 &&
           statx(AT_FDCWD, "/", 0, STATX_INO | STATX_MNT_ID, &st[1]) == 0 && st[0].stx_ino == st[1].stx_ino &&
           st[0].stx_mnt_id == st[1].stx_mnt_id;
}

bool caller_join(const Call *call) {
    auto_fd int users = call_open(call, "ns/user", O_RDONLY);
    auto_fd int root = call_open(call, "root", O_PATH);
    if (users < 0 || root < 0)
        return false;
    /* EINVAL means that we are in it already. */
    if (setns(users, CLONE_NEWUSER) < 0 && errno != EINVAL)
        return false;
    /* Without --nested, the filter refuses chroot() to the caller and to us alike. */
    if (!root_is_ours(root) && (fchdir(root) < 0 || chroot(".") < 0))
        return false;
    return capabilities_take(call);
}

static bool file_ids_set(uid_t uid, gid_t gid) {
    /* These report no failure, only the ID that was in force. */
    setfsgid(gid);
    setfsuid(uid);
    if ((gid_t)setfsgid(gid) != gid || (uid_t)setfsuid(uid) != uid)
        return false;
    /* A change of ID resets this. */
    return prctl(PR_SET_DUMPABLE, 0) == 0;
}

bool caller_take_ids(const Call *call) {
    g_auto(GStrv) words = caller_status(call, "Groups");
    unsigned count = g_strv_length(words);
    g_autofree gid_t *groups = g_new(gid_t, count + 1);
    for (unsigned i = 0; i < count; i++)
        groups[i] = (gid_t)g_ascii_strtoull(words[i], NULL, 10);
    uid_t uid = caller_file_uid(call);
    gid_t gid = caller_file_id(call, "Gid");
    return setgroups(count, groups) == 0 && file_ids_set(uid, gid);
}

bool caller_impersonate(const Call *call) {
    return caller_take_ids(call) && capabilities_take(call);
}

bool caller_take_umask(const Call *call) {
    g_auto(GStrv) mask = caller_status(call, "Umask");
    if (mask[0])
        umask((mode_t)g_ascii_strtoull(mask[0], NULL, 8));
    return mask[0] != NULL;
}

bool caller_act_as_owner(const Call *call) {
    return file_ids_set(getuid(), getgid()) && capabilities_take(call);
}

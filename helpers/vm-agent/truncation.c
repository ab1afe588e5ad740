#include "helpers/vm-agent/truncation.h"

#include "helpers/vm-agent/agent.h"
#include "helpers/vm-agent/origins.h"

#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define STATUS_LIMIT 65536
#define PROCESS_KEY "\nTgid:"

static int descriptor_borrow(const struct seccomp_notif *call) {
    g_autofree char *path = g_strdup_printf("/proc/%u/status", call->pid);
    g_autoptr(GString) status = file_read(AT_FDCWD, path, STATUS_LIMIT);
    const char *line = status ? strstr(status->str, PROCESS_KEY) : NULL;
    auto_fd int process = line ? pidfd_open((pid_t)g_ascii_strtoll(line + strlen(PROCESS_KEY), NULL, 10), 0) : -1;
    return pidfd_getfd(process, (int)call->data.args[0], 0);
}

/* Asks no FUSE server of the guest's own, which might be waiting for us. */
static bool file_is_on_share(const struct seccomp_notif *call) {
    g_autofree char *path = g_strdup_printf("/proc/%u/fd/%d", call->pid, (int)call->data.args[0]);
    struct statx st;
    /* 9p fails that for a file which has lost its name. */
    if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &st) < 0)
        return errno == ENOENT;
    return makedev(st.stx_dev_major, st.stx_dev_minor) == shares_device && S_ISREG(st.stx_mode);
}

/* A read is better, since the kernel takes the file to have grown by a write, until it learns the size again. */
static bool file_point_out(int file, int flags) {
    char byte = 0;
    if ((flags & O_ACCMODE) == O_RDWR)
        return pread(file, &byte, 1, VM_TRUNCATE_OFFSET) >= 0;
    /* The host's own descriptor goes on appending meanwhile. */
    fcntl(file, F_SETFL, flags & ~O_APPEND);
    bool written = pwrite(file, &byte, 1, VM_TRUNCATE_OFFSET) >= 0;
    fcntl(file, F_SETFL, flags);
    return written;
}

int truncation_try(const struct seccomp_notif *call) {
    auto_fd int file = file_is_on_share(call) ? descriptor_borrow(call) : -1;
    int flags = fcntl(file, F_GETFL);
    off_t size = (off_t)call->data.args[1];
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY || size < 0)
        return VM_TRUNCATE_PASSED;

    g_autofree char *path = origin_path((pid_t)call->pid, file);
    const struct timespec request[2] = {{size}, {VM_TIME_TRUNCATE + g_str_hash(path ? path : "")}};
    int outcome = file_point_out(file, flags) && utimensat(AT_FDCWD, SHARES_EXPORT, request, 0) == 0 ? EIO : errno;
    /* The kernel learns the size. */
    struct stat st;
    fstat(file, &st);
    return outcome;
}

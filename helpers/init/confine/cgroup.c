#include "helpers/init/confine/cgroup.h"

#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define TABLE_LIMIT 16384
#define UNIFIED_LINE "\n0::"

static int slice_open(const char *slice) {
    g_autoptr(GString) table = file_read(AT_FDCWD, "/proc/self/cgroup", TABLE_LIMIT);
    const char *line = table ? strstr(g_string_prepend_c(table, '\n')->str, UNIFIED_LINE) : NULL;
    if (!line) {
        errno = ENOENT;
        return -1;
    }
    const char *own = line + strlen(UNIFIED_LINE);
    g_autofree char *path = g_strdup_printf("/sys/fs/cgroup%.*s/../%s", (int)strcspn(own, "\n"), own, slice);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* A new namespace has the group of its first process as its root, so a child is born in the slice for a moment. */
bool cgroup_enter_namespace(const char *slice, GError **error) {
    auto_fd int group = slice_open(slice);
    if (group < 0)
        return error_errno(error, "cannot open the control group of %s", slice);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot open a pipe");
    auto_fd int reader = ends[0];
    auto_fd int writer = ends[1];
    auto_fd int handle = -1;
    struct clone_args how = {.flags = CLONE_INTO_CGROUP | CLONE_NEWCGROUP | CLONE_PIDFD,
                             .pidfd = (uintptr_t)&handle,
                             .exit_signal = SIGCHLD,
                             .cgroup = (__u64)group};
    pid_t child = (pid_t)syscall(SYS_clone3, &how, sizeof how);
    if (child < 0)
        return error_errno(error, "cannot make a cgroup namespace");
    if (child == 0) {
        /* It must end with us, even if we are killed: systemd kills nothing that lies directly in a slice. */
        char byte = 0;
        close(writer);
        _exit(read(reader, &byte, 1) != 0);
    }

    bool entered = setns(handle, CLONE_NEWCGROUP) == 0;
    if (!entered)
        error_format_errno(error, "cannot enter the cgroup namespace");
    fd_close(&writer);
    waitpid(child, NULL, 0);
    return entered;
}

/* The system calls of programs that were built for another ABI, which nearly always means a 32-bit program. */
#include "helpers/init/confine/calls.h"
#include "helpers/init/session/daemon.h"

#include "common/base/budget.h"

#include <linux/net.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/uio.h>

#define REPORTS_PER_SECOND 5

void abi_refuse(const Call *call) {
    static Budget reports;
    static pid_t warned;
    pid_t pid = (pid_t)call->notice.pid;
    g_autofree char *link = g_strdup_printf("/proc/%d/exe", pid);
    g_autofree char *program = g_file_read_link(link, NULL);
    if (pid != warned && budget_take(&reports, REPORTS_PER_SECOND, REPORTS_PER_SECOND))
        daemon_notify("foreign-abi", dict_new("path", value_bytes(program), NULL));
    /* One that ignores SIGSYS could not even exit. */
    kill(pid, pid == warned ? SIGKILL : SIGSYS);
    warned = pid;
}

static int socket_make(const Call *call, const guint32 *args) {
    /* With --nested, it may have shut itself into a network of its own, which our socket would undo. */
    if (!caller_shares(call, "net"))
        return -EPERM;
    auto_fd int made = socket((int)args[0], (int)args[1] | SOCK_CLOEXEC, (int)args[2]);
    int given = made < 0 ? -1 : call_give(call, made, args[1] & SOCK_CLOEXEC);
    return given < 0 ? -errno : given;
}

static int pair_make(const Call *call, const guint32 *args) {
    int ends[2];
    if (socketpair((int)args[0], (int)args[1] | SOCK_CLOEXEC, (int)args[2], ends) < 0)
        return -errno;
    auto_fd int first = ends[0];
    auto_fd int second = ends[1];
    bool close_on_exec = args[1] & SOCK_CLOEXEC;
    int given[] = {call_give(call, first, close_on_exec), call_give(call, second, close_on_exec)};
    if (given[0] < 0 || given[1] < 0)
        return -errno;
    struct iovec remote = {(void *)(uintptr_t)args[3], sizeof given}; /* NOLINT(performance-no-int-to-ptr) */
    if (process_vm_writev((pid_t)call->notice.pid, &(struct iovec){given, sizeof given}, 1, &remote, 1, 0) < 0)
        return -errno;
    return 0;
}

/* The arguments lie in memory, where no filter can read them. Our own call does pass the filter. */
int socketcall_repeat(const Call *call) {
    bool pair = call->notice.data.args[0] == SYS_SOCKETPAIR;
    guint32 args[4] = {0};
    if (!call_read(call, call->notice.data.args[1], args, (pair ? 4 : 3) * sizeof args[0]))
        return -errno;
    return pair ? pair_make(call, args) : socket_make(call, args);
}

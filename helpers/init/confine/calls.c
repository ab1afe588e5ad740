#include "helpers/init/confine/calls.h"

#include "helpers/init/base/loop.h"

#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/uio.h>

#define OWN_FOLDER "/proc/self/"
#define NONE (-1)
#define WAITING_LIMIT 8192

/* Which arguments are the folders, and which the paths. */
static const struct {
    const char *name;
    int bases[2];
    int paths[2];
    bool removes;
} shapes[] = {
    {"chmod", {NONE}, {0, NONE}},        {"fchmod", {0}, {NONE, NONE}},          {"fchmodat", {0}, {1, NONE}},
    {"fchmodat2", {0}, {1, NONE}},       {"unlink", {NONE}, {0, NONE}, true},    {"rmdir", {NONE}, {0, NONE}, true},
    {"unlinkat", {0}, {1, NONE}, true},  {"rename", {NONE, NONE}, {0, 1}, true}, {"renameat", {0, 2}, {1, 3}, true},
    {"renameat2", {0, 2}, {1, 3}, true},
};

typedef struct {
    int listener;
    struct seccomp_notif notice;
} Waiting;

static int listeners[] = {-1, -1};
/* One at a time, since it runs outside the commands' limits. */
static int helper = -1;
static pid_t helper_pid;
static Waiting helped; /* the call that it is repeating */
static GQueue waiting; /* of Waiting */

bool call_is(const Call *call, const char *name) {
    return call->notice.data.nr == seccomp_syscall_resolve_name(name);
}

int call_open(const Call *call, const char *name, int flags) {
    g_autofree char *path = g_strdup_printf("/proc/%u/%s", call->notice.pid, name);
    return open(path, flags | O_CLOEXEC);
}

int call_open_base(const Call *call, unsigned index, const char **rest) {
    const char *path = call->paths[index];
    g_autofree char *descriptor = g_strdup_printf("fd/%d", call->bases[index]);
    bool own = g_str_has_prefix(path, OWN_FOLDER);
    *rest = own ? path + strlen(OWN_FOLDER) : path;
    if (path[0] == '/')
        return call_open(call, own ? "" : "root", O_PATH);
    int base = call_open(call, call->bases[index] == AT_FDCWD ? "cwd" : descriptor, O_PATH);
    errno = base < 0 && errno == ENOENT ? EBADF : errno;
    return base;
}

/* Page by page, as what follows the text may not be mapped. */
static bool path_read(pid_t pid, guint64 address, char path[PATH_MAX]) {
    const size_t page = 4096;
    for (size_t at = 0; at < PATH_MAX;) {
        size_t size = MIN(page - (address + at) % page, PATH_MAX - at);
        struct iovec remote = {(void *)(uintptr_t)(address + at), size}; /* NOLINT(performance-no-int-to-ptr) */
        if (process_vm_readv(pid, &(struct iovec){path + at, size}, 1, &remote, 1, 0) != (ssize_t)size)
            return false;
        if (memchr(path + at, '\0', size))
            return true;
        at += size;
    }
    errno = ENAMETOOLONG;
    return false;
}

/* Init does this itself, since Yama lets only an ancestor read a process. */
static bool arguments_read(Call *call, size_t shape) {
    const __u64 *args = call->notice.data.args;
    call->count = shapes[shape].paths[1] == NONE ? 1 : 2;
    for (unsigned i = 0; i < call->count; i++) {
        int base = shapes[shape].bases[i];
        int path = shapes[shape].paths[i];
        call->bases[i] = base == NONE ? AT_FDCWD : (int)args[base];
        if (path != NONE && !path_read((pid_t)call->notice.pid, args[path], call->paths[i]))
            return false;
    }
    return true;
}

/* The first line of a mount table, which even a process that can't be traced shows, names one namespace's mount. */
static guint64 first_mount_of(const char *process) {
    g_autofree char *path = g_strdup_printf("/proc/%s/mountinfo", process);
    auto_fd int table = open(path, O_RDONLY | O_CLOEXEC);
    char start[24] = "";
    return read(table, start, sizeof start - 1) > 0 ? g_ascii_strtoull(start, NULL, 10) : 0;
}

static bool caller_has_our_mounts(const struct seccomp_notif *notice) {
    g_autofree char *caller = g_strdup_printf("%u", notice->pid);
    guint64 own = first_mount_of("self");
    return own != 0 && first_mount_of(caller) == own;
}

static size_t shape_of(const struct seccomp_notif *notice) {
    size_t shape = 0;
    while (shape < G_N_ELEMENTS(shapes) - 1 && notice->data.nr != seccomp_syscall_resolve_name(shapes[shape].name))
        shape++;
    return shape;
}

static void call_answer(int listener, const struct seccomp_notif *notice, int failure, unsigned flags) {
    struct seccomp_notif_resp answer = {.id = notice->id, .error = -failure, .flags = flags};
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

/* Like init, it can't be traced. A path can lead to its own descriptors, so it keeps only the listener. */
G_GNUC_NORETURN static void helper_run(int listener, const Call *call, bool removes) {
    if (dup2(listener, STDIN_FILENO) < 0 || close_range(STDOUT_FILENO, ~0U, 0) < 0)
        _exit(EXIT_FAILURE);
    call_answer(STDIN_FILENO, &call->notice, removes ? removal_repeat(call) : set_id_repeat(call), 0);
    _exit(EXIT_SUCCESS);
}

static void helper_start(const Waiting *next) {
    Call call = {next->notice};
    helped = *next;
    size_t shape = shape_of(&next->notice);
    helper_pid = arguments_read(&call, shape) ? fork() : -1;
    if (helper_pid == 0)
        helper_run(next->listener, &call, shapes[shape].removes);
    if (helper_pid < 0)
        call_answer(next->listener, &next->notice, errno, 0);
    else
        helper = pidfd_open(helper_pid, 0);
}

static bool helper_is_running(void) {
    if (helper >= 0 && poll(&(struct pollfd){helper, POLLIN}, 1, 0) > 0) {
        fd_close(&helper);
        /* This counts only if it was killed before it had answered. */
        call_answer(helped.listener, &helped.notice, EINTR, 0);
    }
    return helper >= 0;
}

/* The helper is under the same filter. */
static void call_take(int listener) {
    Waiting taken = {listener};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &taken.notice) < 0)
        return;
    bool helpers = (pid_t)taken.notice.pid == helper_pid && helper_is_running();
    if (helpers || (shapes[shape_of(&taken.notice)].removes && caller_has_our_mounts(&taken.notice)))
        call_answer(listener, &taken.notice, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE);
    else if (waiting.length >= WAITING_LIMIT)
        call_answer(listener, &taken.notice, EAGAIN, 0);
    else
        g_queue_push_tail(&waiting, g_memdup2(&taken, sizeof taken));
}

void calls_listen(int listener) {
    listeners[listeners[0] >= 0] = listener;
}

void calls_prepare(void) {
    loop_want(helper, POLLIN);
    for (size_t i = 0; i < G_N_ELEMENTS(listeners); i++)
        loop_want(listeners[i], POLLIN);
}

void calls_dispatch(void) {
    for (size_t i = 0; i < G_N_ELEMENTS(listeners); i++) {
        struct pollfd listener = {listeners[i], POLLIN};
        if (!loop_ready(listeners[i]) || poll(&listener, 1, 0) <= 0)
            continue;
        if (listener.revents & POLLIN)
            call_take(listeners[i]);
        else
            fd_close(&listeners[i]);
    }
    while (!helper_is_running() && waiting.length > 0) {
        g_autofree Waiting *next = g_queue_pop_head(&waiting);
        if (ioctl(next->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &next->notice.id) == 0)
            helper_start(next);
    }
}

void calls_serve_child(pid_t child) {
    auto_fd int ended = pidfd_open(child, 0);
    struct pollfd fds[] = {{ended, POLLIN}, {listeners[0], POLLIN}};
    while (ended >= 0 && poll(fds, G_N_ELEMENTS(fds), -1) > 0 && !fds[0].revents)
        call_take(listeners[0]);
}

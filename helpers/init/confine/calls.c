#include "helpers/init/confine/calls.h"

#include "common/spawn/loop.h"
#include "helpers/init/confine/filter.h"

#include <sys/ioctl.h>
#include <sys/pidfd.h>

#define NONE (-1)
#define WAITING_LIMIT 8192
#define DATA_LIMIT XATTR_SIZE_MAX
/* The x32 ABI has the architecture number of x86-64. */
#define X32_FIRST_CALL 0x40000000
/* From a later linux/seccomp.h. */
#define NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SYNC_WAKE_UP 1UL

static const struct {
    const char *name;
    int (*judge)(const Call *call);
} judged[] = {
    {"creat", set_id_creation_judge},
    {"open", set_id_creation_judge},
    {"openat", set_id_creation_judge},
    {"mknod", set_id_creation_judge},
    {"mknodat", set_id_creation_judge},
    {"fallocate", fallocate_judge},
    {"landlock_restrict_self", landlock_judge},
    {"clone", runsc_setup_judge},
    {"unshare", runsc_setup_judge},
    {"chroot", runsc_setup_judge},
    {"mount", runsc_setup_judge},
    {"pivot_root", runsc_setup_judge},
    {"umount2", runsc_setup_judge},
    {"sethostname", runsc_setup_judge},
    {"setdomainname", runsc_setup_judge},
};

/* Which arguments are the folders and the paths. data is the one that points to more, which the next gives the size
 * of, or 0. */
typedef struct {
    const char *name;
    int (*repeat)(const Call *call);
    int bases[2];
    int paths[2];
    int data;
} Shape;

static const Shape shapes[] = {
    {"openat2", openat2_repeat, {0}, {1, NONE}, 2},
    {"chmod", chmod_repeat, {NONE}, {0, NONE}},
    {"fchmod", chmod_repeat, {0}, {NONE, NONE}},
    {"fchmodat", chmod_repeat, {0}, {1, NONE}},
    {"fchmodat2", chmod_repeat, {0}, {1, NONE}},
    /* The attribute's name is read as a second path. */
    {"setxattr", setxattr_repeat, {NONE, NONE}, {0, 1}, 2},
    {"lsetxattr", setxattr_repeat, {NONE, NONE}, {0, 1}, 2},
    {"fsetxattr", setxattr_repeat, {0, NONE}, {NONE, 1}, 2},
    {"unlink", removal_repeat, {NONE}, {0, NONE}},
    {"rmdir", removal_repeat, {NONE}, {0, NONE}},
    {"unlinkat", removal_repeat, {0}, {1, NONE}},
    {"rename", removal_repeat, {NONE, NONE}, {0, 1}},
    {"renameat", removal_repeat, {0, 2}, {1, 3}},
    {"renameat2", removal_repeat, {0, 2}, {1, 3}},
};

/* In a sandbox with an image. A symbolic link's target is read as a first path. */
static const Shape making_shapes[] = {
    {"openat", making_repeat, {0}, {1, NONE}},       {"open", making_repeat, {NONE}, {0, NONE}},
    {"creat", making_repeat, {NONE}, {0, NONE}},     {"mkdir", making_repeat, {NONE}, {0, NONE}},
    {"mkdirat", making_repeat, {0}, {1, NONE}},      {"mknod", making_repeat, {NONE}, {0, NONE}},
    {"mknodat", making_repeat, {0}, {1, NONE}},      {"symlink", making_repeat, {NONE, NONE}, {0, 1}},
    {"symlinkat", making_repeat, {NONE, 1}, {0, 2}}, {"link", making_repeat, {NONE, NONE}, {0, 1}},
    {"linkat", making_repeat, {0, 2}, {1, 3}},       {"rename", making_repeat, {NONE, NONE}, {0, 1}},
    {"renameat", making_repeat, {0, 2}, {1, 3}},     {"renameat2", making_repeat, {0, 2}, {1, 3}},
    {"chown", making_repeat, {NONE}, {0, NONE}},     {"lchown", making_repeat, {NONE}, {0, NONE}},
    {"fchown", making_repeat, {0}, {NONE, NONE}},    {"fchownat", making_repeat, {0}, {1, NONE}},
};

typedef struct {
    int listener;
    struct seccomp_notif notice;
    const Shape *shape;
} Waiting;

static SyscallsKind filter_kind;
/* While init waits for a child, it starts no helper. */
static bool serves_child;
static int listeners[] = {-1, -1};
/* One at a time, since it runs outside the commands' limits. */
static int helper = -1;
static pid_t helper_pid;
static Waiting helped; /* the call that it is repeating */
static GQueue waiting; /* of Waiting */

static bool paths_read(Call *call, const Shape *shape) {
    const __u64 *args = call->notice.data.args;
    call->name = shape->name;
    call->count = shape->paths[1] == NONE ? 1 : 2;
    for (unsigned i = 0; i < call->count; i++) {
        call->bases[i] = shape->bases[i] == NONE ? AT_FDCWD : (int)args[shape->bases[i]];
        if (shape->paths[i] != NONE && !call_read_path(call, args[shape->paths[i]], call->paths[i]))
            return false;
    }
    return true;
}

static bool data_read(Call *call, const Shape *shape) {
    static guint8 data[DATA_LIMIT];
    const __u64 *args = call->notice.data.args;
    if (shape->data == 0)
        return true;
    errno = E2BIG;
    if (args[shape->data + 1] > sizeof data)
        return false;
    call->data = data;
    call->size = args[shape->data + 1];
    return call_read(call, args[shape->data], data, call->size);
}

/* Like init, it can't be traced. A path can lead to its own descriptors, so it keeps only the listener. */
G_GNUC_NORETURN static void helper_run(Call *call, const Shape *shape) {
    if (dup2(call->listener, STDIN_FILENO) < 0 || close_range(STDOUT_FILENO, ~0U, 0) < 0)
        _exit(EXIT_FAILURE);
    /* So that /dev/stdout and /dev/stderr are recognised as links to its descriptors. */
    if (dup(STDIN_FILENO) != STDOUT_FILENO || dup(STDIN_FILENO) != STDERR_FILENO)
        _exit(EXIT_FAILURE);
    call->listener = STDIN_FILENO;
    call_answer(call, -shape->repeat(call));
    _exit(EXIT_SUCCESS);
}

static void helper_start(const Waiting *next) {
    Call call = {next->listener, next->notice};
    if (!paths_read(&call, next->shape) || !data_read(&call, next->shape)) {
        /* A process that can't be traced falls back to openat(). */
        call_answer(&call, errno == EPERM && next->shape->repeat == openat2_repeat ? -ENOSYS : -errno);
        return;
    }
    helped = *next;
    helper_pid = fork();
    if (helper_pid == 0)
        helper_run(&call, next->shape);
    if (helper_pid < 0)
        call_answer(&call, -errno);
    else
        helper = pidfd_open(helper_pid, 0);
}

static bool helper_is_running(void) {
    if (helper >= 0 && poll(&(struct pollfd){helper, POLLIN}, 1, 0) > 0) {
        fd_close(&helper);
        /* This counts only if it was killed before it had answered. */
        call_answer(&(Call){helped.listener, helped.notice}, -EINTR);
    }
    return helper >= 0;
}

/* The helper is under the same filter. */
static bool caller_is_helper(const Call *call) {
    return (pid_t)call->notice.pid == helper_pid && helper_is_running();
}

static void call_queue(const Call *call, const Shape *shape) {
    if (caller_is_helper(call) || (shape->repeat == removal_repeat && caller_has_our_mounts(call)))
        call_continue(call);
    else if (waiting.length >= WAITING_LIMIT)
        call_answer(call, -EAGAIN);
    else
        g_queue_push_tail(&waiting, g_memdup2(&(Waiting){call->listener, call->notice, shape}, sizeof(Waiting)));
}

/* Returns an errno value, or 0. failure is for a call that has no judge. */
static int call_judge(const Call *call, int failure) {
    for (size_t i = 0; i < G_N_ELEMENTS(judged); i++)
        if (call_is(call, judged[i].name))
            return judged[i].judge(call);
    return failure;
}

static void call_conclude(const Call *call, int failure) {
    if (failure)
        call_answer(call, -failure);
    else
        call_continue(call);
}

static const Shape *shape_find(const Call *call, const Shape *table, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (call_is(call, table[i].name))
            return &table[i];
    return NULL;
}

/* Every command waits here whenever it makes a file, so the usual case comes first. False if the call is not such a
 * one, or has to be treated as a removal. */
static bool making_take(Call *call) {
    const Shape *shape =
        syscalls_hear_making(filter_kind) ? shape_find(call, making_shapes, G_N_ELEMENTS(making_shapes)) : NULL;
    bool nested = filter_kind & SYSCALLS_NESTED;
    if (!shape || (nested && g_str_has_prefix(shape->name, "rename") && !caller_has_our_mounts(call)))
        return false;
    bool is_roots =
        caller_uid(call) == 0 && !serves_child && !caller_is_helper(call) && (!nested || caller_shares(call, "mnt"));
    /* Before the helper, which leaves some calls to the kernel. */
    int failure = call_judge(call, 0);
    if (!failure && is_roots && paths_read(call, shape) && making_may_be_refused(call))
        call_queue(call, shape);
    else
        call_conclude(call, failure);
    return true;
}

static bool abi_is_allowed(const struct seccomp_data *data) {
    if (data->arch == seccomp_arch_native())
        return (unsigned)data->nr < X32_FIRST_CALL;
    return (filter_kind & SYSCALLS_32_BIT) && data->arch == ABI_32_BIT;
}

static void call_take(int listener) {
    Call call = {listener};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call.notice) < 0)
        return;
    if (!abi_is_allowed(&call.notice.data)) {
        abi_refuse(&call);
        call_answer(&call, -ENOSYS);
        return;
    }
    /* A 64-bit program can make a 32-bit call too. The kernel then ignores the upper halves of its registers. */
    for (size_t i = 0; call.notice.data.arch == ABI_32_BIT && i < G_N_ELEMENTS(call.notice.data.args); i++)
        call.notice.data.args[i] &= G_MAXUINT32;

    if (making_take(&call))
        return;
    const Shape *shape = shape_find(&call, shapes, G_N_ELEMENTS(shapes));
    if (shape)
        call_queue(&call, shape);
    else if (call_is(&call, "socketcall"))
        call_answer(&call, socketcall_repeat(&call));
    else if (call_is(&call, "utimensat"))
        times_answer(&call);
    else if (call_is(&call, "preadv") || call_is(&call, "pwritev"))
        truncation_note(&call);
    else if (call_is(&call, "openat") && (int)call.notice.data.args[2] == SPECIAL_FILE_FLAGS)
        special_file_answer(&call);
    else
        call_conclude(&call, call_judge(&call, ENOSYS));
}

void calls_expect(SyscallsKind kind) {
    filter_kind = kind;
}

void calls_listen(int listener) {
    /* Since Linux 6.6, the caller and init can then take turns on one processor, which is several times as fast. */
    if (syscalls_hear_making(filter_kind))
        ioctl(listener, NOTIF_SET_FLAGS, SYNC_WAKE_UP);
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
    serves_child = true;
    while (ended >= 0 && poll(fds, G_N_ELEMENTS(fds), -1) > 0 && !fds[0].revents)
        call_take(listeners[0]);
    serves_child = false;
}

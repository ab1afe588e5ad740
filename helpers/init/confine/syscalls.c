#include "helpers/init/confine/syscalls.h"

#include <linux/filter.h>
#include <linux/ioprio.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Names that this architecture or this libseccomp lacks are skipped. A call on neither list fails with ENOSYS, which
 * is what makes a program fall back: clone3 to clone and openat2 to openat, whose flags a filter can read. */
static const char allowed[] =
    /* files */
    "access cachestat chdir chmod chown chown32 close close_range copy_file_range creat dup dup2 dup3 faccessat "
    "faccessat2 fadvise64 fadvise64_64 arm_fadvise64_64 fallocate fchdir fchmod fchmodat fchmodat2 fchown fchown32 "
    "fchownat fcntl fcntl64 fdatasync fgetxattr flistxattr flock fremovexattr fsetxattr fstat fstat64 fstatat64 "
    "fstatfs fstatfs64 fsync ftruncate ftruncate64 futimesat getcwd getdents getdents64 getxattr inotify_add_watch "
    "inotify_init inotify_init1 inotify_rm_watch ioctl lchown lchown32 lgetxattr link linkat listxattr llistxattr "
    "_llseek lremovexattr lseek lsetxattr lstat lstat64 memfd_create mkdir mkdirat mknod mknodat newfstatat open "
    "openat pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readahead readlink readlinkat readv "
    "removexattr rename renameat renameat2 rmdir sendfile sendfile64 setxattr splice stat stat64 statfs statfs64 "
    "statx symlink symlinkat sync sync_file_range sync_file_range2 syncfs tee truncate truncate64 umask unlink "
    "unlinkat utime utimensat utimensat_time64 utimes write writev "
    /* init answers the screen, while no command can get a queue */
    "fanotify_mark "
    /* waiting */
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 futex futex_requeue "
    "futex_time64 futex_wait futex_waitv futex_wake io_cancel io_destroy io_getevents io_pgetevents io_setup "
    "io_submit _newselect pause poll ppoll ppoll_time64 pselect6 pselect6_time64 select "
    /* memory */
    "brk cacheflush get_mempolicy madvise map_shadow_stack mbind membarrier mincore mlock mlock2 mlockall mmap "
    "mmap2 mprotect mremap mseal msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect "
    "riscv_flush_icache set_mempolicy "
    /* processes; tracing reaches only the sandbox's own, and never init */
    "arch_prctl capget capset clone execve execveat exit exit_group fork get_robust_list get_thread_area getcpu "
    "getegid getegid32 geteuid geteuid32 getgid getgid32 getgroups getgroups32 getpgid getpgrp getpid getppid "
    "getpriority getrandom getresgid getresgid32 getresuid getresuid32 getrlimit getrusage getsid gettid getuid "
    "getuid32 ioprio_get ioprio_set landlock_add_rule landlock_create_ruleset landlock_restrict_self nice "
    "personality pidfd_open prctl prlimit64 process_vm_readv process_vm_writev ptrace riscv_hwprobe rseq "
    "sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr sched_getparam "
    "sched_getscheduler sched_rr_get_interval sched_setaffinity sched_setattr sched_setparam sched_setscheduler "
    "sched_yield seccomp set_robust_list set_thread_area set_tid_address set_tls setfsgid setfsuid setgid setgid32 "
    "setgroups setgroups32 setpgid setpriority setregid setregid32 setresgid setresgid32 setresuid setresuid32 "
    "setreuid setreuid32 setrlimit setsid setuid setuid32 sysinfo ugetrlimit uname unshare vfork wait4 waitid "
    "waitpid "
    /* signals and time */
    "alarm clock_getres clock_getres_time64 clock_gettime clock_gettime64 clock_nanosleep clock_nanosleep_time64 "
    "getitimer gettimeofday kill nanosleep pidfd_send_signal restart_syscall rt_sigaction rt_sigpending "
    "rt_sigprocmask rt_sigqueueinfo rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_sigtimedwait_time64 "
    "rt_tgsigqueueinfo setitimer sigaltstack signalfd signalfd4 sigprocmask sigreturn tgkill time timer_create "
    "timer_delete timer_getoverrun timer_gettime timer_gettime64 timer_settime timer_settime64 timerfd_create "
    "timerfd_gettime timerfd_gettime64 timerfd_settime timerfd_settime64 times tkill "
    /* IPC and sockets, all within the sandbox's namespaces; socket() and socketpair() have rules of their own */
    "accept accept4 bind connect getpeername getsockname getsockopt listen mq_getsetattr mq_notify mq_open "
    "mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv msgsnd recv recvfrom recvmmsg recvmmsg_time64 "
    "recvmsg semctl semget semop semtimedop send sendmmsg sendmsg sendto setsockopt shmat shmctl shmdt shmget "
    "shutdown";

/* Calls whose callers expect "not permitted" from an unprivileged process. */
static const char refused[] =
    "acct add_key adjtimex bpf clock_adjtime clock_settime delete_module fanotify_init finit_module init_module "
    "ioperm iopl kexec_file_load kexec_load keyctl open_by_handle_at perf_event_open pidfd_getfd quotactl reboot "
    "request_key settimeofday swapoff swapon syslog userfaultfd vhangup";

/* These work only in a namespace of the command's own, where the kernel has locked the sandbox's mounts together. */
static const char nesting[] = "chroot mount pivot_root setdomainname sethostname umount2";

/* The kernel reads these arguments as 32 bits wide, so a comparison must ignore the upper half. */
#define INT_IS(index, value) SCMP_CMP64(index, SCMP_CMP_MASKED_EQ, 0xffffffff, value)
#define HAS_BIT(index, bit) SCMP_CMP64(index, SCMP_CMP_MASKED_EQ, bit, bit)

#if defined(__s390__)
#define CLONE_FLAGS_ARGUMENT 1
#else
#define CLONE_FLAGS_ARGUMENT 0
#endif

typedef struct {
    scmp_filter_ctx context;
    int result; /* the first failure */
} Filter;

static void filter_add(Filter *filter, uint32_t action, const char *name, unsigned count,
                       const struct scmp_arg_cmp *conditions) {
    int number = seccomp_syscall_resolve_name(name);
    if (filter->context && filter->result == 0 && number != __NR_SCMP_ERROR)
        filter->result = seccomp_rule_add_array(filter->context, action, number, count, conditions);
}

static void filter_add_all(Filter *filter, uint32_t action, const char *list) {
    g_auto(GStrv) names = g_strsplit(list, " ", -1);
    for (char **name = names; *name; name++)
        filter_add(filter, action, *name, 0, NULL);
}

static void filter_refuse(Filter *filter, const char *name, struct scmp_arg_cmp condition) {
    filter_add(filter, SCMP_ACT_ERRNO(EPERM), name, 1, &condition);
}

static GString *filter_compile(Filter *filter, GError **error) {
    if (!filter->context) {
        error_format(error, ERROR_UNSUPPORTED, "the kernel has no seccomp filters");
        return NULL;
    }
    auto_fd int file = memfd_create("filter", MFD_CLOEXEC);
    /* Another ABI has other numbers and socketcall(), whose arguments no filter can read. */
    if (filter->result == 0)
        filter->result = seccomp_attr_set(filter->context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    if (filter->result == 0)
        filter->result = seccomp_export_bpf(filter->context, file);
    seccomp_release(filter->context);
    errno = -filter->result;
    GString *program = filter->result == 0 && lseek(file, 0, SEEK_SET) == 0
                           ? fd_read_all(file, BPF_MAXINSNS * sizeof(struct sock_filter))
                           : NULL;
    if (!program)
        error_format_errno(error, "cannot compile it");
    return program;
}

static GString *allowlist_compile(bool nested, bool image, GError **error) {
    Filter filter = {seccomp_init(SCMP_ACT_ERRNO(ENOSYS)), 0};
    filter_add_all(&filter, SCMP_ACT_ALLOW, allowed);
    filter_add_all(&filter, SCMP_ACT_ALLOW, "socket socketpair");
    filter_add_all(&filter, SCMP_ACT_ERRNO(EPERM), refused);
    filter_add_all(&filter, nested ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(EPERM), nesting);
    filter_add_all(&filter, nested || image ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(EPERM), "setns");
    /* bubblewrap has no fallback for openat2. It can create a set-id file, but the first write clears the bit. */
    if (nested)
        filter_add_all(&filter, SCMP_ACT_ALLOW,
                       "fsconfig fsmount fsopen fspick mount_setattr move_mount open_tree openat2");
    return filter_compile(&filter, error);
}

static void sockets_restrict(Filter *filter) {
    const uint32_t no_family = SCMP_ACT_ERRNO(EAFNOSUPPORT);
    const uint32_t no_protocol = SCMP_ACT_ERRNO(EPROTONOSUPPORT);
    filter_add(filter, no_family, "socketpair", 1, &SCMP_A0_64(SCMP_CMP_NE, AF_UNIX));
    filter_add(filter, no_family, "socket", 1, &SCMP_A0_64(SCMP_CMP_GT, AF_NETLINK));
    for (unsigned family = 0; family <= AF_NETLINK; family++) {
        struct scmp_arg_cmp conditions[] = {SCMP_A0_64(SCMP_CMP_EQ, family), SCMP_A2_64(SCMP_CMP_NE, NETLINK_ROUTE)};
        if (family == AF_INET || family == AF_INET6)
            conditions[1] = SCMP_A2_64(SCMP_CMP_GT, IPPROTO_ICMPV6); /* SCTP, MPTCP, SMC and other rare protocols */
        if (family == AF_INET || family == AF_INET6 || family == AF_NETLINK)
            filter_add(filter, no_protocol, "socket", 2, conditions);
        else if (family != AF_UNIX)
            filter_add(filter, no_family, "socket", 1, conditions);
    }
}

/* A set-ID file in the workspace would hand the owner's identity to whoever runs it on the host. Init tells a file from
 * a folder, as set-id.c explains, but root's group is too much to give away even with a folder. */
static void modes_restrict(Filter *filter, bool root, bool image) {
    static const struct {
        const char *name;
        unsigned mode;
    } calls[] = {{"chmod", 1}, {"fchmod", 1}, {"fchmodat", 2}, {"fchmodat2", 2}, {"creat", 1},
                 {"open", 2},  {"openat", 3}, {"mknod", 1},    {"mknodat", 2}};
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++) {
        bool changes = strstr(calls[i].name, "chmod") != NULL;
        /* Some package managers create a file with its final mode, and the first write clears the bits. */
        if (image && !changes)
            continue;
        uint32_t action = changes && !root ? SCMP_ACT_NOTIFY : SCMP_ACT_ERRNO(EPERM);
        filter_add(filter, action, calls[i].name, 1, &HAS_BIT(calls[i].mode, S_ISUID));
        filter_add(filter, action, calls[i].name, 1, &HAS_BIT(calls[i].mode, S_ISGID));
    }
}

/* Filters stack and the stricter verdict wins, so this one carves exceptions out of the allowlist. */
static GString *exceptions_compile(bool root, bool nested, bool image, GError **error) {
    static const unsigned namespaces[] = {CLONE_NEWNS,   CLONE_NEWCGROUP, CLONE_NEWUTS, CLONE_NEWIPC,
                                          CLONE_NEWUSER, CLONE_NEWPID,    CLONE_NEWNET};
    Filter filter = {seccomp_init(SCMP_ACT_ALLOW), 0};
    for (size_t i = 0; !nested && i < G_N_ELEMENTS(namespaces); i++) {
        filter_refuse(&filter, "clone", HAS_BIT(CLONE_FLAGS_ARGUMENT, namespaces[i]));
        filter_refuse(&filter, "unshare", HAS_BIT(0, namespaces[i]));
    }
    filter_refuse(&filter, "unshare", HAS_BIT(0, CLONE_NEWTIME));
    filter_refuse(&filter, "ioctl", INT_IS(1, TIOCSTI));
    filter_refuse(&filter, "ioctl", INT_IS(1, TIOCLINUX));
    filter_refuse(&filter, "ioctl", INT_IS(1, TIOCSETD)); /* loads line disciplines into the kernel */
    /* Init has the commands' uid, so the kernel would let them starve it. */
    for (const char *const *name =
             STRV("prlimit64", "sched_setaffinity", "sched_setattr", "sched_setscheduler", "sched_setparam");
         *name; name++)
        filter_refuse(&filter, *name, INT_IS(0, 1));
    filter_refuse(&filter, "setpriority", INT_IS(1, 1));
    filter_refuse(&filter, "ioprio_set", INT_IS(1, 1));
    filter_refuse(&filter, "setpriority", INT_IS(0, PRIO_USER));
    filter_refuse(&filter, "ioprio_set", INT_IS(0, IOPRIO_WHO_USER));
    /* See removal.c. */
    if (nested)
        filter_add_all(&filter, SCMP_ACT_NOTIFY, "rename renameat renameat2 rmdir unlink unlinkat");
    sockets_restrict(&filter);
    modes_restrict(&filter, root, image);
    return filter_compile(&filter, error);
}

static struct {
    SyscallsKind kind;
    GString *exceptions;
    GString *allowlist;
} compiled;

static void compiled_clear(void) {
    for (GString ***program = (GString * *[]){&compiled.exceptions, &compiled.allowlist, NULL}; *program; program++)
        if (**program)
            g_string_free(g_steal_pointer(*program), true);
}

bool syscalls_compile(SyscallsKind kind, GError **error) {
    if (compiled.allowlist && compiled.kind == kind)
        return true;
    compiled_clear();
    compiled.kind = kind;
    compiled.exceptions =
        exceptions_compile(kind & SYSCALLS_ROOT, kind & SYSCALLS_NESTED, kind & SYSCALLS_IMAGE, error);
    if (!compiled.exceptions)
        return false;
    compiled.allowlist = allowlist_compile(kind & SYSCALLS_NESTED, kind & SYSCALLS_IMAGE, error);
    return compiled.allowlist != NULL;
}

static int program_load(const GString *program, unsigned flags) {
    struct sock_fprog loaded = {(unsigned short)(program->len / sizeof(struct sock_filter)), (void *)program->str};
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &loaded);
}

bool syscalls_restrict(SyscallsKind kind, int *listener, GError **error) {
    if (!syscalls_compile(kind, error))
        return false;
    *listener =
        program_load(compiled.exceptions, SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    /* There can be only one, and WSL may have it. The calls for init then fail, which only a plain sandbox can bear. */
    bool taken = *listener < 0 && errno == EBUSY && !(kind & (SYSCALLS_NESTED | SYSCALLS_IMAGE));
    if ((taken ? program_load(compiled.exceptions, 0) : *listener) < 0 || program_load(compiled.allowlist, 0) < 0)
        return error_errno(error, "cannot load it");
    compiled_clear();
    return true;
}

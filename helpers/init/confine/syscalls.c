#include "helpers/init/confine/syscalls.h"

#include "common/protocol/vm.h"
#include "helpers/init/confine/calls.h"
#include "helpers/init/confine/filter.h"

#include <linux/falloc.h>
#include <linux/ioprio.h>
#include <linux/net.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* A call on no list fails with ENOSYS, which is what makes a program fall back, as from clone3 to clone, whose flags a
 * filter can read. */
static const char allowed[] =
    /* files */
    "access chdir chmod chown chown32 close close_range copy_file_range creat dup dup2 dup3 faccessat faccessat2 "
    "fadvise64 fadvise64_64 arm_fadvise64_64 fallocate fchdir fchmod fchmodat fchmodat2 fchown fchown32 fchownat "
    "fcntl fcntl64 fdatasync fgetxattr flistxattr flock fremovexattr fsetxattr fstat fstat64 fstatat64 fstatfs "
    "fstatfs64 fsync ftruncate ftruncate64 futimesat getcwd getdents getdents64 getxattr inotify_add_watch "
    "inotify_init inotify_init1 inotify_rm_watch ioctl lchown lchown32 lgetxattr link linkat listxattr llistxattr "
    "_llseek lremovexattr lseek lsetxattr lstat lstat64 memfd_create mkdir mkdirat mknod mknodat newfstatat open "
    "openat openat2 pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readahead readlink readlinkat "
    "readv removexattr rename renameat renameat2 rmdir sendfile sendfile64 setxattr splice stat stat64 statfs "
    "statfs64 statx symlink symlinkat sync sync_file_range sync_file_range2 syncfs tee truncate truncate64 umask "
    "unlink unlinkat utime utimensat utimensat_time64 utimes write writev "
    /* init answers the screen, while no command can get a queue */
    "fanotify_mark "
    /* waiting */
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 futex futex_time64 "
    "futex_waitv io_cancel io_destroy io_getevents io_pgetevents io_setup io_submit _newselect pause poll ppoll "
    "ppoll_time64 pselect6 pselect6_time64 select "
    /* memory */
    "brk cacheflush get_mempolicy madvise mbind membarrier mincore mlock mlock2 mlockall mmap mmap2 mprotect mremap "
    "msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect riscv_flush_icache set_mempolicy "
    /* processes; tracing reaches only the sandbox's own, and never init */
    "arch_prctl capget capset clone execve execveat exit exit_group fork get_robust_list get_thread_area getcpu "
    "getegid getegid32 geteuid geteuid32 getgid getgid32 getgroups getgroups32 getpgid getpgrp getpid getppid "
    "getpriority getrandom getresgid getresgid32 getresuid getresuid32 getrlimit getrusage getsid gettid getuid "
    "getuid32 ioprio_get ioprio_set landlock_add_rule landlock_create_ruleset landlock_restrict_self nice personality "
    "pidfd_open prctl prlimit64 process_vm_readv process_vm_writev ptrace riscv_hwprobe rseq sched_get_priority_max "
    "sched_get_priority_min sched_getaffinity sched_getattr sched_getparam sched_getscheduler sched_rr_get_interval "
    "sched_setaffinity sched_setattr sched_setparam sched_setscheduler sched_yield seccomp set_robust_list "
    "set_thread_area set_tid_address set_tls setfsgid setfsuid setgid setgid32 setgroups setgroups32 setpgid "
    "setpriority setregid setregid32 setresgid setresgid32 setresuid setresuid32 setreuid setreuid32 setrlimit setsid "
    "setuid setuid32 sysinfo ugetrlimit uname unshare vfork wait4 waitid waitpid "
    /* what the kernel makes a process call while an administrator traces it */
    "uprobe uretprobe "
    /* signals and time; setting the clock takes a capability */
    "adjtimex alarm clock_adjtime clock_adjtime64 clock_getres clock_getres_time64 clock_gettime clock_gettime64 "
    "clock_nanosleep clock_nanosleep_time64 getitimer gettimeofday kill nanosleep pidfd_send_signal restart_syscall "
    "rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo rt_sigreturn rt_sigsuspend rt_sigtimedwait "
    "rt_sigtimedwait_time64 rt_tgsigqueueinfo setitimer sigaltstack signalfd signalfd4 sigprocmask sigreturn tgkill "
    "time timer_create timer_delete timer_getoverrun timer_gettime timer_gettime64 timer_settime timer_settime64 "
    "timerfd_create timerfd_gettime timerfd_gettime64 timerfd_settime timerfd_settime64 times tkill "
    /* IPC and sockets, all within the sandbox's namespaces; socket() and socketpair() have rules of their own */
    "accept accept4 bind connect getpeername getsockname getsockopt listen mq_getsetattr mq_notify mq_open "
    "mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv msgsnd recv recvfrom recvmmsg recvmmsg_time64 "
    "recvmsg semctl semget semop semtimedop send sendmmsg sendmsg sendto setsockopt shmat shmctl shmdt shmget "
    "shutdown socket socketpair "
    /* other names for the above in 32-bit ABIs */
    "arm_sync_file_range io_pgetevents_time64 ipc mq_timedreceive_time64 mq_timedsend_time64 "
    "sched_rr_get_interval_time64 semtimedop_time64 setfsgid32 setfsuid32 sigaction signal sigpending sigsuspend";

/* Calls whose callers expect "not permitted" from an unprivileged process. */
static const char refused[] =
    "acct add_key bpf clock_settime clock_settime64 delete_module fanotify_init finit_module init_module "
    "ioperm iopl kexec_file_load kexec_load keyctl open_by_handle_at perf_event_open pidfd_getfd quotactl reboot "
    "request_key settimeofday swapoff swapon syslog userfaultfd vhangup";

/* These work only in a namespace of the command's own, where the kernel has locked the sandbox's mounts together. */
static const char nesting[] = "chroot mount pivot_root setdomainname sethostname umount2";

typedef enum {
    RECENT_ALLOWED,
    RECENT_NESTED, /* allowed with --nested */
    RECENT_PLAIN,  /* allowed without it */
    RECENT_LISTED, /* it needs rules for its arguments, so it is allowed only if libseccomp knows its name */
    RECENT_ABSENT,
} RecentVerdict;

/* Every call since Linux 6.1, in order. libseccomp may be older than they are, so they go by number. The numbers are
 * the same in all ABIs. */
#define FIRST_RECENT (SYS_futex_waitv + 2)
static const RecentVerdict recent[] = {
    RECENT_ALLOWED, /* cachestat */
    RECENT_LISTED,  /* fchmodat2 */
    RECENT_ALLOWED, /* map_shadow_stack */
    RECENT_ALLOWED, /* futex_wake */
    RECENT_ALLOWED, /* futex_wait */
    RECENT_ALLOWED, /* futex_requeue */
    RECENT_ALLOWED, /* statmount: it shows what /proc/self/mountinfo does */
    RECENT_ALLOWED, /* listmount */
    RECENT_ALLOWED, /* lsm_get_self_attr: it does what /proc/self/attr does */
    RECENT_ALLOWED, /* lsm_set_self_attr */
    RECENT_ALLOWED, /* lsm_list_modules */
    RECENT_ALLOWED, /* mseal */
    RECENT_PLAIN,   /* setxattrat: its size lies in memory, and --nested has a rule for that */
    RECENT_ALLOWED, /* getxattrat */
    RECENT_ALLOWED, /* listxattrat */
    RECENT_ALLOWED, /* removexattrat */
    RECENT_NESTED,  /* open_tree_attr */
    RECENT_ALLOWED, /* file_getattr: it does what FS_IOC_FSGETXATTR does */
    RECENT_ALLOWED, /* file_setattr */
    RECENT_ABSENT,  /* listns: it would show the owner's namespaces on the host */
    RECENT_ALLOWED, /* rseq_slice_yield */
    RECENT_NESTED,  /* fchroot */
};

/* From linux/f2fs.h. */
#define F2FS_IOC_MOVE_RANGE 0xc020f509
#define F2FS_IOC32_MOVE_RANGE 0xc01cf509
#define I386_SOCKETCALL 102

/* The kernel reads these arguments as 32 bits wide, so a comparison must ignore the upper half. */
#define INT_IS(index, value) SCMP_CMP64(index, SCMP_CMP_MASKED_EQ, 0xffffffff, value)
#define HAS_BIT(index, bit) SCMP_CMP64(index, SCMP_CMP_MASKED_EQ, bit, bit)

#if defined(__s390__)
#define CLONE_FLAGS_ARGUMENT 1
#else
#define CLONE_FLAGS_ARGUMENT 0
#endif

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define IF_IS(value, skip_if_so, skip_if_not) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, skip_if_so, skip_if_not)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

static void filter_refuse(Filter *filter, const char *name, struct scmp_arg_cmp condition) {
    filter_add(filter, SCMP_ACT_ERRNO(EPERM), name, 1, &condition);
}

static void recent_allow(Filter *filter, bool nested) {
    for (unsigned i = 0; i < G_N_ELEMENTS(recent); i++) {
        struct sock_filter rule[] = {LOAD(nr), IF_IS(FIRST_RECENT + i, 0, 1), RETURN(SCMP_ACT_ALLOW)};
        if (recent[i] == RECENT_ALLOWED || recent[i] == (nested ? RECENT_NESTED : RECENT_PLAIN))
            filter_add_instructions(filter, rule, sizeof rule);
    }
}

/* It leaves foreign ABIs to the exceptions. */
static GString *allowlist_compile(SyscallsKind kind, GError **error) {
    bool nested = kind & SYSCALLS_NESTED;
    bool mounts = kind & (SYSCALLS_NESTED | SYSCALLS_GVISOR);
    Filter filter = filter_new(SCMP_ACT_ERRNO(ENOSYS), SCMP_ACT_ALLOW, kind & SYSCALLS_32_BIT);
    filter_add_all(&filter, SCMP_ACT_ALLOW, allowed);
    recent_allow(&filter, nested);
    filter_add_all(&filter, SCMP_ACT_ERRNO(EPERM), refused);
    filter_add_all(&filter, mounts ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(EPERM), nesting);
    filter_add_all(&filter, nested || (kind & SYSCALLS_IMAGE) ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(EPERM), "setns");
    if (nested)
        filter_add_all(&filter, SCMP_ACT_ALLOW, "fsconfig fsmount fsopen fspick mount_setattr move_mount open_tree");
    return filter_compile(&filter, error);
}

/* The C library of i386 makes every socket call through socketcall(). Those that make a socket go to init: see abi.c.
 */
static void socketcall_restrict(Filter *filter) {
    static const struct sock_filter rule[] = {
        LOAD(arch),
        IF_IS(SCMP_ARCH_X86, 0, 7),
        LOAD(nr),
        IF_IS(I386_SOCKETCALL, 0, 5),
        LOAD(args[0]),
        IF_IS(SYS_SOCKET, 1, 0),
        IF_IS(SYS_SOCKETPAIR, 0, 1),
        RETURN(SCMP_ACT_NOTIFY),
        RETURN(SCMP_ACT_ALLOW),
    };
    filter_add_instructions(filter, rule, sizeof rule);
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

/* An open has a mode only with one of these flags. Otherwise that argument may hold anything, as it does in
 * LeakSanitizer's calls. */
#define CREATING_FLAGS ((const unsigned[]){O_CREAT, O_TMPFILE & ~O_DIRECTORY, 0})

static void mode_bit_restrict(Filter *filter, uint32_t action, const char *name, unsigned mode, unsigned bit) {
    if (!g_str_has_prefix(name, "open")) {
        filter_add(filter, action, name, 1, &HAS_BIT(mode, bit));
        return;
    }
    for (const unsigned *flag = CREATING_FLAGS; *flag; flag++)
        filter_add(filter, action, name, 2, (struct scmp_arg_cmp[]){HAS_BIT(mode - 1, *flag), HAS_BIT(mode, bit)});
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
        uint32_t action = (changes ? !root : image) ? SCMP_ACT_NOTIFY : SCMP_ACT_ERRNO(EPERM);
        mode_bit_restrict(filter, action, calls[i].name, calls[i].mode, S_ISUID);
        mode_bit_restrict(filter, action, calls[i].name, calls[i].mode, S_ISGID);
    }
}

/* See openat2.c, and for --nested, set-id.c. */
static void openat2_restrict(Filter *filter, SyscallsKind kind) {
    /* A file server would use it for each lookup, and needs O_PATH. */
    if (kind & (SYSCALLS_VM | SYSCALLS_GVISOR)) {
        filter_add_all(filter, SCMP_ACT_ERRNO(ENOSYS), "openat2");
        return;
    }
    /* Without a listener, that call fails with ENOSYS, and so Landlock needs no watching. */
    if (!(kind & SYSCALLS_NESTED)) {
        filter_add_all(filter, SCMP_ACT_NOTIFY, "openat2");
        if (!(kind & SYSCALLS_UNHEARD))
            filter_add_all(filter, SCMP_ACT_NOTIFY, "landlock_restrict_self");
        return;
    }
    filter_add(filter, SCMP_ACT_NOTIFY, "fallocate", 1, &SCMP_A1_64(SCMP_CMP_MASKED_EQ, FALLOC_FL_KEEP_SIZE, 0));
    /* This too can fill a file without clearing its bits. */
    filter_refuse(filter, "ioctl", INT_IS(1, F2FS_IOC_MOVE_RANGE));
    filter_refuse(filter, "ioctl", INT_IS(1, F2FS_IOC32_MOVE_RANGE));
    /* The value of an access list has 4 bytes, and 8 for each entry. */
    for (const char *const *name = STRV("setxattr", "lsetxattr", "fsetxattr"); *name; name++)
        filter_add(filter, SCMP_ACT_NOTIFY, *name, 1, &SCMP_A3_64(SCMP_CMP_MASKED_EQ, 7, 4));
}

static void making_restrict(Filter *filter) {
    filter_add_all(filter, SCMP_ACT_NOTIFY,
                   "creat mkdir mkdirat mknod mknodat symlink symlinkat link linkat rename renameat renameat2 chown "
                   "lchown fchown fchownat");
    for (const unsigned *flag = CREATING_FLAGS; *flag; flag++) {
        filter_add(filter, SCMP_ACT_NOTIFY, "open", 1, &HAS_BIT(1, *flag));
        filter_add(filter, SCMP_ACT_NOTIFY, "openat", 1, &HAS_BIT(2, *flag));
    }
}

/* Filters stack and the stricter verdict wins, so this one carves exceptions out of the allowlist. */
static GString *exceptions_compile(SyscallsKind kind, GError **error) {
    static const unsigned namespaces[] = {CLONE_NEWNS,   CLONE_NEWCGROUP, CLONE_NEWUTS, CLONE_NEWIPC,
                                          CLONE_NEWUSER, CLONE_NEWPID,    CLONE_NEWNET};
    bool nested = kind & SYSCALLS_NESTED;
    /* Init kills a program of a foreign ABI, so that it can say why. */
    uint32_t foreign = kind & SYSCALLS_UNHEARD ? SCMP_ACT_KILL_PROCESS : SCMP_ACT_NOTIFY;
    Filter filter = filter_new(SCMP_ACT_ALLOW, foreign, kind & SYSCALLS_32_BIT);
    /* See runsc.c. */
    uint32_t unsharing = kind & SYSCALLS_GVISOR ? SCMP_ACT_NOTIFY : SCMP_ACT_ERRNO(EPERM);
    for (size_t i = 0; !nested && i < G_N_ELEMENTS(namespaces); i++) {
        filter_add(&filter, unsharing, "clone", 1, &HAS_BIT(CLONE_FLAGS_ARGUMENT, namespaces[i]));
        filter_add(&filter, unsharing, "unshare", 1, &HAS_BIT(0, namespaces[i]));
    }
    if (kind & SYSCALLS_GVISOR) {
        filter_add_all(&filter, SCMP_ACT_NOTIFY, nesting);
        filter_add_all(&filter, SCMP_ACT_NOTIFY, "utimensat");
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
    /* See times.c, special-files.c and truncation.c. */
    if (kind & SYSCALLS_VM) {
        filter_add_all(&filter, SCMP_ACT_NOTIFY, "utimensat");
        filter_add(&filter, SCMP_ACT_NOTIFY, "openat", 1, &INT_IS(2, SPECIAL_FILE_FLAGS));
        filter_add(&filter, SCMP_ACT_NOTIFY, "preadv", 1, &SCMP_A3_64(SCMP_CMP_EQ, VM_TRUNCATE_OFFSET));
        filter_add(&filter, SCMP_ACT_NOTIFY, "pwritev", 1, &SCMP_A3_64(SCMP_CMP_EQ, VM_TRUNCATE_OFFSET));
    }
    sockets_restrict(&filter);
    if (kind & SYSCALLS_32_BIT)
        socketcall_restrict(&filter);
    modes_restrict(&filter, kind & SYSCALLS_ROOT, kind & SYSCALLS_IMAGE);
    if (syscalls_hear_making(kind))
        making_restrict(&filter);
    openat2_restrict(&filter, kind);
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
    compiled.exceptions = exceptions_compile(kind, error);
    if (!compiled.exceptions)
        return false;
    compiled.allowlist = allowlist_compile(kind, error);
    return compiled.allowlist != NULL;
}

static bool exceptions_load(SyscallsKind kind, int *listener, GError **error) {
    *listener =
        program_load(compiled.exceptions, SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    if (*listener >= 0)
        return true;
    /* There can be only one, and WSL may have it. The calls for init then fail, which only a plain sandbox can bear. */
    if (errno != EBUSY || (kind & (SYSCALLS_NESTED | SYSCALLS_IMAGE | SYSCALLS_32_BIT | SYSCALLS_VM | SYSCALLS_GVISOR)))
        return error_errno(error, "cannot load it");
    if (!syscalls_compile(kind | SYSCALLS_UNHEARD, error))
        return false;
    if (program_load(compiled.exceptions, 0) < 0)
        return error_errno(error, "cannot load it");
    return true;
}

bool syscalls_restrict(SyscallsKind kind, int *listener, GError **error) {
    if (!syscalls_compile(kind, error))
        return false;
    if (!exceptions_load(kind, listener, error))
        return false;
    if (program_load(compiled.allowlist, 0) < 0)
        return error_errno(error, "cannot load it");
    compiled_clear();
    return true;
}

#include "helpers/images/confine.h"

#include "common/protocol/tasks.h"
#include "common/system/privilege.h"

#include <grp.h>
#include <iconv.h>
#include <linux/capability.h>
#include <openssl/evp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define FILE_CALLS                                                                                                     \
    "open openat openat2 close read pread64 write pwrite64 writev lseek _llseek fcntl fcntl64 getdents64 ftruncate "   \
    "ftruncate64 stat stat64 lstat lstat64 fstat fstat64 newfstatat fstatat64 statx access faccessat faccessat2 "      \
    "readlink readlinkat getcwd chdir fchdir mkdir mkdirat rmdir unlink unlinkat link linkat symlink symlinkat chmod " \
    "fchmodat lchown lchown32 fchownat utimensat utimensat_time64 "
#define OTHER_CALLS                                                                                                    \
    "brk munmap mremap madvise futex futex_time64 getpid gettid getrandom sysinfo clock_gettime clock_gettime64 "      \
    "rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall sendmsg memfd_create exit exit_group"

/* Each reads its settings on first use, and would then take them from the image. */
static void libraries_prime(void) {
    iconv_close(iconv_open("ASCII", "UTF-8"));
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
    EVP_Digest("", 0, (unsigned char[EVP_MAX_MD_SIZE]){0}, NULL, EVP_sha256(), NULL);
}

/* Without CAP_SYS_CHROOT there is no way out of the root, and without CAP_SETUID none to the owner's processes. */
static bool capabilities_narrow(void) {
    guint32 kept =
        CAP_TO_MASK(CAP_CHOWN) | CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_FOWNER) | CAP_TO_MASK(CAP_FSETID);
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{.effective = kept, .permitted = kept}};
    return syscall(SYS_capset, &(struct __user_cap_header_struct){.version = _LINUX_CAPABILITY_VERSION_3}, sets) == 0;
}

/* No socket, process or device node, and no code from the image, be it a program or a library. */
static bool calls_narrow(void) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    g_auto(GStrv) names = g_strsplit(FILE_CALLS OTHER_CALLS, " ", -1);
    int r = filter ? 0 : -ENOMEM;
    for (char **name = names; r == 0 && *name; name++)
        if (seccomp_syscall_resolve_name(*name) >= 0)
            r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(*name), 0);
    for (const char *const *name = STRV("mmap", "mmap2", "mprotect"); r == 0 && *name; name++)
        if (seccomp_syscall_resolve_name(*name) >= 0)
            r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(*name), 1,
                                 SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
    r = r == 0 ? seccomp_load(filter) : r;
    seccomp_release(filter);
    errno = -r;
    return r == 0;
}

bool confine_to(int folder, int namespace, GError **error) {
    libraries_prime();
    if (!privilege_raise(true, error))
        return false;
    if (setns(namespace, CLONE_NEWUSER) < 0 || setgroups(0, NULL) < 0 || setresgid(0, 0, 0) < 0 ||
        setresuid(0, 0, 0) < 0 || fchdir(folder) < 0 || chroot(".") < 0 || !capabilities_narrow() ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return error_errno(error, "cannot confine the unpacker");
    /* Again, since a change of user forgets the signal. The next daemon must find nothing writing. */
    if (!task_end_with_daemon(error))
        return false;
    if (!calls_narrow())
        return error_errno(error, "cannot filter the unpacker's system calls");
    return true;
}

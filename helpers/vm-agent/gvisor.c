#include "helpers/vm-agent/gvisor.h"

#include "common/guest/etc.h"
#include "common/protocol/guest.h"
#include "common/protocol/gvisor.h"
#include "common/spawn/loop.h"
#include "common/spawn/processes.h"
#include "common/system/userns.h"
#include "helpers/vm-agent/agent.h"
#include "helpers/vm-agent/groups.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

static int requests = -1;

void gvisor_begin(void) {
    sigset_t all;
    /* gVisor doesn't shield its first process, which a command may signal along with the rest. */
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    umask(022);
    rmdir(GVISOR_PLACEHOLDER);
    processes_signal_terminals();
    fd_set_nonblocking(STDIN_FILENO);
}

/* Programs cope with a call that is missing, but not with these of gVisor's. It refuses the usual way to tell
 * close_range() "all descriptors", at which GLib starts no program. It can store no extended attribute, and fails to
 * look for one on a file that can't be read, about which `ls -l` complains. */
static bool faulty_calls_hide(GError **error) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getxattr, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_lgetxattr, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EOPNOTSUPP),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_close_range, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, INT_MAX, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){G_N_ELEMENTS(rules), rules}) < 0)
        return error_errno(error, "cannot load its seccomp filter");
    return true;
}

static bool sudo_offer(GError **error) {
    struct sockaddr_un address = {AF_UNIX, GUEST_ROOT_NAMESPACE};
    requests = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (bind(requests, (struct sockaddr *)&address, sizeof address) < 0 || chmod(address.sun_path, 0600) < 0 ||
        mkdir(GVISOR_PROGRAMS, 0755) < 0 || symlink(GUEST_SUDO, GVISOR_PROGRAMS "/sudo") < 0)
        return error_errno(error, "cannot offer sudo");
    return true;
}

/* Only an image has a root whose files these are. */
static void image_adapt(GVariant *plan) {
    pid_t writer = dict_has(owner, "block") ? fork() : -1;
    if (writer == 0) {
        if (setgid(0) == 0 && setuid(0) == 0)
            etc_adapt(plan, owner);
        _exit(EXIT_SUCCESS);
    }
    if (writer > 0)
        waitpid(writer, NULL, 0);
}

bool gvisor_boot(GVariant *plan, GError **error) {
    if (!groups_begin(error) || !faulty_calls_hide(error) || !sudo_offer(error))
        return false;
    if (!userns_enter(getenv(GVISOR_USERS), getenv(GVISOR_GROUPS), error))
        return false;
    image_adapt(plan);
    return true;
}

void gvisor_prepare(void) {
    loop_want(requests, POLLIN);
}

/* sudo has made a user namespace, and sends its PID. It needs no answer but the maps. */
void gvisor_dispatch(void) {
    for (pid_t pid; loop_ready(requests) && read(requests, &pid, sizeof pid) == sizeof pid;)
        userns_map(pid, getenv(GVISOR_ROOT_USERS), getenv(GVISOR_ROOT_GROUPS));
}

void gvisor_close_files(void) {
    (void)!access(GVISOR_DEEP_FOLDER, F_OK);
}

void gvisor_tidy(guint64 cpu, bool ended) {
    static guint64 tidied_at;
    if (ended || cpu != tidied_at)
        gvisor_close_files();
    tidied_at = cpu;
}

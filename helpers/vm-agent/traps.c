#include "helpers/vm-agent/traps.h"

#include "common/spawn/loop.h"
#include "helpers/vm-agent/agent.h"
#include "helpers/vm-agent/echoes.h"
#include "helpers/vm-agent/truncation.h"
#include "helpers/vm-agent/watches.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static int listener = -1;

bool traps_begin(GError **error) {
    struct stat shares = {0};
    stat(SHARES_EXPORT, &shares);
    shares_device = shares.st_dev;
    guint32 truncating = str_equal(getenv(VM_SHARING_VARIABLE), "9p") ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_ALLOW;
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 0, 7),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ftruncate, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, truncating),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_inotify_add_watch, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[3])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OWN_WATCH, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    unsigned flags =
        SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    listener =
        (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){G_N_ELEMENTS(rules), rules});
    if (listener < 0)
        return error_errno(error, "cannot load its seccomp filter");
    return true;
}

void traps_prepare(void) {
    loop_want(listener, POLLIN);
}

void traps_dispatch(void) {
    struct seccomp_notif call = {0};
    if (!loop_ready(listener) || poll(&(struct pollfd){listener, POLLIN}, 1, 0) <= 0 ||
        ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return;
    int outcome = call.data.nr == SYS_ftruncate ? truncation_try(&call) : watch_note(&call);
    struct seccomp_notif_resp answer = {.id = call.id};
    if (outcome == 0 || outcome == VM_TRUNCATE_PASSED)
        answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (outcome != VM_TRUNCATE_DONE)
        answer.error = -outcome;
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

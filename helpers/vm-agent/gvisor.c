#include "helpers/vm-agent/gvisor.h"

#include "common/guest/etc.h"
#include "common/protocol/guest.h"
#include "common/protocol/gvisor.h"
#include "common/spawn/loop.h"
#include "common/system/userns.h"
#include "helpers/vm-agent/agent.h"
#include "helpers/vm-agent/groups.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

static int requests = -1;

int gvisor_begin(void) {
    sigset_t all;
    /* gVisor doesn't shield its first process, which a command may signal along with the rest. */
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    umask(022);
    fd_set_nonblocking(STDIN_FILENO);
    return STDIN_FILENO;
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
    if (!groups_begin(error) || !sudo_offer(error) || !userns_enter(getenv(GVISOR_USERS), getenv(GVISOR_GROUPS), error))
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

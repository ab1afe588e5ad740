#include "common/protocol/tasks.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>

bool task_enter_scope(void) {
    static bool entered;
    if (entered)
        return true;
    if (!wire_send(TASK_FD, "scope", 0, NULL, NULL))
        return false;
    g_autoptr(Wire) answer = wire_receive(TASK_FD);
    entered = answer != NULL;
    return entered;
}

bool task_end_with_daemon(GError **error) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return error_errno(error, "cannot watch the daemon");
    if (poll(&(struct pollfd){.fd = TASK_FD}, 1, 0) != 0)
        return error_set(error, ERROR_CANCELLED, "the daemon has gone");
    return true;
}

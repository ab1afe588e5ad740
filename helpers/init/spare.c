#include "helpers/init/spare.h"

#include "helpers/init/loop.h"

#include <signal.h>
#include <sys/wait.h>

static Child spare = {0, -1};
static guint64 parked_id;
static gint64 held_until;

static void spare_forget(void) {
    fd_close(&spare.gate);
    spare.pid = 0;
    parked_id = 0;
}

bool spare_start(Wire *request, Wire *reply, GError **error) {
    auto_fd int report = wire_take_fd(request, "report");
    spare_reap();
    if (spare.pid > 0)
        return error_set(error, ERROR_BUSY, "there is a spare process already");
    held_until = DEADLINE_NEVER;
    return child_fork(report, &spare, error);
}

static void spare_settle(guint64 id, gint64 hold) {
    if (spare.pid == 0 || held_until != DEADLINE_NEVER)
        return;
    parked_id = id;
    held_until = deadline_in(hold);
    if (id == 0)
        kill(spare.pid, SIGKILL);
}

bool spare_park(Wire *request, Wire *reply, GError **error) {
    spare_settle(dict_number(request->body, "id"), 0);
    return true;
}

void spare_forget_daemon(void) {
    spare_settle(0, ORPHAN_HOLD);
}

bool spare_take(guint64 id, Child *child) {
    spare_reap();
    if (parked_id == 0 || parked_id != id)
        return false;
    /* An earlier command may have stopped it. */
    kill(spare.pid, SIGCONT);
    *child = (Child){spare.pid, fd_steal(&spare.gate)};
    spare_forget();
    return true;
}

guint64 spare_id(void) {
    return parked_id;
}

bool spare_is(pid_t pid) {
    return spare.pid == pid;
}

void spare_confine_begin(GVariant *user, SyscallsKind kind) {
    if (spare.pid > 0 && user && parked_id > 0)
        child_confine(&spare, user, kind);
    else if (spare.pid > 0)
        kill(spare.pid, SIGKILL);
}

/* Init can't kill a process of root's by now, but one that doesn't answer has exited or is about to. */
void spare_confine_end(void) {
    if (spare.pid == 0 || child_await_confined(&spare))
        return;
    waitpid(spare.pid, NULL, 0);
    spare_forget();
}

void spare_prepare(void) {
    if (spare.pid > 0 && !deadline_passed(held_until))
        loop_wake_at(held_until);
}

void spare_reap(void) {
    if (spare.pid > 0 && deadline_passed(held_until) && waitpid(spare.pid, NULL, WNOHANG) > 0)
        spare_forget();
}

#include "helpers/init/confine/children.h"

#include "common/spawn/loop.h"
#include "common/system/mount.h"
#include "common/system/privilege.h"
#include "helpers/init/confine/calls.h"

#include <signal.h>
#include <sys/wait.h>

/* How long a request of a daemon that has gone may still be on its way to systemd. */
#define ORPHAN_HOLD (2 * SECONDS)

static Child spare = {0, -1};
static guint64 parked_id;
static gint64 held_until;
static bool init_is_confined;

/* For the command that is being started. */
static int exec_report = -1;
static bool exec_got_spare;

static guint64 root_id(void) {
    auto_fd int root = open("/", O_PATH | O_CLOEXEC);
    return mount_id(root);
}

/* In the child. */
static bool setup_report(int report, int channel) {
    if (send(report, "", 1, MSG_NOSIGNAL) != 1)
        return false;
    return close(report) == 0;
}

/* In a child that was forked as root. It takes no command until it is confined as init is. */
static bool setup_report_and_confine(int report, int channel) {
    if (!setup_report(report, channel))
        return false;
    g_autoptr(Wire) request = wire_receive(channel);
    if (!request || !wire_is(request, "confine"))
        return false;
    if (chdir("/") < 0)
        return false;
    /* pivot_root() has moved every process of the namespace, as the mount's ID shows. */
    guint64 root = root_id();
    if (root == 0 || root != dict_number(request->body, "root"))
        return false;
    g_autoptr(GVariant) user = dict_child(request->body, "user");
    if (!privilege_drop(user, NULL))
        return false;
    int calls = -1;
    if (!syscalls_restrict((SyscallsKind)dict_number(request->body, "syscalls"), &calls, NULL))
        return false;
    g_auto(Fds) fds = {0};
    GVariant *body = dict_new("calls", fds_give(&fds, &calls), NULL);
    return wire_send(channel, "confined", 0, body, &fds);
}

static void spare_forget(void) {
    fd_close(&spare.channel);
    spare.pid = 0;
    parked_id = 0;
}

bool spare_start(Wire *request, Wire *reply, GError **error) {
    auto_fd int report = wire_take_fd(request, "report");
    spare_reap();
    if (spare.pid > 0)
        return error_set(error, ERROR_BUSY, "there is a spare process already");
    held_until = DEADLINE_NEVER;
    return child_fork(init_is_confined ? setup_report : setup_report_and_confine, report, &spare, error);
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
    *child = (Child){spare.pid, fd_steal(&spare.channel)};
    spare_forget();
    return true;
}

guint64 spare_id(void) {
    return parked_id;
}

static bool spare_is(pid_t pid) {
    return spare.pid == pid;
}

static bool child_provide(guint64 id, Child *child, GError **error) {
    exec_got_spare = spare_take(id, child);
    if (exec_got_spare)
        return true;
    return child_fork(setup_report, exec_report, child, error);
}

const ChildSupplier children_supplier = {.provide = child_provide, .owns = spare_is, .abandoned_hold = ORPHAN_HOLD};

void children_begin_exec(Wire *request) {
    exec_report = wire_take_fd(request, "report");
    exec_got_spare = false;
}

bool children_end_exec(void) {
    fd_close(&exec_report);
    return exec_got_spare;
}

void spare_confine_begin(GVariant *user, SyscallsKind kind) {
    if (spare.pid == 0)
        return;
    if (!user || parked_id == 0) {
        kill(spare.pid, SIGKILL);
        return;
    }
    GVariant *body = dict_new("user", user, "root", value_number(root_id()), "syscalls", value_number(kind), NULL);
    if (!wire_send(spare.channel, "confine", 0, body, NULL))
        kill(spare.pid, SIGKILL);
}

void spare_confine_end(void) {
    init_is_confined = true;
    if (spare.pid == 0)
        return;
    g_autoptr(Wire) done = wire_receive(spare.channel);
    if (done) {
        calls_listen(wire_take_fd(done, "calls"));
        return;
    }
    /* Init can't kill a process of root's by now, but one that doesn't answer has exited or is about to. */
    waitpid(spare.pid, NULL, 0);
    spare_forget();
}

void spare_prepare(void) {
    if (spare.pid > 0 && !deadline_passed(held_until))
        loop_wake_at(held_until);
}

void spare_reap(void) {
    if (spare.pid == 0 || !deadline_passed(held_until))
        return;
    if (waitpid(spare.pid, NULL, WNOHANG) > 0)
        spare_forget();
}

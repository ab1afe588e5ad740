#include "helpers/init/vm/launcher.h"

#include "common/protocol/vm.h"
#include "common/spawn/loop.h"
#include "helpers/init/session/daemon.h"
#include "helpers/init/vm/console.h"

static int control = -1;
static bool exited;

static struct {
    guint64 serial;
    LauncherFinish finish; /* NULL unless it is open */
    Ticket ticket;
    gint64 deadline;
} question;

bool launcher_run(const Child *child, GError **error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, "cannot open a socket");
    control = ends[0];
    auto_fd int theirs = ends[1];
    auto_fd int console = console_open();
    g_autoptr(GVariant) program =
        g_variant_ref_sink(dict_new("argv", value_bytes_list(STRV(VM_LAUNCHER)), "cwd", value_bytes("/"), NULL));
    if (console < 0 || !fd_set_nonblocking(control) ||
        !child_assign(child, program, &(ChildFds){{theirs, console, console}, -1}))
        return error_errno(error, "cannot start the virtual machine's launcher");
    child_release(child->channel);
    return true;
}

static void question_finish(Wire *answer) {
    LauncherFinish finish = question.finish;
    g_autoptr(Wire) reply = g_new0(Wire, 1);
    g_autoptr(GError) error = NULL;
    question.finish = NULL;
    if (!answer)
        error_format(&error, ERROR_FAILED, exited ? "its launcher has exited" : "its launcher does not answer");
    finish(answer && wire_check(answer, &error) ? answer : NULL, reply, &error);
    daemon_answer(question.ticket, reply->body, &reply->fds, error);
}

void launcher_expire(void) {
    if (question.finish)
        question_finish(NULL);
}

void launcher_ask(Wire *request, const char *type, GVariant *body, const Fds *fds, gint64 patience,
                  LauncherFinish finish) {
    launcher_expire();
    question.finish = finish;
    question.ticket = daemon_defer(request);
    question.deadline = wire_send(control, type, ++question.serial, body, fds) ? deadline_in(patience) : 0;
}

void launcher_continue(void) {
    wire_send(control, "continue", 0, NULL, NULL);
}

bool launcher_has_exited(void) {
    return exited;
}

void launcher_prepare(void) {
    loop_want(control, POLLIN);
    if (question.finish)
        loop_wake_at(question.deadline);
}

void launcher_dispatch(void) {
    if (loop_ready(control)) {
        g_autoptr(Wire) answer = wire_receive(control);
        exited = !answer && errno != EAGAIN;
        if (answer && question.finish && answer->serial == question.serial)
            question_finish(answer);
    }
    if (exited || deadline_passed(question.deadline))
        launcher_expire();
}

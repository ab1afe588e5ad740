#include "service/ops/inside.h"

#include "common/protocol/exit-line.h"
#include "service/lifecycle/process.h"

#define CANCEL_INTERVAL (200 * MSEC)
#define CONTROL_KEPT 1500
/* Beyond the command's own timeout, which init enforces. */
#define GRACE (30 * SECONDS)

/* False after a cancel, or at the deadline. */
static bool stream_await(int fd, short events, const InsideCommand *command, gint64 deadline) {
    while (!(command->operation && command->operation->cancelled) && !deadline_passed(deadline))
        if (fiber_wait_fd(fd, events, deadline_in(CANCEL_INTERVAL)))
            return true;
    return false;
}

static void input_send(int fd, const InsideCommand *command, gint64 deadline) {
    Bytes rest = command->input;
    Bytes sent;
    fd_set_nonblocking(fd);
    while (rest.left > 0 && stream_await(fd, POLLOUT, command, deadline)) {
        ssize_t n = write(fd, rest.at, rest.left);
        if (n < 0 && errno != EAGAIN)
            return;
        bytes_take(&rest, (size_t)MAX(n, 0), &sent);
    }
}

static void stream_drain(int fd, const InsideCommand *command, gint64 deadline, GString *tail, size_t kept) {
    char chunk[4096];
    fd_set_nonblocking(fd);
    for (ssize_t n = 1; n > 0 && stream_await(fd, POLLIN, command, deadline);) {
        n = read(fd, chunk, sizeof chunk);
        g_string_append_len(tail, chunk, MAX(n, 0));
        g_string_erase(tail, 0, (gssize)(tail->len - MIN(tail->len, kept)));
    }
}

bool inside_run(Sandbox *sandbox, const Caller *caller, InsideCommand *command, GError **error) {
    g_autoptr(GVariant) options = g_variant_ref_sink(
        dict_new("timeout", value_number(command->timeout), "root", value_flag(command->root), NULL));
    g_auto(Fds) fds = {0};
    GVariant *started = process_exec(sandbox, caller, command->argv, options, &fds, error);
    g_autoptr(GVariant) process = started ? g_variant_ref_sink(started) : NULL;
    if (!process)
        return false;
    gint64 deadline = deadline_in((gint64)command->timeout + GRACE);
    auto_fd int input = fds_take(&fds, process, "stdin");
    auto_fd int output = fds_take(&fds, process, "stdout");
    auto_fd int control = fds_take(&fds, process, "control");
    g_autoptr(GString) lines = g_string_new("\n");
    input_send(input, command, deadline);
    fd_close(&input);
    stream_drain(output, command, deadline, command->output, command->kept);
    stream_drain(control, command, deadline, lines, CONTROL_KEPT);
    int status = exit_status_find(lines->str);
    command->status = status < 0 ? STATUS_FAILURE : status;
    command->blocked = strstr(lines->str, "\ndenied ") != NULL;
    return true;
}

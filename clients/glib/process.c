/* A command's pipes and its control socket. None of this needs the bus or the daemon. */
#include "common/protocol/exit-line.h"
#include "private.h"

#include <gio/gunixinputstream.h>
#include <gio/gunixoutputstream.h>
#include <glib-unix.h>

/**
 * SandboxdProcess:
 *
 * One command. Freeing it ends the command, unless that has the option persist or detach.
 */
struct _SandboxdProcess {
    GObject parent;
    SandboxdSandbox *sandbox; /* which may hold a lease */
    char *path;
    GOutputStream *input;
    GInputStream *output[2];
    GSocketConnection *control;
    GDataInputStream *lines;
    int status;
    char *reason; /* NULL until it has exited */
};

G_DEFINE_FINAL_TYPE(SandboxdProcess, sandboxd_process, G_TYPE_OBJECT)

static unsigned notice_signal;

static void process_finalize(GObject *object) {
    SandboxdProcess *self = SANDBOXD_PROCESS(object);
    g_clear_object(&self->lines);
    g_clear_object(&self->control);
    g_clear_object(&self->input);
    g_clear_object(&self->output[0]);
    g_clear_object(&self->output[1]);
    g_clear_object(&self->sandbox);
    g_free(self->path);
    g_free(self->reason);
    G_OBJECT_CLASS(sandboxd_process_parent_class)->finalize(object);
}

static void sandboxd_process_class_init(SandboxdProcessClass *class) {
    G_OBJECT_CLASS(class)->finalize = process_finalize;
    /**
     * SandboxdProcess::notice:
     * @self: the command
     * @line: a line of the control socket, such as "denied HOST PORT REASON RULE"
     *
     * Emitted during a wait, for each line but the last.
     */
    notice_signal = g_signal_new("notice", G_TYPE_FROM_CLASS(class), G_SIGNAL_RUN_LAST, 0, NULL, NULL, NULL,
                                 G_TYPE_NONE, 1, G_TYPE_STRING);
}

static void sandboxd_process_init(SandboxdProcess *self) {
    self->status = -1;
}

static bool pipe_take(const Exchange *exchange, GVariant *about, const char *key, int *fd) {
    *fd = reply_fd(exchange, about, key);
    /* GIO's asynchronous writes would block on a blocking pipe. */
    return *fd >= 0 && g_unix_set_fd_nonblocking(*fd, true, NULL);
}

static bool streams_open(SandboxdProcess *self, const Exchange *exchange, GVariant *about) {
    int fd = -1;
    if (pipe_take(exchange, about, "stdin", &fd))
        self->input = g_unix_output_stream_new(fd, true);
    for (int i = 0; i < 2; i++)
        if (pipe_take(exchange, about, i ? "stderr" : "stdout", &fd))
            self->output[i] = g_unix_input_stream_new(fd, true);
    fd = reply_fd(exchange, about, "control");
    g_autoptr(GSocket) socket = fd >= 0 ? g_socket_new_from_fd(fd, NULL) : NULL;
    if (!socket)
        return false;
    self->control = g_socket_connection_factory_create_connection(socket);
    self->lines = g_data_input_stream_new(g_io_stream_get_input_stream(G_IO_STREAM(self->control)));
    return self->input && self->output[0] && self->output[1];
}

SandboxdProcess *process_new(SandboxdSandbox *sandbox, const Exchange *exchange, GError **error) {
    g_autoptr(SandboxdProcess) self = g_object_new(SANDBOXD_TYPE_PROCESS, NULL);
    g_autoptr(GVariant) about = g_variant_get_child_value(exchange->reply, 0);
    self->sandbox = g_object_ref(sandbox);
    g_variant_lookup(about, "path", "o", &self->path);
    if (!g_variant_lookup(about, "control", "h", NULL) || streams_open(self, exchange, about))
        return g_steal_pointer(&self);
    g_set_error_literal(error, G_IO_ERROR, G_IO_ERROR_TOO_MANY_OPEN_FILES,
                        "cannot take the command's descriptors; raise this program's limit of open files");
    return NULL;
}

void process_hang_up(SandboxdProcess *self) {
    g_socket_shutdown(g_socket_connection_get_socket(self->control), true, true, NULL);
}

bool process_check_attached(const SandboxdProcess *self, GError **error) {
    if (!self->control)
        g_set_error_literal(error, SANDBOXD_ERROR, SANDBOXD_ERROR_INVALID,
                            "the command is detached; call the methods of Process1 on its path instead");
    return self->control != NULL;
}

/**
 * sandboxd_process_get_path:
 *
 * Returns: its object path, for sandboxd_client_call()
 */
const char *sandboxd_process_get_path(SandboxdProcess *self) {
    g_return_val_if_fail(SANDBOXD_IS_PROCESS(self), NULL);
    return self->path;
}

/**
 * sandboxd_process_get_stdin:
 *
 * Returns: (transfer none) (nullable): its input, which you close to end it; %NULL if it is detached
 */
GOutputStream *sandboxd_process_get_stdin(SandboxdProcess *self) {
    g_return_val_if_fail(SANDBOXD_IS_PROCESS(self), NULL);
    return self->input;
}

/**
 * sandboxd_process_get_stdout:
 *
 * Returns: (transfer none) (nullable): its output; %NULL if it is detached
 */
GInputStream *sandboxd_process_get_stdout(SandboxdProcess *self) {
    g_return_val_if_fail(SANDBOXD_IS_PROCESS(self), NULL);
    return self->output[0];
}

/**
 * sandboxd_process_get_stderr:
 *
 * Returns: (transfer none) (nullable): its error output; %NULL if it is detached
 */
GInputStream *sandboxd_process_get_stderr(SandboxdProcess *self) {
    g_return_val_if_fail(SANDBOXD_IS_PROCESS(self), NULL);
    return self->output[1];
}

/**
 * sandboxd_process_get_exit_status:
 *
 * Returns: the status as a shell gives it; -1 until a wait has succeeded
 */
int sandboxd_process_get_exit_status(SandboxdProcess *self) {
    g_return_val_if_fail(SANDBOXD_IS_PROCESS(self), -1);
    return self->status;
}

/**
 * sandboxd_process_get_exit_reason:
 *
 * Returns: (nullable): such as "exited", "signal" or "timeout"; %NULL until a wait has succeeded
 */
const char *sandboxd_process_get_exit_reason(SandboxdProcess *self) {
    g_return_val_if_fail(SANDBOXD_IS_PROCESS(self), NULL);
    return self->reason;
}

static bool line_send(SandboxdProcess *self, const char *line, GError **error) {
    if (self->reason) /* there is nobody left to tell */
        return true;
    return process_check_attached(self, error) &&
           g_socket_send_with_blocking(g_socket_connection_get_socket(self->control), line, strlen(line), false, NULL,
                                       error) >= 0;
}

/**
 * sandboxd_process_send_signal:
 * @number: such as SIGTERM
 *
 * Signals the command's process group. It never blocks.
 *
 * Returns: whether it succeeded
 */
gboolean sandboxd_process_send_signal(SandboxdProcess *self, int number, GError **error) {
    g_return_val_if_fail(SANDBOXD_IS_PROCESS(self) && number > 0 && number < NSIG, false);
    g_autofree char *line = g_strdup_printf("signal %d\n", number);
    return line_send(self, line, error);
}

/**
 * sandboxd_process_resize:
 *
 * Sets the size of the pty that the option terminal gave it. It never blocks.
 *
 * Returns: whether it succeeded
 */
gboolean sandboxd_process_resize(SandboxdProcess *self, guint16 rows, guint16 columns, GError **error) {
    g_return_val_if_fail(SANDBOXD_IS_PROCESS(self), false);
    g_autofree char *line = g_strdup_printf("resize %u %u\n", rows, columns);
    return line_send(self, line, error);
}

static void line_take(SandboxdProcess *self, const char *line) {
    g_autofree char *text = g_utf8_make_valid(line, -1);
    ExitLine ending;
    if (exit_line_parse(text, &ending)) {
        self->status = ending.status;
        self->reason = g_strdup(ending.reason);
    } else if (!g_str_equal(text, "detached")) {
        g_signal_emit(self, notice_signal, 0, text);
    }
}

static void wait_continue(GTask *task);

static void line_read(GObject *lines, GAsyncResult *result, void *data) {
    g_autoptr(GTask) task = data;
    g_autoptr(GError) error = NULL;
    g_autofree char *line = g_data_input_stream_read_line_finish(G_DATA_INPUT_STREAM(lines), result, NULL, &error);
    if (line) {
        line_take(g_task_get_source_object(task), line);
        wait_continue(task);
    } else if (error) {
        g_task_return_error(task, g_steal_pointer(&error));
    } else {
        g_task_return_new_error(task, SANDBOXD_ERROR, SANDBOXD_ERROR_FAILED,
                                "the command gave no exit status: its sandbox stopped, or another client took it over");
    }
}

static void wait_continue(GTask *task) {
    SandboxdProcess *self = g_task_get_source_object(task);
    GError *error = NULL;
    if (!process_check_attached(self, &error))
        g_task_return_error(task, error);
    else if (self->reason)
        g_task_return_boolean(task, true);
    else
        g_data_input_stream_read_line_async(self->lines, G_PRIORITY_DEFAULT, g_task_get_cancellable(task), line_read,
                                            g_object_ref(task));
}

/**
 * sandboxd_process_wait_async:
 *
 * Waits for the exit status, which comes only once both outputs have been read or closed. Cancelling leaves the
 * command running. Only one wait can be under way.
 */
void sandboxd_process_wait_async(SandboxdProcess *self, GCancellable *cancellable, GAsyncReadyCallback callback,
                                 gpointer user_data) {
    g_return_if_fail(SANDBOXD_IS_PROCESS(self));
    g_autoptr(GTask) task = g_task_new(self, cancellable, callback, user_data);
    wait_continue(task);
}

gboolean sandboxd_process_wait_finish(SandboxdProcess *self, GAsyncResult *result, GError **error) {
    g_return_val_if_fail(g_task_is_valid(result, self), false);
    return g_task_propagate_boolean(G_TASK(result), error);
}

/**
 * sandboxd_process_wait:
 *
 * Blocks for sandboxd_process_wait_async().
 *
 * Returns: whether the command has exited, with whatever status
 */
gboolean sandboxd_process_wait(SandboxdProcess *self, GCancellable *cancellable, GError **error) {
    g_return_val_if_fail(SANDBOXD_IS_PROCESS(self), false);
    g_auto(Blocking) blocking = blocking_begin();
    sandboxd_process_wait_async(self, cancellable, blocking_done, &blocking);
    return sandboxd_process_wait_finish(self, blocking_wait(&blocking), error);
}

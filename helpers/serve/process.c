#include "helpers/serve/process.h"

#include "common/client/print.h"
#include "common/protocol/exit-line.h"
#include "helpers/serve/rpc.h"

#define CONTROL_LINE_LIMIT 8192

static GQueue running;

Process *process_ref(Process *process) {
    return g_rc_box_acquire(process);
}

static void process_clear(void *data) {
    Process *process = data;
    command_clear(&process->command);
    json_object_put(process->request);
    g_ptr_array_unref(process->followers);
}

void process_unref(Process *process) {
    g_rc_box_release_full(process, process_clear);
}

GPtrArray *processes_of(const char *sandbox) {
    GPtrArray *found = g_ptr_array_new_with_free_func((GDestroyNotify)process_unref);
    for (GList *link = running.head; link; link = link->next)
        if (str_equal(((Process *)link->data)->command.sandbox, sandbox))
            g_ptr_array_add(found, process_ref(link->data));
    return found;
}

static json_object *event_new(const char *kind, json_object *details) {
    return object_new("event", object_new(kind, details, NULL), NULL);
}

/* The slowest follower sets the command's pace. */
static void event_send(Process *process, const char *kind, json_object *details) {
    g_autoptr(json_object) event = event_new(kind, details);
    for (unsigned i = 0; i < process->followers->len;) {
        if (rpc_send(process->followers->pdata[i], json_object_get(event)))
            i++;
        else
            g_ptr_array_remove_index(process->followers, i);
    }
}

static void output_relay(Process *process, int *fd, const char *stream) {
    guchar chunk[CHUNK_SIZE];
    ssize_t size = read(*fd, chunk, sizeof chunk);
    if (size == 0 || (size < 0 && errno != EAGAIN))
        fd_close(fd);
    if (size <= 0 || process->followers->len == 0)
        return;
    g_autofree char *encoded = g_base64_encode(chunk, (gsize)size);
    event_send(process, "data", object_new(stream, json_object_new_string(encoded), NULL));
}

/* The protocol has no place for a blocked connection, so the server's own output tells of it. */
static void remark_print(const char *sandbox, const char *line) {
    g_auto(GStrv) words = g_strsplit(line, " ", -1);
    if (g_strv_length(words) >= 5 && str_equal(words[0], "denied") && !str_equal(words[4], "-"))
        print_message("%s: blocked %s; to allow that, give `serve` a --template with Allow=%s", sandbox, words[1],
                      words[4]);
}

/* False after the last line. */
static bool control_read(Process *process, ExitLine *ending) {
    g_autofree char *line = fd_receive_line(process->command.control, CONTROL_LINE_LIMIT, -1);
    if (!line || exit_line_parse(line, ending))
        return false;
    remark_print(process->command.sandbox, line);
    return true;
}

/* In the words of Go, in which E2B's own server is written. */
static json_object *end_describe(const ExitLine *ending) {
    bool exited = !str_equal(ending->reason, "signal");
    g_autofree char *name = g_ascii_strdown(strsignal(ending->status - STATUS_SIGNAL), -1);
    g_autofree char *status =
        exited ? g_strdup_printf("exit status %d", ending->status) : g_strconcat("signal: ", name, NULL);
    return object_new("exitCode", json_object_new_int(exited ? ending->status : -1), "exited",
                      json_object_new_boolean(exited), "status", string_new(status), "error",
                      ending->status != 0 ? string_new(status) : NULL, NULL);
}

static void end_send(Process *process, const ExitLine *ending) {
    g_autoptr(GError) error = NULL;
    g_autoptr(Box) box = box_get(process->command.sandbox);
    if (ending->status < 0 || (ending->status > 0 && (box->is_going || !box->sandbox)))
        failure_set_gone(&error, process->command.sandbox);
    else if (str_equal(ending->reason, "timeout"))
        failure_format(&error, 504, "the command timed out");
    else
        event_send(process, "end", end_describe(ending));
    for (unsigned i = 0; i < process->followers->len; i++)
        rpc_end(process->followers->pdata[i], error);
    g_ptr_array_set_size(process->followers, 0);
}

static void process_main(void *data) {
    g_autoptr(Process) process = data;
    Command *command = &process->command;
    ExitLine ending = {.status = -1};
    for (bool is_heard = true; is_heard || command->out >= 0 || command->err >= 0;) {
        struct pollfd fds[] = {
            {command->out, POLLIN}, {command->err, POLLIN}, {is_heard ? command->control : -1, POLLIN}};
        if (!fiber_poll(fds, G_N_ELEMENTS(fds), deadline_in(KEEPALIVE_PERIOD)))
            event_send(process, "keepalive", object_new(NULL));
        if (fds[0].revents)
            output_relay(process, &command->out, process->has_terminal ? "pty" : "stdout");
        if (fds[1].revents)
            output_relay(process, &command->err, process->has_terminal ? "pty" : "stderr");
        if (fds[2].revents)
            is_heard = control_read(process, &ending);
    }
    g_queue_remove(&running, process);
    process->has_ended = true;
    fiber_cond_broadcast(&process->ended);
    end_send(process, &ending);
}

void process_follow(Process *process, Exchange *exchange) {
    if (!rpc_send(exchange, event_new("start", object_new("pid", json_object_new_uint64(process->pid), NULL))))
        return;
    g_ptr_array_add(process->followers, exchange_ref(exchange));
}

void process_adopt(Command *command, guint64 pid, json_object *request, Exchange *exchange) {
    Process *process = g_rc_box_new0(Process);
    *process = (Process){.command = *command,
                         .pid = pid,
                         .request = json_object_get(request),
                         .has_terminal = member_get(request, "pty") != NULL,
                         .followers = g_ptr_array_new_with_free_func((GDestroyNotify)exchange_unref)};
    *command = (Command)COMMAND_NONE;
    process->command.client = -1;
    g_queue_push_tail(&running, process);
    process_follow(process, exchange);
    fiber_spawn(process_main, process);
}

#include "helpers/serve/processes.h"

#include "common/base/text.h"
#include "helpers/serve/process.h"

#include <signal.h>

/* Programs pass the PID to kill(1), so it has to be the real one. */
#define ANNOUNCER STRV("/bin/sh", "-c", "echo $$; exec \"$@\"", "sh")
#define FIRST_LINE_LIMIT 8192
#define KILL_PATIENCE (5 * SECONDS)

static guint16 size_read(json_object *request, const char *key) {
    return (guint16)CLAMP(member_number(member_get(member_get(request, "pty"), "size"), key, 0), 0, G_MAXUINT16);
}

static GVariant *start_options(const Call *call, GError **error) {
    json_object *config = member_get(call->request, "process");
    g_autoptr(GPtrArray) env = list_new();
    if (!member_assignments(config, "envs", env, error))
        return NULL;
    const char *timeout_text = exchange_header(call->exchange, "Connect-Timeout-Ms");
    guint64 timeout = 0;
    if (timeout_text && !text_to_number(timeout_text, G_MAXINT64 / MSEC, &timeout)) {
        failure_format(error, 400, "Connect-Timeout-Ms is not a number");
        return NULL;
    }
    g_autofree char *cwd = path_resolve(member_text(config, "cwd"));
    bool has_terminal = member_get(call->request, "pty") != NULL;
    return dict_new("cwd", value_bytes(cwd), "env", value_bytes_list(list_strv(env)), "persist", value_flag(true),
                    "timeout", value_number(timeout * MSEC), "terminal",
                    has_terminal ? value_texts(STRV("stdin", "stdout", "stderr")) : NULL, "rows",
                    value_number(size_read(call->request, "rows")), "columns",
                    value_number(size_read(call->request, "cols")), NULL);
}

/* What kept a command from starting is on its terminal, or its stderr. */
static bool pid_read(Command *command, guint64 *pid, GError **error) {
    g_autofree char *line = fd_receive_line(command->out, FIRST_LINE_LIMIT, -1);
    if (line && text_to_number(g_strchomp(line), G_MAXINT32, pid))
        return true;
    g_autofree char *complaint = line ? g_strdup(line) : fd_receive_line(command->err, FIRST_LINE_LIMIT, -1);
    if (!complaint)
        return failure_set_gone(error, command->sandbox);
    return failure_set(error, 400, "%s", complaint);
}

static bool start_stream(const Call *call, GError **error) {
    json_object *config = member_get(call->request, "process");
    g_autoptr(GPtrArray) argv = list_from(ANNOUNCER);
    if (!member_text(config, "cmd"))
        return failure_set(error, 400, "the request names no command");
    list_add(argv, member_text(config, "cmd"));
    if (!member_strings(config, "args", argv, error))
        return false;
    GVariant *options = start_options(call, error);
    if (!options)
        return false;
    g_auto(Command) command = COMMAND_NONE;
    if (!command_start(&command, call->box, call->user, list_strv(argv), options, -1, error))
        return false;
    if (!member_get(call->request, "pty") && !member_flag(call->request, "stdin", true))
        fd_close(&command.in);
    guint64 pid = 0;
    if (!pid_read(&command, &pid, error))
        return false;
    process_adopt(&command, pid, call->request, call->exchange);
    return true;
}

/* message has the selector in its member "process". */
static Process *process_select(const Call *call, json_object *message, GError **error) {
    json_object *selector = member_get(message, "process");
    const char *tag = member_text(selector, "tag");
    g_autoptr(GPtrArray) processes = processes_of(call->box->id);
    for (unsigned i = processes->len; i-- > 0;) {
        Process *process = processes->pdata[i];
        if (tag ? str_equal(tag, member_text(process->request, "tag"))
                : member_number(selector, "pid", -1) == (gint64)process->pid)
            return process_ref(process);
    }
    failure_format(error, 404, "no such command is running");
    return NULL;
}

static bool connect_stream(const Call *call, GError **error) {
    /* It may end during any wait, so there must be none between finding and following it. */
    if (!exchange_receive_all(call->exchange, error))
        return false;
    g_autoptr(Process) process = process_select(call, call->request, error);
    if (!process)
        return false;
    process_follow(process, call->exchange);
    return true;
}

static json_object *list_answer(const Call *call, GError **error) {
    g_autoptr(GPtrArray) processes = processes_of(call->box->id);
    json_object *list = json_object_new_array();
    for (unsigned i = 0; i < processes->len; i++) {
        const Process *process = processes->pdata[i];
        json_object_array_add(list, object_new("pid", json_object_new_uint64(process->pid), "config",
                                               json_object_get(member_get(process->request, "process")), "tag",
                                               string_new(member_text(process->request, "tag")), NULL));
    }
    return object_new("processes", list, NULL);
}

/* message has the bytes in its member "input". */
static bool input_send(const Call *call, Process *process, json_object *message, GError **error) {
    json_object *input = member_get(message, "input");
    const char *encoded = member_text(input, process->has_terminal ? "pty" : "stdin");
    if (member_get(input, process->has_terminal ? "stdin" : "pty"))
        return failure_set(error, 400, "the command has %s terminal", process->has_terminal ? "a" : "no");
    gsize size = 0;
    g_autofree guchar *data = g_base64_decode(encoded ? encoded : "", &size);
    g_autoptr(FiberLock) held = fiber_lock(&process->input);
    if (process->command.in < 0)
        return failure_set(error, 400, "the command's stdin is closed: start it with the option stdin");
    if (!fd_send(process->command.in, data, size, call->exchange->client))
        return failure_set(error, process->has_ended ? 404 : 400, "the command takes no more input");
    return true;
}

static json_object *input_answer(const Call *call, GError **error) {
    g_autoptr(Process) process = process_select(call, call->request, error);
    if (!process || !input_send(call, process, call->request, error))
        return NULL;
    return object_new(NULL);
}

static bool input_stream(const Call *call, GError **error) {
    g_autoptr(Process) process = process_select(call, member_get(call->request, "start"), error);
    if (!process)
        return false;
    for (;;) {
        g_autoptr(GError) failure = NULL;
        g_autoptr(json_object) message = rpc_receive(call->exchange, &failure);
        if (failure)
            return error_move(error, &failure);
        if (!message)
            break;
        if (member_get(message, "data") && !input_send(call, process, member_get(message, "data"), error))
            return false;
    }
    rpc_send(call->exchange, object_new(NULL));
    rpc_end(call->exchange, NULL);
    return true;
}

static json_object *close_answer(const Call *call, GError **error) {
    g_autoptr(Process) process = process_select(call, call->request, error);
    if (!process)
        return NULL;
    if (process->has_terminal) {
        failure_format(error, 400, "a terminal's input cannot be closed: send Ctrl-D");
        return NULL;
    }
    g_autoptr(FiberLock) held = fiber_lock(&process->input);
    fd_close(&process->command.in);
    return object_new(NULL);
}

/* A command that has just ended doesn't take it, and needn't. */
static void control_send(const Call *call, const Process *process, const char *line) {
    fd_send(process->command.control, line, strlen(line), call->exchange->client);
}

static json_object *signal_answer(const Call *call, GError **error) {
    g_autoptr(Process) process = process_select(call, call->request, error);
    if (!process)
        return NULL;
    const char *name = member_text(call->request, "signal");
    int number = str_equal(name, "SIGNAL_SIGKILL") ? SIGKILL : str_equal(name, "SIGNAL_SIGTERM") ? SIGTERM : 0;
    if (number == 0) {
        failure_format(error, 400, "the signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
        return NULL;
    }
    g_autofree char *line = g_strdup_printf("signal %d\n", number);
    control_send(call, process, line);
    if (number == SIGKILL && !process->has_ended)
        fiber_cond_wait(&process->ended, deadline_in(KILL_PATIENCE));
    return object_new(NULL);
}

static json_object *update_answer(const Call *call, GError **error) {
    g_autoptr(Process) process = process_select(call, call->request, error);
    if (!process)
        return NULL;
    g_autofree char *line =
        g_strdup_printf("resize %u %u\n", size_read(call->request, "rows"), size_read(call->request, "cols"));
    if (member_get(call->request, "pty"))
        control_send(call, process, line);
    return object_new(NULL);
}

const Method process_methods[] = {
    {"/process.Process/Start", .stream = start_stream},
    {"/process.Process/Connect", .stream = connect_stream},
    {"/process.Process/StreamInput", .stream = input_stream},
    {"/process.Process/List", .answer = list_answer},
    {"/process.Process/SendInput", .answer = input_answer},
    {"/process.Process/CloseStdin", .answer = close_answer},
    {"/process.Process/SendSignal", .answer = signal_answer},
    {"/process.Process/Update", .answer = update_answer},
    {NULL},
};

#include "helpers/init/session/command.h"

#include "common/spawn/loop.h"
#include "helpers/init/session/client.h"
#include "helpers/init/session/daemon.h"

#define OUTPUT_SIZE ((size_t)1024 * 1024)
/* For a command whose one client reads everything, so that nothing needs keeping. */
#define RELAY_SIZE ((size_t)128 * 1024)
#define REDRAW_DELAY (100 * MSEC)
#define SETTLE_PATIENCE (3 * SECONDS)

static GQueue commands;
static guint64 last_id;
static gint64 last_output;

static void command_free(Command *command) {
    g_queue_remove(&commands, command);
    g_ptr_array_unref(command->clients);
    g_variant_unref(command->about);
    output_clear(&command->output[0]);
    output_clear(&command->output[1]);
    g_free(command->notes);
    g_free(command);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Command, command_free)

Command *command_find(guint64 id) {
    for (GList *link = commands.head; link; link = link->next)
        if (((Command *)link->data)->id == id)
            return link->data;
    return NULL;
}

static void size_apply(const Command *command) {
    guint16 columns = command->columns;
    if (command->redraw_at != DEADLINE_NEVER && columns > 1)
        columns--;
    spawner->resize(command->id, command->rows, columns);
}

static guint16 size_clamp(guint64 cells) {
    return (guint16)MIN(cells, G_MAXUINT16);
}

void command_resize(Command *command, guint64 rows, guint64 columns) {
    command->rows = size_clamp(rows);
    command->columns = size_clamp(columns);
    size_apply(command);
}

void command_redraw(Command *command) {
    command->redraw_at = deadline_in(REDRAW_DELAY);
    size_apply(command);
}

static Command *command_new(GVariant *request, const SpawnCommand *launch) {
    const bool *on_terminal = launch->on_terminal;
    Command *command = g_new(Command, 1);
    *command = (Command){
        .id = launch->id,
        .about = dict_child(request, "about"),
        .has_terminal = on_terminal[STDIN_FILENO] || on_terminal[STDOUT_FILENO] || on_terminal[STDERR_FILENO],
        .interactive = on_terminal[STDIN_FILENO],
        .detached = dict_flag(request, "detach"),
        .persistent = dict_flag(request, "detach") || dict_flag(request, "persist"),
        .rows = launch->rows,
        .columns = launch->columns,
        .redraw_at = DEADLINE_NEVER,
        .clients = g_ptr_array_new_with_free_func((GDestroyNotify)client_free),
        .timeout_at =
            dict_has(request, "timeout") ? deadline_in((gint64)dict_number(request, "timeout")) : DEADLINE_NEVER,
        .settle_at = DEADLINE_NEVER,
        .held = true,
    };
    return command;
}

static bool outputs_init(Command *command) {
    size_t size = command->persistent ? OUTPUT_SIZE : RELAY_SIZE;
    for (SpawnStream stream = SPAWN_STDOUT; stream <= SPAWN_STDERR; stream++)
        if (!output_init(&command->output[stream], command->id, stream, size))
            return false;
    if (command->has_terminal)
        command->output[SPAWN_STDOUT].modes = &command->modes;
    return true;
}

bool command_start(GVariant *request, Wire *reply, GError **error) {
    if (commands.length >= COMMANDS_LIMIT)
        return error_set(error, ERROR_LIMIT, "a sandbox can run at most %d commands at once", COMMANDS_LIMIT);
    SpawnCommand launch = spawn_command_parse(request);
    g_autoptr(Command) command = command_new(request, &launch);
    if (!outputs_init(command))
        return error_errno(error, "cannot open the command's streams");

    /* The client writes to this pipe and spawn reads it, so input never passes through the session. */
    int input[2] = {-1, -1};
    if (!command->interactive && pipe2(input, O_CLOEXEC) < 0)
        return error_errno(error, "cannot open the command's streams");
    auto_fd int input_reader = input[0];
    auto_fd int input_writer = input[1];
    if (!command->detached && !client_add_first(command, &input_writer, reply, error))
        return false;
    if (!spawner->start(&launch, input_reader, error))
        return false;
    command_adopt(g_steal_pointer(&command));
    return true;
}

void command_adopt(Command *command) {
    last_id = MAX(last_id, command->id);
    g_queue_push_tail(&commands, command);
}

void command_release(Command *command, SpawnVerdict verdict) {
    command->held = false;
    command->released = verdict == SPAWN_RUN;
    if (!command->released)
        command->acknowledged = true;
    spawner->release(command->id, verdict);
}

void command_acknowledge(Command *command, const char *notes) {
    command->acknowledged = true;
    g_free(command->notes);
    command->notes = g_strdup(notes);
}

void command_end(Command *command, const char *reason) {
    if (command->exited || command->reason)
        return;
    command->reason = reason;
    spawner->terminate(command->id);
}

int command_status(const Command *command) {
    return str_equal(command->reason, "timeout") ? STATUS_TIMEOUT : command->status;
}

const char *command_reason(const Command *command) {
    if (command->reason)
        return command->reason;
    return command->killed ? "signal" : "exited";
}

static bool outputs_are_complete(const Command *command) {
    return output_is_complete(&command->output[SPAWN_STDOUT]) && output_is_complete(&command->output[SPAWN_STDERR]);
}

bool command_is_settled(const Command *command) {
    if (!command->exited || !outputs_are_complete(command))
        return false;
    return command->acknowledged || !daemon_is_connected() || deadline_passed(command->settle_at);
}

const GList *commands_list(void) {
    return commands.head;
}

GVariant *commands_describe(void) {
    g_autoptr(GPtrArray) list = dicts_new();
    for (GList *link = commands.head; link; link = link->next) {
        Command *command = link->data;
        if (command->released && !command->acknowledged)
            dicts_add(list, command->about);
    }
    return dicts_pack(list);
}

void commands_tell(const char *line) {
    for (GList *link = commands.head; link; link = link->next)
        clients_tell(link->data, line);
}

guint64 commands_last_id(void) {
    return last_id;
}

unsigned commands_count_clients(void) {
    unsigned count = 0;
    for (GList *link = commands.head; link; link = link->next)
        count += ((Command *)link->data)->clients->len;
    return count;
}

bool commands_await_daemon(void) {
    for (GList *link = commands.head; link; link = link->next)
        if (!((Command *)link->data)->acknowledged)
            return daemon_is_connected();
    return false;
}

gint64 commands_last_output(void) {
    return last_output;
}

void commands_forget_daemon(void) {
    for (GList *link = commands.head; link; link = link->next) {
        Command *command = link->data;
        command->reported = false;
        if (command->held)
            command_release(command, SPAWN_ABANDON);
    }
}

void commands_prepare(void) {
    for (GList *link = commands.head; link; link = link->next) {
        Command *command = link->data;
        loop_wake_at(MIN(command->redraw_at, command->timeout_at));
        if (!deadline_passed(command->settle_at))
            loop_wake_at(command->settle_at);
        for (SpawnStream stream = SPAWN_STDOUT; stream <= SPAWN_STDERR; stream++) {
            size_t room = output_room(&command->output[stream], clients_position(command, (int)stream));
            spawner->pause_output(command->id, stream, room == 0);
        }
        clients_prepare(command);
    }
}

void commands_read(void) {
    for (GList *link = commands.head; link; link = link->next) {
        Command *command = link->data;
        for (int stream = 0; stream < 2; stream++)
            if (output_fill(&command->output[stream], clients_position(command, stream)) &&
                !dict_has(command->about, "service"))
                last_output = g_get_monotonic_time();
    }
}

static void event_handle(Command *command, const SpawnEvent *event) {
    switch (event->kind) {
    case SPAWN_STOPPED:
        clients_tell(command, "stopped\n");
        break;
    case SPAWN_EXITED:
    case SPAWN_KILLED:
        command->exited = true;
        command->killed = event->kind == SPAWN_KILLED;
        command->status = (int)event->value + (command->killed ? STATUS_SIGNAL : 0);
        command->unattended = command->persistent && !clients_have_driver(command);
        command->timeout_at = DEADLINE_NEVER;
        break;
    case SPAWN_SEALED:
        if (event->value)
            clients_tell(command, "unfinished\n");
        command->settle_at = deadline_in(SETTLE_PATIENCE);
        break;
    case SPAWN_STDOUT_COMPLETE:
        output_complete(&command->output[SPAWN_STDOUT], event->value);
        break;
    case SPAWN_STDERR_COMPLETE:
        output_complete(&command->output[SPAWN_STDERR], event->value);
        break;
    }
}

static void events_handle(void) {
    GByteArray *frames = spawner->events();
    while (frames->len > 0) {
        SpawnEvent event;
        ssize_t size = spawn_event_decode(frames->data, frames->len, &event);
        if (size == 0)
            return;
        /* Nothing that follows could be believed, and the sandbox ends with its init. */
        if (size < 0)
            _exit(EXIT_FAILURE);
        g_byte_array_remove_range(frames, 0, (guint)size);
        Command *command = command_find(event.id);
        if (command)
            event_handle(command, &event);
    }
}

/* Output that nobody has seen goes along, for the daemon to store. */
static bool exit_report(const Command *command) {
    const Output *out = &command->output[0];
    const Output *err = &command->output[1];
    bool keep = command->detached || command->unattended;
    if (keep && !outputs_are_complete(command))
        return false;
    return daemon_notify(
        "exit", dict_new("id", value_number(command->id), "status", value_number((guint64)command_status(command)),
                         "reason", value_text(command_reason(command)), "stdout", keep ? output_copy(out) : NULL,
                         "stdout-cut", value_number(output_start(out)), "stderr", keep ? output_copy(err) : NULL,
                         "stderr-cut", value_number(output_start(err)), NULL));
}

/* Children that it left behind may still write, and must not die of SIGPIPE for it. */
static bool command_is_needed(const Command *command) {
    if (!command->exited || !command->acknowledged || command->clients->len > 0)
        return true;
    return !command->output[SPAWN_STDOUT].closed || !command->output[SPAWN_STDERR].closed;
}

static void command_dispatch(Command *command) {
    if (deadline_passed(command->timeout_at)) {
        command->timeout_at = DEADLINE_NEVER;
        command_end(command, "timeout");
    }
    if (deadline_passed(command->redraw_at)) {
        command->redraw_at = DEADLINE_NEVER;
        size_apply(command);
    }
    if (command->exited && !command->acknowledged && !command->reported && daemon_is_connected())
        command->reported = exit_report(command);
    clients_dispatch(command);
    if (command_is_needed(command))
        return;
    spawner->forget(command->id);
    command_free(command);
}

void commands_dispatch(void) {
    events_handle();
    for (GList *link = commands.head, *next; link; link = next) {
        next = link->next;
        command_dispatch(link->data);
    }
}

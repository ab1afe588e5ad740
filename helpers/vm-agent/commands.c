#include "helpers/vm-agent/commands.h"

#include "common/guest/relay.h"
#include "helpers/vm-agent/agent.h"
#include "helpers/vm-agent/boot.h"
#include "helpers/vm-agent/children.h"
#include "helpers/vm-agent/programs.h"
#include "helpers/vm-agent/renewal.h"

#include <signal.h>
#include <sys/fsuid.h>

#define CHUNK_SIZE ((size_t)64 * 1024)
/* Our clock may be ahead by as long as a message can take. */
#define CLOCK_TOLERANCE (5 * SECONDS)

typedef struct {
    guint64 id;
    Flow *keys;
    Flow *output[2]; /* NULL after the end */
    bool has_terminal;
    bool exited;
    unsigned completed; /* streams */
    bool forgotten;     /* init has given up on it */
} Command;

static GQueue commands;

static Command *command_find(guint64 id) {
    for (GList *link = commands.head; link; link = link->next)
        if (((Command *)link->data)->id == id)
            return link->data;
    return NULL;
}

static void command_close(Command *command) {
    relay_cancel(VM_FLOW_INPUT(command->id));
    g_clear_pointer(&command->keys, flow_close);
    g_clear_pointer(&command->output[SPAWN_STDOUT], flow_close);
    g_clear_pointer(&command->output[SPAWN_STDERR], flow_close);
}

/* The guest's clock stands still while the host sleeps, and make compares it with the times of shared files. */
static void clock_follow(gint64 host_time) {
    gint64 ahead = g_get_real_time() - host_time;
    if (ahead < 0 || ahead > CLOCK_TOLERANCE)
        clock_set(host_time);
}

static bool process_start(Command *command, const SpawnCommand *launch, GError **error) {
    int input[2] = {-1, -1};
    if (launch->on_terminal[STDIN_FILENO])
        command->keys = flow_open(host, VM_FLOW_INPUT(command->id));
    else if (pipe2(input, O_CLOEXEC) < 0)
        return error_errno(error, "cannot open the command's streams");
    else
        relay_start(host, VM_FLOW_INPUT(command->id), input[1], RELAY_WRITES);
    auto_fd int reader = input[0];
    return local_spawner.start(launch, reader, error);
}

static void failure_report(Command *command, const SpawnCommand *launch, const GError *error) {
    g_autofree char *line = g_strconcat("sandbox: ", error->message, "\n", NULL);
    SpawnStream stream = launch->on_terminal[STDERR_FILENO] ? SPAWN_STDOUT : SPAWN_STDERR;
    flow_write(command->output[stream], line, strlen(line));
    const SpawnEvent events[] = {{SPAWN_EXITED, command->id, STATUS_FAILURE},
                                 {SPAWN_SEALED, command->id},
                                 {SPAWN_STDOUT_COMPLETE, command->id, strlen(line)},
                                 {SPAWN_STDERR_COMPLETE, command->id, strlen(line)}};
    for (size_t i = 0; i < G_N_ELEMENTS(events); i++)
        spawn_event_encode(&events[i], local_spawner.events());
    command_close(command);
}

static void command_start(GVariant *request) {
    SpawnCommand launch = spawn_command_parse(request);
    g_autofree Command *command = g_new0(Command, 1);
    g_autoptr(GError) error = NULL;
    command->id = launch.id;
    command->has_terminal = launch.on_terminal[STDOUT_FILENO];
    for (SpawnStream stream = SPAWN_STDOUT; stream <= SPAWN_STDERR; stream++)
        command->output[stream] = flow_open(host, VM_FLOW_OUTPUT(command->id, stream));
    if (!in_gvisor) {
        clock_follow((gint64)dict_number(request, "time"));
        modules_permit();
    }

    bool started = spare_ensure(&error);
    /* The pipes and the terminal must be the owner's, who may open them again through /dev/stdout. */
    setfsuid((uid_t)dict_number(owner, "uid"));
    started = started && process_start(command, &launch, &error);
    setfsuid(0);
    if (!started) {
        failure_report(command, &launch, error);
        return;
    }
    local_spawner.release(command->id, SPAWN_RUN);
    g_queue_push_tail(&commands, g_steal_pointer(&command));
}

static void command_forget(Command *command) {
    command->forgotten = true;
    command_close(command);
    local_spawner.close_output(command->id, SPAWN_STDOUT);
    local_spawner.close_output(command->id, SPAWN_STDERR);
    if (!command->exited)
        return;
    local_spawner.forget(command->id);
    g_queue_remove(&commands, command);
    g_free(command);
}

bool commands_handle(const char *type, guint64 id, GVariant *body) {
    Command *command = command_find(id);
    if (str_equal(type, "start"))
        command_start(body);
    else if (str_equal(type, "kill-all"))
        children_kill(id);
    else if (!command)
        return g_strv_contains(STRV("signal", "terminate", "resize", "forget"), type);
    else if (str_equal(type, "signal"))
        local_spawner.signal(id, (int)dict_number(body, "signal"));
    else if (str_equal(type, "terminate"))
        local_spawner.terminate(id);
    else if (str_equal(type, "resize"))
        local_spawner.resize(id, (guint16)dict_number(body, "rows"), (guint16)dict_number(body, "columns"));
    else if (str_equal(type, "forget"))
        command_forget(command);
    else
        return false;
    return true;
}

bool commands_are_running(void) {
    for (GList *link = commands.head; link; link = link->next)
        if (!((Command *)link->data)->exited)
            return true;
    return false;
}

void commands_hang_up(void) {
    for (GList *link = commands.head; link; link = link->next) {
        const Command *command = link->data;
        if (command->has_terminal)
            local_spawner.signal(command->id, SIGHUP);
    }
}

bool commands_are_settled(void) {
    for (GList *link = commands.head; link; link = link->next) {
        const Command *command = link->data;
        if (!command->forgotten && command->completed < G_N_ELEMENTS(command->output))
            return false;
    }
    return true;
}

static void keys_type(const Command *command) {
    size_t size = 0;
    const guint8 *keys = command->keys ? flow_peek(command->keys, &size) : NULL;
    if (size > 0)
        flow_consume(command->keys, local_spawner.type(command->id, (const char *)keys, size));
}

void commands_prepare(void) {
    for (GList *link = commands.head; link; link = link->next) {
        const Command *command = link->data;
        keys_type(command);
        for (SpawnStream stream = SPAWN_STDOUT; stream <= SPAWN_STDERR; stream++)
            local_spawner.pause_output(command->id, stream,
                                       command->output[stream] && flow_room(command->output[stream]) == 0);
    }
}

static void output_send(Command *command, SpawnStream stream) {
    static char chunk[CHUNK_SIZE];
    Flow *flow = command->output[stream];
    if (flow_is_refused(flow))
        local_spawner.close_output(command->id, stream);
    else if (flow_room(flow) == 0)
        return;
    ssize_t size = local_spawner.read(command->id, stream, chunk, MIN(sizeof chunk, flow_room(flow)));
    if (size > 0)
        flow_write(flow, chunk, (size_t)size);
    else if (size == 0)
        g_clear_pointer(&command->output[stream], flow_close);
}

void commands_read(void) {
    for (GList *link = commands.head; link; link = link->next) {
        Command *command = link->data;
        for (SpawnStream stream = SPAWN_STDOUT; stream <= SPAWN_STDERR; stream++)
            if (command->output[stream])
                output_send(command, stream);
    }
}

bool commands_have_events(void) {
    return local_spawner.events()->len > 0;
}

static void event_note(const SpawnEvent *event) {
    Command *command = command_find(event->id);
    if (!command)
        return;
    if (event->kind == SPAWN_EXITED || event->kind == SPAWN_KILLED) {
        command->exited = true;
        programs_end_command(command->id, (int)event->value + (event->kind == SPAWN_KILLED ? STATUS_SIGNAL : 0));
    }
    command->completed += event->kind == SPAWN_STDOUT_COMPLETE || event->kind == SPAWN_STDERR_COMPLETE;
    if (command->exited && command->forgotten)
        command_forget(command);
}

void commands_send_events(void) {
    GByteArray *frames = local_spawner.events();
    SpawnEvent event;
    for (size_t at = 0; spawn_event_decode(frames->data + at, frames->len - at, &event) > 0; at += SPAWN_FRAME_SIZE)
        event_note(&event);
    channel_send(
        host, "events", 0,
        dict_new("frames", g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, frames->data, frames->len, 1), NULL));
    g_byte_array_set_size(frames, 0);
}

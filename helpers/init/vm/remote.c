#include "helpers/init/vm/remote.h"

#include "common/guest/relay.h"
#include "common/protocol/vm.h"
#include "common/spawn/loop.h"

#include <signal.h>

/* For a command that was told to die. It is also how long that takes in a paused guest. */
#define KILL_PATIENCE (5 * SECONDS)
/* For the rest of the output of one that has exited. A slow reader doesn't count, up to a size. */
#define OUTPUT_PATIENCE (30 * SECONDS)
#define LATE_OUTPUT_LIMIT ((guint64)32 << 20)
#define UNKNOWN G_MAXUINT64

typedef enum {
    PHASE_HELD, /* the guest doesn't know of it yet */
    PHASE_RUNNING,
    PHASE_EXITED,
    PHASE_SEALED,
} Phase;

typedef struct {
    Flow *flow;
    bool paused;
    bool closed;
    guint64 taken;
    guint64 final; /* where the command's own output ends */
    bool announced;
    char *farewell; /* it follows the guest's last byte */
} RemoteOutput;

typedef struct {
    guint64 id;
    Phase phase;
    GVariant *request;
    int input;
    Flow *keys;
    RemoteOutput output[2];
    SpawnStream messages; /* the stream that its stderr comes on */
    guint64 received_at_exit;
    gint64 give_up_at;
    bool given_up;
} Remote;

static Channel *channel;
static GHashTable *remotes;
static GByteArray *events;
static guint64 exits;

static void remote_free(void *data) {
    Remote *remote = data;
    relay_cancel(VM_FLOW_INPUT(remote->id));
    g_clear_pointer(&remote->keys, flow_close);
    for (SpawnStream stream = SPAWN_STDOUT; stream <= SPAWN_STDERR; stream++) {
        flow_close(remote->output[stream].flow);
        g_free(remote->output[stream].farewell);
    }
    g_clear_pointer(&remote->request, g_variant_unref);
    fd_close(&remote->input);
    g_free(remote);
}

void remote_begin(Channel *guest) {
    g_clear_pointer(&remotes, g_hash_table_unref);
    g_clear_pointer(&events, g_byte_array_unref);
    channel = guest;
    remotes = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, remote_free);
    events = g_byte_array_new();
}

static Remote *remote_find(guint64 id) {
    return g_hash_table_lookup(remotes, &id);
}

static void event_send(const Remote *remote, SpawnEventKind kind, guint64 value) {
    spawn_event_encode(&(SpawnEvent){.kind = kind, .id = remote->id, .value = value}, events);
    exits += kind == SPAWN_EXITED || kind == SPAWN_KILLED;
    loop_wake_at(0);
}

guint64 remote_count_exits(void) {
    return exits;
}

static guint64 remote_received(const Remote *remote) {
    return flow_received(remote->output[SPAWN_STDOUT].flow) + flow_received(remote->output[SPAWN_STDERR].flow);
}

/* Its output ends with what has come so far. */
static void remote_give_up(Remote *remote, const char *farewell) {
    if (remote->given_up)
        return;
    if (remote->phase < PHASE_EXITED) {
        remote->output[remote->messages].farewell = g_strdup(farewell);
        event_send(remote, SPAWN_KILLED, SIGKILL);
    }
    if (remote->phase < PHASE_SEALED)
        event_send(remote, SPAWN_SEALED, 0);
    for (SpawnStream stream = SPAWN_STDOUT; stream <= SPAWN_STDERR; stream++) {
        RemoteOutput *output = &remote->output[stream];
        if (output->final == UNKNOWN)
            output->final = flow_received(output->flow);
    }
    remote->phase = PHASE_SEALED;
    remote->given_up = true;
    remote->give_up_at = DEADLINE_NEVER;
}

static bool remote_start(const SpawnCommand *command, int input, GError **error) {
    if (remote_find(command->id))
        return error_set(error, ERROR_CONFLICT, "a command with that ID exists already");
    int own_input = input < 0 ? -1 : fcntl(input, F_DUPFD_CLOEXEC, 0);
    if (input >= 0 && own_input < 0)
        return error_errno(error, "cannot open the command's streams");
    Remote *remote = g_new(Remote, 1);
    *remote = (Remote){.id = command->id,
                       .request = g_variant_ref(command->program),
                       .input = own_input,
                       .messages = command->on_terminal[STDERR_FILENO] ? SPAWN_STDOUT : SPAWN_STDERR,
                       .give_up_at = DEADLINE_NEVER};
    for (SpawnStream stream = SPAWN_STDOUT; stream <= SPAWN_STDERR; stream++)
        remote->output[stream] =
            (RemoteOutput){.flow = flow_open(channel, VM_FLOW_OUTPUT(remote->id, stream)), .final = UNKNOWN};
    g_hash_table_insert(remotes, &remote->id, remote);
    return true;
}

static void remote_release(guint64 id, SpawnVerdict verdict) {
    Remote *remote = remote_find(id);
    if (verdict != SPAWN_RUN || remote->phase != PHASE_HELD) {
        remote_give_up(remote, NULL);
        return;
    }
    g_autoptr(GVariant) request = g_steal_pointer(&remote->request);
    channel_send(channel, "start", id, dict_with(request, "time", value_number((guint64)g_get_real_time()), NULL));
    if (remote->input >= 0)
        relay_start(channel, VM_FLOW_INPUT(id), fd_steal(&remote->input), RELAY_READS);
    else
        remote->keys = flow_open(channel, VM_FLOW_INPUT(id));
    remote->phase = PHASE_RUNNING;
}

static void remote_expect_death(Remote *remote) {
    if (remote && remote->phase < PHASE_EXITED)
        remote->give_up_at = MIN(remote->give_up_at, deadline_in(KILL_PATIENCE));
}

static void remote_signal(guint64 id, int signal) {
    channel_send(channel, "signal", id, dict_new("signal", value_number((guint64)signal), NULL));
    if (signal == SIGKILL)
        remote_expect_death(remote_find(id));
}

static void remote_terminate(guint64 id) {
    channel_send(channel, "terminate", id, NULL);
    remote_expect_death(remote_find(id));
}

void remote_kill_all(guint64 id) {
    channel_send(channel, "kill-all", id, NULL);
}

static void remote_resize(guint64 id, guint16 rows, guint16 columns) {
    channel_send(channel, "resize", id, dict_new("rows", value_number(rows), "columns", value_number(columns), NULL));
}

static size_t remote_type(guint64 id, const char *keys, size_t size) {
    Remote *remote = remote_find(id);
    if (!remote->keys || remote->given_up || flow_is_refused(remote->keys))
        return size;
    size_t taken = MIN(size, flow_room(remote->keys));
    if (taken > 0)
        flow_write(remote->keys, keys, taken);
    return taken;
}

static ssize_t farewell_read(RemoteOutput *output, char *buffer, size_t size) {
    size_t length = output->farewell ? strlen(output->farewell) : 0;
    size_t taken = MIN(length, size);
    if (taken == 0)
        return 0;
    memcpy(buffer, output->farewell, taken);
    memmove(output->farewell, output->farewell + taken, length - taken + 1);
    output->taken += taken;
    output->final += taken;
    return (ssize_t)taken;
}

static ssize_t output_read(const Remote *remote, RemoteOutput *output, char *buffer, size_t size) {
    if (remote->given_up && output->taken >= output->final)
        return farewell_read(output, buffer, size);
    size_t waiting = 0;
    const guint8 *bytes = flow_peek(output->flow, &waiting);
    size_t taken = MIN(waiting, size);
    if (taken == 0)
        return flow_is_drained(output->flow) ? 0 : -1;
    memcpy(buffer, bytes, taken);
    flow_consume(output->flow, taken);
    output->taken += taken;
    return (ssize_t)taken;
}

static ssize_t remote_read(guint64 id, SpawnStream stream, char *buffer, size_t size) {
    Remote *remote = remote_find(id);
    RemoteOutput *output = &remote->output[stream];
    ssize_t taken = output_read(remote, output, buffer, size);
    output->closed = taken == 0;
    return taken;
}

static void remote_pause_output(guint64 id, SpawnStream stream, bool paused) {
    remote_find(id)->output[stream].paused = paused;
}

static void remote_close_output(guint64 id, SpawnStream stream) {
    RemoteOutput *output = &remote_find(id)->output[stream];
    output->closed = true;
    flow_refuse(output->flow);
}

static void remote_forget(guint64 id) {
    channel_send(channel, "forget", id, NULL);
    g_hash_table_remove(remotes, &id);
}

/* The guest waits for that by itself, when it is told to shut down. */
static bool remote_is_lingering(void) {
    return false;
}

static GByteArray *remote_events(void) {
    return events;
}

const Spawner remote_spawner = {
    .start = remote_start,
    .release = remote_release,
    .signal = remote_signal,
    .terminate = remote_terminate,
    .resize = remote_resize,
    .type = remote_type,
    .read = remote_read,
    .pause_output = remote_pause_output,
    .close_output = remote_close_output,
    .forget = remote_forget,
    .is_lingering = remote_is_lingering,
    .events = remote_events,
};

/* The session hears of it once it has read that far. */
static bool completion_take(Remote *remote, SpawnStream stream, guint64 size) {
    RemoteOutput *output = &remote->output[stream];
    if (remote->phase != PHASE_SEALED || output->final != UNKNOWN)
        return false;
    output->final = MIN(size, flow_received(output->flow));
    if (remote->output[!stream].final != UNKNOWN)
        remote->give_up_at = DEADLINE_NEVER;
    return true;
}

/* False if it is out of order. */
static bool event_take(Remote *remote, const SpawnEvent *event, bool *ended) {
    if (event->kind == SPAWN_STDOUT_COMPLETE || event->kind == SPAWN_STDERR_COMPLETE)
        return completion_take(remote, event->kind == SPAWN_STDOUT_COMPLETE ? SPAWN_STDOUT : SPAWN_STDERR,
                               event->value);
    if (remote->phase != (event->kind == SPAWN_SEALED ? PHASE_EXITED : PHASE_RUNNING))
        return false;
    if (event->kind == SPAWN_SEALED) {
        remote->phase = PHASE_SEALED;
    } else if (event->kind != SPAWN_STOPPED) {
        remote->phase = PHASE_EXITED;
        remote->received_at_exit = remote_received(remote);
        remote->give_up_at = deadline_in(OUTPUT_PATIENCE);
        *ended = true;
    }
    event_send(remote, event->kind, event->value);
    return true;
}

bool remote_take_events(GVariant *message, bool *ended) {
    g_autoptr(GVariant) value = dict_lookup(message, "frames", "ay");
    gsize size = 0;
    const guint8 *frames = value ? g_variant_get_fixed_array(value, &size, 1) : NULL;
    for (gsize at = 0; at < size; at += SPAWN_FRAME_SIZE) {
        SpawnEvent event;
        if (spawn_event_decode(frames + at, size - at, &event) <= 0)
            return false;
        Remote *remote = remote_find(event.id);
        if (remote && !remote->given_up && !event_take(remote, &event, ended))
            return false;
    }
    return true;
}

void remote_end(const char *farewell) {
    g_autoptr(GList) all = g_hash_table_get_values(remotes);
    for (GList *link = all; link; link = link->next)
        remote_give_up(link->data, farewell);
}

/* Whether a read would give something, if only the end. */
static bool output_is_readable(const Remote *remote, const RemoteOutput *output) {
    size_t waiting = 0;
    flow_peek(output->flow, &waiting);
    return !output->closed && (waiting > 0 || remote->given_up || flow_is_drained(output->flow));
}

static bool output_has_completed(const RemoteOutput *output) {
    if (output->announced || output->final == UNKNOWN)
        return false;
    return output->closed || (output->taken >= output->final && !(output->farewell && *output->farewell));
}

void remote_prepare(void) {
    GHashTableIter each;
    g_hash_table_iter_init(&each, remotes);
    for (Remote *remote; g_hash_table_iter_next(&each, NULL, (void **)&remote);) {
        loop_wake_at(remote->give_up_at);
        for (SpawnStream stream = SPAWN_STDOUT; stream <= SPAWN_STDERR; stream++) {
            const RemoteOutput *output = &remote->output[stream];
            if ((!output->paused && output_is_readable(remote, output)) || output_has_completed(output))
                loop_wake_at(0);
        }
    }
}

static void remote_serve(Remote *remote) {
    for (SpawnStream stream = SPAWN_STDOUT; stream <= SPAWN_STDERR; stream++) {
        RemoteOutput *output = &remote->output[stream];
        bool held_up = output->paused && remote->phase >= PHASE_EXITED && remote->give_up_at != DEADLINE_NEVER;
        if (held_up && remote_received(remote) - remote->received_at_exit < LATE_OUTPUT_LIMIT)
            remote->give_up_at = deadline_in(OUTPUT_PATIENCE);
        if (!output_has_completed(output))
            continue;
        output->announced = true;
        event_send(remote, stream == SPAWN_STDOUT ? SPAWN_STDOUT_COMPLETE : SPAWN_STDERR_COMPLETE,
                   MIN(output->final, output->taken));
    }
    if (deadline_passed(remote->give_up_at))
        remote_give_up(remote, NULL);
}

void remote_dispatch(void) {
    GHashTableIter each;
    g_hash_table_iter_init(&each, remotes);
    for (Remote *remote; g_hash_table_iter_next(&each, NULL, (void **)&remote);)
        remote_serve(remote);
}

static GVariant *remote_output_save(const RemoteOutput *output) {
    return dict_new("flow", flow_save(output->flow), "closed", value_flag(output->closed), "taken",
                    value_number(output->taken), "final", value_number(output->final), "announced",
                    value_flag(output->announced), NULL);
}

GVariant *remote_save(void) {
    g_autoptr(GPtrArray) saved = dicts_new();
    GHashTableIter each;
    g_hash_table_iter_init(&each, remotes);
    for (const Remote *remote; g_hash_table_iter_next(&each, NULL, (void **)&remote);)
        dicts_add(saved,
                  dict_new("id", value_number(remote->id), "phase", value_number(remote->phase), "keys",
                           flow_save(remote->keys), "stdout", remote_output_save(&remote->output[SPAWN_STDOUT]),
                           "stderr", remote_output_save(&remote->output[SPAWN_STDERR]), "messages",
                           value_number(remote->messages), "overdue", value_flag(remote->give_up_at != DEADLINE_NEVER),
                           "given-up", value_flag(remote->given_up), NULL));
    return dict_new("commands", dicts_pack(saved), "events", value_blob((Bytes){events->data, events->len}), NULL);
}

static RemoteOutput remote_output_restore(GVariant *command, SpawnStream stream) {
    g_autoptr(GVariant) saved = dict_child(command, STREAM_NAMES[stream + 1]);
    g_autoptr(GVariant) flow = dict_child(saved, "flow");
    return (RemoteOutput){.flow = flow_restore(channel, flow),
                          .closed = dict_flag(saved, "closed"),
                          .taken = dict_number(saved, "taken"),
                          .final = dict_number(saved, "final"),
                          .announced = dict_flag(saved, "announced")};
}

void remote_restore(GVariant *saved) {
    g_autoptr(GPtrArray) commands = dict_children(saved, "commands");
    Bytes waiting = dict_blob(saved, "events");
    g_byte_array_append(events, waiting.at, (guint)waiting.left);
    for (unsigned i = 0; i < commands->len; i++) {
        GVariant *command = commands->pdata[i];
        g_autoptr(GVariant) keys = dict_child(command, "keys");
        Remote *remote = g_new(Remote, 1);
        *remote = (Remote){
            .id = dict_number(command, "id"),
            .phase = (Phase)dict_number(command, "phase"),
            .input = -1,
            .keys = flow_restore(channel, keys),
            .output = {remote_output_restore(command, SPAWN_STDOUT), remote_output_restore(command, SPAWN_STDERR)},
            .messages = dict_number(command, "messages") ? SPAWN_STDERR : SPAWN_STDOUT,
            .give_up_at = dict_flag(command, "overdue") ? deadline_in(OUTPUT_PATIENCE) : DEADLINE_NEVER,
            .given_up = dict_flag(command, "given-up")};
        remote->received_at_exit = remote_received(remote);
        g_hash_table_insert(remotes, &remote->id, remote);
    }
}

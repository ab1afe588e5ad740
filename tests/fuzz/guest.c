/* What a guest sends on its channel while two commands run. Whatever that is, init's session must get each command's
 * events in their order, and all of them by the machine's end. The daemon must get programs within their limits. */
#include "common/protocol/programs.h"
#include "helpers/init/vm/backlog.h"
#include "helpers/init/vm/remote.h"
#include "tests/fuzz/targets.h"

#define COMMANDS 2
#define MESSAGE_LIMIT 4096

typedef struct {
    bool exited;
    bool sealed;
    bool complete[2];
    guint64 read[2];
} Seen;

static bool message_handle(const char *type, guint64 id, GVariant *body) {
    bool ended = false;
    if (str_equal(type, "programs"))
        return backlog_take(body);
    return !str_equal(type, "events") || remote_take_events(body, &ended);
}

static void event_check(const SpawnEvent *event, Seen *seen) {
    SpawnStream stream = event->kind == SPAWN_STDERR_COMPLETE ? SPAWN_STDERR : SPAWN_STDOUT;
    if (event->kind == SPAWN_STDOUT_COMPLETE || event->kind == SPAWN_STDERR_COMPLETE) {
        require(seen->sealed && !seen->complete[stream] && event->value <= seen->read[stream]);
        seen->complete[stream] = true;
    } else if (event->kind == SPAWN_SEALED) {
        require(seen->exited && !seen->sealed);
        seen->sealed = true;
    } else {
        require(!seen->exited);
        seen->exited = event->kind != SPAWN_STOPPED;
    }
}

static void session_turn(Seen *commands) {
    char output[512];
    for (guint64 id = 1; id <= COMMANDS; id++) {
        remote_spawner.type(id, "key", strlen("key"));
        for (SpawnStream stream = SPAWN_STDOUT; stream <= SPAWN_STDERR; stream++)
            for (ssize_t size; (size = remote_spawner.read(id, stream, output, sizeof output)) > 0;)
                commands[id - 1].read[stream] += (guint64)size;
    }
    remote_dispatch();
    GByteArray *frames = remote_spawner.events();
    for (size_t at = 0; at < frames->len; at += SPAWN_FRAME_SIZE) {
        SpawnEvent event;
        require(spawn_event_decode(frames->data + at, frames->len - at, &event) > 0);
        require(event.id >= 1 && event.id <= COMMANDS);
        event_check(&event, &commands[event.id - 1]);
    }
    g_byte_array_set_size(frames, 0);
}

static void program_check(GVariant *event, guint64 *last_id) {
    guint64 id = dict_number(event, "id");
    if (dict_has(event, "status")) {
        require(id <= *last_id && dict_number(event, "status") <= G_MAXUINT8);
        return;
    }
    g_auto(GStrv) arguments = dict_strings(event, "arguments");
    g_autofree char *joined = g_strjoinv(" ", arguments);
    require(id > *last_id && dict_number(event, "parent") < id && strlen(joined) < PROGRAM_ARGUMENTS_LIMIT);
    require(dict_string(event, "program") && dict_string(event, "cwd"));
    *last_id = id;
}

static void programs_check(void) {
    for (guint64 last_id = 0; backlog_due() != DEADLINE_NEVER; backlog_sent()) {
        g_autoptr(GVariant) message = g_variant_ref_sink(backlog_peek());
        g_autoptr(GPtrArray) events = dict_children(message, "events");
        require(events->len <= PROGRAMS_BATCH);
        for (unsigned i = 0; i < events->len; i++)
            program_check(events->pdata[i], &last_id);
    }
}

/* The first byte gives the size of the pieces. */
void guest_run(Bytes input) {
    g_autoptr(GVariant) program = g_variant_ref_sink(dict_new(NULL));
    Channel *channel = channel_new(-1, MESSAGE_LIMIT, message_handle);
    Seen commands[COMMANDS] = {0};
    guint64 size = 0;
    remote_begin(channel);
    backlog_begin();
    for (guint64 id = 1; id <= COMMANDS; id++) {
        require(remote_spawner.start(&(SpawnCommand){id, program, {true, true, id == 1}}, -1, NULL));
        remote_spawner.release(id, SPAWN_RUN);
    }
    bytes_take_number(&input, 1, &size);
    for (Bytes piece; input.left > 0 && bytes_take(&input, MIN(input.left, size + 1), &piece);) {
        channel_feed(channel, piece.at, piece.left);
        session_turn(commands);
    }
    remote_end("it has failed\n");
    session_turn(commands);
    for (guint64 id = 1; id <= COMMANDS; id++) {
        require(commands[id - 1].complete[SPAWN_STDOUT] && commands[id - 1].complete[SPAWN_STDERR]);
        remote_spawner.forget(id);
    }
    programs_check();
    channel_free(channel);
}

#include "helpers/init/session/client.h"

#include "common/base/text.h"
#include "common/spawn/loop.h"

#include <signal.h>

#define LINE_LIMIT 256
#define UNSENT_LIMIT 4096
#define CLIENTS_LIMIT 32
/* How much of a shell's output is shown again to a terminal that attaches. */
#define REPLAY_SIZE ((guint64)32 * 1024)

struct Client {
    int control;
    GString *heard;  /* the start of a line */
    GString *unsent; /* lines */
    int keys;        /* what it types, for a terminal */
    GString *typed;  /* keys that the terminal has no room for yet */
    int sink[2];
    guint64 position[2];
    guint64 limit[2]; /* for a client that wants only the output so far */
    bool drives;      /* it types, and misses nothing; the others only watch */
    bool finished;    /* its last line is in unsent */
};

static gint64 last_left;

void client_free(Client *client) {
    last_left = g_get_monotonic_time();
    fd_close(&client->control);
    fd_close(&client->keys);
    fd_close(&client->sink[0]);
    fd_close(&client->sink[1]);
    g_string_free(client->heard, true);
    g_string_free(client->unsent, true);
    g_string_free(client->typed, true);
    g_free(client);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Client, client_free)

/* Opens a pipe, keeps one end non-blocking in ours, and returns a handle for the other. */
static GVariant *pipe_share(int *ours, int our_end, Fds *theirs) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return NULL;
    *ours = ends[our_end];
    fd_set_nonblocking(*ours);
    return fds_give(theirs, &ends[!our_end]);
}

static Client *client_add(Command *command, int *input, bool drives, bool reads, Wire *reply, GError **error) {
    int control[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, control) < 0) {
        error_format_errno(error, "cannot open a control socket");
        return NULL;
    }
    g_autoptr(Client) client = g_new(Client, 1);
    *client = (Client){.control = control[0],
                       .heard = g_string_new(NULL),
                       .unsent = g_string_new(NULL),
                       .keys = -1,
                       .typed = g_string_new(NULL),
                       .sink = {-1, -1},
                       .limit = {OUTPUT_OPEN, OUTPUT_OPEN},
                       .drives = drives};
    GVariant *in = !drives                ? NULL
                   : command->interactive ? pipe_share(&client->keys, 0, &reply->fds)
                                          : fds_give(&reply->fds, input);
    GVariant *out = reads ? pipe_share(&client->sink[0], 1, &reply->fds) : NULL;
    GVariant *err = reads ? pipe_share(&client->sink[1], 1, &reply->fds) : NULL;
    reply->body = g_variant_ref_sink(
        dict_new("stdin", in, "stdout", out, "stderr", err, "control", fds_give(&reply->fds, &control[1]), NULL));
    if ((drives && !in) || (reads && !(out && err))) {
        error_format_errno(error, "cannot open pipes");
        return NULL;
    }
    g_ptr_array_add(command->clients, client);
    return g_steal_pointer(&client);
}

bool client_add_first(Command *command, int *input, Wire *reply, GError **error) {
    return client_add(command, input, true, true, reply, error) != NULL;
}

static void modes_send(const Client *client, const Command *command, bool enter) {
    g_autoptr(GString) sequence = modes_sequence(&command->modes, enter);
    fd_write_all(client->sink[0], sequence->str, sequence->len);
}

static void client_dismiss(Client *client, const Command *command, const char *line) {
    if (client->drives && command->has_terminal)
        modes_send(client, command, false);
    fd_close(&client->sink[0]);
    fd_close(&client->sink[1]);
    fd_close(&client->keys);
    g_string_append(client->unsent, line);
    client->drives = false;
    client->finished = true;
}

/* A full-screen program draws itself again. Replaying its output would also replay its questions to the terminal,
 * whose answers would arrive as typing. */
static void client_repaint(Client *client, Command *command) {
    const Output *output = &command->output[0];
    guint64 recent = output->end > REPLAY_SIZE ? output_line_start(output, output->end - REPLAY_SIZE) : 0;
    client->position[0] = modes_full_screen(&command->modes) ? output->end : MAX(recent, command->modes.screen_left);
    client->position[1] = command->output[1].end;
    modes_send(client, command, true);
    command_redraw(command);
    spawner->signal(command->id, SIGCONT);
}

bool client_attach(Command *command, GVariant *request, Wire *reply, GError **error) {
    bool drives = dict_flag(request, "input") && command->interactive && command->persistent;
    if (command->clients->len >= CLIENTS_LIMIT)
        return error_set(error, ERROR_LIMIT, "a command can have at most %d clients", CLIENTS_LIMIT);
    Client *client = client_add(command, NULL, drives, drives || dict_flag(request, "output"), reply, error);
    if (!client)
        return false;
    for (unsigned i = 0; drives && i + 1 < command->clients->len; i++)
        if (((Client *)command->clients->pdata[i])->drives)
            client_dismiss(command->clients->pdata[i], command, "detached\n");
    if (drives)
        client_repaint(client, command);
    for (int stream = 0; !drives && !dict_flag(request, "follow") && stream < 2; stream++)
        client->limit[stream] = command->output[stream].end;
    return true;
}

guint64 clients_absence(void) {
    return (guint64)(g_get_monotonic_time() - last_left);
}

bool clients_have_driver(const Command *command) {
    for (unsigned i = 0; i < command->clients->len; i++)
        if (((Client *)command->clients->pdata[i])->drives)
            return true;
    return false;
}

guint64 clients_position(const Command *command, int stream) {
    guint64 oldest = OUTPUT_OPEN;
    for (unsigned i = 0; i < command->clients->len; i++) {
        const Client *client = command->clients->pdata[i];
        if (client->drives && client->sink[stream] >= 0)
            oldest = MIN(oldest, client->position[stream]);
    }
    return oldest;
}

void clients_tell(Command *command, const char *line) {
    for (unsigned i = 0; i < command->clients->len; i++) {
        Client *client = command->clients->pdata[i];
        if (!client->finished && client->unsent->len < UNSENT_LIMIT)
            g_string_append(client->unsent, line);
    }
}

void clients_dismiss(Command *command, const char *line) {
    for (unsigned i = 0; i < command->clients->len; i++)
        if (!((Client *)command->clients->pdata[i])->finished)
            client_dismiss(command->clients->pdata[i], command, line);
}

static bool client_is_behind(const Client *client, const Command *command, int stream) {
    const Output *output = &command->output[stream];
    return client->sink[stream] >= 0 &&
           client->position[stream] < MIN(client->limit[stream], MIN(output->end, output->final));
}

void clients_prepare(Command *command) {
    for (unsigned i = 0; i < command->clients->len; i++) {
        Client *client = command->clients->pdata[i];
        loop_want(client->control, client->unsent->len > 0 ? POLLIN | POLLOUT : POLLIN);
        if (client->typed->len == 0)
            loop_want(client->keys, POLLIN);
        for (int stream = 0; stream < 2; stream++)
            if (client_is_behind(client, command, stream))
                loop_want(client->sink[stream], POLLOUT);
    }
}

static void line_obey(Client *client, Command *command, const char *line) {
    g_auto(GStrv) words = g_strsplit(line, " ", 3);
    guint64 first = 0;
    guint64 second = 0;
    if (str_equal(line, "detach") && command->persistent && !client->finished)
        client_dismiss(client, command, "detached\n");
    if (!client->drives || !words[0] || !text_to_number(words[1], G_MAXUINT16, &first))
        return;
    if (str_equal(words[0], "signal") && first < NSIG)
        spawner->signal(command->id, (int)first);
    else if (str_equal(words[0], "resize") && text_to_number(words[2], G_MAXUINT16, &second))
        command_resize(command, first, second);
}

/* False once the client has gone. */
static bool client_listen(Client *client, Command *command) {
    char chunk[LINE_LIMIT];
    ssize_t n = recv(client->control, chunk, sizeof chunk, MSG_DONTWAIT);
    for (ssize_t i = 0; i < n; i++) {
        if (chunk[i] == '\n') {
            line_obey(client, command, client->heard->str);
            g_string_truncate(client->heard, 0);
        } else if (client->heard->len < LINE_LIMIT) {
            g_string_append_c(client->heard, chunk[i]);
        }
    }
    return n > 0 || (n < 0 && errno == EAGAIN);
}

static void client_type(Client *client, Command *command) {
    if (client->typed->len == 0 && loop_ready(client->keys)) {
        char chunk[4096];
        ssize_t n = read(client->keys, chunk, sizeof chunk);
        if (n > 0)
            g_string_append_len(client->typed, chunk, n);
        else if (n == 0 || errno != EAGAIN)
            fd_close(&client->keys);
    }
    if (client->typed->len > 0) {
        size_t taken = spawner->type(command->id, client->typed->str, client->typed->len);
        g_string_erase(client->typed, 0, (gssize)taken);
    }
}

static void client_feed(Client *client, Command *command, int stream) {
    Output *output = &command->output[stream];
    if (client->sink[stream] < 0)
        return;
    guint64 kept = MIN(output_start(output), client->limit[stream]);
    if (client->position[stream] < kept) {
        if (client->unsent->len < UNSENT_LIMIT)
            g_string_append_printf(client->unsent, "cut %s %" G_GUINT64_FORMAT "\n", STREAM_NAMES[stream + 1],
                                   kept - client->position[stream]);
        client->position[stream] = kept;
    }
    if (!output_send(output, client->sink[stream], &client->position[stream], client->limit[stream])) {
        fd_close(&client->sink[stream]);
        /* As in a pipeline, a command learns by SIGPIPE that nobody reads. */
        if (client->drives && !command->has_terminal)
            output_close(output);
    } else if (!client_is_behind(client, command, stream) &&
               (output->closed || output_is_complete(output) || client->limit[stream] != OUTPUT_OPEN)) {
        /* A driver's stays open while the command runs, to carry the sequences that restore its terminal. */
        if (!client->drives || !command->has_terminal || command->exited)
            fd_close(&client->sink[stream]);
    }
}

/* False when the client is done with. */
static bool client_dispatch(Client *client, Command *command) {
    if (loop_ready(client->control) && !client_listen(client, command)) {
        if (client->drives && !command->persistent)
            command_end(command, "hangup");
        return false;
    }
    client_type(client, command);
    client_feed(client, command, 0);
    client_feed(client, command, 1);
    bool drained = !client->finished && client->sink[0] < 0 && client->sink[1] < 0;
    if (drained && client->limit[0] != OUTPUT_OPEN) {
        client_dismiss(client, command, "detached\n");
    } else if (drained && command_is_settled(command)) {
        client->finished = true;
        g_string_append_printf(client->unsent, "%sexit %d %s\n", command->notes ? command->notes : "",
                               command_status(command), command_reason(command));
    }
    if (client->unsent->len > 0) {
        ssize_t n = send(client->control, client->unsent->str, client->unsent->len, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (n >= 0 || errno != EAGAIN)
            g_string_erase(client->unsent, 0, n);
    }
    return !client->finished || client->unsent->len > 0;
}

void clients_dispatch(Command *command) {
    for (unsigned i = command->clients->len; i-- > 0;)
        if (!client_dispatch(command->clients->pdata[i], command))
            g_ptr_array_remove_index(command->clients, i);
}

#include "init/client.h"

#include "common/text.h"
#include "init/loop.h"

#include <signal.h>

#define LINE_LIMIT 256
#define UNSENT_LIMIT 4096

struct Client {
    int control;
    GString *heard;  /* the start of a line */
    GString *unsent; /* lines */
    int keys;        /* what it types, for a terminal */
    GString *typed;  /* keys that the terminal has no room for yet */
    int sink[2];
    guint64 position[2];
    bool finished; /* its last line is in unsent */
};

void client_free(Client *client) {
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

bool client_add(Command *command, int *input, Wire *reply, GError **error) {
    int control[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, control) < 0)
        return error_errno(error, "cannot open a control socket");
    g_autoptr(Client) client = g_new(Client, 1);
    *client =
        (Client){control[0], g_string_new(NULL), g_string_new(NULL), -1, g_string_new(NULL), {-1, -1}, {0, 0}, false};
    GVariant *in = command->interactive ? pipe_share(&client->keys, 0, &reply->fds) : fds_give(&reply->fds, input);
    GVariant *out = pipe_share(&client->sink[0], 1, &reply->fds);
    GVariant *err = pipe_share(&client->sink[1], 1, &reply->fds);
    reply->body = g_variant_ref_sink(
        dict_new("stdin", in, "stdout", out, "stderr", err, "control", fds_give(&reply->fds, &control[1]), NULL));
    if (!in || !out || !err)
        return error_errno(error, "cannot open pipes");
    g_ptr_array_add(command->clients, g_steal_pointer(&client));
    return true;
}

guint64 clients_position(const Command *command, int stream) {
    guint64 oldest = OUTPUT_OPEN;
    for (unsigned i = 0; i < command->clients->len; i++) {
        const Client *client = command->clients->pdata[i];
        if (client->sink[stream] >= 0)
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

static bool client_is_behind(const Client *client, const Command *command, int stream) {
    const Output *output = &command->output[stream];
    return client->sink[stream] >= 0 && client->position[stream] < MIN(output->end, output->final);
}

void clients_prepare(Command *command) {
    for (unsigned i = 0; i < command->clients->len; i++) {
        Client *client = command->clients->pdata[i];
        loop_want(client->control, client->unsent->len > 0 ? POLLIN | POLLOUT : POLLIN);
        if (client->typed->len > 0)
            loop_want(command->terminal, POLLOUT);
        else
            loop_want(client->keys, POLLIN);
        for (int stream = 0; stream < 2; stream++)
            if (client_is_behind(client, command, stream))
                loop_want(client->sink[stream], POLLOUT);
    }
}

static void line_obey(Command *command, const char *line) {
    g_auto(GStrv) words = g_strsplit(line, " ", 3);
    guint64 first = 0;
    guint64 second = 0;
    if (!words[0] || !text_to_number(words[1], G_MAXUINT16, &first))
        return;
    if (str_equal(words[0], "signal") && first < NSIG)
        command_signal(command, (int)first);
    else if (str_equal(words[0], "resize") && text_to_number(words[2], G_MAXUINT16, &second))
        command_resize(command, first, second);
}

/* False once the client has gone. */
static bool client_listen(Client *client, Command *command) {
    char chunk[LINE_LIMIT];
    ssize_t n = recv(client->control, chunk, sizeof chunk, MSG_DONTWAIT);
    for (ssize_t i = 0; i < n; i++) {
        if (chunk[i] == '\n') {
            line_obey(command, client->heard->str);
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
        ssize_t n = write(command->terminal, client->typed->str, client->typed->len);
        if (n >= 0 || errno != EAGAIN || command->output[0].fd < 0)
            g_string_erase(client->typed, 0, n);
    }
}

static void client_feed(Client *client, Command *command, int stream) {
    Output *output = &command->output[stream];
    if (client->sink[stream] < 0)
        return;
    if (!output_send(output, client->sink[stream], &client->position[stream])) {
        fd_close(&client->sink[stream]);
        /* As in a pipeline, a command learns by SIGPIPE that nobody reads. */
        if (command->terminal < 0)
            fd_close(&output->fd);
    } else if (!client_is_behind(client, command, stream) && (output->fd < 0 || output_is_complete(output))) {
        fd_close(&client->sink[stream]);
    }
}

/* False when the client is done with. */
static bool client_dispatch(Client *client, Command *command) {
    if (loop_ready(client->control) && !client_listen(client, command)) {
        command_end(command, "hangup");
        return false;
    }
    client_type(client, command);
    client_feed(client, command, 0);
    client_feed(client, command, 1);
    if (!client->finished && client->sink[0] < 0 && client->sink[1] < 0 && command_is_settled(command)) {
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

#include "cli/mcp/command.h"

#include "cli/notes.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/exit-line.h"

#include <poll.h>

#define CONTROL_LIMIT 16384

enum {
    STREAM_OUT,
    STREAM_ERR,
    STREAM_CONTROL,
    STREAM_IN,
    STREAMS
};

void outcome_clear(Outcome *outcome) {
    if (outcome->out.kept)
        g_string_free(outcome->out.kept, true);
    if (outcome->err.kept)
        g_string_free(outcome->err.kept, true);
}

static bool byte_continues(char byte) {
    return (byte & 0xc0) == 0x80;
}

size_t whole_characters(const char *text, size_t size) {
    for (size_t back = 1; back <= MIN(size, 3); back++)
        if (!byte_continues(text[size - back]))
            return (size_t)g_utf8_skip[(guchar)text[size - back]] > back ? size - back : size;
    return size;
}

/* False at the stream's end. */
static bool captured_read(Captured *captured, int fd, size_t limit) {
    char chunk[65536];
    ssize_t size = read(fd, chunk, sizeof chunk);
    g_string_append_len(captured->kept, chunk, MAX(size, 0));
    size_t excess = captured->kept->len - MIN(captured->kept->len, limit);
    g_string_erase(captured->kept, (gssize)MIN(limit / 2, captured->kept->len), (gssize)excess);
    captured->cut += excess;
    return size > 0;
}

static void captured_mark(Captured *captured, size_t limit) {
    if (captured->cut == 0)
        return;
    size_t from = whole_characters(captured->kept->str, limit / 2);
    size_t to = limit / 2;
    while (to < limit / 2 + 3 && byte_continues(captured->kept->str[to]))
        to++;
    captured->cut += to - from;
    g_autofree char *mark = g_strdup_printf("\n[... %" G_GUINT64_FORMAT " bytes cut ...]\n", captured->cut);
    g_string_erase(captured->kept, (gssize)from, (gssize)(to - from));
    g_string_insert(captured->kept, (gssize)from, mark);
}

/* False once there is no more to send, or nobody to take it. */
static bool input_send(int fd, Bytes *input) {
    ssize_t size = write(fd, input->at, input->left);
    Bytes sent;
    return size < 0 ? errno == EAGAIN : bytes_take(input, (size_t)size, &sent) && input->left > 0;
}

static void streams_relay(GVariant *process, Fds *fds, Bytes input, size_t limit, Captured *const *captures) {
    struct pollfd streams[STREAMS] = {[STREAM_OUT] = {fds_take(fds, process, "stdout"), POLLIN},
                                      [STREAM_ERR] = {fds_take(fds, process, "stderr"), POLLIN},
                                      [STREAM_CONTROL] = {fds_take(fds, process, "control"), POLLIN},
                                      [STREAM_IN] = {fds_take(fds, process, "stdin"), POLLOUT}};
    fd_set_nonblocking(streams[STREAM_IN].fd);
    while (streams[STREAM_OUT].fd >= 0 || streams[STREAM_ERR].fd >= 0 || streams[STREAM_CONTROL].fd >= 0) {
        if (poll(streams, STREAMS, -1) < 0)
            continue;
        for (int i = 0; i < STREAM_IN; i++)
            if (streams[i].revents &&
                !captured_read(captures[i], streams[i].fd, i == STREAM_CONTROL ? CONTROL_LIMIT : limit))
                fd_close(&streams[i].fd);
        if (streams[STREAM_IN].revents && !input_send(streams[STREAM_IN].fd, &input))
            fd_close(&streams[STREAM_IN].fd);
    }
    fd_close(&streams[STREAM_IN].fd);
}

static void control_interpret(const char *heard, GVariant *sandbox, Outcome *outcome) {
    g_auto(GStrv) lines = g_strsplit(heard, "\n", -1);
    g_autoptr(GPtrArray) notes = list_new();
    bool denied = false;
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) words = g_strsplit(*line, " ", 4);
        ExitLine ending;
        denied = denied || str_equal(words[0], "denied");
        if (exit_line_parse(*line, &ending)) {
            outcome->status = ending.status;
            outcome->timed_out = str_equal(ending.reason, "timeout");
        } else if (str_equal(words[0], "waiting") && g_strv_length(words) >= 3) {
            print_message("the user was asked about %s%s%s", words[2], words[3] ? " " : "", words[3] ? words[3] : "");
        } else {
            list_add_unique(notes, *line);
        }
    }
    if (outcome->timed_out)
        list_add(notes, "timeout");
    notes_print(notes, sandbox, 0);
    if (denied)
        print_message("only the user can allow a host, from outside the sandbox: ask them if you need it");
}

bool command_capture(GVariant *sandbox, const char *const *argv, GVariant *options, Bytes input, size_t limit,
                     Outcome *outcome, GError **error) {
    g_auto(Fds) fds = {0};
    g_autoptr(GVariant) process = sandbox_call(sandbox, "Exec", value_bytes_list(argv), options, &fds, error);
    g_autoptr(GString) heard = g_string_new(NULL);
    if (!process)
        return false;
    daemon_disconnect();
    *outcome = (Outcome){.out.kept = g_string_new(NULL), .err.kept = g_string_new(NULL), .status = -1};
    streams_relay(process, &fds, input, limit, (Captured *[]){&outcome->out, &outcome->err, &(Captured){heard}});
    captured_mark(&outcome->out, limit);
    captured_mark(&outcome->err, limit);
    control_interpret(heard->str, sandbox, outcome);
    if (outcome->status < 0)
        return error_set(error, ERROR_FAILED, "the sandbox stopped before the command had ended");
    return true;
}

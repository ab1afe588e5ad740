#include "cli/agent/inside.h"

#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/protocol/exit-line.h"

#include <poll.h>
#include <signal.h>

#define OUTPUT_LIMIT ((size_t)4 << 20)
#define PATIENCE (120 * SECONDS)

enum {
    STREAM_IN,
    STREAM_OUT,
    STREAM_ERRORS,
    STREAM_CONTROL,
    STREAMS
};

/* False once the stream has ended, or is past the limit. */
static bool stream_serve(int fd, GString *text, bool writes) {
    char chunk[65536];
    ssize_t size = writes ? write(fd, text->str, text->len) : read(fd, chunk, sizeof chunk);
    if (size <= 0)
        return size < 0 && (errno == EAGAIN || errno == EINTR);
    if (writes)
        return g_string_erase(text, 0, size)->len > 0;
    return g_string_append_len(text, chunk, size)->len <= OUTPUT_LIMIT;
}

static void streams_serve(GVariant *process, Fds *fds, GString *const *texts) {
    struct pollfd streams[STREAMS];
    gint64 deadline = deadline_in(2 * PATIENCE);
    void (*before)(int) = signal(SIGPIPE, SIG_IGN);
    for (int i = 0; i < STREAMS; i++) {
        streams[i] = (struct pollfd){.fd = fds_take(fds, process, STRV("stdin", "stdout", "stderr", "control")[i]),
                                     .events = i == STREAM_IN ? POLLOUT : POLLIN};
        fd_set_nonblocking(streams[i].fd);
    }
    while ((streams[STREAM_OUT].fd >= 0 || streams[STREAM_ERRORS].fd >= 0 || streams[STREAM_CONTROL].fd >= 0) &&
           poll(streams, STREAMS, deadline_timeout(deadline)) > 0)
        for (int i = 0; i < STREAMS; i++)
            if (streams[i].revents && !stream_serve(streams[i].fd, texts[i], i == STREAM_IN))
                fd_close(&streams[i].fd);
    for (int i = 0; i < STREAMS; i++)
        fd_close(&streams[i].fd);
    (void)signal(SIGPIPE, before);
}

GString *inside_run(GVariant *sandbox, const char *const *argv, GPtrArray *env, GVariant *input, GError **error) {
    g_auto(Fds) fds = {0};
    GVariant *options = dict_new("timeout", value_number(PATIENCE), "directory", value_directory(), "env",
                                 env ? value_bytes_list(list_strv(env)) : NULL, NULL);
    g_autoptr(GVariant) process = sandbox_call(sandbox, "Exec", value_bytes_list(argv), options, &fds, error);
    if (!process)
        return NULL;
    g_autoptr(GString) sent =
        input ? g_string_new_len(g_variant_get_data(input), (gssize)g_variant_get_size(input)) : g_string_new(NULL);
    g_autoptr(GString) output = g_string_new(NULL);
    g_autoptr(GString) errors = g_string_new(NULL);
    g_autoptr(GString) control = g_string_new(NULL);
    streams_serve(process, &fds, (GString *const[]){sent, output, errors, control});
    if (exit_status_find(control->str) == 0)
        return g_steal_pointer(&output);
    error_format(error, ERROR_FAILED, "in the sandbox '%s': %.500s", dict_string(sandbox, "name"),
                 errors->len ? g_strchomp(errors->str) : "it failed without a message");
    return NULL;
}

bool inside_test(GVariant *sandbox, const char *flag, const char *path) {
    g_autoptr(GString) output =
        inside_run(sandbox, STRV(HELPER_SCRIPT("test \"$0\" \"$1\""), flag, path), NULL, NULL, NULL);
    return output != NULL;
}

GPtrArray *inside_environment(GVariant *sandbox, GError **error) {
    g_autoptr(GString) output = inside_run(sandbox, STRV(HELPER_ENV, "-0"), NULL, NULL, error);
    GPtrArray *env = output ? list_new() : NULL;
    for (size_t at = 0; output && at < output->len; at += strlen(output->str + at) + 1)
        list_add(env, output->str + at);
    return env;
}

const char *variable_get(GPtrArray *env, const char *name) {
    const char *value = g_environ_getenv((char **)list_strv(env), name);
    return value && *value ? value : NULL;
}

GPtrArray *inside_list_shared(GVariant *sandbox) {
    GPtrArray *shared = list_new();
    for (const char *const *key = STRV("read-only", "read-write"); *key; key++) {
        g_auto(GStrv) paths = dict_strings(sandbox, *key);
        for (char **path = paths; *path; path++)
            list_add(shared, *path);
    }
    return shared;
}

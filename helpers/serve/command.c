#include "helpers/serve/command.h"

#include "common/client/daemon.h"
#include "common/protocol/exit-line.h"
#include "common/protocol/layout.h"
#include "helpers/serve/failure.h"
#include "helpers/serve/waiting.h"

#define OUTPUT_LIMIT ((size_t)32 << 20)
#define REMARKS_LIMIT 16384

static GVariant *exec_call(Box *box, const char *const *argv, GVariant *options, Fds *fds, GError **error) {
    g_autoptr(GError) failure = NULL;
    /* The daemon would resume a sandbox that has been paused since the request came. */
    g_autoptr(FiberLock) held = fiber_lock(&box->lock);
    g_autoptr(GVariant) sandbox = box->sandbox && !box_is_paused(box) ? g_variant_ref(box->sandbox) : NULL;
    GVariant *process = sandbox ? sandbox_call(sandbox, "Exec", value_bytes_list(argv), options, fds, &failure) : NULL;
    if (!sandbox || error_is(failure, ERROR_NOT_FOUND))
        failure_set_gone(error, box->id);
    else if (failure && strstr(failure->message, "--root needs"))
        failure_format(
            error, 400,
            "this sandbox has no root: name an image as its template, or give `sandboxctl serve` an --isolation");
    else if (failure)
        error_move(error, &failure);
    return process;
}

bool command_start(Command *command, Box *box, const char *user, const char *const *argv, GVariant *options, int client,
                   GError **error) {
    g_autoptr(GVariant) given = g_variant_ref_sink(options ? options : dict_new(NULL));
    if (user && !g_strv_contains(STRV("", "user", "root"), user))
        return failure_set(error, 400, "a sandbox has only the users 'user' and 'root'");
    g_autoptr(GVariant) all = g_variant_ref_sink(dict_with(given, "root", value_flag(str_equal(user, "root")), NULL));
    g_auto(Fds) fds = {0};
    g_autoptr(GVariant) process = exec_call(box, argv, all, &fds, error);
    if (!process)
        return false;
    *command = (Command){fds_take(&fds, process, "stdin"),
                         fds_take(&fds, process, "stdout"),
                         fds_take(&fds, process, "stderr"),
                         fds_take(&fds, process, "control"),
                         client,
                         g_strdup(box->id)};
    fd_set_nonblocking(command->in);
    fd_set_nonblocking(command->out);
    fd_set_nonblocking(command->err);
    fd_set_nonblocking(command->control);
    return true;
}

void command_clear(Command *command) {
    fd_close(&command->in);
    fd_close(&command->out);
    fd_close(&command->err);
    fd_close(&command->control);
    g_clear_pointer(&command->sandbox, g_free);
}

static unsigned errno_to_status(int number) {
    switch (number) {
    case ENOENT:
        return 404;
    case EACCES:
    case EPERM:
    case EROFS:
        return 403;
    case EEXIST:
    case EINVAL:
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOTDIR:
    case ENOTEMPTY:
        return 400;
    case ECONNREFUSED:
        return 503;
    case EDQUOT:
    case ENOSPC:
        return 507;
    default:
        return 500;
    }
}

/* Keeps up to limit, and closes the descriptor at its end. */
static void stream_collect(int *fd, GString *kept, size_t limit) {
    char chunk[CHUNK_SIZE];
    ssize_t size = read(*fd, chunk, sizeof chunk);
    if (size > 0 && kept && kept->len <= limit)
        g_string_append_len(kept, chunk, size);
    if (size == 0 || (size < 0 && errno != EAGAIN))
        fd_close(fd);
}

bool command_finish(Command *command, GString *output, GError **error) {
    g_autoptr(GString) complaint = g_string_new(NULL);
    g_autoptr(GString) lines = g_string_new(NULL);
    fd_close(&command->in);
    while (command->out >= 0 || command->err >= 0 || command->control >= 0) {
        struct pollfd fds[] = {
            {command->out, POLLIN}, {command->err, POLLIN}, {command->control, POLLIN}, {command->client, POLLRDHUP}};
        fiber_poll(fds, G_N_ELEMENTS(fds), DEADLINE_NEVER);
        if (fds[0].revents)
            stream_collect(&command->out, output, OUTPUT_LIMIT);
        if (fds[1].revents)
            stream_collect(&command->err, complaint, REMARKS_LIMIT);
        if (fds[2].revents)
            stream_collect(&command->control, lines, REMARKS_LIMIT);
        if (fds[3].revents)
            return failure_set(error, 400, "the client has left");
        if (output && output->len > OUTPUT_LIMIT)
            return failure_set(error, 413, "the answer is larger than %zu MiB: ask for less", OUTPUT_LIMIT >> 20);
    }
    int status = exit_status_find(lines->str);
    if (status < 0)
        return failure_set_gone(error, command->sandbox);
    if (status > 0 && complaint->len == 0)
        return failure_set(error, 500, "a program in the sandbox ended with status %d", status);
    if (status > 0)
        return failure_set(error, errno_to_status(status), "%s", g_strchomp(complaint->str));
    return true;
}

bool job_start(Command *command, Box *box, const char *user, const char *const *words, int client, GError **error) {
    g_autoptr(GPtrArray) argv = list_from(words);
    g_ptr_array_insert(argv, 0, g_strdup(FILES_INSIDE));
    return command_start(command, box, user, list_strv(argv), dict_new("cwd", value_bytes("/"), NULL), client, error);
}

bool job_run(Box *box, const char *user, const char *const *words, int client, GString *output, GError **error) {
    g_auto(Command) command = COMMAND_NONE;
    if (!job_start(&command, box, user, words, client, error))
        return false;
    return command_finish(&command, output, error);
}

bool tunnel_open(Command *command, Box *box, const char *address, int client, GError **error) {
    if (!job_start(command, box, NULL, STRV("connect", address), client, error))
        return false;
    g_autofree char *greeting = fd_receive_line(command->out, 0, client);
    if (greeting)
        return true;
    if (command_finish(command, NULL, error))
        failure_format(error, 500, "the connection into the sandbox has ended");
    return false;
}

char *path_resolve(const char *path) {
    if (!path || str_equal(path, "~"))
        return g_strdup(HOME_ALIAS);
    return g_canonicalize_filename(g_str_has_prefix(path, "~/") ? path + strspn(path + 1, "/") + 1 : path, HOME_ALIAS);
}

#include "cli/agent/callback.h"

#include "common/client/daemon.h"

#include <poll.h>
#include <sys/wait.h>

/* A process of its own, so that the port also goes when we are killed. */
G_NORETURN static void keeper_run(int lease, GVariant *sandbox, guint16 port, gint64 usec) {
    g_autofree char *text = g_strdup_printf("%u", port);
    setsid();
    dup2(lease, STDIN_FILENO);
    close_range(STDIN_FILENO + 1, ~0U, 0);
    poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, (int)(usec / MSEC));
    sandbox_call(sandbox, "Set", NULL, dict_new("unpublish", value_texts(STRV(text)), NULL), NULL, NULL);
    _exit(EXIT_SUCCESS);
}

static bool keeper_start(Callback *callback, GVariant *sandbox, guint16 port, gint64 usec) {
    int ends[2];
    daemon_disconnect();
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    auto_fd int watched = ends[0];
    auto_fd int lease = ends[1];
    if ((callback->keeper = fork()) == 0)
        keeper_run(watched, sandbox, port, usec);
    callback->lease = callback->keeper > 0 ? fd_steal(&lease) : -1;
    return callback->keeper > 0;
}

bool callback_forward(Callback *callback, GVariant *sandbox, guint16 port, gint64 usec, GError **error) {
    callback_end(callback);
    g_autoptr(GVariant) current = sandbox_call(sandbox, "Describe", NULL, NULL, NULL, error);
    g_autoptr(GPtrArray) ports = dict_children(current, "ports");
    for (unsigned i = 0; i < ports->len; i++)
        if (dict_number(ports->pdata[i], "port") == port)
            return dict_number(ports->pdata[i], "host-port") == port ||
                   error_set(error, ERROR_CONFLICT, "port %u is published under another number: unpublish it", port);
    g_autofree char *rule = g_strdup_printf("%u:%u", port, port);
    g_autoptr(GVariant) reply =
        current ? sandbox_set(sandbox, dict_new("publish", value_texts(STRV(rule)), NULL), error) : NULL;
    if (!reply)
        return false;
    if (!keeper_start(callback, sandbox, port, usec))
        return error_errno(error, "port %u stays published until you unpublish it", port);
    return true;
}

void callback_end(Callback *callback) {
    if (callback->lease < 0)
        return;
    fd_close(&callback->lease);
    waitpid(callback->keeper, NULL, 0);
}

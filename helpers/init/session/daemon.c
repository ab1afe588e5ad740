#include "helpers/init/session/daemon.h"

#include "common/spawn/loop.h"

/* How long a daemon that doesn't read may hold up the commands' streams. It gets everything again on reconnecting. */
#define SEND_PATIENCE_SECONDS 2

static int listener = -1;
static int connection = -1;
static unsigned connections;
static RequestHandler request_handle;
static void (*disconnect_handle)(void);
/* Root, as our user namespace shows it. */
static uid_t daemon_uid;

bool daemon_listen(const char *path, RequestHandler handle, void (*on_disconnect)(void), GError **error) {
    request_handle = handle;
    disconnect_handle = on_disconnect;
    listener = wire_listen(path);
    if (listener < 0)
        return error_errno(error, "cannot listen on %s", path);
    return true;
}

static bool peer_read(int socket, struct ucred *peer) {
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, peer, &(socklen_t){sizeof *peer}) == 0;
}

void daemon_update_uid(void) {
    struct ucred peer;
    if (peer_read(connection, &peer))
        daemon_uid = peer.uid;
}

bool daemon_is_connected(void) {
    return connection >= 0;
}

static void daemon_disconnect(void) {
    if (connection < 0)
        return;
    fd_close(&connection);
    disconnect_handle();
}

bool daemon_notify(const char *type, GVariant *body) {
    if (wire_send(connection, type, 0, body, NULL))
        return true;
    daemon_disconnect();
    return false;
}

void daemon_fail_and_exit(const Wire *request, const GError *error) {
    wire_send_error(connection, request->serial, error);
    _exit(EXIT_SUCCESS);
}

Ticket daemon_defer(Wire *request) {
    Ticket ticket = {connections, request->serial};
    request->serial = 0;
    return ticket;
}

void daemon_answer(Ticket ticket, GVariant *body, const Fds *fds, const GError *failure) {
    g_autoptr(GVariant) held = body ? g_variant_ref_sink(body) : NULL;
    if (ticket.serial == 0 || ticket.connection != connections)
        return;
    bool sent = failure ? wire_send_error(connection, ticket.serial, failure)
                        : wire_send(connection, "reply", ticket.serial, held, fds);
    if (!sent)
        daemon_disconnect();
}

static void request_read(void) {
    g_autoptr(Wire) request = wire_receive(connection);
    if (!request) {
        daemon_disconnect();
        return;
    }
    g_autoptr(Wire) reply = g_new0(Wire, 1);
    g_autoptr(GError) error = NULL;
    request_handle(request, reply, &error);
    daemon_answer(daemon_defer(request), reply->body, &reply->fds, error);
}

/* A peer outside our PID namespace has no PID here. That keeps out the commands of a sandbox that root owns, even if
 * the socket's folder were shared with them. */
static bool peer_is_daemon(int socket) {
    struct ucred peer;
    if (!peer_read(socket, &peer))
        return false;
    return peer.uid == daemon_uid && peer.pid == 0;
}

static void daemon_accept(void) {
    auto_fd int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0 || !peer_is_daemon(fd))
        return;
    struct timeval patience = {.tv_sec = SEND_PATIENCE_SECONDS};
    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0)
        return;
    daemon_disconnect();
    connection = fd_steal(&fd);
    connections++;
}

void daemon_prepare(void) {
    loop_want(listener, POLLIN);
    loop_want(connection, POLLIN);
}

void daemon_dispatch(void) {
    if (loop_ready(connection))
        request_read();
    else if (loop_ready(listener))
        daemon_accept();
}

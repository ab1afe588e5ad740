/* sandbox-gateway: a sandbox's resolver and its only way out. Its listening sockets, passed by systemd, belong to
 * the sandbox's network namespace; the process, and so every socket that it makes, belongs to the host's. */
#include "common/fiber.h"
#include "common/network.h"
#include "gateway/gateway.h"

#include <signal.h>
#include <sys/prctl.h>
#include <systemd/sd-daemon.h>

/* For each listening socket. Further clients wait in its queue. */
#define CONNECTIONS_LIMIT 1024

typedef struct {
    int fd;
    void (*serve)(int client);
    unsigned open;
    FiberCond closed;
} Listener;

typedef struct {
    Listener *listener;
    int fd;
} Connection;

static int socket_count;

static void connection_main(void *data) {
    g_autofree Connection *connection = data;
    connection->listener->serve(connection->fd);
    close(connection->fd);
    connection->listener->open--;
    fiber_cond_broadcast(&connection->listener->closed);
}

static void listener_main(void *data) {
    Listener *listener = data;
    for (;;) {
        while (listener->open >= CONNECTIONS_LIMIT)
            fiber_cond_wait(&listener->closed, DEADLINE_NEVER);
        fiber_wait_fd(listener->fd, POLLIN, DEADLINE_NEVER);
        Connection connection = {listener, accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)};
        if (connection.fd >= 0) {
            listener->open++;
            fiber_spawn(connection_main, g_memdup2(&connection, sizeof connection));
        } else if (errno != EAGAIN && errno != ECONNABORTED) {
            fiber_sleep(100 * MSEC);
        }
    }
}

static void sockets_serve(void) {
    for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + socket_count; fd++) {
        guint64 netns = 0;
        socklen_t size = sizeof netns;
        /* Serving any other namespace would lend it this sandbox's rules. */
        if (getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &netns, &size) < 0 || netns != policy.netns ||
            !fd_set_nonblocking(fd)) {
            g_printerr("a socket is not in the sandbox's network namespace\n");
            _exit(EXIT_FAILURE);
        }
        if (sd_is_socket(fd, AF_UNSPEC, SOCK_DGRAM, -1) > 0) {
            fiber_spawn(dns_serve_datagrams, GINT_TO_POINTER(fd));
            continue;
        }
        Listener *listener = g_new0(Listener, 1);
        listener->fd = fd;
        listener->serve =
            sd_is_socket_inet(fd, AF_UNSPEC, SOCK_STREAM, 1, NETWORK_RELAY_PORT) > 0 ? relay_serve : dns_serve_stream;
        fiber_spawn(listener_main, listener);
    }
}

int main(void) {
    socket_count = sd_listen_fds(true);
    if (socket_count <= 0) {
        g_printerr("sandbox-gateway is started by sandboxd; see sandboxctl --help\n");
        return EXIT_FAILURE;
    }
    (void)signal(SIGPIPE, SIG_IGN);
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    daemon_follow(sockets_serve);
    for (;;)
        g_main_context_iteration(NULL, true);
}

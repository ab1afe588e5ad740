/* sandbox-gateway: a sandbox's resolver and its only way out. Its listening sockets, passed by systemd, belong to
 * the sandbox's network namespace; the process, and so every socket that it makes, belongs to the host's. */
#include "common/base/fiber.h"
#include "common/protocol/network.h"
#include "helpers/gateway/gateway.h"

#include <signal.h>
#include <sys/prctl.h>
#include <systemd/sd-daemon.h>

static int socket_count;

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
        if (sd_is_socket_inet(fd, AF_UNSPEC, SOCK_STREAM, 1, NETWORK_RELAY_PORT) > 0)
            listener_start(fd, relay_serve, 0, RELAY_CLIENTS_LIMIT);
        else
            listener_start(fd, dns_serve_stream, 0, CLIENTS_LIMIT);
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

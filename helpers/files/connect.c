/* Joins stdin and stdout to a server in the sandbox. */
#include "common/rules/rule.h"
#include "common/system/loopback.h"
#include "helpers/files/failure.h"
#include "helpers/files/files.h"
#include "helpers/files/single.h"

#include <signal.h>
#include <sys/un.h>

static int socket_dial(const struct sockaddr *address, socklen_t size) {
    auto_fd int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && connect(fd, address, size) == 0 ? fd_steal(&fd) : -1;
}

static int abstract_dial(const char *name) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_strlcpy(address.sun_path + 1, name, sizeof address.sun_path - 1);
    size_t size = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1);
    return socket_dial((const struct sockaddr *)&address, (socklen_t)size);
}

static int port_dial(const char *text) {
    guint16 port = 0;
    int fd = -1;
    for (const char *const *host = LOOPBACKS; *host && fd < 0 && port_parse(text, &port, NULL); host++) {
        Address address;
        SocketAddress at;
        address_parse(*host, &address);
        socklen_t size = address_to_socket(&address, port, &at);
        fd = socket_dial(&at.any, size);
    }
    return fd;
}

static void *input_relay(void *server) {
    stream_copy(STDIN_FILENO, GPOINTER_TO_INT(server));
    shutdown(GPOINTER_TO_INT(server), SHUT_WR);
    return NULL;
}

bool job_connect(const char *address, GError **error) {
    int server = address[0] == '@' ? abstract_dial(address + 1) : port_dial(address);
    if (server < 0)
        return path_refuse(ECONNREFUSED, address, "has no server", error);
    /* A server may reply, and close, before it has read everything. */
    (void)signal(SIGPIPE, SIG_IGN);
    g_thread_unref(g_thread_new("input", input_relay, GINT_TO_POINTER(server)));
    if (!fd_write_all(STDOUT_FILENO, "\n", 1) || stream_copy(server, STDOUT_FILENO) < 0)
        return path_fail("read from", address, error);
    return true;
}

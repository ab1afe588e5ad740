#include "helpers/vm-agent/ports.h"

#include "common/guest/relay.h"
#include "common/protocol/layout.h"
#include "common/rules/address.h"
#include "common/spawn/loop.h"
#include "helpers/vm-agent/agent.h"

#include <sys/stat.h>
#include <sys/un.h>

#define LOOPBACKS STRV("127.0.0.1", "::1")
/* Loopback answers at once, unless the server has a full queue. */
#define CONNECT_PATIENCE_MS 500

typedef struct {
    int socket;
    guint16 port; /* 0 for the ssh agent */
} Forward;

static GArray *forwards;

static void forward_clear(void *forward) {
    fd_close(&((Forward *)forward)->socket);
}

static bool forward_add(const struct sockaddr *address, socklen_t size, guint16 port) {
    auto_fd int listener = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener, address, size) < 0 || listen(listener, SOMAXCONN) < 0)
        return false;
    Forward forward = {fd_steal(&listener), port};
    g_array_append_val(forwards, forward);
    return true;
}

bool ports_begin(GError **error) {
    struct sockaddr_un agent = {AF_UNIX, LIVE_INSIDE "/ssh-agent"};
    forwards = g_array_new(false, false, sizeof(Forward));
    g_array_set_clear_func(forwards, forward_clear);
    if (!forward_add((struct sockaddr *)&agent, sizeof agent, 0) || chmod(agent.sun_path, 0666) < 0)
        return error_errno(error, "cannot listen for the ssh agent");
    return true;
}

static socklen_t loopback_fill(const char *text, guint16 port, SocketAddress *target) {
    Address address;
    address_parse(text, &address);
    return address_to_socket(&address, port, target);
}

static bool port_is_among(guint16 port, const guint16 *ports, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (ports[i] == port)
            return true;
    return false;
}

/* A port that is forwarded already can't be bound again, and nor can one on which a program listens. */
void ports_forward(GVariant *message) {
    g_autoptr(GVariant) list = dict_lookup(message, "ports", "aq");
    gsize count = 0;
    const guint16 *ports = g_variant_get_fixed_array(list, &count, sizeof(guint16));
    for (unsigned i = forwards->len; i-- > 0;) {
        guint16 port = g_array_index(forwards, Forward, i).port;
        if (port != 0 && !port_is_among(port, ports, count))
            g_array_remove_index(forwards, i);
    }
    for (size_t i = 0; i < count; i++) {
        for (const char *const *text = LOOPBACKS; *text; text++) {
            SocketAddress address;
            socklen_t size = loopback_fill(*text, ports[i], &address);
            forward_add(&address.any, size, ports[i]);
        }
    }
}

static int loopback_dial(const char *text, guint16 port) {
    SocketAddress address;
    socklen_t size = loopback_fill(text, port, &address);
    auto_fd int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int failure = 0;
    if (connect(fd, &address.any, size) < 0 && errno != EINPROGRESS)
        return -1;
    poll(&(struct pollfd){fd, POLLOUT}, 1, CONNECT_PATIENCE_MS);
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    return failure ? -1 : fd_steal(&fd);
}

bool ports_connect(GVariant *message, GError **error) {
    guint64 flow = dict_number(message, "flow");
    for (const char *const *text = LOOPBACKS; *text; text++) {
        int fd = loopback_dial(*text, (guint16)dict_number(message, "port"));
        if (fd >= 0)
            return relay_start(host, flow, fd, RELAY_SOCKET);
    }
    flow_close(flow_open(host, flow));
    return error_set(error, ERROR_NOT_FOUND, "nothing listens on that port");
}

void ports_prepare(void) {
    for (unsigned i = 0; i < forwards->len; i++)
        loop_want(g_array_index(forwards, Forward, i).socket, POLLIN);
}

void ports_dispatch(void) {
    static guint64 count;
    for (unsigned i = 0; i < forwards->len; i++) {
        const Forward *forward = &g_array_index(forwards, Forward, i);
        int client = loop_ready(forward->socket) ? accept4(forward->socket, NULL, NULL, SOCK_CLOEXEC) : -1;
        if (client < 0)
            continue;
        guint64 flow = VM_FLOW_OUTBOUND | ++count;
        channel_send(host, "connect", flow, dict_new("port", value_number(forward->port), NULL));
        relay_start(host, flow, client, RELAY_SOCKET);
    }
}

#include "helpers/init/vm/ports.h"

#include "common/base/codec.h"
#include "common/base/text.h"
#include "common/guest/relay.h"
#include "common/protocol/layout.h"
#include "common/protocol/vm.h"
#include "helpers/init/vm/queries.h"

#include <netinet/in.h>
#include <sys/un.h>

/* In each direction. Each can hold a window of our memory. */
#define CONNECTIONS_LIMIT 512
#define PATIENCE (20 * SECONDS)
#define SOCKETS_LIMIT 256
#define TEXT_LIMIT 200

static GVariant *last_servers;

static void connection_finish(GVariant *answer, int *fd, Wire *reply, GError **error) {
    if (!*error)
        reply->body = g_variant_ref_sink(dict_new("connected", fds_give(&reply->fds, fd), NULL));
}

bool ports_connect(Channel *channel, Wire *request, GError **error) {
    static guint64 count;
    int ends[2];
    /* A saved guest may still have the flows of the init before us. */
    if (count == 0)
        count = (guint64)g_get_real_time();
    if (relays_count(VM_FLOW_INBOUND) >= CONNECTIONS_LIMIT)
        return error_set(error, ERROR_LIMIT, "a virtual machine takes at most %d connections", CONNECTIONS_LIMIT);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return error_errno(error, "cannot open a socket");
    guint64 flow = VM_FLOW_INBOUND | ++count;
    GVariant *body =
        dict_new("port", value_number(dict_number(request->body, "port")), "flow", value_number(flow), NULL);
    query_send(channel, request, &(Query){"connect", body, PATIENCE, connection_finish, ends[1]});
    relay_start(channel, flow, ends[0], RELAY_SOCKET);
    return true;
}

static GVariant *guest_text(GVariant *socket, const char *key) {
    g_autofree char *text = g_strndup(dict_string(socket, key), TEXT_LIMIT);
    return g_variant_new_take_string(text_escape(text ? text : ""));
}

/* Built anew, so that the daemon gets nothing but these. */
static void listing_finish(GVariant *answer, int *fd, Wire *reply, GError **error) {
    g_autoptr(GPtrArray) said = dict_children(answer, "sockets");
    g_autoptr(GPtrArray) sockets = dicts_new();
    for (unsigned i = 0; i < MIN(said->len, SOCKETS_LIMIT); i++) {
        GVariant *socket = said->pdata[i];
        dicts_add(sockets, dict_new("address", guest_text(socket, "address"), "port",
                                    value_number((guint16)dict_number(socket, "port")), "program",
                                    guest_text(socket, "program"), "command", guest_text(socket, "command"), NULL));
    }
    reply->body = g_variant_ref_sink(dict_new("sockets", dicts_pack(sockets), NULL));
}

static void servers_finish(GVariant *answer, int *fd, Wire *reply, GError **error) {
    listing_finish(answer, fd, reply, error);
    value_set(&last_servers, reply->body);
}

void ports_list(Channel *channel, Wire *request, Wire *reply) {
    QueryFinish finish = dict_has(request->body, "dialled") ? listing_finish : servers_finish;
    if (!dict_flag(request->body, "frozen"))
        query_send(channel, request, &(Query){"sockets", request->body, PATIENCE, finish, -1});
    else if (last_servers)
        reply->body = g_variant_ref(last_servers);
}

static int socket_dial(const struct sockaddr *address, socklen_t size) {
    auto_fd int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (connect(fd, address, size) < 0 && errno != EINPROGRESS))
        return -1;
    return fd_steal(&fd);
}

/* QEMU's network reaches the same ports, and the ruleset decides for both. */
static int outbound_dial(guint16 port) {
    struct sockaddr_un agent = {AF_UNIX, VM_ROOT LIVE_INSIDE "/ssh-agent"};
    struct sockaddr_in loopback = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    if (relays_count(VM_FLOW_OUTBOUND) >= CONNECTIONS_LIMIT)
        return -1;
    if (port == 0)
        return socket_dial((struct sockaddr *)&agent, sizeof agent);
    return socket_dial((struct sockaddr *)&loopback, sizeof loopback);
}

bool ports_take_outbound(Channel *channel, guint64 id, GVariant *message) {
    if ((id & (VM_FLOW_OUTBOUND | VM_FLOW_INBOUND)) != VM_FLOW_OUTBOUND)
        return false;
    int fd = outbound_dial((guint16)dict_number(message, "port"));
    if (fd >= 0)
        return relay_start(channel, id, fd, RELAY_SOCKET);
    Flow *refused = flow_open(channel, id);
    if (refused)
        flow_close(refused);
    return refused != NULL;
}

#include "helpers/gateway/serve/publish.h"

#include "common/base/fiber.h"
#include "helpers/gateway/base/daemon.h"
#include "helpers/gateway/base/listener.h"
#include "helpers/gateway/base/socket.h"
#include "helpers/gateway/serve/pump.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

#define LOOPBACKS STRV("127.0.0.1", "::1")
#define PATIENCE (30 * SECONDS)
#define FREE_PORT_TRIES 8

typedef struct {
    guint16 port;
    guint16 host_port;
    Listener *listeners[2];
} Publication;

static GQueue publications;

static void endpoint_fill(const SocketAddress *from, __be32 *address, __be16 *port) {
    bool v4 = from->any.sa_family == AF_INET;
    memcpy(address, v4 ? (const void *)&from->v4.sin_addr : &from->v6.sin6_addr, v4 ? 4 : 16);
    *port = v4 ? from->v4.sin_port : from->v6.sin6_port;
}

/* Asks the kernel who made the other end of the connection. False if that end is closed, as it then has no owner. */
static bool peer_find(int client, uid_t *uid) {
    SocketAddress theirs = {0};
    SocketAddress ours = {0};
    if (getpeername(client, &theirs.any, &(socklen_t){sizeof theirs}) < 0 ||
        getsockname(client, &ours.any, &(socklen_t){sizeof ours}) < 0)
        return false;
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {{.nlmsg_len = sizeof question, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
                  {.sdiag_family = (guint8)theirs.any.sa_family,
                   .sdiag_protocol = IPPROTO_TCP,
                   .idiag_states = ~0U,
                   .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
        char rest[1024];
    } answer = {0};
    endpoint_fill(&theirs, question.body.id.idiag_src, &question.body.id.idiag_sport);
    endpoint_fill(&ours, question.body.id.idiag_dst, &question.body.id.idiag_dport);
    auto_fd int netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    /* The lookup falls back to a listener, and a socket that was closed has no inode and reads as root's. */
    bool found = netlink >= 0 && send(netlink, &question, sizeof question, 0) > 0 &&
                 recv(netlink, &answer, sizeof answer, MSG_DONTWAIT) >= (ssize_t)NLMSG_LENGTH(sizeof answer.body) &&
                 answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
                 answer.body.id.idiag_dport == question.body.id.idiag_dport && answer.body.idiag_inode != 0;
    *uid = answer.body.idiag_uid;
    return found;
}

/* The daemon wakes the sandbox, and makes sockets in its network namespace. For a virtual machine, it gives one that
 * is connected already. */
static int server_connect(guint16 port, const char **why) {
    gint64 deadline = deadline_in(PATIENCE);
    g_autoptr(Wire) reply = daemon_call("inbound", dict_new("port", value_number(port), NULL), deadline);
    int connected = reply ? wire_take_fd(reply, "connected") : -1;
    if (connected >= 0)
        return connected;
    for (const char *const *text = LOOPBACKS; reply && *text; text++) {
        auto_fd int fd = wire_take_fd(reply, *text);
        Address address;
        SocketAddress to;
        int failure = 0;
        address_parse(*text, &address);
        socklen_t size = address_to_socket(&address, port, &to);
        if (fd >= 0 && (connect(fd, &to.any, size) == 0 || errno == EINPROGRESS) &&
            fiber_wait_fd(fd, POLLOUT, deadline) &&
            getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure}) == 0 && failure == 0)
            return fd_steal(&fd);
    }
    *why = reply ? "nothing listens on that port inside" : "sandboxd does not answer";
    return -1;
}

static bool inbound_run(Passage *passage) {
    const char *why = NULL;
    uid_t uid = 0;
    if (!peer_find(passage->client, &uid)) {
        passage_report(passage, "deny", "other-user", "the client closed before its owner could be found");
        return false;
    }
    if (uid != policy.owner) {
        passage_report_denial(passage, "other-user");
        return false;
    }
    passage->server = server_connect(passage->port, &why);
    if (passage->server < 0) {
        passage_report(passage, "fail", "unreachable", why);
        return false;
    }
    return pump_run(passage);
}

static void inbound_serve(int client, guint16 port) {
    g_auto(Passage) passage = {
        .client = client, .server = -1, .host = g_strdup("localhost"), .port = port, .inbound = true};
    passage_begin(&passage);
    if (!inbound_run(&passage))
        socket_abort(client);
}

static void passages_cut_inbound(guint16 port) {
    for (GList *link = passages_list(); link; link = link->next) {
        Passage *passage = link->data;
        if (passage->inbound && passage->port == port)
            passage_cut(passage);
    }
}

/* *port may be 0, and is then set. */
static int loopback_listen(const char *text, guint16 *port) {
    Address address;
    SocketAddress at;
    address_parse(text, &address);
    socklen_t size = address_to_socket(&address, *port, &at);
    auto_fd int fd = socket(at.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                   bind(fd, &at.any, size) == 0 && listen(fd, SOMAXCONN) == 0 && getsockname(fd, &at.any, &size) == 0 &&
                   address_from_socket(&at.any, &address, port)
               ? fd_steal(&fd)
               : -1;
}

/* Both addresses, or somebody else could answer for "localhost" on the other. */
static Publication *publication_open(guint16 port, guint16 host_port) {
    auto_fd int v4 = loopback_listen(LOOPBACKS[0], &host_port);
    auto_fd int v6 = v4 < 0 ? -1 : loopback_listen(LOOPBACKS[1], &host_port);
    if (v4 < 0 || (v6 < 0 && errno != EADDRNOTAVAIL && errno != EAFNOSUPPORT))
        return NULL;
    Publication publication = {port,
                               host_port,
                               {listener_start(fd_steal(&v4), inbound_serve, port, CLIENTS_LIMIT),
                                v6 < 0 ? NULL : listener_start(fd_steal(&v6), inbound_serve, port, CLIENTS_LIMIT)}};
    g_queue_push_tail(&publications, g_memdup2(&publication, sizeof publication));
    return g_queue_peek_tail(&publications);
}

static void publication_close(Publication *publication) {
    for (size_t i = 0; i < G_N_ELEMENTS(publication->listeners); i++)
        if (publication->listeners[i])
            listener_stop(publication->listeners[i]);
    passages_cut_inbound(publication->port);
    g_queue_remove(&publications, publication);
    g_free(publication);
}

static bool publication_fits(const Publication *publication, GVariant *wish) {
    guint64 host_port = dict_number(wish, "host-port");
    return publication->port == dict_number(wish, "port") && (host_port == 0 || host_port == publication->host_port);
}

static Publication *publication_ensure(GVariant *wish) {
    guint16 port = (guint16)dict_number(wish, "port");
    guint16 last = (guint16)dict_number(wish, "last");
    for (GList *link = publications.head; link; link = link->next)
        if (publication_fits(link->data, wish))
            return link->data;
    if (dict_number(wish, "host-port") != 0)
        return publication_open(port, (guint16)dict_number(wish, "host-port"));
    Publication *publication = last ? publication_open(port, last) : NULL;
    for (int tries = 0; !publication && tries < FREE_PORT_TRIES; tries++)
        publication = publication_open(port, tries == 0 ? port : 0);
    return publication;
}

GVariant *publications_apply(GVariant *message) {
    g_autoptr(GPtrArray) wishes = dict_children(message, "publish");
    g_autoptr(GPtrArray) results = dicts_new();
    g_autoptr(GList) open = g_list_copy(publications.head);
    for (GList *link = open; link; link = link->next) {
        bool wanted = false;
        for (unsigned i = 0; i < wishes->len; i++)
            wanted = wanted || publication_fits(link->data, wishes->pdata[i]);
        if (!wanted)
            publication_close(link->data);
    }
    /* Those that name their host port go first, so that no other takes it. */
    for (unsigned i = 0; i < wishes->len; i++)
        if (dict_number(wishes->pdata[i], "host-port") != 0)
            publication_ensure(wishes->pdata[i]);
    for (unsigned i = 0; i < wishes->len; i++) {
        const Publication *publication = publication_ensure(wishes->pdata[i]);
        guint64 failure = (guint64)errno;
        dicts_add(results, dict_new("port", value_number(dict_number(wishes->pdata[i], "port")),
                                    publication ? "host-port" : "error",
                                    value_number(publication ? publication->host_port : failure), NULL));
    }
    return dicts_pack(results);
}

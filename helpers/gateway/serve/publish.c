#include "helpers/gateway/serve/publish.h"

#include "common/base/fiber.h"
#include "common/system/loopback.h"
#include "helpers/gateway/base/daemon.h"
#include "helpers/gateway/base/listener.h"
#include "helpers/gateway/base/socket.h"
#include "helpers/gateway/serve/pump.h"

#define RETRY_DELAY (150 * MSEC)
#define PATIENCE (30 * SECONDS)
#define FREE_PORT_TRIES 8

typedef struct {
    guint16 port;
    guint16 host_port;
    Listener *listeners[2];
} Publication;

static GQueue publications;
static GQueue handed; /* of Wire: see publications_inherit() */

/* The daemon wakes the sandbox, and makes sockets in its network namespace. For a virtual machine, it gives one that
 * is connected already. */
static int server_connect(guint16 port, bool *starting, const char **why) {
    gint64 deadline = deadline_in(PATIENCE);
    g_autoptr(Wire) reply = daemon_call("inbound", dict_new("port", value_number(port), NULL), deadline);
    *starting = reply && dict_flag(reply->body, "starting");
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
    if (!loopback_find_peer(passage->client, &uid)) {
        passage_report(passage, "deny", "other-user", "the client closed before its owner could be found");
        return false;
    }
    if (uid != policy.owner) {
        passage_report_denial(passage, "other-user");
        return false;
    }
    /* A service may need a while before it listens. */
    bool starting = false;
    while ((passage->server = server_connect(passage->port, &starting, &why)) < 0 && starting)
        if (fiber_wait_fd(passage->client, POLLHUP, deadline_in(RETRY_DELAY)))
            break;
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

/* Takes the sockets on which the daemon has listened for that port. */
static bool handed_take(guint16 host_port, int fds[2]) {
    for (GList *link = handed.head; link; link = link->next) {
        Wire *message = link->data;
        if (dict_number(message->body, "host-port") != host_port)
            continue;
        fds[0] = wire_take_fd(message, LOOPBACKS[0]);
        fds[1] = wire_take_fd(message, LOOPBACKS[1]);
        return fds[0] >= 0;
    }
    return false;
}

static Publication *publication_open(guint16 port, guint16 host_port) {
    int fds[2];
    if (!handed_take(host_port, fds) && !loopback_listen(&host_port, fds))
        return NULL;
    Publication publication = {port, host_port};
    for (size_t i = 0; i < G_N_ELEMENTS(fds); i++)
        publication.listeners[i] = fds[i] < 0 ? NULL : listener_start(fds[i], inbound_serve, port, CLIENTS_LIMIT);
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
    g_queue_clear_full(&handed, (GDestroyNotify)wire_free);
    return dicts_pack(results);
}

void publications_inherit(Wire *message) {
    Wire *kept = g_new0(Wire, 1);
    kept->body = g_variant_ref(message->body);
    kept->fds = message->fds;
    message->fds.count = 0;
    g_queue_push_tail(&handed, kept);
}

typedef struct {
    int client;
    guint16 port;
} Visitor;

static void visitor_main(void *data) {
    g_autofree Visitor *visitor = data;
    inbound_serve(visitor->client, visitor->port);
    close(visitor->client);
}

void publications_serve(Wire *message) {
    Visitor visitor = {wire_take_fd(message, "client"), (guint16)dict_number(message->body, "port")};
    if (visitor.client >= 0)
        fiber_spawn(visitor_main, g_memdup2(&visitor, sizeof visitor));
}

#include "helpers/gateway/inspect/inspection.h"

#include "common/base/fiber.h"
#include "helpers/gateway/base/socket.h"
#include "helpers/gateway/inspect/kept.h"
#include "helpers/gateway/reach/reach.h"

void inspection_close(Inspection *inspection, Channel *server) {
    if (!server)
        return;
    g_queue_remove(&inspection->servers, server);
    channel_free(server);
}

bool inspection_keep(Inspection *inspection, Channel *server) {
    if (!kept_add(server))
        return false;
    g_queue_remove(&inspection->servers, server);
    return true;
}

/* The passage may be cut while it connects. */
static bool server_reach(Passage *passage) {
    if (passage->cut)
        return false;
    if (passage->server >= 0)
        return true;
    if (!passage_connect(passage, NULL))
        return false;
    return !passage->cut;
}

static Channel *server_dial(Inspection *inspection, unsigned versions) {
    Passage *passage = inspection->passage;
    inspection->failure = "unreachable";
    if (!server_reach(passage)) {
        fd_close(&passage->server);
        return NULL;
    }
    Channel *server = g_memdup2(&(Channel){passage, fd_steal(&passage->server)}, sizeof(Channel));
    server->clear_http2 = inspection->client.clear_http2;
    server->address = passage->address;
    server->epoch = passage->epoch;
    g_queue_push_tail(&inspection->servers, server);
    socket_tune(server->fd);
    if (!inspection->client.tls || tls_connect(server, versions))
        return server;
    if (server->tls && SSL_get_verify_result(server->tls) != X509_V_OK)
        inspection->failure = "certificate";
    inspection_close(inspection, server);
    return NULL;
}

/* Not if the passage has dialled already, since that connection would go to waste. */
static bool kept_may_serve(const Inspection *inspection) {
    const Passage *passage = inspection->passage;
    return inspection->client.tls && !inspection->spare && passage->server < 0 && !passage->cut;
}

Channel *inspection_open(Inspection *inspection, bool repeatable) {
    Version version = tls_version(&inspection->client);
    Channel *kept = repeatable && kept_may_serve(inspection) ? kept_take(inspection->passage, version) : NULL;
    if (kept) {
        g_queue_push_tail(&inspection->servers, kept);
        return kept;
    }
    /* The new one takes its place, or clients that only post would leave more and more. */
    if (kept_may_serve(inspection))
        kept_drop(inspection->passage, version);
    Channel *server = g_steal_pointer(&inspection->spare);
    /* An HTTP/2 server speaks first. */
    if (server && tls_version(server) == version && (version == VERSION_HTTP2 || channel_is_quiet(server)))
        return server;
    inspection_close(inspection, server);
    if (inspection->passage->server >= 0 && fiber_wait_fd(inspection->passage->server, POLLIN, 0))
        fd_close(&inspection->passage->server);
    server = server_dial(inspection, version);
    if (!server || tls_version(server) == version)
        return server;
    inspection_close(inspection, server);
    return NULL;
}

/* If the server fails, the client's handshake goes on, so that its request can be told why. */
Version inspection_choose_version(Inspection *inspection, unsigned offered) {
    Version known = kept_may_serve(inspection) ? kept_version(inspection->passage, offered) : 0;
    if (known)
        return known;
    if (!inspection->spare)
        inspection->spare = server_dial(inspection, offered);
    if (inspection->spare)
        return tls_version(inspection->spare);
    return offered & VERSION_HTTP1 ? VERSION_HTTP1 : VERSION_HTTP2;
}

void inspection_cut(Inspection *inspection) {
    for (GList *link = inspection->servers.head; link; link = link->next)
        socket_cut(((Channel *)link->data)->fd);
}

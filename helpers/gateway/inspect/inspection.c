#include "helpers/gateway/inspect/inspection.h"

#include "common/base/fiber.h"
#include "helpers/gateway/base/socket.h"
#include "helpers/gateway/reach/reach.h"

void inspection_close(Inspection *inspection, Channel *server) {
    if (!server)
        return;
    g_queue_remove(&inspection->servers, server);
    SSL_free(server->tls);
    close(server->fd);
    g_free(server);
}

/* The passage may be cut while it connects. */
static bool server_reach(Passage *passage) {
    if (passage->cut)
        return false;
    if (passage->server >= 0)
        return true;
    if (!passage_connect(passage))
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
    g_queue_push_tail(&inspection->servers, server);
    socket_tune(server->fd);
    if (!inspection->client.tls || tls_connect(server, versions))
        return server;
    if (server->tls && SSL_get_verify_result(server->tls) != X509_V_OK)
        inspection->failure = "certificate";
    inspection_close(inspection, server);
    return NULL;
}

Channel *inspection_open(Inspection *inspection) {
    Version version = tls_version(&inspection->client);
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

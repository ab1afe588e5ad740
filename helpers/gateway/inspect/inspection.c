#include "helpers/gateway/inspect/inspection.h"

#include "common/base/fiber.h"
#include "helpers/gateway/inspect/exchange.h"
#include "helpers/gateway/reach.h"
#include "helpers/gateway/socket.h"

#define TLS_HANDSHAKE 22

void inspection_close(Inspection *inspection, Channel *server) {
    if (!server)
        return;
    g_queue_remove(&inspection->servers, server);
    SSL_free(server->tls);
    close(server->fd);
    g_free(server);
}

static Channel *server_dial(Inspection *inspection, unsigned versions) {
    Passage *passage = inspection->passage;
    inspection->failure = "unreachable";
    if (passage->cut || (passage->server < 0 && !passage_connect(passage)) || passage->cut) {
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
static Version version_choose(unsigned offered, void *data) {
    Inspection *inspection = data;
    if (!inspection->spare)
        inspection->spare = server_dial(inspection, offered);
    return inspection->spare ? tls_version(inspection->spare) : offered & VERSION_HTTP1 ? VERSION_HTTP1 : VERSION_HTTP2;
}

bool inspection_may_stay(Inspection *inspection) {
    for (GList *link = inspection->exchanges.head; link; link = link->next)
        if (!exchange_may_stay(link->data))
            return false;
    return true;
}

void inspection_cut(Inspection *inspection) {
    for (GList *link = inspection->servers.head; link; link = link->next)
        socket_cut(((Channel *)link->data)->fd);
}

static bool inspection_serve(Inspection *inspection, bool secure) {
    inspection->passage->inspection = inspection;
    bool clean = (!secure || tls_accept(&inspection->client, version_choose, inspection)) &&
                 (tls_version(&inspection->client) == VERSION_HTTP2 ? http2_run : http1_run)(inspection);
    inspection_close(inspection, inspection->spare);
    SSL_free(inspection->client.tls);
    inspection->passage->inspection = NULL;
    return clean;
}

bool inspection_run(Passage *passage) {
    Inspection inspection = {passage, {passage, passage->client}};
    guint8 first = 0;
    passage->inspection = &inspection;
    socket_tune(passage->client);
    fiber_wait_fd(passage->client, POLLIN, DEADLINE_NEVER);
    return inspection_serve(&inspection, recv(passage->client, &first, 1, MSG_PEEK) == 1 && first == TLS_HANDSHAKE);
}

bool inspection_run_plain(Passage *passage, GByteArray *opening, bool http2) {
    Inspection inspection = {passage, {passage, passage->client, .clear_http2 = http2, .opening = opening}};
    return inspection_serve(&inspection, false);
}

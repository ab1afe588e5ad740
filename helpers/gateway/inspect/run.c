#include "helpers/gateway/inspect/run.h"

#include "common/base/fiber.h"
#include "helpers/gateway/base/socket.h"
#include "helpers/gateway/inspect/http1.h"
#include "helpers/gateway/inspect/http2.h"

#define TLS_HANDSHAKE 22

static Version version_choose(unsigned offered, void *inspection) {
    return inspection_choose_version(inspection, offered);
}

static bool requests_relay(Inspection *inspection, bool secure) {
    if (secure && !tls_accept(&inspection->client, version_choose, inspection))
        return false;
    if (tls_version(&inspection->client) == VERSION_HTTP2)
        return http2_run(inspection);
    return http1_run(inspection);
}

static bool inspection_serve(Inspection *inspection, bool secure) {
    inspection->passage->inspection = inspection;
    bool clean = requests_relay(inspection, secure);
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
    ssize_t peeked = recv(passage->client, &first, 1, MSG_PEEK);
    return inspection_serve(&inspection, peeked == 1 && first == TLS_HANDSHAKE);
}

bool inspection_run_plain(Passage *passage, GByteArray *opening, bool http2) {
    Inspection inspection = {passage, {passage, passage->client, .clear_http2 = http2, .opening = opening}};
    return inspection_serve(&inspection, false);
}

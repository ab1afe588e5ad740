/* The two handshakes of an inspected connection. Both report their failures. */
#pragma once

#include "helpers/gateway/inspect/channel.h"

typedef enum {
    VERSION_HTTP1 = 1,
    VERSION_HTTP2 = 2,
} Version;

/* Is given the versions that the client offers, and returns the one to speak. It may wait. */
typedef Version (*VersionChooser)(unsigned offered, void *data);

/* The client must name the host that it dialled. */
bool tls_accept(Channel *client, VersionChooser choose, void *data);
/* The server must prove that it is that host. */
bool tls_connect(Channel *server, unsigned versions);
Version tls_version(const Channel *channel);

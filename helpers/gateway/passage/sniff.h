/* Which host a client asks for in its first bytes. Many hosts share one address, so a connection to an allowed
 * name must not go on to ask for another. */
#pragma once

#include "common/base/util.h"

#define SNIFF_LIMIT ((size_t)64 * 1024)

typedef enum {
    SNIFF_MORE,     /* can't tell yet */
    SNIFF_PASS,     /* is TLS for this host, or neither TLS nor HTTP */
    SNIFF_HTTP1,    /* its first request names this host, or none */
    SNIFF_HTTP2,    /* in the clear; it has named no host yet */
    SNIFF_NAMELESS, /* is TLS, and names none */
    SNIFF_MISMATCH, /* names another host, or is too malformed to tell */
} Sniff;

/* On a mismatch, *other is the name that was asked for, if it is a valid one. With web, for a port that is meant for
 * HTTP and TLS, it waits for whatever a lax server might take for those. Elsewhere that would stall other protocols. */
Sniff sniff_check(const guint8 *data, size_t size, const char *host, bool web, char **other);

/* Which host a client asks for in its first bytes. Many hosts share one address, so a connection to an allowed
 * name must not go on to ask for another. */
#pragma once

#include "common/util.h"

#define SNIFF_LIMIT ((size_t)64 * 1024)

typedef enum {
    SNIFF_MORE,     /* can't tell yet */
    SNIFF_PASS,     /* names this host, names none, or is neither TLS nor HTTP */
    SNIFF_MISMATCH, /* names another host, or is too malformed to tell */
} Sniff;

/* On a mismatch, *other is the name that was asked for, if it is a valid one. */
Sniff sniff_check(const guint8 *data, size_t size, const char *host, char **other);

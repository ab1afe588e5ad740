/* An upstream HTTP proxy, as https_proxy and no_proxy describe it. */
#pragma once

#include "common/rules/rule.h"

typedef struct {
    char *host; /* a name or an address */
    guint16 port;
    char *authorization; /* the header's value; NULL without a login */
    GStrv bypass;
} Proxy;

/* An error never quotes the address, which may hold a password. */
Proxy *proxy_parse(const char *url, const char *bypass, GError **error);
void proxy_free(Proxy *proxy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Proxy, proxy_free)
/* host is a normalised name or an address. */
bool proxy_applies(const Proxy *proxy, const char *host, guint16 port);

/* Looks into a sandbox's network namespace. */
#pragma once

#include "common/base/util.h"

typedef struct {
    guint64 cookie; /* the kernel's lasting identifier for the namespace */
    bool ipv6;
} NetnsFacts;

/* Waits, in a fiber. Fails unless loopback is the namespace's only way anywhere. */
bool netns_inspect(int netns, NetnsFacts *facts, GError **error);
/* A TCP socket for IPv4 and one for IPv6, inside the namespace; -1 where that fails. */
void netns_make_sockets(int netns, int sockets[2]);

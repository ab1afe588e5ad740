/* Looks into a sandbox's network namespace. */
#pragma once

#include "common/util.h"

typedef struct {
    guint64 cookie; /* the kernel's lasting identifier for the namespace */
    bool ipv6;
} NetnsFacts;

/* Waits, in a fiber. Fails unless loopback is the namespace's only way anywhere. */
bool netns_inspect(int netns, NetnsFacts *facts, GError **error);

/* The only part of the guard that runs as root. */
#pragma once

#include "common/base/dict.h"

/* The kernel's queues that the guard reads. */
typedef struct {
    int opens;
    int writes;
    int changes;
} Queues;

bool queues_open(Queues *queues, GError **error);
/* Makes and opens the private store, and becomes the request's "user" for good. */
bool owner_become(GVariant *request, int *store, GError **error);

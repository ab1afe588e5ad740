/* Waking the gateway for each packet costs more than relaying it. So during a fast download, a socket polls as readable
 * only once a batch has come, and its reader waits for that only for a moment. */
#pragma once

#include "common/base/util.h"

/* It starts out zeroed. */
typedef struct {
    size_t streak; /* bytes since a wait last ran out; the reader adds to it */
    bool active;
} Batch;

/* The deadline for the next wait for input. */
gint64 batch_deadline(Batch *batch, int fd);
/* When that deadline has passed. */
void batch_end(Batch *batch, int fd);

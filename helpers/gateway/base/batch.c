#include "helpers/gateway/base/batch.h"

#include <sys/socket.h>

#define BATCH_SIZE (256 * 1024)
#define BATCH_PATIENCE MSEC
/* So a slow stream is delayed once in this many bytes. */
#define STREAK_MINIMUM ((size_t)4 << 20)

gint64 batch_deadline(Batch *batch, int fd) {
    if (!batch->active && batch->streak >= STREAK_MINIMUM)
        batch->active = setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &(int){BATCH_SIZE}, sizeof(int)) == 0;
    return batch->active ? deadline_in(BATCH_PATIENCE) : DEADLINE_NEVER;
}

void batch_end(Batch *batch, int fd) {
    if (batch->active)
        setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &(int){1}, sizeof(int));
    *batch = (Batch){0};
}

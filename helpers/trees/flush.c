#include "helpers/trees/flush.h"

#define SINGLES_LIMIT 128
#define SYNC_REST (100 * MSEC)

struct Flush {
    int folder;
    int singles[SINGLES_LIMIT];
    unsigned count;
    bool whole; /* singles doesn't have them all */
    GThread *thread;
    GAsyncQueue *stop;
    int failure; /* the kernel reports a failed write only once */
};

Flush *flush_new(int folder) {
    Flush *flush = g_new0(Flush, 1);
    flush->folder = folder;
    flush->stop = g_async_queue_new();
    return flush;
}

static void *syncing_main(void *data) {
    Flush *flush = data;
    while (!g_async_queue_timeout_pop(flush->stop, SYNC_REST))
        if (syncfs(flush->folder) < 0)
            flush->failure = errno;
    return NULL;
}

static void syncing_stop(Flush *flush) {
    if (!flush->thread)
        return;
    g_async_queue_push(flush->stop, flush);
    g_thread_join(g_steal_pointer(&flush->thread));
}

void flush_add(Flush *flush, int fd) {
    if (!flush || flush->whole)
        return;
    int kept = flush->count < SINGLES_LIMIT ? fcntl(fd, F_DUPFD_CLOEXEC, 3) : -1;
    if (kept >= 0) {
        sync_file_range(kept, 0, 0, SYNC_FILE_RANGE_WRITE);
        flush->singles[flush->count++] = kept;
        return;
    }
    flush->whole = true;
    /* Without the thread, the last sync has more to do. */
    flush->thread = g_thread_try_new("flush", syncing_main, flush, NULL);
}

bool flush_finish(Flush *flush, GError **error) {
    syncing_stop(flush);
    if (flush->whole && syncfs(flush->folder) < 0)
        flush->failure = errno;
    for (unsigned i = 0; !flush->whole && i < flush->count; i++)
        if (fsync(flush->singles[i]) < 0)
            flush->failure = errno;
    if (flush->failure == 0)
        return true;
    errno = flush->failure;
    return error_errno(error, "cannot write the copy to the disk");
}

void flush_free(Flush *flush) {
    syncing_stop(flush);
    for (unsigned i = 0; i < flush->count; i++)
        fd_close(&flush->singles[i]);
    g_async_queue_unref(flush->stop);
    g_free(flush);
}

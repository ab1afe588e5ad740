#include "common/spawn/loop.h"

/* Indexed by descriptor. */
static GArray *wanted;
static gint64 wake_at = DEADLINE_NEVER;

void loop_want(int fd, short events) {
    if (fd < 0)
        return;
    if (!wanted)
        wanted = g_array_new(false, false, sizeof(struct pollfd));
    for (struct pollfd unused = {.fd = -1}; wanted->len <= (unsigned)fd;)
        g_array_append_val(wanted, unused);
    struct pollfd *entry = &g_array_index(wanted, struct pollfd, fd);
    entry->fd = fd;
    entry->events = (short)(entry->events | events);
}

void loop_wake_at(gint64 deadline) {
    wake_at = MIN(wake_at, deadline);
}

void loop_wait(void) {
    struct pollfd *entries = &g_array_index(wanted, struct pollfd, 0);
    if (poll(entries, wanted->len, deadline_timeout(wake_at)) < 0 && errno != EINTR)
        g_usleep(10 * MSEC);
    for (unsigned i = 0; i < wanted->len; i++) {
        entries[i].fd = -1;
        entries[i].events = 0;
    }
    wake_at = DEADLINE_NEVER;
}

bool loop_ready(int fd) {
    return fd >= 0 && (unsigned)fd < wanted->len && g_array_index(wanted, struct pollfd, fd).revents != 0;
}

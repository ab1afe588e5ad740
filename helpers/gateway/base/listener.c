#include "helpers/gateway/base/listener.h"

#include "helpers/gateway/base/quota.h"

#include <sys/socket.h>

#define TAGGED_LIMIT (2 * CLIENTS_LIMIT)

struct Listener {
    int fd;
    void (*serve)(int client, guint16 tag);
    guint16 tag;
    unsigned limit;
    unsigned count;
    bool stopped;
};

typedef struct {
    Listener *listener;
    int fd;
} Connection;

static FiberCond closed;
static unsigned tagged_count;

static bool listener_has_room(const Listener *listener) {
    if (listener->tag && !quota_has_room(TAGGED_LIMIT, tagged_count, listener->count))
        return false;
    return listener->count < listener->limit;
}

static void connection_main(void *data) {
    g_autofree Connection *connection = data;
    Listener *listener = connection->listener;
    listener->serve(connection->fd, listener->tag);
    close(connection->fd);
    listener->count--;
    tagged_count -= listener->tag != 0;
    fiber_cond_broadcast(&closed);
    g_rc_box_release(listener);
}

static void listener_main(void *data) {
    Listener *listener = data;
    while (!listener->stopped) {
        if (!listener_has_room(listener)) {
            fiber_cond_wait(&closed, DEADLINE_NEVER);
            continue;
        }
        fiber_wait_fd(listener->fd, POLLIN, DEADLINE_NEVER);
        /* Another port may have taken the place meanwhile. */
        if (!listener_has_room(listener))
            continue;
        Connection connection = {listener, accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)};
        if (connection.fd >= 0) {
            listener->count++;
            tagged_count += listener->tag != 0;
            g_rc_box_acquire(listener);
            fiber_spawn(connection_main, g_memdup2(&connection, sizeof connection));
        } else if (errno != EAGAIN && errno != ECONNABORTED && !listener->stopped) {
            fiber_sleep(100 * MSEC);
        }
    }
    close(listener->fd);
    g_rc_box_release(listener);
}

Listener *listener_start(int fd, void (*serve)(int client, guint16 tag), guint16 tag, unsigned limit) {
    Listener *listener = g_rc_box_new0(Listener);
    *listener = (Listener){.fd = fd, .serve = serve, .tag = tag, .limit = limit};
    fiber_spawn(listener_main, listener);
    return listener;
}

void listener_stop(Listener *listener) {
    listener->stopped = true;
    /* It stops listening now, and its fiber wakes to close it. */
    shutdown(listener->fd, SHUT_RDWR);
    fiber_cond_broadcast(&closed);
}

/* Accepts clients, up to a limit. */
#include "common/fiber.h"
#include "gateway/gateway.h"

/* For the relay and DNS, and for all published ports together. Further clients wait in the socket's queue. */
#define CONNECTIONS_LIMIT 1024

struct Listener {
    int fd;
    void (*serve)(int client, guint16 tag);
    guint16 tag;
    unsigned own_count;
    unsigned *open;
    bool stopped;
};

typedef struct {
    Listener *listener;
    int fd;
} Connection;

static FiberCond closed;

static void connection_main(void *data) {
    g_autofree Connection *connection = data;
    Listener *listener = connection->listener;
    listener->serve(connection->fd, listener->tag);
    close(connection->fd);
    --*listener->open;
    fiber_cond_broadcast(&closed);
    g_rc_box_release(listener);
}

static void listener_main(void *data) {
    Listener *listener = data;
    while (!listener->stopped) {
        if (*listener->open >= CONNECTIONS_LIMIT) {
            fiber_cond_wait(&closed, DEADLINE_NEVER);
            continue;
        }
        fiber_wait_fd(listener->fd, POLLIN, DEADLINE_NEVER);
        Connection connection = {listener, accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)};
        if (connection.fd >= 0) {
            ++*listener->open;
            g_rc_box_acquire(listener);
            fiber_spawn(connection_main, g_memdup2(&connection, sizeof connection));
        } else if (errno != EAGAIN && errno != ECONNABORTED && !listener->stopped) {
            fiber_sleep(100 * MSEC);
        }
    }
    close(listener->fd);
    g_rc_box_release(listener);
}

Listener *listener_start(int fd, void (*serve)(int client, guint16 tag), guint16 tag) {
    static unsigned tagged_count;
    Listener *listener = g_rc_box_new0(Listener);
    *listener = (Listener){.fd = fd, .serve = serve, .tag = tag, .open = tag ? &tagged_count : &listener->own_count};
    fiber_spawn(listener_main, listener);
    return listener;
}

void listener_stop(Listener *listener) {
    listener->stopped = true;
    /* It stops listening now, and its fiber wakes to close it. */
    shutdown(listener->fd, SHUT_RDWR);
    fiber_cond_broadcast(&closed);
}

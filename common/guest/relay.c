#include "common/guest/relay.h"

#include "common/spawn/loop.h"

#include <sys/socket.h>

typedef struct {
    guint64 id;
    Flow *flow;
    int fd;
    bool reads;
    bool writes;
} Relay;

static GQueue relays;

bool relay_start(Channel *channel, guint64 id, int fd, RelayDirections directions) {
    Relay relay = {id, flow_open(channel, id), fd, directions & RELAY_READS, directions & RELAY_WRITES};
    if (!relay.flow) {
        fd_close(&fd);
        return false;
    }
    fd_set_nonblocking(fd);
    g_queue_push_tail(&relays, g_memdup2(&relay, sizeof relay));
    return true;
}

static void relay_free(GList *link) {
    Relay *relay = link->data;
    flow_close(relay->flow);
    fd_close(&relay->fd);
    g_free(relay);
    g_queue_delete_link(&relays, link);
}

void relay_cancel(guint64 id) {
    for (GList *link = relays.head; link; link = link->next) {
        if (((Relay *)link->data)->id == id) {
            relay_free(link);
            return;
        }
    }
}

unsigned relays_count(guint64 bits) {
    unsigned count = 0;
    for (GList *link = relays.head; link; link = link->next)
        count += (((Relay *)link->data)->id & bits) == bits;
    return count;
}

static void socket_reset_on_close(int fd) {
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
}

void relays_cancel(void) {
    while (relays.head) {
        socket_reset_on_close(((Relay *)relays.head->data)->fd);
        relay_free(relays.head);
    }
}

void relays_prepare(void) {
    for (GList *link = relays.head; link; link = link->next) {
        Relay *relay = link->data;
        size_t waiting = 0;
        flow_peek(relay->flow, &waiting);
        if (relay->reads && flow_room(relay->flow) > 0)
            loop_want(relay->fd, POLLIN);
        if (relay->writes && waiting > 0)
            loop_want(relay->fd, POLLOUT);
    }
}

static void relay_read(Relay *relay) {
    static guint8 buffer[FLOW_WINDOW / 2];
    if (flow_is_refused(relay->flow)) {
        relay->reads = false;
        shutdown(relay->fd, SHUT_RD);
        return;
    }
    size_t room = MIN(flow_room(relay->flow), sizeof buffer);
    if (room == 0 || !loop_ready(relay->fd))
        return;
    ssize_t n = read(relay->fd, buffer, room);
    if (n > 0) {
        flow_write(relay->flow, buffer, (size_t)n);
    } else if (n == 0) {
        relay->reads = false;
        flow_end(relay->flow);
    } else if (errno != EAGAIN) {
        relay->reads = relay->writes = false;
        flow_break(relay->flow);
    }
}

static void relay_write(Relay *relay) {
    size_t size = 0;
    const guint8 *bytes = flow_peek(relay->flow, &size);
    ssize_t n = size > 0 ? write(relay->fd, bytes, size) : 0;
    if (n > 0)
        flow_consume(relay->flow, (size_t)n);
    else if (n < 0 && errno != EAGAIN)
        flow_refuse(relay->flow);
    if (!flow_is_drained(relay->flow))
        return;
    relay->writes = false;
    /* A transfer that was cut must not look complete. */
    if (flow_is_broken(relay->flow))
        socket_reset_on_close(relay->fd);
    else
        shutdown(relay->fd, SHUT_WR);
}

void relays_dispatch(void) {
    for (GList *link = relays.head, *next; link; link = next) {
        Relay *relay = link->data;
        next = link->next;
        relay->reads = relay->reads && !flow_is_broken(relay->flow);
        if (relay->reads)
            relay_read(relay);
        if (relay->writes)
            relay_write(relay);
        if (!relay->reads && !relay->writes)
            relay_free(link);
    }
}

#include "gateway/pump.h"

#include "common/fiber.h"
#include "gateway/gateway.h"
#include "gateway/sniff.h"

#include <sys/socket.h>

#define PIPE_SIZE ((size_t)64 * 1024)
/* Rounds in a row before other connections get a turn. */
#define BURST 16

typedef struct {
    int from;
    int to;
    int pipe[2];
    size_t queued; /* bytes in the pipe */
    bool ended;
} Flow;

static void flow_clear(Flow *flow) {
    fd_close(&flow->pipe[0]);
    fd_close(&flow->pipe[1]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Flow, flow_clear)

/* False on an error. The end of one direction is passed on as a half-close. */
static bool flow_move(Flow *flow) {
    for (int round = 0; round < BURST && !flow->ended; round++) {
        bool filling = flow->queued == 0;
        ssize_t n = filling ? splice(flow->from, NULL, flow->pipe[1], NULL, PIPE_SIZE, SPLICE_F_NONBLOCK)
                            : splice(flow->pipe[0], NULL, flow->to, NULL, flow->queued, SPLICE_F_NONBLOCK);
        if (n < 0)
            return errno == EAGAIN;
        daemon_count_traffic(filling ? 0 : (size_t)n);
        flow->queued = filling ? (size_t)n : flow->queued - (size_t)n;
        flow->ended = filling && n == 0;
        if (flow->ended)
            shutdown(flow->to, SHUT_WR);
    }
    return true;
}

static void flow_want(const Flow *flow, struct pollfd *from, struct pollfd *to) {
    if (flow->queued > 0) {
        to->fd = flow->to;
        to->events |= POLLOUT;
    } else if (!flow->ended) {
        from->fd = flow->from;
        from->events |= POLLIN;
    }
}

static bool socket_send_all(int fd, const guint8 *data, size_t size) {
    for (size_t sent = 0; sent < size;) {
        ssize_t n = send(fd, data + sent, size - sent, MSG_NOSIGNAL);
        if (n < 0 && (errno != EAGAIN || !fiber_wait_fd(fd, POLLOUT, deadline_in(60 * SECONDS))))
            return false;
        sent += n > 0 ? (size_t)n : 0;
    }
    return true;
}

/* Reads on in the client's opening. Once that passes, it is sent and *opening is cleared. */
static PumpResult opening_read(const Flow *up, GByteArray **opening, const char *host, char **other) {
    guint8 chunk[8192];
    ssize_t n = recv(up->from, chunk, MIN(sizeof chunk, SNIFF_LIMIT - (*opening)->len), 0);
    if (n < 0)
        return errno == EAGAIN ? PUMP_DONE : PUMP_BROKEN;
    g_byte_array_append(*opening, chunk, (guint)n);
    /* What ends before it has named any host can't be served by another. */
    Sniff verdict = n == 0 ? SNIFF_PASS : sniff_check((*opening)->data, (*opening)->len, host, other);
    if (verdict != SNIFF_PASS)
        return verdict == SNIFF_MORE ? PUMP_DONE : PUMP_MISMATCH;
    g_autoptr(GByteArray) passed = g_steal_pointer(opening);
    daemon_count_traffic(passed->len);
    return socket_send_all(up->to, passed->data, passed->len) ? PUMP_DONE : PUMP_BROKEN;
}

PumpResult pump_run(int client, int server, const char *host, char **other) {
    g_auto(Flow) up = {client, server, {-1, -1}, 0, false};
    g_auto(Flow) down = {server, client, {-1, -1}, 0, false};
    g_autoptr(GByteArray) opening = host ? g_byte_array_new() : NULL;
    bool broken = false;
    if (pipe2(up.pipe, O_CLOEXEC | O_NONBLOCK) < 0 || pipe2(down.pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return PUMP_BROKEN;
    for (;;) {
        PumpResult result = opening ? opening_read(&up, &opening, host, other) : PUMP_DONE;
        if (result != PUMP_DONE)
            return result;
        /* A server that refuses an upload answers and closes; its answer must still arrive. */
        if (!opening && !flow_move(&up)) {
            broken = up.ended = true;
            if (up.queued == 0)
                return PUMP_BROKEN;
            up.queued = 0;
        }
        if (!flow_move(&down))
            return PUMP_BROKEN;
        if (up.ended && down.ended)
            return broken ? PUMP_BROKEN : PUMP_DONE;
        struct pollfd ends[2] = {{.fd = -1}, {.fd = -1}};
        flow_want(&up, &ends[0], &ends[1]);
        flow_want(&down, &ends[1], &ends[0]);
        fiber_poll(ends, 2, DEADLINE_NEVER);
    }
}

#include "helpers/gateway/base/socket.h"

#include "common/base/fiber.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#define PROBE_SECONDS 5

bool socket_receive_all(int fd, void *into, size_t size, gint64 deadline) {
    for (size_t have = 0; have < size;) {
        ssize_t n = fiber_wait_fd(fd, POLLIN, deadline) ? recv(fd, (char *)into + have, size - have, 0) : 0;
        if (n <= 0)
            return false;
        have += (size_t)n;
    }
    return true;
}

bool socket_send_all(int fd, const void *data, size_t size) {
    for (size_t sent = 0; sent < size;) {
        ssize_t n = send(fd, (const char *)data + sent, size - sent, MSG_NOSIGNAL);
        if (n < 0 && (errno != EAGAIN || !fiber_wait_fd(fd, POLLOUT, deadline_in(60 * SECONDS))))
            return false;
        sent += n > 0 ? (size_t)n : 0;
    }
    return true;
}

void socket_reset_on_close(int fd, bool resets) {
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = resets}, sizeof(struct linger));
}

void socket_abort(int fd) {
    /* A reset discards what is unsent, so that gets a moment to go first. */
    int unsent = 0;
    for (int tries = 0; tries < 100 && ioctl(fd, SIOCOUTQNSD, &unsent) == 0 && unsent > 0 &&
                        !fiber_wait_fd(fd, 0, deadline_in(10 * MSEC));
         tries++)
        continue;
    socket_reset_on_close(fd, true);
}

void socket_cut(int fd) {
    struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    (void)!connect(fd, &nowhere, sizeof nowhere);
}

void socket_probe(int fd) {
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){PROBE_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){PROBE_SECONDS}, sizeof(int));
}

void socket_set_patience(int fd, gint64 usec) {
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){(int)(usec / MSEC)}, sizeof(int));
}

void socket_tune(int fd) {
    int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    /* If the gateway dies, neither end may take that for the end of the data. */
    socket_reset_on_close(fd, true);
}

guint32 socket_mark(int fd) {
    guint32 mark = 0;
    socklen_t size = sizeof mark;
    return getsockopt(fd, SOL_SOCKET, SO_MARK, &mark, &size) == 0 ? mark : 0;
}

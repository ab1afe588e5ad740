#include "helpers/gateway/reach/dial.h"

#include "common/base/fiber.h"

/* As RFC 8305 has it: a slow address gets a head start, and then the next one races it. */
#define HEAD_START (250 * MSEC)
#define RACERS 4
#define CONNECT_PATIENCE (30 * SECONDS)

static int connect_start(const Address *address, guint16 port) {
    SocketAddress to;
    socklen_t size = address_to_socket(address, port, &to);
    auto_fd int fd = socket(to.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return fd >= 0 && (connect(fd, &to.any, size) == 0 || errno == EINPROGRESS) ? fd_steal(&fd) : -1;
}

int dial_connect(const GArray *addresses, guint16 port, Address *reached) {
    struct pollfd racers[RACERS];
    const Address *targets[RACERS] = {0};
    gint64 deadline = deadline_in(CONNECT_PATIENCE);
    unsigned next = 0;
    unsigned racing = 0;
    int winner = -1;
    int failure = ETIMEDOUT;
    for (unsigned i = 0; i < RACERS; i++)
        racers[i] = (struct pollfd){.fd = -1, .events = POLLOUT};

    while (winner < 0 && (racing > 0 || next < addresses->len) && !deadline_passed(deadline)) {
        if (next < addresses->len) {
            unsigned lane = next % RACERS;
            racing -= racers[lane].fd >= 0;
            fd_close(&racers[lane].fd);
            targets[lane] = &g_array_index(addresses, Address, next++);
            racers[lane].fd = connect_start(targets[lane], port);
            if (racers[lane].fd < 0) {
                failure = errno;
                continue;
            }
            racing++;
        }
        fiber_poll(racers, RACERS, next < addresses->len ? deadline_in(HEAD_START) : deadline);
        for (unsigned i = 0; i < RACERS && winner < 0; i++) {
            socklen_t size = sizeof failure;
            if (racers[i].revents == 0)
                continue;
            if (getsockopt(racers[i].fd, SOL_SOCKET, SO_ERROR, &failure, &size) == 0 && failure == 0) {
                winner = fd_steal(&racers[i].fd);
                *reached = *targets[i];
            }
            fd_close(&racers[i].fd);
            racing--;
        }
    }
    for (unsigned i = 0; i < RACERS; i++)
        fd_close(&racers[i].fd);
    errno = failure;
    return winner;
}

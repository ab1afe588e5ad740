#include "helpers/serve/waiting.h"

bool client_has_left(int client) {
    return poll(&(struct pollfd){client, POLLRDHUP}, 1, 0) > 0;
}

bool fd_await(int fd, short events, int client, gint64 deadline) {
    struct pollfd fds[] = {{fd, events}, {client, POLLRDHUP}};
    return fiber_poll(fds, G_N_ELEMENTS(fds), deadline) && !fds[1].revents;
}

ssize_t fd_receive(int fd, void *buffer, size_t size, int client) {
    /* Waiting first gives the others a turn, however fast the data comes. */
    while (fd_await(fd, POLLIN, client, DEADLINE_NEVER)) {
        ssize_t received = read(fd, buffer, size);
        if (received >= 0 || errno != EAGAIN)
            return received;
    }
    errno = ECONNABORTED;
    return -1;
}

bool fd_send(int fd, const void *data, size_t size, int client) {
    for (size_t done = 0; done < size;) {
        ssize_t sent = write(fd, (const char *)data + done, size - done);
        if (sent >= 0)
            done += (size_t)sent;
        else if (errno != EAGAIN || !fd_await(fd, POLLOUT, client, DEADLINE_NEVER))
            return false;
    }
    return true;
}

char *fd_receive_line(int fd, size_t limit, int client) {
    g_autoptr(GString) line = g_string_new(NULL);
    for (char byte = 0; line->len <= limit; g_string_append_c(line, byte)) {
        if (read(fd, &byte, 1) != 1 && fd_receive(fd, &byte, 1, client) != 1)
            return NULL;
        if (byte == '\n')
            return g_string_free(g_steal_pointer(&line), false);
    }
    return NULL;
}

#include "helpers/gateway/inspect/channel.h"

#include "common/base/fiber.h"
#include "helpers/gateway/base/socket.h"

#include <openssl/err.h>

/* Reads in a row before other connections get a turn. */
#define BURST 32

/* OpenSSL keeps one list of errors for all fibers, so it is left empty before any wait. */
bool channel_retry(Channel *channel, int result, gint64 deadline) {
    int need = SSL_get_error(channel->tls, result);
    if (need != SSL_ERROR_WANT_READ && need != SSL_ERROR_WANT_WRITE)
        return false;
    channel->burst = 0;
    return fiber_wait_fd(channel->fd, need == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, deadline) &&
           !channel->passage->cut;
}

static ssize_t tls_read(Channel *channel, void *into, size_t size) {
    int n = 0;
    while ((n = SSL_read(channel->tls, into, (int)size)) <= 0 && channel_retry(channel, n, DEADLINE_NEVER))
        continue;
    if (n > 0)
        return n;
    bool ended = SSL_get_error(channel->tls, n) == SSL_ERROR_ZERO_RETURN;
    ERR_clear_error();
    channel->ragged = ended && BIO_eof(SSL_get_rbio(channel->tls));
    return ended ? 0 : -1;
}

static ssize_t plain_read(Channel *channel, void *into, size_t size) {
    ssize_t n = channel->opening ? (ssize_t)MIN(size, channel->opening->len) : 0;
    if (n > 0) {
        memcpy(into, channel->opening->data, (size_t)n);
        g_byte_array_remove_range(channel->opening, 0, (guint)n);
        return n;
    }
    while ((n = recv(channel->fd, into, size, 0)) < 0 && errno == EAGAIN) {
        channel->burst = 0;
        fiber_wait_fd(channel->fd, POLLIN, DEADLINE_NEVER);
    }
    return n;
}

ssize_t channel_read(Channel *channel, void *into, size_t size) {
    if (++channel->burst % BURST == 0)
        fiber_yield();
    ssize_t n = (channel->tls ? tls_read : plain_read)(channel, into, size);
    if (n > 0 && channel->fd == channel->passage->client)
        passage_count(channel->passage, true, (size_t)n);
    return channel->passage->cut ? -1 : n;
}

bool channel_write(Channel *channel, const void *data, size_t size) {
    for (size_t sent = 0; sent < size && !channel->passage->cut;) {
        const char *rest = (const char *)data + sent;
        ssize_t n = channel->tls ? SSL_write(channel->tls, rest, (int)(size - sent))
                                 : send(channel->fd, rest, size - sent, MSG_NOSIGNAL);
        if (n <= 0 && !(channel->tls ? channel_retry(channel, (int)n, DEADLINE_NEVER)
                                     : errno == EAGAIN && fiber_wait_fd(channel->fd, POLLOUT, DEADLINE_NEVER))) {
            ERR_clear_error();
            return false;
        }
        sent += n > 0 ? (size_t)n : 0;
    }
    if (channel->fd == channel->passage->client)
        passage_count(channel->passage, false, size);
    return !channel->passage->cut;
}

bool channel_is_quiet(Channel *channel) {
    char byte = 0;
    if (!channel->tls)
        return recv(channel->fd, &byte, 1, MSG_PEEK) < 0 && errno == EAGAIN;
    bool quiet = SSL_get_error(channel->tls, SSL_peek(channel->tls, &byte, 1)) == SSL_ERROR_WANT_READ;
    ERR_clear_error();
    return quiet;
}

void channel_finish(Channel *channel, bool ragged) {
    for (int result = 0; channel->tls && !ragged && (result = SSL_shutdown(channel->tls)) < 0 &&
                         SSL_want_write(channel->tls) && channel_retry(channel, result, deadline_in(60 * SECONDS));)
        continue;
    ERR_clear_error();
    socket_reset_on_close(channel->fd, false);
    shutdown(channel->fd, SHUT_WR);
}

void channel_abort(Channel *channel) {
    socket_abort(channel->fd);
    socket_cut(channel->fd);
}

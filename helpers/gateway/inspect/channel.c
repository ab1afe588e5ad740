#include "helpers/gateway/inspect/channel.h"

#include "common/base/fiber.h"
#include "helpers/gateway/base/socket.h"

#include <openssl/err.h>

/* Reads in a row before other connections get a turn. */
#define BURST 8
/* What TLS adds to a chunk. */
#define RECORDS_OVERHEAD 1024
#define DOUBT_PATIENCE (5 * SECONDS)

void channel_free(Channel *server) {
    SSL_free(server->tls);
    close(server->fd);
    g_free(server);
}

void channel_doubt(Channel *server, bool doubted) {
    if (server->doubted != doubted)
        socket_set_patience(server->fd, doubted ? DOUBT_PATIENCE : 0);
    server->doubted = doubted;
}

void channel_leave(Channel *server) {
    SSL_shutdown(server->tls);
    ERR_clear_error();
    socket_reset_on_close(server->fd, false);
}

static bool input_await(Channel *channel, gint64 deadline) {
    gint64 batch_end_at = batch_deadline(&channel->batch, channel->fd);
    if (batch_end_at >= deadline)
        return fiber_wait_fd(channel->fd, POLLIN, deadline);
    if (!fiber_wait_fd(channel->fd, POLLIN, batch_end_at))
        batch_end(&channel->batch, channel->fd);
    return true;
}

/* OpenSSL keeps one list of errors for all fibers, so it is left empty before any wait. */
bool channel_retry(Channel *channel, int result, gint64 deadline) {
    int need = SSL_get_error(channel->tls, result);
    if (need != SSL_ERROR_WANT_READ && need != SSL_ERROR_WANT_WRITE)
        return false;
    channel->burst = 0;
    bool ready =
        need == SSL_ERROR_WANT_READ ? input_await(channel, deadline) : fiber_wait_fd(channel->fd, POLLOUT, deadline);
    return ready && !channel->passage->cut;
}

/* Reads on in the records that have come already. */
static size_t tls_read_more(Channel *channel, char *into, size_t size) {
    size_t have = 0;
    int n = 1;
    while (have < size && SSL_has_pending(channel->tls) &&
           (n = SSL_read(channel->tls, into + have, (int)(size - have))) > 0)
        have += (size_t)n;
    if (n > 0)
        return have;
    /* The kernel reports a reset only once, and the next read would take it for the end. */
    int need = SSL_get_error(channel->tls, n);
    channel->broken = need == SSL_ERROR_SYSCALL || need == SSL_ERROR_SSL;
    ERR_clear_error();
    return have;
}

static ssize_t tls_read(Channel *channel, void *into, size_t size) {
    int n = 0;
    if (channel->broken)
        return -1;
    while ((n = SSL_read(channel->tls, into, (int)size)) <= 0 && channel_retry(channel, n, DEADLINE_NEVER))
        continue;
    if (n > 0)
        return n + (ssize_t)tls_read_more(channel, (char *)into + n, size - (size_t)n);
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
        input_await(channel, DEADLINE_NEVER);
    }
    return n;
}

ssize_t channel_read(Channel *channel, guint8 **chunk) {
    if (++channel->burst % BURST == 0)
        fiber_yield();
    /* Most connections wait here most of the time, so only a download gets the room for a whole chunk. */
    size_t size = channel->batch.streak >= CHUNK_SIZE ? CHUNK_SIZE : SSL3_RT_MAX_PLAIN_LENGTH;
    *chunk = g_malloc(size);
    ssize_t n = (channel->tls ? tls_read : plain_read)(channel, *chunk, size);
    if (n > 0 && channel->fd == channel->passage->client)
        passage_count(channel->passage, true, (size_t)n);
    else if (n > 0)
        channel->batch.streak += (size_t)n;
    return channel->passage->cut ? -1 : n;
}

/* OpenSSL sends each record by itself. From its first long write on, a channel gathers them in a buffer. */
static void records_gather(Channel *channel) {
    BIO *socket = SSL_get_wbio(channel->tls);
    BIO *buffer = socket == SSL_get_rbio(channel->tls) ? BIO_new(BIO_f_buffer()) : NULL;
    if (!buffer || !BIO_set_write_buffer_size(buffer, CHUNK_SIZE + RECORDS_OVERHEAD) || !BIO_up_ref(socket)) {
        BIO_free(buffer);
        return;
    }
    SSL_set0_wbio(channel->tls, BIO_push(buffer, socket));
}

static bool records_flush(Channel *channel, gint64 deadline) {
    BIO *out = SSL_get_wbio(channel->tls);
    while (out && BIO_wpending(out) > 0 && BIO_flush(out) <= 0)
        if (!BIO_should_retry(out) || !fiber_wait_fd(channel->fd, POLLOUT, deadline) || channel->passage->cut)
            return false;
    return true;
}

bool channel_write(Channel *channel, const void *data, size_t size) {
    if (channel->tls && size > 2 * SSL3_RT_MAX_PLAIN_LENGTH)
        records_gather(channel);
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
    if (channel->tls && size > 0 && !records_flush(channel, DEADLINE_NEVER))
        return false;
    if (channel->fd == channel->passage->client)
        passage_count(channel->passage, false, size);
    return !channel->passage->cut;
}

bool channel_is_quiet(Channel *channel) {
    char byte = 0;
    if (channel->broken)
        return false;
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
    if (channel->tls)
        records_flush(channel, deadline_in(60 * SECONDS));
    socket_reset_on_close(channel->fd, false);
    shutdown(channel->fd, SHUT_WR);
}

void channel_abort(Channel *channel) {
    socket_abort(channel->fd);
    socket_cut(channel->fd);
}

/* One side of an inspected connection, with or without TLS. One fiber may read while another writes, and neither has a
 * deadline. */
#pragma once

#include "helpers/gateway/passage/passage.h"

#include <openssl/ssl.h>

/* A TLS record's worth. */
#define CHUNK_SIZE ((size_t)16 * 1024)

typedef struct {
    Passage *passage;
    int fd;
    SSL *tls;
    unsigned burst;
    bool clear_http2;    /* without TLS */
    GByteArray *opening; /* what was read from fd before; borrowed, and may be NULL */
    bool ragged;         /* the peer closed without TLS's own goodbye */
} Channel;

/* 0 at the end, and -1 on an error. */
ssize_t channel_read(Channel *channel, void *into, size_t size);
bool channel_write(Channel *channel, const void *data, size_t size);
/* Whether it is open, with nothing to read. */
bool channel_is_quiet(Channel *channel);
/* Ends our direction, in TLS too unless ragged. */
void channel_finish(Channel *channel, bool ragged);
/* Resets it, once what was written has left. */
void channel_abort(Channel *channel);
/* Waits for what an OpenSSL call that gave this result needs; false if it has failed. */
bool channel_retry(Channel *channel, int result, gint64 deadline);

/* One side of an inspected connection, with or without TLS. One fiber may read while another writes, and neither has a
 * deadline. */
#pragma once

#include "helpers/gateway/base/batch.h"
#include "helpers/gateway/passage/passage.h"

#include <openssl/ssl.h>

/* Several TLS records, so that a download takes few system calls. */
#define CHUNK_SIZE ((size_t)128 * 1024)

typedef struct Session Session;

typedef struct {
    Passage *passage;
    int fd;
    SSL *tls;
    unsigned burst;
    bool clear_http2;    /* without TLS */
    GByteArray *opening; /* what was read from fd before; borrowed, and may be NULL */
    bool ragged;         /* the peer closed without TLS's own goodbye */
    bool broken;         /* a read has failed, after one that the caller has got */

    /* Only for a server's side. */
    Batch batch;
    Address address;
    guint64 epoch;
    unsigned offered;   /* the versions of HTTP that it could choose from */
    gint64 verified;    /* its certificate was checked at that time, or later */
    Session *session;   /* with HTTP/2, once that has begun */
    bool authenticated; /* a login may hold for the whole connection, as NTLM's does */
    bool doubted;       /* it was kept from an earlier client, and has answered nothing since */
} Channel;

/* Frees a server's side, and closes its socket. */
void channel_free(Channel *server);
/* While it is doubted, a server that acknowledges nothing is soon given up. */
void channel_doubt(Channel *server, bool doubted);
/* As channel_finish(), without waiting. */
void channel_leave(Channel *server);

/* 0 at the end, and -1 on an error. The caller frees *chunk either way. */
ssize_t channel_read(Channel *channel, guint8 **chunk);
bool channel_write(Channel *channel, const void *data, size_t size);
/* Whether it is open, with nothing to read. */
bool channel_is_quiet(Channel *channel);
/* Ends our direction, in TLS too unless ragged. */
void channel_finish(Channel *channel, bool ragged);
/* Resets it, once what was written has left. */
void channel_abort(Channel *channel);
/* Waits for what an OpenSSL call that gave this result needs; false if it has failed. */
bool channel_retry(Channel *channel, int result, gint64 deadline);

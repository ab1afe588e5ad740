/* Reads HTTP/1 messages from a channel, with llhttp. */
#pragma once

#include "helpers/gateway/inspect/buffer.h"
#include "helpers/gateway/inspect/channel.h"
#include "helpers/gateway/inspect/head.h"

#include <llhttp.h>

typedef enum {
    READ_DONE,
    READ_ENDED, /* the peer closed between two messages */
    READ_BROKEN,
    READ_MALFORMED,
} ReadResult;

/* It starts out zeroed, but for channel. */
typedef struct {
    Channel *channel;
    Buffer input; /* not parsed yet */
    Buffer body;  /* parsed, for the caller to take */
    Head trailers;
    bool complete;
    bool keeps_alive;
    bool modern; /* HTTP/1.1 */

    llhttp_t parser;
    Head *head; /* while it is being read */
    Buffer name;
    Buffer value;
    size_t overhead; /* bytes since the last of a body */
    guint8 last;
    bool bodiless;
} Reader;

void reader_clear(Reader *reader);
ReadResult reader_request(Reader *reader, Head *request);
/* bodiless is for the response to a HEAD. */
ReadResult reader_response(Reader *reader, Head *response, bool bodiless);
/* Parses what has come, and with wait, goes on until there is more in body, or the message is complete. */
ReadResult reader_body(Reader *reader, bool wait);
/* Waits for more input. */
ReadResult reader_fill(Reader *reader);

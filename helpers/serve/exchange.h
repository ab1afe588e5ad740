/* One HTTP request and its reply. libsoup parses and writes on the main loop, and a fiber handles the request from top
 * to bottom. Both bodies stream, each at the pace of its reader. The reply ends with the last reference. */
#pragma once

#include "helpers/serve/failure.h"
#include "helpers/serve/message.h"
#include "helpers/serve/waiting.h"

#include <libsoup/soup.h>

/* For all requests but uploads. */
#define BODY_LIMIT ((size_t)8 << 20)

typedef struct {
    const char *method;
    const char *path; /* still percent-encoded */
    GUri *uri;        /* with the host and port of the header Host */
    SoupMessageHeaders *headers;
    int client;           /* the socket */
    GByteArray *received; /* what has come of the body; the handler removes what it has used */
    bool received_all;

    SoupServerMessage *message;
    GHashTable *query;
    GIOStream *stolen;
    FiberCond changed;
    unsigned unwritten; /* chunks */
    bool streaming;
    bool finished; /* libsoup is done with it */
} Exchange;

typedef void ExchangeHandler(Exchange *exchange);

/* listener is any of the server's, and must stay open. */
bool exchanges_begin(int listener, ExchangeHandler *handler, GError **error);
/* Serves the requests of a connection, and takes it over. */
void exchanges_serve(int client);
Exchange *exchange_ref(Exchange *exchange);
void exchange_unref(Exchange *exchange);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Exchange, exchange_unref)

/* Each is NULL if it is absent. */
const char *exchange_header(const Exchange *exchange, const char *name);
const char *exchange_parameter(const Exchange *exchange, const char *name);
/* Waits until more has been received, or all. */
bool exchange_receive(Exchange *exchange, GError **error);
/* Waits for the whole body, of at most BODY_LIMIT. */
bool exchange_receive_all(Exchange *exchange, GError **error);
json_object *exchange_receive_json(Exchange *exchange, GError **error);

void exchange_set_header(Exchange *exchange, const char *name, const char *value);
void exchange_reply(Exchange *exchange, unsigned status, const char *type, const void *body, size_t size);
/* Takes over body, which may be NULL for none. Always returns true. */
bool exchange_reply_json(Exchange *exchange, unsigned status, json_object *body);
void exchange_reply_error(Exchange *exchange, const GError *error);

/* Begins a reply of unknown length, once the whole request has been received. */
void exchange_begin(Exchange *exchange, unsigned status, const char *type);
/* False once the client has left. */
bool exchange_write(Exchange *exchange, const void *data, size_t size);
/* Closes the connection, so that the client doesn't take a part of the reply for the whole. */
void exchange_abort(Exchange *exchange);

/* Takes the connection from libsoup, before any of the body is received. Replies are then written to client. */
bool exchange_steal(Exchange *exchange);
/* As read(2), on a stolen connection. */
ssize_t exchange_read_stolen(Exchange *exchange, void *buffer, size_t size, gint64 deadline);
/* Adds the headers, and the empty line that ends them. */
void headers_append(GString *head, SoupMessageHeaders *headers);

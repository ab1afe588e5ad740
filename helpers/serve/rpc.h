/* Connect-RPC in JSON, which the SDKs speak with a sandbox. In a stream, each message has a flag byte and its length
 * in front, and a last message ends the stream or carries its error. */
#pragma once

#include "helpers/serve/box.h"
#include "helpers/serve/exchange.h"

/* Proxies and clients drop a stream that is silent for long. */
#define KEEPALIVE_PERIOD (15 * SECONDS)

typedef struct {
    Exchange *exchange;
    Box *box;
    const char *user;     /* NULL for the default */
    json_object *request; /* in a stream, the first message */
} Call;

/* A method has one of the two functions. */
typedef struct {
    const char *path;
    json_object *(*answer)(const Call *call, GError **error);
    /* It fails only before its first message, and later errors go to rpc_end(). */
    bool (*stream)(const Call *call, GError **error);
} Method;

/* Replies in any case. */
void rpc_serve(Exchange *exchange, Box *box, const Method *method);
/* A client's next message; NULL without an error after the last. */
json_object *rpc_receive(Exchange *exchange, GError **error);
/* Takes over message. False once the client has left. */
bool rpc_send(Exchange *exchange, json_object *message);
/* error may be NULL. */
void rpc_end(Exchange *exchange, const GError *error);

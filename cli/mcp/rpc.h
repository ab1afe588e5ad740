/* JSON-RPC 2.0 on stdin and stdout, a message on each line. */
#pragma once

#include "cli/mcp/tools.h"

typedef enum {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_UNKNOWN_METHOD = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_UNSUPPORTED_VERSION = -32022,
} RpcError;

/* id is NULL for a notification. params is NULL or an object. */
typedef void RpcHandler(void *data, const char *method, json_object *id, json_object *params);

typedef struct {
    int output;    /* -1 once the client has stopped reading */
    GString *line; /* the start of a message */
    bool skipping; /* the rest of a line that is too long */
    RpcHandler *handle;
    void *data;
} Rpc;

/* Takes stdout for the protocol. Whatever else is printed there goes to stderr from then on. */
bool rpc_open(Rpc *rpc, RpcHandler *handle, void *data, GError **error);
void rpc_clear(Rpc *rpc);
/* Reads once, and handles the messages that this completes. False at the end of the input. */
bool rpc_read(Rpc *rpc);
/* These two take over their last argument. */
void rpc_answer(Rpc *rpc, json_object *id, json_object *result);
void rpc_notify(Rpc *rpc, const char *method, json_object *params);
/* id is NULL if the request's could not be read. */
void rpc_refuse(Rpc *rpc, json_object *id, RpcError code, const char *message);
/* Sinks data. */
void rpc_refuse_with(Rpc *rpc, json_object *id, RpcError code, const char *message, GVariant *data);
bool member_exists(json_object *object, const char *key);
/* A member that is a string without a NUL; otherwise NULL. */
const char *member_string(json_object *object, const char *key);
char *value_to_json(GVariant *value);

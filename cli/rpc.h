/* JSON-RPC 2.0 with one peer, a message on each line. */
#pragma once

#include "cli/import/json.h"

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
/* failure is NULL if the request succeeded. Neither it nor result has been checked. */
typedef void RpcAnswerHandler(void *data, json_object *id, json_object *result, json_object *failure);

typedef struct {
    RpcHandler *handle;
    RpcAnswerHandler *handle_answer; /* NULL if we ask nothing */
    unsigned message_mib;
    bool omits_null_id;
    /* The peer runs in a sandbox. We never wait for it to read, and bound the memory that its messages take. */
    bool is_untrusted;
} RpcRole;

typedef struct {
    int input;
    int output;      /* -1 once the peer has stopped reading */
    GString *line;   /* the start of a message */
    bool skipping;   /* the rest of a line that is too long */
    GString *unsent; /* what an untrusted peer has not taken yet */
    const RpcRole *role;
    void *data;
} Rpc;

/* On stdin and stdout. Whatever else is printed there goes to stderr from then on. */
bool rpc_open(Rpc *rpc, const RpcRole *role, void *data, GError **error);
/* Takes over the descriptors. */
void rpc_init(Rpc *rpc, int input, int output, const RpcRole *role, void *data);
void rpc_clear(Rpc *rpc);
/* Reads once, and handles the messages that this completes. False at the end of the input. */
bool rpc_read(Rpc *rpc);
/* Sends more of what is unsent. */
void rpc_flush(Rpc *rpc);
/* These four take over their last argument. */
void rpc_ask(Rpc *rpc, gint64 id, const char *method, json_object *params);
void rpc_answer(Rpc *rpc, json_object *id, json_object *result);
void rpc_fail(Rpc *rpc, json_object *id, json_object *failure);
void rpc_notify(Rpc *rpc, const char *method, json_object *params);
/* id is NULL if the request's could not be read. */
void rpc_refuse(Rpc *rpc, json_object *id, RpcError code, const char *message);
/* Sinks data. */
void rpc_refuse_with(Rpc *rpc, json_object *id, RpcError code, const char *message, GVariant *data);
bool member_exists(json_object *object, const char *key);
/* A member that is a string without a NUL; otherwise NULL. */
const char *member_string(json_object *object, const char *key);
void member_set_string(json_object *object, const char *key, const char *text);
/* 0 for anything but an array. */
size_t array_length(json_object *array);
/* Takes pairs of key and value, up to a NULL key, and takes over the values. */
json_object *object_new(const char *key, ...);
char *value_to_json(GVariant *value);

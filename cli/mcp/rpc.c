#include "cli/mcp/rpc.h"

#include "common/client/print.h"

#include <poll.h>

#define MESSAGE_LIMIT (4 << 20)
#define DEPTH_LIMIT 64

bool rpc_open(Rpc *rpc, RpcHandler *handle, void *data, GError **error) {
    *rpc = (Rpc){fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3), g_string_new(NULL), false, handle, data};
    if (rpc->output < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return error_errno(error, "cannot use stdout");
    return true;
}

void rpc_clear(Rpc *rpc) {
    fd_close(&rpc->output);
    g_string_free(rpc->line, true);
}

char *value_to_json(GVariant *value) {
    g_autoptr(json_object) json = json_from(value);
    return g_strdup(json_object_to_json_string_ext(json, JSON_C_TO_STRING_NOSLASHESCAPE));
}

static json_object *message_new(json_object *id) {
    json_object *message = json_object_new_object();
    json_object_object_add(message, "jsonrpc", json_object_new_string("2.0"));
    /* Unlike plain JSON-RPC, MCP has no null ID. */
    if (id)
        json_object_object_add(message, "id", json_object_get(id));
    return message;
}

static void message_send(Rpc *rpc, json_object *message) {
    g_autofree char *line =
        g_strconcat(json_object_to_json_string_ext(message, JSON_C_TO_STRING_NOSLASHESCAPE), "\n", NULL);
    for (size_t done = 0, size = strlen(line); done < size && rpc->output >= 0;) {
        ssize_t n = write(rpc->output, line + done, size - done);
        if (n >= 0)
            done += (size_t)n;
        else if (errno == EAGAIN) /* the client may have made it non-blocking */
            poll(&(struct pollfd){rpc->output, POLLOUT}, 1, -1);
        else
            fd_close(&rpc->output);
    }
}

void rpc_answer(Rpc *rpc, json_object *id, json_object *result) {
    g_autoptr(json_object) message = message_new(id);
    json_object_object_add(message, "result", result);
    message_send(rpc, message);
}

void rpc_notify(Rpc *rpc, const char *method, json_object *params) {
    g_autoptr(json_object) message = message_new(NULL);
    json_object_object_add(message, "method", json_object_new_string(method));
    json_object_object_add(message, "params", params);
    message_send(rpc, message);
}

void rpc_refuse_with(Rpc *rpc, json_object *id, RpcError code, const char *message, GVariant *data) {
    g_autoptr(GVariant) members = g_variant_ref_sink(dict_new("message", value_text(message), "data", data, NULL));
    g_autoptr(json_object) reply = message_new(id);
    json_object *failure = json_from(members);
    json_object_object_add(failure, "code", json_object_new_int(code));
    json_object_object_add(reply, "error", failure);
    message_send(rpc, reply);
}

void rpc_refuse(Rpc *rpc, json_object *id, RpcError code, const char *message) {
    rpc_refuse_with(rpc, id, code, message, NULL);
}

const char *member_string(json_object *object, const char *key) {
    json_object *member = json_object_object_get(object, key);
    const char *text = json_object_is_type(member, json_type_string) ? json_object_get_string(member) : NULL;
    return text && strlen(text) == (size_t)json_object_get_string_len(member) ? text : NULL;
}

bool member_exists(json_object *object, const char *key) {
    return json_object_object_get_ex(object, key, NULL);
}

static void message_handle(Rpc *rpc, json_object *message) {
    json_object *id = json_object_object_get(message, "id");
    json_object *params = json_object_object_get(message, "params");
    const char *method = member_string(message, "method");
    bool has_id = json_object_is_type(id, json_type_string) || json_object_is_type(id, json_type_int);
    /* We ask nothing, and answering an answer could go on for ever. */
    if (!method && (member_exists(message, "result") || member_exists(message, "error")))
        return;
    if (!method || !str_equal(member_string(message, "jsonrpc"), "2.0") || has_id != member_exists(message, "id"))
        rpc_refuse(rpc, has_id ? id : NULL, RPC_INVALID_REQUEST,
                   "send one object a line, with jsonrpc \"2.0\", a method, and a string or an integer as its id");
    else if (!params || json_object_is_type(params, json_type_object))
        rpc->handle(rpc->data, method, id, params);
    else if (has_id)
        rpc_refuse(rpc, id, RPC_INVALID_PARAMS, "params must be an object");
}

static void line_handle(Rpc *rpc) {
    const GString *line = rpc->line;
    if (strspn(line->str, " \t\r") == line->len)
        return;
    json_tokener *tokener = json_tokener_new_ex(DEPTH_LIMIT);
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    bool is_text = g_utf8_validate_len(line->str, line->len, NULL);
    g_autoptr(json_object) message = is_text ? json_tokener_parse_ex(tokener, line->str, (int)line->len + 1) : NULL;
    enum json_tokener_error failure = json_tokener_get_error(tokener);
    json_tokener_free(tokener);
    if (!is_text)
        rpc_refuse(rpc, NULL, RPC_PARSE_ERROR, "the line is not UTF-8 text");
    else if (failure != json_tokener_success)
        rpc_refuse(rpc, NULL, RPC_PARSE_ERROR, json_tokener_error_desc(failure));
    else
        message_handle(rpc, message);
}

static void line_extend(Rpc *rpc, const char *piece, size_t size, bool ends) {
    if (!rpc->skipping && rpc->line->len + size > MESSAGE_LIMIT) {
        rpc_refuse(rpc, NULL, RPC_INVALID_REQUEST, "a message can have at most 4 MiB");
        rpc->skipping = true;
    }
    if (!rpc->skipping)
        g_string_append_len(rpc->line, piece, (gssize)size);
    if (!ends)
        return;
    if (!rpc->skipping)
        line_handle(rpc);
    g_string_truncate(rpc->line, 0);
    rpc->skipping = false;
}

bool rpc_read(Rpc *rpc) {
    char chunk[65536];
    ssize_t size = read(STDIN_FILENO, chunk, sizeof chunk);
    if (size <= 0) {
        bool again = size < 0 && errno == EAGAIN;
        line_extend(rpc, "", 0, !again);
        return again;
    }
    for (size_t at = 0; at < (size_t)size;) {
        const char *end = memchr(chunk + at, '\n', (size_t)size - at);
        size_t length = end ? (size_t)(end - chunk) - at : (size_t)size - at;
        line_extend(rpc, chunk + at, length, end != NULL);
        at += length + 1;
    }
    return true;
}

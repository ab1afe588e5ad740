#include "cli/rpc.h"

#include "common/client/print.h"

#include <poll.h>

#define DEPTH_LIMIT 64
/* Parsed, a value takes about 100 bytes, and an object or an array up to eight times as much. */
#define WEIGHT_LIMIT (2 << 20)
#define CONTAINER_WEIGHT 8

void rpc_init(Rpc *rpc, int input, int output, const RpcRole *role, void *data) {
    *rpc = (Rpc){input, output, .line = g_string_new(NULL), .unsent = g_string_new(NULL), .role = role, .data = data};
    if (role->is_untrusted)
        fd_set_nonblocking(output);
}

bool rpc_open(Rpc *rpc, const RpcRole *role, void *data, GError **error) {
    rpc_init(rpc, STDIN_FILENO, fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3), role, data);
    if (rpc->output < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return error_errno(error, "cannot use stdout");
    return true;
}

void rpc_clear(Rpc *rpc) {
    if (rpc->input != STDIN_FILENO)
        fd_close(&rpc->input);
    fd_close(&rpc->output);
    g_string_free(rpc->line, true);
    g_string_free(rpc->unsent, true);
}

char *value_to_json(GVariant *value) {
    g_autoptr(json_object) json = json_from(value);
    return g_strdup(json_object_to_json_string_ext(json, JSON_C_TO_STRING_NOSLASHESCAPE));
}

static json_object *message_new(json_object *id) {
    json_object *message = object_new("jsonrpc", json_object_new_string("2.0"), NULL);
    if (id)
        json_object_object_add(message, "id", json_object_get(id));
    return message;
}

void rpc_flush(Rpc *rpc) {
    size_t done = 0;
    while (done < rpc->unsent->len && rpc->output >= 0) {
        ssize_t n = write(rpc->output, rpc->unsent->str + done, rpc->unsent->len - done);
        if (n >= 0)
            done += (size_t)n;
        else if (errno != EAGAIN)
            fd_close(&rpc->output);
        else if (rpc->role->is_untrusted)
            break;
        else /* the peer may have made it non-blocking */
            poll(&(struct pollfd){rpc->output, POLLOUT}, 1, -1);
    }
    g_string_erase(rpc->unsent, 0, rpc->output < 0 ? -1 : (gssize)done);
}

static void message_send(Rpc *rpc, json_object *message) {
    g_string_append(rpc->unsent, json_object_to_json_string_ext(message, JSON_C_TO_STRING_NOSLASHESCAPE));
    g_string_append_c(rpc->unsent, '\n');
    rpc_flush(rpc);
}

static void call_send(Rpc *rpc, json_object *id, const char *method, json_object *params) {
    g_autoptr(json_object) message = message_new(id);
    member_set_string(message, "method", method);
    json_object_object_add(message, "params", params);
    message_send(rpc, message);
}

void rpc_ask(Rpc *rpc, gint64 id, const char *method, json_object *params) {
    g_autoptr(json_object) number = json_object_new_int64(id);
    call_send(rpc, number, method, params);
}

void rpc_answer(Rpc *rpc, json_object *id, json_object *result) {
    g_autoptr(json_object) message = message_new(id);
    json_object_object_add(message, "result", result);
    message_send(rpc, message);
}

void rpc_notify(Rpc *rpc, const char *method, json_object *params) {
    call_send(rpc, NULL, method, params);
}

void rpc_fail(Rpc *rpc, json_object *id, json_object *failure) {
    g_autoptr(json_object) reply = message_new(id);
    if (!id && !rpc->role->omits_null_id)
        json_object_object_add(reply, "id", NULL);
    json_object_object_add(reply, "error", failure);
    message_send(rpc, reply);
}

void rpc_refuse_with(Rpc *rpc, json_object *id, RpcError code, const char *message, GVariant *data) {
    g_autoptr(GVariant) members = g_variant_ref_sink(dict_new("message", value_text(message), "data", data, NULL));
    json_object *failure = json_from(members);
    json_object_object_add(failure, "code", json_object_new_int(code));
    rpc_fail(rpc, id, failure);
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

void member_set_string(json_object *object, const char *key, const char *text) {
    json_object_object_add(object, key, json_object_new_string(text));
}

size_t array_length(json_object *array) {
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

json_object *object_new(const char *key, ...) {
    json_object *object = json_object_new_object();
    va_list pairs;
    va_start(pairs, key);
    for (; key; key = va_arg(pairs, const char *))
        json_object_object_add(object, key, va_arg(pairs, json_object *));
    va_end(pairs);
    return object;
}

static void answer_handle(Rpc *rpc, json_object *id, json_object *message) {
    json_object *failure = json_object_object_get(message, "error");
    if (id && rpc->role->handle_answer)
        rpc->role->handle_answer(rpc->data, id, failure ? NULL : json_object_object_get(message, "result"), failure);
}

static void message_handle(Rpc *rpc, json_object *message) {
    json_object *id = json_object_object_get(message, "id");
    json_object *params = json_object_object_get(message, "params");
    const char *method = member_string(message, "method");
    bool has_id = json_object_is_type(id, json_type_string) || json_object_is_type(id, json_type_int);
    /* Even a bad answer gets no answer, or that could go on for ever. */
    if (!method && (member_exists(message, "result") || member_exists(message, "error")))
        answer_handle(rpc, id, message);
    else if (!method || !str_equal(member_string(message, "jsonrpc"), "2.0") || has_id != member_exists(message, "id"))
        rpc_refuse(rpc, has_id ? id : NULL, RPC_INVALID_REQUEST,
                   "send one object a line, with jsonrpc \"2.0\", a method, and a string or an integer as its id");
    else if (!params || json_object_is_type(params, json_type_object))
        rpc->role->handle(rpc->data, method, id, params);
    else if (has_id)
        rpc_refuse(rpc, id, RPC_INVALID_PARAMS, "params must be an object");
}

/* What is in strings counts too, so that we need not agree with the parser on where they end. */
static size_t line_weigh(const GString *line) {
    size_t weight = 0;
    for (size_t i = 0; i < line->len; i++)
        weight += line->str[i] == '{' || line->str[i] == '[' ? CONTAINER_WEIGHT : line->str[i] == ',';
    return weight;
}

static void line_handle(Rpc *rpc) {
    const GString *line = rpc->line;
    if (strspn(line->str, " \t\r") == line->len)
        return;
    if (rpc->role->is_untrusted && line_weigh(line) > WEIGHT_LIMIT) {
        rpc_refuse(rpc, NULL, RPC_INVALID_REQUEST, "the message has too many values: send it in parts");
        return;
    }
    /* With JSON_TOKENER_STRICT, json-c 0.18 refuses every character beyond ASCII. */
    json_tokener *tokener = json_tokener_new_ex(DEPTH_LIMIT);
    bool is_text = g_utf8_validate_len(line->str, line->len, NULL);
    g_autoptr(json_object) message = is_text ? json_tokener_parse_ex(tokener, line->str, (int)line->len + 1) : NULL;
    enum json_tokener_error failure = json_tokener_get_error(tokener);
    if (failure == json_tokener_success && json_tokener_get_parse_end(tokener) != line->len)
        failure = json_tokener_error_parse_unexpected;
    json_tokener_free(tokener);
    if (!is_text)
        rpc_refuse(rpc, NULL, RPC_PARSE_ERROR, "the line is not UTF-8 text");
    else if (failure != json_tokener_success)
        rpc_refuse(rpc, NULL, RPC_PARSE_ERROR, json_tokener_error_desc(failure));
    else
        message_handle(rpc, message);
}

static void line_extend(Rpc *rpc, const char *piece, size_t size, bool ends) {
    if (!rpc->skipping && rpc->line->len + size > (size_t)rpc->role->message_mib << 20) {
        g_autofree char *reason = g_strdup_printf("a message can have at most %u MiB", rpc->role->message_mib);
        rpc_refuse(rpc, NULL, RPC_INVALID_REQUEST, reason);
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
    ssize_t size = read(rpc->input, chunk, sizeof chunk);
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

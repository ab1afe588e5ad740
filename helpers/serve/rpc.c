#include "helpers/serve/rpc.h"

#include "common/base/bytes.h"

#define STREAM_TYPE "application/connect+json"
#define LENGTH_WIDTH 4

enum {
    FLAG_NONE = 0,
    FLAG_END = 2,
};

static GByteArray *envelope_new(guint8 flag, json_object *message) {
    g_autoptr(json_object) owned = message;
    const char *text = message_text(owned);
    GByteArray *envelope = g_byte_array_new();
    bytes_add_number(envelope, 1, flag);
    bytes_add_sized(envelope, LENGTH_WIDTH, (Bytes){(const guint8 *)text, strlen(text)});
    return envelope;
}

static json_object *error_describe(const GError *error) {
    return error ? object_new("code", string_new(failure_code(error)), "message", string_new(error->message), NULL)
                 : NULL;
}

json_object *rpc_receive(Exchange *exchange, GError **error) {
    for (;;) {
        Bytes rest = {exchange->received->data, exchange->received->len};
        guint64 flag = FLAG_NONE;
        guint64 size = 0;
        bool has_size = bytes_take_number(&rest, 1, &flag) && bytes_take_number(&rest, LENGTH_WIDTH, &size);
        if (flag != FLAG_NONE) {
            failure_format(error, 501, "sandboxd takes no compressed messages");
            return NULL;
        }
        if (size > BODY_LIMIT) {
            failure_format(error, 413, "a message is larger than %zu MiB: send it in parts", BODY_LIMIT >> 20);
            return NULL;
        }
        if (has_size && rest.left >= size) {
            json_object *message = message_parse(rest.at, size, error);
            g_byte_array_remove_range(exchange->received, 0, (guint)(1 + LENGTH_WIDTH + size));
            return message;
        }
        if (exchange->received_all && exchange->received->len > 0)
            failure_format(error, 400, "the last message is cut off");
        if (exchange->received_all || !exchange_receive(exchange, error))
            return NULL;
    }
}

bool rpc_send(Exchange *exchange, json_object *message) {
    g_autoptr(GByteArray) envelope = envelope_new(FLAG_NONE, message);
    if (!exchange->streaming && !exchange_receive_all(exchange, NULL)) {
        exchange_abort(exchange);
        exchange_reply(exchange, 400, NULL, "", 0);
        return false;
    }
    if (!exchange->streaming)
        exchange_begin(exchange, 200, STREAM_TYPE);
    return exchange_write(exchange, envelope->data, envelope->len);
}

void rpc_end(Exchange *exchange, const GError *error) {
    g_autoptr(GByteArray) envelope = envelope_new(FLAG_END, object_new("error", error_describe(error), NULL));
    if (exchange->streaming)
        exchange_write(exchange, envelope->data, envelope->len);
    else
        exchange_reply(exchange, 200, STREAM_TYPE, envelope->data, envelope->len);
}

/* The user's name in Basic authentication. */
static char *user_read(const Exchange *exchange) {
    const char *header = exchange_header(exchange, "Authorization");
    if (!header || !g_str_has_prefix(header, "Basic "))
        return NULL;
    gsize size = 0;
    g_autofree guchar *decoded = g_base64_decode(header + strlen("Basic "), &size);
    char *user = g_strndup((const char *)decoded, size);
    user[strcspn(user, ":")] = '\0';
    return user;
}

static void unary_serve(Call *call, const Method *method) {
    g_autoptr(GError) error = NULL;
    g_autoptr(json_object) request = exchange_receive_json(call->exchange, &error);
    call->request = request;
    json_object *reply = request ? method->answer(call, &error) : NULL;
    exchange_reply_json(call->exchange, reply ? 200 : failure_status(error), reply ? reply : error_describe(error));
}

static void stream_serve(Call *call, const Method *method) {
    g_autoptr(GError) error = NULL;
    g_autoptr(json_object) request = rpc_receive(call->exchange, &error);
    if (!request && !error)
        failure_format(&error, 400, "the request has no message");
    call->request = request;
    if (!request || !method->stream(call, &error))
        rpc_end(call->exchange, error);
}

void rpc_serve(Exchange *exchange, Box *box, const Method *method) {
    g_autofree char *user = user_read(exchange);
    Call call = {exchange, box, user};
    const char *wanted = method->stream ? STREAM_TYPE : "application/json";
    if (!str_equal(soup_message_headers_get_content_type(exchange->headers, NULL), wanted)) {
        g_autoptr(GError) error = NULL;
        failure_format(&error, 415, "sandboxd takes this call only as %s", wanted);
        exchange_reply_error(exchange, error);
    } else if (method->stream) {
        stream_serve(&call, method);
    } else {
        unary_serve(&call, method);
    }
}

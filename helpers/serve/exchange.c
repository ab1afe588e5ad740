#include "helpers/serve/exchange.h"

#include <sys/socket.h>

#define RECEIVED_AHEAD (4 * CHUNK_SIZE)
#define UNWRITTEN_CHUNKS 4
/* A client that streams its input says something every 50 seconds. */
#define SILENCE_LIMIT (300 * SECONDS)
#define REST_PATIENCE (200 * MSEC)
#define CLOSE_PATIENCE (2 * SECONDS)

static SoupServer *soup;
static ExchangeHandler *handle;

Exchange *exchange_ref(Exchange *exchange) {
    return g_rc_box_acquire(exchange);
}

static void exchange_resume(Exchange *exchange) {
    if (!exchange->finished)
        soup_server_message_unpause(exchange->message);
}

static void exchange_clear(void *data) {
    Exchange *exchange = data;
    if (exchange->streaming) {
        soup_message_body_complete(soup_server_message_get_response_body(exchange->message));
        exchange_resume(exchange);
    }
    if (exchange->stolen)
        g_io_stream_close(exchange->stolen, NULL, NULL);
    g_clear_object(&exchange->stolen);
    g_signal_handlers_disconnect_by_data(exchange->message, exchange);
    g_object_set_data(G_OBJECT(exchange->message), "exchange", NULL);
    g_object_unref(exchange->message);
    g_hash_table_unref(exchange->query);
    g_byte_array_unref(exchange->received);
    fd_close(&exchange->client);
}

void exchange_unref(Exchange *exchange) {
    g_rc_box_release_full(exchange, exchange_clear);
}

static void on_chunk(SoupServerMessage *message, GBytes *chunk, Exchange *exchange) {
    g_byte_array_append(exchange->received, g_bytes_get_data(chunk, NULL), (guint)g_bytes_get_size(chunk));
    if (exchange->received->len >= RECEIVED_AHEAD)
        soup_server_message_pause(message);
    fiber_cond_broadcast(&exchange->changed);
}

static void on_written(SoupServerMessage *message, Exchange *exchange) {
    exchange->unwritten--;
    fiber_cond_broadcast(&exchange->changed);
}

static void on_finished(SoupServerMessage *message, Exchange *exchange) {
    exchange->finished = true;
    fiber_cond_broadcast(&exchange->changed);
}

static void exchange_main(void *data) {
    g_autoptr(Exchange) exchange = data;
    handle(exchange);
}

static void on_head(SoupServer *server, SoupServerMessage *message, const char *path, GHashTable *query, void *data) {
    GSocket *socket = g_object_get_data(G_OBJECT(soup_server_message_get_remote_address(message)), "socket");
    GUri *uri = soup_server_message_get_uri(message);
    int client = fcntl(g_socket_get_fd(socket), F_DUPFD_CLOEXEC, 3);
    if (client < 0) {
        soup_server_message_set_status(message, SOUP_STATUS_SERVICE_UNAVAILABLE, NULL);
        return;
    }
    Exchange *exchange = g_rc_box_new0(Exchange);
    *exchange = (Exchange){.method = soup_server_message_get_method(message),
                           .path = g_uri_get_path(uri),
                           .uri = uri,
                           .headers = soup_server_message_get_request_headers(message),
                           .client = client,
                           .received = g_byte_array_new(),
                           .message = g_object_ref(message),
                           .query = soup_form_decode(g_uri_get_query(uri) ? g_uri_get_query(uri) : "")};
    soup_message_body_set_accumulate(soup_server_message_get_request_body(message), false);
    g_object_set_data(G_OBJECT(message), "exchange", exchange);
    g_signal_connect(message, "got-chunk", G_CALLBACK(on_chunk), exchange);
    g_signal_connect(message, "wrote-chunk", G_CALLBACK(on_written), exchange);
    g_signal_connect(message, "finished", G_CALLBACK(on_finished), exchange);
    g_signal_connect(message, "disconnected", G_CALLBACK(on_finished), exchange);
    soup_server_message_pause(message);
    fiber_spawn(exchange_main, exchange);
}

static void on_body(SoupServer *server, SoupServerMessage *message, const char *path, GHashTable *query, void *data) {
    Exchange *exchange = g_object_get_data(G_OBJECT(message), "exchange");
    if (!exchange)
        return;
    exchange->received_all = true;
    soup_server_message_pause(message);
    fiber_cond_broadcast(&exchange->changed);
}

bool exchanges_begin(int listener, ExchangeHandler *handler, GError **error) {
    handle = handler;
    soup = soup_server_new("raw-paths", true, NULL);
    soup_server_add_early_handler(soup, NULL, on_head, NULL, NULL);
    soup_server_add_handler(soup, NULL, on_body, NULL, NULL);
    /* libsoup keeps connections open only while it has a listener. It must not accept any itself, so it listens on a
     * context that never runs. */
    g_autoptr(GSocket) socket = g_socket_new_from_fd(listener, error);
    GMainContext *idle = g_main_context_new();
    g_main_context_push_thread_default(idle);
    bool listens = socket && soup_server_listen_socket(soup, socket, 0, error);
    g_main_context_pop_thread_default(idle);
    return listens;
}

void exchanges_serve(int client) {
    g_autoptr(GSocket) socket = g_socket_new_from_fd(client, NULL);
    if (!socket) {
        close(client);
        return;
    }
    g_autoptr(GSocketAddress) ours = g_socket_get_local_address(socket, NULL);
    g_autoptr(GSocketAddress) theirs = g_socket_get_remote_address(socket, NULL);
    if (!ours || !theirs)
        return;
    g_autoptr(GSocketConnection) connection = g_socket_connection_factory_create_connection(socket);
    /* libsoup gives a message the address of such a connection, but not its socket. */
    g_object_set_data(G_OBJECT(theirs), "socket", socket);
    soup_server_accept_iostream(soup, G_IO_STREAM(connection), ours, theirs, NULL);
}

const char *exchange_header(const Exchange *exchange, const char *name) {
    return soup_message_headers_get_one(exchange->headers, name);
}

const char *exchange_parameter(const Exchange *exchange, const char *name) {
    return g_hash_table_lookup(exchange->query, name);
}

static bool body_await(Exchange *exchange, gint64 deadline) {
    for (guint before = exchange->received->len; !exchange->received_all && exchange->received->len == before;) {
        exchange_resume(exchange);
        if (exchange->finished || !fiber_cond_wait(&exchange->changed, deadline))
            return false;
    }
    return true;
}

bool exchange_receive(Exchange *exchange, GError **error) {
    /* libsoup takes a connection that closes between two chunks for the body's end. */
    if (!body_await(exchange, deadline_in(SILENCE_LIMIT)) ||
        (exchange->received_all && client_has_left(exchange->client)))
        return failure_set(error, 400, "the request did not arrive whole");
    return true;
}

bool exchange_receive_all(Exchange *exchange, GError **error) {
    size_t announced = (size_t)soup_message_headers_get_content_length(exchange->headers);
    while (MAX(announced, exchange->received->len) <= BODY_LIMIT) {
        if (exchange->received_all)
            return true;
        if (!exchange_receive(exchange, error))
            return false;
    }
    return failure_set(error, 413, "the request is larger than %zu MiB: send the data as a file", BODY_LIMIT >> 20);
}

json_object *exchange_receive_json(Exchange *exchange, GError **error) {
    if (!exchange_receive_all(exchange, error))
        return NULL;
    return message_parse(exchange->received->data, exchange->received->len, error);
}

void exchange_set_header(Exchange *exchange, const char *name, const char *value) {
    soup_message_headers_replace(soup_server_message_get_response_headers(exchange->message), name, value);
}

void headers_append(GString *head, SoupMessageHeaders *headers) {
    SoupMessageHeadersIter iter;
    soup_message_headers_iter_init(&iter, headers);
    for (const char *name, *value; soup_message_headers_iter_next(&iter, &name, &value);)
        g_string_append_printf(head, "%s: %s\r\n", name, value);
    g_string_append(head, "\r\n");
}

bool exchange_steal(Exchange *exchange) {
    if (!exchange->finished)
        exchange->stolen = soup_server_message_steal_connection(exchange->message);
    exchange->finished = true;
    return exchange->stolen != NULL;
}

ssize_t exchange_read_stolen(Exchange *exchange, void *buffer, size_t size, gint64 deadline) {
    GPollableInputStream *input = G_POLLABLE_INPUT_STREAM(g_io_stream_get_input_stream(exchange->stolen));
    fiber_yield();
    for (;;) {
        g_autoptr(GError) error = NULL;
        ssize_t received = g_pollable_input_stream_read_nonblocking(input, buffer, size, NULL, &error);
        if (!g_error_matches(error, G_IO_ERROR, G_IO_ERROR_WOULD_BLOCK) ||
            !fiber_wait_fd(exchange->client, POLLIN, deadline))
            return received;
    }
}

/* libsoup replies only after the whole body, which a refused client may never end. */
static void reply_early(Exchange *exchange, unsigned status, const void *body, size_t size) {
    SoupMessageHeaders *headers = soup_server_message_get_response_headers(exchange->message);
    g_autoptr(GString) reply = g_string_new(NULL);
    soup_message_headers_set_content_length(headers, (goffset)size);
    soup_message_headers_replace(headers, "Connection", "close");
    g_string_printf(reply, "HTTP/1.1 %u %s\r\n", status, soup_status_get_phrase(status));
    headers_append(reply, headers);
    g_string_append_len(reply, body, (gssize)size);
    if (!exchange_steal(exchange) || !fd_send(exchange->client, reply->str, reply->len, exchange->client))
        return;
    /* Closing with unread input would reset the connection, and take the reply with it. */
    char rest[CHUNK_SIZE];
    gint64 deadline = deadline_in(CLOSE_PATIENCE);
    while (!deadline_passed(deadline) && exchange_read_stolen(exchange, rest, sizeof rest, deadline) > 0)
        continue;
}

void exchange_reply(Exchange *exchange, unsigned status, const char *type, const void *body, size_t size) {
    gint64 deadline = deadline_in(REST_PATIENCE);
    while (!exchange->received_all && exchange->received->len < RECEIVED_AHEAD && body_await(exchange, deadline))
        continue;
    if (type)
        exchange_set_header(exchange, "Content-Type", type);
    if (!exchange->received_all) {
        reply_early(exchange, status, body, size);
        return;
    }
    soup_server_message_set_status(exchange->message, status, NULL);
    if (size > 0)
        soup_message_body_append(soup_server_message_get_response_body(exchange->message), SOUP_MEMORY_COPY, body,
                                 size);
    exchange_resume(exchange);
}

bool exchange_reply_json(Exchange *exchange, unsigned status, json_object *body) {
    g_autoptr(json_object) owned = body;
    const char *text = owned ? message_text(owned) : "";
    exchange_reply(exchange, status, owned ? "application/json" : NULL, text, strlen(text));
    return true;
}

void exchange_reply_error(Exchange *exchange, const GError *error) {
    exchange_reply_json(exchange, failure_status(error), failure_describe(error));
}

void exchange_begin(Exchange *exchange, unsigned status, const char *type) {
    exchange->streaming = true;
    exchange_set_header(exchange, "Content-Type", type);
    soup_server_message_set_status(exchange->message, status, NULL);
    soup_message_headers_set_encoding(soup_server_message_get_response_headers(exchange->message),
                                      SOUP_ENCODING_CHUNKED);
    soup_message_body_set_accumulate(soup_server_message_get_response_body(exchange->message), false);
    exchange_resume(exchange);
}

bool exchange_write(Exchange *exchange, const void *data, size_t size) {
    while (!exchange->finished && exchange->unwritten >= UNWRITTEN_CHUNKS)
        fiber_cond_wait(&exchange->changed, DEADLINE_NEVER);
    if (exchange->finished || client_has_left(exchange->client))
        return false;
    soup_message_body_append(soup_server_message_get_response_body(exchange->message), SOUP_MEMORY_COPY, data, size);
    exchange->unwritten++;
    exchange_resume(exchange);
    return true;
}

void exchange_abort(Exchange *exchange) {
    shutdown(exchange->client, SHUT_RDWR);
}

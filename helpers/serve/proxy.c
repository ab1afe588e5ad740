#include "helpers/serve/proxy.h"

#include "helpers/serve/command.h"
#include "helpers/serve/key.h"

#include <sys/socket.h>

#define HEAD_LIMIT 65536

typedef struct {
    Exchange *exchange;
    Command tunnel;
} Passage;

static GString *request_head(Exchange *exchange) {
    /* The sandbox's own server may have a use for a header of this name, but not for our key. */
    if (token_equal(exchange_header(exchange, "X-API-Key"), key_get()))
        soup_message_headers_remove(exchange->headers, "X-API-Key");
    if (!exchange_header(exchange, "Upgrade"))
        soup_message_headers_replace(exchange->headers, "Connection", "close");
    const char *query = g_uri_get_query(exchange->uri);
    GString *head = g_string_new(NULL);
    g_string_printf(head, "%s %s%s%s HTTP/1.%d\r\n", exchange->method, exchange->path, query ? "?" : "",
                    query ? query : "", soup_server_message_get_http_version(exchange->message) != SOUP_HTTP_1_0);
    headers_append(head, exchange->headers);
    return head;
}

static void request_relay(void *data) {
    Passage *passage = data;
    int client = passage->exchange->client;
    char chunk[CHUNK_SIZE];
    for (ssize_t size; (size = exchange_read_stolen(passage->exchange, chunk, sizeof chunk, DEADLINE_NEVER)) > 0;)
        if (!fd_send(passage->tunnel.in, chunk, (size_t)size, client))
            return;
}

/* Takes the next head out of what was received, and returns its status, or 0. */
static unsigned head_relay(Passage *passage, GString *received) {
    int client = passage->exchange->client;
    const char *end = NULL;
    while (!(end = memmem(received->str, received->len, "\r\n\r\n", 4))) {
        char chunk[CHUNK_SIZE];
        ssize_t size = fd_receive(passage->tunnel.out, chunk, sizeof chunk, client);
        if (size <= 0 || received->len > HEAD_LIMIT)
            return 0;
        g_string_append_len(received, chunk, size);
    }
    int length = (int)(end + 4 - received->str);
    g_autoptr(SoupMessageHeaders) headers = soup_message_headers_new(SOUP_MESSAGE_HEADERS_RESPONSE);
    unsigned status = 0;
    if (!soup_headers_parse_response(received->str, length, headers, NULL, &status, NULL))
        return 0;
    g_string_erase(received, 0, length);
    /* The client's next request, which may hold the key, must not follow this one into the sandbox. */
    if (status >= SOUP_STATUS_OK)
        soup_message_headers_replace(headers, "Connection", "close");
    g_autoptr(GString) head = g_string_new(NULL);
    g_string_printf(head, "HTTP/1.1 %u %s\r\n", status, soup_status_get_phrase(status));
    headers_append(head, headers);
    return fd_send(client, head->str, head->len, client) ? status : 0;
}

static void reply_relay(Passage *passage) {
    int client = passage->exchange->client;
    g_autoptr(GString) received = g_string_new(NULL);
    unsigned status = SOUP_STATUS_CONTINUE;
    while (SOUP_STATUS_IS_INFORMATIONAL(status) && status != SOUP_STATUS_SWITCHING_PROTOCOLS)
        status = head_relay(passage, received);
    if (status == 0) {
        static const char refusal[] =
            "HTTP/1.1 502 Bad Gateway\r\nConnection: close\r\n\r\nThe port gave no HTTP reply.\n";
        fd_send(client, refusal, strlen(refusal), client);
        return;
    }
    if (!fd_send(client, received->str, received->len, client))
        return;
    char chunk[CHUNK_SIZE];
    for (ssize_t size; (size = fd_receive(passage->tunnel.out, chunk, sizeof chunk, client)) > 0;)
        if (!fd_send(client, chunk, (size_t)size, client))
            return;
}

bool proxy_serve(Exchange *exchange, Box *box, guint16 port, GError **error) {
    g_autofree char *address = g_strdup_printf("%u", port);
    g_autoptr(GError) failure = NULL;
    g_auto(Command) tunnel = COMMAND_NONE;
    if (!tunnel_open(&tunnel, box, address, exchange->client, &failure))
        return failure_status(failure) == 503 ? failure_set(error, 502, "the sandbox runs, but that port is not open")
                                              : error_move(error, &failure);
    g_autoptr(GString) head = request_head(exchange);
    if (!fd_send(tunnel.in, head->str, head->len, exchange->client) || !exchange_steal(exchange))
        return failure_set(error, 502, "the port has closed the connection");
    Passage passage = {exchange, tunnel};
    Subtask request;
    subtask_begin(&request, request_relay, &passage);
    reply_relay(&passage);
    shutdown(exchange->client, SHUT_RDWR);
    subtask_join(&request);
    return true;
}

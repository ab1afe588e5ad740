#include "helpers/gateway/inspect/http1.h"

#include "common/base/fiber.h"
#include "helpers/gateway/base/socket.h"
#include "helpers/gateway/inspect/exchange.h"
#include "helpers/gateway/inspect/http1-reader.h"

#define SWITCHING_PROTOCOLS 101
#define CLIENT_CHECK (2 * SECONDS)
/* About the connection, not the message. */
#define HOP_FIELDS STRV("connection", "keep-alive", "proxy-connection", "upgrade", "http2-settings", "te")

typedef struct {
    Inspection *inspection;
    Channel *client;
    Reader requests;
    Reader responses; /* its channel is the server's */
    Exchange exchange;
    bool chunked;    /* the request */
    char *upgrade;   /* the protocol that it asks for, if it may have that */
    bool responding; /* the response's fiber runs */
    bool answered;   /* the response's head has come */
    bool persistent; /* the server has been asked to keep the connection */
    bool sent;       /* all of the request has gone to the server */
    bool received;   /* all of the response has come, and the server keeps the connection */
    bool tunnel;
    bool discarding; /* the server takes no more of the request */
    bool closing;
    bool failed;
    FiberCond changed;
} Relay;

static void fields_write(Buffer *out, const Head *head) {
    for (const Field *field = head->fields; field < head->fields + head->count; field++)
        if (field->name[0] != ':')
            buffer_printf(out, "%s: %s\r\n", field->name, field->value);
    buffer_printf(out, "\r\n");
}

static void hops_replace(Head *head, const char *upgrade, bool keeps_alive) {
    for (const char *const *name = HOP_FIELDS; *name; name++)
        head_set(head, *name, NULL);
    head_set(head, "Upgrade", upgrade);
    head_set(head, "Connection", upgrade ? "Upgrade" : keeps_alive ? "keep-alive" : "close");
}

static void response_write(Buffer *out, const Head *response) {
    const char *phrase = head_get(response, ":phrase");
    buffer_printf(out, "HTTP/1.1 %u %s\r\n", head_status(response), phrase ? phrase : "");
    fields_write(out, response);
}

/* Empties body. With trailers, this is the end. */
static void body_write(Buffer *out, Buffer *body, bool chunked, const Head *trailers) {
    bool has_chunk = chunked && buffer_size(body) > 0;
    if (has_chunk)
        buffer_printf(out, "%zx\r\n", buffer_size(body));
    buffer_move(out, body);
    if (has_chunk)
        buffer_add(out, "\r\n", 2);
    if (chunked && trailers) {
        buffer_printf(out, "0\r\n");
        fields_write(out, trailers);
    }
}

static bool buffer_send(Buffer *out, Channel *channel) {
    bool sent = channel_write(channel, buffer_data(out), buffer_size(out));
    buffer_clear(out);
    return sent;
}

/* For when the client has no more use for the server. */
static void server_keep(Relay *relay) {
    Reader *reader = &relay->responses;
    if (reader->channel && relay->persistent && relay->sent && relay->received && buffer_size(&reader->input) == 0 &&
        inspection_keep(relay->inspection, reader->channel))
        reader_clear(reader);
}

static void relay_fail(Relay *relay) {
    server_keep(relay);
    relay->failed = true;
    inspection_cut(relay->inspection);
    channel_abort(relay->client);
}

static bool refusal_send(Relay *relay) {
    Exchange *exchange = &relay->exchange;
    g_auto(Buffer) out = {0};
    unsigned status = head_status(&exchange->refusal);
    relay->closing |= !relay->requests.complete || !relay->requests.keeps_alive;
    head_set(&exchange->refusal, ":phrase",
             status == 403   ? "Forbidden"
             : status == 400 ? "Bad Request"
                             : "Bad Gateway");
    hops_replace(&exchange->refusal, NULL, !relay->closing);
    response_write(&out, &exchange->refusal);
    buffer_printf(&out, "%s", exchange->explanation);
    return buffer_send(&out, relay->client);
}

/* Sends out, followed by what the filter makes of in. */
static bool filtered_send(Relay *relay, Buffer *out, Buffer *in, bool chunked, Head *trailers) {
    Filter *filter = &relay->exchange.filter;
    g_auto(Buffer) clean = {0};
    for (FilterStep step = FILTER_MORE; step == FILTER_MORE;) {
        step = filter_step(filter, in, &clean);
        bool last = step == FILTER_DRY && trailers;
        if (step == FILTER_FAILED || (last && !filter_finish(filter, &clean)))
            return false;
        if (last)
            filter_fields(filter, trailers);
        body_write(out, &clean, chunked, last ? trailers : NULL);
        if (!buffer_send(out, relay->client))
            return false;
    }
    return true;
}

static bool tunnel_carry_down(Relay *relay, Buffer *out) {
    Reader *reader = &relay->responses;
    ReadResult result = READ_DONE;
    while (result == READ_DONE)
        result = filtered_send(relay, out, &reader->input, false, NULL) ? reader_fill(reader) : READ_BROKEN;
    return result == READ_ENDED && filtered_send(relay, out, &reader->input, false, &reader->trailers);
}

/* Passes interim responses on. */
static ReadResult final_head_read(Relay *relay, Head *response) {
    bool bodiless = str_equal(head_get(&relay->exchange.request, ":method"), "HEAD");
    for (;; head_clear(response)) {
        g_auto(Buffer) out = {0};
        ReadResult result = reader_response(&relay->responses, response, bodiless);
        if (result != READ_DONE || head_status(response) >= 200)
            return result;
        if (head_status(response) == SWITCHING_PROTOCOLS)
            return relay->upgrade && value_is(head_get(response, "upgrade"), relay->upgrade) ? result : READ_MALFORMED;
        filter_fields(&relay->exchange.filter, response);
        response_write(&out, response);
        if (!buffer_send(&out, relay->client))
            return READ_BROKEN;
    }
}

static bool response_carry(Relay *relay) {
    Reader *reader = &relay->responses;
    g_auto(Head) response = {0};
    g_auto(Buffer) out = {0};
    ReadResult result = final_head_read(relay, &response);
    if (result == READ_ENDED || result == READ_BROKEN)
        return false;
    bool tunnel = head_status(&response) == SWITCHING_PROTOCOLS;
    bool framed = head_get(&response, "content-length") || head_get(&response, "transfer-encoding");
    if (result == READ_MALFORMED ? !exchange_refuse(&relay->exchange, "response", "it is not valid HTTP")
                                 : !exchange_respond(&relay->exchange, &response, tunnel || !reader->bodiless)) {
        relay->closing = true;
        return refusal_send(relay);
    }
    bool unsized = !reader->bodiless && !head_get(&response, "content-length");
    bool chunked = unsized && framed && relay->requests.modern;
    relay->closing |= tunnel || !reader->keeps_alive || !relay->requests.keeps_alive || (unsized && !chunked);
    relay->tunnel = tunnel;
    relay->answered = true;
    fiber_cond_broadcast(&relay->changed);
    head_set(&response, "Transfer-Encoding", chunked ? "chunked" : NULL);
    hops_replace(&response, tunnel ? relay->upgrade : NULL, !relay->closing);
    response_write(&out, &response);
    if (tunnel)
        return tunnel_carry_down(relay, &out);
    while (filtered_send(relay, &out, &reader->body, chunked, reader->complete ? &reader->trailers : NULL)) {
        if (reader->complete) {
            batch_end(&reader->channel->batch, reader->channel->fd);
            relay->received = reader->keeps_alive;
            return true;
        }
        if (reader_body(reader, true) != READ_DONE)
            break;
    }
    return false;
}

static void response_main(void *data) {
    Relay *relay = data;
    bool carried = response_carry(relay);
    exchange_end(&relay->exchange);
    if (!carried) {
        relay_fail(relay);
    } else if (relay->closing) {
        channel_finish(relay->client, relay->responses.channel->ragged);
        server_keep(relay);
        /* The other fiber may be waiting for the server to take more of an upload. */
        if (!relay->tunnel)
            inspection_cut(relay->inspection);
    }
    relay->responding = false;
    fiber_cond_broadcast(&relay->changed);
}

/* A push is judged by the start of its body. */
static ReadResult opening_read(Relay *relay) {
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    Reader *reader = &relay->requests;
    Head *request = &relay->exchange.request;
    ReadResult result = READ_DONE;
    while (result == READ_DONE && exchange_wants_body(&relay->exchange, &reader->body, reader->complete)) {
        if (head_get(request, "expect") && !channel_write(relay->client, go_on, strlen(go_on)))
            return READ_BROKEN;
        head_set(request, "expect", NULL);
        result = reader_body(reader, true);
    }
    return result;
}

/* False if it is refused, or if the client has gone. */
static bool request_admit(Relay *relay) {
    Exchange *exchange = &relay->exchange;
    ReadResult result = reader_request(&relay->requests, &exchange->request);
    exchange->has_body = !relay->requests.complete || buffer_size(&relay->requests.body) > 0 ||
                         value_is(head_get(&exchange->request, "upgrade"), "websocket");
    if (result == READ_DONE && !exchange_check(exchange))
        return false;
    result = result == READ_DONE ? opening_read(relay) : result;
    relay->closing = result != READ_DONE;
    relay->failed = result == READ_BROKEN;
    if (result != READ_DONE)
        return result == READ_MALFORMED && exchange_refuse(exchange, "malformed", NULL);
    if (!exchange_admit(exchange))
        return false;
    /* Its program gave up while it waited, and may have tried again. */
    relay->failed = exchange->asked && fiber_wait_fd(relay->client->fd, POLLRDHUP, 0);
    exchange->logged = relay->failed;
    return !relay->failed;
}

/* HTTP/2 and TLS would name hosts of their own. */
static const char *upgrade_choose(const Exchange *exchange) {
    const char *asked = head_get(&exchange->request, "upgrade");
    if (value_is(asked, "websocket"))
        return str_equal(head_get(&exchange->request, ":method"), "GET") ? "websocket" : NULL;
    if (!asked || !exchange->unfenced || strchr(asked, ','))
        return NULL;
    return strcasestr(asked, "h2") || strcasestr(asked, "http") || strcasestr(asked, "tls") ? NULL : asked;
}

static void request_write(Relay *relay, Buffer *out) {
    Reader *reader = &relay->requests;
    Head *request = &relay->exchange.request;
    const char *method = head_get(request, ":method");
    bool has_body = !reader->complete || buffer_size(&reader->body) > 0;
    /* A server that expects no body with these would take it for the next request. */
    bool surprising = has_body && !g_strv_contains(STRV("POST", "PUT", "PATCH"), method);
    relay->chunked = head_get(request, "transfer-encoding") != NULL;
    g_free(relay->upgrade);
    relay->upgrade = has_body ? NULL : g_strdup(upgrade_choose(&relay->exchange));
    relay->closing |= surprising;
    /* With TLS, the connection is worth keeping even if the client's own is not. */
    relay->persistent = !surprising && (reader->keeps_alive || (reader->modern && relay->client->tls));
    relay->responses.channel->authenticated |= exchange_authenticates_connection(&relay->exchange);
    hops_replace(request, relay->upgrade, relay->persistent);
    buffer_printf(out, "%s %s HTTP/1.%d\r\n", method, head_get(request, ":path"), reader->modern);
    fields_write(out, request);
}

static bool server_replace(Relay *relay, bool repeatable) {
    inspection_close(relay->inspection, relay->responses.channel);
    reader_clear(&relay->responses);
    relay->discarding = false;
    relay->responses.channel = inspection_open(relay->inspection, repeatable);
    return relay->responses.channel || exchange_give_up(&relay->exchange);
}

/* A client that has sent its last byte may have gone, which the server must soon learn. False if no answer came. */
static bool answer_await(Relay *relay) {
    Channel *server = relay->responses.channel;
    struct pollfd ends[] = {{server->fd, POLLIN}, {relay->client->fd, POLLRDHUP}};
    for (gint64 deadline = DEADLINE_NEVER; channel_is_quiet(server);) {
        if (!fiber_poll(ends, G_N_ELEMENTS(ends), deadline))
            return false;
        if (ends[1].revents) {
            ends[1].fd = -1;
            deadline = deadline_in(CLIENT_CHECK);
        }
    }
    return true;
}

static bool answer_is_timeout(const Buffer *input) {
    static const char status[] = " 408 ";
    size_t version = strlen("HTTP/1.1");
    return buffer_size(input) >= version + strlen(status) &&
           memcmp(buffer_data(input) + version, status, strlen(status)) == 0;
}

/* Sends the whole request on a doubted connection. False if the server had given that up. */
static bool request_try(Relay *relay) {
    Reader *reader = &relay->responses;
    g_auto(Buffer) out = {0};
    request_write(relay, &out);
    body_write(&out, &relay->requests.body, relay->chunked, &(Head){0});
    if (!buffer_send(&out, reader->channel))
        return false;
    if (answer_await(relay) && (reader_fill(reader) != READ_DONE || answer_is_timeout(&reader->input)))
        return false;
    channel_doubt(reader->channel, false);
    return true;
}

static bool server_prepare(Relay *relay) {
    Channel *server = relay->responses.channel;
    relay->sent = relay->received = false;
    if (server && !relay->discarding && buffer_size(&relay->responses.input) == 0 && channel_is_quiet(server))
        return true;
    if (!server_replace(relay, exchange_is_repeatable(&relay->exchange)))
        return false;
    if (!relay->responses.channel->doubted)
        return true;
    relay->sent = request_try(relay);
    if (relay->sent)
        return true;
    exchange_repeat(&relay->exchange);
    return server_replace(relay, false);
}

/* A server that refuses an upload stops reading it, and its answer must still arrive. Trailers are dropped, since they
 * come after the verdict. */
static bool request_carry(Relay *relay) {
    Reader *reader = &relay->requests;
    g_auto(Buffer) out = {0};
    relay->responding = true;
    relay->answered = false;
    fiber_spawn(response_main, relay);
    if (relay->sent)
        return true;
    request_write(relay, &out);
    for (;;) {
        body_write(&out, &reader->body, relay->chunked, reader->complete ? &(Head){0} : NULL);
        relay->discarding = relay->discarding || !buffer_send(&out, relay->responses.channel);
        buffer_clear(&out);
        relay->sent = reader->complete && !relay->discarding;
        if (reader->complete)
            return true;
        if (reader_body(reader, true) != READ_DONE)
            return relay->closing && !relay->responding;
    }
}

/* Until the response has ended or the next request begins, so that the server learns of a client that leaves. */
static bool client_watch(Relay *relay) {
    Reader *reader = &relay->requests;
    while (relay->upgrade && relay->responding && !relay->answered)
        fiber_cond_wait(&relay->changed, DEADLINE_NEVER);
    ReadResult result = READ_DONE;
    while (result == READ_DONE && (relay->tunnel || (relay->responding && buffer_size(&reader->input) == 0)))
        result = buffer_send(&reader->input, relay->responses.channel) ? reader_fill(reader) : READ_ENDED;
    if (result != READ_ENDED)
        return result != READ_BROKEN;
    relay->closing = true;
    socket_probe(relay->client->fd);
    server_keep(relay);
    relay->persistent = false;
    if (relay->responses.channel)
        channel_finish(relay->responses.channel, relay->client->ragged);
    return true;
}

/* A server that never answers must not keep the place of a client that has gone. */
static void response_await(Relay *relay) {
    while (relay->responding) {
        if (fiber_cond_wait(&relay->changed, deadline_in(CLIENT_CHECK)) || relay->failed)
            continue;
        struct pollfd client = {.fd = relay->client->fd};
        if (poll(&client, 1, 0) > 0 && (client.revents & POLLERR))
            relay_fail(relay);
    }
}

static void exchange_run(Relay *relay) {
    exchange_begin(&relay->exchange, relay->inspection);
    if (!request_admit(relay) || !server_prepare(relay)) {
        relay->failed |= relay->exchange.explanation && !refusal_send(relay);
    } else if (!request_carry(relay) || !client_watch(relay)) {
        relay_fail(relay);
    }
    response_await(relay);
    exchange_end(&relay->exchange);
}

bool http1_run(Inspection *inspection) {
    Relay relay = {inspection, &inspection->client, {&inspection->client}};
    while (!relay.closing && !relay.failed)
        exchange_run(&relay);
    server_keep(&relay);
    Channel *server = relay.responses.channel;
    if (!relay.failed && server)
        channel_finish(server, false);
    if (!relay.failed)
        channel_finish(relay.client, server && server->ragged);
    inspection_close(inspection, server);
    /* Closing with input unread would reset the connection, and many clients read only once they have sent it all. */
    while (!relay.failed && reader_fill(&relay.requests) == READ_DONE)
        buffer_clear(&relay.requests.input);
    reader_clear(&relay.requests);
    reader_clear(&relay.responses);
    g_free(relay.upgrade);
    return !relay.failed;
}

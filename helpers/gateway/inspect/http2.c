#include "helpers/gateway/inspect/http2.h"

#include "helpers/gateway/inspect/exchange.h"
#include "helpers/gateway/inspect/http2-session.h"

/* For the whole gateway. */
#define STREAMS_LIMIT 4096
#define HELD_LIMIT ((size_t)256 << 20)

typedef struct {
    Inspection *inspection;
    Session *client;
    Session *server; /* the one that takes new requests */
    GQueue sessions;
    GQueue streams;
    FiberLock dialling;
    FiberCond changed;
} Bridge;

/* It lives while either side has it open, or it is being judged. */
typedef struct {
    Bridge *bridge;
    Exchange exchange;
    int32_t client_id; /* 0 once it is closed */
    Session *server;   /* NULL unless it is open there */
    int32_t server_id;
    bool judging;
    bool doubted; /* it was sent on a doubted connection, which has said nothing about it */
    FiberCond arrived;

    Buffer up;
    bool up_ended;
    bool discarding; /* nobody takes the rest of the request */

    bool answered;
    Buffer down;
    Buffer clean;
    Head trailers;
    bool down_ended;
    bool drained;
    guint32 failure; /* for the client, once it has what came before */
    GList link;
} Stream;

static unsigned stream_count;

static void stream_release(Stream *stream) {
    if (stream->client_id || stream->server || stream->judging)
        return;
    g_queue_unlink(&stream->bridge->streams, &stream->link);
    fiber_cond_broadcast(&stream->bridge->changed);
    exchange_end(&stream->exchange);
    buffer_clear(&stream->up);
    buffer_clear(&stream->down);
    buffer_clear(&stream->clean);
    head_clear(&stream->trailers);
    g_free(stream);
    stream_count--;
}

static void stream_resume(Session *session, int32_t id) {
    if (!session || !id)
        return;
    nghttp2_session_resume_data(session->nghttp2, id);
    session_wake(session);
}

static void stream_consume(Session *session, int32_t id, size_t size) {
    if (!session || !id || size == 0)
        return;
    nghttp2_session_consume_stream(session->nghttp2, id, size);
    if (nghttp2_session_want_write(session->nghttp2))
        session_wake(session);
}

static void upload_discard(Stream *stream) {
    stream->discarding = true;
    stream_consume(stream->bridge->client, stream->client_id, buffer_size(&stream->up));
    buffer_clear(&stream->up);
}

static size_t buffer_take(Buffer *buffer, guint8 *into, size_t size) {
    size = MIN(size, buffer_size(buffer));
    memcpy(into, buffer_data(buffer), size);
    buffer_drop(buffer, size);
    return size;
}

static ssize_t upload_provide(nghttp2_session *nghttp2, int32_t id, guint8 *into, size_t size, guint32 *flags,
                              nghttp2_data_source *source, void *unused) {
    Stream *stream = source->ptr;
    size = buffer_take(&stream->up, into, size);
    stream_consume(stream->bridge->client, stream->client_id, size);
    if (stream->up_ended && !stream->discarding && buffer_size(&stream->up) == 0)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return size > 0 || (*flags & NGHTTP2_DATA_FLAG_EOF) ? (ssize_t)size : NGHTTP2_ERR_DEFERRED;
}

static bool download_filter(Stream *stream, size_t wanted) {
    size_t before = buffer_size(&stream->down);
    FilterStep step = FILTER_MORE;
    while (!stream->drained && step == FILTER_MORE && buffer_size(&stream->clean) < wanted)
        step = filter_step(&stream->exchange.filter, &stream->down, &stream->clean);
    stream_consume(stream->server, stream->server_id, before - buffer_size(&stream->down));
    if (step != FILTER_DRY || !stream->down_ended)
        return step != FILTER_FAILED;
    stream->drained = filter_finish(&stream->exchange.filter, &stream->clean);
    if (stream->drained)
        filter_fields(&stream->exchange.filter, &stream->trailers);
    return stream->drained;
}

static ssize_t download_provide(nghttp2_session *nghttp2, int32_t id, guint8 *into, size_t size, guint32 *flags,
                                nghttp2_data_source *source, void *unused) {
    Stream *stream = source->ptr;
    if (!download_filter(stream, size))
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    size = buffer_take(&stream->clean, into, size);
    if (size == 0 && stream->failure)
        session_reset(stream->bridge->client, id, stream->failure);
    if (!stream->drained || buffer_size(&stream->clean) > 0)
        return size > 0 ? (ssize_t)size : NGHTTP2_ERR_DEFERRED;
    g_autofree nghttp2_nv *pairs = head_to_pairs(&stream->trailers);
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (stream->trailers.count > 0 && nghttp2_submit_trailer(nghttp2, id, pairs, stream->trailers.count) == 0)
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return (ssize_t)size;
}

static void response_submit(Stream *stream, const Head *response, bool has_body) {
    g_autofree nghttp2_nv *pairs = head_to_pairs(response);
    nghttp2_data_provider body = {{.ptr = stream}, download_provide};
    stream->answered = true;
    if (!stream->client_id)
        return;
    nghttp2_submit_response(stream->bridge->client->nghttp2, stream->client_id, pairs, response->count,
                            has_body ? &body : NULL);
    session_wake(stream->bridge->client);
}

static void refusal_submit(Stream *stream) {
    buffer_printf(&stream->clean, "%s", stream->exchange.explanation);
    stream->drained = true;
    upload_discard(stream);
    response_submit(stream, &stream->exchange.refusal, buffer_size(&stream->clean) > 0);
}

static void on_server_head(void *data, Head *head, bool last) {
    Stream *stream = data;
    stream->doubted = false;
    channel_doubt(stream->server->channel, false);
    if (stream->answered) {
        if (stream->drained)
            return;
        head_clear(&stream->trailers);
        stream->trailers = *head;
        *head = (Head){0};
    } else if (head_status(head) < 200 && stream->client_id) {
        filter_fields(&stream->exchange.filter, head);
        g_autofree nghttp2_nv *pairs = head_to_pairs(head);
        if (nghttp2_session_get_outbound_queue_size(stream->bridge->client->nghttp2) < STREAMS_LIMIT / 4)
            nghttp2_submit_headers(stream->bridge->client->nghttp2, 0, stream->client_id, NULL, pairs, head->count,
                                   NULL);
        session_wake(stream->bridge->client);
    } else if (exchange_respond(&stream->exchange, head,
                                !last && !str_equal(head_get(&stream->exchange.request, ":method"), "HEAD"))) {
        response_submit(stream, head, !last);
    } else {
        refusal_submit(stream);
        session_reset(stream->server, stream->server_id, NGHTTP2_CANCEL);
    }
}

static void on_server_data(void *data, const guint8 *bytes, size_t size) {
    Stream *stream = data;
    if (stream->drained || stream->failure)
        return;
    if (buffers_size() > HELD_LIMIT) {
        stream->failure = NGHTTP2_ENHANCE_YOUR_CALM;
        session_reset(stream->server, stream->server_id, NGHTTP2_CANCEL);
    } else {
        buffer_add(&stream->down, bytes, size);
    }
    stream_resume(stream->bridge->client, stream->client_id);
}

static void on_server_end(void *data) {
    Stream *stream = data;
    stream->down_ended = !stream->failure;
    stream_resume(stream->bridge->client, stream->client_id);
}

static void repeat_main(void *data);

static void on_server_close(void *data, guint32 code) {
    Stream *stream = data;
    stream->server = NULL;
    if (stream->doubted && stream->client_id && code == NGHTTP2_REFUSED_STREAM) {
        stream->judging = true;
        fiber_spawn(repeat_main, stream);
        return;
    }
    upload_discard(stream);
    if (!stream->down_ended && !stream->drained && !stream->failure)
        stream->failure = code == NGHTTP2_NO_ERROR ? NGHTTP2_INTERNAL_ERROR : code;
    if (!stream->answered && stream->client_id)
        session_reset(stream->bridge->client, stream->client_id, stream->failure);
    stream_resume(stream->bridge->client, stream->client_id);
    stream_release(stream);
}

static void on_server_gone(Session *session) {
    Bridge *bridge = session->owner;
    g_autoptr(GList) streams = g_list_copy(bridge->streams.head);
    for (GList *link = streams; link; link = link->next) {
        Stream *stream = link->data;
        if (stream->server == session)
            on_server_close(stream, stream->doubted ? NGHTTP2_REFUSED_STREAM : NGHTTP2_INTERNAL_ERROR);
    }
    bridge->server = bridge->server == session ? NULL : bridge->server;
    g_queue_remove(&bridge->sessions, session);
    fiber_cond_broadcast(&bridge->changed);
    Channel *channel = session->channel;
    session_free(session);
    inspection_close(bridge->inspection, channel);
}

static const SessionEvents server_events = {NULL,          on_server_head,  on_server_data,
                                            on_server_end, on_server_close, on_server_gone};

static bool server_prepare(Bridge *bridge, bool repeatable) {
    g_autoptr(FiberLock) held = fiber_lock(&bridge->dialling);
    if (bridge->server && session_takes_requests(bridge->server) && (repeatable || !bridge->server->channel->doubted))
        return true;
    Channel *channel = bridge->client ? inspection_open(bridge->inspection, repeatable) : NULL;
    if (!channel)
        return false;
    if (channel->session)
        session_hand_over(channel->session, &server_events, bridge);
    else
        session_start(channel, &server_events, bridge);
    bridge->server = channel->session;
    fiber_cond_broadcast(&bridge->changed);
    g_queue_push_tail(&bridge->sessions, bridge->server);
    return true;
}

static bool request_submit(Stream *stream, bool repeatable) {
    Exchange *exchange = &stream->exchange;
    Bridge *bridge = stream->bridge;
    if (!server_prepare(bridge, repeatable) || !stream->client_id)
        return exchange_give_up(exchange);
    g_autofree nghttp2_nv *pairs = head_to_pairs(&exchange->request);
    nghttp2_data_provider body = {{.ptr = stream}, upload_provide};
    bool has_body = !stream->up_ended || buffer_size(&stream->up) > 0;
    stream->server_id = nghttp2_submit_request(bridge->server->nghttp2, NULL, pairs, exchange->request.count,
                                               has_body ? &body : NULL, stream);
    if (stream->server_id < 0)
        return exchange_give_up(exchange);
    stream->server = bridge->server;
    stream->doubted = stream->server->channel->doubted;
    stream->server->channel->authenticated |= exchange_authenticates_connection(exchange);
    session_wake(stream->server);
    return true;
}

static void repeat_main(void *data) {
    Stream *stream = data;
    stream->doubted = false;
    exchange_repeat(&stream->exchange);
    if (!request_submit(stream, false) && stream->client_id)
        refusal_submit(stream);
    stream->judging = false;
    stream_release(stream);
}

static void judge_main(void *data) {
    Stream *stream = data;
    Exchange *exchange = &stream->exchange;
    bool passes = stream->client_id && exchange_check(exchange);
    while (passes && stream->client_id && exchange_wants_body(exchange, &stream->up, stream->up_ended))
        fiber_cond_wait(&stream->arrived, DEADLINE_NEVER);
    if (!(passes && stream->client_id && exchange_admit(exchange) &&
          request_submit(stream, exchange_is_repeatable(exchange))) &&
        stream->client_id)
        refusal_submit(stream);
    stream->judging = false;
    stream_release(stream);
}

static void *on_client_open(Session *session, int32_t id) {
    if (stream_count >= STREAMS_LIMIT)
        return NULL;
    Stream *stream = g_new(Stream, 1);
    *stream = (Stream){.bridge = session->owner, .client_id = id, .link.data = stream};
    g_queue_push_tail_link(&stream->bridge->streams, &stream->link);
    exchange_begin(&stream->exchange, stream->bridge->inspection);
    stream_count++;
    return stream;
}

/* Trailers are dropped, since they come after the verdict. */
static void on_client_head(void *data, Head *head, bool last) {
    Stream *stream = data;
    if (stream->exchange.request.count > 0)
        return;
    stream->exchange.request = *head;
    *head = (Head){0};
    stream->exchange.has_body = !last;
    stream->judging = true;
    fiber_spawn(judge_main, stream);
}

static void on_client_data(void *data, const guint8 *bytes, size_t size) {
    Stream *stream = data;
    buffer_add(&stream->up, bytes, size);
    if (!stream->discarding && buffers_size() > HELD_LIMIT) {
        session_stop(stream->bridge->client);
        stream->discarding = true;
    }
    if (stream->discarding)
        upload_discard(stream);
    fiber_cond_broadcast(&stream->arrived);
    stream_resume(stream->server, stream->server_id);
}

static void on_client_end(void *data) {
    Stream *stream = data;
    stream->up_ended = !stream->discarding;
    fiber_cond_broadcast(&stream->arrived);
    stream_resume(stream->server, stream->server_id);
}

static void on_client_close(void *data, guint32 code) {
    Stream *stream = data;
    stream->client_id = 0;
    fiber_cond_broadcast(&stream->arrived);
    if (stream->server && !(stream->up_ended && stream->down_ended))
        session_reset(stream->server, stream->server_id, NGHTTP2_CANCEL);
    stream_release(stream);
}

static void on_client_gone(Session *session) {
    Bridge *bridge = session->owner;
    g_autoptr(GList) streams = g_list_copy(bridge->streams.head);
    bridge->client = NULL;
    for (GList *link = streams; link; link = link->next)
        on_client_close(link->data, NGHTTP2_CANCEL);
    fiber_cond_broadcast(&bridge->changed);
    session_free(session);
}

static const SessionEvents client_events = {on_client_open, on_client_head,  on_client_data,
                                            on_client_end,  on_client_close, on_client_gone};

static bool session_is_idle(const Bridge *bridge, const Session *session) {
    for (const GList *link = bridge->streams.head; link; link = link->next)
        if (((const Stream *)link->data)->server == session)
            return false;
    return true;
}

/* Once the client has gone. */
static void sessions_end(Bridge *bridge) {
    Session *last = g_steal_pointer(&bridge->server);
    if (last && session_is_idle(bridge, last) && inspection_keep(bridge->inspection, last->channel))
        g_queue_remove(&bridge->sessions, last);
    for (GList *link = bridge->sessions.head; link; link = link->next)
        session_stop(link->data);
}

bool http2_run(Inspection *inspection) {
    Bridge bridge = {inspection};
    bridge.client = session_start(&inspection->client, &client_events, &bridge);
    /* At once, so that a server which leaves is noticed before a request is sent its way. */
    if (inspection->spare)
        server_prepare(&bridge, false);
    for (;;) {
        if (!bridge.client)
            sessions_end(&bridge);
        if (!bridge.client && bridge.sessions.length == 0 && bridge.streams.length == 0)
            return false;
        fiber_cond_wait(&bridge.changed, DEADLINE_NEVER);
    }
}

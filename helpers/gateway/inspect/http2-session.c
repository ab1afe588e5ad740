#include "helpers/gateway/inspect/http2-session.h"

#include "helpers/gateway/base/socket.h"
#include "helpers/gateway/inspect/buffer.h"
#include "helpers/gateway/inspect/credentials.h"

#define STREAMS_LIMIT 128
/* A client is near, and a server far. */
#define CLIENT_WINDOW (256 * 1024)
#define SERVER_WINDOW (2 * 1024 * 1024)
#define CONNECTION_WINDOW (16 * 1024 * 1024)
/* Frames that wait for a peer which sends, but doesn't read. */
#define UNSENT_LIMIT 4096

static void *stream_of(nghttp2_session *nghttp2, int32_t id) {
    return nghttp2_session_get_stream_user_data(nghttp2, id);
}

static int on_begin_headers(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *data) {
    Session *session = data;
    head_clear(&session->incoming);
    if (!session->events->open || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    void *stream = session->events->open(session, frame->hd.stream_id);
    nghttp2_session_set_stream_user_data(nghttp2, frame->hd.stream_id, stream);
    if (!stream)
        session_reset(session, frame->hd.stream_id, NGHTTP2_REFUSED_STREAM);
    return 0;
}

static int on_header(nghttp2_session *nghttp2, const nghttp2_frame *frame, const guint8 *name, size_t name_size,
                     const guint8 *value, size_t value_size, guint8 flags, void *data) {
    Session *session = data;
    return head_add(&session->incoming, (const char *)name, name_size, (const char *)value, value_size)
               ? 0
               : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static int on_frame(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *data) {
    Session *session = data;
    void *stream = stream_of(nghttp2, frame->hd.stream_id);
    bool last = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (stream && frame->hd.type == NGHTTP2_HEADERS)
        session->events->head(stream, &session->incoming, last);
    if (stream && last && (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA))
        session->events->end(stream);
    return 0;
}

/* The connection's window opens at once, so that a stream which waits holds up no other. */
static int on_data(nghttp2_session *nghttp2, guint8 flags, int32_t id, const guint8 *bytes, size_t size, void *data) {
    if (stream_of(nghttp2, id))
        ((Session *)data)->events->data(stream_of(nghttp2, id), bytes, size);
    return nghttp2_session_consume_connection(nghttp2, size);
}

static int on_close(nghttp2_session *nghttp2, int32_t id, guint32 code, void *data) {
    void *stream = stream_of(nghttp2, id);
    nghttp2_session_set_stream_user_data(nghttp2, id, NULL);
    if (stream)
        ((Session *)data)->events->close(stream, code);
    return 0;
}

void session_wake(Session *session) {
    fiber_cond_broadcast(&session->wake);
}

void session_reset(Session *session, int32_t id, guint32 code) {
    nghttp2_submit_rst_stream(session->nghttp2, NGHTTP2_FLAG_NONE, id, code);
    session_wake(session);
}

void session_stop(Session *session) {
    session->over = true;
    socket_cut(session->channel->fd);
    session_wake(session);
}

static void fiber_leave(Session *session) {
    if (--session->fibers == 0)
        session->events->gone(session);
}

static bool session_read(Session *session) {
    g_autofree guint8 *chunk = NULL;
    ssize_t n = channel_read(session->channel, &chunk);
    return n > 0 && !session->over && nghttp2_session_mem_recv(session->nghttp2, chunk, (size_t)n) == n;
}

static void reader_main(void *data) {
    Session *session = data;
    while (!session->over && session_read(session) &&
           nghttp2_session_get_outbound_queue_size(session->nghttp2) < UNSENT_LIMIT)
        if (nghttp2_session_want_write(session->nghttp2) || !nghttp2_session_want_read(session->nghttp2))
            session_wake(session);
    session_stop(session);
    fiber_leave(session);
}

static void writer_main(void *data) {
    Session *session = data;
    while (!session->over) {
        g_auto(Buffer) out = {0};
        const guint8 *frame = NULL;
        ssize_t n = 0;
        while (buffer_size(&out) < CHUNK_SIZE - SSL3_RT_MAX_PLAIN_LENGTH &&
               (n = nghttp2_session_mem_send(session->nghttp2, &frame)) > 0)
            buffer_add(&out, frame, (size_t)n);
        /* The reader goes on until it has all that a departing server sent. */
        if (n < 0 || !channel_write(session->channel, buffer_data(&out), buffer_size(&out))) {
            shutdown(session->channel->fd, SHUT_RDWR);
            break;
        }
        if (buffer_size(&out) > 0) {
            if (buffer_size(&out) >= CHUNK_SIZE - SSL3_RT_MAX_PLAIN_LENGTH)
                fiber_yield();
        } else if (nghttp2_session_want_read(session->nghttp2) || nghttp2_session_want_write(session->nghttp2)) {
            fiber_cond_wait(&session->wake, DEADLINE_NEVER);
        } else {
            channel_finish(session->channel, false);
            break;
        }
    }
    fiber_leave(session);
}

Session *session_start(Channel *channel, const SessionEvents *events, void *owner) {
    static nghttp2_session_callbacks *callbacks;
    static nghttp2_option *options;
    if (!callbacks) {
        if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0)
            g_error("out of memory");
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
        nghttp2_option_set_no_auto_window_update(options, 1);
        nghttp2_option_set_no_closed_streams(options, 1);
        nghttp2_option_set_max_send_header_block_length(options, 2 * HEAD_LIMIT);
    }
    Session *session = g_memdup2(&(Session){NULL, channel, events, owner, .fibers = 2}, sizeof(Session));
    nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, events->open ? CLIENT_WINDOW : SERVER_WINDOW},
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, STREAMS_LIMIT},
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0}};
    if ((events->open ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(&session->nghttp2, callbacks,
                                                                                   session, options) != 0)
        g_error("out of memory");
    nghttp2_submit_settings(session->nghttp2, NGHTTP2_FLAG_NONE, settings,
                            G_N_ELEMENTS(settings) - (events->open != NULL));
    nghttp2_session_set_local_window_size(session->nghttp2, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW);
    channel->session = session;
    fiber_spawn(reader_main, session);
    fiber_spawn(writer_main, session);
    return session;
}

void session_hand_over(Session *session, const SessionEvents *events, void *owner) {
    session->events = events;
    session->owner = owner;
}

bool session_takes_requests(const Session *session) {
    return !session->over && session->fibers == 2 && nghttp2_session_check_request_allowed(session->nghttp2);
}

void session_free(Session *session) {
    session->channel->session = NULL;
    nghttp2_session_del(session->nghttp2);
    head_clear(&session->incoming);
    g_free(session);
}

nghttp2_nv *head_to_pairs(const Head *head) {
    nghttp2_nv *pairs = g_new(nghttp2_nv, head->count + 1);
    for (unsigned i = 0; i < head->count; i++) {
        const Field *field = &head->fields[i];
        pairs[i] =
            (nghttp2_nv){(guint8 *)field->name, (guint8 *)field->value, strlen(field->name), strlen(field->value),
                         field_is_credential(field->name) ? NGHTTP2_NV_FLAG_NO_INDEX : NGHTTP2_NV_FLAG_NONE};
    }
    return pairs;
}

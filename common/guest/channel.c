#include "common/guest/channel.h"

#include "common/spawn/loop.h"

#define READ_SIZE ((size_t)128 * 1024)
/* Some of the largest messages fit. */
#define BACKLOG_LIMIT ((size_t)32 << 20)
/* Beyond this no flow has room, whatever credit the other end has given for bytes that it never read. */
#define CONGESTION ((size_t)2 << 20)
#define MESSAGE_TYPE G_VARIANT_TYPE("(sa{sv})")

typedef enum {
    FRAME_MESSAGE = 1,
    FRAME_DATA,
    FRAME_CREDIT, /* its size is no payload's: the sender may write that much more */
    FRAME_END,
    FRAME_REFUSE,
    FRAME_BREAK, /* an end that is a failure */
} FrameKind;

/* Both ends are the same build on the same processor. */
typedef struct {
    guint32 kind;
    guint32 size;
    guint64 id;
} Header;

struct Channel {
    int fd;
    size_t message_limit;
    MessageHandler handle;
    GByteArray *unparsed;
    GByteArray *unsent;
    bool held;
    size_t before_hold; /* how much of that came before the hold */
    GHashTable *flows;
    const char *fault;
};

struct Flow {
    Channel *channel;
    guint64 id;

    size_t credit;
    bool ended;
    bool refused;

    GByteArray *unread;
    size_t owed; /* consumed, and not yet credited */
    guint64 received;
    bool peer_ended;
    bool broken;
    bool refusing;
};

Channel *channel_new(int fd, size_t message_limit, MessageHandler handle) {
    Channel *channel = g_new(Channel, 1);
    *channel = (Channel){.fd = fd,
                         .message_limit = message_limit,
                         .handle = handle,
                         .unparsed = g_byte_array_new(),
                         .unsent = g_byte_array_new(),
                         .flows = g_hash_table_new(g_int64_hash, g_int64_equal)};
    return channel;
}

void channel_free(Channel *channel) {
    fd_close(&channel->fd);
    g_byte_array_unref(channel->unparsed);
    g_byte_array_unref(channel->unsent);
    g_hash_table_unref(channel->flows);
    g_free(channel);
}

static void channel_fail(Channel *channel, const char *fault) {
    if (!channel->fault)
        channel->fault = fault;
}

const char *channel_fault(const Channel *channel) {
    return channel->fault;
}

size_t channel_backlog(const Channel *channel) {
    return channel->unsent->len;
}

static void frame_send(Channel *channel, FrameKind kind, guint64 id, const void *payload, size_t size) {
    Header header = {kind, (guint32)size, id};
    if (channel->unsent->len > BACKLOG_LIMIT)
        channel_fail(channel, "it no longer reads its channel");
    if (channel->fault)
        return;
    g_byte_array_append(channel->unsent, (const guint8 *)&header, sizeof header);
    if (payload)
        g_byte_array_append(channel->unsent, payload, (guint)size);
}

void channel_send(Channel *channel, const char *type, guint64 id, GVariant *body) {
    g_autoptr(GVariant) message = g_variant_ref_sink(g_variant_new("(s@a{sv})", type, body ? body : dict_new(NULL)));
    frame_send(channel, FRAME_MESSAGE, id, g_variant_get_data(message), g_variant_get_size(message));
}

static bool message_handle(Channel *channel, const Header *header, const guint8 *payload) {
    g_autoptr(GBytes) bytes = g_bytes_new(payload, header->size);
    g_autoptr(GVariant) message = g_variant_ref_sink(g_variant_new_from_bytes(MESSAGE_TYPE, bytes, false));
    /* Overlapping parts would let a small message read as a huge one. */
    if (!g_variant_is_normal_form(message))
        return false;
    const char *type = NULL;
    g_autoptr(GVariant) body = NULL;
    g_variant_get(message, "(&s@a{sv})", &type, &body);
    return channel->handle(type, header->id, body);
}

static bool data_handle(Flow *flow, const guint8 *payload, size_t size) {
    if (flow->refusing)
        return true;
    if (flow->peer_ended || flow->unread->len + flow->owed + size > FLOW_WINDOW)
        return false;
    g_byte_array_append(flow->unread, payload, (guint)size);
    flow->received += size;
    return true;
}

static bool frame_handle(Channel *channel, const Header *header, const guint8 *payload) {
    if (header->kind == FRAME_MESSAGE)
        return message_handle(channel, header, payload);
    Flow *flow = g_hash_table_lookup(channel->flows, &header->id);
    /* We may have closed it meanwhile. */
    if (!flow)
        return true;
    switch (header->kind) {
    case FRAME_DATA:
        return data_handle(flow, payload, header->size);
    case FRAME_CREDIT:
        flow->credit += header->size;
        return flow->credit <= FLOW_WINDOW;
    case FRAME_END:
    case FRAME_BREAK:
        flow->peer_ended = true;
        flow->broken = header->kind == FRAME_BREAK;
        return true;
    default:
        flow->refused = true;
        return true;
    }
}

static bool header_is_valid(const Channel *channel, const Header *header) {
    switch (header->kind) {
    case FRAME_MESSAGE:
        return header->size <= channel->message_limit;
    case FRAME_DATA:
    case FRAME_CREDIT:
        return header->size <= FLOW_WINDOW;
    case FRAME_END:
    case FRAME_REFUSE:
    case FRAME_BREAK:
        return header->size == 0;
    default:
        return false;
    }
}

void channel_feed(Channel *channel, const guint8 *bytes, size_t size) {
    GByteArray *unparsed = channel->unparsed;
    if (channel->fault)
        return;
    g_byte_array_append(unparsed, bytes, (guint)size);
    size_t at = 0;
    while (!channel->fault && unparsed->len - at >= sizeof(Header)) {
        Header header;
        memcpy(&header, unparsed->data + at, sizeof header);
        size_t whole = sizeof header + (header.kind == FRAME_CREDIT ? 0 : header.size);
        bool valid = header_is_valid(channel, &header);
        if (valid && unparsed->len - at < whole)
            break;
        if (valid && frame_handle(channel, &header, unparsed->data + at + sizeof header))
            at += whole;
        else
            channel_fail(channel, "it has sent nonsense on its channel");
    }
    g_byte_array_remove_range(unparsed, 0, (guint)at);
}

GBytes *channel_take_unsent(Channel *channel) {
    GBytes *bytes = g_bytes_new(channel->unsent->data, channel->unsent->len);
    g_byte_array_set_size(channel->unsent, 0);
    return bytes;
}

void channel_hold(Channel *channel) {
    channel->held = true;
    channel->before_hold = channel->unsent->len;
}

void channel_release(Channel *channel) {
    channel->held = false;
}

bool channel_is_held(const Channel *channel) {
    return channel->held;
}

GVariant *channel_save(const Channel *channel) {
    return value_blob((Bytes){channel->unsent->data, channel->unsent->len});
}

void channel_restore(Channel *channel, Bytes unsent) {
    g_byte_array_append(channel->unsent, unsent.at, (guint)unsent.left);
}

void channel_prepare(Channel *channel) {
    GByteArray *unsent = channel->unsent;
    if (channel->fault)
        return;
    size_t sent = 0;
    size_t due = channel->held ? channel->before_hold : unsent->len;
    for (ssize_t n; sent < due && (n = write(channel->fd, unsent->data + sent, due - sent)) > 0;)
        sent += (size_t)n;
    channel->before_hold = due - sent;
    if (unsent->len > CONGESTION && sent > 0)
        loop_wake_at(0);
    g_byte_array_remove_range(unsent, 0, (guint)sent);
    loop_want(channel->fd, sent < due ? POLLIN | POLLOUT : POLLIN);
}

/* It reads only so much in a turn, so a flood keeps nothing else from being served. */
void channel_dispatch(Channel *channel) {
    static guint8 buffer[READ_SIZE];
    if (channel->fault || !loop_ready(channel->fd))
        return;
    size_t size = 0;
    ssize_t n = 0;
    /* A serial port gives a page at a time. */
    while (size < sizeof buffer && (n = read(channel->fd, buffer + size, sizeof buffer - size)) > 0)
        size += (size_t)n;
    bool closed = n == 0 || (n < 0 && errno != EAGAIN);
    channel_feed(channel, buffer, size);
    if (closed)
        channel_fail(channel, "it has exited");
}

Flow *flow_open(Channel *channel, guint64 id) {
    if (g_hash_table_contains(channel->flows, &id))
        return NULL;
    Flow *flow = g_new(Flow, 1);
    *flow = (Flow){.channel = channel, .id = id, .credit = FLOW_WINDOW, .unread = g_byte_array_new()};
    g_hash_table_insert(channel->flows, &flow->id, flow);
    return flow;
}

void flow_close(Flow *flow) {
    flow_end(flow);
    flow_refuse(flow);
    g_hash_table_remove(flow->channel->flows, &flow->id);
    g_byte_array_unref(flow->unread);
    g_free(flow);
}

GVariant *flow_save(const Flow *flow) {
    if (!flow)
        return NULL;
    return dict_new("id", value_number(flow->id), "credit", value_number(flow->credit), "ended",
                    value_flag(flow->ended), "refused", value_flag(flow->refused), "unread",
                    value_blob((Bytes){flow->unread->data, flow->unread->len}), "owed", value_number(flow->owed),
                    "received", value_number(flow->received), "peer-ended", value_flag(flow->peer_ended), "broken",
                    value_flag(flow->broken), "refusing", value_flag(flow->refusing), NULL);
}

Flow *flow_restore(Channel *channel, GVariant *saved) {
    Flow *flow = dict_has(saved, "id") ? flow_open(channel, dict_number(saved, "id")) : NULL;
    if (!flow)
        return NULL;
    Bytes unread = dict_blob(saved, "unread");
    g_byte_array_append(flow->unread, unread.at, (guint)unread.left);
    flow->credit = dict_number(saved, "credit");
    flow->ended = dict_flag(saved, "ended");
    flow->refused = dict_flag(saved, "refused");
    flow->owed = dict_number(saved, "owed");
    flow->received = dict_number(saved, "received");
    flow->peer_ended = dict_flag(saved, "peer-ended");
    flow->broken = dict_flag(saved, "broken");
    flow->refusing = dict_flag(saved, "refusing");
    return flow;
}

size_t flow_room(const Flow *flow) {
    return flow->ended || flow->refused || flow->channel->unsent->len > CONGESTION ? 0 : flow->credit;
}

void flow_write(Flow *flow, const void *bytes, size_t size) {
    g_assert(size <= flow->credit);
    flow->credit -= size;
    frame_send(flow->channel, FRAME_DATA, flow->id, bytes, size);
}

void flow_end(Flow *flow) {
    if (!flow->ended && !flow->refused)
        frame_send(flow->channel, FRAME_END, flow->id, NULL, 0);
    flow->ended = true;
}

void flow_break(Flow *flow) {
    frame_send(flow->channel, FRAME_BREAK, flow->id, NULL, 0);
    flow->ended = true;
}

bool flow_is_broken(const Flow *flow) {
    return flow->broken;
}

bool flow_is_refused(const Flow *flow) {
    return flow->refused;
}

const guint8 *flow_peek(const Flow *flow, size_t *size) {
    *size = flow->unread->len;
    return flow->unread->data;
}

void flow_consume(Flow *flow, size_t size) {
    g_byte_array_remove_range(flow->unread, 0, (guint)size);
    flow->owed += size;
    if (flow->owed < FLOW_WINDOW / 2)
        return;
    frame_send(flow->channel, FRAME_CREDIT, flow->id, NULL, flow->owed);
    flow->owed = 0;
}

bool flow_is_drained(const Flow *flow) {
    return flow->unread->len == 0 && (flow->peer_ended || flow->refusing);
}

guint64 flow_received(const Flow *flow) {
    return flow->received;
}

void flow_refuse(Flow *flow) {
    if (!flow->refusing && !flow->peer_ended)
        frame_send(flow->channel, FRAME_REFUSE, flow->id, NULL, 0);
    flow->refusing = true;
    g_byte_array_set_size(flow->unread, 0);
}

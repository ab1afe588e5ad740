#include "helpers/gateway/base/daemon.h"

#include "common/base/fiber.h"
#include "common/protocol/network.h"

#define RECONNECT_DELAY (200 * MSEC)
#define BACKLOG_LIMIT 2048

static const DaemonEvents *handlers;
static int connection = -1;
static unsigned connections;
/* Messages, as (sa{sv}), wait here while the daemon is away or slow. Of the events that don't fit, the count is
 * reported. */
static GQueue backlog;
static guint64 lost;
static bool flushing;

static GHashTable *replies; /* serial to Wire, or to NULL while it is awaited */
static FiberCond changed;

static bool backlog_send_first(void) {
    const char *type = NULL;
    g_autoptr(GVariant) body = NULL;
    g_variant_get(g_queue_peek_head(&backlog), "(&s@a{sv})", &type, &body);
    return wire_send(connection, type, 0, body, NULL);
}

static void backlog_send(void) {
    while (backlog.length > 0 && backlog_send_first())
        g_variant_unref(g_queue_pop_head(&backlog));
    if (backlog.length > 0 || lost == 0)
        return;
    if (wire_send(connection, "lost", 0, dict_new("count", value_number(lost), NULL), NULL))
        lost = 0;
}

static void backlog_flush(void *unused) {
    while (backlog.length > 0 || lost > 0) {
        fiber_sleep(connection < 0 ? RECONNECT_DELAY : 5 * MSEC);
        backlog_send();
    }
    flushing = false;
}

void daemon_tell(const char *type, GVariant *body) {
    g_autoptr(GVariant) message = g_variant_ref_sink(g_variant_new("(s@a{sv})", type, body));
    bool event = str_equal(type, "egress") || str_equal(type, "use");
    /* A flood of events must leave room for questions. */
    if (backlog.length < (event || str_equal(type, "traffic") ? BACKLOG_LIMIT : 2 * BACKLOG_LIMIT))
        g_queue_push_tail(&backlog, g_steal_pointer(&message));
    else
        lost += event;
    backlog_send();
    if (backlog.length > 0 && !flushing) {
        flushing = true;
        fiber_spawn(backlog_flush, NULL);
    }
}

void daemon_report(const Egress *egress) {
    g_autofree char *address = egress->address ? address_format(egress->address) : NULL;
    daemon_tell("egress", dict_new("verdict", value_text(egress->verdict), "reason", value_text(egress->reason),
                                   "protocol", value_text(egress->protocol), "host", value_text(egress->host), "port",
                                   value_number(egress->port), "address", value_text(address), "detail",
                                   value_text(egress->detail), "method", value_text(egress->method), "path",
                                   value_text(egress->path), "needs", value_text(egress->needs), "mark",
                                   value_number(egress->mark), NULL));
}

void daemon_await_room(void) {
    /* NOLINTNEXTLINE(bugprone-infinite-loop): another fiber empties it during the wait */
    while (backlog.length >= BACKLOG_LIMIT / 2)
        fiber_sleep(20 * MSEC);
}

Wire *daemon_call(const char *type, GVariant *body, gint64 deadline) {
    static size_t last_serial;
    g_autoptr(GVariant) held = g_variant_ref_sink(body);
    void *serial = GSIZE_TO_POINTER(++last_serial);
    g_hash_table_insert(replies, serial, NULL);
    for (unsigned sent_on = 0; !g_hash_table_lookup(replies, serial) && !deadline_passed(deadline);) {
        if (sent_on != connections && wire_send(connection, type, GPOINTER_TO_SIZE(serial), held, NULL))
            sent_on = connections;
        fiber_cond_wait(&changed, sent_on == connections ? deadline : deadline_in(20 * MSEC));
    }
    g_autoptr(Wire) reply = g_hash_table_lookup(replies, serial);
    g_hash_table_remove(replies, serial);
    return reply && wire_check(reply, NULL) ? g_steal_pointer(&reply) : NULL;
}

static bool reply_is_awaited(void *serial) {
    return serial && g_hash_table_contains(replies, serial) && !g_hash_table_lookup(replies, serial);
}

static void daemon_listen(void) {
    connections++;
    fiber_cond_broadcast(&changed);
    handlers->connected();
    for (;;) {
        fiber_wait_fd(connection, POLLIN, DEADLINE_NEVER);
        g_autoptr(Wire) message = wire_receive(connection);
        if (!message && errno == EAGAIN)
            continue;
        if (!message)
            return;
        void *serial = GSIZE_TO_POINTER(message->serial);
        if (reply_is_awaited(serial)) {
            g_hash_table_insert(replies, serial, g_steal_pointer(&message));
            fiber_cond_broadcast(&changed);
        } else {
            handlers->received(message);
        }
    }
}

static void daemon_main(void *unused) {
    for (;;) {
        connection = wire_connect(GATEWAY_FOLDER "/socket");
        if (connection >= 0)
            daemon_listen();
        fd_close(&connection);
        fiber_sleep(RECONNECT_DELAY);
    }
}

void daemon_follow(const DaemonEvents *events) {
    handlers = events;
    replies = g_hash_table_new(NULL, NULL);
    fiber_spawn(daemon_main, NULL);
}

#include "common/fiber.h"
#include "common/network.h"
#include "common/standin.h"
#include "common/wire.h"
#include "gateway/gateway.h"

#define RECONNECT_DELAY (200 * MSEC)
#define BACKLOG_LIMIT 2048

Policy policy = {.names = -1};

static int connection = -1;
/* Events wait here while the daemon is away or slow. What doesn't fit is counted, and the count is reported. */
static GQueue backlog;
static guint64 lost;
static bool flushing;

bool policy_stand_in(const char *name, Address *address) {
    unsigned slot = GPOINTER_TO_UINT(g_hash_table_lookup(policy.slots, name));
    if (slot == 0) {
        slot = stand_ins_count(policy.names);
        if (slot == 0 || !stand_ins_write(policy.names, slot, name))
            return false;
        g_hash_table_insert(policy.slots, g_strdup(name), GUINT_TO_POINTER(slot));
    }
    *address = stand_in_address(&policy.stand_ins, slot);
    return true;
}

static bool policy_load(Wire *message, GError **error) {
    const char *range = dict_string(message->body, "stand-ins");
    g_clear_pointer(&policy.rules, g_array_unref);
    policy.rules = rules_from_plan(message->body, error);
    policy.netns = dict_number(message->body, "netns");
    if (!policy.rules)
        return false;
    if (policy.slots)
        return true;
    policy.names = wire_take_fd(message, "names");
    if (policy.names < 0 || !range || !range_parse(range, &policy.stand_ins))
        return error_set(error, ERROR_INVALID, "it has no stand-ins");
    policy.slots = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned slot = stand_ins_count(policy.names); slot-- > 1;) {
        char *name = stand_ins_read(policy.names, slot);
        if (name)
            g_hash_table_insert(policy.slots, name, GUINT_TO_POINTER(slot));
    }
    return true;
}

static void backlog_send(void) {
    while (backlog.length > 0 && wire_send(connection, "egress", 0, g_queue_peek_head(&backlog), NULL))
        g_variant_unref(g_queue_pop_head(&backlog));
    if (backlog.length == 0 && lost > 0 &&
        wire_send(connection, "lost", 0, dict_new("count", value_number(lost), NULL), NULL))
        lost = 0;
}

static void backlog_flush(void *unused) {
    while (backlog.length > 0 || lost > 0) {
        fiber_sleep(connection < 0 ? RECONNECT_DELAY : 5 * MSEC);
        backlog_send();
    }
    flushing = false;
}

void daemon_report(const Egress *egress) {
    g_autofree char *address = egress->address ? address_format(egress->address) : NULL;
    if (backlog.length >= BACKLOG_LIMIT)
        lost++;
    else
        g_queue_push_tail(&backlog, g_variant_ref_sink(dict_new(
                                        "verdict", value_text(egress->verdict), "reason", value_text(egress->reason),
                                        "protocol", value_text(egress->protocol), "host", value_text(egress->host),
                                        "port", value_number(egress->port), "address", value_text(address), "detail",
                                        value_text(egress->detail), NULL)));
    backlog_send();
    if (backlog.length > 0 && !flushing) {
        flushing = true;
        fiber_spawn(backlog_flush, NULL);
    }
}

static guint64 traffic;
static bool counting;

static void traffic_report(void *unused) {
    while (traffic > 0) {
        if (wire_send(connection, "traffic", 0, dict_new("bytes", value_number(traffic), NULL), NULL))
            traffic = 0;
        fiber_sleep(SECONDS);
    }
    counting = false;
}

void daemon_count_traffic(size_t bytes) {
    traffic += bytes;
    if (traffic > 0 && !counting) {
        counting = true;
        fiber_spawn(traffic_report, NULL);
    }
}

static void (*on_ready)(void);

static void daemon_listen(void) {
    for (;;) {
        fiber_wait_fd(connection, POLLIN, DEADLINE_NEVER);
        g_autoptr(Wire) message = wire_receive(connection);
        g_autoptr(GError) error = NULL;
        if (!message && errno != EAGAIN)
            return;
        if (!message || !wire_is(message, "policy"))
            continue;
        if (!policy_load(message, &error)) {
            g_printerr("cannot use the policy: %s\n", error->message);
            _exit(EXIT_FAILURE);
        }
        if (on_ready)
            on_ready();
        on_ready = NULL;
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

void daemon_follow(void (*ready)(void)) {
    on_ready = ready;
    fiber_spawn(daemon_main, NULL);
}

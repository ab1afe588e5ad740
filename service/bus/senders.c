#include "service/bus/senders.h"

#include "common/base/fiber.h"
#include "service/bus/unread.h"
#include "units/systemd.h"

/* The bus never reuses a unique name, so an identity stays true. Forgetting one costs only a round trip. */
#define REMEMBERED_LIMIT 256
#define SENDERS_LIMIT 4096
/* dbus-daemon itself lets a connection wait for only as many replies. */
#define WAITING_PER_SENDER 128
#define WAITING_BYTES_PER_USER ((size_t)32 << 20)
#define MESSAGE_OVERHEAD ((size_t)1 << 10)
/* sd-bus repeats a path, interface or property that it doesn't know in its error. */
#define ECHO_LIMIT ((size_t)4 << 10)
#define INTROSPECTION_SIZE ((size_t)8 << 10)

typedef struct {
    sd_bus_message *message; /* the call, or the refusal that took its place */
    size_t charge;
} Waiting;

typedef struct {
    char *name;
    Caller caller;
    bool identified;
    GQueue waiting;
    bool busy;     /* its fiber runs; otherwise it is among the remembered */
    bool held_up;  /* for lack of room, so what waits is charged */
    bool released; /* the first that waits is back in sd-bus's queue */
    FiberCond passed;
} Sender;

static GHashTable *senders;
static GQueue remembered; /* the latest first */

static void sender_free(void *data) {
    Sender *sender = data;
    g_free(sender->name);
    g_clear_pointer(&sender->caller.groups, g_variant_unref);
    g_free(sender);
}

static Receiver sender_receiver(const Sender *sender) {
    return (Receiver){sender->name, sender->caller.uid};
}

/* The bus recorded these when the caller connected, so no PID is involved. */
static bool sender_identify(Sender *sender, GError **error) {
    static const BusPeer driver = {"org.freedesktop.DBus", "/org/freedesktop/DBus", "org.freedesktop.DBus",
                                   LANE_IDENTITY};
    g_autoptr(GVariant) reply =
        bus_call(&driver, "GetConnectionCredentials", g_variant_new("(s)", sender->name), NULL, error);
    g_autoptr(GVariant) credentials = reply ? g_variant_get_child_value(reply, 0) : NULL;
    if (!credentials)
        return false;
    sender->caller.groups = g_variant_lookup_value(credentials, "UnixGroupIDs", G_VARIANT_TYPE("au"));
    sender->identified = g_variant_lookup(credentials, "UnixUserID", "u", &sender->caller.uid);
    if (!sender->identified)
        return error_set(error, ERROR_DENIED, "the bus doesn't know who you are");
    return true;
}

static size_t *waiting_bytes_of(uid_t uid) {
    static GHashTable *waiting_bytes;
    return user_table_ensure(&waiting_bytes, uid, &(size_t){0}, sizeof(size_t));
}

static void waiting_remove_first(Sender *sender) {
    g_autofree Waiting *waiting = g_queue_pop_head(&sender->waiting);
    if (waiting->charge > 0)
        *waiting_bytes_of(sender->caller.uid) -= waiting->charge;
    sd_bus_message_unref(waiting->message);
}

/* A call that is too much to keep gives way to its refusal, which is small. */
static void waiting_charge(void *data, void *sender) {
    Waiting *waiting = data;
    uid_t uid = ((Sender *)sender)->caller.uid;
    size_t *bytes = waiting_bytes_of(uid);
    g_autoptr(GError) error = NULL;
    if (*bytes >= WAITING_BYTES_PER_USER)
        unread_refuse(uid, &error);
    g_autoptr(GVariant) body = error ? NULL : bus_read(waiting->message, NULL, &error);
    if (body) {
        waiting->charge =
            MESSAGE_OVERHEAD + strlen(sd_bus_message_get_path(waiting->message)) + g_variant_get_size(body);
        *bytes += waiting->charge;
        return;
    }
    g_autoptr(sd_bus_message) call = g_steal_pointer(&waiting->message);
    sd_bus_message_new_method_errorf(call, &waiting->message, bus_error_name(error), "%s", error->message);
}

static void sender_release_first(Sender *sender) {
    Receiver receiver = sender_receiver(sender);
    if (!sender->held_up && !unread_has_room(receiver, 0, 0)) {
        sender->held_up = true;
        g_queue_foreach(&sender->waiting, waiting_charge, sender);
    }
    unread_await_room(receiver, 0, 0, DEADLINE_NEVER);
    sd_bus_message *message = ((Waiting *)g_queue_peek_head(&sender->waiting))->message;
    if (message && sd_bus_message_is_method_error(message, NULL) > 0) {
        unread_add(receiver, 0, 0);
        sd_bus_send(NULL, message, NULL);
    } else if (message) {
        sender->released = sd_bus_enqueue_for_read(sd_bus_message_get_bus(message), message) >= 0;
    }
    while (sender->released)
        fiber_cond_wait(&sender->passed, DEADLINE_NEVER);
    waiting_remove_first(sender);
}

static void sender_main(void *data) {
    Sender *sender = data;
    g_autoptr(GError) error = NULL;
    if (!sender->identified && !sender_identify(sender, &error)) {
        for (; sender->waiting.length > 0; waiting_remove_first(sender))
            sd_bus_reply_method_errorf(((Waiting *)g_queue_peek_head(&sender->waiting))->message, bus_error_name(error),
                                       "%s", error->message);
        g_hash_table_remove(senders, sender->name);
        return;
    }
    while (sender->waiting.length > 0)
        sender_release_first(sender);
    sender->busy = sender->held_up = false;
    g_queue_push_head(&remembered, sender);
    if (remembered.length > REMEMBERED_LIMIT)
        g_hash_table_remove(senders, ((Sender *)g_queue_pop_tail(&remembered))->name);
}

static int call_hold(Sender *sender, sd_bus_message *call, sd_bus_error *refusal) {
    /* Calls that want no reply leave room for those that do. So dbus-daemon refuses before we must, since our refusal
     * might go unread too. */
    unsigned most = sd_bus_message_get_expect_reply(call) > 0 ? 2 * WAITING_PER_SENDER : WAITING_PER_SENDER;
    if (sender ? sender->waiting.length >= most : g_hash_table_size(senders) >= SENDERS_LIMIT)
        return sd_bus_error_set(refusal, SD_BUS_ERROR_LIMITS_EXCEEDED, "too many requests at once");
    if (!sender) {
        sender = g_new0(Sender, 1);
        sender->name = g_strdup(sd_bus_message_get_sender(call));
        g_hash_table_insert(senders, sender->name, sender);
    }
    if (!sender->busy) {
        g_queue_remove(&remembered, sender);
        fiber_spawn(sender_main, sender);
    }
    sender->busy = true;
    Waiting *waiting = g_memdup2(&(Waiting){sd_bus_message_ref(call)}, sizeof(Waiting));
    g_queue_push_tail(&sender->waiting, waiting);
    if (sender->held_up)
        waiting_charge(waiting, sender);
    return 1;
}

static size_t call_echo_size(sd_bus_message *call) {
    size_t size = strlen(sd_bus_message_get_path(call));
    const char *name = NULL;
    if (sd_bus_message_is_method_call(call, "org.freedesktop.DBus.Properties", NULL) > 0)
        for (int i = 0; i < 2 && sd_bus_message_read_basic(call, 's', &name) > 0; i++)
            size += strlen(name);
    return size;
}

/* Counts the answer that sd-bus or the gate may give on the spot. */
static int call_pass(const Sender *sender, sd_bus_message *call, sd_bus_error *refusal) {
    size_t echo = call_echo_size(call);
    bool introspects = sd_bus_message_is_method_call(call, NULL, "Introspect") > 0;
    if (sd_bus_message_get_expect_reply(call) > 0)
        unread_add(sender_receiver(sender), MIN(echo, ECHO_LIMIT) + (introspects ? INTROSPECTION_SIZE : 0), 0);
    return echo <= ECHO_LIMIT ? 0
                              : sd_bus_error_set(refusal, SD_BUS_ERROR_LIMITS_EXCEEDED, "a name is longer than 4 KiB");
}

static int message_filter(sd_bus_message *message, void *unused, sd_bus_error *refusal) {
    if (sd_bus_message_is_method_call(message, NULL, NULL) <= 0)
        return 0;
    Sender *sender = g_hash_table_lookup(senders, sd_bus_message_get_sender(message));
    if (sender && sender->released && ((Waiting *)g_queue_peek_head(&sender->waiting))->message == message) {
        sender->released = false;
        fiber_cond_broadcast(&sender->passed);
    } else if (!sender || sender->busy || !unread_has_room(sender_receiver(sender), 0, 0)) {
        return call_hold(sender, message, refusal);
    }
    return call_pass(sender, message, refusal);
}

const Caller *senders_caller(sd_bus_message *call) {
    return &((Sender *)g_hash_table_lookup(senders, sd_bus_message_get_sender(call)))->caller;
}

bool senders_watch(sd_bus *bus, GError **error) {
    senders = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, sender_free);
    int r = sd_bus_add_filter(bus, NULL, message_filter, NULL);
    if (r < 0)
        return error_set(error, ERROR_FAILED, "cannot watch the bus: %s", strerror(-r));
    return true;
}

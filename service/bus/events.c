#include "service/bus/events.h"

#include "service/bus/unread.h"
#include "service/model/audit.h"

#define SUBSCRIBERS_PER_USER 64
/* Messages that wait in our own memory, if the bus itself is behind. */
#define UNSENT_LIMIT 256

typedef struct {
    uid_t uid;
    char *name;
    GStrv events; /* empty for all */
    sd_bus_track *track;
    guint64 missed; /* while there are any, it is sent nothing */
} Subscriber;

static GQueue subscribers;

static Subscriber *subscriber_find(const char *name) {
    for (GList *link = subscribers.head; link; link = link->next)
        if (str_equal(((Subscriber *)link->data)->name, name))
            return link->data;
    return NULL;
}

static int subscriber_drop(sd_bus_track *track, void *data) {
    Subscriber *subscriber = data;
    g_queue_remove(&subscribers, subscriber);
    sd_bus_track_unref(subscriber->track);
    g_free(subscriber->name);
    g_strfreev(subscriber->events);
    g_free(subscriber);
    return 1;
}

static bool signal_send(const Subscriber *subscriber, const char *event, GVariant *fields) {
    sd_bus *bus = sd_bus_track_get_bus(subscriber->track);
    g_autoptr(sd_bus_message) signal = NULL;
    uint64_t unsent = 0;
    Receiver receiver = {subscriber->name, subscriber->uid};
    bool sent = !unread_is_behind(receiver) && sd_bus_get_n_queued_write(bus, &unsent) >= 0 && unsent < UNSENT_LIMIT &&
                sd_bus_message_new_signal(bus, &signal, BUS_MANAGER_PATH, BUS_MANAGER, "Event") >= 0 &&
                sd_bus_message_set_destination(signal, subscriber->name) >= 0 &&
                bus_append(signal, g_variant_new("(s@a{sv})", event, fields), NULL) >= 0 &&
                sd_bus_send(NULL, signal, NULL) >= 0;
    if (sent)
        unread_add(receiver, g_variant_get_size(fields), 0);
    return sent;
}

static bool loss_report(const Subscriber *subscriber) {
    g_autoptr(GVariant) fields = g_variant_ref_sink(
        dict_new("name", value_text(""), "id", value_text(""), "count", value_number(subscriber->missed), "reason",
                 value_text("unread"), "message", value_text("this connection fell behind, and missed events"), NULL));
    return signal_send(subscriber, "lost", fields);
}

/* Lasts until the subscriber has caught up or gone. It may go during any wait, so it is held by name. */
static void loss_main(void *data) {
    g_autofree char *name = data;
    Subscriber *subscriber = NULL;
    while ((subscriber = subscriber_find(name)) && !loss_report(subscriber))
        fiber_sleep(1 * SECONDS);
    if (subscriber)
        subscriber->missed = 0;
}

static void subscriber_tell(Subscriber *subscriber, const char *event, GVariant *fields) {
    if (subscriber->missed == 0 && signal_send(subscriber, event, fields))
        return;
    if (subscriber->missed++ == 0)
        fiber_spawn(loss_main, g_strdup(subscriber->name));
}

static void event_send(uid_t owner, const char *event, GVariant *fields) {
    for (GList *link = subscribers.head; link; link = link->next) {
        Subscriber *subscriber = link->data;
        if (subscriber->uid == owner &&
            (!subscriber->events[0] || g_strv_contains((const char *const *)subscriber->events, event)))
            subscriber_tell(subscriber, event, fields);
    }
}

static bool events_check(char **events, GError **error) {
    for (; *events; events++)
        if (!str_equal(*events, STATE_EVENT) && !audit_check_events(STRV(*events), error))
            return false;
    return true;
}

bool events_subscribe(const Call *call, GError **error) {
    const char *sender = sd_bus_message_get_sender(call->message);
    g_auto(GStrv) events = dict_strings(call->options, "events");
    Subscriber *subscriber = subscriber_find(sender);
    unsigned count = 0;
    if (!events_check(events, error))
        return false;
    if (subscriber) {
        g_strfreev(subscriber->events);
        subscriber->events = g_steal_pointer(&events);
        return true;
    }
    for (GList *link = subscribers.head; link; link = link->next)
        count += ((Subscriber *)link->data)->uid == call->caller.uid;
    if (count >= SUBSCRIBERS_PER_USER)
        return error_set(error, ERROR_LIMIT, "%d of your programs follow events already", SUBSCRIBERS_PER_USER);
    subscriber =
        g_memdup2(&(Subscriber){call->caller.uid, g_strdup(sender), g_steal_pointer(&events)}, sizeof(Subscriber));
    g_queue_push_tail(&subscribers, subscriber);
    audit_listener = event_send;
    int r = sd_bus_track_new(sd_bus_message_get_bus(call->message), &subscriber->track, subscriber_drop, subscriber);
    if (r >= 0 && (r = sd_bus_track_add_name(subscriber->track, sender)) >= 0)
        return true;
    subscriber_drop(NULL, subscriber);
    return error_set(error, ERROR_FAILED, "cannot follow your connection: %s", strerror(-r));
}

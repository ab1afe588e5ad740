#include "service/bus/events.h"

#include "service/audit.h"

#define SUBSCRIBERS_PER_USER 64

typedef struct {
    uid_t uid;
    char *name;
    GStrv events; /* empty for all */
    sd_bus_track *track;
} Subscriber;

static GQueue subscribers;

static int subscriber_drop(sd_bus_track *track, void *data) {
    Subscriber *subscriber = data;
    g_queue_remove(&subscribers, subscriber);
    sd_bus_track_unref(subscriber->track);
    g_free(subscriber->name);
    g_strfreev(subscriber->events);
    g_free(subscriber);
    return 1;
}

static void event_send(uid_t owner, const char *event, GVariant *fields) {
    for (GList *link = subscribers.head; link; link = link->next) {
        const Subscriber *subscriber = link->data;
        g_autoptr(sd_bus_message) signal = NULL;
        if (subscriber->uid == owner &&
            (!subscriber->events[0] || g_strv_contains((const char *const *)subscriber->events, event)) &&
            sd_bus_message_new_signal(sd_bus_track_get_bus(subscriber->track), &signal, BUS_MANAGER_PATH, BUS_MANAGER,
                                      "Event") >= 0 &&
            sd_bus_message_set_destination(signal, subscriber->name) >= 0 &&
            bus_append(signal, g_variant_new("(s@a{sv})", event, fields), NULL) >= 0)
            sd_bus_send(NULL, signal, NULL);
    }
}

bool events_subscribe(const Call *call, GError **error) {
    const char *sender = sd_bus_message_get_sender(call->message);
    g_auto(GStrv) events = dict_strings(call->options, "events");
    unsigned count = 0;
    if (!audit_check_events((const char *const *)events, error))
        return false;
    for (GList *link = subscribers.head; link; link = link->next) {
        Subscriber *subscriber = link->data;
        count += subscriber->uid == call->caller.uid;
        if (str_equal(subscriber->name, sender)) {
            g_strfreev(subscriber->events);
            subscriber->events = g_steal_pointer(&events);
            return true;
        }
    }
    if (count >= SUBSCRIBERS_PER_USER)
        return error_set(error, ERROR_LIMIT, "%d of your programs follow events already", SUBSCRIBERS_PER_USER);
    Subscriber *subscriber =
        g_memdup2(&(Subscriber){call->caller.uid, g_strdup(sender), g_steal_pointer(&events)}, sizeof(Subscriber));
    g_queue_push_tail(&subscribers, subscriber);
    audit_listener = event_send;
    int r = sd_bus_track_new(sd_bus_message_get_bus(call->message), &subscriber->track, subscriber_drop, subscriber);
    if (r >= 0 && (r = sd_bus_track_add_name(subscriber->track, sender)) >= 0)
        return true;
    subscriber_drop(NULL, subscriber);
    return error_set(error, ERROR_FAILED, "cannot follow your connection: %s", strerror(-r));
}

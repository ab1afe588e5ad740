#include "helpers/notify/desktop.h"

#define OWN_NAME "org.sandboxd.Notify1"
#define SERVER "org.freedesktop.Notifications"
#define SERVER_PATH "/org/freedesktop/Notifications"
#define BROKER "org.freedesktop.DBus"
#define BROKER_PATH "/org/freedesktop/DBus"
#define OWNER_MATCH "type='signal',sender='" BROKER "',member='NameOwnerChanged',arg0='" SERVER "'"
/* A server that hangs still shows what it was sent when it recovers, so its late answer is needed. */
#define REPLY_TIMEOUT (3600 * SECONDS)

static sd_bus *bus;
static const DesktopEvents *events;
static sd_bus_slot *listening;
static struct {
    char *name; /* its unique one, so that an ID never goes to another server */
    sd_bus_slot *inquiry;
    GStrv capabilities;
    bool ready;
} server;

static int on_capabilities(sd_bus_message *reply, void *data, sd_bus_error *unused) {
    if (!sd_bus_message_is_method_error(reply, NULL))
        sd_bus_message_read_strv(reply, &server.capabilities);
    server.ready = true;
    return 0;
}

/* Anybody on the bus can send us a signal, so one is only a reason to ask who has the name. */
static int on_new_owner(sd_bus_message *signal, void *data, sd_bus_error *unused) {
    g_autoptr(sd_bus_message) reply = NULL;
    const char *name = NULL;
    if (sd_bus_call_method(bus, BROKER, BROKER_PATH, BROKER, "GetNameOwner", NULL, &reply, "s", SERVER) >= 0)
        sd_bus_message_read(reply, "s", &name);
    if (str_equal(name, server.name))
        return 0;
    events->leaving();
    g_free(server.name);
    g_strfreev(server.capabilities);
    sd_bus_slot_unref(server.inquiry);
    server = (typeof(server)){.name = g_strdup(name)};
    if (name)
        sd_bus_call_method_async(bus, &server.inquiry, name, SERVER_PATH, SERVER, "GetCapabilities", on_capabilities,
                                 NULL, NULL);
    return 0;
}

static int on_signal(sd_bus_message *signal, void *data, sd_bus_error *unused) {
    guint32 id = 0;
    const char *action = NULL;
    if (!server.name || !str_equal(sd_bus_message_get_sender(signal), server.name) ||
        sd_bus_message_read(signal, "u", &id) <= 0 || id == 0)
        return 0;
    if (sd_bus_message_is_signal(signal, SERVER, "NotificationClosed"))
        events->closed(id);
    else if (sd_bus_message_is_signal(signal, SERVER, "ActionInvoked") && sd_bus_message_read(signal, "s", &action) > 0)
        events->pressed(id, action);
    return 0;
}

int desktop_connect(const DesktopEvents *handlers, GError **error) {
    events = handlers;
    int r = sd_bus_open_user(&bus);
    if (r >= 0)
        r = sd_bus_request_name(bus, OWN_NAME, 0);
    if (r >= 0)
        r = sd_bus_add_match(bus, NULL, OWNER_MATCH, on_new_owner, NULL);
    if (r >= 0)
        r = sd_bus_set_method_call_timeout(bus, REPLY_TIMEOUT);
    if (r == -EEXIST)
        error_format(error, ERROR_CONFLICT, "it runs already in this session");
    else if (r < 0)
        error_format(error, ERROR_UNSUPPORTED, "cannot reach the session bus: %s; use `sandboxctl requests --follow`",
                     strerror(-r));
    else
        on_new_owner(NULL, NULL, NULL);
    return r < 0 ? -1 : sd_bus_get_fd(bus);
}

int desktop_process(void) {
    int count = 0;
    int r = 0;
    while ((r = sd_bus_flush(bus)) >= 0 && (r = sd_bus_process(bus, NULL)) > 0)
        count++;
    return r < 0 ? -1 : count;
}

void desktop_listen(bool wanted) {
    if (!wanted)
        listening = sd_bus_slot_unref(listening);
    else if (!listening)
        sd_bus_match_signal(bus, &listening, NULL, SERVER_PATH, SERVER, NULL, on_signal, NULL);
}

bool desktop_is_ready(void) {
    return server.ready;
}

bool desktop_can(const char *capability) {
    return server.capabilities && g_strv_contains((const char *const *)server.capabilities, capability);
}

void desktop_summon(void) {
    if (!server.name)
        sd_bus_call_method_async(bus, NULL, BROKER, BROKER_PATH, BROKER, "StartServiceByName", NULL, NULL, "su", SERVER,
                                 0);
}

bool desktop_show(const Notification *notification, sd_bus_slot **slot, sd_bus_message_handler_t on_reply, void *data) {
    g_autoptr(sd_bus_message) call = NULL;
    g_autofree char *body =
        desktop_can("body-markup") ? g_markup_escape_text(notification->body, -1) : g_strdup(notification->body);
    return server.name && sd_bus_message_new_method_call(bus, &call, server.name, SERVER_PATH, SERVER, "Notify") >= 0 &&
           sd_bus_message_append(call, "susss", "sandboxd", 0, "dialog-question", notification->summary, body) >= 0 &&
           sd_bus_message_append_strv(call, (char **)notification->actions) >= 0 &&
           sd_bus_message_append(call, "a{sv}i", 1, "category", "s", "network", notification->milliseconds) >= 0 &&
           sd_bus_call_async(bus, slot, call, on_reply, data, 0) >= 0;
}

void desktop_close(guint32 id) {
    if (server.name)
        sd_bus_call_method_async(bus, NULL, server.name, SERVER_PATH, SERVER, "CloseNotification", NULL, NULL, "u", id);
}

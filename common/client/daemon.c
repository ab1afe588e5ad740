#include "common/client/daemon.h"

#include "common/client/print.h"

#include <poll.h>

/* The daemon has deadlines of its own; this covers deleting a huge home, or a person typing a password. */
#define CALL_TIMEOUT (3600 * SECONDS)

static sd_bus *bus;

void daemon_disconnect(void) {
    bus = sd_bus_flush_close_unref(bus);
}

static void failure_explain(const sd_bus_error *failure, GError **error) {
    if (sd_bus_error_has_names(failure, SD_BUS_ERROR_SERVICE_UNKNOWN, SD_BUS_ERROR_NAME_HAS_NO_OWNER))
        error_format(error, ERROR_UNSUPPORTED, "the sandboxd service is not installed on this machine");
    else if (sd_bus_error_has_name(failure, SD_BUS_ERROR_UNKNOWN_OBJECT))
        error_format(error, ERROR_NOT_FOUND, "the sandbox has been removed");
    else if (g_str_has_prefix(failure->name, "org.sandboxd."))
        bus_error_take(failure, error);
    else
        error_format(error, ERROR_FAILED, "sandboxd does not answer (%s); see `systemctl status sandboxd`",
                     failure->message ? failure->message : failure->name);
}

void (*daemon_meanwhile)(void);
int (*daemon_caller)(sd_bus *bus, sd_bus_message *request, sd_bus_message **reply);

static int reply_keep(sd_bus_message *message, void *reply, sd_bus_error *unused) {
    *(sd_bus_message **)reply = sd_bus_message_ref(message);
    return 0;
}

int daemon_send(sd_bus_message *request, sd_bus_slot **slot, sd_bus_message **reply) {
    return sd_bus_call_async(bus, slot, request, reply_keep, reply, CALL_TIMEOUT);
}

static int call_meanwhile(sd_bus_message *request, sd_bus_message **reply) {
    void (*meanwhile)(void) = daemon_meanwhile;
    g_autoptr(sd_bus_slot) slot = NULL;
    daemon_meanwhile = NULL;
    int r = daemon_send(request, &slot, reply);
    while (r >= 0 && !*reply)
        if ((r = sd_bus_process(bus, NULL)) == 0 && sd_bus_wait(bus, 200 * MSEC) == 0)
            meanwhile();
    return r;
}

static int request_call(sd_bus_message *request, sd_bus_error *failure, sd_bus_message **reply) {
    if (!daemon_caller && !daemon_meanwhile)
        return sd_bus_call(bus, request, CALL_TIMEOUT, failure, reply);
    int r = daemon_caller ? daemon_caller(bus, request, reply) : call_meanwhile(request, reply);
    return r < 0 ? sd_bus_error_set_errno(failure, r) : sd_bus_error_copy(failure, sd_bus_message_get_error(*reply));
}

GVariant *daemon_call(const char *path, const char *interface, const char *method, GVariant *first, GVariant *options,
                      Fds *fds, GError **error) {
    GVariant *members[] = {first, options ? options : dict_new(NULL)};
    g_autoptr(GVariant) arguments = g_variant_ref_sink(g_variant_new_tuple(members + !first, first ? 2 : 1));
    g_autoptr(sd_bus_message) request = NULL;
    g_autoptr(sd_bus_message) reply = NULL;
    g_auto(sd_bus_error) failure = SD_BUS_ERROR_NULL;
    int r = bus ? 0 : sd_bus_open_system(&bus);
    if (r >= 0)
        r = sd_bus_message_new_method_call(bus, &request, BUS_NAME, path, interface, method);
    if (r >= 0)
        r = sd_bus_message_set_allow_interactive_authorization(request, isatty(STDERR_FILENO));
    if (r >= 0)
        r = bus_append(request, arguments, NULL);
    if (r < 0) {
        error_format(error, ERROR_UNSUPPORTED,
                     "cannot reach the system bus: %s; sandboxd needs systemd and D-Bus, and cannot be used "
                     "from inside a sandbox",
                     strerror(-r));
        return NULL;
    }
    if (request_call(request, &failure, &reply) < 0) {
        failure_explain(&failure, error);
        return NULL;
    }
    g_autoptr(GVariant) results = bus_read(reply, fds, error);
    size_t count = results ? g_variant_n_children(results) : 0;
    return count > 0 ? g_variant_get_child_value(results, count - 1) : g_steal_pointer(&results);
}

GVariant *manager_call(const char *method, GVariant *first, GVariant *options, Fds *fds, GError **error) {
    return daemon_call(BUS_MANAGER_PATH, BUS_MANAGER, method, first, options, fds, error);
}

GVariant *sandbox_call(GVariant *sandbox, const char *method, GVariant *first, GVariant *options, Fds *fds,
                       GError **error) {
    GVariant *reply = daemon_call(dict_string(sandbox, "path"), BUS_SANDBOX, method, first, options, fds, error);
    /* Whichever verb runs a command may be the first after a pause, for which a checkpoint could not be taken. */
    if (str_equal(method, "Exec"))
        print_notices(reply);
    return reply;
}

bool workspace_is_missing(GVariant *sandbox) {
    const char *workspace = dict_string(sandbox, "workspace");
    return workspace && *workspace && access(workspace, F_OK) < 0 && errno == ENOENT;
}

GPtrArray *strays_find(void) {
    GVariant *options = dict_new("keys", value_texts(STRV("name", "workspace", "ephemeral")), NULL);
    g_autoptr(GVariant) list = manager_call("List", NULL, options, NULL, NULL);
    g_autoptr(GPtrArray) sandboxes = dicts_unpack(list);
    GPtrArray *names = list_new();
    for (unsigned i = 0; i < sandboxes->len; i++)
        if (!dict_flag(sandboxes->pdata[i], "ephemeral") && workspace_is_missing(sandboxes->pdata[i]))
            list_add(names, dict_string(sandboxes->pdata[i], "name"));
    return names;
}

/* A folder without a sandbox may be where one's workspace has gone. */
static void strays_mention(GError **error) {
    g_autoptr(GPtrArray) strays = strays_find();
    if (strays->len == 0)
        return;
    g_autofree char *names = g_strjoinv(", ", (char **)list_strv(strays));
    g_autoptr(GError) plain = g_steal_pointer(error);
    error_format(error, ERROR_NOT_FOUND,
                 "%s. The workspace is gone for: %s; `sandboxctl set %s --workspace DIR` follows a move",
                 plain->message, names, strays->len == 1 ? names : "NAME");
}

static GVariant *find_call(const char *name, const char *const *keys, GError **error) {
    GVariant *options = dict_new("directory", value_directory(), "keys", value_texts(keys), NULL);
    GVariant *sandbox = manager_call("Find", value_text(name ? name : ""), options, NULL, error);
    if (!name && error && *error && (*error)->code == ERROR_NOT_FOUND)
        strays_mention(error);
    return sandbox;
}

GVariant *sandbox_find(const char *name, GError **error) {
    return find_call(name, NULL, error);
}

GVariant *sandbox_find_briefly(const char *name, GError **error) {
    return find_call(name, STRV("name", "path", "state", "operation", "ephemeral", "search-path"), error);
}

GVariant *sandbox_set(GVariant *sandbox, GVariant *options, GError **error) {
    g_autoptr(GVariant) held = g_variant_ref_sink(options);
    bool reads_env = dict_has(held, "allow") || dict_has(held, "ssh-key") || dict_has(held, "template");
    GVariant *env = reads_env ? value_environment() : NULL;
    GVariant *reply = sandbox_call(sandbox, "Set", NULL, dict_with(held, "caller-env", env, NULL), NULL, error);
    print_notices(reply);
    return reply;
}

static GStrv subscribed;
static bool signalled;
static bool restarted;

static int on_event(sd_bus_message *message, void *data, sd_bus_error *unused) {
    signalled = true;
    return 0;
}

/* Not when it goes away: asking would start a daemon that an administrator has stopped. */
static int on_new_owner(sd_bus_message *message, void *data, sd_bus_error *unused) {
    const char *owner = NULL;
    restarted = sd_bus_message_read(message, "sss", NULL, NULL, &owner) >= 0 && *owner;
    return 0;
}

static bool subscription_send(GError **error) {
    g_autoptr(GVariant) reply = manager_call(
        "Subscribe", NULL, dict_new("events", value_texts((const char *const *)subscribed), NULL), NULL, error);
    return reply != NULL;
}

bool daemon_subscribe(const char *const *events, GError **error) {
    subscribed = g_strdupv((char **)events);
    if (!subscription_send(error))
        return false;
    int r = sd_bus_match_signal(bus, NULL, BUS_NAME, BUS_MANAGER_PATH, BUS_MANAGER, "Event", on_event, NULL);
    if (r >= 0)
        r = sd_bus_add_match(
            bus, NULL, "type='signal',sender='org.freedesktop.DBus',member='NameOwnerChanged',arg0='" BUS_NAME "'",
            on_new_owner, NULL);
    if (r < 0)
        return error_set(error, ERROR_FAILED, "cannot follow the daemon's signals: %s", strerror(-r));
    return true;
}

bool daemon_await(int other, GError **error) {
    for (signalled = false;;) {
        int r = sd_bus_process(bus, NULL);
        struct pollfd fds[] = {{sd_bus_get_fd(bus), (short)sd_bus_get_events(bus)}, {other, POLLIN}};
        if (r < 0)
            return error_set(error, ERROR_FAILED, "the system bus is gone");
        if (r > 0)
            continue;
        bool again = restarted;
        restarted = false;
        /* If that fails, the daemon has gone again, and will be announced again. */
        if ((again && subscription_send(NULL)) || signalled || (poll(fds, 2, -1) > 0 && fds[1].revents))
            return true;
    }
}

GVariant *value_directory(void) {
    g_autofree char *directory = getcwd(NULL, 0);
    return value_bytes(directory);
}

GVariant *value_environment(void) {
    return value_bytes_list((const char *const *)environ);
}

bool volume_ensure(const char *name, GError **error) {
    g_autoptr(GError) failure = NULL;
    g_autoptr(GVariant) reply = manager_call("CreateVolume", value_text(name), NULL, NULL, &failure);
    if (!reply && failure->code != ERROR_CONFLICT)
        return error_move(error, &failure);
    return true;
}

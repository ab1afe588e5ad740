#include "common/client/daemon.h"

#include "common/client/print.h"

#include <poll.h>

/* The daemon has deadlines of its own; this covers deleting a huge home, or a person typing a password. */
#define CALL_TIMEOUT (3600 * SECONDS)
#define MEANWHILE_INTERVAL (200 * MSEC)
#define BRIEF_KEYS STRV("name", "path", "state", "operation", "ephemeral", "search-path")

static BusConnection *bus;
static char *daemon_name; /* the unique one, from its last reply */
static GStrv subscribed;
static bool signalled;
static bool restarted;

void (*daemon_meanwhile)(void);
BusMessage *(*daemon_caller)(BusConnection *bus, const BusCall *call, gint64 deadline);

void daemon_disconnect(void) {
    g_clear_pointer(&bus, connection_free);
}

static void signal_note(BusMessage *signal) {
    if (str_equal(signal->sender, daemon_name) && str_equal(signal->member, "Event"))
        signalled = true;
    if (!str_equal(signal->sender, BUS_DRIVER) || !str_equal(signal->member, "NameOwnerChanged") ||
        !str_equal(signal->signature, "sss"))
        return;
    g_autoptr(GVariant) names = bus_message_read(signal, NULL);
    const char *owner = "";
    if (names)
        g_variant_get_child(names, 2, "&s", &owner);
    /* Not when it goes away: asking would start a daemon that an administrator has stopped. */
    restarted = *owner;
}

/* reply is NULL if none came. */
static void failure_explain(BusMessage *reply, GError **error) {
    const char *name = reply ? reply->error_name : "";
    const char *broken = connection_failure(bus);
    g_autofree char *text = reply ? bus_message_explain(reply) : g_strdup(broken ? broken : strerror(ETIMEDOUT));
    if (g_strv_contains(STRV(BUS_DRIVER ".Error.ServiceUnknown", BUS_DRIVER ".Error.NameHasNoOwner"), name))
        error_format(error, ERROR_UNSUPPORTED, "the sandboxd service is not installed on this machine");
    else if (str_equal(name, BUS_DRIVER ".Error.UnknownObject"))
        error_format(error, ERROR_NOT_FOUND, "the sandbox has been removed");
    else if (g_str_has_prefix(name, "org.sandboxd."))
        error_format(error, bus_error_code(name), "%s", text);
    else
        error_format(error, ERROR_FAILED, "sandboxd does not answer (%s); see `systemctl status sandboxd`", text);
}

static BusMessage *call_await(const BusCall *call, gint64 deadline) {
    void (*meanwhile)(void) = daemon_meanwhile;
    daemon_meanwhile = NULL;
    guint32 serial = connection_send(bus, call);
    while (connection_awaits(bus, serial) && !deadline_passed(deadline)) {
        struct pollfd readable = {connection_fd(bus), POLLIN};
        if (poll(&readable, 1, deadline_timeout(meanwhile ? deadline_in(MEANWHILE_INTERVAL) : deadline)) > 0)
            connection_read(bus);
        else if (meanwhile)
            meanwhile();
    }
    return connection_take(bus, serial);
}

/* Returns the reply's tuple. */
static GVariant *call_make(const BusCall *call, Fds *fds, GError **error) {
    if (!bus && !(bus = connection_open(signal_note))) {
        error_format(error, ERROR_UNSUPPORTED,
                     "cannot reach the system bus: %s; sandboxd needs systemd and D-Bus, and cannot be used "
                     "from inside a sandbox",
                     strerror(errno));
        return NULL;
    }
    gint64 deadline = deadline_in(CALL_TIMEOUT);
    g_autoptr(BusMessage) reply = daemon_caller ? daemon_caller(bus, call, deadline) : call_await(call, deadline);
    if (!reply || reply->error_name) {
        failure_explain(reply, error);
        return NULL;
    }
    if (str_equal(call->destination, BUS_NAME))
        string_set(&daemon_name, reply->sender);
    GVariant *results = bus_message_read(reply, fds);
    if (!results)
        error_format(error, ERROR_FAILED, "the answer to %s is malformed", call->method);
    return results;
}

GVariant *daemon_call(const char *path, const char *interface, const char *method, GVariant *first, GVariant *options,
                      Fds *fds, GError **error) {
    GVariant *members[] = {first, options ? options : dict_new(NULL)};
    g_autoptr(GVariant) arguments = g_variant_ref_sink(g_variant_new_tuple(members + !first, first ? 2 : 1));
    if (!path || !g_variant_is_object_path(path)) {
        error_format(error, ERROR_NOT_FOUND, "there is no such object to call %s on", method);
        return NULL;
    }
    g_autoptr(GVariant) results =
        call_make(&(BusCall){BUS_NAME, path, interface, method, arguments, isatty(STDERR_FILENO)}, fds, error);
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
    return find_call(name, BRIEF_KEYS, error);
}

GVariant *sandbox_exec(const char *name, GVariant *argv, GVariant *options, Fds *fds, GError **error) {
    g_autoptr(GVariant) given = g_variant_ref_sink(options);
    options = dict_with(given, "name", value_text(name), "keys", value_texts(BRIEF_KEYS), NULL);
    GVariant *reply = manager_call("Exec", argv, options, fds, error);
    if (!name && error && error_is(*error, ERROR_NOT_FOUND))
        strays_mention(error);
    print_notices(reply);
    return reply;
}

GVariant *sandbox_set(GVariant *sandbox, GVariant *options, GError **error) {
    g_autoptr(GVariant) held = g_variant_ref_sink(options);
    bool reads_env = dict_has(held, "allow") || dict_has(held, "ssh-key") || dict_has(held, "template");
    GVariant *env = reads_env ? value_environment() : NULL;
    GVariant *reply = sandbox_call(sandbox, "Set", NULL, dict_with(held, "caller-env", env, NULL), NULL, error);
    print_notices(reply);
    return reply;
}

static bool subscription_send(GError **error) {
    g_autoptr(GVariant) reply = manager_call(
        "Subscribe", NULL, dict_new("events", value_texts((const char *const *)subscribed), NULL), NULL, error);
    return reply != NULL;
}

static bool match_add(const char *rule, GError **error) {
    g_autoptr(GVariant) arguments = g_variant_ref_sink(g_variant_new("(s)", rule));
    g_autoptr(GVariant) reply =
        call_make(&(BusCall){BUS_DRIVER, BUS_DRIVER_PATH, BUS_DRIVER, "AddMatch", arguments}, NULL, error);
    if (!reply)
        return error_prefix(error, "cannot follow the daemon's signals: ");
    return true;
}

/* Events are addressed to us, so they need no match. */
bool daemon_subscribe(const char *const *events, GError **error) {
    subscribed = g_strdupv((char **)events);
    if (!subscription_send(error))
        return false;
    return match_add("type='signal',sender='" BUS_DRIVER "',member='NameOwnerChanged',arg0='" BUS_NAME "'", error);
}

bool daemon_await(int other, GError **error) {
    for (;;) {
        if (connection_failure(bus))
            return error_set(error, ERROR_FAILED, "the system bus is gone");
        bool again = restarted;
        restarted = false;
        /* If that fails, the daemon has gone again, and will be announced again. */
        if ((again && subscription_send(NULL)) || signalled) {
            signalled = false;
            return true;
        }
        struct pollfd fds[] = {{connection_fd(bus), POLLIN}, {other, POLLIN}};
        if (restarted || poll(fds, 2, -1) <= 0)
            continue;
        if (fds[1].revents)
            return true;
        connection_read(bus);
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
    if (!reply && !error_is(failure, ERROR_CONFLICT))
        return error_move(error, &failure);
    return true;
}

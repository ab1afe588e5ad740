#include "units/systemd.h"

#include "common/base/fiber.h"

/* dbus-daemon refuses a connection's 129th pending call. Each kind of peer has a lane of its own, so that neither
 * a flood of callers nor a person at a password prompt can hold up systemd's. No user can fill a lane. */
#define CALLS_PER_LANE 30
#define CALL_TIMEOUT (25 * SECONDS)
#define PROMPT_TIMEOUT (300 * SECONDS)
#define JOB_TIMEOUT (90 * SECONDS)

static const BusPeer manager = {"org.freedesktop.systemd1", "/org/freedesktop/systemd1",
                                "org.freedesktop.systemd1.Manager"};
static sd_bus *bus;

typedef struct {
    sd_bus_message *reply;
    FiberCond answered;
} Call;

/* Registered before the job is asked for, since its result can be dispatched before the asking fiber runs again. */
typedef struct {
    const char *unit;
    GHashTable *results; /* job path to result */
    FiberCond changed;
} JobWatch;

static GQueue job_watches;

static int call_answered(sd_bus_message *reply, void *data, sd_bus_error *unused) {
    Call *call = data;
    call->reply = sd_bus_message_ref(reply);
    fiber_cond_broadcast(&call->answered);
    return 0;
}

static int call_await(sd_bus_message *request, Lane lane, sd_bus_message **reply) {
    static FiberPool lanes[LANES];
    gint64 timeout = lane == LANE_PROMPT ? PROMPT_TIMEOUT : CALL_TIMEOUT;
    if (!fiber_pool_take(&lanes[lane], CALLS_PER_LANE, deadline_in(CALL_TIMEOUT)))
        return -EBUSY;
    Call call = {0};
    g_autoptr(sd_bus_slot) slot = NULL;
    int r = sd_bus_call_async(bus, &slot, request, call_answered, &call, (uint64_t)timeout);
    while (r >= 0 && !call.reply)
        fiber_cond_wait(&call.answered, DEADLINE_NEVER); /* sd-bus itself answers at the timeout */
    fiber_pool_return(&lanes[lane]);
    *reply = call.reply;
    return r;
}

static GVariant *call_with(const BusPeer *peer, const char *method, GVariant *arguments, const Fds *fds,
                           sd_bus_error *remote, GError **error) {
    g_autoptr(GVariant) held = arguments ? g_variant_ref_sink(arguments) : NULL;
    g_autoptr(sd_bus_message) request = NULL;
    g_autoptr(sd_bus_message) reply = NULL;
    int r = sd_bus_message_new_method_call(bus, &request, peer->destination, peer->path, peer->interface, method);
    if (r >= 0)
        r = bus_append(request, held, fds);
    if (r >= 0)
        r = call_await(request, peer->lane, &reply);
    if (r < 0) {
        error_format(error, ERROR_FAILED, "cannot call %s: %s", peer->destination, strerror(-r));
        return NULL;
    }
    const sd_bus_error *failure = sd_bus_message_get_error(reply);
    if (failure) {
        sd_bus_error_copy(remote, failure);
        bus_error_take(failure, error);
        return NULL;
    }
    g_auto(Fds) unwanted = {0};
    return bus_read(reply, &unwanted, error);
}

GVariant *bus_call(const BusPeer *peer, const char *method, GVariant *arguments, sd_bus_error *remote, GError **error) {
    return call_with(peer, method, arguments, NULL, remote, error);
}

static int job_removed(sd_bus_message *message, void *data, sd_bus_error *unused) {
    const char *path = NULL;
    const char *unit = NULL;
    const char *result = NULL;
    /* The match keeps out other senders' broadcasts, but anybody can address a signal to us. systemd never does. */
    if (sd_bus_message_get_destination(message) ||
        sd_bus_message_read(message, "uoss", NULL, &path, &unit, &result) < 0)
        return 0;
    for (GList *link = job_watches.head; link; link = link->next) {
        JobWatch *watch = link->data;
        if (str_equal(watch->unit, unit)) {
            g_hash_table_insert(watch->results, g_strdup(path), g_strdup(result));
            fiber_cond_broadcast(&watch->changed);
        }
    }
    return 0;
}

bool systemd_init(sd_bus *connection, GError **error) {
    bus = connection;
    /* systemd signals the end of a job to whoever asked for it, so this needs no Subscribe(), which would make it
     * announce every change of every unit. */
    int r = sd_bus_match_signal(bus, NULL, manager.destination, manager.path, manager.interface, "JobRemoved",
                                job_removed, NULL);
    if (r < 0)
        return error_set(error, ERROR_FAILED, "cannot follow systemd's jobs: %s", strerror(-r));
    return true;
}

static bool job_run(const char *unit, const char *method, GVariant *arguments, const Fds *fds, sd_bus_error *remote,
                    GError **error) {
    g_autoptr(GHashTable) results = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    JobWatch watch = {.unit = unit, .results = results};
    const char *job = NULL;
    const char *result = NULL;
    g_queue_push_tail(&job_watches, &watch);
    g_autoptr(GVariant) reply = call_with(&manager, method, arguments, fds, remote, error);
    if (reply)
        g_variant_get(reply, "(&o)", &job);
    for (gint64 deadline = deadline_in(JOB_TIMEOUT); job && !(result = g_hash_table_lookup(results, job));)
        if (!fiber_cond_wait(&watch.changed, deadline))
            break;
    g_queue_remove(&job_watches, &watch);
    if (!reply)
        return error_prefix(error, "%s: ", unit);
    if (!str_equal(result, "done"))
        return error_set(error, ERROR_FAILED, "systemd's job for %s ended as '%s'; see `journalctl -u %s`", unit,
                         result ? result : "timeout", unit);
    return true;
}

Properties *properties_new(const char *description) {
    Properties *properties = g_variant_builder_new(G_VARIANT_TYPE("a(sv)"));
    properties_add(properties, "Description", "s", description);
    properties_add(properties, "CollectMode", "s", "inactive-or-failed");
    return properties;
}

void properties_add(Properties *properties, const char *name, const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_variant_builder_add(properties, "(sv)", name, g_variant_new_va(format, NULL, &args));
    va_end(args);
}

void properties_add_fixed(Properties *properties, const char *text) {
    g_autoptr(GVariant) dict = g_variant_ref_sink(g_variant_new_parsed(text));
    GVariantIter iter;
    const char *name = NULL;
    GVariant *value = NULL;
    g_variant_iter_init(&iter, dict);
    while (g_variant_iter_loop(&iter, "{&sv}", &name, &value))
        g_variant_builder_add(properties, "(sv)", name, value);
}

bool systemd_start(const char *unit, Properties *properties, const char *second, Properties *second_properties,
                   GError **error) {
    GVariantBuilder others;
    g_variant_builder_init(&others, G_VARIANT_TYPE("a(sa(sv))"));
    if (second)
        g_variant_builder_add(&others, "(sa(sv))", second, second_properties);
    return job_run(unit, "StartTransientUnit",
                   g_variant_new("(ssa(sv)a(sa(sv)))", unit, "replace", properties, &others), NULL, NULL, error);
}

bool systemd_start_with_input(const char *unit, Properties *properties, int input, GError **error) {
    g_auto(Fds) fds = {0};
    GVariant *handle = fds_copy(&fds, input);
    if (!handle)
        return error_errno(error, "cannot pass a descriptor to systemd");
    properties_add(properties, "StandardInputFileDescriptor", "@h", handle);
    return job_run(unit, "StartTransientUnit", g_variant_new("(ssa(sv)a(sa(sv)))", unit, "replace", properties, NULL),
                   &fds, NULL, error);
}

bool systemd_activate(const char *unit, GError **error) {
    return job_run(unit, "StartUnit", g_variant_new("(ss)", unit, "replace"), NULL, NULL, error);
}

bool systemd_stop(const char *unit, GError **error) {
    g_auto(sd_bus_error) remote = SD_BUS_ERROR_NULL;
    g_autoptr(GError) failure = NULL;
    if (job_run(unit, "StopUnit", g_variant_new("(ss)", unit, "replace"), NULL, &remote, &failure) ||
        sd_bus_error_has_name(&remote, "org.freedesktop.systemd1.NoSuchUnit"))
        return true;
    return error_move(error, &failure);
}

bool systemd_set(const char *unit, Properties *properties, GError **error) {
    g_autoptr(GVariant) reply =
        bus_call(&manager, "SetUnitProperties", g_variant_new("(sba(sv))", unit, true, properties), NULL, error);
    return reply != NULL;
}

GPtrArray *systemd_list(const char *pattern) {
    g_autoptr(GVariant) reply =
        bus_call(&manager, "ListUnitsByPatterns", g_variant_new_parsed("(@as [], [%s])", pattern), NULL, NULL);
    g_autoptr(GVariant) units = reply ? g_variant_get_child_value(reply, 0) : NULL;
    GPtrArray *names = list_new();
    for (size_t i = 0; units && i < g_variant_n_children(units); i++) {
        g_autoptr(GVariant) unit = g_variant_get_child_value(units, i);
        char *name = NULL;
        g_variant_get_child(unit, 0, "s", &name);
        g_ptr_array_add(names, name);
    }
    return names;
}

void systemd_kill(const char *unit, int signal) {
    g_autoptr(GVariant) reply = bus_call(&manager, "KillUnit", g_variant_new("(ssi)", unit, "all", signal), NULL, NULL);
}

GVariant *systemd_get(const char *unit, const char *interface, const char *property, GError **error) {
    g_autofree char *path = NULL;
    GVariant *value = NULL;
    if (unit)
        sd_bus_path_encode("/org/freedesktop/systemd1/unit", unit, &path);
    BusPeer peer = {manager.destination, unit ? path : manager.path, "org.freedesktop.DBus.Properties"};
    g_autofree char *full = g_strconcat("org.freedesktop.systemd1.", interface, NULL);
    g_autoptr(GVariant) reply = bus_call(&peer, "Get", g_variant_new("(ss)", full, property), NULL, error);
    if (reply)
        g_variant_get(reply, "(v)", &value);
    return value;
}

#include "service/backend/gvisor/gvisor.h"

#include "service/backend/guest/guest.h"
#include "service/backend/namespaces/cgroup.h"
#include "service/backend/namespaces/commands.h"
#include "service/backend/namespaces/namespaces.h"

#define START_SECONDS 60
/* For init's own answer that the time is up. */
#define PATIENCE ((START_SECONDS + 10) * SECONDS)
/* Longer than the guest gives its commands. */
#define SHUTDOWN_PATIENCE (15 * SECONDS)
#define SHUTDOWN_INTERVAL (5 * MSEC)
/* Each of the guest's processes is several tasks of the host's, and runsc has its own. */
#define HOST_TASKS_EACH 4
#define RUNSC_TASKS 512

/* The guest counts its own tasks. */
static bool can_limit(Setting setting) {
    return setting == SETTING_TASKS || cgroup_can_limit(setting);
}

static bool has_limit(const Sandbox *sandbox, Setting setting) {
    return setting == SETTING_TASKS || cgroup_has_limit(sandbox, setting);
}

static UnitLimits limits_for_runsc(const UnitLimits *limits) {
    UnitLimits outer = *limits;
    if (outer.tasks != QUANTITY_NONE)
        outer.tasks = outer.tasks * HOST_TASKS_EACH + RUNSC_TASKS;
    return outer;
}

static GVariant *limits_for_agent(const UnitLimits *limits) {
    return dict_new("tasks", value_number(limits->tasks), NULL);
}

static bool prepare(Sandbox *sandbox, const BackendSetup *setup, const BackendListener *listener, GError **error) {
    BackendSetup outer = *setup;
    outer.limits = limits_for_runsc(&setup->limits);
    return namespaces_backend.prepare(sandbox, &outer, listener, error);
}

static GVariant *launch(Sandbox *sandbox, const BackendMachine *machine, GError **error) {
    g_autoptr(Link) init = init_get(sandbox, error);
    if (!init || !launcher_park(sandbox, error))
        return NULL;
    GVariant *request = dict_new("seconds", value_number(START_SECONDS), NULL);
    g_autoptr(Wire) reply = link_call_within(init, "vm-launch", request, NULL, PATIENCE, error);
    return reply ? g_variant_ref(reply->body) : NULL;
}

static bool boot(Sandbox *sandbox, const BackendMachine *machine, GError **error) {
    GVariant *request = dict_new("guest", dict_new("limits", limits_for_agent(&machine->limits), NULL), NULL);
    g_autoptr(Wire) reply = init_call_within(sandbox, "vm-boot", request, PATIENCE, error);
    return reply != NULL;
}

static bool set_limits(Sandbox *sandbox, const UnitLimits *limits, GError **error) {
    UnitLimits outer = limits_for_runsc(limits);
    guest_set_limits(sandbox, limits_for_agent(limits));
    return cgroup_set_limits(sandbox, &outer, error);
}

static int open_served_root(const Sandbox *sandbox) {
    g_autoptr(Wire) reply = init_call(sandbox, "gofer-root", NULL, NULL);
    return reply ? wire_take_fd(reply, "root") : -1;
}

/* To the host, every socket is runsc's, and gVisor doesn't say whose it is inside. */
static GPtrArray *list_sockets(Sandbox *sandbox, GVariant *connection) {
    GPtrArray *sockets = connection ? dicts_new() : namespaces_backend.list_sockets(sandbox, NULL);
    for (unsigned i = 0; i < sockets->len; i++) {
        g_autoptr(GVariant) named = sockets->pdata[i];
        sockets->pdata[i] =
            g_variant_ref_sink(dict_with(named, "program", value_text(""), "command", value_text(""), NULL));
    }
    return sockets;
}

/* systemd signals every process of a scope that it stops. That crashes or hangs runsc if it is starting a process just
 * then, so the guest shuts down first. */
static bool stop_commands(Sandbox *sandbox, GError **error) {
    g_autoptr(Wire) begun = guest_call(sandbox, "vm-shut-down", NULL, NULL);
    gint64 deadline = deadline_in(SHUTDOWN_PATIENCE);
    while (begun && cgroup_is_populated(sandbox) && !deadline_passed(deadline))
        fiber_sleep(SHUTDOWN_INTERVAL);
    return namespaces_backend.stop_commands(sandbox, error);
}

const Backend *gvisor_backend(void) {
    static Backend backend;
    if (backend.name)
        return &backend;
    backend = *guest_backend();
    backend.name = "gvisor";
    backend.features = FEATURE_IMAGE | FEATURE_NESTED | FEATURE_ROOT;
    backend.can_limit = can_limit;
    backend.has_limit = has_limit;
    backend.prepare = prepare;
    backend.launch = launch;
    backend.boot = boot;
    backend.stop_commands = stop_commands;
    backend.set_limits = set_limits;
    backend.open_served_root = open_served_root;
    backend.list_sockets = list_sockets;
    return &backend;
}

#include "service/backend/vm/vm.h"

#include "common/protocol/vm.h"
#include "service/backend/guest/guest.h"
#include "service/backend/namespaces/cgroup.h"
#include "service/backend/namespaces/commands.h"
#include "service/backend/namespaces/namespaces.h"
#include "service/backend/vm/sizes.h"

#define BOOT_SECONDS 60
#define EMULATED_BOOT_SECONDS 170
/* Longer than any of init's own deadlines. */
#define PATIENCE ((EMULATED_BOOT_SECONDS + VM_COPY_SECONDS + 10) * SECONDS)
#define SYNC_TRIES 4

/* The guest has no more memory than it was given, and counts its own tasks. */
static bool can_limit(Setting setting) {
    return setting != SETTING_CPUS || cgroup_can_limit(setting);
}

static bool has_limit(const Sandbox *sandbox, Setting setting) {
    return setting != SETTING_CPUS || cgroup_has_limit(sandbox, setting);
}

static bool prepare(Sandbox *sandbox, const BackendSetup *setup, const BackendListener *listener, GError **error) {
    BackendSetup outer = *setup;
    outer.limits = limits_for_host(&setup->limits);
    return namespaces_backend.prepare(sandbox, &outer, listener, error);
}

static GVariant *launch(Sandbox *sandbox, const BackendMachine *machine, GError **error) {
    g_autoptr(GVariant) vm = dict_child(machine->extras, "vm");
    bool emulated = dict_flag(vm, "emulate");
    if (!emulated && sandbox->record->device_numbers->len == 0) {
        error_format(error, ERROR_UNSUPPORTED,
                     "--isolation vm needs " VM_KVM ", which you cannot open: " VM_KVM_ADVICE);
        return NULL;
    }
    sandbox->record->emulated = emulated;
    sandbox->record->vm_memory = machine->limits.memory;
    g_autoptr(Link) init = init_get(sandbox, error);
    if (!init || !launcher_park(sandbox, error))
        return NULL;
    const Wire *saved = machine->saved;
    g_autoptr(GVariant) parts = saved ? g_variant_ref(saved->body) : g_variant_ref_sink(dict_new(NULL));
    GVariant *request =
        dict_with(parts, "hardware", hardware_describe(&machine->limits, emulated), "terms", machine->terms, "seconds",
                  value_number(emulated ? EMULATED_BOOT_SECONDS : BOOT_SECONDS), NULL);
    g_autoptr(Wire) reply = link_call_within(init, "vm-launch", request, saved ? &saved->fds : NULL, PATIENCE, error);
    if (!reply)
        return NULL;
    const char *obstacle = dict_string(reply->body, "obstacle");
    string_set(&sandbox->record->save_obstacle, obstacle ? obstacle : "");
    return g_variant_ref(reply->body);
}

static bool boot(Sandbox *sandbox, const BackendMachine *machine, GError **error) {
    g_autoptr(GVariant) vm = dict_child(machine->extras, "vm");
    GVariant *guest = dict_new("limits", limits_for_guest(&machine->limits, sandbox->record->emulated), "containers",
                               value_flag(dict_flag(vm, "containers")), NULL);
    g_autoptr(Wire) reply = init_call_within(sandbox, "vm-boot", dict_new("guest", guest, NULL), PATIENCE, error);
    return reply != NULL;
}

static void proceed(Sandbox *sandbox) {
    init_send(sandbox, "vm-continue", dict_new(NULL));
}

static Wire *hold(Sandbox *sandbox, GError **error) {
    g_autoptr(Wire) held = init_call_within(sandbox, "vm-hold", NULL, PATIENCE, error);
    Wire *saved = held ? init_call_within(sandbox, "vm-save", NULL, PATIENCE, error) : NULL;
    if (!saved)
        proceed(sandbox);
    return saved;
}

static void leave(Sandbox *sandbox) {
    g_autoptr(Wire) left = init_call(sandbox, "vm-leave", NULL, NULL);
}

/* The last daemon may have been saving it. */
static GVariant *adopt(Sandbox *sandbox, const BackendListener *listener, GError **error) {
    GVariant *found = namespaces_backend.adopt(sandbox, listener, error);
    if (found)
        proceed(sandbox);
    return found;
}

/* A connection's source port is one of QEMU's, so the guest is asked what it dialled. Of a guest that is frozen, init
 * gives the last list of servers. */
static GPtrArray *list_sockets(Sandbox *sandbox, GVariant *connection) {
    bool frozen = cgroup_is_frozen(sandbox);
    if (connection && (frozen || !dict_string(connection, "dialled")))
        return dicts_new();
    GVariant *wanted = connection ? dict_new("dialled", value_text(dict_string(connection, "dialled")), "port",
                                             value_number(dict_number(connection, "port")), NULL)
                                  : dict_new("frozen", value_flag(frozen), NULL);
    g_autoptr(Wire) reply = init_call(sandbox, "vm-sockets", wanted, NULL);
    return reply ? dict_children(reply->body, "sockets") : dicts_new();
}

/* Neither waits long for the guest, which could otherwise hold up its disk limit, or another sandbox's review. */
static bool quiesce(Sandbox *sandbox, GError **error) {
    if (!cgroup_is_frozen(sandbox)) {
        g_autoptr(Wire) synced = init_call(sandbox, "vm-sync", dict_new("brief", value_flag(true), NULL), NULL);
        if (init_of(sandbox))
            sandbox->backend_state->guest_unsynced = !synced;
    }
    return cgroup_freeze(sandbox, error);
}

static bool pause_machine(Sandbox *sandbox, GError **error) {
    g_autoptr(Wire) remembered = guest_call(sandbox, "vm-sockets", dict_new("brief", value_flag(true), NULL), NULL);
    return quiesce(sandbox, error);
}

static bool flush(Sandbox *sandbox, GError **error) {
    if (!init_of(sandbox) || (cgroup_is_frozen(sandbox) && !sandbox->backend_state->guest_unsynced))
        return true;
    for (int tries = 1;; tries++) {
        g_autoptr(Wire) synced = guest_call(sandbox, "vm-sync", NULL, tries == SYNC_TRIES ? error : NULL);
        if (synced)
            return true;
        if (tries == SYNC_TRIES)
            return error_prefix(error, "its root is not written out, as a stop would do: ");
    }
}

/* The host can't take memory back from a guest but by killing it, so until the next start only the guest enforces a
 * lower limit. */
static bool set_limits(Sandbox *sandbox, const UnitLimits *limits, GError **error) {
    UnitLimits outer = limits_for_host(limits);
    outer.memory = MAX(outer.memory, sandbox->record->vm_memory);
    guest_set_limits(sandbox, limits_for_guest(limits, sandbox->record->emulated));
    return cgroup_set_limits(sandbox, &outer, error);
}

static void forward_host_ports(Sandbox *sandbox, GVariant *ports) {
    init_send(sandbox, "vm-host-ports", dict_new("ports", ports, NULL));
}

/* It waits out a freeze for a snapshot or a review, as a connection to the sandbox's own loopback would. */
static GVariant *open_port(Sandbox *sandbox, guint16 port, Fds *fds) {
    g_autoptr(Wire) reply = init_call(sandbox, "vm-connect", dict_new("port", value_number(port), NULL), NULL);
    int connected = reply ? wire_take_fd(reply, "connected") : -1;
    return dict_new("connected", fds_give(fds, &connected), NULL);
}

const Backend *vm_backend(void) {
    static Backend backend;
    if (backend.name)
        return &backend;
    backend = *guest_backend();
    backend.name = "vm";
    backend.features = FEATURE_IMAGE | FEATURE_NESTED | FEATURE_32_BIT | FEATURE_ROOT;
    backend.can_limit = can_limit;
    backend.has_limit = has_limit;
    backend.prepare = prepare;
    backend.launch = launch;
    backend.boot = boot;
    backend.adopt = adopt;
    backend.hold = hold;
    backend.proceed = proceed;
    backend.leave = leave;
    backend.pause = pause_machine;
    backend.quiesce = quiesce;
    backend.flush = flush;
    backend.set_limits = set_limits;
    backend.forward_host_ports = forward_host_ports;
    backend.open_port = open_port;
    backend.list_sockets = list_sockets;
    return &backend;
}

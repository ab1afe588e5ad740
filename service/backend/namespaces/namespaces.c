#include "service/backend/namespaces/namespaces.h"

#include "service/backend/namespaces/cgroup.h"
#include "service/backend/namespaces/commands.h"
#include "service/backend/namespaces/inside.h"

#if defined(__x86_64__) || defined(__aarch64__)
#define ABI_FEATURES FEATURE_32_BIT
#else
#define ABI_FEATURES 0
#endif

static void guest_note(BackendState *state, GVariant *status) {
    if (state->guest && dict_number(status, "writes") != dict_number(state->guest, "writes"))
        state->guest_wrote_at = g_get_monotonic_time();
    value_set(&state->guest, status);
}

static void init_handle(Sandbox *sandbox, Link *link, Wire *message) {
    if (link != init_of(sandbox))
        return;
    const BackendListener *listener = sandbox->backend_state->listener;
    if (!message)
        listener->contact_lost(sandbox);
    else if (wire_is(message, "exit"))
        listener->command_exited(sandbox, message->body);
    else if (wire_is(message, "blocked"))
        listener->packet_blocked(sandbox, message->body);
    else if (wire_is(message, "screened"))
        listener->file_screened(sandbox, dict_string(message->body, "path"));
    else if (wire_is(message, "foreign-abi"))
        listener->abi_refused(sandbox, dict_string(message->body, "path"));
    else if (wire_is(message, "programs"))
        listener->programs_reported(sandbox, message->body);
    else if (wire_is(message, "lease-ended"))
        listener->lease_ended(sandbox);
    else if (wire_is(message, "guest"))
        guest_note(sandbox->backend_state, message->body);
}

static void init_close(BackendState *state) {
    g_autoptr(Link) init = g_steal_pointer(&state->init);
    if (init)
        link_close(init);
}

/* An old link stays until there is a new one, since a sandbox that is up always has its hold on init. */
static bool init_connect(Sandbox *sandbox, const BackendListener *listener, GError **error) {
    Link *init = link_open(sandbox, init_handle, error);
    if (!init)
        return false;
    if (!sandbox->backend_state)
        sandbox->backend_state = g_new0(BackendState, 1);
    init_close(sandbox->backend_state);
    sandbox->backend_state->init = init;
    sandbox->backend_state->listener = listener;
    return true;
}

static bool prepare(Sandbox *sandbox, const BackendSetup *setup, const BackendListener *listener, GError **error) {
    if (!units_start_init(&sandbox->units, &setup->limits, setup->devices, error) ||
        !init_connect(sandbox, listener, error))
        return error_prefix(error, "cannot start the sandbox's init: ");
    sandbox->backend_state->limits = setup->limits;
    link_listen(init_of(sandbox));
    const char *isolation = ISOLATION_NAMES[plan_isolation(sandbox->record->plan)];
    GVariant *body = dict_new("uid", value_number(sandbox->owner), "nested", value_flag(setup->nested), "image",
                              value_flag(setup->image), "isolation", value_text(isolation), NULL);
    link_send(init_of(sandbox), "prepare", body, NULL);
    return true;
}

static bool add_mount(Sandbox *sandbox, GVariant *mount, const Fds *fds, GError **error) {
    if (!link_send(init_of(sandbox), "mount", mount, fds))
        return error_errno(error, "cannot pass a mount to init");
    return true;
}

static bool start(Sandbox *sandbox, const BackendLaunch *launch, GError **error) {
    g_auto(Fds) fds = {0};
    GVariant *request =
        dict_new("plan", launch->plan, "user", launch->user, "hostname", value_text(launch->hostname), "lease",
                 fds_copy(&fds, launch->lease), "extras", launch->extras, "guarded", value_flag(launch->guarded), NULL);
    g_autoptr(Wire) reply = link_call(init_of(sandbox), "confine", request, &fds, error);
    if (!reply)
        return false;
    /* No command has run yet, so init's word still counts. */
    g_autoptr(GVariant) own = dict_lookup(reply->body, "own-mounts", "at");
    value_set(&sandbox->record->own_mounts, own);
    return true;
}

static bool tie_to_guard(Sandbox *sandbox, Wire *begun, GError **error) {
    g_autoptr(Link) init = init_get(sandbox, error);
    g_autoptr(Wire) reply = init ? link_call(init, "guard", begun->body, &begun->fds, error) : NULL;
    return reply != NULL;
}

static GVariant *adopt(Sandbox *sandbox, const BackendListener *listener, GError **error) {
    if (!init_connect(sandbox, listener, error))
        return NULL;
    g_autoptr(Wire) hello = link_call(init_of(sandbox), "hello", NULL, NULL, error);
    if (!hello)
        return NULL;
    if (!dict_flag(hello->body, "confined")) {
        error_format(error, ERROR_NOT_FOUND, "its start was interrupted");
        return NULL;
    }
    sandbox->backend_state->spare = dict_number(hello->body, "spare");
    g_autoptr(GVariant) guest = dict_child(hello->body, "guest");
    guest_note(sandbox->backend_state, guest);
    return g_variant_ref(hello->body);
}

static void listen_to_init(Sandbox *sandbox) {
    link_listen(init_of(sandbox));
}

static bool stop_commands(Sandbox *sandbox, GError **error) {
    return units_stop_commands(&sandbox->units, error);
}

static bool stop(Sandbox *sandbox, GError **error) {
    return units_stop(&sandbox->units, error);
}

static void disconnect(Sandbox *sandbox) {
    BackendState *state = sandbox->backend_state;
    if (!state)
        return;
    init_close(state);
    state->spare = 0;
    state->frozen = false;
    g_clear_pointer(&state->guest, g_variant_unref);
}

static bool await_exit(const Sandbox *sandbox) {
    g_autoptr(Link) init = init_get(sandbox, NULL);
    return !init || link_await_exit(init);
}

static Contact contact(const Sandbox *sandbox) {
    if (!init_of(sandbox))
        return CONTACT_NONE;
    return link_is_open(init_of(sandbox)) ? CONTACT_OPEN : CONTACT_LOST;
}

static pid_t leader(const Sandbox *sandbox) {
    return init_of(sandbox) ? link_pid(init_of(sandbox)) : 0;
}

const Backend namespaces_backend = {
    .name = "namespaces",
    .features = FEATURE_IMAGE | FEATURE_DEVICES | FEATURE_GPU | FEATURE_NESTED | ABI_FEATURES,
    .can_limit = cgroup_can_limit,

    .prepare = prepare,
    .warm_up = spare_park_first,
    .add_mount = add_mount,
    .start = start,
    .tie_to_guard = tie_to_guard,
    .adopt = adopt,
    .listen = listen_to_init,

    .stop_commands = stop_commands,
    .stop = stop,
    .disconnect = disconnect,
    .await_exit = await_exit,

    .contact = contact,
    .leader = leader,
    .has_processes = cgroup_is_populated,
    .is_busy = cgroup_is_busy,
    .cpu_time = cgroup_cpu_time,
    .memory = cgroup_memory,
    .tasks = cgroup_tasks,
    .limit_hits = cgroup_limit_hits,
    .has_limit = cgroup_has_limit,
    .next_command_id = command_next_id,
    .commands_group = cgroup_id,

    .spawn = command_spawn,
    .release = command_release,
    .attach = command_attach,
    .signal = command_signal,
    .kill_all = command_kill_all,
    .acknowledge = command_acknowledge,
    .tell = commands_tell,
    .is_lingering = commands_linger,
    .read_activity = commands_read_activity,

    .pause = cgroup_freeze,
    .quiesce = cgroup_freeze, /* what they write is in the host's page cache already */
    .resume = cgroup_thaw,
    .set_limits = cgroup_set_limits,

    .add_share = inside_add_share,
    .remove_share = inside_remove_share,
    .install_trust = inside_install_trust,
    .open_root = inside_open_root,
    .open_mount_namespace = inside_open_mounts,
    .open_network_namespace = inside_open_network,

    .open_port = inside_open_port,
    .list_sockets = inside_list_sockets,
};

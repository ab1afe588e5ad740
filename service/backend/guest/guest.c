#include "service/backend/guest/guest.h"

#include "service/backend/namespaces/cgroup.h"
#include "service/backend/namespaces/commands.h"
#include "service/backend/namespaces/namespaces.h"

static void warm_up(Sandbox *sandbox, const BackendSetup *setup) {
}

static guint64 guest_number(const Sandbox *sandbox, const char *key) {
    return init_of(sandbox) ? dict_number(sandbox->backend_state->guest, key) : 0;
}

/* The guest speaks of a command only after a while, or at its end. */
static guint64 tasks(const Sandbox *sandbox) {
    guint64 running = 0;
    GHashTableIter each;
    g_hash_table_iter_init(&each, sandbox->processes);
    for (const Process *process; init_of(sandbox) && g_hash_table_iter_next(&each, NULL, (void **)&process);)
        running += !process->exited;
    return MAX(running, guest_number(sandbox, "tasks"));
}

static bool has_processes(const Sandbox *sandbox) {
    return tasks(sandbox) > 0;
}

static guint64 cpu_time(const Sandbox *sandbox) {
    return guest_number(sandbox, "cpu");
}

static LimitHits limit_hits(const Sandbox *sandbox) {
    LimitHits host = cgroup_limit_hits(sandbox);
    return (LimitHits){host.own_memory + guest_number(sandbox, "oom"), host.killed + guest_number(sandbox, "oom-kill"),
                       guest_number(sandbox, "refused-tasks")};
}

static Wire *spawn(Sandbox *sandbox, GVariant *request, pid_t *pid, GError **error) {
    *pid = namespaces_backend.leader(sandbox);
    return init_call(sandbox, "exec", request, error);
}

static void release(Sandbox *sandbox, guint64 id, bool run) {
    init_send(sandbox, "release", dict_new("id", value_number(id), "run", value_flag(run), NULL));
}

static void kill_all(Sandbox *sandbox, guint64 id) {
    init_send(sandbox, "vm-kill-all", dict_new("id", value_number(id), NULL));
}

static bool signal_command(Sandbox *sandbox, guint64 id, int signal, GError **error) {
    GVariant *body = dict_new("id", value_number(id), "signal", value_number((guint64)signal), NULL);
    g_autoptr(Wire) reply = init_call(sandbox, "signal", body, error);
    if (reply && signal == SIGKILL)
        kill_all(sandbox, id);
    return reply != NULL;
}

/* The host sees the guest's writes to the shares, but not those to its root and /tmp. */
static bool read_activity(Sandbox *sandbox, Activity *activity) {
    if (!commands_read_activity(sandbox, activity))
        return false;
    gint64 wrote_at = sandbox->backend_state->guest_wrote_at;
    if (wrote_at > 0)
        activity->silence = MIN(activity->silence, (guint64)(g_get_monotonic_time() - wrote_at));
    return true;
}

Wire *guest_call(Sandbox *sandbox, const char *type, GVariant *body, GError **error) {
    g_autoptr(GVariant) held = body ? g_variant_ref_sink(body) : NULL;
    if (cgroup_is_frozen(sandbox)) {
        error_format(error, ERROR_BUSY, "the sandbox is paused: `sandboxctl start %s` resumes it", sandbox->name);
        return NULL;
    }
    return init_call(sandbox, type, held, error);
}

static bool release_share(Sandbox *sandbox, const char *path, GError **error) {
    g_autoptr(Wire) reply = guest_call(sandbox, "vm-release", dict_new("path", value_bytes(path), NULL), error);
    return reply != NULL;
}

void guest_set_limits(Sandbox *sandbox, GVariant *limits) {
    if (cgroup_is_frozen(sandbox)) {
        init_send(sandbox, "vm-limits", limits);
        return;
    }
    g_autoptr(Wire) set = guest_call(sandbox, "vm-limits", limits, NULL);
}

const Backend *guest_backend(void) {
    static Backend backend;
    backend = namespaces_backend;
    backend.resident = true;
    backend.warm_up = warm_up;
    backend.has_processes = has_processes;
    backend.is_busy = has_processes;
    backend.cpu_time = cpu_time;
    backend.tasks = tasks;
    backend.limit_hits = limit_hits;
    backend.commands_group = NULL;
    backend.spawn = spawn;
    backend.release = release;
    backend.signal = signal_command;
    backend.kill_all = kill_all;
    backend.read_activity = read_activity;
    backend.release_share = release_share;
    return &backend;
}

#include "service/lifecycle.h"

#include "service/audit.h"
#include "service/link.h"
#include "service/network.h"
#include "service/process.h"
#include "service/store.h"
#include "service/workers.h"
#include "units/systemd.h"

#include <sys/stat.h>

#define MOUNT_PATIENCE (30 * SECONDS)

static unsigned unreconciled;
static FiberCond reconciled;

static void init_handle(Sandbox *sandbox, Link *link, Wire *message);

static GVariant *cause_fields(const Caller *caller, const char *reason) {
    return dict_new("caller-uid", caller ? value_number(caller->uid) : NULL, "reason", value_text(reason), NULL);
}

static void init_disconnect(Sandbox *sandbox) {
    g_autoptr(Link) init = g_steal_pointer(&sandbox->init);
    if (init)
        link_close(init);
}

static void run_folder_remove(const Sandbox *sandbox) {
    for (const char *const *name = STRV("gateway/socket", "gateway", "init", ""); *name; name++) {
        g_autofree char *path = g_build_filename(sandbox->units.run_folder, *name, NULL);
        (void)remove(path);
    }
}

/* Ends every process and unit, whatever part of them exists. */
static bool runtime_end(Sandbox *sandbox, GError **error) {
    if (!units_stop_commands(&sandbox->units, error))
        return false;
    processes_await(sandbox);
    if (!units_stop(&sandbox->units, error))
        return false;
    network_stop(sandbox);
    init_disconnect(sandbox);
    processes_abandon(sandbox);
    run_folder_remove(sandbox);
    return true;
}

/* Returns the owner's identity as it is now, and fills mounts with the worker's messages. */
static GVariant *mounts_make(const Sandbox *sandbox, const Caller *caller, GPtrArray *mounts, GError **error) {
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GVariant) user = dict_child(sandbox->record, "user");
    g_autoptr(GVariant) shares = g_variant_lookup_value(plan, "shares", NULL);
    g_autofree char *home = g_build_filename(sandbox->folder, "home", NULL);
    GVariant *request =
        dict_new("uid", value_number(sandbox->owner), "groups", caller->uid == sandbox->owner ? caller->groups : NULL,
                 "user", user, "shares", shares, "home", value_bytes(home), NULL);
    g_autoptr(GVariant) reply = workers_run(
        &(Job){
            .name = "mount", .user = sandbox->owner, .request = request, .timeout = MOUNT_PATIENCE, .events = mounts},
        error);
    return reply ? dict_child(reply, "user") : NULL;
}

static GVariant *plan_for_init(const Sandbox *sandbox, const char *hostname) {
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GPtrArray) files = dict_children(plan, "files");
    g_autofree char *hosts = g_strdup_printf("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 %s\n", hostname);
    g_autofree char *machine = g_strconcat(sandbox->id, sandbox->id, "\n", NULL);
    dicts_add(files, dict_new("path", value_bytes("/etc/hosts"), "text", value_bytes(hosts), NULL));
    dicts_add(files, dict_new("path", value_bytes("/etc/machine-id"), "text", value_bytes(machine), NULL));
    return dict_with(plan, "files", dicts_pack(files), NULL);
}

static bool runtime_begin(Sandbox *sandbox, const Caller *caller, int lease, GError **error) {
    g_autoptr(GPtrArray) mounts = g_ptr_array_new_with_free_func((GDestroyNotify)wire_free);
    g_autoptr(GVariant) user = mounts_make(sandbox, caller, mounts, error);
    if (!user)
        return false;
    if (mkdir(sandbox->units.run_folder, 0700) < 0 && errno != EEXIST)
        return error_errno(error, "cannot make %s", sandbox->units.run_folder);
    if (!units_start_init(&sandbox->units, error) || !(sandbox->init = link_open(sandbox, init_handle, error)))
        return error_prefix(error, "cannot start the sandbox's init: ");
    link_listen(sandbox->init);
    for (unsigned i = 0; i < mounts->len; i++) {
        const Wire *mount = mounts->pdata[i];
        if (!link_send(sandbox->init, "mount", mount->body, &mount->fds))
            return error_errno(error, "cannot pass a mount to init");
    }
    /* Confinement comes last, so an init that says it is confined has all the rest as well. */
    if (!network_start(sandbox, true, error))
        return error_prefix(error, "cannot set up the sandbox: ");
    /* A dot would make it a domain, and could shadow a real host. */
    g_autofree char *hostname = g_strdelimit(g_strdup(sandbox->name), "._", '-');
    g_auto(Fds) fds = {0};
    GVariant *request = dict_new("plan", plan_for_init(sandbox, hostname), "user", user, "hostname",
                                 value_text(hostname), "lease", fds_copy(&fds, lease), NULL);
    g_autoptr(Wire) reply = link_call(sandbox->init, "confine", request, &fds, error);
    if (!reply)
        return error_prefix(error, "cannot set up the sandbox: ");
    if (dict_flag(sandbox->record, "started"))
        return true;
    /* A sandbox that lacks this mark is deleted after a crash, so it is on disk before any command runs. */
    sandbox_set_record(sandbox, dict_with(sandbox->record, "started", value_flag(true), NULL));
    return sandbox_is_ephemeral(sandbox) || store_save(sandbox, error);
}

static bool stop_locked(Sandbox *sandbox, const Caller *caller, const char *reason, GError **error) {
    if (sandbox->state != STATE_RUNNING)
        return true;
    if (!runtime_end(sandbox, error))
        return false;
    sandbox_enter(sandbox, STATE_STOPPED);
    audit(sandbox, EVENT_STOP, cause_fields(caller, reason), "stopped (%s)", reason);
    /* Only the command counter has changed, so a full disk is no reason to fail. */
    if (!sandbox_is_ephemeral(sandbox))
        store_save(sandbox, NULL);
    return true;
}

/* Connects to an init that is running already. */
static bool init_adopt(Sandbox *sandbox, bool *lease_ended, GError **error) {
    init_disconnect(sandbox);
    sandbox->init = link_open(sandbox, init_handle, error);
    g_autoptr(Wire) hello = sandbox->init ? link_call(sandbox->init, "hello", NULL, NULL, error) : NULL;
    if (!hello)
        return false;
    if (!dict_flag(hello->body, "confined"))
        return error_set(error, ERROR_NOT_FOUND, "its start was interrupted");
    if (!sandbox->network && !network_start(sandbox, false, error))
        return false;
    processes_adopt(sandbox, hello->body);
    link_listen(sandbox->init);
    *lease_ended = dict_flag(hello->body, "lease-ended");
    return true;
}

/* Brings a running sandbox whose connection broke back in line with what init does. */
static bool runtime_recover(Sandbox *sandbox, GError **error) {
    bool lease_ended = false;
    if (sandbox->state != STATE_RUNNING || (sandbox->init && link_is_open(sandbox->init)))
        return true;
    if (!init_adopt(sandbox, &lease_ended, NULL) && !stop_locked(sandbox, NULL, "init exited", error))
        return false;
    if (sandbox_is_ephemeral(sandbox) && (lease_ended || sandbox->state == STATE_STOPPED))
        return sandbox_remove_locked(sandbox, NULL, "throwaway", error);
    return true;
}

bool sandbox_start_locked(Sandbox *sandbox, const Caller *caller, int lease, GError **error) {
    if (!runtime_recover(sandbox, error))
        return false;
    if (sandbox->state == STATE_RUNNING)
        return true;
    if (sandbox->state == STATE_REMOVED)
        return error_set(error, ERROR_NOT_FOUND, "the sandbox '%s' has been removed", sandbox->name);
    if (sandbox->state == STATE_DAMAGED)
        return error_set(error, ERROR_FAILED, "%s; its files are kept for an administrator to recover",
                         sandbox->problem);
    if (!runtime_begin(sandbox, caller, lease, error)) {
        runtime_end(sandbox, NULL);
        network_stop(sandbox);
        init_disconnect(sandbox);
        return false;
    }
    sandbox_enter(sandbox, STATE_RUNNING);
    audit(
        sandbox, EVENT_START,
        dict_new("caller-uid", value_number(caller->uid), "pid", value_number((guint64)link_pid(sandbox->init)), NULL),
        "started");
    return true;
}

bool sandbox_start(Sandbox *sandbox, const Caller *caller, GError **error) {
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    return sandbox_start_locked(sandbox, caller, -1, error);
}

bool sandbox_stop(Sandbox *sandbox, const Caller *caller, GError **error) {
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    if (sandbox->state == STATE_DAMAGED)
        return runtime_end(sandbox, error);
    if (sandbox_is_ephemeral(sandbox))
        return sandbox_remove_locked(sandbox, caller, "request", error);
    return stop_locked(sandbox, caller, "request", error);
}

bool sandbox_remove_locked(Sandbox *sandbox, const Caller *caller, const char *reason, GError **error) {
    if (sandbox->state == STATE_REMOVED)
        return true;
    if (!(sandbox->state == STATE_RUNNING ? stop_locked(sandbox, caller, reason, error)
                                          : runtime_end(sandbox, error)) ||
        !store_discard(sandbox, error))
        return false;
    sandbox_enter(sandbox, STATE_REMOVED);
    audit(sandbox, EVENT_REMOVE, cause_fields(caller, reason), "removed (%s)", reason);
    store_empty_trash(sandbox->id);
    return true;
}

bool sandbox_remove(Sandbox *sandbox, const Caller *caller, bool force, GError **error) {
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    if (!force && sandbox->state == STATE_DAMAGED)
        return error_set(error, ERROR_BUSY, "%s; its home may still hold your work, so only --force removes it",
                         sandbox->problem);
    if (!force && sandbox->init && link_slice_is_populated(sandbox->init, sandbox->units.work_slice))
        return error_set(error, ERROR_BUSY, "something is still running in '%s': stop it first, or add --force",
                         sandbox->name);
    return sandbox_remove_locked(sandbox, caller, "request", error);
}

static void recover_main(void *data) {
    g_autoptr(Sandbox) sandbox = data;
    g_autoptr(GError) error = NULL;
    /* An init that drops every connection at once must not keep us busy. */
    fiber_sleep(20 * MSEC);
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    if (!runtime_recover(sandbox, &error))
        g_message("sandbox %s: %s", sandbox->id, error->message);
}

static void lease_ended_main(void *data) {
    g_autoptr(Sandbox) sandbox = data;
    g_autoptr(GError) error = NULL;
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    if (!sandbox_remove_locked(sandbox, NULL, "throwaway", &error))
        g_message("sandbox %s: %s", sandbox->id, error->message);
}

static void init_handle(Sandbox *sandbox, Link *link, Wire *message) {
    if (link != sandbox->init)
        return;
    if (!message)
        fiber_spawn(recover_main, sandbox_ref(sandbox));
    else if (wire_is(message, "exit"))
        process_exited(sandbox, message->body);
    else if (wire_is(message, "blocked"))
        network_blocked(sandbox, message->body);
    else if (wire_is(message, "lease-ended") && sandbox_is_ephemeral(sandbox))
        fiber_spawn(lease_ended_main, sandbox_ref(sandbox));
}

static bool reconcile_locked(Sandbox *sandbox, GError **error) {
    g_autoptr(GError) failure = NULL;
    bool lease_ended = false;
    /* The folder is made before any unit and removed after the last. */
    bool ran = access(sandbox->units.run_folder, F_OK) == 0;
    if (sandbox->state == STATE_DAMAGED)
        return true;
    if (ran && (sandbox->state == STATE_STOPPED || sandbox_is_ephemeral(sandbox)) &&
        init_adopt(sandbox, &lease_ended, &failure)) {
        sandbox_enter(sandbox, STATE_RUNNING);
        if (!lease_ended)
            return true;
    }
    if (sandbox->state == STATE_NEW || sandbox_is_ephemeral(sandbox))
        return sandbox_remove_locked(sandbox, NULL, sandbox_is_ephemeral(sandbox) ? "throwaway" : "interrupted", error);
    if (!ran)
        return true;
    audit(sandbox, EVENT_STOP, cause_fields(NULL, "init exited"), "stopped (%s)",
          failure ? failure->message : "init exited");
    return runtime_end(sandbox, error);
}

static void reconcile_main(void *data) {
    g_autoptr(Sandbox) sandbox = data;
    g_autoptr(GError) error = NULL;
    if (!reconcile_locked(sandbox, &error))
        g_message("sandbox %s: %s", sandbox->id, error->message);
    fiber_unlock(&sandbox->lock);
    unreconciled--;
    fiber_cond_broadcast(&reconciled);
}

static void trash_main(void *unused) {
    store_empty_trash(NULL);
}

void sandboxes_reconcile(void) {
    store_load();
    g_autoptr(GPtrArray) all = sandboxes_of(ANY_OWNER);
    fiber_spawn(trash_main, NULL);
    for (unreconciled = 0; unreconciled < all->len; unreconciled++) {
        Sandbox *sandbox = all->pdata[unreconciled];
        fiber_lock(&sandbox->lock);
        fiber_spawn(reconcile_main, sandbox_ref(sandbox));
    }
}

void sandboxes_await_reconciled(void) {
    /* One stuck sandbox must not hold up everybody; its own lock protects it meanwhile. */
    static gint64 deadline;
    deadline = deadline ? deadline : deadline_in(3 * SECONDS);
    while (unreconciled > 0 && fiber_cond_wait(&reconciled, deadline))
        continue;
}

#include "service/runtime.h"

#include "service/limits.h"
#include "service/net/network.h"
#include "service/net/ports.h"
#include "service/policy/admission.h"
#include "service/policy/policy.h"
#include "service/process.h"
#include "service/volume.h"
#include "service/workers.h"

#include <sys/stat.h>

#define MOUNT_PATIENCE (30 * SECONDS)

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

bool runtime_end(Sandbox *sandbox, GError **error) {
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

GVariant *runtime_make_mounts(const Sandbox *sandbox, const Caller *caller, GVariant *shares, GVariant *stored,
                              GPtrArray *mounts, GError **error) {
    g_autoptr(GVariant) user = dict_child(sandbox->record, "user");
    GVariant *request =
        dict_new("uid", value_number(sandbox->owner), "groups", caller->uid == sandbox->owner ? caller->groups : NULL,
                 "user", user, "shares", shares, "stored", stored, "policy", policy_for_workers(), NULL);
    return workers_run(
        &(Job){
            .name = "mount", .user = sandbox->owner, .request = request, .timeout = MOUNT_PATIENCE, .events = mounts},
        error);
}

static GVariant *mounts_make(const Sandbox *sandbox, const Caller *caller, GPtrArray *mounts, GError **error) {
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GVariant) user = dict_child(sandbox->record, "user");
    g_autoptr(GVariant) shares = g_variant_lookup_value(plan, "shares", NULL);
    g_autofree char *home = g_build_filename(sandbox->folder, "home", NULL);
    g_autoptr(GPtrArray) stored = dicts_new();
    dicts_add(stored, dict_new("source", value_bytes(home), "path", value_bytes(dict_string(user, "home")), "writable",
                               value_flag(true), "own", value_flag(true), NULL));
    return volumes_collect(sandbox, stored, error)
               ? runtime_make_mounts(sandbox, caller, shares, dicts_pack(stored), mounts, error)
               : NULL;
}

static GVariant *plan_for_init(const Sandbox *sandbox, const char *hostname, GVariant *made) {
    g_autoptr(GPtrArray) hidden = list_new();
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GPtrArray) files = dict_children(plan, "files");
    g_autofree char *hosts = g_strdup_printf("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 %s\n", hostname);
    g_autofree char *machine = g_strconcat(sandbox->id, sandbox->id, "\n", NULL);
    dicts_add(files, dict_new("path", value_bytes("/etc/hosts"), "text", value_bytes(hosts), NULL));
    dicts_add(files, dict_new("path", value_bytes("/etc/machine-id"), "text", value_bytes(machine), NULL));
    for (GVariant **from = (GVariant *[]){plan, made, NULL}; *from; from++) {
        g_auto(GStrv) paths = dict_strings(*from, "hide");
        for (char **path = paths; *path; path++)
            list_add(hidden, *path);
    }
    return dict_with(plan, "files", dicts_pack(files), "hide", value_bytes_list(list_strv(hidden)), NULL);
}

static bool runtime_build(Sandbox *sandbox, const Caller *caller, int lease, LinkHandler handler, GError **error) {
    UnitLimits limits = limits_of(sandbox);
    g_autoptr(GPtrArray) mounts = g_ptr_array_new_with_free_func((GDestroyNotify)wire_free);
    g_autoptr(GVariant) made = mounts_make(sandbox, caller, mounts, error);
    g_autoptr(GVariant) user = dict_child(made, "user");
    if (!made || !admission_limit_user(sandbox->owner, error))
        return false;
    if (mkdir(sandbox->units.run_folder, 0700) < 0 && errno != EEXIST)
        return error_errno(error, "cannot make %s", sandbox->units.run_folder);
    if (!units_start_init(&sandbox->units, &limits, error) || !(sandbox->init = link_open(sandbox, handler, error)))
        return error_prefix(error, "cannot start the sandbox's init: ");
    link_listen(sandbox->init);
    if (!limits_verify(sandbox, error))
        return false;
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
    GVariant *request = dict_new("plan", plan_for_init(sandbox, hostname, made), "user", user, "hostname",
                                 value_text(hostname), "lease", fds_copy(&fds, lease), NULL);
    g_autoptr(Wire) reply = link_call(sandbox->init, "confine", request, &fds, error);
    if (!reply)
        return error_prefix(error, "cannot set up the sandbox: ");
    /* No command has run yet, so init's word still counts. */
    g_autoptr(GVariant) own = g_variant_lookup_value(reply->body, "own-mounts", G_VARIANT_TYPE("at"));
    sandbox_update(sandbox, "own-mounts", own);
    /* A host port that is taken must not keep the owner from their work; `ports` says what became of each. */
    return !ports_any(sandbox) || network_inform(sandbox, error);
}

bool runtime_begin(Sandbox *sandbox, const Caller *caller, int lease, LinkHandler handler, GError **error) {
    if (runtime_build(sandbox, caller, lease, handler, error))
        return true;
    runtime_end(sandbox, NULL);
    network_stop(sandbox);
    init_disconnect(sandbox);
    return false;
}

bool runtime_adopt(Sandbox *sandbox, LinkHandler handler, bool *lease_ended, GError **error) {
    init_disconnect(sandbox);
    sandbox->init = link_open(sandbox, handler, error);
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

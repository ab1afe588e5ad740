/* org.sandboxd.Sandbox1 */
#include "service/bus/work.h"
#include "service/lifecycle/archive.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/process.h"
#include "service/lifecycle/risky.h"
#include "service/lifecycle/suspend.h"
#include "service/lifecycle/timers.h"
#include "service/model/hosts.h"
#include "service/model/operation.h"
#include "service/net/network.h"
#include "service/net/ports.h"
#include "service/net/suggest.h"
#include "service/ops/change.h"
#include "service/ops/describe.h"
#include "service/ops/explain.h"
#include "service/ops/services.h"
#include "service/ops/shares.h"
#include "service/ops/trash.h"
#include "service/storage/checkpoint.h"
#include "service/storage/disk.h"

static GVariant *handle_describe(Call *call, GError **error) {
    if (dict_flag(call->options, "measure"))
        disk_measure(call->sandbox);
    return g_variant_new("(@a{sv})", sandbox_describe(call->sandbox));
}

static GVariant *handle_start(Call *call, GError **error) {
    if (!sandbox_is_up(call->sandbox))
        checkpoint_at_start(call->sandbox, &call->caller, REASON_START, NULL);
    return reply_if(sandbox_start(call->sandbox, &call->caller, NULL, error));
}

static GVariant *handle_stop(Call *call, GError **error) {
    g_autoptr(FiberLock) held = fiber_lock(&call->sandbox->lock);
    Sandbox *sandbox = call->sandbox;
    bool throwaway = sandbox_is_ephemeral(sandbox);
    if (!sandbox_stop_locked(sandbox, &call->caller, "request", error))
        return NULL;
    GVariant *result = dict_new("risky", sandbox->record->risky_told ? NULL : risky_describe(sandbox), "kept",
                                value_flag(throwaway && sandbox->state != STATE_REMOVED), "dropped",
                                value_text(sandbox->state == STATE_REMOVED ? sandbox->dropped : NULL), "trash",
                                trash_describe(sandbox->owner, sandbox->id), "ports",
                                sandbox->activation ? ports_describe(sandbox, false) : NULL, NULL);
    risky_mark_told(sandbox);
    return g_variant_new("(@a{sv})", result);
}

static GVariant *handle_remove(Call *call, GError **error) {
    Removal how = {.force = dict_flag(call->options, "force"), .purge = dict_flag(call->options, "purge")};
    return reply_if(sandbox_remove(call->sandbox, &call->caller, how, error));
}

static GVariant *handle_exec(Call *call, GError **error) {
    g_autofree const char **argv = g_variant_get_bytestring_array(call->first, NULL);
    GVariant *process = process_exec(call->sandbox, &call->caller, argv, call->options, &call->fds, error);
    return process ? g_variant_new("(@a{sv})", process) : NULL;
}

static GVariant *handle_list_processes(Call *call, GError **error) {
    g_autoptr(GPtrArray) processes = processes_describe(call->sandbox);
    return g_variant_new("(@aa{sv})", dicts_pack(processes));
}

static GVariant *notices_reply(GPtrArray *notices) {
    return g_variant_new("(@a{sv})", dict_new("notices", value_texts(list_strv(notices)), NULL));
}

static GVariant *handle_add_service(Call *call, GError **error) {
    Request request = gate_request(call);
    g_autoptr(GPtrArray) notices = list_new();
    if (!service_add(call->sandbox, g_variant_get_string(call->first, NULL), &request, notices, error))
        return NULL;
    return notices_reply(notices);
}

static GVariant *handle_remove_service(Call *call, GError **error) {
    Request request = gate_request(call);
    return reply_if(service_remove(call->sandbox, g_variant_get_string(call->first, NULL), &request, error));
}

static GVariant *handle_restart_service(Call *call, GError **error) {
    Request request = gate_request(call);
    g_autoptr(GPtrArray) notices = list_new();
    if (!service_restart(call->sandbox, g_variant_get_string(call->first, NULL), &request, notices, error))
        return NULL;
    return notices_reply(notices);
}

static GVariant *handle_pause(Call *call, GError **error) {
    g_autoptr(FiberLock) held = fiber_lock(&call->sandbox->lock);
    return reply_if(sandbox_pause_locked(call->sandbox, &call->caller, "request", error));
}

static GVariant *handle_suspend(Call *call, GError **error) {
    g_autoptr(FiberLock) held = fiber_lock(&call->sandbox->lock);
    g_autoptr(GPtrArray) notices = list_new();
    if (!sandbox_suspend_locked(call->sandbox, &call->caller, "request", notices, error))
        return NULL;
    return notices_reply(notices);
}

static GVariant *job_reply(const Call *call, bool begun) {
    g_autofree char *path = begun ? operation_bus_path(call->sandbox) : NULL;
    return path ? g_variant_new("(o)", path) : NULL;
}

static GVariant *handle_archive(Call *call, GError **error) {
    return job_reply(call, archive_begin(call->sandbox, &call->caller, error));
}

static GVariant *handle_restore(Call *call, GError **error) {
    return job_reply(call, restore_begin(call->sandbox, error));
}

static GVariant *handle_set(Call *call, GError **error) {
    Request request = gate_request(call);
    g_autoptr(GPtrArray) notices = list_new();
    if (!sandbox_change(call->sandbox, &request, notices, error))
        return NULL;
    return g_variant_new("(@a{sv})", dict_new("notices", value_texts(list_strv(notices)), "ports",
                                              ports_describe(call->sandbox, false), NULL));
}

static GVariant *handle_list_policy(Call *call, GError **error) {
    return sandbox_check_usable(call->sandbox, error) ? g_variant_new("(@aa{sv})", explain_rules(call->sandbox)) : NULL;
}

static GVariant *handle_check_policy(Call *call, GError **error) {
    Request request = gate_request(call);
    GVariant *verdict = explain_target(call->sandbox, g_variant_get_bytestring(call->first), &request, error);
    return verdict ? g_variant_new("(@a{sv})", verdict) : NULL;
}

static GVariant *handle_suggest_policy(Call *call, GError **error) {
    network_drain(call->sandbox);
    return g_variant_new("(@aa{sv})", hosts_suggest(call->sandbox));
}

static GVariant *handle_list_hosts(Call *call, GError **error) {
    network_drain(call->sandbox);
    return g_variant_new("(@aa{sv})", hosts_describe(call->sandbox));
}

static GVariant *handle_list_ports(Call *call, GError **error) {
    return g_variant_new("(@aa{sv})", ports_describe(call->sandbox, true));
}

static GVariant *handle_mount(Call *call, GError **error) {
    Request request = gate_request(call);
    return reply_if(share_add(call->sandbox, g_variant_get_bytestring(call->first), &request, error));
}

static GVariant *handle_unmount(Call *call, GError **error) {
    Request request = gate_request(call);
    return reply_if(share_remove(call->sandbox, g_variant_get_bytestring(call->first), &request, error));
}

static GVariant *handle_check_timers(Call *call, GError **error) {
    timers_check(call->sandbox);
    return reply_if(true);
}

#define PATH_KEYS                                                                                                      \
    {"paths", "aay"}, {                                                                                                \
        "directory", "ay"                                                                                              \
    }

const Method sandbox_methods[] = {
    {"Describe", "a{sv}", "a{sv}", "options\0description\0", ACCESS_OWNER, false, KEYS({"measure", "b"}),
     handle_describe},
    {"Start", "a{sv}", "", "options\0", ACCESS_OWNER, true, NO_KEYS, handle_start},
    {"Stop", "a{sv}", "a{sv}", "options\0result\0", ACCESS_OWNER, true, NO_KEYS, handle_stop},
    {"Remove", "a{sv}", "", "options\0", ACCESS_OWNER, true, KEYS({"force", "b"}, {"purge", "b"}), handle_remove},
    {"Exec", "aaya{sv}", "a{sv}", "argv\0options\0process\0", ACCESS_OWNER, true, KEYS(EXEC_KEYS), handle_exec},
    {"ListProcesses", "a{sv}", "aa{sv}", "options\0processes\0", ACCESS_OWNER, false, NO_KEYS, handle_list_processes},
    {"AddService", "sa{sv}", "a{sv}", "name\0options\0result\0", ACCESS_OWNER, true, KEYS({"command", "ay"}),
     handle_add_service},
    {"RemoveService", "sa{sv}", "", "name\0options\0", ACCESS_OWNER, true, NO_KEYS, handle_remove_service},
    {"RestartService", "sa{sv}", "a{sv}", "name\0options\0result\0", ACCESS_OWNER, true, NO_KEYS,
     handle_restart_service},
    {"Pause", "a{sv}", "", "options\0", ACCESS_OWNER, true, NO_KEYS, handle_pause},
    {"Suspend", "a{sv}", "a{sv}", "options\0result\0", ACCESS_OWNER, true, NO_KEYS, handle_suspend},
    {"Archive", "a{sv}", "o", "options\0job\0", ACCESS_OWNER, true, NO_KEYS, handle_archive},
    {"Restore", "a{sv}", "o", "options\0job\0", ACCESS_OWNER, true, NO_KEYS, handle_restore},
    {"Set", "a{sv}", "a{sv}", "options\0result\0", ACCESS_OWNER, true,
     KEYS(SETTING_KEYS, NETWORK_KEYS, {"revoke", "as"}, {"unpublish", "as"}, {"for", "s"}, {"caller-env", "aay"},
          {"workspace", "ay"}, {"directory", "ay"}, {"hide", "aay"}, {"isolation", "s"}, {"containers", "b"},
          {"template", "s"}, {"env", "aay"}, {"device", "aay"}, {"volume", "aay"}, {"nested", "b"}, {"gpu", "b"},
          {"allow-32-bit", "b"}, {"unset", "aay"}, {"label", "as"}, {"allow-unsafe-paths", "b"}),
     handle_set},
    {"ListPolicy", "a{sv}", "aa{sv}", "options\0rules\0", ACCESS_OWNER, false, NO_KEYS, handle_list_policy},
    {"CheckPolicy", "aya{sv}", "a{sv}", "target\0options\0verdict\0", ACCESS_OWNER, false, KEYS({"directory", "ay"}),
     handle_check_policy},
    {"SuggestPolicy", "a{sv}", "aa{sv}", "options\0rules\0", ACCESS_OWNER, false, NO_KEYS, handle_suggest_policy},
    {"ListHosts", "a{sv}", "aa{sv}", "options\0hosts\0", ACCESS_OWNER, false, NO_KEYS, handle_list_hosts},
    {"ListPorts", "a{sv}", "aa{sv}", "options\0ports\0", ACCESS_OWNER, false, NO_KEYS, handle_list_ports},
    {"Mount", "aya{sv}", "", "path\0options\0", ACCESS_OWNER, true,
     KEYS({"directory", "ay"}, {"read-only", "b"}, {"allow-unsafe-paths", "b"}, {"automatic", "b"}), handle_mount},
    {"Unmount", "aya{sv}", "", "path\0options\0", ACCESS_OWNER, true, KEYS({"directory", "ay"}), handle_unmount},
    {"CheckTimers", "a{sv}", "", "options\0", ACCESS_OWNER, false, NO_KEYS, handle_check_timers},
    {"Diff", "a{sv}", "a{sv}", "options\0result\0", ACCESS_OWNER, false,
     KEYS(PATH_KEYS, {"other", "s"}, {"patch", "b"}, {"since", "t"}, {"shown", "b"}), handle_diff},
    {"Apply", "a{sv}", "a{sv}", "options\0result\0", ACCESS_OWNER, true,
     KEYS(PATH_KEYS, {"dry-run", "b"}, {"include-risky", "b"}, {"hash", "s"}, {"undo", "b"}, {"commits", "b"},
          {"as-shown", "b"}),
     handle_apply},
    {"Discard", "a{sv}", "a{sv}", "options\0result\0", ACCESS_OWNER, true, KEYS(PATH_KEYS, {"purge", "b"}),
     handle_discard},
    {"Sync", "a{sv}", "a{sv}", "options\0result\0", ACCESS_OWNER, true, NO_KEYS, handle_sync},
    {"AcknowledgeCommits", "a{sv}", "", "options\0", ACCESS_OWNER, true, KEYS({"commits", "as"}),
     handle_acknowledge_commits},
    {"Snapshot", "a{sv}", "a{sv}", "options\0snapshot\0", ACCESS_OWNER, true, KEYS({"label", "s"}, {"memory", "b"}),
     handle_snapshot},
    {"ListSnapshots", "a{sv}", "aa{sv}", "options\0snapshots\0", ACCESS_OWNER, false, NO_KEYS, handle_list_snapshots},
    {"RestoreSnapshot", "sa{sv}", "a{sv}", "label\0options\0kept\0", ACCESS_OWNER, true, KEYS({"cold", "b"}),
     handle_restore_snapshot},
    {"RemoveSnapshot", "sa{sv}", "", "label\0options\0", ACCESS_OWNER, true, NO_KEYS, handle_remove_snapshot},
    {"Fork", "a{sv}", "a{sv}", "options\0result\0", ACCESS_OWNER, true,
     KEYS({"name", "s"}, {"label", "s"}, {"count", "t"}, {"cold", "b"}, {"set-label", "as"}), handle_fork},
    {"SaveHome", "sa{sv}", "", "name\0options\0", ACCESS_OWNER, true, NO_KEYS, handle_save_home},
    {"Verify", "a{sv}", "a{sv}", "options\0verifier\0", ACCESS_OWNER, true, NO_KEYS, handle_verify},
    {0},
};

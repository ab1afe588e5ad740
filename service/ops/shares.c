#include "service/ops/shares.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "common/system/workspace.h"
#include "service/backend/freeze.h"
#include "service/backend/guard/guard.h"
#include "service/lifecycle/runtime.h"
#include "service/model/audit.h"
#include "service/model/store.h"
#include "service/ops/planner.h"
#include "service/ops/replan.h"
#include "service/policy/admission.h"
#include "service/policy/policy.h"

/* Its path without links, found with the owner's rights, and what it exposes. */
static Share *share_settle(const Sandbox *sandbox, const char *path, const Request *request, GError **error) {
    Caller owner = {sandbox->owner, request->caller->uid == sandbox->owner ? request->caller->groups : NULL};
    g_autoptr(GVariant) options = g_variant_ref_sink(dict_new(
        "workspace", value_bytes(sandbox_project(sandbox)), "no-workspace",
        value_flag(sandbox->record->plan->no_workspace), "directory",
        value_bytes(dict_string(request->options, "directory")), "read-only", value_bytes_list(STRV(path)), NULL));
    g_autoptr(GVariant) reply = planner_ask("plan", &owner, options, true, error);
    g_autoptr(GVariant) settled = dict_child(reply, "options");
    g_auto(GStrv) paths = dict_strings(settled, "read-only");
    if (!paths[0])
        return NULL;
    Share *share = coded_new(&share_schema);
    share->path = g_strdup(paths[0]);
    share->exposes = g_strdup(dict_string(reply, "exposes"));
    return share;
}

static bool shares_store(Sandbox *sandbox, GPtrArray *shares, GError **error) {
    g_autoptr(Plan) before = coded_ref(sandbox->record->plan);
    Plan *plan = coded_copy(before);
    list_take(&plan->shares, coded_list_copy(shares));
    record_take_plan(sandbox->record, plan);
    if (store_save(sandbox, error))
        return true;
    record_take_plan(sandbox->record, g_steal_pointer(&before));
    return false;
}

/* Its commands stand still until the guard has its mounts in the new share. */
static bool live_attach(Sandbox *sandbox, const char *path, Wire *mount, GVariant *user, GError **error) {
    g_autoptr(Freeze) frozen = freeze_begin(sandbox, error);
    if (!frozen || !backend_of(sandbox)->add_share(sandbox, path, mount, error))
        return false;
    if (guard_follow_shares(sandbox, user, error))
        return true;
    guard_release(sandbox, path, NULL);
    backend_of(sandbox)->remove_share(sandbox, path, NULL);
    return false;
}

static bool live_detach(Sandbox *sandbox, const char *path, GError **error) {
    if (backend_of(sandbox)->release_share && !backend_of(sandbox)->release_share(sandbox, path, error))
        return false;
    g_autoptr(Freeze) frozen = freeze_begin(sandbox, error);
    if (!frozen)
        return false;
    if (guard_release(sandbox, path, error) && backend_of(sandbox)->remove_share(sandbox, path, error))
        return true;
    guard_follow_shares(sandbox, NULL, NULL);
    return false;
}

static bool place_check(const Plan *plan, const char *path, const char *home, GError **error) {
    g_autofree char *shown = text_quote(path);
    GPtrArray *shares = plan->shares;
    bool covers = path_within(home, path) || path_within("/etc", path) || g_strv_contains(LAYOUT_SYSTEM, path);
    if (plan->no_workspace && !own_folders_check(path, home, error))
        return false;
    if (shares->len >= SHARES_LIMIT)
        return error_set(error, ERROR_LIMIT, "a sandbox can have at most %d shared paths", SHARES_LIMIT);
    for (unsigned i = 0; i < shares->len; i++)
        covers = covers || path_within(((const Share *)shares->pdata[i])->path, path);
    VolumeUse use;
    for (const char *const *volume = list_strv(plan->volumes); *volume; volume++)
        covers = covers || (volume_use_parse(*volume, NULL, &use, NULL) && path_within(use.path, path));
    if (covers)
        return error_set(error, ERROR_CONFLICT, "%s is mounted already, or holds something that is: unmount that first",
                         shown);
    return true;
}

bool share_add(Sandbox *sandbox, const char *given, const Request *request, GError **error) {
    g_autoptr(Share) share = sandbox_check_usable(sandbox, error) ? share_settle(sandbox, given, request, error) : NULL;
    const char *path = share ? share->path : NULL;
    bool automatic = dict_flag(request->options, "automatic");
    bool writable = !automatic && !dict_flag(request->options, "read-only");
    g_autoptr(GPtrArray) weakenings = list_new();
    g_autoptr(GPtrArray) approved = list_new();
    if (!path || !share_check(share, sandbox_home(sandbox), request->options, error))
        return false;
    if (sandbox_is_reviewed(sandbox) && path_within(path, sandbox_workspace(sandbox)))
        return error_set(error, ERROR_CONFLICT,
                         "that is part of the reviewed workspace: `sandboxctl sync %s` brings your edits in",
                         sandbox->name);
    if (share_exposes(share, sandbox_home(sandbox)))
        list_add(weakenings, "unsafe-paths");
    if (!policy_check_present(error) || !weakenings_admit(request, weakenings, approved, error))
        return false;

    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    const Plan *plan = sandbox->record->plan;
    g_autoptr(GPtrArray) shares = coded_list_copy(plan->shares);
    g_autoptr(GPtrArray) added = coded_list_new();
    g_autoptr(GPtrArray) mounts = g_ptr_array_new_with_free_func((GDestroyNotify)wire_free);
    if (automatic && sandbox->record->image && path_within_any(path, LAYOUT_SYSTEM) &&
        !path_within(path, sandbox_home(sandbox)))
        share->place = g_strconcat(HOST_PROGRAMS, path, NULL);
    if (!sandbox_check_usable(sandbox, error) || !place_check(plan, path, sandbox_home(sandbox), error))
        return false;
    share->writable = writable;
    share->origin = g_strdup(automatic ? ORIGIN_AGENT : ORIGIN_COMMAND);
    g_ptr_array_add(added, coded_ref(share));
    g_autoptr(GVariant) extras = g_variant_ref_sink(dict_new("nested", value_flag(plan_copies_mounts(plan)), NULL));
    g_autoptr(GVariant) current =
        runtime_make_mounts(sandbox, request->caller, added, dict_new("extras", extras, NULL), mounts, error);
    if (!current)
        return false;
    /* A program that is uninstalled must not keep the sandbox from starting. */
    share->optional = automatic;
    /* The record comes first, so that the sandbox never has more than it says. */
    g_ptr_array_add(shares, coded_ref(share));
    weakenings_record(sandbox, approved);
    if (!shares_store(sandbox, shares, error))
        return false;
    Wire *mount = mounts->len == 1 ? mounts->pdata[0] : NULL;
    g_autoptr(GVariant) identity = dict_child(current, "user");
    if (sandbox_has_runtime(sandbox) &&
        !live_attach(sandbox, share->place ? share->place : path, mount, identity, error)) {
        g_ptr_array_remove_index(shares, shares->len - 1);
        shares_store(sandbox, shares, NULL);
        guard_follow_shares(sandbox, NULL, NULL);
        return false;
    }
    audit(sandbox, EVENT_MOUNT,
          dict_new("path", value_bytes(path), "caller-uid", value_number(request->caller->uid), NULL), "mounted %s, %s",
          path, writable ? "writable" : "read-only");
    return true;
}

bool share_remove(Sandbox *sandbox, const char *given, const Request *request, GError **error) {
    const char *directory = dict_string(request->options, "directory");
    /* The path may be gone from the host, so its plain spelling counts too. */
    g_autofree char *plain = g_canonicalize_filename(given, path_is_clean(directory) ? directory : "/");
    g_autoptr(Share) settled = sandbox_workspace(sandbox) ? share_settle(sandbox, given, request, NULL) : NULL;
    const char *real = settled ? settled->path : NULL;
    g_autofree char *shown = text_quote(given);
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    const Plan *plan = sandbox->record->plan;
    g_autoptr(GPtrArray) shares = coded_list_copy(plan->shares);
    const char *path = share_find(shares, plain) ? plain : real;
    int index = share_index(shares, path);
    if (!sandbox_check_usable(sandbox, error))
        return false;
    if (index < 0 || str_equal(path, sandbox_workspace(sandbox)))
        return error_set(error, ERROR_NOT_FOUND, "%s is %s; `sandboxctl status %s` lists what is mounted", shown,
                         index < 0 ? "not mounted" : "the workspace, which stays", sandbox->name);
    if (sandbox_has_runtime(sandbox) && ((const Share *)shares->pdata[index])->place)
        return error_set(error, ERROR_BUSY, "%s is one of the host's programs: stop the sandbox first", shown);
    if (sandbox_has_runtime(sandbox) && plan_nests_on_host(plan))
        return error_set(error, ERROR_BUSY, "with --nested, a command can keep a copy of %s: stop the sandbox first",
                         shown);
    if (sandbox_has_runtime(sandbox) && !live_detach(sandbox, path, error))
        return error_prefix(error, "cannot unmount %s: ", shown);
    audit(sandbox, EVENT_UNMOUNT,
          dict_new("path", value_bytes(path), "caller-uid", value_number(request->caller->uid), NULL), "unmounted %s",
          path);
    replan_withdraw(sandbox, "share", path);
    replan_remember_writable(sandbox);
    g_ptr_array_remove_index(shares, (unsigned)index);
    if (!shares_store(sandbox, shares, error))
        return false;
    if (sandbox_has_runtime(sandbox))
        return guard_follow_shares(sandbox, NULL, error);
    return true;
}

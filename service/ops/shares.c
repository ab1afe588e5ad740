#include "service/ops/shares.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "service/backend/namespaces/guard.h"
#include "service/lifecycle/runtime.h"
#include "service/model/audit.h"
#include "service/model/store.h"
#include "service/model/workers.h"
#include "service/ops/planner.h"
#include "service/ops/replan.h"
#include "service/policy/admission.h"
#include "service/policy/policy.h"
#include "service/storage/tree.h"

#define PATIENCE (30 * SECONDS)

bool share_exposes(GVariant *share, const char *home) {
    return dict_has(share, "exposes") || share_is_unsafe(dict_string(share, "path"), home);
}

bool share_check(GVariant *share, const char *home, GVariant *options, GError **error) {
    const char *path = dict_string(share, "path");
    const char *exposed = dict_string(share, "exposes");
    if (!path_is_clean(path))
        return error_set(error, ERROR_INVALID, "a shared path is too long");
    if (!share_exposes(share, home) || dict_flag(options, "allow-unsafe-paths"))
        return true;
    g_autofree char *shown = text_quote(path);
    g_autofree char *place = exposed && !path_within(path, exposed) ? text_quote(exposed) : NULL;
    return error_set(error, ERROR_DENIED,
                     "sharing %s would expose keys or host services%s%s: choose a project's folder, or add "
                     "--allow-unsafe-paths if you mean it",
                     shown, place ? ", such as those in " : "", place ? place : "");
}

/* Its "path" without links, found with the owner's rights, and what it "exposes". */
static GVariant *share_settle(const Sandbox *sandbox, const char *path, const Request *request, GError **error) {
    Caller owner = {sandbox->owner, request->caller->uid == sandbox->owner ? request->caller->groups : NULL};
    g_autoptr(GVariant) options = g_variant_ref_sink(dict_new(
        "workspace", value_bytes(sandbox_workspace(sandbox)), "directory",
        value_bytes(dict_string(request->options, "directory")), "read-only", value_bytes_list(STRV(path)), NULL));
    g_autoptr(GVariant) reply = planner_ask("plan", &owner, options, true, error);
    g_autoptr(GVariant) settled = dict_child(reply, "options");
    g_auto(GStrv) paths = dict_strings(settled, "read-only");
    if (!paths[0])
        return NULL;
    return g_variant_ref_sink(
        dict_new("path", value_bytes(paths[0]), "exposes", value_bytes(dict_string(reply, "exposes")), NULL));
}

static bool shares_store(Sandbox *sandbox, GPtrArray *shares, GError **error) {
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    sandbox_update(sandbox, "plan", dict_with(plan, "shares", dicts_pack(shares), NULL));
    if (store_save(sandbox, error))
        return true;
    sandbox_update(sandbox, "plan", plan);
    return false;
}

/* Runs "attach", for a mount that a worker has made, or "detach" in the sandbox's mount namespace. */
static bool live_change(Sandbox *sandbox, const char *job, const char *path, Wire *made, GError **error) {
    g_autoptr(Link) init = link_ref(sandbox->init);
    g_autoptr(GVariant) own = g_variant_lookup_value(sandbox->record, "own-mounts", NULL);
    g_autoptr(GVariant) user = dict_child(sandbox->record, "user");
    guint64 screen = made ? dict_number(made->body, "screen") : 0;
    g_autoptr(Wire) lent = screen ? link_call(init, "screen", NULL, NULL, error) : NULL;
    if (screen && !lent)
        return false;
    g_auto(Fds) fds = {0};
    int namespace = link_open_namespace(init, "mnt");
    int mount = made ? wire_take_fd(made, "mount") : -1;
    int queue = lent ? wire_take_fd(lent, "queue") : -1;
    GVariant *body = dict_new("path", value_bytes(path), "user", user, "own-mounts", own, "namespace",
                              fds_give(&fds, &namespace), "mount", fds_give(&fds, &mount), "screen",
                              value_number(screen), "queue", fds_give(&fds, &queue), NULL);
    g_autoptr(GVariant) reply = workers_run(
        &(Job){.name = job, .user = sandbox->owner, .request = body, .fds = &fds, .timeout = PATIENCE}, error);
    return reply != NULL;
}

/* Its commands stand still until the guard has its mounts in the new share. */
static bool live_attach(Sandbox *sandbox, const char *path, Wire *mount, GVariant *user, GError **error) {
    g_autoptr(Stillness) still = stillness_begin(sandbox, error);
    if (!still || !live_change(sandbox, "attach", path, mount, error))
        return false;
    if (guard_follow_shares(sandbox, user, error))
        return true;
    guard_release(sandbox, path, NULL);
    live_change(sandbox, "detach", path, NULL, NULL);
    return false;
}

static bool live_detach(Sandbox *sandbox, const char *path, GError **error) {
    g_autoptr(Stillness) still = stillness_begin(sandbox, error);
    if (!still)
        return false;
    if (guard_release(sandbox, path, error) && live_change(sandbox, "detach", path, NULL, error))
        return true;
    guard_follow_shares(sandbox, NULL, NULL);
    return false;
}

static bool place_check(GVariant *plan, GPtrArray *shares, const char *path, const char *home, GError **error) {
    g_autofree char *shown = text_quote(path);
    g_auto(GStrv) volumes = dict_strings(plan, "volume");
    bool covers = path_within(home, path) || path_within("/etc", path) || g_strv_contains(LAYOUT_SYSTEM, path);
    if (shares->len >= SHARES_LIMIT)
        return error_set(error, ERROR_LIMIT, "a sandbox can have at most %d shared paths", SHARES_LIMIT);
    for (unsigned i = 0; i < shares->len; i++)
        covers = covers || path_within(dict_string(shares->pdata[i], "path"), path);
    VolumeUse use;
    for (char **volume = volumes; *volume; volume++)
        covers = covers || (volume_use_parse(*volume, NULL, &use, NULL) && path_within(use.path, path));
    return !covers ||
           error_set(error, ERROR_CONFLICT,
                     "%s is mounted already, or holds something that is: unmount that first, or make a new sandbox",
                     shown);
}

bool share_add(Sandbox *sandbox, const char *given, const Request *request, GError **error) {
    g_autoptr(GVariant) share =
        sandbox_check_usable(sandbox, error) ? share_settle(sandbox, given, request, error) : NULL;
    g_autoptr(GVariant) user = dict_child(sandbox->record, "user");
    const char *path = dict_string(share, "path");
    bool automatic = dict_flag(request->options, "automatic");
    bool writable = !automatic && !dict_flag(request->options, "read-only");
    g_autoptr(GPtrArray) weakenings = list_new();
    g_autoptr(GPtrArray) approved = list_new();
    if (!path || !share_check(share, dict_string(user, "home"), request->options, error))
        return false;
    if (sandbox_is_reviewed(sandbox) && path_within(path, sandbox_workspace(sandbox)))
        return error_set(error, ERROR_CONFLICT,
                         "that is part of the reviewed workspace: `sandboxctl sync %s` brings your edits in",
                         sandbox->name);
    if (share_exposes(share, dict_string(user, "home")))
        list_add(weakenings, "unsafe-paths");
    if (!policy_check_present(error) || !weakenings_admit(request, weakenings, approved, error))
        return false;

    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GPtrArray) shares = dict_children(plan, "shares");
    g_autoptr(GPtrArray) added = dicts_new();
    g_autoptr(GPtrArray) mounts = g_ptr_array_new_with_free_func((GDestroyNotify)wire_free);
    if (!sandbox_check_usable(sandbox, error) || !place_check(plan, shares, path, dict_string(user, "home"), error))
        return false;
    dicts_add(added, dict_with(share, "writable", value_flag(writable), "origin",
                               value_text(automatic ? ORIGIN_AGENT : ORIGIN_COMMAND), NULL));
    g_autoptr(GVariant) extras = g_variant_ref_sink(dict_new("nested", value_flag(dict_flag(plan, "nested")), NULL));
    g_autoptr(GVariant) current = runtime_make_mounts(sandbox, request->caller, dicts_pack(added),
                                                      dict_new("extras", extras, NULL), mounts, error);
    if (!current)
        return false;
    /* The record comes first, so that the sandbox never has more than it says. */
    dicts_add(shares, added->pdata[0]);
    weakenings_record(sandbox, approved);
    if (!shares_store(sandbox, shares, error))
        return false;
    Wire *mount = mounts->len == 1 ? mounts->pdata[0] : NULL;
    g_autoptr(GVariant) identity = dict_child(current, "user");
    if (sandbox->init && !live_attach(sandbox, path, mount, identity, error)) {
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

int share_find(GPtrArray *shares, const char *path) {
    for (unsigned i = 0; i < shares->len; i++)
        if (str_equal(dict_string(shares->pdata[i], "path"), path))
            return (int)i;
    return -1;
}

bool share_remove(Sandbox *sandbox, const char *given, const Request *request, GError **error) {
    const char *directory = dict_string(request->options, "directory");
    /* The path may be gone from the host, so its plain spelling counts too. */
    g_autofree char *plain = g_canonicalize_filename(given, path_is_clean(directory) ? directory : "/");
    g_autoptr(GVariant) settled = sandbox_workspace(sandbox) ? share_settle(sandbox, given, request, NULL) : NULL;
    const char *real = dict_string(settled, "path");
    g_autofree char *shown = text_quote(given);
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GPtrArray) shares = dict_children(plan, "shares");
    const char *path = share_find(shares, plain) >= 0 ? plain : real;
    int index = share_find(shares, path);
    if (!sandbox_check_usable(sandbox, error))
        return false;
    if (index < 0 || str_equal(path, sandbox_workspace(sandbox)))
        return error_set(error, ERROR_NOT_FOUND, "%s is %s; `sandboxctl status %s` lists what is mounted", shown,
                         index < 0 ? "not mounted" : "the workspace, which stays", sandbox->name);
    if (sandbox->init && dict_flag(plan, "nested"))
        return error_set(error, ERROR_BUSY, "with --nested, a command can keep a copy of %s: stop the sandbox first",
                         shown);
    if (sandbox->init && !live_detach(sandbox, path, error))
        return error_prefix(error, "cannot unmount %s: ", shown);
    audit(sandbox, EVENT_UNMOUNT,
          dict_new("path", value_bytes(path), "caller-uid", value_number(request->caller->uid), NULL), "unmounted %s",
          path);
    replan_withdraw(sandbox, "share", path);
    replan_remember_writable(sandbox);
    g_ptr_array_remove_index(shares, (unsigned)index);
    return shares_store(sandbox, shares, error) && (!sandbox->init || guard_follow_shares(sandbox, NULL, error));
}

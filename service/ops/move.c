#include "service/ops/move.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "service/backend/namespaces/cgroup.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/monitor.h"
#include "service/lifecycle/timers.h"
#include "service/model/audit.h"
#include "service/model/store.h"
#include "service/net/rules.h"
#include "service/ops/checkpoint.h"
#include "service/ops/planner.h"
#include "service/ops/replan.h"
#include "service/ops/risky.h"
#include "service/ops/shares.h"
#include "service/policy/admission.h"
#include "service/policy/policy.h"
#include "service/policy/trust.h"
#include "service/secrets/lending.h"
#include "service/storage/tree.h"

#define MOVE_OPTIONS STRV("workspace", "directory", "caller-env")
#define WITHDRAWN_SHARE "share "

typedef struct {
    const Request *request;
    char *from;
    char *to;
    GVariant *present; /* the plan that the new one was worked out from */
    GVariant *planned;
    GPtrArray *approved;
    GPtrArray *notices;
} Move;

static void move_clear(Move *move) {
    g_free(move->from);
    g_free(move->to);
    g_clear_pointer(&move->present, g_variant_unref);
    g_clear_pointer(&move->planned, g_variant_unref);
    g_ptr_array_unref(move->approved);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Move, move_clear)

static bool request_check(const Sandbox *sandbox, const Request *request, GError **error) {
    GVariantIter options;
    const char *key = NULL;
    g_variant_iter_init(&options, request->options);
    while (g_variant_iter_next(&options, "{&sv}", &key, NULL))
        if (!g_strv_contains(MOVE_OPTIONS, key))
            return error_set(error, ERROR_INVALID, "--workspace goes with no other option: set --%s afterwards", key);
    if (request->caller->uid != sandbox->owner)
        return error_set(error, ERROR_DENIED, "only its owner can give a sandbox another workspace");
    if (sandbox_is_ephemeral(sandbox))
        return error_set(error, ERROR_CONFLICT, "a throwaway sandbox cannot follow its workspace: run it again there");
    return true;
}

/* The new folder's real path, found with the owner's rights. */
static char *target_settle(const Sandbox *sandbox, const Request *request, GError **error) {
    g_autoptr(GVariant) reply = planner_ask("plan", request->caller, request->options, true, error);
    if (!reply)
        return NULL;
    g_autoptr(GVariant) settled = dict_child(reply, "options");
    const char *path = dict_string(settled, "workspace");
    g_autofree char *home = sandbox_home(sandbox);
    g_autofree char *shown = text_quote(path);
    if (!share_is_unsafe(path, home))
        return g_strdup(path);
    error_format(error, ERROR_DENIED, "sharing %s would expose keys or host services: choose a project's folder",
                 shown);
    return NULL;
}

/* The repository's git folder, if a reviewed copy of the workspace doesn't hold it; otherwise NULL. */
static const char *repository_outside(GVariant *git, const char *workspace) {
    const char *common = dict_string(git, "common");
    return common && !path_within(common, workspace) ? common : NULL;
}

/* A reviewed sandbox has a copy of its repository too, which must take the real one's place in the new folder. */
static bool copies_fit(const Sandbox *sandbox, const Move *move, GError **error) {
    g_autoptr(GVariant) fresh = dict_child(move->planned, "plan");
    g_autoptr(GVariant) old_git = dict_child(move->present, "git");
    g_autoptr(GVariant) new_git = dict_child(fresh, "git");
    const char *old_place = move->from + strlen(dict_string(old_git, "top"));
    const char *new_place = move->to + strlen(dict_string(new_git, "top"));
    bool was_outside = repository_outside(old_git, move->from) != NULL;
    bool is_outside = repository_outside(new_git, move->to) != NULL;
    if (!sandbox_is_reviewed(sandbox) || (was_outside == is_outside && str_equal(old_place, new_place)))
        return true;
    g_autofree char *shown = text_quote(move->to);
    return error_set(error, ERROR_CONFLICT,
                     "%s does not have the place in its repository that the reviewed copy has: run `git worktree "
                     "repair` there if it is a worktree, or carry the work over with `sandboxctl diff %s`",
                     shown, sandbox->name);
}

/* The checks that a new sandbox passes, after those of replan_ask(). */
static bool move_admit(const Sandbox *sandbox, const Move *move, GError **error) {
    g_autoptr(GVariant) plan = dict_child(move->planned, "plan");
    g_autoptr(GVariant) settings = dict_child(move->planned, "settings");
    g_autoptr(GPtrArray) rules = dict_children(plan, "rules");
    g_autofree char *home = sandbox_home(sandbox);
    g_autoptr(GPtrArray) weakenings = weakenings_of(plan, home);
    if (!admission_check_template(dict_string(move->planned, "template"), error) || !limits_check(settings, error))
        return false;
    if (!copies_fit(sandbox, move, error) || !lending_admit(sandbox->owner, move->request, rules, error))
        return false;
    return weakenings_admit(move->request, weakenings, move->approved, error);
}

/* The "trees" of a record or a snapshot, with the project's at their new paths. */
static GVariant *trees_move(GVariant *holder, const Move *move, const char *repository) {
    g_autoptr(GPtrArray) trees = dict_children(holder, "trees");
    g_autoptr(GPtrArray) moved = dicts_new();
    for (unsigned i = 0; i < trees->len; i++) {
        GVariant *tree = trees->pdata[i];
        const char *path = str_equal(dict_string(tree, "name"), "work") ? move->to : repository;
        dicts_add(moved, dict_with(tree, "path", tree_is_project(tree) ? value_bytes(path) : NULL, NULL));
    }
    return dicts_pack(moved);
}

static void copies_move(Sandbox *sandbox, const Move *move) {
    g_autoptr(GVariant) fresh = dict_child(move->planned, "plan");
    g_autoptr(GVariant) git = dict_child(fresh, "git");
    g_autoptr(GPtrArray) snapshots = dict_children(sandbox->record, "snapshots");
    g_autoptr(GPtrArray) moved = dicts_new();
    const char *repository = repository_outside(git, move->to);
    for (unsigned i = 0; i < snapshots->len; i++)
        dicts_add(moved,
                  dict_with(snapshots->pdata[i], "trees", trees_move(snapshots->pdata[i], move, repository), NULL));
    sandbox_update(sandbox, "trees", trees_move(sandbox->record, move, repository), "snapshots", dicts_pack(moved));
}

/* For each text of a list that is prefix and a path below the old folder, adds the same for the new one. */
static GVariant *paths_extend(const Sandbox *sandbox, const char *key, const char *prefix, const Move *move) {
    g_auto(GStrv) texts = dict_strings(sandbox->record, key);
    g_autoptr(GPtrArray) all = list_new();
    for (char **text = texts; *text; text++) {
        list_add_unique(all, *text);
        if (!g_str_has_prefix(*text, prefix))
            continue;
        g_autofree char *path = path_rebase(*text + strlen(prefix), move->from, move->to);
        g_autofree char *moved = g_strconcat(prefix, path, NULL);
        list_add_unique(all, moved);
    }
    return value_bytes_list(list_strv(all));
}

/* A folder has one sandbox that commands without a name mean. */
static void place_yield(Sandbox *sandbox, const Move *move) {
    const Sandbox *resident = sandboxes_find_folder(sandbox->owner, move->to, NULL);
    if (!resident || resident == sandbox || !dict_flag(resident->record, "unnamed"))
        return;
    sandbox_update(sandbox, "unnamed", value_flag(false));
    g_ptr_array_add(move->notices, g_strdup_printf("'%s' stays that folder's own sandbox, so name '%s' in commands",
                                                   resident->name, sandbox->name));
}

static bool record_move(Sandbox *sandbox, const Move *move, GError **error) {
    g_autoptr(GVariant) options = dict_child(sandbox->record, "options");
    place_yield(sandbox, move);
    replan_remember_writable(sandbox);
    sandbox_update(sandbox, "was-writable", paths_extend(sandbox, "was-writable", "", move), "withdrawn",
                   paths_extend(sandbox, "withdrawn", WITHDRAWN_SHARE, move));
    if (!replan_adopt_moved(sandbox, move->planned, move->from, move->to, error))
        return false;
    if (sandbox_is_reviewed(sandbox))
        copies_move(sandbox, move);
    weakenings_record(sandbox, move->approved);
    sandbox_update(sandbox, "workspace", value_bytes(move->to), "options",
                   dict_with(options, "workspace", value_bytes(move->to), NULL), "stopped-at",
                   value_number((guint64)g_get_real_time()));
    return store_save(sandbox, error);
}

/* What is kept by a workspace's path, and not in the sandbox's record, follows here. The record is stored already, the
 * sandbox is stopped, and its lock is held. The two paths may be the same. A failure can only add a notice. */
static void folder_state_move(Sandbox *sandbox, const Move *move) {
    g_autoptr(GVariant) project = dict_child(move->planned, "project");
    g_autoptr(GError) failure = NULL;
    checkpoints_follow(sandbox->owner, move->from, move->to);
    if (dict_flag(project, "trust-moves") &&
        !trust_copy(sandbox->owner, move->from, move->to, dict_string(project, "hash"), &failure))
        g_ptr_array_add(move->notices, g_strconcat(PROJECT_FILE " is not trusted there: ", failure->message, NULL));
}

/* The copy's own .git file still names the repository's old folder. */
static void pointer_warn(const Sandbox *sandbox, const Move *move) {
    g_autoptr(GVariant) fresh = dict_child(move->planned, "plan");
    g_autoptr(GVariant) old_git = dict_child(move->present, "git");
    g_autoptr(GVariant) new_git = dict_child(fresh, "git");
    const char *own = dict_string(new_git, "own");
    if (!sandbox_is_reviewed(sandbox) || !str_equal(dict_string(new_git, "top"), move->to) ||
        str_equal(own, dict_string(new_git, "common")) || str_equal(own, dict_string(old_git, "own")))
        return;
    g_autofree char *command = text_command(STRV("echo", "gitdir:", own));
    g_ptr_array_add(move->notices,
                    g_strdup_printf("the repository has moved too, so git inside needs `%s >.git` there", command));
}

static void move_tell(Sandbox *sandbox, const Move *move) {
    g_autoptr(GVariant) project = dict_child(move->planned, "project");
    g_auto(GStrv) notices = dict_strings(move->planned, "notices");
    for (char **notice = notices; *notice; notice++)
        list_add(move->notices, *notice);
    if (dict_has(project, "notice"))
        list_add(move->notices, dict_string(project, "notice"));
    audit(sandbox, EVENT_SET,
          dict_new("workspace", value_bytes(move->to), "caller-uid", value_number(move->request->caller->uid), NULL),
          "set --workspace %s, which was %s", move->to, move->from);
}

static bool move_commit(Sandbox *sandbox, const Move *move, GError **error) {
    if (!sandbox_stop_locked(sandbox, move->request->caller, "workspace", error))
        return false;
    g_autoptr(GVariant) before = g_variant_ref(sandbox->record);
    if (record_move(sandbox, move, error))
        return true;
    sandbox_set_record(sandbox, before);
    return false;
}

static bool move_perform(Sandbox *sandbox, const Move *move, GError **error) {
    g_autoptr(FiberLock) held = sandbox_claim(sandbox);
    g_autoptr(GVariant) now = dict_child(sandbox->record, "plan");
    if (!sandbox_check_idle(sandbox, error))
        return false;
    if (!g_variant_equal(move->present, now))
        return error_set(error, ERROR_BUSY, "the sandbox was changed meanwhile: try again");
    /* The files that it has been changing are in the new folder, so the stop's look at them must wait. */
    bool watching = risky_suspend(sandbox);
    bool moved = move_commit(sandbox, move, error);
    risky_resume(sandbox, watching);
    if (!sandbox_is_up(sandbox))
        risky_end(sandbox);
    store_save(sandbox, NULL);
    if (!moved)
        return false;
    folder_state_move(sandbox, move);
    move_tell(sandbox, move);
    pointer_warn(sandbox, move);
    monitor_wake(sandbox);
    timers_sync(sandbox);
    return true;
}

/* The planner and polkit can take minutes, so they come before the lock. */
bool sandbox_move(Sandbox *sandbox, const Request *request, GPtrArray *notices, GError **error) {
    if (!sandbox_check_idle(sandbox, error) || !request_check(sandbox, request, error))
        return false;
    if (!request_authorize(request, ACTION_CREATE, error) || !policy_check_present(error))
        return false;
    g_auto(Move) move = {.request = request, .approved = list_new(), .notices = notices};
    move.to = target_settle(sandbox, request, error);
    if (!move.to)
        return false;
    move.from = g_strdup(sandbox_workspace(sandbox));
    move.present = dict_child(sandbox->record, "plan");
    move.planned = replan_ask(sandbox, request, move.to, error);
    if (!move.planned || !move_admit(sandbox, &move, error))
        return false;
    return move_perform(sandbox, &move, error);
}

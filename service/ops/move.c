#include "service/ops/move.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/risky.h"
#include "service/lifecycle/timers.h"
#include "service/model/audit.h"
#include "service/model/store.h"
#include "service/model/usage.h"
#include "service/ops/planner.h"
#include "service/ops/replan.h"
#include "service/ops/trust.h"
#include "service/policy/admission.h"
#include "service/policy/limits.h"
#include "service/policy/policy.h"
#include "service/secrets/lending.h"
#include "service/storage/checkpoint.h"

#define MOVE_OPTIONS STRV("workspace", "directory", "caller-env")
#define WITHDRAWN_SHARE "share "

typedef struct {
    const Request *request;
    char *from;
    char *to;
    Plan *present; /* the plan that the new one was worked out from */
    Proposal *proposal;
    GPtrArray *approved;
    GPtrArray *notices;
} Move;

static void move_clear(Move *move) {
    g_free(move->from);
    g_free(move->to);
    g_clear_pointer(&move->present, coded_unref);
    g_clear_pointer(&move->proposal, coded_unref);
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
    const char *home = sandbox_home(sandbox);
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
    GVariant *old_git = move->present->git;
    GVariant *new_git = move->proposal->plan->git;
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
    const Plan *plan = move->proposal->plan;
    GVariant *settings = move->proposal->settings;
    const char *home = sandbox_home(sandbox);
    g_autoptr(GPtrArray) weakenings = weakenings_of(plan, home);
    if (!admission_check_template(move->proposal->template, error) || !limits_check(plan, settings, error))
        return false;
    if (!copies_fit(sandbox, move, error) || !lending_admit(sandbox->owner, move->request, plan->rules, error))
        return false;
    return weakenings_admit(move->request, weakenings, move->approved, error);
}

/* The same trees, with the project's at their new paths. */
static GPtrArray *trees_move(GPtrArray *trees, const Move *move) {
    const char *repository = repository_outside(move->proposal->plan->git, move->to);
    GPtrArray *moved = coded_list_new();
    for (unsigned i = 0; i < trees->len; i++) {
        Tree *tree = coded_copy(trees->pdata[i]);
        const char *path = str_equal(tree->name, "work") ? move->to : repository;
        if (path && tree_holds_project(tree))
            string_set(&tree->path, path);
        g_ptr_array_add(moved, tree);
    }
    return moved;
}

static void copies_move(Record *record, const Move *move) {
    GPtrArray *moved = coded_list_new();
    for (unsigned i = 0; i < record->snapshots->len; i++) {
        Snapshot *snapshot = coded_copy(record->snapshots->pdata[i]);
        list_take(&snapshot->trees, trees_move(snapshot->trees, move));
        g_ptr_array_add(moved, snapshot);
    }
    list_take(&record->snapshots, moved);
    list_take(&record->trees, trees_move(record->trees, move));
}

/* For each text of a list that is prefix and a path below the old folder, adds the same for the new one. */
static GPtrArray *paths_extend(GPtrArray *texts, const char *prefix, const Move *move) {
    GPtrArray *all = list_new();
    for (const char *const *text = list_strv(texts); *text; text++) {
        list_add_unique(all, *text);
        if (!g_str_has_prefix(*text, prefix))
            continue;
        g_autofree char *path = path_rebase(*text + strlen(prefix), move->from, move->to);
        g_autofree char *moved = g_strconcat(prefix, path, NULL);
        list_add_unique(all, moved);
    }
    return all;
}

/* A folder has one sandbox that commands without a name mean. */
static void place_yield(Sandbox *sandbox, const Move *move) {
    const Sandbox *resident = sandboxes_find_folder(sandbox->owner, move->to, NULL);
    if (!resident || resident == sandbox || !resident->record->unnamed)
        return;
    sandbox->record->unnamed = false;
    g_ptr_array_add(move->notices, g_strdup_printf("'%s' stays that folder's own sandbox, so name '%s' in commands",
                                                   resident->name, sandbox->name));
}

static bool record_move(Sandbox *sandbox, const Move *move, GError **error) {
    Record *record = sandbox->record;
    place_yield(sandbox, move);
    replan_remember_writable(sandbox);
    list_take(&record->was_writable, paths_extend(record->was_writable, "", move));
    list_take(&record->withdrawn, paths_extend(record->withdrawn, WITHDRAWN_SHARE, move));
    if (!replan_adopt_moved(sandbox, move->proposal, move->from, move->to, error))
        return false;
    if (record->reviewed)
        copies_move(record, move);
    weakenings_record(sandbox, move->approved);
    string_set(&record->workspace, move->to);
    value_set(&record->options, dict_with(record->options, "workspace", value_bytes(move->to), NULL));
    record->stopped_at = g_get_real_time();
    return store_save(sandbox, error);
}

/* What is kept by a workspace's path, and not in the sandbox's record, follows here. The record is stored already, the
 * sandbox is stopped, and its lock is held. The two paths may be the same. A failure can only add a notice. */
static void folder_state_move(Sandbox *sandbox, const Move *move) {
    GVariant *project = move->proposal->project;
    g_autoptr(GError) failure = NULL;
    checkpoints_follow(sandbox->owner, move->from, move->to);
    if (dict_flag(project, "trust-moves") &&
        !trust_copy(sandbox->owner, move->from, move->to, dict_string(project, "hash"), &failure))
        g_ptr_array_add(move->notices, g_strconcat(PROJECT_FILE " is not trusted there: ", failure->message, NULL));
}

/* The copy's own .git file still names the repository's old folder. */
static void pointer_warn(const Sandbox *sandbox, const Move *move) {
    GVariant *old_git = move->present->git;
    GVariant *new_git = move->proposal->plan->git;
    const char *own = dict_string(new_git, "own");
    if (!sandbox_is_reviewed(sandbox) || !str_equal(dict_string(new_git, "top"), move->to) ||
        str_equal(own, dict_string(new_git, "common")) || str_equal(own, dict_string(old_git, "own")))
        return;
    g_autofree char *command = text_command(STRV("echo", "gitdir:", own));
    g_ptr_array_add(move->notices,
                    g_strdup_printf("the repository has moved too, so git inside needs `%s >.git` there", command));
}

static void move_tell(Sandbox *sandbox, const Move *move) {
    GVariant *project = move->proposal->project;
    for (const char *const *notice = list_strv(move->proposal->notices); *notice; notice++)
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
    g_autoptr(Record) before = coded_copy(sandbox->record);
    if (record_move(sandbox, move, error))
        return true;
    sandbox_roll_back(sandbox, before);
    return false;
}

static bool move_perform(Sandbox *sandbox, const Move *move, GError **error) {
    g_autoptr(FiberLock) held = sandbox_claim(sandbox);
    if (!sandbox_check_idle(sandbox, error))
        return false;
    if (!coded_equal(move->present, sandbox->record->plan, NULL))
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
    usage_wake_monitor(sandbox);
    timers_sync(sandbox);
    return true;
}

/* The planner and polkit can take minutes, so they come before the lock. */
bool sandbox_move(Sandbox *sandbox, const Request *request, GPtrArray *notices, GError **error) {
    if (!sandbox_check_project(sandbox, error) || !sandbox_check_idle(sandbox, error) ||
        !request_check(sandbox, request, error))
        return false;
    if (!request_authorize(request, ACTION_CREATE, error) || !policy_check_present(error))
        return false;
    g_auto(Move) move = {.request = request, .approved = list_new(), .notices = notices};
    move.to = target_settle(sandbox, request, error);
    if (!move.to)
        return false;
    move.from = g_strdup(sandbox_workspace(sandbox));
    move.present = coded_ref(sandbox->record->plan);
    move.proposal = replan_ask(sandbox, request, move.to, error);
    if (!move.proposal || !move_admit(sandbox, &move, error))
        return false;
    return move_perform(sandbox, &move, error);
}

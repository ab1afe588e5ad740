#include "service/storage/checkpoint.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "service/model/audit.h"
#include "service/model/project.h"
#include "service/storage/checkpoint-care.h"
#include "service/storage/disk.h"
#include "service/storage/writers.h"

#define QUIET (60 * SECONDS)
#define PERIOD (300 * SECONDS)
/* However little changes, a folder in use has a checkpoint that is far from expiring. */
#define RENEWAL ((gint64)24 * 3600 * SECONDS)
/* The store is locked meanwhile, and the scan grows old. */
#define CONSENT_PATIENCE (100 * MSEC)
#define TOO_WIDE "a whole home or system folder is too much to keep"

typedef struct {
    CheckpointReason reason;
    const Sandbox *sandbox; /* NULL for an undo's */
    guint64 room;
    gint64 asked_at;  /* monotonic */
    Consent *consent; /* NULL if it needs none */
} Taking;

void consent_decide(Consent *consent, bool given) {
    consent->decided = true;
    consent->given = given;
    fiber_cond_broadcast(&consent->changed);
}

static bool consent_await(Consent *consent, GError **error) {
    gint64 deadline = deadline_in(CONSENT_PATIENCE);
    while (consent && !consent->decided && fiber_cond_wait(&consent->changed, deadline))
        continue;
    if (consent && !consent->given)
        return error_set(error, ERROR_CANCELLED, "the start has not gone ahead");
    return true;
}

static bool path_is_shared_writable(const Sandbox *sandbox, const char *path) {
    const Share *share = share_find(sandbox->record->plan->shares, path);
    return share && share->writable;
}

static bool sandbox_wants_checkpoints(const Sandbox *sandbox) {
    return sandbox->state != STATE_DAMAGED && sandbox->state != STATE_REMOVED && !sandbox_is_reviewed(sandbox) &&
           !sandbox->record->no_checkpoints && path_is_shared_writable(sandbox, sandbox_workspace(sandbox));
}

static bool workspace_is_too_wide(const Sandbox *sandbox) {
    const char *home = sandbox_home(sandbox);
    return share_is_unsafe(sandbox_workspace(sandbox), home);
}

bool sandbox_has_checkpoints(const Sandbox *sandbox) {
    return sandbox_wants_checkpoints(sandbox) && !workspace_is_too_wide(sandbox);
}

/* The repository, if it lies outside the workspace and the sandbox can write to it. */
static char *repository_outside(const Sandbox *sandbox) {

    const char *common = dict_string(sandbox->record->plan->git, "common");
    if (!path_is_shared_writable(sandbox, common) || path_within(common, sandbox_workspace(sandbox)))
        return NULL;
    return g_strdup(common);
}

void checkpoint_store_adopt_caller(CheckpointStore *store, guint32 gid, const Caller *caller) {
    if (dict_has(store->user, "uid") && (!caller || caller->uid != store->owner || !caller->groups))
        return;
    g_autoptr(GVariant) before = store->user;
    store->user = g_variant_ref_sink(user_identity(store->owner, gid, caller));
}

/* Returns the helper's reply, which names the new state. */
static GVariant *store_scan(CheckpointStore *store, const Taking *taking, GError **error) {
    if (!checkpoint_store_verify(store, error) || !checkpoint_store_prepare(store, error))
        return NULL;
    gint64 began = g_get_monotonic_time();
    GVariant *extra = dict_new("repository", value_bytes(dict_string(store->project, "repository")), "room",
                               value_number(taking->room), "thorough", value_flag(!taking->sandbox), NULL);
    g_autoptr(GVariant) reply = checkpoint_job_run(store, PROGRAM_CHECKPOINT, "take", extra, NULL, error);
    if (!reply || !consent_await(taking->consent, error)) {
        checkpoint_store_drop_draft(store);
        return NULL;
    }
    store->scanned_at = began;
    store->next_pack +=
        !checkpoint_latest(store) || !str_equal(checkpoint_latest(store)->state, dict_string(reply, "state"));
    store->size += dict_number(reply, "size");
    g_ptr_array_unref(store->uncovered);
    store->uncovered = dict_children(reply, "uncovered");
    return g_steal_pointer(&reply);
}

/* The new state has the same files with fresher stamps, which spare the next scan some reading. */
static void state_refresh(CheckpointStore *store, const char *state) {
    g_autofree char *stale = g_strdup(checkpoint_latest(store)->state);
    if (str_equal(stale, state))
        return;
    for (unsigned i = 0; i < store->checkpoints->len; i++) {
        Checkpoint *checkpoint = store->checkpoints->pdata[i];
        if (!str_equal(checkpoint->state, stale))
            continue;
        g_free(checkpoint->state);
        checkpoint->state = g_strdup(state);
    }
    store->has_garbage = true;
}

static bool store_take(CheckpointStore *store, const Taking *taking, GError **error) {
    /* A scan that began after the request is as good as its own, which matters when many start at once. */
    bool served = taking->sandbox && store->scanned_at > taking->asked_at && checkpoint_latest(store);
    g_autoptr(GVariant) reply = served ? NULL : store_scan(store, taking, error);
    if (served ? !consent_await(taking->consent, error) : !reply)
        return false;
    Checkpoint *latest = checkpoint_latest(store);
    bool changed = !latest || dict_flag(reply, "changed");
    if (reply && !changed)
        state_refresh(store, dict_string(reply, "state"));
    if (latest && changed)
        latest->lost = dict_number(reply, "lost");
    /* If a crash lost the new entry, an undo would still go back to the same files. */
    bool repeats = !changed && taking->reason == REASON_RUN && checkpoint_opens_run(latest);
    bool routine = taking->reason == REASON_COMMAND || taking->reason == REASON_PERIODIC;
    if (changed || !routine || g_get_real_time() - latest->time > RENEWAL ||
        !checkpoint_baseline(store, taking->sandbox->id)) {
        Checkpoint *added =
            checkpoint_add(store, taking->reason, changed ? dict_string(reply, "state") : latest->state);
        added->size = changed ? dict_number(reply, "size") : 0;
        added->sandbox_id = taking->sandbox ? g_strdup(taking->sandbox->id) : NULL;
        added->sandbox_name = taking->sandbox ? g_strdup(taking->sandbox->name) : NULL;
    }
    checkpoint_care_soon(store);
    if (!repeats)
        return checkpoint_store_save(store, error);
    store->serial++;
    return true;
}

Checkpoint *checkpoint_take_thoroughly(CheckpointStore *store, CheckpointReason reason, GError **error) {
    return store_take(store, &(Taking){reason, .room = G_MAXUINT64}, error) ? checkpoint_latest(store) : NULL;
}

static void store_adopt_sandbox(CheckpointStore *store, const Sandbox *sandbox, const Caller *caller) {

    g_autoptr(GVariant) about = g_variant_ref_sink(project_about(sandbox));
    g_autofree char *repository = repository_outside(sandbox);
    g_autoptr(GVariant) before = store->project;
    store->project = g_variant_ref_sink(dict_with(about, "repository", value_bytes(repository), NULL));
    if (!g_variant_equal(before, store->project))
        store->scanned_at = 0;
    checkpoint_store_adopt_caller(store, (guint32)sandbox->record->user->gid, caller);
}

static void gaps_tell(const CheckpointStore *store, GPtrArray *notices) {
    for (unsigned i = 0; i < store->uncovered->len; i++) {
        if (!dict_flag(store->uncovered->pdata[i], "unexpected"))
            continue;
        g_autofree char *shown = text_quote(dict_string(store->uncovered->pdata[i], "path"));
        g_ptr_array_add(notices, g_strdup_printf("the checkpoint has no room for %s, so `undo` cannot bring that back; "
                                                 "`sandboxctl status` names all that is not covered",
                                                 shown));
        break;
    }
    if (store->undo.from)
        list_add(notices, "an undo was interrupted in this workspace: `sandboxctl undo` finishes it");
}

static void failure_report(Sandbox *sandbox, const GError *error, guint64 room, GPtrArray *notices) {
    g_free(sandbox->checkpoint_problem);
    sandbox->checkpoint_problem = g_strconcat(
        error->message,
        error_is(error, ERROR_LIMIT) && room != QUANTITY_NONE ? " under the administrator's UserDiskMax=" : "", NULL);
    audit(sandbox, EVENT_CHECKPOINT, dict_new("reason", value_text(sandbox->checkpoint_problem), NULL),
          "no checkpoint was taken: %s", sandbox->checkpoint_problem);
    if (notices)
        g_ptr_array_add(notices,
                        g_strdup_printf("no checkpoint was taken, so `undo` cannot come back to this point: %s; "
                                        "--no-checkpoints makes a sandbox that goes without",
                                        sandbox->checkpoint_problem));
}

/* Returns whether it was taken, or the owner has been told why not. With a consent, a failure is left to a second try.
 */
static bool sandbox_take(Sandbox *sandbox, const Caller *caller, CheckpointReason reason, Consent *consent,
                         GPtrArray *notices) {
    Taking taking = {reason, sandbox, .asked_at = g_get_monotonic_time(), .consent = consent};
    g_autoptr(CheckpointStore) store = checkpoint_store_obtain(sandbox->owner, sandbox_workspace(sandbox));
    g_autoptr(GError) error = NULL;
    sandbox->checkpoint_began = reason == REASON_PERIODIC ? 0 : taking.asked_at;
    taking.room = disk_user_room(sandbox->owner);
    /* The owner is not waiting for this one, and it is most likely to meet a command that is half-way through. */
    g_autoptr(Writers) writers = reason == REASON_PERIODIC ? writers_freeze(store, &error) : NULL;
    g_autoptr(FiberLock) held = fiber_lock(&store->lock);
    store_adopt_sandbox(store, sandbox, caller);
    bool taken = !error && store_take(store, &taking, &error);
    sandbox->checkpoint_at = g_get_monotonic_time();
    sandbox->checkpoint_began = 0;
    if (!taken && consent)
        return false;
    if (!taken) {
        failure_report(sandbox, error, taking.room, notices);
        return notices != NULL;
    }
    g_clear_pointer(&sandbox->checkpoint_problem, g_free);
    if (notices)
        gaps_tell(store, notices);
    return true;
}

void checkpoint_at_start(Sandbox *sandbox, const Caller *caller, CheckpointReason reason, GPtrArray *notices) {
    if (!sandbox_wants_checkpoints(sandbox))
        return;
    if (workspace_is_too_wide(sandbox)) {
        if (notices)
            list_add(notices, "no checkpoint was taken, so there is no `undo`: " TOO_WIDE);
        return;
    }
    sandbox->command_at = 0;
    if (sandbox_take(sandbox, caller, reason, NULL, notices))
        sandbox->command_at = g_get_monotonic_time();
}

bool checkpoint_ahead(Sandbox *sandbox, const Caller *caller, CheckpointReason reason, Consent *consent,
                      GPtrArray *notices) {
    if (!sandbox_has_checkpoints(sandbox) || !sandbox_take(sandbox, caller, reason, consent, notices))
        return false;
    sandbox->command_at = g_get_monotonic_time();
    return true;
}

void checkpoint_before_command(Sandbox *sandbox, const Caller *caller, GPtrArray *notices) {
    bool busy = sandbox_is_up(sandbox) && sandbox->command_at != 0 && !deadline_passed(sandbox->command_at + QUIET);
    if (busy || !sandbox_has_checkpoints(sandbox) || sandbox_take(sandbox, caller, REASON_COMMAND, NULL, notices))
        sandbox->command_at = g_get_monotonic_time();
}

void checkpoint_before_apply(Sandbox *sandbox, const Caller *caller, GPtrArray *notices) {
    if (!sandbox->record->no_checkpoints)
        sandbox_take(sandbox, caller, REASON_BEFORE_APPLY, NULL, notices);
}

gint64 checkpoint_due_at(const Sandbox *sandbox) {
    if (sandbox->state != STATE_RUNNING || !sandbox_has_checkpoints(sandbox))
        return DEADLINE_NEVER;
    g_autoptr(CheckpointStore) store = checkpoint_store_find(sandbox->owner, sandbox_workspace(sandbox));
    return MAX(sandbox->checkpoint_at, store ? store->scanned_at : 0) + PERIOD;
}

void checkpoint_periodically(Sandbox *sandbox) {
    if (deadline_passed(checkpoint_due_at(sandbox)) && !sandbox_take(sandbox, NULL, REASON_PERIODIC, NULL, NULL))
        sandbox->command_at = 0;
}

void checkpoints_follow(uid_t owner, const char *old_path, const char *new_path) {
    g_autoptr(GPtrArray) sandboxes = sandboxes_of(owner);
    g_autoptr(CheckpointStore) store = checkpoint_store_find(owner, old_path);
    g_autoptr(FiberLock) held = store ? fiber_lock(&store->lock) : NULL;
    g_autoptr(CheckpointStore) occupant = checkpoint_store_find(owner, new_path);
    for (unsigned i = 0; i < sandboxes->len; i++) {
        Sandbox *sandbox = sandboxes->pdata[i];
        if (str_equal(sandbox_workspace(sandbox), old_path) || str_equal(sandbox_workspace(sandbox), new_path))
            sandbox->command_at = 0;
    }
    if (!store || !checkpoint_latest(store) || (occupant && (checkpoint_latest(occupant) || occupant->lock.held)))
        return;
    /* Where git is now, the next sandbox will say. */
    g_autoptr(GVariant) before = store->project;
    g_autoptr(GVariant) patterns = dict_lookup(before, "patterns", NULL);
    store->project = g_variant_ref_sink(dict_new("workspace", value_bytes(new_path), "patterns", patterns, NULL));
    g_autofree char *earlier = store->workspace;
    store->workspace = g_strdup(new_path);
    if (occupant) {
        g_free(occupant->workspace);
        occupant->workspace = g_steal_pointer(&earlier);
    }
    store->scanned_at = 0;
    checkpoint_store_save(store, NULL);
    checkpoint_care_soon(store);
}

static void uncovered_add(GPtrArray *all, const char *path, const char *reason) {
    dicts_add(all, dict_new("path", value_bytes(path), "reason", value_text(reason), NULL));
}

GVariant *checkpoints_describe_uncovered(const Sandbox *sandbox) {
    g_autoptr(GPtrArray) all = dicts_new();
    if (!sandbox_has_checkpoints(sandbox))
        return dicts_pack(all);
    const Plan *plan = sandbox->record->plan;

    g_autofree char *repository = repository_outside(sandbox);
    for (unsigned i = 0; i < plan->shares->len; i++) {
        const Share *share = plan->shares->pdata[i];
        const char *path = share->path;
        if (share->writable && !path_within(path, sandbox_workspace(sandbox)) &&
            !(repository && path_within(path, repository)))
            uncovered_add(all, path, "it is outside the workspace");
    }
    VolumeUse use;
    for (const char *const *volume = list_strv(plan->volumes); *volume; volume++)
        if (volume_use_parse(*volume, NULL, &use, NULL) && !use.read_only)
            uncovered_add(all, use.path, "it is a volume");
    g_autoptr(CheckpointStore) store = checkpoint_store_find(sandbox->owner, sandbox_workspace(sandbox));
    for (unsigned i = 0; store && i < store->uncovered->len; i++)
        uncovered_add(all, dict_string(store->uncovered->pdata[i], "path"),
                      dict_string(store->uncovered->pdata[i], "reason"));
    return dicts_pack(all);
}

const char *checkpoints_problem(const Sandbox *sandbox) {
    return sandbox_wants_checkpoints(sandbox) && workspace_is_too_wide(sandbox) ? TOO_WIDE
                                                                                : sandbox->checkpoint_problem;
}

bool checkpoint_is_slow(const Sandbox *sandbox) {
    return sandbox->checkpoint_began != 0 && deadline_passed(sandbox->checkpoint_began + SECONDS);
}

guint64 checkpoints_size(const Sandbox *sandbox) {
    g_autoptr(CheckpointStore) store = checkpoint_store_find(sandbox->owner, sandbox_project(sandbox));
    return store ? store->size : 0;
}

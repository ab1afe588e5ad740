#include "service/lifecycle/lifecycle.h"

#include "common/base/text.h"
#include "service/audit/guest.h"
#include "service/backend/guard/guard.h"
#include "service/lifecycle/archive.h"
#include "service/lifecycle/monitor.h"
#include "service/lifecycle/orphans.h"
#include "service/lifecycle/pool.h"
#include "service/lifecycle/process.h"
#include "service/lifecycle/risky.h"
#include "service/lifecycle/runtime.h"
#include "service/lifecycle/saving.h"
#include "service/lifecycle/services.h"
#include "service/lifecycle/timers.h"
#include "service/model/audit.h"
#include "service/model/project.h"
#include "service/model/rules.h"
#include "service/model/store.h"
#include "service/model/usage.h"
#include "service/model/workers.h"
#include "service/net/activation.h"
#include "service/net/network.h"
#include "service/policy/admission.h"
#include "service/policy/limits.h"
#include "service/policy/pace.h"
#include "service/policy/policy.h"
#include "service/policy/turns.h"
#include "service/storage/checkpoint.h"
#include "service/storage/trash-care.h"
#include "service/storage/trash-put.h"
#include "service/storage/tree.h"
#include "service/storage/unapplied.h"
#include "service/storage/volume.h"

#define ENDINGS_LIMIT 8
/* The client has left by then. */
#define ENDING_DELAY (2 * MSEC)

static unsigned endings;

static void recover_soon(Sandbox *sandbox);
static void lease_end(Sandbox *sandbox);

static const BackendListener listener = {.contact_lost = recover_soon,
                                         .command_exited = process_exited,
                                         .packet_blocked = network_blocked,
                                         .file_screened = processes_note_screened,
                                         .abi_refused = processes_note_foreign_abi,
                                         .programs_reported = guest_programs_take,
                                         .lease_ended = lease_end};

static GVariant *cause_fields(const Caller *caller, const char *reason) {
    return dict_new("caller-uid", caller ? value_number(caller->uid) : NULL, "reason", value_text(reason), NULL);
}

/* A full disk must not keep a sandbox from pausing or stopping; the next daemon works out what the record missed. */
static void change_settle(Sandbox *sandbox) {
    store_save(sandbox, NULL);
    usage_wake_monitor(sandbox);
    timers_sync(sandbox);
}

static bool sandbox_thaw(Sandbox *sandbox, GError **error) {
    if (sandbox->state != STATE_PAUSED)
        return true;
    sandbox_enter(sandbox, STATE_RUNNING);
    string_set(&sandbox->record->paused, "");
    usage_wake_monitor(sandbox);
    return backend_of(sandbox)->resume(sandbox, error);
}

static void stop_record(Sandbox *sandbox, const Caller *caller, const char *reason) {
    sandbox->record->stopped_at = g_get_real_time();
    string_set(&sandbox->record->paused, "");
    rules_end_run(sandbox);
    record_apply_pending(sandbox->record);
    sandbox->usage.disk_stale = true;
    sandbox->retry_at = 0;
    if (sandbox->record->memory)
        audit(sandbox, EVENT_SUSPEND, cause_fields(caller, reason), "suspended (%s)", reason);
    else
        audit(sandbox, EVENT_STOP, cause_fields(caller, reason), "stopped (%s)", reason);
}

static void halt_record(Sandbox *sandbox, const Caller *caller, const char *reason) {
    sandbox_enter_rest(sandbox);
    risky_end(sandbox);
    stop_record(sandbox, caller, reason);
    usage_wake_monitor(sandbox);
}

static bool sandbox_halt(Sandbox *sandbox, const Caller *caller, const char *reason, GError **error) {
    bool was_up = sandbox_is_up(sandbox);
    sandbox_thaw(sandbox, NULL);
    if (!runtime_end(sandbox, error)) {
        /* Without init it has stopped, whatever systemd says. The next start, stop or removal sees to the units. */
        if (was_up && runtime_leave_if_dead(sandbox)) {
            halt_record(sandbox, caller, reason);
            change_settle(sandbox);
        }
        return false;
    }
    if (was_up)
        halt_record(sandbox, caller, reason);
    return true;
}

static bool sandbox_forget(Sandbox *sandbox, const Caller *caller, const char *reason, GError **error) {
    if (!timers_clear(sandbox, error) || !store_throw_away(sandbox->folder, error))
        return false;
    sandbox_enter(sandbox, STATE_REMOVED);
    activation_end(sandbox);
    audit(sandbox, EVENT_REMOVE, cause_fields(caller, reason), "removed (%s)", reason);
    return true;
}

static void files_delete(const Sandbox *sandbox) {
    store_delete_queued();
    layers_collect(sandbox->owner);
}

/* The same two steps by way of the trash, for a sandbox that is down. */
static bool sandbox_trash(Sandbox *sandbox, const Caller *caller, const char *reason, TrashKind kind, GError **error) {
    if (!timers_clear(sandbox, error))
        return false;
    if (!trash_put_sandbox(sandbox, kind, error)) {
        timers_sync(sandbox);
        return false;
    }
    bool kept = trash_find(sandbox->owner, sandbox->id) != NULL;
    g_autoptr(GVariant) cause = g_variant_ref_sink(cause_fields(caller, reason));
    sandbox_enter(sandbox, STATE_REMOVED);
    activation_end(sandbox);
    audit(sandbox, EVENT_REMOVE, dict_with(cause, "entry", value_text(kept ? sandbox->id : NULL), NULL),
          "removed (%s)%s", reason, kept ? ", to the trash" : "");
    files_delete(sandbox);
    if (kept)
        trash_care_now(sandbox->owner);
    return true;
}

bool sandbox_remove_locked(Sandbox *sandbox, const Caller *caller, const char *reason, GError **error) {
    if (sandbox->state == STATE_REMOVED)
        return true;
    if (!sandbox_halt(sandbox, caller, reason, error))
        return false;
    /* The record goes last, so that a crash leaves no unit that nobody knows of. */
    if (!sandbox_forget(sandbox, caller, reason, error))
        return false;
    files_delete(sandbox);
    return true;
}

static void ending_main(void *data) {
    g_autoptr(Sandbox) sandbox = data;
    fiber_sleep(ENDING_DELAY);
    g_autoptr(Turn) turn = turn_take(sandbox->owner);
    orphan_stop(sandbox);
    files_delete(sandbox);
    endings--;
}

/* Nothing is left in it that could write or talk, and it has no copy of the project. */
static bool throwaway_is_spent(const Sandbox *sandbox) {
    return sandbox->state == STATE_RUNNING && backend_of(sandbox)->contact(sandbox) == CONTACT_OPEN &&
           !sandbox_is_reviewed(sandbox) && g_hash_table_size(sandbox->processes) == 0 && network_is_unused(sandbox) &&
           !sandbox_may_act(sandbox);
}

/* Its owner needn't wait for the units to stop, or the files to go. */
static bool throwaway_dismiss(Sandbox *sandbox, const Caller *caller, const char *reason, GError **error) {
    runtime_leave(sandbox);
    halt_record(sandbox, caller, reason);
    if (!sandbox_forget(sandbox, caller, reason, error)) {
        orphan_stop(sandbox);
        return false;
    }
    endings++;
    fiber_spawn(ending_main, sandbox_ref(sandbox));
    return true;
}

/* The end of a throwaway. One with changes that were never applied becomes an ordinary sandbox instead. */
static bool sandbox_retire(Sandbox *sandbox, const Caller *caller, const char *reason, GError **error) {
    if (!sandbox_is_ephemeral(sandbox) || sandbox->state == STATE_REMOVED)
        return true;
    if (endings < ENDINGS_LIMIT && throwaway_is_spent(sandbox) && review_check_applied(sandbox, NULL) &&
        orphan_mark(sandbox, ORPHAN_ENDING))
        return throwaway_dismiss(sandbox, caller, reason, error);
    /* Commands that still run don't wait to be ended. */
    g_autoptr(Turn) turn = sandbox_may_act(sandbox) ? NULL : turn_take(sandbox->owner);
    if (!sandbox_halt(sandbox, caller, reason, error))
        return false;
    if (sandbox->state == STATE_NEW || review_check_applied(sandbox, NULL))
        return sandbox_trash(sandbox, caller, reason, TRASH_RUN, error);
    sandbox->record->ephemeral = false;
    sandbox->record->aside = true;
    sandbox->record->stopped_at = g_get_real_time();
    audit_state(sandbox);
    change_settle(sandbox);
    return true;
}

bool sandbox_stop_locked(Sandbox *sandbox, const Caller *caller, const char *reason, GError **error) {
    if (sandbox->state == STATE_DAMAGED)
        return runtime_end(sandbox, error);
    if (sandbox_is_ephemeral(sandbox))
        return sandbox_retire(sandbox, caller, reason, error);
    if (sandbox_is_suspended(sandbox)) {
        memory_give_up(sandbox);
        if (sandbox_is_at_rest(sandbox))
            sandbox_enter_rest(sandbox);
        stop_record(sandbox, caller, reason);
        change_settle(sandbox);
    }
    if (!sandbox_is_up(sandbox) && !runtime_has_remains(sandbox))
        return true;
    if (!sandbox_halt(sandbox, caller, reason, error))
        return false;
    change_settle(sandbox);
    return true;
}

/* Brings a sandbox whose connection broke back in line with what init does. */
static bool sandbox_recover(Sandbox *sandbox, GError **error) {
    bool lease_ended = false;
    if (!sandbox_is_up(sandbox) || (backend_of(sandbox)->contact(sandbox) == CONTACT_OPEN))
        return true;
    if (!runtime_adopt(sandbox, &listener, &lease_ended, NULL))
        return sandbox_stop_locked(sandbox, NULL, "init exited", error);
    if (!lease_ended)
        return true;
    return sandbox_retire(sandbox, NULL, "throwaway", error);
}

static bool sandbox_resume(Sandbox *sandbox, const Caller *caller, GError **error) {
    if (sandbox->state != STATE_PAUSED)
        return true;
    checkpoint_before_command(sandbox, caller, NULL);
    if (!sandbox_thaw(sandbox, error))
        return false;
    audit(sandbox, EVENT_RESUME, cause_fields(caller, caller ? "request" : "connection"), "resumed");
    store_save(sandbox, NULL);
    timers_sync_soon(sandbox);
    return true;
}

/* The owner has come back for it, so it must not be deleted while they mend what keeps it from starting. */
static bool start_failed(Sandbox *sandbox) {
    sandbox->services.has_volumes = false;
    if (sandbox_is_at_rest(sandbox))
        sandbox_enter_rest(sandbox);
    if (sandbox->record->stopped_at > 0 && sandbox_setting(sandbox, SETTING_AUTO_DELETE) != QUANTITY_NONE) {
        sandbox->record->stopped_at = g_get_real_time();
        change_settle(sandbox);
    }
    activation_sync(sandbox, sandbox_start_for_visitor);
    return false;
}

bool sandbox_start_ahead(Sandbox *sandbox, const Caller *caller, int lease, GError **error) {
    bool started = admission_check_start(sandbox, error) && runtime_begin(sandbox, caller, lease, &listener, error);
    if (pool_exists(sandbox->owner))
        pool_refill(sandbox, &listener);
    return started;
}

bool sandbox_start_locked(Sandbox *sandbox, const Caller *caller, int lease, GError **error) {
    if (!sandbox_recover(sandbox, error) || !sandbox_check_usable(sandbox, error))
        return false;
    if (!sandbox_is_up(sandbox))
        record_apply_pending(sandbox->record);
    if ((!sandbox_is_up(sandbox) && !admission_check_start(sandbox, error)) || !sandbox_restore_locked(sandbox, error))
        return start_failed(sandbox);
    usage_touch(sandbox);
    if (sandbox_is_up(sandbox))
        return sandbox_resume(sandbox, caller, error);
    if (!pace_wait(sandbox->owner, PACE_START, NULL, error) || !volumes_take(sandbox, error))
        return start_failed(sandbox);
    bool resumes = sandbox_is_suspended(sandbox);
    gint64 ran = resumes ? sandbox->record->memory->ran : 0;
    if (resumes && sandbox_has_processes(sandbox))
        checkpoint_before_command(sandbox, caller, NULL);
    if (!sandbox->is_standby && !runtime_begin(sandbox, caller, lease, &listener, error))
        return start_failed(sandbox);
    sandbox->is_standby = false;
    /* A sandbox that has never started is deleted after a crash, and one with an old stop time may be deleted by its
     * timer. So this is on disk before any command runs, unless the disk is full and the owner has come to make room.
     */
    bool fresh = sandbox->state == STATE_NEW;
    bool risky = fresh || sandbox_setting(sandbox, SETTING_AUTO_DELETE) != QUANTITY_NONE;
    g_autoptr(Record) before = coded_copy(sandbox->record);
    sandbox->record->started_at = g_get_real_time() - ran;
    sandbox->record->stopped_at = 0;
    sandbox->record->on_start_due = !resumes && sandbox->record->plan->on_start->len > 0;
    sandbox->record->on_start_process = 0;
    monitor_reset(sandbox);
    if (sandbox_is_durable(sandbox) && !store_save(sandbox, risky ? error : NULL) && risky) {
        sandbox_roll_back(sandbox, before);
        runtime_end(sandbox, NULL);
        return start_failed(sandbox);
    }
    sandbox_enter(sandbox, STATE_RUNNING);
    sandbox->retry_at = 0;
    audit(sandbox, EVENT_START,
          dict_new("caller-uid", value_number(caller->uid), "pid",
                   value_number((guint64)backend_of(sandbox)->leader(sandbox)), NULL),
          "started");
    monitor_start(sandbox);
    timers_sync_soon(sandbox);
    services_sync(sandbox);
    if (fresh)
        pool_refill(sandbox, &listener);
    return true;
}

/* Commands would go on writing to a folder that the owner takes for another. */
static bool workspace_follow(Sandbox *sandbox, const Caller *caller, GPtrArray *notices, GError **error) {
    g_autofree char *shown = text_quote(sandbox_workspace(sandbox));
    if (sandbox_is_ephemeral(sandbox) || sandbox_is_busy(sandbox))
        return error_set(error, ERROR_BUSY,
                         "the workspace %s has been moved or replaced, and commands still run in the old folder: "
                         "`sandboxctl stop %s` ends them, and `sandboxctl set %s --workspace DIR` follows a move",
                         shown, sandbox->name, sandbox->name);
    if (!sandbox_stop_locked(sandbox, caller, "workspace", error) || !sandbox_start_locked(sandbox, caller, -1, error))
        return false;
    checkpoint_at_start(sandbox, caller, REASON_START, notices);
    if (notices)
        g_ptr_array_add(
            notices, g_strdup_printf("the workspace %s has been replaced, so the sandbox has started again on the new "
                                     "folder; `sandboxctl set %s --workspace DIR` goes back to the old one",
                                     shown, sandbox->name));
    return true;
}

bool sandbox_ready_locked(Sandbox *sandbox, const Caller *caller, bool command, GPtrArray *notices, GError **error) {
    GuardNews news;
    if (!sandbox_start_locked(sandbox, caller, -1, error))
        return false;
    if (!guard_catch_up(sandbox, command, &news, error))
        return false;
    if (news.moved) {
        if (!workspace_follow(sandbox, caller, notices, error) || !guard_catch_up(sandbox, command, &news, error))
            return false;
    }
    /* The owner needn't hear of what changed while nothing ran, which is their own doing. */
    GVariant *own = news.risky && !news.moved ? risky_take_news(sandbox, NULL) : NULL;
    if (own)
        g_variant_unref(g_variant_ref_sink(own));
    if (notices)
        guard_tell(sandbox, notices);
    if (notices && sandbox->resume_notice)
        g_ptr_array_add(notices, g_steal_pointer(&sandbox->resume_notice));
    return true;
}

bool sandbox_pause_locked(Sandbox *sandbox, const Caller *caller, const char *reason, GError **error) {
    if (!sandbox_recover(sandbox, error))
        return false;
    /* A pause for idleness ends more easily than one that was asked for. */
    if (sandbox->state == STATE_PAUSED && str_equal(sandbox->record->paused, "idle")) {
        string_set(&sandbox->record->paused, reason);
        store_save(sandbox, NULL);
    }
    if (sandbox->state != STATE_RUNNING) {
        if (sandbox->state != STATE_PAUSED)
            return error_set(error, ERROR_CONFLICT, "'%s' is %s, so there is nothing to pause", sandbox->name,
                             state_name(sandbox->state));
        return true;
    }
    if (!backend_of(sandbox)->pause(sandbox, error))
        return false;
    sandbox_enter(sandbox, STATE_PAUSED);
    string_set(&sandbox->record->paused, reason);
    usage_touch(sandbox);
    audit(sandbox, EVENT_PAUSE, cause_fields(caller, reason), "paused (%s)", reason);
    change_settle(sandbox);
    return true;
}

bool sandbox_check_idle(const Sandbox *sandbox, GError **error) {
    if (!sandbox_check_usable(sandbox, error))
        return false;
    if (sandbox_is_busy(sandbox))
        return error_set(error, ERROR_BUSY,
                         "something is still running in '%s': end it with `sandboxctl stop %s`, and try again",
                         sandbox->name, sandbox->name);
    return true;
}

FiberLock *sandbox_claim(Sandbox *sandbox) {
    archive_interrupt(sandbox);
    return fiber_lock(&sandbox->lock);
}

bool sandbox_start(Sandbox *sandbox, const Caller *caller, GPtrArray *notices, GError **error) {
    g_autoptr(FiberLock) held = sandbox_claim(sandbox);
    return sandbox_ready_locked(sandbox, caller, false, notices, error);
}

bool sandbox_remove(Sandbox *sandbox, const Caller *caller, Removal how, GError **error) {
    bool force = how.force;
    if (str_equal(operation_under_way(sandbox), "prepare"))
        operation_cancel(sandbox->operation);
    g_autoptr(FiberLock) held = sandbox_claim(sandbox);
    if (!force && sandbox->state == STATE_DAMAGED)
        return error_set(error, ERROR_BUSY, "%s; its home may still hold your work, so only --force removes it",
                         sandbox->problem);
    /* A suspended one takes its processes to the trash. */
    if (!force && sandbox_is_up(sandbox) && sandbox_is_busy(sandbox))
        return error_set(error, ERROR_BUSY, "something is still running in '%s': stop it first, or add --force",
                         sandbox->name);
    if (!force && !review_check_applied(sandbox, error))
        return false;
    if (how.purge || sandbox->state == STATE_REMOVED)
        return sandbox_remove_locked(sandbox, caller, "request", error);
    if (!sandbox_halt(sandbox, caller, "request", error))
        return false;
    return sandbox_trash(sandbox, caller, "request", TRASH_RM, error);
}

bool sandbox_wake(Sandbox *sandbox) {
    g_autoptr(FiberLock) held = sandbox->state == STATE_PAUSED ? fiber_lock(&sandbox->lock) : NULL;
    usage_touch(sandbox);
    /* A visitor is no reason to let it fill the disk. */
    if (held && !str_equal(sandbox->record->paused, "disk"))
        sandbox_resume(sandbox, NULL, NULL);
    return services_may_listen_soon(sandbox);
}

static bool visitor_admit(Sandbox *sandbox, const Caller *owner, GError **error) {
    if (project_trust_is_revoked(sandbox))
        return error_set(error, ERROR_DENIED,
                         "you no longer trust its project's file: `sandboxctl start` follows that");
    if (sandbox_is_at_rest(sandbox))
        checkpoint_at_start(sandbox, owner, REASON_START, NULL);
    return sandbox_start(sandbox, owner, NULL, error);
}

void sandbox_start_for_visitor(Sandbox *sandbox) {
    const Caller owner = {sandbox->owner};
    g_autoptr(GError) error = NULL;
    if (!visitor_admit(sandbox, &owner, &error) && sandbox->state != STATE_REMOVED)
        audit(sandbox, EVENT_FAILED, dict_new("reason", value_text(error->message), NULL),
              "not started for a connection: %s", error->message);
}

static void recover_main(void *data) {
    g_autoptr(Sandbox) sandbox = data;
    g_autoptr(GError) error = NULL;
    /* An init that drops every connection at once must not keep us busy. */
    fiber_sleep(20 * MSEC);
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    if (!sandbox_recover(sandbox, &error))
        g_message("sandbox %s: %s", sandbox->id, error->message);
}

static void lease_ended_main(void *data) {
    g_autoptr(Sandbox) sandbox = data;
    g_autoptr(GError) error = NULL;
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    if (!sandbox_retire(sandbox, NULL, "throwaway", &error))
        g_message("sandbox %s: %s", sandbox->id, error->message);
}

static void recover_soon(Sandbox *sandbox) {
    fiber_spawn(recover_main, sandbox_ref(sandbox));
}

static void lease_end(Sandbox *sandbox) {
    if (sandbox_is_ephemeral(sandbox))
        fiber_spawn(lease_ended_main, sandbox_ref(sandbox));
}

/* The policy, or the last change of rules, may be newer than what the sandbox runs with. Its gateway is told as it
 * reconnects. */
static void catch_up_main(void *data) {
    g_autoptr(Sandbox) sandbox = data;
    g_autoptr(GError) error = NULL;
    if (network_sync(sandbox, &error) && admission_limit_user(sandbox->owner, &error))
        limits_apply(sandbox, &error);
    if (error && sandbox_is_up(sandbox))
        g_message("sandbox %s: %s", sandbox->id, error->message);
}

static void sandbox_adopt(Sandbox *sandbox) {
    const char *paused = sandbox->record->paused;
    bool is_paused = paused && *paused;
    sandbox_enter(sandbox, STATE_RUNNING);
    /* The daemon may have died between starting it and recording that. */
    if (sandbox->record->stopped_at > 0) {
        sandbox->record->started_at = g_get_real_time();
        sandbox->record->stopped_at = 0;
        value_set(&sandbox->record->own_mounts, g_variant_new_parsed("@at []"));
        monitor_reset(sandbox);
        store_save(sandbox, NULL);
    }
    /* A throwaway's start is not written down. */
    if (!sandbox->record->started_at)
        sandbox->record->started_at = (gint64)(sandbox->record->created + 1) * SECONDS;
    if (is_paused && backend_of(sandbox)->pause(sandbox, NULL))
        sandbox_enter(sandbox, STATE_PAUSED);
    else
        backend_of(sandbox)->resume(sandbox, NULL);
    monitor_start(sandbox);
    services_sync(sandbox);
    fiber_spawn(catch_up_main, sandbox_ref(sandbox));
}

static bool reconcile_locked(Sandbox *sandbox, GError **error) {
    bool lease_ended = false;
    bool ephemeral = sandbox_is_ephemeral(sandbox);
    /* The folder is made before any unit and removed after the last. */
    bool ran = access(sandbox->run_folder, F_OK) == 0;
    for (Timer timer = 0; timer < TIMERS; timer++)
        sandbox->armed[timer] = -1;
    /* Without its record it can't be held to a policy. */
    if (sandbox->state == STATE_DAMAGED) {
        if (!timers_clear(sandbox, error))
            return false;
        if (!ran || !policy_restricts())
            return true;
        return runtime_end(sandbox, error);
    }
    if (ran && (sandbox->state == STATE_STOPPED || ephemeral) && runtime_adopt(sandbox, &listener, &lease_ended, NULL))
        sandbox_adopt(sandbox);
    if (lease_ended || (!sandbox_is_up(sandbox) && (sandbox->state == STATE_NEW || ephemeral)))
        return ephemeral ? sandbox_retire(sandbox, NULL, "throwaway", error)
                         : sandbox_remove_locked(sandbox, NULL, "interrupted", error);
    if (!sandbox_is_up(sandbox)) {
        trees_sweep(sandbox);
        if (archive_reconcile(sandbox))
            sandbox_enter(sandbox, STATE_ARCHIVED);
        if (ran && !runtime_end(sandbox, error))
            return false;
        /* When it really stopped is unknown, and a later time is the safe guess. */
        if (ran || sandbox->record->stopped_at == 0) {
            stop_record(sandbox, NULL, "interrupted");
            store_save(sandbox, NULL);
        }
    }
    timers_sync(sandbox);
    return true;
}

static void reconcile_main(void *data) {
    g_autoptr(Sandbox) sandbox = data;
    g_autoptr(GError) error = NULL;
    if (!reconcile_locked(sandbox, &error))
        g_message("sandbox %s: %s", sandbox->id, error->message);
    fiber_unlock(&sandbox->lock);
    sandboxes_count_unknown(-1);
}

static void leftovers_main(void *data) {
    g_autoptr(GPtrArray) orphans = data;
    for (unsigned i = 0; i < orphans->len; i++)
        orphan_stop(orphans->pdata[i]);
    workers_reconcile();
    sandboxes_await_known(DEADLINE_NEVER);
    store_delete_queued();
    layers_collect_all();
}

void sandboxes_reconcile(void) {
    store_load();
    g_autoptr(GPtrArray) all = sandboxes_of(ANY_OWNER);
    sandboxes_count_unknown((int)all->len);
    fiber_spawn(leftovers_main, orphans_find());
    for (unsigned i = 0; i < all->len; i++) {
        Sandbox *sandbox = all->pdata[i];
        fiber_lock(&sandbox->lock);
        fiber_spawn(reconcile_main, sandbox_ref(sandbox));
    }
}

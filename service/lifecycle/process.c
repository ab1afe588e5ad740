#include "service/lifecycle/process.h"

#include "service/audit/programs.h"
#include "service/backend/guard/guard.h"
#include "service/lifecycle/exec-request.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/risky.h"
#include "service/lifecycle/services.h"
#include "service/lifecycle/timers.h"
#include "service/lifecycle/verification.h"
#include "service/model/audit.h"
#include "service/model/history.h"
#include "service/model/store.h"
#include "service/model/usage.h"
#include "service/net/network.h"
#include "service/policy/limits.h"
#include "service/policy/pace.h"
#include "service/policy/turns.h"
#include "service/secrets/lending.h"
#include "service/storage/checkpoint.h"

#include <signal.h>

#define EXIT_PATIENCE (2 * SECONDS)
#define LINGER_PATIENCE (2 * SECONDS)
#define LINGER_INTERVAL (10 * MSEC)

#define EXIT_REASONS STRV("exited", "signal", "timeout", "hangup")

static FiberCond exits;

static void process_add(Sandbox *sandbox, GVariant *about) {
    Process *process = g_new0(Process, 1);
    process->id = dict_number(about, "id");
    process->about = g_variant_ref(about);
    process->hits = backend_of(sandbox)->limit_hits(sandbox);
    process->notes = list_new();
    g_hash_table_replace(sandbox->processes, &process->id, process);
}

void processes_adopt(Sandbox *sandbox, GPtrArray *commands, guint64 last_id) {
    sandbox->last_process = MAX(sandbox->last_process, last_id);
    g_hash_table_remove_all(sandbox->processes);
    for (unsigned i = 0; i < commands->len; i++)
        process_add(sandbox, commands->pdata[i]);
}

static GVariant *streams_pass(const Sandbox *sandbox, guint64 id, Wire *reply, Fds *fds) {
    g_autofree char *path = process_bus_path(sandbox, id);
    int ends[] = {wire_take_fd(reply, "stdin"), wire_take_fd(reply, "stdout"), wire_take_fd(reply, "stderr"),
                  wire_take_fd(reply, "control")};
    return dict_new("id", value_number(id), "path", g_variant_new_object_path(path), "stdin", fds_give(fds, &ends[0]),
                    "stdout", fds_give(fds, &ends[1]), "stderr", fds_give(fds, &ends[2]), "control",
                    fds_give(fds, &ends[3]), NULL);
}

static bool command_prepare(Sandbox *sandbox, const Caller *caller, GPtrArray *notices, GError **error) {
    checkpoint_before_command(sandbox, caller, notices);
    return sandbox_ready_locked(sandbox, caller, true, notices, error);
}

/* With the lock held, no stop can come between the fork and the scope. */
static GVariant *command_launch(Sandbox *sandbox, const Caller *caller, const char *const *argv, GVariant *options,
                                Fds *fds, GError **error) {
    g_autoptr(GVariant) request = exec_request_build(sandbox, argv, options, error);
    if (!request)
        return NULL;
    lending_adopt_agent(sandbox, caller, options);
    /* Its ID is handed out, so it must not come again after a crash. */
    if (dict_flag(request, "detach"))
        store_save(sandbox, NULL);
    pid_t pid = 0;
    g_autoptr(Wire) reply = backend_of(sandbox)->spawn(sandbox, request, &pid, error);
    if (!reply)
        return NULL;
    guint64 id = dict_number(request, "id");
    if (pid > 0 && !programs_enforce(sandbox, error))
        pid = 0;
    if (pid > 0) {
        g_autoptr(GVariant) about = dict_child(request, "about");
        const char *command = dict_string(about, "command");
        process_add(sandbox, about);
        audit(sandbox, EVENT_EXEC,
              dict_new("process", value_number(id), "pid", value_number((guint64)pid), "command", value_text(command),
                       "cwd", value_bytes(dict_string(request, "cwd")), "caller-uid", value_number(caller->uid),
                       "audit-programs", programs_unrecorded_mark(), NULL),
              "running %s", command);
    }
    backend_of(sandbox)->release(sandbox, id, pid > 0);
    usage_count_visit(sandbox);

    if (pid <= 0)
        return NULL;
    return g_variant_ref_sink(streams_pass(sandbox, id, reply, fds));
}

GVariant *process_exec(Sandbox *sandbox, const Caller *caller, const char *const *argv, GVariant *options, Fds *fds,
                       GError **error) {
    g_autoptr(GPtrArray) notices = list_new();
    turns_note_work(sandbox->owner);
    if (!pace_wait(sandbox->owner, PACE_COMMAND, notices, error))
        return NULL;
    g_autoptr(FiberLock) held = sandbox_claim(sandbox);
    if (!command_prepare(sandbox, caller, notices, error))
        return NULL;
    if (sandbox->services.starting > 0) {
        g_clear_pointer(&held, fiber_unlock);
        services_await(sandbox, notices);
        held = sandbox_claim(sandbox);
        if (!command_prepare(sandbox, caller, notices, error))
            return NULL;
    }
    g_autoptr(GVariant) streams = command_launch(sandbox, caller, argv, options, fds, error);
    if (!streams)
        return NULL;
    return dict_with(streams, "notices", notices->len > 0 ? value_texts(list_strv(notices)) : NULL, NULL);
}

guint64 process_detach_locked(Sandbox *sandbox, const char *const *argv, GVariant *options, GError **error) {
    const Caller owner = {sandbox->owner};
    g_autoptr(GVariant) given = g_variant_ref_sink(options);
    g_autoptr(GVariant) detached = g_variant_ref_sink(dict_with(given, "detach", value_flag(true), NULL));
    g_auto(Fds) fds = {0};
    if (!command_prepare(sandbox, &owner, NULL, error))
        return 0;
    g_autoptr(GVariant) process = command_launch(sandbox, &owner, argv, detached, &fds, error);
    return dict_number(process, "id");
}

bool process_await_exit(Sandbox *sandbox, guint64 id, gint64 deadline) {
    while (g_hash_table_contains(sandbox->processes, &id))
        if (!fiber_cond_wait(&exits, deadline))
            return false;
    return true;
}

char *process_bus_path(const Sandbox *sandbox, guint64 id) {
    g_autofree char *path = sandbox_bus_path(sandbox);
    return g_strdup_printf("%s/process/%" G_GUINT64_FORMAT, path, id);
}

static int process_compare(const void *a, const void *b) {
    guint64 first = dict_number(*(GVariant *const *)a, "id");
    guint64 second = dict_number(*(GVariant *const *)b, "id");
    return (first > second) - (first < second);
}

static bool list_has_id(GPtrArray *abouts, guint64 id) {
    for (unsigned i = 0; i < abouts->len; i++)
        if (dict_number(abouts->pdata[i], "id") == id)
            return true;
    return false;
}

static GPtrArray *unfinished_list(const Sandbox *sandbox) {
    if (sandbox->record->memory)
        return dicts_copy(sandbox->record->memory->commands);
    g_autoptr(GList) running = g_hash_table_get_values(sandbox->processes);
    GPtrArray *abouts = dicts_new();
    for (GList *link = running; link; link = link->next)
        dicts_add(abouts, ((Process *)link->data)->about);
    return abouts;
}

GPtrArray *processes_describe(const Sandbox *sandbox) {
    g_autoptr(GPtrArray) finished = history_list(sandbox);
    g_autoptr(GPtrArray) unfinished = unfinished_list(sandbox);
    const char *state = state_name(sandbox->record->memory ? STATE_SUSPENDED : sandbox->state);
    GPtrArray *all = dicts_new();
    for (unsigned i = 0; i < finished->len; i++)
        if (!list_has_id(unfinished, dict_number(finished->pdata[i], "id")))
            dicts_add(all, finished->pdata[i]);
    for (unsigned i = 0; i < unfinished->len; i++)
        dicts_add(all, dict_with(unfinished->pdata[i], "state", value_text(state), NULL));
    g_ptr_array_sort(all, process_compare);
    for (unsigned i = 0; i < all->len; i++) {
        g_autoptr(GVariant) bare = all->pdata[i];
        g_autofree char *path = process_bus_path(sandbox, dict_number(bare, "id"));
        all->pdata[i] = g_variant_ref_sink(dict_with(bare, "path", g_variant_new_object_path(path), NULL));
    }
    return all;
}

static bool process_runs(const Sandbox *sandbox, guint64 id) {
    return sandbox_has_runtime(sandbox) && g_hash_table_contains(sandbox->processes, &id);
}

/* Nobody asked for that pause, so it ends for whoever needs the command to go on. */
static bool process_is_paused_idle(const Sandbox *sandbox, guint64 id) {
    return sandbox->state == STATE_PAUSED && str_equal(sandbox->record->paused, "idle") &&
           g_hash_table_contains(sandbox->processes, &id);
}

/* Its output is in the saved memory too. */
static bool process_is_suspended(const Sandbox *sandbox, guint64 id) {
    return sandbox->record->memory && list_has_id(sandbox->record->memory->commands, id);
}

GVariant *process_attach(Sandbox *sandbox, const Caller *caller, guint64 id, GVariant *options, Fds *fds,
                         GError **error) {
    bool resumes = dict_flag(options, "input") ? sandbox->state == STATE_PAUSED
                                               : dict_flag(options, "follow") && process_is_paused_idle(sandbox, id);
    if ((resumes || process_is_suspended(sandbox, id)) && !sandbox_start(sandbox, caller, NULL, error))
        return NULL;
    g_autoptr(GError) failure = NULL;
    g_autoptr(Wire) reply =
        process_runs(sandbox, id) ? backend_of(sandbox)->attach(sandbox, id, options, &failure) : NULL;
    if (reply)
        usage_count_visit(sandbox);
    if (failure && !error_is(failure, ERROR_NOT_FOUND)) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return NULL;
    }
    /* It may have ended while we asked. */
    if (!reply)
        reply = history_open(sandbox, id, dict_flag(options, "output") || dict_flag(options, "input"), error);
    return reply ? streams_pass(sandbox, id, reply, fds) : NULL;
}

bool process_kill(Sandbox *sandbox, const Caller *caller, guint64 id, guint64 signal, GError **error) {
    if (signal == 0 || signal >= NSIG)
        return error_set(error, ERROR_INVALID, "there is no such signal");
    if (process_is_suspended(sandbox, id) && !sandbox_start(sandbox, caller, NULL, error))
        return false;
    if (!process_runs(sandbox, id))
        return error_set(error, ERROR_CONFLICT, "the command has ended");
    audit(sandbox, EVENT_KILL,
          dict_new("process", value_number(id), "signal", value_number(signal), "caller-uid", value_number(caller->uid),
                   NULL),
          "signal %u for command %" G_GUINT64_FORMAT, (unsigned)signal, id);
    if (!backend_of(sandbox)->signal(sandbox, id, (int)signal, error))
        return false;
    if (signal == SIGKILL || !process_is_paused_idle(sandbox, id))
        return true;
    return sandbox_start(sandbox, caller, NULL, error);
}

static void limit_note(Sandbox *sandbox, GString *notes, const char *limit, guint64 value, const char *text) {
    g_string_append_printf(notes, "limit %s %" G_GUINT64_FORMAT "\n", limit, value);
    audit(sandbox, EVENT_LIMIT, dict_new("limit", value_text(limit), NULL), "%s", text);
}

/* What the command's clients are told before its status. */
static char *notes_build(Sandbox *sandbox, const Process *process) {
    GString *notes = g_string_new(NULL);
    LimitHits hits = backend_of(sandbox)->limit_hits(sandbox);
    for (unsigned i = 0; i < process->notes->len; i++)
        g_string_append_printf(notes, "%s\n", (const char *)process->notes->pdata[i]);
    g_string_append(notes, process->more_notes ? "more\n" : "");
    if (hits.killed > process->hits.killed && hits.own_memory > process->hits.own_memory)
        limit_note(sandbox, notes, "memory", sandbox_setting(sandbox, SETTING_MEMORY),
                   "a process was killed at the sandbox's memory limit");
    else if (hits.killed > process->hits.killed)
        limit_note(sandbox, notes, "shared-memory", 0,
                   "a process was killed because all sandboxes together, or the machine, ran out of memory");
    if (hits.tasks > process->hits.tasks)
        limit_note(sandbox, notes, "tasks", sandbox_setting(sandbox, SETTING_TASKS),
                   "a process or thread was refused at the task limit");
    return g_string_free(notes, false);
}

/* Returns the command's entry for the history. */
static GVariant *exit_record(Sandbox *sandbox, const Process *process, guint64 status, const char *reason) {
    const char *command = dict_string(process->about, "command");
    g_autofree char *notes = notes_build(sandbox, process);
    audit(sandbox, EVENT_EXIT,
          dict_new("process", value_number(process->id), "command", value_text(command), "exit-status",
                   value_number(status), "reason", value_text(reason), NULL),
          "exit status %u (%s) from %s", (unsigned)status, reason, command ? command : "");
    verification_note(sandbox, process->id, command, status);
    return g_variant_ref_sink(dict_with(process->about, "state", value_text("exited"), "exit-status",
                                        value_number(status), "reason", value_text(reason), "ended",
                                        value_number((guint64)(g_get_real_time() / SECONDS)), "notes",
                                        value_text(notes), NULL));
}

typedef struct {
    Sandbox *sandbox;
    GVariant *entry;
    GVariant *report;
} Exit;

static void exit_main(void *data) {
    g_autofree Exit *exit = data;
    g_autoptr(Sandbox) sandbox = exit->sandbox;

    g_autoptr(GVariant) recorded = exit->entry;
    g_autoptr(GVariant) report = exit->report;
    guint64 id = dict_number(recorded, "id");

    if (g_strv_contains(STRV("timeout", "hangup"), dict_string(recorded, "reason")))
        backend_of(sandbox)->kill_all(sandbox, id);
    g_autoptr(GString) notes = g_string_new(dict_string(recorded, "notes"));
    GuardNews news = guard_note_exit(sandbox, notes);
    /* A throwaway's stop names them. */
    if (news.risky && !sandbox_is_ephemeral(sandbox))
        risky_note(sandbox, notes);
    g_autoptr(GVariant) entry = g_variant_ref_sink(dict_with(recorded, "notes", value_text(notes->str), NULL));
    /* Init keeps its own copy until it is acknowledged. */
    if (dict_has(report, "stdout"))
        history_add(sandbox, entry, report);
    g_hash_table_remove(sandbox->processes, &id);
    backend_of(sandbox)->acknowledge(sandbox, id, dict_string(entry, "notes"));
    fiber_cond_broadcast(&exits);

    /* This command may have been what kept it from being stopped. */
    if (sandbox->state == STATE_PAUSED)
        timers_sync_soon(sandbox);
}

void process_exited(Sandbox *sandbox, GVariant *report) {
    guint64 id = dict_number(report, "id");
    const char *reason = dict_string(report, "reason");
    Process *process = g_hash_table_lookup(sandbox->processes, &id);
    if (!process || process->exited || !reason || !g_strv_contains(EXIT_REASONS, reason))
        return;
    process->exited = true;
    sandbox->linger_until = deadline_in(LINGER_PATIENCE);
    network_drain(sandbox);
    programs_flush(sandbox);
    usage_touch(sandbox);
    Exit exit = {sandbox_ref(sandbox), exit_record(sandbox, process, dict_number(report, "status") & 0xff, reason),
                 g_variant_ref(report)};
    fiber_spawn(exit_main, g_memdup2(&exit, sizeof exit));
}

void processes_await_leftovers(Sandbox *sandbox) {
    while (!deadline_passed(sandbox->linger_until) && processes_count_ordinary(sandbox) == 0 &&
           sandbox_is_busy(sandbox)) {
        if (!backend_of(sandbox)->is_lingering(sandbox))
            return;
        fiber_sleep(LINGER_INTERVAL);
    }
}

void processes_await(Sandbox *sandbox) {
    gint64 deadline = deadline_in(EXIT_PATIENCE);
    while (g_hash_table_size(sandbox->processes) > 0 && backend_of(sandbox)->contact(sandbox) == CONTACT_OPEN &&
           fiber_cond_wait(&exits, deadline))
        continue;
}

void processes_abandon(Sandbox *sandbox) {
    g_autoptr(GList) all = g_hash_table_get_values(sandbox->processes);
    g_autoptr(GPtrArray) entries = dicts_new();
    for (GList *link = all; link; link = link->next)
        if (!((Process *)link->data)->exited)
            g_ptr_array_add(entries, exit_record(sandbox, link->data, STATUS_SIGNAL + SIGKILL, "signal"));
    g_hash_table_remove_all(sandbox->processes);
    fiber_cond_broadcast(&exits);
    for (unsigned i = 0; i < entries->len; i++)
        if (dict_flag(entries->pdata[i], "detached"))
            history_add(sandbox, entries->pdata[i], NULL);
}

void processes_abandon_saved(Sandbox *sandbox, const Memory *memory) {
    g_autoptr(GPtrArray) finished = history_list(sandbox);
    processes_adopt(sandbox, memory->commands, memory->last_process);
    /* One may have ended while the memory was being saved. */
    for (unsigned i = 0; i < finished->len; i++)
        g_hash_table_remove(sandbox->processes, &(guint64){dict_number(finished->pdata[i], "id")});
    processes_abandon(sandbox);
}

#include "service/lifecycle/services.h"

#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "service/backend/backend.h"
#include "service/lifecycle/process.h"
#include "service/model/audit.h"
#include "service/model/history.h"
#include "service/model/store.h"
#include "service/storage/volume.h"

#include <signal.h>

/* An OnStart= that never ends must not keep the owner out. */
#define ON_START_PATIENCE (60 * SECONDS)
#define END_PATIENCE (10 * SECONDS)
#define LISTEN_PATIENCE (60 * SECONDS)
/* While OnStart= runs, which may be what starts the server. */
#define LONG_LISTEN_PATIENCE (600 * SECONDS)
#define ON_START_SCRIPT "for line; do /bin/sh -ec \"$line\" || exit; done"

/* The descriptions of the running commands that are services. */
static GPtrArray *running_list(const Sandbox *sandbox) {
    g_autoptr(GList) all = g_hash_table_get_values(sandbox->processes);
    GPtrArray *running = dicts_new();
    for (GList *link = all; link; link = link->next) {
        const Process *process = link->data;
        if (dict_has(process->about, "service") && !process->exited)
            dicts_add(running, process->about);
    }
    return running;
}

/* 0 if it doesn't run. */
static guint64 running_find(const Sandbox *sandbox, const char *name) {
    g_autoptr(GPtrArray) running = running_list(sandbox);
    for (unsigned i = 0; i < running->len; i++)
        if (str_equal(dict_string(running->pdata[i], "service"), name))
            return dict_number(running->pdata[i], "id");
    return 0;
}

void service_end_locked(Sandbox *sandbox, const char *name) {
    guint64 id = running_find(sandbox, name);
    if (id == 0)
        return;
    if (sandbox->state == STATE_RUNNING && backend_of(sandbox)->signal(sandbox, id, SIGTERM, NULL))
        process_await_exit(sandbox, id, deadline_in(END_PATIENCE));
    /* Also for what has left its process group. */
    backend_of(sandbox)->signal(sandbox, id, SIGKILL, NULL);
    backend_of(sandbox)->kill_all(sandbox, id);
    process_await_exit(sandbox, id, deadline_in(END_PATIENCE));
}

static void notice_set(Sandbox *sandbox, char *text) {
    audit(sandbox, EVENT_FAILED, dict_new("reason", value_text(text), NULL), "%s", text);
    g_free(sandbox->services.notice);
    sandbox->services.notice = text;
}

static guint64 command_start(Sandbox *sandbox, const char *name, const char *line, const char *const *argv) {
    g_autoptr(GError) error = NULL;
    GVariant *options = dict_new("service", value_text(name), "line", value_bytes(line), NULL);
    guint64 id = process_detach_locked(sandbox, argv, options, &error);
    if (id == 0)
        notice_set(sandbox, g_strdup_printf("cannot start %s: %s", name, error->message));
    sandbox->services.listen_by = deadline_in(LISTEN_PATIENCE);
    return id;
}

static bool service_is_wanted(const Plan *plan, GVariant *about) {
    int index = service_index(plan, dict_string(about, "service"));
    if (index < 0)
        return str_equal(dict_string(about, "service"), ON_START);
    g_autofree char *line = text_escape(dict_string(plan->services->pdata[index], "command"));
    return g_str_has_prefix(line, dict_string(about, "command")) &&
           (str_equal(line, dict_string(about, "command")) || strlen(line) > SERVICE_LINE_LIMIT);
}

static void services_follow_plan(Sandbox *sandbox) {
    g_autoptr(Plan) plan = coded_ref(sandbox->record->plan);
    g_autoptr(GPtrArray) running = running_list(sandbox);
    for (unsigned i = 0; i < running->len; i++)
        if (!service_is_wanted(plan, running->pdata[i]))
            service_end_locked(sandbox, dict_string(running->pdata[i], "service"));
    for (unsigned i = 0; i < plan->services->len; i++) {
        const char *name = dict_string(plan->services->pdata[i], "name");
        const char *line = dict_string(plan->services->pdata[i], "command");
        if (running_find(sandbox, name) == 0)
            command_start(sandbox, name, line, STRV(FILES_INSIDE, "service", line));
    }
}

/* Returns the command's ID; 0 if none is due. */
static guint64 on_start_begin(Sandbox *sandbox) {
    const char *const *lines = list_strv(sandbox->record->plan->on_start);
    if (!sandbox->record->on_start_due)
        return 0;
    g_autofree char *shown = g_strjoinv("; ", (char **)lines);
    g_autoptr(GPtrArray) argv = list_from(STRV("/bin/sh", "-c", ON_START_SCRIPT, ON_START));
    g_ptr_array_extend_and_steal(argv, list_from(lines));
    sandbox->record->on_start_due = false;
    sandbox->record->on_start_process = command_start(sandbox, ON_START, shown, list_strv(argv));
    store_save_soon(sandbox);
    return sandbox->record->on_start_process;
}

static void on_start_await(Sandbox *sandbox, guint64 id) {
    if (!process_await_exit(sandbox, id, deadline_in(ON_START_PATIENCE))) {
        notice_set(sandbox, g_strdup_printf("OnStart= has not ended after a minute, and goes on in the background: see "
                                            "`sandboxctl logs %s " ON_START "`",
                                            sandbox->name));
        return;
    }
    sandbox->services.listen_by = deadline_in(LISTEN_PATIENCE);
    g_autoptr(GPtrArray) finished = history_list(sandbox);
    for (unsigned i = 0; i < finished->len && sandbox->state == STATE_RUNNING; i++) {
        unsigned status = (unsigned)dict_number(finished->pdata[i], "exit-status");
        if (dict_number(finished->pdata[i], "id") == id && status != 0)
            notice_set(sandbox, g_strdup_printf("OnStart= ended with status %u: see `sandboxctl logs %s " ON_START "`",
                                                status, sandbox->name));
    }
}

static void sync_main(void *data) {
    g_autoptr(Sandbox) sandbox = data;
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    guint64 on_start = 0;
    g_autoptr(GError) error = NULL;
    if (sandbox->state == STATE_RUNNING && volumes_take(sandbox, &error)) {
        services_follow_plan(sandbox);
        on_start = on_start_begin(sandbox);
    }
    if (error)
        notice_set(sandbox, g_strconcat("no service is started: ", error->message, NULL));
    g_clear_pointer(&held, fiber_unlock);
    if (on_start)
        on_start_await(sandbox, on_start);
    sandbox->services.starting--;
    fiber_cond_broadcast(&sandbox->services.started);
}

void services_sync(Sandbox *sandbox) {
    g_autoptr(GPtrArray) running = running_list(sandbox);
    bool any = sandbox->record->plan->services->len > 0 || sandbox->record->on_start_due || running->len > 0;
    if (!any || sandbox->services.held || sandbox->state != STATE_RUNNING)
        return;
    g_clear_pointer(&sandbox->services.notice, g_free);
    sandbox->services.starting++;
    fiber_spawn(sync_main, sandbox_ref(sandbox));
}

void services_await(Sandbox *sandbox, GPtrArray *notices) {
    while (sandbox->services.starting > 0)
        fiber_cond_wait(&sandbox->services.started, DEADLINE_NEVER);
    if (notices && sandbox->services.notice)
        g_ptr_array_add(notices, g_steal_pointer(&sandbox->services.notice));
}

/* A guest can't say whose its other processes are. */
bool services_run_alone(const Sandbox *sandbox) {
    const Backend *backend = backend_of(sandbox);
    bool any = g_hash_table_size(sandbox->processes) > 0 || sandbox->record->on_start_process != 0;
    return any && processes_count_ordinary(sandbox) == 0 && (backend->resident || !backend->is_busy(sandbox));
}

bool services_may_listen_soon(const Sandbox *sandbox) {
    const Record *record = sandbox->record;
    /* The gateway takes the ports before the start is complete. */
    if (!sandbox_is_up(sandbox))
        return sandbox->network != NULL;
    if (sandbox->services.starting > 0 || !deadline_passed(sandbox->services.listen_by))
        return true;
    return running_find(sandbox, ON_START) != 0 && g_get_real_time() < record->started_at + LONG_LISTEN_PATIENCE;
}
